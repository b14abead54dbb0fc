//! The frames of a stopped program, and the values that gdb finds in them.
//!
//! Like gdb, this assumes that a register which a callee has not saved is unchanged. So a caller's frame can show
//! junk here, just as it does in gdb.

use std::cell::RefCell;

use gimli::{CfaRule, RegisterRule, constants as dw};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::code_file::UnwindRow;
use super::executable::Executable;
use super::function::{Function, Local};
use super::run::{Address, GENERAL_REGISTERS, ModuleId, StoppedProcess};
use super::tail_calls::TailCalls;
use crate::code::Abi;
use crate::dwarf::call_site::{Argument, CallSite};
use crate::dwarf::evaluate::{self, BaseType, Failure, Found, Piece, Pieces, Request, Target};
use crate::dwarf::{Entry, EntryId, Scalar, Unit, Value};
use crate::model::Span;

const RETURN_ADDRESS: gimli::Register = gimli::X86_64::RA;

/// The values that registers have in one frame.
#[derive(Clone)]
struct FrameRegisters {
    /// By their DWARF numbers, with None for one whose value cannot be recovered.
    general: [Option<u64>; GENERAL_REGISTERS],
    /// The vector registers that callees have saved on the stack, each as its index and the address of its slot. If
    /// several callees have saved one, the last entry counts. A register that is not listed is read from the processor.
    saved_vectors: SmallVec<[(usize, u64); 1]>,
}

pub struct Frame<'b, 'p> {
    /// The executable or shared library that has the frame's code. None if it is not one of those that we watch, which
    /// `modules.rs` chooses.
    pub module: Option<ModuleId>,
    /// The address in the file. For a caller, this is the last byte of its call.
    pub address: u64,
    /// None if the code has no debug info, or is not watched.
    pub function: Option<&'b Function<'p>>,
    load_bias: u64,
    registers: FrameRegisters,
    /// The canonical frame address.
    cfa: Option<u64>,
}

pub struct Backtrace<'a, 'b, 'p> {
    executable: &'b Executable<'p>,
    pub tail_calls: &'a TailCalls<'b, 'p>,
    process: &'a dyn StoppedProcess,
    /// Innermost first. They end at `main`, or where call frame information does.
    pub frames: Vec<Frame<'b, 'p>>,
    /// The arguments that each frame was called with. One argument can be computed from several of the caller's own,
    /// and so on up the stack, which would take exponential time without this cache.
    arguments: RefCell<FxHashMap<(usize, Argument), Option<u128>>>,
}

/// The raw bits of each of a variable's scalars, which are the numbers and pointers that it consists of. A scalar that
/// belongs to an inactive variant of an enum is `Unavailable`.
pub type ScalarValues = SmallVec<[Result<u128, Failure>; 4]>;

impl<'a, 'b, 'p> Backtrace<'a, 'b, 'p> {
    pub fn new(
        executable: &'b Executable<'p>,
        tail_calls: &'a TailCalls<'b, 'p>,
        process: &'a dyn StoppedProcess,
        max_frames: usize,
    ) -> Self {
        let mut frames = Vec::new();
        let mut registers =
            FrameRegisters { general: process.general_registers().map(Some), saved_vectors: SmallVec::new() };
        let mut pc = process.address().offset.wrapping_add(process.load_bias());
        while let Some(mapping) = process.mapping_at(pc) {
            let (module, load_bias) = (mapping.module, mapping.load_bias);
            let address = pc.wrapping_sub(load_bias);
            let function = module.and_then(|module| executable.function_at(module.at(address)));
            let unwinder = match module {
                Some(module) => Some(&executable.binary(module).unwinder),
                None => mapping.file.unwinder(),
            };
            let row = unwinder.and_then(|unwinder| unwinder.row_at(address));
            let cfa = row.as_ref().and_then(|row| find_cfa(row, &registers));
            frames.push(Frame { module, address, function, load_bias, registers: registers.clone(), cfa });
            if frames.len() >= max_frames || function.is_some_and(|function| function.is_main) {
                break;
            }
            let (Some(row), Some(cfa)) = (row, cfa) else { break };
            let Some((return_address, in_caller)) = unwind(abi(executable), process, &row, cfa, &registers) else {
                break;
            };
            // A caller is looked up inside its call, since the return address may belong to another line or scope.
            pc = return_address.wrapping_sub(1);
            registers = in_caller;
        }
        Self { executable, tail_calls, process, frames, arguments: RefCell::default() }
    }

    /// For evaluating the expressions of this unit in the frame with this index.
    fn context(&self, frame: usize, unit: &'p Unit<'p>) -> FrameContext<'_, 'a, 'b, 'p> {
        FrameContext { backtrace: self, frame, unit, is_for_base: false }
    }

    /// What a debugger shows for a local of this frame's function.
    pub fn read(&self, frame: usize, local: &Local<'p>) -> ScalarValues {
        let range = local.location_at(self.frames[frame].address);
        let (Some(holder), Some(range)) = (local.variable.location, range) else {
            return local.scalars.iter().map(|_| Err(Failure::Unavailable)).collect();
        };
        let pieces = if range.expression.is_empty() {
            constant_as_pieces(holder)
        } else {
            self.context(frame, holder.unit).locate(range.expression)
        };
        read_scalars(&local.scalars, |bits| match &pieces {
            Ok(pieces) => read_bits(pieces, bits, self.process),
            Err(failure) => Err(*failure),
        })
    }

    /// The call site at which this frame's caller is waiting, and the address of the function that it called.
    fn call_of(&self, frame: usize) -> Option<(CallSite<'p>, Address)> {
        let caller = self.frames.get(frame + 1)?;
        let site = caller.function?.call_returning_to(caller.address + 1)?;
        let target = match site.computed_target() {
            Some(expression) => {
                let in_process = self.context(frame + 1, site.entry.unit).number(expression).ok()? as u64;
                let mapping = self.process.mapping_at(in_process)?;
                mapping.module?.at(in_process.wrapping_sub(mapping.load_bias))
            }
            None => self.tail_calls.direct_target(caller.module?, &site)?,
        };
        Some((site, target))
    }

    /// The function that the caller really called, if that is not this frame's own. It has since left the stack by a
    /// tail call.
    pub fn tail_caller(&self, frame: usize) -> Option<Address> {
        let start = self.frames[frame].function?.start_address();
        let (_, target) = self.call_of(frame)?;
        if target == start { None } else { Some(target) }
    }

    /// The value that an argument had when this frame's function was entered.
    fn argument(&self, frame: usize, argument: Argument) -> Option<u128> {
        if let Some(&known) = self.arguments.borrow().get(&(frame, argument)) {
            return known;
        }
        let value = self.evaluate_argument(frame, argument);
        self.arguments.borrow_mut().insert((frame, argument), value);
        value
    }

    fn evaluate_argument(&self, frame: usize, wanted: Argument) -> Option<u128> {
        let (site, target) = self.call_of(frame)?;
        let start = self.frames[frame].function?.start_address();
        // After a tail call, the caller's call site no longer describes the arguments of this frame.
        if target != start || self.tail_calls.may_reenter(start) {
            return None;
        }
        let mut found = None;
        let keep_wanted = |argument, expression| {
            if argument == wanted {
                found.get_or_insert(expression);
            }
        };
        let program = self.executable.binary(self.frames[frame + 1].module?).program;
        site.each_argument(program, keep_wanted).ok()?;
        self.context(frame + 1, site.entry.unit).number(found?).ok()
    }
}

fn abi<'p>(executable: &Executable<'p>) -> &'p Abi {
    &executable.binary(ModuleId::PROGRAM).machine.abi
}

fn general_register(registers: &FrameRegisters, number: gimli::Register) -> Option<u64> {
    *registers.general.get(usize::from(number.0))?
}

fn find_cfa(row: &UnwindRow, registers: &FrameRegisters) -> Option<u64> {
    let CfaRule::RegisterAndOffset { register, offset } = row.cfa else { return None };
    Some(general_register(registers, register)?.wrapping_add_signed(offset))
}

/// The return address and the caller's registers, by the rules of call frame information.
fn unwind(
    abi: &Abi,
    process: &dyn StoppedProcess,
    row: &UnwindRow,
    cfa: u64,
    in_callee: &FrameRegisters,
) -> Option<(u64, FrameRegisters)> {
    let (mut in_caller, mut return_address) = (in_callee.clone(), None);
    in_caller.general[abi.stack_pointer.index()] = Some(cfa);
    for (register, rule) in &row.registers {
        if let (Some(saved), &RegisterRule::Offset(offset)) = (abi.register(*register), rule)
            && !saved.is_general()
        {
            in_caller.saved_vectors.push((saved.index(), cfa.wrapping_add_signed(offset)));
            continue;
        }
        let value = match *rule {
            RegisterRule::SameValue => continue,
            RegisterRule::Offset(offset) => process.read(cfa.wrapping_add_signed(offset), 8).map(|word| word as u64),
            RegisterRule::Register(other) => general_register(in_callee, other),
            _ => None,
        };
        if *register == RETURN_ADDRESS {
            return_address = value;
        } else if let Some(slot) = in_caller.general.get_mut(usize::from(register.0)) {
            *slot = value;
        }
    }
    Some((return_address?, in_caller))
}

/// The entry's `DW_AT_const_value`, in the form that evaluating a location gives.
fn constant_as_pieces(holder: Entry<'_>) -> Result<Pieces, Failure> {
    let value_bits = match holder.get(dw::DW_AT_const_value) {
        Some(Value::Block(bytes)) => 8 * bytes.len() as u32,
        _ => u64::BITS,
    };
    let found = Found::Value(holder.constant().ok_or(Failure::Unsupported)?);
    Ok(Pieces::from_iter([Piece { bits: None, found, value_bits }]))
}

/// The low `bits` bits of a value, of which there must be 1 to 128.
fn low_bits(value: u128, bits: u64) -> u128 {
    value & (u128::MAX >> (128 - bits))
}

/// Calls `read` for the bits of each scalar. A field of an enum's variant is read only if the discriminant, which comes
/// earlier in the list, selects that variant.
pub fn read_scalars(scalars: &[Scalar], read: impl Fn(Span) -> Result<u128, Failure>) -> ScalarValues {
    let mut values = ScalarValues::new();
    for scalar in scalars {
        let is_present = scalar.variant.is_none_or(|variant| {
            let discriminant = &scalars[variant.discriminant];
            values[variant.discriminant].is_ok_and(|raw| discriminant.canonical(raw) == variant.index as u128)
        });
        values.push(if is_present { read(scalar.bits) } else { Err(Failure::Unavailable) });
    }
    values
}

/// At most 128 bits of the value at this address.
pub fn read_memory(process: &dyn StoppedProcess, address: u64, bits: Span) -> Result<u128, Failure> {
    let (first_byte, skipped_bits) = (address.wrapping_add(bits.start / 8), bits.start % 8);
    let byte_count = (skipped_bits + bits.length()).div_ceil(8) as u32;
    let bytes = process.read(first_byte, byte_count).ok_or(Failure::Unreadable)?;
    Ok(low_bits(bytes >> skipped_bits, bits.length()))
}

/// Puts the wanted bits of a variable together from the pieces of its location.
fn read_bits(pieces: &[Piece], wanted: Span, process: &dyn StoppedProcess) -> Result<u128, Failure> {
    let mut value = 0;
    let mut next_bit = 0;
    for piece in pieces {
        // A piece without a size stands for the whole variable.
        let piece_bits = Span::sized(next_bit, piece.bits.unwrap_or(u64::MAX));
        next_bit = piece_bits.end;
        let overlap = piece_bits.clipped_to(wanted);
        if overlap.is_empty() {
            continue;
        }
        let within_piece = Span::sized(overlap.start - piece_bits.start, overlap.length());
        let part = match piece.found {
            Found::Memory(address) => read_memory(process, address, within_piece)?,
            Found::Value(value) if within_piece.end <= piece.value_bits.into() => {
                low_bits(value >> within_piece.start, within_piece.length())
            }
            _ => return Err(Failure::Unavailable),
        };
        value |= part << (overlap.start - wanted.start);
    }
    if next_bit < wanted.end { Err(Failure::Unavailable) } else { Ok(value) }
}

/// The context in which the expressions of one unit are evaluated for one frame.
#[derive(Clone, Copy)]
struct FrameContext<'v, 'a, 'b, 'p> {
    backtrace: &'v Backtrace<'a, 'b, 'p>,
    frame: usize,
    unit: &'p Unit<'p>,
    /// Set while the frame base itself is evaluated, so that an expression for it cannot recurse.
    is_for_base: bool,
}

impl FrameContext<'_, '_, '_, '_> {
    fn locate(&self, expression: &[u8]) -> Result<Pieces, Failure> {
        evaluate::locate(expression, self.unit.data.encoding, self)
    }

    /// The value of an expression that computes a number, as opposed to a location.
    fn number(&self, expression: &[u8]) -> Result<u128, Failure> {
        // An expression that leaves a float cannot be read as an address, so it is tried again as a value.
        let as_value = || self.locate(&[expression, &[dw::DW_OP_stack_value.0]].concat());
        let pieces = self.locate(expression).or_else(|_| as_value())?;
        match pieces[0].found {
            Found::Value(value) => Ok(value),
            Found::Memory(address) => Ok(address.into()),
            Found::Nowhere => Err(Failure::Unavailable),
        }
    }
}

impl Target for FrameContext<'_, '_, '_, '_> {
    fn register(&self, number: u16) -> Option<u128> {
        let register = abi(self.backtrace.executable).register(gimli::Register(number))?;
        let registers = &self.backtrace.frames[self.frame].registers;
        if register.is_general() {
            return registers.general[register.index()].map(u128::from);
        }
        match registers.saved_vectors.iter().rfind(|&&(index, _)| index == register.index()) {
            Some(&(_, slot)) => self.backtrace.process.read(slot, 16),
            None => self.backtrace.process.vector_register(register.index()),
        }
    }

    fn register_bits(&self, number: u16) -> u32 {
        let register = abi(self.backtrace.executable).register(gimli::Register(number));
        if register.is_some_and(|register| register.is_general()) { u64::BITS } else { u128::BITS }
    }

    fn memory(&self, address: u64, bytes: u32) -> Option<u128> {
        self.backtrace.process.read(address, bytes)
    }

    fn base_type(&self, offset: usize) -> Option<BaseType> {
        let entry = Entry::at(self.unit, offset.try_into().ok()?)?;
        let encoding = gimli::DwAte(entry.number(dw::DW_AT_encoding)?.try_into().ok()?);
        let bytes = u32::try_from(entry.number(dw::DW_AT_byte_size)?).ok()?;
        Some(BaseType { bits: bytes.checked_mul(8)?, encoding })
    }

    fn register_at_entry(&self, number: u16) -> Option<u128> {
        self.backtrace.argument(self.frame, Argument::Register(gimli::Register(number)))
    }

    fn supply(&self, request: Request) -> Result<u64, Failure> {
        let frame = &self.backtrace.frames[self.frame];
        match request {
            Request::FrameBase => {
                if self.is_for_base {
                    return Err(Failure::Unreadable);
                }
                let function = frame.function.ok_or(Failure::Unreadable)?;
                let expression = function.frame_base(frame.address).ok_or(Failure::Unreadable)?;
                Ok(Self { is_for_base: true, ..*self }.number(expression)? as u64)
            }
            Request::CallFrameAddress => frame.cfa.ok_or(Failure::Unsupported),
            Request::Relocated(address) => Ok(address.wrapping_add(frame.load_bias)),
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
