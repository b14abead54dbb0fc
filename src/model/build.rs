//! The measurement of one build.

use std::collections::BTreeMap;
use std::sync::Arc;

use rayon::prelude::*;

use super::counts::add;
use super::provenance::Provenance;
use super::{Gap, Measure, Oddities, SourceFunction, Tally};

/// How much a measurement keeps. Each level includes those before it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Detail {
    /// Totals for each unit.
    #[default]
    Units,
    /// Source functions, each with its parameters and its locals summed up.
    Functions,
    Variables,
    /// Source lines and symbols, which comparing builds needs.
    Lines,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct CompileUnit {
    /// The source file that was compiled.
    pub path: String,
    /// Where the compiler ran.
    pub directory: String,
    pub object: String,
    pub language: String,
    pub producer: String,
    pub tally: Tally,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct LineTable {
    pub rows: u64,
    pub statement_rows: u64,
    pub bytes: u64,
    pub line_zero_bytes: u64,
    /// The lines of each file that have a row. Sorted and distinct once the build is merged.
    pub lines: LinesByFile,
    /// Only measured along with the variables' lines.
    pub stepping: Option<Stepping>,
}

pub type LinesByFile = BTreeMap<Arc<str>, Vec<u32>>;

/// What the statement rows offer someone who sets breakpoints and steps.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Stepping {
    /// Those of the table's `lines` that have a statement row, and so can take a breakpoint.
    pub statement_lines: LinesByFile,
    /// Statement rows of an earlier line than the statement before, in the same function and file.
    pub backward_steps: u64,
}

fn count(lines: &LinesByFile) -> u64 {
    lines.values().map(|lines| lines.len() as u64).sum()
}

fn absorb_lines(whole: &mut LinesByFile, part: LinesByFile) {
    part.into_iter().for_each(|(file, lines)| append(whole.entry(file).or_default(), lines));
}

impl Stepping {
    pub fn breakpoint_lines(&self) -> u64 {
        count(&self.statement_lines)
    }
}

impl LineTable {
    pub fn distinct_lines(&self) -> u64 {
        count(&self.lines)
    }

    /// Every list of lines that it holds.
    pub fn line_lists(&mut self) -> impl Iterator<Item = &mut LinesByFile> {
        [&mut self.lines].into_iter().chain(self.stepping.as_mut().map(|it| &mut it.statement_lines))
    }

    pub fn absorb(&mut self, other: Self) {
        self.stepping = match (self.stepping.take(), other.stepping) {
            (Some(mut whole), Some(part)) => {
                add(&mut whole.backward_steps, part.backward_steps);
                absorb_lines(&mut whole.statement_lines, part.statement_lines);
                Some(whole)
            }
            // A sum is known only if that of every part with rows is.
            (whole, part) => whole.filter(|_| other.rows == 0).or(part.filter(|_| self.rows == 0)),
        };
        add(&mut self.rows, other.rows);
        add(&mut self.statement_rows, other.statement_rows);
        add(&mut self.bytes, other.bytes);
        add(&mut self.line_zero_bytes, other.line_zero_bytes);
        absorb_lines(&mut self.lines, other.lines);
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Build {
    /// What the user called the input.
    pub name: String,
    pub measure: Measure,
    /// The bytes of code against which locations were checked, in functions that have variables.
    pub audited_bytes: u64,
    /// For each reason, the bytes of code against which no location could be checked.
    pub not_audited: BTreeMap<String, u64>,
    pub units: Vec<CompileUnit>,
    /// By file, line and name.
    pub functions: Vec<SourceFunction>,
    pub line_table: LineTable,
    /// Stored size by section name.
    pub sections: BTreeMap<String, u64>,
    pub code_bytes: u64,
    pub discarded_functions: u64,
    pub folded_functions: u64,
    /// A hash of each global's name and place, and whether it has a location. Sorted.
    pub globals: Vec<(u64, bool)>,
    /// Symbols of code that no function in the debug info describes. Sorted.
    pub undescribed_symbols: Vec<String>,
    pub objects_without_debug_info: Vec<String>,
    /// Only measured with lines.
    pub provenance: Option<Provenance>,
    pub gaps: Vec<Gap>,
    pub oddities: Oddities,
}

impl Build {
    pub fn tally(&self) -> Tally {
        let mut total = Tally::default();
        self.units.iter().for_each(|unit| total += &unit.tally);
        total
    }

    pub fn debug_bytes(&self) -> u64 {
        self.sections.values().fold(0, |sum, &size| sum.saturating_add(size))
    }

    pub fn globals_with_location(&self) -> u64 {
        self.globals.iter().filter(|global| global.1).count() as u64
    }

    pub fn has_needs(&self) -> bool {
        self.functions.iter().flat_map(|it| &it.variables).flat_map(|it| &it.lines).any(|mark| mark.need.is_some())
    }

    pub fn is_complete(&self) -> bool {
        self.gaps.is_empty()
    }

    /// A copy that has the same totals.
    pub fn without_functions(&self) -> Self {
        Self {
            name: self.name.clone(),
            units: self.units.clone(),
            line_table: self.line_table.clone(),
            sections: self.sections.clone(),
            not_audited: self.not_audited.clone(),
            globals: self.globals.clone(),
            gaps: self.gaps.clone(),
            functions: Vec::new(),
            undescribed_symbols: Vec::new(),
            provenance: None,
            objects_without_debug_info: Vec::new(),
            ..*self
        }
    }

    /// One build from its parts, in the canonical form that the fields describe. They share one measure.
    pub fn merge(name: String, parts: impl IntoIterator<Item = Self>) -> Self {
        let mut whole = Self { name, ..Self::default() };
        parts.into_iter().for_each(|part| whole.absorb(part));
        SourceFunction::unite(&mut whole.functions);
        Vec::from_iter(whole.line_table.line_lists().flat_map(BTreeMap::values_mut)).into_par_iter().for_each(
            |lines| {
                lines.sort_unstable();
                lines.dedup();
            },
        );
        whole.globals.par_sort_unstable_by_key(|&(hash, is_located)| (hash, !is_located));
        whole.globals.dedup_by_key(|global| global.0);
        whole.undescribed_symbols.sort_unstable();
        whole.undescribed_symbols.dedup();
        whole.provenance.iter_mut().for_each(Provenance::sort);
        whole
    }

    fn absorb(&mut self, mut part: Self) {
        let first_unit = self.units.len() as u32;
        if !part.units.is_empty() {
            self.measure = part.measure;
        }
        for function in part.functions.iter_mut().filter(|_| first_unit > 0) {
            function.by_unit.iter_mut().for_each(|(unit, _)| *unit += first_unit);
            function.variables.iter_mut().flat_map(|it| &mut it.by_unit).for_each(|(unit, _)| *unit += first_unit);
            function.findings.iter_mut().for_each(|finding| finding.unit += first_unit);
        }
        self.absorb_provenance(&mut part);
        self.units.append(&mut part.units);
        append(&mut self.functions, part.functions);
        self.line_table.absorb(part.line_table);
        part.sections.into_iter().for_each(|(name, size)| add(self.sections.entry(name).or_default(), size));
        part.not_audited.into_iter().for_each(|(reason, size)| add(self.not_audited.entry(reason).or_default(), size));
        add(&mut self.audited_bytes, part.audited_bytes);
        add(&mut self.code_bytes, part.code_bytes);
        add(&mut self.discarded_functions, part.discarded_functions);
        add(&mut self.folded_functions, part.folded_functions);
        self.globals.append(&mut part.globals);
        self.undescribed_symbols.append(&mut part.undescribed_symbols);
        self.objects_without_debug_info.append(&mut part.objects_without_debug_info);
        self.gaps.append(&mut part.gaps);
        self.oddities += &part.oddities;
    }

    /// Keeps only these functions, and counts the units again from them.
    pub fn retain(&mut self, keep: impl FnMut(&SourceFunction) -> bool) {
        self.functions.retain(keep);
        recount(&mut self.units, self.functions.iter());
    }

    /// A copy without functions, whose totals are those of the functions to keep.
    pub fn totals_of(&self, keep: impl Fn(&SourceFunction) -> bool) -> Self {
        let mut totals = self.without_functions();
        recount(&mut totals.units, self.functions.iter().filter(|function| keep(function)));
        totals
    }
}

/// Copies nothing in the usual case, a build of one part.
fn append<T>(whole: &mut Vec<T>, mut part: Vec<T>) {
    if whole.is_empty() { *whole = part } else { whole.append(&mut part) }
}

fn recount<'a>(units: &mut [CompileUnit], functions: impl Iterator<Item = &'a SourceFunction>) {
    units.iter_mut().for_each(|unit| unit.tally = Tally::default());
    for function in functions {
        for (unit, code) in &function.by_unit {
            units[*unit as usize].tally.code += code;
        }
        for variable in &function.variables {
            for (unit, counts) in &variable.by_unit {
                *units[*unit as usize].tally.counts_mut(variable.is_parameter) += counts;
            }
        }
    }
}
