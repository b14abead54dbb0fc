//! Running the compiler in a temporary folder that is removed however the run ends.

use std::io::{self, BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use signal_hook::consts::signal;
use tempfile::TempDir;

use super::command::{CompileCommand, Product};
use crate::error::{Error, InFile, Result};

const POLL_INTERVAL: Duration = Duration::from_millis(4);
const MESSAGE_LINES: usize = 40;

pub struct Workshop<'c> {
    pub command: &'c CompileCommand,
    folder: TempDir,
    /// The signal that asked us to stop, or 0.
    signal: Arc<AtomicUsize>,
    /// Counts compiles. It draws only on a terminal.
    progress: ProgressBar,
}

/// One run of the compiler. Its files last as long as this does.
pub struct Run<T> {
    pub status: ExitStatus,
    /// What was read from its standard output and error.
    pub printed: T,
    pub output: PathBuf,
    _folder: TempDir,
}

impl<'c> Workshop<'c> {
    /// On Ctrl-C, stops the compilers, removes the folder, and ends the process as the signal would have.
    pub fn with<T>(command: &'c CompileCommand, work: impl FnOnce(&Self) -> Result<T>) -> Result<T> {
        let signal = Arc::new(AtomicUsize::new(0));
        let stop_at_once = Arc::new(false.into());
        for number in stop_signals() {
            signal_hook::flag::register_conditional_default(number, Arc::clone(&stop_at_once)).map_err(Error::new)?;
            signal_hook::flag::register_usize(number, signal.clone(), number as usize).map_err(Error::new)?;
        }
        let temporary = std::path::absolute(std::env::temp_dir()).map_err(Error::new)?;
        let folder = TempDir::with_prefix_in("dbgstats-blame-", &temporary).in_file(&temporary)?;
        let style = ProgressStyle::with_template("{spinner} {msg} (compiles: {pos}, {elapsed})").map_err(Error::new)?;
        let progress = ProgressBar::new_spinner().with_style(style).with_finish(ProgressFinish::AndClear);
        progress.enable_steady_tick(Duration::from_millis(120));

        let workshop = Self { command, folder, signal: signal.clone(), progress };
        let outcome = work(&workshop);
        workshop.progress.finish_and_clear();
        drop(workshop);
        stop_at_once.store(true, Ordering::SeqCst);
        if let number @ 1.. = signal.load(Ordering::SeqCst) {
            signal_hook::low_level::emulate_default_handler(number as i32).map_err(Error::new)?;
        }
        outcome
    }

    pub fn announce(&self, stage: impl Into<std::borrow::Cow<'static, str>>) {
        self.progress.set_message(stage);
    }

    pub fn compiles(&self) -> u64 {
        self.progress.position()
    }

    pub fn compile(&self, extra: &[String], product: Product) -> Result<Run<String>> {
        self.compile_reading(extra, product, whole_text)
    }

    /// Hands what the compiler prints to `read` as it comes.
    pub fn compile_reading<T: Send>(
        &self,
        extra: &[String],
        product: Product,
        read: impl FnOnce(&mut dyn BufRead) -> io::Result<T> + Send,
    ) -> Result<Run<T>> {
        self.compile_by(self.command, extra, product, read)
    }

    /// Makes an object with another command for the same compiler.
    pub fn compile_other(&self, command: &CompileCommand) -> Result<Run<String>> {
        self.compile_by(command, &[], Product::Object, whole_text)
    }

    fn compile_by<T: Send>(
        &self,
        command: &CompileCommand,
        extra: &[String],
        product: Product,
        read: impl FnOnce(&mut dyn BufRead) -> io::Result<T> + Send,
    ) -> Result<Run<T>> {
        let prepare = |program: &mut Command, output: &Path| {
            let quiet = command.quiet_arguments().iter().map(|&it| it.to_owned());
            let extra: Vec<String> = extra.iter().cloned().chain(quiet).collect();
            program.args(command.arguments_for(&extra, product, &output.to_string_lossy()));
        };
        self.run(prepare, read).inspect(|_| self.progress.inc(1))
    }

    /// Runs the compiler with only these arguments, and in English.
    pub fn ask(&self, arguments: &[&str]) -> Result<Run<String>> {
        self.run(|program, _| _ = program.args(arguments).env("LC_ALL", "C"), whole_text)
    }

    fn run<T: Send>(
        &self,
        prepare: impl FnOnce(&mut Command, &Path),
        read: impl FnOnce(&mut dyn BufRead) -> io::Result<T> + Send,
    ) -> Result<Run<T>> {
        self.check_signal()?;
        let folder = TempDir::new_in(&self.folder).in_file(&self.folder)?;
        let output = folder.path().join("output.o");
        let mut program = self.command.program();
        prepare(&mut program, &output);
        program.env("TMPDIR", folder.path()).env("CCACHE_DISABLE", "1");
        program.env("LLVM_DISABLE_SYMBOLIZATION", "1").env("RUSTC_ICE", "0");
        // gcc would write a dependency file where these say.
        program.env_remove("DEPENDENCIES_OUTPUT").env_remove("SUNPRO_DEPENDENCIES");
        let (mut child, pipe) = spawn(program).map_err(|cause| self.command.cannot_run(cause))?;
        std::thread::scope(|scope| {
            let reader = scope.spawn(|| read(&mut BufReader::with_capacity(1 << 16, pipe)));
            let status = self.wait(&mut child)?;
            let printed = reader.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
            Ok(Run { status, printed: printed.in_file("the compiler's messages")?, output, _folder: folder })
        })
    }

    fn wait(&self, child: &mut Child) -> Result<ExitStatus> {
        loop {
            if let Some(status) = child.try_wait().map_err(Error::new)? {
                return Ok(status);
            }
            self.check_signal().inspect_err(|_| stop(child))?;
            std::thread::sleep(POLL_INTERVAL);
        }
    }

    fn check_signal(&self) -> Result<()> {
        if self.signal.load(Ordering::Relaxed) == 0 { Ok(()) } else { Err(Error::new("interrupted")) }
    }
}

/// The signals to clean up after. One that we were started to ignore, as by `nohup`, has to stay ignored.
fn stop_signals() -> Vec<i32> {
    let mut signals = vec![signal::SIGINT, signal::SIGTERM];
    // Only Linux tells which those are without `unsafe`, so elsewhere a hang-up is left alone.
    if cfg!(target_os = "linux")
        && let Ok(status) = std::fs::read_to_string("/proc/self/status")
        && let Some(mask) = status.lines().find_map(|line| line.strip_prefix("SigIgn:"))
        && let Ok(ignored) = u128::from_str_radix(mask.trim(), 16)
    {
        #[cfg(unix)]
        signals.push(signal::SIGHUP);
        signals.retain(|number| ignored >> (number - 1) & 1 == 0);
    }
    signals
}

/// Takes the command, because it holds the pipe open for as long as it lives.
fn spawn(mut program: Command) -> io::Result<(Child, io::PipeReader)> {
    let (reader, writer) = io::pipe()?;
    program.stdout(writer.try_clone()?).stderr(writer);
    // A group of its own lets us stop the programs that a driver starts.
    #[cfg(unix)]
    std::os::unix::process::CommandExt::process_group(&mut program, 0);
    Ok((program.spawn()?, reader))
}

/// Each step fails only if the compiler has ended already.
fn stop(child: &mut Child) {
    #[cfg(unix)]
    let _ = rustix::process::kill_process_group(rustix::process::Pid::from_child(child), rustix::process::Signal::KILL);
    let _ = child.kill();
    let _ = child.wait();
}

fn whole_text(printed: &mut dyn BufRead) -> io::Result<String> {
    let mut bytes = Vec::new();
    printed.read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

impl Run<String> {
    pub fn succeeded(self) -> Result<Self> {
        if self.status.success() { Ok(self) } else { Err(compile_failure(self.status, &self.printed)) }
    }
}

pub fn compile_failure(status: ExitStatus, printed: &str) -> Error {
    let lines: Vec<&str> = printed.lines().filter(|line| !line.starts_with("BISECT: ")).take(MESSAGE_LINES).collect();
    Error::new(format_args!("the compile failed ({status}):\n{}", lines.join("\n")))
}
