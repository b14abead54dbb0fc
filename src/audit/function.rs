//! One function under audit. Its code is decoded and analysed only as far as some location asks.

use std::cell::{LazyCell, OnceCell};

use gimli::constants as dw;
use rustc_hash::FxHashMap;

use super::Auditor;
use super::demands::Demands;
use super::frame::{Frame, FrameBase, Tenant};
use crate::code::{Call, InstructionId, Junk, Machine, Registers, Routine, Slot, SlotHistory, Stack};
use crate::dwarf::{Body, Entry, Program, Value, Variable};
use crate::model::Span;

const UNDECODED: &str = "a function's entry is not at an instruction";
const UNFOLLOWED: &str = "not every way into it could be followed";

pub struct FunctionAudit<'a, 'p> {
    pub(super) auditor: &'a Auditor,
    pub(super) program: &'p Program<'p>,
    pub(super) body: &'a Body<'p>,
    pub(super) frame_base: FrameBase,
    routine: OnceCell<Option<Routine>>,
    junk: OnceCell<Junk>,
    stack: OnceCell<Stack>,
    /// Variables share slots, and a variable's list names one many times.
    pub(super) blank_slots: FxHashMap<Slot, BlankSlot>,
    /// Work that the function's size does not bound.
    pub steps: u64,
}

#[derive(Default)]
pub(super) struct BlankSlot {
    /// A set.
    pub spans: Vec<Span>,
    pub first_writer: Option<(InstructionId, bool)>,
}

/// A decoded function.
#[derive(Clone, Copy)]
pub(super) struct Code<'a> {
    pub machine: &'a Machine,
    pub routine: &'a Routine,
}

impl<'a, 'p> FunctionAudit<'a, 'p> {
    pub fn new(auditor: &'a Auditor, program: &'p Program<'p>, body: &'a Body<'p>) -> Self {
        Self {
            auditor,
            program,
            body,
            frame_base: FrameBase::of(program, body.frames[0].entry),
            routine: OnceCell::new(),
            junk: OnceCell::new(),
            stack: OnceCell::new(),
            blank_slots: FxHashMap::default(),
            steps: 0,
        }
    }

    pub(super) fn language(&self) -> Option<gimli::DwLang> {
        let function = &self.body.frames[0];
        // Under LTO the unit that holds the code speaks for several languages.
        self.body.origins.entry(function.origin).unit.language.or(function.entry.unit.language)
    }

    pub(super) fn code(&self) -> Option<Code<'_>> {
        let machine = self.auditor.machine.as_ref().ok()?;
        let decode = || {
            let abi = if self.language() == Some(dw::DW_LANG_Go) { machine.abi.for_go() } else { machine.abi };
            Routine::decode(machine, abi, self.body.spans(0), self.body.function_start)
        };
        Some(Code { machine, routine: self.routine.get_or_init(decode).as_ref()? })
    }

    pub(super) fn junk(&self, Code { machine, routine }: Code<'_>) -> &Junk {
        self.junk.get_or_init(|| Junk::new(machine, routine, self.parameter_registers(routine)))
    }

    pub(super) fn frame<'s>(&'s self, Code { routine, .. }: Code<'s>) -> Frame<'s> {
        Frame { abi: &routine.abi, stack: self.stack.get_or_init(|| Stack::new(routine)), base: self.frame_base }
    }

    /// The registers in which the debug info has parameters arrive, which a private convention may choose freely.
    fn parameter_registers(&self, routine: &Routine) -> Registers {
        let (entry, mut registers) = (self.body.function_start, Registers::NONE);
        let parameters = self.body.variables.iter().filter(|it| it.frame == 0 && it.is_parameter());
        for holder in parameters.filter_map(|parameter| parameter.location) {
            let mut add =
                |expression| registers |= routine.abi.registers(&Demands::of(holder.unit, expression).registers);
            // Reading the variable reports any damage. One expression for the whole function says nothing of its entry.
            if let Some(list) = holder.get(dw::DW_AT_location).filter(|it| !matches!(it, Value::Block(_))) {
                _ = holder.unit.each_location(list, |span, expression| {
                    if span.is_some_and(|span| span.start == entry) {
                        add(expression);
                    }
                });
            }
        }
        registers
    }

    /// The calls whose last bytes lie in `span`.
    pub fn calls_in(&self, span: Span) -> &[Call] {
        self.code().map_or(&[], |code| self.junk(code).calls_in(span))
    }

    /// The bytes of code against which nothing is checked, with the reason.
    pub fn not_audited(&self) -> Option<(&'a str, u64)> {
        let all = self.body.scopes[0].bytes;
        match (self.auditor.why_no_code(), self.code()) {
            (Some(reason), _) => Some((reason, all)),
            (None, None) => Some((UNDECODED, all)),
            (None, Some(code)) => Some((UNFOLLOWED, code.routine.unfollowed_bytes())).filter(|it| it.1 > 0),
        }
    }

    pub(super) fn type_bits(&self, variable: Entry<'p>) -> Option<u64> {
        self.program.types_for(variable).size_in_bits(self.program.type_of(variable)?)
    }

    /// An empty class is shown rightly wherever it is said to be.
    pub(super) fn has_data(&self, variable: Entry<'p>) -> bool {
        let layout = self.program.type_of(variable).and_then(|of| self.program.types_for(variable).layout(of));
        layout.is_none_or(|layout| !layout.is_within(&[], &[]))
    }

    /// `part` is the size of a piece or of a pointer to the variable, if the slot holds only that.
    pub(super) fn tenant(&self, variable: &Variable<'p>, part: Option<u64>, is_optimised: bool) -> Option<Tenant> {
        let of_type = LazyCell::new(|| self.program.type_of(variable.entry));
        let has_one_home = matches!(variable.location?.get(dw::DW_AT_location), Some(Value::Block(_)));
        let is_aggregate = |of: Entry<'_>| {
            matches!(
                of.tag(),
                dw::DW_TAG_array_type | dw::DW_TAG_structure_type | dw::DW_TAG_class_type | dw::DW_TAG_union_type
            )
        };
        Some(Tenant {
            bytes: part.or_else(|| Some(self.type_bits(variable.entry)?.div_ceil(8)))?,
            stands_alone: part.is_none() && has_one_home && self.keeps_variables_apart(is_optimised),
            is_aggregate: part.is_none() && of_type.is_none_or(is_aggregate),
            is_optimised,
        })
    }

    /// A nested function reaches its parent's variables through one pointer, and optimised Rust and Go name parts
    /// of one value as variables of their own.
    fn keeps_variables_apart(&self, is_optimised: bool) -> bool {
        let name = self.language().and_then(|language| language.static_string()).unwrap_or_default();
        let is_c_family = name
            .strip_prefix("DW_LANG_C")
            .is_some_and(|rest| rest.starts_with("_plus_plus") || rest.bytes().all(|byte| byte.is_ascii_digit()));
        (is_c_family || name == "DW_LANG_Rust" && !is_optimised) && !self.body.has_nested_function
    }

    /// None where the code shows that the slot is reached in some way that was not followed.
    pub(super) fn history<'s>(&'s self, code: Code<'s>, slot: &Slot) -> Option<SlotHistory<'s>> {
        let stack = self.frame(code).stack;
        let history = SlotHistory::new(code.routine, stack, slot);
        let is_unseen = history.first_writer().is_none() && slot.bytes.start < 0 && stack.has_indexed_accesses();
        (!is_unseen && !history.is_read_while_blank()).then_some(history)
    }
}
