//! What it takes to run a program under watch, and what comes of it. `process` does the work.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use rustc_hash::FxHashMap;

use crate::model::Span;

/// The general registers by their DWARF numbers.
pub type Registers = [u64; 16];
pub const STACK_POINTER: usize = 7;

/// What every run has in common.
#[derive(Clone, Debug)]
pub struct Launch {
    /// The program's name for itself. gdb gives it the file's whole path.
    pub own_name: PathBuf,
    pub arguments: Vec<OsString>,
    pub stdin: Option<PathBuf>,
    pub timeout: Duration,
}

/// What the kernel answered when it was asked for the time or for random bytes, by system call and in order.
pub type Answers = FxHashMap<u64, std::collections::VecDeque<Answer>>;

#[derive(Clone, Debug)]
pub struct Answer {
    pub result: u64,
    pub bytes: Vec<u8>,
}

#[derive(Clone, Debug, Default)]
pub enum Clock {
    #[default]
    Real,
    /// Real, and kept in the run's `answers`.
    Recorded,
    /// These answers are given again, for as long as they last.
    Replayed(Answers),
}

#[derive(Clone, Debug, Default)]
pub struct Conditions {
    /// Whether addresses are not randomised, as under gdb.
    pub has_fixed_layout: bool,
    pub clock: Clock,
}

/// A process at a breakpoint.
pub trait Stopped {
    /// The breakpoint's address in the file.
    fn address(&self) -> u64;
    /// What to add to an address in the file to find it in the process.
    fn bias(&self) -> u64;
    /// What was mapped when it started: its own file and its stack.
    fn mapped(&self) -> &[Span];
    fn registers(&self) -> &Registers;
    fn vector_register(&self, number: usize) -> Option<u128>;
    /// At most 16 bytes, as a little-endian number.
    fn read(&self, address: u64, bytes: u32) -> Option<u128>;
    fn fill(&mut self, span: Span, byte: u8) -> bool;
    fn remove_breakpoint(&mut self, address: u64);
}

/// How to get past a breakpoint that has not been removed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Resume {
    /// Run one instruction, and put it back.
    Step,
    /// Put it back at the next stop, which halves the cost. Control must not return to it without another stop.
    Pass,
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
pub struct Written {
    pub bytes: u64,
    pub checksum: u32,
}

#[derive(Clone, Debug, Default)]
pub struct Run {
    pub exit: Exit,
    pub stdout: Written,
    pub stderr: Written,
    pub stops: u64,
    pub bias: u64,
    pub mapped: Vec<Span>,
    pub has_children: bool,
    /// Whether it replaced itself by another program.
    pub has_moved_on: bool,
    /// A signal that it handled at a point which depends on its speed.
    pub untimely_signal: Option<&'static str>,
    pub answers: Answers,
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
