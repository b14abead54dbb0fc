//! Lending the needs of an unoptimised build to an optimised one of the same source.

use rayon::prelude::*;

use super::Pairing;
use super::matching::Pair;
use crate::model::{Build, Need};

/// A line of a variable of the build, and its need.
struct Lent {
    variable: usize,
    line: u32,
    need: Option<Need>,
}

/// Returns whether any line of `build` has gained a need.
pub fn lend_needs(reference: &Build, build: &mut Build) -> bool {
    let pairing = Pairing::new(reference, build);
    let lent_to = |pair: &Pair| {
        let function = pairing.open(&reference.functions[pair.old], &build.functions[pair.new]);
        let mut lent = Vec::new();
        // A wrong need would hide a loss, so a pair that is in doubt gets none.
        for variable in function.variables.pairs.iter().filter(|it| !it.is_uncertain && !pair.is_uncertain) {
            let marks = function.old.variables[variable.old].lines.iter().filter(|mark| mark.need.is_some());
            lent.extend(marks.filter_map(|it| {
                Some(Lent { variable: variable.new, line: function.lines.get(it.line)?, need: it.need })
            }));
        }
        (pair.new, lent)
    };
    let all: Vec<_> = pairing.functions.pairs.par_iter().map(lent_to).collect();
    drop(pairing);

    let mut has_lent = false;
    for (function, lent) in all {
        for Lent { variable, line, need } in lent {
            let marks = &mut build.functions[function].variables[variable].lines;
            if let Ok(index) = marks.binary_search_by_key(&line, |mark| mark.line) {
                (marks[index].need, has_lent) = (need, true);
            }
        }
    }
    has_lent
}
