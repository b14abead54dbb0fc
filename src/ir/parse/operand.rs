//! Parses IR types, and the values that instructions and debug records take as operands.

use super::{Parsed, Parser, TokenClass};
use crate::ir::{Operand, Type, TypeId, Value};

/// LLVM's own limit.
const WIDEST_INTEGER: u32 = 1 << 23;

fn primitive(word: &str) -> Option<Type> {
    Some(match word {
        "ptr" => Type::Pointer { address_space: 0 },
        "half" | "bfloat" => Type::Float(16),
        "float" => Type::Float(32),
        "double" | "x86_mmx" => Type::Float(64),
        "x86_fp80" => Type::Float(80),
        "fp128" | "ppc_fp128" => Type::Float(128),
        "void" | "label" | "metadata" | "token" | "opaque" | "x86_amx" | "target" => Type::Unsized,
        _ => {
            let bits = word.strip_prefix('i')?.parse().ok();
            Type::Integer(bits.filter(|bits| (1..=WIDEST_INTEGER).contains(bits))?)
        }
    })
}

fn is_constant_keyword(word: &str) -> bool {
    matches!(word, "true" | "false" | "null" | "undef" | "poison" | "zeroinitializer" | "none")
        || word.starts_with("u0x")
        || word.starts_with("s0x")
}

/// Whether `word` starts a constant expression, whose operands follow in brackets.
fn is_constant_operator(word: &str) -> bool {
    const OPERATORS: &str = "getelementptr bitcast ptrtoint ptrtoaddr inttoptr addrspacecast trunc \
        zext sext add sub mul udiv sdiv urem srem and or xor shl lshr ashr icmp fcmp select \
        fptrunc fpext fptoui fptosi uitofp sitofp fneg fadd fsub fmul fdiv frem extractelement \
        insertelement shufflevector extractvalue insertvalue splat blockaddress ptrauth";
    OPERATORS.split(' ').any(|operator| operator == word)
}

impl<'a> Parser<'a> {
    pub(super) fn at_type(&self) -> bool {
        match self.token.class {
            TokenClass::Word => primitive(self.token.text).is_some(),
            TokenClass::Local => true,
            _ => matches!(self.token.text, "[" | "{" | "<"),
        }
    }

    pub(super) fn ty(&mut self) -> Parsed<TypeId> {
        let start = self.token.span.start;
        let mut ty = self.nested(Self::type_without_suffix)?;
        while !self.token.starts_line {
            let address_space = self.address_space()?;
            ty = if self.eat("*") || address_space.is_some() {
                Type::Pointer { address_space: address_space.unwrap_or(0) }
            } else if self.at("(") {
                self.skip()?;
                Type::Unsized
            } else {
                break;
            };
        }
        let text = self.text_from(start);
        Ok(self.context.types.intern(text, ty))
    }

    fn address_space(&mut self) -> Parsed<Option<u32>> {
        if !self.eat("addrspace") {
            return Ok(None);
        }
        self.expect("(")?;
        let number = self.number()?;
        self.expect(")")?;
        Ok(Some(number))
    }

    fn type_without_suffix(&mut self) -> Parsed<Type> {
        if !self.at_type() || self.at_definition() {
            return self.missing("a type");
        }
        let first = self.advance();
        match first.text {
            "{" => self.structure(false),
            "<" if self.eat("{") => {
                let packed = self.structure(true)?;
                self.expect(">")?;
                Ok(packed)
            }
            "<" | "[" => {
                let scalable = self.eat("vscale") && self.eat("x");
                let count = self.number()?;
                self.expect("x")?;
                let element = self.ty()?;
                self.expect(if first.text == "<" { ">" } else { "]" })?;
                if scalable {
                    Ok(Type::Scalable(count, element))
                } else if first.text == "<" {
                    Ok(Type::Vector(count, element))
                } else {
                    Ok(Type::Array(count, element))
                }
            }
            name => Ok(primitive(name).unwrap_or(Type::Unsized)),
        }
    }

    fn structure(&mut self, packed: bool) -> Parsed<Type> {
        let mut fields = Vec::new();
        self.list("}", |parser| parser.ty().map(|field| fields.push(field)))?;
        Ok(Type::Struct { fields, packed })
    }

    /// Whether the next tokens are `%name =`, which starts another statement.
    fn at_definition(&self) -> bool {
        self.token.starts_line && self.token.class == TokenClass::Local && self.peek().text == "="
    }

    pub(super) fn at_value(&self) -> bool {
        let text = self.token.text;
        match self.token.class {
            TokenClass::Local => !self.at_definition(),
            TokenClass::Global | TokenClass::Number => true,
            TokenClass::Word => {
                is_constant_keyword(text)
                    || matches!(text, "c" | "asm" | "dso_local_equivalent" | "no_cfi")
                    || (!self.token.starts_line && is_constant_operator(text))
            }
            _ => matches!(text, "[" | "{" | "<"),
        }
    }

    /// Reads a value whose type is already known.
    pub(super) fn value(&mut self, ty: TypeId) -> Parsed<Operand<'a>> {
        if !self.at_value() {
            return self.missing("a value");
        }
        let first = self.token;
        self.skip()?;
        if first.class == TokenClass::Word && !is_constant_keyword(first.text) {
            while self.token.class == TokenClass::Word {
                self.advance();
            }
            if first.text == "getelementptr" && self.text_from(first.span.start).ends_with("inrange") {
                self.skip()?;
            }
            self.skip()?;
            if first.text == "asm" {
                self.expect(",")?;
                self.take(TokenClass::String, "the constraints of the inline assembly")?;
            }
        }
        let value = match first.class {
            TokenClass::Local => Value::Local(self.current.use_local(first, ty)),
            _ => Value::Constant(self.text_from(first.span.start)),
        };
        Ok(Operand { ty, value, span: self.span_from(first.span.start) })
    }

    pub(super) fn operand(&mut self) -> Parsed<Operand<'a>> {
        let ty = self.ty()?;
        self.value(ty)
    }

    /// Skips attributes, flags and calling conventions until `done`.
    pub(super) fn skip_attributes(&mut self, done: impl Fn(&Self) -> bool) -> Parsed<()> {
        while !done(self) && matches!(self.token.class, TokenClass::Word | TokenClass::String) {
            if self.token.starts_line {
                break;
            }
            let attribute = self.advance();
            if self.at("(") || matches!(attribute.text, "align" | "cc") || self.eat("=") {
                self.skip()?;
            }
        }
        Ok(())
    }
}
