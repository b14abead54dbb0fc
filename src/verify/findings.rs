//! The result of a verification: verdicts counted by variable, and one example for each variable with a finding.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::AddAssign;

use super::binary::Binary;
use super::doubt::Doubt;
use super::parts::VariableId;
use super::run::Run;
use super::shown::{Glimpse, Shown, Sighting};
use super::verdict::{Evidence, Verdict};
use super::{Options, gdb};
use crate::audit::Auditor;
use crate::model::groups::Subject;
use crate::model::paths::Root;
use crate::model::{Build, Cause, LineMark, Ratio};

/// How many sightings have each verdict.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Tally {
    pub right: u64,
    pub unassigned: u64,
    pub stale: u64,
    pub wrong: u64,
    pub unreadable: u64,
    pub not_judged: u64,
}

impl Tally {
    pub fn named(&self) -> [(&'static str, u64); 6] {
        [
            ("right", self.right),
            ("unassigned", self.unassigned),
            ("stale", self.stale),
            ("wrong", self.wrong),
            ("unreadable", self.unreadable),
            ("not_judged", self.not_judged),
        ]
    }

    pub fn values(&self) -> u64 {
        self.named().iter().map(|it| it.1).sum()
    }

    fn count(&mut self, verdict: Verdict) {
        *match verdict {
            Verdict::Right => &mut self.right,
            Verdict::Unassigned => &mut self.unassigned,
            Verdict::Stale => &mut self.stale,
            Verdict::Wrong => &mut self.wrong,
            Verdict::Unreadable => &mut self.unreadable,
            Verdict::NotJudged(_) => &mut self.not_judged,
        } += 1;
    }
}

impl AddAssign<&Self> for Tally {
    fn add_assign(&mut self, other: &Self) {
        self.right += other.right;
        self.unassigned += other.unassigned;
        self.stale += other.stale;
        self.wrong += other.wrong;
        self.unreadable += other.unreadable;
        self.not_judged += other.not_judged;
    }
}

/// How much of the code that has variables the run came to.
#[derive(Clone, Copy, Debug, Default)]
pub struct Reach {
    pub functions: Ratio,
    pub lines: Ratio,
}

/// A variable that is shown wrong or stale, with the example that is easiest to look at.
#[derive(Clone, Debug)]
pub struct Finding {
    pub variable: VariableId,
    pub verdict: Verdict,
    /// Such as `.size`, or empty.
    pub member: String,
    /// Relative to the build's root.
    pub file: String,
    pub line: u32,
    pub address: u64,
    pub is_outer: bool,
    pub shown: String,
    /// Some of the values that it holds at this line.
    pub expected: Vec<String>,
    pub has_more_expected: bool,
    pub location: String,
    /// What the audit of the machine code says of the location.
    pub cause: Option<Cause>,
    pub command: String,
    /// Every line of that file at which it is wrong, and every other at which it is stale.
    pub wrong_lines: Vec<u32>,
    pub stale_lines: Vec<u32>,
    /// The reason of the `[[accept]]` that covers it, which may be empty.
    pub accepted: Option<String>,
}

#[derive(Default)]
pub struct Verification {
    pub reference: String,
    pub build: Build,
    pub root: Root,
    pub first_frames: Tally,
    pub outer_frames: Tally,
    pub by_variable: BTreeMap<VariableId, Tally>,
    pub doubts: BTreeMap<Doubt, u64>,
    /// What kept every value from being a finding.
    pub overall_doubt: Option<Doubt>,
    /// Wrong before stale, and then those with the most such values.
    pub findings: Vec<Finding>,
    pub reach: Reach,
    pub build_run: Run,
    pub build_runs: usize,
    pub reference_runs: Vec<Run>,
    pub has_met_stop_limit: bool,
    pub has_other_compiler: bool,
    /// Those of the reference, whose variables are not judged.
    pub optimised_units: Vec<String>,
}

impl Verification {
    pub(super) fn new(evidence: Evidence<'_>, reference: &str, binary: &Binary<'_>, options: &Options) -> Self {
        let root = Root::of(&binary.build);
        let mut result = Self {
            reference: reference.to_owned(),
            build: binary.build.clone(),
            overall_doubt: evidence.doubt(),
            reach: reach(evidence.shown, &binary.build, &root, options),
            root,
            build_run: evidence.shown.run.clone(),
            reference_runs: [Some(evidence.held), evidence.held_again]
                .into_iter()
                .flatten()
                .map(|it| it.run.clone())
                .collect(),
            has_met_stop_limit: evidence.shown.has_met_stop_limit,
            ..Self::default()
        };
        let mut found: BTreeMap<VariableId, Vec<(Verdict, &Sighting)>> = BTreeMap::new();
        for sighting in &evidence.shown.sightings {
            let Some(verdict) = evidence.of_sighting(sighting) else { continue };
            if sighting.is_outer { &mut result.outer_frames } else { &mut result.first_frames }.count(verdict);
            result.by_variable.entry(sighting.variable).or_default().count(verdict);
            match verdict {
                Verdict::NotJudged(doubt) => *result.doubts.entry(doubt).or_default() += 1,
                Verdict::Stale | Verdict::Wrong => {
                    found.entry(sighting.variable).or_default().push((verdict, sighting))
                }
                _ => {}
            }
        }
        let auditor = Auditor::of(Ok(binary.machine.clone()));
        result.findings =
            found.values().filter_map(|found| result.finding(evidence, found, binary, &auditor, options)).collect();
        let tallies = &result.by_variable;
        result.findings.sort_by_key(|it| Reverse((tallies[&it.variable].wrong, tallies[&it.variable].stale)));
        result
    }

    fn finding(
        &self,
        evidence: Evidence<'_>,
        found: &[(Verdict, &Sighting)],
        binary: &Binary<'_>,
        auditor: &Auditor,
        options: &Options,
    ) -> Option<Finding> {
        let verdict = found.iter().map(|it| it.0).max()?;
        let examples =
            found.iter().flat_map(|&(_, sighting)| sighting.glimpses.iter().map(move |glimpse| (sighting, glimpse)));
        let effort = |(sighting, glimpse): &(&Sighting, &Glimpse)| {
            (glimpse.moves(), glimpse.moment.frame, glimpse.moment.hit, sighting.address)
        };
        let (sighting, glimpse) =
            examples.filter(|it| evidence.of_glimpse(it.0, it.1) == verdict).min_by_key(effort)?;
        let lines_with = |verdict| -> BTreeSet<u32> {
            found
                .iter()
                .filter(|it| it.0 == verdict && it.1.file == sighting.file)
                .map(|it| it.1.lines[0].number)
                .collect()
        };
        let held = evidence.held.parts[sighting.part?.0].lines.get(&sighting.lines[0])?;
        let host = binary.function(sighting.function)?;
        let local = &host.locals[sighting.local];
        let Subject { function, variable, .. } = self.subject(sighting.variable);
        let (function, variable) = function.zip(variable)?;
        let acceptance = options.accepted.iter().find(|it| it.covers(&self.root, function, variable));
        Some(Finding {
            variable: sighting.variable,
            verdict,
            member: sighting.scalar.path.clone(),
            file: self.root.relative(&sighting.file).to_owned(),
            line: sighting.lines[0].number,
            address: sighting.address,
            is_outer: sighting.is_outer,
            shown: sighting.scalar.in_words(glimpse.value),
            expected: held.examples.iter().map(|&value| sighting.scalar.in_words(value)).collect(),
            has_more_expected: held.has_more,
            location: crate::explain::in_words(
                binary.program,
                local.variable.location?,
                local.stretch_at(sighting.address)?,
            ),
            cause: host.cause_at(binary.program, auditor, local, sighting.address),
            command: gdb::command(binary, &options.launch, self.build_run.bias, sighting, glimpse, &variable.name),
            wrong_lines: lines_with(Verdict::Wrong).into_iter().collect(),
            stale_lines: lines_with(Verdict::Stale).difference(&lines_with(Verdict::Wrong)).copied().collect(),
            accepted: acceptance.map(|it| it.reason.clone()),
        })
    }

    /// A variable with copies in several units goes by the first.
    pub fn subject(&self, id: VariableId) -> Subject<'_> {
        let function = &self.build.functions[id.function];
        let variable = &function.variables[id.variable];
        let unit = &self.build.units[variable.by_unit.units().next().unwrap_or(0) as usize];
        Subject { unit, function: Some(function), variable: Some(variable) }
    }

    pub fn totals(&self) -> Tally {
        let mut totals = self.first_frames;
        totals += &self.outer_frames;
        totals
    }

    /// The wrong values that no `[[accept]]` covers, as a share of all values.
    pub fn unaccepted_wrong(&self) -> Ratio {
        let open = self.findings.iter().filter(|finding| finding.accepted.is_none());
        Ratio::new(open.map(|finding| self.by_variable[&finding.variable].wrong).sum(), self.totals().values())
    }
}

fn reach(shown: &Shown, build: &Build, root: &Root, options: &Options) -> Reach {
    let entered: BTreeSet<usize> = shown.reached.iter().map(|it| it.0).collect();
    let mut reach = Reach::default();
    for (index, function) in build.functions.iter().enumerate() {
        if function.variables.is_empty() || !options.filter.keeps(root, function) {
            continue;
        }
        reach.functions.whole += 1;
        reach.functions.part += u64::from(entered.contains(&index));
        for mark in function.lines.iter().filter(|mark| mark.has(LineMark::STATEMENT)) {
            reach.lines.whole += 1;
            reach.lines.part += u64::from(shown.reached.contains(&(index, mark.line)));
        }
    }
    reach
}
