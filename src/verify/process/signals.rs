//! Passing a signal on to the program.
//!
//! A tracer passes a signal on by giving its number when it resumes the thread. nix's `Signal` cannot hold a real-time
//! signal, so one of those takes a detour. We give SIGTRAP the action of that signal, deliver a SIGTRAP, and put the
//! real number in the handler's arguments before its first instruction. The kernel still builds the signal frame, sets
//! the mask and restarts an interrupted call.

use std::io;
use std::os::unix::fs::FileExt;

use nix::libc::{self, siginfo_t, user_regs_struct};
use nix::sys::ptrace;
use nix::sys::signal::Signal;
use nix::unistd::Pid;

use super::injection::{Action, Injection, bit_of};
use super::proc_entry;
use super::tracer::{Next, Tracer};

pub fn name_of(signal: i32) -> &'static str {
    Signal::try_from(signal).map_or("a real-time signal", Signal::as_str)
}

fn has_handler(pid: Pid, signal: i32) -> Option<bool> {
    let caught_signals = proc_entry(pid).ok()?.status().ok()?.sigcgt;
    Some(caught_signals & bit_of(signal) != 0)
}

/// The action for SIGTRAP that the program has inherited from whatever started us. None for the default action.
pub fn inherited_trap_action(pid: Pid) -> io::Result<Option<Action>> {
    let ignored_signals = proc_entry(pid)?.status().map_err(io::Error::other)?.sigign;
    let is_ignored = ignored_signals & bit_of(libc::SIGTRAP) != 0;
    Ok(if is_ignored { Some(Action { handler: libc::SIG_IGN as u64, ..Action::default() }) } else { None })
}

/// Whether the signal will run a handler at a point that depends on timing. That is not so if the program has
/// caused the signal itself, or is waiting in a system call.
fn is_asynchronous(pid: Pid, signal: i32, registers: &user_regs_struct) -> bool {
    use libc::{SIGBUS, SIGFPE, SIGILL, SIGPIPE, SIGSEGV, SIGTRAP};
    /// The kernel's internal errors for a system call that a signal has interrupted, such as `ERESTARTSYS`.
    const RESTART_ERRORS: std::ops::RangeInclusive<i64> = -516..=-512;
    #[rustfmt::skip]
    const SENDING_OR_UNBLOCKING: [i64; 6] = [
        libc::SYS_kill, libc::SYS_tgkill, libc::SYS_tkill, libc::SYS_rt_sigqueueinfo, libc::SYS_rt_tgsigqueueinfo,
        libc::SYS_rt_sigprocmask,
    ];
    let (call, result) = (registers.orig_rax.cast_signed(), registers.rax.cast_signed());
    let is_caused_by_program = matches!(signal, SIGSEGV | SIGBUS | SIGFPE | SIGILL | SIGTRAP | SIGPIPE)
        || SENDING_OR_UNBLOCKING.contains(&call);
    let interrupts_call = call >= 0 && (RESTART_ERRORS.contains(&result) || result == -i64::from(libc::EINTR));
    let is_waiting = interrupts_call || [libc::SYS_wait4, libc::SYS_waitid].contains(&call);
    !is_caused_by_program && !is_waiting && has_handler(pid, signal).unwrap_or(true)
}

/// The action with which a SIGTRAP does what this signal's own action says. It lasts for one delivery.
fn as_trap_action(signal: i32, action: Action) -> Action {
    let mask = if action.has_flag(libc::SA_NODEFER) { action.mask } else { action.mask | bit_of(signal) };
    let flags = action.flags | u64::from((libc::SA_NODEFER | libc::SA_RESETHAND).cast_unsigned());
    Action { flags, mask, ..action }
}

impl Tracer<'_> {
    pub fn pass_on_signal(&mut self, pid: Pid, signal: i32, registers: &user_regs_struct) -> io::Result<Next> {
        // If an injection has intercepted this signal and sent it again, its details have to be put back.
        let intercepted = &mut self.thread(pid).intercepted_signals;
        if let Some(position) = intercepted.iter().position(|details| details.si_signo == signal) {
            // It first arrived together with another signal, whose timing has been checked already.
            ptrace::setsiginfo(pid, &intercepted.remove(position))?;
        } else if self.process(pid).space.has_watched_module()
            && self.run.asynchronous_signal.is_none()
            && is_asynchronous(pid, signal, registers)
        {
            self.run.asynchronous_signal = Some(name_of(signal));
        }
        let Ok(standard) = Signal::try_from(signal) else { return self.deliver_real_time_signal(pid, signal) };
        if standard == Signal::SIGTRAP
            && let Some(action) = self.process(pid).trap_action
        {
            if !action.ignores_signal() {
                self.restore_trap_action(pid, action)?;
            } else if ptrace::getsiginfo(pid)?.si_code <= libc::SI_USER {
                // Every breakpoint and single step makes Linux stop ignoring SIGTRAP, so that action cannot be
                // restored. A signal that a process has sent is dropped here instead. One that the program's own trap
                // instruction has caused is fatal without a tracer too, and is passed on.
                return Ok(Next::Continue);
            }
        }
        self.thread(pid).signal = Some(standard);
        Ok(Next::Continue)
    }

    /// Remembers the new action if it is for SIGTRAP. The thread must be about to call `rt_sigaction`.
    pub fn note_trap_action(&mut self, pid: Pid, registers: &user_regs_struct) {
        let (signal, new_action) = (registers.rdi, registers.rsi);
        let process = self.process(pid);
        if signal == Signal::SIGTRAP as u64
            && let Ok(action) = Action::read(&process.space.memory, new_action)
        {
            process.trap_action = Some(action);
        }
    }

    fn begin_injection(&mut self, pid: Pid) -> io::Result<Injection<'_>> {
        let memory = &self.processes[&self.threads[&pid].space].space.memory;
        Injection::begin(pid, &mut self.tracees, memory)
    }

    /// Leaves the thread as it was: about to get a SIGTRAP.
    fn restore_trap_action(&mut self, pid: Pid, action: Action) -> io::Result<()> {
        let details = ptrace::getsiginfo(pid)?;
        let mut injection = self.begin_injection(pid)?;
        injection.set_action(libc::SIGTRAP, action)?;
        let intercepted = injection.end()?;
        self.keep_details(pid, intercepted);
        if action.has_flag(libc::SA_RESETHAND) {
            self.process(pid).trap_action = None;
        }
        Ok(ptrace::setsiginfo(pid, &details)?)
    }

    /// Keeps the details of these signals until they arrive again. A signal that is intercepted a second time has lost
    /// its own details, so those that were kept the first time take their place.
    fn keep_details(&mut self, pid: Pid, intercepted: Vec<siginfo_t>) {
        let kept = &mut self.thread(pid).intercepted_signals;
        let mut earlier = std::mem::take(kept);
        for details in intercepted {
            let position = earlier.iter().position(|it| it.si_signo == details.si_signo);
            kept.push(position.map_or(details, |position| earlier.remove(position)));
        }
        kept.append(&mut earlier);
    }

    fn deliver_real_time_signal(&mut self, pid: Pid, signal: i32) -> io::Result<Next> {
        let mut details = ptrace::getsiginfo(pid)?;
        let mut injection = self.begin_injection(pid)?;
        let action = injection.action(signal)?;
        if action.handler == libc::SIG_DFL as u64 {
            injection.end_with_fatal_signal(signal)?;
            return Ok(Next::Detached);
        }
        let is_ignored = action.ignores_signal();
        if !is_ignored {
            injection.set_action(libc::SIGTRAP, as_trap_action(signal, action))?;
            if action.has_flag(libc::SA_RESETHAND) {
                injection.set_action(signal, Action { handler: libc::SIG_DFL as u64, ..action })?;
            }
        }
        let intercepted = injection.end()?;
        self.keep_details(pid, intercepted);
        if is_ignored {
            return Ok(Next::Continue);
        }

        // The kernel keeps the details only if they are of the signal that is delivered.
        details.si_signo = libc::SIGTRAP;
        ptrace::setsiginfo(pid, &details)?;
        ptrace::step(pid, Signal::SIGTRAP)?;
        self.tracees.wait_for_stop(pid)?;
        // A handler's first argument is the signal. Its second points to the details, which start with the signal.
        let at_handler = ptrace::getregs(pid)?;
        ptrace::setregs(pid, user_regs_struct { rdi: signal as u64, ..at_handler })?;
        self.process(pid).space.memory.write_all_at(&signal.to_le_bytes(), at_handler.rsi)?;
        Ok(Next::Continue)
    }
}
