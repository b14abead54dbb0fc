//! Loading builds, and telling the user what they lack.

use std::collections::BTreeSet;
use std::path::Path;

use super::files::warn;
use crate::compiler::CompileCommand;
use crate::debugger::{self, MisreadLists};
use crate::diff::Acceptance;
use crate::error::{Error, Result};
use crate::load::Loader;
use crate::model::paths::Root;
use crate::model::{Build, CopyDetail, Detail, Filter};
use crate::report::text::counted;

/// How many of a build's missing or corrupt parts get a warning of their own.
pub const GAPS_LISTED: usize = 5;

/// Loads a build, and says on standard error what it lacks.
pub fn load(loader: &Loader, path: &Path, detail: Detail) -> Result<Build> {
    let build = loader.load(path, detail)?;
    for gap in build.gaps.iter().take(GAPS_LISTED) {
        warn(&gap.message);
    }
    if build.gaps.len() > GAPS_LISTED {
        let more = build.gaps.len() - GAPS_LISTED;
        warn(format_args!("{}: and {more} more, which --format json lists", build.name));
    }
    if let Some((first, rest)) = build.objects_without_debug_info.split_first() {
        let others = if rest.is_empty() {
            "has".into()
        } else {
            format!("and {} have", counted(rest.len() as u64, "other object"))
        };
        warn(format_args!("{first} {others} code but no debug info, so nothing there is counted"));
    }
    if build.oddities.oversized_functions > 0 {
        let functions = counted(build.oddities.oversized_functions, "function");
        warn(format_args!("{}: line figures leave out {functions} with too many variables times lines", build.name));
    }
    let oddities: Vec<String> = build
        .oddities
        .named()
        .iter()
        .filter(|&&(count, _)| count > 0)
        .map(|&(count, noun)| counted(count, noun))
        .collect();
    if !oddities.is_empty() {
        warn(format_args!("{}: ignored {}", build.name, oddities.join(", ")));
    }
    Ok(build)
}

/// Says so if the debugger on this machine will show much less of the build than its figures promise.
pub fn warn_if_gdb_misreads(loader: &Loader, path: &Path, build: &Build) {
    if let Some(MisreadLists { gdb_version, parameters_tried, parameters_missed }) =
        debugger::misread_lists(build, path, loader)
    {
        warn(format_args!(
            "{}: gdb {gdb_version} on this machine misreads the location lists of LLVM's split DWARF 5, and will show \
             far less than is counted here. Of {parameters_tried} parameters that are always there, it took \
             {parameters_missed} for <optimized out>. Build with -gdwarf-4, or without -gsplit-dwarf",
            build.name
        ));
    }
}

/// Warns of the ways in which our compiles differ from the user's own, each once.
pub fn warn_of_changed_commands(commands: &[CompileCommand]) {
    let warnings: BTreeSet<_> = commands.iter().flat_map(|command| &command.warnings).collect();
    for warning in warnings {
        warn(warning);
    }
}

/// Loads the build of `--reference`. All that is wanted of it is where the program needs each variable, and that does
/// not depend on `--measure`.
pub fn load_reference(loader: &Loader, path: &Path) -> Result<Build> {
    let build = load(&Loader { measure: None, copies: CopyDetail::Skipped, ..loader.clone() }, path, Detail::Lines)?;
    let cause = "does not say where variables are needed; --reference takes an -O0 build for x86-64 or AArch64 with \
                 its code, or a snapshot of one by this version";
    if build.has_needs() { Ok(build) } else { Err(Error::in_file(path, cause)) }
}

/// Warns of each glob that matches no function, and refuses a filter that keeps none at all.
pub fn check_filter(filter: &Filter, build: &Build) -> Result<()> {
    warn_of_unmatched_globs(filter, build);
    if filter.is_empty() {
        return Ok(());
    }
    let root = Root::of(build);
    let keeps_any = build.functions.iter().any(|function| filter.keeps(&root, function));
    if keeps_any { Ok(()) } else { Err(nothing_matches(build)) }
}

pub fn warn_of_unmatched_globs(filter: &Filter, build: &Build) {
    let root = Root::of(build);
    for glob in filter.idle_globs(build, &root) {
        let start = if root.0.is_empty() { "." } else { &root.0 };
        warn(format_args!("{}: {glob} matches no function; relative globs start at {start}", build.name));
    }
}

pub fn warn_of_unmatched_acceptances(accepted: &[Acceptance], build: &Build) {
    for (number, acceptance) in (1..).zip(accepted) {
        if !acceptance.matches_any(build) {
            warn(format_args!("[[accept]] number {number} matches no variable of {}", build.name));
        }
    }
}

pub fn nothing_matches(build: &Build) -> Error {
    let root = Root::of(build);
    let paths = if root.0.is_empty() { String::new() } else { format!(" (relative globs start at {})", root.0) };
    Error::in_file(
        &build.name,
        format_args!("the filters match no function{paths}; see what there is with --by file,function"),
    )
}
