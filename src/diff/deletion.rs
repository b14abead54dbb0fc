//! Telling a variable that an edit deleted from one that the compiler dropped.
//!
//! The question is asked of each variable, at its own declaration, so an edit elsewhere in the file or the function
//! excuses nothing. A changed compiler or flag can drop any variable, so then only a line that is gone will do as
//! evidence. An unchanged one drops few, and each compiler in its own known ways.

use std::ops::RangeInclusive;

use rustc_hash::{FxHashMap, FxHashSet};

use super::pairing::{FunctionPair, Pairing};
use crate::model::toolchain::Family;
use crate::model::{LineMark, SourceFunction, SourceVariable};

/// The lines between two declarations that paired, in the old build.
struct Stretch {
    first: u32,
    /// The line after its last.
    end: u32,
    /// How far its start moved.
    shift: i64,
    /// The lines that it gained, less those that it lost.
    growth: i64,
}

pub struct Evidence<'e> {
    pairing: &'e Pairing<'e>,
    pair: &'e FunctionPair<'e>,
    /// By the checksums, where both builds have one.
    is_file_edited: Option<bool>,
    has_function_changed: bool,
    /// The distinct lines that declare a variable which is gone, in order.
    missing_lines: Vec<u32>,
    added_lines: Vec<u32>,
    /// The old scope bytes of the variables that are still there, in order.
    surviving_scopes: Vec<u64>,
    /// Their names and old lines.
    surviving_declarations: FxHashSet<(&'e str, u32)>,
    /// By a stretch's first line: the life of a missing variable, if it is just as long as all that the stretch lost.
    /// Those lines are then the deletion, which leaves none to explain another.
    deleted_lines: FxHashMap<u32, RangeInclusive<u32>>,
}

/// A variable without a line in its function's file, such as one from a macro, is placed by its code.
fn declared_at(function: &SourceFunction, variable: &SourceVariable) -> u32 {
    match variable.file.is_none() && variable.line > 0 {
        true => variable.line,
        false => variable.lines.first().map_or(function.line, |mark| mark.line),
    }
}

fn last_available_at(variable: &SourceVariable) -> Option<u32> {
    variable.lines.iter().rfind(|mark| mark.has(LineMark::AVAILABLE)).map(|mark| mark.line)
}

fn sorted<T: Ord>(items: impl Iterator<Item = T>) -> Vec<T> {
    let mut items: Vec<T> = items.collect();
    items.sort_unstable();
    items.dedup();
    items
}

fn copies(function: &SourceFunction) -> u64 {
    function.code().functions.saturating_add(function.code().inlined_instances)
}

impl<'e> Evidence<'e> {
    pub fn new(pairing: &'e Pairing<'e>, pair: &'e FunctionPair<'e>) -> Self {
        let FunctionPair { old, new, variables, .. } = pair;
        let lines = |function: &SourceFunction, indices: &[usize]| {
            sorted(indices.iter().map(|&index| declared_at(function, &function.variables[index])))
        };
        let shape = |function: &'e SourceFunction| function.lines.iter().map(|it| it.line.wrapping_sub(function.line));
        let is_file_edited = pairing.is_file_edited(old, new);
        let survivors = || variables.pairs.iter().map(|it| &old.variables[it.old]);
        let mut evidence = Self {
            pairing,
            pair,
            is_file_edited,
            has_function_changed: old.code() != new.code() || !shape(old).eq(shape(new)) || !variables.new.is_empty(),
            missing_lines: lines(old, &variables.old),
            added_lines: lines(new, &variables.new),
            surviving_scopes: sorted(survivors().map(|it| it.counts().scope_bytes)),
            surviving_declarations: survivors().map(|it| (&*it.name, it.line)).collect(),
            deleted_lines: FxHashMap::default(),
        };
        // With the same code, the edit only put expressions in the place of their names.
        for variable in variables.old.iter().map(|&index| &old.variables[index]).filter(|_| old.code() != new.code()) {
            let first = declared_at(old, variable);
            let Some(last) = last_available_at(variable).filter(|&last| last > first) else { continue };
            let stretch = evidence.stretch_by_code(first);
            if i64::from(last - first) + 1 == -stretch.growth {
                evidence.deleted_lines.entry(stretch.first).or_insert(first..=last);
            }
        }
        evidence
    }

    /// Whether an old variable that the function no longer has was deleted, or went with its code.
    pub fn shows_removal_of(&self, variable: &SourceVariable) -> bool {
        let (pairing, old, new) = (self.pairing, self.pair.old, self.pair.new);
        let units = || variable.by_unit.units();
        let is_terse_now = new.by_unit.iter().any(|share| pairing.units.is_newly_terse[share.0 as usize]);
        if is_terse_now && new.variables.is_empty() || units().any(|unit| pairing.survival.is_dark(unit)) {
            return false;
        }
        // rustc declares a variable anew in each copy that it inlines itself, and those come and go with the callers.
        let is_rust = units().all(|unit| pairing.units.of_old(unit).old_toolchain.family == Family::Rustc);
        if is_rust && self.surviving_declarations.contains(&(&*variable.name, variable.line)) {
            return true;
        }
        let may_be_edited = self.is_file_edited != Some(false);
        let line = declared_at(old, variable);
        let Some(unit) = units().next().filter(|_| units().all(|unit| pairing.units.of_old(unit).is_built_alike))
        else {
            return may_be_edited && self.is_line_gone(line);
        };
        if self.has_function_changed && self.went_with_its_code(variable) {
            return true;
        }
        let is_deleted_in_place = || match pairing.units.of_old(unit).old_toolchain.family {
            // It has a scope for each variable, and drops only a scope that has no code.
            Family::Rustc => self.has_function_changed || pairing.old_root.inside(&old.file).is_some(),
            // It drops whole blocks, never one variable of a block.
            Family::Gcc => self.has_function_changed || self.has_scope_survived(variable),
            // Clang's `nodebug` hides a local, and looks just like deleting the declaration and keeping its value.
            // An unused one is the kind that gets deleted so, and it showed nothing.
            Family::Other => {
                (variable.is_parameter || last_available_at(variable).is_none())
                    && (self.has_function_changed || self.is_file_edited == Some(true))
            }
        };
        may_be_edited && (self.is_edited_around(line) || is_deleted_in_place())
    }

    fn has_scope_survived(&self, variable: &SourceVariable) -> bool {
        let bytes = variable.counts().scope_bytes;
        variable.is_parameter
            || bytes == self.pair.old.code().function_bytes
            || self.surviving_scopes.binary_search(&bytes).is_ok()
    }

    /// Whether most of its lines have no code now, or only some copies of the function had it and those may be gone.
    fn went_with_its_code(&self, variable: &SourceVariable) -> bool {
        let (old, new) = (self.pair.old, self.pair.new);
        let is_kept = |mark: &&LineMark| {
            self.pair.lines.get(mark.line).is_some_and(|it| LineMark::find(&new.lines, it).is_some())
        };
        let kept = variable.lines.iter().filter(is_kept).count();
        2 * kept < variable.lines.len() || copies(old) != copies(new) && variable.counts().variables() < copies(old)
    }

    /// `shift_at_end` stands in where no declaration follows.
    fn stretch_at(&self, line: u32, shift_at_end: Option<i64>) -> Stretch {
        let landmarks = &self.pair.landmarks;
        let next = landmarks.partition_point(|landmark| landmark.0 <= line).max(1);
        let (first, shift) = landmarks[next - 1];
        let (end, end_shift) = landmarks.get(next).copied().unwrap_or((u32::MAX, shift_at_end.unwrap_or(shift)));
        Stretch { first, end, shift, growth: end_shift - shift }
    }

    fn stretch_by_code(&self, line: u32) -> Stretch {
        self.stretch_at(line, self.pair.last_line.map(|last| last.1))
    }

    /// Goes by declarations, since which lines have code depends on the compiler. A stretch that is shorter by
    /// N lines accounts for N declarations at most.
    fn is_line_gone(&self, line: u32) -> bool {
        let shift_at_end = self.pair.next_function.zip(self.pair.last_line).map(|(next, last)| next.1.max(last.1));
        let stretch = self.stretch_at(line, shift_at_end);
        let earlier = within(&self.missing_lines, |&it| it, stretch.first.saturating_add(1).into(), line.into());
        line > stretch.first && (earlier as i64) < -stretch.growth
    }

    fn is_edited_around(&self, line: u32) -> bool {
        let (old, new) = (self.pair.old, self.pair.new);
        let Stretch { first, end, shift, growth } = self.stretch_by_code(line);
        let deleted_lines = self.deleted_lines.get(&first);
        let (first, end) = (i64::from(first), i64::from(end));
        let (new_first, new_end) = (first + shift, end + shift + growth);
        let code_lines = |marks: &[LineMark], first, end| within(marks, |mark| mark.line, first, end);
        let has_lost_its_code = || {
            let moved = i64::from(line) + shift;
            LineMark::find(&old.lines, line).is_some() && code_lines(&new.lines, moved, moved + 1) == 0
        };
        within(&self.added_lines, |&it| it, new_first, new_end) > 0
            || match growth {
                ..0 => deleted_lines.is_none_or(|lines| lines.contains(&line)),
                0 => has_lost_its_code(),
                // New comments alone are no reason for a variable to go.
                1.. => code_lines(&old.lines, first, end) != code_lines(&new.lines, new_first, new_end),
            }
    }
}

/// How many of these sorted items lie from `first` up to `end`.
fn within<T>(items: &[T], line: impl Fn(&T) -> u32, first: i64, end: i64) -> usize {
    let before = |limit| items.partition_point(|item| i64::from(line(item)) < limit);
    before(end).saturating_sub(before(first))
}
