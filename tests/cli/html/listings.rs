//! What a listing shows and where it opens, and how pages fit a screen.

use serde_json::json;

use super::browser::{has, seen};
use super::pages;

#[test]
#[ignore = "needs Chromium"]
fn a_variable_has_one_coverage_wherever_it_is_shown() {
    let report = pages().json("diff old new --function settle");
    let mut would_be_rounded_apart = 0;
    for row in report["rows"].as_array().unwrap().iter().filter(|row| row["status"] == "regressed") {
        let figure = |field: &str| row[field].as_f64().unwrap();
        let (share, old_scope) = (figure("new_covered_bytes") / figure("new_scope_bytes"), figure("old_scope_bytes"));
        let text = |share: f64| format!("{:.1}%", 100.0 * share);
        would_be_rounded_apart += u32::from(text(share) != text((share * old_scope).round() / old_scope));
        let name = row["variable"].as_str().unwrap();
        assert_eq!(seen("coverage")[name], json!(vec![text(share); 3]), "{name}");
    }
    assert!(would_be_rounded_apart > 0);
}

#[test]
#[ignore = "needs Chromium"]
fn the_lines_of_other_functions_are_folded_away_even_if_a_filter_drops_those() {
    for page in ["strays.html", "strays-early.html"] {
        let seen = &seen("strays")[page];
        assert_eq!([&seen["shown"], &seen["unfolded"]], [&json!([2, 3, 4, 5, 6, 7]), &json!([2, 3, 4, 5, 6, 7, 11])]);
        has(&seen["note"], &["1 line of other functions"]);
    }
}

#[test]
#[ignore = "needs Chromium"]
fn choosing_a_variable_goes_to_its_first_lost_line() {
    let seen = seen("choice");
    assert_eq!([&seen["start"]["line"], &seen["start"]["isInSight"]], [&seen["firstLost"], &json!(true)]);
    assert!(seen["firstLost"].as_u64().unwrap() > 70);
}

#[test]
#[ignore = "needs Chromium"]
fn a_click_on_an_ellipsis_unfolds_the_name_and_stays_on_the_page() {
    for (place, seen) in seen("ellipsis").as_object().unwrap() {
        assert_eq!(*seen, json!({"hasGrown": true, "hasStayed": true}), "{place}");
    }
}

#[test]
#[ignore = "needs Chromium"]
fn a_function_that_lacks_a_copy_is_a_link_only_if_the_page_has_it() {
    let seen = seen("holders");
    has(&seen["text"], &["Missing in ", "with_variable", "without_variables"]);
    assert_eq!([&seen["links"], &seen["opened"]], [&json!(["with_variable"]), &json!("with_variable")]);
}

#[test]
#[ignore = "needs Chromium"]
fn back_after_a_search_returns_to_the_place_in_the_listing() {
    let seen = seen("backFromSearch");
    assert_eq!([&seen["before"]["scroll"], &seen["before"]["openFolds"]], [600, 1]);
    assert_eq!(seen["after"], seen["before"]);
}

#[test]
#[ignore = "needs Chromium"]
fn a_search_for_a_file_and_line_opens_that_line() {
    let seen = seen("place");
    for found in seen["found"].as_array().unwrap() {
        assert_eq!(found[0], "settle");
        has(found, &["credit in settle"]);
    }
    assert_eq!([&seen["start"]["line"], &seen["start"]["isInSight"]], [&json!(65), &json!(true)]);
    assert_eq!(seen["otherFile"], json!([]));
}

#[test]
#[ignore = "needs Chromium"]
fn no_page_is_wider_than_the_screen_and_many_variables_leave_room_for_the_source() {
    let seen = seen("layout");
    assert_eq!(seen["tooWide"], json!([]));
    assert_eq!(seen["isSourceInSight"], json!([true, true, true]));
}

#[test]
#[ignore = "needs Chromium"]
fn a_page_shows_numbers_alone_for_a_file_that_differs_from_its_checksum() {
    for (page, seen) in seen("edited").as_object().unwrap() {
        has(&seen["caveat"], &["differs from the one that was compiled"]);
        assert_eq!(seen["source"], "", "{page}");
        assert_eq!(seen["numbers"][0], 2, "{page}");
    }
}
