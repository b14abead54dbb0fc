//! The moves of AArch64 instructions. The decoder gives the underlying instruction and not its alias, so `mov` is
//! an `orr` or an `add` here, and `sxtw` is an `sbfm`.

use smallvec::smallvec;
use yaxpeax_arm::armv8::a64::{self, Opcode, Operand, SizeCode};

use super::{Move, Moves, Storage};
use crate::code::Register;
use crate::code::aarch64::{decode_one, registers, size};

pub fn moves(bytes: &[u8]) -> Option<Moves> {
    use Opcode::*;
    let raw = decode_one(bytes)?;
    match raw.opcode {
        LDR | LDRB | LDRH | LDRSB | LDRSH | LDRSW | LDUR | LDURB | LDURH | LDURSB | LDURSH | LDURSW | LDP | LDNP
        | LDPSW => loads_or_stores(&raw, true),
        STR | STRB | STRH | STUR | STURB | STURH | STP | STNP => loads_or_stores(&raw, false),
        _ => Some(smallvec![between_registers(&raw)?]),
    }
}

/// The register that an operand names whole and unshifted, and the operand's width. None for the zero register.
fn register_and_bits(operand: Operand) -> Option<(Register, u16)> {
    let bits = match operand {
        Operand::Register(code, _) | Operand::RegisterOrSP(code, _) => general_bits(code),
        Operand::RegShift(a64::ShiftStyle::LSL, 0, code, _) => general_bits(code),
        Operand::SIMDRegister(code, number) | Operand::SIMDRegisterElements(code, number, _) => {
            8 * size(Opcode::LDR, Operand::SIMDRegister(code, number))
        }
        _ => return None,
    };
    Some((registers(operand).iter().next()?, bits))
}

fn general_bits(code: SizeCode) -> u16 {
    match code {
        SizeCode::W => 32,
        SizeCode::X => 64,
    }
}

fn constant(operand: Operand) -> Option<i64> {
    match operand {
        Operand::Immediate(value) => Some(value.into()),
        Operand::Imm64(value) => Some(value.cast_signed()),
        Operand::ImmShift(value, shift) => Some(i64::from(value) << shift),
        _ => None,
    }
}

fn between_registers(raw: &a64::Instruction) -> Option<Move> {
    let [destination, first, second, third] = raw.operands;
    let (to, to_bits) = register_and_bits(destination)?;
    let source = |operand| Some(register_and_bits(operand)?.0);
    let copy = |from, bits| Some(Move::copy(Storage::Register(to), Storage::Register(source(from)?), bits));
    match raw.opcode {
        Opcode::ORR if matches!(first, Operand::Register(_, 31)) => copy(second, to_bits),
        Opcode::ORR if !to.is_general() && first == second => copy(first, to_bits),
        Opcode::FMOV => copy(first, to_bits.min(register_and_bits(first)?.1)),
        Opcode::ADD | Opcode::ADDS => Some(Move::add(to, source(first)?, constant(second)?, to_bits)),
        Opcode::SUB | Opcode::SUBS => Some(Move::add(to, source(first)?, -constant(second)?, to_bits)),
        // Compilers widen an unsigned byte or halfword with a mask.
        Opcode::AND => match constant(second)? {
            0xff => copy(first, 8),
            0xffff => copy(first, 16),
            0xffff_ffff => copy(first, 32),
            _ => None,
        },
        // A bit field that starts at bit 0 is a widening. The last operand is the field's highest bit.
        Opcode::UBFM | Opcode::SBFM if constant(second)? == 0 => copy(first, constant(third)? as u16 + 1),
        _ => None,
    }
}

fn loads_or_stores(raw: &a64::Instruction, is_load: bool) -> Option<Moves> {
    use Opcode::*;
    let count = if matches!(raw.opcode, LDP | LDNP | LDPSW | STP | STNP) { 2 } else { 1 };
    let (base, mut offset, write_back) = match raw.operands[count] {
        Operand::RegPreIndex(base, offset, false) => (base, offset, None),
        Operand::RegPreIndex(base, offset, true) => (base, offset, Some(offset)),
        Operand::RegPostIndex(base, amount) => (base, 0, Some(amount)),
        _ => return None,
    };
    let base = Register(base as u8 % 32);
    let mut moves = Moves::new();
    for &operand in &raw.operands[..count] {
        let bytes = size(raw.opcode, operand);
        let memory = Storage::Memory { base, offset };
        offset += i32::from(bytes);
        let Some((register, _)) = register_and_bits(operand) else { continue };
        let register = Storage::Register(register);
        let (to, from) = if is_load { (register, memory) } else { (memory, register) };
        moves.push(Move::copy(to, from, 8 * bytes));
    }
    if let Some(amount) = write_back {
        moves.push(Move::add(base, base, amount.into(), 64));
    }
    Some(moves)
}

#[cfg(test)]
mod tests {
    use super::*;

    const SP: Register = Register(31);

    fn x(number: u8) -> Storage {
        Storage::Register(Register(number))
    }

    fn v(number: u8) -> Storage {
        Storage::Register(Register::vector(number))
    }

    fn stack(offset: i32) -> Storage {
        Storage::Memory { base: SP, offset }
    }

    fn moves_of(word: u32) -> Vec<Move> {
        moves(&word.to_le_bytes()).unwrap_or_default().to_vec()
    }

    #[test]
    fn copies_and_widenings_are_found_under_their_aliases() {
        assert_eq!(moves_of(0xaa01_03e0), [Move::copy(x(0), x(1), 64)], "mov x0, x1");
        assert_eq!(moves_of(0x2a01_03e0), [Move::copy(x(0), x(1), 32)], "mov w0, w1");
        assert_eq!(moves_of(0x9100_03fd), [Move::copy(x(29), x(31), 64)], "mov x29, sp");
        assert_eq!(moves_of(0x9340_7c20), [Move::copy(x(0), x(1), 32)], "sxtw x0, w1");
        assert_eq!(moves_of(0x1300_1c20), [Move::copy(x(0), x(1), 8)], "sxtb w0, w1");
        assert_eq!(moves_of(0x5300_3c20), [Move::copy(x(0), x(1), 16)], "uxth w0, w1");
        assert_eq!(moves_of(0x1200_1c20), [Move::copy(x(0), x(1), 8)], "and w0, w1, #0xff");
        assert_eq!(moves_of(0x1e60_4020), [Move::copy(v(0), v(1), 64)], "fmov d0, d1");
        assert_eq!(moves_of(0x9e66_0020), [Move::copy(x(0), v(1), 64)], "fmov x0, d1");
        assert_eq!(moves_of(0x4ea1_1c20), [Move::copy(v(0), v(1), 128)], "mov v0.16b, v1.16b");
    }

    #[test]
    fn a_pair_moves_two_values_and_may_move_its_base() {
        let stores = [Move::copy(stack(-16), x(29), 64), Move::copy(stack(-8), x(30), 64)];
        assert_eq!(
            moves_of(0xa9bf_7bfd),
            [stores[0], stores[1], Move::add(SP, SP, -16, 64)],
            "stp x29, x30, [sp, #-16]!"
        );
        let loads = [Move::copy(x(29), stack(0), 64), Move::copy(x(30), stack(8), 64)];
        assert_eq!(moves_of(0xa8c1_7bfd), [loads[0], loads[1], Move::add(SP, SP, 16, 64)], "ldp x29, x30, [sp], #16");
        assert_eq!(moves_of(0xa900_03ff), [Move::copy(stack(8), x(0), 64)], "stp xzr, x0, [sp]");
    }

    #[test]
    fn a_load_or_store_has_the_size_of_its_memory() {
        assert_eq!(moves_of(0xb980_0fe0), [Move::copy(x(0), stack(12), 32)], "ldrsw x0, [sp, #12]");
        assert_eq!(moves_of(0x3940_07e0), [Move::copy(x(0), stack(1), 8)], "ldrb w0, [sp, #1]");
        assert_eq!(moves_of(0xfd00_07e0), [Move::copy(stack(8), v(0), 64)], "str d0, [sp, #8]");
    }

    #[test]
    fn a_register_plus_a_constant_has_the_width_of_its_destination() {
        assert_eq!(moves_of(0x1100_1020), [Move::add(Register(0), Register(1), 4, 32)], "add w0, w1, #4");
        assert_eq!(moves_of(0xd140_07ff), [Move::add(SP, SP, -4096, 64)], "sub sp, sp, #1, lsl #12");
    }

    #[test]
    fn anything_else_makes_a_new_value() {
        assert_eq!(moves_of(0xaa1f_03e0), [], "mov x0, xzr");
        assert_eq!(moves_of(0xaa01_07e0), [], "orr x0, xzr, x1, lsl #1");
        assert_eq!(moves_of(0x8b02_0020), [], "add x0, x1, x2");
        assert_eq!(moves_of(0xf100_041f), [], "cmp x0, #1");
        assert_eq!(moves_of(0xd341_fc20), [], "lsr x0, x1, #1");
        assert_eq!(moves_of(0xf862_6820), [], "ldr x0, [x1, x2]");
    }
}
