//! The checkers judge the conversions that llc writes, which depend on the module's DWARF version.

use super::module;
use crate::support::Folder;

/// A variable's name and type, its operand, and its expression, in which `u1` and `s8` are conversions.
const RECORDS: [(&str, &str, &str, &str); 10] = [
    ("constant", "!20", "i1 true", "u1 u8"),
    ("constant_sext", "!21", "i1 true", "s1 s32"),
    ("constant_zext", "!5", "i32 -2", "u32 u64"),
    ("listed_true", "!20", "!DIArgList(i1 false, i1 true)", "DW_OP_LLVM_arg 0 DW_OP_LLVM_arg 1 DW_OP_xor"),
    ("inverted", "!22", "i1 %f", "DW_OP_not u1 u8"),
    ("bit_sext", "!21", "i1 %f", "s1 s32"),
    ("low_bit", "!6", "i32 %n", "u32 u1 u1 u32"),
    ("low_byte_sext", "!21", "i32 %n", "u32 u8 s8 s32"),
    ("truncated", "!20", "i32 %n", "u32 u1"),
    ("int_sext", "!5", "i32 %n", "s32 s64"),
];
/// Their values when `%f` is true and `%n` is 259.
const VALUES: [i64; 10] = [1, -1, 4_294_967_294, 1, 0, -1, 1, 3, 1, 259];

/// For each version, those that gdb shows wrong.
const WRONG: [(Option<u32>, &[&str]); 3] = [
    (None, &["low_byte_sext", "truncated"]),
    (Some(4), &["low_byte_sext", "truncated"]),
    (Some(5), &["inverted", "bit_sext", "low_bit", "truncated"]),
];

fn program(version: Option<u32>) -> Folder {
    let (mut body, mut rest) = (String::new(), String::new());
    for ((name, ty, operand, expression), id) in RECORDS.into_iter().zip(100..) {
        let ops = expression.split(' ').map(|op| match op.split_at(1) {
            ("u", bits) => format!("DW_OP_LLVM_convert, {bits}, DW_ATE_unsigned, "),
            ("s", bits) => format!("DW_OP_LLVM_convert, {bits}, DW_ATE_signed, "),
            _ => format!("{op}, "),
        });
        body +=
            &format!("#dbg_value({operand}, !{id}, !DIExpression({}DW_OP_stack_value), !9)\n", String::from_iter(ops));
        rest += &format!("!{id} = !DILocalVariable(name: \"{name}\", scope: !4, file: !0, line: 2, type: {ty})\n");
    }
    body +=
        "call void (...) @use(i1 zeroext %f, i32 %n), !dbg !9\ncall void (...) @use(i1 zeroext %f, i32 %n), !dbg !9";
    rest += "!20 = !DIBasicType(name: \"byte\", size: 8, encoding: DW_ATE_unsigned)\n";
    // LLVM guesses no extension for a variable whose type is a typedef, so the checker can trust those that it has.
    rest += "!21 = !DIDerivedType(tag: DW_TAG_typedef, name: \"int32_t\", baseType: !6)\n";
    rest += "!22 = !DIDerivedType(tag: DW_TAG_typedef, name: \"uint8_t\", baseType: !20)\n";
    let mut text = module("@f(i1 zeroext %f, i32 %n)", &body) + &rest;
    if let Some(version) = version {
        text = text.replace("!{!3}", &format!("!{{!3, !8}}\n!8 = !{{i32 7, !\"Dwarf Version\", i32 {version}}}"));
    }
    let folder = Folder::new();
    folder.write("in.ll", text);
    folder
}

#[test]
fn conversions_are_judged_by_dwarf_version() {
    for (version, expected) in WRONG {
        let folder = program(version);
        for command in ["salvage in.ll", "simulate in.ll"] {
            let report = folder.run(&format!("{command} --check --format json")).exits(1).json();
            let found = report["check"]["counterexamples"].as_array().unwrap();
            let is_wrong = |name: &&str| found.iter().any(|wrong| wrong["variable"] == *name);
            let wrong: Vec<_> = RECORDS.iter().map(|record| record.0).filter(is_wrong).collect();
            assert_eq!(wrong, expected, "{command}, DWARF {version:?}");
        }
        folder.run("salvage in.ll --policy exact --check").exits(0);
        folder.run("simulate in.ll --before exact --after exact --check").exits(0);
    }
}

#[test]
#[ignore = "needs clang-22, llc and gdb"]
fn gdb_shows_the_same_conversions_wrong() {
    for (version, expected) in WRONG {
        let folder = program(version);
        folder.write("main.c", "void f(_Bool, int); void use() {} int main(void) { f(1, 259); }");
        let prints: String = RECORDS.iter().map(|record| format!("-ex 'print/d {}' ", record.0)).collect();
        let session = folder.sh(&format!(
            "llc -O2 -relocation-model=pic -filetype=obj in.ll && clang -w main.c in.o -o main
             gdb -nx -batch -readnow -ex 'break use' -ex run -ex up {prints} ./main"
        ));
        let shown = session.lines().filter(|line| line.starts_with('$')).map(|line| line.split(" = ").nth(1).unwrap());
        let shown: Vec<i64> = shown.map(|value| value.parse().expect(&session)).collect();
        assert_eq!(shown.len(), RECORDS.len(), "{session}");
        let wrong: Vec<_> = (0..RECORDS.len()).filter(|&n| shown[n] != VALUES[n]).map(|n| RECORDS[n].0).collect();
        assert_eq!(wrong, expected, "DWARF {version:?}: {session}");
    }
}
