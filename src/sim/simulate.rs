//! Lowers the same IR under two policies, and measures both objects with the ordinary analyzer.

use std::path::PathBuf;

use super::check::{Findings, check_side};
use super::emit::DebugInfo;
use super::figures::ModelFigures;
use super::focus::Focus;
use super::llc::Llc;
use super::model::Lowered;
use super::parallel::{both, in_parallel};
use super::policy::Policy;
use super::salvage::SalvageCounts;
use super::trace;
use crate::error::{Error, InFile, Result};
use crate::ir::{Module, Source};
use crate::load::Loader;
use crate::model::{Build, Detail, Filter, NamePatterns};

pub const SIDES: [&str; 2] = ["before", "after"];

pub enum Backend {
    Model { check: bool },
    Llc(PathBuf),
}

pub struct Request {
    pub inputs: Vec<PathBuf>,
    pub policies: [Policy; 2],
    pub backend: Backend,
    /// Empty for all.
    pub functions: Vec<String>,
}

/// The outcome of one policy.
pub struct Side {
    pub policy: Policy,
    /// The model writes one. llc writes one for each input.
    pub objects: Vec<Vec<u8>>,
    pub build: Build,
    pub tally: SalvageCounts,
    pub model: Option<ModelFigures>,
    pub findings: Option<Findings>,
}

impl Request {
    pub fn run(&self) -> Result<[Side; 2]> {
        self.run_within(&self.filter()?, |_| {})
    }

    /// Narrows both builds by `filter`, once `inspect` has seen the first one whole.
    pub fn run_within(&self, filter: &Filter, inspect: impl FnOnce(&Build)) -> Result<[Side; 2]> {
        let focus = Focus::new(&self.functions)?;
        let mut sides = match &self.backend {
            Backend::Model { check } => {
                self.with_lowered(&focus, |lowered| both(|side| self.model_side(lowered, side, &focus, *check)))?
            }
            Backend::Llc(program) => {
                let llcs = both(|side| Llc::new(program, &self.policies, side))?;
                let sources = self.read()?;
                both(|side| {
                    let (objects, tally) = llcs[side].compile_all(&sources, &focus)?;
                    Side::measured(&self.policies[side], objects, tally)
                })?
            }
        };
        inspect(&sides[0].build);
        sides.iter_mut().for_each(|side| filter.apply(&mut side.build));
        if sides[0].build.functions.is_empty() {
            let left_none = || Error::new(format_args!("{}: --include and --exclude leave no function", self.files()));
            return Err(if filter.has_globs() { left_none() } else { self.no_functions() });
        }
        Ok(sides)
    }

    /// The listing of each function that has code of one that is asked for.
    pub fn trace(&self) -> Result<String> {
        self.with_lowered(&Focus::new(&self.functions)?, |lowered| {
            Ok(lowered.iter().map(|function| trace::listing(function, &self.policies)).collect::<Vec<_>>().join("\n"))
        })
    }

    pub fn filter(&self) -> Result<Filter> {
        Ok(Filter { functions: NamePatterns::new(&self.functions)?, ..Filter::default() })
    }

    fn files(&self) -> String {
        self.inputs.iter().map(|path| path.display().to_string()).collect::<Vec<_>>().join(", ")
    }

    fn no_functions(&self) -> Error {
        let files = self.files();
        match &self.functions[..] {
            [] => Error::new(format_args!("{files}: defines no function that has debug info")),
            names => Error::new(format_args!("{files}: no function with debug info matches `{}`", names.join("`, `"))),
        }
    }

    fn read(&self) -> Result<Vec<Source>> {
        in_parallel(self.inputs.iter().collect(), |path| Source::read(path))
    }

    fn with_lowered<T>(&self, focus: &Focus, then: impl FnOnce(&[Lowered]) -> Result<T>) -> Result<T> {
        let sources = self.read()?;
        let mut modules = in_parallel(sources.iter().collect(), Source::parse)?;
        let mut jobs = Vec::new();
        for (Module { functions, context }, source) in modules.iter_mut().zip(&sources) {
            let (context, metadata) = (&*context, &context.metadata);
            let chosen = std::mem::take(functions).into_iter().filter(|function| focus.has_code_in(function, metadata));
            let mut chosen: Vec<_> = chosen.filter_map(|function| Some((function.subprogram?, function))).collect();
            chosen.sort_by_key(|(subprogram, _)| metadata.node(*subprogram, "unit"));
            jobs.extend(chosen.into_iter().map(|function| (function, context, &source.path)));
        }
        if jobs.is_empty() {
            return Err(self.no_functions());
        }
        let lowered = in_parallel(jobs, |((subprogram, function), context, path)| {
            if context.types.address_bits() != 64 {
                return Err(Error::in_file(path, "the model is a 64-bit machine; use --backend llc for this target"));
            }
            Lowered::new(function, subprogram, context, &self.policies).in_file(path)
        })?;
        then(&lowered)
    }

    fn model_side(&self, lowered: &[Lowered], side: usize, focus: &Focus, check: bool) -> Result<Side> {
        let policy = &self.policies[side];
        let info = DebugInfo::new(lowered, side, policy.lowering.hoist_location)?;
        let mut tally = SalvageCounts::default();
        lowered.iter().for_each(|function| tally.add(function.versions[side].salvaged.tally.clone()));
        Ok(Side {
            model: Some(ModelFigures::of(lowered, side, &info, policy.lowering.hoist_location, focus)?),
            findings: check.then(|| check_side(lowered, side, &info)).transpose()?,
            ..Side::measured(policy, vec![info.object(lowered)?], tally)?
        })
    }
}

impl Side {
    fn measured(policy: &Policy, objects: Vec<Vec<u8>>, tally: SalvageCounts) -> Result<Self> {
        let load = |object: &Vec<u8>| {
            let file = tempfile::NamedTempFile::with_suffix(".o").in_file(std::env::temp_dir())?;
            std::fs::write(&file, object).in_file(&file)?;
            Loader::default().load(file.path(), Detail::Lines)
        };
        let mut build = Build::merge(policy.to_string(), in_parallel(objects.iter().collect(), load)?);
        build.units.iter_mut().for_each(|unit| unit.object.clear());
        Ok(Self { policy: policy.clone(), objects, build, tally, model: None, findings: None })
    }
}
