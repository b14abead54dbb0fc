//! Measures how much of an optimised program a debugger can show.

#![allow(dead_code, unused_imports)]

mod cli;
mod error;
mod model;
mod report;
mod sim;

#[doc(hidden)]
pub use cli::main as run_command_line;
pub use error::Error;
