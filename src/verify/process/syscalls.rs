//! What the tracer does when the program makes a system call.
//!
//! A call that may block ends the thread's turn to run (see `turns.rs`). Calls that do I/O are counted, to tell how far
//! a thread has got. The results of calls that give the time or random bytes are recorded in one run, and replayed in
//! another.

use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;

use nix::libc::{self, user_regs_struct};
use nix::sys::ptrace;
use nix::unistd::Pid;

use super::tracer::{Next, Tracer};
use crate::verify::run::{Clock, ModuleId, SyscallResult, ThreadId};

/// After this many stops at system calls, a process with one thread no longer stops at them.
const MAX_SYSCALL_STOPS: u32 = 1 << 17;
const MAX_RANDOM_BYTES: u64 = 1024;

const CLOCKS: [i64; 5] =
    [libc::SYS_clock_gettime, libc::SYS_gettimeofday, libc::SYS_time, libc::SYS_times, libc::SYS_getrusage];

/// The calls that go with creating a thread or a process. None of them waits for another thread, so the caller keeps
/// its turn. For a fork that is essential: if another thread ran, it could take a trap out while memory is copied.
#[rustfmt::skip]
const NEVER_BLOCKING: [i64; 14] = [
    libc::SYS_clone, libc::SYS_clone3, libc::SYS_fork, libc::SYS_vfork, libc::SYS_mmap, libc::SYS_mprotect,
    libc::SYS_munmap, libc::SYS_brk, libc::SYS_rt_sigprocmask, libc::SYS_rt_sigaction, libc::SYS_sigaltstack,
    libc::SYS_rseq, libc::SYS_set_robust_list, libc::SYS_gettid,
];

/// The calls that read, write or wait for the world outside.
#[rustfmt::skip]
const IO_CALLS: [i64; 23] = [
    libc::SYS_read, libc::SYS_readv, libc::SYS_write, libc::SYS_writev, libc::SYS_recvfrom, libc::SYS_recvmsg,
    libc::SYS_sendto, libc::SYS_sendmsg, libc::SYS_accept, libc::SYS_accept4, libc::SYS_poll, libc::SYS_ppoll,
    libc::SYS_select, libc::SYS_pselect6, libc::SYS_epoll_wait, libc::SYS_epoll_pwait, libc::SYS_pause,
    libc::SYS_nanosleep, libc::SYS_clock_nanosleep, libc::SYS_rt_sigsuspend, libc::SYS_rt_sigtimedwait,
    libc::SYS_wait4, libc::SYS_waitid,
];

impl Tracer<'_> {
    pub fn follows_syscalls(&self) -> bool {
        self.syscall_stops < MAX_SYSCALL_STOPS
    }

    /// Without the vDSO, the C library makes a system call to get the time, which can be traced. The thread must be at
    /// the start of a program, where the auxiliary vector is still to be read.
    pub fn hide_vdso(&mut self, pid: Pid) -> io::Result<()> {
        if matches!(self.job.conditions.clock, Clock::Real) {
            return Ok(());
        }
        let space = &self.process(pid).space;
        // The stack starts with `argc`. Then come the arguments and the environment, each ended by a null pointer, and
        // then the auxiliary vector, whose entries are a type and a value.
        let top = ptrace::getregs(pid)?.rsp;
        let argument_count = space.word_at(top)?;
        let mut in_environment = top + 8 * (argument_count + 2);
        while space.word_at(in_environment)? != 0 {
            in_environment += 8;
        }
        let auxiliary_vector = in_environment + 8;
        for at in (auxiliary_vector..).step_by(16) {
            match space.word_at(at)? {
                libc::AT_NULL => break,
                libc::AT_SYSINFO_EHDR => space.memory.write_all_at(&libc::AT_IGNORE.to_le_bytes(), at)?,
                _ => {}
            }
        }
        Ok(())
    }

    /// A thread stops both before and after a call.
    pub fn on_system_call(&mut self, pid: Pid) -> io::Result<Next> {
        self.rearm(pid);
        self.syscall_stops = self.syscall_stops.saturating_add(1);
        let registers = ptrace::getregs(pid)?;
        let thread = self.thread(pid);
        thread.is_in_syscall = !thread.is_in_syscall;
        if thread.is_in_syscall {
            return Ok(self.before_call(pid, &registers));
        }
        if registers.rax.cast_signed() >= 0 {
            self.record_or_replay(pid, registers);
            self.replace_own_path(pid, registers);
        }
        Ok(Next::Continue)
    }

    fn is_by_loader(&self, pid: Pid, registers: &user_regs_struct) -> bool {
        let caller = self.processes[&self.threads[&pid].space].space.mapping_at(registers.rip);
        caller.is_some_and(|mapping| mapping.file.loader_hook.is_some())
    }

    fn before_call(&mut self, pid: Pid, registers: &user_regs_struct) -> Next {
        let call = registers.orig_rax.cast_signed();
        self.run.has_read_clock |= CLOCKS.contains(&call);
        if call == libc::SYS_rt_sigaction {
            self.note_trap_action(pid, registers);
        }
        // The loader's calls are not counted, since the two builds may load different numbers of libraries.
        if IO_CALLS.contains(&call) && !self.is_by_loader(pid, registers) {
            let id = self.thread(pid).id;
            let io_calls = &mut self.run.threads[id.0 as usize].io_calls;
            *io_calls = io_calls.saturating_add(1);
        }
        if NEVER_BLOCKING.contains(&call) { Next::Continue } else { Next::Block }
    }

    /// If the program's first thread has just got the time or random bytes, records the result or replaces it with a
    /// recorded one. Returns None if it has done neither.
    fn record_or_replay(&mut self, pid: Pid, mut registers: user_regs_struct) -> Option<()> {
        let thread = &self.threads[&pid];
        if thread.id != ThreadId(0) || !self.follows_syscalls() {
            return None;
        }
        let (memory, result) = (&self.processes[&thread.space].space.memory, registers.rax);
        // Where the call has written its answer. The address may be null, as in `time(NULL)`.
        let (address, length) = match registers.orig_rax.cast_signed() {
            libc::SYS_clock_gettime => (registers.rsi, size_of::<libc::timespec>()),
            libc::SYS_gettimeofday => (registers.rdi, size_of::<libc::timeval>()),
            libc::SYS_time => (registers.rdi, size_of::<libc::time_t>()),
            libc::SYS_times => (registers.rdi, size_of::<libc::tms>()),
            libc::SYS_getrusage => (registers.rsi, size_of::<libc::rusage>()),
            libc::SYS_getrandom if result <= MAX_RANDOM_BYTES => (registers.rdi, result as usize),
            _ => return None,
        };
        let mut bytes = vec![0; if address == 0 { 0 } else { length }];
        match &mut self.job.conditions.clock {
            Clock::Real => None,
            Clock::Recorded => {
                memory.read_exact_at(&mut bytes, address).ok()?;
                let results = self.run.syscall_results.entry(registers.orig_rax).or_default();
                results.push_back(SyscallResult { result, bytes });
                Some(())
            }
            Clock::Replayed(syscall_results) => {
                let replayed = syscall_results.get_mut(&registers.orig_rax)?.pop_front()?;
                if replayed.bytes.len() != bytes.len() {
                    return None;
                }
                memory.write_all_at(&replayed.bytes, address).ok()?;
                registers.rax = replayed.result;
                ptrace::setregs(pid, registers).ok()
            }
        }
    }

    /// If the call has read a link to the program's own file, as `/proc/self/exe` is, replaces its answer with the path
    /// that the conditions name. Returns None if it has replaced nothing.
    fn replace_own_path(&self, pid: Pid, mut registers: user_regs_struct) -> Option<()> {
        let replacement = self.job.conditions.own_path.as_ref()?.as_os_str().as_bytes();
        let (buffer, capacity) = match registers.orig_rax.cast_signed() {
            libc::SYS_readlink => (registers.rsi, registers.rdx),
            libc::SYS_readlinkat => (registers.rdx, registers.r10),
            _ => return None,
        };
        let memory = &self.processes[&self.threads[&pid].space].space.memory;
        let mut target = vec![0; registers.rax as usize];
        memory.read_exact_at(&mut target, buffer).ok()?;
        let is_own_path = target == self.job.modules[ModuleId::PROGRAM.0].as_os_str().as_bytes();
        // The loader gets the true path, since it must still find the program's own libraries by `$ORIGIN`.
        if !is_own_path || self.is_by_loader(pid, &registers) {
            return None;
        }
        // `readlink` writes no final zero, so a program may rely on having cleared the buffer. If the replacement is
        // shorter, the end of the true path must not be left there.
        memory.write_all_at(&vec![0; target.len()], buffer).ok()?;
        registers.rax = capacity.min(replacement.len() as u64);
        memory.write_all_at(&replacement[..registers.rax as usize], buffer).ok()?;
        ptrace::setregs(pid, registers).ok()
    }
}
