//! Parses metadata nodes and `!DIExpression`s.

use gimli::DwAte;
use smallvec::SmallVec;

use super::{Parsed, Parser, Token, TokenClass};
use crate::ir::metadata::Field;
use crate::ir::{Expression, NodeId, Op, Reference};

fn node_number(token: Token) -> Option<NodeId> {
    let number = token.text.strip_prefix('!')?.parse().ok()?;
    if number < NodeId::FIRST_INLINE { Some(NodeId(number)) } else { None }
}

impl<'a> Parser<'a> {
    pub(super) fn metadata_definition(&mut self, name: Token<'a>) -> Parsed<()> {
        self.expect("=")?;
        let id = node_number(name).unwrap_or_else(|| self.inline_id());
        self.eat("distinct");
        let is_new = self.node(id)?;
        if is_new { Ok(()) } else { self.fail_at(name.span, "a number that is not yet taken") }
    }

    fn inline_id(&mut self) -> NodeId {
        self.inline_nodes += 1;
        NodeId(NodeId::FIRST_INLINE + self.inline_nodes)
    }

    /// Reads `!7`, or a node written in place.
    pub(super) fn reference(&mut self) -> Parsed<Reference<'a>> {
        let start = self.token.span.start;
        let node = if let Some(id) = node_number(self.token) {
            let span = self.advance().span;
            if self.context.metadata.kind(id).is_none() {
                self.context.metadata.forward_references.push((id, span));
            }
            id
        } else {
            let id = self.inline_id();
            self.eat("distinct");
            self.nested(|parser| parser.node(id))?;
            id
        };
        Ok(Reference { node, text: self.text_from(start) })
    }

    /// Reads a node's kind and fields. Returns whether `id` was free.
    fn node(&mut self, id: NodeId) -> Parsed<bool> {
        if self.at("!DIExpression") {
            let expression = self.expression()?;
            self.numbered_expressions.insert(id, expression);
            return Ok(self.context.metadata.define(id, "DIExpression", &[]));
        }
        let (kind, open, close) = if self.eat("!") {
            ("", "{", "}")
        } else {
            (&self.take(TokenClass::Metadata, "a metadata node")?.text[1..], "(", ")")
        };
        self.expect(open)?;
        let mut fields = SmallVec::<[_; 16]>::new();
        self.list(close, |parser| parser.field().map(|field| fields.push(field)))?;
        Ok(self.context.metadata.define(id, kind, &fields))
    }

    fn field(&mut self) -> Parsed<(&'a str, Field<'a>)> {
        let name = match self.token.class {
            TokenClass::Label => self.advance().text.trim_end_matches(':'),
            _ => "",
        };
        let is_tuple = self.at("!") && self.peek().text == "{";
        if self.token.class == TokenClass::Metadata || is_tuple || self.at("distinct") {
            return Ok((name, Field::Node(self.reference()?.node)));
        }
        let at_end = |parser: &Self| matches!(parser.token.text, "," | ")" | "}");
        if at_end(self) {
            return self.fail("the field's value");
        }
        let start = self.token.span.start;
        self.skip()?;
        while !at_end(self) && !self.token.starts_line && self.token.class != TokenClass::Label {
            self.skip()?;
        }
        Ok((name, Field::Text(self.text_from(start))))
    }

    pub(super) fn expression(&mut self) -> Parsed<Expression> {
        self.expect("!DIExpression")?;
        self.expect("(")?;
        let mut ops = Vec::new();
        self.list(")", |parser| {
            let name = parser.take(TokenClass::Word, "a DWARF operation")?;
            match Op::named(name.text, || parser.expression_operand()) {
                Some(op) => ops.push(op),
                None => return parser.fail_at(name.span, "a DWARF operation with all its operands"),
            }
            Ok(())
        })?;
        Ok(Expression(ops))
    }

    fn expression_operand(&mut self) -> Option<u64> {
        if !self.eat(",") {
            return None;
        }
        let text = self.advance().text;
        let encoding = || (0..=u8::MAX).find(|&code| DwAte(code).static_string() == Some(text));
        text.parse().ok().or_else(|| encoding().map(u64::from))
    }
}
