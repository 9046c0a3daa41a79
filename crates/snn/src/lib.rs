//! Spiking neural networks with plasticity, on the CPU and the GPU.

mod error;
#[expect(dead_code, reason = "the planner reads these")]
pub mod network;

pub use error::{Error, Result};
pub use network::resolve::Pairs;
pub use network::{
    Column, Connector, Distribution, HandlerKind, Network, OutputType, Rule, Semantics, Values,
};
