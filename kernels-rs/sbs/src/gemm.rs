//! A matrix product in f32, for the backward pass and the NNMF layer.

use bytemuck::{Pod, Zeroable};
use simt::math::fma;
use simt::{Ptr, PtrMut, Shared, block, unroll};

/// A block's square of the result.
pub const TILE: u32 = 64;
/// How much of the inner dimension a block stages at a time.
pub const DEPTH: u32 = 16;
/// Threads in a block; each has a square of 4 by 4.
pub const THREADS: u32 = 256;
/// The blocks that run on a multiprocessor at once.
pub const RESIDENT_BLOCKS: u32 = 3;
/// A block's shared memory.
pub const SHARED_BYTES: u32 = 2 * DEPTH * PITCH * 4;

/// Padded, so that stores along the inner dimension spread over the banks.
const PITCH: u32 = TILE + 4;

/// A factor, with fewer than 2^31 elements.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C, packed(4))]
pub struct Factor {
    /// Its elements.
    pub values: Ptr<f32>,
    /// The length of the dimension that it gives to the result.
    pub len: u32,
    /// The distance between elements along that dimension.
    pub outer_stride: u32,
    /// The distance between elements along the dimension that is summed.
    pub inner_stride: u32,
}

/// `left * right`, as one matrix for each stretch of the inner dimension.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C, packed(4))]
pub struct Product {
    /// Gives the rows.
    pub left: Factor,
    /// Gives the columns.
    pub right: Factor,
    /// `[parts, rows, columns]`.
    pub result: PtrMut<f32>,
    /// The length of the inner dimension.
    pub inner: u32,
    /// The length of a stretch.
    pub stretch: u32,
}

simt::kernel! {
    /// A block to each tile of each part.
    #[launch(module = "matrix", max_threads = THREADS, min_blocks = RESIDENT_BLOCKS)]
    pub Multiply = fn sbs_multiply(product: Product) { multiply(&product) }
}

/// One thread's share in staging a factor. Neighbouring threads read neighbouring addresses.
struct Stager {
    factor: Factor,
    first: u32,
    staged: Shared<f32>,
    values: [f32; 4],
}

impl Stager {
    /// The outer and inner index, within the tile, of this thread's value `i`.
    #[inline(always)]
    fn place(&self, i: usize) -> (u32, u32) {
        let n = i as u32 * THREADS + block::thread();
        if self.factor.inner_stride == 1 { (n / DEPTH, n % DEPTH) } else { (n % TILE, n / TILE) }
    }

    #[inline(always)]
    fn fetch(&mut self, start: u32, end: u32) {
        unroll!(for i in 0..4 {
            let (outer, inner) = self.place(i);
            let (outer, inner, factor) = (self.first + outer, start + inner, self.factor);
            self.values[i] = 0.0;
            if outer < factor.len && inner < end {
                let at = outer * factor.outer_stride + inner * factor.inner_stride;
                self.values[i] = factor.values.load_read_only(at as usize);
            }
        });
    }

    #[inline(always)]
    fn stage(&self) {
        unroll!(for i in 0..4 {
            let (outer, inner) = self.place(i);
            self.staged.store(inner * PITCH + outer, self.values[i]);
        });
    }

    #[inline(always)]
    fn read(&self, inner: u32, outer: u32) -> [f32; 4] {
        self.staged.add(inner * PITCH + outer).cast().load(0)
    }
}

#[inline(always)]
fn multiply(product: &Product) {
    let (rows, columns) = (product.left.len, product.right.len);
    let (down, across) = (rows.div_ceil(TILE).max(1), columns.div_ceil(TILE).max(1));
    let (rest, tile_row) = (block::index() / down, block::index() % down);
    let (part, tile_column) = (rest / across, rest % across);
    let stager = |factor, tile: u32, offset| Stager {
        factor,
        first: tile * TILE,
        staged: Shared::at(offset),
        values: [0.0; 4],
    };
    let mut left = stager(product.left, tile_row, 0);
    let mut right = stager(product.right, tile_column, SHARED_BYTES / 2);
    let (row, column) = (block::thread() / 16 * 4, block::thread() % 16 * 4);

    let mut start = part * product.stretch;
    let end = product.inner.min(start + product.stretch);
    let mut sums = [[0.0; 4]; 4];
    left.fetch(start, end);
    right.fetch(start, end);
    while start < end {
        left.stage();
        right.stage();
        block::sync();
        start += DEPTH;
        left.fetch(start, end);
        right.fetch(start, end);
        if left.first + row < rows {
            for half in 0..2 {
                unroll!(for k in 0..8 {
                    let (a, b) =
                        (left.read(8 * half + k as u32, row), right.read(8 * half + k as u32, column));
                    unroll!(for i in 0..4 {
                        sums[i] = add_scaled(sums[i], a[i], b)
                    });
                });
            }
        }
        block::sync();
    }

    let result = product.result.add(part as usize * rows as usize * columns as usize);
    let (row, column) = (left.first + row, right.first + column);
    unroll!(for i in 0..4 {
        if row + (i as u32) < rows && column < columns {
            let at = result.add(((row + i as u32) * columns + column) as usize);
            if column + 4 <= columns && at.address().is_multiple_of(16) {
                at.cast().store(0, sums[i]);
            } else {
                unroll!(for j in 0..4 {
                    if column + (j as u32) < columns {
                        at.store(j, sums[i][j]);
                    }
                });
            }
        }
    });
}

#[inline(always)]
fn add_scaled(sums: [f32; 4], a: f32, b: [f32; 4]) -> [f32; 4] {
    [fma(a, b[0], sums[0]), fma(a, b[1], sums[1]), fma(a, b[2], sums[2]), fma(a, b[3], sums[3])]
}
