//! Repairing the variables of one function.
//!
//! Each [`Subject`] is a variable with *gaps*: parts of its scope that have no usable location. *Junk* is a part of a
//! gap in which a debugger would show a wrong value. Junk is cut out of the variable's location list, and a gap is
//! filled where a register or stack slot is sure to hold the current value. `grounds.rs` says when the unoptimised
//! *reference* makes that sure.

use gimli::constants as dw;
use rustc_hash::FxHashMap;

use super::grounds::{self, Reference, assignments_of};
use super::{Draft, NewList, Totals, lists};
use crate::audit::Places;
use crate::dwarf::{Damage, ListEntry, Row, Value, steps_over};
use crate::measure::describe::{describe_frame, describe_variable};
use crate::measure::frame_rows::{FrameRows, rows_in};
use crate::measure::lost_values::{AuditedFunction, Followed, Found, Ground, Statement, Subject, Tracer};
use crate::model::{SourceFunction, Span, spans};

/// Where the values of one variable are, in those of its gaps that they can be followed into.
#[derive(Clone, Default)]
struct FoundValues {
    /// The places that are sure to hold its current value. These are written.
    current: Vec<Found>,
    /// The places that hold its last known value, which may be stale. These are only counted.
    last_known: Vec<Found>,
}

pub struct FunctionRepair<'a, 'p> {
    pub function: &'a AuditedFunction<'a, 'p>,
    pub reference: Option<&'a Reference<'a>>,
}

impl<'p> FunctionRepair<'_, 'p> {
    /// Works out the function's new location lists. Whether each debug entry has room to name its list is decided
    /// later.
    pub fn draft(&self) -> Result<Draft, Damage> {
        let (mut draft, mut subjects) = (Draft::default(), Vec::new());
        for subject in self.function.subjects {
            if self.may_have_list(subject) {
                subjects.push(subject);
            } else {
                draft.totals.not_written.add_instance(spans::length(&subject.junk));
            }
        }

        // Following values through the code is slow, and is no use unless some variable's value can be followed.
        let places = if subjects.iter().any(|it| it.bytes.is_some()) { self.function.audit.places() } else { None };
        let found = match &places {
            Some(places) => self.find_values(places, &subjects)?,
            None => vec![FoundValues::default(); subjects.len()],
        };
        for (subject, FoundValues { current, last_known }) in subjects.iter().zip(&found) {
            let mut added = Vec::new();
            if let (Some(places), Some(bytes)) = (&places, subject.bytes) {
                added.extend(current.iter().flat_map(|found| places.list_entries(found.placed, bytes, found.span)));
            }
            self.replace_list(subject, &added, last_known, &mut draft)?;
        }
        Ok(draft)
    }

    /// Whether the variable has a list, or a single expression that a list may replace.
    fn may_have_list(&self, subject: &Subject<'p>) -> bool {
        let AuditedFunction { program, body, .. } = *self.function;
        let (holder, frame) = (subject.holder, &body.frames[subject.variable.frame]);
        if !matches!(holder.get(dw::DW_AT_location), Some(Value::Block(_))) {
            return true;
        }
        // An expression in an abstract declaration serves every instance of the function, so it cannot become a list.
        let is_concrete =
            holder.has(dw::DW_AT_abstract_origin) || body.origins.entry(frame.origin).id() == frame.entry.id();
        let has_section = !program.image.sections.get(holder.unit.list_section()).is_empty();
        // gdb takes a list in one of GCC's units as a sign of optimised code, and then stops skipping prologues.
        is_concrete && has_section && holder.unit.header.version() >= 4 && !program.is_unoptimised(holder.unit)
    }

    /// Returns one result for each subject.
    fn find_values(&self, places: &Places<'_>, subjects: &[&Subject<'p>]) -> Result<Vec<FoundValues>, Damage> {
        let AuditedFunction { program, body, .. } = *self.function;
        let (mut functions, mut statements) = (Vec::new(), Vec::new());
        if self.reference.is_some() {
            functions = (0..body.frames.len()).map(|frame| describe_frame(program, body, frame)).collect();
            statements = self.statements(&functions);
        }
        // Each variable is followed twice in one trace: once for the values that are sure to be current, and once for
        // its last known value, which may be stale.
        let current = subjects.iter().map(|subject| Followed { subject, ground: self.ground(subject, &functions) });
        let last_known = subjects.iter().map(|subject| Followed { subject, ground: Some(Ground::LastKnown) });
        let followed: Vec<Followed<'_, 'p>> = current.chain(last_known).collect();
        let traced = Tracer::new(body, places, &statements).trace(&followed);
        program.spend(steps_over(traced.steps))?;
        let mut current = traced.locations;
        let last_known = current.split_off(subjects.len());
        Ok(current
            .into_iter()
            .zip(last_known)
            .map(|(current, last_known)| FoundValues { current, last_known })
            .collect())
    }

    /// The reason for which a value of this variable stays current, if the reference gives one. `functions` has the
    /// source function of each frame.
    fn ground<'f>(&'f self, subject: &Subject<'p>, functions: &'f [SourceFunction]) -> Option<Ground<'f>> {
        let (reference, variable) = (self.reference?, &subject.variable);
        let function = &functions[variable.frame];
        let source = describe_variable(self.function.program, variable.entry, &function.file);
        let assignments = assignments_of(reference.function(function)?, &source)?;
        grounds::ground(assignments, variable, function, self.function.body.frames[0].entry.unit)
    }

    /// The function's `is_stmt` rows, each with the inline frame that it belongs to.
    fn statements(&self, functions: &[SourceFunction]) -> Vec<Statement<'p>> {
        let AuditedFunction { body, rows, .. } = *self.function;
        let unit = body.frames[0].entry.unit;
        let mut frame_rows = FrameRows::default();
        frame_rows.read(body, unit, rows, |frame| (&functions[frame].file, functions[frame].line));
        let mut owners = FxHashMap::default();
        for frame in 0..functions.len() {
            owners.extend(frame_rows.of_frame(frame).iter().map(|row| ((row.address, row.file, row.line), frame)));
        }
        let rows = body.spans(0).iter().flat_map(|&span| &rows[rows_in(rows, |row| row.address, span)]);
        let statement = |row: &Row| {
            let frame = owners.get(&(row.address, row.file, row.line)).copied();
            Some(Statement { address: row.address, file: unit.file_path(row.file.into())?, line: row.line, frame })
        };
        rows.filter(|row| row.is_statement && row.line > 0).filter_map(statement).collect()
    }

    /// Adds to the draft the variable's new list, which has the `added` entries and lacks its junk, and counts the
    /// bytes.
    fn replace_list(
        &self,
        subject: &Subject<'p>,
        added: &[ListEntry],
        last_known: &[Found],
        draft: &mut Draft,
    ) -> Result<(), Damage> {
        let added_spans: Vec<Span> = added.iter().map(|entry| entry.span).collect();
        let bytes_not_added = |span: Span| spans::outside(&added_spans, span).map(Span::length).sum::<u64>();
        draft.totals.in_doubt.add_instance(last_known.iter().map(|entry| bytes_not_added(entry.span)).sum());
        if added.is_empty() && subject.junk.is_empty() {
            return Ok(());
        }
        let junk_bytes = spans::length(&subject.junk);
        let Some(entries) = lists::edited(subject, self.function.body.spans(0), added)? else {
            draft.totals.not_written.add_instance(junk_bytes);
            return Ok(());
        };
        let moved: u64 = spans::intersection(&added_spans, &subject.flawed).map(Span::length).sum();
        let mut totals = Totals::default();
        totals.moved.add_instance(moved);
        totals.filled.add_instance(spans::length(&added_spans) - moved);
        totals.removed.add_instance(subject.junk.iter().copied().map(bytes_not_added).sum());
        draft.lists.push(NewList { holder: subject.holder.id(), entries, totals, junk_bytes });
        Ok(())
    }
}
