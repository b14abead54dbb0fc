; Three expressions on the stack pointer, which is what the address of the first alloca is.
;
; With `direct=on`, `value` is a computed value, `memory` is in memory, and `register` is the register
; itself, since its offsets cancel. With `direct=off` that one is a computed value too, and cannot be
; assigned to. `DW_OP_LLVM_direct` is only a proposal, so llc does not read this file.
target triple = "x86_64-unknown-linux-gnu"

define void @f() !dbg !4 {
  %slot = alloca i64
    #dbg_value(ptr %slot, !10, !DIExpression(DW_OP_constu, 4, DW_OP_minus, DW_OP_LLVM_direct), !22)
    #dbg_value(ptr %slot, !11, !DIExpression(DW_OP_constu, 4, DW_OP_minus), !22)
    #dbg_value(ptr %slot, !12, !DIExpression(DW_OP_plus_uconst, 4, DW_OP_constu, 4, DW_OP_minus, DW_OP_LLVM_direct), !22)
  call void @use(ptr %slot), !dbg !22
  ret void, !dbg !22
}

declare void @use(ptr)

!llvm.dbg.cu = !{!1}
!llvm.module.flags = !{!2, !3}
!0 = !DIFile(filename: "direct.c", directory: "/examples")
!1 = distinct !DICompileUnit(language: DW_LANG_C11, file: !0, isOptimized: true, emissionKind: FullDebug)
!2 = !{i32 2, !"Debug Info Version", i32 3}
!3 = !{i32 7, !"Dwarf Version", i32 5}
!4 = distinct !DISubprogram(name: "f", file: !0, line: 1, type: !5, unit: !1, spFlags: DISPFlagDefinition)
!5 = !DISubroutineType(types: !{null})
!6 = !DIBasicType(name: "long", size: 64, encoding: DW_ATE_signed)
!10 = !DILocalVariable(name: "value", scope: !4, file: !0, line: 2, type: !6)
!11 = !DILocalVariable(name: "memory", scope: !4, file: !0, line: 2, type: !6)
!12 = !DILocalVariable(name: "register", scope: !4, file: !0, line: 2, type: !6)
!22 = !DILocation(line: 2, scope: !4)
