//! Repairing the variables of one function.

use gimli::constants as dw;
use rustc_hash::FxHashMap;

use super::grounds::{Ground, Reference, assignments_of};
use super::subject::Subject;
use super::tracer::{Followed, Found, Statement, Tracer};
use super::{Repair, lists};
use crate::audit::{Auditor, FunctionAudit, Places, Recipe};
use crate::dwarf::{Body, Damage, ListEntry, Program, Row, Value, Variable, steps_over};
use crate::measure::coverage::Coverage;
use crate::measure::describe::{describe_frame, describe_variable};
use crate::measure::frame_rows::{FrameRows, rows_in};
use crate::model::{SourceFunction, Span, spans};

pub struct FunctionRepair<'a, 'p> {
    pub program: &'p Program<'p>,
    pub auditor: &'a Auditor,
    pub body: &'a Body<'p>,
    /// The rows of the function's unit, by address. They are needed only with a reference.
    pub rows: &'a [Row],
    pub reference: Option<&'a Reference<'a>>,
}

impl<'a, 'p> FunctionRepair<'a, 'p> {
    pub fn add_to(&self, repair: &mut Repair) -> Result<(), Damage> {
        let Self { program, body, .. } = *self;
        let mut audit = FunctionAudit::new(self.auditor, program, body);
        let mut subjects = Vec::new();
        for subject in Subject::all_in(program, body, &mut audit)? {
            match subject.holder.get(dw::DW_AT_location) {
                None | Some(Value::Block(_)) => repair.totals.not_written.add_instance(spans::length(&subject.junk)),
                Some(_list) => subjects.push(subject),
            }
        }
        if subjects.is_empty() {
            return Ok(());
        }

        let places = audit.places();
        let found = match &places {
            Some(places) => self.find_values(places, &subjects)?,
            None => vec![Vec::new(); 2 * subjects.len()],
        };
        let (safe, last_known) = found.split_at(subjects.len());
        for ((subject, safe), last_known) in subjects.iter().zip(safe).zip(last_known) {
            let mut added = Vec::new();
            if let (Some(places), Some(bytes)) = (&places, subject.bytes) {
                added.extend(safe.iter().flat_map(|found| places.list_entries(found.placed, bytes, found.span)));
            }
            self.replace_list(subject, &added, last_known, repair)?;
        }
        Ok(())
    }

    /// For each subject the places that may be written, and after those, for each, where its last known value is.
    fn find_values(&self, places: &Places<'_>, subjects: &[Subject<'p>]) -> Result<Vec<Vec<Found>>, Damage> {
        let Self { program, body, .. } = *self;
        let (mut functions, mut statements) = (Vec::new(), Vec::new());
        if self.reference.is_some() {
            functions = (0..body.frames.len()).map(|frame| describe_frame(program, body, frame)).collect();
            statements = self.statements(&functions);
        }
        let safe = subjects.iter().map(|subject| Followed { subject, ground: self.ground(subject, &functions) });
        let last_known = subjects.iter().map(|subject| Followed { subject, ground: Some(Ground::LastKnown) });
        let followed: Vec<Followed<'_, 'p>> = safe.chain(last_known).collect();
        let traced = Tracer::new(body, places, &statements).trace(&followed);
        program.spend(steps_over(traced.steps))?;
        Ok(traced.locations)
    }

    /// `functions` has the source function of each frame.
    fn ground<'f>(&'f self, subject: &Subject<'p>, functions: &'f [SourceFunction]) -> Option<Ground<'f>> {
        let (reference, variable) = (self.reference?, &subject.variable);
        let function = &functions[variable.frame];
        let source = describe_variable(self.program, variable.entry, &function.file);
        let assignments = assignments_of(reference.function(function)?, &source)?;
        Ground::of(assignments, variable, function, self.body.frames[0].entry.unit)
    }

    fn statements(&self, functions: &[SourceFunction]) -> Vec<Statement<'p>> {
        let unit = self.body.frames[0].entry.unit;
        let mut frame_rows = FrameRows::default();
        frame_rows.read(self.body, unit, self.rows, |frame| (&functions[frame].file, functions[frame].line));
        let mut owners = FxHashMap::default();
        for frame in 0..functions.len() {
            owners.extend(frame_rows.of_frame(frame).iter().map(|row| ((row.address, row.file, row.line), frame)));
        }
        let rows = self.body.spans(0).iter().flat_map(|&span| &self.rows[rows_in(self.rows, |row| row.address, span)]);
        let statement = |row: &Row| {
            let frame = owners.get(&(row.address, row.file, row.line)).copied();
            Some(Statement { address: row.address, file: unit.file_path(row.file.into())?, line: row.line, frame })
        };
        rows.filter(|row| row.is_statement && row.line > 0).filter_map(statement).collect()
    }

    fn replace_list(
        &self,
        subject: &Subject<'p>,
        added: &[ListEntry],
        last_known: &[Found],
        repair: &mut Repair,
    ) -> Result<(), Damage> {
        let added_spans: Vec<Span> = added.iter().map(|entry| entry.span).collect();
        let bytes_not_added = |span: Span| spans::outside(&added_spans, span).map(Span::length).sum::<u64>();
        let totals = &mut repair.totals;
        totals.in_doubt.add_instance(last_known.iter().map(|entry| bytes_not_added(entry.span)).sum());
        if added.is_empty() && subject.junk.is_empty() {
            return Ok(());
        }
        let Some(list) = lists::edited(subject, added)? else {
            totals.not_written.add_instance(spans::length(&subject.junk));
            return Ok(());
        };
        let moved: u64 = spans::intersection(&added_spans, &subject.flawed).map(Span::length).sum();
        totals.moved.add_instance(moved);
        totals.filled.add_instance(spans::length(&added_spans) - moved);
        totals.removed.add_instance(subject.junk.iter().copied().map(bytes_not_added).sum());
        repair.lists.insert(subject.holder.id(), list);
        Ok(())
    }
}

/// For a variable that has no usable location at this address, how to read the last value that it is known to
/// have had, if that is still in the machine. `coverage` has read and judged the variable.
pub fn last_known_value<'p>(
    program: &'p Program<'p>,
    body: &Body<'p>,
    audit: &FunctionAudit<'_, 'p>,
    (variable, coverage): (&Variable<'p>, &Coverage<'p>),
    address: u64,
) -> Option<Recipe> {
    let subject = Subject::new(program, body, variable, coverage).filter(|it| spans::contains(&it.gaps, address))?;
    let places = audit.places()?;
    let tracer = Tracer::new(body, &places, &[]);
    let found = tracer.trace(&[Followed { subject: &subject, ground: Some(Ground::LastKnown) }]).locations.pop()?;
    let here = found.into_iter().find(|entry| (entry.span.start..entry.span.end).contains(&address))?;
    places.recipe(here.placed, subject.bytes?, address)
}
