//! Files and policies that are wrong, or merely untidy.

use super::folder_with;
use crate::support::Folder;

#[test]
fn malformed_ir_names_the_place_and_what_was_expected() {
    for (body, message) in [
        ("  %v = add i64 %a 4", "in.ll:4:19: expected `,`, found `4`"),
        ("  %v = add i64 %a,", "in.ll:4:19: expected a value, found the end of the line"),
        ("  %v = add i64 %nowhere, 1", "in.ll:4:16: expected a value that this function defines"),
        ("  %a = add i64 1, 1", "in.ll:4:3: expected a name that is not yet taken"),
        ("  %v = icmp less i64 %a, 1", "in.ll:4:13: expected a predicate"),
        ("  br label %nowhere", "in.ll:4:12: expected a label that this function defines"),
        ("  #dbg_value(i64 %a, !99, !DIExpression(), !9)", "in.ll:4:22: expected metadata that this file defines"),
        ("  #dbg_value(i64 %a, !10, !DIExpression(DW_OP_constu), !9)", "in.ll:4:41: expected a DWARF operation"),
        (
            "  #dbg_value(i64 %a, !10, !DIExpression(DW_OP_LLVM_arg, 1), !9)",
            "in.ll:4:27: expected an expression over 1",
        ),
        ("  %v = br label %next\nnext:", "in.ll:4:3: expected no name, since this `br` has no result"),
        ("  %v = ret void\nnext:", "in.ll:4:3: expected no name, since this `ret` has no result"),
        ("  %v = store i64 %a, ptr %p", "in.ll:4:3: expected no name, since this `store` has no result"),
        ("  %v = call void (...) @use(i8* null)", "in.ll:4:3: expected no name, since this `call` has no result"),
        (&format!("  %v = alloca {}", "[1 x ".repeat(100_000)), "levels of nesting"),
    ] {
        folder_with(body).run("salvage in.ll -o out.ll").refused(&[message]);
    }
}

#[test]
fn every_truncation_of_a_function_is_refused() {
    let folder = folder_with("  %v = add i64 %a, 4\n  #dbg_value(i64 %v, !10, !DIExpression(), !9)");
    // With the metadata first, only the function's own text can be at fault.
    let whole = folder.read("in.ll");
    let (function, rest) = whole.split_at(whole.find("declare").unwrap());
    let text = format!("{rest}{}", function.trim_end());
    let start = text.find("define").unwrap();
    for end in [start, text.len()] {
        folder.write("cut.ll", &text[..end]);
        folder.run("salvage cut.ll").exits(0);
    }
    for end in start + 1..text.len() {
        folder.write("cut.ll", &text[..end]);
        folder.run("salvage cut.ll").refused(&["cut.ll:", "expected"]);
    }
}

#[test]
fn a_file_of_4_gib_is_refused_unread() {
    let folder = Folder::new();
    std::fs::File::create(folder.path("huge.ll")).unwrap().set_len(1 << 32).unwrap();
    folder.run("salvage huge.ll").refused(&["huge.ll", "4 GiB"]);
}

#[test]
fn other_kinds_of_file_get_the_command_that_makes_the_right_one() {
    let folder = Folder::new();
    folder.write("a.bc", b"BC\xc0\xde\x35\x14");
    folder.run("salvage a.bc").refused(&["a.bc", "llvm-dis"]);
    folder.write("bare.ll", "define void @f() {\n  ret void\n}\n");
    folder.run("salvage bare.ll").refused(&["bare.ll", "no debug info", "clang -g"]);
    folder.write("a.o", b"\x7fELF\x02\x01\x01\0");
    folder.run("salvage a.o").refused(&["a.o", "-emit-llvm"]);
    folder.run("salvage missing.ll").refused(&["missing.ll"]);
}

#[test]
fn line_ends_and_a_byte_order_mark_change_nothing() {
    let folder = folder_with("  %v = add i64 %a, 4 ; dead\n  #dbg_value(i64 %v, !10, !DIExpression(), !9)");
    for line_end in ["\r\n", "\r"] {
        folder.write("other.ll", format!("\u{feff}{}", folder.read("in.ll").replace('\n', line_end)));
        assert_eq!(folder.json("salvage other.ll -o b.ll"), folder.json("salvage in.ll -o a.ll"));
        assert_eq!(folder.read("a.ll"), folder.read("b.ll"));
    }
}

#[test]
fn a_bad_policy_names_the_choices() {
    let folder = folder_with("");
    folder.run("salvage in.ll --policy llvm-23").refused(&["llvm-23", "llvm-22"]);
    folder.run("salvage in.ll --policy none,+xro").refused(&["xro", "xor"]);
    folder.run("salvage in.ll --policy none,xor").refused(&["+RULE"]);
    folder.run("salvage in.ll --policy none,max-operands=many").refused(&["max-operands", "many"]);
}
