//! The caveats that the reports of `salvage` and `simulate` print. Each says what was not measured, so that the reader
//! does not take "no change" to mean that a rule is worthless. [`crate::sim`] defines *policy* and *side*.

use crate::sim::salvage::{RuleSet, Rules};
use crate::sim::{PipelineFacts, Simulation};

/// These salvage rules leave no recognisable operation in an expression, so nothing shows where the optimiser used
/// them.
const RULES_WITHOUT_TRACE: [&str; 2] = ["noop-cast", "coroutine"];

const USE_OPT: &str = "give `dbgstats simulate` the compile command, or the front end's IR and --opt";

fn listed<'n>(names: impl IntoIterator<Item = &'n str>) -> Option<String> {
    Some(names.into_iter().collect::<Vec<_>>().join(", ")).filter(|list| !list.is_empty())
}

/// The caveat for comparing two policies on IR that was not run through the optimiser under them.
pub fn without_pipeline(before: Rules, after: Rules, is_unoptimised: bool) -> Option<String> {
    let differing = before.set.differing_from(after.set);
    let raises = |limit: fn(Rules) -> usize| {
        limit(before) != limit(after) && limit(before).max(limit(after)) > limit(Rules::llvm())
    };
    let beyond_llvm = [
        ("exact arithmetic", before.exact != after.exact),
        (
            "a higher limit",
            before.exact == after.exact && (raises(Rules::most_elements) || raises(Rules::most_operands)),
        ),
        ("by-twins", before.by_twins != after.by_twins),
    ];
    let settings = beyond_llvm.into_iter().filter(|&(_, differs)| differs).map(|(name, _)| name);
    if is_unoptimised && before != after {
        return Some(format!(
            "This IR is not optimised, so the rules acted only on instructions that are dead in it already. To see \
             what they are worth in the optimiser, {USE_OPT}."
        ));
    }
    let idle = listed(differing.without(RuleSet::llvm()).names().chain(settings))?;
    Some(format!(
        "Not measured in the optimiser: {idle}. What it has killed or rewritten in this IR cannot be brought back. To \
         value a change there, {USE_OPT}."
    ))
}

fn of_pipeline(facts: &PipelineFacts) -> impl Iterator<Item = String> {
    let files = |names: &[String]| listed(names.iter().map(String::as_str));
    let raw = "`clang -O2 -g -S -emit-llvm -Xclang -disable-llvm-passes`";
    [
        files(&facts.optimised_before).map(|files| {
            format!("{files}: already optimised, and what was killed then cannot be brought back. Give --opt the IR of {raw}.")
        }),
        files(&facts.not_optimised)
            .map(|files| format!("{files}: marked optnone, so the passes left it alone. Give --opt the IR of {raw}.")),
        files(&facts.changed_by_stages).map(|files| {
            format!("{files}: a new rule is not measured in the functions whose code differs when opt runs in stages.")
        }),
    ]
    .into_iter()
    .flatten()
}

pub fn of_simulation(Simulation { sides, pipeline, llc }: &Simulation) -> Vec<String> {
    let policies = sides.each_ref().map(|side| &side.policy);
    let [before, after] = policies.map(|policy| policy.rules);
    let mut caveats = match pipeline {
        Some(facts) => of_pipeline(facts).collect(),
        None => Vec::from_iter(without_pipeline(before, after, sides[0].tally.promoted_allocas > 0)),
    };
    let are_tracked_alike = policies[0].lowering.tracker == policies[1].lowering.tracker;
    let differing = before.set.differing_from(after.set);
    let traceless = listed(differing.names().filter(|name| RULES_WITHOUT_TRACE.contains(name)));
    // When many rules differ, as against no salvage at all, these are too small a part of the change to mention.
    if differing.names().count() <= RULES_WITHOUT_TRACE.len()
        && let Some(names) = traceless
    {
        caveats.push(format!(
            "Not measured in the optimiser, even with --opt: {names}. LLVM's use of it leaves no trace to undo."
        ));
    }
    if llc.is_none() && policies[0].sets("tracker") != policies[1].sets("tracker") && are_tracked_alike {
        caveats.push(
            "The model follows x86-64, whose tracker is instr-ref anyway. For another target, use --backend llc."
                .into(),
        );
    }
    let are_the_same = sides[0].objects == sides[1].objects && policies[0].to_string() != policies[1].to_string();
    if are_the_same && caveats.is_empty() {
        let rest = match pipeline {
            Some(_) => "no location in this program depends on the change, as far as --opt can see between its stages",
            None => "the change found nothing to act on in this IR. A rule acts in the optimiser only with --opt",
        };
        let slots = if llc.is_some() && policies.iter().any(|policy| policy.sets("max-slots")) {
            " max-slots needs tracker=instr-ref on targets other than x86-64."
        } else {
            ""
        };
        caveats.push(format!("The two policies gave the same objects: {rest}.{slots}"));
    }
    caveats
}
