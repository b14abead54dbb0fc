//! The salvage rules. Each lets a debug record be rewritten over one kind of instruction, by a [`Recipe`]: the DWARF
//! operations that stand for that instruction.
//!
//! To add a rule, add a row to [`RULES`]. It joins the preset `llvm-22` only if it has LLVM's recipe.
//!
//! A row has a name, a test on the computation, and LLVM's recipe if there is one. A rule without that uses the recipe
//! of `exact`. `+name`, `--list` and the reports pick it up. A kind of operation that no rule handles yet also needs
//! its recipe in `exact.rs`, and its meaning in the checker's `arithmetic.rs`.

use super::recipe::Recipe;
use super::tally::Miss;
use super::{exact, llvm};
use crate::ir::{BinaryOp, Computation, Location, Operation};

type WriteRecipe = fn(&Computation) -> Result<Recipe, Miss>;

const LLVM_MAX_OPERANDS: usize = 16;
const LLVM_MAX_ELEMENTS: usize = 128;

/// The part of a policy that governs salvage.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Rules {
    pub set: RuleSet,
    /// Whether expressions are right at every width, or as LLVM writes them.
    pub exact: bool,
    /// The most operands that a record may have. A limit given here also applies to the records in the input. `None`
    /// means LLVM's own limit, which applies only to salvage, since other passes write larger records.
    pub max_operands: Option<usize>,
    /// The most elements that an expression may have. It applies in the same way as `max_operands`.
    pub max_elements: Option<usize>,
    /// Rules of LLVM's whose work in the optimiser is thrown away, and done again by the simulator, to test
    /// `pipeline/twins.rs`.
    pub by_twins: RuleSet,
}

impl Rules {
    pub fn llvm() -> Self {
        Self { set: RuleSet::llvm(), ..Self::default() }
    }

    /// Whether these rules keep every record of LLVM's as it is, and at most save more.
    pub fn only_add_to_llvms(self) -> bool {
        let has_room = self.most_operands() >= LLVM_MAX_OPERANDS && self.most_elements() >= LLVM_MAX_ELEMENTS;
        let has_all = self.set.with(RuleSet::llvm()) == self.set;
        has_all && has_room && !self.exact && self.by_twins == RuleSet::default()
    }

    /// Whether the optimiser would save records under these rules that LLVM kills. Only the extra records of
    /// `pipeline/twins.rs` can find those.
    pub fn rely_on_twins(self) -> bool {
        let has_more_room = self.most_operands() > LLVM_MAX_OPERANDS || self.most_elements() > LLVM_MAX_ELEMENTS;
        self.set.without(RuleSet::llvm()) != RuleSet::default() || has_more_room
    }

    /// The rules that decide which of LLVM's own salvages are kept: all of these, except those that twins are to redo.
    pub fn left_to_llvm(self) -> Self {
        Self { set: self.set.without(self.by_twins), ..self }
    }

    pub fn most_operands(self) -> usize {
        self.max_operands.unwrap_or(LLVM_MAX_OPERANDS)
    }

    pub fn most_elements(self) -> usize {
        self.max_elements.unwrap_or(LLVM_MAX_ELEMENTS)
    }

    /// Whether salvage may write a location this large.
    pub fn allow(self, location: &Location) -> Result<(), Miss> {
        if location.expression.elements() > self.most_elements() {
            Err(Miss::TooLong)
        } else if location.operands.len() > self.most_operands() {
            Err(Miss::TooManyOperands)
        } else {
            Ok(())
        }
    }
}

pub struct Rule {
    pub name: &'static str,
    pub description: &'static str,
    applies: fn(&Computation) -> bool,
    /// What LLVM writes, where it has the rule. Otherwise the exact recipe serves.
    llvm: Option<WriteRecipe>,
}

macro_rules! binary {
    ($name:literal, $op:ident, $description:literal, $llvm:expr) => {
        Rule {
            name: $name,
            description: $description,
            applies: |c| c.operation == Operation::Binary(BinaryOp::$op),
            llvm: $llvm,
        }
    };
}

pub const RULES: &[Rule] = &[
    binary!("add", Add, "addition; of a constant, an offset", Some(llvm::binary)),
    binary!("sub", Sub, "subtraction; of a constant, an offset", Some(llvm::binary)),
    binary!("mul", Mul, "multiplication", Some(llvm::binary)),
    binary!("sdiv", SDiv, "signed division", Some(llvm::binary)),
    binary!("srem", SRem, "signed remainder", Some(llvm::binary)),
    binary!("udiv", UDiv, "unsigned division", None),
    binary!("urem", URem, "unsigned remainder", None),
    binary!("and", And, "bitwise and", Some(llvm::binary)),
    binary!("or", Or, "bitwise or", Some(llvm::binary)),
    binary!("xor", Xor, "bitwise exclusive or", Some(llvm::binary)),
    binary!("shl", Shl, "left shift", Some(llvm::binary)),
    binary!("lshr", LShr, "logical right shift", Some(llvm::binary)),
    binary!("ashr", AShr, "arithmetic right shift", Some(llvm::binary)),
    Rule {
        name: "noop-cast",
        description: "a cast that changes no bit",
        applies: |c| c.operation == Operation::Reinterpret,
        llvm: Some(|_| Ok(Recipe::new())),
    },
    Rule {
        name: "trunc",
        description: "a narrowing cast of an integer or pointer",
        applies: |c| matches!(c.operation, Operation::Resize { .. }) && c.bits < c.inputs[0].bits,
        llvm: Some(llvm::resize),
    },
    Rule {
        name: "zext",
        description: "zero extension of an integer or pointer",
        applies: |c| c.operation == Operation::Resize { signed: false },
        llvm: Some(llvm::resize),
    },
    Rule {
        name: "sext",
        description: "sign extension",
        applies: |c| c.operation == Operation::Resize { signed: true },
        llvm: Some(llvm::resize),
    },
    Rule {
        name: "gep",
        description: "getelementptr with constant indices",
        applies: |c| matches!(c.operation, Operation::Address { .. }) && c.inputs.len() == 1,
        llvm: Some(llvm::address),
    },
    Rule {
        name: "variable-gep",
        description: "getelementptr with a variable index; needs `list`",
        applies: |c| matches!(c.operation, Operation::Address { .. }),
        llvm: Some(llvm::address),
    },
    Rule {
        name: "icmp",
        description: "integer and pointer comparisons",
        applies: |c| matches!(c.operation, Operation::Compare(_)),
        llvm: Some(llvm::compare),
    },
    Rule {
        name: "select",
        description: "a choice between two integers or pointers",
        applies: |c| c.operation == Operation::Select,
        llvm: None,
    },
    Rule { name: "freeze", description: "freeze", applies: |c| c.operation == Operation::Freeze, llvm: None },
    Rule {
        name: "load",
        description: "a load, as a dereference; wrong after a later store",
        applies: |c| c.operation == Operation::Load,
        llvm: None,
    },
    Rule {
        name: LIST,
        description: "lets other rules use more than one value, in a DIArgList",
        applies: |_| false,
        llvm: Some(never_written),
    },
    Rule {
        name: COROUTINE,
        description: "follows a declare's storage back to the coroutine's frame",
        applies: |_| false,
        llvm: Some(never_written),
    },
];

pub const LIST: &str = "list";
pub const COROUTINE: &str = "coroutine";

/// The recipe of a rule that LLVM has, but that applies to no instruction.
fn never_written(_: &Computation) -> Result<Recipe, Miss> {
    Err(Miss::NoRule)
}

impl Rule {
    /// The first rule that applies.
    pub fn of(computation: &Computation) -> Option<&'static Rule> {
        RULES.iter().find(|rule| (rule.applies)(computation))
    }

    pub fn recipe(&self, computation: &Computation, exact: bool, stack_bits: u32) -> Result<Recipe, Miss> {
        match self.llvm {
            Some(llvm) if !exact => llvm(computation),
            _ => exact::recipe(computation, stack_bits),
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct RuleSet(u64);

impl RuleSet {
    fn matching(wanted: impl Fn(&Rule) -> bool) -> Self {
        Self(RULES.iter().zip(0..).filter(|(rule, _)| wanted(rule)).map(|(_, index)| 1 << index).sum())
    }

    pub fn llvm() -> Self {
        Self::matching(|rule| rule.llvm.is_some())
    }

    /// `None` if any of the names is not a rule's.
    pub fn named(names: &[&str]) -> Option<Self> {
        let is_known = |name: &&str| RULES.iter().any(|rule| rule.name == *name);
        names.iter().all(is_known).then(|| Self::matching(|rule| names.contains(&rule.name)))
    }

    pub fn has(self, name: &str) -> bool {
        let index = RULES.iter().position(|rule| rule.name == name).expect("the name of a rule");
        self.0 & (1 << index) != 0
    }

    pub fn names(self) -> impl Iterator<Item = &'static str> {
        RULES.iter().map(|rule| rule.name).filter(move |name| self.has(name))
    }

    /// The rules that just one of the two has.
    pub fn differing_from(self, other: Self) -> Self {
        Self(self.0 ^ other.0)
    }

    pub fn with(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }

    pub fn without(self, other: Self) -> Self {
        Self(self.0 & !other.0)
    }
}
