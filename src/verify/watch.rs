//! Where to stop in a function of the reference, so that no value of a watched variable is missed.
//!
//! The stops cut the function into *segments*. Control enters a segment only at its start, its instructions are
//! all of one line, and none overwrites what an earlier one may have stored. So the values at its start and at the
//! next stop are all that its variables hold in it, but for what a callee does through a pointer.

use std::ops::Range;

use gimli::CfaRule;
use rustc_hash::FxHashSet;
use smallvec::SmallVec;

use super::binary::Binary;
use super::function::{Function, Line, Local};
use super::parts::{PartId, Parts};
use super::run::Resume;
use super::slots::{Home, Slots, bytes_of, overlap};
use crate::code::{Flow, Instruction, Routine};
use crate::dwarf::Scalar;
use crate::model::{Span, spans};

/// A larger frame is not filled with the marker whole, but only its watched variables.
const LARGEST_FILL: i64 = 1 << 14;
/// The return address lies above this distance from the CFA.
const FRAME_TOP: i64 = -8;

/// A local of which the build has shown some part.
pub struct Watched {
    pub local: usize,
    pub home: Home,
    /// For each of its scalars.
    pub parts: SmallVec<[Option<PartId>; 2]>,
    /// Whether it can change through a pointer.
    pub escapes: bool,
}

pub struct Stop {
    pub address: u64,
    /// The CFA is this general register plus `cfa_offset`.
    pub cfa_register: usize,
    pub cfa_offset: i64,
    /// The watched variables in scope in its segment, by their index and in that order, with their frame's line.
    pub variables: Vec<(usize, Line)>,
    /// Those to which the segment stores directly.
    pub stored: Vec<usize>,
    pub resume: Resume,
}

pub struct Watch<'b, 'p> {
    pub function: &'b Function<'p>,
    pub variables: Vec<Watched>,
    /// By address.
    pub stops: Vec<Stop>,
    /// What to fill with the marker on entry, as distances from the CFA.
    pub fills: Vec<Range<i64>>,
    /// After `longjmp`, the language lets a changed variable have either value.
    pub calls_setjmp: bool,
}

/// What an instruction may write of the watched variables.
#[derive(Default)]
struct Writes {
    slots: Vec<Range<i64>>,
    has_escaped_ones: bool,
}

impl Watched {
    pub fn all_in(function: &Function<'_>, slots: &Slots, parts: &Parts<'_>) -> Vec<Self> {
        let watched = |(index, (local, &home)): (usize, (&Local<'_>, &Home))| {
            let part_of = |scalar| parts.of_reference(&function.sources[local.frame], &local.source, scalar);
            Self { local: index, home, parts: local.scalars.iter().map(part_of).collect(), escapes: true }
        };
        let all = function.locals.iter().zip(&slots.homes).enumerate().map(watched);
        all.filter(|variable| variable.parts.iter().any(Option::is_some)).collect()
    }
}

impl<'b, 'p> Watch<'b, 'p> {
    pub fn local(&self, variable: usize) -> &'b Local<'p> {
        &self.function.locals[self.variables[variable].local]
    }

    /// Each with the index of its scalar, and the scalar.
    pub fn parts_of(&self, variable: usize) -> impl Iterator<Item = (usize, PartId, &Scalar)> {
        let both = self.variables[variable].parts.iter().zip(&*self.local(variable).scalars).enumerate();
        both.filter_map(|(index, (part, scalar))| Some((index, (*part)?, scalar)))
    }

    pub fn parts(&self) -> impl Iterator<Item = PartId> {
        self.variables.iter().flat_map(|variable| variable.parts.iter().flatten().copied())
    }

    /// None if there is a stop at which the frame cannot be found.
    pub fn plan(
        binary: &Binary<'p>,
        function: &'b Function<'p>,
        slots: &Slots,
        mut variables: Vec<Watched>,
    ) -> Option<Self> {
        let routine = Routine::decode(&binary.machine, binary.machine.abi, function.spans(), function.start)?;
        let code = routine.instructions();
        let taken: Vec<i64> = code.iter().filter_map(|instruction| slots.taken_by(instruction)).collect();
        let (mut scalars, mut fills) = (Vec::new(), Vec::new());
        for (index, variable) in variables.iter_mut().enumerate() {
            if let Home::Slot(start) = variable.home {
                let own = function.locals[variable.local].scalars.iter().map(|scalar| bytes_of(scalar, start));
                let whole = start..own.clone().map(|bytes| bytes.end).max()?;
                variable.escapes = taken.iter().any(|offset| whole.contains(offset));
                scalars.extend(own.map(|bytes| (index, bytes)));
                fills.extend((whole.end <= FRAME_TOP).then_some(whole));
            }
        }
        // An unwritten value may be copied from a variable that is not watched.
        let lowest =
            slots.homes.iter().filter_map(|home| if let Home::Slot(start) = home { Some(*start) } else { None }).min();
        if let Some(lowest) = lowest.filter(|lowest| (-LARGEST_FILL..FRAME_TOP).contains(lowest)) {
            fills = Vec::from_iter(Some(lowest..FRAME_TOP));
        }
        let is_setjmp =
            |it: &Instruction| matches!(it.flow, Flow::Call(Some(target)) if binary.machine.returns_twice(target));
        let mut watch =
            Self { function, variables, stops: Vec::new(), fills, calls_setjmp: code.iter().any(is_setjmp) };
        for segment in watch.segments(&routine, slots, &scalars) {
            let stop = watch.stop_for(binary, &code[segment], slots, &scalars)?;
            watch.stops.push(stop);
        }
        Some(watch)
    }

    fn writes(&self, instruction: &Instruction, slots: &Slots, scalars: &[(usize, Range<i64>)]) -> Writes {
        let mut writes = Writes::default();
        let is_to_static =
            instruction.reference != 0 && instruction.writes.is_empty() && instruction.flow == Flow::Next;
        let mut is_anywhere = instruction.is_call() || is_to_static;
        for access in instruction.accesses.iter().flatten().filter(|access| access.stores) {
            match slots.reached(access.base, access.offset, access.size).filter(|_| access.index.is_none()) {
                Some(bytes) => {
                    writes.slots.extend(scalars.iter().map(|it| it.1.clone()).filter(|it| overlap(it, &bytes)))
                }
                None => is_anywhere = true,
            }
        }
        let is_open = |it: &Watched| it.escapes && self.is_in_scope(it, instruction.span());
        writes.has_escaped_ones = is_anywhere && self.variables.iter().any(is_open);
        writes
    }

    fn is_in_scope(&self, variable: &Watched, span: Span) -> bool {
        spans::within(self.function.body.spans(self.function.locals[variable.local].scope), span).next().is_some()
    }

    /// Index ranges of the instructions.
    fn segments(&self, routine: &Routine, slots: &Slots, scalars: &[(usize, Range<i64>)]) -> Vec<Range<usize>> {
        let code = routine.instructions();
        let targets: FxHashSet<u64> = routine.jump_targets().chain([self.function.start]).collect();
        let mut segments: Vec<Range<usize>> = Vec::new();
        let (mut unseen, mut lines, mut is_cut_off) = (Writes::default(), Vec::new(), true);
        for (index, instruction) in code.iter().enumerate() {
            let writes = self.writes(instruction, slots, scalars);
            let is_escaped =
                |bytes: &Range<i64>| scalars.iter().any(|it| it.1 == *bytes && self.variables[it.0].escapes);
            let touches_escaped = |it: &Writes| it.slots.iter().any(is_escaped);
            let overwrites = writes.slots.iter().any(|new| unseen.slots.contains(new))
                || writes.has_escaped_ones && (unseen.has_escaped_ones || touches_escaped(&unseen))
                || unseen.has_escaped_ones && touches_escaped(&writes);
            // A call may never come back. The entry's segment is cut too, since its breakpoint is out until the next stop.
            let is_first = segments.last().is_some_and(|it| code[it.start].address == self.function.start);
            let leaves = matches!(instruction.flow, Flow::Call(_) | Flow::Return | Flow::Trap | Flow::Jump(None))
                && (is_first || unseen.has_escaped_ones || !unseen.slots.is_empty());
            let here = self.lines_at(instruction.address);
            let is_new_line = here.first().is_some_and(|innermost| innermost.1.number != 0) && here != lines;
            if is_cut_off || is_new_line || overwrites || leaves || targets.contains(&instruction.address) {
                segments.push(index..index);
                unseen = Writes::default();
            }
            if is_new_line {
                lines = here;
            }
            unseen.slots.extend(writes.slots);
            unseen.has_escaped_ones |= writes.has_escaped_ones;
            segments.last_mut().into_iter().for_each(|segment| segment.end += 1);
            is_cut_off = matches!(instruction.flow, Flow::Jump(_) | Flow::Return | Flow::Trap);
        }
        segments
    }

    /// Each frame at an address with its line, innermost first.
    fn lines_at(&self, address: u64) -> Vec<(usize, Line)> {
        self.function.levels_at(address).iter().map(|level| (level.frame, level.line)).collect()
    }

    fn stop_for(
        &self,
        binary: &Binary<'p>,
        code: &[Instruction],
        slots: &Slots,
        scalars: &[(usize, Range<i64>)],
    ) -> Option<Stop> {
        let span = Span { start: code.first()?.address, end: code.last()?.span().end };
        let CfaRule::RegisterAndOffset { register, offset } = *binary.unwind_row(span.start)?.cfa() else {
            return None;
        };
        let lines = self.lines_at(span.start);
        let in_scope = self.variables.iter().enumerate().filter(|(_, variable)| self.is_in_scope(variable, span));
        let with_line = |(index, variable): (usize, &Watched)| {
            Some((index, lines.iter().find(|it| it.0 == self.function.locals[variable.local].frame)?.1))
        };
        let written: Vec<_> = code.iter().flat_map(|it| self.writes(it, slots, scalars).slots).collect();
        let may_loop = code.iter().any(|it| it.flow == Flow::Jump(None) || target_of(it) == Some(span.start));
        let is_alone =
            span.start == self.function.start && code.iter().any(|it| it.is_call() || it.flow == Flow::Return);
        Some(Stop {
            address: span.start,
            cfa_register: Some(register.0.into()).filter(|&number| number < 16)?,
            cfa_offset: offset,
            variables: in_scope.filter_map(with_line).collect(),
            stored: scalars.iter().filter(|it| written.contains(&it.1)).map(|it| it.0).collect(),
            resume: if may_loop || is_alone { Resume::Step } else { Resume::Pass },
        })
    }
}

fn target_of(instruction: &Instruction) -> Option<u64> {
    match instruction.flow {
        Flow::Branch(target) | Flow::Jump(Some(target)) => Some(target),
        _ => None,
    }
}
