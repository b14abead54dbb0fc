//! Parses one IR instruction. One whose grammar is not known here becomes [`Kind::Opaque`], and only its operands and
//! labels are picked out.

use super::{Parsed, Parser, TokenClass, bare};
use crate::ir::{
    Attributes, BinaryOp, BlockId, Call, CastOp, Instruction, Kind, PoisonFlags, Predicate, Relation, TypeId,
};

const WITHOUT_RESULT: [&str; 10] =
    ["br", "ret", "switch", "indirectbr", "unreachable", "resume", "catchret", "cleanupret", "store", "fence"];

/// Whether a call has no result. `ty` is the type written in a call: either the result's type, or the callee's function
/// type. `void (i8)*` is the former, so that call returns a function pointer.
fn returns_void(ty: &str) -> bool {
    let mut depth = 0;
    let Some(rest) = ty.strip_prefix("void") else { return false };
    for c in rest.chars() {
        match c {
            '(' => depth += 1,
            ')' => depth -= 1,
            '*' if depth == 0 => return false,
            _ => {}
        }
    }
    true
}

fn binary_op(opcode: &str) -> Option<BinaryOp> {
    Some(match opcode {
        "add" => BinaryOp::Add,
        "sub" => BinaryOp::Sub,
        "mul" => BinaryOp::Mul,
        "sdiv" => BinaryOp::SDiv,
        "udiv" => BinaryOp::UDiv,
        "srem" => BinaryOp::SRem,
        "urem" => BinaryOp::URem,
        "and" => BinaryOp::And,
        "or" => BinaryOp::Or,
        "xor" => BinaryOp::Xor,
        "shl" => BinaryOp::Shl,
        "lshr" => BinaryOp::LShr,
        "ashr" => BinaryOp::AShr,
        _ => return None,
    })
}

fn cast_op(opcode: &str) -> Option<CastOp> {
    Some(match opcode {
        "trunc" | "zext" | "ptrtoint" | "ptrtoaddr" | "inttoptr" => CastOp::Unsigned,
        "sext" => CastOp::SExt,
        "bitcast" => CastOp::Bitcast,
        _ => return None,
    })
}

fn predicate(word: &str) -> Option<Predicate> {
    let relation = match word {
        "eq" => Relation::Eq,
        "ne" => Relation::Ne,
        "slt" | "ult" => Relation::Lt,
        "sle" | "ule" => Relation::Le,
        "sgt" | "ugt" => Relation::Gt,
        "sge" | "uge" => Relation::Ge,
        _ => return None,
    };
    Some(Predicate { relation, signed: word.starts_with('s') })
}

impl<'a> Parser<'a> {
    pub(super) fn instruction(&mut self) -> Parsed<()> {
        let start = self.token.span.start;
        let name = if self.token.class == TokenClass::Local { Some(self.advance()) } else { None };
        if name.is_some() {
            self.expect("=")?;
        }
        let tail = self.eat("tail") || self.eat("musttail");
        self.eat("notail");
        let opcode = self.take(TokenClass::Word, "an opcode")?.text;
        let mut instruction = Instruction::new(opcode, Kind::Opaque, self.current.function.blocks.last_idx());
        let is_call = matches!(opcode, "call" | "invoke" | "callbr");
        let is_void = if is_call {
            let ty = self.flags_and_type()?;
            returns_void(self.context.types.text(ty))
        } else {
            WITHOUT_RESULT.contains(&opcode)
        };
        let is_record = opcode == "call" && self.token.text.starts_with("@llvm.dbg.");
        if let Some(name) = name
            && (is_void || is_record)
        {
            return self.fail_at(name.span, format_args!("no name, since this `{opcode}` has no result"));
        }
        if is_record {
            return self.debug_intrinsic(start);
        }
        instruction.kind =
            if is_call { self.call(&mut instruction, tail)? } else { self.instruction_kind(&mut instruction)? };
        self.attachments(&mut instruction)?;
        instruction.span = Some(self.span_from(start));
        if let Some(name) = name {
            let id = self.current.function.instructions.next_idx();
            instruction.result = Some(self.define_local(name, Some(id))?);
        }
        self.current.push_instruction(instruction);
        Ok(())
    }

    fn instruction_kind(&mut self, instruction: &mut Instruction<'a>) -> Parsed<Kind<'a>> {
        if let Some(op) = binary_op(instruction.opcode) {
            let poison_flags = self.poison_flags();
            self.operand_pair(instruction)?;
            return Ok(Kind::Binary(op, poison_flags));
        }
        if let Some(op) = cast_op(instruction.opcode) {
            let poison_flags = self.poison_flags();
            self.operands(instruction, 1)?;
            self.expect("to")?;
            return Ok(Kind::Cast(op, self.ty()?, poison_flags));
        }
        Ok(match instruction.opcode {
            "icmp" => {
                let poison_flags = self.poison_flags();
                let Some(predicate) = predicate(self.token.text) else {
                    return self.missing("a predicate such as `eq` or `slt`");
                };
                self.advance();
                self.operand_pair(instruction)?;
                Kind::Compare(predicate, poison_flags)
            }
            "getelementptr" => {
                let source = self.flags_and_type()?;
                while self.eat_comma_before_operand() {
                    self.operands(instruction, 1)?;
                }
                if instruction.operands.is_empty() {
                    return self.missing("`,` and a pointer");
                }
                Kind::Gep(source)
            }
            "select" => {
                self.operands(instruction, 3)?;
                Kind::Select
            }
            "freeze" => {
                self.operands(instruction, 1)?;
                Kind::Freeze
            }
            "phi" => self.phi(instruction)?,
            "alloca" => {
                let ty = self.flags_and_type()?;
                if self.eat_comma_before_operand() {
                    self.operands(instruction, 1)?;
                }
                Kind::Alloca(ty)
            }
            "load" | "store" => self.memory_access(instruction)?,

            "br" => {
                if !self.at("label") {
                    self.operands(instruction, 1)?;
                    self.expect(",")?;
                    self.label(instruction)?;
                    self.expect(",")?;
                }
                self.label(instruction)?;
                Kind::Opaque
            }
            "ret" => {
                // With typed pointers, `void (` starts the type of a function.
                if self.at("void") && self.peek().text != "(" {
                    self.advance();
                } else {
                    self.operands(instruction, 1)?;
                }
                Kind::Opaque
            }
            _ => {
                self.opaque(instruction)?;
                Kind::Opaque
            }
        })
    }

    fn poison_flags(&mut self) -> PoisonFlags {
        let mut poison_flags = PoisonFlags::default();
        loop {
            match self.token.text {
                "nsw" => poison_flags.no_signed_wrap = true,
                "nuw" => poison_flags.no_unsigned_wrap = true,
                "exact" => poison_flags.exact = true,
                "disjoint" => poison_flags.disjoint = true,
                "nneg" => poison_flags.non_negative = true,
                "samesign" => poison_flags.same_sign = true,
                _ => return poison_flags,
            }
            self.advance();
        }
    }

    fn flags_and_type(&mut self) -> Parsed<TypeId> {
        self.skip_attributes(Self::at_type)?;
        self.ty()
    }

    fn eat_comma_before_operand(&mut self) -> bool {
        if !self.at(",") {
            return false;
        }
        let next = self.peek();
        next.class != TokenClass::Metadata && !matches!(next.text, "align" | "addrspace") && self.eat(",")
    }

    /// Reads `count` operands, each with its type.
    fn operands(&mut self, instruction: &mut Instruction<'a>, count: usize) -> Parsed<()> {
        for index in 0..count {
            if index > 0 {
                self.expect(",")?;
            }
            let ty = self.flags_and_type()?;
            instruction.operands.push(self.value(ty)?);
        }
        Ok(())
    }

    /// Reads two operands that share one type.
    fn operand_pair(&mut self, instruction: &mut Instruction<'a>) -> Parsed<()> {
        let left = self.operand()?;
        self.expect(",")?;
        instruction.operands = [left, self.value(left.ty)?].into();
        Ok(())
    }

    fn label(&mut self, instruction: &mut Instruction<'a>) -> Parsed<()> {
        self.expect("label")?;
        self.block_name(instruction)
    }

    /// Reads a reference to a block. The block may come later, so the entry block stands in for it until the function
    /// ends.
    fn block_name(&mut self, instruction: &mut Instruction<'a>) -> Parsed<()> {
        let name = self.take(TokenClass::Local, "the name of a block")?;
        instruction.labels.push((BlockId::ENTRY, name.span));
        Ok(())
    }

    fn phi(&mut self, instruction: &mut Instruction<'a>) -> Parsed<Kind<'a>> {
        let ty = self.flags_and_type()?;
        let mut more = self.at("[");
        while more {
            self.expect("[")?;
            instruction.operands.push(self.value(ty)?);
            self.expect(",")?;
            self.block_name(instruction)?;
            self.expect("]")?;
            more = self.eat_comma_before_operand();
        }
        Ok(Kind::Phi)
    }

    fn memory_access(&mut self, instruction: &mut Instruction<'a>) -> Parsed<Kind<'a>> {
        let atomic = self.eat("atomic");
        let volatile = self.eat("volatile");
        let simple = !volatile && !atomic;
        let kind = if instruction.opcode == "load" {
            let ty = self.ty()?;
            self.expect(",")?;
            self.operands(instruction, 1)?;
            if atomic {
                self.skip_attributes(|parser| parser.at("unordered"))?;
            }
            Kind::Load { ty, simple, ordered: volatile || (atomic && !self.at("unordered")) }
        } else {
            self.operands(instruction, 2)?;
            Kind::Store { simple }
        };
        if atomic {
            self.skip_attributes(|_| false)?;
        }
        Ok(kind)
    }

    /// Reads the rest of a call, starting at its callee.
    fn call(&mut self, instruction: &mut Instruction<'a>, tail: bool) -> Parsed<Kind<'a>> {
        let callee = (self.token.class == TokenClass::Global).then(|| bare(self.token.text));
        instruction.operands.push(self.value(TypeId::UNKNOWN)?);
        self.expect("(")?;
        self.list(")", |parser| parser.argument(instruction))?;
        let mut attributes = Attributes::default();
        while !self.at_end_of_operands() && !self.at("[") && !self.at("to") {
            self.function_attribute(&mut attributes)?;
        }
        let mut has_writing_bundle = false;
        if self.eat("[") {
            self.list("]", |parser| {
                let name = parser.take(TokenClass::String, "the name of an operand bundle")?.text.trim_matches('"');
                has_writing_bundle |= !matches!(name, "deopt" | "funclet" | "ptrauth" | "kcfi" | "convergencectrl");
                parser.expect("(")?;
                parser.list(")", |parser| parser.argument(instruction))
            })?;
        }
        if instruction.opcode != "call" {
            self.expect("to")?;
            self.label(instruction)?;
            if self.eat("[") {
                self.list("]", |parser| parser.label(instruction))?;
            } else {
                self.expect("unwind")?;
                self.label(instruction)?;
            }
        }
        Ok(Kind::Call(Call { callee, attributes, tail, has_writing_bundle }))
    }

    fn argument(&mut self, instruction: &mut Instruction<'a>) -> Parsed<()> {
        if self.eat("metadata") || self.at("...") {
            while !self.at(",") && !self.at(")") {
                self.skip()?;
            }
            return Ok(());
        }
        let ty = self.ty()?;
        self.skip_attributes(Self::at_value)?;
        instruction.operands.push(self.value(ty)?);
        Ok(())
    }

    fn at_end_of_operands(&self) -> bool {
        self.token.starts_line || self.at("}") || (self.at(",") && self.peek().class == TokenClass::Metadata)
    }

    /// Picks the values and labels out of an instruction whose grammar we do not know.
    fn opaque(&mut self, instruction: &mut Instruction<'a>) -> Parsed<()> {
        let (mut ty, mut open_brackets) = (TypeId::UNKNOWN, 0usize);
        loop {
            let is_clause = matches!(self.token.text, "cleanup" | "catch" | "filter" | "to" | "unwind");
            if open_brackets == 0 && !is_clause && self.at_end_of_operands() {
                return Ok(());
            }
            let is_type = self.at_type_in_opaque(instruction.opcode);
            if self.at("label") {
                self.label(instruction)?;
            } else if self.eat("within") || self.eat("from") {
                instruction.operands.push(self.value(ty)?);
            } else if is_type {
                ty = self.ty()?;
                if self.at_value() && !self.token.starts_line {
                    instruction.operands.push(self.value(ty)?);
                }
            } else if self.token.class == TokenClass::Local {
                instruction.operands.push(self.value(ty)?);
            } else if self.eat("[") || self.eat("(") {
                open_brackets += 1;
            } else if open_brackets > 0 && (self.eat("]") || self.eat(")")) {
                open_brackets -= 1;
            } else {
                self.skip()?;
            }
        }
    }

    /// Guesses whether the current token starts a type, inside an instruction whose grammar we do not know.
    fn at_type_in_opaque(&self, opcode: &str) -> bool {
        match (self.token.class, self.token.text) {
            (TokenClass::Local, name) => {
                let next = self.peek();
                let is_before_value = matches!(next.class, TokenClass::Local | TokenClass::Global) || next.text == "*";
                // Types and values have separate namespaces, so `%4` may name one of each. A type is followed by its
                // value, except in `va_arg` and `landingpad`.
                let is_alone = next.starts_line || next.text == ",";
                let may_be_type = !is_alone || matches!(opcode, "va_arg" | "landingpad");
                (self.context.types.is_known(name) && may_be_type) || (is_before_value && !next.starts_line)
            }
            (_, "[") => self.peek().class == TokenClass::Number,
            _ => self.at_type(),
        }
    }

    /// Reads what follows the operands: an alignment, and metadata such as `!dbg`.
    fn attachments(&mut self, instruction: &mut Instruction<'a>) -> Parsed<()> {
        while self.eat(",") {
            if self.eat("align") || self.eat("addrspace") {
                self.skip()?;
                continue;
            }
            let name = self.take(TokenClass::Metadata, "`align` or an attachment such as `!dbg`")?;
            let node = Some(self.reference()?.node);
            match name.text {
                "!dbg" => instruction.debug_location = node,
                "!DIAssignID" => instruction.assign_id = node,
                "!range" => instruction.range = node,
                _ => {}
            }
        }
        if self.at_end_of_operands() { Ok(()) } else { self.fail("`,` or the end of the line") }
    }
}
