//! Functions and variables as the source has them, with every inlined instance and clone folded in.

use std::cmp::Ordering;
use std::sync::Arc;

use rayon::prelude::*;

use super::{Cause, CodeCounts, Copies, Counts, Finding, Lack, Need, Share, Shares, names};

/// A source line with code, and what holds there.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct LineMark {
    pub line: u32,
    /// Snapshots store these bits as they are.
    pub flags: u8,
    /// Known only from an unoptimised copy of the function.
    pub need: Option<Need>,
    /// Why none of the line's statements at which the variable is covered is usable. No snapshot keeps it.
    pub cause: Option<Cause>,
    /// Of a variable's line: the copies in which it is a statement, or if there are none, all that have it.
    pub copies: Copies,
}

impl LineMark {
    /// The line has a statement row.
    pub const STATEMENT: u8 = 1;
    /// The variable is covered at one of the line's statement rows.
    pub const AVAILABLE: u8 = 2;
    /// The variable is covered at one of the line's rows of any kind.
    pub const AVAILABLE_AT_ANY_ROW: u8 = 4;

    #[inline]
    pub fn new(line: u32, flags: u8) -> Self {
        Self { line, flags, ..Self::default() }
    }

    /// Adds what another row or copy says of the same line.
    #[inline]
    pub fn absorb(&mut self, other: Self) {
        self.cause = match (self.has(Self::AVAILABLE), other.has(Self::AVAILABLE)) {
            (true, true) => self.cause.min(other.cause),
            (true, false) => self.cause,
            (false, _) => other.cause,
        };
        self.copies = match (self.has(Self::STATEMENT), other.has(Self::STATEMENT)) {
            (true, false) => self.copies,
            (false, true) => other.copies,
            _ => self.copies.plus(other.copies),
        };
        self.flags |= other.flags;
        self.need = self.need.max(other.need);
    }

    #[inline]
    pub fn has(self, flag: u8) -> bool {
        self.flags & flag != 0
    }

    /// A line with statements is judged at those, as in the line metric.
    #[inline]
    pub fn is_available(self) -> bool {
        self.has(if self.has(Self::STATEMENT) { Self::AVAILABLE } else { Self::AVAILABLE_AT_ANY_ROW })
    }

    /// Whether some copies of the line have the variable, and others lack it.
    pub fn is_patchy(self) -> bool {
        self.is_available() && self.copies.lacking > 0
    }

    /// Sorts marks, and leaves one per line that holds all its flags.
    pub fn unite(marks: &mut Vec<Self>) {
        marks.sort_unstable_by_key(|mark| mark.line);
        marks.dedup_by(|next, kept| {
            let same = next.line == kept.line;
            if same {
                kept.absorb(*next);
            }
            same
        });
    }

    /// As `find`, for lines that are asked for mostly in order. `next` is where to look first.
    #[inline]
    pub fn find_from(marks: &[Self], next: &mut usize, line: u32) -> Option<usize> {
        let is_next = marks.get(*next).is_some_and(|mark| mark.line == line);
        let index = if is_next { *next } else { marks.binary_search_by_key(&line, |mark| mark.line).ok()? };
        *next = index + 1;
        Some(index)
    }

    pub fn find(marks: &[Self], line: u32) -> Option<Self> {
        marks.binary_search_by_key(&line, |mark| mark.line).ok().map(|index| marks[index])
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct SourceVariable {
    pub name: Box<str>,
    /// Set only if it is not the function's file, as for a variable that a macro declares.
    pub file: Option<Arc<str>>,
    pub line: u32,
    /// Tells apart variables with the same name and line.
    pub ordinal: u32,
    pub is_parameter: bool,
    /// Its instances in each unit.
    pub by_unit: Shares,
    /// Its function's lines that fall in its scope, from its declaration on.
    pub lines: Vec<LineMark>,
    /// The copies that lack it at lines where others have it, in order. Only `explain` and pages keep these, and
    /// no snapshot does.
    pub lacks: Vec<Lack>,
}

impl SourceVariable {
    fn key(&self) -> impl Ord + '_ {
        (self.line, !self.is_parameter, &self.name, self.ordinal, &self.file)
    }

    fn absorb(&mut self, others: &mut [Self]) {
        self.by_unit.gather(others.iter_mut().map(|other| &mut other.by_unit));
        gather(&mut self.lines, others, |other| &mut other.lines);
        gather(&mut self.lacks, others, |other| &mut other.lacks);
        if !self.by_unit.units().is_sorted_by(|a, b| a < b) {
            let mut shares = self.by_unit.unpacked();
            sum_by_unit(&mut shares);
            self.by_unit = shares.into_iter().collect();
        }
        LineMark::unite(&mut self.lines);
        self.lines.shrink_to_fit();
    }

    pub fn counts(&self) -> Counts {
        let mut shares = self.by_unit.iter().map(Share::counts);
        let mut total = shares.next().unwrap_or_default();
        shares.for_each(|counts| total += &counts);
        total
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct SourceFunction {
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
    pub lines: Vec<LineMark>,
    /// Only `dbgstats audit` keeps these, and no snapshot does.
    pub findings: Vec<Finding>,
}

impl SourceFunction {
    fn compare(&self, other: &Self) -> Ordering {
        let by_file = if Arc::ptr_eq(&self.file, &other.file) { Ordering::Equal } else { self.file.cmp(&other.file) };
        by_file.then_with(|| (self.line, &self.name).cmp(&(other.line, &other.name)))
    }

    /// Whether `wanted` is its name, a trailing part of that, or its symbol.
    pub fn goes_by(&self, wanted: &str) -> bool {
        let is_method = || {
            self.name.contains("{impl#")
                && wanted.rsplit_once("::").is_some_and(|(_, method)| names::is_called(&self.name, method))
                && names::is_method_called(&self.linkage_name, wanted)
        };
        names::is_called(&self.name, wanted) || *self.linkage_name == *wanted || is_method()
    }

    /// Its namespaces, without those that Rust makes for `impl` blocks and closures.
    pub fn module(&self) -> &str {
        let namespaces = self.name.get(..self.namespace_length as usize).unwrap_or_default();
        namespaces.split("::{").next().unwrap_or_default()
    }

    pub fn code(&self) -> CodeCounts {
        let mut total = CodeCounts::default();
        self.by_unit.iter().for_each(|(_, code)| total += code);
        total
    }

    pub fn file_of<'a>(&'a self, variable: &'a SourceVariable) -> &'a Arc<str> {
        variable.file.as_ref().unwrap_or(&self.file)
    }

    /// Sorts functions by place, and folds together the records of each.
    pub fn unite(functions: &mut Vec<Self>) {
        functions.par_sort_by(Self::compare);
        let fold = |records: &mut [Self]| {
            let mut kept = std::mem::take(&mut records[0]);
            if let [_, others @ ..] = records
                && !others.is_empty()
            {
                kept.absorb(others);
            }
            kept.tidy_variables();
            kept
        };
        *functions = functions.par_chunk_by_mut(|a, b| a.compare(b).is_eq()).map(fold).collect();
    }

    fn absorb(&mut self, others: &mut [Self]) {
        gather(&mut self.by_unit, others, |other| &mut other.by_unit);
        gather(&mut self.variables, others, |other| &mut other.variables);
        gather(&mut self.lines, others, |other| &mut other.lines);
        gather(&mut self.findings, others, |other| &mut other.findings);
        for other in others.iter_mut().map(std::mem::take) {
            if self.linkage_name.is_empty() {
                self.linkage_name = other.linkage_name;
            }
        }
        sum_by_unit(&mut self.by_unit);
        LineMark::unite(&mut self.lines);
        self.lines.shrink_to_fit();
    }

    fn tidy_variables(&mut self) {
        self.variables.sort_by(|a, b| a.key().cmp(&b.key()));
        for same in self.variables.chunk_by_mut(|a, b| a.key().cmp(&b.key()).is_eq()) {
            if let [kept, others @ ..] = same
                && !others.is_empty()
            {
                kept.absorb(others);
            }
        }
        // Every variable has a share, but for those that have just been absorbed.
        self.variables.retain(|variable| !variable.by_unit.is_empty());
        self.variables.shrink_to_fit();
        for variable in self.variables.iter_mut().filter(|variable| !variable.lacks.is_empty()) {
            variable.lacks.retain(|lack| {
                let mark = LineMark::find(&variable.lines, lack.line);
                mark.is_some_and(|it| it.is_patchy() && it.has(LineMark::STATEMENT) == lack.is_statement)
            });
            variable.lacks.sort_unstable();
            variable.lacks.shrink_to_fit();
        }
    }
}

/// Moves one list of each of the others to the end of `all`, which grows only once.
fn gather<T, O>(all: &mut Vec<T>, others: &mut [O], list: impl Fn(&mut O) -> &mut Vec<T>) {
    all.reserve_exact(others.iter_mut().map(|other| list(other).len()).sum());
    others.iter_mut().for_each(|other| all.append(&mut std::mem::take(list(other))));
}

fn sum_by_unit<T: for<'a> std::ops::AddAssign<&'a T>>(parts: &mut Vec<(u32, T)>) {
    parts.sort_by_key(|part| part.0);
    parts.dedup_by(|next, kept| {
        let same = next.0 == kept.0;
        if same {
            kept.1 += &next.1;
        }
        same
    });
}
