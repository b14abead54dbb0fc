//! A policy in the real optimiser, which is the user's own `opt`.
//!
//! Debug records never affect the code. So a module can carry extra ones, [`twins`], that watch the values behind
//! each record. The pipeline is run in [`stages`], and after each, [`harvest`] makes every record what it would be if
//! LLVM had the policy's rules, by way of [`rebuild`]. The next stage carries and salvages the result like any record.
//! [`kills`] prices the records that are dead at the end.
//!
//! The invariant is that the code comes out the same as without twins. Every run checks it.

mod assignments;
mod front_end;
mod harvest;
mod history;
mod kills;
mod opt;
mod rebuild;
mod stages;
mod twins;

use std::cell::OnceCell;

pub use front_end::FrontEndModule;
pub use history::{KillCause, KillReason};
pub use kills::{KillCost, costs};

use self::opt::Opt;
use self::stages::Stage;
use super::focus::Focus;
use super::parallel::both;
use super::program::Program;
use super::salvage::{self, Rules, SalvageCounts};
use super::tool::Tool;
use crate::error::{Error, Result};
use crate::ir::{self, CodeDigest, Source};

/// What is asked of the optimiser for one input.
pub struct Job<'j> {
    pub source: &'j Source,
    pub opt: Tool<'j>,
    pub passes: &'j str,
    pub rules: [Rules; 2],
    pub checks: bool,
    pub focus: &'j Focus<'j>,
}

pub struct Optimised {
    pub sides: [Program; 2],
    /// For each side, the records that are alive thanks to a rule that LLVM lacks.
    pub saved: [SalvageCounts; 2],
    /// The second side, with markers for its kills.
    pub marked: Program,
    pub causes: Vec<KillCause>,
    pub stages: usize,
    /// Whether the pipeline gives the same code in stages as in one run.
    pub is_as_in_one_run: bool,
}

/// The result of running the stages under one policy.
struct StagedRun {
    program: Program,
    saved: SalvageCounts,
    marked: Option<(String, Vec<KillCause>)>,
}

impl Job<'_> {
    pub fn run(&self) -> Result<Optimised> {
        let (path, text) = (&self.source.path, self.source.text());
        self.source.parse()?;
        let opt = Opt { tool: self.opt, passes: self.passes, input: path };
        let stages = stages::cut(&opt.spelled_out()?);
        // LLVM's own rules need no twins, unless to check them or to see what they miss.
        let needs_twins = |side: usize| side == 1 || self.checks || self.rules[side] != Rules::llvm();
        let run_side = |side| if needs_twins(side) { self.with_twins(&opt, &stages, side).map(Some) } else { Ok(None) };
        let (reference, outcomes) = rayon::join(|| opt.run_whole(text), || both(run_side));
        let (mut reference, mut outcomes) = (reference?, outcomes?);

        let codes: Vec<_> =
            outcomes.iter().flatten().map(|outcome| CodeDigest::of(outcome.program.source.text())).collect();
        let difference = |reference: &str| {
            let reference = CodeDigest::of(reference);
            codes.iter().find_map(|code| reference.first_difference(code).map(str::to_owned))
        };
        let is_as_in_one_run = difference(&reference).is_none();
        if !is_as_in_one_run {
            // Stages alone can change the code, because a pass may see a fresher analysis than in one run. That is no
            // fault of the twins, so the reference is made again in stages.
            reference = text.to_owned();
            for (stage, number) in stages.iter().zip(1..) {
                reference = opt.run_stage(&reference, &stage.passes, number == stages.len())?;
            }
            if let Some(name) = difference(&reference) {
                let cause = format_args!(
                    "{} gives @{name} other code when there are more debug records, so the policies cannot be \
                     compared; that is a bug in it, which another version or other --passes may not have",
                    self.opt.program.display()
                );
                return Err(Error::in_file(path, cause));
            }
        }

        let (marked, causes) = outcomes[1].as_mut().and_then(|after| after.marked.take()).unwrap_or_default();
        let [before, after] = outcomes.map(|outcome| match outcome {
            Some(StagedRun { program, saved, .. }) => (program, saved),
            None => (Program::optimised(Source::new(path, &reference)), SalvageCounts::default()),
        });
        Ok(Optimised {
            sides: [before.0, after.0],
            saved: [before.1, after.1],
            marked: Program::optimised(Source::new(path, &marked)),
            causes,
            stages: stages.len(),
            is_as_in_one_run,
        })
    }

    fn with_twins(&self, opt: &Opt, stages: &[Stage], side: usize) -> Result<StagedRun> {
        let (rules, path) = (self.rules[side], &self.source.path);
        // Each stage's module borrows from its text, and lends its constants to the next.
        let outputs: Vec<OnceCell<Source>> = stages.iter().map(|_| OnceCell::new()).collect();
        let mut module = self.source.parse()?;
        let mut histories = harvest::harvest(&mut module, None, rules, self.checks);
        for ((stage, output), number) in stages.iter().zip(&outputs).zip(1..) {
            self.opt.scratch.announce(format!("Optimising {}, stage {number} of {}", path.display(), stages.len()));
            let (planted, text) = twins::plant(module, &histories, rules, stage.inlines);
            let text = opt.run_stage(&text, &stage.passes, number == stages.len())?;
            module = output.get_or_init(|| Source::new(path, &text)).parse()?;
            histories = harvest::harvest(&mut module, Some(&planted), rules, self.checks);
        }

        let (mut saved, mut provenance) = (SalvageCounts::default(), Vec::new());
        for (function, histories) in module.functions.iter().zip(&histories) {
            let in_order = || function.records_in_order().map(|(id, _)| &histories[id]);
            provenance.push(in_order().map(|history| history.provenance.clone()).collect());
            if self.focus.has_code_in(function, &module.context.metadata) {
                for rule in in_order().filter_map(|history| history.saved_by) {
                    saved.count(salvage::SalvageStage::Pipeline, rule, Ok(()));
                }
            }
        }
        let program = Program { source: Source::new(path, &ir::write(&module)), provenance: Some(provenance) };
        Ok(StagedRun { program, saved, marked: (side == 1).then(|| kills::mark(module, &histories)) })
    }
}
