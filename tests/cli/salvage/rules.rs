//! Policies and rules on small functions, with the expected records worked out by hand.

use serde_json::json;

use super::{folder_with, module, records};
use crate::support::Folder;

/// What becomes of a record for `%v`, without the `DW_OP_` prefixes.
fn salvaged(policy: &str, instructions: &str) -> String {
    let folder = folder_with(&format!("{instructions}\n#dbg_value(i64 %v, !10, !DIExpression(), !9)"));
    folder.run(&format!("salvage in.ll --policy {policy} -o out.ll")).exits(0);
    let record = records(&folder.read("out.ll"))[0].replace("DW_OP_", "");
    record.replace("#dbg_value(", "").replace(", !10, !DIExpression(", ": ").replace("), !9)", "")
}

/// Which records are dead afterwards, by number.
fn killed(folder: &Folder, policy: &str) -> Vec<u8> {
    folder.run(&format!("salvage in.ll --policy {policy} -o out.ll")).exits(0);
    let output = folder.read("out.ll");
    records(&output).iter().zip(0..).filter(|(record, _)| record.contains("poison")).map(|(_, n)| n).collect()
}

#[test]
fn each_preset_has_its_rules() {
    let dead = "i64 poison: ";
    assert_eq!(salvaged("none", "%v = add i64 %a, 4"), dead);
    assert_eq!(salvaged("add-or", "%v = add i64 %a, -4"), "i64 %a: constu, 4, minus, stack_value");
    assert_eq!(salvaged("add-or", "%v = load i64, ptr %p"), "ptr %p: deref, stack_value");
    assert_eq!(salvaged("add-or", "%v = xor i64 %a, 4"), dead);
    assert_eq!(salvaged("binops", "%v = xor i64 %a, 4"), "i64 %a: constu, 4, xor, stack_value");
    assert_eq!(salvaged("binops", "%v = and i64 %a, 4"), dead);
    assert_eq!(salvaged("binops", "%v = xor i64 %a, %b"), dead);
    assert_eq!(salvaged("llvm-22", "%v = load i64, ptr %p"), dead);
    assert_eq!(salvaged("llvm-22", "%v = urem i64 %a, 7"), dead);
    assert_eq!(salvaged("llvm-22,+urem", "%v = urem i64 %a, 7"), "i64 %a: constu, 7, mod, stack_value");
    assert_eq!(salvaged("llvm-22,-shifts", "%v = shl i64 %a, 1"), dead);
    assert_eq!(salvaged("exact", "%v = zext i32 %n to i64"), "i32 %n: constu, 4294967295, and, stack_value");
}

#[test]
fn each_miss_has_its_reason() {
    let folder = folder_with(
        "%quotient = udiv i64 %a, 3
         #dbg_value(i64 %quotient, !10, !DIExpression(), !9)
         %wide = call i128 @use()
         %masked = and i128 %wide, 1
         #dbg_value(i128 %masked, !12, !DIExpression(), !9)
         %element = getelementptr i8, ptr %p, i64 %a
         #dbg_declare(ptr %element, !11, !DIExpression(), !9)
         %sum = add i64 %a, %b
         #dbg_value(i64 %sum, !10, !DIExpression(), !9)
         %twice = shl i64 %a, 1
         #dbg_value(i64 %twice, !10, !DIExpression(), !9)",
    );
    let csv = folder.run("salvage in.ll --policy max-operands=1 --format csv").exits(0).stdout;
    let expected = "\
stage,opcode,salvaged,missed,no_rule,too_wide,too_many_operands,too_long,declare_needs_list,ambiguous
deletion,add,0,1,0,0,1,0,0,0
deletion,and,0,1,0,1,0,0,0,0
deletion,getelementptr,0,1,0,0,0,0,1,0
deletion,shl,1,0,0,0,0,0,0,0
deletion,udiv,0,1,1,0,0,0,0,0
";
    assert_eq!(csv, expected);
    // The shift becomes `constu, 1, shl, stack_value`, and the limit is inclusive.
    let fits = folder.json("salvage in.ll --policy max-elements=4");
    assert_eq!(fits["expressions"], json!({"count": 1, "elements": 4, "longest": 4}));
    let too_long = folder.json("salvage in.ll --policy max-elements=3");
    assert_eq!((&too_long["rows"][3]["opcode"], &too_long["rows"][3]["too_long"]), (&json!("shl"), &json!(1)));
}

#[test]
fn earlier_salvages_die_with_the_rule_that_they_need() {
    let folder = folder_with(
        "#dbg_value(i64 %a, !10, !DIExpression(DW_OP_constu, 5, DW_OP_xor, DW_OP_stack_value), !9)
         #dbg_value(ptr %p, !10, !DIExpression(DW_OP_plus_uconst, 8, DW_OP_stack_value), !9)
         #dbg_value(!DIArgList(ptr %p, i64 %a), !10, !DIExpression(DW_OP_LLVM_arg, 0, DW_OP_LLVM_arg, 1, \
             DW_OP_constu, 4, DW_OP_mul, DW_OP_plus, DW_OP_stack_value), !9)
         #dbg_declare(ptr %p, !11, !DIExpression(DW_OP_plus_uconst, 8), !9)",
    );
    let killed = |policy| killed(&folder, policy);
    assert_eq!(killed("llvm-22,-mul,-add"), [0u8; 0]);
    assert_eq!(killed("llvm-22,-xor"), [0]);
    assert_eq!(killed("llvm-22,-gep"), [1]);
    assert_eq!(killed("llvm-22,-variable-gep"), [2]);
    assert_eq!(killed("llvm-22,-list"), [2]);
    assert_eq!(killed("none"), [0, 1, 2]);
}

#[test]
fn an_expression_that_is_no_formula_needs_only_the_rules_of_its_operations() {
    let record = |ops: &str| format!("#dbg_value(i64 %a, !10, !DIExpression({ops}, DW_OP_stack_value), !9)\n");
    let expressions = [
        "DW_OP_LLVM_extract_bits_zext, 0, 32",
        "DW_OP_LLVM_entry_value, 1, DW_OP_plus_uconst, 8",
        "DW_OP_neg, DW_OP_lit3, DW_OP_shl",
        "DW_OP_neg, DW_OP_LLVM_convert, 64, DW_ATE_unsigned, DW_OP_LLVM_convert, 32, DW_ATE_unsigned",
    ];
    let folder = folder_with(&expressions.map(record).concat());
    assert_eq!(killed(&folder, "llvm-22,-coroutine,-xor,-zext"), [0u8; 0]);
    assert_eq!(killed(&folder, "llvm-22,-add"), [1]);
    assert_eq!(killed(&folder, "llvm-22,-shl"), [2]);
    assert_eq!(killed(&folder, "llvm-22,-trunc"), [3]);
    assert_eq!(killed(&folder, "none"), [1, 2, 3]);
}

#[test]
fn a_limit_that_is_named_binds_the_input_at_every_value() {
    // 131 elements, and 18 operands.
    let long = "DW_OP_constu, 3, DW_OP_xor, DW_OP_plus_uconst, 5, ".repeat(26);
    let sum: String = (1..18).map(|n| format!("DW_OP_LLVM_arg, {n}, DW_OP_plus, ")).collect();
    let folder = folder_with(&format!(
        "#dbg_value(i64 %a, !10, !DIExpression({long}DW_OP_stack_value), !9)
         #dbg_value(!DIArgList({}), !10, !DIExpression(DW_OP_LLVM_arg, 0, {sum}DW_OP_stack_value), !9)",
        ["i64 %a"; 18].join(", ")
    ));
    (127..=130).for_each(|limit| assert_eq!(killed(&folder, &format!("max-elements={limit}")), [0]));
    (15..=17).for_each(|limit| assert_eq!(killed(&folder, &format!("max-operands={limit}")), [1]));
    // opt leaves such records alone.
    ["max-elements=131,max-operands=18", "llvm-22"]
        .iter()
        .for_each(|policy| assert_eq!(killed(&folder, policy), [0u8; 0]));
}

#[test]
fn a_promoted_block_address_follows_its_block() {
    let body = "%1 = alloca ptr
        call void @llvm.dbg.declare(metadata ptr %1, metadata !10, metadata !DIExpression()), !dbg !9
        store ptr blockaddress(@f, %3), ptr %1
        %2 = load ptr, ptr %1
        indirectbr ptr %2, [label %3, label %4]
        3:
        call void (...) @use(ptr blockaddress(@f, %4))
        br label %4
        4:";
    let folder = folder_with(body);
    folder.write("in.ll", folder.read("in.ll") + "@table = global [1 x ptr] [ptr blockaddress(@f, %4)]\n");
    folder.run("salvage in.ll -o out.ll").exits(0);
    let output = folder.read("out.ll");
    for expected in [
        "indirectbr ptr blockaddress(@f, %1), [label %1, label %2]",
        "metadata ptr blockaddress(@f, %1)",
        "@use(ptr blockaddress(@f, %2))",
        "[ptr blockaddress(@f, %2)]",
    ] {
        assert!(output.contains(expected), "{expected} is not in {output}");
    }
}

#[test]
fn a_debug_intrinsic_keeps_its_address_space() {
    let call = |rest| format!("call addrspace(1) void @llvm.dbg.value(metadata i64 {rest}), !dbg !9");
    let folder = folder_with(&format!("%v = add i64 %a, 4\n{}", call("%v, metadata !10, metadata !DIExpression()")));
    assert_eq!(folder.json("salvage in.ll -o out.ll")["salvaged"], 1);
    let expected = call("%a, metadata !10, metadata !DIExpression(DW_OP_plus_uconst, 4, DW_OP_stack_value)");
    assert!(folder.read("out.ll").contains(&expected));
}

#[test]
fn a_slot_of_bytes_is_promoted_if_its_accesses_agree_and_fill_it() {
    let promoted = |accesses: &str| {
        let body = format!("%x = alloca [8 x i8]\n#dbg_declare(ptr %x, !10, !DIExpression(), !9)\n{accesses}");
        folder_with(&body).json("salvage in.ll")["promoted_allocas"].clone()
    };
    assert_eq!(promoted("store i64 %a, ptr %x\n%v = load i64, ptr %x"), 1);
    assert_eq!(promoted("store i64 %a, ptr %x\n%v = load double, ptr %x"), 0);
    assert_eq!(promoted("store i32 %n, ptr %x"), 0);
}

#[test]
fn untouched_text_stays_as_it_was() {
    let body = "  %1 = mul   i64 %a,  3 ; dead\n  %2 = frobnicate  fast i64 %a, %b   ; unknown\n  \
        #dbg_value(i64 %1, !10, !DIExpression(), !9)\n  call void (...) @use(i64 %2), !dbg !9";
    let folder = folder_with(body);
    folder.run("salvage in.ll -o out.ll").exits(0);
    let expected = folder.read("in.ll").replace("  %1 = mul   i64 %a,  3 ; dead\n", "");
    let expected = expected
        .replace("%1, !10, !DIExpression()", "%a, !10, !DIExpression(DW_OP_constu, 3, DW_OP_mul, DW_OP_stack_value)");
    assert_eq!(folder.read("out.ll"), expected);
}

#[test]
fn llvm_14s_dialect_is_renumbered_and_gets_no_comparisons() {
    let body = "%1 = add i64 %a, 1
        call void @llvm.dbg.value(metadata i64 %1, metadata !10, metadata !DIExpression()), !dbg !9
        %2 = icmp eq i64 %a, 1
        call void @llvm.dbg.value(metadata i1 %2, metadata !11, metadata !DIExpression()), !dbg !9
        br i1 undef, label %3, label %5
        3:
        %4 = call void (i8)* (...) @use()
        ret void (i8)* %4
        5:";
    let folder = folder_with(body);
    folder.run("salvage in.ll -o out.ll").exits(0);
    let output = folder.read("out.ll");
    for expected in
        ["!DIExpression(DW_OP_plus_uconst, 1,", "metadata i1 poison", "label %1, label %3", "ret void (i8)* %2"]
    {
        assert!(output.contains(expected), "{expected} is not in {output}");
    }
}

#[test]
fn an_unknown_instruction_keeps_its_operands_alive() {
    let folder = folder_with("%sum = add i64 %a, 1\n%other = add i64 %a, 2\nfrobnicate [ i64 %sum ], %other");
    assert_eq!(folder.json("salvage in.ll")["deleted_instructions"], 0);
}

#[test]
fn allocas_become_values_with_phis_at_joins() {
    let folder = folder_with(
        "entry:
           %x = alloca i64
           #dbg_declare(ptr %x, !10, !DIExpression(), !9)
           store i64 %a, ptr %x
           br i1 undef, label %then, label %join
         then:
           store i64 7, ptr %x
           br label %join
         join:
           %seen = load i64, ptr %x
           call void (...) @use(i64 %seen)",
    );
    folder.run("salvage in.ll -o out.ll").exits(0);
    let output = folder.read("out.ll");
    let expected = ["%a", "7", "%promoted.0"].map(|value| format!("#dbg_value(i64 {value}, !10, !DIExpression(), !9)"));
    assert_eq!(records(&output), expected);
    assert!(output.contains("%promoted.0 = phi i64 [ %a, %entry ], [ 7, %then ]"), "{output}");
    assert!(output.contains("@use(i64 %promoted.0)") && !output.contains("alloca"), "{output}");
}

#[test]
fn a_coroutines_declares_are_followed_to_its_frame() {
    let body = "%slot = alloca ptr
        store ptr %frame, ptr %slot
        %reloaded = load ptr, ptr %slot
        %field = getelementptr i8, ptr %reloaded, i64 16
        %object = load ptr, ptr %field
        %member = getelementptr i8, ptr %object, i64 4
        #dbg_declare(ptr %member, !11, !DIExpression(), !9)
        #dbg_declare(ptr %object, !10, !DIExpression(), !9)
        %element = getelementptr i8, ptr %field, i64 %i
        #dbg_declare(ptr %element, !12, !DIExpression(), !9)
        call void (...) @use(ptr %member, ptr %element)";
    let folder = Folder::new();
    folder.write("in.ll", module("@f.resume(ptr %frame, i64 %i)", body));
    folder.run("salvage in.ll -o out.ll").exits(0);
    let expected = [
        "#dbg_declare(ptr %frame, !11, !DIExpression(DW_OP_plus_uconst, 16, DW_OP_deref, DW_OP_plus_uconst, 4), !9)",
        "#dbg_declare(ptr %frame, !10, !DIExpression(DW_OP_plus_uconst, 16), !9)",
        "#dbg_declare(ptr %element, !12, !DIExpression(), !9)",
    ];
    assert_eq!(records(&folder.read("out.ll")), expected);
}

#[test]
fn several_inputs_are_summed_and_written_to_a_folder() {
    let folder = folder_with("%v = add i64 %a, 1\n#dbg_value(i64 %v, !10, !DIExpression(), !9)");
    folder.sh("cp in.ll other.ll && mkdir out");
    assert_eq!(folder.json("salvage in.ll other.ll -o out")["salvaged"], 2);
    assert!(folder.read("out/other.ll").contains("DW_OP_plus_uconst, 1"));
    folder.json("salvage in.ll other.ll -o new/");
    assert_eq!(folder.read("new/other.ll"), folder.read("out/other.ll"));
    folder.run("salvage in.ll other.ll -o one.ll").refused(&["one.ll", "llvm-link"]);
    folder.run("salvage in.ll -o in.ll").refused(&["also an input"]);
}

#[test]
fn the_list_names_presets_rules_and_settings() {
    let list = Folder::new().run("salvage --list").exits(0).stdout;
    for name in ["add-or", "binops", "exact", "variable-gep", "max-operands"] {
        assert!(list.contains(name), "{name} is not in {list}");
    }
}

#[test]
fn llvm_22_has_only_the_rules_that_llvm_has() {
    let list = Folder::new().json("salvage --list");
    let rules = list["rows"].as_array().unwrap().iter().filter(|row| row["kind"] == "rule");
    let own = rules.filter(|row| row["detail"].as_str().unwrap().contains("llvm-22"));
    assert_eq!(
        own.map(|row| row["name"].as_str().unwrap()).collect::<Vec<_>>().join(" "),
        "add sub mul sdiv srem and or xor shl lshr ashr noop-cast trunc zext sext gep variable-gep icmp list coroutine"
    );
}
