//! What changed about the build, in words and in JSON.

use serde_json::{Value, json};

use crate::diff::Diff;
use crate::diff::causes::FlagChange;
use crate::diff::undescribed::{Missing, by_label};
use crate::report::Line;
use crate::report::text::{counted, grouped};

const UNITS_NAMED: usize = 3;
const FLAGS_NAMED: usize = 6;
/// Keeps the lines few enough to stand above the fold.
const CHANGES_NAMED: usize = 2;

/// `a`, `b` and 3 more.
fn listed(mut line: Line, names: &[&str], most: usize) -> Line {
    for (index, name) in names.iter().take(most).enumerate() {
        line = line.text(if index == 0 { "" } else { ", " }).name(*name);
    }
    match names.len().saturating_sub(most) {
        0 => line,
        more => line.text(format!(" and {} more", grouped(more as u64))),
    }
}

/// Names the units unless they are many, or all that there are.
fn in_units(line: Line, units: &[&str], all: usize) -> Line {
    let count = counted(units.len() as u64, "unit");
    match units.len() {
        some if some == all => line.text(format!(" in {count}")),
        ..=UNITS_NAMED => listed(line.text(format!(" in {count} of {}: ", grouped(all as u64))), units, UNITS_NAMED),
        _ => line.text(format!(" in {count} of {}", grouped(all as u64))),
    }
}

/// One line for all changes of a kind.
fn joined<T>(lead: &str, changes: &[(T, Vec<&str>)], all: usize, say: impl Fn(Line, &T) -> Line) -> Option<Line> {
    let mut line = Line::new(lead);
    for (index, (change, units)) in changes.iter().take(CHANGES_NAMED).enumerate() {
        line = in_units(say(line.text(if index == 0 { "" } else { "; " }), change), units, all);
    }
    let others: usize = changes.iter().skip(CHANGES_NAMED).map(|(_, units)| units.len()).sum();
    let others = if others > 0 { format!("; others in {}", counted(others as u64, "unit")) } else { String::new() };
    (!changes.is_empty()).then(|| line.text(others))
}

fn flags(mut line: Line, FlagChange { added, removed }: &FlagChange<'_>) -> Line {
    if !added.is_empty() {
        line = listed(line.text("added "), added, FLAGS_NAMED).text(if removed.is_empty() { "" } else { ", and " });
    }
    if removed.is_empty() { line } else { listed(line.text("removed "), removed, FLAGS_NAMED) }
}

/// `lost_variables` are the units to name if a snapshot is too old to say how much code lacks variables.
fn undescribed(diff: &Diff<'_>, lost_variables: &[&str]) -> Option<Line> {
    let code = match &diff.undescribed {
        Ok(code) if code.is_empty() => return None,
        Ok(code) => code,
        Err(_) if lost_variables.is_empty() => return None,
        Err(_) => return Some(listed(Line::new("No variables now in "), lost_variables, UNITS_NAMED)),
    };
    let kinds =
        [(Missing::Variables, "built with lines only (-g1, or debug = 1)"), (Missing::DebugInfo, "built without -g")];
    let mut line = Line::new("Code that newly has no variables:");
    let mut separator = " ";
    for (missing, how) in kinds {
        let of_kind = by_label(code.iter().filter(|code| code.missing == missing));
        let (labels, bytes): (Vec<&str>, Vec<u64>) = of_kind.into_iter().unzip();
        if !labels.is_empty() {
            let bytes = counted(bytes.into_iter().fold(0, u64::saturating_add), "byte");
            line = listed(line.text(separator), &labels, UNITS_NAMED).text(format!(", {bytes} {how}"));
            separator = "; ";
        }
    }
    Some(line)
}

/// For a report in CSV, which has no room for it.
pub fn undescribed_warning(diff: &Diff<'_>) -> Option<String> {
    undescribed(diff, &diff.pairing.causes().lost_variables).map(|line| line.plain())
}

/// Four lines at most, with the likeliest cause of a loss first.
pub fn lines(diff: &Diff<'_>) -> Vec<Line> {
    let causes = diff.pairing.causes();
    let all = diff.pairing.units.sources.len();
    let mut lines = Vec::from_iter(undescribed(diff, &causes.lost_variables));
    lines.extend(joined("Flags: ", &causes.flags, all, flags));
    lines.extend(joined("Compiler: ", &causes.compilers, all, |line, it| line.name(it.old).text(" → ").name(it.new)));
    if !causes.seem_rebuilt.is_empty() && diff.verdict.bytes_gained() < 0 {
        lines.push(unrecorded_flags(diff, &causes.seem_rebuilt));
    }
    lines
}

fn unrecorded_flags(diff: &Diff<'_>, units: &[&str]) -> Line {
    let sources = &diff.pairing.units.sources;
    let line = in_units(Line::new("Most functions changed"), units, sources.len());
    let line = line.text(". The flags may have too, but are not recorded");
    let is_clang = sources.iter().any(|source| source.seems_rebuilt && source.old_toolchain.compiler.contains("clang"));
    if is_clang { line.text("; with clang, add ").name("-grecord-command-line") } else { line }
}

pub fn json(diff: &Diff<'_>) -> Value {
    let causes = diff.pairing.causes();
    let compilers = causes.compilers.iter().map(|(it, units)| json!({"old": it.old, "new": it.new, "units": units}));
    let flags =
        causes.flags.iter().map(|(it, units)| json!({"added": it.added, "removed": it.removed, "units": units}));
    let code = diff.undescribed.as_ref().ok().map(|code| {
        by_label(code).into_iter().map(|(name, bytes)| json!({"name": name, "bytes": bytes})).collect::<Value>()
    });
    json!({"compilers": compilers.collect::<Value>(), "flags": flags.collect::<Value>(), "newly_undescribed": code})
}
