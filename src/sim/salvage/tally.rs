//! Counts the debug records that were salvaged, and the *misses*: those that could not be, by reason.

use std::collections::BTreeMap;

use crate::ir::Function;

/// Why a record could not be salvaged.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Miss {
    NoRule,
    TooWide,
    TooManyOperands,
    TooLong,
    DeclareNeedsList,
    /// An expression in the input does not say enough to be written exactly.
    Ambiguous,
}

impl Miss {
    pub const ALL: [Self; 6] =
        [Self::NoRule, Self::TooWide, Self::TooManyOperands, Self::TooLong, Self::DeclareNeedsList, Self::Ambiguous];

    /// The name of its column in CSV and JSON.
    pub fn key(self) -> &'static str {
        match self {
            Self::NoRule => "no_rule",
            Self::TooWide => "too_wide",
            Self::TooManyOperands => "too_many_operands",
            Self::TooLong => "too_long",
            Self::DeclareNeedsList => "declare_needs_list",
            Self::Ambiguous => "ambiguous",
        }
    }
}

/// The part of the compiler in which a salvage was tried.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum SalvageStage {
    /// The optimiser that made the input.
    Input,
    /// The optimiser that `--opt` runs.
    Pipeline,
    /// The walk from a declare back to its coroutine's frame.
    Coroutine,
    /// The simulator's dead-code elimination.
    Deletion,
    /// Instruction selection in the simulator's own back end.
    Selection,
}

impl SalvageStage {
    pub fn key(self) -> &'static str {
        match self {
            Self::Input => "input",
            Self::Pipeline => "pipeline",
            Self::Coroutine => "coroutine",
            Self::Deletion => "deletion",
            Self::Selection => "selection",
        }
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Outcomes {
    pub salvaged: u64,
    /// How many were missed for each reason, in the order of [`Miss::ALL`].
    pub misses: [u64; Miss::ALL.len()],
}

impl Outcomes {
    pub fn missed(&self) -> u64 {
        self.misses.iter().sum()
    }

    pub fn add(&mut self, other: &Self) {
        self.salvaged += other.salvaged;
        self.misses.iter_mut().zip(other.misses).for_each(|(sum, count)| *sum += count);
    }
}

#[derive(Clone, Debug, Default)]
pub struct SalvageCounts {
    /// A record counts once for each instruction that it is rewritten over.
    pub outcomes: BTreeMap<(SalvageStage, String), Outcomes>,
    pub promoted_allocas: u64,
    pub deleted_instructions: u64,
    pub records: u64,
    pub alive: u64,
    /// How many live records compute something.
    pub expressions: u64,
    /// The total length of their expressions, in elements.
    pub elements: u64,
    /// The length of the longest.
    pub longest: u64,
}

impl SalvageCounts {
    pub fn count(&mut self, stage: SalvageStage, opcode: &str, outcome: Result<(), Miss>) {
        let outcomes = self.outcomes.entry((stage, opcode.to_owned())).or_default();
        match outcome {
            Ok(()) => outcomes.salvaged += 1,
            Err(miss) => outcomes.misses[miss as usize] += 1,
        }
    }

    pub(super) fn count_records(&mut self, function: &Function) {
        for record in function.records.iter().filter(|record| !record.deleted) {
            let (alive, expression) = (!record.location.is_killed(), &record.location.expression);
            self.records += 1;
            self.alive += u64::from(alive);
            if alive && expression.computes() {
                self.expressions += 1;
                self.elements += expression.elements() as u64;
                self.longest = self.longest.max(expression.elements() as u64);
            }
        }
    }

    pub fn total(&self, wanted: impl Fn(SalvageStage) -> bool) -> Outcomes {
        let mut total = Outcomes::default();
        for ((stage, _), outcomes) in &self.outcomes {
            if wanted(*stage) {
                total.add(outcomes);
            }
        }
        total
    }

    pub fn add(&mut self, other: Self) {
        for (key, outcomes) in other.outcomes {
            self.outcomes.entry(key).or_default().add(&outcomes);
        }
        self.promoted_allocas += other.promoted_allocas;
        self.deleted_instructions += other.deleted_instructions;
        self.records += other.records;
        self.alive += other.alive;
        self.expressions += other.expressions;
        self.elements += other.elements;
        self.longest = self.longest.max(other.longest);
    }
}
