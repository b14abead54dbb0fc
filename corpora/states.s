# One 40-byte function, ten bytes to a line from line 11, with a variable in each state of `explain`.
.file 1 "states.c"
.text
f:
.irp line, 11, 12, 13, 15
.loc 1 \line
nop
.fill 9, 1, 0x90
.endr

.section .debug_abbrev,"",@progbits
.byte 1,0x11,1, 0x03,0x08, 0x11,0x01, 0x10,0x17, 0,0                        # unit: name, low_pc, lines
.byte 2,0x2e,1, 0x03,0x08, 0x3a,0x0b, 0x3b,0x0b, 0,0                        # abstract function
.byte 3,0x34,0, 0x03,0x08, 0x49,0x13, 0,0                                   # variable without location
.byte 4,0x2e,1, 0x31,0x13, 0x11,0x01, 0x12,0x0b, 0,0                        # its one copy
.byte 5,0x34,0, 0x03,0x08, 0x49,0x13, 0x02,0x18, 0,0                        # variable with an expression
.byte 6,0x34,0, 0x03,0x08, 0x49,0x13, 0x02,0x17, 0,0                        # variable with a list
.byte 7,0x34,0, 0x03,0x08, 0x49,0x13, 0x1c,0x0d, 0,0                        # constant
.byte 8,0x24,0, 0x0b,0x0b, 0,0                                              # base type
.byte 9,0x13,1, 0x0b,0x0b, 0,0                                              # structure
.byte 10,0x0d,0, 0x03,0x08, 0x49,0x13, 0x38,0x0b, 0,0                       # member
.byte 0

.macro VARIABLE name, type, expression:vararg
.byte 5; .asciz "\name"; .long \type - unit; .byte 2f - 1f
1: .byte \expression
2:
.endm

.section .debug_info,"",@progbits
unit: .long end - . - 4
.short 5
.byte 1, 8
.long 0
.byte 1; .asciz "states.c"; .quad f; .long 0
int: .byte 8, 4
long: .byte 8, 8
pair: .byte 9, 16                                   # { long a; int b; }, and four bytes of padding
.byte 10; .asciz "a"; .long long - unit; .byte 0
.byte 10; .asciz "b"; .long int - unit; .byte 8
.byte 0
origin: .byte 2; .asciz "f"; .byte 1, 10
.byte 3; .asciz "omitted"; .long int - unit
.byte 0
.byte 4; .long origin - unit; .quad f; .byte 40
VARIABLE register, int, 0x53
VARIABLE slot, int, 0x91, 0x68
VARIABLE sum, int, 0x75, 4, 0x9f
VARIABLE both, int, 0x75, 0, 0x74, 0, 0x1e, 0x9f
VARIABLE entry, int, 0xa3, 1, 0x55, 0x9f
VARIABLE padded, pair, 0x50, 0x93, 8, 0x51, 0x93, 4
VARIABLE half, pair, 0x50, 0x93, 8
.byte 7; .asciz "constant"; .long int - unit; .sleb128 -7
.byte 6; .asciz "gap"; .long int - unit; .long 12
.byte 3; .asciz "never"; .long int - unit
.byte 0, 0
end:

.section .debug_loclists,"",@progbits
.long 3f - . - 4
.short 5
.byte 8, 0
.long 0
.byte 4, 0, 10, 1, 0x50
.byte 4, 30, 40, 1, 0x50
.byte 0
3:
