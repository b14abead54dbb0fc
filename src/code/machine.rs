//! One image's code, ready to be decoded a function at a time.

use std::sync::OnceLock;

use rustc_hash::FxHashMap;

use super::abi::Processor;
use super::summary::{Reach, Summary};
use super::unwind::Unwind;
use super::{Abi, Flow, Instruction, aarch64, x86_64};
use crate::input::Text;
use crate::model::Span;

/// Functions of other files that never return.
const ENDLESS: [&str; 16] = [
    "abort",
    "exit",
    "_exit",
    "_Exit",
    "quick_exit",
    "pthread_exit",
    "longjmp",
    "_longjmp",
    "siglongjmp",
    "__longjmp_chk",
    "__assert_fail",
    "__stack_chk_fail",
    "__cxa_throw",
    "__cxa_rethrow",
    "_Unwind_Resume",
    "_ZSt9terminatev",
];
const RETURNING_TWICE: [&str; 5] = ["setjmp", "sigsetjmp", "vfork", "getcontext", "savectx"];
/// The longest stub that leads to another file's function.
const STUB_BYTES: u64 = 24;

pub struct Machine {
    pub abi: Abi,
    pub text: Text,
    pub unwind: Unwind,
    /// The code of each function, with or without debug info, by address.
    pub extents: Vec<Span>,
    /// For each extent.
    pub(super) summaries: Vec<OnceLock<Summary>>,
    pub(super) reaches: Vec<OnceLock<Reach>>,
    /// By address. Every call asks for its target, which a search would find slowly.
    starts: FxHashMap<u64, Start>,
}

/// An address at which a symbol starts.
#[derive(Clone, Copy)]
pub(super) struct Start {
    symbol: usize,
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
        let ends = text.symbols.iter().skip(1).map(|next| next.address).chain([0]);
        let of_symbols = text.symbols.iter().zip(ends).filter(|it| text.is_code(it.0.address)).map(|(symbol, next)| {
            if symbol.size > 0 {
                Span::sized(symbol.address, symbol.size)
            } else {
                Span { start: symbol.address, end: next }
            }
        });
        let mut extents: Vec<Span> = unwind.extents().chain(of_symbols).filter(|span| !span.is_empty()).collect();
        extents.sort_by_key(|span| span.start);
        extents.dedup_by(|next, kept| next.start < kept.end);
        let summaries = extents.iter().map(|_| OnceLock::new()).collect();
        let reaches = extents.iter().map(|_| OnceLock::new()).collect();
        let mut machine = Self { abi, text, unwind, extents, summaries, reaches, starts: FxHashMap::default() };
        let symbols = machine.text.symbols.iter().enumerate();
        machine.starts =
            symbols.map(|(symbol, it)| (it.address, Start { symbol, extent: machine.extent_at(it.address) })).collect();
        Ok(machine)
    }

    pub(super) fn start_at(&self, address: u64) -> Option<Start> {
        self.starts.get(&address).copied()
    }

    pub(super) fn bytes(&self, span: Span) -> &[u8] {
        let bytes = if self.text.is_code(span.start) { self.text.bytes_at(span.start) } else { &[] };
        bytes.get(..span.length() as usize).unwrap_or(bytes)
    }

    /// Calls `visit` with each instruction. Without `with_effects`, only its flow and reference can be relied on.
    pub fn decode(&self, span: Span, with_effects: bool, mut visit: impl FnMut(Instruction)) {
        let resolved = |mut instruction: Instruction| {
            if let (Flow::Call(target @ None) | Flow::Jump(target @ None), slot @ 1..) =
                (&mut instruction.flow, instruction.reference)
            {
                *target = self.text.fixed_pointer_at(slot);
            }
            visit(instruction);
        };
        match self.abi.processor {
            Processor::X86_64 => x86_64::decode(self.bytes(span), span.start, with_effects, resolved),
            Processor::Aarch64 => aarch64::decode(self.bytes(span), span.start, resolved),
        }
    }

    /// With their effects.
    pub(super) fn instructions(&self, spans: &[Span]) -> Vec<Instruction> {
        const LEAST_USUAL_LENGTH: usize = 3;
        let bytes: usize = spans.iter().map(|&span| self.bytes(span).len()).sum();
        let mut instructions = Vec::with_capacity(bytes / LEAST_USUAL_LENGTH);
        spans.iter().for_each(|&span| self.decode(span, true, |instruction| instructions.push(instruction)));
        instructions
    }

    /// The instruction as an assembler would take it.
    pub fn disassemble(&self, instruction: &Instruction) -> String {
        match self.abi.processor {
            Processor::X86_64 => x86_64::text(self.bytes(instruction.span()), instruction.address),
            Processor::Aarch64 => aarch64::text(self.bytes(instruction.span())),
        }
    }

    pub fn extent_at(&self, address: u64) -> Option<usize> {
        if let Some(start) = self.start_at(address) {
            return start.extent;
        }
        let index = self.extents.partition_point(|extent| extent.start <= address).checked_sub(1)?;
        Some(index).filter(|&index| address < self.extents[index].end)
    }

    /// The symbol of the function that a call to this address reaches, through a stub if need be.
    pub fn name_of(&self, target: u64) -> Option<&str> {
        let named = |address| Some(&self.text.symbols[self.start_at(address)?.symbol]).filter(|it| !it.name.is_empty());
        let symbol = named(target).or_else(|| {
            let (mut slot, mut has_jumped) = (None, false);
            self.decode(Span::sized(target, STUB_BYTES), false, |instruction| {
                if !has_jumped {
                    slot = self.text.fixed_pointer_at(instruction.reference).or(slot);
                    has_jumped = !matches!(instruction.flow, Flow::Next | Flow::Filler);
                }
            });
            named(slot?)
        });
        Some(&symbol?.name)
    }

    pub(super) fn never_returns(&self, target: u64) -> bool {
        let is_endless = |name: &str| {
            ENDLESS.contains(&name)
                || name.starts_with("_ZSt") && name.contains("__throw_")
                || name.contains("4core9panicking")
        };
        self.name_of(target).is_some_and(is_endless) || self.has_no_way_out(target)
    }

    pub fn returns_twice(&self, target: u64) -> bool {
        self.name_of(target).is_some_and(|name| RETURNING_TWICE.contains(&name.trim_start_matches('_')))
    }
}
