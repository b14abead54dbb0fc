//! Finding the numbers that the reference computes from an address, the clock or a process id.
//!
//! Running twice finds most of them, but not all: the low bits of a static's address are the same in every run of
//! one build, and differ in the other. So such values are also followed through the reference's code, by way of
//! registers, slots, statics, arguments and results. They are not followed through the heap.
//!
//! Unoptimised code keeps nothing in a register from one statement to the next, so reading it in address order is
//! as good as following its branches.

use std::collections::BTreeSet;

use rustc_hash::{FxHashMap, FxHashSet};

use super::binary::Binary;
use super::function::Function;
use super::slots::{Home, Slots, bytes_of, overlap};
use crate::code::{Arithmetic, Flow, Instruction, Register};
use crate::dwarf::{Scalar, ScalarKind};

const SOURCES: [&str; 8] =
    ["getpid", "getppid", "gettid", "time", "clock", "times", "arc4random", "arc4random_uniform"];
const SEEDERS: [&str; 3] = ["srand", "srandom", "srand48"];
const SEEDED: [&str; 4] = ["rand", "random", "lrand48", "mrand48"];
/// Stands among the statics for the C library's seed.
const SEED: u64 = u64::MAX;
/// The registers of the first six arguments, and that of the result, as DWARF numbers them.
const ARGUMENTS: [u16; 6] = [5, 4, 1, 2, 8, 9];
const RESULT: u16 = 0;
/// Code that is not position independent is linked from here on, and takes addresses as plain numbers.
const LEAST_FIXED_ADDRESS: u64 = 0x20_0000;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
enum Origin {
    #[default]
    Source,
    /// An address, which is harmless until it is treated as a number.
    Pointer,
    /// The address of a small variable, whose distance from any other depends on the frame.
    Local,
    /// By chance in some caller. It does not taint the results that other callers get.
    Argument,
    Chance,
}

impl Origin {
    fn is_by_chance(self) -> bool {
        self >= Self::Argument
    }

    fn as_number(self) -> Self {
        if matches!(self, Self::Pointer | Self::Local) { Self::Chance } else { self }
    }
}

#[derive(Clone, Default, PartialEq)]
struct Summary {
    arguments: [Origin; 6],
    /// Its variables' numbers that are by chance, by their first byte.
    slots: FxHashMap<i64, Origin>,
    returns_chance: bool,
    /// Whether it branches on such a number, or looks something up by it.
    is_steered: bool,
    /// Whether it has the checks of alignment that rustc adds, which branch on an address and always go one way.
    checks_alignment: bool,
}

/// What the result of a walk depends on.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Input {
    Function(usize),
    Static(u64),
}

pub struct Chance {
    summaries: Vec<Summary>,
    statics: FxHashSet<u64>,
    starts: FxHashMap<u64, usize>,
    readers: FxHashMap<Input, FxHashSet<usize>>,
    pending: BTreeSet<usize>,
}

impl Chance {
    /// Functions are known by their index here. One without slots is not read.
    pub fn find(binary: &Binary<'_>, functions: &[(&Function<'_>, Option<Slots>)]) -> Self {
        let mut chance = Self {
            summaries: vec![Summary::default(); functions.len()],
            statics: FxHashSet::default(),
            starts: functions.iter().enumerate().map(|(index, it)| (it.0.start, index)).collect(),
            readers: FxHashMap::default(),
            pending: (0..functions.len()).collect(),
        };
        while let Some(index) = chance.pending.pop_first() {
            let (function, Some(slots)) = &functions[index] else { continue };
            let before = chance.summaries[index].clone();
            let mut walk = Walk::new(binary, &mut chance, index, function, slots);
            function.spans().iter().for_each(|&span| binary.machine.decode(span, true, |it| walk.follow(&it)));
            // A pointer that was found by a hash, as a table's node is, leads to the same data in any build.
            let result = binary.program.type_of(function.entry);
            chance.summaries[index].returns_chance &= result.is_some_and(|it| it.tag() != gimli::DW_TAG_pointer_type);
            if chance.summaries[index] != before {
                chance.pending.insert(index);
            }
            if chance.summaries[index].returns_chance != before.returns_chance {
                chance.wake(Input::Function(index));
            }
        }
        chance
    }

    fn wake(&mut self, input: Input) {
        self.pending.extend(self.readers.get(&input).into_iter().flatten());
    }

    fn taint_static(&mut self, address: u64) {
        if self.statics.insert(address) {
            self.wake(Input::Static(address));
        }
    }

    /// Whether some value of this scalar is by chance.
    pub fn decides(&self, function: usize, home: Home, scalar: &Scalar) -> bool {
        !is_pointer(scalar)
            && match home {
                Home::Slot(start) => self.summaries[function].slots.contains_key(&bytes_of(scalar, start).start),
                Home::Static(start) => self.statics.contains(&start.wrapping_add(scalar.bits.start / 8)),
                Home::Lent | Home::Other => false,
            }
    }

    /// Whether the function's path is by chance, and so any of its values may be.
    pub fn steers(&self, function: usize) -> bool {
        self.summaries[function].is_steered && !self.summaries[function].checks_alignment
    }
}

fn is_pointer(scalar: &Scalar) -> bool {
    matches!(scalar.kind, ScalarKind::Pointer | ScalarKind::Reference)
}

/// One pass over one function.
struct Walk<'a, 'p> {
    binary: &'a Binary<'p>,
    chance: &'a mut Chance,
    index: usize,
    slots: &'a Slots,
    /// The bytes of each scalar that no other shares, and whether it is a pointer.
    scalars: Vec<(std::ops::Range<i64>, bool)>,
    registers: FxHashMap<Register, Origin>,
    /// The slots that are no variable's.
    temporaries: FxHashMap<i64, Origin>,
    flags: Origin,
}

impl<'a, 'p> Walk<'a, 'p> {
    fn new(
        binary: &'a Binary<'p>,
        chance: &'a mut Chance,
        index: usize,
        function: &Function<'_>,
        slots: &'a Slots,
    ) -> Self {
        let mut scalars = Vec::new();
        for (local, home) in function.locals.iter().zip(&slots.homes) {
            let Home::Slot(start) = *home else { continue };
            let own =
                local.scalars.iter().filter(|it| it.guard.is_none() && !matches!(it.kind, ScalarKind::Selector(_)));
            scalars.extend(own.map(|scalar| (bytes_of(scalar, start), is_pointer(scalar))));
        }
        let arguments = ARGUMENTS.into_iter().zip(chance.summaries[index].arguments);
        let registers = arguments.filter_map(|(number, origin)| Some((register(binary, number)?, origin))).collect();
        Self {
            binary,
            chance,
            index,
            slots,
            scalars,
            registers,
            temporaries: FxHashMap::default(),
            flags: Origin::Source,
        }
    }

    fn in_register(&self, number: u16) -> Origin {
        register(self.binary, number).and_then(|it| self.registers.get(&it).copied()).unwrap_or_default()
    }

    fn depends_on(&mut self, input: Input) {
        self.chance.readers.entry(input).or_default().insert(self.index);
    }

    fn in_static(&mut self, address: u64) -> Origin {
        self.depends_on(Input::Static(address));
        if self.chance.statics.contains(&address) { Origin::Chance } else { Origin::Source }
    }

    fn follow(&mut self, instruction: &Instruction) {
        let machine = &self.binary.machine;
        match instruction.flow {
            Flow::Call(target) => return self.call(target),
            Flow::Return => {
                return self.chance.summaries[self.index].returns_chance |= self.in_register(RESULT) == Origin::Chance;
            }
            _ => {}
        }
        let arithmetic = machine.arithmetic(instruction);

        let of_register = |it: Register| {
            if it == self.slots.base_register {
                Origin::Pointer
            } else {
                self.registers.get(&it).copied().unwrap_or_default()
            }
        };
        let mut origin = instruction.reads.iter().map(of_register).max().unwrap_or_default();
        let accesses = instruction.accesses.iter().flatten().filter(|access| access.index.is_none());
        let in_frame = accesses.filter_map(|it| Some((it, self.slots.reached(it.base, it.offset, it.size)?))).next();
        if let Some((_, bytes)) = in_frame.as_ref().filter(|(access, _)| access.loads) {
            origin = origin.max(self.in_slot(bytes));
        }
        if let Some(taken) = self.slots.taken_by(instruction).filter(|_| instruction.accesses[0].is_none()) {
            origin = if self.scalars.iter().any(|it| it.0.start == taken) { Origin::Local } else { Origin::Pointer };
        }
        match (instruction.reference, arithmetic) {
            (0, _) => {}
            (address, Arithmetic::Reference) if self.is_address(instruction, address) => origin = Origin::Pointer,
            (_, Arithmetic::Reference) => {}
            (address, _) if machine.text.fixed_pointer_at(address).is_some() => origin = Origin::Pointer,
            (address, Arithmetic::Other) if instruction.writes.is_empty() && origin.is_by_chance() => {
                self.chance.taint_static(address)
            }
            (address, _) => origin = origin.max(self.in_static(address)),
        }
        origin = match arithmetic {
            Arithmetic::Difference if origin == Origin::Pointer => Origin::Source,
            Arithmetic::Difference | Arithmetic::Bits => origin.as_number(),
            Arithmetic::Comparison if !origin.is_by_chance() => Origin::Source,
            Arithmetic::Choice => origin.max(self.flags),
            Arithmetic::Chance => Origin::Chance,
            _ => origin,
        };
        if matches!(arithmetic, Arithmetic::Difference | Arithmetic::Bits | Arithmetic::Comparison) {
            self.flags = origin;
        }
        let mut addressing = instruction.accesses.iter().flatten().flat_map(|it| [Some(it.base), it.index]).flatten();
        let looks_up = addressing.any(|it| {
            it != self.slots.base_register && self.registers.get(&it).is_some_and(|origin| origin.is_by_chance())
        });
        let branches = matches!(instruction.flow, Flow::Branch(_)) && self.flags.is_by_chance();
        self.chance.summaries[self.index].is_steered |= looks_up || branches;
        self.registers.extend(instruction.writes.iter().map(|register| (register, origin)));
        if let Some((_, bytes)) = in_frame.filter(|(access, _)| access.stores) {
            self.store(bytes, origin);
        }
    }

    fn is_address(&self, instruction: &Instruction, number: u64) -> bool {
        /// Statics without a first value lie somewhere past the last section that has bytes.
        const ROOM_FOR_STATICS: u64 = 1 << 20;
        let regions = &self.binary.machine.text.regions;
        let is_fixed = regions.first().zip(regions.last()).is_some_and(|(first, last)| {
            let end = last.address + last.bytes.len() as u64 + ROOM_FOR_STATICS;
            first.address >= LEAST_FIXED_ADDRESS && (first.address..end).contains(&number)
        });
        // An operand that is relative to the instruction does not appear in its bytes.
        let bytes = &self.binary.machine.text.bytes_at(instruction.address)[..instruction.length.into()];
        is_fixed || !bytes.windows(4).any(|it| it == (number as u32).to_le_bytes())
    }

    fn in_slot(&self, bytes: &std::ops::Range<i64>) -> Origin {
        let tainted = &self.chance.summaries[self.index].slots;
        let own = self.scalars.iter().filter(|it| overlap(&it.0, bytes));
        let origins =
            own.map(
                |(own, is_pointer)| {
                    if *is_pointer { Origin::Pointer } else { tainted.get(&own.start).copied().unwrap_or_default() }
                },
            );
        origins.max().or(self.temporaries.get(&bytes.start).copied()).unwrap_or_default()
    }

    fn store(&mut self, bytes: std::ops::Range<i64>, origin: Origin) {
        self.temporaries.insert(bytes.start, origin);
        let mut own = self.scalars.iter().filter(|it| overlap(&it.0, &bytes));
        self.chance.summaries[self.index].is_steered |= origin.is_by_chance() && own.clone().any(|it| it.1);
        // A wide copy moves a pointer and the numbers beside it together.
        let origin =
            if own.clone().any(|it| it.1) && !origin.is_by_chance() { Origin::Source } else { origin.as_number() };
        for (own, _) in own.by_ref().filter(|(_, is_pointer)| !is_pointer && origin.is_by_chance()) {
            let known = self.chance.summaries[self.index].slots.entry(own.start).or_default();
            *known = origin.max(*known);
        }
    }

    fn call(&mut self, target: Option<u64>) {
        let arguments = ARGUMENTS.map(|number| self.in_register(number));
        let mut result = arguments.into_iter().filter(|it| it.is_by_chance()).max().unwrap_or_default();
        if let Some(callee) = target.and_then(|target| self.chance.starts.get(&target).copied()) {
            self.depends_on(Input::Function(callee));
            let summary = &mut self.chance.summaries[callee];
            result = if summary.returns_chance { Origin::Chance } else { result };
            for (known, given) in summary.arguments.iter_mut().zip(arguments) {
                let given = if given.is_by_chance() { Origin::Argument } else { given.min(Origin::Pointer) };
                self.chance.pending.extend((given > *known).then_some(callee));
                *known = given.max(*known);
            }
        }
        match target.and_then(|target| self.binary.machine.name_of(target)) {
            Some(name) if SOURCES.contains(&name) => result = Origin::Chance,
            Some(name) if SEEDERS.contains(&name) && arguments[0] != Origin::Source => self.chance.taint_static(SEED),
            Some(name) if name.contains("panic_misaligned_pointer") => {
                self.chance.summaries[self.index].checks_alignment = true
            }
            Some(name) if SEEDED.contains(&name) => result = self.in_static(SEED),
            _ => {}
        }
        let scratch = self.binary.machine.abi.scratch;
        self.registers.retain(|&register, _| !scratch.has(register));
        self.registers.extend(register(self.binary, RESULT).map(|register| (register, result)));
        self.flags = Origin::Source;
    }
}

fn register(binary: &Binary<'_>, number: u16) -> Option<Register> {
    binary.machine.abi.register(gimli::Register(number))
}
