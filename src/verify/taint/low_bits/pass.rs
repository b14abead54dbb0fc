//! Reads one function of the unoptimised reference, and works out how each instruction passes an [`Origin`] on.
//!
//! An origin says whether a value is an address, or is made from the low bits of one. The parent module defines the
//! origins and their order, and also a *conversion*: an instruction that turns an address into its low bits.

use std::collections::BTreeSet;
use std::ops::Range;

use rustc_hash::{FxHashMap, FxHashSet};

use super::{Linkage, LowBitsAnalysis, Origin, Place, Summary};
use crate::code::{Arithmetic, Flow, Instruction, Register};
use crate::verify::binary::Binary;
use crate::verify::frame_layout::{FrameLayout, Storage, bytes_of};
use crate::verify::function::Function;
use crate::verify::run::Address;
use crate::verify::taint::fields::FieldTracker;
use crate::verify::taint::is_pointer;
use crate::verify::taint::pass::is_absolute_address;

const ADDRESS_BYTES: u64 = 8;

/// An instruction's operand in memory.
enum Operand {
    /// By offsets from the CFA.
    Frame(Range<i64>),
    Static(u64),
    Indirect,
}

pub struct FunctionPass<'a, 'p> {
    binary: &'a Binary<'p>,
    function: &'a Function<'p>,
    layout: &'a FrameLayout,
    linkage: &'a Linkage<'p>,
    analysis: &'a mut LowBitsAnalysis,
    summary: Summary,
    /// The 8-byte words of the frame that this pass has loaded from so far.
    words_loaded: FxHashSet<i64>,
    /// Whether a later instruction has changed the origin of one of those words. In a loop, the load would then get the
    /// new origin, so the function has to be read again.
    has_loaded_too_early: bool,
    fields: FieldTracker<'a, 'p>,
    /// The offsets from the CFA at which a variable starts.
    variables: BTreeSet<i64>,
    /// The offsets at which a scalar starts that is always a pointer.
    pointers: FxHashSet<i64>,
    /// The offsets whose address the function takes.
    addresses_taken: BTreeSet<i64>,
    registers: FxHashMap<Register, Origin>,
    flags: Origin,
}

impl<'a, 'p> FunctionPass<'a, 'p> {
    pub fn new(
        binary: &'a Binary<'p>,
        function: &'a Function<'p>,
        layout: &'a FrameLayout,
        linkage: &'a Linkage<'p>,
        analysis: &'a mut LowBitsAnalysis,
        summary: Summary,
    ) -> Self {
        let (mut variables, mut pointers) = (BTreeSet::new(), FxHashSet::default());
        for (local, &storage) in function.locals.iter().zip(&layout.storage) {
            let Storage::Slot(start) = storage else { continue };
            variables.insert(start);
            for scalar in local.scalars.iter() {
                let shares_its_bytes = scalar.variant.is_some() || scalar.union.is_some();
                if is_pointer(scalar) && !shares_its_bytes {
                    pointers.insert(bytes_of(scalar, start).start);
                }
            }
        }
        Self {
            binary,
            function,
            layout,
            linkage,
            analysis,
            summary,
            words_loaded: FxHashSet::default(),
            has_loaded_too_early: false,
            fields: FieldTracker::new(binary.program, function, layout),
            variables,
            pointers,
            addresses_taken: BTreeSet::new(),
            registers: FxHashMap::default(),
            flags: Origin::Clean,
        }
    }

    pub fn run(mut self) -> Summary {
        let (machine, start) = (self.binary.machine, self.function.start_address());
        let mut code = Vec::new();
        for &span in self.function.spans() {
            machine.decode(span, true, |instruction| code.push(instruction));
        }
        self.addresses_taken = code.iter().filter_map(|it| self.layout.base.address_taken(it)).collect();
        for &register in machine.abi.integer_arguments.iter() {
            let by_direct_call = self.read(Place::Argument(start, register));
            let by_indirect_call = self.read(Place::AnyArgument(register));
            self.registers.insert(register, by_direct_call.max(by_indirect_call));
        }
        for instruction in &code {
            self.step(instruction);
        }
        if self.has_loaded_too_early {
            self.analysis.pending.insert(start);
        }
        self.summary
    }

    fn read(&mut self, place: Place) -> Origin {
        self.analysis.read(place, self.function.start_address())
    }

    fn in_register(&self, register: Register) -> Origin {
        self.registers.get(&register).copied().unwrap_or_default()
    }

    fn step(&mut self, instruction: &Instruction) {
        match instruction.flow {
            Flow::Call(target) => self.call(target),
            Flow::Return if self.binary.program.type_of(self.function.entry).is_some() => {
                let result = self.in_register(self.binary.machine.abi.integer_result);
                self.analysis.write(Place::Result(self.function.start_address()), result);
                if result.is_low_bits() {
                    self.analysis.write(Place::AnyResult, result.in_shared_place());
                }
            }
            Flow::Branch(_) => self.summary.may_branch_on_low_bits |= self.flags.is_low_bits(),
            _ => self.compute(instruction),
        }
        self.fields.step(instruction);
    }

    fn compute(&mut self, instruction: &Instruction) {
        let machine = self.binary.machine;
        let arithmetic = machine.arithmetic(instruction);
        let mut inputs: Vec<Origin> = instruction.reads.iter().map(|it| self.in_register(it)).collect();
        let operands = machine.operands(instruction);
        let size = operands.memory_size;
        if operands.constant.is_some_and(|number| is_absolute_address(self.binary, number)) {
            inputs.push(Origin::Address);
        }
        let mut destination = None;
        if let Some(address) = operands.fixed_address {
            if size == 0 {
                // It takes the address without accessing memory, as `lea` does.
                inputs.push(Origin::Address);
            } else if instruction.writes.is_empty() && matches!(arithmetic, Arithmetic::Other | Arithmetic::Reference) {
                destination = Some(Operand::Static(address));
            } else {
                inputs.push(self.load(instruction, &Operand::Static(address), size));
            }
        } else if let Some(access) = instruction.accesses().next() {
            let operand = self.layout.base.bytes_accessed(access).map_or(Operand::Indirect, Operand::Frame);
            if access.loads {
                inputs.push(self.load(instruction, &operand, size));
            }
            if access.stores {
                destination = Some(operand);
            }
        } else if size != 0 && !instruction.writes.is_empty() {
            // It indexes a table at a fixed address, with no base register.
            inputs.push(self.load_indirectly(size));
        } else if size != 0 && arithmetic == Arithmetic::Other {
            destination = Some(Operand::Indirect);
        }

        let result = self.result_of(instruction, arithmetic, &inputs);
        if matches!(arithmetic, Arithmetic::Difference | Arithmetic::Bits | Arithmetic::Comparison) {
            self.flags = result;
        }
        for register in instruction.writes.iter() {
            self.registers.insert(register, result);
        }
        if let Some(operand) = destination {
            self.store(operand, size, result);
        }
    }

    fn result_of(&mut self, instruction: &Instruction, arithmetic: Arithmetic, inputs: &[Origin]) -> Origin {
        let input = inputs.iter().copied().max().unwrap_or_default();
        let addresses = || inputs.iter().copied().filter(|origin| origin.is_address());
        let address = self.function.module.at(instruction.address);
        if self.analysis.conversions.contains(&address) {
            return Origin::LowBits;
        }
        if input.is_address() && (arithmetic == Arithmetic::Bits || self.binary.machine.moves_low_byte(instruction)) {
            // Its result counts as clean unless a run confirms that it is a conversion.
            self.analysis.candidates.insert(address, *instruction);
            return Origin::Clean;
        }
        match arithmetic {
            // `setcc` writes only one byte of its register, so the register counts as its one input. The answer comes
            // from the flags alone, so that input is dropped.
            Arithmetic::Conditional if inputs.len() < 2 => self.flags,
            Arithmetic::Conditional => input.max(self.flags),
            Arithmetic::Comparison if input.is_address() => Origin::Clean,
            // The distance between two pointers into one object is the same in any build.
            Arithmetic::Difference if addresses().count() == 2 => Origin::Clean,
            // An address plus an index is an address.
            Arithmetic::Other => addresses().max().unwrap_or(input),
            _ => input,
        }
    }

    /// Whether a pointer can lead to the variable that has this offset.
    fn is_exposed(&self, offset: i64) -> bool {
        let start = self.variables.range(..=offset).next_back().copied().unwrap_or(offset);
        self.addresses_taken.range(start..=offset).next().is_some()
    }

    fn static_bytes(&self, start: u64, size: u64) -> impl Iterator<Item = Place> + use<> {
        let module = self.function.module;
        (0..size).map(move |offset| Place::StaticByte(module.at(start.wrapping_add(offset))))
    }

    fn load(&mut self, instruction: &Instruction, operand: &Operand, size: u64) -> Origin {
        let origin = match operand {
            Operand::Frame(bytes) if size == ADDRESS_BYTES && self.pointers.contains(&bytes.start) => Origin::Address,
            Operand::Frame(bytes) => {
                self.words_loaded.extend(bytes.start.div_euclid(8)..=(bytes.end - 1).div_euclid(8));
                let stored = bytes.clone().filter_map(|it| self.summary.frame.get(&it).copied()).max();
                let indirect = if self.is_exposed(bytes.start) { self.load_indirectly(size) } else { Origin::Clean };
                stored.unwrap_or_default().max(indirect)
            }
            &Operand::Static(start) => {
                let stored = self.static_bytes(start, size).map(|place| self.read(place)).max();
                stored.unwrap_or_default().max(self.load_indirectly(size))
            }
            // A table entry that low bits have chosen depends on them.
            Operand::Indirect
                if instruction.address_registers().iter().any(|it| self.in_register(it).is_low_bits()) =>
            {
                Origin::MaybeLowBits
            }
            // A narrow member of a union may be part of an address that was stored in another member.
            Operand::Indirect if size < ADDRESS_BYTES && self.fields.reaches_wide_union(instruction) => {
                if size < 4 {
                    self.analysis.candidates.insert(self.function.module.at(instruction.address), *instruction);
                    return self.load_indirectly(size);
                }
                self.load_indirectly(size).max(Origin::MaybeAddress)
            }
            Operand::Indirect => self.load_indirectly(size),
        };
        // One byte of an address counts as its low bits.
        if size == 1 { origin.without_high_bits() } else { origin }
    }

    fn load_indirectly(&mut self, size: u64) -> Origin {
        let least = if size >= ADDRESS_BYTES { Origin::MaybeAddress } else { Origin::Clean };
        self.read(Place::Memory(size)).max(least)
    }

    fn store(&mut self, operand: Operand, size: u64, origin: Origin) {
        match operand {
            Operand::Frame(bytes) => {
                if self.is_exposed(bytes.start) {
                    self.analysis.write(Place::Memory(size), origin.in_shared_place());
                }
                self.store_in_frame(bytes, origin);
            }
            Operand::Static(start) => {
                self.analysis.write(Place::Memory(size), origin.in_shared_place());
                for place in self.static_bytes(start, size) {
                    self.analysis.write(place, origin);
                }
            }
            Operand::Indirect => {
                self.analysis.write(Place::Memory(size), origin.in_shared_place());
                self.summary.stores_low_bits_indirectly |= origin.is_low_bits();
            }
        }
    }

    fn store_in_frame(&mut self, bytes: Range<i64>, origin: Origin) {
        if origin == Origin::Clean {
            return;
        }
        for offset in bytes {
            if origin > self.summary.frame.get(&offset).copied().unwrap_or_default() {
                self.summary.frame.insert(offset, origin);
                self.has_loaded_too_early |= self.words_loaded.contains(&offset.div_euclid(8));
            }
        }
    }

    /// The start of the function that a call reaches, in the program or in a watched shared library.
    fn callee(&self, target: u64) -> Option<Address> {
        if self.binary.function_at(target).is_some() {
            return Some(self.binary.id.at(target));
        }
        self.linkage.definitions.get(self.binary.machine.name_of(target)?).copied()
    }

    fn call(&mut self, target: Option<u64>) {
        let machine = self.binary.machine;
        let arguments: Vec<_> = machine.abi.integer_arguments.iter().map(|&it| (it, self.in_register(it))).collect();
        let result = if let Some(callee) = target.and_then(|target| self.callee(target)) {
            for (register, origin) in arguments {
                self.analysis.write(Place::Argument(callee, register), origin);
            }
            self.read(Place::Result(callee))
        } else if let Some(name) = target.and_then(|target| machine.name_of(target)) {
            // The callee is not watched, so its result can only be guessed from its arguments.
            let may_mask = self.linkage.foreign.contains(name);
            let is_suspect = |origin: Origin| origin.is_low_bits() || (may_mask && origin == Origin::Address);
            if arguments.iter().any(|&(_, origin)| is_suspect(origin)) { Origin::MaybeLowBits } else { Origin::Clean }
        } else {
            // The callee is not known, as in a call through a pointer.
            for (register, origin) in arguments.into_iter().filter(|(_, origin)| origin.is_low_bits()) {
                self.analysis.write(Place::AnyArgument(register), origin.in_shared_place());
            }
            self.read(Place::AnyResult)
        };
        self.registers.retain(|&register, _| !machine.abi.scratch.has(register));
        self.registers.insert(machine.abi.integer_result, result);
        self.flags = Origin::Clean;
    }
}
