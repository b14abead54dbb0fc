//! How long each phase of a command took, for `--time`.

use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

/// Each phase with its time so far, in the order in which they first ended. None unless `--time` was given.
static PHASES: Mutex<Option<Vec<(&'static str, Duration)>>> = Mutex::new(None);

pub fn enable() {
    *PHASES.lock().unwrap_or_else(PoisonError::into_inner) = Some(Vec::new());
}

/// Does `work`, and adds the time that it took to the phase of this name.
pub fn phase<T>(name: &'static str, work: impl FnOnce() -> T) -> T {
    let start = Instant::now();
    let result = work();
    let elapsed = start.elapsed();
    if let Some(phases) = PHASES.lock().unwrap_or_else(PoisonError::into_inner).as_mut() {
        match phases.iter_mut().find(|(known, _)| *known == name) {
            Some((_, total)) => *total += elapsed,
            None => phases.push((name, elapsed)),
        }
    }
    result
}

/// The phases that have ended. Those that ran side by side, as for the objects of an archive, are added up.
pub fn finished_phases() -> Vec<(&'static str, Duration)> {
    PHASES.lock().unwrap_or_else(PoisonError::into_inner).clone().unwrap_or_default()
}
