//! Write GPU kernels in Rust, and run them on a host emulator.
