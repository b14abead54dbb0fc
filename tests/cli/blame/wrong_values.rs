//! From a result of `verify` to causes and reproducers.
//!
//! Each expected pass follows from the program. The comment on each says which transformation makes it wrong.

#![cfg(all(target_os = "linux", target_arch = "x86_64"))]

use serde_json::{Value, json};

use crate::support::Folder;

const BUILD: &str = "clang-22 -O2 -g bugs.c main.c -o new";

fn with_sources() -> Folder {
    let folder = Folder::new();
    folder.sh("cp $corpora/verify/three-bugs/* .");
    folder
}

/// Has `found.json`, for `old` and `new`.
fn verified() -> Folder {
    let folder = with_sources();
    folder.sh(&format!("clang-22 -O0 -g bugs.c main.c -o old; {BUILD}"));
    folder.run("verify old new -o found.json").exits(1);
    folder
}

fn blame(folder: &Folder, options: &str) -> Value {
    folder.run(&format!("blame --from found.json --format json {options}")).exits(0).json()
}

fn row<'r>(report: &'r Value, variable: &str) -> &'r Value {
    let rows = report["rows"].as_array().unwrap();
    rows.iter().find(|row| row["variable"] == variable).unwrap_or_else(|| panic!("no {variable} in {report}"))
}

#[track_caller]
fn assert_passes_found(report: &Value) {
    assert_eq!(row(report, "back")["pass"], "instcombine");
    assert_eq!(row(report, "index")["pass"], "Loop Strength Reduction");
}

#[test]
#[ignore = "needs clang 22"]
fn each_wrong_variable_gets_its_cause_and_what_the_pass_did() {
    let folder = verified();
    let report = blame(&folder, &format!("-- {BUILD}"));
    assert_passes_found(&report);
    assert_eq!(
        (&row(&report, "count")["verdict"], &row(&report, "count")["cause"]),
        (&json!("audit"), &json!("clobbered_by_call"))
    );
    let back = row(&report, "back");
    assert_eq!((&back["before"]["verdict"], &back["before"]["shown"]), (&json!("right"), &json!("0")));
    assert_eq!((&back["after"]["shown"], &back["shape"]), (&json!("64"), &json!("right_shift")));
    assert!(back["ir_diff"].to_string().contains("DW_OP_shra"), "{back}");
    // `clear` is not the file's first function, so its passes have other numbers when the code generator stops early.
    assert!(row(&report, "index")["ir_diff"].to_string().contains("%lsr.iv"), "{report}");
    assert_eq!(back["switches"].as_array().unwrap().len(), 3);
    assert!(report["trial_programs"].as_u64().unwrap() <= 2 * 20, "{report}");
}

#[test]
#[ignore = "needs clang 22, LLVM 22 and gdb"]
fn each_cause_has_a_small_reproducer_that_needs_only_llvm() {
    let folder = verified();
    let report = blame(&folder, &format!("--reduce bugs -- {BUILD}"));
    let groups = report["groups"].as_array().unwrap();
    assert_eq!(groups.len(), 3, "{report}");
    for group in groups {
        let reproducer = &group["reproducer"];
        assert!(reproducer["status"] == "reduced" && reproducer["lines"].as_u64().unwrap() < 60, "{group}");
        let (ir, elsewhere) = (folder.path(reproducer["file"].as_str().unwrap()), Folder::new());
        let shown =
            elsewhere.sh(&format!("cp {} {} .; ./show.sh", ir.display(), ir.with_file_name("show.sh").display()));
        let claim = if group["verdict"] == "audit" { "is overwritten by the call" } else { "the variable holds only" };
        assert!(shown.contains(claim) && shown.contains("DW_AT_location"), "{shown}");
    }
    // Once the pass has run, its input is wrong already, and the test must not blame it again.
    let test = format!("DBGSTATS={} bugs/*-back/test.sh", env!("CARGO_BIN_EXE_dbgstats"));
    folder.sh(&format!("opt -S -passes=instcombine bugs/*-back/reduced.ll -o again.ll; {test} bugs/*-back/reduced.ll"));
    assert_eq!(folder.sh(&format!("{test} again.ll 2> /dev/null || echo refused")), "refused\n");
}

#[test]
#[ignore = "needs clang 22"]
fn a_database_is_linked_by_the_programs_own_command_even_from_an_archive() {
    let folder = with_sources();
    let entry = |name: &str| json!({"directory": folder.path("build"), "file": format!("../{name}.c"), "command": format!("clang-22 -O2 -g -c ../{name}.c -o {name}.o")});
    folder.write("build/compile_commands.json", json!([entry("bugs"), entry("main")]).to_string());
    folder.sh("clang-22 -O0 -g bugs.c main.c -o old; cd build; clang-22 -O2 -g -c ../*.c; ar rc libbugs.a bugs.o
        clang-22 main.o libbugs.a -o new; md5sum * > ../sums");
    folder.run("verify old build/new -o found.json").exits(1);
    for objects in ["bugs.o", "libbugs.a"] {
        let link = format!("env -C build clang-22 main.o {objects} -Wl,-Map=new.map -o new");
        assert_passes_found(&blame(&folder, &format!("--compile-commands build -- {link}")));
    }
    folder.sh("cd build; md5sum * | diff - ../sums");
    folder.run("blame --from found.json --compile-commands build").refused(&["command that links"]);
}

#[test]
#[ignore = "needs clang 22"]
fn a_value_in_a_shared_library_is_blamed_with_that_librarys_command() {
    let folder = with_sources();
    folder.sh("for level in 0 2; do mkdir $level
          clang-22 -O$level -g -fPIC -shared bugs.c -o $level/libbugs.so
          clang-22 -O$level -g main.c -L$level -lbugs -Wl,-rpath,'$ORIGIN' -o $level/app
        done");
    folder.run("verify 0/app 2/app -o found.json").exits(1);
    assert_passes_found(&blame(&folder, "-- clang-22 -O2 -g -fPIC -shared bugs.c -o 2/libbugs.so"));
    let of_program = blame(&folder, "-- clang-22 -O2 -g main.c -L2 -lbugs -o 2/app");
    assert!(of_program["left_out"][0]["cause"].as_str().unwrap().contains("libbugs.so"), "{of_program}");
}

#[test]
#[ignore = "needs rustc on LLVM 22"]
fn a_cargo_project_is_blamed_in_its_library() {
    let folder = Folder::new();
    folder
        .write("Cargo.toml", "[package]\nname = 'app'\nedition = '2021'\n[workspace]\n[profile.release]\ndebug = 2\n");
    folder.write(
        "src/lib.rs",
        "pub static mut OUT: i32 = 0;
        #[inline(never)]
        pub fn narrow(raw: i8) -> bool {
            let up = raw << 4;
            let back = up >> 4;
            unsafe { std::ptr::write_volatile(&raw mut OUT, 1) };
            back == raw
        }",
    );
    folder.write("src/main.rs", "fn main() { println!(\"{}\", app::narrow(std::hint::black_box(64))); }");
    folder.sh("unset CARGO_TARGET_DIR; cargo build -q --offline; cargo build -q --offline --release");
    folder.run("verify target/debug/app target/release/app --function narrow -o found.json").exits(1);
    assert_eq!(row(&blame(&folder, "-- cargo build --offline --release"), "back")["pass"], "instcombine");
}

#[test]
#[ignore = "needs clang 22"]
fn a_command_that_builds_another_program_is_given_no_cause() {
    let report = blame(&verified(), "-- clang-22 -O2 -g -DMENDED bugs.c main.c -o new");
    assert_eq!(
        (&row(&report, "back")["verdict"], &row(&report, "back")["pass"]),
        (&json!("not_reproduced"), &Value::Null)
    );
}

#[test]
#[ignore = "needs gcc 12"]
fn with_gcc_the_flag_that_mends_the_value_is_named() {
    let folder = Folder::new();
    folder.sh("cp $corpora/verify/wrong-by-gcc.c a.c; gcc -O0 -g a.c -o old; gcc -O2 -g a.c -o new");
    let found = folder.run("verify old new -o found.json --format json").exits(1);
    assert_eq!(found.stdout, "");
    let report = blame(&folder, "-- gcc -O2 -g a.c -o new");
    let flag = report["rows"][0]["pass"].as_str().unwrap();
    folder.sh(&format!("gcc -O2 -g {flag} a.c -o mended"));
    folder.run("verify old mended").exits(0);
}

#[test]
#[ignore = "needs clang 22"]
fn ctrl_c_keeps_the_causes_that_were_found() {
    let folder = verified();
    // The wrapper interrupts blame when the search gets to its first limit.
    folder.write(
        "cc",
        "#!/bin/sh\ncase \"$*\" in *-opt-bisect-limit=[1-9]*) kill -INT $PPID; sleep 60;; esac\nexec clang-22 \"$@\"\n",
    );
    folder.sh("chmod +x cc");
    let run = folder.run("blame --from found.json -o causes.json -- ./cc -O2 -g bugs.c main.c -o new");
    assert_eq!(run.code, None, "{run:?}");
    let report: Value = serde_json::from_str(&folder.read("causes.json")).unwrap();
    assert_eq!(row(&report, "count")["cause"], "clobbered_by_call");
    assert_eq!(report["left_out"][0]["cause"], "interrupted");
}

#[test]
#[ignore = "needs clang 22"]
fn verify_groups_by_what_is_known_without_a_rebuild() {
    let folder = verified();
    let csv = folder.run("verify old new --by cause --format csv").exits(1).stdout;
    let mut causes: Vec<&str> = csv.lines().skip(1).map(|line| line.rsplitn(3, ',').last().unwrap()).collect();
    causes.sort_unstable();
    assert_eq!(causes, [",arithmetic", ",right_shift", "clobbered_by_call,"]);
    folder.run("new --by cause").refused(&["verify"]);
}

#[test]
#[ignore = "needs clang 22"]
fn a_baseline_lets_known_variables_pass_wherever_they_move() {
    let folder = verified();
    let rebuilt = |flags: &str| {
        folder.sh(&format!("clang-22 -O0 -g {flags} bugs.c main.c -o old; {BUILD} {flags}"));
    };
    folder.sh("sed -i '1i /* A new line. */' bugs.c");
    rebuilt("-DMENDED");
    let run = folder.run("verify old new --baseline found.json -o mended.json").exits(0);
    assert!(
        run.stdout.contains("no variable is newly wrong") && run.stdout.contains("Mended: back in narrow"),
        "{run:?}"
    );

    rebuilt("");
    let report = folder.run("verify old new --baseline mended.json --format json").exits(1).json();
    assert_eq!((&report["baseline"]["newly_wrong"], &report["rows"][0]["variable"]), (&json!(1), &json!("back")));

    folder.run("verify old new --baseline found.json -o found.json").refused(&["found.json"]);
    folder.run("diff old new -o diff.json").exits(0);
    folder.run("verify old new --baseline diff.json").refused(&["diff.json", "not the JSON of `dbgstats verify`"]);
    folder.write("cut.json", &folder.read("found.json")[..200]);
    folder.run("verify old new --baseline cut.json").refused(&["cut.json"]);
}

#[test]
#[ignore = "needs clang 22"]
fn a_diff_says_when_only_the_debug_info_differs_and_counts_live_lines_gained() {
    let folder = with_sources();
    folder.sh("cp $corpora/programs/ledger.c .
        clang-22 -O0 -g ledger.c -o reference; clang-22 -O2 -g ledger.c -o new; clang-22 -O1 -g ledger.c -o other
        clang-22 -O2 -g -mllvm -experimental-debug-variable-locations=false ledger.c -o old
        for it in old new; do llvm-objcopy -O binary -j .text $it $it.text; done; cmp old.text new.text");
    folder.run("snapshot old -o old.dbgstats").exits(0);
    let same_code = |old: &str| folder.json(&format!("diff {old} new"))["build_changes"]["same_code"].take();
    assert_eq!([same_code("old"), same_code("old.dbgstats"), same_code("other")], [true, true, false]);

    // What one direction loses, the other gains.
    let live = |pair: &str| folder.json(&format!("diff {pair} --reference reference"))["lines"]["live"].take();
    let (forward, backward) = (live("old new"), live("new old"));
    assert!(forward["gained"] == backward["lost"] && forward["gained"].as_u64() > Some(0), "{forward} {backward}");
    let text = folder.run("diff old new --reference reference").exits(0).stdout;
    assert!(
        text.contains("is identical")
            && text.contains(&format!("{} lost, {} gained", forward["lost"], forward["gained"])),
        "{text}"
    );
}
