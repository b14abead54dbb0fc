//! Running a program, to find the values that a debugger shows wrongly.
//!
//! The build under test runs first, and `shown` records what a debugger would print at each statement. An
//! unoptimised reference runs next, and `held` records whether its variables really hold those values. `verdict`
//! compares the two. A value that would be a finding has to survive further runs of both, under other conditions.

mod backtrace;
mod binary;
mod calls;
mod chance;
mod doubt;
mod findings;
mod function;
mod gdb;
mod held;
mod parts;
mod places;
#[cfg_attr(not(all(target_os = "linux", target_arch = "x86_64")), path = "no_process.rs")]
mod process;
mod recorder;
mod reference;
#[cfg_attr(not(all(target_os = "linux", target_arch = "x86_64")), allow(dead_code))]
mod run;
mod shown;
mod slots;
mod verdict;
mod viewer;
mod watch;

use std::collections::BTreeSet;
use std::path::Path;

pub use self::doubt::Doubt;
pub use self::findings::{Finding, Tally, Verification};
pub use self::run::{Exit, Launch, Run};
pub use self::verdict::Verdict;

use self::binary::Binary;
use self::parts::Parts;
use self::reference::{Reference, Survey};
use self::run::{Clock, Conditions};
use self::shown::GlimpseId;
use self::verdict::Evidence;
use self::viewer::Viewer;
use crate::diff::Acceptance;
use crate::dwarf::Program;
use crate::error::{Error, Result};
use crate::load::Loader;
use crate::model::paths::Root;
use crate::model::{Build, Filter};
use crate::progress::Progress;

/// For each further run of the build, whether it has the first one's addresses. A random bit that the two runs of
/// the reference agree on must then come out the other way six times.
const REPEATS: [bool; 5] = [true, false, true, false, true];

pub struct Options {
    /// Its `own_name` is filled in here.
    pub launch: Launch,
    pub filter: Filter,
    pub accepted: Vec<Acceptance>,
    /// How often to stop at each statement of the build.
    pub hits: u32,
    /// For each run.
    pub most_stops: u64,
}

/// `check` may refuse the build before anything is run.
pub fn verify(
    [reference, build]: [&Path; 2],
    loader: &Loader,
    mut options: Options,
    check: impl FnOnce(&Build) -> Result<()>,
) -> Result<Verification> {
    if !process::IS_SUPPORTED {
        return Err(Error::new("verify runs programs under ptrace, which it can do only on x86-64 Linux"));
    }
    let images = [binary::load(reference, loader)?, binary::load(build, loader)?];
    let programs = images.each_ref().map(Program::open);
    let (reference, build) = (Binary::new(reference, &programs[0], loader)?, Binary::new(build, &programs[1], loader)?);
    check(&build.build)?;
    let optimised_units = optimised_units(&reference)?;
    if build.build.tally().all().variables() == 0 {
        return Err(Error::in_file(&build.name, "describes no variables; build with -g"));
    }
    options.launch.own_name.clone_from(&build.path);
    let verification = crate::interrupt::deferred(|| run_both(&reference, &build, &options)).map_err(Error::new)??;
    let compilers = |binary: &Binary<'_>| -> BTreeSet<String> {
        // GCC's flags follow its version.
        binary.build.units.iter().filter_map(|unit| Some(unit.producer.split(" -").next()?.to_owned())).collect()
    };
    let has_other_compiler = compilers(&reference) != compilers(&build);
    Ok(Verification { optimised_units, has_other_compiler, ..verification })
}

/// The reference's units that have variables and are optimised. Refuses it if that is all, or if one has `main`.
fn optimised_units(reference: &Binary<'_>) -> Result<Vec<String>> {
    let (program, root) = (reference.program, Root::of(&reference.build));
    let units = program.code_units.iter().map(|&id| program.unit(id)).zip(&reference.build.units);
    let (plain, optimised): (Vec<_>, Vec<_>) =
        units.filter(|(_, measured)| measured.tally.all().variables() > 0).partition(|it| program.is_unoptimised(it.0));
    let mains = reference.build.functions.iter().filter(|function| &*function.name == "main");
    let hosts: Vec<_> = mains.flat_map(|it| &it.by_unit).map(|it| &reference.build.units[it.0 as usize].path).collect();
    let with_main = optimised.iter().find(|unit| hosts.contains(&&unit.1.path));
    match with_main.or(optimised.first().filter(|_| plain.is_empty())) {
        Some((_, unit)) => Err(Error::in_file(
            &reference.name,
            format_args!(
                "is optimised ({}), so it cannot be the reference; give a build with -O0 first",
                root.relative(&unit.path)
            ),
        )),
        None if plain.is_empty() => Err(Error::in_file(&reference.name, "describes no variables; build with -O0 -g")),
        None => Ok(optimised.iter().map(|unit| root.relative(&unit.1.path).to_owned()).collect()),
    }
}

fn run_both(reference: &Binary<'_>, build: &Binary<'_>, options: &Options) -> Result<Verification> {
    let progress = Progress::start("stops")?;
    progress.announce(&format!("Running {}", build.name));
    let survey = Survey::of(reference);
    let mut viewer = Viewer::new(build, Parts::new(&reference.build, &build.build, survey.steered()), options);
    viewer.record(&progress)?;

    progress.announce(&format!("Running {}", reference.name));
    let watcher = Reference::new(reference, &survey, &viewer.places.parts, &viewer.shown);
    let all: Vec<usize> = (0..viewer.shown.sightings.len()).collect();
    let held = watcher.record(&viewer.shown, &all, true, Conditions::default(), options, &progress)?;

    let mut held_again = None;
    let doubted = doubted_in(Evidence { shown: &viewer.shown, held: &held, held_again: None });
    let is_whole = [&held.run, &viewer.shown.run].iter().all(|run| run.exit != Exit::TimedOut);
    if !doubted.is_empty() || is_whole && !held.run.has_same_output(&viewer.shown.run) {
        // With the build's own clock and random bytes, what is made from those alone is bound to differ from the
        // first run, which is slower than the build's too.
        let clock = Clock::Replayed(std::mem::take(&mut viewer.shown.run.answers));
        let mut sightings: Vec<usize> = doubted.iter().map(|id| id.sighting).collect();
        sightings.dedup();
        progress.announce(&format!("Running {}", reference.name));
        let conditions = Conditions { has_fixed_layout: false, clock };
        held_again = Some(watcher.record(&viewer.shown, &sightings, false, conditions, options, &progress)?);
    }

    let mut build_runs = 1;
    for has_fixed_layout in REPEATS {
        let doubted = doubted_in(Evidence { shown: &viewer.shown, held: &held, held_again: held_again.as_ref() });
        if !doubted.is_empty() {
            progress.announce(&format!("Running {}", build.name));
            viewer.revisit(&doubted, has_fixed_layout, &progress)?;
            build_runs += 1;
        }
    }
    let evidence = Evidence { shown: &viewer.shown, held: &held, held_again: held_again.as_ref() };
    Ok(Verification { build_runs, ..Verification::new(evidence, &reference.name, build, options) })
}

/// The values that are findings so far.
fn doubted_in(evidence: Evidence<'_>) -> Vec<GlimpseId> {
    let mut doubted = Vec::new();
    for (index, sighting) in evidence.shown.sightings.iter().enumerate() {
        let found = sighting.glimpses.iter().enumerate().filter(|it| evidence.of_glimpse(sighting, it.1).is_finding());
        doubted.extend(found.map(|(glimpse, _)| GlimpseId { sighting: index, glimpse }));
    }
    doubted
}
