//! The line figures, and the file names that identities use.
//!
//! The line program is run here because gimli's rows drop what LLVM counts: it takes -2, and any address
//! that goes backwards, for a tombstone.

use std::num::Saturating;

use gimli::{LineInstruction, LineProgramHeader};
use rayon::prelude::*;
use rustc_hash::FxHashMap;

use super::identity::Digest;
use super::totals::Sum;
use crate::dwarf::{Damage, Program, Slice, Unit, UnitId};

type Header<'d> = LineProgramHeader<Slice<'d>>;

#[derive(Clone, Copy, Default)]
pub struct LineTotals {
    pub bytes: Sum,
    pub line_zero_bytes: Sum,
    pub rows: Sum,
    pub statements: Sum,
    pub unique: Sum,
    pub unique_with_line: Sum,
}

/// The widths are LLVM's, and larger values wrap.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Position {
    line: u32,
    column: u16,
    file: u16,
}

impl Position {
    fn key(&self) -> u64 {
        u64::from(self.line) << 32 | u64::from(self.column) << 16 | u64::from(self.file)
    }
}

#[derive(Clone, Copy)]
struct Row {
    address: u64,
    position: Position,
    is_statement: bool,
}

#[derive(Clone, Copy)]
struct File {
    path: Digest,
    base_name: Digest,
}

#[derive(Default)]
struct Table {
    files: Vec<Option<File>>,
    totals: LineTotals,
    positions: Vec<Position>,
    damage: Option<Damage>,
}

pub struct LineTables {
    /// Each table with the units that name it, in order of the first of them.
    tables: Vec<(Table, Vec<UnitId>)>,
    /// By unit, an index into `tables`. Split units have none, since their skeletons hold the tables.
    table_of: Vec<Option<usize>>,
}

impl LineTables {
    pub fn read(program: &Program<'_>) -> Self {
        let mut users: Vec<Vec<UnitId>> = Vec::new();
        let mut table_of = vec![None; program.units.len()];
        let mut known = FxHashMap::default();
        for &id in &program.code_units {
            let unit = program.unit(program.unit(id).skeleton.unwrap_or(id));
            let Some((_, offset)) = unit.line_table else { continue };
            let index = *known.entry((offset, unit.directory)).or_insert(users.len());
            users.resize_with(users.len().max(index + 1), Vec::new);
            users[index].push(unit.id);
            table_of[unit.id.0 as usize] = Some(index);
        }
        let read = |users: Vec<UnitId>| {
            let mut table = Table::default();
            table.damage = table.read(program, program.unit(users[0])).err();
            table.positions.sort_unstable_by_key(Position::key);
            table.positions.dedup();
            table.positions.shrink_to_fit();
            (table, users)
        };
        Self { tables: users.into_par_iter().with_max_len(1).map(read).collect(), table_of }
    }

    pub fn base_name(&self, unit: UnitId, file: u64) -> Option<Digest> {
        let (table, _) = &self.tables[self.table_of[unit.0 as usize]?];
        Some((*table.files.get(usize::try_from(file).ok()?)?)?.base_name)
    }

    pub fn damage(&self, program: &Program<'_>) -> Vec<String> {
        let message = |(table, users): &(Table, Vec<UnitId>)| {
            let cause = Damage::new(format_args!("its line table is unreadable ({})", table.damage.as_ref()?));
            Some(program.corrupt(program.unit(users[0]), &cause).message)
        };
        self.tables.iter().filter_map(message).collect()
    }

    pub fn totals(&self) -> LineTotals {
        let mut totals = LineTotals::default();
        let mut numbers: FxHashMap<Digest, u16> = FxHashMap::default();
        let mut keys = Vec::with_capacity(self.tables.iter().map(|table| table.0.positions.len()).sum());
        for (table, users) in self.tables.iter().filter(|table| table.0.files.iter().any(Option::is_some)) {
            let times = Saturating(users.len() as u64);
            totals.bytes += table.totals.bytes * times;
            totals.line_zero_bytes += table.totals.line_zero_bytes * times;
            totals.rows += table.totals.rows * times;
            totals.statements += table.totals.statements * times;
            let mut number = |file: File| {
                let next = numbers.len() as u16;
                *numbers.entry(file.path).or_insert(next)
            };
            let files: Vec<u16> = table.files.iter().map(|file| file.map_or(0, &mut number)).collect();
            keys.extend(table.positions.iter().map(|&position| {
                Position { file: files.get(usize::from(position.file)).copied().unwrap_or(0), ..position }.key()
            }));
        }
        keys.par_sort_unstable();
        keys.dedup();
        totals.unique += keys.len() as u64;
        totals.unique_with_line += keys.iter().filter(|&key| key >> 32 != 0).count() as u64;
        totals
    }
}

impl Table {
    fn read(&mut self, program: &Program<'_>, unit: &Unit<'_>) -> Result<(), Damage> {
        program.check_steps()?;
        let Some(line_program) = unit.line_program().transpose()? else { return Ok(()) };
        let header = line_program.header();
        // Weighted, because rows also take memory.
        program.spend(header.unit_length() as u64 * 4)?;
        if header.version() < 5 {
            self.files.push(None);
        }
        let mut path = Vec::new();
        let mut path_bytes = 0;
        for file in header.file_names() {
            self.files.push(describe(unit, header, file, &mut path));
            path_bytes += path.len() as u64;
            if path_bytes > 1 << 20 {
                program.spend(std::mem::take(&mut path_bytes) / 8)?;
            }
        }
        self.run(unit, header)
    }

    fn run<'d>(&mut self, unit: &Unit<'d>, header: &Header<'d>) -> Result<(), Damage> {
        let tombstone = u64::MAX >> (64 - 8 * u32::from(header.address_size()));
        let position = Position { line: 1, column: 0, file: 1 };
        let initial = Row { address: 0, position, is_statement: header.default_is_stmt() };
        let (opcode_base, line_range) = (header.opcode_base(), header.line_range());
        let advance = |row: &mut Row, operations: u64| {
            row.address = row.address.wrapping_add(operations.wrapping_mul(header.minimum_instruction_length().into()));
        };
        let (mut row, mut sequence, mut is_dead) = (initial, Vec::new(), false);
        let mut instructions = header.instructions();
        while let Some(instruction) = instructions.next_instruction(header)? {
            match instruction {
                LineInstruction::Special(opcode) => {
                    let code = opcode - opcode_base;
                    advance(&mut row, (code / line_range).into());
                    let lines = i32::from(header.line_base()) + i32::from(code % line_range);
                    row.position.line = row.position.line.wrapping_add_signed(lines);
                    sequence.extend((!is_dead).then_some(row));
                }
                LineInstruction::Copy => sequence.extend((!is_dead).then_some(row)),
                LineInstruction::EndSequence => {
                    if !is_dead {
                        self.add_sequence(&sequence, row.address);
                    }
                    sequence.clear();
                    row = initial;
                }
                LineInstruction::SetAddress(address) => (row.address, is_dead) = (address, address == tombstone),
                LineInstruction::AdvancePc(operations) => advance(&mut row, operations),
                LineInstruction::ConstAddPc => advance(&mut row, ((u8::MAX - opcode_base) / line_range).into()),
                LineInstruction::FixedAddPc(bytes) => row.address = row.address.wrapping_add(bytes.into()),
                LineInstruction::AdvanceLine(lines) => row.position.line = row.position.line.wrapping_add(lines as u32),
                LineInstruction::SetFile(file) => row.position.file = file as u16,
                LineInstruction::SetColumn(column) => row.position.column = column as u16,
                LineInstruction::NegateStatement => row.is_statement = !row.is_statement,
                LineInstruction::DefineFile(file) => self.files.push(describe(unit, header, &file, &mut Vec::new())),
                _ => {}
            }
        }
        Ok(())
    }

    fn add_sequence(&mut self, rows: &[Row], end: u64) {
        let Some(first) = rows.first().filter(|first| first.address < end) else { return };
        self.totals.bytes += end - first.address;
        self.totals.rows += rows.len() as u64;
        for (index, row) in rows.iter().enumerate() {
            self.totals.statements += u64::from(row.is_statement);
            if row.position.line == 0 {
                let next = rows.get(index + 1).map_or(end, |next| next.address);
                self.totals.line_zero_bytes += next.wrapping_sub(row.address);
            }
            if self.positions.last() != Some(&row.position) {
                self.positions.push(row.position);
            }
        }
    }
}

/// Builds the file's path in `path`, without normalising it.
fn describe<'d>(
    unit: &Unit<'d>,
    header: &Header<'d>,
    file: &gimli::FileEntry<Slice<'d>>,
    path: &mut Vec<u8>,
) -> Option<File> {
    let text = |value| unit.dwarf.attr_line_string(value).ok().map(|text| text.slice());
    let name = text(file.path_name())?;
    let directory = file.directory(header).and_then(text).unwrap_or_default();
    let is_complete = is_absolute(directory) || header.version() >= 5 && file.directory_index() == 0;
    let first_part = if is_absolute(name) { 2 } else { usize::from(is_complete) };
    path.clear();
    for part in &[unit.directory, directory, name][first_part..] {
        if path.last().is_some_and(|&last| last != b'/') {
            path.push(b'/');
        }
        path.extend_from_slice(part);
    }
    Some(File { path: Digest::of(&path), base_name: Digest::of(name.rsplit(|&byte| byte == b'/').next()) })
}

/// On either POSIX or Windows.
fn is_absolute(path: &[u8]) -> bool {
    matches!(path, [b'/', ..] | [b'\\', b'\\', ..] | [_, b':', b'/' | b'\\', ..])
}
