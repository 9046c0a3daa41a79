//! A gated radio spectrometer for the CPU and NVIDIA GPUs.

pub mod ring;
