; `kept` is the same on every path, through two nested loops, so its PHIs are all removed. `changed` is
; assigned in the inner loop and no register ever merges its two values, so it is lost at each loop's head.
target triple = "x86_64-unknown-linux-gnu"

define i64 @f(i64 %a, i64 %b, i1 %inner.again, i1 %outer.again) !dbg !4 {
entry:
    #dbg_value(i64 %a, !10, !DIExpression(), !22)
    #dbg_value(i64 %a, !11, !DIExpression(), !22)
  br label %outer, !dbg !22

outer:
  call void @pause(), !dbg !23
  br label %inner, !dbg !23

inner:
  call void @pause(), !dbg !24
    #dbg_value(i64 %a, !10, !DIExpression(), !25)
    #dbg_value(i64 %b, !11, !DIExpression(), !25)
  br i1 %inner.again, label %inner, label %latch, !dbg !25

latch:
  br i1 %outer.again, label %outer, label %done, !dbg !26

done:
  %sum = add i64 %a, %b, !dbg !27
  ret i64 %sum, !dbg !27
}

declare void @pause()

!llvm.dbg.cu = !{!1}
!llvm.module.flags = !{!2, !3}
!0 = !DIFile(filename: "join.c", directory: "/examples")
!1 = distinct !DICompileUnit(language: DW_LANG_C11, file: !0, isOptimized: true, emissionKind: FullDebug)
!2 = !{i32 2, !"Debug Info Version", i32 3}
!3 = !{i32 7, !"Dwarf Version", i32 5}
!4 = distinct !DISubprogram(name: "f", file: !0, line: 1, type: !5, unit: !1, spFlags: DISPFlagDefinition)
!5 = !DISubroutineType(types: !{null})
!6 = !DIBasicType(name: "long", size: 64, encoding: DW_ATE_signed)
!10 = !DILocalVariable(name: "kept", scope: !4, file: !0, line: 2, type: !6)
!11 = !DILocalVariable(name: "changed", scope: !4, file: !0, line: 2, type: !6)
!22 = !DILocation(line: 2, scope: !4)
!23 = !DILocation(line: 3, scope: !4)
!24 = !DILocation(line: 4, scope: !4)
!25 = !DILocation(line: 5, scope: !4)
!26 = !DILocation(line: 6, scope: !4)
!27 = !DILocation(line: 7, scope: !4)
