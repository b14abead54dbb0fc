//! Telling the user that a long run is alive: a spinner on a terminal, and a line now and then in a log.

use std::io::Write;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use crate::error::{Error, Result};
use crate::report::text::printable;

const SECONDS_BETWEEN_LINES: u64 = 15;

pub struct Progress {
    /// What its position counts.
    counted: &'static str,
    bar: ProgressBar,
    /// When the last line was printed, in multiples of `SECONDS_BETWEEN_LINES` since the start.
    intervals: AtomicU64,
}

impl Progress {
    pub fn start(counted: &'static str) -> Result<Self> {
        let style =
            ProgressStyle::with_template(&format!("{{spinner}} {{msg}} ({counted}: {{human_pos}}, {{elapsed}})"))
                .map_err(Error::new)?;
        let bar = ProgressBar::new_spinner().with_style(style).with_finish(ProgressFinish::AndClear);
        bar.enable_steady_tick(Duration::from_millis(120));
        Ok(Self { counted, bar, intervals: AtomicU64::new(0) })
    }

    /// For work that is a step of other work, which shows its own progress.
    pub fn silent() -> Self {
        Self { counted: "", bar: ProgressBar::hidden(), intervals: AtomicU64::new(u64::MAX) }
    }

    pub fn announce(&self, stage: &str) {
        self.bar.set_message(printable(stage).to_string());
    }

    pub fn count_one(&self) {
        self.bar.inc(1);
        self.tick();
    }

    pub fn count(&self) -> u64 {
        self.bar.position()
    }

    /// Prints a line if there is no spinner and one is due.
    pub fn tick(&self) {
        let seconds = self.bar.elapsed().as_secs();
        let intervals = seconds / SECONDS_BETWEEN_LINES;
        let is_due = self.intervals.fetch_max(intervals, Ordering::Relaxed) < intervals;
        if is_due && self.bar.is_hidden() {
            let _ =
                writeln!(std::io::stderr(), "{} ({}: {}, {seconds}s)", self.bar.message(), self.counted, self.count());
        }
    }

    pub fn finish(&self) {
        self.bar.finish_and_clear();
    }
}
