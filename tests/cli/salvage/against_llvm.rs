//! Real LLVM as the oracle.

use std::cell::Cell;

use super::{folder_with, generator, module, records};
use crate::support::random::for_each;
use crate::support::{Folder, sources};

/// Checks that we leave `in.ll` as `opt -passes=dce` does, and returns our count of salvages. Both
/// results are printed by opt, which also verifies ours.
fn same_as_dce(folder: &Folder) -> u64 {
    let report = folder.json("salvage in.ll -o out.ll");
    folder.sh("opt -S -disable-verify -passes=dce < in.ll > theirs.ll && opt -S -passes=verify < out.ll > ours.ll");
    let (ours, theirs) = (folder.read("ours.ll"), folder.read("theirs.ll"));
    assert_eq!(ours.lines().count(), theirs.lines().count());
    // Comments list predecessors in no fixed order.
    let code = |line| str::split(line, "; preds").next().unwrap();
    for (ours, theirs) in ours.lines().map(code).zip(theirs.lines().map(code)) {
        if theirs.contains("#dbg_declare(double") {
            // opt salvages a declare through a bitcast from `double`, which its own verifier rejects.
            assert!(ours.contains("#dbg_declare(") && ours.contains(" poison, "), "{ours} is not killed");
        } else {
            assert_eq!(ours, theirs);
        }
    }
    report["salvaged"].as_u64().unwrap()
}

/// How many live records compute their value, as a salvaged one does.
fn computed_records(module: &str) -> usize {
    records(module).iter().filter(|record| record.contains("DW_OP_stack_value") && !record.contains("poison")).count()
}

#[test]
#[ignore = "needs opt and llc"]
fn generated_modules_match_opt() {
    let (folder, salvaged) = (Folder::new(), Cell::new(0));
    for_each(16, generator::modules(100), |module| {
        folder.write("in.ll", module);
        salvaged.set(salvaged.get() + same_as_dce(&folder));
        folder.run("salvage in.ll --policy exact -o exact.ll").exits(0);
        folder.sh("llc -O2 -filetype=obj exact.ll && llvm-dwarfdump --verify --quiet exact.o");
    });
    assert!(salvaged.get() > 4000);
}

#[test]
#[ignore = "needs opt"]
fn a_comparison_that_instcombine_inverts_owes_nothing_to_the_xor_rule() {
    let folder = folder_with(
        "%differs = icmp ne i64 %a, 2
         %flag = zext i1 %differs to i32
         #dbg_value(i32 %flag, !11, !DIExpression(), !9)
         %complement = xor i64 %b, -1
         #dbg_value(i64 %complement, !10, !DIExpression(), !9)
         %chosen = select i1 %differs, i64 %a, i64 7
         call void (...) @use(i64 %chosen), !dbg !9",
    );
    let optimised = folder.sh("opt -S -passes=instcombine in.ll | tee optimised.ll");
    let [inverted, salvaged] = records(&optimised)[..] else { panic!("{optimised}") };
    assert!(inverted.contains("DW_OP_not") && salvaged.contains("DW_OP_xor"), "{optimised}");

    folder.run("salvage optimised.ll --policy llvm-22,-xor -o out.ll").exits(0);
    assert_eq!(records(&folder.read("out.ll")), [inverted, &salvaged.replace("%b", "poison")]);
}

#[test]
#[ignore = "needs opt"]
fn a_rust_crate_matches_opt() {
    let folder = Folder::new();
    let rustc = "rustc --edition 2021 --crate-type lib -g --emit llvm-ir $corpora/ir/words.rs";
    folder.sh(&format!("{rustc} -o raw.ll && opt -S -passes=sroa raw.ll -o in.ll"));
    assert!(same_as_dce(&folder) > 10);
    let promoted = folder.json("salvage raw.ll --policy exact --check -o promoted.ll")["promoted_allocas"].clone();
    // sroa also splits aggregates, so it is the upper bound. Most of rustc's slots hold one scalar.
    let [raw, ours, sroa] =
        ["raw.ll", "promoted.ll", "in.ll"].map(|name| folder.read(name).matches(" = alloca ").count());
    assert_eq!(promoted, raw - ours);
    assert!(sroa <= ours && raw - ours > (raw - sroa) / 3, "{raw} allocas, of which we leave {ours} and sroa {sroa}");
    folder.sh(&format!("opt -disable-output promoted.ll && {rustc} -O -o in.ll"));
    same_as_dce(&folder);
}

#[test]
#[ignore = "needs clang-22, opt and Lua's sources"]
fn optimised_c_and_cpp_match_opt() {
    let folder = Folder::new();
    let lua = sources("lua");
    for source in [&format!("{}/lvm.c", lua.display()), "-std=c++20 $corpora/ir/coroutines.cpp"] {
        folder.sh(&format!("clang -g -O2 -S -emit-llvm {source} -o optimised.ll && cp optimised.ll in.ll"));
        same_as_dce(&folder);
        // Optimised code has next to no dead instructions. Without its stores, it has many.
        folder.sh("grep -v '^  store ' optimised.ll > in.ll");
        let salvaged = same_as_dce(&folder);
        let by_opt = computed_records(&folder.read("theirs.ll")) - computed_records(&folder.read("in.ll"));
        assert!(by_opt > 0 && salvaged >= by_opt as u64, "{source}: opt salvages {by_opt} records, and we {salvaged}");
    }
}

#[test]
#[ignore = "needs opt"]
fn intrinsics_declared_without_attributes_match_opt() {
    let calls = [
        "i64 @llvm.smax.i64(i64 %a, i64 %b)",
        "i64 @llvm.ctlz.i64(i64 %a, i1 false)",
        "i64 @llvm.fshl.i64(i64 %a, i64 %b, i64 %b)",
        "i64 @llvm.uadd.sat.i64(i64 %a, i64 %b)",
        "{ i64, i1 } @llvm.smul.with.overflow.i64(i64 %a, i64 %b)",
        "i64 @llvm.expect.i64(i64 %a, i64 1)",
        "double @llvm.sqrt.f64(double 2.0)",
        "double @llvm.pow.f64(double 2.0, double 3.0)",
        "i64 @llvm.fptosi.sat.i64.f64(double 2.0)",
        "i1 @llvm.is.constant.i64(i64 %a)",
        "i64 @llvm.vector.reduce.add.v2i64(<2 x i64> zeroinitializer)",
        "i64 @llvm.readcyclecounter()",
    ];
    let body: Vec<_> = calls.iter().zip(0..).map(|(call, n)| format!("%v{n} = call {call}")).collect();
    let folder = folder_with(&body.join("\n"));
    assert_eq!(folder.json("salvage in.ll")["deleted_instructions"], calls.len() - 1);
    // opt declares the intrinsics that were called, so only the calls can be compared.
    folder.run("salvage in.ll -o out.ll").exits(0);
    let left = |text: String| text.lines().filter(|line| line.contains(" = call ")).count();
    assert_eq!([left(folder.read("out.ll")), left(folder.sh("opt -S -passes=dce in.ll"))], [1, 1]);
}

#[test]
#[ignore = "needs opt"]
fn byte_slots_are_promoted_as_by_sroa() {
    let body = "%x = alloca [8 x i8]
        %v = mul i64 %a, 3
        store i64 %v, ptr %x
        #dbg_declare(ptr %x, !10, !DIExpression(), !9)";
    let folder = Folder::new();
    folder.write("in.ll", module("@f(i64 %a)", body));
    assert_eq!(folder.json("salvage in.ll -o out.ll")["promoted_allocas"], 1);
    let [ours, theirs] = ["verify out.ll", "sroa,dce in.ll"].map(|run| folder.sh(&format!("opt -S -passes={run}")));
    // sroa gives the record a location of its own.
    let heads = |text| records(text).iter().map(|record| record.rsplit_once(", !").unwrap().0).collect::<Vec<_>>();
    assert_eq!(heads(&ours).len(), 1);
    assert_eq!(heads(&ours), heads(&theirs));
}

/// Promotion rewrites real code, so the result has to run as well as verify.
#[test]
#[ignore = "needs clang 14, 19 and 22, and Lua's sources"]
fn each_clang_reads_back_what_we_make_of_its_ir() {
    let (folder, lua) = (Folder::new(), sources("lua"));
    for (version, level) in [(14, 0), (14, 2), (19, 0), (22, 0)] {
        let clang = format!("clang++-{version} -w -g");
        folder.sh(&format!(
            "{clang} -O{level} -S -emit-llvm -std=c++20 $corpora/ir/coroutines.cpp -o cpp.ll
             {clang} -O{level} -S -emit-llvm -x c {}/lvm.c -o lvm.ll
             mkdir -p out",
            lua.display()
        ));
        let report = folder.json("salvage cpp.ll lvm.ll --policy exact -o out");
        assert_eq!(report["promoted_allocas"].as_u64().unwrap() > 1000, level == 0);
        let opt = if version == 14 { "opt-14" } else { "opt" };
        // Invalid debug info is only a warning.
        let printed = folder.sh(&format!(
            "clang++-{version} -Werror -c out/lvm.ll && clang++-{version} -Werror out/cpp.ll -o program && ./program
             {opt} -disable-output out/lvm.ll 2>&1 && {opt} -disable-output out/cpp.ll 2>&1"
        ));
        assert_eq!(printed, "1156 3 18446744073709551613\n");
    }
}

#[test]
#[ignore = "needs opt"]
fn rarer_instructions_match_opt() {
    let dead = [
        ("<vscale x 2 x i64>", "bitcast <vscale x 4 x i32> %s to <vscale x 2 x i64>"),
        ("ptr", "getelementptr <vscale x 4 x i32>, ptr %p, i64 1"),
        ("ptr", "getelementptr <vscale x 4 x i32>, ptr %p, i64 0, i64 1"),
        ("ptr", "getelementptr <4 x i24>, ptr %p, i64 1, i64 2"),
        ("ptr", "call ptr @malloc(i64 %a)"),
        ("ptr", "call ptr @_Znwm(i64 %a) builtin"),
        ("i64", "load atomic i64, ptr %p unordered, align 8"),
        ("i64", "load atomic i64, ptr %p acquire, align 8"),
        ("i64", "call i64 @pure(i64 %a) [ \"unknown\"(i64 %a) ]"),
        ("i64", "call i64 @pure(i64 %a) [ \"deopt\"(i64 %a) ]"),
        ("i64", "add i64 %a, u0x10"),
        ("i64", "xor i64 %a, s0xF0"),
        ("i64", "add /* on */ i64 %a, 3 /* two\nlines */"),
    ];
    let body = dead.iter().zip(0..).map(|((ty, instruction), n)| {
        format!("%v{n} = {instruction}\n#dbg_value({ty} %v{n}, !10, !DIExpression(), !9)\n")
    });
    let declarations = r#"declare ptr @malloc(i64) nounwind willreturn allockind("alloc,uninitialized") "alloc-family"="malloc"
        declare ptr @_Znwm(i64) nobuiltin
        declare i64 @pure(i64) nounwind willreturn memory(none)
    "#;
    let folder = Folder::new();
    folder.write("in.ll", module("@f(i64 %a, ptr %p, <vscale x 4 x i32> %s)", &String::from_iter(body)) + declarations);
    assert!(same_as_dce(&folder) >= 5);
}

#[test]
#[ignore = "needs clang-14 and llvm-as-14"]
fn a_number_can_name_both_a_type_and_a_value() {
    let folder = Folder::new();
    folder.write(
        "a.m",
        "@class A, B, C, D, E, F, G;
         A *a; B *b; C *c; D *d; E *e; F *f; G *g;
         double mix(double x, double y) { double s = x + y; double t = x * y; return s / t; }",
    );
    folder.sh("clang-14 -O2 -g -S -emit-llvm a.m && grep -q '^%4 = type' a.ll");
    assert_eq!(folder.json("salvage a.ll -o out.ll")["deleted_instructions"], 0);
    folder.sh("llvm-as-14 out.ll");
}
