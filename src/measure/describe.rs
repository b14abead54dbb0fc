//! The name and place of a function or variable, as its source has them.

use std::sync::Arc;

use crate::dwarf::{Body, Entry, Program};
use crate::model::paths::UNKNOWN_FILE;
use crate::model::{SourceFunction, SourceVariable};

/// A function with its name and place, and nothing counted.
pub fn describe_function(program: &Program<'_>, entry: Entry<'_>) -> SourceFunction {
    let name = program.function_name(entry);
    let declaration = program.function_declaration(entry);
    SourceFunction {
        name: name.qualified.into(),
        namespace_length: name.namespace_length as u32,
        linkage_name: program.linkage_name(entry).unwrap_or_default().into(),
        line: declaration.line,
        ..SourceFunction::in_file(declaration.file.cloned().unwrap_or_else(|| Arc::from(UNKNOWN_FILE)))
    }
}

/// As `describe_function`, for one of a body's frames. It also finds a file for a function that names none.
pub fn describe_frame(program: &Program<'_>, body: &Body<'_>, frame: usize) -> SourceFunction {
    let origin = body.origins.entry(body.frames[frame].origin);
    let mut function = describe_function(program, origin);
    if &*function.file != UNKNOWN_FILE || program.declaration(origin).has_bad_file {
        return function;
    }
    let unit_source = origin.unit.source_file();
    let is_compiler_generated = function.line == 0 && body.is_artificial(frame);
    let file_of_code = || program.file_at(body.frames[frame].entry.unit, body.own_address(frame)?);
    let file = if is_compiler_generated && unit_source.is_some() {
        unit_source
    } else if frame == 0 {
        file_of_code().or(unit_source)
    } else {
        // An inlined function may come from any header, so the unit's source would be a poor guess.
        file_of_code()
    };
    if let Some(file) = file {
        function.file = file.clone();
    }
    function
}

/// A variable with its name and place, and nothing counted.
#[inline]
pub fn describe_variable(program: &Program<'_>, entry: Entry<'_>, function_file: &Arc<str>) -> SourceVariable {
    let declaration = program.declaration(entry);
    // Within a unit the two are nearly always one allocation, whose text then need not be compared.
    let is_another_file = |file: &&Arc<str>| !Arc::ptr_eq(file, function_file) && *file != function_file;
    SourceVariable {
        name: program.name(entry).unwrap_or_default().into(),
        file: declaration.file.filter(is_another_file).cloned(),
        line: declaration.line,
        is_parameter: entry.tag() == gimli::DW_TAG_formal_parameter,
        ..SourceVariable::default()
    }
}
