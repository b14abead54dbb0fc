//! Interprets a function's IR and the simulator's machine code for it, so that [`super::lockstep`] can compare them. An
//! operation that is not modelled is treated as an arbitrary but fixed function of its inputs.

use index_vec::IndexVec;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::arithmetic::{self, Computed, Memory, scramble, truncated};
use crate::dwarf::evaluate::Target;
use crate::ir::{BlockId, Computation, Function, InstructionId, Kind, LocalId, Operand, Types, Value};
use crate::sim::encode::BaseType;
use crate::sim::machine::target::{Place, RSP, Register, RegisterClass};
use crate::sim::machine::{Action, MachineCode, Representation, Step, VirtualId};

const STACK_POINTER: u64 = 0x7ffc_0000_0000;

/// A computation that can be run, with its inputs.
type RunnableComputation<'a> = (Computation, SmallVec<[Operand<'a>; 3]>);

/// What instructions compute. The IR and the machine code run the same instructions, each on its own values.
pub struct Semantics<'s, 'a> {
    pub function: &'s Function<'a>,
    pub code: &'s MachineCode<'a>,
    types: &'s Types<'a>,
    computations: IndexVec<InstructionId, Option<RunnableComputation<'a>>>,
}

impl<'s, 'a> Semantics<'s, 'a> {
    pub fn new(function: &'s Function<'a>, code: &'s MachineCode<'a>, types: &'s Types<'a>) -> Self {
        let known = |instruction| {
            function.computation(instruction, types).filter(|(computation, _)| arithmetic::is_computable(computation))
        };
        Self { function, code, types, computations: function.instructions.iter().map(known).collect() }
    }

    fn bits(&self, local: LocalId) -> u32 {
        self.types.bits(self.function.locals[local].ty)
    }

    /// `call_seed` differs on each visit to a block, so that a call with the same arguments can return another value.
    fn result(
        &self,
        id: InstructionId,
        value: &dyn Fn(&Operand<'a>) -> Computed,
        memory: &Memory,
        call_seed: u64,
    ) -> Computed {
        let instruction = &self.function.instructions[id];
        let Some(result) = instruction.result else { return Computed::default() };
        if let Representation::Frame(offset) = self.code.representations[result] {
            return Computed::defined(STACK_POINTER.wrapping_add(offset).into());
        }
        let computed = if let Some((computation, operands)) = &self.computations[id] {
            let inputs: SmallVec<[_; 3]> = operands.iter().map(value).collect();
            arithmetic::compute(computation, &inputs, &|address, bytes| memory.read(address, bytes))
        } else {
            let inputs: SmallVec<[_; 4]> = instruction.operands.iter().map(value).collect();
            let halves = inputs.iter().flat_map(|input| [input.value as u64, (input.value >> 64) as u64]);
            let call_seed = if let Kind::Call(_) = instruction.kind { call_seed } else { 0 };
            let value =
                arithmetic::interesting(scramble(halves.chain([id.raw().into(), call_seed])), self.bits(result));
            Computed { value, defined: inputs.iter().all(|input| input.defined) }
        };
        // An instruction that is not deleted produces some bits even where IR calls its result poison, and the debugger
        // sees those bits.
        Computed {
            value: truncated(computed.value, self.bits(result)),
            defined: computed.defined || !instruction.deleted,
        }
    }

    /// The address, size and value of a store.
    fn stored(&self, id: InstructionId, value: &dyn Fn(&Operand<'a>) -> Computed) -> Option<(u64, u32, u128)> {
        let store = &self.function.instructions[id];
        if store.deleted || !matches!(store.kind, Kind::Store { .. }) {
            return None;
        }
        let bytes = self.types.bits(store.operands[0].ty).div_ceil(8);
        Some((value(&store.operands[1]).value as u64, bytes, value(&store.operands[0]).value))
    }
}

pub struct IrState<'s, 'a> {
    semantics: &'s Semantics<'s, 'a>,
    values: IndexVec<LocalId, Computed>,
    pub memory: Memory,
}

impl<'s, 'a> IrState<'s, 'a> {
    pub fn new(semantics: &'s Semantics<'s, 'a>, seed: u64) -> Self {
        let function = semantics.function;
        let first_value = |local: LocalId| match semantics.code.representations[local] {
            Representation::Frame(offset) => Computed::defined(STACK_POINTER.wrapping_add(offset).into()),
            _ if local < function.parameters => {
                Computed::defined(arithmetic::interesting(scramble([seed, local.raw().into()]), semantics.bits(local)))
            }
            _ => Computed::default(),
        };
        Self { semantics, values: function.locals.indices().map(first_value).collect(), memory: Memory::default() }
    }

    pub fn value(&self, operand: &Operand) -> Computed {
        match operand.value {
            Value::Local(local) => self.values[local],
            Value::Constant(_) => Computed::defined(arithmetic::constant(operand, self.semantics.types)),
        }
    }

    /// Gives all of a block's phis their values at once.
    pub fn enter(&mut self, from: BlockId, phis: impl Iterator<Item = InstructionId>) {
        let incoming = |id: InstructionId| {
            let phi = &self.semantics.function.instructions[id];
            let operand = phi.labels.iter().position(|&(block, _)| block == from).map(|index| &phi.operands[index]);
            let (result, incoming) = (phi.result?, operand.map_or(Computed::default(), |operand| self.value(operand)));
            Some((result, Computed { value: truncated(incoming.value, self.semantics.bits(result)), ..incoming }))
        };
        let values: Vec<_> = phis.filter_map(incoming).collect();
        for (phi, value) in values {
            self.values[phi] = value;
        }
    }

    pub fn execute(&mut self, id: InstructionId, call_seed: u64) {
        if let Some(result) = self.semantics.function.instructions[id].result {
            self.values[result] = self.semantics.result(id, &|operand| self.value(operand), &self.memory, call_seed);
        }
        if let Some((address, bytes, value)) = self.semantics.stored(id, &|operand| self.value(operand)) {
            self.memory.write(address, bytes, value);
        }
    }
}

/// The registers and memory of the machine code. Whatever the program has no right to rely on is filled with junk:
/// clobbered registers, and the bits above a narrow value.
pub struct MachineState<'s, 'a> {
    semantics: &'s Semantics<'s, 'a>,
    registers: [u128; Register::COUNT],
    at_entry: [u128; Register::COUNT],
    /// The spill slots, by word. They are kept apart from `memory`, so that a store through a wild pointer cannot hit
    /// one.
    spills: FxHashMap<u32, u64>,
    memory: Memory,
    types: &'s FxHashMap<usize, BaseType>,
    junk: u64,
}

impl<'s, 'a> MachineState<'s, 'a> {
    pub fn new(semantics: &'s Semantics<'s, 'a>, types: &'s FxHashMap<usize, BaseType>, seed: u64) -> Self {
        let mut registers = std::array::from_fn(|number| scramble([seed, number as u64]).into());
        registers[usize::from(RSP.0)] = STACK_POINTER.into();
        Self {
            semantics,
            registers,
            at_entry: registers,
            spills: FxHashMap::default(),
            memory: Memory::default(),
            types,
            junk: seed,
        }
    }

    fn junk(&mut self) -> u128 {
        self.junk = scramble([self.junk]);
        u128::from(self.junk) << 64 | u128::from(!self.junk)
    }

    fn read(&self, place: Place) -> u128 {
        let word = |word| u128::from(self.spills.get(&word).copied().unwrap_or(0));
        match place {
            Place::Register(register) => self.registers[usize::from(register.0)],
            Place::Slot(first) => word(first + 1) << 64 | word(first),
        }
    }

    fn write(&mut self, place: Place, value: u128, is_vector: bool) {
        match place {
            Place::Register(register) => {
                self.registers[usize::from(register.0)] = truncated(value, if is_vector { 128 } else { 64 })
            }
            Place::Slot(first) => {
                self.spills.insert(first, value as u64);
                if is_vector {
                    self.spills.insert(first + 1, (value >> 64) as u64);
                }
            }
        }
    }

    fn define(&mut self, (id, place): (VirtualId, Place), value: u128, bits: u32) {
        let register = self.semantics.code.virtuals[id];
        let width = register.class.width_for(bits);
        let above = self.junk().checked_shl(width).unwrap_or(0);
        self.write(
            place,
            truncated(value >> (64 * register.part), width) | above,
            register.class == RegisterClass::Vector,
        );
    }

    /// Reads an operand from where the allocator put it, or computes it if it was folded.
    fn value(&self, operand: &Operand<'a>, step: &Step, call_seed: u64) -> Computed {
        let semantics = self.semantics;
        let Value::Local(local) = operand.value else {
            return Computed::defined(arithmetic::constant(operand, semantics.types));
        };
        match (semantics.code.representations[local], semantics.function.locals[local].definition) {
            (Representation::Virtual(first), _) => {
                let half =
                    |id| step.uses.iter().find(|&&(used, _)| used == id).map_or(0, |&(_, place)| self.read(place));
                let is_pair = semantics.code.virtuals[first].class == RegisterClass::IntegerPair;
                let whole = if is_pair { half(first + 1) << 64 | truncated(half(first), 64) } else { half(first) };
                Computed::defined(truncated(whole, semantics.bits(local)))
            }
            (_, Some(id)) => {
                semantics.result(id, &|operand| self.value(operand, step, call_seed), &self.memory, call_seed)
            }
            (_, None) => Computed::default(),
        }
    }

    /// Runs one step. At the function's entry, the arguments are copied from `ir`.
    pub fn execute(&mut self, step: &Step<'a>, ir: &IrState, call_seed: u64) {
        let (semantics, value) = (self.semantics, |operand: &Operand<'a>| self.value(operand, step, call_seed));
        let (result, bits, store) = match step.action {
            Action::Compute(id) => {
                let bits = semantics.function.instructions[id].result.map_or(0, |result| semantics.bits(result));
                (semantics.result(id, &value, &self.memory, call_seed).value, bits, semantics.stored(id, &value))
            }
            Action::Materialize(operand) => (value(&operand).value, semantics.types.bits(operand.ty), None),
            Action::Copy { from, to } => {
                let is_vector = [from, to].iter().any(|place| place.register().is_some_and(Register::is_vector));
                return self.write(to, self.read(from), is_vector);
            }
            Action::Enter => {
                for &parameter in &step.definitions {
                    let local = semantics.code.virtuals[parameter.0].local.expect("a parameter is a local");
                    self.define(parameter, ir.values[local].value, semantics.bits(local));
                }
                self.at_entry = self.registers;
                return;
            }
            _ => (0, 0, None),
        };
        if let Some((address, bytes, value)) = store {
            self.memory.write(address, bytes, value);
        }
        let callee_may_use = Register::all().filter(|register| step.is_call && register.is_clobbered_by_calls());
        for register in step.clobbers.iter().chain(callee_may_use) {
            self.registers[usize::from(register.0)] = self.junk();
        }
        for &definition in &step.definitions {
            self.define(definition, result, bits);
        }
    }
}

impl Target for MachineState<'_, '_> {
    fn register(&self, number: u16) -> Option<u128> {
        self.registers.get(usize::from(number)).copied()
    }

    fn memory(&self, address: u64, bytes: u32) -> Option<u128> {
        let offset = address.wrapping_sub(STACK_POINTER + self.semantics.code.spill_area);
        if offset.is_multiple_of(8)
            && let Ok(word) = u32::try_from(offset / 8)
            && self.spills.contains_key(&word)
        {
            return Some(truncated(self.read(Place::Slot(word)), bytes.saturating_mul(8)));
        }
        Some(self.memory.read(address, bytes))
    }

    fn register_at_entry(&self, number: u16) -> Option<u128> {
        self.at_entry.get(usize::from(number)).copied()
    }

    fn base_type(&self, offset: usize) -> Option<BaseType> {
        self.types.get(&offset).copied()
    }
}
