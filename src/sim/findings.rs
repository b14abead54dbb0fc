//! A checker's verdict on each record, and the totals of those verdicts.

use crate::ir::{Ambiguity, Context, Function, Record};
use crate::model::names::demangle;

/// Why a record was not checked, or was checked only in part.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum UncheckedReason {
    Ambiguous(Ambiguity),
    /// The expression cannot be read back as instructions.
    UnknownOperation,
    /// It is wrong only if an instruction overflowed, and the expression does not say whether that was allowed.
    Overflow,
    /// It reads memory that may have been written since the load.
    Memory,
    /// LLVM salvaged it further, over instructions that were not seen.
    SalvagedAgain,
    /// The instructions behind it are too many, or cannot be run.
    TooComplex,
    /// No run reached it with a value that IR defines.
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
    /// The record or the DWARF that is at fault.
    pub location: String,
    /// The inputs, or the point of the run, at which it shows.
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
    /// The symbol.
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

/// The verdicts on some records.
#[derive(Clone, Debug, Default)]
pub struct Findings {
    /// Those found right or wrong.
    pub checked: u64,
    pub unreadable: u64,
    pub unchecked: Vec<(CheckedVariable, UncheckedReason)>,
    pub wrong: Vec<(CheckedVariable, Counterexample)>,
}

impl Findings {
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
