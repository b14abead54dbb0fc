//! `blame --reduce`, and the two hidden commands that a reproducer's test script calls.

use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::blame::reduce::{self, Evidence, Loss, Reduction, Reproducer, Tools};
use crate::blame::wrong::reproduce::{Fault, reproduce as reproduce_wrong_value};
use crate::blame::wrong::{Bug, Project};
use crate::blame::{Blame, TranslationUnit, VariableQuery};
use crate::cli::output_folder::OutputFolder;
use crate::cli::{Outcome, files};
use crate::compiler::CompileCommand;
use crate::error::{Error, InFile, Result};
use crate::interrupt;
use crate::model::Cause;
use crate::report::{Document, as_markdown};
use crate::verify::Rerun;
use crate::view::blame::{Saved, bug_report_on_loss, bug_report_on_wrong_value};

const SHOW: &str = "show.sh";
const TEST: &str = "test.sh";
const REPORT: &str = "report.md";

#[derive(clap::Args)]
pub struct ReduceArgs {
    /// Write a reproducer to DIR: IR reduced by llvm-reduce, a script that shows the fault, and a bug report
    #[arg(id = "reduce", long = "reduce", value_name = "DIR")]
    pub folder: Option<PathBuf>,

    /// Stop reducing each reproducer after this long, and keep the smallest so far
    #[arg(long, value_name = "SECONDS", default_value_t = 600, requires = "reduce")]
    timeout: u64,
}

impl ReduceArgs {
    /// Fails if a reproducer could not be made or saved. It is called before the search, which would then be wasted.
    pub fn check(&self, command: &CompileCommand, inputs: &[PathBuf], is_for_many: bool) -> Result<()> {
        let Some(folder) = &self.folder else { return Ok(()) };
        // This fails if there is no opt or llc.
        Tools::beside(command)?;
        let names = output_folder(folder).names()?;
        if !is_for_many {
            return check_files(folder, inputs);
        }
        // Which variables get a folder is not known yet, so every folder with such a name is checked.
        let is_numbered = |name: &&String| name.split_once('-').is_some_and(|(rank, _)| rank.parse::<u16>().is_ok());
        names.iter().filter(is_numbered).try_for_each(|name| check_files(&folder.join(name), inputs))
    }

    /// The inner error says why there is no reproducer, which is an answer. The outer one is a failure to write.
    pub fn save(&self, unit: &TranslationUnit<'_>, blame: &Blame, folder: PathBuf) -> Result<Result<Saved>> {
        match reduce::reproduce(unit, blame, Duration::from_secs(self.timeout)) {
            Ok((reproducer, evidence)) => {
                save(folder, &reproducer, &bug_report_on_loss(blame, &reproducer, &evidence)).map(Ok)
            }
            Err(cause) => Ok(Err(cause)),
        }
    }

    /// As [`Self::save`], for the bug that comes at this rank among a program's wrong values.
    pub fn save_bug(
        &self,
        project: &Project<'_>,
        rerun: &Rerun,
        bug: &Bug,
        folder: &Path,
        rank: usize,
    ) -> Result<Result<Saved>> {
        match reproduce_wrong_value(project, rerun, bug, Duration::from_secs(self.timeout)) {
            Ok(made) => {
                let report = bug_report_on_wrong_value(bug, &made, project.units[0].command.version());
                let own_folder = subfolder(folder, rank, &bug.cases[made.case].finding.variable);
                save(own_folder, &made.reproducer, &report).map(Ok)
            }
            Err(cause) => Ok(Err(cause)),
        }
    }
}

fn save(folder: PathBuf, reproducer: &Reproducer, report: &Document) -> Result<Saved> {
    interrupt::finish(|| write_files(&folder, reproducer, report))?;
    if interrupt::is_pending() {
        let file = folder.join(reproducer.reduced.reduction.file_name());
        files::warn(format_args!("interrupted; the smallest module so far is {}", file.display()));
    }
    Ok(Saved { folder, reduced: reproducer.reduced.clone() })
}

fn output_folder(path: &Path) -> OutputFolder<'_> {
    OutputFolder { path, option: "--reduce" }
}

/// Fails if any file of a reproducer would replace an input, or a file of the user's.
fn check_files(folder: &Path, inputs: &[PathBuf]) -> Result<()> {
    for name in [Reduction::Finished.file_name(), Reduction::NotTried.file_name(), SHOW, TEST, REPORT] {
        let clash = |_| Error::in_file(folder.join(name), "is also an input; choose another folder for --reduce");
        files::refuse_overwrite(&folder.join(name), inputs).map_err(clash)?;
        output_folder(folder).check(name)?;
    }
    Ok(())
}

fn write_files(path: &Path, reproducer: &Reproducer, report: &Document) -> Result<()> {
    let (folder, reduced) = (output_folder(path), &reproducer.reduced);
    folder.save(reduced.reduction.file_name(), reduced.ir.as_bytes())?;
    for (name, script) in [(SHOW, Some(&reproducer.show_script)), (TEST, reduced.test_script.as_ref())] {
        let Some(script) = script else { continue };
        folder.save(name, script.as_bytes())?;
        #[cfg(unix)]
        std::fs::set_permissions(path.join(name), std::os::unix::fs::PermissionsExt::from_mode(0o755))
            .in_file(path.join(name))?;
    }
    folder.save(REPORT, as_markdown(report).as_bytes())
}

/// The folder for one variable's reproducer, such as `3-count` for the third worst variable.
pub fn subfolder(folder: &Path, rank: usize, variable: &str) -> PathBuf {
    let name: String = variable.chars().filter(|&c| c.is_alphanumeric() || c == '_').take(40).collect();
    folder.join(format!("{rank}-{name}"))
}

#[derive(clap::Args)]
struct VariableArgs {
    #[arg(long)]
    function: String,
    #[arg(long)]
    variable: String,
    #[arg(long)]
    line: Option<u32>,
}

impl VariableArgs {
    fn query(self) -> VariableQuery {
        VariableQuery { function: self.function, variable: self.variable, line: self.line, ordinal: None }
    }
}

/// Exit with 0 if a variable is wrong in after.ll or after.o, and with 1 if not. A reproducer's test.sh runs this
#[derive(clap::Args)]
pub struct IsWrongArgs {
    #[command(flatten)]
    variable: VariableArgs,
    /// The audit has to find this in after.o. Without it, after.ll is checked against reduced.ll
    #[arg(long, value_parser = |name: &str| Cause::named(name).ok_or("the audit has no such cause"))]
    cause: Option<Cause>,
}

impl IsWrongArgs {
    pub fn run(self) -> Result<Outcome> {
        let fault = self.cause.map_or(Fault::Record, Fault::Audit);
        let proof = fault.proof_in(Path::new("."), &self.variable.query())?;
        Ok(if proof.is_some() { Outcome::Passed } else { Outcome::Failed })
    }
}

/// Exit with 0 if a variable is lost between before.o and after.o, and with 1 if not. A reproducer's test.sh runs this
#[derive(clap::Args)]
pub struct IsLostArgs {
    #[command(flatten)]
    variable: VariableArgs,
    /// It has to be lost at one of these lines
    #[arg(long, value_delimiter = ',')]
    at: Vec<u32>,
    /// Its coverage has to fall by this much
    #[arg(long)]
    points: u8,
    /// It has to keep a scope with code
    #[arg(long)]
    keeps_scope: bool,
    /// Whether the pass has to kill a debug record, or must not
    #[arg(long)]
    kills: Option<bool>,
}

impl IsLostArgs {
    pub fn run(self) -> Result<Outcome> {
        let wanted = self.variable.query();
        let loss = Loss { lines: self.at, points: self.points, keeps_scope: self.keeps_scope, kills: self.kills };
        let is_lost = loss.is_shown_by(&Evidence::in_folder(Path::new("."), &wanted)?);
        Ok(if is_lost { Outcome::Passed } else { Outcome::Failed })
    }
}
