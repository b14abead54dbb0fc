//! Putting off Ctrl-C until temporary files are gone.

use std::io;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, LazyLock};

use signal_hook::consts::signal;

/// Handlers cannot be taken back, so the process has one set, which a flag turns to the default action.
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

/// Runs `work`, which should give up once `check` fails. Then ends the process as a signal meanwhile would have.
pub fn deferred<T>(work: impl FnOnce() -> T) -> io::Result<T> {
    let handlers = HANDLERS.as_ref().map_err(|cause| io::Error::other(cause.to_string()))?;
    let is_outermost = handlers.stops_at_once.swap(false, Ordering::SeqCst);
    let outcome = work();
    handlers.stops_at_once.store(is_outermost, Ordering::SeqCst);
    if let (true, number @ 1..) = (is_outermost, handlers.signal.load(Ordering::SeqCst)) {
        signal_hook::low_level::emulate_default_handler(number as i32)?;
    }
    Ok(outcome)
}

/// Fails if a signal is waiting for deferred work to end.
pub fn check() -> io::Result<()> {
    let is_asked = HANDLERS.as_ref().is_ok_and(|handlers| handlers.signal.load(Ordering::Relaxed) != 0);
    if is_asked { Err(io::Error::other("interrupted")) } else { Ok(()) }
}

/// The signals to clean up after. One that we were started to ignore, as by `nohup`, has to stay ignored.
fn stop_signals() -> Vec<i32> {
    let mut signals = vec![signal::SIGINT, signal::SIGTERM];
    // Only Linux tells which those are without `unsafe`, so elsewhere a hang-up is left alone.
    if cfg!(target_os = "linux")
        && let Ok(status) = std::fs::read_to_string("/proc/self/status")
        && let Some(mask) = status.lines().find_map(|line| line.strip_prefix("SigIgn:"))
        && let Ok(ignored) = u128::from_str_radix(mask.trim(), 16)
    {
        #[cfg(unix)]
        signals.push(signal::SIGHUP);
        signals.retain(|number| ignored >> (number - 1) & 1 == 0);
    }
    signals
}
