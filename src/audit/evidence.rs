//! What shows that a location is not usable, and how to say it.

use super::FunctionAudit;
use super::callers::Unsupplied;
use super::demands::{Argument, Fault};
use crate::code::{Flow, InstructionId, Register};
use crate::dwarf::{EntryId, Places};
use crate::model::{Cause, Span, names};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Evidence {
    Fault(Fault),
    NoFrameBase,
    PointerToNothing(EntryId),
    TooLarge {
        pieces: u64,
        of_type: u64,
    },
    FrameMoved(Register),
    BeyondStack,
    /// With the first instruction that writes it or takes its address, and whether that one writes.
    UnwrittenSlot(Option<(InstructionId, bool)>),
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
            Evidence::Fault(_) | Evidence::NoFrameBase | Evidence::PointerToNothing(_) => Cause::Unreadable,
            Evidence::TooLarge { .. } => Cause::WrongSize,
            Evidence::FrameMoved(_) | Evidence::BeyondStack => Cause::NoFrame,
            Evidence::UnwrittenSlot(_) | Evidence::UnwrittenRegister(_) => Cause::Unwritten,
            Evidence::AfterCall(_) | Evidence::DuringCall(..) => Cause::ClobberedByCall,
            Evidence::NoCallerValue(..) => Cause::NoCallerValue,
        }
    }

    /// Whether both are put in the same words.
    pub fn reads_like(&self, other: &Self) -> bool {
        self.evidence == other.evidence && !matches!(self.evidence, Evidence::AfterCall(_))
    }

    /// Whether it holds only while a callee runs. Its span is then the call's last byte, where no breakpoint can be.
    pub fn is_only_in_backtrace(&self) -> bool {
        matches!(self.evidence, Evidence::DuringCall(..))
    }
}

impl FunctionAudit<'_, '_> {
    /// The evidence as one sentence, without its full stop.
    pub fn in_words(&self, flaw: &Flaw, places: &Places<'_>) -> String {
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
            Evidence::UnwrittenSlot(Some((writer, writes))) => {
                let what = if writes { "the first store is" } else { "its address is first taken" };
                format!("nothing has written its stack slot yet; {what} at {}", self.place_of(writer, places))
            }
            Evidence::UnwrittenRegister(register) => {
                format!("{} still holds what the caller left in it", name(register))
            }
            Evidence::AfterCall(register) => {
                let call = self.code().and_then(|code| {
                    self.junk(code).spoiler(code.routine, register, code.routine.at(flaw.span.start)?)
                });
                let call = call.map_or("a call".into(), |call| self.instruction_in_words(call, places));
                format!("{} was overwritten by {call}, and has not been set since", name(register))
            }
            Evidence::DuringCall(register, call) => {
                format!("{} is overwritten by {}", name(register), self.instruction_in_words(call, places))
            }
            Evidence::NoCallerValue(argument, Unsupplied { calls, is_spoiled }) => {
                let register = |number| self.program.register_name(number);
                let wanted = match argument {
                    Argument::Register(number) => format!("{} on entry", register(number)),
                    Argument::Pointee(number) => format!("what {} pointed to on entry", register(number)),
                    Argument::Removed(_) => "an argument that was optimised away".into(),
                };
                let missing = match calls {
                    _ if is_spoiled => "callers record it only in a register that the call overwrites".into(),
                    1 => "the only call of the function does not record it".into(),
                    2 => "neither call of the function records it".into(),
                    _ => format!("none of the {calls} calls of the function records it"),
                };
                format!("it needs {wanted}, and {missing}")
            }
        }
    }

    fn place_of(&self, id: InstructionId, places: &Places<'_>) -> String {
        let address = self.code().map_or(0, |code| code.routine[id].address);
        let shown = address.wrapping_sub(self.program.image.code.shift);
        places.of_code(address).map_or(format!("{shown:#x}"), |place| place.to_string())
    }

    /// `the call to f at a.c:4`, or the instruction itself.
    pub(super) fn instruction_in_words(&self, id: InstructionId, places: &Places<'_>) -> String {
        let Some(code) = self.code() else { return String::new() };
        let what = match code.routine[id].flow {
            Flow::Call(target) => match target.and_then(|target| code.machine.name_of(target)) {
                Some(symbol) => format!("the call to {}", names::demangle(symbol)),
                None => "the call".into(),
            },
            _ => format!("`{}`", code.machine.disassemble(&code.routine[id])),
        };
        format!("{what} at {}", self.place_of(id, places))
    }
}
