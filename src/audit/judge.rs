//! The checks on each location of a variable. They run in the order in which [`Cause`](crate::model::Cause) lists the
//! causes, and an address keeps the first flaw that it is given.
//!
//! A [`Claim`] is a location expression with the addresses that it covers. A [`Flaw`] is a part of a claim in which a
//! debugger cannot use the location. An expression's [`Demands`] are the registers, memory and entry values that it
//! needs.

use gimli::constants as dw;

use super::common_location::CommonLocation;
use super::demands::{Base, Demands};
use super::evidence::{Evidence, Flaw};
use super::frame::FrameBase;
use super::{Claim, FunctionAudit};
use crate::code::Abi;
use crate::dwarf::{Entry, Shape, Value, Variable};
use crate::model::{Span, spans};

/// Collects the flaws of one claim.
struct ClaimFlaws<'f> {
    flaws: &'f mut Vec<Flaw>,
    /// The set of addresses that already have a flaw.
    flawed: Vec<Span>,
}

impl ClaimFlaws<'_> {
    /// Adds a flaw for each of these addresses that has none yet. The spans must not overlap each other.
    #[inline]
    fn add(&mut self, found: impl IntoIterator<Item = (Span, Evidence)>) {
        let first_new = self.flaws.len();
        for (span, evidence) in found {
            for span in spans::outside(&self.flawed, span) {
                match self.flaws[first_new..].last_mut() {
                    Some(last) if last.span.end == span.start && last.evidence == evidence => last.span.end = span.end,
                    _ => self.flaws.push(Flaw { span, evidence }),
                }
            }
        }
        if self.flaws.len() > first_new {
            self.flawed.extend(self.flaws[first_new..].iter().map(|flaw| flaw.span));
            spans::normalize(&mut self.flawed);
        }
    }
}

impl<'p> FunctionAudit<'_, 'p> {
    /// Replaces `flaws` with the flaws of a variable's claims. The claims must be in address order, and the flaws
    /// will be too.
    pub fn judge(&mut self, variable: &Variable<'p>, claims: impl Iterator<Item = Claim<'p>>, flaws: &mut Vec<Flaw>) {
        flaws.clear();
        let Some(holder) = variable.location else { return };
        // A scope with several ranges cuts one list entry into as many claims, which share their demands.
        let mut last_expression: &[u8] = &[];
        let mut demands = Demands::default();
        for claim in claims {
            let first_new = flaws.len();
            let mut found = ClaimFlaws { flaws, flawed: Vec::new() };
            match CommonLocation::of(claim.expression) {
                Some(CommonLocation::Constant) => {}
                Some(CommonLocation::Register(number)) => self.check_registers(claim, &[number], true, &mut found),
                None => {
                    if claim.expression != last_expression {
                        last_expression = claim.expression;
                        demands = Demands::of(holder.unit, claim.expression);
                    }
                    self.judge_claim(variable, holder, claim, &demands, &mut found);
                }
            }
            flaws[first_new..].sort_unstable_by_key(|flaw| flaw.span);
        }
        if flaws.iter().any(|flaw| flaw.cause().shows_junk()) && !self.has_data(variable.entry) {
            flaws.retain(|flaw| !flaw.cause().shows_junk());
        }
        flaws.dedup_by(|next, kept| {
            let continues = kept.span.end == next.span.start && kept.evidence == next.evidence;
            if continues {
                kept.span.end = next.span.end;
            }
            continues
        });
    }

    fn judge_claim(
        &mut self,
        variable: &Variable<'p>,
        holder: Entry<'p>,
        claim: Claim<'p>,
        demands: &Demands,
        found: &mut ClaimFlaws<'_>,
    ) {
        if let Some(evidence) = self.fault(variable, demands) {
            found.add([(claim.span, evidence)]);
            return;
        }
        // If a variable is in several pieces, one of them may rightly have no value yet while the others are shown.
        // So the checks for a missing value apply only to a variable in one piece.
        let is_one_piece = demands.located_parts == 1;
        if is_one_piece && let Some(offset) = demands.pointee {
            let Some(target) = self.program.entry_in_section(holder.unit, offset) else {
                found.add([(claim.span, Evidence::PointerToNoEntry)]);
                return;
            };
            let located = self.located_addresses(target);
            let evidence = Evidence::PointerToNothing(target.id());
            found.add(spans::outside(&located, claim.span).map(|span| (span, evidence)));
        }
        if demands.uses_frame_base || !demands.reads.is_empty() {
            self.check_frame(claim.span, demands, found);
            if is_one_piece {
                self.check_slots(variable, claim.span, demands, found);
            }
        }
        if !demands.registers.is_empty() {
            self.check_registers(claim, &demands.registers, is_one_piece, found);
        }
        if !demands.arguments.is_empty() {
            self.check_entry_values(claim.span, demands, found);
        }
    }

    /// What is wrong with the expression at every address.
    fn fault(&self, variable: &Variable<'p>, demands: &Demands) -> Option<Evidence> {
        if demands.uses_frame_base && self.frame_base == FrameBase::Missing {
            return Some(Evidence::NoFrameBase);
        }
        if let Some(fault) = demands.fault {
            return Some(Evidence::Fault(fault));
        }
        if demands.piece_bits == 0 {
            return None;
        }
        let (pieces, of_type) = (demands.piece_bits, self.type_bits(variable.entry)?);
        (pieces > of_type).then_some(Evidence::TooLarge { pieces, of_type })
    }

    /// The set of addresses at which the target of an implicit pointer has a location.
    fn located_addresses(&mut self, target: Entry<'p>) -> Vec<Span> {
        let has_location = |entry: &Entry<'_>| entry.has(dw::DW_AT_location) || entry.has(dw::DW_AT_const_value);
        let Some(holder) = self.program.lineage(target).find(has_location) else { return Vec::new() };
        let list = match holder.get(dw::DW_AT_location) {
            None => return vec![Span::EVERYWHERE],
            Some(Value::Block(_)) if !self.program.has_replaced_list(holder) => return vec![Span::EVERYWHERE],
            Some(list) => list,
        };
        let (mut located, mut bits) = (Vec::new(), Vec::new());
        let entry = self.body.function_start;
        let steps = self.program.each_location(holder, list, |span, expression| {
            if holder.unit.shape(expression, &mut bits) == Shape::Nothing {
                return;
            }
            located.push(match span {
                None => Span::EVERYWHERE,
                // GCC uses an empty range at the entry to say where a value is on entry.
                Some(span) if span == Span::sized(entry, 0) => Span::sized(entry, 1),
                Some(span) => span,
            });
        });
        // A list that cannot be read proves nothing.
        let Ok(steps) = steps else { return vec![Span::EVERYWHERE] };
        self.steps += steps;
        spans::normalize(&mut located);
        located
    }

    /// Finds where the location refers to a frame that is not yet set up, or is already taken down.
    fn check_frame(&self, span: Span, demands: &Demands, found: &mut ClaimFlaws<'_>) {
        let Some(code) = self.code().filter(|code| !code.routine.has_unknown_edges) else { return };
        let abi = &code.routine.abi;
        let addresses = || demands.reads.iter().filter_map(|read| read.address);
        if !demands.uses_frame_base && !addresses().any(|address| is_in_frame(abi, address.base)) {
            return;
        }
        let frame = self.frame(code);
        let mut check_base = |base: Base| {
            let Some(base) = frame.register_behind(base) else { return };
            let moved = frame.is_in_place(base, span).filter(|&(_, is_in_place)| is_in_place == Some(false));
            found.add(moved.map(|(span, _)| (span, Evidence::FrameMoved(base.register))));
        };
        if demands.uses_frame_base {
            check_base(Base::Frame);
        }
        let mut lowest_offset: Option<i64> = None;
        for address in addresses() {
            if let Some(offset) = frame.offset(address, span) {
                check_base(address.base);
                lowest_offset = Some(lowest_offset.map_or(offset, |lowest| lowest.min(offset)));
            }
        }
        if let Some(offset) = lowest_offset {
            let beyond = frame.stack.within(span).filter(|range| range.is_beyond_stack(offset, abi.red_zone));
            found.add(beyond.map(|range| (range.span, Evidence::BeyondStack)));
        }
    }

    /// Finds where the location reads a stack slot that nothing has written yet.
    fn check_slots(&mut self, variable: &Variable<'p>, span: Span, demands: &Demands, found: &mut ClaimFlaws<'_>) {
        let Some(code) = self.code() else { return };
        let mut steps = 0;
        for read in &demands.reads {
            let Some(address) = read.address.filter(|it| is_in_frame(&code.routine.abi, it.base)) else { continue };
            let Some(offset) = self.frame(code).offset(address, span) else { continue };
            let Some(object) = self.stack_object(variable, read.bytes, true) else { continue };
            let Some(slot) = object.slot_at(offset) else { continue };
            let mut histories = self.slot_histories.borrow_mut();
            let history = histories.entry(slot).or_insert_with_key(|slot| self.slot_history(code, slot));
            let Some(history) = history else { continue };
            let evidence = Evidence::UnwrittenSlot(history.first_writer());
            found.add(history.unwritten_in(code.routine, span).into_iter().map(|span| (span, evidence)));
            steps += history.take_steps();
        }
        self.steps += steps;
    }

    /// Finds where the location reads a register that holds no value of the function's.
    fn check_registers(
        &self,
        claim: Claim<'_>,
        numbers: &[gimli::Register],
        is_one_piece: bool,
        found: &mut ClaimFlaws<'_>,
    ) {
        let Some(code) = self.code() else { return };
        let registers = code.routine.abi.registers(numbers);
        let undefined = self.undefined_registers(code);
        let ranges = undefined.within(claim.span, registers);
        if !ranges.is_empty() {
            if is_one_piece {
                for register in registers.iter() {
                    let unwritten = ranges.iter().filter(|range| range.never_written.has(register));
                    found.add(unwritten.map(|range| (range.span, Evidence::UnwrittenRegister(register))));
                }
            }
            for register in registers.iter() {
                let clobbered = ranges.iter().filter(|range| range.clobbered.has(register));
                found.add(clobbered.map(|range| (range.span, Evidence::AfterCall(register))));
            }
        }
        found.add(undefined.calls_in(claim.span).iter().filter_map(|call| {
            let register = (call.clobbers & registers).iter().next()?;
            // A compiler that keeps the location after the call may know the callee better than the ABI does.
            let continues_after_call = claim.listed_end > call.last_byte + 1;
            if call.may_have_own_convention && continues_after_call {
                return None;
            }
            Some((Span::sized(call.last_byte, 1), Evidence::DuringCall(register, call.id)))
        }));
    }

    /// Finds whether the location needs an entry value that no caller supplies.
    fn check_entry_values(&self, span: Span, demands: &Demands, found: &mut ClaimFlaws<'_>) {
        let Some(callers) = self.auditor.callers() else { return };
        for &argument in &demands.arguments {
            if let Some(unsupplied) = callers.unsupplied(self.body.function_start, argument) {
                found.add([(span, Evidence::NoCallerValue(argument, unsupplied))]);
                return;
            }
        }
    }
}

/// Whether addresses from this base may lie in the function's frame.
fn is_in_frame(abi: &Abi, base: Base) -> bool {
    let Base::Register(number) = base else { return true };
    abi.register(number).is_some_and(|register| register == abi.stack_pointer || register == abi.frame_pointer)
}
