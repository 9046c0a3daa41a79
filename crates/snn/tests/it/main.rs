//! The engine through its public API, on the CPU, the emulator and a GPU.

mod bad_input;
mod building;
mod cards;
mod checkpoints;
mod corrections;
mod editing;
mod handlers;
mod limits;
mod models;
mod oracle;
mod properties;
mod reference;
mod rewriting;
#[cfg(feature = "sonata")]
mod sonata;
mod support;
