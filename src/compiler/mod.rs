//! The user's own compilers and LLVM tools: reading the commands that people have, and running variants of them.
//!
//! A [`CompileCommand`] is a command without its outputs. It comes from the command line, from a [`Database`], or
//! from Cargo. A [`Workshop`] is the one place where any of them is run, always with its files in a temporary folder.

mod arguments;
mod cargo;
mod command;
mod database;
mod identity;
mod installed;
mod launch;
mod progress;
mod response_files;
mod workshop;

pub use self::cargo::{commands_of, run_as_rustc_wrapper};
pub use self::command::{CompileCommand, Product};
pub use self::database::Database;
pub use self::identity::Compiler;
pub use self::installed::tool_for_producers;
pub use self::launch::shell_line;
pub use self::workshop::{Run, Workshop, compile_failure};
