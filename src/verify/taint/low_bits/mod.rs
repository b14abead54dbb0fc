//! Which numbers may be made from the low bits of a static's address, in ways that the parent module's taint analysis
//! cannot follow.
//!
//! An example is a hash of a pointer that is kept in an array. Randomising addresses leaves their low bits alone, so
//! such a number is the same in every run of one build. It differs in the other build, and would look wrong.
//!
//! Such a number starts at a *conversion*: an instruction that masks, shifts, divides or narrows an address. The code
//! alone cannot tell which instructions those are, since any word from an array or a union may be an address. So there
//! are three steps. `run` reads the code and lists the candidates. `Probes` sees in a run which of them really get a
//! static's address. `follow` reads the code again, and follows the results of those.
//!
//! The analysis does not ask which object a pointer leads to. All memory that can be reached through a pointer counts
//! as one place for each size of access, and the program and its shared libraries are read together. That is too coarse
//! to leave every value that it reaches unjudged. So it withdraws only one kind of finding: a value that is the same in
//! every run of the build. Such a variable can still be right, and can still be wrong if it changes with the address
//! layout.

mod pass;
mod probes;

use std::collections::BTreeSet;

use rustc_hash::{FxHashMap, FxHashSet};

pub use self::probes::Probes;

use self::pass::FunctionPass;
use super::is_pointer;
use crate::code::{Instruction, Register};
use crate::dwarf::Scalar;
use crate::verify::executable::Executable;
use crate::verify::frame_layout::{FrameLayout, Storage, bytes_of};
use crate::verify::function::Function;
use crate::verify::run::Address;
use crate::verify::watch_plan::WatchedVariable;

/// What a value is made from. A value that is made from several has the greatest of their origins. Those that start
/// with `Maybe` are guesses, as for a word that is loaded through a pointer.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
enum Origin {
    #[default]
    Clean,
    MaybeAddress,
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

    /// The origin to record in a place that stands for many, such as `Place::Memory`. A certainty becomes a guess
    /// there. A guess is dropped, or in a large program every load would soon be suspect.
    fn in_shared_place(self) -> Self {
        match self {
            Self::Address => Self::MaybeAddress,
            Self::LowBits => Self::MaybeLowBits,
            _ => Self::Clean,
        }
    }
}

/// Where a value can pass from one function to another. A function is identified by its start address.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Place {
    /// Whatever is accessed through a pointer, this many bytes at a time.
    Memory(u64),
    StaticByte(Address),
    Argument(Address, Register),
    Result(Address),
    /// A call through a pointer may reach any function. These two are the arguments and the result of such calls.
    AnyArgument(Register),
    AnyResult,
}

/// What is known of one function so far.
#[derive(Clone, Default, PartialEq)]
struct Summary {
    /// The bytes of the frame that are not clean, by their offsets from the CFA.
    frame: FxHashMap<i64, Origin>,
    stores_low_bits_indirectly: bool,
    may_branch_on_low_bits: bool,
}

#[derive(Default)]
pub struct LowBitsAnalysis {
    /// The instructions that are conversions if what they get is a static's address.
    pub candidates: FxHashMap<Address, Instruction>,
    /// The candidates that a run has confirmed. Empty until `follow`.
    conversions: FxHashSet<Address>,
    summaries: FxHashMap<Address, Summary>,
    places: FxHashMap<Place, Origin>,
    /// The functions that read each place.
    readers: FxHashMap<Place, FxHashSet<Address>>,
    /// The functions that must be read, or read again.
    pending: BTreeSet<Address>,
}

/// The unoptimised functions of the program and its shared libraries, by their start addresses.
pub type Functions<'a, 'p> = FxHashMap<Address, (&'a Function<'p>, &'a FrameLayout)>;

/// Where calls by name lead.
#[derive(Default)]
struct Linkage<'p> {
    definitions: FxHashMap<&'p str, Address>,
    /// The imported functions that may turn an address into low bits. That is all but those of the C and C++ runtimes.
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
    /// Reads the code as if no instruction were a conversion.
    pub fn run<'p>(reference: &Executable<'p>, functions: &Functions<'_, 'p>) -> Self {
        let mut analysis = Self { pending: functions.keys().copied().collect(), ..Self::default() };
        analysis.read_pending(reference, functions);
        analysis
    }

    /// Follows the results of these conversions through the code.
    pub fn follow<'p>(
        &mut self,
        conversions: FxHashSet<Address>,
        reference: &Executable<'p>,
        functions: &Functions<'_, 'p>,
    ) {
        let holders = conversions.iter().filter_map(|&address| reference.function_at(address));
        self.pending = holders.map(Function::start_address).collect();
        self.conversions = conversions;
        self.read_pending(reference, functions);
    }

    fn read_pending<'p>(&mut self, reference: &Executable<'p>, functions: &Functions<'_, 'p>) {
        let linkage = Linkage::of(reference);
        while let Some(start) = self.pending.pop_first() {
            let Some(&(function, layout)) = functions.get(&start) else { continue };
            let summary = self.summaries.remove(&start).unwrap_or_default();
            let pass = FunctionPass::new(reference.binary(start.module), function, layout, &linkage, self, summary);
            let summary = pass.run();
            self.summaries.insert(start, summary);
        }
    }

    fn origin_in(&self, place: Place) -> Origin {
        self.places.get(&place).copied().unwrap_or_default()
    }

    /// Also notes that the function at `reader` must be analysed again if the place's origin changes.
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

    /// Whether low bits may get into this scalar of one of the function's locals, or may decide its value.
    pub fn may_reach(&self, function: &Function<'_>, variable: &WatchedVariable, scalar: &Scalar) -> bool {
        let Some(summary) = self.summaries.get(&function.start_address()) else { return false };
        let size = scalar.bits.length().div_ceil(8);
        let memory_has_low_bits = self.origin_in(Place::Memory(size)).is_low_bits();
        let is_stored = match variable.storage {
            Storage::Slot(start) => {
                let stored = summary.frame.get(&bytes_of(scalar, start).start).copied().unwrap_or_default();
                let is_byte_of_address = scalar.bits.length() <= 8 && stored.is_address();
                stored.is_low_bits() || is_byte_of_address || (variable.escapes && memory_has_low_bits)
            }
            Storage::Static(start) => {
                let first_byte = function.module.at(start.wrapping_add(scalar.bits.start / 8));
                memory_has_low_bits || self.origin_in(Place::StaticByte(first_byte)).is_low_bits()
            }
            _ => memory_has_low_bits || summary.stores_low_bits_indirectly,
        };
        summary.may_branch_on_low_bits || (is_stored && !is_pointer(scalar))
    }
}
