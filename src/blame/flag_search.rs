//! Finding the GCC flag that loses a variable or makes it wrong. The variable is *mended* if turning the flag off
//! undoes that. GCC cannot stop after a pass, so flags are turned off instead.
//!
//! Flags are turned off in groups, and a group that helps is halved until one flag is left. The search starts from
//! several groups, because turning off too much at once can harm the variable in another way.

use rayon::prelude::*;

use super::measurement::SMALLEST_LOSS;
use super::question::Effort;
use super::unit::TranslationUnit;
use crate::compiler::Product;
use crate::error::Result;

/// How many groups the flags are split into at the start.
const FIRST_GROUPS: usize = 8;
/// A group with which GCC fails may still hold a helpful flag. It gets this score, so that it is halved last.
const SCORE_OF_FAILURE: f64 = -1.0;

/// A flag, and what a compile with it turned off says of the variable.
pub struct HelpfulFlag<T> {
    /// The flag's name, without `-f` or `-fno-`.
    pub name: String,
    pub measurement: T,
}

/// How a search judges a compile.
pub struct Goal<'a, T> {
    /// Scores a compile, in percent. More is better.
    pub score: &'a dyn Fn(&T) -> f64,
    /// The score of the user's own compile.
    pub as_is: f64,
    /// The score at which the variable counts as mended.
    pub threshold: f64,
    /// Once a flag is found, the search for others stops at this many compiles.
    pub compiles_for_others: usize,
}

pub struct FoundFlags<T> {
    /// The flags that help when turned off, the best first.
    pub helpful: Vec<HelpfulFlag<T>>,
    /// The flags that gcc cannot compile this file without.
    pub needed: Vec<String>,
    /// The result of turning all flags off at once, which is tried only if no single flag mends the variable.
    pub without_any: Option<T>,
}

/// Compiles with these flags off. `None` means that GCC fails.
pub type Without<'a, T> = &'a (dyn Fn(&[String]) -> Result<Option<T>> + Sync);

/// The option that turns off the flag of this name.
pub fn off(name: &str) -> String {
    format!("-fno-{name}")
}

/// The shell commands that compile with this flag turned off, and as the user does.
pub fn commands_without_and_with(unit: &TranslationUnit<'_>, name: &str) -> [String; 2] {
    let without = unit.command.shown(&[off(name)], Product::Object, "before.o");
    let as_the_user_does = unit.command.shown(&[], Product::Object, "after.o");
    [without, as_the_user_does]
}

impl<T: Send> Goal<'_, T> {
    fn is_met_by(&self, measurement: &T) -> bool {
        (self.score)(measurement) >= self.threshold
    }

    fn is_helped_by(&self, measurement: &T) -> bool {
        (self.score)(measurement) - self.as_is >= SMALLEST_LOSS || self.is_met_by(measurement)
    }

    pub fn search(&self, names: &[String], effort: Effort, without: Without<'_, T>) -> Result<FoundFlags<T>> {
        let mut found = FoundFlags { helpful: Vec::new(), needed: Vec::new(), without_any: None };
        let size = if effort == Effort::EveryPass { 1 } else { names.len().div_ceil(FIRST_GROUPS).max(1) };
        let mut to_try: Vec<&[String]> = names.chunks(size).collect();
        // The groups that are yet to be halved, each with its score.
        let mut promising: Vec<(f64, &[String])> = Vec::new();
        let mut compiles = 0;
        let mut is_met = false;
        while !to_try.is_empty() {
            let measurements =
                to_try.par_iter().with_max_len(1).map(|group| without(group)).collect::<Result<Vec<_>>>()?;
            compiles += to_try.len();
            for (group, measurement) in to_try.drain(..).zip(measurements) {
                match (group, measurement) {
                    (_, Some(measurement)) if !self.is_helped_by(&measurement) => {}
                    ([name], Some(measurement)) => {
                        is_met |= self.is_met_by(&measurement);
                        found.helpful.push(HelpfulFlag { name: name.clone(), measurement });
                    }
                    ([name], None) => found.needed.push(name.clone()),
                    (_, Some(measurement)) => promising.push(((self.score)(&measurement), group)),
                    (_, None) => promising.push((SCORE_OF_FAILURE, group)),
                }
            }
            // The next group to halve is sorted to the end: the one with the best score, and among equals the smallest.
            promising.sort_by(|(score_a, a), (score_b, b)| score_a.total_cmp(score_b).then(b.len().cmp(&a.len())));
            let goes_on = !is_met || compiles < self.compiles_for_others;
            if goes_on && let Some((_, group)) = promising.pop() {
                let halves = group.chunks(group.len().div_ceil(2));
                to_try.extend(halves);
            }
        }
        let score = |flag: &HelpfulFlag<T>| (self.score)(&flag.measurement);
        found.helpful.sort_by(|a, b| score(b).total_cmp(&score(a)).then(a.name.cmp(&b.name)));
        if !is_met {
            let optional: Vec<_> = names.iter().filter(|name| !found.needed.contains(name)).cloned().collect();
            found.without_any = without(&optional)?;
        }
        Ok(found)
    }
}

/// The optimisations that the command turns on, without their `-f`.
pub fn enabled_flags(unit: &TranslationUnit<'_>) -> Result<Vec<String>> {
    let given = unit.command.arguments();
    // GCC is asked with only the options that can affect the answer. `-B FOLDER` chooses which compiler proper runs.
    let is_relevant = |&(index, argument): &(usize, &String)| {
        let is_folder = index > 0 && given[index - 1] == "-B";
        is_folder || ["-O", "-f", "-m", "-g", "-B"].iter().any(|prefix| argument.starts_with(prefix))
    };
    let mut gcc = unit.command.program();
    gcc.args(given.iter().enumerate().filter(is_relevant).map(|(_, argument)| argument));
    gcc.args(["-Q", "--help=optimizers", "-fsyntax-only"]).env("LC_ALL", "C");
    let help = unit.scratch.run(|_| Ok(gcc))?.succeeded()?.printed;
    let enabled = help.lines().filter_map(|line| line.strip_suffix("[enabled]")?.trim().strip_prefix("-f"));
    // Variable tracking makes the locations, so turning it off cannot help.
    let is_optimisation =
        |name: &&str| !name.starts_with("var-tracking") && !name.starts_with("no-") && !name.contains('=');
    Ok(enabled.filter(is_optimisation).map(str::to_owned).collect())
}
