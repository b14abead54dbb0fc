//! Lowers the same program under two policies, and measures both objects like any other build. [`crate::sim`] defines
//! *policy*, *side*, *kill* and *the model*.

use std::path::PathBuf;

use super::code_generator::CodeGenerator;
use super::focus::Focus;
use super::parallel::{both, in_parallel};
use super::policy::Policy;
use super::prepare::{Pipeline, PipelineFacts, Prepared};
use super::program::{Program, names_of};
use super::side::Side;
use super::tool::{self, Tool};
use super::{llc, pipeline, trace};
use crate::compiler::ScratchFolder;
use crate::error::{Error, Result};
use crate::ir::Source;
use crate::model::{Build, Filter, NamePatterns};

pub enum Backend {
    Model {
        check: bool,
    },
    /// If no program is given, the llc that matches the IR is used.
    Llc {
        program: Option<PathBuf>,
        check: bool,
    },
}

pub struct Request {
    /// Files of IR.
    pub inputs: Vec<PathBuf>,
    pub policies: [Policy; 2],
    pub backend: Backend,
    /// The names of the functions to simulate. If it is empty, all are simulated.
    pub functions: Vec<String>,
}

pub struct Simulation {
    pub sides: [Side; 2],
    pub llc: Option<PathBuf>,
    pub pipeline: Option<PipelineFacts>,
}

/// What the back end is given.
#[expect(clippy::large_enum_variant, reason = "a run has one")]
enum Programs {
    Given(Vec<Program>),
    Optimised(Prepared),
}

impl Programs {
    fn first_side(&self) -> &[Program] {
        match self {
            Self::Given(given) => given,
            Self::Optimised(prepared) => &prepared.sides[0],
        }
    }
}

/// Says how to optimise the inputs. It is given the scratch folder, since finding the commands can take running Cargo.
pub type Optimise<'o> = &'o mut dyn FnMut(&ScratchFolder) -> Result<Pipeline>;

impl Request {
    pub fn run(&self) -> Result<[Side; 2]> {
        Ok(self.run_within(None, &self.filter()?, |_| {})?.sides)
    }

    /// Runs the simulation, and narrows both builds by `filter`. `inspect` is called on the first build before it is
    /// narrowed.
    pub fn run_within(
        &self,
        optimise: Option<Optimise>,
        filter: &Filter,
        inspect: impl FnOnce(&Build),
    ) -> Result<Simulation> {
        let focus = Focus::new(&self.functions)?;
        let rules = self.policies.each_ref().map(|policy| policy.rules);
        let optimised = |scratch: &ScratchFolder, optimise: Optimise| {
            optimise(scratch)?.run(scratch, &self.inputs, rules, self.checks(), &focus).map(Programs::Optimised)
        };
        let given = || self.read().map(Programs::Given);
        let code_generator = CodeGenerator { focus: &focus, llc: None, checks: self.checks() };
        let (mut simulation, files) = match &self.backend {
            // While a scratch folder exists, Ctrl-C stops only external programs, and would not stop the model. So the
            // folder is removed before the model runs.
            Backend::Model { .. } => {
                self.refuse_what_the_model_lacks()?;
                let programs = match optimise {
                    Some(optimise) => ScratchFolder::with(|scratch| optimised(scratch, optimise))?,
                    None => given()?,
                };
                self.lower(programs, code_generator, filter)?
            }
            Backend::Llc { program, .. } => {
                // Refuse a setting that llc lacks before any work is done.
                for policy in &self.policies {
                    llc::flags(policy)?;
                }
                ScratchFolder::with(|scratch| {
                    let programs = optimise.map_or_else(given, |it| optimised(scratch, it))?;
                    let sources = programs.first_side().iter().map(|program| &program.source);
                    let program = &program.clone().unwrap_or_else(|| tool::matching("llc", sources));
                    let llc = Some(Tool { scratch, name: "llc", program });
                    self.lower(programs, CodeGenerator { llc, ..code_generator }, filter)
                })?
            }
        };
        let sides = &mut simulation.sides;
        inspect(&sides[0].build);
        sides.iter_mut().for_each(|side| filter.apply(&mut side.build));
        if sides[0].build.functions.is_empty() {
            if filter.has_globs() {
                return Err(Error::new(format_args!("{files}: --include and --exclude leave no function")));
            }
            return Err(focus.nothing_in(&files));
        }
        Ok(simulation)
    }

    /// Returns the simulation and the names of the inputs. `filter` is applied only to the costs of the kills here, and
    /// the caller applies it to the two builds.
    fn lower(
        &self,
        programs: Programs,
        code_generator: CodeGenerator,
        filter: &Filter,
    ) -> Result<(Simulation, String)> {
        let files = names_of(programs.first_side());
        let (sides, pipeline) = match programs {
            Programs::Given(given) => (code_generator.compile_both(&given, &self.policies)?, None),
            Programs::Optimised(Prepared { sides, saved, marked, causes, facts }) => {
                let mut sides = both(|side| code_generator.compile(&sides[side], &self.policies[side]))?;
                sides.iter_mut().zip(saved).for_each(|(side, saved)| side.tally.add(saved));
                let mut marked =
                    CodeGenerator { checks: false, ..code_generator }.compile(&marked, &self.policies[1])?.build;
                filter.apply(&mut marked);
                (sides, Some(PipelineFacts { kills: pipeline::costs(&marked, &causes), ..facts }))
            }
        };
        Ok((Simulation { sides, llc: code_generator.llc.map(|llc| llc.program.into()), pipeline }, files))
    }

    /// The listing of each function that was asked for, and of each that it is inlined into.
    pub fn trace(&self) -> Result<String> {
        self.refuse_what_the_model_lacks()?;
        let code_generator = CodeGenerator { focus: &Focus::new(&self.functions)?, llc: None, checks: false };
        code_generator.with_lowered(&self.read()?, &self.policies, |lowered| {
            Ok(lowered.iter().map(|function| trace::listing(function, &self.policies)).collect::<Vec<_>>().join("\n"))
        })
    }

    pub fn filter(&self) -> Result<Filter> {
        Ok(Filter { functions: NamePatterns::new(&self.functions)?, ..Filter::default() })
    }

    fn refuse_what_the_model_lacks(&self) -> Result<()> {
        let Some(policy) = self.policies.iter().find(|policy| policy.needs_llc()) else { return Ok(()) };
        Err(Error::new(format_args!("{policy}: only llc has `tracker=varloc`; use --backend llc")))
    }

    fn checks(&self) -> bool {
        let (Backend::Model { check } | Backend::Llc { check, .. }) = self.backend;
        check
    }

    fn read(&self) -> Result<Vec<Program>> {
        in_parallel(self.inputs.iter().collect(), |path| Source::read(path).map(Program::as_given))
    }
}
