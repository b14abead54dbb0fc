//! Whose turn it is to run.
//!
//! Of the threads that share an address space, only one at a time runs the program's code. Each of the others is
//! stopped, or is in a system call and will stop at its end. So no thread can miss a breakpoint that has been taken out
//! for another, and no variable changes while it is being read.
//!
//! A turn ends at a system call that may block, after some number of breakpoints, or after `TIME_SLICE` without a stop.

use std::collections::VecDeque;
use std::sync::Mutex;
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use rustc_hash::FxHashMap;

use crate::verify::run::Schedule;

const TIME_SLICE: Duration = Duration::from_millis(20);
const STOPS_IN_LONG_TURN: u32 = 1024;
/// A prime, so that turns end at different places in a loop.
const STOPS_IN_SHORT_TURN: u32 = 7;

/// The turns in one address space.
#[derive(Default)]
pub struct Turns {
    /// How many threads share the address space.
    pub threads: usize,
    pub current: Option<Pid>,
    /// The stopped threads that wait for a turn.
    waiting: VecDeque<Pid>,
    stops_in_turn: u32,
}

impl Turns {
    pub fn add_new_thread(&mut self, pid: Pid, schedule: Schedule) {
        self.threads += 1;
        match schedule {
            Schedule::OldestFirst => self.waiting.push_back(pid),
            Schedule::NewestFirst => self.waiting.push_front(pid),
        }
    }

    pub fn remove_thread(&mut self, pid: Pid) {
        self.threads -= 1;
        self.waiting.retain(|&other| other != pid);
        self.end_turn_of(pid);
    }

    pub fn end_turn_of(&mut self, pid: Pid) {
        if self.current == Some(pid) {
            self.current = None;
        }
    }

    pub fn enqueue(&mut self, pid: Pid) {
        self.end_turn_of(pid);
        self.waiting.push_back(pid);
    }

    /// If it is nobody's turn, gives it to the thread that is next, and returns that thread.
    pub fn start_next_turn(&mut self) -> Option<Pid> {
        if self.current.is_some() {
            return None;
        }
        self.stops_in_turn = 0;
        self.current = self.waiting.pop_front();
        self.current
    }

    pub fn is_contended(&self) -> bool {
        !self.waiting.is_empty()
    }

    /// Counts a breakpoint, and returns whether the turn should end there. A process's first thread always has long
    /// turns, so that it has created its workers before the schedule chooses among them.
    pub fn count_stop(&mut self, schedule: Schedule, is_first_thread: bool) -> bool {
        let is_short = schedule == Schedule::NewestFirst && !is_first_thread;
        self.stops_in_turn = self.stops_in_turn.saturating_add(1);
        let length_of_turn = if is_short { STOPS_IN_SHORT_TURN } else { STOPS_IN_LONG_TURN };
        self.is_contended() && self.stops_in_turn >= length_of_turn
    }
}

/// Interrupts the program from another thread of ours, while the tracer is blocked in its wait.
#[derive(Default)]
pub struct Watchdog {
    /// The running threads that others are waiting for, each with the time at which it was last resumed.
    running_since: Mutex<FxHashMap<Pid, Instant>>,
}

impl Watchdog {
    pub fn start_slice(&self, pid: Pid) {
        if let Ok(mut running_since) = self.running_since.lock() {
            running_since.entry(pid).or_insert_with(Instant::now);
        }
    }

    pub fn end_slice(&self, pid: Pid) {
        if let Ok(mut running_since) = self.running_since.lock() {
            running_since.remove(&pid);
        }
    }

    /// Ends overlong turns until the run is over. Kills the program at the timeout or on Ctrl-C, and returns whether
    /// it did.
    pub fn watch(&self, program: Pid, timeout: Duration, is_over: &Receiver<()>) -> bool {
        let start = Instant::now();
        while is_over.recv_timeout(TIME_SLICE) == Err(RecvTimeoutError::Timeout) {
            if start.elapsed() >= timeout || crate::interrupt::check().is_err() {
                return kill(program, Signal::SIGKILL).is_ok();
            }
            let Ok(running_since) = self.running_since.lock() else { continue };
            for (&pid, since) in running_since.iter() {
                if since.elapsed() >= TIME_SLICE {
                    // The signal is for the whole process, but Linux gives it to the named thread if that can run.
                    _ = kill(pid, Signal::SIGSTOP);
                }
            }
        }
        false
    }
}
