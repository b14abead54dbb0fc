//! One image's code, ready to be decoded a function at a time.

use std::sync::OnceLock;

use rustc_hash::FxHashMap;

use super::abi::InstructionSet;
use super::callees::{Callee, KnownBehaviour};
use super::unwind::Unwind;
use super::{Abi, Flow, Instruction, aarch64, x86_64};
use crate::input::Text;
use crate::model::Span;

/// The length of the longest PLT stub, through which a call reaches a function of another file.
const STUB_BYTES: u64 = 24;

pub struct Machine {
    pub abi: Abi,
    pub text: Text,
    pub unwind: Unwind,
    /// The code of each function, with or without debug info, by address.
    pub extents: Vec<Span>,
    /// One for each extent.
    pub(super) callees: Vec<Callee>,
    /// One for each of the text's symbols.
    known_behaviours: Vec<OnceLock<KnownBehaviour>>,
    /// Every call looks up its target here, which a binary search of the symbols would make slow.
    symbol_starts: FxHashMap<u64, SymbolStart>,
}

/// What starts at a symbol's address.
#[derive(Clone, Copy)]
pub(super) struct SymbolStart {
    /// An index into the text's symbols.
    symbol: usize,
    /// An index into the machine's extents.
    pub extent: Option<usize>,
}

impl Machine {
    /// Fails with the reason why the code cannot be read.
    pub fn new(text: Text) -> Result<Self, &'static str> {
        let abi = text.architecture.zip(text.format).and_then(|(architecture, format)| Abi::of(architecture, format));
        let abi = abi.ok_or("only x86-64 and AArch64 code is decoded")?;
        if !text.has_code() {
            return Err("a debug file has no code (give the program, with --debug-file)");
        }
        if text.is_unlinked {
            return Err("a Mach-O or COFF object does not say where its calls go (give the linked program)");
        }
        let unwind = Unwind::new(&text);
        let extents = function_extents(&text, &unwind);
        let mut symbol_starts = FxHashMap::default();
        for (index, symbol) in text.symbols.iter().enumerate() {
            let extent = search_extents(&extents, symbol.address);
            symbol_starts.insert(symbol.address, SymbolStart { symbol: index, extent });
        }
        let callees = extents.iter().map(|_| Callee::default()).collect();
        let known_behaviours = vec![OnceLock::new(); text.symbols.len()];
        Ok(Self { abi, text, unwind, extents, callees, known_behaviours, symbol_starts })
    }

    pub(super) fn symbol_start(&self, address: u64) -> Option<SymbolStart> {
        self.symbol_starts.get(&address).copied()
    }

    pub(super) fn bytes(&self, span: Span) -> &[u8] {
        let bytes = if self.text.is_code(span.start) { self.text.bytes_at(span.start) } else { &[] };
        bytes.get(..span.length() as usize).unwrap_or(bytes)
    }

    /// Calls `visit` with each instruction. Without `with_effects`, only its flow and reference can be relied on.
    pub fn decode(&self, span: Span, with_effects: bool, mut visit: impl FnMut(Instruction)) {
        let resolved = |mut instruction: Instruction| {
            // A call or jump through the global offset table has a fixed target after all.
            if let Flow::Call(target @ None) | Flow::Jump(target @ None) = &mut instruction.flow
                && instruction.reference != 0
            {
                *target = self.text.fixed_pointer_at(instruction.reference);
            }
            visit(instruction);
        };
        match self.abi.processor {
            InstructionSet::X86_64 => x86_64::decode(self.bytes(span), span.start, with_effects, resolved),
            InstructionSet::Aarch64 => aarch64::decode(self.bytes(span), span.start, resolved),
        }
    }

    /// The instructions in these spans, with their effects.
    pub(super) fn instructions(&self, spans: &[Span]) -> Vec<Instruction> {
        const LEAST_USUAL_LENGTH: usize = 3;
        let bytes: usize = spans.iter().map(|&span| self.bytes(span).len()).sum();
        let mut instructions = Vec::with_capacity(bytes / LEAST_USUAL_LENGTH);
        for &span in spans {
            self.decode(span, true, |instruction| instructions.push(instruction));
        }
        for instruction in &mut instructions {
            self.see_through_thunk(instruction);
        }
        instructions
    }

    /// The instruction as an assembler would take it.
    pub fn disassemble(&self, instruction: &Instruction) -> String {
        match self.abi.processor {
            InstructionSet::X86_64 => x86_64::text(self.bytes(instruction.span()), instruction.address),
            InstructionSet::Aarch64 => aarch64::text(self.bytes(instruction.span())),
        }
    }

    /// The index of the extent that holds this address.
    pub fn extent_at(&self, address: u64) -> Option<usize> {
        match self.symbol_start(address) {
            Some(start) => start.extent,
            None => search_extents(&self.extents, address),
        }
    }

    /// The symbol name of the function that a call to this address reaches, through a PLT stub if need be.
    pub fn name_of(&self, target: u64) -> Option<&str> {
        Some(&self.text.symbols[self.symbol_called(target)?].name)
    }

    pub(super) fn known_behaviour(&self, target: u64) -> KnownBehaviour {
        let Some(symbol) = self.symbol_called(target) else { return KnownBehaviour::default() };
        *self.known_behaviours[symbol].get_or_init(|| KnownBehaviour::of(&self.text.symbols[symbol].name))
    }

    fn symbol_called(&self, target: u64) -> Option<usize> {
        self.named_symbol_at(target).or_else(|| self.named_symbol_at(self.stub_target(target)?))
    }

    fn named_symbol_at(&self, address: u64) -> Option<usize> {
        let symbol = self.symbol_start(address)?.symbol;
        if self.text.symbols[symbol].name.is_empty() { None } else { Some(symbol) }
    }

    /// The last pointer that the code here loads from the global offset table before it jumps.
    fn stub_target(&self, stub: u64) -> Option<u64> {
        let (mut target, mut has_jumped) = (None, false);
        self.decode(Span::sized(stub, STUB_BYTES), false, |instruction| {
            if !has_jumped {
                target = self.text.fixed_pointer_at(instruction.reference).or(target);
                has_jumped = !matches!(instruction.flow, Flow::Next | Flow::Nop);
            }
        });
        target
    }
}

/// The code of each function that call frame information or a symbol describes. They are sorted and do not overlap.
fn function_extents(text: &Text, unwind: &Unwind) -> Vec<Span> {
    let mut extents: Vec<Span> = unwind.extents().collect();
    for (index, symbol) in text.symbols.iter().enumerate() {
        if !text.is_code(symbol.address) {
            continue;
        }
        if symbol.size > 0 {
            extents.push(Span::sized(symbol.address, symbol.size));
        } else if let Some(next) = text.symbols.get(index + 1) {
            extents.push(Span { start: symbol.address, end: next.address });
        }
    }
    extents.retain(|span| !span.is_empty());
    extents.sort_by_key(|span| span.start);
    extents.dedup_by(|next, kept| next.start < kept.end);
    extents
}

fn search_extents(extents: &[Span], address: u64) -> Option<usize> {
    let index = extents.partition_point(|extent| extent.start <= address).checked_sub(1)?;
    (address < extents[index].end).then_some(index)
}
