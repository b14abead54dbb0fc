//! Measures how much of an optimised program a debugger can show.
