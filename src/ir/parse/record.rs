//! Parses debug records, and the `llvm.dbg.*` calls that stood for them before LLVM 19.

use super::{Parsed, Parser, TokenClass};
use crate::ir::{Assignment, Location, NodeId, Record, RecordId, RecordKind, Span};

/// A record's reference to an expression as `!N`. It is resolved at the end of the module, since the node may come
/// later.
pub(super) struct ExpressionUse {
    function: usize,
    record: RecordId,
    for_address: bool,
    node: NodeId,
    span: Span,
}

impl<'a> Parser<'a> {
    pub(super) fn record(&mut self) -> Parsed<()> {
        let start = self.token.span.start;
        self.record_from(start, "#dbg_", false)
    }

    /// Reads the rest of `call void @llvm.dbg.value(...)`, starting at its callee.
    pub(super) fn debug_intrinsic(&mut self, start: u32) -> Parsed<()> {
        let before = self.text_from(start);
        let address_space = before.find("addrspace").and_then(|at| before[at..].split_inclusive(')').next());
        self.context.debug_intrinsics = true;
        self.context.intrinsic_address_space = address_space;
        self.record_from(start, "@llvm.dbg.", true)
    }

    fn record_from(&mut self, start: u32, prefix: &str, is_call: bool) -> Parsed<()> {
        let kind = match self.token.text.strip_prefix(prefix) {
            Some("value") => RecordKind::Value,
            Some("declare" | "addr") => RecordKind::Declare,
            Some("declare_value") => RecordKind::DeclareValue,
            Some("assign") => RecordKind::Assign,
            Some("label") => {
                self.advance();
                return self.skip_line();
            }
            _ => return self.fail("a debug record such as `#dbg_value`"),
        };
        self.advance();
        self.next_argument("(", is_call)?;
        let mut location = self.location_operands()?;
        self.next_argument(",", is_call)?;
        let variable = self.reference()?;
        self.next_argument(",", is_call)?;
        self.location_expression(&mut location, false)?;
        let mut assignment = None;
        if kind == RecordKind::Assign {
            self.next_argument(",", is_call)?;
            let id = self.reference()?;
            self.next_argument(",", is_call)?;
            let mut address = self.location_operands()?;
            self.next_argument(",", is_call)?;
            self.location_expression(&mut address, true)?;
            assignment = Some(Box::new(Assignment { id, address }));
        }
        let debug_location;
        if is_call {
            self.expect(")")?;
            while !self.eat("!dbg") {
                if self.token.starts_line {
                    return self.missing("`, !dbg` and a location");
                }
                self.skip()?;
            }
            debug_location = self.reference()?;
            self.skip_line()?;
        } else {
            self.expect(",")?;
            debug_location = self.reference()?;
            self.expect(")")?;
        }
        self.current.push_record(Record {
            kind,
            location,
            variable,
            debug_location,
            assignment,
            span: Some(self.span_from(start)),
            changed: false,
            deleted: false,
        });
        Ok(())
    }

    fn next_argument(&mut self, separator: &str, is_call: bool) -> Parsed<()> {
        self.expect(separator)?;
        if is_call { self.expect("metadata") } else { Ok(()) }
    }

    fn location_operands(&mut self) -> Parsed<Location<'a>> {
        let mut location = Location { is_list: self.eat("!DIArgList"), ..Location::default() };
        if location.is_list {
            self.expect("(")?;
            self.list(")", |parser| parser.operand().map(|operand| location.operands.push(operand)))?;
        } else if self.token.class == TokenClass::Metadata || self.at("!") {
            // An empty tuple stands for a value that is gone.
            self.reference()?;
        } else {
            location.operands.push(self.operand()?);
        }
        Ok(location)
    }

    fn location_expression(&mut self, location: &mut Location<'a>, for_address: bool) -> Parsed<()> {
        let span = self.token.span;
        if !self.at("!DIExpression") {
            let node = self.reference()?.node;
            let (function, record) = (self.functions.len(), self.current.function.records.next_idx());
            self.expression_uses.push(ExpressionUse { function, record, for_address, node, span });
            return Ok(());
        }
        location.expression = self.expression()?;
        self.check_operand_count(location, span)
    }

    fn check_operand_count(&self, location: &Location, span: Span) -> Parsed<()> {
        let (named, given) = (location.expression.named_operands(), location.operands.len());
        if named > given && !location.is_killed() {
            return self.fail_at(span, format_args!("an expression over {given} operands, not {named}"));
        }
        Ok(())
    }

    pub(super) fn resolve_numbered_expressions(&mut self) -> Parsed<()> {
        for used in std::mem::take(&mut self.expression_uses) {
            let Some(expression) = self.numbered_expressions.get(&used.node) else {
                return self.fail_at(used.span, "a `!DIExpression`");
            };
            let record = &mut self.functions[used.function].records[used.record];
            let location = match &mut record.assignment {
                Some(assignment) if used.for_address => &mut assignment.address,
                _ => &mut record.location,
            };
            location.expression = expression.clone();
            let location = location.clone();
            self.check_operand_count(&location, used.span)?;
        }
        Ok(())
    }
}
