//! `dbgstats audit` on code that does not follow the usual calling convention. gdb prints these variables rightly.

use crate::support::Folder;

/// The findings for a library built from `source`, each as `function variable cause`.
fn findings(compiler: &str, source: &str) -> Vec<String> {
    let folder = Folder::new();
    folder.write("a.c", format!("long use(long); int get(void);\n{source}"));
    folder.sh(&format!("{compiler} -w -g -fPIC -shared a.c -o a.so"));
    let report = folder.json("audit a.so");
    assert_ne!(report["totals"]["usable"]["claimed_bytes"], 0);
    let describe =
        |row: &serde_json::Value| ["function", "variable", "cause"].map(|key| row[key].as_str().unwrap()).join(" ");
    report["rows"].as_array().unwrap().iter().map(describe).collect()
}

#[track_caller]
fn assert_none(findings: &[String], words: &str) {
    assert!(!findings.iter().any(|finding| finding.contains(words)), "{findings:?}");
}

const CLANG_FOR_AARCH64: &str = "clang-22 --target=aarch64-linux-gnu";

#[test]
#[ignore = "needs clang 22 and the AArch64 cross compiler"]
fn an_outlined_helper_sets_its_callers_registers() {
    let source = "#define F(name, k) long name(long a, long b, long c, long d) { \
          use(k); use(a + k); use(b * k); return use(c) + d * k; }
        F(one, 11) F(two, 22) F(three, 37) F(four, 45) F(five, 58)";
    assert_none(&findings(&format!("{CLANG_FOR_AARCH64} -Oz"), source), "unwritten");
}

#[test]
#[ignore = "needs clang 22 and the AArch64 cross compiler"]
fn an_outlined_helper_writes_its_callers_slots() {
    let source = "#define F(name, k) long name(long a, long b) { \
          volatile long slot = a * b + (a ^ 77) - (b >> 3); use(k); use(k + 1); return k; }
        F(one, 11) F(two, 22) F(three, 37) F(four, 45) F(five, 58)";
    assert_none(&findings(&format!("{CLANG_FOR_AARCH64} -Oz"), source), "slot unwritten");
}

#[test]
#[ignore = "needs clang 22"]
fn other_conventions_pass_arguments_in_other_registers() {
    for convention in ["preserve_none", "regcall", "swiftcall"] {
        let context = if convention == "swiftcall" { "__attribute__((swift_context))" } else { "" };
        let source = format!(
            "__attribute__(({convention})) long step(long a, long b, long c, long d, long e, long f, {context} long *g) {{
               return a * b + c * d + e * f + *g;
             }}"
        );
        assert_none(&findings("clang-22 -O2", &source), "unwritten");
    }
}

#[test]
#[ignore = "needs clang 22 and the AArch64 cross compiler"]
fn a_callee_may_keep_vector_registers() {
    let cases = [("clang-22", "ms_abi"), ("gcc", "ms_abi"), (CLANG_FOR_AARCH64, "aarch64_vector_pcs")];
    for (compiler, convention) in cases {
        let source = format!(
            "typedef double pair __attribute__((vector_size(16)));
             __attribute__(({convention})) void rest(void);
             pair scale(pair x) {{ pair twice = x * x; rest(); rest(); return twice + 1; }}"
        );
        assert_none(&findings(&format!("{compiler} -O2"), &source), "twice clobbered_by_call");
    }
}

#[test]
#[ignore = "needs clang 22 and the AArch64 cross compiler"]
fn a_callee_in_another_library_may_keep_most_registers() {
    let source = "__attribute__((preserve_most)) void rest(void);
        long three(long, long, long);
        long run(long a, long b, long kept) { rest(); rest(); return three(0, 0, kept); }";
    for compiler in ["clang-22", CLANG_FOR_AARCH64] {
        assert_none(&findings(&format!("{compiler} -O2"), source), "kept clobbered_by_call");
    }
}

#[test]
#[ignore = "needs clang 22"]
fn a_call_through_a_retpoline_supplies_entry_values() {
    let source = "__attribute__((noinline)) static void report(int code) { use(code); use(0); use(1); }
        void (*volatile pointer)(int) = report;
        void run(void) { void (*call)(int) = pointer; report(get()); call(5); call(6); use(2); }";
    for compiler in ["gcc -mindirect-branch=thunk", "gcc -mindirect-branch=thunk-inline"] {
        assert_none(&findings(&format!("{compiler} -O2"), source), "code no_caller_value");
    }
}

/// `spare` lies in `rsi` across a call, and is not used again. gdb prints it rightly during the call and after it.
#[track_caller]
fn assert_kept_across_call(flags: &str, callee: &str) {
    let folder = Folder::new();
    folder.write("leaf.c", r#"volatile long sink; void outside(void) { asm volatile("xor %%esi, %%esi" ::: "rsi"); }"#);
    let source = format!(
        "extern volatile long sink; void outside(void);
         __attribute__((noinline)) static void inside(void) {{ sink = 1; }}
         __attribute__((noipa)) long run(long a, long b) {{
           register long spare asm(\"rsi\") = a * b; asm volatile(\"\" : \"+r\"(spare));
           {callee}();
           return sink;
         }}
         __attribute__((sysv_abi)) int main(void) {{ return run(6, 7) != 1; }}"
    );
    folder.write("a.c", source);
    folder.sh(&format!("gcc -O2 -g {flags} -fPIC -shared leaf.c -o libleaf.so"));
    folder.sh(&format!("gcc -O2 -g {flags} a.c -L. -lleaf -Wl,-rpath,. -o a"));
    let commands = ["run", "up", "print spare", "down", "finish", "print spare"];
    folder.write("commands", format!("set breakpoint pending on\nbreak {callee}\n{}\n", commands.join("\n")));
    folder.sh("gdb -nx -batch -x commands ./a | grep '^\\$' > printed");
    assert_eq!(folder.read("printed"), "$1 = 42\n$2 = 42\n", "{flags}");
    let report = folder.json("audit a --function run");
    assert!(report["rows"].as_array().unwrap().iter().all(|row| row["variable"] != "spare"), "{report}");
}

#[test]
#[ignore = "needs gdb"]
fn a_return_thunk_overwrites_no_register() {
    for thunk in ["thunk", "thunk-inline"] {
        assert_kept_across_call(&format!("-fcf-protection=none -mfunction-return={thunk}"), "inside");
    }
}

#[test]
#[ignore = "needs gdb"]
fn a_flag_of_gcc_can_change_the_convention_of_a_whole_unit() {
    for flag in ["-mabi=ms", "-fcall-saved-rsi"] {
        assert_kept_across_call(flag, "outside");
    }
}

#[test]
#[ignore = "needs clang 22"]
fn a_frame_pointer_that_assembly_puts_aside_comes_back() {
    for (save, restore) in [("push %%rbp", "pop %%rbp"), ("movq %%rbp, %%xmm5", "movq %%xmm5, %%rbp")] {
        let folder = Folder::new();
        let source = format!(
            "long use(long);
             long run(long a) {{
               volatile long x = a;
               __asm__ volatile(\"{save}; mov $1, %%ebp; nop; {restore}\" ::: \"memory\", \"xmm5\");
               use(x);
               return x;
             }}"
        );
        folder.write("a.c", source);
        folder.sh("clang-22 -O2 -fno-omit-frame-pointer -g -c a.c");
        let stop = &folder.json("explain a.o a.c:5 x")["stops"][0];
        let variable = &stop["frames"][0]["variables"][0];
        assert!(variable["status"] == "available" && variable["cause"].is_null(), "{stop}");
    }
}
