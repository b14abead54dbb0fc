//! What changed about the build, in words and in JSON.

use serde_json::{Value, json};

use crate::diff::Diff;
use crate::diff::causes::{Causes, FlagChange};
use crate::diff::undescribed::{Missing, by_label};
use crate::report::Line;
use crate::report::text::{counted, grouped};

const UNITS_NAMED: usize = 3;
const FLAGS_NAMED: usize = 6;
/// How many changes of flags, or of compiler, are described. More would push the tables off the first screen.
const CHANGES_NAMED: usize = 2;

/// Appends at most `most` of the names, as in "`a`, `b` and 3 more".
fn listed(mut line: Line, names: &[&str], most: usize) -> Line {
    for (index, name) in names.iter().take(most).enumerate() {
        line = line.text(if index == 0 { "" } else { ", " }).name(*name);
    }
    match names.len().saturating_sub(most) {
        0 => line,
        more => line.text(format!(" and {} more", grouped(more as u64))),
    }
}

/// Appends how many of `all` the units these are. It also names them, if they are few and not all.
fn in_units(line: Line, units: &[&str], all: usize) -> Line {
    let count = counted(units.len() as u64, "unit");
    if units.len() == all {
        return line.text(format!(" in {count}"));
    }
    let share = format!(" in {count} of {}", grouped(all as u64));
    if units.len() <= UNITS_NAMED { listed(line.text(share + ": "), units, UNITS_NAMED) } else { line.text(share) }
}

/// One line for all changes of a kind, each with the units that have it. `say` appends the words for a change. None if
/// there is no change.
fn joined<T>(lead: &str, changes: &[(T, Vec<&str>)], all: usize, say: impl Fn(Line, &T) -> Line) -> Option<Line> {
    if changes.is_empty() {
        return None;
    }
    let mut line = Line::new(lead);
    for (index, (change, units)) in changes.iter().take(CHANGES_NAMED).enumerate() {
        let separator = if index == 0 { "" } else { "; " };
        line = say(line.text(separator), change);
        line = in_units(line, units, all);
    }
    let others: usize = changes.iter().skip(CHANGES_NAMED).map(|(_, units)| units.len()).sum();
    let others = if others > 0 { format!("; others in {}", counted(others as u64, "unit")) } else { String::new() };
    Some(line.text(others))
}

fn flags(mut line: Line, FlagChange { added, removed }: &FlagChange<'_>) -> Line {
    if !added.is_empty() {
        line = listed(line.text("added "), added, FLAGS_NAMED).text(if removed.is_empty() { "" } else { ", and " });
    }
    if removed.is_empty() { line } else { listed(line.text("removed "), removed, FLAGS_NAMED) }
}

/// Names the code that newly has no variables. An old snapshot does not say how much code that is. The line then names
/// only `lost_variables`, which are the units that had variables and now have none.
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

/// The same as a warning for standard error, since a report in CSV has no room for it.
pub fn undescribed_warning(diff: &Diff<'_>) -> Option<String> {
    undescribed(diff, &diff.pairing.causes().lost_variables).map(|line| line.plain())
}

/// Such as `Lead 5 functions: a, b, c and 2 more. Consequence`. None if there are no names.
fn named_effect(lead: &str, noun: &str, names: &[&str], consequence: &str) -> Option<Line> {
    if names.is_empty() {
        return None;
    }
    let line = Line::new(format!("{lead} {}: ", counted(names.len() as u64, noun)));
    Some(listed(line, names, UNITS_NAMED).text(format!(". {consequence}")))
}

fn lost_types<'d>(diff: &Diff<'d>) -> Vec<&'d str> {
    let mut names: Vec<&str> = diff.pairing.lost_types.names.values().copied().collect();
    names.sort_by_key(|name| (name.len(), *name));
    names
}

/// What the new build does to a debugger, beyond what locations show.
fn effects(diff: &Diff<'_>, causes: &Causes<'_>) -> impl Iterator<Item = Line> {
    let untracked = "Their registers hold other values much of the time, and cover nothing. The cause is \
                     -fno-var-tracking, or a function past --param max-vartrack-size";
    let incomplete = if diff.pairing.lost_types.are_dropped_by_build {
        "A debugger prints <incomplete type>, so their variables are lost"
    } else {
        "This is taken to come from an edit, and is not judged"
    };
    let folded = "A breakpoint in one also stops in the function whose code it shares, and shows that one's variables";
    let lines = [
        named_effect("GCC no longer tracks the variables of", "function", &causes.untracked, untracked),
        named_effect("No line to stop on in", "function", &causes.without_lines, "Their variables are lost"),
        named_effect("No definition now of", "type", &lost_types(diff), incomplete),
        named_effect("Identical code is now folded in", "function", &causes.folded, folded),
    ];
    lines.into_iter().flatten()
}

/// Says what cannot be compared with a snapshot from an earlier release.
pub fn older_snapshot(diff: &Diff<'_>) -> Option<Line> {
    let older = [diff.pairing.old, diff.pairing.new].into_iter().find(|build| build.untracked_functions.is_none())?;
    let left_out = " is a snapshot from an earlier release, so lost types and the registers of untracked functions \
                    are not judged. Take it again.";
    Some(Line::default().name(&older.name).text(left_out))
}

/// A line for each kind of change, with the likeliest cause of a loss first.
pub fn lines(diff: &Diff<'_>) -> Vec<Line> {
    let causes = diff.pairing.causes();
    let all = diff.pairing.units.sources.len();
    let mut lines = Vec::from_iter(undescribed(diff, &causes.lost_variables));
    lines.extend(joined("Flags: ", &causes.flags, all, flags));
    lines.extend(joined("Compiler: ", &causes.compilers, all, |line, it| line.name(it.old).text(" → ").name(it.new)));
    lines.extend(effects(diff, &causes));

    if !causes.seem_rebuilt.is_empty() && diff.verdict.bytes_gained() < 0 {
        lines.push(unrecorded_flags(diff, &causes.seem_rebuilt));
    }
    lines
}

pub fn same_code(diff: &Diff<'_>) -> Option<Line> {
    if diff.pairing.has_same_code()? {
        Some(Line::new("The machine code of the two builds is identical"))
    } else {
        None
    }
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
    json!({
        "compilers": compilers.collect::<Value>(),
        "flags": flags.collect::<Value>(), "newly_undescribed": code,
        "newly_untracked": causes.untracked,
        "newly_without_lines": causes.without_lines,
        "newly_folded": causes.folded,
        "lost_types": lost_types(diff),
        "same_code": diff.pairing.has_same_code(),
    })
}
