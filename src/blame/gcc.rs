//! Trying gcc without each of its optimisations in turn, since it cannot stop after a given pass.

use std::sync::atomic::{AtomicUsize, Ordering};

use rayon::prelude::*;

use super::SMALLEST_LOSS;
use super::subject::{Reading, Subject, Wanted, measure};
use super::unit::Unit;
use crate::compiler::Product;
use crate::error::Result;

pub struct Remedy {
    /// Without `-f` or `-fno-`.
    pub name: String,
    pub reading: Reading,
}

pub struct FlagTrial {
    pub subject: Subject,
    pub compiler: String,
    pub optimised: Reading,
    /// `None` if the variable is not lost.
    pub threshold: Option<f64>,
    /// The flags that raise coverage when turned off, the best first.
    pub remedies: Vec<Remedy>,
    pub flags_tried: usize,
    /// The flags that gcc cannot compile this file without.
    pub flags_needed: Vec<String>,
    /// With all flags off at once. It is tried if no single one brings the variable back.
    pub without_any: Option<Reading>,
    /// With and without the best flag.
    pub commands: Option<[String; 2]>,
    pub compiles: u64,
}

impl FlagTrial {
    pub fn brings_back(&self, reading: &Reading) -> bool {
        self.threshold.is_some_and(|threshold| reading.percent() >= threshold)
    }

    pub fn culprit(&self) -> Option<&Remedy> {
        self.remedies.first().filter(|best| self.brings_back(&best.reading))
    }
}

pub fn off(name: &str) -> String {
    format!("-fno-{name}")
}

pub fn try_flags(unit: &Unit<'_>, wanted: &Wanted, threshold: Option<f64>) -> Result<FlagTrial> {
    unit.workshop.announce("Compiling as given");
    let build = |extra: &[String]| measure(&unit.compile(extra, Product::Object)?.succeeded()?.output);
    // Without optimisation every variable is listed, but some code does not compile.
    let (optimised, unoptimised) = rayon::join(|| build(&[]), || build(&["-O0".into()]).unwrap_or_default());
    let optimised = optimised?;
    let subject = Subject::find(wanted, &[&unoptimised, &optimised])?;
    let optimised = subject.read(&optimised);
    let percent = optimised.percent();
    let halfway = (100.0 - percent >= SMALLEST_LOSS).then_some((100.0 + percent) / 2.0);
    let mut trial = FlagTrial {
        subject,
        compiler: unit.command.version().to_owned(),
        optimised,
        threshold: threshold.or(halfway).filter(|&threshold| percent < threshold),
        remedies: Vec::new(),
        flags_tried: 0,
        flags_needed: Vec::new(),
        without_any: None,
        commands: None,
        compiles: 0,
    };
    if trial.threshold.is_some() {
        trial.try_each(unit)?;
    }
    trial.compiles = unit.workshop.compiles();
    Ok(trial)
}

impl FlagTrial {
    fn read(&self, unit: &Unit<'_>, flags: &[String]) -> Result<Option<Reading>> {
        let run = unit.compile(flags, Product::Object)?;
        run.status.success().then(|| Ok(self.subject.read(&measure(&run.output)?))).transpose()
    }

    fn try_each(&mut self, unit: &Unit<'_>) -> Result<()> {
        let names = enabled_flags(unit)?;
        let started = AtomicUsize::new(0);
        let try_one = |name: &String| {
            let position = started.fetch_add(1, Ordering::Relaxed) + 1;
            unit.workshop.announce(format!("Trying {}, {position} of {}", off(name), names.len()));
            self.read(unit, &[off(name)])
        };
        let readings = names.par_iter().with_max_len(1).map(try_one).collect::<Result<Vec<_>>>()?;
        self.flags_tried = names.len();
        for (name, reading) in names.iter().cloned().zip(readings) {
            match reading {
                None => self.flags_needed.push(name),
                Some(it) if it.percent() - self.optimised.percent() >= SMALLEST_LOSS || self.brings_back(&it) => {
                    self.remedies.push(Remedy { name, reading: it });
                }
                Some(_) => {}
            }
        }
        self.remedies.sort_by(|a, b| b.reading.percent().total_cmp(&a.reading.percent()));
        let command = unit.command;
        self.commands = self.culprit().map(|best| {
            [
                command.shown(&[off(&best.name)], Product::Object, "before.o"),
                command.shown(&[], Product::Object, "after.o"),
            ]
        });
        if self.commands.is_none() {
            let optional = names.iter().filter(|name| !self.flags_needed.contains(name));
            self.without_any = self.read(unit, &optional.map(|name| off(name)).collect::<Vec<_>>())?;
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
    let help = unit.workshop.run(|_| Ok(gcc))?.succeeded()?.printed;
    let enabled = help.lines().filter_map(|line| line.strip_suffix("[enabled]")?.trim().strip_prefix("-f"));
    // Variable tracking makes the locations, so turning it off cannot help.
    let is_optimisation =
        |name: &&str| !name.starts_with("var-tracking") && !name.starts_with("no-") && !name.contains('=');
    Ok(enabled.filter(is_optimisation).map(str::to_owned).collect())
}
