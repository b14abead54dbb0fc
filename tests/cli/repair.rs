//! `dbgstats repair`, with gdb, lldb, llvm-dwarfdump and `verify` as its judges.

use serde_json::Value;

use crate::support::Folder;
use crate::support::builds::{lua, with_source};

/// Builds `app` with these flags, and `reference`.
fn built(source: &str, compiler: &str) -> Folder {
    let folder = with_source(source);
    folder.sh(&format!("{compiler} -O0 -g a.c stubs.c -o reference && {compiler} -O2 -g a.c stubs.c -o app"));
    folder
}

/// Clang widens `base` into a callee-saved register for the loop, and ends its location when rax is reused.
const WIDENED: &str = "__attribute__((noinline)) long total(const long *cells, int count) {
  int base = get();
  long sum = 0;
  for (int at = 0; at < count; at++) {
    sum += cells[at] + base;
    use(sum);
  }
  return sum;
}
int main(void) { long cells[3] = {4, 5, 6}; use(4711); return total(cells, 3) == 0; }
";

const TO_THE_LOOP: &str = "-ex 'break use' -ex run -ex continue -ex up";

fn gdb(folder: &Folder, arguments: &str) -> String {
    folder.sh(&format!("gdb -nx -batch -iex 'set debuginfod enabled off' {arguments} 2>&1 || true"))
}

fn base_in_gdb(folder: &Folder, program: &str) -> String {
    gdb(folder, &format!("{TO_THE_LOOP} -ex 'print base' {program}")).lines().last().unwrap().to_owned()
}

fn lldb_in_the_loop(folder: &Folder, program: &str, commands: &str) -> String {
    let start = "-O 'settings set target.disable-aslr false' -o 'b use' -o run -o continue -o up";
    folder.sh(&format!("lldb-22 -b {start} {commands} {program} 2>&1"))
}

/// The variables that `verify` finds wrong or stale.
fn findings(report: &Value) -> Vec<String> {
    let rows = report["rows"].as_array().unwrap().iter();
    rows.map(|row| format!("{} in {}", row["variable"], row["function"])).collect()
}

#[test]
#[ignore = "needs clang 22, gdb and lldb"]
fn gdb_and_lldb_print_a_value_that_a_widened_copy_has_kept() {
    for flags in ["", "-gdwarf-4", "-gz", "-fno-pie -no-pie", "-fno-omit-frame-pointer"] {
        let folder = built(WIDENED, &format!("clang-22 {flags}"));
        assert_eq!(base_in_gdb(&folder, "app"), "$1 = <optimized out>", "{flags}");
        let report = folder.json("repair app --reference reference --write repaired");
        assert!(report["rows"].as_array().unwrap().iter().all(|row| row["status"] == "improved"), "{report}");
        assert_eq!(base_in_gdb(&folder, "repaired"), "$1 = 4711", "{flags}");
        assert!(lldb_in_the_loop(&folder, "repaired", "-o 'frame variable base'").contains("(int) base = 4711"));
        folder.sh("for f in app repaired; do objcopy -O binary $f $f.image; done; cmp app.image repaired.image");
        folder.sh("./repaired");
        let errors = |file: &str| folder.sh(&format!("llvm-dwarfdump --verify {file} | grep -c error || true"));
        assert_eq!(errors("repaired"), errors("app"), "{flags}");
    }
}

#[test]
#[ignore = "needs clang 22 and gdb"]
fn a_stripped_program_and_a_snapshot_give_a_copy_that_opens_the_originals_core() {
    let folder = built(WIDENED, "clang-22");
    folder.sh("objcopy --only-keep-debug app app.debug && objcopy --strip-all --add-gnu-debuglink=app.debug app");
    gdb(&folder, &format!("{TO_THE_LOOP} -ex 'gcore core' app"));
    folder.run("snapshot reference -o reference.dbgstats").exits(0);
    folder.run("repair app --reference reference.dbgstats --write app.debug").refused(&["also an input"]);
    folder.run("repair app --reference reference.dbgstats --write repaired").exits(0);
    folder.sh("rm app.debug && ./repaired");
    assert!(gdb(&folder, "-ex up -ex 'print base' repaired core").ends_with("$1 = 4711\n"));
}

#[test]
#[ignore = "needs clang 22 and gdb"]
fn a_shared_library_is_repaired() {
    let folder = with_source(WIDENED);
    folder.sh("for o in 0 2; do clang-22 -O$o -g -fPIC -shared -Dmain=run a.c -o O$o.so; done");
    folder.run("repair O2.so --reference O0.so --write librun.so").exits(0);
    folder.sh("echo 'int run(void); int main(void) { return run(); }' > main.c");
    folder.sh("clang-22 -g main.c stubs.c -L. -lrun -Wl,-rpath,$PWD -o app");
    assert_eq!(base_in_gdb(&folder, "app"), "$1 = 4711");
}

#[test]
#[ignore = "needs clang 22"]
fn junk_in_a_caller_goes_without_a_reference_and_that_is_no_loss() {
    let folder = built("int main(void) {\n  int result = get();\n  use(result);\n  return 0;\n}\n", "clang-22");
    let junk = |file: &str| folder.json(&format!("audit {file}"))["totals"]["backtrace"]["clobbered_by_call"].clone();
    assert_eq!(junk("app"), 1);
    let report = folder.json("repair app --write repaired");
    assert_eq!(junk("repaired"), 0);
    assert_eq!(report["repair"]["removed"]["instances"], 1);
    assert_eq!(report["verdict"]["change_points"], 0.0);
}

/// `buffer` has one expression for its whole scope, and holds nothing during the first call.
const LATE_BUFFER: &str =
    "__attribute__((noinline)) void fill(long *cells) { cells[0] = get(); cells[2] = 7; use(cells[0]); }
int main(int count, char **words) {
  use(count);
  long buffer[3];
  fill(buffer);
  int result = get();
  use(result);
  return use(buffer[2]) == count + 9;
}
";

#[test]
#[ignore = "needs clang 22, gdb and lldb"]
fn a_single_expression_becomes_a_list_without_its_junk() {
    for compiler in ["gcc", "gcc -gdwarf-4", "gcc -gz -Wl,--emit-relocs", "clang-22", "clang-22 -gdwarf-4"] {
        let folder = built(LATE_BUFFER, compiler);
        let junk = |file: &str| folder.json(&format!("audit {file}"))["totals"]["backtrace"]["unwritten"].clone();
        let report = folder.json("repair app --write repaired");
        assert_eq!((junk("app"), junk("repaired")), (1.into(), 0.into()), "{compiler}");
        assert_eq!(report["repair"]["not_written"]["bytes"], 0, "{compiler}");

        let print = "-ex up -ex 'print buffer[2]'";
        let session = gdb(
            &folder,
            &format!("-ex 'break use' -ex run -ex up -ex 'print buffer' -ex continue -ex up {print} repaired"),
        );
        assert!(session.contains("$1 = <optimized out>") && session.ends_with("$2 = 7\n"), "{compiler}: {session}");
        let session = lldb_in_the_loop(&folder, "repaired", "-o up -o 'frame variable buffer[2]'");
        assert!(session.contains("buffer[2] = 7"), "{compiler}: {session}");

        let complaints = |file: &str| {
            folder.sh(&format!(
                "timeout 60 llvm-dwarfdump --verify {file} | grep -c error || true
                 readelf --debug-dump=info,abbrev,loc {file} 2>&1 > /dev/null"
            ))
        };
        assert_eq!(complaints("repaired"), complaints("app"), "{compiler}");
        folder.run("repair repaired --write again").exits(0);
        folder.sh("cmp repaired again");
    }
}

#[test]
fn unoptimised_code_keeps_its_single_expressions() {
    let folder = built(LATE_BUFFER, "gcc");
    folder.sh(
        "gcc -O0 -g -c a.c && gcc -O2 -g -Dmain=other -Dfill=fill_other -c a.c -o b.o && gcc a.o b.o stubs.c -o mixed",
    );
    let report = folder.json("repair mixed --write repaired");
    assert_eq!(report["repair"]["removed"]["instances"], 1);
    let audit = folder.json("audit repaired");
    let is_buffer = |row: &&Value| row["variable"] == "buffer";
    assert_eq!(audit["rows"].as_array().unwrap().iter().find(is_buffer).unwrap()["function"], "main");
}

/// Clang leaves `kept` in rax during the first call, although rbx has a copy. Nothing keeps `gone`.
#[test]
#[ignore = "needs clang 22"]
fn the_audit_says_how_much_of_a_finding_is_still_in_the_machine() {
    let source = "int main(void) {
      int kept = get();
      long wide = kept;
      use(kept);
      use(wide * wide);
      int gone = get();
      use(gone);
      return 0;
    }";
    let folder = built(source, "clang-22");
    let report = folder.json("audit app");
    let in_machine = |name: &str| {
        let row = report["rows"].as_array().unwrap().iter().find(|row| row["variable"] == name);
        row.map(|row| (row["bytes"].as_u64(), row["bytes_in_machine"].as_u64()))
    };
    assert_eq!(in_machine("kept"), Some((Some(1), Some(1))), "{report}");
    assert_eq!(in_machine("gone"), Some((Some(1), Some(0))), "{report}");
    assert!(folder.run("audit app").exits(0).stdout.contains("Still in the machine: 100.0%."));
}

/// In each, the old value stays in a register after the source has moved on.
#[test]
#[ignore = "needs clang 22"]
#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
fn a_value_that_the_source_has_replaced_is_not_brought_back() {
    let without_code = "int main(void) {
      unsigned first = get();
      unsigned step = first;
      use(step);
      step = first / 7 + 40;
      use(1);
      use(2);
      return use(first) != 1;
    }";
    let next_round = "static int twice(unsigned step) {
      use(1);
      return use(2);
    }
    int main(void) {
      unsigned first = get();
      for (unsigned round = 1; round < 4; round++) {
        unsigned step = round == 1 ? first : first / 7 + round;
        use(round);
        twice(step);
      }
      return use(first) != 1;
    }";
    for source in [without_code, next_round] {
        for compiler in ["gcc", "clang-22"] {
            let folder = built(source, compiler);
            for options in ["", "--reference reference"] {
                folder.run(&format!("repair app {options} --write repaired")).exits(0);
                let report = folder.run("verify reference repaired --format json").json();
                assert!(report["first_frame"]["right"].as_u64() > Some(0));
                assert!(!findings(&report).iter().any(|it| it.contains("step")), "{compiler}: {report}");
            }
        }
    }
}

#[test]
#[ignore = "needs Lua's sources and gcc 12"]
#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
fn luas_interpreter_gets_its_variables_back_and_none_is_newly_wrong() {
    let (reference, build) = (lua("gcc -O0 -g").path("lua"), lua("gcc -O2 -g").path("lua"));
    let (reference, build, folder) = (reference.display(), build.display(), Folder::new());
    let report = folder.json(&format!("repair {build} --reference {reference} --write repaired"));
    for name in ["ci", "k", "cl"] {
        let is_wanted = |row: &&Value| row["function"] == "luaV_execute" && row["variable"] == name;
        let row = report["rows"].as_array().unwrap().iter().find(is_wanted).unwrap();
        assert!(row["old_coverage_percent"].as_f64() < Some(1.0) && row["new_coverage_percent"].as_f64() > Some(90.0));
    }
    let verify = |program: &str| {
        let script = "local sum = 0 for n = 1, 3 do sum = sum + #tostring(n) end";
        let reference = reference.to_string();
        folder.run_args(["verify", &reference, program, "--format", "json", "--", script]).json()
    };
    let (before, after) = (verify(&build.to_string()), verify("repaired"));
    assert!(after["first_frame"]["right"].as_u64() > before["first_frame"]["right"].as_u64());
    let known = findings(&before);
    assert_eq!(Vec::from_iter(findings(&after).into_iter().filter(|it| !known.contains(it))), [""; 0]);

    folder.run(&format!("repair repaired --reference {reference} --write again")).exits(0);
    folder.sh("cmp repaired again");
}

#[test]
#[ignore = "needs clang 22, qemu and gdb-multiarch"]
fn aarch64_code_is_repaired() {
    let folder = built(WIDENED, "clang-22 --target=aarch64-linux-gnu -static -fuse-ld=lld");
    folder.run("repair app --reference reference --write repaired").exits(0);
    let base = |program: &str| {
        let stop = "-ex 'target remote socket' -ex 'break use' -ex continue -ex continue -ex up -ex 'print base'";
        folder.sh(&format!(
            "rm -f socket; timeout 60 qemu-aarch64 -g socket {program} &
             for try in $(seq 200); do [ -e socket ] || sleep 0.1; done
             gdb-multiarch -nx -batch {stop} -ex kill {program} 2>&1 | grep '^.1 ='"
        ))
    };
    assert_eq!((&*base("app"), &*base("repaired")), ("$1 = <optimized out>\n", "$1 = 4711\n"));
}

#[test]
fn what_cannot_be_written_still_gets_its_report() {
    let folder = built(WIDENED, "gcc");
    folder.sh("gcc -O2 -g -c a.c && echo kept > out && objcopy --only-keep-debug app app.debug");
    folder.run("repair a.o").exits(0);
    folder.run("repair a.o --write out").refused(&["a.o", "not linked"]);
    folder.run("repair app.debug --write out").refused(&["app.debug", "has no code"]);
    folder.run("repair app --reference app --write out").refused(&["-O0"]);
    folder.run("repair app --write app").refused(&["also an input"]);
    folder.run("repair app --function absent --write out").refused(&["match no function"]);
    folder.run("repair app --write out.json -o out.json").refused(&["out.json"]);
    assert_eq!(folder.read("out"), "kept\n");
}

#[test]
#[ignore = "needs dwz"]
fn no_file_that_is_read_is_replaced() {
    let folder = built(WIDENED, "gcc");
    folder.sh("objcopy --only-keep-debug reference reference.debug
               objcopy --strip-all --add-gnu-debuglink=reference.debug reference stripped
               cp reference shrunk && cp reference twin && dwz -m shared.debug shrunk twin
               gcc -O0 -gdwarf-4 -gsplit-dwarf -c a.c stubs.c && gcc a.o stubs.o -o split
               cp split packed && dwp a.dwo stubs.dwo -o packed.dwp
               mkdir objects && gcc -O2 -g -c a.c -o objects/a.o
               echo 'rows = 5' > dbgstats.toml && ln -s reference.debug link");
    folder.run("snapshot reference -o reference.dbgstats").exits(0);
    let commands = [
        ("repair app --reference stripped --write", "reference.debug"),
        ("repair app --reference stripped --write", "link"),
        ("repair app --reference shrunk --write", "shared.debug"),
        ("repair app --reference split --write", "a.dwo"),
        ("repair app --reference packed --write", "packed.dwp"),
        ("repair app --reference reference.dbgstats --write", "reference.dbgstats"),
        ("repair app --write", "dbgstats.toml"),
        ("repair app --format html -o", "a.c"),
        ("audit stripped --format json -o", "reference.debug"),
        ("snapshot split -o", "a.dwo"),
        ("objects --format csv -o", "objects/a.o"),
    ];
    for (command, file) in commands {
        folder.sh(&format!("cp {file} kept"));
        folder.run(&format!("{command} {file}")).refused(&[file, "also an input"]);
        folder.sh(&format!("cmp {file} kept"));
    }
    // A report that lies among the objects is no input.
    for _ in 0..2 {
        folder.run("objects -o objects/report.json").exits(0);
    }
}

#[test]
#[ignore = "needs clang 22"]
fn a_reference_of_other_source_is_refused() {
    let folder = built(WIDENED, "clang-22");
    folder.sh("sed -i 's/use(sum);/use(sum); base++;/' a.c && clang-22 -O2 -g a.c stubs.c -o app");
    folder.run("repair app --reference reference").refused(&["reference", "another version of"]);
}

/// The loop is most of what `base` lacks, and its widened copy lasts throughout.
#[test]
#[ignore = "needs clang 22 and LLVM's tools"]
fn blame_says_how_much_of_a_loss_is_still_in_the_machine() {
    let folder = with_source(WIDENED);
    let report = folder.run("blame --top 3 --format json -- clang-22 -O2 -g -c a.c").exits(0).json();
    let base = report["rows"].as_array().unwrap().iter().find(|row| row["variable"] == "base").unwrap();
    assert!(base["still_in_machine_percent"].as_f64() > Some(33.0), "{base}");
}

/// Only the instance that sums in a `long` makes a widened copy of `base`.
#[test]
#[ignore = "needs clang 22 and LLVM's tools"]
fn blame_keeps_the_instances_of_a_template_apart() {
    let folder = Folder::new();
    folder.write(
        "a.cpp",
        "int get(); void use(long);
        template <bool keeps> long total(const long *cells, int count) {
          int base = get();
          long sum = keeps ? 0 : base % 7;
          for (int at = 0; at < count; at++) {
            sum += cells[at] + (keeps ? base : 1);
            use(sum);
          }
          return sum;
        }
        template long total<true>(const long *, int);
        template long total<false>(const long *, int);",
    );
    let share = |source: &str| {
        let report =
            folder.run(&format!("blame --top 9 --format json -- clang++-22 -O2 -g -c {source}")).exits(0).json();
        let is_wanted = |row: &&Value| row["variable"] == "base" && row["function"] == "total<true>";
        let row = report["rows"].as_array().unwrap().iter().find(is_wanted);
        row.and_then(|row| row["still_in_machine_percent"].as_f64()).unwrap_or_else(|| panic!("{report}"))
    };
    folder.sh("grep -v 'total<false>' a.cpp > alone.cpp");
    assert_eq!(share("a.cpp"), share("alone.cpp"));
}

#[test]
#[ignore = "needs clang 22, gdb and lldb"]
fn why_prints_the_last_known_value_from_a_process_or_a_core() {
    let folder = built(WIDENED, "clang-22");
    folder.write("why.gdb", folder.run("gdb").exits(0).stdout);
    let live = gdb(&folder, &format!("-x why.gdb {TO_THE_LOOP} -ex 'why base' -ex 'gcore core' ./app"));
    let dead = gdb(&folder, "-x why.gdb -ex up -ex 'why base' ./app core");
    folder.write("why.py", folder.run("lldb").exits(0).stdout);
    let lldb = lldb_in_the_loop(&folder, "./app", "-o 'command script import why.py' -o 'why base'");
    for answer in [live, dead, lldb] {
        assert!(answer.contains("Last known value: (int) base = 4711"), "{answer}");
    }
}
