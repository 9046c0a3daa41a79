//! Declaring a kernel once, for the GPU and for the host that launches it.

use core::ffi::c_void;

use bytemuck::Pod;

/// A kernel, as the host knows it. [`kernel!`](crate::kernel!) implements this.
pub trait Kernel {
    /// The PTX entry.
    const NAME: &'static str;
    /// The PTX file that holds it, without the extension.
    const MODULE: &'static str;
    /// The most threads that a block may have.
    const MAX_THREADS: u32;
    /// Its arguments, as a tuple.
    type Args: Args;

    /// One thread's work, for the emulator.
    fn body(args: Self::Args);
}

/// A tuple of kernel arguments.
pub trait Args: Copy + 'static {
    /// Calls `launch` with the address of each argument, as the driver wants them.
    fn with_addresses<R>(&self, launch: impl FnOnce(&mut [*mut c_void]) -> R) -> R;
}

macro_rules! tuples {
    () => {};
    ($first:ident $($rest:ident)*) => {
        impl<$first: Pod, $($rest: Pod),*> Args for ($first, $($rest),*) {
            #[allow(non_snake_case)]
            fn with_addresses<R>(&self, launch: impl FnOnce(&mut [*mut c_void]) -> R) -> R {
                let ($first, $($rest),*) = self;
                launch(&mut [address($first), $(address($rest)),*])
            }
        }
        tuples!($($rest)*);
    };
}
tuples!(A B C D E F G H I J K L M N O P);

fn address<T>(argument: &T) -> *mut c_void {
    const { assert!(size_of::<T>() > 0, "PTX has no empty parameters") };
    core::ptr::from_ref(argument).cast_mut().cast()
}

/// Declares a kernel: its PTX entry and a unit type that implements [`Kernel`].
///
/// `module` names the PTX file, which the crate lists under `package.metadata.ptx`. `max_threads`
/// and the optional `min_blocks` (resident on one multiprocessor) bound the registers that the
/// compiler may use. Arguments are [`Pod`]. rustfmt skips the body, so keep it to one call.
#[macro_export]
macro_rules! kernel {
    ($(
        $(#[doc = $doc:expr])*
        #[launch(module = $module:literal, max_threads = $threads:expr $(, min_blocks = $blocks:expr)? $(,)?)]
        $vis:vis $kernel:ident = fn $entry:ident($($arg:ident: $type:ty),+ $(,)?) $body:block
    )+) => {$(
        $(#[doc = $doc])*
        $vis struct $kernel;

        impl $crate::Kernel for $kernel {
            const NAME: &'static str = stringify!($entry);
            const MODULE: &'static str = $module;
            const MAX_THREADS: u32 = $threads;
            type Args = ($($type,)+);

            #[inline(always)]
            fn body(($($arg,)+): Self::Args) $body
        }

        #[cfg(all(target_arch = "nvptx64", ptx_module = $module))]
        const _: () = {
            #[unsafe(no_mangle)]
            #[allow(improper_ctypes_definitions, improper_gpu_kernel_arg, unknown_lints)]
            extern "ptx-kernel" fn $entry($($arg: $type),+) {
                $crate::mark_launch_bounds::<{ $threads }, { 0 $(+ $blocks)? }>();
                <$kernel as $crate::Kernel>::body(($($arg,)+))
            }
        };
    )+};
}
