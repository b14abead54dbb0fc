//! `blame --reduce`, and the hidden command that its test script calls.

use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::blame::reduce::{self, Evidence, Loss, Reduction, Reproducer, Tools};
use crate::blame::{Blame, TranslationUnit, VariableQuery};
use crate::cli::output_folder::OutputFolder;
use crate::cli::{Outcome, files};
use crate::compiler::CompileCommand;
use crate::error::{Error, InFile, Result};
use crate::interrupt;
use crate::report::{Format, RowLimit, Screen};
use crate::view::blame::{BugReport, Saved};

const SHOW: &str = "show.sh";
const TEST: &str = "test.sh";
const REPORT: &str = "report.md";

#[derive(clap::Args)]
pub struct ReduceArgs {
    /// Write a reproducer to DIR: IR reduced by llvm-reduce, a script that shows the loss, and a bug report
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
        let reproducer = match reduce::reproduce(unit, blame, Duration::from_secs(self.timeout)) {
            Ok(reproducer) => reproducer,
            Err(cause) => return Ok(Err(cause)),
        };
        interrupt::finish(|| write_files(&folder, blame, &reproducer))?;
        if interrupt::is_pending() {
            let file = folder.join(reproducer.reduction.file_name());
            files::warn(format_args!("interrupted; the smallest module so far is {}", file.display()));
        }
        Ok(Ok(Saved { folder, reproducer }))
    }
}

fn output_folder(path: &Path) -> OutputFolder<'_> {
    OutputFolder { path, option: "--reduce" }
}

fn check_files(folder: &Path, inputs: &[PathBuf]) -> Result<()> {
    for name in [Reduction::Finished.file_name(), Reduction::NotTried.file_name(), SHOW, TEST, REPORT] {
        let clash = |_| Error::in_file(folder.join(name), "is also an input; choose another folder for --reduce");
        files::refuse_overwrite(&folder.join(name), inputs).map_err(clash)?;
        output_folder(folder).check(name)?;
    }
    Ok(())
}

fn write_files(path: &Path, blame: &Blame, reproducer: &Reproducer) -> Result<()> {
    let folder = output_folder(path);
    folder.save(reproducer.reduction.file_name(), reproducer.ir.as_bytes())?;
    for (name, script) in [(SHOW, &reproducer.show_script), (TEST, &reproducer.test_script)] {
        folder.save(name, script.as_bytes())?;
        #[cfg(unix)]
        std::fs::set_permissions(path.join(name), std::os::unix::fs::PermissionsExt::from_mode(0o755))
            .in_file(path.join(name))?;
    }
    let mut report = Vec::new();
    Format::Markdown
        .write(&BugReport { blame, reproducer }, RowLimit::Unset, Screen::default(), &mut report)
        .in_file(path.join(REPORT))?;
    folder.save(REPORT, &report)
}

/// The folder for one variable's reproducer, such as `3-count` for the third worst variable.
pub fn subfolder(folder: &Path, rank: usize, blame: &Blame) -> PathBuf {
    let name: String = blame.subject.variable.chars().filter(|&c| c.is_alphanumeric() || c == '_').take(40).collect();
    folder.join(format!("{rank}-{name}"))
}

/// Exit with 0 if a variable is lost between before.o and after.o, and with 1 if not. A reproducer's test.sh runs this
#[derive(clap::Args)]
pub struct IsLostArgs {
    #[arg(long)]
    function: String,
    #[arg(long)]
    variable: String,
    #[arg(long)]
    line: Option<u32>,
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
        let wanted = VariableQuery { function: self.function, variable: self.variable, line: self.line, ordinal: None };
        let loss = Loss { lines: self.at, points: self.points, keeps_scope: self.keeps_scope, kills: self.kills };
        let is_lost = loss.is_shown_by(&Evidence::in_folder(Path::new("."), &wanted)?);
        Ok(if is_lost { Outcome::Passed } else { Outcome::Failed })
    }
}
