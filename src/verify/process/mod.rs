//! Running a program under ptrace. No other module traces, signals or waits for a traced process.
//!
//! Every thread and every descendant of the program is traced, and gets the breakpoints of the watched modules that it
//! loads. Each is killed when the run ends, and the kernel kills them all if dbgstats dies first.

mod address_space;
mod family;
mod signals;
mod start;
mod stopped;
mod syscalls;
mod tracer;
mod turns;

use std::io;
use std::sync::mpsc;

use nix::errno::Errno;
use nix::sys::signal::{Signal, kill};
use nix::sys::wait::{WaitPidFlag, WaitStatus, waitpid};
use nix::unistd::Pid;
use rustc_hash::FxHashSet;

use self::start::{PinnedToCpu, digest};
use self::tracer::Tracer;
use self::turns::Watchdog;
use super::run::{Exit, Job, Observer, Run};

pub const IS_SUPPORTED: bool = true;

/// Runs the program to its end, and calls `observe` at each of the breakpoints.
pub fn run(job: Job<'_>, observe: Observer<'_>) -> io::Result<Run> {
    let _processor = PinnedToCpu::enter();
    let mut child = start::spawn(job.program, job.launch, job.conditions.has_fixed_layout)?;
    let (pid, timeout) = (Pid::from_raw(child.id() as i32), job.launch.timeout);
    let (stdout, stderr) = (child.stdout.take(), child.stderr.take());
    let watchdog = &Watchdog::default();
    std::thread::scope(|scope| {
        let mut tracer = Tracer::new(pid, job, watchdog);
        let stdout = scope.spawn(|| stdout.map(digest));
        let stderr = scope.spawn(|| stderr.map(digest));
        // Nothing is ever sent. Dropping the sender tells the watchdog that the run is over.
        let (is_running, is_over) = mpsc::channel::<()>();
        let has_timed_out = scope.spawn(move || watchdog.watch(pid, timeout, &is_over));
        let exit = tracer.run_to_end(observe);
        drop(is_running);
        let has_timed_out = has_timed_out.join().unwrap_or(false);
        let run = std::mem::take(&mut tracer.run);
        // This kills any descendants, which may be holding the output streams open.
        drop(tracer);
        crate::interrupt::check()?;
        let exit = if has_timed_out { Exit::TimedOut } else { exit? };
        let [stdout, stderr] = [stdout, stderr].map(|reader| reader.join().ok().flatten().unwrap_or_default());
        Ok(Run { exit, stdout, stderr, ..run })
    })
}

/// The traced processes and threads that have not ended.
struct Tracees(FxHashSet<Pid>);

impl Tracees {
    /// Waits for this tracee, or for any.
    fn wait(&mut self, pid: Option<Pid>) -> nix::Result<WaitStatus> {
        let status = waitpid(pid, Some(WaitPidFlag::__WALL | WaitPidFlag::__WNOTHREAD))?;
        match status {
            WaitStatus::Exited(pid, _) | WaitStatus::Signaled(pid, ..) => {
                self.0.remove(&pid);
            }
            _ => self.0.extend(status.pid()),
        }
        Ok(status)
    }
}

impl Drop for Tracees {
    /// Kills every tracee. A new process that is not yet in the set is stopped at its start, so the next wait reports
    /// it and the next round kills it.
    fn drop(&mut self) {
        loop {
            for &pid in &self.0 {
                _ = kill(pid, Signal::SIGKILL);
            }
            if self.wait(None) == Err(Errno::ECHILD) {
                break;
            }
        }
    }
}

fn proc_entry(pid: Pid) -> io::Result<procfs::process::Process> {
    procfs::process::Process::new(pid.as_raw()).map_err(io::Error::other)
}
