//! Copying the needs of an unoptimised build to an optimised one of the same source.

use rayon::prelude::*;

use super::Pairing;
use super::matching::Pair;
use crate::model::{Build, Need, VariableId};

/// A variable of the optimised build, and the need at each of its lines.
type VariableNeeds = (VariableId, Vec<(u32, Need)>);

/// Returns whether any line of `build` has gained a need.
pub fn lend_needs(reference: &Build, build: &mut Build) -> bool {
    let all_needs: Vec<VariableNeeds> = {
        let pairing = Pairing::new(reference, build);
        pairing.functions.pairs.par_iter().flat_map_iter(|&pair| needs_in(&pairing, pair)).collect()
    };
    let mut has_lent = false;
    for (id, needs) in all_needs {
        has_lent |= build.functions[id.function.index()].variables[id.index()].lines.set_needs(&needs);
    }
    has_lent
}

/// A wrong need would hide a loss, so only variables that paired for certain get any.
fn needs_in(pairing: &Pairing<'_>, pair: Pair) -> Vec<VariableNeeds> {
    if pair.is_uncertain {
        return Vec::new();
    }
    let functions = pairing.open(&pairing.old.functions[pair.old], &pairing.new.functions[pair.new]);
    let needs_of = |variables: &Pair| {
        let marks = functions.old.variables[variables.old].lines.iter();
        let needs = marks.filter_map(|mark| Some((functions.lines.get(mark.line)?, mark.need?)));
        (functions.new.variables[variables.new].id, needs.collect())
    };
    functions.variables.pairs.iter().filter(|variables| !variables.is_uncertain).map(needs_of).collect()
}
