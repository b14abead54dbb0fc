//! Measures how much of an optimised program a debugger can show.

#![allow(dead_code, unused_imports)]

mod cli;
mod compat;
mod diff;
mod dwarf;
mod error;
mod explain;
mod input;
mod load;
mod measure;
mod model;
mod report;
mod sim;
mod view;

#[doc(hidden)]
pub use cli::main as run_command_line;
pub use error::Error;
