//! Reads one function of the unoptimised reference, and works out how each instruction passes taint on.
//!
//! A value's *taint* says why it may differ between two correct builds, as a number that is made from an address does.
//! [`Taint`], in the parent module, lists the kinds from least to greatest. A value that is made from several inputs
//! has the greatest of their taints, which is what each `max` here computes. A *scalar* is one number or pointer in a
//! variable.

use std::ops::Range;

use rustc_hash::FxHashMap;

use super::fields::{FieldAccess, FieldTracker};
use super::{Dependency, Place, Summary, Taint, TaintAnalysis, is_pointer};
use crate::code::{Arithmetic, Flow, Instruction, Register};
use crate::dwarf::ScalarKind;
use crate::model::IntervalTree;
use crate::verify::binary::Binary;
use crate::verify::frame_layout::{FrameLayout, Storage, bytes_of};
use crate::verify::function::Function;

/// Library functions whose results differ from run to run.
const TAINT_SOURCES: [&str; 8] =
    ["getpid", "getppid", "gettid", "time", "clock", "times", "arc4random", "arc4random_uniform"];
/// Parts of the mangled symbols of the functions that read a clock: C++'s `steady_clock::now` and its siblings, and
/// Rust's `Instant::now` and `SystemTime::now`.
const MANGLED_CLOCK_NAMES: [&str; 3] = ["_clock3nowEv", "7Instant3now", "10SystemTime3now"];
/// Library functions that store the time through a pointer, as two 8-byte words.
const CLOCK_READERS: [&str; 2] = ["clock_gettime", "gettimeofday"];
/// Library functions that compare. Only the sign of their results is specified.
const COMPARERS: [&str; 10] =
    ["memcmp", "bcmp", "strcmp", "strncmp", "strcasecmp", "strncasecmp", "strcoll", "wcscmp", "wcsncmp", "wmemcmp"];
const SEED_SETTERS: [&str; 3] = ["srand", "srandom", "srand48"];
const SEED_USERS: [&str; 4] = ["rand", "random", "lrand48", "mrand48"];
/// Code that is not position independent is linked at or above this address, and has addresses as plain constants.
const LEAST_ABSOLUTE_ADDRESS: u64 = 0x20_0000;

/// One pass over one function's instructions.
pub struct FunctionPass<'a, 'p> {
    binary: &'a Binary<'p>,
    analysis: &'a mut TaintAnalysis,
    /// The index of this function in `analysis.summaries`.
    function_index: usize,
    layout: &'a FrameLayout,
    /// The bytes of each scalar in the frame, as offsets from the CFA, with whether it is a pointer. The parts of a
    /// Rust enum are left out, because its variants share their bytes.
    scalars: IntervalTree<i64, bool>,
    fields: FieldTracker<'a, 'p>,
    registers: FxHashMap<Register, Taint>,
    /// The taint of what was last stored at each offset from the CFA. This is consulted only for slots that belong to
    /// no variable.
    temporaries: FxHashMap<i64, Taint>,
    /// The taint of the processor's condition flags.
    flags: Taint,
    /// The offset of the slot whose address was last taken.
    last_address_taken: Option<i64>,
}

impl<'a, 'p> FunctionPass<'a, 'p> {
    pub fn new(
        binary: &'a Binary<'p>,
        analysis: &'a mut TaintAnalysis,
        function_index: usize,
        function: &Function<'p>,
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
            registers: analysis.summaries[function_index].arguments.clone(),
            analysis,
            function_index,
            layout,
            scalars: scalars.into_iter().collect(),
            fields: FieldTracker::new(binary.program, function, layout),
            temporaries: FxHashMap::default(),
            flags: Taint::Clean,
            last_address_taken: None,
        }
    }

    fn summary(&mut self) -> &mut Summary {
        &mut self.analysis.summaries[self.function_index]
    }

    /// Asks for this function to be read again whenever the taint of `dependency` grows.
    fn depend_on(&mut self, dependency: Dependency) {
        self.analysis.dependents.entry(dependency).or_default().insert(self.function_index);
    }

    fn taint_of_register(&self, register: Register) -> Taint {
        if register == self.layout.base.register {
            return Taint::Pointer;
        }
        self.registers.get(&register).copied().unwrap_or_default()
    }

    fn taint_of_place(&mut self, place: Place) -> Taint {
        self.depend_on(Dependency::Place(place));
        self.analysis.places.get(&place).copied().unwrap_or_default()
    }

    fn taint_of_slot(&self, bytes: &Range<i64>) -> Taint {
        let tainted = &self.analysis.summaries[self.function_index].slots;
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

    /// Call this for each of the function's instructions, in address order.
    pub fn step(&mut self, instruction: &Instruction) {
        let field_access = self.fields.step(instruction);
        match instruction.flow {
            Flow::Call(target) => self.call(target),
            Flow::Return => {
                let returns_float = self.summary().returns_float;
                let held = self.taint_of_register(self.result_register(returns_float));
                // `TaintedArgument` is dropped here, since each caller adds the taint of its own arguments.
                let result = if held == Taint::Tainted && !returns_float { held } else { held.only_compiler_choice() };
                self.summary().result = result.max(self.summary().result);
            }
            _ => self.compute(instruction, field_access),
        }
    }

    /// Handles any instruction that is not a call or a return.
    fn compute(&mut self, instruction: &Instruction, field_access: Option<FieldAccess>) {
        let arithmetic = self.binary.machine.arithmetic(instruction);
        let base = self.layout.base;
        let frame_access = instruction.accesses().find_map(|access| Some((access, base.bytes_accessed(access)?)));

        let mut input = instruction.reads.iter().map(|it| self.taint_of_register(it)).max().unwrap_or_default();
        if let Some((access, bytes)) = &frame_access
            && access.loads
        {
            input = input.max(self.taint_of_slot(bytes));
        }
        // As in `lea rax, [rbp - 8]`.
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
        if let Some(access) = field_access {
            input = self.follow_field(access, input);
        }

        let result = match arithmetic {
            // The distance between two pointers into one object is the same in any build.
            Arithmetic::Difference if input == Taint::Pointer => Taint::Clean,
            Arithmetic::Difference | Arithmetic::Bits => input.as_number(),
            // Comparing pointers, or testing the sign of a result of `memcmp`, gives the same answer in any build.
            Arithmetic::Comparison if !input.is_tainted() && input != Taint::Unspecified => Taint::Clean,
            Arithmetic::FloatProduct if self.analysis.allowed_differences.may_fuse => input.max(Taint::Product),
            Arithmetic::FloatSum if input == Taint::Product => Taint::Unspecified,
            Arithmetic::Fused => input.max(Taint::Unspecified),
            // `setcc` writes only one byte of its register, so the register counts as an input. In `memcmp(..) < 0` it
            // still holds the result of `memcmp`, but the answer comes from the flags alone, so `input` is dropped.
            Arithmetic::Conditional if input == Taint::SignOnly => self.flags,
            Arithmetic::Conditional => input.max(self.flags),
            Arithmetic::Nondeterministic => Taint::Tainted,
            _ => input,
        };
        if matches!(arithmetic, Arithmetic::Difference | Arithmetic::Bits | Arithmetic::Comparison) {
            self.flags = result;
        }
        let has_tainted_lookup =
            instruction.address_registers().iter().any(|it| self.taint_of_register(it).is_tainted());
        let has_tainted_branch = matches!(instruction.flow, Flow::Branch(_))
            && (self.flags.is_tainted() || self.flags == Taint::Unspecified);
        self.summary().has_tainted_branch_or_lookup |= has_tainted_lookup || has_tainted_branch;
        for register in instruction.writes.iter() {
            self.registers.insert(register, result);
        }
        let has_store = instruction.accesses().any(|access| access.stores);
        if let Some((access, bytes)) = frame_access
            && access.stores
        {
            self.store(bytes, result);
        } else if has_store && (result.is_tainted() || result.is_unspecified_or_sign_only()) {
            self.summary().stored_indirectly = result.max(self.summary().stored_indirectly);
        }
    }

    /// Handles an instruction whose `reference` is set. That number is the address of a static that it accesses, or an
    /// address or plain constant that it loads. `input` is the taint of its other inputs. Returns the taint of all its
    /// inputs together.
    fn follow_reference(&mut self, instruction: &Instruction, arithmetic: Arithmetic, input: Taint) -> Taint {
        let address = instruction.reference;
        if arithmetic == Arithmetic::Reference {
            return if loads_address(self.binary, instruction) { Taint::Pointer } else { input };
        }
        // The instruction loads a pointer that the program cannot change, such as an entry of the GOT.
        if self.binary.machine.text.fixed_pointer_at(address).is_some() {
            return Taint::Pointer;
        }
        let is_store = arithmetic == Arithmetic::Other && instruction.writes.is_empty();
        if is_store && (input.is_tainted() || input.is_unspecified_or_sign_only()) {
            self.analysis.taint_place(Place::Static(address), if input.is_tainted() { Taint::Tainted } else { input });
            return input;
        }
        input.max(self.taint_of_place(Place::Static(address)))
    }

    /// As `follow_reference`, for an instruction that loads or stores a member of a struct through a pointer.
    fn follow_field(&mut self, access: FieldAccess, input: Taint) -> Taint {
        let place = Place::Field(access.field);
        if !access.is_store {
            return input.max(self.taint_of_place(place));
        }
        match input {
            Taint::Pointer | Taint::LocalAddress => self.analysis.taint_place(place, Taint::Pointer),
            Taint::Tainted | Taint::SignOnly | Taint::Unspecified => self.analysis.taint_place(place, input),
            // An argument is tainted in some calls only, and the member stands for every object of its type.
            Taint::TaintedArgument | Taint::Clean | Taint::CallResult | Taint::Product => {}
        }
        input
    }

    /// Handles a store to these bytes of the frame.
    fn store(&mut self, bytes: Range<i64>, stored: Taint) {
        self.temporaries.insert(bytes.start, stored);
        let summary = &mut self.analysis.summaries[self.function_index];
        let scalars = self.scalars.overlapping(&bytes);
        let writes_pointer = scalars.iter().any(|&(_, &is_pointer)| is_pointer);
        // Whatever is later read through a tainted pointer is a look-up by a tainted number.
        summary.has_tainted_branch_or_lookup |= writes_pointer && stored.is_tainted();
        // An address that is stored only into numbers has become a number, and is tainted. If the store covers a
        // pointer too, the address is taken to belong to that pointer. It then stays a harmless address, and does not
        // taint any numbers that are copied along with it.
        let taint = if writes_pointer { stored } else { stored.as_number() };
        if !taint.is_tainted() && taint.only_compiler_choice() == Taint::Clean {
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
            Some(name) if MANGLED_CLOCK_NAMES.iter().any(|part| name.contains(part)) => result = Taint::Tainted,
            Some(name) if CLOCK_READERS.contains(&name) => self.store_time(),
            Some(name) if COMPARERS.contains(&name) => result = result.max(Taint::SignOnly),
            Some(name) if SEED_SETTERS.contains(&name) && arguments[0].1 >= Taint::Pointer => {
                self.analysis.taint_place(Place::Seed, Taint::Tainted)
            }
            Some(name) if SEED_USERS.contains(&name) => result = self.taint_of_place(Place::Seed),
            Some(name) if name.contains("panic_misaligned_pointer") => self.summary().checks_alignment = true,
            _ => {}
        }
        // Two compilers may make the calls in `f(g(), h())` in different orders. Each result is marked, so that
        // `arguments` can tell when one call is passed several of them.
        if self.analysis.allowed_differences.has_other_compiler {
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
        let floats = self.float_registers().map(|it| (it, self.taint_of_register(it).only_compiler_choice()));
        let mut arguments: Vec<_> = integers.chain(floats).collect();
        // If several arguments are results of calls, those calls may have been made in any order.
        let call_results = arguments.iter().filter(|(_, taint)| *taint == Taint::CallResult).count();
        for (_, taint) in &mut arguments {
            if *taint == Taint::CallResult {
                *taint = if call_results > 1 { Taint::Unspecified } else { Taint::Clean };
            }
        }
        arguments
    }

    /// Taints the `timespec` or `timeval` that a call fills in. Its address is the one that was taken last.
    fn store_time(&mut self) {
        if let Some(start) = self.last_address_taken {
            self.store(start..start + 16, Taint::Tainted);
        }
    }

    /// Adds these taints to those of the callee's arguments. If any has grown, the callee has to be read again.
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

/// Whether this constant is an address in the binary. That can be so only if the binary is not position independent.
pub fn is_absolute_address(binary: &Binary<'_>, number: u64) -> bool {
    /// `.bss` has no bytes in the file. It is taken to end within this distance of the last section that has.
    const ROOM_FOR_BSS: u64 = 1 << 20;
    let regions = &binary.machine.text.regions;
    let (Some(first), Some(last)) = (regions.first(), regions.last()) else { return false };
    let image = first.address..last.address + last.bytes.len() as u64 + ROOM_FOR_BSS;
    first.address >= LEAST_ABSOLUTE_ADDRESS && image.contains(&number)
}

/// Whether the number in the instruction's `reference` is an address, and not just a constant.
fn loads_address(binary: &Binary<'_>, instruction: &Instruction) -> bool {
    let number = instruction.reference;
    // A constant appears in the instruction's bytes. An address that is relative to the instruction does not.
    let bytes = &binary.machine.text.bytes_at(instruction.address)[..instruction.length.into()];
    is_absolute_address(binary, number) || !bytes.windows(4).any(|window| window == (number as u32).to_le_bytes())
}
