//! The examples in `corpora/ir`, each of which says what should happen to it.

use serde_json::{Value, json};

use super::figures;
use crate::salvage::{folder_with, module};
use crate::support::{Folder, repository};

fn example(name: &str) -> Folder {
    let folder = Folder::new();
    std::fs::copy(repository().join(format!("corpora/ir/{name}.ll")), folder.path("in.ll")).unwrap();
    folder
}

/// The report on an example, which also has to pass the checker.
fn simulate(name: &str, policies: &str) -> Value {
    example(name).json(&format!("simulate in.ll --check {policies}"))
}

/// Each location that `variable` has in turn under a policy.
fn journey(name: &str, policy: &str, variable: &str) -> Vec<String> {
    let trace = example(name).run(&format!("simulate in.ll --before {policy} --after {policy} --trace f")).exits(0);
    let prefix = format!("{variable}: ");
    trace.stdout.lines().filter_map(|line| line.trim().strip_prefix(&prefix)).map(String::from).collect()
}

#[test]
fn salvaging_xor_gains_a_variable() {
    let report = simulate("xor", "--before add-or --after binops");
    assert_eq!(figures(&report, "variables_with_location"), [0, 1]);
    assert_eq!(figures(&report, "salvaged"), [0, 1]);
    assert_eq!((&report["backend"], &report["rows"][0]["variable"]), (&json!("model"), &json!("flipped")));
    assert_eq!(journey("xor", "binops", "flipped")[0], "breg5 rdi+0, constu 255, xor, stack_value");
}

#[test]
fn a_variable_gep_needs_variadic_salvage_in_selection() {
    let located = |policies| figures(&simulate("variable-gep", policies), "variables_with_location");
    assert_eq!(located("--before isel-salvage=none --after isel-salvage=single"), [0, 1]);
    assert_eq!(located("--before isel-salvage=single --after isel-salvage=variadic"), [1, 2]);
    let element = journey("variable-gep", "isel-salvage=variadic", "element");
    assert_eq!(element, ["breg5 rdi+0, breg4 rsi+0, lit8, mul, plus, stack_value"]);
}

/// llc's selector does so with `DW_OP_constu 4, DW_OP_minus`, having made the subtraction an addition.
#[test]
fn selection_salvages_a_subtracted_offset_under_any_rules() {
    let folder = folder_with(
        "%v = sub i64 %a, 4
         call void (...) @use(i64 %v), !dbg !9
         br label %next
         next:
         #dbg_value(i64 %v, !10, !DIExpression(), !9)
         call void (...) @use(i64 %a), !dbg !9",
    );
    let report = folder.json("simulate in.ll --check --before none,isel-salvage=none --after none");
    assert_eq!(figures(&report, "variables_with_location"), [0, 1]);
}

#[test]
fn a_variable_follows_its_spill_across_a_call() {
    assert_eq!(journey("spill", "llvm-22", "square"), ["reg17 xmm0", "breg7 rsp+0"]);
    assert_eq!(journey("spill", "llvm-22", "count"), ["reg5 rdi", "entry_value(reg5 rdi), stack_value"]);
    assert_eq!(journey("spill", "max-slots=0", "square"), ["reg17 xmm0", "lost"]);
    assert_eq!(journey("spill", "entry-values=off", "count"), ["reg5 rdi", "lost"]);
    let trace = example("spill").run("simulate in.ll --trace f").exits(0).stdout;
    assert!(trace.contains("slot0 = spill xmm0") && trace.contains("xmm0 = reload slot0"), "{trace}");
    assert_eq!(simulate("spill", "--before llvm-22")["check"]["checked"], 4);
}

/// `%x` arrives on the stack, and llc leaves it there throughout.
#[test]
fn storing_a_slot_s_own_value_ends_no_location() {
    let loads: String = (0..4).map(|n| format!("%v{n} = load volatile i64, ptr %p, !dbg !9\n")).collect();
    let stores: String = (0..4).map(|n| format!("store volatile i64 %v{n}, ptr %p, !dbg !9\n")).collect();
    let body = format!(
        "#dbg_value(i64 %x, !10, !DIExpression(), !9)
         {loads}br label %loop
         loop:
         store volatile i64 %x, ptr %p, !dbg !9
         call void (...) @use(), !dbg !9
         {stores}%again = load volatile i1, ptr %p
         br i1 %again, label %loop, label %end
         end:"
    );
    let folder = Folder::new();
    folder.write("in.ll", module("@f(i64 %a, i64 %b, i32 %n, ptr %p, i64 %c, i64 %d, i64 %x)", &body));
    let report = folder.json("simulate in.ll --check --before llvm-22");
    assert_eq!(figures(&report, "covered_bytes"), figures(&report, "scope_bytes"));
}

#[test]
fn direct_tells_registers_memory_and_values_apart() {
    assert_eq!(journey("direct", "direct=on", "value"), ["breg7 rsp+0, lit4, minus, stack_value"]);
    assert_eq!(journey("direct", "direct=on", "memory"), ["breg7 rsp+0, lit4, minus"]);
    assert_eq!(journey("direct", "direct=on", "register"), ["reg7 rsp"]);
    assert_eq!(journey("direct", "direct=off", "register"), ["breg7 rsp+4, lit4, minus, stack_value"]);
    // All three are covered throughout, and one and then two of them can be assigned to.
    let report = simulate("direct", "--before direct=off --after direct=on");
    let each = figures(&report, "covered_bytes")[0] / 3;
    assert_eq!(figures(&report, "assignable_bytes"), [each, 2 * each]);
}

#[test]
fn a_hoisted_extension_that_keeps_its_line_makes_stepping_jump() {
    let report = simulate("hoisted-zext", "--before hoist-location=keep --after hoist-location=load");
    assert_eq!(figures(&report, "miscredited_instructions"), [1, 0]);
    assert_eq!(figures(&report, "backward_steps"), [1, 0]);
    let [before, after] = figures(&report, "covered_bytes");
    assert_eq!(before, after);
    let report = simulate("hoisted-zext", "--before hoist-location=load --after hoist-location=zero");
    assert_eq!(figures(&report, "miscredited_instructions"), [0, 0]);
}

#[test]
#[ignore = "needs llvm-dwarfdump"]
fn a_hoisted_extension_gets_the_line_that_was_asked_for() {
    let folder = example("hoisted-zext");
    for (setting, line) in [("keep", "6"), ("load", "3"), ("zero", "0")] {
        folder.run(&format!("simulate in.ll --after hoist-location={setting} --keep kept")).exits(0);
        let rows = folder.sh("llvm-dwarfdump --debug-line kept/after.o | awk '/^0x0/ { print $2 }'");
        assert_eq!(rows.lines().take(2).collect::<Vec<_>>(), [line, "4"]);
    }
}

#[test]
fn phis_are_removed_across_nested_loops_only_where_paths_agree() {
    assert_eq!(journey("join", "llvm-22", "kept"), ["reg5 rdi", "reg3 rbx", "lost"]);
    assert_eq!(journey("join", "llvm-22", "changed")[..2], ["reg5 rdi", "lost"]);
    // Without a tracker each record lasts only to the end of its block.
    assert_eq!(journey("join", "tracker=none", "kept"), ["reg5 rdi", "lost", "reg3 rbx", "lost"]);
    assert_eq!(simulate("join", "--before llvm-22")["check"]["checked"], 8);
}

#[test]
fn the_kept_objects_give_the_same_diff() {
    let folder = example("xor");
    let simulated = folder.json("simulate in.ll --keep kept");
    assert_eq!(folder.json("diff kept/before.o kept/after.o")["rows"], simulated["rows"]);
    assert!(folder.run("simulate in.ll").exits(0).stdout.contains("model"));
}

#[test]
fn a_wrong_value_fails_the_check() {
    let body =
        "%v = ashr i32 %n, 1\n#dbg_value(i32 %v, !11, !DIExpression(), !9)\ncall void (...) @use(i32 %n), !dbg !9";
    let report = folder_with(body).run("simulate in.ll --check --before exact --format json").exits(1).json();
    let wrong = ["before", "after"].map(|side| report["simulation"][side]["check"]["wrong"].as_u64().unwrap());
    assert_eq!((wrong, &report["check"]["wrong"]), ([0, 1], &json!(1)));
}

#[test]
fn what_cannot_be_done_is_refused_by_name() {
    let folder = example("xor");
    for setting in ["tracker=none", "direct=on", "isel-salvage=variadic", "hoist-location=zero"] {
        let name = setting.split('=').next().unwrap();
        folder.run(&format!("simulate in.ll --backend llc --after {setting}")).refused(&["llc cannot honour", name]);
    }
    folder.run("simulate in.ll --backend llc --check").refused(&["--check"]);
    folder.run("simulate in.ll --llc ./absent").refused(&["absent", "--llc"]);
    folder.run("simulate in.ll --function g").refused(&["in.ll", "`g`"]);
    folder.run("simulate in.ll --after tracker=new").refused(&["instr-ref"]);
    folder.write("wasm.ll", crate::salvage::module("@f()", "").replace("x86_64-unknown-linux-gnu", "wasm32"));
    folder.run("simulate wasm.ll --backend llc --before max-slots=9").refused(&["wasm.ll", "instr-ref", "wasm32"]);
    let backwards = folder_with("call void (...) @use(i64 %late)\n%late = add i64 %a, 1");
    backwards.run("simulate in.ll").refused(&["in.ll", "@f", "%late is used before it is defined"]);
}
