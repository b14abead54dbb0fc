//! Control flow, for IR and machine code alike.

mod cfg;
mod dataflow;
mod graph;

pub use cfg::Cfg;
pub use dataflow::Facts;
pub use graph::Graph;
