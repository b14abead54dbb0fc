//! Control flow, for IR and machine code alike.

mod cfg;

pub use cfg::Cfg;
