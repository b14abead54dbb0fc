//! What a measurement yields: plain data, with no trace of DWARF's encoding.

mod ratio;

pub use ratio::Ratio;
