//! Reads the list of passes that LLVM prints under `-opt-bisect-limit`. The *limit* is that option's value, and a
//! pass's *target* is the function, loop or module that it ran on.

use crate::model::names::demangle;

/// What stands between the symbols in a target.
const SEPARATORS: [char; 4] = [' ', '(', ')', ','];
const WHOLE_LLC: &str = "llc";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Pass {
    /// Its number, counted from 1. Limit N runs passes 1 to N.
    pub number: u32,
    pub name: String,
    /// What it ran on, in LLVM's words: `f`, `(f, g)`, `loop %x in function f`, `function (f)`, `[module]`.
    pub target: String,
    pub stage: PassStage,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PassStage {
    MiddleEnd,
    /// The code generator's passes over IR, such as loop strength reduction.
    Preparation,
    /// Instruction selection. It always runs, but past the limit it works as at -O0.
    InstructionSelection,
    /// The passes over machine IR.
    Machine,
}

/// What a compile says of its passes.
#[derive(Default)]
pub struct PassLog {
    /// The passes that ran. In a log from [`Self::ends`], only the last of them.
    pub passes: Vec<Pass>,
    /// The highest number that LLVM gave to a pass, whether or not it ran.
    pub last_number: u32,
    /// The number of the code generator's first pass, whether or not it ran.
    pub back_end_start: Option<u32>,
}

impl PassLog {
    pub fn whole(log: &str) -> Self {
        Self { passes: parse(log), last_number: last_number(log), back_end_start: back_end_start(log) }
    }

    /// Keeps only the last pass that ran.
    pub fn ends(log: &str) -> Self {
        let mut whole = Self::whole(log);
        Self { passes: Vec::from_iter(whole.passes.pop()), ..whole }
    }
}

impl Pass {
    /// When opt is bisected, everything that llc does beyond -O0 counts as one more pass after opt's own.
    pub fn whole_llc(number: u32) -> Self {
        Self { number, name: WHOLE_LLC.into(), target: "[module]".into(), stage: PassStage::InstructionSelection }
    }

    pub fn is_whole_llc(&self) -> bool {
        self.name == WHOLE_LLC
    }

    /// The target, with its symbols demangled.
    pub fn readable_target(&self) -> String {
        let readable = |piece: &str| {
            let word = piece.trim_end_matches(SEPARATORS);
            demangle(word) + &piece[word.len()..]
        };
        self.function().unwrap_or(&self.target).split_inclusive(SEPARATORS).map(readable).collect()
    }

    /// The function that it ran on, if it is a pass of the code generator's that names one.
    pub fn function(&self) -> Option<&str> {
        self.target.strip_prefix("function (")?.strip_suffix(')')
    }

    pub fn runs_on(&self, symbol: &str) -> bool {
        self.target.split(SEPARATORS).any(|word| word == symbol)
    }
}

/// The passes that ran, in order of their numbers.
fn parse(log: &str) -> Vec<Pass> {
    let mut passes: Vec<Pass> = Vec::new();
    for line in log.lines().filter_map(|line| line.strip_prefix("BISECT: running pass (")) {
        let Some((number, rest)) = line.split_once(") ") else { continue };
        let (Ok(number), Some((name, target))) = (number.parse(), rest.split_once(" on ")) else { continue };
        let previous = passes.last();
        let follows_selection = previous.is_some_and(|it| {
            matches!(it.stage, PassStage::InstructionSelection | PassStage::Machine) && it.target == target
        });
        // Only the code generator's pass manager names targets in this way.
        let is_code_generator = target == "loop" || target.starts_with("function (") || target.starts_with("module (");
        let stage = if !is_code_generator {
            PassStage::MiddleEnd
        } else if name.ends_with("-isel") || name.contains("Instruction Selection") {
            PassStage::InstructionSelection
        } else if follows_selection {
            PassStage::Machine
        } else {
            PassStage::Preparation
        };
        passes.push(Pass { number, name: name.to_owned(), target: target.to_owned(), stage });
    }
    passes.sort_by_key(|pass| pass.number);
    passes
}

fn last_number(log: &str) -> u32 {
    let number = |line: &str| {
        let (_, from_number) = line.strip_prefix("BISECT: ")?.split_once('(')?;
        let (number, _) = from_number.split_once(')')?;
        number.parse().ok()
    };
    log.lines().filter_map(number).max().unwrap_or(0)
}

/// The number of the code generator's first pass. Skipped passes count too, so the log is read as if all had run.
fn back_end_start(log: &str) -> Option<u32> {
    let all = parse(&log.replace("BISECT: NOT running", "BISECT: running"));
    all.iter().find(|pass| pass.stage != PassStage::MiddleEnd).map(|pass| pass.number)
}

/// The number of the middle end's last pass, or 0 if it has none.
pub fn last_of_middle_end(passes: &[Pass]) -> u32 {
    let in_middle_end = passes.iter().take_while(|pass| pass.stage == PassStage::MiddleEnd);
    in_middle_end.last().map_or(0, |pass| pass.number)
}

pub fn numbered(passes: &[Pass], number: u32) -> Option<&Pass> {
    passes.binary_search_by_key(&number, |pass| pass.number).ok().map(|index| &passes[index])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn targets_are_demangled_and_skipped_passes_have_numbers() {
        let log = "BISECT: running pass (1) inline on (_ZN1a1f17h0123456789abcdefE, _ZN1S1gEi, h)\n\
                   BISECT: NOT running pass (2) sroa on h\n";
        assert_eq!(parse(log)[0].readable_target(), "(a::f, S::g, h)");
        assert_eq!(last_number(log), 2);
    }

    #[test]
    fn stages_follow_from_targets_and_order() {
        let passes = parse(
            "BISECT: running pass (1) licm on loop %<unnamed loop> in function f\n\
             BISECT: running pass (2) Loop Strength Reduction on loop\n\
             BISECT: running pass (3) X86 DAG->DAG Instruction Selection on function (f)\n\
             BISECT: running pass (4) machine-cse on function (f)\n\
             BISECT: running pass (5) codegenprepare on function (ff)\n\
             BISECT: NOT running pass (6) x86-isel on function (ff)\n",
        );
        let found: Vec<_> = passes.iter().map(|pass| (pass.stage, pass.runs_on("f"))).collect();
        use PassStage::*;
        assert_eq!(
            found,
            [
                (MiddleEnd, true),
                (Preparation, false),
                (InstructionSelection, true),
                (Machine, true),
                (Preparation, false)
            ]
        );
    }
}
