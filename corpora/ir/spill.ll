; No vector register survives a call, so `square` is spilled before the first and reloaded for the second.
; `count` is dead from the start: after the first call only its entry value can describe it.
;
;   void f(double side, long count) {
;     double square = side * side;
;     pause();
;     show(square);
;     pause();
;   }
target triple = "x86_64-unknown-linux-gnu"

define void @f(double %side, i64 %count) !dbg !4 {
    #dbg_value(i64 %count, !11, !DIExpression(), !22)
  %square = fmul double %side, %side, !dbg !22
    #dbg_value(double %square, !10, !DIExpression(), !22)
  call void @pause(), !dbg !23
  call void @show(double %square), !dbg !24
  call void @pause(), !dbg !25
  ret void, !dbg !26
}

declare void @pause()
declare void @show(double)

!llvm.dbg.cu = !{!1}
!llvm.module.flags = !{!2, !3}
!0 = !DIFile(filename: "spill.c", directory: "/examples")
!1 = distinct !DICompileUnit(language: DW_LANG_C11, file: !0, isOptimized: true, emissionKind: FullDebug)
!2 = !{i32 2, !"Debug Info Version", i32 3}
!3 = !{i32 7, !"Dwarf Version", i32 5}
!4 = distinct !DISubprogram(name: "f", file: !0, line: 1, type: !5, unit: !1, spFlags: DISPFlagDefinition)
!5 = !DISubroutineType(types: !{null})
!6 = !DIBasicType(name: "long", size: 64, encoding: DW_ATE_signed)
!7 = !DIBasicType(name: "double", size: 64, encoding: DW_ATE_float)
!10 = !DILocalVariable(name: "square", scope: !4, file: !0, line: 2, type: !7)
!11 = !DILocalVariable(name: "count", arg: 2, scope: !4, file: !0, line: 1, type: !6)
!22 = !DILocation(line: 2, scope: !4)
!23 = !DILocation(line: 3, scope: !4)
!24 = !DILocation(line: 4, scope: !4)
!25 = !DILocation(line: 5, scope: !4)
!26 = !DILocation(line: 6, scope: !4)
