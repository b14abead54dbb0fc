//! Needs, worked out from the source: each marked line says what one variable's need is at its start.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::support::debugger::PROCESSORS;
use crate::support::{Folder, sources};

/// Checks each comment of the form `// function variable: need`, in an unoptimised build called `program`. Where
/// only some compilers' code shows the need, the comment allows `assigned` too.
fn check(folder: &Folder, source: &str, context: &str) {
    let marked = (1..).zip(source.lines()).filter_map(|(line, text): (u64, _)| Some((line, text.split_once("// ")?.1)));
    let mut listings = BTreeMap::new();
    let mut wrong = Vec::new();
    for (line, mark) in marked {
        let [function, variable, expected] = Vec::from_iter(mark.split([' ', ':']).filter(|it| !it.is_empty()))[..]
        else {
            panic!("{mark}")
        };
        let rows: &Value = listings
            .entry(function)
            .or_insert_with(|| folder.json(&format!("explain program {function}"))["rows"].take());
        let row = rows.as_array().unwrap().iter().find(|row| row["line"] == line && row["variable"] == variable);
        let need = row.map(|row| &row["need"]);
        wrong.extend(
            need.is_none_or(|need| expected.split('|').all(|it| need != it))
                .then(|| format!("line {line}, {mark}, but {need:?}")),
        );
    }
    assert!(wrong.is_empty() && !listings.is_empty(), "{context}: {wrong:#?}");
}

const C: &str = "int use(long); int get(void); void fill(long *);
struct pair { long a, b; };
int straight(int n) {
  int x;
  use(0);       // straight x: unassigned
  x = get();    // straight n: live
  use(x);       // straight x: live
  use(n);       // straight x: dead
  x = 2;        // straight n: dead
  return x;     // straight x: live
}
int branch(int c) {
  int x;
  if (c)        // branch x: unassigned
    x = 1;
  use(0);       // branch x: live
  if (c > 5)
    return 0;   // branch x: dead
  return x;
}
int loop(int n) {
  int sum = 0, last;
  use(0);       // loop last: unassigned
  while (n > 0) {
    use(1);     // loop last: dead
    last = get();
    sum += last;
    n--;        // loop sum: live
    use(2);     // loop n: live
  }
  return sum;   // loop n: dead
}
int cases(int n) {
  int x, y = 1;
  switch (n) {
  case 0:
    use(0);     // cases x: unassigned
    break;
  case 1:
    x = 5;      // cases y: dead
  case 2:
    use(x);     // cases x: live
    break;
  case 3:
    use(y);     // cases y: live
    break;
  case 4:
    use(4);     // cases x: unassigned
    break;
  case 5:
    use(5);     // cases y: dead
  }
  return 0;     // cases x: dead
}
long members(void) {
  struct pair p;
  use(0);       // members p: unassigned
  p.a = 1;
  p.b = 2;      // members p: live
  use(p.a);
  use(0);       // members p: live
  use(p.b);
  return 0;     // members p: dead
}
long indexed(int i) {
  long table[8];
  use(0);       // indexed table: unassigned
  table[i] = 1;
  use(1);       // indexed table: live|assigned
  return table[3];
}
long escaping(void) {
  long x, other = 1;
  use(0);       // escaping x: unassigned
  fill(&x);
  use(1);       // escaping x: assigned
  use(other);
  return 0;     // escaping other: dead
}
long filled(void) {
  long x;
  fill(&x);
  use(1);       // filled x: live
  return x;
}
int folded(void) {
  const int limit = 7;
  use(0);       // folded limit: live|assigned
  return limit;
}
int many(long a, long b, long c, long d, long e, long f, long g, long h, long ninth) {
  use(0);       // many ninth: live
  use(ninth);
  return 0;     // many ninth: dead
}";

#[test]
#[ignore = "needs clang 22 and the AArch64 cross compiler"]
fn needs_in_c() {
    let folder = Folder::new();
    folder.write("a.c", C);
    for compiler in PROCESSORS.into_iter().flat_map(|it| [it.gcc(), it.clang()]) {
        for flags in ["-c", "-c -fomit-frame-pointer -fno-pic", "-shared -fPIC -fstack-protector-all -nostdlib"] {
            folder.sh(&format!("{} -O0 -g -w {flags} a.c -o program", compiler.replace("-no-pie", "")));
            check(&folder, C, &format!("{compiler} {flags}"));
        }
    }
}

const CPP: &str = "int use(long); int get();
struct Big { long a[6]; Big(const Big &); };
long by_value(Big big) {
  use(0);           // by_value big: assigned
  use(big.a[1]);
  return 0;         // by_value big: assigned
}
long by_reference(long &r) {
  use(0);           // by_reference r: live
  r = 4;
  return 0;         // by_reference r: dead
}
int thrown() {
  int step, unused = 0;
  use(0);           // thrown step: unassigned
  try {
    step = 1;
    use(1);         // thrown step: live
    step = 2;       // thrown step: dead
    use(2);         // thrown step: live
  } catch (int) {
    use(step);      // thrown step: live
  }
  return 0;         // thrown step: dead
}
int captured() {
  int count = 0;
  auto bump = [&] { count++; };
  bump();           // captured count: assigned
  return 0;
}";

#[test]
#[ignore = "needs clang 22 and the AArch64 cross compiler"]
fn needs_in_cpp() {
    let folder = Folder::new();
    folder.write("a.cpp", CPP);
    for compiler in PROCESSORS.into_iter().flat_map(|it| [it.gcc(), it.clang()]) {
        folder.sh(&format!("{compiler} -O0 -g -w -c a.cpp -o program"));
        check(&folder, CPP, compiler);
    }
}

const RUST: &str = "#![feature(no_core, lang_items)]
#![no_core]
#[lang = \"pointee_sized\"] trait PointeeSized {}
#[lang = \"meta_sized\"] trait MetaSized: PointeeSized {}
#[lang = \"sized\"] trait Sized: MetaSized {}
#[lang = \"copy\"] trait Copy {}
impl Copy for i64 {}
extern \"C\" { fn show(value: i64); fn get() -> i64; }
#[no_mangle]
pub unsafe fn run(given: i64) -> i64 {
    let mut changing = get();
    let spilled;
    show(0);            // run spilled: unassigned
    spilled = get();
    show(changing);     // run changing: live
    show(1);            // run changing: dead
    changing = get();   // run spilled: assigned
    show(spilled);      // run given: assigned
    show(changing);
    given
}";

#[test]
fn needs_in_rust() {
    let folder = Folder::new();
    folder.write("a.rs", RUST);
    // Without `core`, any target can be compiled for, with no library of its own installed.
    for target in ["x86_64-unknown-linux-gnu", "aarch64-unknown-linux-gnu"] {
        folder.sh(&format!(
            "RUSTC_BOOTSTRAP=1 rustc -A warnings -g --target {target} --crate-type lib --emit obj=program a.rs"
        ));
        check(&folder, RUST, target);
    }
}

const LATE: &str = "int use(long); int get(void);
int late(void) {
  int result, scratch = get();
  use(scratch);
  use(2);
  use(3);
  use(4);
  result = get();
  use(result);
  use(result);
  use(5);
  return 0;
}";

#[test]
#[ignore = "needs clang 22"]
fn a_diff_ranks_by_live_lines_from_the_baseline_a_snapshot_or_a_reference() {
    let folder = Folder::new();
    folder.write("a.c", LATE);
    folder.sh("gcc -O0 -g -c a.c -o plain.o; gcc -O2 -g -c a.c -o gcc.o; clang-22 -O2 -g -c a.c -o clang.o");
    folder.run("snapshot plain.o -o plain.dbgstats").exits(0);
    // Clang loses `result` at line 10, where it is needed, and `scratch` at more lines, all after its last use.
    for old in ["plain.o", "plain.dbgstats", "gcc.o --reference plain.o", "gcc.o --reference plain.dbgstats"] {
        let report = folder.json(&format!("diff {old} clang.o"));
        assert_eq!(report["rows"][0]["variable"], "result", "{old}");
        assert_eq!([&report["rows"][0]["live_lines_lost"], &report["lines"]["live"]["lost"]], [1, 1], "{old}");
        assert!(folder.run(&format!("diff {old} clang.o --details")).stdout.contains("Available at live lines"));
    }
    let from_plain = folder.json("diff plain.o clang.o");
    // `scratch` is live at line 4, and `result` at 9 and 10. Lines 3 to 8 come before `result` is assigned.
    assert_eq!(from_plain["lines"]["live"]["lines"], 3);
    assert!(
        from_plain["rows"][0]["lines_lost"].as_u64() <= Some(3)
            && from_plain["rows"][1]["lines_lost"].as_u64() > Some(3)
    );

    let without = folder.json("diff gcc.o clang.o");
    assert!(without["lines"]["live"].is_null() && without["rows"][0]["live_lines_lost"].is_null());
    assert_eq!(without["verdict"], folder.json("diff gcc.o clang.o --reference plain.o")["verdict"]);
    assert!(folder.run("diff gcc.o clang.o --details").stdout.contains("add --reference"));
    folder.run("diff gcc.o clang.o --reference clang.o").refused(&["clang.o", "-O0"]);

    for supplier in ["--baseline", "--reference"] {
        let listing = folder.run(&format!("explain clang.o late result {supplier} plain.o")).exits(0).stdout;
        let symbol = |line: &str| {
            listing.lines().find(|it| it.starts_with(line)).unwrap().split_whitespace().nth(1).unwrap().chars().last()
        };
        assert_eq!([" 5 ", " 9 ", "10 ", "11 "].map(symbol), ['·', '●', '✗', '◦'].map(Some), "{listing}");
        assert_eq!(
            folder.json(&format!("explain clang.o a.c:10 result {supplier} plain.o"))["frames"][0]["variables"][0]["need"],
            "live"
        );
    }
}

#[test]
fn a_variable_declared_in_a_loop_is_not_lost_on_the_line_that_declares_it() {
    let folder = Folder::new();
    folder.write(
        "a.c",
        "int use(long); int get(void);\nvoid run(void) {\n while (use(0)) {\n  int each = get();\n  use(each);\n }\n}",
    );
    folder.sh("cc -O0 -g -c a.c -o old.o; cc -O2 -g -c a.c -o new.o");
    let rows = folder.json("explain new.o run --baseline old.o")["rows"].take();
    assert_eq!([&rows[0]["line"], &rows[0]["need"]], [&Value::from(4), &Value::from("dead")]);
    assert_eq!([&rows[0]["baseline_available"], &rows[0]["available"], &rows[0]["lost"]], [true, false, false]);
    assert_eq!(folder.json("diff old.o new.o")["lines"]["statements"]["lost"], 0);
}

#[test]
#[ignore = "needs clang 22"]
fn the_leading_line_figure_between_compilers_is_the_same_in_both_directions() {
    let folder = Folder::new();
    folder.sh(
        "g++ -O2 -g $corpora/programs/templates.cpp -o gcc; clang++-22 -O2 -g $corpora/programs/templates.cpp -o clang",
    );
    let [there, back] =
        ["gcc clang", "clang gcc"].map(|pair| folder.json(&format!("diff {pair}"))["lines"]["shared"].take());
    assert_eq!([&there["old_available"], &there["new_available"]], [&back["new_available"], &back["old_available"]]);
    assert!(there["lines"] == back["lines"] && there["lines"].as_u64() > Some(50), "{there}");
    assert!(folder.run("diff gcc clang --details").stdout.contains("mark different lines as statements"));
}

#[test]
#[ignore = "needs clang 22"]
fn a_change_to_stepping_alone_is_no_regression() {
    let folder = Folder::new();
    let compile = "clang-22 -O2 -g -ffunction-sections -fno-builtin -c $corpora/programs/ledger.c";
    folder.sh(&format!("{compile} -o old.o; {compile} -gno-key-instructions -o new.o"));
    let report = folder.json("diff old.o new.o");
    assert_eq!(report["rows"], serde_json::json!([]));
    for side in ["old", "new"] {
        // Each function has a sequence of its own here, and the columns are address, line, column and file.
        let counted = folder.sh(&format!(
            "llvm-dwarfdump --debug-line {side}.o | awk '/end_sequence/ {{ last = 0; next }} /^0x.* is_stmt/ {{ rows++ }}
               /^0x.* is_stmt/ && $2 {{ lines += !seen[$4, $2]++; back += $4 == file && $2 < last; file = $4; last = $2 }}
               END {{ print rows, lines, back }}'"
        ));
        let figures =
            ["statement_rows", "breakpoint_lines", "backward_steps"].map(|it| report["stepping"][side][it].to_string());
        assert_eq!(figures.join(" "), counted.trim());
    }
    assert!(folder.run("diff old.o new.o").stdout.contains("Stepping changed: statement rows"));
}

#[test]
#[ignore = "needs clang 22 and Lua"]
fn needs_on_lua_agree_with_def_use_chains_in_the_ir() {
    let (script, dbgstats) =
        (crate::support::repository().join("scripts/check-needs.py"), env!("CARGO_BIN_EXE_dbgstats"));
    let folder = Folder::new();
    let files =
        ["lcode.c", "lstrlib.c", "ltable.c"].map(|name| sources("lua").join(name).display().to_string()).join(" ");
    let printed = folder.sh(&format!("python3 {} --dbgstats {dbgstats} {files}", script.display()));
    assert!(printed.contains("understated: 0"), "{printed}");
}

#[test]
fn a_loss_where_the_need_cannot_be_told_is_not_shown_as_no_live_line() {
    let folder = Folder::new();
    // The callee may keep the address, so that each `use` may read `kept`.
    let source = "void use(int);\nstatic inline void set(int *to) { *to = 1; }\nint get(void);\nvoid f(void) {\n  int kept;\n  set(&kept);\n  kept = get();\n  use(1);\n  use(2);\n  use(3);\n}\n";
    folder.write("a.c", source);
    folder.sh("cc -O0 -g -c a.c -o old.o; cc -O2 -g -fno-var-tracking -c a.c -o new.o");
    let report = folder.json("diff old.o new.o --function f");
    let row = &report["rows"][0];
    assert!(row["live_lines_lost"] == 0 && row["undecided_lines_lost"].as_u64() >= Some(3), "{row}");
    let text = folder.run("diff old.o new.o --function f --details").stdout;
    assert!(text.lines().any(|line| line.starts_with("kept") && line.contains("not measured")), "{text}");
}
