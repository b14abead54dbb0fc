//! The gates `max-drop`, `max-lost` and `max-size-growth`, which judge the change between two builds. The parent module
//! defines gates, limits and budgets.

use super::{Causes, Gate, GateResult, Limit, NOTHING_MEASURED, Reading};
use crate::diff::{Change, Diff, Score, undescribed};
use crate::model::Build;
use crate::model::paths::UNKNOWN_FILE;

const NOTHING_SHARED: &str = "the builds have no variables in common";

impl Limit {
    /// The file of a changed variable, or None if the limit covers it in neither build. The new build's name for the
    /// file is preferred, since that is the one that a reviewer has open.
    fn file_of<'d>(&self, diff: &Diff<'d>, change: &Change<'d>) -> Option<&'d str> {
        let sides = [(change.new.function, &diff.pairing.new_root), (change.old.function, &diff.pairing.old_root)];
        let mut found = None;
        for (function, root) in sides {
            if let Some(function) = function
                && self.covers(root, &function.file)
            {
                found = Some(root.relative(&function.file));
                if found != Some(UNKNOWN_FILE) {
                    break;
                }
            }
        }
        found
    }

    /// Whether this is a budget whose paths had variables, and all of them were removed.
    pub(super) fn was_all_removed(&self, diff: &Diff<'_>) -> bool {
        let mut covered = diff.all_scores().filter(|change| self.file_of(diff, change).is_some()).peekable();
        self.paths.is_some() && covered.peek().is_some() && covered.all(|change| change.score.removed > 0)
    }

    /// Checks `max-lost`, which counts lost variables, or `max-drop`, which is in points of coverage.
    pub(super) fn check_regression(&self, diff: &Diff<'_>) -> GateResult {
        let counts_variables = self.gate == Gate::MaxLost;
        let mut total = Score::default();
        let mut causes = Causes::new();
        let mut has_anything_to_judge = false;
        for change in diff.all_scores() {
            let Some(file) = self.file_of(diff, change) else { continue };
            // A budget must pass the change that adds or removes all its files, although no variable is compared then.
            has_anything_to_judge |= change.score.compared() > 0 || self.paths.is_some();
            if !change.is_judged() {
                continue;
            }
            total += &change.score;
            let loss = if counts_variables { change.score.lost as i64 } else { -change.score.bytes_gained() };
            if loss != 0 {
                let blamed_file = unit_that_lost(diff, change).unwrap_or(file);
                *causes.entry(blamed_file).or_default() += loss as f64;
            }
        }
        let value = if counts_variables {
            total.lost as f64
        } else {
            // From bytes to points of coverage, which is the gate's unit.
            for amount in causes.values_mut() {
                *amount *= 100.0 / total.weight as f64;
            }
            // Subtracting, unlike negating, never gives a negative zero.
            0.0 - total.change().unwrap_or(0.0)
        };
        let reading = if has_anything_to_judge { Reading::Value(value) } else { Reading::Unknown(NOTHING_SHARED) };
        let builds = [diff.pairing.old, diff.pairing.new];
        self.result(reading.if_audited(&builds).if_complete(&builds), causes)
    }

    pub(super) fn check_size_growth(&self, old: &Build, new: &Build) -> GateResult {
        let growth = |was: u64, is: u64| 100.0 * (is as f64 - was as f64) / old.debug_bytes() as f64;
        let mut causes = Causes::new();
        for (name, &size) in &new.sections {
            causes.insert(name, growth(old.sections.get(name).copied().unwrap_or(0), size));
        }
        let value = if old.debug_bytes() > 0 { Some(growth(old.debug_bytes(), new.debug_bytes())) } else { None };
        self.result(Reading::value_or(value, NOTHING_MEASURED).if_complete(&[old, new]), causes)
    }
}

/// If the variable was in a unit that has lost all its variables, as by `-g1`, returns that unit. It is then named as
/// the cause, and not the header or library that declares the variable.
fn unit_that_lost<'d>(diff: &Diff<'d>, change: &Change<'d>) -> Option<&'d str> {
    let pairing = &diff.pairing;
    let unit = change.old.variable?.by_unit.units().find(|&unit| pairing.survival.has_lost_variables(unit))?;
    Some(undescribed::label(&pairing.old.units[unit as usize], &pairing.old_root))
}
