//! One executable or shared library, with what a debugger knows of it: its functions, statements and call frame
//! information. A function's debug entries are read when it is first asked for.

use std::cell::OnceCell;
use std::rc::Rc;

use super::code_file::Unwinder;
use super::function::Function;
use super::modules::Module;
use super::run::ModuleId;
use crate::code::Machine;
use crate::dwarf::{Damage, EntryId, Program, Row};
use crate::error::Result;
use crate::measure::plan::{Plan, UnitPlan};
use crate::measure::{line_table, measure_only};
use crate::model::{Build, Detail, Span};

/// An index into a binary's subprograms with code.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SubprogramId(usize);

struct Subprogram<'p> {
    entry: EntryId,
    start: u64,
    /// Its unit's line table, by address.
    line_table: Rc<[Row]>,
    /// Filled on first use, with None if the function is damaged.
    function: OnceCell<Option<Function<'p>>>,
}

pub struct Binary<'p> {
    pub id: ModuleId,
    /// The loaded file. Throughout `verify`, a *module* is an executable or a shared library.
    pub module: &'p Module,
    /// The file's debug info.
    pub program: &'p Program<'p>,
    /// The file's machine code.
    pub machine: &'p Machine,
    pub unwinder: Unwinder,
    /// The address of each line-table row that has `is_stmt`, sorted.
    pub statements: Vec<u64>,
    functions: Vec<Subprogram<'p>>,
    /// The address ranges of all functions, sorted by address.
    extents: Vec<(Span, SubprogramId)>,
}

impl<'p> Binary<'p> {
    /// Also measures the file's debug info, and returns the result as a `Build`.
    pub fn new(id: ModuleId, module: &'p Module, program: &'p Program<'p>) -> Result<(Self, Build)> {
        let plan = Plan::new(program, &program.code_units, Detail::Units);
        let all: Vec<EntryId> = plan.units.iter().flat_map(|unit| &unit.functions).map(|it| it.id).collect();
        let build = measure_only(program, &all, None)?;
        let mut binary = Self {
            id,
            module,
            program,
            machine: &module.machine,
            unwinder: Unwinder::new(module.machine.clone()),
            statements: Vec::new(),
            functions: Vec::new(),
            extents: Vec::new(),
        };
        for unit in &plan.units {
            // The error can be ignored, since `measure_only` has already recorded a damaged unit in the `Build`, for
            // the caller to report.
            _ = binary.add_unit(unit);
        }
        binary.extents.sort_by_key(|&(span, _)| span);
        let mut statements = std::mem::take(&mut binary.statements);
        statements.retain(|&address| binary.function_at(address).is_some() && binary.machine.text.is_code(address));
        statements.sort_unstable();
        statements.dedup();
        Ok((Self { statements, ..binary }, build))
    }

    fn add_unit(&mut self, unit: &UnitPlan) -> Result<(), Damage> {
        let rows: Rc<[Row]> = line_table::read(self.program, unit, line_table::Extra::Rows)?.rows.into();
        let mut ranges = Vec::new();
        for function in &unit.functions {
            let Some(entry) = self.program.entry(function.id) else { continue };
            self.program.live_ranges(&entry, &mut ranges)?;
            self.extents.extend(ranges.iter().map(|&span| (span, SubprogramId(self.functions.len()))));
            self.functions.push(Subprogram {
                entry: function.id,
                start: function.first.start,
                line_table: rows.clone(),
                function: OnceCell::new(),
            });
        }
        self.statements.extend(rows.iter().filter(|row| row.is_statement && row.line > 0).map(|row| row.address));
        Ok(())
    }

    pub fn functions(&self) -> impl Iterator<Item = &Function<'p>> {
        (0..self.functions.len()).filter_map(|index| self.function(SubprogramId(index)))
    }

    /// The code that has debug info.
    pub fn described_code(&self) -> impl Iterator<Item = Span> {
        self.extents.iter().map(|&(span, _)| span)
    }

    pub fn function_at(&self, address: u64) -> Option<SubprogramId> {
        let started = self.extents.partition_point(|(span, _)| span.start <= address);
        let &(span, id) = self.extents[..started].last()?;
        if address < span.end { Some(id) } else { None }
    }

    /// None if the function's debug info is damaged.
    pub fn function(&self, id: SubprogramId) -> Option<&Function<'p>> {
        let Subprogram { entry, start, line_table, function } = &self.functions[id.0];
        let read = || Function::read(self.program, *entry, self.id.at(*start), line_table).ok();
        function.get_or_init(read).as_ref()
    }
}
