//! The loop that waits for each stop, deals with it, and resumes a thread.
//!
//! Threads that share an address space run one at a time, in the *turns* that `turns.rs` gives them. A *trap* is the
//! `int3` instruction that we write at a breakpoint. To go on from one, we take it out, and later *rearm* it by putting
//! it back.

use std::cell::{OnceCell, RefCell};
use std::io;

use nix::errno::Errno;
use nix::libc::{self, siginfo_t, user_regs_struct};
use nix::sys::ptrace;
use nix::sys::signal::Signal;
use nix::sys::wait::WaitStatus;
use nix::unistd::Pid;
use rustc_hash::{FxHashMap, FxHashSet};

use super::address_space::{AddressSpace, Trap};
use super::family::ChildCounts;
use super::injection::Action;
use super::stopped::{Stopped, in_dwarf_order};
use super::turns::{Turns, Watchdog};
use super::{Status, Tracees};
use crate::verify::run::{Address, Exit, Fork, Job, Observer, Resume, Run, SpaceId, ThreadId};

/// An address space, and what is kept about the threads in it.
pub struct Process {
    pub space: AddressSpace,
    pub turns: Turns,
    pub children: ChildCounts,
    /// What the program has asked to happen on SIGTRAP. Linux resets the action to the default if a thread hits a
    /// breakpoint while SIGTRAP is ignored, or is blocked as it is in its own handler. So we have to remember it.
    pub trap_action: Option<Action>,
}

#[derive(Default)]
pub struct Thread {
    pub id: ThreadId,
    pub space: SpaceId,
    pub is_in_syscall: bool,
    /// To be delivered when it is resumed.
    pub signal: Option<Signal>,
    /// The `siginfo_t` of each pending signal that an `Injection` has had to send again, oldest first.
    pub intercepted_signals: Vec<siginfo_t>,
    /// The address of the trap that was taken out so that this thread could run its instruction.
    pub disarmed: Option<u64>,
    is_stepping: bool,
    /// Set if the thread was observed at a breakpoint, and then was interrupted or lost its turn before it could run
    /// the instruction there. It will hit that breakpoint again, and must not be observed twice. This holds its `rip`
    /// and `rsp`, by which the repeat is recognised.
    already_observed: Option<(u64, u64)>,
}

impl Thread {
    pub fn new(id: ThreadId, space: SpaceId) -> Self {
        Self { id, space, ..Self::default() }
    }
}

/// What a thread does after a stop.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Next {
    /// It goes on if it is its turn, and otherwise waits for one.
    Continue,
    /// It lets the others have a turn first.
    Yield,
    /// It goes on with a system call that may block, so its turn ends.
    Block,
    /// It is no longer traced, so that a signal can end its process.
    Detached,
    EndRun,
}

pub struct Tracer<'a> {
    pub program: Pid,
    pub job: Job<'a>,
    pub run: Run,
    pub tracees: Tracees,
    pub threads: FxHashMap<Pid, Thread>,
    pub processes: FxHashMap<SpaceId, Process>,
    /// How many address spaces there have been, which gives the next one its id.
    pub spaces_made: usize,
    pub forks: Vec<Fork>,
    /// The new tracees that have stopped before their parents have reported them.
    pub unannounced: FxHashSet<Pid>,
    /// The breakpoints that are no longer wanted.
    pub removed: FxHashSet<Address>,
    pub syscall_stops: u32,
    pub watchdog: &'a Watchdog,
}

impl<'a> Tracer<'a> {
    pub fn new(program: Pid, job: Job<'a>, watchdog: &'a Watchdog) -> Self {
        Self {
            program,
            job,
            run: Run::default(),
            tracees: Tracees::new(program),
            threads: FxHashMap::default(),
            processes: FxHashMap::default(),
            spaces_made: 0,
            forks: Vec::new(),
            unannounced: FxHashSet::default(),
            removed: FxHashSet::default(),
            syscall_stops: 0,
            watchdog,
        }
    }

    pub fn thread(&mut self, pid: Pid) -> &mut Thread {
        self.threads.get_mut(&pid).expect("only the stops of known threads are dealt with")
    }

    pub fn process(&mut self, pid: Pid) -> &mut Process {
        let space = self.thread(pid).space;
        self.processes.get_mut(&space).expect("a process is kept for as long as it has a thread")
    }

    pub fn run_to_end(&mut self, observe: Observer<'_>) -> io::Result<Exit> {
        self.attach()?;
        self.proceed(self.program, Next::Continue);
        loop {
            let (pid, status) = self.tracees.wait_for_any()?;
            self.watchdog.end_slice(pid);
            if let Some(exit) = status.exit() {
                if pid == self.program {
                    return Ok(exit);
                }
                self.forget_thread(pid, matches!(exit, Exit::Status(_)));
                continue;
            }
            if !self.threads.contains_key(&pid) {
                self.unannounced.insert(pid);
                continue;
            }
            let next = match status {
                Status::StoppedByRealTimeSignal(signal) => self.on_signal(pid, signal, observe),
                Status::Standard(WaitStatus::Stopped(_, signal)) => self.on_signal(pid, signal as i32, observe),
                Status::Standard(WaitStatus::PtraceEvent(_, _, event)) => self.on_event(pid, event),
                Status::Standard(WaitStatus::PtraceSyscall(_)) => self.on_system_call(pid),
                _ => Ok(Next::Continue),
            };
            match next {
                Ok(Next::EndRun) => return Ok(Exit::TimedOut),
                Ok(Next::Detached) => {
                    self.tracees.alive.remove(&pid);
                    self.forget_thread(pid, false);
                }
                Ok(next) => self.proceed(pid, next),
                // It was killed while it was stopped, which the next wait reports.
                Err(_) if ptrace::getregs(pid) == Err(Errno::ESRCH) => {}
                Err(error) => return Err(error),
            }
        }
    }

    /// Resumes this stopped thread, or another of its address space, or both.
    fn proceed(&mut self, pid: Pid, next: Next) {
        let space = self.thread(pid).space;
        let turns = &mut self.process(pid).turns;
        if next == Next::Block {
            turns.end_turn_of(pid);
            _ = ptrace::syscall(pid, None);
        } else if next == Next::Continue && turns.current == Some(pid) {
            self.resume(pid);
        } else {
            turns.enqueue(pid);
        }
        self.keep_running(space);
    }

    /// Makes sure that some thread has the turn if any wants it, and that it does not keep the turn for ever.
    pub fn keep_running(&mut self, space: SpaceId) {
        let Some(Process { turns, .. }) = self.processes.get_mut(&space) else { return };
        let starting = turns.start_next_turn();
        if let Some(current) = turns.current
            && turns.is_contended()
        {
            self.watchdog.start_slice(current);
        }
        if let Some(pid) = starting {
            self.resume(pid);
        }
    }

    /// Resuming fails only if the tracee has been killed meanwhile, which the next wait reports.
    fn resume(&mut self, pid: Pid) {
        let stops_at_syscalls = self.process(pid).turns.threads > 1 || self.follows_syscalls();
        let thread = self.thread(pid);
        let signal = thread.signal.take();
        _ = if thread.is_stepping {
            ptrace::step(pid, signal)
        } else if stops_at_syscalls || thread.is_in_syscall {
            ptrace::syscall(pid, signal)
        } else {
            ptrace::cont(pid, signal)
        };
    }

    /// Puts back the trap that was taken out for this thread, unless it has been removed since. Returns its address.
    pub fn rearm(&mut self, pid: Pid) -> Option<u64> {
        let thread = self.thread(pid);
        thread.is_stepping = false;
        let address = thread.disarmed.take()?;
        let trap = self.process(pid).space.trap_at(address)?;
        if self.is_wanted(trap) {
            self.process(pid).space.put_back(address);
        }
        Some(address)
    }

    fn is_wanted(&self, trap: Trap) -> bool {
        trap.breakpoint.is_none_or(|breakpoint| !self.removed.contains(&breakpoint))
    }

    fn on_signal(&mut self, pid: Pid, signal: i32, observe: Observer<'_>) -> io::Result<Next> {
        let was_stepping = self.thread(pid).is_stepping;
        let rearmed = self.rearm(pid);
        if signal == libc::SIGTRAP && was_stepping {
            // Our single step over a breakpoint has ended.
            return Ok(Next::Continue);
        }
        let mut registers = ptrace::getregs(pid)?;
        let trap_address = registers.rip.wrapping_sub(1);
        if signal == libc::SIGTRAP
            && let Some(trap) = self.process(pid).space.trap_at(trap_address)
        {
            registers.rip = trap_address;
            ptrace::setregs(pid, registers)?;
            return self.on_trap(pid, trap, &registers, observe);
        }
        if rearmed == Some(registers.rip) {
            // The signal came before the thread could run the instruction under its breakpoint.
            self.thread(pid).already_observed = Some((registers.rip, registers.rsp));
        }
        // The watchdog ends a turn with SIGSTOP. One from elsewhere is dropped too, since nobody would send SIGCONT.
        if signal == libc::SIGSTOP {
            return Ok(Next::Yield);
        }
        self.pass_on_signal(pid, signal, &registers)
    }

    /// The thread has been moved back to the start of the trap's instruction.
    fn on_trap(
        &mut self,
        pid: Pid,
        trap: Trap,
        registers: &user_regs_struct,
        observe: Observer<'_>,
    ) -> io::Result<Next> {
        let place = (registers.rip, registers.rsp);
        let thread = self.thread(pid);
        let is_repeat = thread.already_observed == Some(place);
        if is_repeat {
            thread.already_observed = None;
        }
        let mut resume = Resume::Step;
        match trap.breakpoint {
            // This is the loader's hook, so a library has come or gone.
            None => self.update_mappings(pid)?,
            Some(address) if !is_repeat && self.is_wanted(trap) => {
                resume = self.observe(pid, address, registers, observe);
                if resume == Resume::EndRun {
                    return Ok(Next::EndRun);
                }
                let (id, schedule) = (self.thread(pid).id, self.job.conditions.schedule);
                let is_first_thread = self.run.thread(id).is_some_and(|it| it.number_in_process == 1);
                let has_turn_ended = self.process(pid).turns.count_stop(schedule, is_first_thread);
                if has_turn_ended {
                    self.thread(pid).already_observed = Some(place);
                    return Ok(Next::Yield);
                }
                if !self.is_wanted(trap) {
                    // The observer has removed the breakpoint, so there is no trap to step over.
                    return Ok(Next::Continue);
                }
            }
            Some(_) => {}
        }
        // Let the thread run the instruction under the trap. `rearm` puts the trap back at the thread's next stop.
        self.process(pid).space.take_out(registers.rip);
        if self.is_wanted(trap) {
            let thread = self.thread(pid);
            thread.disarmed = Some(registers.rip);
            thread.is_stepping = resume == Resume::Step;
        }
        Ok(Next::Continue)
    }

    fn observe(&mut self, pid: Pid, address: Address, registers: &user_regs_struct, observe: Observer<'_>) -> Resume {
        self.run.stops += 1;
        let thread = &self.threads[&pid];
        observe(&mut Stopped {
            pid,
            thread: thread.id,
            space_id: thread.space,
            space: &self.processes[&thread.space].space,
            run: &self.run,
            forks: &self.forks,
            removed: &mut self.removed,
            address,
            load_bias: registers.rip.wrapping_sub(address.offset),
            registers: in_dwarf_order(registers),
            vectors: OnceCell::new(),
            memory_cache: RefCell::default(),
        })
    }

    pub fn update_mappings(&mut self, pid: Pid) -> io::Result<()> {
        let Some(process) = self.processes.get_mut(&self.threads[&pid].space) else { return Ok(()) };
        process.space.update(pid, &self.job, &self.removed, &mut self.run)
    }
}
