//! How code that runs on both devices reaches its arrays and reports bad input.

use bytemuck::Pod;
use simt::{Ptr, PtrMut};

/// A tensor in which a kernel can find a bad element. The status array has a word for each, which
/// holds the least flat index at fault, or `u64::MAX`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u32)]
pub enum Fault {
    /// A weight is negative or not finite.
    Weights,
    /// A step size is negative or not finite.
    EpsT,
    /// A factor of the step size is negative or not finite.
    EpsXy,
    /// A starting value is negative or not finite.
    HInit,
    /// A carried value is negative or not finite.
    H,
    /// A carried scale is none that an update leaves.
    Scale,
    /// A spike is S or more.
    Spikes,
    /// An input is negative or not finite.
    Input,
    /// A random number is outside `[0, 1)`.
    Uniform,
    /// A label is H or more.
    Labels,
}

impl Fault {
    /// Every fault, in the order of the status array.
    pub const ALL: [Self; 10] = [
        Self::Weights,
        Self::EpsT,
        Self::EpsXy,
        Self::HInit,
        Self::H,
        Self::Scale,
        Self::Spikes,
        Self::Input,
        Self::Uniform,
        Self::Labels,
    ];
}

/// Whether `value` is finite and not negative.
#[inline(always)]
pub fn is_amount(value: f32) -> bool {
    (0.0..=f32::MAX).contains(&value)
}

/// The memory that pointers refer to: the GPU's, or the host's on the CPU path.
pub trait Memory: Copy {
    /// Element `i`.
    fn get<T: Pod>(self, array: Ptr<T>, i: u32) -> T;
    /// Writes element `i`.
    fn set<T: Pod>(self, array: PtrMut<T>, i: u32, value: T);
    /// Lowers status word `fault` to `index`.
    fn report(self, status: PtrMut<u64>, fault: u32, index: u64);
}

/// Global memory, within a launch.
#[derive(Clone, Copy, Debug)]
pub struct Global;

impl Memory for Global {
    #[inline(always)]
    #[track_caller]
    fn get<T: Pod>(self, array: Ptr<T>, i: u32) -> T {
        array.load(i as usize)
    }

    #[inline(always)]
    #[track_caller]
    fn set<T: Pod>(self, array: PtrMut<T>, i: u32, value: T) {
        array.store(i as usize, value);
    }

    #[inline(always)]
    fn report(self, status: PtrMut<u64>, fault: u32, index: u64) {
        // Looking first keeps a tensor full of faults from queueing at one word.
        if index < status.load_relaxed(fault as usize) {
            status.atomic_min(fault as usize, index);
        }
    }
}
