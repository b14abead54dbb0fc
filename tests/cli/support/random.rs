//! Tests on generated inputs, which proptest shrinks when they fail.

use std::fmt;

use proptest::prelude::*;
use proptest::test_runner::{RngSeed, TestRunner};

/// A generated file. A failure prints it as it is, ready to be saved and run.
pub struct Text(pub String);

impl fmt::Debug for Text {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "\n{}", self.0)
    }
}

/// Runs `test` on the same `cases` inputs every time. `DBGSTATS_SEEDS=N` makes it N times as many.
pub fn for_each(cases: u32, inputs: impl Strategy<Value = Text>, test: impl Fn(&str)) {
    let config = ProptestConfig {
        cases: cases * std::env::var("DBGSTATS_SEEDS").map_or(1, |times| times.parse().unwrap()),
        rng_seed: RngSeed::Fixed(5),
        failure_persistence: None,
        max_shrink_iters: 5000,
        max_shrink_time: 60_000,
        ..ProptestConfig::default()
    };
    let passes = |Text(text)| {
        test(&text);
        Ok(())
    };
    TestRunner::new(config).run(&inputs, passes).unwrap_or_else(|failure| panic!("{failure}"));
}
