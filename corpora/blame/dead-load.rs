// `loaded` is used until LLVM works out that the condition is never true. MIR's passes cannot.
unsafe extern "C" {
    safe fn consume(value: u32);
}

pub fn report(a: u32, p: &std::cell::Cell<u32>) {
    let loaded = p.get();
    consume(a);
    if a | 1 == 0 {
        consume(loaded);
    }
    consume(a);
    consume(a);
}
