//! Takes all the inputs through the front end and the optimiser, once for each of the two policies that are compared.
//!
//! [`crate::sim`] defines *side*, *record* and *kill*. [`super::pipeline`] optimises one input, and explains *stages*.

use std::path::PathBuf;

use super::focus::Focus;
use super::parallel::in_parallel;
use super::pipeline::{FrontEndModule, Job, KillCause, KillCost, Optimised};
use super::program::Program;
use super::salvage::{Rules, SalvageCounts, is_unoptimised};
use super::tool::{self, Tool};
use crate::compiler::{CompileCommand, ScratchFolder};
use crate::error::Result;
use crate::ir::Module;

/// How to optimise the inputs before they are lowered.
pub struct Pipeline {
    /// The commands that compile further inputs.
    pub commands: Vec<CompileCommand>,
    /// `None` chooses the opt that matches the IR.
    pub opt: Option<PathBuf>,
    pub passes: Option<String>,
}

/// The inputs after the optimiser, not yet lowered.
#[derive(Default)]
pub struct Prepared {
    pub sides: [Vec<Program>; 2],
    /// For each side, the records that are alive thanks to a rule that LLVM lacks.
    pub saved: [SalvageCounts; 2],
    /// The second side's modules, with marker variables that measure what its killed records cost.
    pub marked: Vec<Program>,
    /// The causes of kills that those markers stand for.
    pub causes: Vec<KillCause>,
    pub facts: PipelineFacts,
}

/// What the report says about the runs of the optimiser.
#[derive(Default)]
pub struct PipelineFacts {
    /// The distinct opt programs that were used.
    pub opts: Vec<String>,
    pub passes: Vec<String>,
    /// The most stages that any input had.
    pub stages: usize,
    /// The inputs for which running the passes in stages gave other code than running them all at once.
    pub changed_by_stages: Vec<String>,
    /// The inputs that were optimised already.
    pub optimised_before: Vec<String>,
    /// The inputs that have functions marked `optnone`.
    pub not_optimised: Vec<String>,
    /// What the second policy's kills cost, the costliest first.
    pub kills: Vec<(KillCause, KillCost)>,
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
        let mut inputs = in_parallel(files.iter().collect(), |path| FrontEndModule::read(path, passes))?;
        inputs.extend(in_parallel(self.commands.iter().collect(), |it| FrontEndModule::compile(scratch, it, passes))?);
        let default_opt =
            self.opt.clone().unwrap_or_else(|| tool::matching("opt", inputs.iter().map(|input| &input.source)));
        let opt_for = |input: &FrontEndModule| match &input.opt {
            Some(own) if self.opt.is_none() => own.clone(),
            _ => default_opt.clone(),
        };
        let optimised = in_parallel(inputs.iter().collect(), |input| {
            let opt = Tool { scratch, name: "opt", program: &opt_for(input) };
            let job = Job { source: &input.source, opt, passes: &input.passes, rules, checks, focus };
            Ok((job.run()?, InputState::of(&input.source.parse()?)))
        })?;

        let mut all = Prepared::default();
        for (input, (optimised, state)) in inputs.iter().zip(optimised) {
            let Optimised { sides, saved, marked, causes, stages, is_as_in_one_run } = optimised;
            all.sides.iter_mut().zip(sides).for_each(|(side, program)| side.push(program));
            all.saved.iter_mut().zip(saved).for_each(|(sum, saved)| sum.add(saved));
            all.marked.push(marked);
            all.causes.extend(causes);
            let (facts, name) = (&mut all.facts, input.source.path.display().to_string());
            let opt = opt_for(input).display().to_string();
            if !facts.opts.contains(&opt) {
                facts.opts.push(opt);
            }
            if !facts.passes.contains(&input.passes) {
                facts.passes.push(input.passes.clone());
            }
            facts.stages = facts.stages.max(stages);
            if !is_as_in_one_run {
                facts.changed_by_stages.push(name.clone());
            }
            match state {
                InputState::Unoptimised => {}
                InputState::Optimised => facts.optimised_before.push(name),
                InputState::MarkedOptnone => facts.not_optimised.push(name),
            }
        }
        Ok(all)
    }
}

/// Whether a module is fit to go through the optimiser.
#[derive(PartialEq, Eq)]
enum InputState {
    Unoptimised,
    Optimised,
    MarkedOptnone,
}

impl InputState {
    fn of(Module { functions, context }: &Module) -> Self {
        let mut records = functions.iter().flat_map(|function| &function.records);
        if functions.iter().any(|function| is_unoptimised(function, &context.types)) {
            // `-O0` marks functions `optnone` and writes no lifetime markers. With markers, the `optnone` is the user's
            // own.
            let has_lifetimes =
                || functions.iter().flat_map(|it| &it.instructions).any(|it| it.calls("llvm.lifetime."));
            if context.has_optnone() && !has_lifetimes() { Self::MarkedOptnone } else { Self::Unoptimised }
        } else if records.any(|record| record.location.is_killed() || record.location.is_salvaged()) {
            Self::Optimised
        } else {
            Self::Unoptimised
        }
    }
}
