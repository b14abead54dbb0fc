//! WebAssembly's separate debug files, which keep the debug sections and nothing else.

use gimli::Reader;
use object::{BinaryFormat, Object, ObjectSection};
use rustc_hash::FxHashSet;

use super::placement::is_code;

type Slice<'d> = gimli::EndianSlice<'d, gimli::LittleEndian>;

/// Discarded code is at one of the two highest addresses.
pub const LEAST_TOMBSTONE: u64 = u32::MAX as u64 - 1;

pub fn is_debug_file(file: &object::File<'_>) -> bool {
    file.format() == BinaryFormat::Wasm && !file.sections().any(|section| is_code(&section))
}

/// Whether each sequence of the debug file's line tables ends where a function of the module does.
pub fn describes(debug: &object::File<'_>, module: &object::File<'_>) -> bool {
    let slice =
        |section: Option<object::Section<'_, '_>>| section.and_then(|it| it.data().ok()).unwrap_or(&[]).to_vec();
    let (code, lines) = (slice(module.sections().find(is_code)), slice(debug.section_by_name(".debug_line")));
    let address_size = if module.is_64() { 8 } else { 4 };
    let check = || -> gimli::Result<bool> {
        let ends = function_ends(Slice::new(&code, gimli::LittleEndian))?;
        let (tables, mut offset) = (gimli::DebugLine::new(&lines, gimli::LittleEndian), 0);
        while offset < lines.len() {
            let program = tables.program(gimli::DebugLineOffset(offset), address_size, None, None)?;
            offset += program.header().unit_length() + usize::from(program.header().format().initial_length_size());
            let sequences = program.sequences()?.1;
            if sequences.iter().any(|it| (1..LEAST_TOMBSTONE).contains(&it.start) && !ends.contains(&it.end)) {
                return Ok(false);
            }
        }
        Ok(true)
    };
    module.format() == BinaryFormat::Wasm && check().unwrap_or(false)
}

/// The code section is a count, and then each function's size and body.
fn function_ends(section: Slice<'_>) -> gimli::Result<FxHashSet<u64>> {
    let mut input = section;
    let count = input.read_uleb128()?;
    let mut ends = FxHashSet::default();
    for _ in 0..count {
        let size = input.read_uleb128()?;
        input.skip(size as usize)?;
        ends.insert((section.len() - input.len()) as u64);
    }
    Ok(ends)
}
