//! One variable's coverage in one compiled object, and the figure by which a search for the pass that loses it compares
//! two compiles.

use crate::model::{CodeCounts, LineMark, Ratio};

/// Coverage moves by a few points whenever the code around a variable changes size. A smaller fall is no loss.
pub const SMALLEST_LOSS: f64 = 5.0;
/// A function's prologue is enough to keep a variable below 100%. So this much, in percent, counts as whole.
pub const NEARLY_WHOLE: f64 = 90.0;

#[derive(Clone, Default)]
pub struct Measurement {
    /// 0/0 if the variable's scope has no code.
    pub coverage: Ratio,
    pub code: CodeCounts,
    pub lines: Vec<LineMark>,
    /// The lines of its function at which a debugger stops, in order. They are known even if the object omits the
    /// variable.
    pub stops: Vec<u32>,
    /// Several variables share its name and line, and the object lacks some of them, so this may describe another one.
    pub is_uncertain: bool,
}

impl Measurement {
    /// A variable whose scope has no code is as lost as one without a location.
    pub fn percent(&self) -> f64 {
        self.coverage.percent().unwrap_or(0.0)
    }

    /// Whether this measurement regains at least half of the coverage that `worse` lacks, and that gain is more than
    /// noise.
    pub fn regains_half_of_loss_in(&self, worse: &Self) -> bool {
        let missing = 100.0 - worse.percent();
        self.percent() - worse.percent() >= SMALLEST_LOSS.max(missing / 2.0)
    }

    /// Whether the variable is available at the line.
    pub fn has_at(&self, line: u32) -> bool {
        self.mark(line).is_some_and(|mark| mark.has(LineMark::AVAILABLE))
    }

    /// Whether a debugger stops at the line and cannot show the variable.
    pub fn lacks_at(&self, line: u32) -> bool {
        self.stops.binary_search(&line).is_ok() && !self.has_at(line)
    }

    /// The lines at which a debugger stops and cannot show the variable, including those outside its scope.
    pub fn lines_lacking(&self) -> impl Iterator<Item = u32> {
        self.stops.iter().copied().filter(|&line| !self.has_at(line))
    }

    pub fn mark(&self, line: u32) -> Option<LineMark> {
        LineMark::find(&self.lines, line)
    }

    /// The lines that have the variable here, and at which a debugger stops without it in `after`.
    pub fn lines_lost_in(&self, after: &Self) -> Vec<u32> {
        after.lines_lacking().filter(|&line| self.has_at(line)).collect()
    }
}

#[cfg(test)]
impl Measurement {
    /// With this coverage in percent, and a statement at each of lines 1 to 9.
    pub fn pretend(percent: u64, lacking: &[u32]) -> Self {
        let flags = |line| LineMark::STATEMENT | if lacking.contains(&line) { 0 } else { LineMark::AVAILABLE };
        let lines = (1..10).map(|line| LineMark::new(line, flags(line))).collect();
        Self { coverage: Ratio::new(percent, 100), lines, stops: (1..10).collect(), ..Self::default() }
    }
}

/// The figure by which a search compares compiles.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum SearchMetric {
    /// The share of its scope that is covered.
    Bytes,
    /// The share of these lines at which it is not missing. There is at least one.
    Lines(Vec<u32>),
}

impl SearchMetric {
    /// In percent.
    pub fn of(&self, measurement: &Measurement) -> f64 {
        match self {
            Self::Lines(lines) if measurement.coverage.whole > 0 => {
                let not_missing = lines.iter().filter(|&&line| !measurement.lacks_at(line)).count();
                100.0 * not_missing as f64 / lines.len() as f64
            }
            _ => measurement.percent(),
        }
    }
}
