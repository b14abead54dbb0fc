//! The test of whether a reduced IR module still loses the variable in the same way as the original.
//!
//! A *recipe* is the opt and llc commands that make an object before the blamed pass and one after it. The *lines at
//! stake* are the source lines at which losing the variable matters.

use std::path::Path;

use super::recipe::{INPUT, IR_AFTER, OBJECT_AFTER, OBJECT_BEFORE};
use crate::blame::measurement::{Measurement, SMALLEST_LOSS};
use crate::blame::records::{self, IrChange};
use crate::blame::subject::{Subject, VariableQuery};
use crate::blame::unit;
use crate::error::{InFile, Result};

/// Percentages shift as the code shrinks. So a reduced module need show only half the original fall in coverage, and
/// never more than this many points.
const LARGEST_FALL_ASKED: f64 = 25.0;

/// What a recipe has done to the variable.
pub struct Evidence {
    /// The variable's measurements in the objects, before the pass and after it.
    pub sides: [Measurement; 2],
    /// `None` for a pass of the code generator.
    pub change: Option<IrChange>,
}

impl Evidence {
    /// Reads the files that a recipe leaves. Of several variables with the same name and line, it takes the one whose
    /// coverage falls most.
    pub fn in_folder(folder: &Path, wanted: &VariableQuery) -> Result<Self> {
        let before = unit::measure(&folder.join(OBJECT_BEFORE))?;
        let after = unit::measure(&folder.join(OBJECT_AFTER))?;
        let mut subject = Subject::find(wanted, Some(&before), &after).map_err(|miss| miss.error)?;
        let fall = |nth| subject.read_namesake(&before, nth).percent() - subject.read_namesake(&after, nth).percent();
        subject.ordinal = (0..subject.namesakes).max_by(|&a, &b| fall(a).total_cmp(&fall(b))).unwrap_or(0);
        let text = |name| std::fs::read_to_string(folder.join(name)).in_file(name);
        let change = if folder.join(IR_AFTER).exists() {
            Some(records::change_between(&text(INPUT)?, &text(IR_AFTER)?, &subject)?)
        } else {
            None
        };
        Ok(Self { sides: [subject.read(&before), subject.read(&after)], change })
    }
}

/// The loss that a reduced module has to show.
///
/// It is judged in the objects, and not in the IR. Otherwise the reduction could end at a value that no debugger could
/// show before the pass either. It must also stay the same kind of loss. Otherwise the reduction would end at a module
/// in which the pass merely deletes dead code.
#[derive(Clone, Debug)]
pub struct Loss {
    /// At one of these lines, a debugger has to show the variable before the pass, and stop without it afterwards.
    pub lines: Vec<u32>,
    /// The least fall in coverage, in points.
    pub points: u8,
    /// Whether the variable has to be in the debug info afterwards, with code in its scope.
    pub keeps_scope: bool,
    /// If true, the pass has to kill a record, and if false it must not. None for a pass of the code generator.
    pub kills: Option<bool>,
}

impl Loss {
    /// The loss between two measurements. If some of the lost lines are at stake, only those count.
    pub fn between([before, after]: [&Measurement; 2], at_stake: &[u32]) -> Self {
        let mut lines = before.lines_lost_in(after);
        if lines.iter().any(|line| at_stake.contains(line)) {
            lines.retain(|line| at_stake.contains(line));
        }
        let least = if lines.is_empty() { SMALLEST_LOSS } else { 0.0 };
        let points = ((before.percent() - after.percent()) / 2.0).clamp(least, LARGEST_FALL_ASKED) as u8;
        Self { keeps_scope: lines.is_empty(), lines, points, kills: None }
    }

    /// Also requires the same kind of loss as `evidence` shows.
    pub fn of_the_kind_in(self, evidence: &Evidence) -> Self {
        let kills = evidence.change.as_ref().map(IrChange::kills);
        Self { keeps_scope: evidence.sides[1].coverage.whole > 0, kills, ..self }
    }

    /// The arguments with which dbgstats exits with 0 if the loss is there.
    pub fn check_arguments(&self, subject: &Subject) -> Vec<String> {
        let mut arguments = [vec!["is-lost".to_owned()], subject.as_options()].concat();
        arguments.push(format!("--points={}", self.points));
        if self.keeps_scope {
            arguments.push("--keeps-scope".to_owned());
        }
        if let Some(kills) = self.kills {
            arguments.push(format!("--kills={kills}"));
        }
        if !self.lines.is_empty() {
            let lines: Vec<String> = self.lines.iter().map(u32::to_string).collect();
            arguments.push(format!("--at={}", lines.join(",")));
        }
        arguments
    }

    pub fn is_shown_by(&self, evidence: &Evidence) -> bool {
        let [before, after] = &evidence.sides;
        let has_fallen = self.points == 0 || before.percent() - after.percent() >= self.points.into();
        let loses_line = self.lines.iter().any(|&line| before.has_at(line) && after.lacks_at(line));
        let has_lost_line = self.lines.is_empty() || loses_line;
        let has_kept_scope = !self.keeps_scope || after.coverage.whole > 0;
        let has_killed = evidence.change.as_ref().map(IrChange::kills);
        let is_same_kind = self.kills.is_none() || has_killed == self.kills;
        has_fallen && has_lost_line && has_kept_scope && is_same_kind
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_loss_needs_a_location_before_and_a_stop_without_one_after() {
        let (whole, lost) = (Measurement::pretend(100, &[]), Measurement::pretend(10, &[2, 3]));
        let loss = Loss::between([&whole, &lost], &[3]);
        let is_shown = |before: &Measurement, after: &Measurement| {
            loss.is_shown_by(&Evidence { sides: [before.clone(), after.clone()], change: None })
        };
        assert!(is_shown(&whole, &lost));
        let never_located = Measurement::pretend(60, &[3]);
        let lost_elsewhere = Measurement::pretend(10, &[2]);
        let code_is_gone = Measurement::default();
        assert!(!is_shown(&never_located, &lost));
        assert!(!is_shown(&whole, &lost_elsewhere) && !is_shown(&whole, &code_is_gone));
    }
}
