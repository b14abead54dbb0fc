//! The inputs and the results of running a program under ptrace. `process` does the work.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use rustc_hash::FxHashMap;

use crate::model::Span;

/// The number of general registers on x86-64.
pub const GENERAL_REGISTERS: usize = 16;

/// What every run has in common.
#[derive(Clone, Debug)]
pub struct Launch {
    /// The program's `argv[0]`. gdb passes the file's whole path.
    pub own_name: PathBuf,
    pub arguments: Vec<OsString>,
    pub stdin: Option<PathBuf>,
    pub timeout: Duration,
}

/// The results of the system calls that give the time or random bytes. They are listed by the call's number, in the
/// order of the calls.
pub type SyscallResults = FxHashMap<u64, std::collections::VecDeque<SyscallResult>>;

#[derive(Clone, Debug)]
pub struct SyscallResult {
    pub result: u64,
    /// What the call wrote to the program's memory.
    pub bytes: Vec<u8>,
}

#[derive(Clone, Debug, Default)]
pub enum Clock {
    #[default]
    Real,
    /// The real clock, whose results are kept in the run's `syscall_results`.
    Recorded,
    /// These results are given to the program in place of the real ones, for as long as they last.
    Replayed(SyscallResults),
}

#[derive(Clone, Debug, Default)]
pub struct Conditions {
    /// Whether addresses are not randomised, as under gdb.
    pub has_fixed_layout: bool,
    pub clock: Clock,
}

/// A process at a breakpoint.
pub trait StoppedProcess {
    /// The breakpoint's address in the file.
    fn address(&self) -> u64;
    /// What to add to an address in the file to find it in the process.
    fn load_bias(&self) -> u64;
    /// The addresses that were mapped when it started, which include its own file and its stack.
    fn mapped(&self) -> &[Span];
    /// Indexed by `Register::index`.
    fn general_registers(&self) -> &[u64; GENERAL_REGISTERS];
    fn vector_register(&self, number: usize) -> Option<u128>;
    /// At most 16 bytes, as a little-endian number.
    fn read(&self, address: u64, bytes: u32) -> Option<u128>;
    /// Returns whether the memory could be written.
    fn fill(&mut self, span: Span, byte: u8) -> bool;
    fn remove_breakpoint(&mut self, address: u64);
}

/// How to get past a breakpoint that has not been removed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Resume {
    /// Take the breakpoint out, run one instruction, and put the breakpoint back.
    Step,
    /// Take the breakpoint out until the next stop, which halves the cost. This is safe only if control cannot get back
    /// to the breakpoint without passing another.
    RearmAtNextStop,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Exit {
    Status(i32),
    Signal(&'static str),
    #[default]
    TimedOut,
}

/// The length and checksum of what was written to one stream.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct OutputDigest {
    pub bytes: u64,
    pub checksum: u32,
}

#[derive(Clone, Debug, Default)]
pub struct Run {
    pub exit: Exit,
    pub stdout: OutputDigest,
    pub stderr: OutputDigest,
    pub stops: u64,
    pub load_bias: u64,
    pub mapped: Vec<Span>,
    pub has_children: bool,
    /// Whether it replaced itself by another program.
    pub has_called_exec: bool,
    /// A signal that it handled at a point which depends on how fast it ran.
    pub asynchronous_signal: Option<&'static str>,
    pub syscall_results: SyscallResults,
}

impl Run {
    pub fn has_same_output(&self, other: &Self) -> bool {
        (self.stdout, self.stderr) == (other.stdout, other.stderr)
    }
}

impl std::fmt::Display for Exit {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Status(status) => write!(out, "exited with status {status}"),
            Self::Signal(signal) => write!(out, "was killed by {signal}"),
            Self::TimedOut => write!(out, "timed out"),
        }
    }
}
