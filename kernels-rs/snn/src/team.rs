//! Work that several GPU threads share and one CPU thread does alone.

/// The threads that work on one neuron or one contest. All of them make every call.
pub trait Team {
    /// This thread's number in the team.
    fn rank(&self) -> u32;

    /// The number of threads.
    fn size(&self) -> u32;

    /// The sums of `values` over the team. Integers, so that the size of the team does not show.
    fn sum<const N: usize>(&self, values: [i64; N]) -> [i64; N];

    /// The sum of `count` over a team of one warp at most.
    fn count(&self, count: u32) -> u32;

    /// Orders the team's accesses to memory.
    fn sync(&self);

    /// This thread's share of `from..to` in strides of `stride`.
    #[inline(always)]
    fn share(&self, from: u32, to: u32, stride: u32) -> impl Iterator<Item = u32> {
        let (mut next, step) = (from + self.rank() * stride, self.size() * stride);
        core::iter::from_fn(move || {
            let at = next;
            next += step;
            (at < to).then_some(at)
        })
    }
}

/// A team of one.
pub struct Alone;

impl Team for Alone {
    #[inline(always)]
    fn rank(&self) -> u32 {
        0
    }

    #[inline(always)]
    fn size(&self) -> u32 {
        1
    }

    #[inline(always)]
    fn sum<const N: usize>(&self, values: [i64; N]) -> [i64; N] {
        values
    }

    #[inline(always)]
    fn count(&self, count: u32) -> u32 {
        count
    }

    #[inline(always)]
    fn sync(&self) {}
}
