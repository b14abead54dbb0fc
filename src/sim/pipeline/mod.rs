//! Applies a policy's salvage rules inside the real optimiser, which is the user's own `opt`. [`crate::sim`] defines
//! *policy*, *side* and *kill*.
//!
//! Debug records never affect the code. So a module can carry extra ones, [`twins`], that watch the values behind each
//! record. The pipeline is run in [`stages`], and after each, [`harvest`] makes every record what it would be if LLVM
//! had the policy's rules. [`rebuild`] writes the new expressions. The next stage carries and salvages the result like
//! any record. [`graft`] then carries the policy's changes over to the module that opt makes in one run and without
//! twins, so that both sides have the compiler's own code and records. [`kills`] measures the coverage that is lost to
//! records that are dead at the end.
//!
//! The method needs the code to come out the same with and without twins. Every run checks it.

mod front_end;
mod graft;
mod harvest;
mod history;
mod kills;
mod opt;
mod pairing;
mod rebuild;
mod stages;
mod twins;
mod variable_records;

use std::cell::OnceCell;

pub use front_end::FrontEndModule;
pub use history::{KillCause, KillReason};
pub use kills::{KillCost, costs};

use self::graft::Donor;
use self::history::Histories;
use self::opt::Opt;
use self::stages::Stage;
use super::focus::Focus;
use super::parallel::both;
use super::program::Program;
use super::salvage::{self, Rules, SalvageCounts};
use super::tool::Tool;
use crate::error::{Error, Result};
use crate::ir::{self, CodeDigest, Function, Source};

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
    source: Source,
    code: CodeDigest,
    /// For each function, in the order of its records in the text.
    histories: Vec<Histories>,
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
        let (reference, staged_runs) = rayon::join(|| opt.run_whole(text), || both(run_side));
        let (reference, mut staged_runs) = (Source::new(path, &reference?), staged_runs?);

        let code = CodeDigest::of(reference.text());
        let is_as_in_one_run = staged_runs.iter().flatten().all(|run| code.first_difference(&run.code).is_none());
        if !is_as_in_one_run {
            self.check_twins_are_harmless(&opt, &stages, &staged_runs)?;
        }
        let (marked, causes) = staged_runs[1].as_mut().and_then(|after| after.marked.take()).unwrap_or_default();
        let [(before, saved_before), (after, saved_after)] = both(|side| match &staged_runs[side] {
            Some(run) => self.grafted(&reference, &code, run, self.rules[side]),
            None => Ok((Program::optimised(Source::new(path, reference.text())), SalvageCounts::default())),
        })?;
        Ok(Optimised {
            sides: [before, after],
            saved: [saved_before, saved_after],
            marked: Program::optimised(Source::new(path, &marked)),
            causes,
            stages: stages.len(),
            is_as_in_one_run,
        })
    }

    /// Stages alone can change the code, because a pass may see a fresher analysis than in one run. That is no fault of
    /// the twins, so the runs are compared with one that has stages but no twins.
    fn check_twins_are_harmless(&self, opt: &Opt, stages: &[Stage], runs: &[Option<StagedRun>]) -> Result<()> {
        let mut text = self.source.text().to_owned();
        for (stage, number) in stages.iter().zip(1..) {
            text = opt.run_stage(&text, &stage.passes, number == stages.len())?;
        }
        let code = CodeDigest::of(&text);
        let Some(name) = runs.iter().flatten().find_map(|run| code.first_difference(&run.code)) else { return Ok(()) };
        let cause = format_args!(
            "{} gives @{name} other code when there are more debug records, so the policies cannot be \
             compared; that is a bug in it, which another version or other --passes may not have",
            self.opt.program.display()
        );
        Err(Error::in_file(&self.source.path, cause))
    }

    /// opt's own module under these rules, and the records in it that a new rule has saved.
    fn grafted(
        &self,
        reference: &Source,
        code: &CodeDigest,
        run: &StagedRun,
        rules: Rules,
    ) -> Result<(Program, SalvageCounts)> {
        let mut module = reference.parse()?;
        let donor =
            Donor { module: &run.source.parse()?, histories: &run.histories, usable: &code.in_common(&run.code) };
        let histories = graft::graft(&mut module, &donor, rules, self.checks);
        let (mut saved, mut provenance) = (SalvageCounts::default(), Vec::new());
        for (function, histories) in module.functions.iter().zip(&histories) {
            let histories = in_text_order(function, histories);
            if self.focus.has_code_in(function, &module.context.metadata) {
                for rule in histories.iter().filter_map(|history| history.saved_by) {
                    saved.count(salvage::SalvageStage::Pipeline, rule, Ok(()));
                }
            }
            provenance.push(histories.into_iter().map(|history| history.provenance).collect());
        }
        let source = Source::new(&self.source.path, &ir::write(&module));
        Ok((Program { source, provenance: Some(provenance) }, saved))
    }

    fn with_twins(&self, opt: &Opt, stages: &[Stage], side: usize) -> Result<StagedRun> {
        let (rules, path) = (self.rules[side], &self.source.path);
        // A module borrows from its text, and rebuilt records borrow constants from the stage before. So the text of
        // every stage is kept to the end.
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

        let source = Source::new(path, &ir::write(&module));
        let ordered = module.functions.iter().zip(&histories).map(|(function, own)| in_text_order(function, own));
        Ok(StagedRun {
            code: CodeDigest::of(source.text()),
            source,
            histories: ordered.collect(),
            marked: (side == 1).then(|| kills::mark(module, &histories)),
        })
    }
}

/// The histories as the function's records are numbered once it has been written and parsed again.
fn in_text_order(function: &Function, histories: &Histories) -> Histories {
    function.records_in_order().map(|(id, _)| histories[id].clone()).collect()
}
