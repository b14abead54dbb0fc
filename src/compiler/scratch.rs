//! Running compilers and other tools in a temporary folder that is removed however the run ends.

use std::io::{self, BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus};
use std::time::{Duration, Instant};

use tempfile::TempDir;
use wait_timeout::ChildExt;

use super::command::{CompileCommand, Product};
use super::confine::{WRITABLE, spawn_confined};
use super::identity::{Compiler, cannot_run};
use crate::error::{Error, InFile, Result};
use crate::interrupt;
use crate::progress::Progress;

/// How often a wait for a program looks for Ctrl-C and for its deadline.
const CHECK_INTERVAL: Duration = Duration::from_millis(50);
/// How many lines of a compiler's messages an error quotes.
const MESSAGE_LINES: usize = 40;
/// Set for every program, so that no compile is cached, and a crash is quick and leaves no file.
pub(super) const ENVIRONMENT: [(&str, &str); 3] =
    [("CCACHE_DISABLE", "1"), ("LLVM_DISABLE_SYMBOLIZATION", "1"), ("RUSTC_ICE", "0")];
/// gcc and clang would write a file of their own if one of these were set.
const OUTPUT_VARIABLES: [&str; 7] = [
    "DEPENDENCIES_OUTPUT",
    "SUNPRO_DEPENDENCIES",
    "CC_LOG_DIAGNOSTICS",
    "CC_PRINT_HEADERS",
    "CC_PRINT_INTERNAL_STAT",
    "CC_PRINT_OPTIONS",
    "CC_PRINT_PROC_STAT",
];

/// The temporary folder of one run of dbgstats. It runs each program in a subfolder, and can be shared among threads.
pub struct ScratchFolder {
    folder: TempDir,
    progress: Progress,
}

/// Where a program may write.
#[derive(Clone, Copy)]
enum Writes {
    InScratchFolder,
    Anywhere,
}

/// One run of a program. Its files last as long as this does.
pub struct Run<T> {
    pub status: ExitStatus,
    /// What was read from its standard output and error.
    pub printed: T,
    pub output: PathBuf,
    _folder: TempDir,
}

impl ScratchFolder {
    /// On Ctrl-C, stops the compilers, removes the folder, and ends the process as the signal would have.
    pub fn with<T>(work: impl FnOnce(&Self) -> Result<T>) -> Result<T> {
        let run = || {
            let temporary = std::path::absolute(std::env::temp_dir()).map_err(Error::new)?;
            let folder = TempDir::with_prefix_in("dbgstats-", &temporary).in_file(&temporary)?;
            let scratch = Self { folder, progress: Progress::start("compiles")? };
            let outcome = work(&scratch);
            scratch.progress.finish();
            outcome
        };
        interrupt::deferred(run).map_err(Error::new)?
    }

    /// Says what is being done, for the progress line.
    pub fn announce(&self, stage: impl AsRef<str>) {
        self.progress.announce(stage.as_ref());
    }

    pub fn compiles(&self) -> u64 {
        self.progress.count()
    }

    /// An empty folder that is removed when it is dropped, or on an interrupt.
    pub fn subfolder(&self) -> Result<TempDir> {
        TempDir::new_in(&self.folder).in_file(&self.folder)
    }

    /// Runs the command with these arguments added. A compile that fails is no error: see [`Run::succeeded`].
    pub fn compile(&self, command: &CompileCommand, extra: &[String], product: Product) -> Result<Run<String>> {
        self.compile_reading(command, extra, product, whole_text)
    }

    /// Hands what the compiler prints to `read` as it comes.
    pub fn compile_reading<T: Send>(
        &self,
        command: &CompileCommand,
        extra: &[String],
        product: Product,
        read: impl FnOnce(&mut dyn BufRead) -> io::Result<T> + Send,
    ) -> Result<Run<T>> {
        let run =
            self.run_in_turn(|output| command.commands(extra, product, output), read, None, Writes::InScratchFolder)?;
        self.progress.count_one();
        Ok(run)
    }

    /// The IR that clang or rustc hands to LLVM, before any pass.
    pub fn front_end_ir(&self, command: &CompileCommand) -> Result<String> {
        if !matches!(command.compiler(), Compiler::Clang | Compiler::Rustc) {
            let cause =
                format_args!("only clang and rustc make LLVM IR from source, and this is {}", command.version());
            return Err(Error::new(cause));
        }
        self.compile(command, &[], Product::FrontEndIr)?.succeeded()?.output_text()
    }

    /// Runs any program. `prepare` is given the path for its output, in an empty folder where it can put inputs too.
    pub fn run(&self, prepare: impl FnOnce(&Path) -> Result<Command>) -> Result<Run<String>> {
        self.run_until(None, prepare)
    }

    /// As [`Self::run`], but at the deadline the program is killed, with all that it has started, which shows in its
    /// status.
    pub fn run_until(
        &self,
        deadline: Option<Instant>,
        prepare: impl FnOnce(&Path) -> Result<Command>,
    ) -> Result<Run<String>> {
        self.run_in_turn(|output| Ok(vec![prepare(output)?]), whole_text, deadline, Writes::InScratchFolder)
    }

    /// Runs a program that has to write outside the temporary folder, as Cargo does.
    pub(super) fn run_unconfined(&self, program: Command) -> Result<Run<String>> {
        self.run_in_turn(|_| Ok(vec![program]), whole_text, None, Writes::Anywhere)
    }

    /// Runs the programs one after another, and stops at the first that fails. `read` gets all that they print.
    fn run_in_turn<T: Send>(
        &self,
        prepare: impl FnOnce(&Path) -> Result<Vec<Command>>,
        read: impl FnOnce(&mut dyn BufRead) -> io::Result<T> + Send,
        deadline: Option<Instant>,
        writes: Writes,
    ) -> Result<Run<T>> {
        interrupt::check().map_err(Error::new)?;
        let folder = self.subfolder()?;
        let output = folder.path().join("output.o");
        let programs = prepare(&output)?;
        let (pipe, writer) = io::pipe().map_err(Error::new)?;
        std::thread::scope(|scope| {
            let reader = scope.spawn(|| read(&mut BufReader::with_capacity(1 << 16, pipe)));
            // The reader finishes only when the last writer is dropped. Moving it here drops it on an early return too.
            let writer = writer;
            let mut status = ExitStatus::default();
            for program in programs {
                if status.success() {
                    let mut child = self.spawn(program, folder.path(), &writer, writes)?;
                    status = self.wait(&mut child, deadline)?;
                }
            }
            drop(writer);
            let printed = reader.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
            Ok(Run { status, printed: printed.in_file("the compiler's messages")?, output, _folder: folder })
        })
    }

    /// Consumes the command, because it holds the pipe open for as long as it lives.
    fn spawn(&self, mut program: Command, folder: &Path, pipe: &io::PipeWriter, writes: Writes) -> Result<Child> {
        program.env("TMPDIR", folder).envs(ENVIRONMENT);
        for variable in OUTPUT_VARIABLES {
            program.env_remove(variable);
        }
        let writer = || pipe.try_clone().map_err(Error::new);
        program.stdin(std::process::Stdio::null()).stdout(writer()?).stderr(writer()?);
        // A process group of its own lets us stop the programs that a driver starts.
        #[cfg(unix)]
        std::os::unix::process::CommandExt::process_group(&mut program, 0);
        let child = match writes {
            Writes::InScratchFolder => spawn_confined(&mut program, self.folder.path()),
            Writes::Anywhere => program.spawn(),
        };
        child.map_err(|cause| cannot_run(&program, cause))
    }

    fn wait(&self, child: &mut Child, deadline: Option<Instant>) -> Result<ExitStatus> {
        loop {
            if let Some(status) = child.wait_timeout(CHECK_INTERVAL).map_err(Error::new)? {
                return Ok(status);
            }
            if let Err(cause) = interrupt::check() {
                stop(child);
                return Err(Error::new(cause));
            }
            if deadline.is_some_and(|deadline| Instant::now() >= deadline) {
                stop(child);
            }
            self.progress.tick();
        }
    }
}

/// Writes a file into the temporary folder that holds `output`.
pub fn put_beside(output: &Path, name: &str, text: &str) -> Result<PathBuf> {
    let path = output.with_file_name(name);
    std::fs::write(&path, text).in_file(&path)?;
    Ok(path)
}

/// The command that gives a tool this IR, and has it write to `output`.
pub fn on_ir(tool: &Path, arguments: &[String], ir: &str, output: &Path) -> Result<Command> {
    let mut command = Command::new(tool);
    command.args(arguments).arg(put_beside(output, "input.ll", ir)?).arg("-o").arg(output);
    Ok(command)
}

/// Kills the program and all that it has started. Errors are ignored, since they mean that it has already ended.
fn stop(child: &mut Child) {
    #[cfg(unix)]
    let _ = nix::sys::signal::killpg(nix::unistd::Pid::from_raw(child.id().cast_signed()), nix::sys::signal::SIGKILL);
    let _ = child.kill();
    let _ = child.wait();
}

fn whole_text(printed: &mut dyn BufRead) -> io::Result<String> {
    let mut bytes = Vec::new();
    printed.read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

impl<T> Run<T> {
    pub fn output_text(&self) -> Result<String> {
        let bytes = std::fs::read(&self.output).in_file("the compiler's output")?;
        Ok(String::from_utf8_lossy(&bytes).into_owned())
    }
}

impl Run<String> {
    pub fn succeeded(self) -> Result<Self> {
        if self.status.success() { Ok(self) } else { Err(compile_failure(self.status, &self.printed)) }
    }
}

pub fn compile_failure(status: ExitStatus, printed: &str) -> Error {
    let lines: Vec<&str> = printed.lines().filter(|line| !line.starts_with("BISECT: ")).take(MESSAGE_LINES).collect();
    let mut message = format!("the compile failed ({status}):\n{}", lines.join("\n"));
    if printed.contains("Permission denied") {
        message += &format!(
            "\nThe compiler may write only in a temporary folder. Leave out the option that names another file, or \
             list that file's folder in {WRITABLE}."
        );
    }
    Error::new(message)
}
