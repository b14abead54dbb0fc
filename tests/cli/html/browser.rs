//! What `tests/data/drive-page.js` saw. Chromium starts once, and each test judges one of its visits.

use std::sync::LazyLock;

use serde_json::{Value, json};

use super::pages;
use crate::support::repository;

#[track_caller]
pub fn seen(visit: &str) -> &'static Value {
    static SEEN: LazyLock<Value> = LazyLock::new(|| {
        let (folder, driver) =
            (pages(), std::fs::read_to_string(repository().join("tests/data/drive-page.js")).unwrap());
        folder.write("driver.html", format!("<meta charset=utf-8><body><script type=module>{driver}</script>"));
        let dom = folder.sh(
            "chromium --headless --disable-gpu --disable-quic --no-first-run --disable-background-networking \
               --disable-component-update --disable-sync --user-data-dir=$PWD/profile $([ $(id -u) = 0 ] && echo --no-sandbox) \
               --allow-file-access-from-files --enable-logging=stderr --virtual-time-budget=600000 \
               --dump-dom file://$PWD/driver.html 2> log",
        );
        let log = folder.read("log");
        let complaints = log.lines().filter(|line| line.contains("CONSOLE") && !line.contains("frame is sandboxed"));
        assert_eq!(complaints.collect::<Vec<_>>(), [""; 0]);
        let seen = dom.split_once("<body>SEEN ").unwrap().1.split_once(" END").unwrap().0;
        let text: String = serde_json::from_str(&format!("\"{seen}\"")).unwrap();
        serde_json::from_slice(&text.chars().map(|byte| byte as u8).collect::<Vec<_>>()).unwrap()
    });
    assert!(SEEN[visit].is_object(), "{visit}: {}", SEEN[visit]);
    &SEEN[visit]
}

/// Asserts that the text, or one in a list of them, has all the parts.
#[track_caller]
pub fn has(texts: &Value, parts: &[&str]) {
    let list = texts.as_array().map_or(std::slice::from_ref(texts), Vec::as_slice);
    assert!(list.iter().any(|it| parts.iter().all(|part| it.as_str().unwrap().contains(part))), "{parts:?} in {texts}");
}

#[test]
#[ignore = "needs Chromium"]
fn a_reader_can_sort_and_reach_the_source_and_names_stay_text() {
    for seen in [seen("build"), seen("diff")] {
        assert_eq!(seen["top"], json!(["src/", "<img src=x onerror=alert(1)>.c"]));
        let mut names = ["clamp", "extent", "fill", "hash_name", "main", "mix", "note", "settle", "sort", "spread"];
        assert_eq!(seen["ascending"], json!(names));
        names.reverse();
        assert_eq!(seen["descending"], json!(names));
        has(&seen["lines"], &["●", "note(charge);"]);
        assert_eq!(seen["lanes"], json!(["credit"]));
        has(&seen["odd"], &["●", "</script><b>bold</b> <!--"]);
        assert_eq!(seen["injected"], json!([]));
    }
}

#[test]
#[ignore = "needs Chromium"]
fn the_variables_of_a_file_built_without_them_are_marked_lost() {
    let seen = seen("terse");
    has(&seen["lines"], &["note(charge);", "○book", "○credit"]);
    assert!(seen["marked"].as_u64().unwrap() > 0);
    has(&seen["figures"], &[&format!("Lines lost {}", seen["marked"])]);
}

#[test]
#[ignore = "needs Chromium"]
fn a_line_that_only_some_copies_cover_says_how_many_and_which() {
    has(&seen("copies")["lines"], &["◐", "sink = 1;", "probed: only 1 of 3 copies", "Missing in drops (2)"]);
    has(&seen("copies")["legend"], &["◐", "only some copies"]);
}

#[test]
#[ignore = "needs Chromium"]
fn a_loss_that_no_line_shows_is_told_in_words() {
    has(&seen("copies")["wrapperNotes"], &["No line shows where most bytes of passed are missing"]);
    assert!(!seen("copies")["notes"].to_string().contains("No line shows"));
}

#[test]
#[ignore = "needs Chromium"]
fn needs_findings_and_wrong_values_are_marked_on_the_source_and_explained() {
    let seen = seen("marks");
    // The line that declares `credit` starts before it has a value.
    assert_eq!(seen["declaration"], json!({"marks": "··", "lost": ""}));
    has(&seen["needsLegend"], &["·", "not assigned yet"]);
    has(&seen["audit"], &["log_it(result);", "!result: register overwritten by a call"]);
    has(&seen["auditLegend"], &["!", "junk"]);
    has(&seen["run"], &["sink = 5;", "≠planted"]);
    has(&seen["run"], &["shown as 2", "it holds 1"]);
    has(&seen["runLegend"], &["≠", "wrong value"]);
}

#[test]
#[ignore = "needs Chromium"]
fn a_link_opens_at_its_variable_even_after_an_edit_and_says_when_its_target_is_gone() {
    let seen = seen("links");
    assert_eq!(seen["names"], json!(["All variables", "twin ×2"]));
    assert_eq!(seen["followed"], json!({"name": "twins", "declaration": "line 80", "isInSight": true}));
    assert_eq!(seen["afterEdit"], json!({"name": "twins", "declaration": "line 151", "isInSight": true}));
    has(&seen["noFunction"], &["no function first in copies.cc"]);
    has(&seen["noVariable"], &["no variable triplet"]);
    has(&seen["noFile"], &["no file or folder nowhere.c"]);
}

#[test]
#[ignore = "needs Chromium"]
fn a_failed_gate_comes_first_and_its_files_are_links() {
    let seen = seen("gates");
    for (page, gate) in
        [("terse", "max-drop 1"), ("low", "min-coverage 100"), ("trend", "max-drop 1"), ("run", "max-wrong 0")]
    {
        for place in ["title", "first"] {
            assert!(seen[page][place].as_str().unwrap().starts_with(&format!("FAILED {gate}")), "{}", seen[page]);
        }
        assert_eq!(seen[page]["repeats"], 0, "{page}");
    }
    assert_eq!(seen["opened"], "All files › src/ledger.c");
}

#[test]
#[ignore = "needs Chromium"]
fn search_is_in_sight_and_finds_variables_whatever_the_spaces() {
    let seen = seen("search");
    assert_eq!(seen["isInSight"], true);
    assert_eq!(seen["function"], json!(["settle"]));
    assert_eq!(seen["variable"], json!(["streak in settle"]));
    assert_eq!(seen["narrowed"], json!(["hash in fill"]));
}

#[test]
#[ignore = "needs Chromium"]
fn back_returns_to_the_same_search_order_scroll_and_focus() {
    let seen = seen("back");
    assert_eq!([&seen["before"]["text"], &seen["before"]["scroll"]], [&json!("e"), &json!(150)]);
    assert_eq!(seen["after"], seen["before"]);
}

#[test]
#[ignore = "needs Chromium"]
fn the_keyboard_keeps_its_place() {
    assert_eq!(*seen("focus"), json!({"sort": "BUTTON Name", "link": "H2 All files › src/", "chip": "A credit"}));
}

#[test]
#[ignore = "needs Chromium"]
fn a_narrow_screen_has_every_figure_in_sight_and_whole() {
    for (view, seen) in seen("narrow").as_object().unwrap() {
        assert!(seen["figures"].as_u64().unwrap() > 0, "{view}");
        assert_eq!([&seen["overflow"], &seen["spoilt"]], [&json!(0), &json!([])], "{view}");
    }
}

#[test]
#[ignore = "needs Chromium"]
fn a_long_name_can_be_copied_and_seen_whole_and_the_other_rows_unfold() {
    let (seen, name) = (seen("whole"), format!("start_{}_end", "middle".repeat(80)));
    assert_eq!([&seen["copied"], &seen["heading"]], [&json!(name); 2]);
    assert_eq!(seen["isShortened"], true);
    assert!(seen["others"].as_u64().unwrap() > 0);
    assert_eq!(seen["unfolded"], seen["others"]);
}

#[test]
#[ignore = "needs Chromium"]
fn without_scripts_the_page_says_so_and_shows_the_worst_functions() {
    has(&seen("blocked")["text"], &["FAILED max-drop 1", "blocks scripts", "The worst functions", "settle"]);
    assert_eq!(seen("blocked")["deadLinks"], 0);
}
