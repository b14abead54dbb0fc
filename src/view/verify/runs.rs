//! What happened in the runs, and what that means for the figures.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::report::text::{counted, grouped};
use crate::report::{Cell, Line, shell_line};
use crate::verify::{Exit, InputRuns, MisleadingStop, Mistake, NotJudgedReason, Run, UnwatchedReason, Verification};

/// The reason's name in JSON, and its wording in text.
pub fn words(reason: NotJudgedReason) -> (&'static str, &'static str) {
    match reason {
        NotJudgedReason::Unpaired => ("unpaired", "the reference has no such variable"),
        NotJudgedReason::NoSlot => ("no_slot", "the reference does not keep the variable in a stack slot"),
        NotJudgedReason::Unwatched => {
            ("unwatched", "the reference may run that code optimised, or in a module that is not watched")
        }
        NotJudgedReason::InactiveMember => ("inactive_member", "another member of its union may have been stored last"),
        NotJudgedReason::ArrayInMemory => {
            ("array_in_memory", "its array is in memory, where stores may be moved or dropped")
        }
        NotJudgedReason::LineNotRun => ("line_not_run", "the reference never ran that line"),
        NotJudgedReason::Varies => {
            ("varies", "it depends on an address, the clock, a process id, scheduling or chance")
        }
        NotJudgedReason::Unspecified => ("unspecified", "the language or the library allows more than one value"),
        NotJudgedReason::CutShort => ("cut_short", "the reference did not get as far, or met the limit on stops"),
        NotJudgedReason::RunsDiffer => ("runs_differ", "the two builds behave differently"),
        NotJudgedReason::AsynchronousSignal => ("signal", "a signal handler ran at a point that depends on speed"),
        NotJudgedReason::CallsSetjmp => ("setjmp", "its function calls setjmp"),
        NotJudgedReason::InCallee => ("in_callee", "the function that is being called may have changed it"),
        NotJudgedReason::Rounded => ("rounded", "it differs only by rounding"),
        NotJudgedReason::SharedCode => ("shared_code", "several functions share that code"),
        NotJudgedReason::Unsupported => ("unsupported", "its location has an operation that is not evaluated"),
    }
}

fn unwatched_words(reason: UnwatchedReason) -> (&'static str, &'static str) {
    match reason {
        UnwatchedReason::SameFile => ("same_file", "both builds load the same file"),
        UnwatchedReason::NotInReference => ("not_in_reference", "the reference loads no file of that name"),
        UnwatchedReason::NoDebugInfo => ("no_debug_info", "one of the two files has no readable debug info"),
        UnwatchedReason::ReferenceIsOptimised => ("optimised", "the reference's file is optimised"),
    }
}

/// What has gone wrong with the runs. If the result is not judged, the first warning says why.
pub fn warnings(result: &Verification) -> Vec<Line> {
    let (spoiled, sound): (Vec<_>, Vec<_>) = result.inputs.iter().partition(|it| it.nothing_judged_because.is_some());
    let mut warnings = Vec::new();
    if !result.is_judged() && spoiled.is_empty() {
        let commonest = result.not_judged_counts.iter().max_by_key(|&(_, count)| count);
        warnings.push(Line::new(match commonest {
            Some((&reason, _)) => format!("Nothing was judged, most often because {}", words(reason).1),
            None => "Nothing was judged: the run showed no assigned variable in the code that is watched".to_owned(),
        }));
    }
    for input in spoiled.into_iter().chain(sound) {
        let of_input = warnings_of_input(result, input).into_iter();
        if result.inputs.len() == 1 {
            warnings.extend(of_input);
        } else {
            warnings.extend(of_input.map(|line| line.text(" (with ").name(describe_input(input)).text(")")));
        }
    }
    warnings
}

/// Its arguments and its standard input, as a shell would take them.
fn describe_input(input: &InputRuns) -> String {
    let arguments = shell_line(input.launch.arguments.iter().map(|argument| argument.to_string_lossy()));
    match &input.launch.stdin {
        Some(path) => format!("{arguments} <{}", shell_line([path.to_string_lossy()])).trim_start().to_owned(),
        None => arguments,
    }
}

fn warnings_of_input(result: &Verification, input: &InputRuns) -> Vec<Line> {
    let (build, reference) = (&input.build_run, &input.reference_runs[0]);
    let (of_build, of_reference) = (&result.build.name, &result.reference);
    let other_exit = input.reference_runs.iter().map(|run| &run.exit).find(|&exit| *exit != build.exit);
    let is_cut_short = input.reference_runs.iter().chain([build]).any(Run::is_cut_short);
    let timed_out = build.exit == Exit::TimedOut || other_exit == Some(&Exit::TimedOut);
    let advice = match input.nothing_judged_because {
        Some(NotJudgedReason::CutShort) if timed_out => "; give them less to do, or raise --timeout",
        None if is_cut_short => "; values are judged as far as the reference got",
        _ => "",
    };
    let mut warnings = Vec::new();
    if let Some(exit) = other_exit {
        let line =
            Line::new("The runs differ in their exit status: ").name(of_reference).text(format!(" {exit}, and "));
        warnings.push(line.name(of_build).text(format!(" {}{advice}", build.exit)));
    } else if is_cut_short {
        warnings.push(Line::new(format!("The runs were cut short: each program {}{advice}", build.exit)));
    }
    // It is enough that one run of the reference agrees. Its second run gets the build's clock, so only that one prints
    // the same timings.
    if !is_cut_short && !input.reference_runs.iter().any(|run| build.has_same_output(run)) {
        let stream = if build.stdout == reference.stdout { "standard error" } else { "standard output" };
        let line = Line::new(format!("The runs differ in their {stream}"));
        if input.reference_runs.iter().all(|run| run.has_same_output(reference)) {
            warnings.push(line.text("; look for undefined behaviour, or for a difference in source or flags"));
        } else {
            warnings.push(line.text(", but so do two runs of ").name(of_reference));
        }
    }
    if let Some(signal) = input.reference_runs.iter().chain([build]).find_map(|run| run.asynchronous_signal) {
        let line = Line::new(format!("A handler for {signal} ran at a point that depends on the program's speed"));
        let is_the_reason = input.nothing_judged_because == Some(NotJudgedReason::AsynchronousSignal);
        if is_the_reason {
            warnings.insert(0, line);
        } else {
            warnings.push(line);
        }
    }
    warnings
}

pub fn module_notes(result: &Verification) -> Vec<Line> {
    let mut notes = vec![Line::new("Watched ").name(result.watched_modules.join(", "))];
    let mut by_reason: BTreeMap<UnwatchedReason, Vec<_>> = BTreeMap::new();
    for (path, &reason) in &result.unwatched_modules {
        by_reason.entry(reason).or_default().push(path.file_name().unwrap_or_default().to_string_lossy());
    }
    for (reason, names) in by_reason {
        notes.push(Line::new(format!("Not watched, since {}: ", unwatched_words(reason).1)).name(names.join(", ")));
    }
    notes
}

/// One note for each kind of mistake, with its first few places.
pub fn misleading_stop_notes(result: &Verification) -> Vec<Line> {
    const MAX_PLACES: usize = 3;
    let (never_run, namesakes): (Vec<_>, Vec<_>) =
        result.misleading_stops.iter().partition(|stop| stop.mistake == Mistake::LineNeverRun);
    let place = |stop: &&MisleadingStop| match &stop.mistake {
        Mistake::LineNeverRun => format!("{}:{}", stop.file, stop.line),
        Mistake::OuterNamesake { .. } => format!("{} at {}:{}", stop.variable, stop.file, stop.line),
    };
    let mut notes = Vec::new();
    for (stops, what) in [
        (namesakes, "shows an outer namesake in place of a variable whose scope is lost"),
        (never_run, "stops although the reference never runs that line"),
    ] {
        if !stops.is_empty() {
            let places: Vec<String> = stops.iter().take(MAX_PLACES).map(place).collect();
            let more = if stops.len() > MAX_PLACES { ", … JSON has all, with gdb commands" } else { "" };
            let line = Line::new(format!("In {}, a debugger {what}: ", counted(stops.len() as u64, "place")));
            notes.push(line.name(places.join(", ")).text(more));
        }
    }
    notes
}

fn misleading_stop_json(stop: &MisleadingStop) -> Value {
    let (kind, lost_declaration) = match stop.mistake {
        Mistake::LineNeverRun => ("line_never_run", None),
        Mistake::OuterNamesake { lost_declaration } => ("outer_namesake", Some(lost_declaration)),
    };
    json!({
        "kind": kind,
        "function": stop.function,
        "file": stop.file,
        "line": stop.line,
        "address": format!("{:#x}", stop.address),
        "variable": stop.variable,
        "shown": stop.shown,
        "lost_declaration": lost_declaration,
        "command": stop.command,
    })
}

/// How often the reference and the build were run.
fn run_counts(result: &Verification) -> (usize, usize) {
    let inputs = || result.inputs.iter();
    (inputs().map(|input| input.reference_runs.len()).sum(), inputs().map(|input| input.build_runs).sum())
}

pub fn notes(result: &Verification) -> Vec<Line> {
    let share = |line: Line, ratio: crate::model::Ratio, noun| {
        line.text(format!("{} of {} (", grouped(ratio.part), counted(ratio.whole, noun)))
            .cell(Cell::Percent(ratio))
            .text(")")
    };
    let reach = share(Line::new("The run reached "), result.reach.functions, "function");
    let times = |runs: usize| if runs == 1 { " once".to_owned() } else { format!(" {runs} times") };
    let (reference_runs, build_runs) = run_counts(result);
    let runs = Line::new("Ran ").name(&result.reference).text(times(reference_runs) + " and ");
    let mut notes = vec![
        share(reach.text(" with variables, and "), result.reach.lines, "line").text(". The rest is unchecked"),
        runs.name(&result.build.name).text(times(build_runs)),
    ];
    notes.extend(misleading_stop_notes(result));
    notes.extend(module_notes(result));
    let mut reasons = Vec::from_iter(&result.not_judged_counts);
    reasons.sort_by_key(|&(_, count)| std::cmp::Reverse(count));
    for (&reason, &count) in reasons {
        let (_, wording) = words(reason);
        notes.push(Line::new(format!("{} not judged: {wording}", grouped(count))));
    }
    notes.extend(unchecked_parts(result));
    notes
}

/// What the run left unchecked, or may have judged too harshly, besides the code that it did not reach.
pub fn unchecked_parts(result: &Verification) -> Vec<Line> {
    let mut notes = Vec::new();
    let limits = [
        (result.has_met_stop_limit, "The build met --max-stops, and what it ran after that is unchecked"),
        (
            result.has_other_compiler,
            "The builds are by different compilers, which may put a statement on different lines: stale can be just that",
        ),
        (!result.build.is_complete(), "Some debug info could not be read, and that code is unchecked"),
    ];
    for (applies, note) in limits {
        if applies {
            notes.push(Line::new(note));
        }
    }
    if let Some(first) = result.optimised_units.first() {
        let units = counted(result.optimised_units.len() as u64, "unit");
        notes.push(
            Line::new(format!(
                "The reference has {units} whose own functions look optimised and are not judged, such as "
            ))
            .name(first),
        );
    }
    notes
}

/// The fields that describe the runs and the modules.
pub fn fields(result: &Verification) -> [(&'static str, Value); 5] {
    let of_side = |name: &str, first: &Run, runs: usize| {
        let ending = first.exit.to_string();
        json!({"name": name, "runs": runs, "stops": first.stops, "ending": ending})
    };
    let of_input = |input: &InputRuns| {
        json!({
            "input": describe_input(input),
            "judged": input.nothing_judged_because.is_none(),
            "ending": input.build_run.exit.to_string(),
        })
    };
    let watched = result.watched_modules.iter().map(|name| json!({"name": name, "watched": true, "reason": null}));
    let unwatched = result.unwatched_modules.iter().map(|(path, &reason)| {
        json!({"name": path.to_string_lossy(), "watched": false, "reason": unwatched_words(reason).0})
    });
    let (first, (reference_runs, build_runs)) = (&result.inputs[0], run_counts(result));
    [
        ("reference", of_side(&result.reference, &first.reference_runs[0], reference_runs)),
        ("build", of_side(&result.build.name, &first.build_run, build_runs)),
        ("inputs", result.inputs.iter().map(of_input).collect()),
        ("modules", watched.chain(unwatched).collect()),
        ("misleading_stops", result.misleading_stops.iter().map(misleading_stop_json).collect()),
    ]
}
