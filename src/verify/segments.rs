//! Cutting a function of the unoptimised reference into *segments*: runs of instructions that each start with a *stop*,
//! a breakpoint at which the variables are read.
//!
//! A new segment starts at a jump target, at a new line, and wherever an instruction may overwrite a value that no stop
//! has seen yet. So sampling the variables at each stop sees every value that they hold.
//!
//! A *scalar* is one number or pointer in a variable. A variable *escapes* if it can change through a pointer.

use std::ops::Range;

use rustc_hash::FxHashSet;

use super::binary::Binary;
use super::frame_layout::{FrameLayout, Storage, bytes_of};
use super::function::{Function, Line};
use super::run::Resume;
use super::watch_plan::{Stop, UnionStore, WatchedVariable};
use crate::code::{Flow, FrameRegister, Instruction, Routine};
use crate::dwarf::Scalar;
use crate::model::{IntervalTree, Span};

/// What some instructions may write of the watched variables.
#[derive(Default)]
struct Writes {
    /// The bytes of each scalar that is stored to directly.
    scalars: FxHashSet<Range<i64>>,
    /// The indices of the variables that have those scalars.
    variables: Vec<usize>,
    /// Whether there is a call or a store through a pointer, while a variable that escapes is in scope.
    is_indirect: bool,
    /// Whether a variable that escapes is stored to directly.
    stores_to_escaping: bool,
}

impl Writes {
    fn is_empty(&self) -> bool {
        self.scalars.is_empty() && !self.is_indirect
    }

    /// Whether these writes may overwrite something that the earlier ones have stored.
    fn may_overwrite(&self, earlier: &Self) -> bool {
        !self.scalars.is_disjoint(&earlier.scalars)
            || (self.is_indirect && (earlier.is_indirect || earlier.stores_to_escaping))
            || (earlier.is_indirect && self.stores_to_escaping)
    }

    fn add(&mut self, other: Self) {
        self.scalars.extend(other.scalars);
        self.variables.extend(other.variables);
        self.is_indirect |= other.is_indirect;
        self.stores_to_escaping |= other.stores_to_escaping;
    }
}

/// Cuts a function into segments. The values in its trees are indices into `variables`.
pub struct Planner<'a, 'p> {
    function: &'a Function<'p>,
    base: FrameRegister,
    variables: &'a [WatchedVariable],
    /// The offsets from the CFA of each scalar that is in a stack slot.
    scalars: IntervalTree<i64, usize>,
    /// The addresses at which each variable is in scope.
    scopes: IntervalTree<u64, usize>,
}

impl<'a, 'p> Planner<'a, 'p> {
    pub fn new(function: &'a Function<'p>, layout: &FrameLayout, variables: &'a [WatchedVariable]) -> Self {
        let (mut scalars, mut scopes) = (Vec::new(), Vec::new());
        for (index, variable) in variables.iter().enumerate() {
            let local = &function.locals[variable.local];
            if let Storage::Slot(start) = variable.storage {
                scalars.extend(local.scalars.iter().map(|scalar| (bytes_of(scalar, start), index)));
            }
            scopes.extend(function.body.scope_of(&local.variable).iter().map(|span| (span.start..span.end, index)));
        }
        let (scalars, scopes) = (scalars.into_iter().collect(), scopes.into_iter().collect());
        Self { function, base: layout.base, variables, scalars, scopes }
    }

    /// The indices of the variables that are in scope anywhere in `span`, sorted.
    fn variables_in_scope(&self, span: Span) -> Vec<usize> {
        let found = self.scopes.overlapping(&(span.start..span.end));
        let mut indices: Vec<usize> = found.into_iter().map(|(_, &index)| index).collect();
        indices.sort_unstable();
        indices.dedup();
        indices
    }

    fn writes_of(&self, instruction: &Instruction) -> Writes {
        let mut writes = Writes::default();
        let may_store_to_static =
            instruction.reference != 0 && instruction.writes.is_empty() && instruction.flow == Flow::Next;
        let mut may_store_anywhere = instruction.is_call() || may_store_to_static;
        for store in instruction.accesses().filter(|access| access.stores) {
            let Some(bytes) = self.base.bytes_accessed(store) else {
                may_store_anywhere = true;
                continue;
            };
            for (scalar, &variable) in self.scalars.overlapping(&bytes) {
                writes.scalars.insert(scalar.clone());
                writes.variables.push(variable);
                writes.stores_to_escaping |= self.variables[variable].escapes;
            }
        }
        if may_store_anywhere {
            let in_scope = self.variables_in_scope(instruction.span());
            writes.is_indirect = in_scope.into_iter().any(|variable| self.variables[variable].escapes);
        }
        writes
    }

    fn union_stores_of(&self, instruction: &Instruction) -> Vec<UnionStore> {
        let mut stores = Vec::new();
        let direct_stores = instruction.accesses().filter(|it| it.stores).filter_map(|it| self.base.bytes_accessed(it));
        for bytes in direct_stores {
            for (_, &index) in self.scalars.overlapping(&bytes) {
                let variable = &self.variables[index];
                let Storage::Slot(start) = variable.storage else { continue };
                let scalars = &self.function.locals[variable.local].scalars;
                let is_touched =
                    |it: &&Scalar| bytes_of(it, start).start < bytes.end && bytes.start < bytes_of(it, start).end;
                for union in scalars.iter().filter(is_touched).filter_map(|scalar| scalar.union) {
                    // A store as wide as the union may be a copy of all of it, which tells nothing of its members. So
                    // may a store of one word, since large unions are copied a word at a time.
                    let may_be_copy = bytes.end - bytes.start >= (union.length() as i64 / 8).min(8);
                    let has_one_size = scalars.iter().all(|it| it.union != Some(union) || it.bits == union);
                    let is_known = !variable.escapes && (has_one_size || !may_be_copy);
                    let member = if is_known { Some(bytes.clone()) } else { None };
                    stores.push(UnionStore { union: (index, union.start), member });
                }
            }
        }
        stores
    }

    /// Each segment, as a range of indices into the routine's instructions.
    pub fn segments(&self, routine: &Routine) -> Vec<Range<usize>> {
        let code = routine.instructions();
        let jump_targets: FxHashSet<u64> = routine.jump_targets().chain([self.function.start]).collect();
        let mut segments: Vec<Range<usize>> = Vec::new();
        // What the current segment has written so far, which no stop has seen yet.
        let mut unseen = Writes::default();
        let (mut current_lines, mut falls_through) = (Vec::new(), false);
        for (index, instruction) in code.iter().enumerate() {
            let writes = self.writes_of(instruction);
            let lines = self.lines_at(instruction.address);
            let has_line = lines.first().is_some_and(|(_, innermost)| innermost.number != 0);
            let is_new_line = has_line && lines != current_lines;
            if is_new_line {
                current_lines = lines;
            }
            // Control may never come back from these instructions, so a stop must first see what has been written. The
            // entry's segment ends before them even if it has written nothing. That is because its breakpoint is taken
            // out until the next stop, and would miss a recursive call.
            let may_leave = matches!(instruction.flow, Flow::Call(_) | Flow::Return | Flow::Trap | Flow::Jump(None));
            let is_entry_segment = segments.last().is_some_and(|it| code[it.start].address == self.function.start);
            let starts_segment = !falls_through
                || jump_targets.contains(&instruction.address)
                || is_new_line
                || writes.may_overwrite(&unseen)
                || (may_leave && (is_entry_segment || !unseen.is_empty()));
            match segments.last_mut() {
                Some(segment) if !starts_segment => {
                    segment.end += 1;
                    unseen.add(writes);
                }
                _ => {
                    segments.push(index..index + 1);
                    unseen = writes;
                }
            }
            falls_through = !matches!(instruction.flow, Flow::Jump(_) | Flow::Return | Flow::Trap);
        }
        segments
    }

    /// Each frame at an address with its line, innermost first.
    fn lines_at(&self, address: u64) -> Vec<(usize, Line)> {
        self.function.frames_at(address).iter().map(|it| (it.frame, it.line)).collect()
    }

    /// The stop at the start of this segment. None if the CFA cannot be found from a general register there.
    pub fn stop_for(&self, binary: &Binary<'p>, segment: &[Instruction]) -> Option<Stop> {
        let span = Span { start: segment.first()?.address, end: segment.last()?.span().end };
        let base = binary.machine.frame_register_of(&binary.unwinder.row_at(span.start)?.cfa)?;
        if !base.register.is_general() {
            return None;
        }
        let lines = self.lines_at(span.start);
        let with_line = |variable: usize| {
            let own_frame = self.function.locals[self.variables[variable].local].variable.frame;
            let &(_, line) = lines.iter().find(|&&(frame, _)| frame == own_frame)?;
            Some((variable, line))
        };
        // If control can get back to this stop without passing another, its breakpoint must be put back at once.
        let may_loop = segment.iter().any(|it| it.flow == Flow::Jump(None) || it.jump_target() == Some(span.start));
        let may_be_called_again =
            span.start == self.function.start && segment.iter().any(|it| it.is_call() || it.flow == Flow::Return);
        Some(Stop {
            address: span.start,
            end: span.end,
            base,
            variables: self.variables_in_scope(span).into_iter().filter_map(with_line).collect(),
            stored: segment.iter().flat_map(|instruction| self.writes_of(instruction).variables).collect(),
            union_stores: segment.iter().flat_map(|instruction| self.union_stores_of(instruction)).collect(),
            resume: if may_loop || may_be_called_again { Resume::Step } else { Resume::RearmAtNextStop },
        })
    }
}
