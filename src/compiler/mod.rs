//! The user's own compilers and LLVM tools: reading the commands that people have, and running variants of them.
//!
//! A [`CompileCommand`] is a command without its outputs. It comes from the command line, from a [`Database`], or
//! from Cargo. A [`ScratchFolder`] runs every compile and every tool that writes a file, always in a temporary folder.

mod arguments;
mod cargo;
mod command;
mod confine;
mod database;
mod identity;
mod installed;
mod launch;
mod link;
mod outputs;
pub mod pass_list;
mod response_files;
mod scratch;
mod side_files;
mod wrapper;

pub use self::cargo::commands_of;
pub use self::command::{CompileCommand, Product};
pub use self::database::Database;
pub use self::identity::Compiler;
pub use self::installed::tool_for_producers;
pub use self::link::Linker;
pub use self::scratch::{Run, ScratchFolder, compile_failure, on_ir, put_beside};
pub use self::wrapper::run_as_rustc_wrapper;
