//! Sound files of the less usual kinds, each against a plain twin.

use crate::support::Folder;
use crate::support::builds::figures;

const SOURCE: &str = "int use(long);
int f(int a) { int b = use(a); { int c = use(b); use(c); } return use(b) + a; }
int g(int a) { return f(a) + 1; }
";

fn with_source() -> Folder {
    let folder = Folder::new();
    folder.write("a.c", SOURCE);
    folder.write("use.c", "volatile long seen; int use(long value) { return seen = value; }");
    folder
}

#[track_caller]
fn assert_twins(folder: &Folder, rare: &str, plain: &str) {
    let expected = figures(&folder.json(plain));
    assert!(expected[6] > 0, "{plain} covers nothing");
    assert_eq!(figures(&folder.json(rare)), expected, "{rare} against {plain}");
}

#[test]
#[ignore = "needs gcc and clang 22"]
fn view_pairs_and_addresses_as_expressions_change_no_figure() {
    let folder = with_source();
    for (compiler, option) in [
        ("gcc", "-gvariable-location-views=incompat5"),
        ("gcc -ffunction-sections", "-gvariable-location-views=incompat5"),
        ("gcc -gsplit-dwarf", "-gvariable-location-views=incompat5"),
        ("clang-22", "-mllvm -minimize-addr-in-v5=Expressions"),
        ("clang-22 -gsplit-dwarf", "-mllvm -minimize-addr-in-v5=Expressions"),
    ] {
        folder.sh(&format!("{compiler} -O2 -g -c a.c -o plain.o; {compiler} -O2 -g {option} -c a.c -o rare.o"));
        assert_twins(&folder, "rare.o", "plain.o");
    }
}

#[test]
#[ignore = "needs LLVM 22"]
fn a_pe_files_debug_link_is_followed() {
    let folder = with_source();
    folder.sh(
        "clang-22 --target=x86_64-w64-mingw32 -O2 -g -c a.c use.c; ld.lld -m i386pep -e g a.o use.o -o full.exe
         mkdir out; objcopy --only-keep-debug full.exe out/a.debug; objcopy -g --add-gnu-debuglink=out/a.debug full.exe out/a.exe",
    );
    assert_twins(&folder, "out/a.exe", "full.exe");
    assert_twins(&folder, "out", "full.exe");
    folder.sh("echo >> out/a.debug");
    folder.run("out/a.exe").refused(&["a.debug", "checksum"]);
}

#[test]
#[cfg(target_os = "linux")]
fn a_folder_may_hold_its_own_debug_files() {
    let folder = with_source();
    for (id, debug) in [("0xab12345678", "usr/lib/debug/.build-id/ab/12345678.debug"), ("none", "symbols/lib.debug")] {
        folder.sh(&format!(
            "rm -rf root; mkdir -p root/usr/lib $(dirname root/{debug}); cc -O2 -g -fPIC -shared -Wl,--build-id={id} a.c -o full.so
             objcopy --only-keep-debug full.so root/{debug}; objcopy -g --add-gnu-debuglink=root/{debug} full.so root/usr/lib/lib.so"
        ));
        assert_twins(&folder, "root", "full.so");
        assert_eq!(folder.json("root --by object")["rows"][0]["object"], "root/usr/lib/lib.so");
        if id != "none" {
            folder.run("root/usr/lib/lib.so").refused(&["not found", ".build-id/ab/12345678.debug"]);
        }
    }
}

#[test]
#[ignore = "needs avr-gcc"]
fn avr_gccs_objects_match_what_its_linker_makes_of_them() {
    let folder = with_source();
    folder.sh("avr-gcc -O2 -gdwarf-4 -mmcu=atmega328 -c a.c; readelf -r a.o | grep R_AVR_DIFF
         avr-ld -m avr5 --unresolved-symbols=ignore-all -Ttext=0x100 a.o -o linked");
    assert_twins(&folder, "a.o", "linked");
}

#[test]
#[ignore = "needs LLVM 22"]
fn a_webassembly_debug_file_is_read_alone_or_with_its_module() {
    let folder = with_source();
    folder.sh("clang-22 --target=wasm32 -O2 -g -c a.c use.c
         wasm-ld --no-entry --export=g a.o use.o -o full.wasm; wasm-ld --no-entry --export=use use.o -s -o other.wasm
         llvm-objcopy --only-keep-debug full.wasm debug.wasm; llvm-objcopy --strip-debug full.wasm bare.wasm");
    assert_twins(&folder, "debug.wasm", "full.wasm");
    assert_twins(&folder, "bare.wasm --debug-file debug.wasm", "full.wasm");
    folder.run("other.wasm --debug-file debug.wasm").refused(&["is not the debug file of other.wasm"]);
}

#[test]
#[cfg(target_os = "linux")]
fn zeros_after_the_last_unit_are_padding_and_dwarf_6_is_unsupported() {
    let folder = with_source();
    folder.sh(
        r"cc -O2 -g -fPIC -shared a.c -o plain; objcopy --dump-section .debug_info=info plain
          { cat info; head -c 4096 /dev/zero; } > long; objcopy --update-section .debug_info=long plain padded
          printf '\6' | dd of=info bs=1 seek=4 conv=notrunc status=none; objcopy --update-section .debug_info=info plain six",
    );
    assert_twins(&folder, "padded", "plain");
    let run = folder.run("six");
    assert!(!run.stderr.contains("corrupt"), "{}", run.stderr);
    run.refused(&["six", "DWARF 6", "unsupported"]);
}

#[test]
#[ignore = "needs LLVM 22"]
fn statistics_relocate_the_x32_and_n32_objects_that_llvm_cannot() {
    let folder = with_source();
    for target in ["x86_64-linux-gnux32", "mips64el-linux-gnuabin32"] {
        folder.sh(&format!("clang-22 --target={target} -O2 -g -fPIC -c a.c; ld.lld -shared a.o -o linked"));
        let theirs: serde_json::Value = serde_json::from_str(&folder.sh("llvm-dwarfdump --statistics linked")).unwrap();
        let ours = folder.run("--statistics a.o").exits(0).json();
        for field in
            ["#functions", "#source variables", "sum_all_variables(#bytes in parent scope covered by DW_AT_location)"]
        {
            assert_eq!(ours[field].as_u64().unwrap(), theirs[field].as_u64().unwrap(), "{target}: {field}");
        }
    }
}
