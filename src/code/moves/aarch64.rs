//! The moves of AArch64 instructions. The decoder gives the underlying instruction and not its alias, so `mov` is
//! an `orr` or an `add` here, and `sxtw` is an `sbfm`.

use smallvec::smallvec;
use yaxpeax_arm::armv8::a64::{self, Opcode, Operand, SizeCode};

use super::{Move, Moves, Storage, UpperBits};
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
        Opcode::UBFM if constant(second)? == 0 => copy(first, constant(third)? as u16 + 1),
        Opcode::SBFM if constant(second)? == 0 => {
            let upper_bits = UpperBits::SignExtended { to_bits };
            Some(Move { upper_bits, ..copy(first, constant(third)? as u16 + 1)? })
        }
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
    let is_signed = matches!(raw.opcode, LDRSB | LDRSH | LDRSW | LDURSB | LDURSH | LDURSW | LDPSW);
    let mut moves = Moves::new();
    for &operand in &raw.operands[..count] {
        let bytes = size(raw.opcode, operand);
        let memory = Storage::Memory { base, offset };
        offset += i32::from(bytes);
        let Some((register, to_bits)) = register_and_bits(operand) else { continue };
        let register = Storage::Register(register);
        moves.push(if !is_load {
            Move::copy(memory, register, 8 * bytes)
        } else if is_signed {
            Move { upper_bits: UpperBits::SignExtended { to_bits }, ..Move::copy(register, memory, 8 * bytes) }
        } else {
            Move::copy(register, memory, 8 * bytes)
        });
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

    fn plain(to: Storage, from: Storage, bits: u16, upper_bits: UpperBits) -> Move {
        Move { to, from, bits, addend: 0, upper_bits }
    }

    #[test]
    fn copies_and_widenings_are_found_under_their_aliases() {
        let (zeroed, signed) = (UpperBits::Zeroed, |to_bits| UpperBits::SignExtended { to_bits });
        assert_eq!(moves_of(0xaa01_03e0), [plain(x(0), x(1), 64, zeroed)], "mov x0, x1");
        assert_eq!(moves_of(0x2a01_03e0), [plain(x(0), x(1), 32, zeroed)], "mov w0, w1");
        assert_eq!(moves_of(0x9100_03fd), [plain(x(29), x(31), 64, zeroed)], "mov x29, sp");
        assert_eq!(moves_of(0x9340_7c20), [plain(x(0), x(1), 32, signed(64))], "sxtw x0, w1");
        assert_eq!(moves_of(0x1300_1c20), [plain(x(0), x(1), 8, signed(32))], "sxtb w0, w1");
        assert_eq!(moves_of(0x5300_3c20), [plain(x(0), x(1), 16, zeroed)], "uxth w0, w1");
        assert_eq!(moves_of(0x1200_1c20), [plain(x(0), x(1), 8, zeroed)], "and w0, w1, #0xff");
        assert_eq!(moves_of(0x1e60_4020), [plain(v(0), v(1), 64, zeroed)], "fmov d0, d1");
        assert_eq!(moves_of(0x9e66_0020), [plain(x(0), v(1), 64, zeroed)], "fmov x0, d1");
        assert_eq!(moves_of(0x4ea1_1c20), [plain(v(0), v(1), 128, zeroed)], "mov v0.16b, v1.16b");
    }

    #[test]
    fn a_pair_moves_two_values_and_may_move_its_base() {
        let stores = [plain(stack(-16), x(29), 64, UpperBits::Kept), plain(stack(-8), x(30), 64, UpperBits::Kept)];
        assert_eq!(
            moves_of(0xa9bf_7bfd),
            [stores[0], stores[1], Move::add(SP, SP, -16, 64)],
            "stp x29, x30, [sp, #-16]!"
        );
        let loads = [plain(x(29), stack(0), 64, UpperBits::Zeroed), plain(x(30), stack(8), 64, UpperBits::Zeroed)];
        assert_eq!(moves_of(0xa8c1_7bfd), [loads[0], loads[1], Move::add(SP, SP, 16, 64)], "ldp x29, x30, [sp], #16");
        assert_eq!(moves_of(0xa900_03ff), [plain(stack(8), x(0), 64, UpperBits::Kept)], "stp xzr, x0, [sp]");
    }

    #[test]
    fn a_load_or_store_has_the_size_of_its_memory() {
        let signed = UpperBits::SignExtended { to_bits: 64 };
        assert_eq!(moves_of(0xb980_0fe0), [plain(x(0), stack(12), 32, signed)], "ldrsw x0, [sp, #12]");
        assert_eq!(moves_of(0x3940_07e0), [plain(x(0), stack(1), 8, UpperBits::Zeroed)], "ldrb w0, [sp, #1]");
        assert_eq!(moves_of(0xfd00_07e0), [plain(stack(8), v(0), 64, UpperBits::Kept)], "str d0, [sp, #8]");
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
