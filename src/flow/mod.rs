//! Control flow, for IR and machine code alike.

mod cfg;
mod components;
mod dataflow;
mod equalities;
mod graph;

pub use cfg::Cfg;
pub use components::Components;
pub use dataflow::Facts;
pub use equalities::{Equalities, Value};
pub use graph::{Graph, Neighbours};
