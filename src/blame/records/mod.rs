//! What becomes of a variable's debug records: in the blamed pass, and from there on through the code generator.

mod back_end;
mod ir_change;
mod machine_ir;
mod reach;
mod variable;

pub use self::back_end::{Death, death_after};
pub use self::ir_change::{IrChange, change_across, change_at, change_between};
pub use self::variable::{functions_holding, nodes_of};
