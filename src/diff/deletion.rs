//! Telling a variable that an edit deleted from one that the compiler dropped.
//!
//! The question is asked of each variable at its own declaration, so an edit elsewhere in the file or the function
//! excuses nothing. A changed compiler or flag can drop any variable, so then the only evidence of a deletion is that
//! its line is gone. An unchanged compiler drops few variables, and each compiler does so in its own known ways.
//!
//! With the same compiler and flags, a variable is:
//! - removed if most of its lines have no code in the new build;
//! - lost if the file's checksum is the same;
//! - removed if the lines around it were edited, unless another variable's lines account for all that was deleted;
//! - removed if it is a parameter, was available at no line, or comes from GCC or rustc, which never drop just one
//!   local;
//! - otherwise lost.
//!
//! A development version of a compiler always counts as changed. Where flags are not recorded, they count as changed if
//! most of a unit's functions changed in size.

use std::ops::{Range, RangeInclusive};

use rustc_hash::{FxHashMap, FxHashSet};

use super::line_map::anchor_before;
use super::pairing::{FunctionPair, Pairing};
use crate::model::toolchain::Family;
use crate::model::{LineMark, SourceFunction, SourceVariable};

/// The old lines from one declaration that paired up to the next.
struct LineRegion {
    first: u32,
    /// The line after its last.
    end: u32,
    /// How far its start moved down.
    shift: i64,
    /// The lines that it gained, less those that it lost.
    growth: i64,
}

impl LineRegion {
    fn old_lines(&self) -> Range<i64> {
        self.first.into()..self.end.into()
    }

    fn new_lines(&self) -> Range<i64> {
        i64::from(self.first) + self.shift..i64::from(self.end) + self.shift + self.growth
    }
}

/// What a pair of functions shows about the variables that only the old one has. All lists are sorted.
pub struct DeletionEvidence<'e> {
    pairing: &'e Pairing<'e>,
    pair: &'e FunctionPair<'e>,
    /// None unless both builds have a checksum of the file.
    is_file_edited: Option<bool>,
    has_function_changed: bool,
    /// The lines with code in each function.
    old_code_lines: Vec<u32>,
    new_code_lines: Vec<u32>,
    /// The old lines that declare a variable which is gone.
    missing_declarations: Vec<u32>,
    /// The new lines that declare a variable which is new.
    added_declarations: Vec<u32>,
    /// The old scope bytes of the variables that are still there.
    surviving_scopes: Vec<u64>,
    /// The names and old lines of those variables.
    surviving_declarations: FxHashSet<(&'e str, u32)>,
    /// The lines known to be deleted from a region, by the region's first line. See `find_deleted_lines`.
    deleted_lines: FxHashMap<u32, RangeInclusive<u32>>,
}

/// A variable without a line in its function's file, such as one from a macro, is placed by its code.
fn declared_at(function: &SourceFunction, variable: &SourceVariable) -> u32 {
    if variable.is_declared_in_function() {
        variable.line
    } else {
        variable.lines.first_line().unwrap_or(function.line)
    }
}

fn last_available_at(variable: &SourceVariable) -> Option<u32> {
    let available = variable.lines.iter().filter(|mark| mark.has(LineMark::AVAILABLE));
    available.last().map(|mark| mark.line)
}

fn sorted_and_distinct<T: Ord>(items: impl Iterator<Item = T>) -> Vec<T> {
    let mut items: Vec<T> = items.collect();
    items.sort_unstable();
    items.dedup();
    items
}

/// How many of these sorted lines lie in the range.
fn count_within(lines: &[u32], range: Range<i64>) -> usize {
    let before = |limit| lines.partition_point(|&line| i64::from(line) < limit);
    before(range.end).saturating_sub(before(range.start))
}

fn count_copies(function: &SourceFunction) -> u64 {
    let code = function.code();
    code.functions.saturating_add(code.inlined_instances)
}

/// The function's lines with code, counted from its first line.
fn relative_lines(function: &SourceFunction) -> impl Iterator<Item = u32> {
    function.lines.numbers().map(|line| line.wrapping_sub(function.line))
}

impl<'e> DeletionEvidence<'e> {
    pub fn new(pairing: &'e Pairing<'e>, pair: &'e FunctionPair<'e>) -> Self {
        let FunctionPair { old, new, variables, .. } = pair;
        let declarations = |function: &SourceFunction, indices: &[usize]| {
            sorted_and_distinct(indices.iter().map(|&index| declared_at(function, &function.variables[index])))
        };
        let survivors = || variables.pairs.iter().map(|pair| &old.variables[pair.old]);
        let has_other_code = old.code() != new.code();
        let has_other_lines = !relative_lines(old).eq(relative_lines(new));
        let mut evidence = Self {
            pairing,
            pair,
            is_file_edited: pairing.is_file_edited(old, new),
            has_function_changed: has_other_code || has_other_lines || !variables.new.is_empty(),
            old_code_lines: old.lines.numbers().collect(),
            new_code_lines: new.lines.numbers().collect(),
            missing_declarations: declarations(old, &variables.old),
            added_declarations: declarations(new, &variables.new),
            surviving_scopes: sorted_and_distinct(survivors().map(|variable| variable.counts().scope_bytes)),
            surviving_declarations: survivors().map(|variable| (&*variable.name, variable.line)).collect(),
            deleted_lines: FxHashMap::default(),
        };
        // If the code is the same, the edit only replaced variables by their values, and deleted no statement.
        if has_other_code {
            evidence.find_deleted_lines();
        }
        evidence
    }

    /// If a region shrank by exactly as many lines as a missing variable lived for, those are the lines that were
    /// deleted. The shrinking is then no evidence for any variable outside them.
    fn find_deleted_lines(&mut self) {
        let old = self.pair.old;
        for variable in self.pair.variables.old.iter().map(|&index| &old.variables[index]) {
            let first = declared_at(old, variable);
            let Some(last) = last_available_at(variable).filter(|&last| last > first) else { continue };
            let region = self.region_by_code(first);
            if i64::from(last - first) + 1 == -region.growth {
                self.deleted_lines.entry(region.first).or_insert(first..=last);
            }
        }
    }

    /// Whether an old variable that the function no longer has was deleted, or went with its code.
    pub fn shows_removal_of(&self, variable: &SourceVariable) -> bool {
        if self.has_unit_lost_variables(variable) {
            return false;
        }
        let sources = || variable.by_unit.units().map(|unit| self.pairing.units.of_old(unit));
        // rustc declares a variable anew in each copy that it inlines itself, and those come and go with the callers.
        let is_rust = sources().all(|source| source.old_toolchain.family == Family::Rustc);
        if is_rust && self.surviving_declarations.contains(&(&*variable.name, variable.line)) {
            return true;
        }
        let may_be_edited = self.is_file_edited != Some(false);
        let line = declared_at(self.pair.old, variable);
        match sources().next() {
            Some(source) if sources().all(|source| source.is_built_alike) => {
                if self.has_function_changed && self.went_with_its_code(variable) {
                    return true;
                }
                let family = source.old_toolchain.family;
                may_be_edited && (self.is_edited_around(line) || self.would_compiler_keep(variable, family))
            }
            _ => may_be_edited && self.is_line_gone(line),
        }
    }

    fn has_unit_lost_variables(&self, variable: &SourceVariable) -> bool {
        let (pairing, new) = (self.pairing, self.pair.new);
        let is_lines_only_now = new.by_unit.iter().any(|&(unit, _)| pairing.units.is_newly_lines_only[unit as usize]);
        (is_lines_only_now && new.variables.is_empty())
            || variable.by_unit.units().any(|unit| pairing.survival.has_lost_variables(unit))
    }

    /// Whether the same compiler would still describe the variable if it were still in the source.
    fn would_compiler_keep(&self, variable: &SourceVariable, family: Family) -> bool {
        match family {
            // rustc has a scope for each variable, and drops only a scope that has no code.
            Family::Rustc => self.has_function_changed || self.pairing.old_root.inside(&self.pair.old.file).is_some(),
            // GCC drops whole blocks, never one variable of a block.
            Family::Gcc => self.has_function_changed || self.has_scope_survived(variable),
            // Clang's `nodebug` hides a local, which looks just like deleting the declaration and keeping its value.
            // So only a parameter counts, or a local that was never available: unused ones get deleted like that.
            Family::Other => {
                let cannot_be_hidden = variable.is_parameter || last_available_at(variable).is_none();
                cannot_be_hidden && (self.has_function_changed || self.is_file_edited == Some(true))
            }
        }
    }

    /// Whether the variable's block is still there. Blocks have no names, so one is recognised by its size.
    fn has_scope_survived(&self, variable: &SourceVariable) -> bool {
        let bytes = variable.counts().scope_bytes;
        variable.is_parameter
            || bytes == self.pair.old.code().function_bytes
            || self.surviving_scopes.binary_search(&bytes).is_ok()
    }

    /// Whether most of its lines have no code now, or only some copies of the function had it and those may be gone.
    fn went_with_its_code(&self, variable: &SourceVariable) -> bool {
        let (old, new) = (self.pair.old, self.pair.new);
        let has_code = |&line: &u32| self.pair.lines.get(line).is_some_and(|line| new.lines.contains(line));
        let kept = variable.lines.numbers().filter(has_code).count();
        let was_in_some_copies = variable.counts().variables() < count_copies(old);
        let has_lost_most_lines = 2 * kept < variable.lines.len();
        has_lost_most_lines || (was_in_some_copies && count_copies(old) != count_copies(new))
    }

    /// The region around an old line. `shift_at_end` says how far its end moved if no declaration follows.
    fn region_at(&self, line: u32, shift_at_end: Option<i64>) -> LineRegion {
        let anchors = &self.pair.declarations;
        let index = anchor_before(anchors, line);
        let start = anchors[index];
        let (end, end_shift) = match anchors.get(index + 1) {
            Some(next) => (next.line, next.shift),
            None => (u32::MAX, shift_at_end.unwrap_or(start.shift)),
        };
        LineRegion { first: start.line, end, shift: start.shift, growth: end_shift - start.shift }
    }

    /// As `region_at`, where the function's last line with code marks its end.
    fn region_by_code(&self, line: u32) -> LineRegion {
        self.region_at(line, self.pair.last_line.map(|last| last.shift))
    }

    /// Whether the region has shrunk enough for this declaration to have been deleted. A region that is N lines
    /// shorter explains only the first N declarations missing from it. Which lines have code is no evidence here,
    /// since the changed compiler decides that.
    fn is_line_gone(&self, line: u32) -> bool {
        let shift_at_end = match (self.pair.next_function, self.pair.last_line) {
            (Some(next), Some(last)) => Some(next.shift.max(last.shift)),
            _ => None,
        };
        let region = self.region_at(line, shift_at_end);
        let earlier_missing = count_within(&self.missing_declarations, i64::from(region.first) + 1..line.into());
        line > region.first && (earlier_missing as i64) < -region.growth
    }

    /// Whether the region around this old line shows an edit that could have deleted a declaration there.
    fn is_edited_around(&self, line: u32) -> bool {
        let region = self.region_by_code(line);
        if count_within(&self.added_declarations, region.new_lines()) > 0 {
            return true;
        }
        match region.growth {
            ..0 => self.deleted_lines.get(&region.first).is_none_or(|deleted| deleted.contains(&line)),
            // The region kept its length, so the evidence is that this very line had code and has none now.
            0 => {
                let new_line = i64::from(line) + region.shift;
                self.pair.old.lines.contains(line) && count_within(&self.new_code_lines, new_line..new_line + 1) == 0
            }
            // New comments alone are no reason for a variable to go.
            1.. => {
                count_within(&self.old_code_lines, region.old_lines())
                    != count_within(&self.new_code_lines, region.new_lines())
            }
        }
    }
}
