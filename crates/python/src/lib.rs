//! `quadriga._native`: the engines, in the plainest form that Python can call.
//!
//! The package under `python/` gives these calls their keywords, defaults and documentation, and
//! `python/quadriga/_native.pyi` their types.

mod arrays;
mod coalescence;
mod convert;
mod devices;
mod dlpack;
mod error;
mod exclusive;
mod fork;
mod pickle;
mod sbs;
mod snn;
mod spectrometer;
mod threads;
mod work;

use std::ffi::OsString;

use pyo3::prelude::*;

#[pyfunction]
fn main(py: Python<'_>, arguments: Vec<OsString>) -> u8 {
    py.detach(|| quadriga_cli::main(arguments))
}

#[pymodule]
fn _native(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add("VERSION", env!("CARGO_PKG_VERSION"))?;
    add_functions!(module: main, devices::devices, threads::set_threads, threads::after_fork);
    snn::add_to(module)?;
    sbs::add_to(module)?;
    coalescence::add_to(module)?;
    spectrometer::add_to(module)
}

macro_rules! add_functions {
    ($module:ident: $($function:path),*) => {
        $($module.add_function(wrap_pyfunction!($function, $module)?)?;)*
    };
}
use add_functions;
