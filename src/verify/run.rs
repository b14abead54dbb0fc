//! The inputs and the results of running a program under ptrace. `process` does the work.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::Duration;

use rustc_hash::FxHashMap;

use super::code_file::{CodeFile, CodeFiles};
use crate::model::Span;

/// The number of general registers on x86-64.
pub const GENERAL_REGISTERS: usize = 16;

/// An index into the watched modules. A *module* is an executable or a shared library, and it is *watched* if we put
/// breakpoints in it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ModuleId(pub usize);

impl ModuleId {
    pub const PROGRAM: Self = Self(0);

    pub fn at(self, offset: u64) -> Address {
        Address { module: self, offset }
    }
}

/// A place in a module's code, which is the same wherever the module is loaded.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Address {
    pub module: ModuleId,
    /// The address that the module's file states.
    pub offset: u64,
}

/// An index into a run's threads, which are in the order of their creation. `exec` counts as creating one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ThreadId(pub u32);

/// An index into a run's address spaces. Threads share one, as a child of `vfork` does with its parent.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct SpaceId(pub usize);

/// One input: what every run on it has in common.
#[derive(Clone, Debug, Default)]
pub struct Launch {
    /// The program's `argv[0]`. It is the build's whole path, as it would be under gdb.
    pub argv0: PathBuf,
    pub arguments: Vec<OsString>,
    pub stdin: Option<PathBuf>,
    pub timeout: Duration,
    /// Where it runs, if not here.
    pub folder: Option<PathBuf>,
    /// What is set besides our own environment.
    pub environment: Vec<(&'static str, String)>,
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

/// How threads take turns.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Schedule {
    /// Threads start in the order of their creation, and have long turns.
    #[default]
    OldestFirst,
    /// The newest thread starts first, and turns are short, which brings out races.
    NewestFirst,
}

/// What may differ between two runs on the same input.
#[derive(Clone, Debug, Default)]
pub struct Conditions {
    /// Whether to ask that addresses are not randomised, as gdb does.
    pub has_fixed_layout: bool,
    pub clock: Clock,
    pub schedule: Schedule,
    /// What the program finds in `/proc/self/exe`, in place of its own path.
    pub own_path: Option<PathBuf>,
}

/// All that is needed for one run.
pub struct Job<'a> {
    pub program: &'a Path,
    /// The real path of each watched module.
    pub modules: Vec<&'a Path>,
    pub files: &'a CodeFiles,
    pub launch: &'a Launch,
    pub conditions: Conditions,
    /// Where to stop, sorted by address.
    pub breakpoints: &'a [Address],
}

/// A file's code in a process.
#[derive(Clone)]
pub struct Mapping {
    pub span: Span,
    /// What to add to an address in the file to find it in the process.
    pub load_bias: u64,
    pub file: Rc<CodeFile>,
    /// None if the file is not watched.
    pub module: Option<ModuleId>,
}

/// An address space that started as a copy of another.
#[derive(Clone, Copy)]
pub struct Fork {
    pub parent: SpaceId,
    pub child: SpaceId,
}

/// A thread at a breakpoint. No other thread of its address space is running the program's code.
pub trait StoppedProcess {
    fn address(&self) -> Address;
    /// The load bias of the breakpoint's module.
    fn load_bias(&self) -> u64;
    fn thread(&self) -> ThreadId;
    fn space(&self) -> SpaceId;
    /// What has happened in the run so far.
    fn run(&self) -> &Run;
    /// Every fork so far, in order.
    fn forks(&self) -> &[Fork];
    /// `address` is one in the process, not in a file.
    fn mapping_at(&self, address: u64) -> Option<&Mapping>;
    /// Indexed by `Register::index`.
    fn general_registers(&self) -> &[u64; GENERAL_REGISTERS];
    fn vector_register(&self, number: usize) -> Option<u128>;
    /// At most 16 bytes, as a little-endian number.
    fn read(&self, address: u64, bytes: u32) -> Option<u128>;
    /// Returns whether the memory could be written.
    fn fill(&mut self, span: Span, byte: u8) -> bool;
    /// Removes the breakpoint from every process.
    fn remove_breakpoint(&mut self, address: Address);
}

/// What is called at each breakpoint.
pub type Observer<'a> = &'a mut dyn FnMut(&mut dyn StoppedProcess) -> Resume;

/// How to go on from a breakpoint.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Resume {
    /// Take the breakpoint out, run one instruction, and put the breakpoint back.
    Step,
    /// Take the breakpoint out until the thread's next stop, which halves the cost. This is safe only if control cannot
    /// get back to the breakpoint without passing another.
    RearmAtNextStop,
    /// Kill the program, as if it had timed out.
    EndRun,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Exit {
    Status(i32),
    Signal(&'static str),
    #[default]
    TimedOut,
}

/// The length and checksums of what was written to one stream.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct OutputDigest {
    pub bytes: u64,
    pub checksum: u32,
    /// A checksum that does not depend on the order of the lines.
    pub of_lines: u64,
    /// As `of_lines`, but with the digits left out of each line.
    pub of_lines_without_digits: u64,
}

/// One fork or exec on the way from the program's start to one of its processes. gdb has to follow the same ones.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ProcessStep {
    /// Into the child of the process's Nth fork, counting from 1.
    Fork(u32),
    Vfork(u32),
    Exec,
}

#[derive(Clone, Debug, Default)]
pub struct ThreadRecord {
    /// The forks and execs that led to its process. Empty in the program's first process.
    pub ancestry: Vec<ProcessStep>,
    /// Counting from 1, as gdb does.
    pub number_in_process: u32,
    /// How many system calls it has begun that read, write or wait. Both builds make the same ones, so this measures
    /// how far a thread has got.
    pub io_calls: u32,
    /// Whether it came to its end by itself.
    pub has_finished: bool,
}

/// What happened in one run of a program.
#[derive(Clone, Debug, Default)]
pub struct Run {
    pub exit: Exit,
    pub stdout: OutputDigest,
    pub stderr: OutputDigest,
    pub stops: u64,
    /// Whether address randomisation was off. It stays on if that was not asked for, or if the system refused it.
    pub has_fixed_layout: bool,
    /// The load bias of the program's own file.
    pub load_bias: u64,
    /// Every address that was mapped at some moment when a module was loaded. That includes all the loaded files, and
    /// the stack of the first thread.
    pub mapped: Vec<Span>,
    /// The parts of `mapped` that hold a watched module's code or static data.
    pub statics: Vec<Span>,
    /// The real path of each file whose code any process has mapped.
    pub files: BTreeSet<PathBuf>,
    /// Those of the files that were run as programs.
    pub programs: BTreeSet<PathBuf>,
    pub threads: Vec<ThreadRecord>,
    /// Whether it has asked for the time. This is known only if the run's `Clock` is not `Real`.
    pub has_read_clock: bool,
    /// A signal that it handled at a point which depends on how fast it ran.
    pub asynchronous_signal: Option<&'static str>,
    pub syscall_results: SyscallResults,
}

impl Run {
    pub fn thread(&self, id: ThreadId) -> Option<&ThreadRecord> {
        self.threads.get(id.0 as usize)
    }

    pub fn has_threads(&self) -> bool {
        self.threads.iter().any(|thread| thread.number_in_process > 1)
    }

    /// Whether it had more than one thread or process.
    pub fn is_concurrent(&self) -> bool {
        self.threads.len() > 1
    }

    /// Whether it crashed or timed out. A call to `abort` is deliberate.
    pub fn is_cut_short(&self) -> bool {
        !matches!(self.exit, Exit::Status(_) | Exit::Signal("SIGABRT"))
    }

    /// Threads may print their lines in any order, so with threads the order is ignored. Their clock is not replayed
    /// either. If they have read it, any number that they print may be a timing, so digits are ignored too.
    pub fn has_same_output(&self, other: &Self) -> bool {
        let has_read_clock = self.has_read_clock || other.has_read_clock;
        let is_same = |one: OutputDigest, another: OutputDigest| {
            if !self.is_concurrent() {
                one == another
            } else if has_read_clock {
                one.of_lines_without_digits == another.of_lines_without_digits
            } else {
                one.of_lines == another.of_lines
            }
        };
        is_same(self.stdout, other.stdout) && is_same(self.stderr, other.stderr)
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
