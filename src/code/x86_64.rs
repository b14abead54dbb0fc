//! x86-64 instructions, decoded by iced.

use iced_x86::{
    Code, Decoder, DecoderOptions, FlowControl, Formatter, InstructionInfoFactory, IntelFormatter, Mnemonic, OpAccess,
    OpKind,
};

use super::instruction::{Access, Step};
use super::{Flow, Instruction, Register, Registers};

const RSP: Register = Register(7);
const RBP: Register = Register(6);
/// DWARF's number for each register, in the order of their encodings.
const DWARF_NUMBERS: [u8; 16] = [0, 2, 1, 3, 7, 6, 4, 5, 8, 9, 10, 11, 12, 13, 14, 15];

/// Without `with_effects`, only the flow and the reference are filled in, which takes half the time.
pub fn decode(bytes: &[u8], address: u64, with_effects: bool, mut visit: impl FnMut(Instruction)) {
    let mut decoder = Decoder::with_ip(64, bytes, address, DecoderOptions::NONE);
    let (mut raw, mut factory) = (iced_x86::Instruction::default(), InstructionInfoFactory::new());
    while decoder.can_decode() {
        decoder.decode_out(&mut raw);
        let mut instruction = Instruction::unknown(raw.ip(), raw.len() as u8);
        if !raw.is_invalid() {
            (instruction.flow, instruction.reference) = (flow(&raw), reference(&raw));
            if with_effects && instruction.flow != Flow::Filler {
                add_effects(&mut instruction, &raw, factory.info(&raw));
            }
        }
        visit(instruction);
    }
}

pub fn text(bytes: &[u8], address: u64) -> String {
    let (mut formatter, mut text) = (IntelFormatter::new(), String::new());
    let options = formatter.options_mut();
    options.set_hex_prefix("0x");
    options.set_hex_suffix("");
    options.set_uppercase_hex(false);
    options.set_space_after_operand_separator(true);
    formatter.format(&Decoder::with_ip(64, bytes, address, DecoderOptions::NONE).decode(), &mut text);
    text
}

fn flow(raw: &iced_x86::Instruction) -> Flow {
    let target = Some(raw.near_branch_target()).filter(|_| raw.op0_kind() == OpKind::NearBranch64);
    match (raw.flow_control(), raw.mnemonic()) {
        (_, Mnemonic::Nop) => Flow::Filler,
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

fn register(raw: iced_x86::Register) -> Option<Register> {
    match raw {
        _ if raw.is_gpr() => Some(Register(DWARF_NUMBERS[raw.full_register().number() % 16])),
        _ if raw.is_vector_register() => Some(Register::vector(raw.number() as u8)),
        _ => None,
    }
}

fn reads(access: OpAccess) -> bool {
    matches!(access, OpAccess::Read | OpAccess::CondRead | OpAccess::ReadWrite | OpAccess::ReadCondWrite)
}

fn writes(access: OpAccess) -> bool {
    matches!(access, OpAccess::Write | OpAccess::CondWrite | OpAccess::ReadWrite | OpAccess::ReadCondWrite)
}

fn add_effects(instruction: &mut Instruction, raw: &iced_x86::Instruction, info: &iced_x86::InstructionInfo) {
    let mut addressing = Registers::NONE;
    let mut places = instruction.accesses.iter_mut();
    for memory in info.used_memory() {
        let (base, index) = (register(memory.base()), register(memory.index()));
        [base, index].into_iter().flatten().for_each(|register| addressing |= register);
        if let Some((base, place)) = base.or(index).zip(places.next()) {
            let (offset, size) = (memory.displacement() as i32, memory.memory_size().size() as u16);
            *place = Some(Access {
                base,
                offset,
                index,
                size,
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
        // It clears only the upper halves, which no scalar lives in.
        if writes(used.access()) && raw.mnemonic() != Mnemonic::Vzeroupper {
            instruction.writes |= register;
        }
    }
    let values = (0..raw.op_count()).filter(|&it| raw.op_kind(it) == OpKind::Register && reads(info.op_access(it)));
    values.filter_map(|operand| register(raw.op_register(operand))).for_each(|register| instruction.reads |= register);

    if instruction.is_call() {
        // The return address is pushed and popped again.
        instruction.writes = Registers::NONE;
        instruction.accesses = instruction.accesses.map(|access| access.filter(|access| access.loads));
    } else if raw.mnemonic() == Mnemonic::Syscall || raw.flow_control() == FlowControl::Interrupt {
        // The kernel reads its arguments, and answers in rax.
        instruction.reads |= Registers::of(0b111_0011_0011, 0);
        instruction.writes = (instruction.writes - RSP) | Register(0);
    } else {
        instruction.step = step(raw);
    }
}

fn step(raw: &iced_x86::Instruction) -> Step {
    let whole = |raw: iced_x86::Register| register(raw).filter(|_| raw.is_gpr64());
    let to = whole(raw.op0_register()).filter(|_| raw.op_count() == 2 && raw.op0_kind() == OpKind::Register);
    let immediate = raw.try_immediate(1).ok().map(|value| value as i32);
    let add = |to: Option<Register>, from: Option<Register>, amount: Option<i32>| {
        Some(Step::Add { to: to?, from: from?, amount: amount? })
    };
    let step = match raw.mnemonic() {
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
        Mnemonic::And if to == Some(RSP) => Some(Step::Align),
        _ => None,
    };
    step.unwrap_or_default()
}
