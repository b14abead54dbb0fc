//! Location expressions that no compiler writes, with what gdb 13 prints for each as the oracle.

#![cfg(all(target_os = "linux", target_arch = "x86_64"))]

use gimli::constants::*;

use crate::support::Folder;

/// The offsets in the unit of the two base types.
const BOOL: u8 = 32;
const UNSIGNED_CHAR: u8 = 35;

/// What `explain` says of a one-byte variable that has this location.
fn explained(expression: &[u8]) -> String {
    let bytes: Vec<String> = expression.iter().map(u8::to_string).collect();
    let (length, bytes) = (expression.len(), bytes.join(", "));
    let source = format!(
        r#".globl main
        main: .cfi_startproc
          .file 1 "a.c"
          .loc 1 1
          xor %eax, %eax
          ret
        .Lend: .cfi_endproc
        .section .debug_abbrev
          .byte 1, 0x11, 1, 0x10, 0x17, 0x11, 1, 0x12, 1, 0, 0  # unit: stmt_list, low_pc, high_pc
          .byte 2, 0x24, 0, 0x0b, 0x0b, 0x3e, 0x0b, 0, 0        # base type: byte_size, encoding
          .byte 3, 0x2e, 1, 3, 8, 0x11, 1, 0x12, 1, 0, 0        # subprogram: name, low_pc, high_pc
          .byte 4, 0x34, 0, 3, 8, 0x49, 0x11, 2, 0x18, 0, 0, 0  # variable: name, type, location
        .section .debug_info
          .long .Lunit_end - . - 4; .short 4; .long 0; .byte 8
          .byte 1; .long 0; .quad main, .Lend
          .byte 2, 1, 2
          .byte 2, 1, 8
          .byte 3; .asciz "main"; .quad main, .Lend
          .byte 4; .asciz "v"; .byte {UNSIGNED_CHAR}, {length}, {bytes}
          .byte 0, 0
        .Lunit_end:
        "#
    );
    let folder = Folder::new();
    folder.write("a.s", source);
    folder.sh("cc -no-pie a.s -o program");
    folder.run("explain program a.c:1 --details").exits(0).stdout.split_whitespace().collect::<Vec<_>>().join(" ")
}

#[test]
fn a_boolean_does_not_mix_with_an_integer_of_its_size() {
    let sum = |left, right| {
        let (one, convert) = (DW_OP_lit1.0, DW_OP_convert.0);
        explained(&[one, convert, left, one, convert, right, DW_OP_plus.0, DW_OP_stack_value.0])
    };
    // "Incompatible types on DWARF stack"
    assert!(sum(BOOL, UNSIGNED_CHAR).contains("operands of different types"));
    assert!(sum(UNSIGNED_CHAR, UNSIGNED_CHAR).contains("v available"));
}

#[test]
fn nothing_but_a_piece_may_follow_the_mark_of_an_uninitialised_value() {
    // "DW_OP_GNU_uninit must always be the very last op."
    let text = explained(&[DW_OP_reg5.0, DW_OP_GNU_uninit.0, DW_OP_lit1.0, DW_OP_stack_value.0]);
    assert!(text.contains("goes on after DW_OP_GNU_uninit"), "{text}");
}

#[test]
fn a_fault_after_an_unconditional_jump_is_found() {
    // "Asked for position 0 of stack, stack only has 0 elements on it."
    let text = explained(&[DW_OP_skip.0, 0, 0, DW_OP_plus.0]);
    assert!(text.contains("too few operands"), "{text}");
}

#[test]
fn a_typed_operation_needs_a_type_at_its_offset() {
    // "Could not find type for DW_OP_const_type". The first offset is the function's, and the second is past the unit.
    for offset in [UNSIGNED_CHAR + 3, 127] {
        let text = explained(&[DW_OP_lit1.0, DW_OP_convert.0, offset, DW_OP_stack_value.0]);
        assert!(text.contains("names a base type where there is none"), "{text}");
    }
}

#[test]
fn an_implicit_pointer_needs_an_entry_as_its_target() {
    for offset in [0, 200] {
        let text = explained(&[DW_OP_GNU_implicit_pointer.0, offset, 0, 0, 0, 0]);
        assert!(text.contains("its target is no debug entry"), "{text}");
    }
}

#[test]
fn adding_a_constant_leaves_the_generic_type() {
    let typed_one = [DW_OP_lit1.0, DW_OP_convert.0, UNSIGNED_CHAR];
    let sum = |right: &[u8]| {
        explained(&[&typed_one[..], &[DW_OP_plus_uconst.0, 1], right, &[DW_OP_plus.0, DW_OP_stack_value.0]].concat())
    };
    assert!(sum(&[DW_OP_lit1.0]).contains("v available"));
    assert!(sum(&typed_one).contains("operands of different types"));
}
