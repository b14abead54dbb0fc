//! Textual LLVM IR, as clang 14 and later and rustc print it.
//!
//! The reader understands control flow, types, debug metadata and the instructions that salvage or
//! instruction selection care about. Any other instruction is opaque: it keeps its result, its uses
//! and its text. Everything borrows from the source text, which is how the writer leaves untouched
//! lines as they were.
//!
//! [`Module::parse`] also accepts a lone function without its types or metadata, as in the dumps of
//! `-print-changed`. [`Source::parse`] is for whole files, and insists on debug info.

mod attributes;
mod computation;
mod constants;
mod expression;
mod formula;
mod function;
mod interpret;
mod layout;
mod literal;
mod metadata;
mod parse;
mod source;
mod type_kind;
mod types;
mod write;

use rustc_hash::FxHashMap;

pub use attributes::{Attributes, Effects};
pub use computation::{Computation, Input, Operation, low_bits, sign_extended};
pub use expression::{Expression, Fragment, Op};
pub use formula::{Ambiguity, Formula, Term, VariableType, separate_steps};
pub use function::*;
pub use metadata::{Metadata, NewNodes, NodeId};
pub use parse::{CodeDigest, SyntaxError};
pub use source::Source;
pub use type_kind::{Type, TypeId};
pub use types::Types;
pub use write::{describe_location, write};

/// A range of bytes in the source text.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Span {
    pub start: u32,
    pub end: u32,
}

impl Span {
    pub fn of(self, text: &str) -> &str {
        &text[self.start as usize..self.end as usize]
    }
}

/// One IR file.
pub struct Module<'a> {
    pub context: Context<'a>,
    pub functions: Vec<Function<'a>>,
}

/// What the functions of a module share. The simulator changes functions, but never this.
#[derive(Default)]
pub struct Context<'a> {
    pub text: &'a str,
    /// The path that the text came from, for messages. Empty for a lone function.
    pub file: String,
    /// Empty if the module names no target.
    pub triple: &'a str,
    pub types: Types<'a>,
    pub metadata: Metadata<'a>,
    /// Whether debug records are calls of `llvm.dbg.*`, as they were before LLVM 19.
    pub debug_intrinsics: bool,
    /// The `Dwarf Version` module flag. Only [`Source::parse`] sets it.
    dwarf_version: Option<u64>,
    /// The `addrspace(N)` of the calls of `llvm.dbg.*`, on targets that keep code in a space of its own.
    intrinsic_address_space: Option<&'a str>,
    /// The attributes of each function that is declared or defined, by name.
    callees: FxHashMap<&'a str, Attributes>,
    attribute_groups: FxHashMap<u32, Effects>,
    /// Where each `optnone` keyword is in the text.
    optnone: Vec<Span>,
}

impl<'a> Module<'a> {
    /// Reads `text`, whose lines end in `\n`. References to metadata need not resolve.
    pub fn parse(text: &'a str) -> Result<Self, SyntaxError> {
        parse::module(text)
    }
}

impl Context<'_> {
    /// Whether llc may write `DW_OP_convert`, which needs DWARF 5. A module that names no version gets DWARF 4.
    pub fn has_typed_stack(&self) -> bool {
        self.dwarf_version >= Some(5)
    }

    /// Whether some function is marked to be left alone by the optimiser, as all are at `-O0`.
    pub fn has_optnone(&self) -> bool {
        !self.optnone.is_empty()
    }

    /// What the attributes of a call and of its callee guarantee together.
    pub fn effects(&self, call: &Call) -> Effects {
        let effects_of = |set: &Attributes| {
            let group = set.group.and_then(|id| self.attribute_groups.get(&id));
            set.effects.union(group.copied().unwrap_or_default())
        };
        let declared = call.callee.and_then(|name| self.callees.get(name)).map(effects_of).unwrap_or_default();
        let mut callee = declared.union(call.callee.map(Effects::of_intrinsic).unwrap_or_default());
        callee.never_writes &= !call.has_writing_bundle;
        callee.union(effects_of(&call.attributes))
    }
}
