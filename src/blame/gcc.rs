//! Finding the optimisation of GCC's that loses a variable, by turning its flags off, since it cannot stop after a pass.
//!
//! Flags are turned off in groups, and a group that helps is halved until one flag is left. The search starts from
//! several groups, because turning off too much at once can lose the variable in another way.

use rayon::prelude::*;

use super::question::{Effort, Question};
use super::reading::{Gauge, Reading, SMALLEST_LOSS};
use super::subject::Subject;
use super::unit::Unit;
use crate::compiler::Product;
use crate::error::Result;

const FIRST_GROUPS: usize = 8;
/// Once a flag is found, the search for others stops at this many compiles.
const COMPILES_FOR_OTHERS: usize = 34;

pub struct Remedy {
    /// Without `-f` or `-fno-`.
    pub name: String,
    pub reading: Reading,
}

pub struct FlagTrial {
    pub optimised: Reading,
    /// `None` if the variable is not lost.
    pub threshold: Option<f64>,
    /// The flags that help when turned off, the best first.
    pub remedies: Vec<Remedy>,
    pub flags_tried: usize,
    /// The flags that gcc cannot compile this file without.
    pub flags_needed: Vec<String>,
    /// With all flags off at once. It is tried if no single one brings the variable back.
    pub without_any: Option<Reading>,
    /// With and without the best flag.
    pub commands: Option<[String; 2]>,
    pub gauge: Gauge,
}

impl FlagTrial {
    pub fn brings_back(&self, reading: &Reading) -> bool {
        self.threshold.is_some_and(|threshold| self.score(reading) >= threshold)
    }

    pub fn culprit(&self) -> Option<&Remedy> {
        self.remedies.first().filter(|best| self.brings_back(&best.reading))
    }
}

pub fn off(name: &str) -> String {
    format!("-fno-{name}")
}

pub fn search_flags(unit: &Unit<'_>, subject: &Subject, question: Question, at_stake: &[u32]) -> Result<FlagTrial> {
    let optimised = subject.read(unit.optimised()?.succeeded()?);
    let gauge = question.at.map_or(Gauge::Bytes, |line| Gauge::Lines(vec![line]));
    let mut trial = FlagTrial::new(optimised, gauge, question.threshold);
    if trial.threshold.is_none() {
        return Ok(trial);
    }
    let without = |names: &[String]| {
        unit.scratch.announce(format!("{} in {}: turning off flags", subject.variable, subject.function));
        let made = unit.build(&names.iter().map(|name| off(name)).collect::<Vec<_>>())?;
        Ok(made.product.as_ref().ok().map(|build| subject.read(build)))
    };
    trial.search(&enabled_flags(unit)?, question.effort, &without)?;
    // Of the flags that bring it back, one that regains a line outranks one that regains only bytes.
    let mut remedies = std::mem::take(&mut trial.remedies);
    let regains_line = |reading: &Reading| at_stake.iter().any(|&line| reading.has_at(line));
    remedies.sort_by_key(|remedy| !(trial.brings_back(&remedy.reading) && regains_line(&remedy.reading)));
    trial.remedies = remedies;
    let shown = |extra: &[String], object| unit.command.shown(extra, Product::Object, object);
    trial.commands = trial.culprit().map(|best| [shown(&[off(&best.name)], "before.o"), shown(&[], "after.o")]);
    Ok(trial)
}

/// Compiles with these flags off. `None` means that GCC fails.
type Without<'a> = &'a (dyn Fn(&[String]) -> Result<Option<Reading>> + Sync);

impl FlagTrial {
    fn new(optimised: Reading, gauge: Gauge, threshold: Option<f64>) -> Self {
        let percent = gauge.of(&optimised);
        let halfway = (100.0 - percent >= SMALLEST_LOSS).then_some((100.0 + percent) / 2.0);
        Self {
            optimised,
            threshold: threshold.or(halfway).filter(|&threshold| percent < threshold),
            remedies: Vec::new(),
            flags_tried: 0,
            flags_needed: Vec::new(),
            without_any: None,
            commands: None,
            gauge,
        }
    }

    /// A line that has lost its code has not got the variable back.
    fn score(&self, reading: &Reading) -> f64 {
        match &self.gauge {
            Gauge::Lines(lines) if !lines.iter().any(|&line| reading.has_at(line)) => 0.0,
            gauge => gauge.of(reading),
        }
    }

    fn helps(&self, reading: &Reading) -> bool {
        self.score(reading) - self.score(&self.optimised) >= SMALLEST_LOSS || self.brings_back(reading)
    }

    fn search(&mut self, names: &[String], effort: Effort, without: Without<'_>) -> Result<()> {
        self.flags_tried = names.len();
        let size = if effort == Effort::EveryPass { 1 } else { names.len().div_ceil(FIRST_GROUPS).max(1) };
        let mut next: Vec<&[String]> = names.chunks(size).collect();
        // The groups that are yet to be halved, each with its score. One that fails to compile may hide anything.
        let (mut promising, mut compiles) = (Vec::<(f64, &[String])>::new(), 0);
        while !next.is_empty() {
            let readings = next.par_iter().with_max_len(1).map(|group| without(group)).collect::<Result<Vec<_>>>()?;
            compiles += next.len();
            for (group, reading) in next.drain(..).zip(readings) {
                match (group, reading) {
                    (_, Some(reading)) if !self.helps(&reading) => {}
                    ([name], Some(reading)) => self.remedies.push(Remedy { name: name.clone(), reading }),
                    ([name], None) => self.flags_needed.push(name.clone()),
                    (_, reading) => promising.push((reading.map_or(-1.0, |it| self.score(&it)), group)),
                }
            }
            let mut remedies = std::mem::take(&mut self.remedies);
            remedies
                .sort_by(|a, b| self.score(&b.reading).total_cmp(&self.score(&a.reading)).then(a.name.cmp(&b.name)));
            self.remedies = remedies;
            promising.sort_by(|a, b| a.0.total_cmp(&b.0).then(b.1.len().cmp(&a.1.len())));
            if let Some((_, group)) =
                promising.pop().filter(|_| self.culprit().is_none() || compiles < COMPILES_FOR_OTHERS)
            {
                next.extend(group.chunks(group.len().div_ceil(2)));
            }
        }
        if self.culprit().is_none() {
            let optional: Vec<_> = names.iter().filter(|name| !self.flags_needed.contains(name)).cloned().collect();
            self.without_any = without(&optional)?;
        }
        Ok(())
    }
}

fn enabled_flags(unit: &Unit<'_>) -> Result<Vec<String>> {
    let given = unit.command.arguments();
    let is_relevant = |&(index, argument): &(usize, &String)| {
        let is_folder = index > 0 && given[index - 1] == "-B";
        is_folder || ["-O", "-f", "-m", "-g", "-B"].iter().any(|prefix| argument.starts_with(prefix))
    };
    let mut gcc = unit.command.program();
    gcc.args(given.iter().enumerate().filter(is_relevant).map(|it| it.1));
    gcc.args(["-Q", "--help=optimizers", "-fsyntax-only"]).env("LC_ALL", "C");
    let help = unit.scratch.run(|_| Ok(gcc))?.succeeded()?.printed;
    let enabled = help.lines().filter_map(|line| line.strip_suffix("[enabled]")?.trim().strip_prefix("-f"));
    // Variable tracking makes the locations, so turning it off cannot help.
    let is_optimisation =
        |name: &&str| !name.starts_with("var-tracking") && !name.starts_with("no-") && !name.contains('=');
    Ok(enabled.filter(is_optimisation).map(str::to_owned).collect())
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering};

    use super::*;
    use crate::model::Ratio;

    /// Searches 130 flags, named by their numbers. `coverage` is told which are off.
    fn searched(coverage: impl Fn(&dyn Fn(u32) -> bool) -> Option<u64> + Sync) -> (FlagTrial, usize) {
        let reading = |percent| Reading { coverage: Ratio::new(percent, 100), ..Reading::default() };
        let (mut trial, compiles) = (FlagTrial::new(reading(0), Gauge::Bytes, None), AtomicUsize::new(0));
        let without = |off: &[String]| {
            compiles.fetch_add(1, Ordering::Relaxed);
            Ok(coverage(&|flag| off.contains(&flag.to_string())).map(reading))
        };
        trial.search(&Vec::from_iter((0..130).map(|flag| flag.to_string())), Effort::Bisect, &without).unwrap();
        (trial, compiles.into_inner())
    }

    #[test]
    fn any_one_flag_is_found_by_halves_though_another_is_needed_to_compile() {
        for cause in (0..130).filter(|&flag| flag != 40) {
            let (trial, compiles) = searched(|is_off| (!is_off(40)).then_some(if is_off(cause) { 90 } else { 0 }));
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
