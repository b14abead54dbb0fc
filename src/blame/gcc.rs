//! Finding the GCC optimisation that loses a variable.
//!
//! [`super::flag_search`] runs the search. This file scores each compile by the variable's coverage, and says how much
//! must come back. [`Subject::lines_at_stake`] defines the *lines at stake*.

use super::flag_search::{Goal, HelpfulFlag, Without, commands_without_and_with, enabled_flags, off};
use super::measurement::{Measurement, SMALLEST_LOSS, SearchMetric};
use super::question::{Effort, Question};
use super::subject::Subject;
use super::unit::TranslationUnit;
use crate::error::Result;

/// Once a flag is found, the search for others stops at this many compiles.
const COMPILES_FOR_OTHERS: usize = 34;

/// What turning off GCC's flags does for one variable.
pub struct FlagTrial {
    /// The variable in the compile with the user's own flags.
    pub optimised: Measurement,
    /// The score at which the variable counts as brought back. `None` if it is not lost.
    pub threshold: Option<f64>,
    /// The flags that help when turned off, the best first.
    pub helpful_flags: Vec<HelpfulFlag<Measurement>>,
    pub flags_tried: usize,
    /// The flags that gcc cannot compile this file without.
    pub flags_needed: Vec<String>,
    /// The result of turning all flags off at once, which is tried only if no single flag brings the variable back.
    pub without_any: Option<Measurement>,
    /// The shell commands that compile with the best flag turned off, and as the user does.
    pub commands: Option<[String; 2]>,
    pub metric: SearchMetric,
}

impl FlagTrial {
    pub fn brings_back(&self, measurement: &Measurement) -> bool {
        self.threshold.is_some_and(|threshold| self.score(measurement) >= threshold)
    }

    pub fn culprit(&self) -> Option<&HelpfulFlag<Measurement>> {
        self.helpful_flags.first().filter(|best| self.brings_back(&best.measurement))
    }
}

pub fn search_flags(
    unit: &TranslationUnit<'_>,
    subject: &Subject,
    question: Question,
    at_stake: &[u32],
) -> Result<FlagTrial> {
    let optimised = subject.read(unit.optimised()?.succeeded()?);
    let metric = question.at.map_or(SearchMetric::Bytes, |line| SearchMetric::Lines(vec![line]));
    let mut trial = FlagTrial::new(optimised, metric, question.threshold);
    if trial.threshold.is_none() {
        return Ok(trial);
    }
    let without = |names: &[String]| {
        unit.scratch.announce(format!("{} in {}: turning off flags", subject.variable, subject.function));
        let compiled = unit.build(&names.iter().map(|name| off(name)).collect::<Vec<_>>())?;
        Ok(compiled.product.as_ref().ok().map(|build| subject.read(build)))
    };
    trial.search(&enabled_flags(unit)?, question.effort, &without)?;
    // Of the flags that bring it back, one that regains a line outranks one that regains only bytes.
    let mut helpful_flags = std::mem::take(&mut trial.helpful_flags);
    let regains_line = |measurement: &Measurement| at_stake.iter().any(|&line| measurement.has_at(line));
    let is_preferred = |measurement: &Measurement| trial.brings_back(measurement) && regains_line(measurement);
    helpful_flags.sort_by_key(|flag| !is_preferred(&flag.measurement));
    trial.helpful_flags = helpful_flags;
    trial.commands = trial.culprit().map(|best| commands_without_and_with(unit, &best.name));
    Ok(trial)
}

impl FlagTrial {
    fn new(optimised: Measurement, metric: SearchMetric, threshold: Option<f64>) -> Self {
        let percent = metric.of(&optimised);
        // Unless the user has given a threshold, a flag has to bring back half of what is missing.
        let halfway = if 100.0 - percent >= SMALLEST_LOSS { Some((100.0 + percent) / 2.0) } else { None };
        Self {
            optimised,
            threshold: threshold.or(halfway).filter(|&threshold| percent < threshold),
            helpful_flags: Vec::new(),
            flags_tried: 0,
            flags_needed: Vec::new(),
            without_any: None,
            commands: None,
            metric,
        }
    }

    /// The metric in percent. A line that no longer has code does not count as having the variable back.
    fn score(&self, measurement: &Measurement) -> f64 {
        match &self.metric {
            SearchMetric::Lines(lines) if !lines.iter().any(|&line| measurement.has_at(line)) => 0.0,
            metric => metric.of(measurement),
        }
    }

    fn search(&mut self, names: &[String], effort: Effort, without: Without<'_, Measurement>) -> Result<()> {
        let Some(threshold) = self.threshold else { return Ok(()) };
        let score = &|measurement: &Measurement| self.score(measurement);
        let goal = Goal { score, as_is: score(&self.optimised), threshold, compiles_for_others: COMPILES_FOR_OTHERS };
        let found = goal.search(names, effort, without)?;
        self.flags_tried = names.len();
        self.helpful_flags = found.helpful;
        self.flags_needed = found.needed;
        self.without_any = found.without_any;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering};

    use super::*;
    use crate::model::Ratio;

    /// Searches 130 flags, named by their numbers. `coverage` is told which are off.
    fn searched(coverage: impl Fn(&dyn Fn(u32) -> bool) -> Option<u64> + Sync) -> (FlagTrial, usize) {
        let measurement = |percent| Measurement { coverage: Ratio::new(percent, 100), ..Measurement::default() };
        let (mut trial, compiles) = (FlagTrial::new(measurement(0), SearchMetric::Bytes, None), AtomicUsize::new(0));
        let without = |off: &[String]| {
            compiles.fetch_add(1, Ordering::Relaxed);
            Ok(coverage(&|flag| off.contains(&flag.to_string())).map(measurement))
        };
        trial.search(&Vec::from_iter((0..130).map(|flag| flag.to_string())), Effort::Bisect, &without).unwrap();
        (trial, compiles.into_inner())
    }

    #[test]
    fn any_one_flag_is_found_by_halves_though_another_is_needed_to_compile() {
        for cause in (0..130).filter(|&flag| flag != 40) {
            let (trial, compiles) = searched(|is_off| {
                let coverage = if is_off(cause) { 90 } else { 0 };
                if is_off(40) { None } else { Some(coverage) }
            });
            assert_eq!(trial.culprit().unwrap().name, cause.to_string());
            assert!(compiles < 38, "{compiles}");
        }
    }

    #[test]
    fn flags_that_help_only_together_are_no_culprit() {
        let (trial, _) = searched(|is_off| Some(if is_off(3) && is_off(99) { 90 } else { 0 }));
        assert!(trial.culprit().is_none() && trial.brings_back(trial.without_any.as_ref().unwrap()));
    }
}
