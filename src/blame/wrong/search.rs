//! Bisecting LLVM's passes for the one after which a variable is wrong at a line.
//!
//! Past the *limit*, which is the value of `-opt-bisect-limit`, instruction selection works as at -O0 and drops many
//! locations. That can hide a debug record which is already wrong. So when the variable is not shown just before the
//! pass that is found, the search looks again at the middle end, with the whole code generator. It does not start that
//! way, because a fault of the code generator would then be put down to the pass that merely gives it the chance.

use crate::blame::passes::{self, Pass, PassStage};
use crate::blame::selection::PassSelection;
use crate::error::{Error, Result};
use crate::verify::{ShownValue, Verdict};

/// One build and run of the program, with what it shows of the variable at the line.
#[derive(Clone)]
pub struct TrialRun {
    pub selection: PassSelection,
    pub shown_value: Option<ShownValue>,
}

impl TrialRun {
    fn is_wrong(&self) -> bool {
        self.shown_value.as_ref().is_some_and(|shown_value| shown_value.verdict == Verdict::Wrong)
    }
}

/// Builds and runs the program for a search. Each method gives None if the compiler or the program fails.
pub trait TrialRunner {
    fn up_to(&self, limit: u32) -> Result<Option<TrialRun>>;

    /// Stops the middle end at `limit`, and runs the whole code generator.
    fn with_back_end(&self, limit: u32) -> Result<Option<TrialRun>>;
}

pub enum Answer {
    /// With the trials just before it and just after it.
    Pass(Pass, Box<[TrialRun; 2]>),
    Unskippable,
    Undecided,
}

pub struct Search<'s> {
    pub passes: &'s [Pass],
    /// The symbols of the variable's function, and of the function that it is inlined into.
    pub symbols: &'s [String],
    pub trials: &'s dyn TrialRunner,
    /// Whether a pass puts other values in the variable's records, between these two trials.
    pub rewrites_records: &'s dyn Fn(&Pass, &[TrialRun; 2]) -> bool,
}

/// Builds and runs the program with this limit.
type TryLimit<'t> = &'t dyn Fn(u32) -> Result<Option<TrialRun>>;

impl Search<'_> {
    /// `as_is` is the wrong value that the compile with every pass shows.
    pub fn run(&self, as_is: ShownValue) -> Result<Answer> {
        let no_pass = || Error::new("the compiler ran no pass that can be skipped; add -O2 or the like to the command");
        let last = self.passes.last().ok_or_else(no_pass)?.number;
        let middle_end = passes::last_of_middle_end(self.passes);
        let plain = &|limit| self.trials.up_to(limit);
        let whole = TrialRun { selection: PassSelection::up_to(last), shown_value: Some(as_is) };
        // The first trial tells whether the fault is in the middle end or in the code generator.
        let answer = match plain(middle_end)? {
            Some(run) if run.is_wrong() => self.bisect_from_start(run, plain)?,
            Some(run) => self.bisect([run, whole], plain)?,
            None => self.bisect_from_start(whole, plain)?,
        };
        if let Answer::Pass(pass, sides) = &answer
            && sides[0].shown_value.is_none()
            && matches!(pass.stage, PassStage::MiddleEnd | PassStage::InstructionSelection)
            && let Some(hidden) = self.hidden_fault(middle_end.min(pass.number - 1))?
        {
            return Ok(hidden);
        }
        Ok(answer)
    }

    /// Looks among the passes up to `limit` for one that writes a wrong record, which shows only when the whole code
    /// generator runs.
    fn hidden_fault(&self, limit: u32) -> Result<Option<Answer>> {
        let with_back_end = &|limit| self.trials.with_back_end(limit);
        let Some(run) = with_back_end(limit)?.filter(TrialRun::is_wrong) else { return Ok(None) };
        let answer = self.bisect_from_start(run, with_back_end)?;
        let is_at_fault = matches!(&answer, Answer::Pass(pass, sides) if (self.rewrites_records)(pass, sides));
        Ok(if is_at_fault { Some(answer) } else { None })
    }

    fn bisect_from_start(&self, wrong: TrialRun, trial: TryLimit<'_>) -> Result<Answer> {
        match trial(0)? {
            Some(start) if start.is_wrong() => Ok(Answer::Unskippable),
            Some(start) => self.bisect([start, wrong], trial),
            None => Ok(Answer::Undecided),
        }
    }

    /// The variable is wrong in the second trial, and not in the first.
    fn bisect(&self, mut sides: [TrialRun; 2], trial: TryLimit<'_>) -> Result<Answer> {
        let mut failing = Vec::new();
        while let Some(limit) = self.next_limit(sides[0].selection.limit, sides[1].selection.limit, &failing) {
            match trial(limit)? {
                Some(run) if run.is_wrong() => sides[1] = run,
                Some(run) => sides[0] = run,
                None => failing.push(limit),
            }
        }
        let [low, high] = sides.each_ref().map(|side| side.selection.limit);
        Ok(match passes::numbered(self.passes, high) {
            Some(pass) if high == low + 1 => Answer::Pass(pass.clone(), sides.into()),
            _ => Answer::Undecided,
        })
    }

    /// Of many thousand passes, only a few hundred run on the variable's function, so those are bisected first. That
    /// ends at one of them, which is usually at fault, and the limit just before it confirms that. If it does not, the
    /// remaining limits are bisected. `failing` are those at which the compiler or the program has failed.
    fn next_limit(&self, low: u32, high: u32, failing: &[u32]) -> Option<u32> {
        const MAX_FAILURES: usize = 8;
        if failing.len() >= MAX_FAILURES {
            return None;
        }
        let is_open = |limit: &u32| low < *limit && *limit < high && !failing.contains(limit);
        let is_suspect = |pass: &Pass| self.symbols.iter().any(|symbol| pass.runs_on(symbol));
        let suspects = self.passes.iter().filter(|pass| is_suspect(pass));
        let mut limits: Vec<u32> = suspects.map(|pass| pass.number).filter(is_open).collect();
        if limits.is_empty() && is_open(&(high - 1)) && passes::numbered(self.passes, high).is_some_and(is_suspect) {
            return Some(high - 1);
        }
        if limits.is_empty() {
            limits.extend((low..high).filter(is_open));
        }
        limits.get(limits.len() / 2).copied()
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use super::*;
    use crate::verify::LocationShape;

    const LAST: u32 = 2000;
    const FIRST_OF_BACK_END: u32 = 1500;
    const SELECTION: u32 = 1600;

    /// Every tenth pass runs on the function.
    fn all_passes() -> Vec<Pass> {
        let pass = |number: u32| Pass {
            number,
            name: number.to_string(),
            target: if number.is_multiple_of(10) { "f" } else { "g" }.into(),
            stage: match number {
                ..FIRST_OF_BACK_END => PassStage::MiddleEnd,
                FIRST_OF_BACK_END..SELECTION => PassStage::Preparation,
                SELECTION => PassStage::InstructionSelection,
                _ => PassStage::Machine,
            },
        };
        (1..=LAST).map(pass).collect()
    }

    fn shown_value(verdict: Verdict) -> ShownValue {
        ShownValue {
            verdict,
            shown: String::new(),
            location: String::new(),
            shape: LocationShape::Register,
            symbol: "f".into(),
        }
    }

    /// A compiler in which one pass makes the record wrong.
    struct Pretend {
        at_fault: u32,
        /// Whether the variable is shown only if instruction selection optimises.
        needs_selection: bool,
        failing: &'static [u32],
        builds: Cell<u32>,
    }

    impl Pretend {
        fn run(&self, limit: u32, has_back_end: bool) -> Result<Option<TrialRun>> {
            self.builds.set(self.builds.get() + 1);
            let has_run = |pass| limit >= pass || (has_back_end && pass >= FIRST_OF_BACK_END);
            let verdict = if has_run(self.at_fault) { Verdict::Wrong } else { Verdict::Right };
            let shown_value =
                if has_run(SELECTION) || !self.needs_selection { Some(shown_value(verdict)) } else { None };
            Ok(if self.failing.contains(&limit) {
                None
            } else {
                Some(TrialRun { selection: PassSelection::up_to(limit), shown_value })
            })
        }

        /// The number of the pass that is blamed.
        fn blamed(&self) -> Option<u32> {
            let rewrites_records = &|pass: &Pass, _: &[TrialRun; 2]| pass.number == self.at_fault;
            let search = Search { passes: &all_passes(), symbols: &["f".into()], trials: self, rewrites_records };
            match search.run(shown_value(Verdict::Wrong)).unwrap() {
                Answer::Pass(pass, _) => Some(pass.number),
                _ => None,
            }
        }
    }

    impl TrialRunner for Pretend {
        fn up_to(&self, limit: u32) -> Result<Option<TrialRun>> {
            self.run(limit, false)
        }

        fn with_back_end(&self, limit: u32) -> Result<Option<TrialRun>> {
            self.run(limit, true)
        }
    }

    fn pretend(at_fault: u32) -> Pretend {
        Pretend { at_fault, needs_selection: false, failing: &[], builds: Cell::new(0) }
    }

    #[test]
    fn any_pass_is_found_in_few_builds() {
        for at_fault in (1..=LAST).step_by(7) {
            let compiler = pretend(at_fault);
            assert_eq!(compiler.blamed(), Some(at_fault));
            assert!(compiler.builds.get() <= 15, "{at_fault}: {}", compiler.builds.get());
        }
    }

    #[test]
    fn a_record_that_only_the_whole_code_generator_shows_is_not_put_down_to_that() {
        assert_eq!(Pretend { needs_selection: true, ..pretend(310) }.blamed(), Some(310));
        assert_eq!(Pretend { needs_selection: true, ..pretend(SELECTION) }.blamed(), Some(SELECTION));
    }

    #[test]
    fn no_pass_is_named_across_a_limit_that_fails() {
        assert_eq!(Pretend { failing: &[750, 400], ..pretend(310) }.blamed(), Some(310));
        assert_eq!(Pretend { failing: &[309], ..pretend(310) }.blamed(), None);
    }
}
