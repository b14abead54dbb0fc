//! What happened in the runs, and what that means for the figures.

use serde_json::{Value, json};

use crate::report::text::{counted, grouped};
use crate::report::{Cell, Line};
use crate::verify::{Exit, NotJudgedReason, Run, Verification};

/// The reason's name in JSON, and its wording in text.
pub fn words(reason: NotJudgedReason) -> (&'static str, &'static str) {
    match reason {
        NotJudgedReason::Unpaired => ("unpaired", "the reference has no such variable"),
        NotJudgedReason::NoSlot => ("no_slot", "the reference does not keep the variable in a stack slot"),
        NotJudgedReason::Unwatched => {
            ("unwatched", "the reference may run that code optimised, or in a shared library")
        }
        NotJudgedReason::LineNotRun => ("line_not_run", "the reference never ran that line"),
        NotJudgedReason::Varies => ("varies", "it depends on an address, the clock, a process id or chance"),
        NotJudgedReason::CutShort => ("cut_short", "a run was cut short, or met the limit on stops"),
        NotJudgedReason::RunsDiffer => ("runs_differ", "the two builds behave differently"),
        NotJudgedReason::AsynchronousSignal => ("signal", "a signal handler ran at a point that depends on speed"),
        NotJudgedReason::CallsSetjmp => ("setjmp", "its function calls setjmp"),
        NotJudgedReason::InCallee => ("in_callee", "the function that is being called may have changed it"),
        NotJudgedReason::Rounded => ("rounded", "it differs only by rounding"),
        NotJudgedReason::SharedCode => ("shared_code", "several functions share that code"),
        NotJudgedReason::Unsupported => ("unsupported", "its location has an operation that is not evaluated"),
    }
}

pub fn warnings(result: &Verification) -> Vec<Line> {
    let (build, reference) = (&result.build_run, &result.reference_runs[0]);
    let (of_build, of_reference) = (&result.build.name, &result.reference);
    let other_exit = result.reference_runs.iter().map(|run| &run.exit).find(|&exit| *exit != build.exit);
    let timed_out = build.exit == Exit::TimedOut || other_exit == Some(&Exit::TimedOut);
    let mut warnings = Vec::new();
    let advice = if timed_out { "; give them less to do, or raise --timeout" } else { "" };
    if let Some(exit) = other_exit {
        let line =
            Line::new("The runs differ in their exit status: ").name(of_reference).text(format!(" {exit}, and "));
        warnings.push(line.name(of_build).text(format!(" {}{advice}", build.exit)));
    } else if result.nothing_judged_because == Some(NotJudgedReason::CutShort) {
        warnings.push(Line::new(format!("The runs were cut short: each program {}{advice}", build.exit)));
    }
    if !timed_out && !build.has_same_output(reference) {
        let stream = if build.stdout == reference.stdout { "standard error" } else { "standard output" };
        let line = Line::new(format!("The runs differ in their {stream}"));
        if result.reference_runs.iter().all(|run| run.has_same_output(reference)) {
            warnings.push(line.text("; look for undefined behaviour, or for a difference in source or flags"));
        } else {
            warnings.push(line.text(", but so do two runs of ").name(of_reference));
        }
    }
    if let Some(signal) = result.reference_runs.iter().chain([build]).find_map(|run| run.asynchronous_signal) {
        warnings.push(Line::new(format!("A handler for {signal} ran at a point that depends on the program's speed")));
    }
    warnings
}

pub fn notes(result: &Verification) -> Vec<Line> {
    let share = |line: Line, ratio: crate::model::Ratio, noun| {
        line.text(format!("{} of {} (", grouped(ratio.part), counted(ratio.whole, noun)))
            .cell(Cell::Percent(ratio))
            .text(")")
    };
    let reach = share(Line::new("The run reached "), result.reach.functions, "function");
    let times = |runs: usize| if runs == 1 { " once".to_owned() } else { format!(" {runs} times") };
    let runs = Line::new("Ran ").name(&result.reference).text(times(result.reference_runs.len()) + " and ");
    let mut notes = vec![
        share(reach.text(" with variables, and "), result.reach.lines, "line").text(". The rest is unchecked"),
        runs.name(&result.build.name).text(times(result.build_runs)),
    ];
    let mut reasons = Vec::from_iter(&result.not_judged_counts);
    reasons.sort_by_key(|&(_, count)| std::cmp::Reverse(count));
    for (&reason, &count) in reasons {
        let (_, wording) = words(reason);
        notes.push(Line::new(format!("{} not judged: {wording}", grouped(count))));
    }
    let run = &result.build_run;
    let limits = [
        (result.has_met_stop_limit, "The build met --max-stops, and what it ran after that is unchecked"),
        (run.has_children, "The program starts other processes, which are unchecked"),
        (run.has_called_exec, "The program replaces itself by exec, and what runs after that is unchecked"),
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

pub fn field(name: &str, first: &Run, runs: usize) -> Value {
    json!({"name": name, "runs": runs, "stops": first.stops, "ending": first.exit.to_string()})
}
