//! Comparing two builds, variable by variable.

pub mod gates;
