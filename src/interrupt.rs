//! Putting off Ctrl-C until temporary files are gone.

use std::cell::Cell;
use std::io;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, LazyLock};

use signal_hook::consts::signal;

/// A signal handler cannot be removed, so the process installs one set for good. While `stops_at_once` is set, they
/// do what the signal does by default.
struct Handlers {
    /// The signal that asked us to stop, or 0.
    signal: Arc<AtomicUsize>,
    stops_at_once: Arc<AtomicBool>,
}

static HANDLERS: LazyLock<io::Result<Handlers>> = LazyLock::new(|| {
    let handlers = Handlers { signal: Arc::default(), stops_at_once: Arc::new(true.into()) };
    for number in stop_signals() {
        signal_hook::flag::register_conditional_default(number, handlers.stops_at_once.clone())?;
        signal_hook::flag::register_usize(number, handlers.signal.clone(), number as usize)?;
    }
    Ok(handlers)
});

/// Runs `work` with signals put off. It should give up once [`check`] fails. If a signal arrived meanwhile, this then
/// ends the process as that signal would have.
pub fn deferred<T>(work: impl FnOnce() -> T) -> io::Result<T> {
    let handlers = HANDLERS.as_ref().map_err(|cause| io::Error::other(cause.to_string()))?;
    let is_outermost = handlers.stops_at_once.swap(false, Ordering::SeqCst);
    let outcome = work();
    handlers.stops_at_once.store(is_outermost, Ordering::SeqCst);
    let number = handlers.signal.load(Ordering::SeqCst);
    if is_outermost && number != 0 {
        signal_hook::low_level::emulate_default_handler(number as i32)?;
    }
    Ok(outcome)
}

thread_local! {
    /// Whether this thread is in [`finish`], after a signal.
    static IS_FINISHING: Cell<bool> = const { Cell::new(false) };
}

/// Runs short work that saves a result, even after a signal. If the work gives up because of one, it is run a second
/// time, during which [`check`] does not fail.
pub fn finish<T, E>(work: impl Fn() -> Result<T, E>) -> Result<T, E> {
    let outcome = work();
    if outcome.is_ok() || check().is_ok() {
        return outcome;
    }
    IS_FINISHING.set(true);
    let outcome = work();
    IS_FINISHING.set(false);
    outcome
}

/// Whether a signal is waiting for deferred work to end.
pub fn is_pending() -> bool {
    HANDLERS.as_ref().is_ok_and(|handlers| handlers.signal.load(Ordering::Relaxed) != 0)
}

/// Fails if work should give up because a signal is waiting.
pub fn check() -> io::Result<()> {
    if is_pending() && !IS_FINISHING.get() { Err(io::Error::other("interrupted")) } else { Ok(()) }
}

/// The signals to clean up after. One that we were started to ignore, as by `nohup`, has to stay ignored.
#[cfg(target_os = "linux")]
fn stop_signals() -> Vec<i32> {
    let Ok(status) = procfs::process::Process::myself().and_then(|process| process.status()) else {
        return vec![signal::SIGINT, signal::SIGTERM];
    };
    // The lowest bit of the mask stands for signal 1.
    let is_ignored = |number: i32| status.sigign & (1 << (number - 1)) != 0;
    [signal::SIGINT, signal::SIGTERM, signal::SIGHUP].into_iter().filter(|&number| !is_ignored(number)).collect()
}

/// Other systems cannot tell without `unsafe` whether we run under `nohup`, so a hang-up is left alone.
#[cfg(not(target_os = "linux"))]
fn stop_signals() -> Vec<i32> {
    vec![signal::SIGINT, signal::SIGTERM]
}
