//! Choosing among the LLVM tools on the path when there is only IR to go by, and no compiler.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::process::Command;

use super::identity::major_after;

/// Debian and others install each release of a tool as `llc-22`. The newest that is looked for is well ahead.
const RELEASES: std::ops::RangeInclusive<u32> = 14..=40;

/// The `tool`, such as `llc`, for IR that these producers wrote.
///
/// A tool reads older IR, so it is the one of the newest producer's release, or else the oldest that is newer. If that
/// release is not known, or no tool is as new, it is the newest.
pub fn tool_for_producers<'p>(tool: &str, producers: impl IntoIterator<Item = &'p str>) -> PathBuf {
    let wanted = BTreeSet::from_iter(producers).into_iter().filter_map(llvm_of_producer).max().unwrap_or(u32::MAX);
    let folders: Vec<_> = std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default()).collect();
    let numbered = RELEASES.map(|major| (major, format!("{tool}-{major}")));
    let numbered = numbered.filter(|(_, name)| folders.iter().any(|folder| folder.join(name).is_file()));
    let plain = answer(tool, "--version").and_then(|text| major_after(&text, "LLVM version"));
    let found = plain.map(|major| (major, tool.to_owned())).into_iter().chain(numbered);
    found
        .min_by_key(|&(major, _)| (major < wanted, major.abs_diff(wanted)))
        .map_or(tool.into(), |(_, name)| name.into())
}

/// rustc names only itself, so the one on the path is asked, in case it is the same.
fn llvm_of_producer(producer: &str) -> Option<u32> {
    let Some((_, rustc)) = producer.split_once("rustc version ") else { return major_after(producer, "clang version") };
    let text = answer("rustc", "-vV")?;
    (text.split(' ').nth(1) == rustc.split([' ', ')']).next()).then(|| major_after(&text, "LLVM version"))?
}

fn answer(program: &str, option: &str) -> Option<String> {
    Some(String::from_utf8_lossy(&Command::new(program).arg(option).output().ok()?.stdout).into_owned())
}
