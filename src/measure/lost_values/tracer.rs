//! Following variables' values into their *gaps*: the parts of their scopes that have no usable location. A *place* is
//! a register or a stack slot.
//!
//! Where the compiler gives a variable a usable location, a *label* is attached to the value in that place. The label
//! then follows the value through copies, spills and reloads, for as long as there is reason to believe that the
//! variable has not changed. A [`Ground`] is such a reason. In a gap, any place that holds the labelled value is a
//! location for the variable.

use std::sync::Arc;

use rustc_hash::FxHashSet;

use super::subject::Subject;
use crate::audit::{Placed, Places};
use crate::code::{Holder, Instruction, InstructionId, Place};
use crate::dwarf::Body;
use crate::flow::Equalities;
use crate::model::{Assignments, SourceFunction, Span, ValueAtLine, spans};

/// A statement row of the function, in any frame.
pub struct Statement<'p> {
    pub address: u64,
    pub file: &'p Arc<str>,
    pub line: u32,
    /// The frame that it belongs to, if one does.
    pub frame: Option<usize>,
}

/// Why a value that is still in the machine is still the variable's.
#[derive(Clone, Copy)]
pub enum Ground<'r> {
    /// The source assigns the variable once in each run of the machine function. So its value never goes stale.
    AssignedOnce,
    /// A value is the variable's from one statement to the next, as long as an unoptimised build shows that both
    /// statements see the same assignment. `has_markers` says that the line table keeps a row even for a statement that
    /// has no code, as GCC's does.
    ByLines { assignments: &'r Assignments, function: &'r SourceFunction, has_markers: bool },
    /// The variable may have changed since. This finds the last value that it is known to have had, which is only
    /// reported: a repair never writes it as a location.
    LastKnown,
}

/// A variable to follow. Without a ground, its value is followed only across the calls that overwrite its register.
#[derive(Clone, Copy)]
pub struct Followed<'a, 'p> {
    pub subject: &'a Subject<'p>,
    pub ground: Option<Ground<'a>>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Label {
    /// An index into the variables that are followed.
    variable: u32,
    which: WhichValue,
}

/// Which of its variable's values a label stands for.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum WhichValue {
    /// The one that the compiler meant by the range that starts at this address.
    OfRange(u64),
    /// The one that began at this line of the source.
    Since(u32),
    /// The value that the variable had at its most recent usable location.
    Latest,
}

/// What happens to a variable's labels just before an instruction.
#[derive(Clone, Copy)]
enum Event {
    Attach(Label, Placed),
    Detach(Label),
    /// One of the compiler's ranges for this place ends here. If the place still holds the value, the compiler cannot
    /// have ended the range for losing it. So the variable must have changed, and its label is detached.
    EndRange {
        variable: u32,
        place: Place,
    },
}

/// Which places and labels hold the same value, at one instruction.
type Known = Equalities<Holder<Label>>;

pub struct Tracer<'a, 'p> {
    body: &'a Body<'p>,
    places: &'a Places<'a>,
    /// By address.
    statements: &'a [Statement<'p>],
    /// Each frame with each line at which it has a statement.
    lines_of_frames: FxHashSet<(usize, u32)>,
}

/// Where a variable's value is, over some addresses at which it has no usable location.
#[derive(Clone, Copy)]
pub struct Found {
    pub span: Span,
    pub placed: Placed,
}

/// What was found for each variable, by address, and the work that it took.
pub struct Traced {
    pub locations: Vec<Vec<Found>>,
    pub steps: usize,
}

impl<'a, 'p> Tracer<'a, 'p> {
    pub fn new(body: &'a Body<'p>, places: &'a Places<'a>, statements: &'a [Statement<'p>]) -> Self {
        let lines_of_frames = statements.iter().filter_map(|it| Some((it.frame?, it.line))).collect();
        Self { body, places, statements, lines_of_frames }
    }

    pub fn trace(&self, variables: &[Followed<'_, 'p>]) -> Traced {
        let mut traced = Traced { locations: vec![Vec::new(); variables.len()], steps: 0 };
        for bytes in [1, 2, 4, 8] {
            let mut pass = Pass { tracer: self, variables, bytes, events: Vec::new() };
            for (index, variable) in (0..).zip(variables).filter(|(_, it)| it.subject.bytes == Some(bytes)) {
                pass.add_events(index, variable);
            }
            if pass.events.iter().any(|(_, event)| matches!(event, Event::Attach(..))) {
                pass.events.sort_by_key(|&(at, _)| at);
                pass.run(&mut traced);
            }
        }
        traced
    }

    fn statements_in(&self, span: Span) -> &[Statement<'p>] {
        let from_start = &self.statements[self.statements.partition_point(|it| it.address < span.start)..];
        &from_start[..from_start.partition_point(|it| it.address < span.end)]
    }
}

/// The analysis for the variables of one size.
struct Pass<'a, 'p> {
    tracer: &'a Tracer<'a, 'p>,
    variables: &'a [Followed<'a, 'p>],
    bytes: u8,
    events: Vec<(InstructionId, Event)>,
}

impl<'p> Pass<'_, 'p> {
    fn add_events(&mut self, variable: u32, &Followed { subject, ground }: &Followed<'_, 'p>) {
        let routine = self.tracer.places.routine;
        for &(span, range_start) in &subject.clobbered {
            if let Some(call) = routine.at(span.start).filter(|&id| routine[id].is_call()) {
                self.attach(call, Label { variable, which: WhichValue::OfRange(range_start) });
            }
        }
        match ground {
            None => {}
            Some(ground @ (Ground::AssignedOnce | Ground::LastKnown)) => {
                let label = Label { variable, which: WhichValue::Latest };
                for id in subject.usable.iter().flat_map(|range| routine.restarts_in(range.span)) {
                    // A location that is not followed, such as a constant, may stand for a later value.
                    if !self.attach(id, label) && matches!(ground, Ground::LastKnown) {
                        self.events.push((id, Event::Detach(label)));
                    }
                }
            }
            Some(Ground::ByLines { assignments, function, has_markers }) => {
                self.attach_at_statements(variable, assignments, function);
                if !has_markers {
                    self.add_range_ends(variable);
                }
            }
        }
    }

    /// The place that the compiler gives a variable at this address.
    fn placed(&self, variable: u32, address: u64) -> Option<Placed> {
        let subject = self.variables[variable as usize].subject;
        let range = subject.usable_at(address).filter(|range| !range.is_partial)?;
        self.tracer.places.read(subject.holder.unit, range.expression, address)
    }

    /// Attaches the label to the variable's value just before this instruction. Returns false if the variable is not
    /// wholly in a register or a private stack slot there.
    fn attach(&mut self, at: InstructionId, label: Label) -> bool {
        let address = self.tracer.places.routine[at].address;
        let Some(placed) = self.placed(label.variable, address) else { return false };
        self.events.push((at, Event::Attach(label, placed)));
        true
    }

    /// Between statements an optimiser mixes lines, so only a statement says which assignment a location is for.
    fn attach_at_statements(&mut self, variable: u32, assignments: &Assignments, function: &SourceFunction) {
        let (tracer, subject) = (self.tracer, self.variables[variable as usize].subject);
        let frame = subject.variable.frame;
        for range in &subject.usable {
            for here in tracer.statements_in(range.span).chunk_by(|a, b| a.address == b.address) {
                // The location is the one after all the statements at its address.
                let Some(last) = here.iter().rfind(|statement| statement.frame == Some(frame)) else { continue };
                let ValueAtLine::Since(since) = assignments.value_at(last.line) else { continue };
                // The label must be detached when the assignment runs again. We can see that happen only if the
                // assignment's line has a statement, or if the value is an argument, which is passed again only
                // after its scope has been left.
                let is_seen_to_begin = since == function.line || tracer.lines_of_frames.contains(&(frame, since));
                if is_seen_to_begin && let Some(id) = tracer.places.routine.at(last.address) {
                    self.attach(id, Label { variable, which: WhichValue::Since(since) });
                }
            }
        }
    }

    fn add_range_ends(&mut self, variable: u32) {
        let subject = self.variables[variable as usize].subject;
        for range in subject.usable.iter().filter(|range| subject.usable_at(range.span.end).is_none()) {
            if let Some(next) = self.tracer.places.routine.at(range.span.end)
                && let Some(Placed { place, .. }) = self.placed(variable, range.span.end - 1)
            {
                self.events.push((next, Event::EndRange { variable, place }));
            }
        }
    }

    fn run(&self, traced: &mut Traced) {
        let Places { routine, flow, .. } = self.tracer.places;
        let starts = routine.orphans.iter().chain([&routine.entry]).map(|&block| (block, Known::at_start()));
        let at_block_starts = routine.graph.forward(starts, |block, known| {
            if known.is_reached() {
                for (id, instruction) in routine.block(block) {
                    self.update_labels(id, instruction, known);
                    flow.step(id, self.bytes, known);
                    traced.steps += 1;
                }
            }
        });
        for block in routine.followed() {
            let mut known = at_block_starts[block].clone();
            for (id, instruction) in routine.block(block) {
                let span = instruction.span();
                // A backtrace looks at a call's last byte, when the callee may have overwritten registers.
                let last_byte = if instruction.is_call() { span.end - 1 } else { span.end };
                self.update_labels(id, instruction, &mut known);
                self.add_locations(Span { end: last_byte, ..span }, &known, &mut traced.locations);
                flow.step(id, self.bytes, &mut known);
                self.add_locations(Span { start: last_byte, ..span }, &known, &mut traced.locations);
            }
        }
    }

    /// Detaches the labels that do not hold at this instruction, and then applies its events.
    fn update_labels(&self, id: InstructionId, instruction: &Instruction, known: &mut Known) {
        known.forget(|holder| matches!(holder, Holder::Label(label) if !self.holds_at(label, instruction.address)));
        let from_here = &self.events[self.events.partition_point(|&(at, _)| at < id)..];
        for &(_, event) in from_here.iter().take_while(|&&(at, _)| at == id) {
            match event {
                Event::Attach(label, Placed { place, addend }) => {
                    let value = known.value_of(Holder::Place(place)).plus(addend);
                    known.set(Holder::Label(label), value);
                }
                Event::Detach(label) => known.forget(|holder| holder == Holder::Label(label)),
                Event::EndRange { variable, place } => {
                    let is_still_there = |&label: &Label| {
                        known.equals_of(Holder::Label(label)).any(|(other, _)| other == Holder::Place(place))
                    };
                    let ended = labels(known).filter(|label| label.variable == variable).find(is_still_there);
                    known.forget(|holder| Some(holder) == ended.map(Holder::Label));
                }
            }
        }
    }

    fn holds_at(&self, label: Label, address: u64) -> bool {
        let Followed { subject, ground } = self.variables[label.variable as usize];
        let is_in_scope = || spans::contains(self.tracer.body.scope_of(&subject.variable), address);
        match (label.which, ground) {
            (WhichValue::OfRange(start), _) => subject.clobbered_range_at(address) == Some(start),
            (WhichValue::Since(since), Some(Ground::ByLines { assignments, function, .. })) => {
                let keeps_value = |statement: &Statement<'_>| match assignments.value_at(statement.line) {
                    _ if *statement.file != function.file => true,
                    ValueAtLine::NoCode => true,
                    ValueAtLine::InDoubt => false,
                    // At its own line the value begins again, as at the head of a loop.
                    ValueAtLine::Since(line) => line == since && statement.line != since,
                };
                // A block or an inlined function that runs again starts with a new variable.
                is_in_scope() && self.tracer.statements_in(Span::sized(address, 1)).iter().all(keeps_value)
            }
            (_, Some(Ground::AssignedOnce)) => true,
            _ => is_in_scope(),
        }
    }

    /// Gives each labelled variable a location wherever it lacks one in `span`, which lies within one instruction.
    fn add_locations(&self, span: Span, known: &Known, locations: &mut [Vec<Found>]) {
        if span.is_empty() {
            return;
        }
        for label in labels(known) {
            let subject = self.variables[label.variable as usize].subject;
            let found = &mut locations[label.variable as usize];
            for gap in spans::within(&subject.gaps, span) {
                let is_done = found.last().is_some_and(|last| last.span.end > gap.start);
                let is_other_range = matches!(label.which, WhichValue::OfRange(_)) && !self.holds_at(label, gap.start);
                if is_done || is_other_range {
                    continue;
                }
                let Some(placed) = self.best_place(label, known) else { continue };
                match found.last_mut() {
                    Some(last) if last.span.end == gap.start && last.placed == placed => last.span.end = gap.end,
                    _ => found.push(Found { span: gap, placed }),
                }
            }
        }
    }

    /// Prefers a plain copy to a sum, and then a place that lasts through calls.
    fn best_place(&self, label: Label, known: &Known) -> Option<Placed> {
        let places = self.tracer.places;
        let rank = |placed: &Placed| {
            let is_scratch = matches!(placed.place, Place::Register(it) if places.routine.abi.scratch.has(it));
            (placed.addend != 0, is_scratch, placed.place)
        };
        let candidates = known.equals_of(Holder::Label(label)).filter_map(|(holder, addend)| match holder {
            Holder::Place(place) => Some(Placed { place, addend }),
            Holder::Label(_) => None,
        });
        candidates.min_by_key(rank)
    }
}

/// The labels that are attached. They sort after all places, so they are read from the end.
fn labels(known: &Known) -> impl Iterator<Item = Label> {
    known.holders().rev().map_while(|holder| match holder {
        Holder::Label(label) => Some(label),
        Holder::Place(_) => None,
    })
}
