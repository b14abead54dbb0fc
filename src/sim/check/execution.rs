//! Runs one function of IR from its entry to its return, with real branches, on made-up inputs.
//!
//! The run is one that the program could have: a callee returns any value and writes nothing, and memory holds anything
//! at first. It is given up at undefined behaviour, and where it would depend on an operation that is not modelled.
//!
//! [`super::across_pass`] uses it to compare a function before and after a pass.

use index_vec::IndexVec;
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

use super::arithmetic::{self, Computed, WIDEST, scramble, signed, truncated};
use crate::ir::{
    BinaryOp, BlockId, Context, Function, Instruction, Item, Kind, LocalId, Operand, Record, TypeId, Value,
};

const MAX_STEPS: usize = 4096;
/// The longest `memset` or `memcpy` that is followed.
const MAX_BLOCK_BYTES: u64 = 4096;
/// An access below this address counts as a null dereference.
const LOWEST_ADDRESS: u64 = 1 << 16;
/// Constant globals lie from here up. Their initialisers are not parsed, so a load from one gives an unknown value.
const CONSTANTS: u64 = 1 << 46;
/// The runs with a lower seed use only small numbers, with which loops end and counterexamples are clear.
pub const SMALL_SEEDS: u64 = 96;

/// What a caller or a callee could notice.
#[derive(PartialEq, Eq)]
pub enum Effect<'a> {
    Call(Option<&'a str>, Vec<Computed>),
    Return(Option<u128>),
}

/// What memory holds before a run. A byte is made up when some run first reads it.
#[derive(Default)]
pub struct InitialMemory(FxHashMap<u64, u8>);

pub enum Event<'e, 'a> {
    Record(&'e Record<'a>),
    /// An instruction at which a debugger could stop is about to run.
    Instruction,
}

pub struct Execution<'e, 'a> {
    pub function: &'e Function<'a>,
    pub context: &'e Context<'a>,
    seed: u64,
    values: IndexVec<LocalId, Computed>,
    initial: &'e mut InitialMemory,
    written: FxHashMap<u64, u8>,
    /// The bytes that hold poison, or a value that is not modelled.
    unknown: FxHashSet<u64>,
    effects: Vec<Effect<'a>>,
}

/// Where control goes after an instruction.
enum Next {
    Instruction,
    Block(BlockId),
    Caller,
}

impl<'e, 'a> Execution<'e, 'a> {
    /// Two runs with one seed and one `initial` have the same inputs.
    pub fn new(
        function: &'e Function<'a>,
        context: &'e Context<'a>,
        seed: u64,
        initial: &'e mut InitialMemory,
    ) -> Self {
        let values = function.locals.iter().map(|_| Computed::default()).collect();
        let (written, unknown, effects) = Default::default();
        let mut execution = Self { function, context, seed, values, initial, written, unknown, effects };
        for parameter in function.parameter_ids() {
            execution.values[parameter] = execution.made_up(function.locals[parameter].ty, [0, parameter.raw().into()]);
        }
        execution
    }

    /// A made-up input of this type. `identity` tells the inputs apart.
    fn made_up(&self, ty: TypeId, identity: [u64; 2]) -> Computed {
        let (types, random) = (&self.context.types, scramble([self.seed, identity[0], identity[1]]));
        let value = if types.is_pointer(ty) {
            address_from(random).into()
        } else if self.seed < SMALL_SEEDS {
            // Some runs keep to very few numbers, so that two inputs are often equal.
            (random % [3, 8, 24][(self.seed % 3) as usize]).into()
        } else {
            arithmetic::interesting(random, types.bits(ty))
        };
        Computed { value: truncated(value, types.bits(ty)), defined: types.is_integer_or_pointer(ty) }
    }

    pub fn value(&self, operand: &Operand<'_>) -> Computed {
        let types = &self.context.types;
        match operand.value {
            Value::Local(local) => self.values[local],
            Value::Constant(name) if name.starts_with('@') => {
                let address = address_from(scramble(name.bytes().map(u64::from)));
                Computed::defined((address + if self.is_constant(name) { CONSTANTS } else { 0 }).into())
            }
            _ if types.literal(operand).is_some() => Computed::defined(arithmetic::constant(operand, types)),
            _ => Computed::default(),
        }
    }

    fn is_constant(&self, global: &str) -> bool {
        let definition = self.context.text.split_once(&format!("\n{global} = ")).map_or("", |(_, rest)| rest);
        definition.split_whitespace().find(|&word| word == "constant" || word == "global") == Some("constant")
    }

    /// None if the operand is not known, so that using it could be undefined behaviour.
    fn known(&self, operand: &Operand<'_>) -> Option<u128> {
        let Computed { value, defined } = self.value(operand);
        if defined { Some(value) } else { None }
    }

    fn address(&self, operand: &Operand<'_>) -> Option<u64> {
        Some(self.known(operand)? as u64).filter(|address| (LOWEST_ADDRESS..2 * CONSTANTS).contains(address))
    }

    /// Returns the effects, or None if the run is given up. `visit` can give it up by returning None.
    pub fn run(mut self, visit: &mut dyn FnMut(&Self, Event<'e, 'a>) -> Option<()>) -> Option<Vec<Effect<'a>>> {
        let (function, mut block, mut steps) = (self.function, BlockId::ENTRY, 0);
        'blocks: loop {
            for &item in &function.blocks[block].items {
                let instruction = match item {
                    Item::Record(id) => {
                        visit(&self, Event::Record(&function.records[id]))?;
                        continue;
                    }
                    Item::Instruction(id) => &function.instructions[id],
                };
                if matches!(instruction.kind, Kind::Phi) {
                    continue;
                }
                steps += 1;
                if steps > MAX_STEPS {
                    return None;
                }
                visit(&self, Event::Instruction)?;
                match self.execute(instruction)? {
                    Next::Instruction => {}
                    Next::Block(target) => {
                        self.enter(block, target)?;
                        block = target;
                        continue 'blocks;
                    }
                    Next::Caller => return Some(self.effects),
                }
            }
            return None;
        }
    }

    /// Gives all of a block's phis their values at once.
    fn enter(&mut self, from: BlockId, to: BlockId) -> Option<()> {
        let mut incoming = Vec::new();
        for (_, phi) in self.function.instructions_in(to).take_while(|(_, it)| matches!(it.kind, Kind::Phi)) {
            let index = phi.labels.iter().position(|&(block, _)| block == from)?;
            incoming.push((phi.result?, self.value(&phi.operands[index])));
        }
        for (phi, value) in incoming {
            self.values[phi] = value;
        }
        Some(())
    }

    fn execute(&mut self, instruction: &'e Instruction<'a>) -> Option<Next> {
        if instruction.is_terminator() {
            return self.branch(instruction);
        }
        let operands = &instruction.operands;
        let result = match &instruction.kind {
            Kind::Alloca(_) => {
                let name = &self.function.locals[instruction.result?].name;
                Computed::defined(address_from(scramble(name.bytes().map(u64::from))).into())
            }
            Kind::Load { ty, .. } => self.load(self.address(&operands[0])?, *ty),
            Kind::Store { .. } => {
                let bytes = self.context.types.bits(operands[0].ty).div_ceil(8);
                self.store(self.address(&operands[1])?, bytes.into(), self.value(&operands[0]));
                Computed::default()
            }
            Kind::Call(call) => match call.callee.and_then(|name| name.strip_prefix("llvm.")) {
                Some(intrinsic) => self.intrinsic(intrinsic, &operands[1..])?,
                None => self.call(call.callee, instruction)?,
            },
            _ if matches!(instruction.opcode, "cmpxchg" | "atomicrmw" | "va_arg") => return None,
            _ => self.compute(instruction)?,
        };
        if let Some(local) = instruction.result {
            self.values[local] = result;
        }
        Some(Next::Instruction)
    }

    fn branch(&mut self, terminator: &Instruction<'a>) -> Option<Next> {
        let operands = &terminator.operands;
        let label = match (terminator.opcode, operands.first()) {
            ("ret", result) => {
                let is_modelled = |result: &&Operand<'_>| self.context.types.is_integer_or_pointer(result.ty);
                let value = match result.filter(is_modelled) {
                    Some(result) => Some(self.known(result)?),
                    None => None,
                };
                self.effects.push(Effect::Return(value));
                return Some(Next::Caller);
            }
            ("br", None) => 0,
            ("br", Some(condition)) => usize::from(self.known(condition)? == 0),
            // The first operand is what is tested, and the first label is the default.
            ("switch", Some(tested)) => {
                let value = self.known(tested)?;
                (1..operands.len()).find(|&case| self.known(&operands[case]) == Some(value)).unwrap_or(0)
            }
            _ => return None,
        };
        Some(Next::Block(terminator.labels.get(label)?.0))
    }

    fn compute(&self, instruction: &Instruction<'a>) -> Option<Computed> {
        let computation = self.function.computation(instruction, &self.context.types);
        let Some((computation, operands)) = computation.filter(|(it, _)| arithmetic::is_computable(it)) else {
            return Some(Computed::default());
        };
        let inputs: SmallVec<[Computed; 3]> = operands.iter().map(|operand| self.value(operand)).collect();
        // A select is not poison because of the operand that it leaves aside.
        if let Kind::Select = instruction.kind {
            let chosen = inputs[if inputs[0].value == 1 { 1 } else { 2 }];
            return Some(Computed { defined: chosen.defined && inputs[0].defined, ..chosen });
        }
        let result = arithmetic::compute(&computation, &inputs, &|_, _| 0);
        let can_trap = matches!(
            instruction.kind,
            Kind::Binary(BinaryOp::SDiv | BinaryOp::UDiv | BinaryOp::SRem | BinaryOp::URem, _)
        );
        if can_trap && !result.defined { None } else { Some(result) }
    }

    fn call(&mut self, callee: Option<&'a str>, instruction: &Instruction<'a>) -> Option<Computed> {
        self.address(&instruction.operands[0])?;
        let mut arguments = Vec::new();
        for argument in &instruction.operands[1..] {
            if self.context.types.is_integer_or_pointer(argument.ty) {
                arguments.push(Computed::defined(self.known(argument)?));
            }
        }
        self.effects.push(Effect::Call(callee, arguments));
        let made_up = |result: LocalId| self.made_up(self.function.locals[result].ty, [1, self.effects.len() as u64]);
        Some(instruction.result.map(made_up).unwrap_or_default())
    }

    /// Runs an intrinsic. `name` lacks the prefix `llvm.`.
    fn intrinsic(&mut self, name: &str, arguments: &[Operand<'a>]) -> Option<Computed> {
        let family = name.split('.').next().unwrap_or(name);
        match (family, arguments) {
            ("smin" | "smax" | "umin" | "umax", [left, right]) => {
                let (bits, [left, right]) = (self.context.types.bits(left.ty), [left, right].map(|it| self.value(it)));
                let is_less = if family.starts_with('s') {
                    signed(left.value, bits) < signed(right.value, bits)
                } else {
                    left.value < right.value
                };
                let value = if is_less == family.ends_with("min") { left.value } else { right.value };
                return Some(Computed { value, defined: left.defined && right.defined });
            }
            ("memset" | "memcpy" | "memmove", [to, _, length, ..]) => {
                // What is written is not followed, so those bytes are unknown from here on.
                let length = u64::try_from(self.known(length)?).ok().filter(|&length| length <= MAX_BLOCK_BYTES)?;
                self.store(self.address(to)?, length, Computed::default());
            }
            ("assume", [condition, ..]) if self.known(condition)? == 0 => return None,
            ("trap" | "ubsantrap" | "masked" | "vp", _) => return None,
            _ => {}
        }
        Some(Computed::default())
    }

    fn load(&mut self, address: u64, ty: TypeId) -> Computed {
        let bits = self.context.types.bits(ty);
        let fresh = self.made_up(ty, [2, address]);
        if bits > WIDEST || !fresh.defined || address >= CONSTANTS {
            return Computed::default();
        }
        let mut loaded = Computed::defined(0);
        for (offset, fresh_byte) in (0..u64::from(bits.div_ceil(8))).zip(fresh.value.to_le_bytes()) {
            let at = address + offset;
            let byte = match self.written.get(&at) {
                Some(&byte) => byte,
                None => *self.initial.0.entry(at).or_insert(fresh_byte),
            };
            loaded.value |= u128::from(byte) << (8 * offset);
            loaded.defined &= !self.unknown.contains(&at);
        }
        Computed { value: truncated(loaded.value, bits), ..loaded }
    }

    fn store(&mut self, address: u64, bytes: u64, stored: Computed) {
        let digits = stored.value.to_le_bytes();
        for offset in 0..bytes {
            match digits.get(offset as usize) {
                Some(&byte) if stored.defined => {
                    self.written.insert(address + offset, byte);
                    self.unknown.remove(&(address + offset));
                }
                _ => {
                    self.unknown.insert(address + offset);
                }
            }
        }
    }
}

/// An aligned address, far from null, from the constants and from any other that is made up.
fn address_from(random: u64) -> u64 {
    ((random % (1 << 24)) + 1) << 20
}
