//! AArch64 instructions, decoded by yaxpeax, which gives operands but not what is done to them.
//!
//! The rule is that an instruction writes its first operand and reads the others. The exceptions are listed.

use yaxpeax_arch::{Decoder, U8Reader};
use yaxpeax_arm::armv8::a64::{self, InstDecoder, Opcode, Operand, SIMDSizeCode, ShiftStyle, SizeCode};

use super::instruction::{AddressArithmetic, MemoryAccess, TableLayout};
use super::{Flow, Instruction, Register, Registers};

const SP: Register = Register(31);
const LINK: Register = Register(30);
const NOP: [u8; 4] = 0xd503_201f_u32.to_le_bytes();

pub fn decode_one(word: &[u8]) -> Option<a64::Instruction> {
    InstDecoder::default().decode(&mut U8Reader::new(word)).ok()
}

pub fn text(bytes: &[u8]) -> String {
    decode_one(bytes).map(|raw| raw.to_string()).unwrap_or_default()
}

pub fn decode(bytes: &[u8], address: u64, mut visit: impl FnMut(Instruction)) {
    // It takes two instructions to form an address: `adrp` gives its page, and an `add` or a load gives the rest.
    // This is the page that `adrp` last put in each register, or zero.
    let mut pages = [0u64; 32];
    for (index, word) in bytes.chunks_exact(4).enumerate() {
        let mut instruction = Instruction::unknown(address.wrapping_add(4 * index as u64), 4);
        if word == NOP {
            instruction.flow = Flow::Nop;
        } else if let Some(raw) = decode_one(word) {
            instruction.flow = flow(&raw, instruction.address);
            add_effects(&mut instruction, &raw);
            instruction.reference = reference(&instruction, &raw, &mut pages).unwrap_or(0);
        }
        visit(instruction);
    }
}

/// The operand that is an offset from the instruction's own address, if there is one.
fn distance(raw: &a64::Instruction) -> Option<i64> {
    raw.operands.iter().find_map(|operand| match operand {
        Operand::PCOffset(distance) => Some(*distance),
        _ => None,
    })
}

fn flow(raw: &a64::Instruction, address: u64) -> Flow {
    use Opcode::*;
    let target = distance(raw).map(|distance| address.wrapping_add_signed(distance));
    match raw.opcode {
        B | BR | BRAA | BRAAZ | BRAB | BRABZ => Flow::Jump(target),
        BL | BLR | BLRAA | BLRAAZ | BLRAB | BLRABZ => Flow::Call(target),
        Bcc(_) | BCcc(_) | CBZ | CBNZ | TBZ | TBNZ => target.map_or(Flow::Unknown, Flow::Branch),
        RET | RETAA | RETAB | RETAASPPC | RETABSPPC | RETAASPPCR | RETABSPPCR | ERET | ERETAA | ERETAB => Flow::Return,
        UDF | BRK | HLT => Flow::Trap,
        Invalid => Flow::Unknown,
        _ => Flow::Next,
    }
}

fn reference(instruction: &Instruction, raw: &a64::Instruction, pages: &mut [u64; 32]) -> Option<u64> {
    let in_page = |base: Register, offset: i32| match pages[base.index()] {
        0 => None,
        page => page.checked_add_signed(offset.into()),
    };
    match (raw.opcode, instruction.address_arithmetic, instruction.accesses[0]) {
        (Opcode::ADRP, ..) => {
            let page = (instruction.address & !0xfff).wrapping_add_signed(distance(raw)?);
            let destination = instruction.writes.iter().next()?;
            pages[destination.index()] = page;
            None
        }
        (Opcode::ADR, ..) => Some(instruction.address.wrapping_add_signed(distance(raw)?)),
        (Opcode::ADD, AddressArithmetic::Add { to, from, amount }, _) => {
            let address = in_page(from, amount);
            pages[to.index()] = 0;
            address
        }
        (Opcode::LDR, _, Some(access)) if access.index.is_none() => in_page(access.base, access.offset),
        _ => None,
    }
}

/// The registers that an operand names. Number 31 is the zero register, unless the operand allows the stack pointer.
pub fn registers(operand: Operand) -> Registers {
    let general = |number: u16| if number < 31 { Register(number as u8).into() } else { Registers::NONE };
    let vectors = |first: u16, count: u8| (0..count).map(|n| Register::vector(first as u8 + n)).collect();
    match operand {
        Operand::Register(_, number) | Operand::RegShift(.., number) => general(number),
        Operand::RegisterPair(_, number) => general(number) | general(number + 1),
        Operand::RegisterOrSP(_, number) => Register(number as u8 % 32).into(),
        Operand::SIMDRegister(_, number)
        | Operand::SIMDRegisterElements(_, number, _)
        | Operand::SIMDRegisterElementsLane(_, number, ..)
        | Operand::SIMDRegisterElementsMultipleLane(_, number, ..) => vectors(number, 1),
        Operand::SIMDRegisterGroup(_, first, _, count) | Operand::SIMDRegisterGroupLane(first, _, count, _) => {
            vectors(first, count)
        }
        _ => Registers::NONE,
    }
}

/// The bytes that a load or store moves for this operand.
pub fn size(opcode: Opcode, operand: Operand) -> u16 {
    use Opcode::*;
    let vector = |size: SIMDSizeCode| match size {
        SIMDSizeCode::B => 1,
        SIMDSizeCode::H => 2,
        SIMDSizeCode::S => 4,
        SIMDSizeCode::D => 8,
        SIMDSizeCode::Q => 16,
    };
    match (opcode, operand) {
        (LDRB | LDRSB | LDURB | LDURSB | STRB | STURB, Operand::Register(..)) => 1,
        (LDRH | LDRSH | LDURH | LDURSH | STRH | STURH, Operand::Register(..)) => 2,
        (LDRSW | LDURSW | LDPSW, Operand::Register(..)) | (_, Operand::Register(SizeCode::W, _)) => 4,
        (_, Operand::Register(SizeCode::X, _)) => 8,
        (_, Operand::SIMDRegister(size, _)) => vector(size),
        (_, Operand::SIMDRegisterGroup(size, _, _, count)) => vector(size) * u16::from(count),
        (_, Operand::SIMDRegisterGroupLane(_, size, count, _)) => vector(size) * u16::from(count),
        _ => 0,
    }
}

fn add_effects(instruction: &mut Instruction, raw: &a64::Instruction) {
    use Opcode::*;
    let [first, second, third, fourth] = raw.operands.map(registers);
    let all = first | second | third | fourth;
    for operand in raw.operands {
        let is_address = add_access(instruction, raw, operand, all);
        if is_address {
            return;
        }
    }
    (instruction.writes, instruction.reads) = match raw.opcode {
        BL | BLR | BLRAA | BLRAAZ | BLRAB | BLRABZ => (LINK.into(), all),
        // A system call reads x0 to x8, and answers in x0.
        SVC => (Register(0).into(), Registers::of(0x1ff, 0)),
        _ if instruction.flow != Flow::Next => (Registers::NONE, all),
        CCMN | CCMP | FCMP | FCMPE | FCCMP | FCCMPE | MSR | SYS(_) | SETF8 | SETF16 | RMIF => (Registers::NONE, all),
        MOVK | BFM => (first, all),
        _ => (first, second | third | fourth),
    };
    instruction.address_arithmetic = address_arithmetic(raw).unwrap_or_default();
}

/// If the operand is an address, records the load or store and returns true. `values` are the registers that the
/// other operands name.
fn add_access(instruction: &mut Instruction, raw: &a64::Instruction, operand: Operand, values: Registers) -> bool {
    use Opcode::*;
    let register = |number: u16| Register(number as u8 % 32);
    let (base, offset, index, write_back) = match operand {
        Operand::RegPreIndex(base, offset, writes_back) => (base, offset, None, writes_back.then_some(offset)),
        Operand::RegPostIndex(base, amount) => (base, 0, None, Some(amount)),
        // Register 31 is the zero register here, which adds nothing.
        Operand::RegRegOffset(base, 31, ..) => (base, 0, None, None),
        Operand::RegRegOffset(base, index, ..) => (base, 0, Some(register(index)), None),
        Operand::RegPostIndexReg(base, amount) => {
            instruction.reads = registers(Operand::Register(SizeCode::X, amount)) | register(base);
            instruction.writes = register(base).into();
            (base, 0, None, None)
        }
        _ => return false,
    };
    let base = register(base);
    let moved = raw.operands.iter().map(|&operand| size(raw.opcode, operand)).sum();
    let (loads, stores, size) = match raw.opcode {
        PRFM | PRFUM => return true,
        LDR | LDRB | LDRH | LDRSB | LDRSH | LDRSW | LDP | LDPSW | LDNP | LD1 | LD2 | LD3 | LD4 | LDUR | LDURB
        | LDURH | LDURSB | LDURSH | LDURSW => (true, false, moved),
        STR | STRB | STRH | STRW | STUR | STURB | STURH | STP | STNP | ST1 | ST2 | ST3 | ST4 => (false, true, moved),
        STLR | STLRB | STLRH | STLUR | STLURB | STLURH => (false, true, 0),
        LDAR | LDARB | LDARH | LDAPR | LDAPRB | LDAPRH | LDXR | LDXRB | LDXRH | LDAXR | LDAXRB | LDAXRH | LD1R => {
            (true, false, 0)
        }
        // What remains are exchanges and exclusive stores. To be safe, they count as loading and storing every
        // operand.
        _ => (true, true, 0),
    };
    instruction.accesses[0] = Some(MemoryAccess { base, offset, index, size, loads, stores });
    if loads {
        instruction.writes |= values;
    }
    if stores {
        instruction.reads |= values;
    }
    if let Some(amount) = write_back {
        instruction.writes |= base;
        instruction.address_arithmetic = AddressArithmetic::Add { to: base, from: base, amount };
    }
    true
}

fn address_arithmetic(raw: &a64::Instruction) -> Option<AddressArithmetic> {
    let whole = |operand| match operand {
        Operand::Register(SizeCode::X, _)
        | Operand::RegisterOrSP(SizeCode::X, _)
        | Operand::RegShift(_, 0, SizeCode::X, _) => registers(operand).iter().next(),
        _ => None,
    };
    let [to, from, last, _] = raw.operands;
    let to = whole(to)?;
    let amount = match last {
        Operand::Immediate(value) => i32::try_from(value).ok(),
        Operand::ImmShift(value, shift) => i32::from(value).checked_shl(shift.into()),
        _ => None,
    };
    Some(match raw.opcode {
        Opcode::ADD => AddressArithmetic::Add { to, from: whole(from)?, amount: amount? },
        Opcode::SUB => AddressArithmetic::Add { to, from: whole(from)?, amount: amount?.checked_neg()? },
        Opcode::ORR if registers(from).is_empty() => AddressArithmetic::Add { to, from: whole(last)?, amount: 0 },
        Opcode::AND if to == SP => AddressArithmetic::Align,
        _ => return None,
    })
}

/// How the code before a computed jump turns a table's entry into a target. `bytes` ends at the jump.
pub fn table_layout(bytes: &[u8], address: u64) -> Option<TableLayout> {
    let (mut base, mut entry, mut scaling) = (None, None, None);
    // The search goes backwards, so the instruction of each kind that is nearest to the jump wins.
    for (index, word) in bytes.chunks_exact(4).enumerate().rev() {
        let Some(raw) = decode_one(word) else { continue };
        match (raw.opcode, raw.operands) {
            (Opcode::ADR, _) if base.is_none() => {
                let own_address = address.wrapping_add(4 * index as u64);
                base = Some(own_address.wrapping_add_signed(distance(&raw)?));
            }
            (Opcode::ADD, [_, _, Operand::RegShift(style, shift, ..), _]) if scaling.is_none() => {
                scaling = Some((matches!(style, ShiftStyle::SXTB | ShiftStyle::SXTH | ShiftStyle::SXTW), shift));
            }
            (opcode, [value, Operand::RegRegOffset(..), ..]) if entry.is_none() => {
                entry = Some((size(opcode, value), opcode == Opcode::LDRSW));
            }
            _ => {}
        }
    }
    let ((size, loads_signed), (adds_signed, shift)) = (entry?, scaling?);
    Some(TableLayout::Distances { base, size: size.into(), is_signed: loads_signed || adds_signed, shift })
}
