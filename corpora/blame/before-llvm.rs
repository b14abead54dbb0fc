// MIR's passes inline the closure and remove its captures, so LLVM never sees a value for `add`.
unsafe extern "C" {
    safe fn consume(value: u32);
}

#[unsafe(no_mangle)]
pub fn shifted(offset: u32) {
    let add = |value: u32| value + offset;
    consume(add(1));
    consume(2);
    consume(3);
}
