//! The engine against pytorch-sbs's outputs and against a plain model in f64, on every device.

mod augmentation;
mod bad_input;
mod cards;
mod formats;
mod layers;
mod oracle;
mod reference;
mod sampler;
mod support;
mod training;
mod update;
