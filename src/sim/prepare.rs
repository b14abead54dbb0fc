//! Takes all the inputs through the front end and the optimiser.

use std::path::PathBuf;

use super::focus::Focus;
use super::parallel::in_parallel;
use super::pipeline::{Cause, Cost, Job, Optimised, Raw};
use super::program::Program;
use super::salvage::{Rules, SalvageCounts, is_unoptimised};
use super::tool::{self, Tool};
use crate::compiler::{CompileCommand, ScratchFolder};
use crate::error::Result;
use crate::ir::Module;

/// How to optimise the inputs before they are lowered.
pub struct Pipeline {
    /// They compile more inputs.
    pub commands: Vec<CompileCommand>,
    /// Without one, the one that matches the IR.
    pub opt: Option<PathBuf>,
    pub passes: Option<String>,
}

/// The inputs after the optimiser, not yet lowered.
pub struct Prepared {
    pub sides: [Vec<Program>; 2],
    pub saved: [SalvageCounts; 2],
    pub marked: Vec<Program>,
    pub causes: Vec<Cause>,
    pub facts: PipelineFacts,
}

#[derive(Default)]
pub struct PipelineFacts {
    /// Each that was used, once.
    pub opts: Vec<String>,
    pub passes: Vec<String>,
    /// The most that any input had.
    pub stages: usize,
    /// The inputs whose code is not what the pipeline gives in one run.
    pub changed_by_stages: Vec<String>,
    /// The inputs that were optimised already.
    pub optimised_before: Vec<String>,
    /// The inputs that have functions marked `optnone`.
    pub not_optimised: Vec<String>,
    /// What the second policy's kills cost, the dearest first.
    pub kills: Vec<(Cause, Cost)>,
}

impl Pipeline {
    pub fn run(
        &self,
        scratch: &ScratchFolder,
        files: &[PathBuf],
        rules: [Rules; 2],
        checks: bool,
        focus: &Focus,
    ) -> Result<Prepared> {
        let passes = self.passes.as_deref();
        let mut inputs = in_parallel(files.iter().collect(), |path| Raw::read(path, passes))?;
        inputs.extend(in_parallel(self.commands.iter().collect(), |it| Raw::compile(scratch, it, passes))?);
        let usual = self.opt.clone().unwrap_or_else(|| tool::matching("opt", inputs.iter().map(|raw| &raw.source)));
        let opt_for = |raw: &Raw| raw.opt.clone().filter(|_| self.opt.is_none()).unwrap_or_else(|| usual.clone());
        let optimised = in_parallel(inputs.iter().collect(), |raw| {
            let opt = Tool { scratch, name: "opt", program: &opt_for(raw) };
            let job = Job { source: &raw.source, opt, passes: &raw.passes, rules, checks, focus };
            Ok((job.run()?, Ripeness::of(&raw.source.parse()?)))
        })?;

        let (sides, saved, facts) = Default::default();
        let mut all = Prepared { sides, saved, marked: Vec::new(), causes: Vec::new(), facts };
        for (raw, (optimised, ripeness)) in inputs.iter().zip(optimised) {
            let Optimised { sides, saved, marked, causes, stages, is_as_in_one_run } = optimised;
            all.sides.iter_mut().zip(sides).for_each(|(side, program)| side.push(program));
            all.saved.iter_mut().zip(saved).for_each(|(sum, saved)| sum.add(saved));
            all.marked.push(marked);
            all.causes.extend(causes);
            let (facts, name) = (&mut all.facts, || raw.source.path.display().to_string());
            for (used, own) in
                [(&mut facts.opts, opt_for(raw).display().to_string()), (&mut facts.passes, raw.passes.clone())]
            {
                used.extend((!used.contains(&own)).then_some(own));
            }
            facts.stages = facts.stages.max(stages);
            facts.changed_by_stages.extend((!is_as_in_one_run).then(name));
            facts.optimised_before.extend((ripeness == Ripeness::Optimised).then(name));
            facts.not_optimised.extend((ripeness == Ripeness::NeverOptimised).then(name));
        }
        Ok(all)
    }
}

/// Whether a module is fit to go through the optimiser.
#[derive(PartialEq, Eq)]
enum Ripeness {
    Raw,
    Optimised,
    NeverOptimised,
}

impl Ripeness {
    fn of(Module { functions, context }: &Module) -> Self {
        let mut records = functions.iter().flat_map(|function| &function.records);
        if functions.iter().any(|function| is_unoptimised(function, &context.types)) {
            // At `-O0` each function has a frame of variables that it keeps, and nothing to end their lifetimes.
            let has_lifetimes =
                || functions.iter().flat_map(|it| &it.instructions).any(|it| it.calls("llvm.lifetime."));
            if context.has_optnone() && !has_lifetimes() { Self::NeverOptimised } else { Self::Raw }
        } else if records.any(|record| record.location.is_killed() || record.location.is_salvaged()) {
            Self::Optimised
        } else {
            Self::Raw
        }
    }
}
