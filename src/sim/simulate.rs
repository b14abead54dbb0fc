//! Lowers the same IR under two policies, and measures both objects with the ordinary analyzer.

use std::path::{Path, PathBuf};

use rayon::prelude::*;
use rustc_hash::FxHashSet;

use super::check::{Emitted, Findings, check_lowering};
use super::emit::{DebugInfo, Stepping, savings_from_calls};
use super::ir::{Context, Function, Metadata, Module, NodeId, Source};
use super::machine::scope_of;
use super::model::Lowered;
use super::policy::Policy;
use super::salvage::{Tally, salvage};
use super::{ir, llc, trace};
use crate::diff::fold_relabelled_instances;
use crate::error::{Error, InFile, Result};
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

/// What only the model can tell.
#[derive(Clone, Copy, Debug)]
pub struct ModelFigures {
    pub functions: u64,
    /// Scope bytes over which a variable is in registers or memory.
    pub assignable_bytes: u64,
    pub savings_from_calls: u64,
    pub stepping: Stepping,
}

/// The outcome of one policy.
pub struct Side {
    pub policy: Policy,
    /// The model writes one. llc writes one for each input.
    pub objects: Vec<Vec<u8>>,
    pub build: Build,
    pub tally: Tally,
    pub model: Option<ModelFigures>,
    pub findings: Option<Findings>,
}

/// Runs each job, and fails as the first of them does, whichever finished first.
pub fn in_parallel<T: Send, U: Send>(jobs: Vec<T>, run: impl Fn(T) -> Result<U> + Send + Sync) -> Result<Vec<U>> {
    jobs.into_par_iter().with_max_len(1).map(run).collect::<Vec<_>>().into_iter().collect()
}

fn both<T: Send>(run: impl Fn(usize) -> Result<T> + Sync) -> Result<[T; 2]> {
    let (before, after) = rayon::join(|| run(0), || run(1));
    Ok([before?, after?])
}

impl Request {
    pub fn run(&self) -> Result<[Side; 2]> {
        let mut sides = match &self.backend {
            Backend::Model { check } => {
                self.with_lowered(|lowered| both(|side| self.model_side(lowered, side, *check)))?
            }
            Backend::Llc(llc) => {
                let flags = both(|side| llc::flags(&self.policies[side]))?;
                let sources = self.read()?;
                both(|side| self.llc_side(&sources, side, llc, &flags[side]))?
            }
        };
        let ([before, after], filter) = (&mut sides, self.filter()?);
        fold_relabelled_instances(&mut before.build, &mut after.build);
        sides.iter_mut().for_each(|side| filter.apply(&mut side.build));
        if sides[0].build.functions.is_empty() {
            return Err(self.no_functions());
        }
        Ok(sides)
    }

    /// The listing of each function that has code of one that is asked for.
    pub fn trace(&self) -> Result<String> {
        self.with_lowered(|lowered| {
            Ok(lowered.iter().map(|function| trace::listing(function, &self.policies)).collect::<Vec<_>>().join("\n"))
        })
    }

    pub fn filter(&self) -> Result<Filter> {
        Ok(Filter { functions: NamePatterns::new(&self.functions)?, ..Filter::default() })
    }

    fn no_functions(&self) -> Error {
        let files = self.inputs.iter().map(|path| path.display().to_string()).collect::<Vec<_>>().join(", ");
        match &self.functions[..] {
            [] => Error::new(format_args!("{files}: defines no function that has debug info")),
            names => Error::new(format_args!("{files}: no function with debug info matches `{}`", names.join("`, `"))),
        }
    }

    fn read(&self) -> Result<Vec<Source>> {
        in_parallel(self.inputs.iter().collect(), |path| Source::read(path))
    }

    /// The functions that have debug info and were asked for, with their subprograms, unit by unit.
    fn chosen<'a>(&self, functions: Vec<Function<'a>>, context: &Context) -> Result<Vec<(NodeId, Function<'a>)>> {
        let (patterns, metadata) = (NamePatterns::new(&self.functions)?, &context.metadata);
        let is_named = |subprogram| {
            let linkage_name = metadata.string(subprogram, "linkageName");
            patterns.matches(&qualified_name(subprogram, metadata))
                || linkage_name.is_some_and(|name| patterns.matches(&name))
        };
        let described = functions.into_iter().filter_map(|function| Some((function.subprogram?, function)));
        let mut chosen: Vec<_> = described
            .filter(|(own, function)| {
                patterns.is_empty() || is_named(*own) || inlined_in(function, metadata).into_iter().any(is_named)
            })
            .collect();
        chosen.sort_by_key(|(subprogram, _)| metadata.node(*subprogram, "unit"));
        Ok(chosen)
    }

    fn with_lowered<T>(&self, then: impl FnOnce(&[Lowered]) -> Result<T>) -> Result<T> {
        let sources = self.read()?;
        let mut modules = in_parallel(sources.iter().collect(), Source::parse)?;
        let mut jobs = Vec::new();
        for (Module { functions, context }, source) in modules.iter_mut().zip(&sources) {
            let context = &*context;
            jobs.extend(
                self.chosen(std::mem::take(functions), context)?
                    .into_iter()
                    .map(|function| (function, context, &source.path)),
            );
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

    fn model_side(&self, lowered: &[Lowered], side: usize, check: bool) -> Result<Side> {
        let policy = self.policies[side].clone();
        let info = DebugInfo::new(lowered, side, policy.lowering.hoist_location)?;
        let (mut tally, mut assignable_bytes) = (Tally::default(), 0);
        for function in lowered {
            tally.add(function.versions[side].salvaged.tally.clone());
            for (variable, list) in function.versions[side].lists.iter().enumerate() {
                let scope = function.scopes.scope_of_variable(variable);
                assignable_bytes += list
                    .iter()
                    .filter(|entry| entry.assignable)
                    .map(|entry| u64::from(scope.overlap(&entry.range)))
                    .sum::<u64>();
            }
        }
        // A procedure can be called only from its own unit.
        let units = lowered.chunk_by(Lowered::shares_unit_with);
        let savings = units
            .map(|unit| savings_from_calls(unit.iter().flat_map(|function| &function.versions[side].lists).flatten()));
        let model = ModelFigures {
            functions: lowered.len() as u64,
            assignable_bytes,
            savings_from_calls: savings.sum(),
            stepping: info.stepping,
        };
        let findings = check.then(|| check_side(lowered, side, &info)).transpose()?;
        let objects = vec![info.object(lowered)?];
        Ok(Side { build: measure(&objects, &policy)?, policy, objects, tally, model: Some(model), findings })
    }

    fn llc_side(&self, sources: &[Source], side: usize, llc: &Path, flags: &[String]) -> Result<Side> {
        let policy = self.policies[side].clone();
        let compile = |source: &Source| {
            let (mut module, mut tally) = (source.parse()?, Tally::default());
            let is_chosen: FxHashSet<_> = self
                .chosen(module.functions.clone(), &module.context)?
                .into_iter()
                .map(|chosen| chosen.1.name)
                .collect();
            for function in &mut module.functions {
                let salvaged = salvage(function, &module.context, policy.rules);
                if is_chosen.contains(function.name) {
                    tally.add(salvaged.tally);
                }
            }
            Ok((llc::compile(llc, flags, &ir::write(&module), &source.path)?, tally))
        };
        let (objects, tallies): (Vec<_>, Vec<_>) = in_parallel(sources.iter().collect(), compile)?.into_iter().unzip();
        let mut tally = Tally::default();
        tallies.into_iter().for_each(|part| tally.add(part));
        Ok(Side { build: measure(&objects, &policy)?, policy, objects, tally, model: None, findings: None })
    }
}

pub(super) fn check_side(lowered: &[Lowered], side: usize, info: &DebugInfo) -> Result<Findings> {
    let unreadable =
        |cause: &dyn std::fmt::Display| Error::new(format_args!("cannot read the model's DWARF back: {cause}"));
    let Emitted(emitted) = Emitted::read(info).map_err(|cause| unreadable(&cause))?;
    let checked = in_parallel(lowered.iter().zip(&info.starts).collect(), |(function, start)| {
        let emitted =
            emitted.get(start).ok_or_else(|| unreadable(&format_args!("@{} is missing", function.symbol())))?;
        Ok(check_lowering(function, &function.versions[side], emitted))
    })?;
    let mut findings = Findings::default();
    checked.into_iter().for_each(|part| findings.add(part));
    Ok(findings)
}

fn measure(objects: &[Vec<u8>], policy: &Policy) -> Result<Build> {
    let load = |object: &Vec<u8>| {
        let file = tempfile::NamedTempFile::with_suffix(".o").in_file(std::env::temp_dir())?;
        std::fs::write(&file, object).in_file(&file)?;
        Loader::default().load(file.path(), Detail::Lines)
    };
    let mut build = Build::merge(policy.to_string(), in_parallel(objects.iter().collect(), load)?);
    build.units.iter_mut().for_each(|unit| unit.object.clear());
    Ok(build)
}

fn qualified_name(subprogram: NodeId, metadata: &Metadata) -> String {
    let mut names: Vec<_> =
        metadata.chain(subprogram, "scope").filter_map(|node| metadata.string(node, "name")).collect();
    names.reverse();
    names.join("::")
}

/// The subprograms that have code in a function.
fn inlined_in(function: &Function, metadata: &Metadata) -> FxHashSet<NodeId> {
    let locations = function.instructions.iter().filter_map(|instruction| instruction.debug_location);
    let frames: FxHashSet<_> = locations.flat_map(|location| metadata.chain(location, "inlinedAt")).collect();
    let subprogram = |frame| {
        metadata.chain(scope_of(frame, metadata)?, "scope").find(|&node| metadata.kind(node) == Some("DISubprogram"))
    };
    frames.into_iter().filter_map(subprogram).collect()
}
