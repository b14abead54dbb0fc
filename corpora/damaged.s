# Two units, each a function with one variable. CASE picks what is wrong with the second.
.text
sound: .fill 10, 1, 0x90
other: .fill 30, 1, 0x90

.section .debug_abbrev,"",@progbits
.byte 1,0x11,1, 0x03,0x08, 0x11,0x01, 0,0                        # unit: name, low_pc
.byte 2,0x2e,1, 0x03,0x08, 0x3a,0x0b, 0x11,0x01, 0x12,0x0b, 0,0  # function: name, file, low_pc, high_pc
.byte 3,0x34,0, 0x02,0x18, 0,0                                   # variable with an expression
.byte 4,0x34,0, 0x02,0x17, 0,0                                   # variable with a list
.byte 5,0x34,0, 0x31,0x13, 0,0                                   # variable with an origin
.byte 6,0x0b,1, 0,0                                              # block
.byte 0

.macro UNIT function, size, file=0
\function\()_unit: .long \function\()_end - . - 4 + (CASE == 1 && \size == 30) * 0x7fff0000
.short 5
.byte 1, 8
.long 0
.byte 1; .asciz "\function\().c"; .quad \function
.byte 2; .asciz "\function"; .byte \file; .quad \function; .byte \size
.endm

.section .debug_info,"",@progbits
UNIT sound, 10
.byte 3, 1, 0x50, 0, 0
sound_end:

UNIT other, 30, (CASE==7)*9
.if CASE == 1       # a unit longer than its section
.elseif CASE == 2   # an unknown abbreviation
.byte 99
.elseif CASE == 3   # two variables, each the other's origin
1: .byte 5; .long 2f - other_unit
2: .byte 5; .long 1b - other_unit
.elseif CASE == 4   # blocks nested past the limit
.fill 100000, 1, 6
.elseif CASE == 5   # a list outside its section
.byte 4; .long 0x7fffffff
.elseif CASE == 6   # thousands of variables that share one long list
.rept 30000
.byte 4; .long 12
.endr
.elseif CASE == 7   # only oddities: a bad file number, an unknown operation, an origin that is not there
.byte 3, 1, 0x50
.byte 3, 1, 0xff
.byte 5; .long 0x7fffffff
.endif
.byte 0, 0
other_end:

.section .debug_loclists,"",@progbits
.long 3f - . - 4
.short 5
.byte 8, 0
.long 0
.rept (CASE == 6) * -30000
.byte 4, 1, 1, 1, 0x50
.endr
.byte 0
3:
