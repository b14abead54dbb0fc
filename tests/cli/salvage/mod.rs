//! `dbgstats salvage`

mod against_llvm;
mod bad_input;
mod checker;
mod conversions;
mod generator;
mod rules;

use crate::support::Folder;

/// A module around one function body. `!10`, `!11` and `!12` are a long `x`, an int `y` and a
/// 16-byte `z`, and `!9` is a location.
pub fn module(signature: &str, body: &str) -> String {
    format!(
        r#"target datalayout = "e-m:e-i64:64-i128:128-n8:16:32:64-S128"
target triple = "x86_64-unknown-linux-gnu"
define void {signature} !dbg !4 {{
{body}
  ret void, !dbg !9
}}
declare void @use(...)
!llvm.dbg.cu = !{{!1}}
!llvm.module.flags = !{{!3}}
!0 = !DIFile(filename: "test.c", directory: "/")
!1 = distinct !DICompileUnit(language: DW_LANG_C11, file: !0, emissionKind: FullDebug)
!2 = !DISubroutineType(types: !{{null}})
!3 = !{{i32 2, !"Debug Info Version", i32 3}}
!4 = distinct !DISubprogram(name: "f", file: !0, line: 1, type: !2, unit: !1, spFlags: DISPFlagDefinition)
!5 = !DIBasicType(name: "long", size: 64, encoding: DW_ATE_signed)
!6 = !DIBasicType(name: "int", size: 32, encoding: DW_ATE_signed)
!7 = !DIBasicType(name: "wide", size: 128, encoding: DW_ATE_signed)
!9 = !DILocation(line: 2, scope: !4)
!10 = !DILocalVariable(name: "x", scope: !4, file: !0, line: 2, type: !5)
!11 = !DILocalVariable(name: "y", scope: !4, file: !0, line: 3, type: !6)
!12 = !DILocalVariable(name: "z", scope: !4, file: !0, line: 4, type: !7)
"#
    )
}

/// A folder whose `in.ll` has this body.
pub fn folder_with(body: &str) -> Folder {
    let folder = Folder::new();
    folder.write("in.ll", module("@f(i64 %a, i64 %b, i32 %n, ptr %p)", body));
    folder
}

/// The debug records of a module, in order.
fn records(text: &str) -> Vec<&str> {
    text.lines().map(str::trim).filter(|line| line.starts_with("#dbg_")).collect()
}
