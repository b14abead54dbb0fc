//! Location expressions as a programmer would write them: `rbx`, `memory at frame base - 24`, `value rdi + 4`.

use gimli::{Operation, Register, constants as dw};
use object::Architecture;

use super::{Entry, Program, Slice, Unit, Value};
use crate::model::Span;

/// Past this a formula helps nobody, and `DW_OP_dup` could double its length at each step.
const LONGEST_FORMULA: usize = 120;
const TOO_COMPLEX: &str = "a complex expression";

/// One piece of a variable, or all of it.
pub struct Part {
    /// None for the whole variable.
    pub bits: Option<Span>,
    /// None if it has no location.
    pub place: Option<String>,
}

#[derive(Clone)]
struct Term {
    text: String,
    is_compound: bool,
    constant: Option<i128>,
}

impl Term {
    fn atom(text: String) -> Self {
        Self { text, is_compound: false, constant: None }
    }

    fn number(value: i128) -> Self {
        let text = if value > 0xffff { format!("{value:#x}") } else { value.to_string() };
        Self { constant: Some(value), ..Self::atom(text) }
    }

    fn operand(&self) -> String {
        if self.is_compound { format!("({})", self.text) } else { self.text.clone() }
    }

    fn binary(&self, operator: &str, right: &Self) -> Self {
        Self { text: format!("{} {operator} {}", self.operand(), right.operand()), is_compound: true, constant: None }
    }

    fn offset(self, by: i128) -> Self {
        if by == 0 { self } else { self.binary(if by < 0 { "-" } else { "+" }, &Self::number(by.abs())) }
    }
}

struct Speaker<'a> {
    program: &'a Program<'a>,
    unit: &'a Unit<'a>,
    stack: Vec<Term>,
    /// Set by the operations that end a location.
    place: Option<String>,
    is_lost: bool,
    is_nested: bool,
}

impl Program<'_> {
    pub fn describe(&self, unit: &Unit<'_>, expression: &[u8]) -> Vec<Part> {
        Speaker { program: self, unit, stack: Vec::new(), place: None, is_lost: false, is_nested: false }
            .parts(unit.slice(expression))
    }

    pub fn register_name(&self, register: Register) -> String {
        let name = match self.image.architecture {
            Architecture::X86_64 | Architecture::X86_64_X32 => gimli::X86_64::register_name(register),
            Architecture::I386 => gimli::X86::register_name(register),
            Architecture::Aarch64 | Architecture::Aarch64_Ilp32 => gimli::AArch64::register_name(register),
            Architecture::Arm => gimli::Arm::register_name(register),
            Architecture::Riscv32 | Architecture::Riscv64 => gimli::RiscV::register_name(register),
            Architecture::PowerPc64 => gimli::PowerPc64::register_name(register),
            Architecture::LoongArch64 => gimli::LoongArch::register_name(register),
            Architecture::Mips | Architecture::Mips64 => gimli::MIPS::register_name(register),
            _ => None,
        };
        name.map_or_else(|| format!("register {}", register.0), str::to_lowercase)
    }

    /// The value of an entry's `DW_AT_const_value`.
    pub fn describe_constant(entry: &Entry<'_>) -> String {
        match entry.get(dw::DW_AT_const_value) {
            Some(Value::Unsigned(value)) => format!("constant {}", Term::number(value.into()).text),
            Some(Value::Signed(value)) => format!("constant {value}"),
            _ => "a constant".to_owned(),
        }
    }
}

impl Speaker<'_> {
    fn parts(&mut self, mut input: Slice<'_>) -> Vec<Part> {
        let mut parts: Vec<Part> = Vec::new();
        while let Ok(operation) = Operation::parse(&mut input, self.unit.data.encoding) {
            if let Operation::Piece { size_in_bits, .. } = operation {
                let start = parts.last().and_then(|part| part.bits).map_or(0, |bits| bits.end);
                parts.push(Part { bits: Some(Span::sized(start, size_in_bits)), place: self.finish() });
            } else if self.apply(operation).is_none()
                || self.stack.last().is_some_and(|top| top.text.len() > LONGEST_FORMULA)
            {
                self.is_lost = true;
                self.stack.clear();
            }
        }
        if parts.is_empty() {
            parts.push(Part { bits: None, place: self.finish() });
        }
        parts
    }

    fn finish(&mut self) -> Option<String> {
        let (top, place) = (std::mem::take(&mut self.stack).pop(), self.place.take());
        if std::mem::take(&mut self.is_lost) {
            return Some(TOO_COMPLEX.to_owned());
        }
        place.or_else(|| Some(format!("memory at {}", top?.text)))
    }

    /// None if the operation is beyond a formula.
    fn apply(&mut self, operation: Operation<Slice<'_>>) -> Option<()> {
        let atom = |text: &str| Term::atom(text.to_owned());
        let term = match operation {
            Operation::UnsignedConstant { value } => Term::number(value.into()),
            Operation::SignedConstant { value } => Term::number(value.into()),
            Operation::Address { address } => Term::number(address.into()),
            Operation::AddressIndex { index } | Operation::ConstantIndex { index } => {
                Term::number(self.unit.indexed_address(index).ok()?.into())
            }
            Operation::RegisterOffset { register, offset, .. } => {
                Term::atom(self.program.register_name(register)).offset(offset.into())
            }
            Operation::FrameOffset { offset } => atom("frame base").offset(offset.into()),
            Operation::CallFrameCFA => atom("frame address"),
            Operation::WasmLocal { index } => Term::atom(format!("local {index}")),
            Operation::WasmGlobal { index } => Term::atom(format!("global {index}")),
            Operation::WasmStack { index } => Term::atom(format!("stack slot {index}")),
            Operation::ParameterRef { .. } => atom("the caller's argument"),
            Operation::EntryValue { expression } if !self.is_nested => {
                let mut inner = Speaker { stack: Vec::new(), place: None, is_lost: false, is_nested: true, ..*self };
                Term::atom(format!("{} on entry", inner.parts(expression).pop()?.place?))
            }
            Operation::PlusConstant { value } => self.stack.pop()?.offset(value.into()),
            Operation::Deref { .. } => Term::atom(format!("*{}", self.stack.pop()?.operand())),
            Operation::Neg => Term::atom(format!("-{}", self.stack.pop()?.operand())),
            Operation::Not => Term::atom(format!("~{}", self.stack.pop()?.operand())),
            Operation::Abs => Term::atom(format!("abs({})", self.stack.pop()?.text)),
            Operation::TLS => atom("thread storage").binary("+", &self.stack.pop()?),
            Operation::Pick { index } => self.stack.iter().rev().nth(index.into())?.clone(),
            Operation::Swap => self.stack.remove(self.stack.len().checked_sub(2)?),
            Operation::Drop => return self.stack.pop().map(drop),
            Operation::Nop | Operation::Convert { .. } | Operation::Reinterpret { .. } => return Some(()),
            Operation::Uninitialized => {
                (self.place, self.stack) = (None, Vec::new());
                return Some(());
            }
            other => match binary_operator(&other) {
                Some(operator) => {
                    let right = self.stack.pop()?;
                    self.stack.pop()?.binary(operator, &right)
                }
                None => return self.end(other),
            },
        };
        self.stack.push(term);
        Some(())
    }

    fn end(&mut self, operation: Operation<Slice<'_>>) -> Option<()> {
        self.place = Some(match operation {
            Operation::Register { register } => self.program.register_name(register),
            Operation::ImplicitValue { data } => format!("a constant of {} bytes", data.len()),
            Operation::ImplicitPointer { .. } => "a pointer to a value that is not in memory".to_owned(),
            Operation::StackValue => {
                let top = self.stack.pop()?;
                format!("{} {}", if top.constant.is_some() { "constant" } else { "value" }, top.text)
            }
            _ => return None,
        });
        Some(())
    }
}

fn binary_operator(operation: &Operation<Slice<'_>>) -> Option<&'static str> {
    Some(match operation {
        Operation::Plus => "+",
        Operation::Minus => "-",
        Operation::Mul => "*",
        Operation::Div => "/",
        Operation::Mod => "%",
        Operation::And => "&",
        Operation::Or => "|",
        Operation::Xor => "^",
        Operation::Shl => "<<",
        Operation::Shr | Operation::Shra => ">>",
        Operation::Eq => "==",
        Operation::Ne => "!=",
        Operation::Lt => "<",
        Operation::Le => "<=",
        Operation::Gt => ">",
        Operation::Ge => ">=",
        _ => return None,
    })
}
