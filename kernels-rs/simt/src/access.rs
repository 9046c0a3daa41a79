//! The kinds of memory access, as both back ends understand them.

/// How a global load or store uses the caches and orders against other threads.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Mode {
    Plain,
    ReadOnly,
    L2,
    Streaming,
    Relaxed,
    /// Acquire for a load, release for a store.
    Ordered,
}

/// An atomic read-modify-write.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Op {
    Add,
    Min,
    Max,
    And,
    Or,
    Xor,
    Exchange,
}

/// Which lane a shuffle reads.
#[derive(Clone, Copy)]
pub(crate) enum Shuffle {
    Index,
    Xor,
    Up,
    Down,
}

/// Bytes per instruction when moving a `T`, which is also the alignment that its address needs.
pub const fn width<T>() -> usize {
    1 << (size_of::<T>() | 16).trailing_zeros()
}
