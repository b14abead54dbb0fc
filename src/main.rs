//! The `dbgstats` command.

fn main() {}
