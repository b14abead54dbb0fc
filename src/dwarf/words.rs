//! Location expressions as a programmer would write them: `rbx`, `memory at frame base - 24`, `value rdi + 4`.

use gimli::{Operation, Register, constants as dw};
use object::Architecture;

use super::{Entry, Program, Slice, Unit, Value};
use crate::model::Span;

/// A longer formula helps nobody. The limit also stops `DW_OP_dup` from doubling a formula's length at each step.
const LONGEST_FORMULA: usize = 120;
const TOO_COMPLEX: &str = "a complex expression";

/// One piece of a variable, or all of it.
pub struct Part {
    /// None for the whole variable.
    pub bits: Option<Span>,
    /// None if it has no location.
    pub place: Option<String>,
}

/// A stack entry, as a formula.
#[derive(Clone)]
struct Term {
    text: String,
    /// Whether it needs parentheses when it is an operand.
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
        match by {
            0 => self,
            ..0 => self.binary("-", &Self::number(-by)),
            1.. => self.binary("+", &Self::number(by)),
        }
    }
}

/// Turns an expression into words. It follows the operations in order and takes no branches.
struct Describer<'a> {
    program: &'a Program<'a>,
    unit: &'a Unit<'a>,
    stack: Vec<Term>,
    /// The description of the current piece, once an operation such as `DW_OP_stack_value` has completed it.
    place: Option<String>,
    is_too_complex: bool,
    is_in_entry_value: bool,
}

impl Program<'_> {
    /// The expression in words, with one part for each piece.
    pub fn describe(&self, unit: &Unit<'_>, expression: &[u8]) -> Vec<Part> {
        Describer {
            program: self,
            unit,
            stack: Vec::new(),
            place: None,
            is_too_complex: false,
            is_in_entry_value: false,
        }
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

impl Describer<'_> {
    fn parts(&mut self, mut input: Slice<'_>) -> Vec<Part> {
        let mut parts: Vec<Part> = Vec::new();
        while let Ok(operation) = Operation::parse(&mut input, self.unit.data.encoding) {
            if let Operation::Piece { size_in_bits, .. } = operation {
                let start = parts.last().and_then(|part| part.bits).map_or(0, |bits| bits.end);
                parts.push(Part { bits: Some(Span::sized(start, size_in_bits)), place: self.finish() });
                continue;
            }
            let is_understood = self.apply(operation).is_some();
            if !is_understood || self.stack.last().is_some_and(|top| top.text.len() > LONGEST_FORMULA) {
                self.is_too_complex = true;
                self.stack.clear();
            }
        }
        if parts.is_empty() {
            parts.push(Part { bits: None, place: self.finish() });
        }
        parts
    }

    /// Returns the description of the current piece, and gets ready for the next.
    fn finish(&mut self) -> Option<String> {
        let top = self.stack.pop();
        let place = self.place.take();
        self.stack.clear();
        if std::mem::take(&mut self.is_too_complex) {
            return Some(TOO_COMPLEX.to_owned());
        }
        place.or_else(|| Some(format!("memory at {}", top?.text)))
    }

    /// Returns None if the operation cannot be put in a formula.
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
            Operation::EntryValue { expression } if !self.is_in_entry_value => {
                let mut inner = Describer {
                    stack: Vec::new(),
                    place: None,
                    is_too_complex: false,
                    is_in_entry_value: true,
                    ..*self
                };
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
            Operation::Drop => {
                self.stack.pop()?;
                return Some(());
            }
            Operation::Nop | Operation::Convert { .. } | Operation::Reinterpret { .. } => return Some(()),
            Operation::Uninitialized => {
                self.place = None;
                self.stack.clear();
                return Some(());
            }
            other => match binary_operator(&other) {
                Some(operator) => {
                    let right = self.stack.pop()?;
                    self.stack.pop()?.binary(operator, &right)
                }
                None => return self.complete_location(other),
            },
        };
        self.stack.push(term);
        Some(())
    }

    fn complete_location(&mut self, operation: Operation<Slice<'_>>) -> Option<()> {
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
