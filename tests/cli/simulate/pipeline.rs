//! Policies inside the real optimiser. gdb and clang's own output are the oracles.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::figures;
use crate::support::Folder;

const QUOTIENT: &str = "void use(unsigned);
void run(unsigned a, unsigned b) {
  unsigned q = a / 10;
  unsigned r = q + 3;
  use(a);
  use(b);
  use(a + b);
}
";
const RAW: &str = "-O2 -g -S -emit-llvm -Xclang -disable-llvm-passes";

/// A folder with `a.c`, and its IR before any pass as `raw.ll`.
fn program(source: &str) -> Folder {
    let folder = Folder::new();
    folder.write("a.c", source);
    folder.sh(&format!("clang {RAW} a.c -o raw.ll"));
    folder
}

fn with_status<'r>(report: &'r Value, status: &str) -> Vec<&'r str> {
    let rows = report["rows"].as_array().unwrap().iter().filter(|row| row["status"] == status);
    Vec::from_iter(BTreeSet::from_iter(rows.map(|row| row["variable"].as_str().unwrap())))
}

fn improved(folder: &Folder, options: &str) -> Vec<String> {
    let report = folder.run(&format!("simulate --format json {options}")).exits(0).json();
    assert_eq!(with_status(&report, "regressed"), [""; 0]);
    with_status(&report, "improved").into_iter().map(String::from).collect()
}

/// What gdb prints for these variables in the caller of `use`, in a program linked from `kept/after.o`.
fn shown(folder: &Folder, call: &str, variables: &[&str]) -> Vec<String> {
    folder.write("main.c", format!("void run(); void use() {{}} int main(void) {{ {call}; }}"));
    let prints: String = variables.iter().map(|variable| format!("-ex 'print {variable}' ")).collect();
    let session = folder.sh(&format!(
        "gcc -w -no-pie main.c kept/after.o -o main && gdb -nx -batch -ex 'break use' -ex run -ex up {prints} ./main"
    ));
    session.lines().filter(|line| line.starts_with('$')).map(|line| line.split(" = ").nth(1).unwrap().into()).collect()
}

#[test]
#[ignore = "needs clang-22, opt, llc and gdb"]
fn a_new_rule_saves_what_the_optimiser_kills() {
    let folder = program(QUOTIENT);
    for backend in ["--backend model", "--llc llc-22 --keep kept"] {
        assert_eq!(
            improved(&folder, &format!("raw.ll --opt opt-22 --before llvm-22 --after +udiv {backend}")),
            ["q", "r"]
        );
    }
    assert_eq!(shown(&folder, "run(4000000005u, 1)", &["q", "r"]), ["400000000", "400000003"]);
    folder
        .sh("for side in before after; do llvm-objcopy -O binary -j .text kept/$side.o $side; done; cmp before after");

    let report = folder.json("simulate raw.ll --opt opt-22 --after +udiv --check");
    assert_eq!(report["simulation"]["before"]["policy"], "llvm-22");
    assert_eq!(figures(&report, "salvaged"), [0, 2]);
    let checked = ["before", "after"].map(|side| {
        let check = &report["simulation"][side]["check"];
        check["checked"].as_u64().unwrap() + check["unchecked"].as_u64().unwrap()
    });
    assert_eq!(checked[1] - checked[0], 2);
}

#[test]
#[ignore = "needs clang-22, opt, llc and gdb"]
fn an_instruction_that_a_pass_makes_is_salvaged_too() {
    // The front end writes a branch. `simplifycfg` makes it a select, which dies when `pick` is inlined.
    let folder = program(
        "void use(long);
         static long pick(long a, long b, long c) { long chosen = b; if (a > 5) chosen = c; use(a); return chosen; }
         void run(long a, long b, long c) { pick(a, b, c); use(b); use(c); use(a); }",
    );
    assert!(!folder.read("raw.ll").contains("select"));
    assert_eq!(improved(&folder, "raw.ll --opt opt-22 --llc llc-22 --after +select --keep kept"), ["chosen"]);
    assert_eq!(shown(&folder, "run(6L, 70L, 80L)", &["chosen"]), ["80"]);
    assert_eq!(shown(&folder, "run(5L, 70L, 80L)", &["chosen"]), ["70"]);
}

#[test]
#[ignore = "needs clang-22, opt, llc and gdb"]
fn a_parameter_is_followed_into_the_caller_that_it_is_inlined_in() {
    let folder = program(
        "void use(unsigned);
         static inline void pass(unsigned part, unsigned whole) { use(whole); if (whole == 0) use(part); }
         void run(unsigned a) { pass(a % 7, a | 1); use(a); }",
    );
    assert_eq!(improved(&folder, "raw.ll --opt opt-22 --llc llc-22 --after +urem --keep kept"), ["part"]);
    assert_eq!(shown(&folder, "run(100)", &["part"]), ["2"]);
}

#[test]
#[ignore = "needs clang-22, opt, llc and gdb"]
fn exact_is_right_where_llvm_is_wrong() {
    let folder = program(
        "void use(int, unsigned long);
         void run(int n, unsigned long u) { int half = n >> 1; int less = u < 5; use(n, u); use(n, u); }",
    );
    let values = |policy: &str, status| {
        let options = "raw.ll --opt opt-22 --llc llc-22 --check --keep kept --before exact";
        folder.run(&format!("simulate {options} --after {policy}")).exits(status);
        shown(&folder, "run(-7, -1L)", &["half", "less"])
    };
    assert_eq!(values("exact", 0), ["-4", "0"]);
    assert_ne!(values("llvm-22", 1), ["-4", "0"]);
}

#[test]
#[ignore = "needs clang-22 and opt"]
fn twins_alone_find_what_llvms_own_rule_does() {
    let folder = program(&QUOTIENT.replace("a / 10", "a ^ 10"));
    let covered = |after: &str| {
        figures(&folder.json(&format!("simulate raw.ll --opt opt-22 --before -xor --after {after}")), "covered_bytes")
    };
    let [without, own] = covered("llvm-22");
    assert!(own > without);
    assert_eq!(covered("by-twins=xor"), [without, own]);
}

#[test]
#[ignore = "needs clang-22 and opt"]
fn the_kills_that_remain_are_ranked() {
    let folder = program(
        "void use(unsigned);
         void run(unsigned a, double d) {
           unsigned q = a / 10;
           use(a);
           use(a + 1);
           unsigned m = a % 3;
           use(a + 2);
           double twice = d + d;
           use(a + 3);
         }",
    );
    let kills = |after: &str| {
        let report = folder.json(&format!("simulate raw.ll --opt opt-22 --after {after}"));
        report["simulation"]["kills"].as_array().unwrap().clone()
    };
    let all = kills("llvm-22");
    let summary = Value::from_iter(all.iter().map(|row| json!([row["opcode"], row["rule"], row["variables"]])));
    assert_eq!(summary, json!([["udiv", "udiv", 1], ["urem", "urem", 1], ["fadd", null, 1]]));
    let lines = Vec::from_iter(all.iter().map(|row| row["lines"].as_u64().unwrap()));
    assert_eq!([lines[0] - lines[1], lines[1] - lines[2]], [2, 1]);
    assert_eq!(kills("+udiv"), all[1..]);
    let text = folder.run("simulate raw.ll --opt opt-22 --after +udiv --details").exits(0).stdout;
    assert!(text.contains("no rule; try +urem"), "{text}");
}

#[test]
#[ignore = "needs clang-22 and opt"]
fn a_command_or_a_database_does_in_place_of_ir() {
    let folder = program(QUOTIENT);
    assert_eq!(improved(&folder, "--after +udiv -- clang-22 -O2 -g -c a.c -o a.o"), ["q", "r"]);
    assert!(!folder.path("a.o").exists());
    folder.write("b.c", QUOTIENT.replace("run", "other").replace('q', "tenth"));
    let entry =
        |compiler, file| json!({"directory": "..", "file": file, "command": format!("{compiler} -O3 -g -c {file}")});
    let entries = json!([entry("clang-22", "a.c"), entry("clang-22", "b.c"), entry("gcc", "c.c")]);
    folder.write("build/compile_commands.json", entries.to_string());
    assert_eq!(improved(&folder, "--after +udiv --compile-commands build"), ["q", "r", "tenth"]);
    assert_eq!(improved(&folder, "--after +udiv --compile-commands build b.c"), ["r", "tenth"]);
    let warned = folder.run("simulate --compile-commands build").exits(0).stderr;
    assert!(warned.contains("c.c: left out"), "{warned}");
}

#[test]
#[ignore = "needs opt"]
fn rustc_works_too() {
    let folder = Folder::new();
    folder.write(
        "a.rs",
        "#[no_mangle] pub fn run(a: u32, report: fn(u32)) { let tenth = a / 10; report(a); report(a + 1); report(a); }",
    );
    assert_eq!(improved(&folder, "--after +udiv -- rustc --crate-type lib -O -g a.rs"), ["tenth"]);
}

#[test]
#[ignore = "needs clang-14 and opt-14"]
fn debug_intrinsics_work_too() {
    assert_eq!(improved(&program(QUOTIENT), "--after +udiv -- clang-14 -O2 -g -c a.c"), ["q", "r"]);
}

#[test]
#[ignore = "needs clang-22 and opt"]
fn a_policy_that_cannot_act_says_so() {
    let folder = program(QUOTIENT);
    folder.sh("clang -O2 -g -S -emit-llvm a.c -o optimised.ll && clang -O0 -g -S -emit-llvm a.c -o plain.ll");
    for (command, words) in [
        ("simulate optimised.ll --before llvm-22 --after +udiv", "Not measured in the optimiser: udiv"),
        ("salvage optimised.ll --policy +select", "Not measured in the optimiser: select"),
        ("salvage optimised.ll --policy max-elements=256", "Not measured in the optimiser: a higher limit"),
        ("simulate raw.ll --before llvm-22 --after +udiv", "This IR is not optimised"),
        ("simulate optimised.ll --before llvm-22 --after -xor", "gave the same objects"),
        ("simulate optimised.ll --opt opt-22 --after +udiv", "optimised.ll: already optimised"),
        ("simulate plain.ll --opt opt-22 --after +udiv", "plain.ll: marked optnone"),
        ("simulate raw.ll --opt opt-22 --after +freeze", "gave the same objects"),
    ] {
        let text = folder.run(command).exits(0).stdout.split_whitespace().collect::<Vec<_>>().join(" ");
        assert!(text.contains(words) && text.contains("--opt"), "{command}: {text}");
        assert!(folder.json(command).to_string().contains(words), "{command}");
        assert!(folder.run(&format!("{command} --format csv")).exits(0).stderr.contains(words), "{command}");
    }
}

#[test]
#[ignore = "needs clang-22 and opt"]
fn an_opt_whose_code_depends_on_the_twins_is_refused() {
    let folder = program(QUOTIENT);
    folder.write(
        "fickle",
        "#!/bin/bash\nopt-22 \"$@\" || exit\nout=${!#}\n\
         if grep -qs dbgstats.twin \"$out\"; then sed -i 's/ = add i32/ = sub i32/' \"$out\"; fi\n",
    );
    folder.sh("chmod +x fickle");
    folder.run("simulate raw.ll --opt ./fickle --after +udiv").refused(&["raw.ll", "@run", "other code"]);
}

#[test]
#[ignore = "needs clang-22, gcc and opt"]
fn what_cannot_be_optimised_is_refused_with_the_cause() {
    let folder = program(QUOTIENT);
    for (options, words) in [
        ("raw.ll --opt ./absent", &["absent", "--opt"][..]),
        ("raw.ll --opt true", &["true", "is it LLVM's opt?"]),
        ("raw.ll --opt opt-22 --passes nonsense", &["--passes nonsense"]),
        ("raw.ll --opt opt-14", &["raw.ll", "older", "--opt"]),
        ("--opt opt-22", &["name the IR"]),
        ("-- clang-22 -O2 -c a.c", &["a.c", "add -g"]),
        ("-- clang-22 -g -c a.c", &["a.c", "add -O2"]),
        ("-- gcc -O2 -g -c a.c", &["only clang and rustc"]),
        ("--format csv -o a.c -- clang-22 -O2 -g -c a.c", &["a.c", "also an input"]),
    ] {
        folder.run(&format!("simulate {options}")).refused(words);
    }
}

#[test]
#[ignore = "needs clang-22, and LLVM 14 and 22"]
fn the_tools_that_match_the_ir_are_chosen() {
    let folder = program(QUOTIENT);
    folder.sh(&format!(
        "clang-14 {RAW} a.c -o old.ll; mkdir bin; for it in llc opt; do ln -s \"$(which $it-14)\" bin/$it; done"
    ));
    let path = format!("{}:{}", folder.path("bin").display(), std::env::var("PATH").unwrap());
    for (input, expected) in [("raw.ll", ["opt-22", "llc-22"]), ("old.ll", ["opt", "llc"])] {
        let mut command = folder.command();
        command.env("PATH", &path).args(["simulate", input, "--opt", "--backend", "llc", "--format", "json"]);
        let report: Value = serde_json::from_slice(&command.assert().success().get_output().stdout).unwrap();
        assert_eq!([&report["simulation"]["pipeline"]["opt"][0], &report["simulation"]["llc"]], expected);
    }
}

#[test]
#[ignore = "needs clang-22, opt and llc"]
fn a_run_with_opt_uses_llc_unless_a_setting_needs_the_model() {
    let folder = program(QUOTIENT);
    let backend = |options: &str| folder.json(&format!("simulate raw.ll {options}"))["backend"].clone();
    assert_eq!(
        [backend("--opt --after +udiv"), backend("--opt --after direct=on"), backend("")],
        ["llc", "model", "model"]
    );
    let text = |after: &str| folder.run(&format!("simulate raw.ll --opt --after {after}")).exits(0).stdout;
    assert!(text("+udiv").contains("worth at least this") && text("+udiv").contains("come from llc"));
    assert!(!text("-xor").contains("at least"));
}
