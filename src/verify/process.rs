//! Running a program under ptrace. No other file traces, signals or waits for a traced process.
//!
//! Only the program itself is watched, but all of its descendants are traced too, so that none can outlive the run.
//! Each is killed when the run ends, and the kernel kills them all if dbgstats dies first.

use std::cell::{OnceCell, RefCell};
use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::FileExt;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use nix::errno::Errno;
use nix::libc::{self, user_regs_struct};
use nix::sched::{CpuSet, sched_getaffinity, sched_getcpu, sched_setaffinity};
use nix::sys::personality::{self, Persona};
use nix::sys::ptrace::{self, Event, Options, regset};
use nix::sys::signal::{Signal, kill};
use nix::sys::wait::{WaitPidFlag, WaitStatus, waitpid};
use nix::unistd::Pid;
use rustc_hash::{FxHashMap, FxHashSet};

use super::run::{
    Clock, Conditions, Exit, GENERAL_REGISTERS, Launch, OutputDigest, Resume, Run, StoppedProcess, SyscallResult,
};
use crate::model::Span;

const THIS_THREAD: Pid = Pid::from_raw(0);
const TRAP: u8 = 0xcc;
const PAGE: u64 = 4096;
/// Memory is read in blocks of this size, which divides a page.
const BLOCK: usize = 1024;
/// After this many stops at system calls, the clock is no longer recorded or replayed.
const MAX_SYSCALL_STOPS: u32 = 1 << 17;
const WATCHDOG_PERIOD: Duration = Duration::from_millis(50);

pub const IS_SUPPORTED: bool = true;

/// Runs the program to its end, and calls `observe` at each of the breakpoints, which must be sorted. `entry` is the
/// entry point that the program's file states.
pub fn run(
    program: &Path,
    entry: u64,
    launch: &Launch,
    conditions: Conditions,
    breakpoints: &[u64],
    observe: &mut dyn FnMut(&mut dyn StoppedProcess) -> Resume,
) -> io::Result<Run> {
    let _processor = PinnedToCpu::enter();
    let mut child = spawn(program, launch, conditions.has_fixed_layout)?;
    let pid = Pid::from_raw(child.id() as i32);
    let (stdout, stderr) = (child.stdout.take(), child.stderr.take());
    std::thread::scope(|scope| {
        let mut tracees = Tracees(FxHashSet::from_iter([pid]));
        let stdout = scope.spawn(|| stdout.map(digest));
        let stderr = scope.spawn(|| stderr.map(digest));
        // Nothing is ever sent. Dropping the sender tells the watchdog that the run is over.
        let (is_running, is_over) = mpsc::channel::<()>();
        let watchdog = scope.spawn(move || watch_time(pid, launch.timeout, &is_over));
        let mut process = Process::attach(pid, entry, conditions.clock)?;
        process.set_breakpoints(breakpoints)?;
        let exit = process.run_to_end(&mut tracees, observe);
        drop(is_running);
        // This kills any descendants, which may be holding the output streams open.
        drop(tracees);
        crate::interrupt::check()?;
        let has_timed_out = watchdog.join().unwrap_or(false);
        let exit = if has_timed_out { Exit::TimedOut } else { exit? };
        let [stdout, stderr] = [stdout, stderr].map(|reader| reader.join().ok().flatten().unwrap_or_default());
        Ok(Run { exit, stdout, stderr, ..process.run })
    })
}

/// Keeps this thread, and so the program that it starts, on the processor where it is now.
///
/// The two only ever run in turns. Waking an idle processor at each stop would take as long as all the other work.
struct PinnedToCpu {
    allowed_before: CpuSet,
}

impl PinnedToCpu {
    /// Returns None where pinning is forbidden, which only makes the run slower.
    fn enter() -> Option<Self> {
        let (allowed_before, mut only) = (sched_getaffinity(THIS_THREAD).ok()?, CpuSet::new());
        only.set(sched_getcpu().ok()?).ok()?;
        sched_setaffinity(THIS_THREAD, &only).ok().map(|()| Self { allowed_before })
    }
}

impl Drop for PinnedToCpu {
    fn drop(&mut self) {
        _ = sched_setaffinity(THIS_THREAD, &self.allowed_before);
    }
}

fn spawn(program: &Path, launch: &Launch, has_fixed_layout: bool) -> io::Result<Child> {
    let mut command = Command::new(program);
    // In a group of its own, it does not get the terminal's Ctrl-C, and cannot signal ours.
    command.arg0(&launch.own_name).args(&launch.arguments).process_group(0);
    command.stdin(match &launch.stdin {
        Some(path) => Stdio::from(File::open(path)?),
        None => Stdio::null(),
    });
    command.stdout(Stdio::piped()).stderr(Stdio::piped());
    let prepare = move || {
        // A container may forbid this. The addresses then vary from run to run, which can hide a finding but never
        // makes a false one.
        _ = personality::get().and_then(|mut persona| {
            persona.set(Persona::ADDR_NO_RANDOMIZE, has_fixed_layout);
            personality::set(persona)
        });
        Ok(ptrace::traceme()?)
    };
    // SAFETY: between fork and exec, `prepare` only makes system calls. It takes no lock and allocates nothing.
    #[allow(unsafe_code)]
    unsafe {
        command.pre_exec(prepare)
    };
    command.spawn().map_err(|cause| {
        let is_forbidden = cause.raw_os_error() == Some(libc::EPERM);
        let hint = if is_forbidden { "; is ptrace allowed here?" } else { "" };
        io::Error::other(format!("cannot be run: {cause}{hint}"))
    })
}

fn digest(mut stream: impl Read) -> OutputDigest {
    let (mut hasher, mut bytes, mut buffer) = (crc32fast::Hasher::new(), 0, [0; 1 << 14]);
    while let Ok(length @ 1..) = stream.read(&mut buffer) {
        hasher.update(&buffer[..length]);
        bytes += length as u64;
    }
    OutputDigest { bytes, checksum: hasher.finalize() }
}

/// Kills the program at the timeout or on Ctrl-C, and returns whether it did.
fn watch_time(pid: Pid, timeout: Duration, is_over: &mpsc::Receiver<()>) -> bool {
    let start = Instant::now();
    while is_over.recv_timeout(WATCHDOG_PERIOD) == Err(RecvTimeoutError::Timeout) {
        if start.elapsed() >= timeout || crate::interrupt::check().is_err() {
            return kill(pid, Signal::SIGKILL).is_ok();
        }
    }
    false
}

/// The traced processes and threads that have not ended.
struct Tracees(FxHashSet<Pid>);

impl Tracees {
    fn wait(&mut self) -> nix::Result<WaitStatus> {
        let status = waitpid(None, Some(WaitPidFlag::__WALL | WaitPidFlag::__WNOTHREAD))?;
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
            if self.wait() == Err(Errno::ECHILD) {
                break;
            }
        }
    }
}

fn proc_entry(pid: Pid) -> io::Result<procfs::process::Process> {
    procfs::process::Process::new(pid.as_raw()).map_err(io::Error::other)
}

/// `procfs` opens a process's memory only for reading.
fn open_memory(pid: Pid) -> io::Result<File> {
    File::options().read(true).write(true).open(format!("/proc/{pid}/mem"))
}

struct Breakpoint {
    /// The byte of code that the trap has replaced.
    original: u8,
    is_wanted: bool,
}

struct Process {
    pid: Pid,
    memory: File,
    run: Run,
    clock: Clock,
    syscall_stops: u32,
    /// By address in the file.
    breakpoints: FxHashMap<u64, Breakpoint>,
    /// The breakpoint that was taken out so that its instruction could run.
    disarmed: Option<u64>,
    is_stepping: bool,
    /// Whether a breakpoint has been taken out of a child. A child made by `vfork` shares the program's memory, so
    /// the program has then lost that breakpoint too.
    may_have_lost_breakpoints: bool,
    address: u64,
    registers: [u64; GENERAL_REGISTERS],
    vectors: OnceCell<Option<[u32; 64]>>,
    /// The blocks of memory that have been read since the last stop, each with its address.
    memory_cache: RefCell<Vec<(u64, [u8; BLOCK])>>,
}

impl Process {
    /// Waits for the stop that follows exec.
    fn attach(pid: Pid, entry: u64, clock: Clock) -> io::Result<Self> {
        if waitpid(pid, None)? != WaitStatus::Stopped(pid, Signal::SIGTRAP) {
            return Err(io::Error::other("ended before it could be traced"));
        }
        let descendants = Options::PTRACE_O_TRACEFORK | Options::PTRACE_O_TRACEVFORK | Options::PTRACE_O_TRACECLONE;
        let events = Options::PTRACE_O_TRACEVFORKDONE | Options::PTRACE_O_TRACEEXEC | Options::PTRACE_O_TRACESYSGOOD;
        ptrace::setoptions(pid, Options::PTRACE_O_EXITKILL | descendants | events)?;
        let maps = proc_entry(pid)?.maps().map_err(io::Error::other)?;
        let mapped = maps.iter().map(|map| Span { start: map.address.0, end: map.address.1 }).collect();
        let mut process = Self {
            pid,
            memory: open_memory(pid)?,
            run: Run { mapped, ..Run::default() },
            clock,
            syscall_stops: 0,
            breakpoints: FxHashMap::default(),
            disarmed: None,
            is_stepping: false,
            may_have_lost_breakpoints: false,
            address: 0,
            registers: [0; GENERAL_REGISTERS],
            vectors: OnceCell::new(),
            memory_cache: RefCell::default(),
        };
        process.read_auxiliary_vector(entry)?;
        Ok(process)
    }

    /// Finds the load bias in the auxiliary vector, and hides the vDSO there if system calls are traced. The vector
    /// is read from the stack and not from `/proc`, because it has to be changed in place.
    fn read_auxiliary_vector(&mut self, entry: u64) -> io::Result<()> {
        let word = |process: &Self, at| process.read(at, 8).map(|word| word as u64).ok_or(Errno::EFAULT);
        // The stack starts with `argc`. Then come the arguments and the environment, each ended by a null pointer.
        let top = ptrace::getregs(self.pid)?.rsp;
        let mut at = top + 8 * (word(self, top)? + 2);
        while word(self, at)? != 0 {
            at += 8;
        }
        for at in (at + 8..).step_by(16) {
            match word(self, at)? {
                libc::AT_NULL => break,
                libc::AT_ENTRY => self.run.load_bias = word(self, at + 8)?.wrapping_sub(entry),
                // Without the vDSO, the C library makes a system call to get the time, which can be traced.
                libc::AT_SYSINFO_EHDR if self.traces_syscalls() => {
                    self.memory.write_all_at(&libc::AT_IGNORE.to_le_bytes(), at)?
                }
                _ => {}
            }
        }
        Ok(())
    }

    fn set_breakpoints(&mut self, addresses: &[u64]) -> io::Result<()> {
        let mut page = [0; PAGE as usize];
        for same_page in addresses.chunk_by(|a, b| a / PAGE == b / PAGE) {
            let start = (same_page[0] / PAGE * PAGE).wrapping_add(self.run.load_bias);
            self.memory.read_exact_at(&mut page, start)?;
            for &address in same_page {
                let original = std::mem::replace(&mut page[(address % PAGE) as usize], TRAP);
                // A trap that is part of the program must reach it as a signal, so it is no breakpoint.
                if original != TRAP {
                    self.breakpoints.insert(address, Breakpoint { original, is_wanted: true });
                }
            }
            self.memory.write_all_at(&page, start)?;
        }
        Ok(())
    }

    /// A write fails only if the process is dying, which the next wait reports.
    fn set_code(&self, address: u64, byte: u8) {
        _ = self.memory.write_at(&[byte], address.wrapping_add(self.run.load_bias));
    }

    /// Puts back the breakpoint that was taken out, unless it has been removed since.
    fn rearm(&mut self) {
        self.is_stepping = false;
        if let Some(address) = self.disarmed.take()
            && self.breakpoints.get(&address).is_some_and(|breakpoint| breakpoint.is_wanted)
        {
            self.set_code(address, TRAP);
        }
    }

    fn traces_syscalls(&self) -> bool {
        !matches!(self.clock, Clock::Real) && self.syscall_stops < MAX_SYSCALL_STOPS && !self.run.has_called_exec
    }

    fn run_to_end(
        &mut self,
        tracees: &mut Tracees,
        observe: &mut dyn FnMut(&mut dyn StoppedProcess) -> Resume,
    ) -> io::Result<Exit> {
        self.resume(self.pid, None);
        loop {
            let status = tracees.wait().map_err(|cause| match cause {
                Errno::EINVAL => io::Error::other("gets a real-time signal, which verify cannot pass on"),
                other => other.into(),
            })?;
            let Some(pid) = status.pid() else { continue };
            let is_program = pid == self.pid;
            let signal_to_deliver = match status {
                WaitStatus::Exited(_, status) if is_program => return Ok(Exit::Status(status)),
                WaitStatus::Signaled(_, signal, _) if is_program => return Ok(Exit::Signal(signal.as_str())),
                WaitStatus::Exited(..) | WaitStatus::Signaled(..) => continue,
                // Each new tracee starts with a SIGSTOP. A real one is dropped too, since nobody would send SIGCONT.
                WaitStatus::Stopped(_, Signal::SIGSTOP) => None,
                WaitStatus::Stopped(_, signal) if is_program => self.on_signal(signal, observe),
                WaitStatus::Stopped(_, signal) => {
                    let is_breakpoint = signal == Signal::SIGTRAP && self.remove_breakpoint_from_child(pid).is_some();
                    if is_breakpoint { None } else { Some(signal) }
                }
                WaitStatus::PtraceEvent(_, _, event) if is_program => {
                    self.on_event(event)?;
                    None
                }
                WaitStatus::PtraceSyscall(_) => {
                    self.on_system_call();
                    None
                }
                _ => None,
            };
            self.resume(pid, signal_to_deliver);
        }
    }

    /// Resuming fails only if the tracee has been killed meanwhile, which the next wait reports.
    fn resume(&self, pid: Pid, signal: Option<Signal>) {
        _ = if pid == self.pid && self.is_stepping {
            ptrace::step(pid, signal)
        } else if pid == self.pid && self.traces_syscalls() {
            ptrace::syscall(pid, signal)
        } else {
            ptrace::cont(pid, signal)
        };
    }

    /// Deals with a fork, a clone or an exec by the program.
    fn on_event(&mut self, event: i32) -> io::Result<()> {
        if event == Event::PTRACE_EVENT_CLONE as i32 && !self.run.has_called_exec {
            return Err(io::Error::other(
                "starts a thread, so its values depend on scheduling and cannot be judged; run it with one thread",
            ));
        }
        if event == Event::PTRACE_EVENT_EXEC as i32 {
            self.run.has_called_exec = true;
            self.breakpoints.clear();
            self.rearm();
            return Ok(());
        }
        self.run.has_children = true;
        if self.may_have_lost_breakpoints {
            self.may_have_lost_breakpoints = false;
            for (&address, breakpoint) in &self.breakpoints {
                if breakpoint.is_wanted && self.disarmed != Some(address) {
                    self.set_code(address, TRAP);
                }
            }
        }
        Ok(())
    }

    /// If the process has just hit a breakpoint, moves it back to the start of that instruction. Returns the
    /// breakpoint's address in the file, and the process's registers.
    fn rewind(&self, pid: Pid) -> Option<(u64, user_regs_struct)> {
        let mut registers = ptrace::getregs(pid).ok()?;
        registers.rip = registers.rip.wrapping_sub(1);
        let address = registers.rip.wrapping_sub(self.run.load_bias);
        if !self.breakpoints.contains_key(&address) {
            return None;
        }
        ptrace::setregs(pid, registers).ok()?;
        Some((address, registers))
    }

    /// A child inherits the breakpoints, and each is taken out of it when it hits that one. Returns None if the child
    /// is not at a breakpoint.
    fn remove_breakpoint_from_child(&mut self, pid: Pid) -> Option<()> {
        let (address, registers) = self.rewind(pid)?;
        let memory = open_memory(pid).ok()?;
        self.may_have_lost_breakpoints = true;
        memory.write_all_at(&[self.breakpoints[&address].original], registers.rip).ok()
    }

    /// Returns the signal if it is meant for the program, and not the result of a breakpoint or a single step.
    fn on_signal(
        &mut self,
        signal: Signal,
        observe: &mut dyn FnMut(&mut dyn StoppedProcess) -> Resume,
    ) -> Option<Signal> {
        if self.is_stepping {
            self.rearm();
            if signal == Signal::SIGTRAP {
                return None;
            }
        }
        if signal == Signal::SIGTRAP
            && let Some((address, registers)) = self.rewind(self.pid)
        {
            self.on_breakpoint(address, &registers, observe);
            return None;
        }
        if self.run.asynchronous_signal.is_none() && self.is_asynchronous(signal) {
            self.run.asynchronous_signal = Some(signal.as_str());
        }
        Some(signal)
    }

    fn on_breakpoint(
        &mut self,
        address: u64,
        registers: &user_regs_struct,
        observe: &mut dyn FnMut(&mut dyn StoppedProcess) -> Resume,
    ) {
        self.rearm();
        self.address = address;
        let &user_regs_struct { rax, rdx, rcx, rbx, rsi, rdi, rbp, rsp, r8, r9, r10, r11, r12, r13, r14, r15, .. } =
            registers;
        self.registers = [rax, rdx, rcx, rbx, rsi, rdi, rbp, rsp, r8, r9, r10, r11, r12, r13, r14, r15];
        self.vectors.take();
        self.memory_cache.get_mut().clear();
        self.run.stops += 1;
        let resume = observe(self);
        let breakpoint = &self.breakpoints[&address];
        if breakpoint.is_wanted {
            self.set_code(address, breakpoint.original);
            self.disarmed = Some(address);
            self.is_stepping = resume == Resume::Step;
        }
    }

    /// Whether the signal will run a handler at a point that depends on timing. That is not so if the program has
    /// caused the signal itself, or is waiting in a system call.
    fn is_asynchronous(&self, signal: Signal) -> bool {
        use Signal::*;
        /// The kernel's internal errors for a system call that a signal has interrupted, such as `ERESTARTSYS`.
        const RESTART_ERRORS: std::ops::RangeInclusive<i64> = -516..=-512;
        let Ok(registers) = ptrace::getregs(self.pid) else { return false };
        let (call, result) = (registers.orig_rax.cast_signed(), registers.rax.cast_signed());
        let is_caused_by_program = matches!(signal, SIGSEGV | SIGBUS | SIGFPE | SIGILL | SIGTRAP | SIGPIPE)
            || [libc::SYS_kill, libc::SYS_tgkill, libc::SYS_tkill, libc::SYS_rt_sigprocmask].contains(&call);
        let interrupts_call = call >= 0 && (RESTART_ERRORS.contains(&result) || result == -i64::from(libc::EINTR));
        let is_waiting = interrupts_call || [libc::SYS_wait4, libc::SYS_waitid].contains(&call);
        !is_caused_by_program && !is_waiting && self.has_handler(signal).unwrap_or(true)
    }

    fn has_handler(&self, signal: Signal) -> Option<bool> {
        let caught_signals = proc_entry(self.pid).ok()?.status().ok()?.sigcgt;
        Some(caught_signals & (1 << (signal as i32 - 1)) != 0)
    }

    /// Records or replays the result of a system call that gives the time or random bytes. Returns None for any other
    /// call.
    fn on_system_call(&mut self) -> Option<()> {
        self.syscall_stops += 1;
        let mut registers = ptrace::getregs(self.pid).ok()?;
        // The process stops both before and after a call. Before it, the result is `-ENOSYS`, so that stop is skipped
        // along with failed calls.
        let result = Some(registers.rax).filter(|result| result.cast_signed() >= 0)?;
        let (address, length) = match registers.orig_rax.cast_signed() {
            libc::SYS_clock_gettime => (registers.rsi, size_of::<libc::timespec>()),
            libc::SYS_gettimeofday => (registers.rdi, size_of::<libc::timeval>()),
            libc::SYS_time => (registers.rdi, size_of::<libc::time_t>()),
            libc::SYS_times => (registers.rdi, size_of::<libc::tms>()),
            libc::SYS_getrusage => (registers.rsi, size_of::<libc::rusage>()),
            libc::SYS_getrandom if result <= BLOCK as u64 => (registers.rdi, result as usize),
            _ => return None,
        };
        let mut bytes = vec![0; if address == 0 { 0 } else { length }];
        let Clock::Replayed(syscall_results) = &mut self.clock else {
            self.memory.read_exact_at(&mut bytes, address).ok()?;
            self.run.syscall_results.entry(registers.orig_rax).or_default().push_back(SyscallResult { result, bytes });
            return Some(());
        };
        let replayed = syscall_results.get_mut(&registers.orig_rax)?.pop_front()?;
        if replayed.bytes.len() != bytes.len() {
            return None;
        }
        self.memory.write_all_at(&replayed.bytes, address).ok()?;
        registers.rax = replayed.result;
        ptrace::setregs(self.pid, registers).ok()
    }
}

impl StoppedProcess for Process {
    fn address(&self) -> u64 {
        self.address
    }

    fn load_bias(&self) -> u64 {
        self.run.load_bias
    }

    fn mapped(&self) -> &[Span] {
        &self.run.mapped
    }

    fn general_registers(&self) -> &[u64; GENERAL_REGISTERS] {
        &self.registers
    }

    fn vector_register(&self, number: usize) -> Option<u128> {
        let all = self.vectors.get_or_init(|| Some(ptrace::getregset::<regset::NT_PRFPREG>(self.pid).ok()?.xmm_space));
        let words = all.as_ref()?.chunks(4).nth(number)?;
        Some(words.iter().rfold(0, |value, &word| (value << 32) | u128::from(word)))
    }

    fn read(&self, address: u64, bytes: u32) -> Option<u128> {
        let mut cache = self.memory_cache.borrow_mut();
        let mut number = [0; 16];
        let wanted = number.get_mut(..bytes as usize)?;
        let mut done = 0;
        while done < wanted.len() {
            let at = address.checked_add(done as u64)?;
            let offset = at as usize % BLOCK;
            let block_start = at - offset as u64;
            let index = match cache.iter().rposition(|&(start, _)| start == block_start) {
                Some(index) => index,
                None => {
                    let mut block = [0; BLOCK];
                    self.memory.read_exact_at(&mut block, block_start).ok()?;
                    cache.push((block_start, block));
                    cache.len() - 1
                }
            };
            let (_, block) = &cache[index];
            let length = (wanted.len() - done).min(BLOCK - offset);
            wanted[done..done + length].copy_from_slice(&block[offset..offset + length]);
            done += length;
        }
        Some(u128::from_le_bytes(number))
    }

    fn fill(&mut self, span: Span, byte: u8) -> bool {
        self.memory_cache.get_mut().clear();
        self.memory.write_all_at(&vec![byte; span.length() as usize], span.start).is_ok()
    }

    fn remove_breakpoint(&mut self, address: u64) {
        if let Some(breakpoint) = self.breakpoints.get_mut(&address).filter(|it| it.is_wanted) {
            breakpoint.is_wanted = false;
            let original = breakpoint.original;
            self.set_code(address, original);
        }
    }
}
