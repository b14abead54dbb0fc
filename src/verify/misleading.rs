//! The stops at which a debugger misleads, although no variable has a wrong value.
//!
//! They are found by comparing what the debugger shows in the build under test with the *reference*, an unoptimised
//! build of the same source.

use std::collections::BTreeMap;

use super::build_recording::{Observation, ObservedValue};
use super::executable::Executable;
use super::gdb;
use super::run::Launch;
use super::verdict::Recordings;
use crate::model::paths::Root;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Mistake {
    /// An inner variable, declared at this line, hides an outer one of the same name. The build has lost the inner
    /// one's scope, so the debugger shows the outer one.
    OuterNamesake { lost_declaration: u32 },
    /// The debugger stops at a line that the reference has code for, and never runs.
    LineNeverRun,
}

#[derive(Clone, Debug)]
pub struct MisleadingStop {
    pub mistake: Mistake,
    pub function: String,
    /// Relative to the build's root.
    pub file: String,
    pub line: u32,
    pub address: u64,
    /// For `OuterNamesake`, the outer variable, with its member if it has one. For `LineNeverRun`, any variable that is
    /// shown at the line.
    pub variable: String,
    pub shown: String,
    /// A gdb command line that stops there, and prints the variable.
    pub command: String,
}

/// One example of each mistake, by file and line.
#[derive(Default)]
pub(super) struct MisleadingStops(BTreeMap<(String, u32, Mistake), MisleadingStop>);

impl MisleadingStops {
    pub fn add(&mut self, executable: &Executable<'_>, root: &Root, recordings: Recordings<'_>, launch: &Launch) {
        let mut examples = examples_in(recordings);
        // The first example of each is kept. A value that is made from an address is harder to see again in gdb.
        examples.sort_by_key(|(_, _, observed)| (observed.depends_on_layout(), observed.moment.hit));
        for (mistake, observation, observed) in examples {
            let (file, line) = (root.relative(&observation.site.file), observation.line().number);
            let (id, scalar) = (observation.subject.variable, &observation.subject.scalar);
            let name = &executable.build.variable(id).name;
            self.0.entry((file.to_owned(), line, mistake)).or_insert_with(|| MisleadingStop {
                mistake,
                function: executable.build.function(id.function).name.to_string(),
                file: file.to_owned(),
                line,
                address: observation.site.address.offset,
                variable: format!("{name}{}", scalar.path),
                shown: scalar.in_words(observed.value),
                command: gdb::command(executable, launch, &recordings.build.run, name, scalar, observed),
            });
        }
    }

    pub fn finish(self) -> Vec<MisleadingStop> {
        self.0.into_values().collect()
    }
}

fn examples_in(recordings: Recordings<'_>) -> Vec<(Mistake, &Observation, &ObservedValue)> {
    let (observations, mut examples) = (&recordings.build.observations, Vec::new());
    for observation in observations {
        if let Some(lost_declaration) = recordings.lost_namesake(observation)
            && let Some(observed) = observation.values.first()
        {
            examples.push((Mistake::OuterNamesake { lost_declaration }, observation, observed));
        }
    }
    for id in recordings.values_at_lines_never_run() {
        let observation = &observations[id.observation];
        examples.push((Mistake::LineNeverRun, observation, &observation.values[id.value]));
    }
    examples
}
