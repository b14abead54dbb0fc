//! The verdict on each debug record, such as a `#dbg_value`, and the totals of those verdicts.
//!
//! The checkers in `sim::check` give the verdicts. They run the IR on sample inputs, and compare the value that it
//! gives a variable with the value that a debugger would show. To know what a record should show, they work out from
//! its `DIExpression` which IR instructions LLVM salvaged into it, as `ir/formula.rs` describes.

use crate::ir::{Ambiguity, Context, Function, Record};
use crate::model::names::demangle;

/// Why a debug record was not checked, or was checked only in part.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum UncheckedReason {
    /// More than one sequence of IR instructions could have been salvaged into this expression.
    Ambiguous(Ambiguity),
    /// The checker cannot tell which IR instructions the expression stands for, or cannot encode it as DWARF. That is
    /// so for an operation that salvage never writes, such as `DW_OP_LLVM_entry_value`, and for a very long expression.
    UnknownOperation,
    /// The value shown is wrong only if an instruction overflowed, and the expression does not say whether that was
    /// allowed.
    Overflow,
    /// The expression reads memory that may have been written since the load.
    Memory,
    /// LLVM salvaged the record again inside `opt`, and the simulator did not see the instructions that were deleted.
    SalvagedAgain,
    /// The instructions that compute the value are too many, or the checker cannot run one of them.
    TooComplex,
    /// No sample gave a value to compare, as when no run reached the record, or the variable's value was always poison.
    /// This is also the reason when a location of several fragments cannot be evaluated.
    NotReached,
}

impl UncheckedReason {
    /// Its name in JSON.
    pub fn key(self) -> &'static str {
        match self {
            Self::Ambiguous(Ambiguity::ComparedWidth) => "compared_width",
            Self::Ambiguous(Ambiguity::GuessedExtension) => "guessed_extension",
            Self::Ambiguous(Ambiguity::Signedness) => "signedness",
            Self::Ambiguous(Ambiguity::Widths) => "widths",
            Self::UnknownOperation => "unknown_operation",
            Self::Overflow => "overflow",
            Self::Memory => "memory",
            Self::SalvagedAgain => "salvaged_again",
            Self::TooComplex => "too_complex",
            Self::NotReached => "not_reached",
        }
    }
}

/// A value that a debugger shows, and that the variable does not have.
#[derive(Clone, Debug, serde::Serialize)]
pub struct Counterexample {
    /// The text of the debug record or the DWARF expression that is at fault.
    pub location: String,
    /// The inputs, or the point of the run, at which the wrong value appears.
    pub when: String,
    pub expected: String,
    pub shown: String,
}

#[derive(Clone, Debug)]
pub enum Verdict {
    Right,
    Unchecked(UncheckedReason),
    /// A debugger reports an error, not a value, as when an untyped integer is added to a converted value.
    Unreadable,
    Wrong(Box<Counterexample>),
}

impl Verdict {
    /// `Right`, unless there is a reason why the record was not fully checked.
    pub fn right_unless(unchecked_reason: Option<UncheckedReason>) -> Self {
        unchecked_reason.map_or(Self::Right, Self::Unchecked)
    }

    fn severity(&self) -> u8 {
        match self {
            Self::Right => 0,
            Self::Unchecked(_) => 1,
            Self::Unreadable => 2,
            Self::Wrong(_) => 3,
        }
    }

    /// The more severe of the two verdicts. On a tie it is `self`.
    pub fn or_worse(self, other: Self) -> Self {
        if other.severity() > self.severity() { other } else { self }
    }
}

/// The variable that a verdict is about.
#[derive(Clone, Debug, serde::Serialize)]
pub struct CheckedVariable {
    /// The file of IR.
    pub input: String,
    /// The function's symbol name.
    pub function: String,
    pub demangled: String,
    pub variable: String,
    /// Where the variable is declared.
    pub line: u64,
}

impl CheckedVariable {
    fn of(record: &Record, function: &Function, context: &Context) -> Self {
        let (metadata, variable) = (&context.metadata, record.variable.node);
        Self {
            input: context.file.clone(),
            function: function.name.to_owned(),
            demangled: demangle(function.name),
            variable: metadata.string(variable, "name").unwrap_or("(unnamed)".into()).into_owned(),
            line: metadata.number(variable, "line").unwrap_or(0),
        }
    }
}

/// The totals of the verdicts on some debug records.
#[derive(Clone, Debug, Default)]
pub struct Findings {
    /// How many records were found to be either right or wrong.
    pub checked: u64,
    pub unreadable: u64,
    pub unchecked: Vec<(CheckedVariable, UncheckedReason)>,
    pub wrong: Vec<(CheckedVariable, Counterexample)>,
}

impl Findings {
    /// Adds the verdict on one record to the totals.
    pub fn note(&mut self, verdict: Verdict, record: &Record, function: &Function, context: &Context) {
        self.checked += u64::from(matches!(verdict, Verdict::Right | Verdict::Wrong(_)));
        match verdict {
            Verdict::Right => {}
            Verdict::Unreadable => self.unreadable += 1,
            Verdict::Unchecked(unchecked_reason) => {
                self.unchecked.push((CheckedVariable::of(record, function, context), unchecked_reason))
            }
            Verdict::Wrong(example) => self.wrong.push((CheckedVariable::of(record, function, context), *example)),
        }
    }

    pub fn add(&mut self, other: Self) {
        self.checked += other.checked;
        self.unreadable += other.unreadable;
        self.unchecked.extend(other.unchecked);
        self.wrong.extend(other.wrong);
    }
}
