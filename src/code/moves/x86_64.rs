//! The moves of x86-64 instructions.

use iced_x86::{Mnemonic, OpKind, Register as Raw};
use smallvec::smallvec;

use super::{Move, Moves, Storage};
use crate::code::x86_64::{RBP, RSP, decode_one, register};

pub fn moves(bytes: &[u8]) -> Option<Moves> {
    use Mnemonic::*;
    let raw = decode_one(bytes, 0);
    // A masked AVX-512 move copies only some elements, and the string form of `movsd` has no register operand.
    if raw.op_mask() != Raw::None || raw.is_string_instruction() {
        return None;
    }
    let top_of_stack = |offset| Storage::Memory { base: RSP, offset };
    Some(match raw.mnemonic() {
        Mov | Movzx | Movsx | Movsxd | Movaps | Movups | Movapd | Movupd | Movdqa | Movdqu | Vmovaps | Vmovups
        | Vmovapd | Vmovupd | Vmovdqa | Vmovdqu => smallvec![copy(&raw, 0, 1, width(&raw, 1))?],
        Movd | Vmovd => smallvec![copy(&raw, 0, 1, 32)?],
        Movq | Vmovq => smallvec![copy(&raw, 0, 1, 64)?],
        Movss | Vmovss => smallvec![scalar_float_move(&raw, 32)?],
        Movsd | Vmovsd => smallvec![scalar_float_move(&raw, 64)?],
        Cwde => smallvec![sign_extend_rax(16)?],
        Cdqe => smallvec![sign_extend_rax(32)?],
        Xchg => smallvec![copy(&raw, 0, 1, width(&raw, 1))?, copy(&raw, 1, 0, width(&raw, 0))?],
        Lea if raw.memory_index() == Raw::None && raw.memory_base().is_gpr64() => {
            smallvec![add(&raw, raw.memory_base(), raw.memory_displacement64().cast_signed())?]
        }
        Add => smallvec![add(&raw, raw.op0_register(), immediate(&raw)?)?],
        Sub => smallvec![add(&raw, raw.op0_register(), -immediate(&raw)?)?],
        Inc => smallvec![add(&raw, raw.op0_register(), 1)?],
        Dec => smallvec![add(&raw, raw.op0_register(), -1)?],
        Push if raw.stack_pointer_increment() == -8 => {
            let mut moves = smallvec![Move::add(RSP, RSP, -8, 64)];
            if let Some(pushed) = storage(&raw, 0) {
                Moves::push(&mut moves, Move::copy(top_of_stack(-8), pushed, 64));
            }
            moves
        }
        Pop if raw.op0_register().is_gpr64() && raw.op0_register() != Raw::RSP => {
            smallvec![Move::add(RSP, RSP, 8, 64), Move::copy(storage(&raw, 0)?, top_of_stack(0), 64)]
        }
        Leave => {
            let saved_frame_pointer = Storage::Memory { base: RBP, offset: 0 };
            smallvec![Move::add(RSP, RBP, 8, 64), Move::copy(Storage::Register(RBP), saved_frame_pointer, 64)]
        }
        _ => return None,
    })
}

/// None for a constant, for `ah` and its like, which are not low bits, and for an address that is not one register
/// plus a constant.
fn storage(raw: &iced_x86::Instruction, operand: u32) -> Option<Storage> {
    match raw.op_kind(operand) {
        OpKind::Register => match raw.op_register(operand) {
            Raw::AH | Raw::BH | Raw::CH | Raw::DH => None,
            other => register(other).map(Storage::Register),
        },
        OpKind::Memory => {
            let is_thread_local = matches!(raw.memory_segment(), Raw::FS | Raw::GS);
            if is_thread_local || raw.memory_index() != Raw::None || !raw.memory_base().is_gpr64() {
                return None;
            }
            Some(Storage::Memory { base: register(raw.memory_base())?, offset: raw.memory_displacement64() as i32 })
        }
        _ => None,
    }
}

/// The operand's size in bits.
fn width(raw: &iced_x86::Instruction, operand: u32) -> u16 {
    let bytes = match raw.op_kind(operand) {
        OpKind::Register => raw.op_register(operand).size(),
        _ => raw.memory_size().size(),
    };
    8 * bytes as u16
}

/// A copy from one operand to another, each given by its position.
fn copy(raw: &iced_x86::Instruction, to: u32, from: u32, bits: u16) -> Option<Move> {
    Some(Move::copy(storage(raw, to)?, storage(raw, from)?, bits))
}

fn scalar_float_move(raw: &iced_x86::Instruction, bits: u16) -> Option<Move> {
    if raw.op_count() == 3 {
        // The AVX form takes the upper bits from its middle operand. It is a plain copy if both sources are the same.
        return if raw.op1_register() == raw.op2_register() { copy(raw, 0, 2, 128) } else { None };
    }
    copy(raw, 0, 1, bits)
}

fn sign_extend_rax(bits: u16) -> Option<Move> {
    let rax = Storage::Register(register(Raw::RAX)?);
    Some(Move::copy(rax, rax, bits))
}

/// The second operand of a 32-bit or 64-bit addition or subtraction, if it is a constant.
fn immediate(raw: &iced_x86::Instruction) -> Option<i64> {
    Some((raw.try_immediate(1).ok()? as i32).into())
}

/// Sets the first operand to `from + addend`, if that operand is a 32-bit or 64-bit register.
fn add(raw: &iced_x86::Instruction, from: Raw, addend: i64) -> Option<Move> {
    if raw.op0_kind() != OpKind::Register || width(raw, 0) < 32 {
        return None;
    }
    Some(Move::add(register(raw.op0_register())?, register(from)?, addend, width(raw, 0)))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::code::Register;

    const RAX: Register = Register(0);
    const RBX: Register = Register(3);
    const A: Storage = Storage::Register(RAX);
    const B: Storage = Storage::Register(RBX);
    const XMM0: Storage = Storage::Register(Register::vector(0));
    const XMM1: Storage = Storage::Register(Register::vector(1));
    const SLOT: Storage = Storage::Memory { base: RBP, offset: -8 };

    fn moves_of(bytes: &[u8]) -> Vec<Move> {
        moves(bytes).unwrap_or_default().to_vec()
    }

    #[test]
    fn a_copy_has_the_width_of_its_operands() {
        assert_eq!(moves_of(b"\x48\x89\xd8"), [Move::copy(A, B, 64)], "mov rax, rbx");
        assert_eq!(moves_of(b"\x89\xd8"), [Move::copy(A, B, 32)], "mov eax, ebx");
        assert_eq!(moves_of(b"\x66\x89\xd8"), [Move::copy(A, B, 16)], "mov ax, bx");
        assert_eq!(moves_of(b"\x88\xd8"), [Move::copy(A, B, 8)], "mov al, bl");
        let swap = [Move::copy(B, A, 64), Move::copy(A, B, 64)];
        assert_eq!(moves_of(b"\x48\x87\xc3"), swap, "xchg rbx, rax");
    }

    #[test]
    fn a_widening_says_how_many_bits_it_takes() {
        assert_eq!(moves_of(b"\x0f\xb6\xc3"), [Move::copy(A, B, 8)], "movzx eax, bl");
        assert_eq!(moves_of(b"\x66\x0f\xb6\xc3"), [Move::copy(A, B, 8)], "movzx ax, bl");
        assert_eq!(moves_of(b"\x0f\xbf\x45\xf8"), [Move::copy(A, SLOT, 16)], "movsx eax, word [rbp-8]");
        assert_eq!(moves_of(b"\x48\x63\xc3"), [Move::copy(A, B, 32)], "movsxd rax, ebx");
        assert_eq!(moves_of(b"\x48\x98"), [Move::copy(A, A, 32)], "cdqe");
    }

    #[test]
    fn loads_and_stores_name_their_slot_and_size() {
        assert_eq!(moves_of(b"\x89\x45\xf8"), [Move::copy(SLOT, A, 32)], "mov [rbp-8], eax");
        assert_eq!(moves_of(b"\xf2\x0f\x10\x45\xf8"), [Move::copy(XMM0, SLOT, 64)], "movsd xmm0, [rbp-8]");
        assert_eq!(moves_of(b"\xf2\x0f\x10\xc1"), [Move::copy(XMM0, XMM1, 64)], "movsd xmm0, xmm1");
        assert_eq!(moves_of(b"\x0f\x28\xc1"), [Move::copy(XMM0, XMM1, 128)], "movaps xmm0, xmm1");
        assert_eq!(moves_of(b"\x66\x48\x0f\x7e\xc0"), [Move::copy(A, XMM0, 64)], "movq rax, xmm0");
        let stack = |offset| Storage::Memory { base: RSP, offset };
        assert_eq!(moves_of(b"\x53"), [Move::add(RSP, RSP, -8, 64), Move::copy(stack(-8), B, 64)], "push");
        assert_eq!(moves_of(b"\x5b"), [Move::add(RSP, RSP, 8, 64), Move::copy(B, stack(0), 64)], "pop");
    }

    #[test]
    fn a_register_plus_a_constant_has_the_width_of_its_destination() {
        assert_eq!(moves_of(b"\x8d\x43\xfc"), [Move::add(RAX, RBX, -4, 32)], "lea eax, [rbx-4]");
        assert_eq!(moves_of(b"\x48\x83\xeb\x10"), [Move::add(RBX, RBX, -16, 64)], "sub rbx, 16");
        assert_eq!(moves_of(b"\x83\xc0\xff"), [Move::add(RAX, RAX, -1, 32)], "add eax, -1");
        assert_eq!(moves_of(b"\x48\xff\xc0"), [Move::add(RAX, RAX, 1, 64)], "inc rax");
    }

    #[test]
    fn anything_else_makes_a_new_value() {
        assert_eq!(moves_of(b"\x88\xe3"), [], "mov bl, ah");
        assert_eq!(moves_of(b"\x48\x0f\x44\xc3"), [], "cmove rax, rbx");
        assert_eq!(moves_of(b"\x48\x01\xd8"), [], "add rax, rbx");
        assert_eq!(moves_of(b"\x8b\x04\x8b"), [], "mov eax, [rbx+rcx*4]");
        assert_eq!(moves_of(b"\x64\x48\x8b\x03"), [], "mov rax, fs:[rbx]");
        assert_eq!(moves_of(b"\x83\x45\xf8\x01"), [], "add dword [rbp-8], 1");
        assert_eq!(moves_of(b"\xa5"), [], "the string instruction movsd");
    }
}
