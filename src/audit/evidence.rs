//! The evidence that a debugger cannot use a location, and the sentence that reports it. `judge.rs` finds the evidence.

use super::FunctionAudit;
use super::callers::Unsupplied;
use super::demands::Fault;
use crate::code::{FirstWriter, Flow, InstructionId, Register};
use crate::dwarf::call_site::Argument;
use crate::dwarf::{DebuggerView, EntryId};
use crate::model::{Cause, Span, names};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Evidence {
    Fault(Fault),
    NoFrameBase,
    PointerToNothing(EntryId),
    PointerToNoEntry,
    TooLarge {
        pieces: u64,
        of_type: u64,
    },
    FrameMoved(Register),
    BeyondStack,
    /// None if nothing in the function writes the slot.
    UnwrittenSlot(Option<FirstWriter>),
    UnwrittenRegister(Register),
    AfterCall(Register),
    DuringCall(Register, InstructionId),
    NoCallerValue(Argument, Unsupplied),
}

/// Addresses at which a location is not usable.
#[derive(Clone, Copy, Debug)]
pub struct Flaw {
    pub span: Span,
    pub(super) evidence: Evidence,
}

impl Flaw {
    pub fn cause(&self) -> Cause {
        match self.evidence {
            Evidence::Fault(_) | Evidence::NoFrameBase | Evidence::PointerToNothing(_) | Evidence::PointerToNoEntry => {
                Cause::Unreadable
            }
            Evidence::TooLarge { .. } => Cause::WrongSize,
            Evidence::FrameMoved(_) | Evidence::BeyondStack => Cause::NoFrame,
            Evidence::UnwrittenSlot(_) | Evidence::UnwrittenRegister(_) => Cause::Unwritten,
            Evidence::AfterCall(_) | Evidence::DuringCall(..) => Cause::ClobberedByCall,
            Evidence::NoCallerValue(..) => Cause::NoCallerValue,
        }
    }

    /// Whether both flaws are described in the same words. The words for `AfterCall` name a call that depends on the
    /// address, so they may differ even when the evidence is equal.
    pub fn reads_like(&self, other: &Self) -> bool {
        self.evidence == other.evidence && !matches!(self.evidence, Evidence::AfterCall(_))
    }

    /// Whether the flaw exists only while a callee runs. Its span is then the call's last byte, where a backtrace
    /// looks but no breakpoint can be.
    pub fn is_only_in_backtrace(&self) -> bool {
        matches!(self.evidence, Evidence::DuringCall(..))
    }
}

impl FunctionAudit<'_, '_> {
    /// The evidence as one sentence, without its full stop.
    pub fn in_words(&self, flaw: &Flaw, view: &DebuggerView<'_>) -> String {
        let name = |register| self.code().map(|code| code.routine.abi.name(register)).unwrap_or_default();
        match flaw.evidence {
            Evidence::Fault(Fault::MixedTypes(operation)) => {
                format!("its {operation} gets operands of different types")
            }
            Evidence::Fault(Fault::Underflow(operation)) => {
                format!("its {operation} finds too few operands on the stack")
            }
            Evidence::Fault(Fault::Trailing(operation)) => {
                format!("its expression goes on after {operation}, which ends one")
            }
            Evidence::Fault(Fault::OddEntryValue) => {
                "it asks for the entry value of something that is no register".into()
            }
            Evidence::Fault(Fault::NoBaseType) => "its expression names a base type where there is none".into(),
            Evidence::PointerToNoEntry => "it is an implicit pointer, and its target is no debug entry".into(),
            Evidence::NoFrameBase => "it is found from the frame base, and the function has none".into(),
            Evidence::PointerToNothing(target) => {
                let name = self.program.entry(target).and_then(|target| self.program.name(target));
                format!("it points to {}, which has no location here", name.as_deref().unwrap_or("a temporary"))
            }
            Evidence::TooLarge { pieces, of_type } => {
                format!("its pieces add up to {} bytes, and its type has {}", pieces.div_ceil(8), of_type / 8)
            }
            Evidence::FrameMoved(register) => {
                format!(
                    "its slot is found from {}, which does not point where it does in the function's body",
                    name(register)
                )
            }
            Evidence::BeyondStack => "its slot lies beyond the stack pointer".into(),
            Evidence::UnwrittenSlot(None) => "nothing in the function writes its stack slot".into(),
            Evidence::UnwrittenSlot(Some(first_writer)) => {
                let (what, writer) = match first_writer {
                    FirstWriter::Store(writer) => ("the first store is", writer),
                    FirstWriter::AddressTaken(writer) => ("its address is first taken", writer),
                };
                format!("nothing has written its stack slot yet; {what} at {}", self.source_line_of(writer, view))
            }
            Evidence::UnwrittenRegister(register) => {
                format!("{} still holds what the caller left in it", name(register))
            }
            Evidence::AfterCall(register) => {
                let call = self.code().and_then(|code| {
                    let first = code.routine.at(flaw.span.start)?;
                    self.undefined_registers(code).clobbering_call(code.routine, register, first)
                });
                let call = call.map_or("a call".into(), |call| self.instruction_in_words(call, view));
                format!("{} was overwritten by {call}, and has not been set since", name(register))
            }
            Evidence::DuringCall(register, call) => {
                format!("{} is overwritten by {}", name(register), self.instruction_in_words(call, view))
            }
            Evidence::NoCallerValue(argument, Unsupplied { calls, is_clobbered }) => {
                let register = |number| self.program.register_name(number);
                let wanted = match argument {
                    Argument::Register(number) => format!("{} on entry", register(number)),
                    Argument::Pointee(number) => format!("what {} pointed to on entry", register(number)),
                    Argument::Removed(_) => "an argument that was optimised away".into(),
                };
                let missing = match calls {
                    _ if is_clobbered => "callers record it only in a register that the call overwrites".into(),
                    1 => "the only call of the function does not record it".into(),
                    2 => "neither call of the function records it".into(),
                    _ => format!("none of the {calls} calls of the function records it"),
                };
                format!("it needs {wanted}, and {missing}")
            }
        }
    }

    /// The instruction's file and line, or its address if it has no line.
    fn source_line_of(&self, id: InstructionId, view: &DebuggerView<'_>) -> String {
        let address = self.code().map_or(0, |code| code.routine[id].address);
        match view.line_at(address) {
            Some(line) => line.to_string(),
            None => format!("{:#x}", address.wrapping_sub(self.program.image.code.shift)),
        }
    }

    /// Such as `the call to f at a.c:4`. An instruction that is no call is disassembled.
    pub(super) fn instruction_in_words(&self, id: InstructionId, view: &DebuggerView<'_>) -> String {
        let Some(code) = self.code() else { return String::new() };
        let what = match code.routine[id].flow {
            Flow::Call(target) => match target.and_then(|target| code.machine.name_of(target)) {
                Some(symbol) => format!("the call to {}", names::demangle(symbol)),
                None => "the call".into(),
            },
            _ => format!("`{}`", code.machine.disassemble(&code.routine[id])),
        };
        format!("{what} at {}", self.source_line_of(id, view))
    }
}
