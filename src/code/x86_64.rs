//! x86-64 instructions, decoded by iced.

use iced_x86::{
    Code, Decoder, DecoderOptions, FlowControl, Formatter, InstructionInfoFactory, IntelFormatter, Mnemonic, OpAccess,
    OpKind,
};

use super::instruction::{AddressArithmetic, MemoryAccess};
use super::{Flow, Instruction, Register, Registers};

pub const RSP: Register = Register(7);
pub const RBP: Register = Register(6);
const RAX: Register = Register(0);
/// rax, rdi, rsi, rdx, r10, r8 and r9, which hold the number and the arguments of a system call.
const SYSTEM_CALL_INPUTS: Registers = Registers::of(0b111_0011_0011, 0);
/// DWARF's number for each register, in the order of their encodings.
const DWARF_NUMBERS: [u8; 16] = [0, 2, 1, 3, 7, 6, 4, 5, 8, 9, 10, 11, 12, 13, 14, 15];

/// Calls `visit` with each instruction. Without `with_effects`, only the flow and the reference are filled in, which
/// is faster.
pub fn decode(bytes: &[u8], address: u64, with_effects: bool, mut visit: impl FnMut(Instruction)) {
    let mut decoder = Decoder::with_ip(64, bytes, address, DecoderOptions::NONE);
    let mut raw = iced_x86::Instruction::default();
    let mut factory = None;
    while decoder.can_decode() {
        decoder.decode_out(&mut raw);
        let mut instruction = Instruction::unknown(raw.ip(), raw.len() as u8);
        if !raw.is_invalid() {
            instruction.flow = flow(&raw);
            instruction.reference = reference(&raw);
            if with_effects && !add_common_effects(&mut instruction, &raw) {
                let info = factory.get_or_insert_with(InstructionInfoFactory::new).info(&raw);
                add_effects(&mut instruction, &raw, info);
            }
        }
        visit(instruction);
    }
}

pub fn decode_one(bytes: &[u8], address: u64) -> iced_x86::Instruction {
    Decoder::with_ip(64, bytes, address, DecoderOptions::NONE).decode()
}

pub fn text(bytes: &[u8], address: u64) -> String {
    let (mut formatter, mut text) = (IntelFormatter::new(), String::new());
    let options = formatter.options_mut();
    options.set_hex_prefix("0x");
    options.set_hex_suffix("");
    options.set_uppercase_hex(false);
    options.set_space_after_operand_separator(true);
    formatter.format(&decode_one(bytes, address), &mut text);
    text
}

fn flow(raw: &iced_x86::Instruction) -> Flow {
    let target = if raw.op0_kind() == OpKind::NearBranch64 { Some(raw.near_branch_target()) } else { None };
    match (raw.flow_control(), raw.mnemonic()) {
        (_, Mnemonic::Nop) => Flow::Nop,
        (_, Mnemonic::Int3) | (FlowControl::Exception, _) => Flow::Trap,
        (FlowControl::Return, _) => Flow::Return,
        (FlowControl::Call | FlowControl::IndirectCall, Mnemonic::Call) => Flow::Call(target),
        (FlowControl::UnconditionalBranch | FlowControl::IndirectBranch, _) => Flow::Jump(target),
        (FlowControl::ConditionalBranch | FlowControl::XbeginXabortXend, _) => target.map_or(Flow::Next, Flow::Branch),
        _ => Flow::Next,
    }
}

fn reference(raw: &iced_x86::Instruction) -> u64 {
    let has_memory = (0..raw.op_count()).any(|operand| raw.op_kind(operand) == OpKind::Memory);
    match raw.op1_kind() {
        // Position-dependent code takes a function's address as a number.
        OpKind::Immediate32 | OpKind::Immediate32to64 | OpKind::Immediate64 if raw.mnemonic() == Mnemonic::Mov => {
            raw.immediate(1)
        }
        _ if raw.code() == Code::Pushq_imm32 => raw.immediate(0),
        _ if has_memory && (raw.is_ip_rel_memory_operand() || raw.memory_base() == iced_x86::Register::None) => {
            raw.memory_displacement64()
        }
        _ => 0,
    }
}

/// The register that `raw` is, or is a part of.
pub fn register(raw: iced_x86::Register) -> Option<Register> {
    if raw.is_gpr() {
        Some(Register(DWARF_NUMBERS[raw.full_register().number() % 16]))
    } else if raw.is_vector_register() {
        Some(Register::vector(raw.number() as u8))
    } else {
        None
    }
}

fn reads(access: OpAccess) -> bool {
    matches!(access, OpAccess::Read | OpAccess::CondRead | OpAccess::ReadWrite | OpAccess::ReadCondWrite)
}

fn writes(access: OpAccess) -> bool {
    matches!(access, OpAccess::Write | OpAccess::CondWrite | OpAccess::ReadWrite | OpAccess::ReadCondWrite)
}

/// Fills in the effects of the few kinds of instruction that make up most code, and returns false for any other. The
/// result is the same as that of `add_effects`, and asking iced for it would take several times as long.
#[inline]
fn add_common_effects(instruction: &mut Instruction, raw: &iced_x86::Instruction) -> bool {
    use Mnemonic::*;
    let only_affects_flow =
        instruction.flow == Flow::Nop || raw.is_call_near() || raw.is_jcc_short_or_near() || raw.is_jmp_short_or_near();
    if only_affects_flow {
        return true;
    }
    let (first, second) = (raw.op0_register(), raw.op1_register());
    let (reads_first, writes_first) = match raw.mnemonic() {
        Push | Pop if first.is_gpr64() => {
            add_push_or_pop(instruction, raw);
            return true;
        }
        // This is the idiom for clearing a register, which does not depend on its old value.
        Xor | Sub if first.is_gpr() && first == second => {
            instruction.writes = register_set(first);
            return true;
        }
        Mov | Movzx | Movsx | Movsxd | Lea => (false, true),
        Add | Sub | And | Or | Xor => (true, true),
        Cmp | Test => (true, false),
        _ => return false,
    };
    instruction.reads = register_set(second);
    if reads_first {
        instruction.reads |= register_set(first);
    }
    if writes_first {
        instruction.writes = register_set(first);
    }
    let is_first_memory = raw.op0_kind() == OpKind::Memory;
    if raw.mnemonic() == Lea {
        instruction.reads = register_set(raw.memory_base()) | register_set(raw.memory_index());
    } else if is_first_memory || raw.op1_kind() == OpKind::Memory {
        let index = register(raw.memory_index());
        instruction.accesses[0] = register(raw.memory_base()).or(index).map(|base| MemoryAccess {
            base,
            offset: raw.memory_displacement32() as i32,
            index,
            size: raw.memory_size().size() as u16,
            loads: !is_first_memory || reads_first,
            stores: is_first_memory && writes_first,
        });
    }
    instruction.address_arithmetic = address_arithmetic(raw);
    true
}

fn add_push_or_pop(instruction: &mut Instruction, raw: &iced_x86::Instruction) {
    let (is_push, operand) = (raw.mnemonic() == Mnemonic::Push, register_set(raw.op0_register()));
    let (offset, amount) = if is_push { (-8, -8) } else { (0, 8) };
    instruction.accesses[0] =
        Some(MemoryAccess { base: RSP, offset, index: None, size: 8, loads: !is_push, stores: is_push });
    instruction.address_arithmetic = AddressArithmetic::Add { to: RSP, from: RSP, amount };
    instruction.writes = RSP.into();
    if is_push {
        instruction.reads = operand;
    } else {
        instruction.writes |= operand;
    }
}

/// Empty for a register that is not tracked, and for iced's `None`.
fn register_set(raw: iced_x86::Register) -> Registers {
    register(raw).map_or(Registers::NONE, Registers::from)
}

fn add_effects(instruction: &mut Instruction, raw: &iced_x86::Instruction, info: &iced_x86::InstructionInfo) {
    let mut addressing = Registers::NONE;
    let mut free_places = instruction.accesses.iter_mut();
    for memory in info.used_memory() {
        let (base, index) = (register(memory.base()), register(memory.index()));
        addressing |= [base, index].into_iter().flatten().collect::<Registers>();
        let place = free_places.next();
        if let Some(place) = place
            && let Some(base) = base.or(index)
        {
            *place = Some(MemoryAccess {
                base,
                offset: memory.displacement() as i32,
                index,
                size: memory.memory_size().size() as u16,
                loads: reads(memory.access()),
                stores: writes(memory.access()),
            });
        }
    }
    for used in info.used_registers() {
        let Some(register) = register(used.register()) else { continue };
        if reads(used.access()) && !addressing.has(register) {
            instruction.reads |= register;
        }
        // `vzeroupper` clears only the upper halves of the vector registers, where no scalar lives.
        if writes(used.access()) && raw.mnemonic() != Mnemonic::Vzeroupper {
            instruction.writes |= register;
        }
    }
    // A register that forms an address may also be an operand in its own right, as in `mov [rax], rax`.
    for operand in 0..raw.op_count() {
        if raw.op_kind(operand) == OpKind::Register
            && reads(info.op_access(operand))
            && let Some(register) = register(raw.op_register(operand))
        {
            instruction.reads |= register;
        }
    }

    if instruction.is_call() {
        // The callee pops the return address again, so the call leaves the stack as it was.
        instruction.writes = Registers::NONE;
        instruction.accesses = instruction.accesses.map(|access| access.filter(|access| access.loads));
    } else if raw.mnemonic() == Mnemonic::Syscall || raw.flow_control() == FlowControl::Interrupt {
        // The kernel reads its arguments, and answers in rax.
        instruction.reads |= SYSTEM_CALL_INPUTS;
        instruction.writes = (instruction.writes - RSP) | RAX;
    } else {
        instruction.address_arithmetic = address_arithmetic(raw);
    }
}

fn address_arithmetic(raw: &iced_x86::Instruction) -> AddressArithmetic {
    let whole = |raw: iced_x86::Register| if raw.is_gpr64() { register(raw) } else { None };
    let has_register_destination = raw.op_count() == 2 && raw.op0_kind() == OpKind::Register;
    let to = if has_register_destination { whole(raw.op0_register()) } else { None };
    let immediate = raw.try_immediate(1).ok().map(|value| value as i32);
    let add = |to: Option<Register>, from: Option<Register>, amount: Option<i32>| {
        Some(AddressArithmetic::Add { to: to?, from: from?, amount: amount? })
    };
    let arithmetic = match raw.mnemonic() {
        Mnemonic::Leave => add(Some(RSP), Some(RBP), Some(8)),
        Mnemonic::Push | Mnemonic::Pop | Mnemonic::Pushfq | Mnemonic::Popfq => {
            add(Some(RSP), Some(RSP), Some(raw.stack_pointer_increment()))
        }
        Mnemonic::Mov if raw.op1_kind() == OpKind::Register => add(to, whole(raw.op1_register()), Some(0)),
        Mnemonic::Lea if raw.memory_index() == iced_x86::Register::None => {
            add(to, whole(raw.memory_base()), Some(raw.memory_displacement64() as i32))
        }
        Mnemonic::Add => add(to, to, immediate),
        Mnemonic::Sub => add(to, to, immediate.and_then(i32::checked_neg)),
        Mnemonic::And if to == Some(RSP) => Some(AddressArithmetic::Align),
        _ => None,
    };
    arithmetic.unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_effects_of_common_instructions_are_those_that_iced_gives() {
        let prefixes: [&[u8]; 8] = [b"", b"\x48", b"\x4d", b"\x66", b"\x67", b"\x65\x48", b"\x0f", b"\x48\x0f"];
        let mut factory = InstructionInfoFactory::new();
        let mut compared = 0;
        for prefix in prefixes {
            for opcode_and_operands in 0..=u16::MAX {
                let bytes =
                    [prefix, &opcode_and_operands.to_be_bytes(), b"\x8d\xf0\xff\xff\xff\x01\x02\x03\x04"].concat();
                let raw = decode_one(&bytes, 0x1000);
                let mut common = Instruction { flow: flow(&raw), ..Instruction::default() };
                let mut general = common;
                if !raw.is_invalid() && common.flow != Flow::Nop && add_common_effects(&mut common, &raw) {
                    add_effects(&mut general, &raw, factory.info(&raw));
                    assert_eq!(common, general, "{}", text(&bytes, 0x1000));
                    compared += 1;
                }
            }
        }
        assert!(compared > 100_000, "{compared}");
    }
}
