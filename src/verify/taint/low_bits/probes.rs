//! Seeing in a run which instructions really compute with a static's address.
//!
//! The parent module lists the instructions that may turn an address into its low bits. A *probe* is a breakpoint on
//! one of them, at which we look at its operands.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::code::Instruction;
use crate::model::{Span, spans};
use crate::verify::run::{Address, StoppedProcess};

/// An instruction that has not had a static's address in this many visits is taken never to have one.
const MAX_VISITS: u32 = 16;

#[derive(Default)]
pub struct Probes {
    /// The instructions that are still in doubt, each with the number of its visits.
    open: FxHashMap<Address, (Instruction, u32)>,
    /// The instructions that have had a static's address as an operand, or that could not be watched long enough.
    pub confirmed: FxHashSet<Address>,
}

impl Probes {
    pub fn new(candidates: &FxHashMap<Address, Instruction>) -> Self {
        let open = candidates.iter().map(|(&address, &instruction)| (address, (instruction, 0))).collect();
        Self { open, confirmed: FxHashSet::default() }
    }

    pub fn breakpoints(&self) -> impl Iterator<Item = Address> {
        self.open.keys().copied()
    }

    pub fn is_open(&self, address: Address) -> bool {
        self.open.contains_key(&address)
    }

    /// Looks at the operands of the instruction at which the process has stopped, if that one is still in doubt. Call
    /// this at every stop.
    pub fn visit(&mut self, process: &dyn StoppedProcess) {
        let Some((instruction, visits)) = self.open.get_mut(&process.address()) else { return };
        *visits += 1;
        let is_static = operands_of(instruction, process).any(|number| is_among(&process.run().statics, number));
        if is_static {
            self.confirmed.insert(process.address());
        }
        if is_static || *visits == MAX_VISITS {
            self.open.remove(&process.address());
        }
    }

    /// Call this if a breakpoint is removed for another reason. An instruction that is still in doubt then counts as
    /// confirmed, since that can only withdraw a finding.
    pub fn give_up(&mut self, address: Address) {
        if self.open.remove(&address).is_some() {
            self.confirmed.insert(address);
        }
    }
}

fn operands_of(instruction: &Instruction, process: &dyn StoppedProcess) -> impl Iterator<Item = u64> {
    let registers = process.general_registers();
    let in_registers = instruction.reads.iter().filter(|it| it.is_general()).map(|it| registers[it.index()]);
    let loads = instruction.accesses().filter(|it| it.loads && it.index.is_none() && it.base.is_general());
    let in_memory = loads.filter_map(|access| {
        let address = registers[access.base.index()].wrapping_add_signed(access.offset.into());
        // Less than half of an address cannot be recognised, so the whole word around it is read.
        let (start, size) = if access.size < 4 { (address & !7, 8) } else { (address, access.size) };
        Some(process.read(start, size.into())? as u64)
    });
    in_registers.chain(in_memory)
}

/// Whether the number is an address in one of the spans, or the low 32 bits of one.
fn is_among(spans: &[Span], number: u64) -> bool {
    let is_low_half = |span: &Span| {
        let Ok(low_half) = u32::try_from(number) else { return false };
        let offset_in_span = low_half.wrapping_sub(span.start as u32);
        u64::from(offset_in_span) < span.length()
    };
    spans::contains(spans, number) || spans.iter().any(is_low_half)
}
