//! Running a program under ptrace. No other part of dbgstats traces, signals or waits for a traced process.
//!
//! Every thread and every descendant of the program is traced, and gets the breakpoints of the executables and shared
//! libraries that it loads. Each is killed when the run ends, and the kernel kills them all if dbgstats dies first.

mod address_space;
mod family;
mod injection;
mod signals;
mod start;
mod stopped;
mod syscalls;
mod tracer;
mod turns;

use std::collections::VecDeque;
use std::io;
use std::sync::mpsc;

use nix::libc;
use nix::sys::signal::{Signal, kill};
use nix::sys::wait::WaitStatus;
use nix::unistd::Pid;
use rustc_hash::FxHashSet;
use rustix::process::WaitOptions;

use self::start::{PinnedToCpu, digest};
use self::tracer::Tracer;
use self::turns::Watchdog;
use super::run::{Exit, Job, Observer, Run};

pub const IS_SUPPORTED: bool = true;

/// Runs the program to its end, and calls `observe` at each of the breakpoints.
pub fn run(job: Job<'_>, observe: Observer<'_>) -> io::Result<Run> {
    let _pinned = PinnedToCpu::enter();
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

/// What a wait reports. nix's own type cannot hold a real-time signal.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Status {
    Standard(WaitStatus),
    StoppedByRealTimeSignal(i32),
    KilledByRealTimeSignal(i32),
}

impl Status {
    /// None if the tracee has only stopped.
    fn exit(self) -> Option<Exit> {
        match self {
            Self::Standard(WaitStatus::Exited(_, status)) => Some(Exit::Status(status)),
            Self::Standard(WaitStatus::Signaled(_, signal, _)) => Some(Exit::Signal(signal.as_str())),
            Self::KilledByRealTimeSignal(signal) => Some(Exit::Signal(signals::name_of(signal))),
            _ => None,
        }
    }
}

/// The traced processes and threads that have not ended.
struct Tracees {
    alive: FxHashSet<Pid>,
    /// What `wait_for_stop` has met and left for `wait_for_any` to report, oldest first.
    unreported: VecDeque<(Pid, Status)>,
}

impl Tracees {
    fn new(program: Pid) -> Self {
        Self { alive: FxHashSet::from_iter([program]), unreported: VecDeque::new() }
    }

    fn wait_for_any(&mut self) -> io::Result<(Pid, Status)> {
        match self.unreported.pop_front() {
            Some(reported) => Ok(reported),
            None => self.wait(),
        }
    }

    /// Waits for this tracee to stop. It is an error if it ends instead. We cannot wait for it alone, because Linux
    /// does not report the end of a process's first thread until it has reported the ends of all the others.
    fn wait_for_stop(&mut self, pid: Pid) -> io::Result<Status> {
        loop {
            if let Some(position) = self.unreported.iter().position(|&(other, _)| other == pid) {
                let (_, status) = self.unreported[position];
                if status.exit().is_some() {
                    return Err(io::Error::other("ended before it could be traced"));
                }
                self.unreported.remove(position);
                return Ok(status);
            }
            let reported = self.wait()?;
            self.unreported.push_back(reported);
        }
    }

    /// This uses rustix, because nix's `waitpid` loses the pid and the status when the signal is a real-time one.
    fn wait(&mut self) -> io::Result<(Pid, Status)> {
        let options = WaitOptions::from_bits_retain((libc::__WALL | libc::__WNOTHREAD).cast_unsigned());
        let (pid, raw) = rustix::process::wait(options)?.ok_or(io::ErrorKind::WouldBlock)?;
        let (pid, raw) = (Pid::from_raw(pid.as_raw_pid()), raw.as_raw());
        let status = match WaitStatus::from_raw(pid, raw) {
            Ok(status) => Status::Standard(status),
            Err(_) if libc::WIFSTOPPED(raw) => Status::StoppedByRealTimeSignal(libc::WSTOPSIG(raw)),
            Err(_) => Status::KilledByRealTimeSignal(libc::WTERMSIG(raw)),
        };
        if status.exit().is_some() {
            self.alive.remove(&pid);
        } else {
            self.alive.insert(pid);
        }
        Ok((pid, status))
    }
}

impl Drop for Tracees {
    /// Kills every tracee. A new process that is not yet in the set is stopped at its start, so the next wait reports
    /// it and the next round kills it.
    fn drop(&mut self) {
        loop {
            for &pid in &self.alive {
                _ = kill(pid, Signal::SIGKILL);
            }
            if self.wait().is_err_and(|cause| cause.raw_os_error() == Some(libc::ECHILD)) {
                break;
            }
        }
    }
}

fn proc_entry(pid: Pid) -> io::Result<procfs::process::Process> {
    procfs::process::Process::new(pid.as_raw()).map_err(io::Error::other)
}
