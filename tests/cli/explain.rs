//! `dbgstats explain`, on a function whose every state is known.

#![cfg(all(target_os = "linux", target_arch = "x86_64"))]

use serde_json::{Value, json};

use crate::diff::SHAPES;
use crate::support::Folder;
use crate::support::builds::lua;

fn states() -> Folder {
    let folder = Folder::new();
    folder.sh("as $corpora/states.s -o states.o");
    folder
}

fn details(report: &Value) -> Vec<String> {
    let rows = report["rows"].as_array().unwrap();
    rows.iter()
        .map(|row| ["variable", "status", "detail"].map(|name| row[name].as_str().unwrap()).join(" | "))
        .collect()
}

#[test]
fn every_state_is_told_in_words() {
    let folder = states();
    let report = folder.json("explain states.o states.c:12");
    let expected = [
        "omitted | omitted | omitted from this copy",
        // The function is all `nop`, and has no frame base.
        "register | available | shows junk: rbx, but rbx still holds what the caller left in it",
        "slot | available | will not print: memory at frame base - 24, but it is found from the frame base, and the function has none",
        "sum | available | available: value rdi + 4",
        "both | available | available: value rdi * rsi",
        "entry | entry_value | entry value only: value rdi on entry",
        "padded | available | available: .a: rax; .b: rdx",
        "half | partial | partial: .a: rax; .b missing",
        "constant | available | available: constant -7",
        "gap | gap | in a gap: last at line 11, back at line 15; its last location (rax) is untouched, but the compiler ended the range; its last known value is still in rax",
        "never | no_location | never located",
    ];
    assert_eq!(details(&report), expected);
    assert_eq!(report["frames"][0]["function"], "f");
    assert_eq!(folder.json("explain states.o 0x13")["frames"], report["frames"]);
}

#[test]
fn the_summary_puts_the_same_variables_in_their_kinds() {
    let report = states().json("states.o");
    let kinds = ["register", "memory", "constant", "computed", "multi_register", "entry_value", "partial"];
    assert_eq!(
        kinds.map(|kind| report["totals"][format!("{kind}_bytes")].as_u64().unwrap()),
        [140, 40, 40, 40, 40, 40, 40]
    );
}

#[test]
fn a_line_without_code_offers_the_nearest() {
    let folder = states();
    assert_eq!(folder.json("explain states.o states.c:14")["nearest_lines"], json!([13, 15]));
    assert!(folder.run("explain states.o states.c:14").exits(0).stdout.contains("no code"));
}

#[test]
fn a_function_is_listed_with_or_without_its_source() {
    let folder = states();
    let without = folder.run("explain states.o f gap").exits(0).stdout;
    assert!(
        without.contains("gap (50.0%)\n10\n11  ●\n12  ○\n13  ○\n15  ●\n") && without.contains("--source-dir"),
        "{without}"
    );
    folder.write("elsewhere/states.c", (1..20).map(|line| format!("text {line}\r\n")).collect::<String>());
    let with = folder.run("explain states.o f gap --source-dir elsewhere --details").exits(0).stdout;
    assert!(with.contains("13  ○  text 13\n14     text 14\n15  ●  text 15\n"), "{with}");
    assert_eq!(
        folder
            .run("explain states.o f gap --path-map states.c=elsewhere/states.c --details")
            .exits(0)
            .stdout
            .replace("elsewhere/", ""),
        with
    );
    folder.run("snapshot states.o -o s.dbgstats").exits(0);
    // A snapshot has no code to audit.
    let mut of_object = folder.json("explain states.o f");
    of_object["rows"].as_array_mut().unwrap().iter_mut().for_each(|row| row["cause"] = Value::Null);
    assert_eq!(folder.json("explain s.dbgstats f"), of_object);
}

#[test]
fn unknown_and_ambiguous_names_list_candidates() {
    let folder = Folder::new();
    folder.sh("cp -r $corpora/cases/src/[xy] . && cc -g -shared x/util.c y/util.c");
    folder.run("explain a.out init").refused(&["ambiguous", "init@x/util.c:1", "init@y/util.c:1"]);
    folder.run("explain a.out util.c:1").refused(&["ambiguous", "x/util.c", "y/util.c"]);
    folder.run("explain a.out inti").refused(&["did you mean", "init"]);
    folder.run("explain a.out utils.c:1").refused(&["no source file", "x/util.c"]);
    folder.run("explain a.out y/util.c:1 a").refused(&["no variable a", "\n  c\n  d"]);
    folder.run("explain a.out 0x1").refused(&["no function", "0x1"]);
    assert_eq!(folder.json("explain a.out init@y/util.c")["variables"][0]["name"], "c");
}

#[test]
fn a_baseline_follows_a_moved_line_and_shows_what_only_it_has() {
    let folder = Folder::new();
    folder.write("old/shapes.c", SHAPES);
    folder.write(
        "new/shapes.c",
        "\n\n".to_owned() + &SHAPES.replace("int product =", "sink =").replace("product", "sink"),
    );
    folder.sh("for d in old new; do (cd $d && cc -g shapes.c); done");
    let report = folder.json("explain new/a.out shapes.c:7 --baseline old/a.out");
    let frame = &report["baseline"]["frames"][0];
    assert_eq!([&frame["line"], &frame["variables"][2]["name"]], [&json!(5), &json!("product")]);
    assert!(
        folder
            .run("explain new/a.out shapes.c:7 product --baseline old/a.out")
            .exits(0)
            .stdout
            .contains("not in the debug info")
    );
    assert!(
        folder.run("explain new/a.out area --baseline old/a.out").exits(0).stdout.contains("product (100.0% → absent)")
    );
}

#[test]
#[ignore = "needs clang 14 and 22, and Lua"]
fn a_regression_is_plain_in_a_few_lines() {
    let old = lua("clang-14 -O2 -g").path("lua");
    let text = lua("clang-22 -O2 -g")
        .run(&format!("explain lua lvm.c:1690 ci --details --baseline {}", old.display()))
        .exits(0)
        .stdout;
    assert!(text.lines().count() < 15, "{text}");
    assert!(
        text.lines().any(|line| line.contains(" ci ") && line.contains("available: ") && line.contains("in a gap")),
        "{text}"
    );
}

#[test]
fn a_call_operator_and_a_path_with_an_at_sign_can_be_named() {
    let folder = Folder::new();
    folder.write("work@2/call.cpp", "struct S { int operator()(int n); };\nint S::operator()(int n) { return n; }\n");
    folder.sh("g++ -g -c work@2/call.cpp");
    assert!(folder.run("explain call.o operator()").exits(0).stdout.starts_with("S::operator() at"));
    assert_eq!(folder.json("explain call.o work@2/call.cpp:2")["frames"][0]["function"], "S::operator()");
}

#[test]
fn a_rust_method_goes_by_its_type_or_its_trait() {
    let folder = Folder::new();
    folder.write(
        "shapes.rs",
        "pub struct Square<T>(pub T);
         pub struct Circle(pub u32);
         pub trait Shape { fn area(&self, scale: u32) -> u32; }
         impl Shape for Square<u32> { fn area(&self, scale: u32) -> u32 { self.0 * scale } }
         mod round { impl crate::Shape for crate::Circle { fn area(&self, scale: u32) -> u32 { self.0 + scale } } }",
    );
    for mangling in ["", "-C symbol-mangling-version=v0"] {
        folder.sh(&format!("rustc -g --crate-type lib --emit obj {mangling} shapes.rs"));
        assert_eq!(folder.json("explain shapes.o Square::area")["line"], 4);
        assert_eq!(folder.json("explain shapes.o shapes::Circle::area")["line"], 5);
        assert_eq!(folder.json("shapes.o --function Shape::area")["totals"]["functions"], 2);
        folder.run("explain shapes.o Oval::area").refused(&["did you mean"]);
    }
}

#[test]
fn a_caller_does_not_get_the_lines_of_a_later_function_that_gcc_inlined() {
    let folder = Folder::new();
    folder.write(
        "a.c",
        "volatile int sink;
        static inline int late(int other);
        int early(int kept) {
          sink = late(kept);
          return kept;
        }

        static inline int late(int other) {
          sink = 2;
          int without_code = other;
          return without_code;
        }
        int outer(int a) {
          int inner(int b) { sink = b; return a + b; }
          sink = inner(7);
          return a;
        }",
    );
    folder.sh("gcc -O2 -g -c a.c");
    let lines_of = |function: &str| -> Vec<u64> {
        let report = folder.json(&format!("explain a.o {function}"));
        report["rows"].as_array().unwrap().iter().map(|row| row["line"].as_u64().unwrap()).collect()
    };
    // The table has rows for lines 10 and 11, after the end of the inlined code.
    folder.sh("readelf --debug-dump=decodedline a.o | grep -q 'a.c  *11 '");
    assert_eq!(lines_of("early"), [3, 4, 5, 6]);
    // A nested function does not end the one around it.
    assert_eq!(lines_of("outer"), [13, 14, 15, 16, 17]);
}
