//! A spinner that counts stops, on a terminal only.

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use crate::error::{Error, Result};
use crate::report::text::printable;

pub struct Progress(ProgressBar);

impl Progress {
    pub fn start() -> Result<Self> {
        let style = ProgressStyle::with_template("{spinner} Running {msg} (stops: {human_pos}, {elapsed})")
            .map_err(Error::new)?;
        let bar = ProgressBar::new_spinner().with_style(style).with_finish(ProgressFinish::AndClear);
        bar.enable_steady_tick(std::time::Duration::from_millis(120));
        Ok(Self(bar))
    }

    pub fn announce(&self, program: &str) {
        self.0.set_message(printable(program).into_owned());
    }

    pub fn count_stop(&self) {
        self.0.inc(1);
    }
}
