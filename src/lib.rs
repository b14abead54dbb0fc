//! Measures how much of an optimised program a debugger can show.
//!
//! [`analyze`] measures a build, [`diff`] compares two, and [`simulate`] predicts what a change to the
//! compiler would do. The `dbgstats` command offers much more; its manual defines the figures.

mod api;
mod audit;
mod blame;
mod cli;
mod code;
mod compat;
mod compiler;
mod debugger;
mod diff;
mod dwarf;
mod error;
mod explain;
mod flow;
#[cfg(fuzzing)]
mod fuzz;
mod gates;
mod input;
mod interrupt;
mod ir;
mod load;
mod measure;
mod model;
mod progress;
mod repair;
mod report;
mod sim;
mod stack_machine;
mod timing;
mod verify;
mod view;

pub use api::{Analysis, Comparison, Figures, Simulation, Variable, VariableChange, analyze, diff, simulate};
#[doc(hidden)]
pub use cli::main as run_command_line;
pub use error::Error;
#[cfg(fuzzing)]
#[doc(hidden)]
pub use fuzz::fuzz_loader;
#[cfg(fuzzing)]
#[doc(hidden)]
pub use sim::fuzz::fuzz_ir;
