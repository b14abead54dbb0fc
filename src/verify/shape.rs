//! The *shape* of a location: a rough class, such as a register or an expression with a division. The wrong values that
//! one compiler bug causes tend to have the same shape.

use gimli::{Operation, Reader};

use crate::dwarf::Unit;
use crate::measure::coverage::LocationRange;
use crate::model::LocationKind;

/// DWARF computes in 64 signed bits where the program may not, so some operations are easy for a compiler to get wrong.
/// The riskiest come last here, and an expression has the shape of its riskiest operation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum LocationShape {
    Register,
    Memory,
    Constant,
    EntryValue,
    Arithmetic,
    Conversion,
    Comparison,
    Division,
    RightShift,
}

impl LocationShape {
    pub(super) fn of(unit: &Unit<'_>, location: &LocationRange<'_>) -> Self {
        match location.kind {
            LocationKind::Register => Self::Register,
            LocationKind::Memory | LocationKind::ImplicitPointer => Self::Memory,
            LocationKind::Constant => Self::Constant,
            LocationKind::EntryValue => Self::EntryValue,
            LocationKind::Computed | LocationKind::SeveralRegisters => {
                let mut operations = gimli::Expression(unit.slice(location.expression)).operations(unit.data.encoding);
                let mut shape = Self::Arithmetic;
                while let Ok(Some(operation)) = operations.next() {
                    shape = shape.max(Self::of_operation(&operation));
                }
                shape
            }
        }
    }

    fn of_operation(operation: &Operation<impl Reader>) -> Self {
        use Operation::*;
        match operation {
            Shr | Shra => Self::RightShift,
            Div | Mod => Self::Division,
            Eq | Ne | Lt | Le | Gt | Ge => Self::Comparison,
            Convert { .. } => Self::Conversion,
            _ => Self::Arithmetic,
        }
    }

    pub fn is_expression(self) -> bool {
        self >= Self::Arithmetic
    }

    pub fn in_words(self) -> &'static str {
        match self {
            Self::Register => "a register",
            Self::Memory => "a place in memory",
            Self::Constant => "a constant",
            Self::EntryValue => "an entry value",
            Self::Arithmetic => "an arithmetic expression",
            Self::Conversion => "an expression with a conversion",
            Self::Comparison => "an expression with a comparison",
            Self::Division => "an expression with a division",
            Self::RightShift => "an expression with a right shift",
        }
    }
}
