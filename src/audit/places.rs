//! Translating a location expression to the register or stack slot that it names, and back. Such a register or slot is
//! called a *place*.

use std::ops::Range;

use gimli::{Operation, constants as dw, leb128};

use super::FunctionAudit;
use super::demands::{Address, Base};
use super::frame::{FrameBase, StackFrame};
use super::function::DecodedFunction;
use crate::code::{Place, PointerRange, Register, Routine, StackRegion, ValueFlow};
use crate::dwarf::opcodes::STACK_VALUE;
use crate::dwarf::{Entry, ListEntry, Unit, Value, Variable};
use crate::model::Span;

/// A value that is what a place holds, plus a constant.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Placed {
    pub place: Place,
    pub addend: i64,
}

/// How a debugger reads a value in a frame: a register or the memory at an offset from it, plus a constant.
#[derive(Clone, Debug, serde::Serialize)]
pub struct Recipe {
    pub register: String,
    pub memory_offset: Option<i64>,
    pub addend: i64,
    pub bytes: u8,
}

impl std::fmt::Display for Recipe {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self.memory_offset {
            Some(offset) => write!(out, "the stack slot at {}{offset:+}", self.register)?,
            None => write!(out, "{}", self.register)?,
        }
        match self.addend {
            0 => Ok(()),
            ..0 => write!(out, ", less {}", self.addend.unsigned_abs()),
            1.. => write!(out, ", plus {}", self.addend),
        }
    }
}

/// The places of one function, with how values move between them.
pub struct Places<'a> {
    pub routine: &'a Routine,
    pub flow: &'a ValueFlow,
    frame: StackFrame<'a>,
}

impl<'p> FunctionAudit<'_, 'p> {
    pub fn places(&self) -> Option<Places<'_>> {
        // Go moves stacks, and adjusts only the pointers that are still live.
        if self.language() == Some(dw::DW_LANG_Go) {
            return None;
        }
        let code @ DecodedFunction { machine, routine } = self.code()?;
        let frame = self.frame(code);
        let follow = || {
            let objects = Vec::from_iter(self.body.variables.iter().filter_map(|it| self.aggregate(frame, it)));
            ValueFlow::new(machine, routine, frame.stack, self.undefined_registers(code), &objects)
        };
        Some(Places { routine, flow: self.value_flow.get_or_init(follow).as_ref()?, frame })
    }

    /// The bytes of the stack that hold an array or a structure.
    fn aggregate(&self, frame: StackFrame<'_>, variable: &Variable<'p>) -> Option<Range<i64>> {
        let holder = variable.location?;
        let object = self.stack_object(variable, None, true).filter(|object| object.is_aggregate)?;
        let expression = sole_expression(holder)?;
        let offset = frame.base.slot_of(holder.unit, expression, |register| frame.register_offset(register))?;
        Some(object.slot_at(offset)?.bytes)
    }
}

/// A variable's single expression, or the one that every entry of its list has, as after a repair.
fn sole_expression(holder: Entry<'_>) -> Option<&[u8]> {
    let list = match holder.get(dw::DW_AT_location)? {
        Value::Block(expression) => return Some(expression),
        list => list,
    };
    let (mut first, mut are_alike) = (None, true);
    let visited = holder.unit.each_location(list, |_, expression| {
        let first = *first.get_or_insert(expression);
        are_alike &= expression == first;
    });
    visited.ok()?;
    if are_alike { first } else { None }
}

impl Places<'_> {
    /// The place that an expression names at this address. None unless it is one register or one private stack slot.
    pub fn read(&self, unit: &Unit<'_>, expression: &[u8], address: u64) -> Option<Placed> {
        let mut input = unit.slice(expression);
        let first = Operation::parse(&mut input, unit.data.encoding).ok()?;
        let in_register =
            |number, addend| Some(Placed { place: Place::Register(self.frame.abi.register(number)?), addend });
        let (base, offset) = match (first, input.slice()) {
            (Operation::Register { register }, []) => return in_register(register, 0),
            (Operation::RegisterOffset { base_type, .. }, _) if base_type.0 != 0 => return None,
            (Operation::RegisterOffset { register, offset, .. }, [STACK_VALUE]) => {
                return in_register(register, offset);
            }
            (Operation::RegisterOffset { register, offset, .. }, []) => (Base::Register(register), offset),
            (Operation::FrameOffset { offset }, []) => (Base::Frame, offset),
            _ => return None,
        };
        let slot = self.cfa_offset(base, address)?.checked_add(offset)?;
        Some(Placed { place: self.flow.slot(slot.try_into().ok()?)?, addend: 0 })
    }

    fn cfa_offset(&self, base: Base, address: u64) -> Option<i64> {
        let StackFrame { abi, stack, .. } = self.frame;
        match (base, self.frame.base) {
            (Base::Cfa, _) => Some(0),
            (Base::Register(number), _) => Some(stack.at(address)?.cfa_offset_in(abi, abi.register(number)?)?.into()),
            (Base::Frame, FrameBase::At(Address { base, offset })) => {
                self.cfa_offset(base, address)?.checked_add(offset)
            }
            (Base::Frame, _) => None,
        }
    }

    /// Location list entries that put a value of so many bytes in this place over `span`. There may be several, since
    /// a slot's offset from the stack pointer changes when that moves.
    pub fn list_entries(&self, placed: Placed, bytes: u8, span: Span) -> Vec<ListEntry> {
        let mut entries: Vec<ListEntry> = Vec::new();
        for PointerRange { span, .. } in self.frame.stack.within(span) {
            let Some(expression) = self.expression(placed, bytes, span.start) else { continue };
            match entries.last_mut() {
                Some(last) if last.span.end == span.start && last.expression[..] == expression => {
                    last.span.end = span.end
                }
                _ => entries.push(ListEntry { span, expression: expression[..].into() }),
            }
        }
        entries
    }

    /// None for a slot that nothing can name at this address.
    fn expression(&self, Placed { place, addend }: Placed, bytes: u8, address: u64) -> Option<Vec<u8>> {
        let mut out = Vec::new();
        match place {
            Place::Register(register) if addend == 0 => {
                push_register(&mut out, dw::DW_OP_reg0, dw::DW_OP_regx, self.frame.abi.number(register));
                return Some(out);
            }
            Place::Register(register) => {
                push_register(&mut out, dw::DW_OP_breg0, dw::DW_OP_bregx, self.frame.abi.number(register));
                push_signed(&mut out, addend);
            }
            Place::Slot(slot) => {
                self.push_address(&mut out, slot, address)?;
                if addend == 0 {
                    return Some(out);
                }
                out.extend([dw::DW_OP_deref_size.0, bytes, dw::DW_OP_consts.0]);
                push_signed(&mut out, addend);
                out.push(dw::DW_OP_plus.0);
            }
        }
        out.push(STACK_VALUE);
        Some(out)
    }

    pub fn recipe(&self, Placed { place, addend }: Placed, bytes: u8, address: u64) -> Option<Recipe> {
        let (register, memory_offset) = match place {
            Place::Register(register) => (register, None),
            Place::Slot(slot) => self.through_register(slot, address).map(|(base, offset)| (base, Some(offset)))?,
        };
        Some(Recipe { register: self.frame.abi.name(register), memory_offset, addend, bytes })
    }

    fn push_address(&self, out: &mut Vec<u8>, slot: i32, address: u64) -> Option<()> {
        let (register, offset) = self.through_register(slot, address)?;
        // The CFA stays put while the stack pointer moves, so it needs fewer entries.
        if self.frame.base == FrameBase::At(Address { base: Base::Cfa, offset: 0 }) && !is_realigned(slot) {
            out.push(dw::DW_OP_fbreg.0);
            push_signed(out, slot.into());
        } else {
            push_register(out, dw::DW_OP_breg0, dw::DW_OP_bregx, self.frame.abi.number(register));
            push_signed(out, offset);
        }
        Some(())
    }

    /// A slot as an offset from the stack pointer or the frame pointer. None if it is no longer part of the stack.
    fn through_register(&self, slot: i32, address: u64) -> Option<(Register, i64)> {
        let StackFrame { abi, stack, .. } = self.frame;
        let pointers = stack.at(address).filter(|pointers| !pointers.is_beyond_stack(slot.into(), abi.red_zone))?;
        [abi.stack_pointer, abi.frame_pointer].into_iter().find_map(|register| {
            let base = pointers.cfa_offset_in(abi, register)?;
            (is_realigned(base) == is_realigned(slot)).then_some((register, i64::from(slot) - i64::from(base)))
        })
    }
}

fn is_realigned(offset: i32) -> bool {
    StackRegion::of(offset) == StackRegion::Realigned
}

/// The first 32 registers have an operation each, from `first` on. The others are operands of `general`.
fn push_register(
    out: &mut Vec<u8>,
    first: gimli::DwOp,
    general: gimli::DwOp,
    gimli::Register(number): gimli::Register,
) {
    if number < 32 {
        out.push(first.0 + number as u8);
    } else {
        out.push(general.0);
        out.extend(leb128::write::Leb128::unsigned(number.into()).bytes());
    }
}

fn push_signed(out: &mut Vec<u8>, number: i64) {
    out.extend(leb128::write::Leb128::signed(number).bytes());
}
