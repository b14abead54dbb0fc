//! Writes the line table for the simulator's own back end, and counts the places where stepping would mislead.
//!
//! A load and its `zext` or `sext` may be fused into one instruction, which can have only one line. The setting
//! `hoist-location` chooses that line, and the counts show the effect of the choice.

use gimli::write::{FileId, LineProgram, LineString};
use rustc_hash::FxHashMap;

use super::text_address;
use crate::ir::{Metadata, NodeId};
use crate::sim::encode::ENCODING;
use crate::sim::machine::{MachineCode, Step};
use crate::sim::policy::HoistLocation;

#[derive(Clone, Copy, Debug, Default)]
pub struct Stepping {
    /// Instructions whose line belongs to a block that they are not in, and which may never run.
    pub miscredited_instructions: u64,
    /// Places where straight-line code goes back to an earlier line of the same scope.
    pub backward_steps: u64,
}

/// A string field of a node, made fit for DWARF. A NUL is escaped, since it would end the string. An empty name gives
/// `None`, since a line table cannot hold one.
pub fn name_of(node: Option<NodeId>, field: &str, metadata: &Metadata) -> Option<Vec<u8>> {
    let name = metadata.string(node?, field)?.replace('\0', "\\0");
    if !name.is_empty() { Some(name.into_bytes()) } else { None }
}

#[derive(Clone, Copy, PartialEq, Eq)]
struct Position {
    file: FileId,
    line: u64,
    column: u64,
}

pub struct LineWriter<'w, 'a> {
    metadata: &'w Metadata<'a>,
    pub program: LineProgram,
    files: FxHashMap<Option<NodeId>, FileId>,
}

fn directory_and_name(file: Option<NodeId>, metadata: &Metadata) -> [Vec<u8>; 2] {
    [("directory", "."), ("filename", "<unknown>")]
        .map(|(field, missing)| name_of(file, field, metadata).unwrap_or(missing.into()))
}

impl<'w, 'a> LineWriter<'w, 'a> {
    /// Also returns the unit's directory and name.
    pub fn new(metadata: &'w Metadata<'a>, unit_file: Option<NodeId>) -> (Self, [Vec<u8>; 2]) {
        let names = directory_and_name(unit_file, metadata);
        let [directory, name] = names.clone().map(LineString::String);
        let program = LineProgram::new(ENCODING, gimli::LineEncoding::default(), directory, None, name, None);
        (Self { metadata, program, files: FxHashMap::default() }, names)
    }

    /// The file of a scope, a variable or a subprogram.
    pub fn file_of(&mut self, node: NodeId) -> FileId {
        let file = self.metadata.node(node, "file");
        *self.files.entry(file).or_insert_with(|| {
            let [directory, name] = directory_and_name(file, self.metadata).map(LineString::String);
            let directory = self.program.add_directory(directory);
            self.program.add_file(name, directory, None)
        })
    }

    fn number(&self, node: NodeId, field: &str) -> u64 {
        self.metadata.number(node, field).filter(|&number| number <= u32::MAX.into()).unwrap_or(0)
    }

    pub fn function(
        &mut self,
        code: &MachineCode,
        subprogram: NodeId,
        start: u64,
        hoist: HoistLocation,
        stepping: &mut Stepping,
    ) {
        self.program.begin_sequence(Some(text_address(start)));
        let opening_line = self.number(subprogram, "scopeLine").max(self.number(subprogram, "line"));
        let opening = Position { file: self.file_of(subprogram), line: opening_line, column: 0 };
        // The last row written. Code before the first instruction that has a location gets the opening line.
        let mut previous: Option<Position> = None;
        for block in code.blocks.indices() {
            let mut last_in_block = None;
            for (_, step) in code.steps_in(block).filter(|(_, step)| step.size > 0) {
                let (location, has_line) = chosen_location(step, hoist);
                let Some(location) = location else { continue };
                let scope = self.metadata.node(location, "scope").unwrap_or(subprogram);
                let (line, column) =
                    if has_line { (self.number(location, "line"), self.number(location, "column")) } else { (0, 0) };
                let position = Position { file: self.file_of(scope), line, column };
                if line > 0 {
                    let frame = (position.file, self.metadata.node(location, "inlinedAt"));
                    if last_in_block.is_some_and(|(last_frame, last_line)| last_frame == frame && line < last_line) {
                        stepping.backward_steps += 1;
                    }
                    last_in_block = Some((frame, line));
                    let is_hoisted = step.extension.is_some_and(|extension| extension.hoisted);
                    if is_hoisted && step.location != Some(location) {
                        stepping.miscredited_instructions += 1;
                    }
                }
                if previous.is_none() && step.address > 0 {
                    self.row(0, opening, true);
                }
                if previous != Some(position) {
                    let starts_line = line > 0 && previous.is_none_or(|previous| previous.line != line);
                    self.row(step.address, position, starts_line);
                    previous = Some(position);
                }
            }
        }
        if previous.is_none() {
            self.row(0, opening, true);
        }
        self.program.end_sequence(code.size().into());
    }

    fn row(&mut self, address: u32, position: Position, is_statement: bool) {
        let row = self.program.row();
        row.address_offset = address.into();
        row.file = position.file;
        row.line = position.line;
        row.column = position.column;
        row.is_statement = is_statement;
        self.program.generate_row();
    }
}

/// The step's location, and whether it keeps that location's line.
fn chosen_location(step: &Step, hoist: HoistLocation) -> (Option<NodeId>, bool) {
    match (step.extension, hoist) {
        (Some(extension), HoistLocation::Keep) => (extension.location.or(step.location), true),
        (Some(_), HoistLocation::Zero) => (step.location, false),
        _ => (step.location, true),
    }
}
