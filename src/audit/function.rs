//! One function whose locations are being checked against its machine code. Its code is decoded and analysed only when
//! some location needs that.

use std::cell::{OnceCell, RefCell};

use gimli::constants as dw;
use rustc_hash::FxHashMap;

use super::Auditor;
use super::common_location::registers_read;
use super::conventions::{self, CalleeConventions};
use super::frame::{FrameBase, StackFrame, StackObject};
use crate::code::{Call, Machine, Registers, Routine, Slot, SlotHistory, Stack, UndefinedRegisters, ValueFlow};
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
    undefined_registers: OnceCell<UndefinedRegisters>,
    stack: OnceCell<Stack>,
    pub(super) value_flow: OnceCell<Option<ValueFlow>>,
    pub(super) calls_itself: OnceCell<bool>,
    /// Several variables may share a slot, and one variable's list may name its slot many times.
    pub(super) slot_histories: RefCell<FxHashMap<Slot, Option<SlotHistory>>>,
    /// Work that is not bounded by the function's size, and so counts towards the limit that keeps a malformed file
    /// from taking too long (see `Program::spend`).
    pub steps: u64,
}

/// A decoded function.
#[derive(Clone, Copy)]
pub(super) struct DecodedFunction<'a> {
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
            undefined_registers: OnceCell::new(),
            stack: OnceCell::new(),
            value_flow: OnceCell::new(),
            calls_itself: OnceCell::new(),
            slot_histories: RefCell::default(),
            steps: 0,
        }
    }

    pub(super) fn language(&self) -> Option<gimli::DwLang> {
        let function = &self.body.frames[0];
        // Under LTO, the unit that holds the code may mix several languages, so the source function's own unit is
        // asked first.
        self.body.origins.entry(function.origin).unit.language.or(function.entry.unit.language)
    }

    pub(super) fn code(&self) -> Option<DecodedFunction<'_>> {
        let machine = self.auditor.machine.as_ref().ok()?;
        let decode = || {
            let abi = if self.language() == Some(dw::DW_LANG_Go) { machine.abi.for_go() } else { machine.abi };
            Routine::decode(machine, abi, self.body.spans(0), self.body.function_start)
        };
        Some(DecodedFunction { machine, routine: self.routine.get_or_init(decode).as_ref()? })
    }

    pub(super) fn undefined_registers(
        &self,
        DecodedFunction { machine, routine }: DecodedFunction<'_>,
    ) -> &UndefinedRegisters {
        self.undefined_registers.get_or_init(|| {
            let function = self.body.frames[0].entry;
            let arguments = match conventions::declared(self.program, function, routine.abi) {
                Some(_) => self.parameter_registers(routine),
                None => Registers::ALL,
            };
            let callees = CalleeConventions::of(self.program, function, routine.abi);
            UndefinedRegisters::new(machine, routine, arguments, &|call| callees.of_call(call))
        })
    }

    pub(super) fn frame<'s>(&'s self, DecodedFunction { routine, .. }: DecodedFunction<'s>) -> StackFrame<'s> {
        StackFrame { abi: &routine.abi, stack: self.stack.get_or_init(|| Stack::new(routine)), base: self.frame_base }
    }

    /// The registers in which the debug info says that parameters arrive. A function that only its own file calls may
    /// use any registers for that, and not just the ABI's.
    fn parameter_registers(&self, routine: &Routine) -> Registers {
        let mut registers = Registers::NONE;
        let parameters = self.body.variables.iter().filter(|it| it.frame == 0 && it.is_parameter());
        for holder in parameters.filter_map(|parameter| parameter.location) {
            let list = match holder.get(dw::DW_AT_location) {
                // One expression for the whole function does not say where the parameter is on entry.
                None | Some(Value::Block(_)) => continue,
                Some(list) => list,
            };
            // Any damage is reported when the variable itself is read.
            _ = holder.unit.each_location(list, |span, expression| {
                if span.is_some_and(|span| span.start == self.body.function_start) {
                    let (read, _) = registers_read(&routine.abi, holder.unit, expression);
                    registers |= read;
                }
            });
        }
        registers
    }

    /// The calls whose last bytes lie in `span`.
    pub fn calls_in(&self, span: Span) -> &[Call] {
        self.code().map_or(&[], |code| self.undefined_registers(code).calls_in(span))
    }

    /// The reason why some of the function's code could not be audited, and the number of those bytes.
    pub fn not_audited(&self) -> Option<(&'a str, u64)> {
        let all_bytes = self.body.scopes[0].bytes;
        if let Some(reason) = self.auditor.why_no_code() {
            return Some((reason, all_bytes));
        }
        let Some(code) = self.code() else { return Some((UNDECODED, all_bytes)) };
        match code.routine.unfollowed_bytes() {
            0 => None,
            bytes => Some((UNFOLLOWED, bytes)),
        }
    }

    pub(super) fn type_bits(&self, variable: Entry<'p>) -> Option<u64> {
        self.program.types_for(variable).size_in_bits(self.program.type_of(variable)?)
    }

    /// False for an empty class, which a debugger shows correctly wherever it is said to be.
    pub(super) fn has_data(&self, variable: Entry<'p>) -> bool {
        let layout = self.program.type_of(variable).and_then(|of| self.program.types_for(variable).layout(of));
        // Only a type without data lies within an empty set of bits.
        layout.is_none_or(|layout| !layout.is_within(&[], &[]))
    }

    /// Describes what a variable's stack slot holds. If that is only a piece of the variable, or a pointer to it,
    /// `part_bytes` is its size.
    pub(super) fn stack_object(
        &self,
        variable: &Variable<'p>,
        part_bytes: Option<u64>,
        is_optimised: bool,
    ) -> Option<StackObject> {
        let has_single_location = matches!(variable.location?.get(dw::DW_AT_location), Some(Value::Block(_)));
        if let Some(bytes) = part_bytes {
            return Some(StackObject { bytes, may_be_subobject: true, is_aggregate: false, is_optimised });
        }
        let of_type = self.program.type_of(variable.entry)?;
        Some(StackObject {
            bytes: self.program.types_for(variable.entry).size_in_bits(of_type)?.div_ceil(8),
            may_be_subobject: !has_single_location || !self.keeps_variables_apart(is_optimised),
            is_aggregate: matches!(
                of_type.tag(),
                dw::DW_TAG_array_type | dw::DW_TAG_structure_type | dw::DW_TAG_class_type | dw::DW_TAG_union_type
            ),
            is_optimised,
        })
    }

    /// Whether each variable is an object of its own, which no pointer to another variable can reach.
    ///
    /// That is not so if the function has a nested function, which reaches all of its parent's variables through one
    /// pointer. Nor is it so in Go or in optimised Rust, where parts of one value are described as separate variables.
    fn keeps_variables_apart(&self, is_optimised: bool) -> bool {
        let name = self.language().and_then(|language| language.static_string()).unwrap_or_default();
        let is_c_family = name
            .strip_prefix("DW_LANG_C")
            .is_some_and(|rest| rest.starts_with("_plus_plus") || rest.bytes().all(|byte| byte.is_ascii_digit()));
        let is_unoptimised_rust = name == "DW_LANG_Rust" && !is_optimised;
        (is_c_family || is_unoptimised_rust) && !self.body.has_nested_function
    }

    /// Returns None if the code suggests that the slot is written in some way that the analysis has missed.
    pub(super) fn slot_history(&self, code: DecodedFunction<'_>, slot: &Slot) -> Option<SlotHistory> {
        let stack = self.frame(code).stack;
        let mut history = SlotHistory::new(code.routine, stack, slot);
        let is_in_own_frame = slot.bytes.start < 0;
        let may_have_hidden_writer =
            history.first_writer().is_none() && is_in_own_frame && stack.has_indexed_accesses();
        if may_have_hidden_writer || history.is_read_while_unwritten(code.routine) { None } else { Some(history) }
    }
}
