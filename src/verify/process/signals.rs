//! Passing a signal on to the program.

use std::io;
use std::os::unix::fs::FileExt;

use nix::libc::{self, user_regs_struct};
use nix::sys::ptrace;
use nix::sys::signal::Signal;
use nix::sys::wait::WaitStatus;
use nix::unistd::Pid;

use super::proc_entry;
use super::tracer::Tracer;

const SYSCALL_INSTRUCTION_BYTES: u64 = 2;
/// A function may keep data this far below the stack pointer.
const RED_ZONE: u64 = 128;

/// What the program has asked to happen on SIGTRAP.
///
/// If a thread hits a breakpoint while SIGTRAP is blocked, as it is in its own handler, Linux resets the signal's
/// action to the default. So the action is kept here, to be set again.
#[derive(Clone, Copy)]
pub struct TrapAction {
    /// The kernel's `struct sigaction`: the handler, the flags, the restorer and the mask.
    words: [u64; 4],
    /// The address of the `syscall` instruction that set it.
    set_at: u64,
}

fn has_handler(pid: Pid, signal: Signal) -> Option<bool> {
    let caught_signals = proc_entry(pid).ok()?.status().ok()?.sigcgt;
    Some(caught_signals & (1 << (signal as i32 - 1)) != 0)
}

/// Whether the signal will run a handler at a point that depends on timing. That is not so if the program has
/// caused the signal itself, or is waiting in a system call.
fn is_asynchronous(pid: Pid, signal: Signal, registers: &user_regs_struct) -> bool {
    use Signal::*;
    /// The kernel's internal errors for a system call that a signal has interrupted, such as `ERESTARTSYS`.
    const RESTART_ERRORS: std::ops::RangeInclusive<i64> = -516..=-512;
    let (call, result) = (registers.orig_rax.cast_signed(), registers.rax.cast_signed());
    let is_caused_by_program = matches!(signal, SIGSEGV | SIGBUS | SIGFPE | SIGILL | SIGTRAP | SIGPIPE)
        || [libc::SYS_kill, libc::SYS_tgkill, libc::SYS_tkill, libc::SYS_rt_sigprocmask].contains(&call);
    let interrupts_call = call >= 0 && (RESTART_ERRORS.contains(&result) || result == -i64::from(libc::EINTR));
    let is_waiting = interrupts_call || [libc::SYS_wait4, libc::SYS_waitid].contains(&call);
    !is_caused_by_program && !is_waiting && has_handler(pid, signal).unwrap_or(true)
}

impl Tracer<'_> {
    pub fn pass_on_signal(&mut self, pid: Pid, signal: Signal, registers: &user_regs_struct) -> io::Result<()> {
        let is_watched = self.process(pid).space.has_watched_module();
        if is_watched && self.run.asynchronous_signal.is_none() && is_asynchronous(pid, signal, registers) {
            self.run.asynchronous_signal = Some(signal.as_str());
        }
        if signal == Signal::SIGTRAP
            && let Some(action) = self.process(pid).trap_action
        {
            self.restore_trap_action(pid, action, registers)?;
        }
        self.thread(pid).signal = Some(signal);
        Ok(())
    }

    /// The thread is about to call `rt_sigaction`.
    pub fn note_trap_action(&mut self, pid: Pid, registers: &user_regs_struct) {
        let (signal, new_action) = (registers.rdi, registers.rsi);
        if signal != Signal::SIGTRAP as u64 || new_action == 0 {
            return;
        }
        let process = self.process(pid);
        let words = [0, 8, 16, 24].map(|offset| process.space.word_at(new_action.wrapping_add(offset)).unwrap_or(0));
        process.trap_action = Some(TrapAction { words, set_at: registers.rip - SYSCALL_INSTRUCTION_BYTES });
    }

    /// Makes the thread call `rt_sigaction` again, and leaves it as it was: about to get a SIGTRAP.
    fn restore_trap_action(&mut self, pid: Pid, action: TrapAction, registers: &user_regs_struct) -> io::Result<()> {
        const MASK_BYTES: u64 = 8;
        let details = ptrace::getsiginfo(pid)?;
        let bytes = action.words.map(u64::to_le_bytes).concat();
        let scratch = registers.rsp.wrapping_sub(RED_ZONE + bytes.len() as u64);
        self.process(pid).space.memory.write_all_at(&bytes, scratch)?;
        let call = user_regs_struct {
            rip: action.set_at,
            rax: libc::SYS_rt_sigaction as u64,
            rdi: Signal::SIGTRAP as u64,
            rsi: scratch,
            rdx: 0,
            r10: MASK_BYTES,
            // This tells the kernel that there is no interrupted call to restart.
            orig_rax: u64::MAX,
            ..*registers
        };
        ptrace::setregs(pid, call)?;
        loop {
            ptrace::step(pid, None)?;
            match self.tracees.wait(Some(pid))? {
                WaitStatus::Stopped(_, Signal::SIGTRAP) => break,
                WaitStatus::Stopped(_, Signal::SIGSTOP) => {}
                _ => return Err(io::Error::other("got another signal while its SIGTRAP handler was being restored")),
            }
        }
        let [_, flags, ..] = action.words;
        if flags as i32 & libc::SA_RESETHAND != 0 {
            self.process(pid).trap_action = None;
        }
        ptrace::setregs(pid, *registers)?;
        Ok(ptrace::setsiginfo(pid, &details)?)
    }
}
