//! Answering "why is it `<optimized out>` here?" in terms of the source.

pub mod candidates;
mod function;
mod location;
mod place;
mod stop;
mod subject;
mod target;

pub use location::in_words;
pub use place::{Address, Place};
pub use stop::{FrameState, Reason, Status, Stop, VariableState};
pub use subject::{Contents, Subject};
pub use target::{LineStops, Target};

use crate::error::Result;
use crate::model::paths::Root;
use crate::model::{Build, SourceFunction};

/// The one function of the build that goes by this name, if there is any.
pub fn choose_function<'b>(
    build: &'b Build,
    name: &str,
    file: Option<&str>,
    line: Option<u32>,
) -> Result<Option<&'b SourceFunction>> {
    let is_declared_there = |it: &&SourceFunction| {
        file.is_none_or(|file| place::is_named(&it.file, file)) && line.is_none_or(|line| it.line == line)
    };
    let mut found: Vec<&SourceFunction> =
        build.functions.iter().filter(is_declared_there).filter(|it| it.goes_by(name)).collect();
    // A function with exactly this name wins over those that only end with it.
    if found.iter().any(|function| &*function.name == name) {
        found.retain(|function| &*function.name == name);
    }
    if found.len() <= 1 {
        return Ok(found.pop());
    }
    let root = Root::of(build);
    let names: Vec<String> = found.iter().map(|function| place_with_declaration(&root, function)).collect();
    Err(candidates::listing(&build.name, format_args!("{name} is ambiguous; choose one of:"), &names))
}

/// `NAME@FILE:LINE`, which tells a function from others of the same name.
pub fn place_with_declaration(root: &Root, function: &SourceFunction) -> String {
    format!("{}@{}:{}", function.name, root.relative(&function.file), function.line)
}

/// The source function that a frame is a copy of.
pub fn function_of<'b>(build: &'b Build, frame: &FrameState) -> Option<&'b SourceFunction> {
    build.functions.iter().find(|function| *function.name == frame.function && function.line == frame.first_line)
}
