//! Making a reproducer: a small module on which opt and llc alone show the blamed pass losing the variable.
//!
//! A *recipe* is the opt and llc commands that show the loss. The *test script* runs it for llvm-reduce, and the *show
//! script* runs it for the reader of a bug report.
//!
//! No module is trusted until the test script has passed on it. That holds for the extracted function, for what
//! llvm-reduce leaves when it is stopped, and for the tidied result.

mod loss;
mod pipeline;
pub mod recipe;
pub mod scripts;
mod tools;

use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

pub use self::loss::{Evidence, Loss};
pub use self::recipe::ShellRecipe;
use self::recipe::{INPUT, ToolCommands};
use self::scripts::Scripts;
pub use self::tools::Tools;
use self::tools::with_arguments;
use super::fall::Fall;
use super::outcome::Blame;
use super::passes::{Pass, PassStage};
use super::records;
use super::subject::Subject;
use super::unit::TranslationUnit;
use crate::compiler::{Compiler, ScratchFolder};
use crate::compiler::{on_ir, put_beside};
use crate::error::{Error, Result};
use crate::interrupt;

/// Passes of llvm-reduce to skip. The first three only bring in undefined behaviour or remove all debug info, so their
/// attempts are wasted. The last can make a store write to another address than its record names.
const SKIPPED_REDUCTIONS: [&str; 4] = ["operands-poison", "operands-nan", "strip-debug-info", "operands-skip"];

#[derive(Clone)]
pub enum Reduction {
    Finished,
    TimedOut,
    /// There is no llvm-reduce.
    NotTried,
    /// No test could tell that a smaller module still has the fault.
    NoSoundTest,
    /// llvm-reduce did not finish, for this reason.
    Failed(String),
}

/// The smallest module that passes a test.
#[derive(Clone)]
pub struct Reduced {
    pub ir: String,
    pub reduction: Reduction,
    pub test_script: Option<String>,
}

pub struct Reproducer {
    pub reduced: Reduced,
    pub recipe: ShellRecipe,
    pub show_script: String,
    /// The version of opt and llc.
    pub version: String,
    /// What the show script prints, unless it fails.
    pub shown: Option<String>,
}

impl Reduction {
    pub fn file_name(&self) -> &'static str {
        if matches!(self, Self::NotTried | Self::NoSoundTest) { "extracted.ll" } else { INPUT }
    }
}

impl Reduced {
    pub fn without_test(ir: String) -> Self {
        Self { ir, reduction: Reduction::NoSoundTest, test_script: None }
    }
}

impl Reproducer {
    /// `display` holds the shell lines with which the show script prints what the recipe has made.
    pub fn new(scratch: &ScratchFolder, scripts: &Scripts<'_>, reduced: Reduced, display: &str) -> Result<Self> {
        let show_script = scripts.show(reduced.reduction.file_name(), display);
        let run = scratch.run(|output| script_on(&show_script, &reduced.ir, output))?;
        let shown = run.succeeded().ok().map(|run| run.printed);
        Ok(Self {
            reduced,
            recipe: scripts.recipe.clone(),
            show_script,
            version: scripts.tools.version(scratch)?,
            shown,
        })
    }
}

/// The reproducer for a loss, and what it shows.
pub fn reproduce(unit: &TranslationUnit<'_>, blame: &Blame, timeout: Duration) -> Result<(Reproducer, Evidence)> {
    if interrupt::is_pending() {
        return Err(Error::new("interrupted"));
    }
    let no_single_pass = || Error::new("no single pass of LLVM's is to blame");
    let fall = blame.bisection().and_then(|bisection| bisection.blamed()).ok_or_else(no_single_pass)?;
    let pass = fall.sole_pass().ok_or_else(no_single_pass)?;
    if pass.is_whole_llc() {
        return Err(Error::new("the loss is in llc, so give an llc command"));
    }
    let (tools, subject, scratch) = (&Tools::beside(&unit.command)?, &blame.subject, unit.scratch);
    scratch.announce(format!("Reproducing the loss of {} with opt and llc", subject.variable));
    let loss = Loss::between([&fall.before.measurement, &fall.after.measurement], &blame.lines_at_stake);
    let (scripts, original) = first_that_shows(unit, tools, subject, fall, pass, &loss)?;
    let evidence_on =
        |ir: &str| in_folder_of_run(scratch, &scripts, ir, |folder| Evidence::in_folder(folder, &subject.wanted()));
    let loss = loss.of_the_kind_in(&evidence_on(&original)?);
    let reduced = reduce(scratch, &scripts, &loss.check_arguments(subject), &original, timeout)?;
    interrupt::finish(|| {
        let reproducer = Reproducer::new(scratch, &scripts, reduced.clone(), &scripts.dwarf_of_both_sides())?;
        Ok((reproducer, evidence_on(&reduced.ir)?))
    })
}

/// `check_arguments` holds the arguments with which dbgstats exits with 0 if the recipe's files show the fault.
pub fn reduce(
    scratch: &ScratchFolder,
    scripts: &Scripts<'_>,
    check_arguments: &[String],
    original: &str,
    timeout: Duration,
) -> Result<Reduced> {
    let deadline = Instant::now().checked_add(timeout);
    // The strict test refuses undefined behaviour. It can be used only if the original seems to have none.
    let strict = scripts.test(check_arguments, original, true);
    let test =
        if passes(scratch, &strict, original)? { strict } else { scripts.test(check_arguments, original, false) };
    let (reduction, smallest) = match &scripts.tools.reduce {
        Some(program) => {
            scratch.announce(format!("Reducing the reproducer for {}", scripts.subject.variable));
            shrink(scratch, program, &test, original, deadline)?
        }
        None => (Reduction::NotTried, None),
    };
    let smallest = interrupt::finish(|| first_that_passes(scratch, &test, smallest.as_deref()))?;
    Ok(Reduced { ir: smallest.unwrap_or_else(|| original.to_owned()), reduction, test_script: Some(test) })
}

/// What llvm-reduce left, tidied if the test allows that. None if it fails the test, as a half-written file does.
fn first_that_passes(scratch: &ScratchFolder, test: &str, reduced: Option<&str>) -> Result<Option<String>> {
    let Some(reduced) = reduced else { return Ok(None) };
    for candidate in [tidied(reduced), reduced.to_owned()] {
        if passes(scratch, test, &candidate)? {
            return Ok(Some(candidate));
        }
    }
    Ok(None)
}

/// Tries each recipe on the variable's functions alone, and then on the whole module, which some passes need.
fn first_that_shows<'a>(
    unit: &TranslationUnit<'_>,
    tools: &'a Tools,
    subject: &'a Subject,
    fall: &Fall,
    pass: &'a Pass,
    loss: &Loss,
) -> Result<(Scripts<'a>, String)> {
    let whole = module_before(unit, tools, fall)?;
    let commands = ToolCommands::of(&unit.command, &whole);
    let recipes = if pass.stage == PassStage::MiddleEnd {
        commands.around_opt(&commands.spellings(unit, tools, pass, &whole)?)
    } else {
        let (all, needed) = (unit.optimised()?, fall.before.selection.needed_pass());
        vec![commands.disabling(pass), commands.stopping_around(&all.log.passes, needed, pass)]
    };
    let functions_alone = extracted(unit.scratch, tools, subject, &|symbol| pass.runs_on(symbol), &whole)?;
    for ir in functions_alone.into_iter().chain([whole]) {
        for recipe in &recipes {
            let claim = format!("{} loses {} in {}", pass.name, subject.variable, subject.function);
            let scripts = Scripts { tools, subject, claim, recipe: recipe.clone() };
            if passes(unit.scratch, &scripts.test(&loss.check_arguments(subject), &ir, false), &ir)? {
                return Ok((scripts, ir));
            }
        }
    }
    Err(Error::new(format_args!("opt and llc do not show the loss when they run {} by itself", pass.name)))
}

/// What the middle end hands to the pass, or to the code generator.
fn module_before(unit: &TranslationUnit<'_>, tools: &Tools, fall: &Fall) -> Result<String> {
    let source = match unit.command.source_path() {
        Some(source) if unit.command.compiler() == Compiler::Llc => source,
        _ => return unit.ir(fall.before.selection.limit)?.succeeded().cloned(),
    };
    let as_text = |output: &Path| Ok(with_arguments(&tools.opt, [Path::new("-S"), &source, Path::new("-o"), output]));
    unit.scratch.run(as_text)?.succeeded()?.output_text()
}

/// A module with only the functions that have the variable's records. If `is_wanted` is true of some of their symbols,
/// it has only those. None if llvm-extract is missing or fails.
pub fn extracted(
    scratch: &ScratchFolder,
    tools: &Tools,
    subject: &Subject,
    is_wanted: &dyn Fn(&str) -> bool,
    whole: &str,
) -> Result<Option<String>> {
    let Some(program) = &tools.extract else { return Ok(None) };
    let mut functions = records::functions_holding(subject, whole)?;
    if functions.iter().any(|function| is_wanted(function)) {
        functions.retain(|function| is_wanted(function));
    }
    let names = functions.iter().map(|function| format!("--func={function}"));
    let arguments: Vec<String> = names.chain(["-S", "--keep-const-init"].map(str::to_owned)).collect();
    let run = scratch.run(|output| on_ir(program, &arguments, whole, output))?;
    Ok(run.succeeded().and_then(|run| run.output_text()).ok())
}

fn script_on(script: &str, ir: &str, output: &Path) -> Result<Command> {
    let files = [put_beside(output, "script.sh", script)?, put_beside(output, INPUT, ir)?];
    with_this_program(with_arguments(Path::new("sh"), files))
}

/// Makes a script call this very program, and the LLVM tools that we found in place of any that the environment names.
fn with_this_program(mut command: Command) -> Result<Command> {
    command.env("DBGSTATS", std::env::current_exe().map_err(Error::new)?);
    command.env_remove("OPT").env_remove("LLC").env_remove("DWARFDUMP").env_remove("OBJDUMP");
    Ok(command)
}

/// Whether the test script succeeds on this IR.
fn passes(scratch: &ScratchFolder, test: &str, ir: &str) -> Result<bool> {
    Ok(scratch.run(|output| script_on(test, ir, output))?.status.success())
}

/// Runs llvm-reduce, and returns how it ended and the smallest module so far. It writes its output after every step
/// that succeeds, so there can be a module even if it was stopped.
fn shrink(
    scratch: &ScratchFolder,
    program: &Path,
    test: &str,
    ir: &str,
    deadline: Option<Instant>,
) -> Result<(Reduction, Option<String>)> {
    let known = scratch.run(|_| Ok(with_arguments(program, ["--print-delta-passes"])))?.printed;
    let skipped = SKIPPED_REDUCTIONS.iter().filter(|name| known.contains(*name));
    let mut arguments: Vec<String> = skipped.map(|name| format!("--skip-delta-passes={name}")).collect();
    // The result lies outside the run's own folder, which an interrupt removes.
    let folder = scratch.subfolder()?;
    let result = folder.path().join(INPUT);
    let run = scratch.run_until(deadline, |output| {
        let script = put_beside(output, "test.sh", test)?;
        arguments.extend(["--test=/bin/sh".to_owned(), format!("--test-arg={}", script.display())]);
        with_this_program(on_ir(program, &arguments, ir, &result)?)
    });
    let smallest = std::fs::read_to_string(&result).ok();
    if interrupt::is_pending() {
        return Ok((Reduction::Failed("it was interrupted".into()), smallest));
    }
    let run = run?;
    let reduction = if run.status.success() {
        Reduction::Finished
    } else if deadline.is_some_and(|deadline| Instant::now() >= deadline) {
        Reduction::TimedOut
    } else {
        Reduction::Failed(format!("{}: {}", run.status, run.printed.lines().last().unwrap_or_default()))
    };
    Ok((reduction, smallest))
}

/// The IR without its comments and empty lines.
fn tidied(ir: &str) -> String {
    let lines = ir.lines().map(|line| line.split("; preds = ").next().unwrap_or(line).trim_end());
    lines.filter(|line| !line.is_empty() && !line.starts_with(';')).flat_map(|line| [line, "\n"]).collect()
}

/// Runs the recipe on this IR, and calls `read` with the folder that has its files.
pub fn in_folder_of_run<T>(
    scratch: &ScratchFolder,
    scripts: &Scripts<'_>,
    ir: &str,
    read: impl FnOnce(&Path) -> Result<T>,
) -> Result<T> {
    let run = scratch.run(|output| {
        let mut command = script_on(&scripts.bare(), ir, output)?;
        command.current_dir(output.with_file_name(""));
        Ok(command)
    });
    let run = run?.succeeded()?;
    read(&run.output.with_file_name(""))
}
