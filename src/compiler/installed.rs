//! Choosing among the LLVM tools on the path when there is only IR to go by, and no compiler.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::process::Command;

use super::identity::major_after;

/// The releases to look for under names such as `llc-22`, which Debian and others use. It leaves room for future ones.
const RELEASES: std::ops::RangeInclusive<u32> = 14..=40;

/// The `tool`, such as `llc`, for IR whose compile units have these `producer` strings.
///
/// A tool can read IR from older releases but not from newer ones. So this takes the oldest tool that is at least as
/// new as every producer. If there is none, or the producers' releases are not known, it takes the newest tool.
pub fn tool_for_producers<'p>(tool: &str, producers: impl IntoIterator<Item = &'p str>) -> PathBuf {
    let wanted = BTreeSet::from_iter(producers).into_iter().filter_map(llvm_of_producer).max().unwrap_or(u32::MAX);
    let mut installed = Vec::new();
    if let Some(major) = answer(tool, "--version").and_then(|text| major_after(&text, "LLVM version")) {
        installed.push((major, tool.to_owned()));
    }
    let numbered = RELEASES.map(|major| (major, format!("{tool}-{major}")));
    installed.extend(numbered.filter(|(_, name)| which::which(name).is_ok()));
    // Those that are new enough sort first, and among them the one whose release is nearest.
    let best = installed.into_iter().min_by_key(|&(major, _)| (major < wanted, major.abs_diff(wanted)));
    best.map_or(tool.into(), |(_, name)| name.into())
}

/// The LLVM release behind a producer string. rustc's does not name it, so the rustc on the path is asked, provided
/// that it has the same version.
fn llvm_of_producer(producer: &str) -> Option<u32> {
    let Some((_, rustc)) = producer.split_once("rustc version ") else { return major_after(producer, "clang version") };
    let text = answer("rustc", "-vV")?;
    let installed_version = text.split(' ').nth(1);
    let producer_version = rustc.split([' ', ')']).next();
    if installed_version == producer_version { major_after(&text, "LLVM version") } else { None }
}

fn answer(program: &str, option: &str) -> Option<String> {
    let output = Command::new(program).arg(option).output().ok()?;
    Some(String::from_utf8_lossy(&output.stdout).into_owned())
}
