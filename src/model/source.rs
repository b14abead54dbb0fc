//! Functions and variables as the source has them, with every inlined instance and clone folded in.

use std::cmp::Ordering;
use std::sync::Arc;

use compact_str::CompactString;
use rayon::prelude::*;
use rustc_hash::FxHashMap;

use super::{Assignments, ClassKey, CodeCounts, Counts, Finding, LineSet, Shares, names};

/// An index into a build's functions.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct FunctionId(pub u32);

impl FunctionId {
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// Says which variable of a build this is. Ids sort in source order.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct VariableId {
    pub function: FunctionId,
    /// An index into that function's variables.
    pub position: u32,
}

impl VariableId {
    pub fn index(self) -> usize {
        self.position as usize
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct SourceVariable {
    /// Given when the build is made, by [`SourceFunction::assign_ids`].
    pub id: VariableId,
    pub name: CompactString,
    /// Set only if it is not the function's file, as for a variable that a macro declares.
    pub file: Option<Arc<str>>,
    pub line: u32,
    /// Tells apart variables with the same name and line.
    pub ordinal: u32,
    pub is_parameter: bool,
    /// This and the next two are set only with [`super::Detail::Lines`], and not in a snapshot that predates them.
    pub is_static_or_constant: bool,
    /// Whether an instance has a register that does not count, because GCC did not track its function.
    pub is_untracked: bool,
    /// The class that it has, or points to.
    pub class: Option<ClassKey>,
    /// Where the source assigns it. None if any instance is optimised, or if two instances disagree.
    pub assignments: Option<Box<Assignments>>,
    /// Its instances in each unit.
    pub by_unit: Shares,
    /// Its function's lines that fall in its scope, from its declaration on.
    pub lines: LineSet,
}

impl SourceVariable {
    /// Sorts in source order, and is equal for two records of one declaration.
    pub fn declaration(&self) -> impl Ord + '_ {
        (self.line, !self.is_parameter, self.name.as_str(), self.ordinal, &self.file)
    }

    /// Whether `line` is a line of its function's file.
    pub fn is_declared_in_function(&self) -> bool {
        self.file.is_none() && self.line > 0
    }

    #[inline]
    pub fn counts(&self) -> Counts {
        self.by_unit.total()
    }

    /// Merges in the assignments of more instances. Call it before adding them to `by_unit`, since an empty `by_unit`
    /// is how the first instance is recognised.
    #[inline]
    pub fn add_assignments(&mut self, assignments: Option<Box<Assignments>>) {
        if self.by_unit.is_empty() {
            self.assignments = assignments;
        } else if self.assignments != assignments {
            self.assignments = None;
        }
    }

    /// Takes the instances of another record of the same declaration.
    fn absorb(&mut self, other: &mut Self) {
        self.add_assignments(other.assignments.take());
        self.is_static_or_constant |= other.is_static_or_constant;
        self.is_untracked |= other.is_untracked;
        self.class = self.class.or(other.class);
        self.by_unit.absorb(std::mem::take(&mut other.by_unit));
        self.lines.absorb(std::mem::take(&mut other.lines));
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct SourceFunction {
    /// Given when the build is made, by [`SourceFunction::assign_ids`].
    pub id: FunctionId,
    /// Qualified, with template arguments and without parameters.
    pub name: Box<str>,
    /// The length of the leading part of the name that is namespaces.
    pub namespace_length: u32,
    /// Empty if the debug info gives none.
    pub linkage_name: Box<str>,
    pub file: Arc<str>,
    pub line: u32,
    /// Its copies in each unit.
    pub by_unit: Vec<(u32, CodeCounts)>,
    /// In source order.
    pub variables: Vec<SourceVariable>,
    /// The lines of its own file at which it has code.
    pub lines: LineSet,
    /// Whether all its copies lie in machine functions that have no line at all to stop on.
    pub has_no_lines: bool,
    /// Only `dbgstats audit` keeps these, and no snapshot does.
    pub findings: Vec<Finding>,
}

impl SourceFunction {
    /// A function of this file, with nothing else set. `default` would clone the one empty `Arc<str>` that all
    /// threads share, and they would contend for its reference count.
    pub fn in_file(file: Arc<str>) -> Self {
        Self {
            id: FunctionId::default(),
            name: Box::default(),
            namespace_length: 0,
            linkage_name: Box::default(),
            file,
            line: 0,
            by_unit: Vec::new(),
            variables: Vec::new(),
            lines: LineSet::default(),
            has_no_lines: false,
            findings: Vec::new(),
        }
    }

    /// Whether `wanted` is its name, a trailing part of that, or its symbol.
    pub fn goes_by(&self, wanted: &str) -> bool {
        if names::is_called(&self.name, wanted) || *self.linkage_name == *wanted {
            return true;
        }
        // A Rust method's name says only `{impl#N}`, so its type or trait has to be found in its symbol.
        self.name.contains("{impl#")
            && wanted.rsplit_once("::").is_some_and(|(_, method)| names::is_called(&self.name, method))
            && names::is_method_called(&self.linkage_name, wanted)
    }

    /// The name that the linker and LLVM know it by. In C that is its plain name.
    pub fn symbol(&self) -> &str {
        if self.linkage_name.is_empty() { &self.name } else { &self.linkage_name }
    }

    /// Its namespaces, without those that Rust makes for `impl` blocks and closures.
    pub fn module(&self) -> &str {
        let namespaces = self.name.get(..self.namespace_length as usize).unwrap_or_default();
        namespaces.split("::{").next().unwrap_or_default()
    }

    pub fn code(&self) -> CodeCounts {
        let mut total = CodeCounts::default();
        for (_, code) in &self.by_unit {
            total += code;
        }
        total
    }

    pub fn file_of<'a>(&'a self, variable: &'a SourceVariable) -> &'a Arc<str> {
        variable.file.as_ref().unwrap_or(&self.file)
    }

    /// Numbers the functions of a build, and their variables, by their positions.
    pub fn assign_ids(functions: &mut [Self]) {
        functions.par_iter_mut().enumerate().for_each(|(index, function)| {
            function.id = FunctionId(index as u32);
            for (position, variable) in (0..).zip(&mut function.variables) {
                variable.id = VariableId { function: function.id, position };
            }
        });
    }

    /// Folds the records of each function into one, sorts them by file, line and name, and assigns their ids.
    pub fn unite(functions: &mut Vec<Self>) {
        Self::fold_records(functions);
        let variables = functions.par_iter_mut().flat_map_iter(|function| &mut function.variables);
        variables.for_each(|variable| variable.lines.settle_missing_copies());
        Self::assign_ids(functions);
    }

    /// The part of `unite` that can be done before all records are in. Doing it early does not change the result.
    pub fn fold_records(functions: &mut Vec<Self>) {
        // Paths share long beginnings, so they are compared once here, and by number in the sort.
        let (files, file_ranks) = rank_files(functions);
        // Records are large, so they stay in their slots while references to them are sorted.
        let mut slots: Vec<Option<Self>> = std::mem::take(functions).into_iter().map(Some).collect();
        let mut records: Vec<SortableRecord<'_>> = Vec::with_capacity(slots.len());
        for (file_rank, slot) in file_ranks.into_iter().zip(&mut slots) {
            let line = slot.as_ref().map_or(0, |function| function.line);
            records.push(SortableRecord { file_rank, line, slot });
        }
        records.par_sort_by(SortableRecord::compare);

        let fold = |same_function: &mut [SortableRecord<'_>]| {
            let file = &files[same_function[0].file_rank as usize];
            let mut taken = same_function.iter_mut().map(SortableRecord::take);
            let mut function = taken.next().expect("a group has a record");
            function.absorb(taken);
            // Each unit has its own copy of a path. With one for each file, paths stay in the processor's cache.
            function.file = file.clone();
            function
        };
        let groups: Vec<_> = records.chunk_by_mut(|a, b| a.compare(b).is_eq()).collect();
        *functions = groups.into_par_iter().map(fold).collect();
    }

    /// Takes in the other records of this function, of which there may be none.
    fn absorb(&mut self, others: impl ExactSizeIterator<Item = Self>) {
        self.unite_variables();
        let has_others = others.len() > 0;
        let mut new_variables = Vec::new();
        for mut other in others {
            if self.linkage_name.is_empty() {
                self.linkage_name = other.linkage_name;
            }
            self.by_unit.append(&mut other.by_unit);
            self.lines.absorb(other.lines);
            self.has_no_lines &= other.has_no_lines;
            self.findings.append(&mut other.findings);
            for (position, variable) in other.variables.iter_mut().enumerate() {
                match self.position_of(variable, position) {
                    Some(known) => self.variables[known].absorb(variable),
                    None => new_variables.push(std::mem::take(variable)),
                }
            }
        }
        if !new_variables.is_empty() {
            self.variables.append(&mut new_variables);
            self.unite_variables();
        }
        if has_others {
            sum_by_unit(&mut self.by_unit);
        }
    }

    /// Finds the record of the same declaration. Records of one function mostly list the same variables, so `guess`,
    /// the position in the other record, is tried first.
    fn position_of(&self, variable: &SourceVariable, guess: usize) -> Option<usize> {
        let compare = |known: &SourceVariable| known.declaration().cmp(&variable.declaration());
        if self.variables.get(guess).is_some_and(|known| compare(known).is_eq()) {
            return Some(guess);
        }
        self.variables.binary_search_by(compare).ok()
    }

    /// Sorts the variables, and folds the records of each declaration into one.
    fn unite_variables(&mut self) {
        if self.variables.is_sorted_by(|a, b| a.declaration() < b.declaration()) {
            return;
        }
        self.variables.sort_by(|a, b| a.declaration().cmp(&b.declaration()));
        self.variables.dedup_by(|next, kept| {
            let is_same = next.declaration().cmp(&kept.declaration()).is_eq();
            if is_same {
                kept.absorb(next);
            }
            is_same
        });
        self.variables.shrink_to_fit();
    }
}

/// A record of a function that is about to be folded, with what it sorts by.
struct SortableRecord<'s> {
    file_rank: u32,
    line: u32,
    slot: &'s mut Option<SourceFunction>,
}

impl SortableRecord<'_> {
    fn name(&self) -> Option<&str> {
        self.slot.as_ref().map(|function| &*function.name)
    }

    fn compare(&self, other: &Self) -> Ordering {
        let by_place = (self.file_rank, self.line).cmp(&(other.file_rank, other.line));
        by_place.then_with(|| self.name().cmp(&other.name()))
    }

    fn take(&mut self) -> SourceFunction {
        self.slot.take().expect("each record is folded once")
    }
}

/// The functions' files in alphabetical order, and for each function the position of its file among them.
fn rank_files(functions: &[SourceFunction]) -> (Vec<Arc<str>>, Vec<u32>) {
    let mut numbers: FxHashMap<&Arc<str>, usize> = FxHashMap::default();
    let mut number_of_each = Vec::with_capacity(functions.len());
    for same_file in functions.chunk_by(|a, b| Arc::ptr_eq(&a.file, &b.file)) {
        let next = numbers.len();
        let number = *numbers.entry(&same_file[0].file).or_insert(next);
        number_of_each.extend(std::iter::repeat_n(number, same_file.len()));
    }
    let mut files = Vec::from_iter(numbers);
    files.sort_unstable();
    let mut rank_of_number = vec![0; files.len()];
    for (rank, &(_, number)) in (0..).zip(&files) {
        rank_of_number[number] = rank;
    }
    let ranks = number_of_each.into_iter().map(|number| rank_of_number[number]).collect();
    (files.into_iter().map(|(file, _)| file.clone()).collect(), ranks)
}

fn sum_by_unit(parts: &mut Vec<(u32, CodeCounts)>) {
    parts.sort_by_key(|&(unit, _)| unit);
    parts.dedup_by(|(unit, code), (kept_unit, kept_code)| {
        if unit == kept_unit {
            *kept_code += &*code;
        }
        unit == kept_unit
    });
}
