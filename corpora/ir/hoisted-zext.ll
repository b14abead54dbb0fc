; The zext of line 6 is moved up beside the load of line 3, out of a case that may never run, and the two
; become one instruction. `hoist-location` chooses its line.
;
;   long f(unsigned char *ptr, long kind) {
;     long result = 0;
;     unsigned char val = *ptr;
;     switch (kind) {
;     case 1:
;       result = val;
;     }
;     return result;
;   }
target triple = "x86_64-unknown-linux-gnu"

define i64 @f(ptr %ptr, i64 %kind) !dbg !4 {
entry:
    #dbg_value(i64 0, !10, !DIExpression(), !22)
  %val = load i8, ptr %ptr, !dbg !23
  switch i64 %kind, label %done [
    i64 1, label %case
  ], !dbg !24

case:
  %wide = zext i8 %val to i64, !dbg !26
    #dbg_value(i64 %wide, !10, !DIExpression(), !26)
  br label %done, !dbg !27

done:
  %result = phi i64 [ 0, %entry ], [ %wide, %case ]
    #dbg_value(i64 %result, !10, !DIExpression(), !28)
  ret i64 %result, !dbg !28
}

!llvm.dbg.cu = !{!1}
!llvm.module.flags = !{!2, !3}
!0 = !DIFile(filename: "hoisted-zext.c", directory: "/examples")
!1 = distinct !DICompileUnit(language: DW_LANG_C11, file: !0, isOptimized: true, emissionKind: FullDebug)
!2 = !{i32 2, !"Debug Info Version", i32 3}
!3 = !{i32 7, !"Dwarf Version", i32 5}
!4 = distinct !DISubprogram(name: "f", file: !0, line: 1, type: !5, unit: !1, spFlags: DISPFlagDefinition)
!5 = !DISubroutineType(types: !{null})
!6 = !DIBasicType(name: "long", size: 64, encoding: DW_ATE_signed)
!10 = !DILocalVariable(name: "result", scope: !4, file: !0, line: 2, type: !6)
!22 = !DILocation(line: 2, scope: !4)
!23 = !DILocation(line: 3, scope: !4)
!24 = !DILocation(line: 4, scope: !4)
!26 = !DILocation(line: 6, scope: !4)
!27 = !DILocation(line: 7, scope: !4)
!28 = !DILocation(line: 8, scope: !4)
