//! The main path through the page of each command, from its summary to a line of source.

use serde_json::{Value, json};

use super::browser::{has, seen};
use super::pages;

fn items(value: &Value) -> &[Value] {
    value.as_array().unwrap()
}

fn total(numbers: &Value) -> u64 {
    items(numbers).iter().map(|it| it.as_u64().unwrap()).sum()
}

#[test]
#[ignore = "needs Chromium"]
fn a_cause_lists_its_findings_which_open_at_their_line_where_all_are_told() {
    let (seen, report) = (seen("audit"), pages().json("audit branches/program"));
    let clobbered: Vec<_> = items(&report["rows"]).iter().filter(|it| it["cause"] == "clobbered_by_call").collect();
    assert_eq!(items(&seen["listed"]).len(), clobbered.len());
    // The list's total is the cause's row in the summary.
    let in_summary = ["usable", "backtrace"].map(|ledger| report["totals"][ledger]["clobbered_by_call"].clone());
    assert_eq!(seen["total"], json!(in_summary));
    assert_eq!(total(&seen["calls"]), in_summary[1]);
    for start in [&seen["fromList"], &seen["fromSummary"]] {
        assert_eq!([&start["line"], &start["isInSight"]], [&json!(74), &json!(true)]);
        has(&start["text"], &["the call to log_it", "the call to log_too"]);
    }
}

#[test]
#[ignore = "needs Chromium"]
fn a_verdict_lists_its_variables_and_each_wrong_one_has_its_command_to_copy() {
    let (seen, report) = (seen("verify"), pages().run("verify planted/old planted/new --format json").exits(1).json());
    let sorted =
        |commands: Vec<&Value>| std::collections::BTreeSet::from_iter(commands.iter().map(|it| it.to_string()));
    let commands = sorted(items(&report["rows"]).iter().map(|row| &row["command"]).collect());
    assert_eq!(commands.len(), 5);
    for place in ["copiedInSummary", "copiedInList"] {
        assert_eq!(sorted(items(&seen[place]).iter().collect()), commands, "{place}");
    }
    assert!(commands.contains(&seen["copiedInListing"][0].to_string()));
    assert_eq!(seen["selectedIfRefused"], seen["copiedInListing"][0]);
    assert_eq!(seen["start"]["isInSight"], true);
    has(&seen["start"]["text"], &["shown as 2", "it holds 1"]);
    has(&seen["inCaller"], &["log_it(result);", " in a caller, from "]);
}

#[test]
#[ignore = "needs Chromium"]
fn the_counts_of_a_run_add_up() {
    let (seen, report) = (seen("verify"), pages().run("verify planted/old planted/new --format json").exits(1).json());
    let totals = &report["totals"];
    assert_eq!(totals["wrong"], total(&seen["wrongInSummary"]));
    assert_eq!(totals["wrong"], total(&seen["wrongInList"]));
    // The first figure is the number of values, and the last that of the functions not reached.
    let figures = items(&seen["explorerFigures"]);
    assert_eq!(figures[0], totals["values"]);
    assert_eq!(figures[0], total(&json!(figures[1..figures.len() - 1])));
}

#[test]
#[ignore = "needs Chromium"]
fn a_function_that_the_run_never_reached_says_so() {
    let seen = seen("unreached");
    has(&seen["found"], &["idle", "not reached by the run"]);
    has(&seen["caveat"], &["Nothing here is checked: not reached by the run"]);
    has(&seen["hatched"], &["sink = spare;"]);
    assert_eq!(seen["listed"], json!(["idle"]));
}

#[test]
#[ignore = "needs Chromium"]
fn each_dot_of_a_trend_opens_the_step_to_its_build_with_an_explorer() {
    let seen = seen("trend");
    // Each dot is hit on its left, in its middle and on its right.
    assert_eq!(seen["steps"], json!([[null, null, null], vec!["old → new"; 3], vec!["new → clang"; 3]]));
    let lost =
        |builds: &str| pages().json(&format!("diff {builds} --function settle"))["lines"]["statements"]["lost"].clone();
    assert_ne!(lost("old new"), lost("new clang"));
    assert_eq!(seen["lostInSettle"], json!([lost("old new"), lost("new clang")]));
    has(&seen["lines"], &["note(charge);"]);
    has(&seen["failureLink"], &["step=1&"]);
}

#[test]
#[ignore = "needs Chromium"]
fn a_simulation_names_its_policies_and_gives_only_advice_that_it_takes() {
    let seen = seen("simulate");
    has(&seen["text"], &["the policy none (old) with llvm-22 (new)"]);
    assert!(!seen["text"].as_str().unwrap().contains("--reference"));
    assert_eq!(seen["backwardSteps"], json!(["Backward steps", "backward steps within a block"]));
}

#[test]
#[ignore = "needs Chromium"]
fn a_simulation_and_a_repair_lead_to_the_lines_that_they_gain() {
    for page in ["simulate", "repair"] {
        let seen = &seen(page)["gains"];
        assert_eq!([&seen["ranking"], &seen["column"]], ["Lines gained", "Gained or lost here"], "{page}");
        assert_eq!([&seen["isGained"], &seen["start"]["isInSight"]], [true, true], "{page}");
    }
}

#[test]
#[ignore = "needs Chromium"]
fn the_lost_variables_can_be_listed_and_the_count_over_a_table_is_that_of_its_rows() {
    let (seen, report) = (seen("lost"), pages().json("diff clang terse"));
    assert_eq!(report["verdict"]["lost"], items(&seen["listed"]).len());
    has(&seen["listed"], &["credit in settle"]);
    let in_settle = pages().json("diff clang terse --function settle");
    assert_eq!(in_settle["verdict"]["lost"], items(&seen["inSettle"]).len());
    has(&seen["inBuild"], &["passed in wrapper"]);

    assert!(!items(&seen["tables"]).is_empty());
    for table in items(&seen["tables"]) {
        assert_eq!([&table["rows"], &table["inList"]], [&table["heading"]; 2], "{table}");
    }
}
