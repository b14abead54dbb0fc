//! The measurement of one build.

use std::collections::BTreeMap;

use rayon::prelude::*;

use super::provenance::{Provenance, crate_of_part};
use super::{
    Classes, FunctionId, Gap, LineTable, Measure, Oddities, SourceFunction, SourceVariable, Tally, VariableId, add,
};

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

impl CompileUnit {
    /// The file that was compiled. rustc splits a crate into units named `ROOT/@/PART`, which all give ROOT.
    pub fn source(&self) -> &str {
        self.path.split_once("/@/").map_or(&self.path, |(root, _)| root)
    }

    /// The Rust crate that the unit is part of. None in an incremental build, whose parts are named by hashes.
    pub fn crate_name(&self) -> Option<&str> {
        crate_of_part(self.path.split_once("/@/")?.1)
    }

    /// Whether it is part of Rust's standard library, which comes built without variables.
    pub fn is_prebuilt(&self) -> bool {
        ["/rustc/", "/rust/deps/"].iter().any(|folder| self.directory.starts_with(folder))
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Build {
    /// What the user called the input.
    pub name: String,
    pub is_from_snapshot: bool,
    pub measure: Measure,
    /// The bytes of code against which locations were checked, in functions that have variables.
    pub audited_bytes: u64,
    /// For each reason, the bytes of code against which no location could be checked.
    pub not_audited: BTreeMap<String, u64>,
    pub units: Vec<CompileUnit>,
    /// Sorted by file, line and name.
    pub functions: Vec<SourceFunction>,
    /// Those that a filter took out of `functions`, without their variables. They show where the others end.
    pub filtered_out: Vec<SourceFunction>,
    pub line_table: LineTable,
    /// Stored size by section name.
    pub sections: BTreeMap<String, u64>,
    pub code_bytes: u64,
    /// A checksum of the machine code. None below [`Detail::Lines`], or if any file has debug info without its code.
    pub code_checksum: Option<u32>,
    pub discarded_functions: u64,
    pub folded_functions: u64,
    /// The functions that GCC optimised without tracking their variables. None in a snapshot that predates this
    /// figure, and so counts their registers as locations.
    pub untracked_functions: Option<u64>,
    /// Empty unless the build was measured with [`Detail::Lines`].
    pub classes: Classes,
    /// A hash of each global's name and place, and whether it has a location. Sorted.
    pub globals: Vec<(u64, bool)>,
    /// Symbols of code that no function in the debug info describes. Sorted.
    pub undescribed_symbols: Vec<String>,
    pub objects_without_debug_info: Vec<String>,
    /// None unless the build was measured with [`Detail::Lines`].
    pub provenance: Option<Provenance>,
    pub gaps: Vec<Gap>,
    pub oddities: Oddities,
}

impl Build {
    pub fn function(&self, id: FunctionId) -> &SourceFunction {
        &self.functions[id.index()]
    }

    pub fn variable(&self, id: VariableId) -> &SourceVariable {
        &self.function(id.function).variables[id.index()]
    }

    pub fn variables(&self) -> impl Iterator<Item = &SourceVariable> {
        self.functions.iter().flat_map(|function| &function.variables)
    }

    pub fn tally(&self) -> Tally {
        let mut total = Tally::default();
        for unit in &self.units {
            total += &unit.tally;
        }
        total
    }

    pub fn debug_bytes(&self) -> u64 {
        self.sections.values().fold(0, |sum, &size| sum.saturating_add(size))
    }

    pub fn globals_with_location(&self) -> u64 {
        self.globals.iter().filter(|&&(_, is_located)| is_located).count() as u64
    }

    pub fn has_needs(&self) -> bool {
        self.variables().any(|variable| variable.lines.has_needs())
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
            filtered_out: Vec::new(),
            undescribed_symbols: Vec::new(),
            classes: Classes::default(),
            provenance: None,
            objects_without_debug_info: Vec::new(),
            ..*self
        }
    }

    /// Joins parts that have the same measure into one build, with its lists sorted as the fields describe.
    pub fn merge(name: String, parts: impl IntoIterator<Item = Self>) -> Self {
        let mut whole = Self { name, ..Self::default() };
        for part in parts {
            whole.absorb(part);
        }
        SourceFunction::unite(&mut whole.functions);
        // A global that has a location in any unit sorts first, and is the one that is kept.
        whole.globals.par_sort_unstable_by_key(|&(hash, is_located)| (hash, !is_located));
        whole.globals.dedup_by_key(|&mut (hash, _)| hash);
        whole.undescribed_symbols.sort_unstable();
        whole.undescribed_symbols.dedup();
        if let Some(provenance) = &mut whole.provenance {
            provenance.sort();
        }
        whole
    }

    fn absorb(&mut self, mut part: Self) {
        if !part.units.is_empty() {
            self.measure = part.measure;
            if self.units.is_empty() {
                self.code_checksum = part.code_checksum;
                self.untracked_functions = part.untracked_functions;
            } else {
                // If any part that has units lacks one of these figures, the whole lacks it too.
                self.code_checksum = self.code_checksum.zip(part.code_checksum).map(|(a, b)| a.rotate_left(1) ^ b);
                self.untracked_functions =
                    self.untracked_functions.zip(part.untracked_functions).map(|(a, b)| a.saturating_add(b));
            }
        }
        if !self.units.is_empty() {
            part.renumber_units_from(self.units.len() as u32);
        }
        self.is_from_snapshot |= part.is_from_snapshot;
        self.absorb_provenance(&mut part);
        self.units.append(&mut part.units);
        if self.functions.is_empty() {
            // Most builds have one part, whose functions then need not be copied.
            self.functions = part.functions;
        } else {
            self.functions.append(&mut part.functions);
        }
        self.line_table.absorb(part.line_table);
        self.classes.absorb(part.classes);
        for (name, size) in part.sections {
            add(self.sections.entry(name).or_default(), size);
        }
        for (reason, size) in part.not_audited {
            add(self.not_audited.entry(reason).or_default(), size);
        }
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

    fn renumber_units_from(&mut self, first_unit: u32) {
        for function in &mut self.functions {
            for (unit, _) in &mut function.by_unit {
                *unit += first_unit;
            }
            for variable in &mut function.variables {
                variable.by_unit.renumber_from(first_unit);
            }
            for finding in &mut function.findings {
                finding.unit += first_unit;
            }
        }
    }

    /// If any part that has units lacks its provenance, so does the whole. Call this before adding the part's units.
    fn absorb_provenance(&mut self, part: &mut Self) {
        match (&mut self.provenance, part.provenance.take()) {
            (Some(whole), Some(part)) => whole.absorb(part),
            (None, part @ Some(_)) if self.units.is_empty() => self.provenance = part,
            (_, None) if part.units.is_empty() => {}
            _ => self.provenance = None,
        }
    }

    pub fn command_line_of(&self, unit: &CompileUnit) -> Option<&str> {
        Some(self.provenance.as_ref()?.command_lines.get(unit.source())?)
    }

    pub fn checksum_of(&self, file: &str) -> Option<u64> {
        self.provenance.as_ref()?.checksums.get(file).copied()
    }

    /// Whether the unit was built with lines and no variables. None if that was not measured.
    pub fn is_lines_only(&self, unit: &CompileUnit) -> Option<bool> {
        Some(self.provenance.as_ref()?.lines_only_sources.contains_key(unit.source()))
    }

    /// Keeps only these functions, and counts the units again from them.
    pub fn retain(&mut self, mut keep: impl FnMut(&SourceFunction) -> bool) {
        let others = self.functions.extract_if(.., |function| !keep(function));
        self.filtered_out = others.map(|function| SourceFunction { variables: Vec::new(), ..function }).collect();
        SourceFunction::assign_ids(&mut self.functions);
        recount(&mut self.units, self.functions.iter());
    }

    /// A copy without functions, whose totals are those of the functions to keep.
    pub fn totals_of(&self, keep: impl Fn(&SourceFunction) -> bool) -> Self {
        let mut totals = self.without_functions();
        recount(&mut totals.units, self.functions.iter().filter(|function| keep(function)));
        totals
    }
}

fn recount<'a>(units: &mut [CompileUnit], functions: impl Iterator<Item = &'a SourceFunction>) {
    for unit in units.iter_mut() {
        unit.tally = Tally::default();
    }
    for function in functions {
        for (unit, code) in &function.by_unit {
            units[*unit as usize].tally.code += code;
        }
        for variable in &function.variables {
            for share in variable.by_unit.iter() {
                *units[share.unit as usize].tally.counts_mut(variable.is_parameter) += &share.counts();
            }
        }
    }
}
