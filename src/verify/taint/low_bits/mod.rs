//! Which numbers may be made from the low bits of a static's address, by ways that taint cannot follow.
//!
//! Randomising the layout moves a module by whole pages. So a number that depends on an address's high bits shows
//! itself in the further runs, and only one that has dropped them needs to be found in the code.
//!
//! This analysis does not ask which object a pointer leads to. All memory that can be reached through a pointer counts
//! as one place for each size of access, whether it is an array, a union or the heap, and all modules are read together.
//! That is too coarse to say that a value varies. So a value that it reaches can still be right, and can still be wrong
//! if it moves with the layout. It only cannot be wrong by being steadily another number.

mod pass;

use std::collections::BTreeSet;

use rustc_hash::{FxHashMap, FxHashSet};

use self::pass::FunctionPass;
use super::is_pointer;
use crate::code::Register;
use crate::dwarf::Scalar;
use crate::verify::executable::Executable;
use crate::verify::frame_layout::{FrameLayout, Storage, bytes_of};
use crate::verify::function::Function;
use crate::verify::run::Address;
use crate::verify::watch_plan::WatchedVariable;

/// What a value is made from. One that is only a guess is not stored in memory again, or in a large program every load
/// would soon be suspect.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
enum Origin {
    #[default]
    Clean,
    MaybeAddress,
    /// An address, or a number that moves with one.
    Address,
    MaybeLowBits,
    LowBits,
}

impl Origin {
    fn is_low_bits(self) -> bool {
        self >= Self::MaybeLowBits
    }

    fn is_address(self) -> bool {
        matches!(self, Self::MaybeAddress | Self::Address)
    }

    fn without_high_bits(self) -> Self {
        match self {
            Self::MaybeAddress => Self::MaybeLowBits,
            Self::Address => Self::LowBits,
            other => other,
        }
    }

    /// What is left of it in a place that stands for many.
    fn in_shared_place(self) -> Self {
        match self {
            Self::Address => Self::MaybeAddress,
            Self::LowBits => Self::MaybeLowBits,
            _ => Self::Clean,
        }
    }
}

/// A function is known by its start.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Place {
    /// Whatever is accessed through a pointer, this many bytes at a time.
    Memory(u64),
    StaticByte(Address),
    Argument(Address, Register),
    Result(Address),
    /// These two stand for every function in a call through a pointer.
    AnyArgument(Register),
    AnyResult,
}

#[derive(Clone, Default, PartialEq)]
struct Summary {
    /// The bytes of the frame that are not clean, by their offsets from the CFA.
    frame: FxHashMap<i64, Origin>,
    stores_low_bits_indirectly: bool,
    /// Whether it branches on a guess. Taint knows of the other branches.
    may_branch_on_low_bits: bool,
}

#[derive(Default)]
pub struct LowBitsAnalysis {
    summaries: FxHashMap<Address, Summary>,
    places: FxHashMap<Place, Origin>,
    readers: FxHashMap<Place, FxHashSet<Address>>,
    /// The functions that must be read, or read again.
    pending: BTreeSet<Address>,
}

/// Where calls by name lead.
#[derive(Default)]
struct Linkage<'p> {
    definitions: FxHashMap<&'p str, Address>,
    /// The imported functions that are not the language's own runtime, whose results are known not to be low bits.
    foreign: FxHashSet<String>,
}

impl<'p> Linkage<'p> {
    fn of(reference: &Executable<'p>) -> Self {
        const RUNTIMES: [&str; 6] = ["libc.so", "libm.so", "libpthread.so", "libstdc++.so", "libgcc_s.so", "ld-linux"];
        let mut linkage = Self::default();
        for binary in &reference.binaries {
            for symbol in binary.machine.text.symbols.iter().filter(|it| binary.function_at(it.address).is_some()) {
                linkage.definitions.entry(&symbol.name).or_insert(binary.id.at(symbol.address));
            }
            let imports = reference.files.get(&binary.module.real_path).into_iter().flat_map(|file| file.imports());
            let foreign = imports.filter(|import| !RUNTIMES.iter().any(|start| import.library.starts_with(start)));
            linkage.foreign.extend(foreign.map(|import| import.name));
        }
        linkage
    }
}

impl LowBitsAnalysis {
    /// A function that has no frame layout is not read.
    pub fn run<'a, 'p: 'a>(
        reference: &Executable<'p>,
        functions: impl Iterator<Item = &'a (&'a Function<'p>, Option<FrameLayout>)>,
    ) -> Self {
        let mut readable = FxHashMap::default();
        for (function, layout) in functions {
            if let Some(layout) = layout {
                readable.insert(function.start_address(), (*function, layout));
            }
        }
        let linkage = Linkage::of(reference);
        let mut analysis = Self { pending: readable.keys().copied().collect(), ..Self::default() };
        while let Some(start) = analysis.pending.pop_first() {
            let ((function, layout), binary) = (readable[&start], reference.binary(start.module));
            let summary = analysis.summaries.remove(&start).unwrap_or_default();
            let summary = FunctionPass::new(binary, function, layout, &linkage, &mut analysis, summary).run();
            analysis.summaries.insert(start, summary);
        }
        analysis
    }

    fn origin_in(&self, place: Place) -> Origin {
        self.places.get(&place).copied().unwrap_or_default()
    }

    /// The reader is read again if the place changes.
    fn read(&mut self, place: Place, reader: Address) -> Origin {
        self.readers.entry(place).or_default().insert(reader);
        self.origin_in(place)
    }

    fn write(&mut self, place: Place, origin: Origin) {
        if origin > self.origin_in(place) {
            self.places.insert(place, origin);
            self.pending.extend(self.readers.get(&place).into_iter().flatten());
        }
    }

    /// Whether such a number may get into this scalar of one of the function's locals, or may decide its value.
    pub fn may_reach(&self, function: &Function<'_>, variable: &WatchedVariable, scalar: &Scalar) -> bool {
        let Some(summary) = self.summaries.get(&function.start_address()) else { return false };
        let is_in_memory = self.origin_in(Place::Memory(scalar.bits.length().div_ceil(8))).is_low_bits();
        let is_stored = match variable.storage {
            Storage::Slot(start) => {
                let stored = summary.frame.get(&bytes_of(scalar, start).start).copied().unwrap_or_default();
                let is_one_byte = scalar.bits.length() <= 8;
                stored.is_low_bits() || (is_one_byte && stored.is_address()) || (variable.escapes && is_in_memory)
            }
            Storage::Static(start) => {
                let first_byte = function.module.at(start.wrapping_add(scalar.bits.start / 8));
                is_in_memory || self.origin_in(Place::StaticByte(first_byte)).is_low_bits()
            }
            _ => is_in_memory || summary.stores_low_bits_indirectly,
        };
        summary.may_branch_on_low_bits || (is_stored && !is_pointer(scalar))
    }
}
