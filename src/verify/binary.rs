//! A program that can be run, with what a debugger knows of it. A function is read when it is first asked for.

use std::cell::{OnceCell, RefCell};
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;

use gimli::UnwindTableRow;
use rustc_hash::FxHashMap;

use super::function::Function;
use super::run::{Conditions, Launch, Resume, Run, Stopped};
use crate::code::Machine;
use crate::dwarf::{Damage, EntryId, Program, Row};
use crate::error::{Error, InFile, Result};
use crate::input::Image;
use crate::load::{Loader, read_snapshot};
use crate::measure::plan::Plan;
use crate::measure::{line_table, measure_only};
use crate::model::paths::{PathMap, Root};
use crate::model::{Build, Detail, Span};

/// An index into a binary's functions with code.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct FunctionId(usize);

struct Listed<'p> {
    entry: EntryId,
    start: u64,
    /// Its unit's line table, by address.
    rows: Rc<[Row]>,
    read: OnceCell<Option<Function<'p>>>,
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
    functions: Vec<Listed<'p>>,
    /// By address.
    extents: Vec<(Span, FunctionId)>,
    unwind_rows: RefCell<FxHashMap<u64, Option<Rc<UnwindTableRow<usize>>>>>,
    path_maps: &'p [PathMap],
    /// The root from before `path_maps` were applied.
    first_root: Root,
}

/// Refuses what cannot be run here.
pub fn load(path: &Path, loader: &Loader) -> Result<Image> {
    let refusal = |what| Error::in_file(path, format_args!("{what}; verify needs a linked x86-64 Linux program"));
    if path.is_dir() {
        return Err(refusal("is a folder"));
    } else if read_snapshot(path)?.is_some() {
        return Err(refusal("is a snapshot"));
    }
    let image = loader.images(path)?.0.swap_remove(0);
    let text = image.text()?;
    if (text.format, text.architecture) != (Some(object::BinaryFormat::Elf), Some(object::Architecture::X86_64)) {
        return Err(refusal("is for another system or processor"));
    }
    if text.entry == 0 || !text.is_code(text.entry) {
        return Err(refusal("is an object, a library or a debug file"));
    }
    Ok(image)
}

impl<'p> Binary<'p> {
    pub fn new(path: &Path, program: &'p Program<'p>, loader: &'p Loader) -> Result<Self> {
        let name = path.display().to_string();
        let plan = Plan::new(program, &program.code_units, Detail::Units);
        let all: Vec<EntryId> = plan.units.iter().flat_map(|unit| &unit.functions).map(|it| it.id).collect();
        let mut build = Build::merge(name.clone(), [measure_only(program, &all, None)?]);
        loader.check(&name, &build.gaps)?;
        let first_root = Root::of(&build);
        build.map_paths(&loader.path_maps);
        let mut binary = Self {
            // gdb runs a program by its real folder and its given name.
            path: std::path::absolute(path)
                .and_then(|path| {
                    Ok(path.parent().unwrap_or(&path).canonicalize()?.join(path.file_name().unwrap_or_default()))
                })
                .in_file(path)?,
            name,
            program,
            machine: Machine::new(program.image.text()?).in_file(path)?.into(),
            build,
            statements: Vec::new(),
            functions: Vec::new(),
            extents: Vec::new(),
            unwind_rows: RefCell::default(),
            path_maps: &loader.path_maps,
            first_root,
        };
        // A damaged unit is among the build's gaps already.
        plan.units.iter().for_each(|unit| _ = binary.list(unit));
        binary.extents.sort_by_key(|extent| extent.0);
        let mut statements = std::mem::take(&mut binary.statements);
        statements.retain(|&address| binary.function_at(address).is_some() && binary.machine.text.is_code(address));
        statements.sort_unstable();
        statements.dedup();
        Ok(Self { statements, ..binary })
    }

    fn list(&mut self, unit: &crate::measure::plan::UnitPlan) -> Result<(), Damage> {
        let rows: Rc<[Row]> = line_table::read(self.program, unit, line_table::Extra::Rows)?.rows.into();
        let mut ranges = Vec::new();
        for function in &unit.functions {
            let Some(entry) = self.program.entry(function.id) else { continue };
            self.program.live_ranges(&entry, &mut ranges)?;
            self.extents.extend(ranges.iter().map(|&span| (span, FunctionId(self.functions.len()))));
            let (start, rows) = (function.first.start, rows.clone());
            self.functions.push(Listed { entry: function.id, start, rows, read: OnceCell::new() });
        }
        self.statements.extend(rows.iter().filter(|row| row.is_statement && row.line > 0).map(|row| row.address));
        Ok(())
    }

    pub fn functions(&self) -> impl Iterator<Item = &Function<'p>> {
        (0..self.functions.len()).filter_map(|index| self.function(FunctionId(index)))
    }

    pub fn function_at(&self, address: u64) -> Option<FunctionId> {
        let &(span, id) = self.extents[..self.extents.partition_point(|it| it.0.start <= address)].last()?;
        (address < span.end).then_some(id)
    }

    /// None if it is damaged.
    pub fn function(&self, id: FunctionId) -> Option<&Function<'p>> {
        let Listed { entry, start, rows, read } = &self.functions[id.0];
        read.get_or_init(|| Function::read(self.program, *entry, *start, rows.clone()).ok()).as_ref()
    }

    pub fn unwind_row(&self, address: u64) -> Option<Rc<UnwindTableRow<usize>>> {
        let read = || self.machine.unwind.row_at(&self.machine.text, address).map(Rc::new);
        self.unwind_rows.borrow_mut().entry(address).or_insert_with(read).clone()
    }

    /// The path as the build's functions have it.
    pub fn mapped(&self, path: &str) -> String {
        PathMap::apply(self.path_maps, &self.first_root, path).unwrap_or_else(|| path.to_owned())
    }

    pub fn run(
        &self,
        launch: &Launch,
        conditions: Conditions,
        breakpoints: &[u64],
        observe: &mut dyn FnMut(&mut dyn Stopped) -> Resume,
    ) -> Result<Run> {
        let entry = self.machine.text.entry;
        super::process::run(&self.path, entry, launch, conditions, breakpoints, observe).in_file(&self.name)
    }
}
