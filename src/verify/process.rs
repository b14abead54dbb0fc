//! Running a program under ptrace. No other file traces, signals or waits for a process.
//!
//! Every descendant of the program is traced too, though only the program itself is watched. So none can leave:
//! each is known by its id and killed when the run ends, and the kernel kills them all if we die first.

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

use super::run::{Answer, Clock, Conditions, Exit, Launch, Registers, Resume, Run, Stopped, Written};
use crate::model::Span;

const THIS_THREAD: Pid = Pid::from_raw(0);
const TRAP: u8 = 0xcc;
const PAGE: u64 = 4096;
/// Memory is read in blocks of this size, which divides a page.
const BLOCK: usize = 1024;
/// After this many stops at system calls, the clock is left alone.
const MOST_CALL_STOPS: u32 = 1 << 17;
const WATCHDOG_PERIOD: Duration = Duration::from_millis(50);

pub const IS_SUPPORTED: bool = true;

/// Runs the program whose file starts at `entry` to its end, and calls `observe` at each of these sorted addresses.
pub fn run(
    program: &Path,
    entry: u64,
    launch: &Launch,
    conditions: Conditions,
    breakpoints: &[u64],
    observe: &mut dyn FnMut(&mut dyn Stopped) -> Resume,
) -> io::Result<Run> {
    let _processor = OneProcessor::enter();
    let mut child = spawn(program, launch, conditions.has_fixed_layout)?;
    let pid = Pid::from_raw(child.id() as i32);
    let (stdout, stderr) = (child.stdout.take(), child.stderr.take());
    std::thread::scope(|scope| {
        let mut family = Family(FxHashSet::from_iter([pid]));
        let streams = (scope.spawn(|| stdout.map(digest)), scope.spawn(|| stderr.map(digest)));
        let (alive, is_over) = mpsc::channel::<()>();
        let watchdog = scope.spawn(move || watch_time(pid, launch.timeout, &is_over));
        let mut process = Process::take_over(pid, entry, conditions.clock)?;
        process.set_breakpoints(breakpoints)?;
        let exit = process.follow(&mut family, observe);
        drop((alive, family));
        crate::interrupt::check()?;
        let exit = if watchdog.join().unwrap_or(false) { Exit::TimedOut } else { exit? };
        let [stdout, stderr] = [streams.0.join(), streams.1.join()].map(|it| it.ok().flatten().unwrap_or_default());
        Ok(Run { exit, stdout, stderr, ..process.run })
    })
}

/// Keeps this thread, and so the program that it starts, on the processor where it is now.
///
/// The two only ever run in turns, and waking an idle processor at each stop takes as long as all the rest.
struct OneProcessor {
    allowed_before: CpuSet,
}

impl OneProcessor {
    /// None where that is forbidden, which only costs time.
    fn enter() -> Option<Self> {
        let (allowed_before, mut only) = (sched_getaffinity(THIS_THREAD).ok()?, CpuSet::new());
        only.set(sched_getcpu().ok()?).ok()?;
        sched_setaffinity(THIS_THREAD, &only).ok().map(|()| Self { allowed_before })
    }
}

impl Drop for OneProcessor {
    fn drop(&mut self) {
        _ = sched_setaffinity(THIS_THREAD, &self.allowed_before);
    }
}

fn spawn(program: &Path, launch: &Launch, has_fixed_layout: bool) -> io::Result<Child> {
    let mut command = Command::new(program);
    // In a group of its own, it does not get the terminal's Ctrl-C, and cannot signal ours.
    command.arg0(&launch.own_name).args(&launch.arguments).process_group(0);
    command.stdin(launch.stdin.as_ref().map(File::open).transpose()?.map_or_else(Stdio::null, Stdio::from));
    command.stdout(Stdio::piped()).stderr(Stdio::piped());
    let prepare = move || {
        // A container may forbid this. The layout then varies, which costs findings and adds none.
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
        io::Error::other(format!(
            "cannot be run: {cause}{}",
            if is_forbidden { "; is ptrace allowed here?" } else { "" }
        ))
    })
}

fn digest(mut stream: impl Read) -> Written {
    let (mut hasher, mut bytes, mut buffer) = (crc32fast::Hasher::new(), 0, [0; 1 << 14]);
    while let Ok(length @ 1..) = stream.read(&mut buffer) {
        hasher.update(&buffer[..length]);
        bytes += length as u64;
    }
    Written { bytes, checksum: hasher.finalize() }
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
struct Family(FxHashSet<Pid>);

impl Family {
    fn wait(&mut self) -> nix::Result<WaitStatus> {
        let status = waitpid(None, Some(WaitPidFlag::__WALL | WaitPidFlag::__WNOTHREAD))?;
        match status {
            WaitStatus::Exited(pid, _) | WaitStatus::Signaled(pid, ..) => drop(self.0.remove(&pid)),
            _ => self.0.extend(status.pid()),
        }
        Ok(status)
    }
}

impl Drop for Family {
    /// One that is not yet known is stopped at its start, and makes itself known by that.
    fn drop(&mut self) {
        loop {
            self.0.iter().for_each(|&pid| _ = kill(pid, Signal::SIGKILL));
            if self.wait() == Err(Errno::ECHILD) {
                break;
            }
        }
    }
}

struct Breakpoint {
    original: u8,
    is_wanted: bool,
}

struct Process {
    pid: Pid,
    memory: File,
    run: Run,
    clock: Clock,
    call_stops: u32,
    /// By address in the file.
    breakpoints: FxHashMap<u64, Breakpoint>,
    /// The breakpoint that was taken out so that its instruction could run.
    lifted: Option<u64>,
    is_stepping: bool,
    /// Whether a child has taken a breakpoint out. That of a `vfork` does so in our memory.
    has_lost_breakpoints: bool,
    address: u64,
    registers: Registers,
    vectors: OnceCell<Option<[u32; 64]>>,
    /// What has been read since the last stop.
    blocks: RefCell<Vec<(u64, [u8; BLOCK])>>,
}

impl Process {
    /// Waits for the stop that follows exec.
    fn take_over(pid: Pid, entry: u64, clock: Clock) -> io::Result<Self> {
        if waitpid(pid, None)? != WaitStatus::Stopped(pid, Signal::SIGTRAP) {
            return Err(io::Error::other("ended before it could be traced"));
        }
        let descendants = Options::PTRACE_O_TRACEFORK | Options::PTRACE_O_TRACEVFORK | Options::PTRACE_O_TRACECLONE;
        let events = Options::PTRACE_O_TRACEVFORKDONE | Options::PTRACE_O_TRACEEXEC | Options::PTRACE_O_TRACESYSGOOD;
        ptrace::setoptions(pid, Options::PTRACE_O_EXITKILL | descendants | events)?;
        let mapping = |line: &str| {
            let (start, end) = line.split(' ').next()?.split_once('-')?;
            Some(Span { start: u64::from_str_radix(start, 16).ok()?, end: u64::from_str_radix(end, 16).ok()? })
        };
        let maps = std::fs::read(format!("/proc/{pid}/maps"))?;
        let mut process = Self {
            pid,
            memory: File::options().read(true).write(true).open(format!("/proc/{pid}/mem"))?,
            run: Run { mapped: String::from_utf8_lossy(&maps).lines().filter_map(mapping).collect(), ..Run::default() },
            clock,
            call_stops: 0,
            breakpoints: FxHashMap::default(),
            lifted: None,
            is_stepping: false,
            has_lost_breakpoints: false,
            address: 0,
            registers: Registers::default(),
            vectors: OnceCell::new(),
            blocks: RefCell::default(),
        };
        process.read_start(entry)?;
        Ok(process)
    }

    /// The stack starts with the arguments and the environment, each ended by a zero, and then the auxiliary vector.
    fn read_start(&mut self, entry: u64) -> io::Result<()> {
        let word = |process: &Self, at| process.read(at, 8).map(|word| word as u64).ok_or(Errno::EFAULT);
        let top = ptrace::getregs(self.pid)?.rsp;
        let mut at = top + 8 * (word(self, top)? + 2);
        while word(self, at)? != 0 {
            at += 8;
        }
        for at in (at + 8..).step_by(16) {
            match word(self, at)? {
                libc::AT_NULL => break,
                libc::AT_ENTRY => self.run.bias = word(self, at + 8)?.wrapping_sub(entry),
                // Without the vDSO, the C library asks the kernel for the time, where we see it.
                libc::AT_SYSINFO_EHDR if self.follows_calls() => {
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
            let start = (same_page[0] / PAGE * PAGE).wrapping_add(self.run.bias);
            self.memory.read_exact_at(&mut page, start)?;
            for &address in same_page {
                let original = std::mem::replace(&mut page[(address % PAGE) as usize], TRAP);
                // The program's own trap has to reach it as a signal.
                self.breakpoints
                    .extend((original != TRAP).then_some((address, Breakpoint { original, is_wanted: true })));
            }
            self.memory.write_all_at(&page, start)?;
        }
        Ok(())
    }

    /// A write fails only if the process is dying, which the next wait reports.
    fn set_code(&self, address: u64, byte: u8) {
        _ = self.memory.write_at(&[byte], address.wrapping_add(self.run.bias));
    }

    fn put_back_lifted(&mut self) {
        self.is_stepping = false;
        let is_wanted = |address: &u64| self.breakpoints.get(address).is_some_and(|it| it.is_wanted);
        self.lifted.take().filter(is_wanted).into_iter().for_each(|address| self.set_code(address, TRAP));
    }

    fn follows_calls(&self) -> bool {
        !matches!(self.clock, Clock::Real) && self.call_stops < MOST_CALL_STOPS && !self.run.has_moved_on
    }

    fn follow(&mut self, family: &mut Family, observe: &mut dyn FnMut(&mut dyn Stopped) -> Resume) -> io::Result<Exit> {
        let (mut stopped, mut signal) = (self.pid, None);
        loop {
            // This fails only if it has been killed meanwhile.
            _ = match stopped == self.pid {
                true if self.is_stepping => ptrace::step(stopped, signal),
                true if self.follows_calls() => ptrace::syscall(stopped, signal),
                _ => ptrace::cont(stopped, signal),
            };
            (stopped, signal) = loop {
                let status = family.wait().map_err(|cause| match cause {
                    Errno::EINVAL => io::Error::other("gets a real-time signal, which verify cannot pass on"),
                    other => other.into(),
                })?;
                let Some(pid) = status.pid() else { continue };
                let signal = match status {
                    WaitStatus::Exited(_, status) if pid == self.pid => return Ok(Exit::Status(status)),
                    WaitStatus::Signaled(_, signal, _) if pid == self.pid => return Ok(Exit::Signal(signal.as_str())),
                    WaitStatus::Exited(..) | WaitStatus::Signaled(..) => continue,
                    // Each new process starts with one, and nobody would end a real stop.
                    WaitStatus::Stopped(_, Signal::SIGSTOP) => None,
                    WaitStatus::Stopped(_, signal) if pid == self.pid => self.on_signal(signal, observe),
                    WaitStatus::Stopped(_, Signal::SIGTRAP) if self.free_child(pid).is_some() => None,
                    WaitStatus::Stopped(_, signal) => Some(signal),
                    WaitStatus::PtraceEvent(_, _, event) if pid == self.pid => self.on_event(event).map(|()| None)?,
                    WaitStatus::PtraceSyscall(_) => self.on_system_call().and(None),
                    _ => None,
                };
                break (pid, signal);
            };
        }
    }

    fn on_event(&mut self, event: i32) -> io::Result<()> {
        if event == Event::PTRACE_EVENT_CLONE as i32 && !self.run.has_moved_on {
            return Err(io::Error::other(
                "starts a thread, so its values depend on scheduling and cannot be judged; run it with one thread",
            ));
        } else if event == Event::PTRACE_EVENT_EXEC as i32 {
            self.run.has_moved_on = true;
            self.breakpoints.clear();
            self.put_back_lifted();
        } else if std::mem::take(&mut self.has_lost_breakpoints) {
            let wanted = self.breakpoints.iter().filter(|(address, it)| it.is_wanted && self.lifted != Some(**address));
            wanted.for_each(|(&address, _)| self.set_code(address, TRAP));
        }
        self.run.has_children |= event != Event::PTRACE_EVENT_EXEC as i32;
        Ok(())
    }

    /// The breakpoint that a process has just run into, and its registers with it moved back there.
    fn rewind(&self, pid: Pid) -> Option<(u64, user_regs_struct)> {
        let mut registers = ptrace::getregs(pid).ok()?;
        registers.rip = registers.rip.wrapping_sub(1);
        let address = Some(registers.rip.wrapping_sub(self.run.bias)).filter(|it| self.breakpoints.contains_key(it))?;
        ptrace::setregs(pid, registers).ok().map(|()| (address, registers))
    }

    /// A child inherits the breakpoints, and is rid of each when it meets it.
    fn free_child(&mut self, pid: Pid) -> Option<()> {
        let (address, registers) = self.rewind(pid)?;
        let memory = File::options().write(true).open(format!("/proc/{pid}/mem")).ok()?;
        self.has_lost_breakpoints = true;
        memory.write_all_at(&[self.breakpoints[&address].original], registers.rip).ok()
    }

    /// Returns the signal if it is the program's own.
    fn on_signal(&mut self, signal: Signal, observe: &mut dyn FnMut(&mut dyn Stopped) -> Resume) -> Option<Signal> {
        if self.is_stepping {
            self.put_back_lifted();
            if signal == Signal::SIGTRAP {
                return None;
            }
        }
        let Some((address, it)) = (signal == Signal::SIGTRAP).then(|| self.rewind(self.pid)).flatten() else {
            self.run.untimely_signal = self.run.untimely_signal.or(self.is_untimely(signal).then(|| signal.as_str()));
            return Some(signal);
        };
        self.put_back_lifted();
        self.address = address;
        self.registers = [
            it.rax, it.rdx, it.rcx, it.rbx, it.rsi, it.rdi, it.rbp, it.rsp, it.r8, it.r9, it.r10, it.r11, it.r12,
            it.r13, it.r14, it.r15,
        ];
        self.vectors.take();
        self.blocks.get_mut().clear();
        self.run.stops += 1;
        let resume = observe(self);
        let breakpoint = &self.breakpoints[&address];
        if breakpoint.is_wanted {
            self.set_code(address, breakpoint.original);
            (self.lifted, self.is_stepping) = (Some(address), resume == Resume::Step);
        }
        None
    }

    /// Whether a handler will run at a point that neither the program chose, by a fault or a signal to itself, nor
    /// waited at.
    fn is_untimely(&self, signal: Signal) -> bool {
        use Signal::*;
        const RESTARTED: std::ops::RangeInclusive<i64> = -516..=-512;
        let Ok(registers) = ptrace::getregs(self.pid) else { return false };
        let (call, result) = (registers.orig_rax.cast_signed(), registers.rax.cast_signed());
        let is_chosen = matches!(signal, SIGSEGV | SIGBUS | SIGFPE | SIGILL | SIGTRAP | SIGPIPE)
            || [libc::SYS_kill, libc::SYS_tgkill, libc::SYS_tkill, libc::SYS_rt_sigprocmask].contains(&call);
        let has_waited = call >= 0 && (RESTARTED.contains(&result) || result == -i64::from(libc::EINTR))
            || [libc::SYS_wait4, libc::SYS_waitid].contains(&call);
        let is_handled = || {
            let status = std::fs::read_to_string(format!("/proc/{}/status", self.pid)).ok()?;
            let mask = status.lines().find_map(|line| line.strip_prefix("SigCgt:"))?;
            Some(u64::from_str_radix(mask.trim(), 16).ok()? >> (signal as i32 - 1) & 1 != 0)
        };
        !is_chosen && !has_waited && is_handled().unwrap_or(true)
    }

    /// Keeps or replaces what a call says about the time, or gives as random bytes.
    fn on_system_call(&mut self) -> Option<()> {
        self.call_stops += 1;
        let mut registers = ptrace::getregs(self.pid).ok()?;
        // On the way into a call the result is an error too.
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
        let Clock::Replayed(answers) = &mut self.clock else {
            self.memory.read_exact_at(&mut bytes, address).ok()?;
            self.run.answers.entry(registers.orig_rax).or_default().push_back(Answer { result, bytes });
            return Some(());
        };
        let answer = answers.get_mut(&registers.orig_rax)?.pop_front().filter(|it| it.bytes.len() == bytes.len())?;
        self.memory.write_all_at(&answer.bytes, address).ok()?;
        registers.rax = answer.result;
        ptrace::setregs(self.pid, registers).ok()
    }
}

impl Stopped for Process {
    fn address(&self) -> u64 {
        self.address
    }

    fn bias(&self) -> u64 {
        self.run.bias
    }

    fn mapped(&self) -> &[Span] {
        &self.run.mapped
    }

    fn registers(&self) -> &Registers {
        &self.registers
    }

    fn vector_register(&self, number: usize) -> Option<u128> {
        let all = self.vectors.get_or_init(|| Some(ptrace::getregset::<regset::NT_PRFPREG>(self.pid).ok()?.xmm_space));
        Some(all.as_ref()?.chunks(4).nth(number)?.iter().rfold(0, |sum, &word| sum << 32 | u128::from(word)))
    }

    fn read(&self, address: u64, bytes: u32) -> Option<u128> {
        let (mut blocks, mut number, mut done) = (self.blocks.borrow_mut(), [0; 16], 0);
        let wanted = number.get_mut(..bytes as usize)?;
        while done < wanted.len() {
            let at = address.checked_add(done as u64)?;
            let (start, offset) = (at - at % BLOCK as u64, at as usize % BLOCK);
            let index = blocks.iter().rposition(|block| block.0 == start).or_else(|| {
                let mut block = [0; BLOCK];
                self.memory.read_exact_at(&mut block, start).ok()?;
                blocks.push((start, block));
                Some(blocks.len() - 1)
            })?;
            let length = (wanted.len() - done).min(BLOCK - offset);
            wanted[done..][..length].copy_from_slice(&blocks[index].1[offset..][..length]);
            done += length;
        }
        Some(u128::from_le_bytes(number))
    }

    fn fill(&mut self, span: Span, byte: u8) -> bool {
        self.blocks.get_mut().clear();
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
