#![no_main]

libfuzzer_sys::fuzz_target!(|text: &str| dbgstats::fuzz_ir(text));
