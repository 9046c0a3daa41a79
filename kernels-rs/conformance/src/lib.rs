//! Test kernels that hold the GPU and the emulator to the same behaviour, and faulty ones that the
//! emulator must catch. The tests of `quadriga-device` launch them.
#![no_std]
#![cfg_attr(target_arch = "nvptx64", feature(abi_ptx))]

use simt::{Ptr, PtrMut, Shared, block, grid, math, rng, spin, warp};

/// Arithmetic that must have the same bits wherever it runs.
#[inline(always)]
pub fn exact_maths(index: u32) -> [u32; 12] {
    let [a, b, c, d] = rng::philox(7, [index, 0, 0, 0]);
    let (x, y) = rng::normal_pair(a, b);
    let wide = f64::from(x) * 1e3;
    [
        x.to_bits(),
        y.to_bits(),
        math::fma(x, y, 0.1).to_bits(),
        (math::floor(x * 9.0) + math::trunc(y * 9.0) + math::round_even(x * 99.0)).to_bits(),
        math::round_to_i32(x * 1e9) as u32,
        math::round_to_i64(y * 1e6) as u32,
        math::trunc_to_u32(x * 3e9),
        math::permute_bytes(a, b, c & 0xFFFF),
        math::dot4_i8(c, d, 5) as u32,
        math::sqrt_f64(math::fma_f64(wide, wide, 0.3)).to_bits() as u32,
        (math::floor_f64(wide) + math::trunc_f64(wide) + math::round_even_f64(wide)) as i32 as u32,
        math::mul_hi_u64(u64::from(a) << 32 | u64::from(b), u64::from(c) << 32 | u64::from(d)) as u32,
    ]
}

#[inline(always)]
fn exchanges(value: u32) -> [u32; 10] {
    let (before, total) = block::exclusive_sum(value, Shared::at(0));
    [
        warp::shuffle(value, 5),
        warp::shuffle_xor(value, 3),
        warp::shuffle_up(value, 2),
        warp::shuffle_down(value, 7),
        warp::ballot(value & 1 == 1),
        warp::match_any(value % 3),
        warp::sum(value),
        block::sync_count(value & 1 == 1),
        before,
        total,
    ]
}

#[inline(always)]
fn atomics(value: i64, totals: PtrMut<i64>) {
    let of_block = Shared::<i32>::at(0);
    if block::thread() == 0 {
        of_block.store(0, 0);
    }
    block::sync();
    of_block.atomic_add(0, value as i32);
    block::sync();
    if block::thread() == 0 {
        totals.atomic_add(0, of_block.load(0).into());
    }
    totals.atomic_min(1, value);
    totals.atomic_max(2, value);
    totals.atomic_xor(3, value);
    if totals.compare_exchange(4, 0, 1) == 0 {
        totals.atomic_add(5, 1);
    }
}

/// Passes values round a ring of all threads, one place a round.
#[inline(always)]
fn rotate(ring: PtrMut<u32>, rounds: u32, arrivals: PtrMut<u32>) {
    let mut barrier = grid::Barrier::new(arrivals);
    for _ in 0..rounds {
        let value = ring.load((grid::thread() + 1) % grid::threads());
        if !barrier.sync() {
            return;
        }
        ring.store(grid::thread(), value);
        if !barrier.sync() {
            return;
        }
    }
}

/// The first warp hands a value to each lane of the second through a named barrier.
#[inline(always)]
fn hand_over(out: PtrMut<u32>) {
    let slots = Shared::<u32>::at(0);
    if warp::index() == 0 {
        slots.store(warp::lane(), 100 + warp::lane());
        block::arrive_group(1, 64);
    } else {
        block::sync_group(1, 64);
        out.store(warp::lane() as usize, slots.load(warp::lane()));
    }
}

/// [`Reverse`] leaves out its barrier.
pub const NO_BARRIER: u32 = 1;
/// [`Reverse`] reads one element past its shared memory.
pub const PAST_SHARED: u32 = 2;
/// [`Reverse`] writes one element past its buffer.
pub const PAST_GLOBAL: u32 = 3;
/// One lane of [`Reverse`] goes to a warp barrier that the others do not.
pub const LONE_LANE: u32 = 4;

#[inline(always)]
fn reverse(data: PtrMut<u32>, flaw: u32) {
    let (tile, i) = (Shared::<u32>::at(0), block::thread());
    tile.store(i, data.load(i as usize));
    if flaw == LONE_LANE && i == 0 {
        warp::sync();
    }
    if flaw != NO_BARRIER {
        block::sync();
    }
    let value = tile.load(block::threads() - 1 - i + u32::from(flaw == PAST_SHARED));
    data.store(i as usize + usize::from(flaw == PAST_GLOBAL), value);
}

simt::kernel! {
    /// [`exact_maths`] of each thread's index.
    #[launch(module = "conformance", max_threads = 256)]
    pub ExactMaths = fn run_exact_maths(out: PtrMut<[u32; 12]>) {
        out.store(grid::thread(), exact_maths(grid::thread() as u32))
    }

    /// Each exchange within a warp and a block.
    #[launch(module = "conformance", max_threads = 256, min_blocks = 2)]
    pub Exchanges = fn run_exchanges(values: Ptr<u32>, out: PtrMut<[u32; 10]>) {
        out.store(grid::thread(), exchanges(values.load(grid::thread())))
    }

    /// The sum, least, greatest and xor of `values`, a claimed flag, and how many claimed it.
    #[launch(module = "conformance", max_threads = 256)]
    pub Atomics = fn run_atomics(values: Ptr<i16>, totals: PtrMut<i64>) {
        atomics(values.load(grid::thread()).into(), totals)
    }

    /// Rotates `ring` left, across grid barriers.
    #[launch(module = "conformance", max_threads = 256)]
    pub Rotate = fn run_rotate(ring: PtrMut<u32>, rounds: u32, arrivals: PtrMut<u32>) {
        rotate(ring, rounds, arrivals)
    }

    /// Writes 100 to 131, through a named barrier.
    #[launch(module = "conformance", max_threads = 64)]
    pub HandOver = fn run_hand_over(out: PtrMut<u32>) {
        hand_over(out)
    }

    /// Waits for word 0 to be set, and writes to word 1 whether it was.
    #[launch(module = "conformance", max_threads = 32)]
    pub AwaitFlag = fn run_await_flag(words: PtrMut<u32>) {
        words.store_relaxed(1, spin::until(|| words.load_acquire(0) != 0).into())
    }

    /// Reverses one block's worth of `data`, with a `flaw` unless that is 0.
    #[launch(module = "conformance", max_threads = 256)]
    pub Reverse = fn run_reverse(data: PtrMut<u32>, flaw: u32) {
        reverse(data, flaw)
    }
}
