//! What a page holds, read without a browser, and the same figures in `explain`.

use serde_json::{Value, json};

use super::pages;
use crate::support::{Folder, repository};

pub fn data(page: &str) -> Value {
    let (_, rest) = page.split_once(r#"type="application/json">"#).unwrap();
    serde_json::from_str(rest.split_once("</script>").unwrap().0).unwrap()
}

fn items(value: &Value) -> &[Value] {
    value.as_array().unwrap()
}

/// For each variable of a diff's page: the lines lost by its figures, and those marked so in its listing.
fn lost_and_marked(data: &Value) -> Vec<(u64, u64)> {
    let column = items(&data["columns"]).iter().position(|it| it["title"] == "Lines lost").unwrap();
    let functions = items(&data["files"]).iter().flat_map(|file| items(&file[1]));
    let variables = functions.flat_map(|function| items(&function[3][2]));
    let both = |variable: &Value| {
        let [old, new] = [0, 1].map(|side| variable[6][side].as_str().unwrap().chars());
        let marked = old.zip(new).filter(|(old, new)| matches!(old, 'b' | 'c') && new.is_uppercase()).count();
        (variable[3][column].as_u64().unwrap(), marked as u64)
    };
    variables.map(both).collect()
}

#[test]
#[ignore = "needs clang"]
fn the_lines_marked_lost_are_those_that_the_tables_count() {
    for builds in ["old new", "old clang", "clang new", "new clang", "new old", "clang terse"] {
        let variables = lost_and_marked(&data(&pages().run(&format!("diff {builds} --format html")).exits(0).stdout));
        assert!(variables.iter().all(|(lost, marked)| lost == marked), "{builds}: {variables:?}");
        let total = &pages().json(&format!("diff {builds}"))["lines"]["statements"]["lost"];
        assert_eq!(*total, variables.iter().map(|it| it.1).sum::<u64>(), "{builds}");
        assert!(*total != 0 || builds == "new old", "{builds}");
    }
    let table = pages().json("diff clang new --function settle")["lines"]["statements"]["lost"].clone();
    let listing = pages().json("explain new settle --baseline clang");
    assert_eq!(table, items(&listing["rows"]).iter().filter(|row| row["lost"] == true).count());
}

#[test]
#[ignore = "needs clang"]
fn explain_counts_the_copies_of_a_line_and_names_those_that_lack_the_variable() {
    let folder = pages();
    folder.run("snapshot copies.o -o copies.dbgstats").exits(0);
    for (build, missing_in) in [("copies.o", json!(["drops"])), ("copies.dbgstats", Value::Null)] {
        let report = folder.json(&format!("explain {build} probe"));
        let row = items(&report["rows"]).iter().find(|row| row["line"] == 4).unwrap();
        let figures = ["available", "copies", "copies_available", "missing_in"].map(|field| row[field].clone());
        assert_eq!(figures, [json!(true), json!(3), json!(1), missing_in]);
    }
    let listing = folder.run("explain copies.o probe").exits(0).stdout;
    assert!(
        listing.contains("4  ◐ ") && listing.contains("at line 4: in 1 of 3 copies; missing in drops (2 copies)"),
        "{listing}"
    );
}

/// All the code of `wrapper` is that of the function which it calls, so it has no line of its own.
#[test]
#[ignore = "needs clang"]
fn explain_tells_in_words_of_a_loss_that_no_line_shows() {
    let listing = |function: &str| pages().run(&format!("explain copies.o {function}")).exits(0).stdout;
    assert!(listing("wrapper").contains("No line shows where most bytes of passed are missing"));
    assert!(!listing("probe").contains("No line shows"));
}

#[test]
fn a_version_1_snapshot_has_no_copies_and_a_page_says_so_and_counts_only_real_source() {
    let folder = Folder::new();
    std::fs::copy(repository().join("tests/data/version-1-rich.dbgstats"), folder.path("old.dbgstats")).unwrap();
    let report = folder.json("explain old.dbgstats grow --allow-incomplete");
    assert_eq!([&report["rows"][0]["available"], &report["rows"][0]["copies"]], [&json!(true), &Value::Null]);
    let notes = data(&folder.run("old.dbgstats --allow-incomplete --format html").exits(0).stdout)["notes"].to_string();
    assert!(
        notes.contains("Copies are not measured") && notes.contains("source was found for 0 of 1 function"),
        "{notes}"
    );
}

#[test]
#[ignore = "needs clang"]
fn each_kind_of_page_ranks_by_what_matters_most_in_it() {
    for (page, title) in [
        ("build", "Uncovered"),
        ("diff", "Live lines lost"),
        ("terse", "Lines lost"),
        ("audit", "Taken off"),
        ("run", "Wrong"),
    ] {
        let data = data(&pages().read(&format!("{page}.html")));
        assert_eq!(items(&data["columns"]).iter().find(|it| it["ranks"] == true).unwrap()["title"], title);
    }
}

#[test]
#[ignore = "needs clang"]
fn a_page_needs_no_other_file_and_holds_no_markup_from_the_program() {
    let page = pages().run("diff old new --format html --by file").exits(0).stdout;
    assert!(page.contains("default-src 'none'") && page.contains("Old copies") && page.contains("note(charge);"));
    assert!(!page.contains("<img") && !page.contains("<b>") && !page.contains("://"));
}

/// A function's figure weighs its variables by their old scopes, in whole bytes, which is not the same for one of them.
#[test]
#[ignore = "needs clang"]
fn a_function_with_one_variable_shows_the_coverage_of_that_variable() {
    let folder = Folder::new();
    folder.write("a.c", "volatile int sink; void use(void);\nvoid f(void) {\n  int only = sink;\n  sink = only;\n  use();\n  sink = 1;\n}\n");
    folder.sh("clang -O0 -g -c a.c -o old.o; clang -O2 -g -c a.c -o new.o");
    let own = folder.json("new.o")["totals"]["coverage_percent"].as_f64().unwrap();
    let weighted = folder.json("diff old.o new.o")["verdict"]["new_coverage_percent"].as_f64().unwrap();
    let [own, weighted] = [own, weighted].map(|percent| format!("{percent:.1}%"));
    assert_ne!(own, weighted);

    let page = folder.run("diff old.o new.o --by function --format html").exits(0).stdout;
    let (_, table) = page.split_once("Regressions (1)").unwrap();
    assert!(table.split_once("</table>").unwrap().0.contains(&own));
    let shown_as_new = data(&page)["files"][0][1][0][2][1][2].as_f64().unwrap();
    assert_eq!(format!("{shown_as_new:.1}%"), own);
}
