//! Feeds arbitrary bytes to everything that reads an object file or a snapshot.

#![no_main]

libfuzzer_sys::fuzz_target!(|data: &[u8]| dbgstats::fuzz_loader(data));
