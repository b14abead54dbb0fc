//! The checks on one claim, in the order of their causes.

use gimli::constants as dw;

use super::demands::{Base, Demands};
use super::evidence::{Evidence, Flaw};
use super::frame::FrameBase;
use super::function::{BlankSlot, Code};
use super::{Claim, FunctionAudit};
use crate::dwarf::{Entry, Shape, Value, Variable};
use crate::model::{Span, spans};

/// The flaws of one claim. Each address keeps the first that it is given.
struct Verdict<'f> {
    flaws: &'f mut Vec<Flaw>,
    /// A set.
    taken: Vec<Span>,
}

impl Verdict<'_> {
    /// The spans must not overlap each other.
    fn add(&mut self, spans: impl IntoIterator<Item = (Span, Evidence)>) {
        let known = self.flaws.len();
        for (span, evidence) in spans {
            for span in spans::outside(&self.taken, span) {
                match self.flaws[known..].last_mut() {
                    Some(last) if (last.span.end, last.evidence) == (span.start, evidence) => last.span.end = span.end,
                    _ => self.flaws.push(Flaw { span, evidence }),
                }
            }
        }
        if self.flaws.len() > known {
            self.taken.extend(self.flaws[known..].iter().map(|flaw| flaw.span));
            spans::normalize(&mut self.taken);
        }
    }
}

impl<'p> FunctionAudit<'_, 'p> {
    /// Replaces `flaws` with those of a variable's claims, which come in address order. The flaws do too.
    pub fn judge(&mut self, variable: &Variable<'p>, claims: impl Iterator<Item = Claim<'p>>, flaws: &mut Vec<Flaw>) {
        flaws.clear();
        let Some(holder) = variable.location else { return };
        // A scope in several parts cuts one list entry into as many claims.
        let mut last: Option<(&[u8], Demands)> = None;
        for claim in claims.filter(|claim| !claim.expression.is_empty()) {
            let known = last.take().filter(|last| last.0 == claim.expression);
            let (_, demands) =
                last.insert(known.unwrap_or_else(|| (claim.expression, Demands::of(holder.unit, claim.expression))));
            let (first, mut verdict) = (flaws.len(), Verdict { flaws, taken: Vec::new() });
            self.judge_claim(variable, holder, claim, demands, &mut verdict);
            flaws[first..].sort_unstable_by_key(|flaw| flaw.span);
        }
        if flaws.iter().any(|flaw| flaw.cause().shows_junk()) && !self.has_data(variable.entry) {
            flaws.retain(|flaw| !flaw.cause().shows_junk());
        }
        flaws.dedup_by(|next, kept| {
            let joins = (kept.span.end, kept.evidence) == (next.span.start, next.evidence);
            kept.span.end = if joins { next.span.end } else { kept.span.end };
            joins
        });
    }

    fn judge_claim(
        &mut self,
        variable: &Variable<'p>,
        holder: Entry<'p>,
        claim: Claim<'p>,
        demands: &Demands,
        verdict: &mut Verdict<'_>,
    ) {
        if let Some(evidence) = self.fault(variable, demands) {
            return verdict.add([(claim.span, evidence)]);
        }
        // Of several parts, one may well be without a value while the others are shown.
        let is_one_part = demands.located_parts == 1;
        if let Some(target) =
            demands.pointee.filter(|_| is_one_part).and_then(|it| self.program.entry_in_section(holder.unit, it))
        {
            let located = self.located(target);
            verdict
                .add(spans::outside(&located, claim.span).map(|span| (span, Evidence::PointerToNothing(target.id()))));
        }
        if demands.uses_frame_base || !demands.reads.is_empty() {
            self.check_frame(claim.span, demands, verdict);
            if is_one_part {
                self.check_slot(variable, claim.span, demands, verdict);
            }
        }
        if let Some(code) = self.code().filter(|_| !demands.registers.is_empty()) {
            self.check_registers(code, claim, demands, verdict);
        }
        if let Some(callers) = demands.arguments.first().and_then(|_| self.auditor.callers()) {
            let unsupplied = |&it| Some(Evidence::NoCallerValue(it, callers.unsupplied(self.body.function_start, it)?));
            verdict.add(demands.arguments.iter().find_map(unsupplied).map(|evidence| (claim.span, evidence)));
        }
    }

    /// What is wrong with the expression at any address.
    fn fault(&self, variable: &Variable<'p>, demands: &Demands) -> Option<Evidence> {
        if demands.uses_frame_base && self.frame_base == FrameBase::Missing {
            return Some(Evidence::NoFrameBase);
        }
        demands.fault.map(Evidence::Fault).or_else(|| {
            let pieces = Some(demands.piece_bits).filter(|&bits| bits > 0)?;
            let of_type = self.type_bits(variable.entry).filter(|&bits| bits < pieces)?;
            Some(Evidence::TooLarge { pieces, of_type })
        })
    }

    /// The set of addresses at which the target of an implicit pointer has a location.
    fn located(&mut self, target: Entry<'p>) -> Vec<Span> {
        let mut holders =
            self.program.lineage(target).filter(|it| it.has(dw::DW_AT_location) || it.has(dw::DW_AT_const_value));
        let Some(holder) = holders.next() else { return Vec::new() };
        let Some(list) = holder.get(dw::DW_AT_location).filter(|it| !matches!(it, Value::Block(_))) else {
            return vec![Span::EVERYWHERE];
        };
        let (mut located, mut bits) = (Vec::new(), Vec::new());
        let entry = Span::sized(self.body.function_start, 1);
        let steps = holder.unit.each_location(list, |span, expression| {
            let span = span.map_or(Span::EVERYWHERE, |it| if it == Span::sized(entry.start, 0) { entry } else { it });
            located.extend((holder.unit.shape(expression, &mut bits) != Shape::Nothing).then_some(span));
        });
        let Ok(steps) = steps else { return vec![Span::EVERYWHERE] };
        self.steps += steps;
        spans::normalize(&mut located);
        located
    }

    fn check_frame(&self, span: Span, demands: &Demands, verdict: &mut Verdict<'_>) {
        let addresses = || demands.reads.iter().filter_map(|read| read.address);
        let Some(code) = self.code().filter(|code| !code.routine.has_unknown_edges) else { return };
        let is_of_frame = |base| match base {
            Base::Register(number) => {
                let abi = &code.routine.abi;
                abi.register(number).is_some_and(|it| it == abi.stack_pointer || it == abi.frame_pointer)
            }
            _ => true,
        };
        if !demands.uses_frame_base && !addresses().any(|address| is_of_frame(address.base)) {
            return;
        }
        let frame = self.frame(code);
        let slots = || addresses().filter_map(|address| Some((address.base, frame.offset(address, span)?)));
        let bases = demands.uses_frame_base.then_some(Base::Frame).into_iter().chain(slots().map(|it| it.0));
        for anchor in bases.filter_map(|base| frame.anchor(base)) {
            let moved = frame.in_place(anchor, span).filter(|it| it.1 == Some(false));
            verdict.add(moved.map(|it| (it.0, Evidence::FrameMoved(anchor.register))));
        }
        if let Some(lowest) = slots().map(|it| it.1).min() {
            let given_up = frame.stack.within(span).filter(|run| run.has_given_up(lowest, frame.abi.red_zone));
            verdict.add(given_up.map(|run| (run.span, Evidence::BeyondStack)));
        }
    }

    fn check_slot(&mut self, variable: &Variable<'p>, span: Span, demands: &Demands, verdict: &mut Verdict<'_>) {
        for read in &demands.reads {
            let Some((code, address)) = self.code().zip(read.address) else { continue };
            let frame = self.frame(code);
            let tenant = |offset| self.tenant(variable, read.bytes, true)?.slot_at(offset);
            let Some(slot) = frame.offset(address, span).and_then(tenant) else { continue };
            if !self.blank_slots.contains_key(&slot) {
                let blank = self
                    .history(code, &slot)
                    .map(|it| BlankSlot { spans: it.unwritten(), first_writer: it.first_writer() });
                self.steps += frame.stack.steps_per_slot(code.routine);
                self.blank_slots.insert(slot.clone(), blank.unwrap_or_default());
            }
            let blank = &self.blank_slots[&slot];
            verdict.add(spans::within(&blank.spans, span).map(|it| (it, Evidence::UnwrittenSlot(blank.first_writer))));
        }
    }

    fn check_registers(&self, code: Code<'_>, claim: Claim<'_>, demands: &Demands, verdict: &mut Verdict<'_>) {
        let (junk, registers) = (self.junk(code), code.routine.abi.registers(&demands.registers));
        for register in registers.iter().filter(|_| demands.located_parts == 1) {
            verdict.add(junk.within(register, claim.span, true).map(|it| (it, Evidence::UnwrittenRegister(register))));
        }
        for register in registers.iter() {
            verdict.add(junk.within(register, claim.span, false).map(|it| (it, Evidence::AfterCall(register))));
        }
        verdict.add(junk.calls_in(claim.span).iter().filter_map(|call| {
            // A compiler that goes on using the location may know the callee better than the ABI does.
            let is_trusted = call.is_unusual && claim.listed_end > call.last_byte + 1;
            let register = (call.overwrites & registers).iter().next().filter(|_| !is_trusted)?;
            Some((Span::sized(call.last_byte, 1), Evidence::DuringCall(register, call.id)))
        }));
    }
}
