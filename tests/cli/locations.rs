//! Whether a location is whole, partial or none, for the types and entries that take care.

use crate::support::Folder;

/// The status and location of a variable in the innermost frame at a place.
fn state(folder: &Folder, place: &str, name: &str) -> (String, String) {
    let report = folder.json(&format!("explain {place} {name}"));
    let variable = &report["frames"][0]["variables"][0];
    (variable["status"].as_str().unwrap().into(), variable["location"].as_str().unwrap_or_default().into())
}

/// What gdb prints for each expression at the first stop at `place`.
fn printed(folder: &Folder, program: &str, place: &str, expressions: &[&str]) -> Vec<String> {
    let prints: String = expressions.iter().map(|it| format!(" -ex 'echo \\n=' -ex 'output {it}'")).collect();
    let text = folder.sh(&format!(
        "gdb -nx -batch -iex 'set debuginfod enabled off' -ex 'break {place}' -ex run {prints} ./{program}"
    ));
    text.split("\n=").skip(1).map(|value| value.trim().to_owned()).collect()
}

/// Asserts that just the variables which gdb prints in part are partial, at the first call of `stop`.
#[track_caller]
fn assert_partial_as_in_gdb(folder: &Folder, whole: &[&str], partial: &[&str], context: &str) {
    let names = [whole, partial].concat();
    let prints: String = names.iter().map(|it| format!(" -ex 'echo \\n=' -ex 'output {it}'")).collect();
    let text = folder.sh(&format!(
        "gdb -nx -batch -iex 'set debuginfod enabled off' -ex 'break stop' -ex run -ex up -ex 'echo \\n=' -ex 'output/x $pc' {prints} ./program"
    ));
    let values: Vec<&str> = text.split("\n=").skip(1).map(str::trim).collect();
    let call = u64::from_str_radix(&values[0][2..], 16).unwrap() - 1;
    assert_eq!(values.len(), names.len() + 1);
    for (name, value) in names.iter().zip(&values[1..]) {
        let is_partial = partial.contains(name);
        // gdb calls what lies past the last piece a synthetic pointer.
        assert_eq!(
            value.contains("<optimized out>") || value.contains("<synthetic pointer>"),
            is_partial,
            "{context}: gdb prints {name} = {value}"
        );
        let (status, location) = state(folder, &format!("program {call:#x}"), name);
        assert_eq!(status, if is_partial { "partial" } else { "available" }, "{context}: {name}: {location}");
    }
}

const STUBS: &str =
    "volatile long seen = 1; int stop(long value) { return seen = value; } long get(void) { return seen; }";

#[test]
#[ignore = "needs gdb and clang 22"]
fn padding_is_no_data_in_arrays_and_in_any_version() {
    let folder = Folder::new();
    folder.write("stubs.c", STUBS);
    folder.write(
        "a.c",
        "int stop(long); long get(void);
         struct Pair { char c; long l; };
         int main(void) {
           long l = get(); char c = get();
           struct Pair one = {c, l}, two[2] = {{c, l}, {c, l}}, half[2];
           half[0].c = c; half[0].l = l;
           stop(0);
           return stop(c) + stop(l) + stop(one.c) + stop(one.l) + stop(two[0].c) + stop(two[1].l) + stop(two[1].c + two[0].l) + stop(half[0].c + half[0].l);
         }",
    );
    for compiler in ["gcc -gdwarf-2", "gcc -gdwarf-5", "clang-22 -gdwarf-5"] {
        folder.sh(&format!("{compiler} -O2 -no-pie a.c stubs.c -o program"));
        assert_partial_as_in_gdb(&folder, &["one", "two"], &["half"], compiler);
    }
}

#[test]
fn a_rust_enum_needs_only_the_variant_that_it_is() {
    let folder = Folder::new();
    folder.write("stubs.c", STUBS);
    folder.write(
        "a.rs",
        "pub enum Shape { Dot(u8), Line(u64, u64) }
         extern \"C\" { fn stop(value: i64) -> i32; fn get() -> i64; }
         #[inline(never)] #[no_mangle] pub unsafe fn work(small: u8, kept: u64) {
             let dot = Shape::Dot(small);
             let line = Shape::Line(kept, get() as u64);
             let pair = Some((small, kept));
             stop(0);
             if let (Shape::Dot(a), Shape::Line(b, _), Some((c, d))) = (&dot, &line, &pair) { stop(*a as i64); stop((b + d) as i64 + *c as i64); }
         }
         fn main() { unsafe { work(get() as u8, get() as u64) } }",
    );
    folder.sh("gcc -c stubs.c; rustc -Awarnings -O -g -C relocation-model=static -C link-arg=stubs.o a.rs -o program");
    // `line` has lost its second field to the call. The others leave out only padding and other variants.
    let call =
        folder.sh("objdump -d --disassemble=work program | grep -E 'call.*(stop|\\*)' | sed -n 2p | cut -d: -f1");
    let place = format!("program 0x{}", call.trim());
    let states = ["dot", "pair", "line"].map(|name| state(&folder, &place, name).0);
    assert_eq!(states, ["available", "available", "partial"]);
}

#[test]
#[ignore = "needs gdb and gfortran"]
fn fortran_arrays_start_at_one_and_its_constants_are_variables() {
    let folder = Folder::new();
    folder.write("stubs.c", STUBS);
    folder.write(
        "a.f90",
        "subroutine work() bind(c, name='main')
           interface
             subroutine halt(value) bind(c, name='stop')
               integer(8), value :: value
             end
             integer(8) function get() bind(c)
             end
           end interface
           integer(8) :: both(2), half(2)
           integer, parameter :: count = 3
           real(8), parameter :: ratio = 0.5
           both(1) = get(); both(2) = get(); half(1) = get()
           call halt(0_8)
           call halt(both(1) + count); call halt(both(2)); call halt(half(1))
         end",
    );
    folder.sh("gfortran -O2 -g -no-pie a.f90 stubs.c -o program");
    assert_partial_as_in_gdb(&folder, &["both", "count", "ratio"], &["half"], "gfortran");
    assert_eq!(state(&folder, "program a.f90:13", "ratio").1, "constant 0.5");
}

#[test]
#[ignore = "needs clang 22"]
fn a_value_shorter_than_its_type_is_partial() {
    let folder = Folder::new();
    let clobbers =
        r#""rax", "rbx", "rcx", "rdx", "rsi", "rdi", "rbp", "r8", "r9", "r10", "r11", "r12", "r13", "r14", "r15""#;
    // The spilled argument is described by its first 8 bytes, which are all of an int and a third of three pointers.
    for (members, is_short) in [("long *first, *last, *limit", true), ("int only", false)] {
        let class = format!("struct Span {{ {members}; Span(); ~Span(); }};\n");
        folder.write("home.cpp", format!("{class}Span::Span() {{}}"));
        folder.write(
            "a.cpp",
            format!("{class}void touch(Span &); long eat(Span arg) {{ touch(arg); asm volatile(\"\" ::: {clobbers}); touch(arg); return 1; }}"),
        );
        folder.sh(
            "flags='-O2 -g -fPIC -fno-exceptions'; clang++-22 $flags -c a.cpp home.cpp; ld.lld -shared a.o home.o -o linked
             clang++-22 $flags -fstandalone-debug -c a.cpp -o standalone.o",
        );
        let has_partial = |name: &str| folder.json(name)["totals"]["partial_bytes"] != 0;
        assert_eq!([has_partial("standalone.o"), has_partial("linked")], [is_short; 2], "{members}");
        assert!(has_partial("a.o"), "no debugger can show a class that is not defined");
    }
}

#[test]
#[ignore = "needs gdb"]
fn an_empty_range_counts_at_a_functions_entry_alone() {
    let folder = Folder::new();
    folder.write(
        "stubs.c",
        format!("{STUBS} int count(int *, int); int main(void) {{ int bits = 7; return count(&bits, 42); }}"),
    );
    folder.write(
        "a.c",
        "int stop(long);\nint count(int *p, int n) {\n  n = __builtin_popcount(*p);\n  return stop(1);\n}",
    );
    folder.sh("gcc -O2 -g -c a.c; gcc a.o stubs.c -o program");
    assert_eq!(printed(&folder, "program", "*count", &["n"]), ["42"]);
    assert_eq!(state(&folder, "a.o 0x0", "n"), ("available".into(), "rsi".into()));
    assert_eq!(printed(&folder, "program", "*count+5", &["n"]), ["<optimized out>"]);
    assert_eq!(state(&folder, "a.o 0x5", "n").0, "gap");
}

#[test]
#[ignore = "needs clang 22"]
fn a_float_constant_reads_as_in_the_source() {
    let folder = Folder::new();
    folder.write(
        "a.c",
        "int use(double); struct Point { float x; int y; };
         int f(int n) {
           double half = 0.5, moved = 0.25; float small = -1.5f; long double wide = 2.5L; struct Point point = {0.75f, n};
           use(n); use(half + small + wide + moved + point.x);
           moved = 3; return use(moved + point.y) + 1;
         }",
    );
    for compiler in ["gcc", "clang-22", "clang-22 --target=aarch64-linux-gnu", "clang-22 --target=s390x-linux-gnu"] {
        folder.sh(&format!("{compiler} -O2 -g -c a.c"));
        // The first call's relocation lies past the prologue, and before anything is assigned again.
        let call = folder.sh("readelf -rW a.o | awk '/ use / && !seen++ { print $1 }'");
        let address = u64::from_str_radix(call.trim(), 16).unwrap();
        for (name, value) in [("half", "0.5"), ("moved", "0.25"), ("small", "-1.5"), ("wide", "2.5"), ("point", "0.75")]
        {
            // There clang gives the `long double` no location.
            if name == "wide" && compiler.contains("s390x") {
                continue;
            }
            let location = state(&folder, &format!("a.o {address:#x}"), name).1;
            assert!(location.contains(&format!("constant {value}")), "{compiler}: {name}: {location}");
        }
    }
}

#[test]
#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
fn try_catch_and_with_blocks_are_scopes() {
    let folder = Folder::new();
    // A function of 100 bytes, with a block of 10 that holds one variable in a register.
    for tag in [gimli::DW_TAG_try_block, gimli::DW_TAG_catch_block, gimli::DW_TAG_with_stmt] {
        let source = format!(
            ".text; f: .fill 100, 1, 0x90
             .section .debug_abbrev; .byte 1,0x11,1,0,0, 2,0x2e,1,0x11,1,0x12,0xb,0,0, 3,{},1,0x11,1,0x12,0xb,0,0, 4,0x34,0,2,0x18,0,0, 0
             .section .debug_info; .long 1f-.-4; .short 5; .byte 1,8; .long 0
             .byte 1, 2; .quad f; .byte 100, 3; .quad f+20; .byte 10, 4,1,0x50, 0,0,0; 1:\n",
            tag.0
        );
        folder.write("a.s", source);
        folder.sh("as a.s -o a.o");
        assert_eq!(folder.json("a.o")["totals"]["scope_bytes"], 10, "{tag}");
    }
}

#[test]
fn a_baseline_with_code_at_a_line_is_not_said_to_have_none() {
    let folder = Folder::new();
    folder.write(
        "a.c",
        "void use(long);\nvoid greet(void) {\n  int id = 11;\n  use(id);\n}\nint main(void) { greet(); }\n",
    );
    folder.sh("cc -O0 -g -c a.c -o old.o; cc -O2 -g -c a.c -o new.o");
    for rows in ["1", "3"] {
        let text = folder.run(&format!("explain new.o a.c:4 --baseline old.o -n {rows}")).exits(0).stdout;
        assert!(text.contains("old.o at 0x") && !text.contains("no code"), "{text}");
    }
}
