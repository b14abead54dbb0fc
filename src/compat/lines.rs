//! The line figures, and the file names that identities use.
//!
//! Only -1 is a tombstone here: LLVM counts rows at -2, and at an address that goes backwards.

use std::num::Saturating;

use rayon::prelude::*;
use rustc_hash::FxHashMap;

use super::digest::Digest;
use super::totals::Sum;
use crate::dwarf::line_program::{self, LineHeader, Step};
use crate::dwarf::{Damage, Program, Row, Unit, UnitId, highest_address, steps_over};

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
struct FileDigests {
    path: Digest,
    base_name: Digest,
}

#[derive(Default)]
struct ParsedTable {
    files: Vec<Option<FileDigests>>,
    totals: LineTotals,
    positions: Vec<Position>,
    damage: Option<Damage>,
}

pub struct LineTables {
    /// Each table with the units that name it, in order of the first of them.
    tables: Vec<(ParsedTable, Vec<UnitId>)>,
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
            if index == users.len() {
                users.push(Vec::new());
            }
            users[index].push(unit.id);
            table_of[unit.id.0 as usize] = Some(index);
        }
        let read = |users: Vec<UnitId>| {
            let mut table = ParsedTable::default();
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
        let file = table.files.get(usize::try_from(file).ok()?)?.as_ref()?;
        Some(file.base_name)
    }

    pub fn damage(&self, program: &Program<'_>) -> Vec<String> {
        let message = |(table, users): &(ParsedTable, Vec<UnitId>)| {
            let cause = Damage::new(format_args!("its line table is unreadable ({})", table.damage.as_ref()?));
            Some(program.corrupt(program.unit(users[0]), &cause).message)
        };
        self.tables.iter().filter_map(message).collect()
    }

    pub fn totals(&self) -> LineTotals {
        let mut totals = LineTotals::default();
        let mut numbers: FxHashMap<Digest, u16> = FxHashMap::default();
        let mut keys = Vec::with_capacity(self.tables.iter().map(|(table, _)| table.positions.len()).sum());
        for (table, users) in self.tables.iter().filter(|(table, _)| table.files.iter().any(Option::is_some)) {
            let times = Saturating(users.len() as u64);
            totals.bytes += table.totals.bytes * times;
            totals.line_zero_bytes += table.totals.line_zero_bytes * times;
            totals.rows += table.totals.rows * times;
            totals.statements += table.totals.statements * times;
            let mut number = |file: FileDigests| {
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
        // The line is the high half of a key.
        totals.unique_with_line += keys.iter().filter(|&key| key >> 32 != 0).count() as u64;
        totals
    }
}

impl ParsedTable {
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
            let name = unit.dwarf.attr_line_string(file.path_name()).ok();
            self.files.push(name.map(|name| describe(unit, header, &name, file.directory_index(), &mut path)));
            path_bytes += path.len();
            if path_bytes > 1 << 20 {
                program.spend(steps_over(std::mem::take(&mut path_bytes)))?;
            }
        }
        self.run(unit, header)
    }

    fn run<'d>(&mut self, unit: &Unit<'d>, header: &LineHeader<'d>) -> Result<(), Damage> {
        let tombstone = highest_address(header.address_size());
        let (mut sequence, mut is_dead) = (Vec::new(), false);
        line_program::run(header, |step| match step {
            Step::Row(_) if is_dead => {}
            Step::Row(row) => sequence.push(row),
            Step::End(end) => {
                if !is_dead {
                    self.add_sequence(&sequence, end);
                }
                sequence.clear();
            }
            Step::Jump { to, .. } => is_dead = to == tombstone,
            Step::File(name, directory) => {
                self.files.push(Some(describe(unit, header, name, directory, &mut Vec::new())))
            }
        })
    }

    fn add_sequence(&mut self, rows: &[Row], end: u64) {
        let Some(first) = rows.first().filter(|first| first.address < end) else { return };
        self.totals.bytes += end - first.address;
        self.totals.rows += rows.len() as u64;
        for (index, row) in rows.iter().enumerate() {
            self.totals.statements += u64::from(row.is_statement);
            if row.line == 0 {
                let next = rows.get(index + 1).map_or(end, |next| next.address);
                self.totals.line_zero_bytes += next.wrapping_sub(row.address);
            }
            let position = Position { line: row.line, column: row.column, file: row.file as u16 };
            if self.positions.last() != Some(&position) {
                self.positions.push(position);
            }
        }
    }
}

/// Builds the file's path in `path`, without normalising it.
fn describe<'d>(
    unit: &Unit<'d>,
    header: &LineHeader<'d>,
    name: &[u8],
    directory_index: u64,
    path: &mut Vec<u8>,
) -> FileDigests {
    let directory = header.directory(directory_index).and_then(|value| unit.dwarf.attr_line_string(value).ok());
    let directory = directory.map_or(&[][..], |text| text.slice());
    let is_complete = is_absolute(directory) || (header.version() >= 5 && directory_index == 0);
    let parts: &[&[u8]] = if is_absolute(name) {
        &[name]
    } else if is_complete {
        &[directory, name]
    } else {
        &[unit.directory, directory, name]
    };
    path.clear();
    for part in parts {
        if path.last().is_some_and(|&last| last != b'/') {
            path.push(b'/');
        }
        path.extend_from_slice(part);
    }
    FileDigests { path: Digest::of(&path), base_name: Digest::of(name.rsplit(|&byte| byte == b'/').next()) }
}

/// On either POSIX or Windows.
fn is_absolute(path: &[u8]) -> bool {
    matches!(path, [b'/', ..] | [b'\\', b'\\', ..] | [_, b':', b'/' | b'\\', ..])
}
