//! Taint analysis of the reference: which numbers it computes from an address, the clock or a process id. Such a
//! number differs between builds even when both are right.
//!
//! Running the reference twice finds most of them, but not all. The low bits of a static's address are the same in
//! every run of one build, and differ in the other build. So taint is also followed through the reference's code, by
//! way of registers, stack slots, statics, arguments and results. It is not followed through the heap.
//!
//! The same pass finds the *unspecified* values, for which the language or the library allows several results.
//!
//! Unoptimised code keeps nothing in a register from one statement to the next, so reading it in address order is
//! as good as following its branches.

use std::collections::BTreeSet;
use std::ops::Range;

use rustc_hash::{FxHashMap, FxHashSet};

use super::binary::Binary;
use super::frame_layout::{FrameLayout, Storage, bytes_of};
use super::freedoms::Freedoms;
use super::function::Function;
use crate::code::{Arithmetic, Flow, Instruction, Register};
use crate::dwarf::{Scalar, ScalarKind, is_float};
use crate::model::IntervalTree;

/// Library functions whose results differ from run to run.
const TAINT_SOURCES: [&str; 8] =
    ["getpid", "getppid", "gettid", "time", "clock", "times", "arc4random", "arc4random_uniform"];
/// The ends of the paths of C++'s and Rust's clocks, as they are mangled.
const CLOCK_METHODS: [&str; 3] = ["_clock3nowEv", "7Instant3now", "10SystemTime3now"];
/// These store the time through a pointer, in two words.
const CLOCK_READERS: [&str; 2] = ["clock_gettime", "gettimeofday"];
/// Only the sign of their results is specified.
const COMPARERS: [&str; 10] =
    ["memcmp", "bcmp", "strcmp", "strncmp", "strcasecmp", "strncasecmp", "strcoll", "wcscmp", "wcsncmp", "wmemcmp"];
const SEED_SETTERS: [&str; 3] = ["srand", "srandom", "srand48"];
const SEED_USERS: [&str; 4] = ["rand", "random", "lrand48", "mrand48"];
/// The C library's random seed is treated as a static with this address.
const SEED: u64 = u64::MAX;
/// Code that is not position independent is linked at or above this address, and has addresses as plain constants.
const LEAST_FIXED_ADDRESS: u64 = 0x20_0000;

/// What a value is made from. A value made from several has the greatest of their taints.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
enum Taint {
    #[default]
    Clean,
    /// The result of a call, not yet stored in a variable. It is harmless unless it is one of several such arguments.
    CallResult,
    /// A product of floats, which is harmless until it is added to something.
    Product,
    /// A number of which only the sign is specified.
    SignOnly,
    Unspecified,
    /// An address, which is harmless until it is treated as a number.
    Pointer,
    /// The address of a scalar in the frame. Its distance from any other address depends on the frame's layout, so
    /// even a difference of two such addresses is tainted.
    LocalAddress,
    /// An argument that is tainted in some caller. It does not taint the results that other callers get.
    TaintedArgument,
    Tainted,
}

impl Taint {
    fn is_tainted(self) -> bool {
        self >= Self::TaintedArgument
    }

    fn is_unspecified(self) -> bool {
        matches!(self, Self::SignOnly | Self::Unspecified)
    }

    /// The part of the taint that is about the freedoms of the language, and lasts beyond a statement.
    fn of_language(self) -> Self {
        if (Self::Product..=Self::Unspecified).contains(&self) { self } else { Self::Clean }
    }

    /// The taint once the value is treated as a number.
    fn as_number(self) -> Self {
        if matches!(self, Self::Pointer | Self::LocalAddress) { Self::Tainted } else { self }
    }
}

/// What is known of one function so far. Taints only grow, so the analysis ends.
#[derive(Clone, Default, PartialEq)]
struct Summary {
    arguments: FxHashMap<Register, Taint>,
    /// The tainted scalars of its variables, by the offset of their first byte.
    slots: FxHashMap<i64, Taint>,
    result: Taint,
    returns_float: bool,
    /// Whether it branches on a tainted number, or looks something up by one.
    has_tainted_control_flow: bool,
    /// Whether it has the alignment checks that rustc adds. They branch on an address, but always go the same way.
    checks_alignment: bool,
}

/// Something outside a function on which its summary depends.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Dependency {
    ResultOf(usize),
    Static(u64),
}

/// Functions are known by their indices in the list that is given to `run`.
pub struct TaintAnalysis {
    summaries: Vec<Summary>,
    statics: FxHashMap<u64, Taint>,
    freedoms: Freedoms,
    function_starting_at: FxHashMap<u64, usize>,
    dependents: FxHashMap<Dependency, FxHashSet<usize>>,
    /// The functions that must be read, or read again.
    pending: BTreeSet<usize>,
}

impl TaintAnalysis {
    /// A function that has no frame layout is not read.
    pub fn run(binary: &Binary<'_>, functions: &[(&Function<'_>, Option<FrameLayout>)], freedoms: Freedoms) -> Self {
        let starts = functions.iter().map(|(function, _)| function.start);
        let mut analysis = Self {
            summaries: vec![Summary::default(); functions.len()],
            statics: FxHashMap::default(),
            freedoms,
            function_starting_at: starts.zip(0..).collect(),
            dependents: FxHashMap::default(),
            pending: (0..functions.len()).collect(),
        };
        while let Some(index) = analysis.pending.pop_first() {
            let (function, Some(layout)) = &functions[index] else { continue };
            let result_type = binary.program.type_of(function.entry);
            analysis.summaries[index].returns_float = result_type.is_some_and(is_float);
            let before = analysis.summaries[index].clone();
            let mut pass = FunctionPass::new(binary, &mut analysis, index, function, layout);
            for &span in function.spans() {
                binary.machine.decode(span, true, |instruction| pass.step(&instruction));
            }
            // A pointer that was found by a hash, such as a table's node, leads to the same data in any build.
            let returns_number = result_type.is_some_and(|it| it.tag() != gimli::DW_TAG_pointer_type);
            if !returns_number {
                analysis.summaries[index].result = Taint::Clean;
            }
            if analysis.summaries[index] != before {
                analysis.pending.insert(index);
            }
            if analysis.summaries[index].result != before.result {
                analysis.requeue_dependents(Dependency::ResultOf(index));
            }
        }
        analysis
    }

    fn requeue_dependents(&mut self, changed: Dependency) {
        if let Some(dependents) = self.dependents.get(&changed) {
            self.pending.extend(dependents);
        }
    }

    fn taint_static(&mut self, address: u64, taint: Taint) {
        if taint > self.statics.get(&address).copied().unwrap_or_default() {
            self.statics.insert(address, taint);
            self.requeue_dependents(Dependency::Static(address));
        }
    }

    /// The greatest taint of any value of this scalar.
    fn taint_of(&self, function: usize, storage: Storage, scalar: &Scalar) -> Taint {
        let known = match storage {
            _ if is_pointer(scalar) => None,
            Storage::Slot(start) => self.summaries[function].slots.get(&bytes_of(scalar, start).start),
            Storage::Static(start) => self.statics.get(&start.wrapping_add(scalar.bits.start / 8)),
            Storage::CallerMemory | Storage::Other => None,
        };
        known.copied().unwrap_or_default()
    }

    pub fn is_tainted(&self, function: usize, storage: Storage, scalar: &Scalar) -> bool {
        self.taint_of(function, storage, scalar).is_tainted()
    }

    pub fn is_unspecified(&self, function: usize, storage: Storage, scalar: &Scalar) -> bool {
        self.taint_of(function, storage, scalar).is_unspecified()
    }

    /// Whether the path through the function depends on a tainted number, so that any of its values may differ.
    pub fn has_tainted_control_flow(&self, function: usize) -> bool {
        let summary = &self.summaries[function];
        summary.has_tainted_control_flow && !summary.checks_alignment
    }
}

fn is_pointer(scalar: &Scalar) -> bool {
    matches!(scalar.kind, ScalarKind::Pointer | ScalarKind::Reference)
}

/// One pass over one function's instructions.
struct FunctionPass<'a, 'p> {
    binary: &'a Binary<'p>,
    analysis: &'a mut TaintAnalysis,
    index: usize,
    layout: &'a FrameLayout,
    /// The bytes of each scalar in the frame, with whether it is a pointer. The parts of a Rust enum are left out,
    /// because its variants share their bytes.
    scalars: IntervalTree<i64, bool>,
    registers: FxHashMap<Register, Taint>,
    /// What was last stored at each offset. This is consulted only for slots that belong to no variable.
    temporaries: FxHashMap<i64, Taint>,
    flags: Taint,
    /// The offset of the slot whose address was last taken.
    last_address_taken: Option<i64>,
}

impl<'a, 'p> FunctionPass<'a, 'p> {
    fn new(
        binary: &'a Binary<'p>,
        analysis: &'a mut TaintAnalysis,
        index: usize,
        function: &Function<'_>,
        layout: &'a FrameLayout,
    ) -> Self {
        let mut scalars = Vec::new();
        for (local, storage) in function.locals.iter().zip(&layout.storage) {
            let Storage::Slot(start) = *storage else { continue };
            for scalar in local.scalars.iter() {
                if scalar.variant.is_none() && !matches!(scalar.kind, ScalarKind::Discriminant(_)) {
                    scalars.push((bytes_of(scalar, start), is_pointer(scalar)));
                }
            }
        }
        Self {
            binary,
            registers: analysis.summaries[index].arguments.clone(),
            analysis,
            index,
            layout,
            scalars: scalars.into_iter().collect(),
            temporaries: FxHashMap::default(),
            flags: Taint::Clean,
            last_address_taken: None,
        }
    }

    fn summary(&mut self) -> &mut Summary {
        &mut self.analysis.summaries[self.index]
    }

    fn depend_on(&mut self, dependency: Dependency) {
        self.analysis.dependents.entry(dependency).or_default().insert(self.index);
    }

    fn taint_of_register(&self, register: Register) -> Taint {
        if register == self.layout.base.register {
            return Taint::Pointer;
        }
        self.registers.get(&register).copied().unwrap_or_default()
    }

    fn taint_of_static(&mut self, address: u64) -> Taint {
        self.depend_on(Dependency::Static(address));
        self.analysis.statics.get(&address).copied().unwrap_or_default()
    }

    fn taint_of_slot(&self, bytes: &Range<i64>) -> Taint {
        let tainted = &self.analysis.summaries[self.index].slots;
        let of_scalar = |(scalar, &is_pointer): (&Range<i64>, &bool)| {
            if is_pointer { Taint::Pointer } else { tainted.get(&scalar.start).copied().unwrap_or_default() }
        };
        match self.scalars.overlapping(bytes).into_iter().map(of_scalar).max() {
            Some(taint) => taint,
            None => self.temporaries.get(&bytes.start).copied().unwrap_or_default(),
        }
    }

    /// The registers of the float arguments.
    fn float_registers(&self) -> impl Iterator<Item = Register> + use<'a, 'p> {
        let abi = &self.binary.machine.abi;
        (gimli::X86_64::XMM0.0..=gimli::X86_64::XMM7.0).filter_map(|number| abi.register(gimli::Register(number)))
    }

    fn result_register(&self, is_float: bool) -> Register {
        match self.float_registers().next() {
            Some(first) if is_float => first,
            _ => self.binary.machine.abi.integer_result,
        }
    }

    fn step(&mut self, instruction: &Instruction) {
        match instruction.flow {
            Flow::Call(target) => self.call(target),
            Flow::Return => {
                let returns_float = self.summary().returns_float;
                let held = self.taint_of_register(self.result_register(returns_float));
                let result = if held == Taint::Tainted && !returns_float { held } else { held.of_language() };
                self.summary().result = result.max(self.summary().result);
            }
            _ => self.compute(instruction),
        }
    }

    fn compute(&mut self, instruction: &Instruction) {
        let arithmetic = self.binary.machine.arithmetic(instruction);
        let base = self.layout.base;
        let frame_access = instruction.accesses().find_map(|access| Some((access, base.bytes_accessed(access)?)));

        let mut input = instruction.reads.iter().map(|it| self.taint_of_register(it)).max().unwrap_or_default();
        if let Some((access, bytes)) = &frame_access
            && access.loads
        {
            input = input.max(self.taint_of_slot(bytes));
        }
        if instruction.accesses().next().is_none()
            && let Some(offset) = base.address_taken(instruction)
        {
            self.last_address_taken = Some(offset);
            let at_offset = self.scalars.overlapping(&(offset..offset + 1));
            let is_scalar = at_offset.iter().any(|(bytes, _)| bytes.start == offset);
            input = if is_scalar { Taint::LocalAddress } else { Taint::Pointer };
        }
        if instruction.reference != 0 {
            input = self.follow_reference(instruction, arithmetic, input);
        }

        let result = match arithmetic {
            // The distance between two pointers into one object is the same in any build.
            Arithmetic::Difference if input == Taint::Pointer => Taint::Clean,
            Arithmetic::Difference | Arithmetic::Bits => input.as_number(),
            Arithmetic::Comparison if !input.is_tainted() && input != Taint::Unspecified => Taint::Clean,
            Arithmetic::FloatProduct if self.analysis.freedoms.may_fuse => input.max(Taint::Product),
            Arithmetic::FloatSum if input == Taint::Product => Taint::Unspecified,
            Arithmetic::Fused => input.max(Taint::Unspecified),
            // `setcc` writes one byte of the register that held what was compared.
            Arithmetic::Conditional if input == Taint::SignOnly => self.flags,
            Arithmetic::Conditional => input.max(self.flags),
            Arithmetic::Nondeterministic => Taint::Tainted,
            _ => input,
        };
        if matches!(arithmetic, Arithmetic::Difference | Arithmetic::Bits | Arithmetic::Comparison) {
            self.flags = result;
        }
        let has_tainted_address =
            instruction.address_registers().iter().any(|it| self.taint_of_register(it).is_tainted());
        let has_tainted_branch = matches!(instruction.flow, Flow::Branch(_))
            && (self.flags.is_tainted() || self.flags == Taint::Unspecified);
        self.summary().has_tainted_control_flow |= has_tainted_address || has_tainted_branch;
        for register in instruction.writes.iter() {
            self.registers.insert(register, result);
        }
        if let Some((access, bytes)) = frame_access
            && access.stores
        {
            self.store(bytes, result);
        }
    }

    /// Deals with the fixed address in an instruction. Takes the taint of its other inputs, and returns that of all.
    fn follow_reference(&mut self, instruction: &Instruction, arithmetic: Arithmetic, input: Taint) -> Taint {
        let address = instruction.reference;
        if arithmetic == Arithmetic::Reference {
            return if self.is_address(instruction, address) { Taint::Pointer } else { input };
        }
        if self.binary.machine.text.fixed_pointer_at(address).is_some() {
            return Taint::Pointer;
        }
        let is_store = arithmetic == Arithmetic::Other && instruction.writes.is_empty();
        if is_store && (input.is_tainted() || input.is_unspecified()) {
            self.analysis.taint_static(address, if input.is_tainted() { Taint::Tainted } else { input });
            return input;
        }
        input.max(self.taint_of_static(address))
    }

    /// Whether a number that the instruction loads is an address, and not just a constant.
    fn is_address(&self, instruction: &Instruction, number: u64) -> bool {
        /// `.bss` has no bytes in the file. It is taken to end within this distance of the last section that has.
        const ROOM_FOR_BSS: u64 = 1 << 20;
        let text = &self.binary.machine.text;
        if let (Some(first), Some(last)) = (text.regions.first(), text.regions.last()) {
            let image = first.address..last.address + last.bytes.len() as u64 + ROOM_FOR_BSS;
            if first.address >= LEAST_FIXED_ADDRESS && image.contains(&number) {
                return true;
            }
        }
        // A constant appears in the instruction's bytes. An address that is relative to the instruction does not.
        let bytes = &text.bytes_at(instruction.address)[..instruction.length.into()];
        !bytes.windows(4).any(|window| window == (number as u32).to_le_bytes())
    }

    fn store(&mut self, bytes: Range<i64>, stored: Taint) {
        self.temporaries.insert(bytes.start, stored);
        let summary = &mut self.analysis.summaries[self.index];
        let scalars = self.scalars.overlapping(&bytes);
        let writes_pointer = scalars.iter().any(|&(_, &is_pointer)| is_pointer);
        // Whatever is later read through a tainted pointer is a look-up by a tainted number.
        summary.has_tainted_control_flow |= writes_pointer && stored.is_tainted();
        // A wide copy moves a pointer together with the numbers beside it, and that does not taint those numbers.
        let taint = if writes_pointer { stored } else { stored.as_number() };
        if !taint.is_tainted() && taint.of_language() == Taint::Clean {
            return;
        }
        for (scalar, &is_pointer) in scalars {
            if !is_pointer {
                let known = summary.slots.entry(scalar.start).or_default();
                *known = taint.max(*known);
            }
        }
    }

    fn call(&mut self, target: Option<u64>) {
        let machine = self.binary.machine;
        let arguments = self.arguments();
        let taints = || arguments.iter().map(|&(_, taint)| taint);
        let mut result = taints().filter(|taint| taint.is_tainted()).max().unwrap_or_default();
        let mut float_result = Taint::Clean;
        if let Some(&callee) = target.and_then(|target| self.analysis.function_starting_at.get(&target)) {
            self.pass_arguments(callee, &arguments);
            self.depend_on(Dependency::ResultOf(callee));
            let summary = &self.analysis.summaries[callee];
            if summary.returns_float {
                float_result = summary.result;
            } else {
                result = result.max(summary.result);
            }
        } else if taints().any(|taint| taint == Taint::Unspecified) {
            (result, float_result) = (result.max(Taint::Unspecified), Taint::Unspecified);
        }
        match target.and_then(|target| machine.name_of(target)) {
            Some(name) if TAINT_SOURCES.contains(&name) => result = Taint::Tainted,
            Some(name) if CLOCK_METHODS.iter().any(|method| name.contains(method)) => result = Taint::Tainted,
            Some(name) if CLOCK_READERS.contains(&name) => self.store_time(),
            Some(name) if COMPARERS.contains(&name) => result = result.max(Taint::SignOnly),
            Some(name) if SEED_SETTERS.contains(&name) && arguments[0].1 >= Taint::Pointer => {
                self.analysis.taint_static(SEED, Taint::Tainted)
            }
            Some(name) if SEED_USERS.contains(&name) => result = self.taint_of_static(SEED),
            Some(name) if name.contains("panic_misaligned_pointer") => self.summary().checks_alignment = true,
            _ => {}
        }
        if self.analysis.freedoms.may_reorder_arguments {
            result = result.max(Taint::CallResult);
        }
        self.registers.retain(|&register, _| !machine.abi.scratch.has(register));
        self.registers.insert(machine.abi.integer_result, result);
        self.registers.insert(self.result_register(true), float_result);
        self.flags = Taint::Clean;
        self.last_address_taken = None;
    }

    /// The taint of each register that may hold an argument of the call that is being made.
    fn arguments(&self) -> Vec<(Register, Taint)> {
        let integers = self.binary.machine.abi.integer_arguments.iter().map(|&it| (it, self.taint_of_register(it)));
        let floats = self.float_registers().map(|it| (it, self.taint_of_register(it).of_language()));
        let mut arguments: Vec<_> = integers.chain(floats).collect();
        // The calls that gave these results may have been made in either order.
        let is_order_open = arguments.iter().filter(|(_, taint)| *taint == Taint::CallResult).count() > 1;
        for (_, taint) in arguments.iter_mut().filter(|(_, taint)| *taint == Taint::CallResult) {
            *taint = if is_order_open { Taint::Unspecified } else { Taint::Clean };
        }
        arguments
    }

    fn store_time(&mut self) {
        if let Some(start) = self.last_address_taken {
            self.store(start..start + 16, Taint::Tainted);
        }
    }

    fn pass_arguments(&mut self, callee: usize, arguments: &[(Register, Taint)]) {
        for &(register, argument) in arguments {
            // To the callee, the address of a caller's local is a pointer like any other.
            let passed = if argument.is_tainted() { Taint::TaintedArgument } else { argument.min(Taint::Pointer) };
            let known = &mut self.analysis.summaries[callee].arguments;
            if passed > known.get(&register).copied().unwrap_or_default() {
                known.insert(register, passed);
                self.analysis.pending.insert(callee);
            }
        }
    }
}
