//! Following the program's forks, clones and execs, and forgetting the threads that have ended.
//!
//! Threads that share an address space run one at a time, in the *turns* that `turns.rs` gives them. A *trap* is the
//! `int3` instruction that we write at a breakpoint.

use std::io;

use nix::libc;
use nix::sys::ptrace::{self, Event, Options};
use nix::sys::signal::Signal;
use nix::sys::wait::WaitStatus;
use nix::unistd::Pid;

use super::address_space::AddressSpace;
use super::injection::Action;
use super::tracer::{Next, Process, Thread, Tracer};
use super::turns::Turns;
use super::{Status, proc_entry, signals, start};
use crate::verify::run::{Fork, ModuleId, ProcessStep, SpaceId, ThreadId, ThreadRecord};

/// What one process has created so far.
#[derive(Default)]
pub struct ChildCounts {
    threads: u32,
    forks: u32,
    vforks: u32,
}

impl Tracer<'_> {
    /// Waits for the stop that follows the program's own exec.
    pub fn attach(&mut self) -> io::Result<()> {
        let pid = self.program;
        if self.tracees.wait_for_stop(pid)? != Status::Standard(WaitStatus::Stopped(pid, Signal::SIGTRAP)) {
            return Err(io::Error::other("ended before it could be traced"));
        }
        let descendants = Options::PTRACE_O_TRACEFORK | Options::PTRACE_O_TRACEVFORK | Options::PTRACE_O_TRACECLONE;
        let events = Options::PTRACE_O_TRACEEXEC | Options::PTRACE_O_TRACESYSGOOD;
        ptrace::setoptions(pid, Options::PTRACE_O_EXITKILL | descendants | events)?;
        self.run.has_fixed_layout = start::has_fixed_layout(pid);
        self.enter_new_program(pid, Vec::new(), signals::inherited_trap_action(pid)?)?;
        let own_mapping = self.process(pid).space.mappings_of(ModuleId::PROGRAM).next();
        self.run.load_bias = own_mapping.map_or(0, |mapping| mapping.load_bias);
        Ok(())
    }

    fn enter_new_program(
        &mut self,
        pid: Pid,
        ancestry: Vec<ProcessStep>,
        trap_action: Option<Action>,
    ) -> io::Result<()> {
        let space = self.add_process(AddressSpace::new(pid)?, trap_action);
        self.add_thread(pid, space, ThreadRecord { ancestry, number_in_process: 1, ..ThreadRecord::default() });
        // It is the only thread of its new address space, so it gets the turn at once.
        self.process(pid).turns.start_next_turn();
        self.update_mappings(pid)?;
        self.run.programs.insert(proc_entry(pid)?.exe().map_err(io::Error::other)?);
        self.hide_vdso(pid)
    }

    fn add_process(&mut self, space: AddressSpace, trap_action: Option<Action>) -> SpaceId {
        let id = SpaceId(self.spaces_made);
        self.spaces_made += 1;
        self.processes
            .insert(id, Process { space, turns: Turns::default(), children: Default::default(), trap_action });
        id
    }

    fn add_thread(&mut self, pid: Pid, space: SpaceId, record: ThreadRecord) {
        self.threads.insert(pid, Thread::new(ThreadId(self.run.threads.len() as u32), space));
        self.run.threads.push(record);
        let schedule = self.job.conditions.schedule;
        self.process(pid).turns.add_new_thread(pid, schedule);
    }

    pub fn forget_thread(&mut self, pid: Pid, has_finished: bool) {
        self.unannounced.remove(&pid);
        if !self.threads.contains_key(&pid) {
            return;
        }
        self.rearm(pid);
        self.watchdog.end_slice(pid);
        let Thread { id, space, .. } = *self.thread(pid);
        self.run.threads[id.0 as usize].has_finished = has_finished;
        let turns = &mut self.process(pid).turns;
        turns.remove_thread(pid);
        if turns.threads == 0 {
            self.processes.remove(&space);
        }
        self.threads.remove(&pid);
        self.keep_running(space);
    }

    fn ancestry_of(&mut self, pid: Pid) -> Vec<ProcessStep> {
        let id = self.thread(pid).id;
        self.run.threads[id.0 as usize].ancestry.clone()
    }

    /// Deals with a fork, a clone or an exec. The thread is still in that system call.
    pub fn on_event(&mut self, pid: Pid, event: i32) -> io::Result<Next> {
        // For an exec, this is the id that the calling thread had. Otherwise it is the id of the child.
        let other = Pid::from_raw(ptrace::getevent(pid)? as i32);
        if event == Event::PTRACE_EVENT_EXEC as i32 {
            self.on_exec(pid, other)?;
        } else {
            self.on_child(pid, other, event)?;
        }
        self.thread(pid).is_in_syscall = true;
        // The parent of a `vfork` sleeps until its child has exited or called exec.
        Ok(if event == Event::PTRACE_EVENT_VFORK as i32 { Next::Block } else { Next::Continue })
    }

    /// Whichever thread calls exec takes over the id of the process. `caller` is the id that it had before.
    fn on_exec(&mut self, pid: Pid, caller: Pid) -> io::Result<()> {
        let mut ancestry = self.ancestry_of(pid);
        ancestry.push(ProcessStep::Exec);
        // An exec removes handlers, but an ignored signal stays ignored.
        let trap_action = self.process(pid).trap_action.filter(Action::ignores_signal);
        if caller != pid {
            self.tracees.alive.remove(&caller);
            self.forget_thread(caller, true);
        }
        self.forget_thread(pid, true);
        self.enter_new_program(pid, ancestry, trap_action)
    }

    fn on_child(&mut self, parent: Pid, child: Pid, event: i32) -> io::Result<()> {
        let rearmed = self.rearm(parent);
        // A new tracee stops before its first instruction, unless it is killed first.
        if !self.unannounced.remove(&child) && self.tracees.wait_for_stop(child).is_err() {
            return Ok(());
        }
        let flags = self.clone_flags(parent)?;
        let mut record =
            ThreadRecord { ancestry: self.ancestry_of(parent), number_in_process: 1, ..Default::default() };
        let counts = &mut self.process(parent).children;
        if flags & libc::CLONE_THREAD != 0 {
            counts.threads += 1;
            record.number_in_process += counts.threads;
        } else if event == Event::PTRACE_EVENT_VFORK as i32 {
            counts.vforks += 1;
            record.ancestry.push(ProcessStep::Vfork(counts.vforks));
        } else {
            counts.forks += 1;
            record.ancestry.push(ProcessStep::Fork(counts.forks));
        }

        let parent_space = self.thread(parent).space;
        if flags & libc::CLONE_VM != 0 {
            self.add_thread(child, parent_space, record);
            return Ok(());
        }
        let Process { space, trap_action, .. } = &self.processes[&parent_space];
        let child_space = self.add_process(space.copied_to(child)?, *trap_action);
        self.forks.push(Fork { parent: parent_space, child: child_space });
        self.add_thread(child, child_space, record);
        // If the parent had a trap taken out when its memory was copied, the child's copy lacks that trap too.
        self.thread(child).disarmed = rearmed;
        self.rearm(child);
        self.keep_running(child_space);
        Ok(())
    }

    /// The flags of the `clone` that this thread is making. For `fork` and `vfork`, the flags that would do the same.
    fn clone_flags(&mut self, pid: Pid) -> io::Result<i32> {
        let registers = ptrace::getregs(pid)?;
        Ok(match registers.orig_rax.cast_signed() {
            libc::SYS_clone => registers.rdi as i32,
            libc::SYS_clone3 => self.process(pid).space.word_at(registers.rdi)? as i32,
            libc::SYS_vfork => libc::CLONE_VM,
            _ => 0,
        })
    }
}
