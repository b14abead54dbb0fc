//! `dbgstats audit` on small programs, whose true values their source gives and whose shown values gdb does.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::support::Folder;
use crate::support::debugger::{PROCESSORS, Processor, Seen, frames_in_gdb, row_addresses};

/// Functions that the optimiser cannot see into. `use` overwrites the registers that carry arguments.
const STUBS: &str = "volatile long seen = 1000;
    __attribute__((noinline)) long spoil(long a, long b, long c) { return seen = a + b + c; }
    __attribute__((noinline)) void settle(void) { seen = 1000; }
    int use(long v) { long sum = spoil(seen, seen + 1, seen + 2); settle(); return sum + v > 0; }
    int get(void) { return 41; }
    long wide(void) { return 41; }
    void fill(long *p) { *p = 77; }";

fn build(compiler: &str, source: &str) -> Folder {
    let folder = Folder::new();
    folder.write("a.c", format!("int use(long); int get(void); long wide(void); void fill(long *); {source}"));
    folder.write("stubs.c", STUBS);
    folder.sh(&format!("{compiler} -w -g a.c stubs.c -o program"));
    folder
}

fn symbol(folder: &Folder, name: &str) -> std::ops::Range<u64> {
    let line = folder.sh(&format!("llvm-nm -S program | grep ' {name}$'"));
    let [start, size] = [0, 1].map(|field| u64::from_str_radix(line.split(' ').nth(field).unwrap(), 16).unwrap());
    start..start + size
}

fn findings(folder: &Folder, cause: &str) -> Vec<Value> {
    let rows = folder.json("audit program --include a.c")["rows"].as_array().unwrap().clone();
    rows.into_iter().filter(|row| row["cause"] == cause).collect()
}

fn flawed(folder: &Folder, cause: &str) -> BTreeSet<String> {
    findings(folder, cause).iter().map(|row| row["variable"].as_str().unwrap().to_owned()).collect()
}

/// What gdb shows for the variable wherever the run meets it: first where the audit gives this cause, and then
/// where it calls the variable available.
fn shown(folder: &Folder, processor: Processor, name: &str, cause: &str) -> [BTreeSet<String>; 2] {
    let (mut flawed, mut usable) = (BTreeSet::new(), BTreeSet::new());
    let has_it = |seen: &&Seen| seen.variable(name).is_some();
    // A caller is then first met from `settle`, once its registers have been overwritten.
    let early = [symbol(folder, "use"), symbol(folder, "spoil")];
    let addresses =
        row_addresses(folder).into_iter().filter(|it| !early.iter().any(|span| span.contains(it))).collect();
    for seen in frames_in_gdb(folder, processor, "", &addresses).iter().filter(has_it) {
        let report = folder.json(&format!("explain program {} {name}", seen.place()));
        let frames = report["frames"].as_array().unwrap();
        let state = frames.iter().find_map(|frame| frame["variables"].get(0)).unwrap();
        let value = seen.variable(name).unwrap().value.clone();
        match state["cause"].as_str() {
            Some(found) if found == cause => flawed.insert(value),
            None if state["status"] == "available" => usable.insert(value),
            _ => false,
        };
    }
    assert!(!flawed.is_empty(), "{processor:?}: the run never meets {name} with {cause}");
    [flawed, usable]
}

fn set<const N: usize>(items: [&str; N]) -> BTreeSet<String> {
    items.map(String::from).into()
}

#[test]
#[ignore = "needs gdb, qemu, clang 22 and the AArch64 cross compiler"]
fn a_register_that_the_callee_overwrites_is_junk_in_a_backtrace() {
    let source = "int main(void) {\n long result = wide();\n use(result);\n return 0;\n}";
    for processor in PROCESSORS {
        let folder = build(&format!("{} -O2", processor.clang()), source);
        let [junk, usable] = shown(&folder, processor, "result", "clobbered_by_call");
        assert!(junk.iter().any(|value| value != "41") && usable == set(["41"]), "{junk:?} {usable:?}");
        let register = if processor == Processor::X86_64 { "rax" } else { "x0" };
        let [finding] = &findings(&folder, "clobbered_by_call")[..] else { panic!() };
        assert_eq!(finding["evidence"], format!("{register} is overwritten by the call to use at a.c:3"));
        assert_eq!([&finding["line"], &finding["bytes"], &finding["calls"]], [3, 1, 1]);
        assert_eq!(folder.json("audit program --include a.c")["totals"]["usable"]["clobbered_by_call"], 0);

        // GCC ends the range a byte before the call does.
        assert_eq!(flawed(&build(&format!("{} -O2", processor.gcc()), source), "clobbered_by_call"), set([]));
    }
}

#[test]
#[ignore = "needs the AArch64 cross compiler"]
fn a_register_that_a_known_callee_spares_is_usable() {
    let source = "volatile int sink;
        __attribute__((noinline)) static int leaf(int x) { sink = x; return x + 1; }
        __attribute__((noinline)) static int twig(int x) { return leaf(x) + 2; }
        __attribute__((noinline)) int run(int a, int b, int c, int d) { return twig(a) * d; }
        int main(int count, char **words) { return run(count, 0, 0, count + 5); }";
    for processor in PROCESSORS {
        let folder = build(&format!("{} -O2", processor.gcc()), source);
        assert_eq!(flawed(&folder, "clobbered_by_call"), set([]));
        let rows = folder.json("program --measure backtrace --function run --by variable")["rows"].clone();
        let d = rows.as_array().unwrap().iter().find(|row| row["variable"] == "d").unwrap();
        assert_eq!([&d["scope_bytes"], &d["covered_bytes"], &d["entry_value_bytes"]], [1, 1, 0]);
    }
}

#[test]
fn a_profiling_hook_at_the_entry_overwrites_no_argument() {
    // As in Linux, the hook returns by way of a thunk that cannot be followed. `b` is only passed on.
    let source = "__asm__(\".globl __fentry__\\n.type __fentry__, @function\\n__fentry__: pop %r11\\njmp *%r11\\n.size __fentry__, 5\");
        long spoil(long, long, long);
        long run(long a, long b) { return spoil(a + 1, b, 0) + 1; }
        int main(void) {}";
    let folder = build("gcc -no-pie -fno-pic -O2 -pg -mfentry", source);
    assert_eq!(flawed(&folder, "clobbered_by_call"), set([]));
}

#[test]
fn padding_after_a_call_that_never_returns_has_no_findings() {
    // `text` stays in its register on the path that goes on, whose code comes after the call and its padding.
    let source = "__attribute__((noinline, noreturn)) void fail(long code) { use(code); __builtin_trap(); }
        long run(long text, long n) { if (__builtin_expect(n < 0, 1)) fail(n); return text * n; }
        int main(void) {}";
    let folder = build("gcc -no-pie -O1 -falign-labels=64", source);
    assert!(folder.sh("objdump -d --disassemble=run program | grep -A1 'call.*fail'").contains("nop"));
    assert_eq!(findings(&folder, "clobbered_by_call").iter().filter(|it| it["calls"] == 0).count(), 0);
}

#[test]
#[ignore = "needs gdb, qemu, clang 22 and the AArch64 cross compiler"]
fn an_expression_that_mixes_types_is_unreadable() {
    let source = "volatile int out;
        __attribute__((noinline)) void mask(int have, int want) {
          int low = (have == want) & 5;
          int next = (have > want) + 7;
          out = have;
          out = want;
        }
        int main(void) { mask(get(), get()); }";
    for processor in PROCESSORS {
        let folder = build(&format!("{} -O2", processor.clang()), source);
        assert_eq!(flawed(&folder, "unreadable"), set(["low"]));
        assert_eq!(
            shown(&folder, processor, "low", "unreadable")[0],
            set(["<error Incompatible types on DWARF stack>"])
        );
    }
}

#[test]
#[ignore = "needs gdb, qemu and the AArch64 cross compiler"]
fn a_pointer_to_a_variable_without_location_is_unreadable() {
    let source = "static inline int twice(int *tag, int *set, int a) { return use(a) + use(*set); }
        int main(void) { int unset, set = 9; return twice(&unset, &set, get()) != 2; }";
    for processor in PROCESSORS {
        let folder = build(&format!("{} -O2", processor.gcc()), source);
        assert_eq!(flawed(&folder, "unreadable"), set(["tag"]));
        let [failed, _] = shown(&folder, processor, "tag", "unreadable");
        assert!(failed.iter().all(|value| value.ends_with("<optimized out>")), "{failed:?}");
    }
}

#[test]
#[ignore = "needs gdb, qemu and the AArch64 cross compiler"]
fn pieces_larger_than_their_type_have_the_wrong_size() {
    let source = "struct pair { long a, b; };
        __attribute__((noinline)) long sum(struct pair both) { return both.a + both.b; }
        int main(void) { return sum((struct pair){get(), 1}) != 42; }";
    for processor in PROCESSORS {
        let folder = build(&format!("{} -O2", processor.gcc()), source);
        assert_eq!(flawed(&folder, "wrong_size"), set([]));
        let gcc = processor.gcc();
        folder.sh(&format!(
            "{gcc} -O2 -g -dA -S a.c; sed -i '/DW_AT_byte_size/s/0x10/0x8/' a.s; {gcc} a.s stubs.c -o program"
        ));
        assert_eq!(findings(&folder, "wrong_size")[0]["evidence"], "its pieces add up to 16 bytes, and its type has 8");
        assert!(shown(&folder, processor, "both", "wrong_size")[0].iter().all(|value| value.starts_with("<error")));
    }
}

#[test]
#[ignore = "needs gdb, qemu, clang 22 and the AArch64 cross compiler"]
fn a_slot_is_junk_until_its_frame_is_in_place() {
    let source = "int area(int side) {\n use(0);\n return side * side;\n}\n int main(void) { return area(6006) < 0; }";
    for processor in PROCESSORS {
        let folder = build(&format!("{} -O0", processor.clang()), source);
        let [junk, usable] = shown(&folder, processor, "side", "no_frame");
        assert!(junk.iter().any(|value| value != "6006") && usable == set(["6006"]), "{junk:?} {usable:?}");
    }
}

const LATE_STORE: &str = "__attribute__((noinline)) long run(void) {
      long length;
      use(1); use(2); use(3); use(4);
      use(5); use(6); use(7); use(8);
      fill(&length);
      return length;
    }
    int main(void) { return run() != 77; }";

#[test]
#[ignore = "needs gdb, qemu, clang 22 and the AArch64 cross compiler"]
fn a_slot_is_unwritten_until_a_store_or_its_address_is_taken() {
    for processor in PROCESSORS {
        for compiler in [processor.gcc(), processor.clang()] {
            let folder = build(&format!("{compiler} -O2"), LATE_STORE);
            let [junk, usable] = shown(&folder, processor, "length", "unwritten");
            assert!(!junk.contains("77") && usable.contains("77"), "{junk:?} {usable:?}");
            // Of nine calls, only the last is given the slot.
            let totals = &folder.json("audit program --function run")["totals"]["backtrace"];
            assert_eq!(
                [&totals["scope_bytes"], &totals["covered_bytes"], &totals["unwritten"]],
                [9, 1, 8],
                "{compiler}"
            );
        }
    }
}

#[test]
#[ignore = "needs clang 22 and the AArch64 cross compiler"]
fn a_store_on_any_path_counts_however_that_path_is_taken() {
    // Each function stores before `use(99)` only by way of a loop, a jump table, a second return or a pointer.
    let source = "#include <setjmp.h>
        jmp_buf env;
        void looped(int n) { volatile long slot; for (int i = 0; i < n; i++) { use(99); slot = i; } }
        void switched(int n) {
          volatile long slot;
          switch (n) { case 0: use(1); break; case 1: get(); break; case 2: slot = 1; break; case 3: use(7); get(); break;
                       case 4: get(); get(); break; case 5: use(3); use(4); break; }
          use(99);
        }
        void jumped(void) { volatile long slot; if (setjmp(env)) { use(99); return; } slot = 1; longjmp(env, 1); }
        void indexed(int n) { volatile long slot[40]; slot[n] = 1; use(99); }
        int main(void) {}";
    let source = source.replace("use(99);", "\nuse(99);\n").replace("#include", "\n#include");
    let lines: Vec<usize> = (1..).zip(source.lines()).filter(|it| it.1 == "use(99);").map(|it| it.0).collect();
    for compiler in PROCESSORS.into_iter().flat_map(|it| [it.gcc(), it.clang()]) {
        for level in ["-O0", "-O1"] {
            let folder = build(&format!("{compiler} {level}"), &source);
            assert_eq!(
                folder.json("audit program --include a.c")["totals"]["not_audited"],
                json!([]),
                "{compiler} {level}"
            );
            for line in &lines {
                let stops = folder.json(&format!("explain program a.c:{line} slot -n 0"))["stops"].clone();
                let is_usable = |stop: &Value| stop["frames"][0]["variables"][0]["cause"] != "unwritten";
                assert!(stops.as_array().unwrap().iter().any(is_usable), "{compiler} {level}: {stops}");
            }
        }
    }
}

#[test]
#[ignore = "needs gdb, qemu, clang 22 and the AArch64 cross compiler"]
fn an_entry_value_needs_some_caller_that_records_it() {
    let source = |calls: &str| {
        format!(
            "__attribute__((noinline)) static void report(int code) {{\n use(code);\n use(0);\n use(1);\n}}\n int main(void) {{ {calls} return 0; }}"
        )
    };
    for processor in PROCESSORS {
        for compiler in [processor.gcc(), processor.clang()] {
            let folder = build(&format!("{compiler} -O2"), &source("report(get());"));
            assert_eq!(shown(&folder, processor, "code", "no_caller_value"), [set(["<optimized out>"]), set(["41"])]);

            let folder = build(&format!("{compiler} -O2"), &source("report(get()); report(5);"));
            let usable = &folder.json("audit program --function report")["totals"]["usable"];
            assert!(usable["no_caller_value"] == 0 && usable["depends_on_caller"] != 0, "{compiler}: {usable}");
        }
    }
}

#[test]
#[ignore = "needs Go and gdb"]
fn go_has_slots_outside_its_frames_and_pieces_past_its_types() {
    let folder = Folder::new();
    folder.write(
        "main.go",
        "package main\nimport \"fmt\"\n//go:noinline\nfunc fill(n int) int {\n var table [64]int\n for i := range table { table[i] = n * i }\n \
         fmt.Printf(\"%d %q %g\", table[n], \"a\\tb\", 1.5)\n return table[3]\n}\nfunc main() { fill(2) }",
    );
    folder.sh("GOCACHE=$PWD/cache GOFLAGS=-buildvcs=false HOME=$PWD go build -o program main.go");
    let report = folder.json("audit program");
    let rows = report["rows"].as_array().unwrap();
    // The call that grows the stack lies at the end, and runs before the frame is made.
    let code = symbol(&folder, "main.fill");
    let address = |row: &Value| u64::from_str_radix(&row["address"].as_str().unwrap()[2..], 16).unwrap();
    let outside = rows
        .iter()
        .filter(|it| it["function"] == "main.fill" && it["variable"] == "table" && it["cause"] == "no_frame");
    let spans: Vec<_> = outside.map(|it| address(it)..address(it) + it["bytes"].as_u64().unwrap()).collect();
    let is_outside = |address: u64| spans.iter().any(|span| span.contains(&address));
    assert!(is_outside(code.end - 1) && !is_outside(code.start.midpoint(code.end)), "{spans:x?}");

    let too_large: Vec<&Value> = rows.iter().filter(|row| row["cause"] == "wrong_size").collect();
    let seen = {
        let starts = row_addresses(&folder);
        let addresses = too_large.iter().map(|it| address(it)).filter(|it| starts.contains(it)).collect();
        frames_in_gdb(&folder, Processor::X86_64, "", &addresses)
    };
    let values = too_large.iter().filter_map(|row| {
        seen.iter().find(|it| !it.is_caller && it.address == address(row))?.variable(row["variable"].as_str()?)
    });
    let values: Vec<_> = values.collect();
    assert!(!values.is_empty() && values.iter().all(|it| it.has_failed()), "{values:?}");
}

#[test]
fn objects_libraries_and_stripped_programs_have_the_findings_of_the_program() {
    let folder = build("cc -O2 -fPIC -fno-semantic-interposition", LATE_STORE);
    folder.sh("cc -O2 -g -fPIC -fno-semantic-interposition -c a.c; cc -shared a.o -o a.so
               objcopy --only-keep-debug program program.debug; objcopy -S --add-gnu-debuglink=program.debug program stripped");
    let totals = |file: &str| folder.json(&format!("audit {file} --function run"))["totals"].clone();
    assert_eq!(totals("program")["backtrace"]["unwritten"], 8);
    for file in ["a.o", "a.so", "stripped"] {
        assert_eq!(totals(file), totals("program"), "{file}");
    }

    let alone = totals("program.debug");
    assert!(alone["usable"]["unwritten"].is_null() && alone["backtrace"]["covered_bytes"].is_null(), "{alone}");
    assert_eq!(alone["usable"]["unreadable"], 0);
    let text = folder.run("audit program.debug").exits(0).stdout;
    assert!(text.contains("its code was not audited") && text.contains("a debug file has no code"), "{text}");
    folder.run("program.debug --measure backtrace").refused(&["program.debug", "no code"]);
    assert!(folder.run("program.debug --measure usable").exits(0).stdout.contains("Not audited: 100.0%"));
}

#[test]
#[ignore = "needs clang 22"]
fn on_another_processor_only_expressions_are_checked() {
    let folder = Folder::new();
    folder.write("a.c", "volatile int out; void mask(int a, int b) { int low = (a == b) & 5; out = a; out = b; }");
    folder.sh("clang-22 --target=i686-linux-gnu -O2 -g -c a.c");
    let report = folder.json("audit a.o");
    assert_eq!([&report["rows"][0]["variable"], &report["rows"][0]["cause"]], ["low", "unreadable"]);
    assert_eq!(report["totals"]["not_audited"][0]["reason"], "only x86-64 and AArch64 code is decoded");
}

#[test]
fn every_command_counts_by_the_measure_and_refuses_to_mix_two() {
    let folder = build("cc -O2", LATE_STORE);
    let audit = folder.json("audit program")["totals"].clone();
    folder.run("snapshot program -o located.dbgstats").exits(0);
    for measure in ["usable", "backtrace"] {
        folder.run(&format!("snapshot program --measure {measure} -o {measure}.dbgstats")).exits(0);
        folder.write("set.toml", format!("measure = '{measure}'"));
        for input in
            [format!("program --measure {measure}"), format!("{measure}.dbgstats"), "program --config set.toml".into()]
        {
            let totals = &folder.json(&input)["totals"];
            assert_eq!(totals["measure"], measure);
            assert_eq!(
                [&totals["scope_bytes"], &totals["covered_bytes"]],
                [&audit[measure]["scope_bytes"], &audit[measure]["covered_bytes"]]
            );
            assert!(folder.run(&input).stdout.contains(&format!("Measure: {measure}.")));
        }
        let same = folder.run(&format!("diff {measure}.dbgstats program --measure {measure} --max-drop 0")).exits(0);
        assert!(same.stdout.contains(&format!("Measure: {measure}.")), "{}", same.stdout);
        folder.run(&format!("diff {measure}.dbgstats program")).refused(&[&format!("add --measure {measure}")]);
        folder
            .run(&format!("diff located.dbgstats program --measure {measure}"))
            .refused(&["located.dbgstats", "again"]);
        folder.run(&format!("snapshot located.dbgstats {measure}.dbgstats -o both.dbgstats")).refused(&["located"]);
    }
    folder.run("program --function run --min-coverage 90").exits(0);
    folder.run("program --function run --min-coverage 90 --measure usable").exits(1);
    folder.run("audit usable.dbgstats").refused(&["snapshot", "give the program"]);

    let by_function = folder.json("audit program --by function")["rows"].clone();
    assert_eq!(by_function[0]["function"], "run");
    assert_eq!(by_function[0]["backtrace_covered_bytes"], 1);
}

#[test]
fn damaged_code_and_unwind_tables_end_in_a_report() {
    let folder = Folder::new();
    folder.sh("cc -O2 -g $corpora/programs/ledger.c -o program");
    let (sound, headers) = (std::fs::read(folder.path("program")).unwrap(), folder.sh("objdump -h program"));
    for name in [".text", ".eh_frame", ".rodata"] {
        let fields: Vec<&str> =
            headers.lines().find(|line| line.contains(&format!(" {name} "))).unwrap().split_whitespace().collect();
        let [size, offset] = [2, 5].map(|field| usize::from_str_radix(fields[field], 16).unwrap());
        for stride in [1, 7, 31, 101] {
            let mut bytes = sound.clone();
            (0..size).step_by(stride).for_each(|at| bytes[offset + at] = (at * 37 + stride) as u8);
            folder.write("damaged", bytes);
            assert_eq!(
                folder.json("audit damaged")["totals"]["usable"]["claimed_bytes"],
                folder.json("program")["totals"]["covered_bytes"]
            );
        }
    }
}
