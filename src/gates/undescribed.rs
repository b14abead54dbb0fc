//! The gate `max-undescribed`, which limits the share of the code that has no variable information. Such code is called
//! *undescribed*. The parent module defines gates, limits and budgets.

use super::{Causes, Caveat, GateResult, Limit, Reading};
use crate::diff::undescribed::{self, Finding, Undescribed};
use crate::model::paths::Root;
use crate::model::{Build, Filter, add};

fn sum_bytes<'c>(code: impl Iterator<Item = &'c Undescribed>) -> u64 {
    code.fold(0, |sum, code| sum.saturating_add(code.bytes))
}

impl Limit {
    /// Judges a single build, in which all undescribed code counts. In a diff, only newly undescribed code does.
    pub(super) fn check_all_undescribed(&self, build: &Build, filter: &Filter) -> GateResult {
        let root = Root::of(build);
        let mut code = undescribed::of_build(build, &root);
        if let Ok(code) = &mut code {
            code.retain(|code| code.is_kept(filter, &root));
        }
        self.check_undescribed(&[build], build, &code, filter)
    }

    /// Judges `code`, which is part of `build`, as a share of all the code of that build.
    pub(super) fn check_undescribed(
        &self,
        builds: &[&Build],
        build: &Build,
        code: &Finding,
        filter: &Filter,
    ) -> GateResult {
        let root = Root::of(build);
        let (code, all) = match (code, undescribed::of_build(build, &root)) {
            (Ok(code), Ok(all)) => (code, all),
            (&Err(why), _) | (_, Err(why)) => return self.result(Reading::Unknown(why), Causes::new()),
        };
        let is_covered = |code: &&Undescribed| self.covers(&root, &code.function.file);
        let judged_bytes = sum_bytes(code.iter().filter(is_covered));
        let kept = all.iter().filter(is_covered).filter(|code| code.is_kept(filter, &root));
        let undescribed_bytes = sum_bytes(kept).max(judged_bytes);
        if undescribed_bytes == 0
            && let Some(result) = self.if_nothing_to_judge(builds, filter)
        {
            return result;
        }

        let all_bytes = self.described_bytes(build, &root, filter).saturating_add(undescribed_bytes);
        let percent = |bytes: u64| 100.0 * bytes as f64 / all_bytes.max(1) as f64;
        let by_label = undescribed::by_label(code.iter().filter(is_covered));
        let causes = by_label.into_iter().map(|(label, bytes)| (label, percent(bytes))).collect();
        let unplaced_bytes = sum_bytes(code.iter().filter(|code| !code.is_placed && !is_covered(code)));
        let is_diff = builds.len() > 1;
        let caveat = if unplaced_bytes > 0 {
            Some(Caveat::Unplaced(unplaced_bytes))
        } else if is_diff {
            Some(Caveat::AlreadyUndescribed)
        } else {
            None
        };
        GateResult { caveat, ..self.result(Reading::Value(percent(judged_bytes)).if_complete(builds), causes) }
    }

    /// The bytes of code that the limit covers in units that have variable information.
    fn described_bytes(&self, build: &Build, root: &Root, filter: &Filter) -> u64 {
        let is_lines_only: Vec<bool> = build.units.iter().map(|unit| build.is_lines_only(unit) == Some(true)).collect();
        let mut bytes = 0;
        for function in &build.functions {
            if self.covers(root, &function.file) && filter.keeps(root, function) {
                for (_, code) in function.by_unit.iter().filter(|&&(unit, _)| !is_lines_only[unit as usize]) {
                    add(&mut bytes, code.function_bytes);
                }
            }
        }
        bytes
    }
}
