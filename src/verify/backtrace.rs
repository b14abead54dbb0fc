//! The frames of a stopped program, and the values that gdb finds in them.
//!
//! Like gdb, this takes a register that a callee has not saved to be unchanged, so a caller's frame can show junk.

use std::cell::RefCell;

use gimli::{CfaRule, RegisterRule, constants as dw};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::binary::Binary;
use super::calls::Calls;
use super::function::{Function, Local};
use super::run::{STACK_POINTER, Stopped};
use crate::dwarf::call_site::{self, CallSite};
use crate::dwarf::evaluate::{self, BaseType, Failure, Found, Piece, Pieces, Request, Target};
use crate::dwarf::{Entry, EntryId, Scalar, Unit, Value};
use crate::model::Span;

const RETURN_ADDRESS: gimli::Register = gimli::X86_64::RA;
const FIRST_VECTOR: u16 = gimli::X86_64::XMM0.0;

pub struct Frame<'b, 'p> {
    /// In the file. For a caller this is the last byte of its call.
    pub address: u64,
    pub function: Option<&'b Function<'p>>,
    registers: [Option<u64>; 16],
    /// The canonical frame address.
    cfa: Option<u64>,
}

pub struct Backtrace<'a, 'b, 'p> {
    calls: &'a Calls<'b, 'p>,
    process: &'a dyn Stopped,
    /// Innermost first. They end at `main`, or at the first that is not in the program's own file.
    pub frames: Vec<Frame<'b, 'p>>,
    /// By frame. An argument can be made of several of its caller's, and so on up, which would take exponential time.
    arguments: RefCell<FxHashMap<(usize, Argument), Option<u128>>>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Argument {
    InRegister(u16),
    /// A parameter that the compiler has removed, by its entry.
    Removed(EntryId),
}

impl Argument {
    fn is_given_by(self, entry: &Entry<'_>) -> bool {
        match (self, entry.get(dw::DW_AT_location)) {
            (Self::InRegister(number), Some(Value::Block(location))) => {
                let operation = gimli::Operation::parse(&mut entry.unit.slice(location), entry.unit.data.encoding);
                matches!(operation, Ok(gimli::Operation::Register { register }) if register.0 == number)
            }
            (Self::InRegister(_), _) => false,
            (Self::Removed(id), _) => {
                let parameter = call_site::PARAMETER.into_iter().find_map(|name| entry.get(name));
                entry.unit.id == id.unit && parameter == Some(Value::UnitReference(id.offset.into()))
            }
        }
    }
}

/// A value's scalars, in order, as they lie in its bits. One that is of another variant is `Unavailable`.
pub type Reading = SmallVec<[Result<u128, Failure>; 4]>;

impl<'a, 'b, 'p> Backtrace<'a, 'b, 'p> {
    pub fn new(binary: &'b Binary<'p>, calls: &'a Calls<'b, 'p>, process: &'a dyn Stopped, most_frames: usize) -> Self {
        let mut frames = Vec::new();
        let mut next = Some((process.address(), process.registers().map(Some)));
        while let Some((address, registers)) = next.take() {
            let function = binary.function_at(address).and_then(|id| binary.function(id));
            let row = binary.unwind_row(address);
            let cfa = row.as_ref().and_then(|row| match *row.cfa() {
                CfaRule::RegisterAndOffset { register, offset } => {
                    Some((*registers.get(usize::from(register.0))?)?.wrapping_add_signed(offset))
                }
                CfaRule::Expression(_) => None,
            });
            frames.push(Frame { address, function, registers, cfa });
            let has_caller = frames.len() < most_frames && !function.is_some_and(|function| function.is_main);
            let Some((row, cfa)) = row.zip(cfa).filter(|_| has_caller) else { break };
            let (mut callers, mut return_address) = (registers, None);
            callers[STACK_POINTER] = Some(cfa);
            for (register, rule) in row.registers() {
                let slot = if *register == RETURN_ADDRESS {
                    Some(&mut return_address)
                } else {
                    callers.get_mut(usize::from(register.0))
                };
                let Some(slot) = slot else { continue };
                *slot = match *rule {
                    RegisterRule::SameValue => *slot,
                    RegisterRule::Offset(offset) => {
                        process.read(cfa.wrapping_add_signed(offset), 8).map(|it| it as u64)
                    }
                    RegisterRule::Register(other) => registers.get(usize::from(other.0)).copied().flatten(),
                    _ => None,
                };
            }
            let call = return_address.map(|address| address.wrapping_sub(process.bias()).wrapping_sub(1));
            next = call.filter(|&call| binary.machine.text.is_code(call)).map(|call| (call, callers));
        }
        Self { calls, process, frames, arguments: RefCell::default() }
    }

    /// What a debugger shows of a local of this frame's function.
    pub fn read(&self, frame: usize, local: &Local<'p>) -> Reading {
        let stretch = local.stretch_at(self.frames[frame].address);
        let Some((holder, stretch)) = local.variable.location.zip(stretch) else {
            return local.scalars.iter().map(|_| Err(Failure::Unavailable)).collect();
        };
        let view = View { backtrace: self, frame, unit: holder.unit, is_for_base: false };
        let constant = || {
            let value_bits = match holder.get(dw::DW_AT_const_value) {
                Some(Value::Block(bytes)) => 8 * bytes.len() as u32,
                _ => u64::BITS,
            };
            let found = Found::Value(holder.constant().ok_or(Failure::Unsupported)?);
            Ok(Pieces::from_iter([Piece { bits: None, found, value_bits }]))
        };
        let pieces = if stretch.expression.is_empty() { constant() } else { view.locate(stretch.expression) };
        read_scalars(&local.scalars, |bits| read_bits(pieces.as_ref().map_err(|&failure| failure)?, bits, self.process))
    }

    /// The call that this frame's caller is making, and where it went.
    fn call_of(&self, frame: usize) -> Option<(&'b CallSite<'p>, u64)> {
        let caller = self.frames.get(frame + 1)?;
        let site = caller.function?.call_returning_to(caller.address + 1)?;
        let Some(expression) = site.computed_target() else { return Some((site, self.calls.fixed_target(site)?)) };
        let view = View { backtrace: self, frame: frame + 1, unit: site.entry.unit, is_for_base: false };
        Some((site, (view.number(expression).ok()? as u64).wrapping_sub(self.process.bias())))
    }

    /// The function that this frame's caller called, if that left by a tail call.
    pub fn vanished_caller(&self, frame: usize) -> Option<u64> {
        let start = self.frames[frame].function?.start;
        Some(self.call_of(frame)?.1).filter(|&target| target != start)
    }

    fn argument(&self, frame: usize, argument: Argument) -> Option<u128> {
        if let Some(&known) = self.arguments.borrow().get(&(frame, argument)) {
            return known;
        }
        let value = self.work_out(frame, argument);
        self.arguments.borrow_mut().insert((frame, argument), value);
        value
    }

    fn work_out(&self, frame: usize, argument: Argument) -> Option<u128> {
        let ((site, target), start) = (self.call_of(frame)?, self.frames[frame].function?.start);
        let expression = site
            .argument(|entry| argument.is_given_by(entry))
            .filter(|_| target == start && !self.calls.may_reenter(start))?;
        View { backtrace: self, frame: frame + 1, unit: site.entry.unit, is_for_base: false }.number(expression).ok()
    }
}

pub fn read_scalars(scalars: &[Scalar], read: impl Fn(Span) -> Result<u128, Failure>) -> Reading {
    let mut reading = Reading::new();
    for scalar in scalars {
        let is_present = scalar.guard.is_none_or(|guard| {
            reading[guard.selector].is_ok_and(|raw| scalars[guard.selector].meaning(raw) == guard.case as u128)
        });
        reading.push(if is_present { read(scalar.bits) } else { Err(Failure::Unavailable) });
    }
    reading
}

/// At most 128 bits of the value at this address.
pub fn read_memory(process: &dyn Stopped, address: u64, bits: Span) -> Result<u128, Failure> {
    let (first, skipped) = (address.wrapping_add(bits.start / 8), bits.start % 8);
    let bytes = process.read(first, (skipped + bits.length()).div_ceil(8) as u32).ok_or(Failure::Unreadable)?;
    Ok(bytes >> skipped & u128::MAX >> (128 - bits.length()))
}

fn read_bits(pieces: &[Piece], wanted: Span, process: &dyn Stopped) -> Result<u128, Failure> {
    let (mut value, mut start) = (0, 0);
    for piece in pieces {
        let own = Span::sized(start, piece.bits.unwrap_or(u64::MAX));
        let shared = own.clipped_to(wanted);
        start = own.end;
        if shared.is_empty() {
            continue;
        }
        let within = Span::sized(shared.start - own.start, shared.length());
        let part = match piece.found {
            Found::Memory(address) => read_memory(process, address, within)?,
            Found::Value(value) if within.end <= piece.value_bits.into() => {
                value >> within.start & u128::MAX >> (128 - within.length())
            }
            _ => return Err(Failure::Unavailable),
        };
        value |= part << (shared.start - wanted.start);
    }
    if start < wanted.end { Err(Failure::Unavailable) } else { Ok(value) }
}

/// One frame, as the expressions of one unit see it.
#[derive(Clone, Copy)]
struct View<'v, 'a, 'b, 'p> {
    backtrace: &'v Backtrace<'a, 'b, 'p>,
    frame: usize,
    unit: &'p Unit<'p>,
    /// Set while the frame base is worked out, which cannot depend on itself.
    is_for_base: bool,
}

impl View<'_, '_, '_, '_> {
    fn locate(&self, expression: &[u8]) -> Result<Pieces, Failure> {
        evaluate::locate(expression, self.unit.data.encoding, self)
    }

    /// The value of an expression that is no location.
    fn number(&self, expression: &[u8]) -> Result<u128, Failure> {
        // One that ends in a float is no address, and needs to be told that it is a value.
        let as_value = || self.locate(&[expression, &[dw::DW_OP_stack_value.0]].concat());
        match self.locate(expression).or_else(|_| as_value())?[0].found {
            Found::Value(value) => Ok(value),
            Found::Memory(address) => Ok(address.into()),
            Found::Nowhere => Err(Failure::Unavailable),
        }
    }
}

impl Target for View<'_, '_, '_, '_> {
    fn register(&self, number: u16) -> Option<u128> {
        let (process, frame) = (self.backtrace.process, &self.backtrace.frames[self.frame]);
        match number.checked_sub(FIRST_VECTOR) {
            Some(vector) => process.vector_register(vector.into()),
            None => (*frame.registers.get(usize::from(number))?).map(u128::from),
        }
    }

    fn register_bits(&self, number: u16) -> u32 {
        if number < FIRST_VECTOR { u64::BITS } else { u128::BITS }
    }

    fn memory(&self, address: u64, bytes: u32) -> Option<u128> {
        self.backtrace.process.read(address, bytes)
    }

    fn base_type(&self, offset: usize) -> Option<BaseType> {
        let entry = Entry::at(self.unit, offset.try_into().ok()?)?;
        let encoding = gimli::DwAte(entry.number(dw::DW_AT_encoding)?.try_into().ok()?);
        Some(BaseType { bits: u32::try_from(entry.number(dw::DW_AT_byte_size)?).ok()?.checked_mul(8)?, encoding })
    }

    fn register_at_entry(&self, number: u16) -> Option<u128> {
        self.backtrace.argument(self.frame, Argument::InRegister(number))
    }

    fn supply(&self, request: Request) -> Result<u64, Failure> {
        let frame = &self.backtrace.frames[self.frame];
        match request {
            Request::FrameBase => {
                let base = frame.function.and_then(|it| it.frame_base(frame.address)).filter(|_| !self.is_for_base);
                Ok(Self { is_for_base: true, ..*self }.number(base.ok_or(Failure::Unreadable)?)? as u64)
            }
            Request::CallFrameAddress => frame.cfa.ok_or(Failure::Unsupported),
            Request::Relocated(address) => Ok(address.wrapping_add(self.backtrace.process.bias())),
            Request::Indexed(index) => {
                self.unit.indexed_address(gimli::DebugAddrIndex(index)).map_err(|_| Failure::Unreadable)
            }
            Request::Argument(offset) => {
                let parameter = Argument::Removed(EntryId { unit: self.unit.id, offset: offset as u32 });
                Ok(self.backtrace.argument(self.frame, parameter).ok_or(Failure::Unavailable)? as u64)
            }
        }
    }
}
