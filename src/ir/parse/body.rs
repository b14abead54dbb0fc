//! Parses function definitions: parameters, blocks, and the names that tie them together.

use std::borrow::Cow;

use index_vec::IndexVec;
use rustc_hash::FxHashMap;

use super::{Parsed, Parser, Token, TokenClass, bare};
use crate::ir::{
    Attributes, Block, BlockId, Function, Instruction, InstructionId, Item, Kind, Local, LocalId, Record, Span, TypeId,
};

/// The function being read. Names can be used before they are defined.
#[derive(Default)]
pub(super) struct FunctionState<'a> {
    pub function: Function<'a>,
    locals: FxHashMap<Cow<'a, str>, LocalId>,
    /// For each local that is not yet defined, where it was first used.
    undefined: IndexVec<LocalId, Option<Span>>,
    blocks: FxHashMap<Cow<'a, str>, BlockId>,
    /// What the next unnamed parameter or block is called.
    next_number: u64,
}

impl<'a> FunctionState<'a> {
    fn local(&mut self, key: Cow<'a, str>, name: Cow<'a, str>, span: Span) -> LocalId {
        *self.locals.entry(key).or_insert_with(|| {
            self.function.locals.push(Local { name, ty: TypeId::UNKNOWN, definition: None });
            self.undefined.push(Some(span))
        })
    }

    pub fn use_local(&mut self, name: Token<'a>, ty: TypeId) -> LocalId {
        let id = self.local(bare(name.text).into(), name.text.into(), name.span);
        let known = &mut self.function.locals[id].ty;
        if *known == TypeId::UNKNOWN {
            *known = ty;
        }
        id
    }

    fn note_number(&mut self, name: &str) {
        if let Ok(number) = name.parse::<u32>() {
            self.next_number = u64::from(number) + 1;
        }
    }

    /// Takes the next number, and returns it without and with its `%`.
    fn implicit_name(&mut self) -> (Cow<'a, str>, Cow<'a, str>) {
        let number = self.next_number;
        self.next_number += 1;
        (number.to_string().into(), format!("%{number}").into())
    }

    pub fn push_record(&mut self, record: Record<'a>) {
        let item = self.function.add_record(record);
        self.push(item);
    }

    pub fn push_instruction(&mut self, instruction: Instruction<'a>) {
        let id = self.function.instructions.push(instruction);
        self.push(Item::Instruction(id));
    }

    fn push(&mut self, item: Item) {
        if let Some(block) = self.function.blocks.last_mut() {
            block.items.push(item);
        }
    }

    fn block_is_open(&self) -> bool {
        match self.function.blocks.last().map(|block| block.items.last()) {
            None => false,
            Some(Some(&Item::Instruction(last))) => !self.function.instructions[last].is_terminator(),
            Some(_) => true,
        }
    }
}

impl<'a> Parser<'a> {
    pub(super) fn function(&mut self) -> Parsed<()> {
        let name = self.function_name()?;
        self.current.function.name = name;
        self.expect("(")?;
        self.list(")", Self::parameter)?;
        self.current.function.parameters = self.current.function.locals.len();
        let mut attributes = Attributes::default();
        while !self.eat("{") {
            if self.eat("!dbg") {
                self.current.function.subprogram = Some(self.reference()?.node);
            } else if self.eat("personality") || self.eat("prefix") || self.eat("prologue") {
                self.operand()?;
            } else if self.token.starts_line {
                return self.missing("`{`");
            } else {
                self.function_attribute(&mut attributes)?;
            }
        }
        self.context.callees.insert(name, attributes);
        loop {
            self.block()?;
            while self.eat("uselistorder") {
                self.skip_line()?;
            }
            if self.eat("}") {
                return self.finish_function();
            }
        }
    }

    fn parameter(&mut self) -> Parsed<()> {
        if self.eat("...") {
            return Ok(());
        }
        let ty = self.ty()?;
        self.skip_attributes(|_| false)?;
        let id = if self.token.class == TokenClass::Local {
            let name = self.advance();
            self.define_local(name, None)?
        } else {
            let (key, name) = self.current.implicit_name();
            let id = self.current.local(key, name, self.token.span);
            self.current.undefined[id] = None;
            id
        };
        self.current.function.locals[id].ty = ty;
        Ok(())
    }

    pub(super) fn define_local(&mut self, name: Token<'a>, definition: Option<InstructionId>) -> Parsed<LocalId> {
        let id = self.current.use_local(name, TypeId::UNKNOWN);
        if self.current.undefined[id].take().is_none() {
            return self.fail_at(name.span, "a name that is not yet taken");
        }
        self.current.note_number(bare(name.text));
        let local = &mut self.current.function.locals[id];
        local.name = name.text.into();
        local.definition = definition;
        Ok(id)
    }

    fn block(&mut self) -> Parsed<()> {
        let first = self.token;
        let (key, name, label) = if first.class == TokenClass::Label {
            let label = Span { end: self.advance().span.end - 1, ..first.span };
            let name = label.of(self.context.text);
            self.current.note_number(name);
            (bare(name).into(), format!("%{name}").into(), Some(label))
        } else if matches!(first.text, "" | "define" | "declare" | "attributes") {
            return self.fail("`}`");
        } else {
            let (key, name) = self.current.implicit_name();
            (key, name, None)
        };
        let blocks = &mut self.current.function.blocks;
        if self.current.blocks.insert(key, blocks.next_idx()).is_some() {
            return self.fail_at(first.span, "a label that is not yet taken");
        }
        blocks.push(Block { name, label, start: self.token.span.start, items: Vec::new() });
        while self.current.block_is_open() {
            match self.token.class {
                TokenClass::Hash => self.record()?,
                TokenClass::Local | TokenClass::Word => self.instruction()?,
                _ => return self.fail("an instruction (a block ends with a terminator)"),
            }
        }
        Ok(())
    }

    fn finish_function(&mut self) -> Parsed<()> {
        let FunctionState { mut function, undefined, blocks, .. } = std::mem::take(&mut self.current);
        if let Some(&span) = undefined.iter().flatten().next() {
            return self.fail_at(span, "a value that this function defines");
        }
        for instruction in &mut function.instructions {
            let is_phi = matches!(instruction.kind, Kind::Phi);
            for (block, span) in &mut instruction.labels {
                *block = match blocks.get(bare(span.of(self.context.text))) {
                    Some(&BlockId::ENTRY) if !is_phi => return self.fail_at(*span, "a block other than the entry"),
                    Some(&block) => block,
                    None => return self.fail_at(*span, "a label that this function defines"),
                };
            }
        }
        self.functions.push(function);
        Ok(())
    }
}
