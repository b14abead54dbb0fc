//! The kinds of value that are read, and the verdicts.

use serde_json::json;

use super::*;

#[test]
#[ignore = "needs clang-22 and gdb"]
fn a_value_that_clang_fails_to_narrow_is_wrong() {
    let folder = Folder::new();
    folder.sh("cp $corpora/verify/narrowed.c a.c; clang -O0 -g a.c -o old; clang -O2 -g a.c -o new");
    let report = folder.run("verify old new --format json").exits(1).json();
    let row = rows(&report).iter().find(|row| row["variable"] == "back").unwrap();
    let fields = ["verdict", "function", "file", "line", "shown", "expected"].map(|field| row[field].clone());
    assert_eq!(json!(fields), json!(["wrong", "narrow", "a.c", 8, "64", ["0"]]));
    confirm_in_gdb(&folder, &report);
    assert_eq!(count(&folder.json("verify old old"), "wrong"), 0);
}

#[test]
fn a_value_from_another_line_is_stale_and_passes() {
    let source = "int main(void) {\n  int state = 1;\n  use(0);\n  state = 3 - PLANTED;\n  use(0);\n  return 0;\n}\n";
    let report = pair("gcc", source).json("verify old new");
    let row = &rows(&report)[0];
    let fields = ["verdict", "variable", "line", "shown", "expected"].map(|field| row[field].clone());
    assert_eq!(json!(fields), json!(["stale", "state", 5, "1", ["2"]]));
}

#[test]
#[ignore = "needs gdb"]
fn every_kind_of_scalar_is_read_as_gdb_reads_it() {
    let source = "
        enum class Colour : short { red = -1, green };
        struct Base { int inherited; };
        struct Nested : Base { struct { char same; long inner; } part; };
        struct Bits { unsigned low : 3; int high : 7; };
        int main(int argc, char **) {
          signed char tiny = -PLANTED * argc;
          unsigned long huge = -PLANTED;
          bool truth = PLANTED == 2;
          Colour colour = Colour(PLANTED - 2);
          float single = PLANTED * 0.1f;
          double twice = PLANTED * 0.25 * argc;
          const char *pointer = PLANTED == 2 ? nullptr : \"\";
          const char *other = PLANTED == 2 ? \"a\" : \"b\";
          Nested nested = {{1}, {'a', PLANTED}};
          Nested derived = {{PLANTED}, {'a', 1}};
          Bits bits = {5, -PLANTED};
          use(0);
          return use(argc) - 1;
        }";
    let folder = pair("g++ -std=c++17", source);
    folder.sh("g++ -std=c++17 -O0 -DPLANTED=2 -g -x c use.c -x none a.cpp -o plain");
    let expected = json!({
        "tiny": ["-2", ["-1"]],
        "huge": ["18446744073709551614", ["18446744073709551615"]],
        "truth": ["true", ["false"]],
        "colour": ["green", ["red"]],
        "single": ["0.2", ["0.1"]],
        "twice": ["0.5", ["0.25"]],
        "pointer": ["null", ["not null"]],
        "nested.part.inner": ["2", ["1"]],
        "derived.inherited": ["2", ["1"]],
        "bits.high": ["-2", ["-1"]],
    });
    let plain = report(&folder, "old plain");
    let entry = |row: &Value| {
        (format!("{}{}", text(row, "variable"), text(row, "member")), json!([row["shown"], row["expected"]]))
    };
    assert_eq!(Value::Object(rows(&plain).iter().map(entry).collect()), expected);
    confirm_in_gdb(&folder, &plain);
    let optimised = report(&folder, "old new");
    assert!(found(&optimised).is_subset(&found(&plain)) && found(&optimised).contains("twice"), "{optimised:#}");
    confirm_in_gdb(&folder, &optimised);
}

#[test]
#[ignore = "needs gdb"]
fn entry_values_and_callers_are_read_behind_a_tail_call() {
    let source = "
        __attribute__((noipa)) int leaf(int first) {
          use(0);
          return use(1) + 1;
        }
        __attribute__((noipa)) int middle(int second) { return leaf(0); }
        int main(void) {
          int planted = PLANTED;
          use(leaf(PLANTED + 10));
          planted += 20; use(middle(5)); planted = 7;
          return 0;
        }";
    let folder = pair("gcc", source);
    let report = report(&folder, "old new");
    assert!(report["outer_frames"]["wrong"].as_u64().unwrap() >= 2, "{report:#}");
    confirm_in_gdb(&folder, &report);
    // After its first call, `first` is known only by what the caller passed.
    let first = rows(&report).iter().find(|row| row["variable"] == "first").unwrap();
    assert!(first["wrong_lines"].as_array().unwrap().contains(&json!(4)), "{first:#}");
}

#[test]
#[ignore = "needs gdb"]
fn rust_structs_tuples_and_enums_are_read() {
    let folder = Folder::new();
    let source = "
        use std::hint::black_box;
        const PLANTED: u32 = if cfg!(planted) { 2 } else { 1 };
        #[derive(Clone, Copy)] enum Mode { Fast, Slow }
        struct Point { x: i16, y: (u8, (u32, char)) }
        fn main() {
            let point = Point { x: -3, y: (1, (PLANTED, 'a')) };
            let payload = Some(black_box(PLANTED));
            let variant = black_box(std::num::NonZeroU32::new(PLANTED - 1).map(|_| true));
            let mode = black_box([Mode::Fast, Mode::Slow][PLANTED as usize - 1]);
            let same = black_box((Some(4u8), \"text\", 1.5f64));
            black_box((&point, &payload, &variant, &mode, &same));
            std::process::exit(0);
        }";
    folder.write("a.rs", source);
    folder.sh("rustc -Awarnings -g a.rs -o old; rustc -Awarnings -g -O --cfg planted a.rs -o new");
    let report = report(&folder, "old new --include a.rs");
    let wrong = rows(&report).iter().filter(|row| row["verdict"] == "wrong");
    let wrong: BTreeSet<_> = wrong.map(|row| format!("{}{}", text(row, "variable"), text(row, "member"))).collect();
    assert_eq!(Vec::from_iter(wrong), ["mode", "payload.Some.0", "point.y.1.0", "variant"], "{report:#}");
    confirm_in_gdb(&folder, &report);
    folder.run("verify new old").refused(&["new: is optimised"]);
}

#[test]
fn entry_values_that_lead_back_through_deep_recursion_take_no_time() {
    let source = "
        int depth = 40;
        __attribute__((noipa)) void walk(long a, long b) {
          if (depth-- > 0) walk(a + b, a - b);
          use(0);
          use(1);
        }
        int main(void) {
          int planted = PLANTED;
          walk(3, 1);
          return 0;
        }";
    let folder = pair("gcc", source);
    let run = folder.command().args(["verify", "old", "new"]).timeout(std::time::Duration::from_secs(120)).output();
    assert_eq!(run.unwrap().status.code(), Some(1));
    super::finds_only_the_planted(&folder);
}

#[test]
#[ignore = "needs gdb"]
fn small_arrays_and_the_last_stored_member_of_a_union_are_read() {
    let source = "
        int main(void) {
          short pair[2] = {7, PLANTED};
          struct { int list[2]; } holder = {{PLANTED, 7}};
          union { long wide; int narrow; } cell, other;
          cell.narrow = PLANTED;
          other.wide = (long)PLANTED << 40;
          other.narrow = 7;
          return use(0);
        }";
    let folder = pair("gcc", source);
    let optimised = report(&folder, "old new");
    assert!(["holder.list[0]", "pair[1]"].iter().all(|&name| found(&optimised).contains(name)), "{optimised:#}");
    confirm_in_gdb(&folder, &optimised);
    folder.sh("gcc -O0 -DPLANTED=2 -g -w a.c use.c -o new");
    let plain = report(&folder, "old new");
    assert_eq!(Vec::from_iter(found(&plain)), ["cell.narrow"], "{plain:#}");
    assert!(plain["not_judged"]["array_in_memory"].as_u64().unwrap() > 0);
    confirm_in_gdb(&folder, &plain);
}

/// Under Microsoft's convention a callee saves `xmm6` to `xmm15`, so the caller keeps `kept` in one of them.
#[test]
fn a_callers_vector_register_is_restored_from_where_its_callee_saved_it() {
    let source = "
        volatile double in = 2.5, out;
        __attribute__((noipa, ms_abi)) void callee(int given) {
          __asm__ volatile(\"xorps %%xmm6, %%xmm6\" ::: \"xmm6\");
          out = given;
        }
        int main(void) {
          double kept = in;
          callee(1);
          out = kept;
          return 0;
        }";
    let report = report(&pair("gcc", source), "old new");
    assert!(rows(&report).is_empty() && report["outer_frames"]["right"] == 1, "{report:#}");
}

#[test]
fn an_argument_that_is_passed_by_reference_is_read() {
    let source = "
        struct Large {
          long first, second;
          Large(int count) : first(PLANTED), second(count) {}
          Large(const Large &other) : first(other.first), second(other.second) {}
        };
        __attribute__((noipa)) int take(Large large) {
          use(0);
          return use(large.first > 0);
        }
        int main(int count, char **) { return !take(Large(count)); }";
    assert!(found(&report(&pair("g++", source), "old new --function take")).contains("large.first"));
}
