//! The bisector, on compilers that are made up so that the right answer is known.

use std::collections::BTreeSet;
use std::sync::Mutex;

use super::bisector::{Bisector, SearchResult, TrialCompiler};
use crate::blame::fall::{BackEndCheck, Trial};
use crate::blame::measurement::Measurement;
use crate::blame::passes::{Pass, PassStage};
use crate::blame::question::Question;
use crate::blame::selection::{PassSelection, PastLimit};
use crate::error::Result;

const MIDDLE_END: u32 = 200;
const SELECTION: u32 = 210;
const LAST: u32 = 250;

/// Coverage in percent, and which of lines 1 to 9 lack the variable. `None` is a crash.
type Outcome = Option<(u64, &'static [u32])>;
/// Says whether the pass with this number runs.
type Runs<'a> = &'a dyn Fn(u32) -> bool;

struct Pretend<F> {
    outcome: F,
    compiled: Mutex<BTreeSet<String>>,
}

impl<F: Fn(Runs<'_>) -> Outcome + Sync> TrialCompiler for Pretend<F> {
    fn up_to(&self, limit: u32) -> PassSelection {
        PassSelection { limit, rest: PastLimit::Nothing }
    }

    fn compile(&self, selection: PassSelection) -> Result<Option<Trial>> {
        self.compiled.lock().unwrap().insert(selection.option());
        let runs = |pass| {
            pass <= selection.limit
                || selection.rest == PastLimit::Pass(pass)
                || selection.has_back_end() && pass > MIDDLE_END
        };
        Ok((self.outcome)(&runs)
            .map(|(percent, lacking)| Trial { selection, measurement: Measurement::pretend(percent, lacking) }))
    }

    fn compile_with_back_end(&self, limit: u32, _: Option<u32>) -> Result<Option<Trial>> {
        self.compile(PassSelection { limit, rest: PastLimit::BackEndFrom(MIDDLE_END + 1) })
    }

    fn announce(&self, _: &str) {}
}

/// What is found, and in how many compiles. Line 1 declares the variable.
fn bisect(at: Option<u32>, outcome: impl Fn(Runs<'_>) -> Outcome + Sync) -> (SearchResult, usize) {
    let stage = |number| match number {
        ..=MIDDLE_END => PassStage::MiddleEnd,
        SELECTION => PassStage::InstructionSelection,
        _ if number < SELECTION => PassStage::Preparation,
        _ => PassStage::Machine,
    };
    let pass = |number| Pass { number, name: format!("pass{number}"), target: "f".into(), stage: stage(number) };
    let passes: Vec<Pass> = (1..=LAST).map(pass).collect();
    let compiler = Pretend { outcome, compiled: Mutex::default() };
    let [none, all] = [0, LAST].map(|limit| compiler.compile(compiler.up_to(limit)).unwrap().unwrap().measurement);
    let bisector = Bisector::new(&compiler, &passes, &["f".into()], [&none, &all]);
    let at_stake: Vec<u32> = all.lines_lacking().filter(|&line| line > 1).collect();
    let found = bisector.blame(Question { at, ..Question::default() }, &at_stake).unwrap();
    (found, compiler.compiled.into_inner().unwrap().len())
}

fn blamed(found: &SearchResult) -> Option<u32> {
    Some(found.falls[found.blamed?].sole_pass()?.number)
}

#[test]
fn a_single_fall_is_found_at_any_pass_in_few_compiles() {
    for cause in 1..=LAST {
        let (found, compiles) = bisect(None, |runs| Some(if runs(cause) { (10, &[4, 5]) } else { (100, &[]) }));
        assert_eq!((blamed(&found), found.falls.len()), (Some(cause), 1));
        assert!(compiles <= 20, "{compiles} for pass {cause}");
    }
}

#[test]
fn a_variable_that_is_whole_or_was_never_there_blames_no_pass() {
    let (whole, absent) = (bisect(None, |_| Some((100, &[]))).0, bisect(None, |_| Some((0, &[2, 3]))).0);
    assert_eq!([(whole.is_lost, whole.blamed), (absent.is_lost, absent.blamed)], [(false, None), (true, None)]);
}

#[test]
fn a_fall_that_loses_a_line_outranks_a_larger_one_that_loses_bytes_and_the_declaration() {
    let outcome = |runs: Runs<'_>| -> Outcome {
        Some(match (runs(30), runs(230)) {
            (_, true) => (35, &[1, 6]),
            (true, _) => (40, &[1]),
            _ => (100, &[]),
        })
    };
    let found = bisect(None, outcome).0;
    assert_eq!(blamed(&found), Some(230));
    assert_eq!(found.falls.iter().map(|fall| fall.number()).collect::<Vec<_>>(), [30, 230]);
}

#[test]
fn of_two_falls_that_lose_a_line_each_the_one_that_loses_more_bytes_is_blamed() {
    let outcome = |runs: Runs<'_>| -> Outcome {
        Some(match (runs(30), runs(100), runs(230)) {
            (.., true) => (54, &[5, 7]),
            (_, true, _) => (49, &[5]),
            (true, ..) => (86, &[5]),
            _ => (100, &[]),
        })
    };
    assert_eq!(blamed(&bisect(None, outcome).0), Some(30));
}

#[test]
fn each_line_has_its_own_culprit() {
    let outcome = |runs: Runs<'_>| -> Outcome {
        Some(match (runs(30), runs(120)) {
            (_, true) => (15, &[3, 4, 5, 8]),
            (true, _) => (20, &[3, 4, 5]),
            _ => (100, &[]),
        })
    };
    let answers = [None, Some(4), Some(8), Some(2)].map(|at| blamed(&bisect(at, outcome).0));
    assert_eq!(answers, [Some(30), Some(30), Some(120), None]);
}

#[test]
fn a_fall_that_only_the_unoptimised_code_generator_makes_does_not_hide_the_real_one() {
    let is_lost = |runs: Runs<'_>| runs(150) || runs(5) && !runs(SELECTION);
    let found = bisect(None, |runs| Some(if is_lost(runs) { (0, &[2]) } else { (100, &[]) })).0;
    assert_eq!((blamed(&found), found.false_lead), (Some(150), Some(5)));
}

#[test]
fn a_fall_that_cannot_be_measured_with_the_whole_code_generator_is_unconfirmed() {
    let outcome = |runs: Runs<'_>| -> Outcome {
        if runs(LAST) && !runs(MIDDLE_END) {
            return None;
        }
        Some(if runs(50) { (0, &[2]) } else { (100, &[]) })
    };
    let found = bisect(None, outcome).0;
    assert!(blamed(&found) == Some(50) && matches!(found.falls[0].check, BackEndCheck::Impossible));
}

#[test]
fn the_pass_that_ends_a_run_of_crashes_is_not_blamed_for_a_fall_within_it() {
    for cause in SELECTION..=215 {
        let outcome = |runs: Runs<'_>| -> Outcome {
            if runs(SELECTION) && !runs(215) {
                return None;
            }
            Some(if runs(cause) { (0, &[2]) } else { (100, &[]) })
        };
        assert_eq!(blamed(&bisect(None, outcome).0), Some(cause));
    }
}
