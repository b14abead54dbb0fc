//! A program that can be run, with what a debugger knows of it. A function is read when it is first asked for.

use std::cell::{OnceCell, RefCell};
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;

use gimli::UnwindTableRow;
use rustc_hash::FxHashMap;

use super::function::Function;
use super::run::{Conditions, Launch, Resume, Run, StoppedProcess};
use crate::code::Machine;
use crate::dwarf::{Damage, EntryId, Program, Row};
use crate::error::{Error, InFile, Result};
use crate::input::Image;
use crate::load::{Loader, read_snapshot};
use crate::measure::plan::{Plan, UnitPlan};
use crate::measure::{line_table, measure_only};
use crate::model::paths::{PathMap, Root};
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
    /// As the user wrote it.
    pub name: String,
    pub path: PathBuf,
    pub program: &'p Program<'p>,
    pub machine: Arc<Machine>,
    pub build: Build,
    /// Where each statement starts, in order.
    pub statements: Vec<u64>,
    functions: Vec<Subprogram<'p>>,
    /// By address.
    extents: Vec<(Span, SubprogramId)>,
    unwind_rows: RefCell<FxHashMap<u64, Option<Rc<UnwindTableRow<usize>>>>>,
    path_maps: &'p [PathMap],
    /// The build's root as it was before `path_maps` were applied.
    unmapped_root: Root,
}

/// Reads a program's debug info and its code. Refuses a file that cannot be run here.
pub fn load(path: &Path, loader: &Loader) -> Result<(Image, Machine)> {
    let refusal = |what| Error::in_file(path, format_args!("{what}; verify needs a linked x86-64 Linux program"));
    if path.is_dir() {
        return Err(refusal("is a folder"));
    } else if read_snapshot(path)?.is_some() {
        return Err(refusal("is a snapshot"));
    }
    let (mut images, _) = loader.images(path)?;
    let image = images.swap_remove(0);
    let text = image.text()?;
    if (text.format, text.architecture) != (Some(object::BinaryFormat::Elf), Some(object::Architecture::X86_64)) {
        return Err(refusal("is for another system or processor"));
    }
    if text.entry == 0 || !text.is_code(text.entry) {
        return Err(refusal("is an object, a library or a debug file"));
    }
    Ok((image, Machine::new(text).in_file(path)?))
}

/// The path by which gdb runs a program: its folder with symbolic links resolved, and its name as given.
fn path_as_gdb_runs_it(path: &Path) -> std::io::Result<PathBuf> {
    let path = std::path::absolute(path)?;
    let folder = path.parent().unwrap_or(&path).canonicalize()?;
    Ok(folder.join(path.file_name().unwrap_or_default()))
}

impl<'p> Binary<'p> {
    pub fn new(path: &Path, program: &'p Program<'p>, machine: Machine, loader: &'p Loader) -> Result<Self> {
        let name = path.display().to_string();
        let plan = Plan::new(program, &program.code_units, Detail::Units);
        let all: Vec<EntryId> = plan.units.iter().flat_map(|unit| &unit.functions).map(|it| it.id).collect();
        let mut build = Build::merge(name.clone(), [measure_only(program, &all, None)?]);
        loader.check(&name, &build.gaps)?;
        let unmapped_root = Root::of(&build);
        build.map_paths(&loader.path_maps);
        let mut binary = Self {
            path: path_as_gdb_runs_it(path).in_file(path)?,
            name,
            program,
            machine: Arc::new(machine),
            build,
            statements: Vec::new(),
            functions: Vec::new(),
            extents: Vec::new(),
            unwind_rows: RefCell::default(),
            path_maps: &loader.path_maps,
            unmapped_root,
        };
        for unit in &plan.units {
            // A damaged unit is already among the build's gaps.
            _ = binary.add_unit(unit);
        }
        binary.extents.sort_by_key(|&(span, _)| span);
        let mut statements = std::mem::take(&mut binary.statements);
        statements.retain(|&address| binary.function_at(address).is_some() && binary.machine.text.is_code(address));
        statements.sort_unstable();
        statements.dedup();
        Ok(Self { statements, ..binary })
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

    pub fn function_at(&self, address: u64) -> Option<SubprogramId> {
        let &(span, id) = self.extents[..self.extents.partition_point(|it| it.0.start <= address)].last()?;
        (address < span.end).then_some(id)
    }

    /// None if it is damaged.
    pub fn function(&self, id: SubprogramId) -> Option<&Function<'p>> {
        let Subprogram { entry, start, line_table, function } = &self.functions[id.0];
        function.get_or_init(|| Function::read(self.program, *entry, *start, line_table).ok()).as_ref()
    }

    pub fn unwind_row(&self, address: u64) -> Option<Rc<UnwindTableRow<usize>>> {
        let read = || self.machine.unwind.row_at(&self.machine.text, address).map(Rc::new);
        self.unwind_rows.borrow_mut().entry(address).or_insert_with(read).clone()
    }

    /// The path with `--path-map` applied, as it is in the build's functions.
    pub fn mapped(&self, path: &str) -> String {
        PathMap::apply(self.path_maps, &self.unmapped_root, path).unwrap_or_else(|| path.to_owned())
    }

    pub fn run(
        &self,
        launch: &Launch,
        conditions: Conditions,
        breakpoints: &[u64],
        observe: &mut dyn FnMut(&mut dyn StoppedProcess) -> Resume,
    ) -> Result<Run> {
        let entry = self.machine.text.entry;
        super::process::run(&self.path, entry, launch, conditions, breakpoints, observe).in_file(&self.name)
    }
}
