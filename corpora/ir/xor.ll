; `flipped` is never used, so the xor is deleted. `add-or` loses the variable, and `binops` keeps it.
;
;   long f(long a) {
;     long flipped = a ^ 255;
;     return a + 1;
;   }
target triple = "x86_64-unknown-linux-gnu"

define i64 @f(i64 %a) !dbg !4 {
  %flipped = xor i64 %a, 255, !dbg !22
    #dbg_value(i64 %flipped, !10, !DIExpression(), !22)
  %sum = add i64 %a, 1, !dbg !23
  ret i64 %sum, !dbg !23
}

!llvm.dbg.cu = !{!1}
!llvm.module.flags = !{!2, !3}
!0 = !DIFile(filename: "xor.c", directory: "/examples")
!1 = distinct !DICompileUnit(language: DW_LANG_C11, file: !0, isOptimized: true, emissionKind: FullDebug)
!2 = !{i32 2, !"Debug Info Version", i32 3}
!3 = !{i32 7, !"Dwarf Version", i32 5}
!4 = distinct !DISubprogram(name: "f", file: !0, line: 1, type: !5, unit: !1, spFlags: DISPFlagDefinition)
!5 = !DISubroutineType(types: !{null})
!6 = !DIBasicType(name: "long", size: 64, encoding: DW_ATE_signed)
!10 = !DILocalVariable(name: "flipped", scope: !4, file: !0, line: 2, type: !6)
!22 = !DILocation(line: 2, scope: !4)
!23 = !DILocation(line: 3, scope: !4)
