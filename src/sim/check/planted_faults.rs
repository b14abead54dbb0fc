//! Tests that the checker catches mistakes of the tracker, which is the part that follows variables through machine
//! code. Each test lies to the tracker about the code, and checks the DWARF that results against the code as it is.

use std::path::Path;

use super::lockstep::check_lowering;
use super::readback::Emitted;
use crate::ir::Source;
use crate::sim::emit::DebugInfo;
use crate::sim::machine::MachineCode;
use crate::sim::model::{Lowered, ModuleId};
use crate::sim::policy::Policy;
use crate::sim::track::locate_variables;

const SPILL: &str = include_str!("../../../corpora/ir/spill.ll");
const JOIN: &str = include_str!("../../../corpora/ir/join.ll");

/// The variables that the checker finds wrong.
fn caught(text: &str, lie: impl Fn(&mut MachineCode)) -> Vec<String> {
    let source = Source::new(Path::new("example.ll"), text);
    let mut module = source.parse().unwrap();
    let function = module.functions.remove(0);
    let policies = ["llvm-22".parse::<Policy>().unwrap()];
    let mut lowered =
        [Lowered::new(function.clone(), function.subprogram.unwrap(), ModuleId(0), &module.context, &policies, None)
            .unwrap()];
    let mut code = lowered[0].code.clone();
    lie(&mut code);
    let Lowered { versions, scopes, context, .. } = &mut lowered[0];
    let version = &mut versions[0];
    version.lists =
        locate_variables((&mut version.function, &mut version.salvaged), (&code, scopes), context, &policies[0]);
    let info = DebugInfo::new(&lowered, 0, policies[0].lowering.hoist_location).unwrap();
    let findings = check_lowering(&lowered[0], &lowered[0].versions[0], &Emitted::read(&info).unwrap().0[&0]);
    assert!(findings.checked > 0);
    let mut wrong: Vec<_> = findings.wrong.into_iter().map(|wrong| wrong.0.variable).collect();
    wrong.sort();
    wrong.dedup();
    wrong
}

#[test]
fn the_truth_passes() {
    for example in [SPILL, JOIN] {
        assert!(caught(example, |_| ()).is_empty());
    }
}

#[test]
fn an_ignored_clobber_is_caught() {
    let wrong = caught(SPILL, |code| code.steps.iter_mut().for_each(|step| step.is_call = false));
    assert_eq!(wrong, ["count", "square"]);
}

#[test]
fn a_wrong_spill_offset_is_caught() {
    assert_eq!(caught(SPILL, |code| code.spill_area += 8), ["square"]);
}

#[test]
fn a_join_that_forgets_a_predecessor_is_caught() {
    let wrong = caught(JOIN, |code| code.cfg.predecessors.iter_mut().for_each(|from| from.truncate(1)));
    assert_eq!(wrong, ["changed"]);
}
