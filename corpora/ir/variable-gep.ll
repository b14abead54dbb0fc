; The GEP survives every IR pass, and then becomes the store's addressing mode. It takes two registers
; to say what `element` was, so only `isel-salvage=variadic` keeps it. `next` needs only one.
;
;   void f(long *array, long index) {
;     long *element = &array[index], *next = array + 1;
;     *element = 7; *next = 8;
;   }
target triple = "x86_64-unknown-linux-gnu"

define void @f(ptr %array, i64 %index) !dbg !4 {
  %element = getelementptr inbounds i64, ptr %array, i64 %index, !dbg !22
    #dbg_value(ptr %element, !10, !DIExpression(), !22)
  %next = getelementptr inbounds i64, ptr %array, i64 1, !dbg !22
    #dbg_value(ptr %next, !11, !DIExpression(), !22)
  store i64 7, ptr %element, !dbg !23
  store i64 8, ptr %next, !dbg !23
  ret void, !dbg !24
}

!llvm.dbg.cu = !{!1}
!llvm.module.flags = !{!2, !3}
!0 = !DIFile(filename: "variable-gep.c", directory: "/examples")
!1 = distinct !DICompileUnit(language: DW_LANG_C11, file: !0, isOptimized: true, emissionKind: FullDebug)
!2 = !{i32 2, !"Debug Info Version", i32 3}
!3 = !{i32 7, !"Dwarf Version", i32 5}
!4 = distinct !DISubprogram(name: "f", file: !0, line: 1, type: !5, unit: !1, spFlags: DISPFlagDefinition)
!5 = !DISubroutineType(types: !{null})
!6 = !DIBasicType(name: "long", size: 64, encoding: DW_ATE_signed)
!10 = !DILocalVariable(name: "element", scope: !4, file: !0, line: 2, type: !6)
!11 = !DILocalVariable(name: "next", scope: !4, file: !0, line: 2, type: !6)
!22 = !DILocation(line: 2, scope: !4)
!23 = !DILocation(line: 3, scope: !4)
!24 = !DILocation(line: 4, scope: !4)
