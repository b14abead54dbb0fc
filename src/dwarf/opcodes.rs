//! The opcodes of the commonest expressions as bytes, which gimli's constants cannot stand for in a slice pattern.

use gimli::constants as dw;

pub const LIT0: u8 = dw::DW_OP_lit0.0;
pub const LIT31: u8 = dw::DW_OP_lit31.0;
pub const CONST1U: u8 = dw::DW_OP_const1u.0;
pub const CONST1S: u8 = dw::DW_OP_const1s.0;
pub const REG0: u8 = dw::DW_OP_reg0.0;
pub const REG31: u8 = dw::DW_OP_reg31.0;
pub const BREG0: u8 = dw::DW_OP_breg0.0;
pub const BREG31: u8 = dw::DW_OP_breg31.0;
pub const FBREG: u8 = dw::DW_OP_fbreg.0;
pub const ENTRY_VALUE: u8 = dw::DW_OP_entry_value.0;
pub const STACK_VALUE: u8 = dw::DW_OP_stack_value.0;
