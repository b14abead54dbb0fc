//! The same code has the same figures in any container, for any target.

use crate::support::Folder;
use crate::support::builds::{figures, lua};

const SOURCE: &str = "\
int get(int);
extern _Thread_local int shared;
static _Thread_local int own;
static inline int step(int by) { int seen = get(by); return seen ? get(seen) + own++ : by; }
int dead(int a) { int b = get(a); return step(b) + a; }
int live(int c) { int d = 0; while (c--) { int e = step(c); d += get(e) + shared; } return d; }
";

fn with_source() -> Folder {
    let folder = Folder::new();
    folder.write("a.c", SOURCE);
    folder.write("plain.c", SOURCE.replace("_Thread_local", ""));
    folder
}

#[track_caller]
fn assert_same(folder: &Folder, names: &[&str]) {
    let first = figures(&folder.json(names[0]));
    assert!(first[6] > 0, "{} covers nothing", names[0]);
    names[1..].iter().for_each(|name| assert_eq!(figures(&folder.json(name)), first, "{name} against {}", names[0]));
}

#[test]
#[ignore = "needs LLVM 22"]
fn objects_match_what_the_linker_makes_of_them() {
    let folder = with_source();
    for target in [
        "x86_64",
        "i386",
        "aarch64",
        "armv7",
        "thumbv7",
        "riscv64",
        "riscv32",
        "powerpc64",
        "powerpc64le",
        "s390x",
        "loongarch64",
        "mips",
    ] {
        for (index, flags) in
            ["-gdwarf-5 -ffunction-sections", "-gdwarf-4", "-gdwarf-2 -ffunction-sections"].iter().enumerate()
        {
            let name = format!("{target}-{index}");
            folder.sh(&format!("clang-22 --target={target}-linux-gnu -w -Os -fPIC {flags} -c a.c -o {name}.o && ld.lld -shared --no-relax {name}.o -o {name}"));
            assert_same(&folder, &[&name, &format!("{name}.o")]);
        }
    }
}

#[test]
#[ignore = "needs GCC for RISC-V"]
fn risc_v_objects_from_gnu_as_match_too() {
    let folder = with_source();
    folder.sh("riscv64-linux-gnu-gcc -O2 -g -fPIC -ffunction-sections -c a.c && riscv64-linux-gnu-ld -shared --no-relax a.o -o linked");
    assert_same(&folder, &["linked", "a.o"]);
}

#[test]
fn a_partial_link_such_as_a_kernel_module_matches_its_parts() {
    let folder = with_source();
    folder.sh(
        "cc -O2 -g -fPIC -ffunction-sections -c a.c $corpora/cases/src/hot-cold.c && ld -r a.o hot-cold.o -o module.ko
         cc -shared a.o hot-cold.o -o linked && objcopy --compress-debug-sections module.ko small.ko",
    );
    assert_same(&folder, &["linked", "module.ko", "small.ko"]);
}

#[test]
fn a_folder_counts_partial_links_and_their_parts_once() {
    let folder = with_source();
    folder.write("twin.c", "int get(int); int NAME(int n) { int m = get(n); return get(m) + n; }");
    folder.sh("mkdir build && cd build && cc -O2 -g -fPIC -c ../a.c -o z.o
         for name in one two six; do cc -O2 -g -fPIC -DNAME=$name -c ../twin.c -o $name.o; done
         ld -r z.o -o alone.o && ld -r one.o z.o -o mod.o && ld -r mod.o two.o six.o -o mod.ko
         cc -shared mod.ko -o ../linked && rm six.o");
    assert_same(&folder, &["linked", "build/mod.ko", "build"]);
    let report = folder.json("build --by object --sort name");
    let objects: Vec<_> = report["rows"].as_array().unwrap().iter().map(|row| &row["object"]).collect();
    assert_eq!(objects, ["build/alone.o", "build/mod.ko", "build/one.o", "build/two.o"]);
}

#[test]
#[ignore = "needs LLVM 22"]
fn objects_that_no_linker_here_takes_have_the_functions_of_their_symbols() {
    let folder = with_source();
    for target in ["bpfel", "bpfeb", "lanai", "ve", "amdgcn-amd-amdhsa", "avr"] {
        let symbols = folder.sh(&format!(
            "clang-22 --target={target} -nogpulib -w -O2 -g -ffunction-sections -c plain.c && llvm-nm -S -t d plain.o | grep ' T '"
        ));
        let bytes: u64 = symbols.lines().map(|line| line.split(' ').nth(1).unwrap().parse::<u64>().unwrap()).sum();
        let report = folder.json("plain.o --by function --sort name");
        assert_eq!(figures(&report)[..2], [2, bytes], "{target}");
        let names: Vec<_> = report["rows"].as_array().unwrap().iter().map(|row| &row["function"]).collect();
        assert_eq!(names, ["dead", "live", "step"], "{target}");
    }
}

#[test]
#[ignore = "needs LLVM 22"]
fn coff_objects_count_inline_functions_once_as_a_link_does() {
    for target in ["x86_64-w64-mingw32", "x86_64-pc-windows-msvc"] {
        let folder = Folder::new();
        folder.sh(&format!(
            "clang-22 --target={target} -O0 -gdwarf -ffunction-sections -c $corpora/cases/src/comdat-[ab].cpp && llvm-ar rc lib.a *.o
             lld-link -lldmingw -dll -noentry -debug:dwarf -opt:noref -force:unresolved *.o -out:linked.dll"
        ));
        assert_same(&folder, &["linked.dll", "lib.a"]);
        assert_eq!(folder.json("lib.a")["totals"]["discarded_functions"], 1);
    }
}

#[test]
#[ignore = "needs g++ and LLVM 22"]
fn an_archive_counts_inline_functions_once_as_a_link_does() {
    for compiler in ["g++", "clang++-22"] {
        let folder = Folder::new();
        folder.sh(&format!(
            "{compiler} -O0 -g -fdebug-types-section -c $corpora/cases/src/{{comdat,dwz}}-b.cpp $corpora/cases/src/comdat-a.cpp -fPIC
             ar rc lib.a *.o && {compiler} -shared *.o -o linked"
        ));
        assert_same(&folder, &["linked", "lib.a"]);
        let objects = folder.json("lib.a --by object --sort name");
        assert_eq!(
            [&objects["rows"][1]["object"], &objects["rows"][1]["functions"]],
            [&serde_json::json!("lib.a(comdat-b.o)"), &1.into()]
        );
    }
}

#[test]
fn a_folder_counts_each_object_once() {
    let folder = with_source();
    folder.sh(
        "mkdir -p build/deep && cd build && cc -O2 -g -fPIC -c ../a.c && cc -O2 -g -fPIC -c $corpora/cases/src/hot-cold.c -o deep/b.o
         cp a.o deep/copy.o && ln -s a.o link.o && ln -s .. deep/loop && echo notes > README
         ar rc lib.a a.o deep/b.o && ar rcT thin.a a.o && cc -shared a.o deep/b.o -o lib.so",
    );
    assert_same(&folder, &["build/lib.so", "build"]);
    folder.sh("echo junk > build/broken.o");
    folder.run("build").refused(&["broken.o", "not an object file"]);
}

#[test]
fn an_archive_says_which_members_it_could_not_measure() {
    let folder = with_source();
    folder.sh("cc -g -c a.c && cc -c plain.c && ar rc lib.a a.o plain.o && cp a.o gone.o && ar rcT thin.a a.o gone.o && rm gone.o");
    assert!(folder.run("lib.a").exits(0).stderr.contains("lib.a(plain.o) has code but no debug info"));
    folder.run("thin.a").refused(&["thin.a", "gone.o", "no such file"]);
    assert_eq!(folder.json("thin.a --allow-incomplete")["totals"]["incomplete"]["unreadable_objects"], 1);
}

#[test]
fn rust_libraries_and_split_programs_match_the_plain_ones() {
    let folder = Folder::new();
    folder.write("lib.rs", "#[inline(never)] pub fn sum(n: u64) -> u64 { let mut total = 0; for i in 0..n { total ^= std::hint::black_box(i) * n; } total }");
    folder.write(
        "main.rs",
        folder.read("lib.rs") + "fn main() { println!(\"{}\", sum(std::env::args().count() as u64)); }",
    );
    folder.sh(
        "for mode in off packed unpacked; do mkdir $mode; rustc -O -g -C split-debuginfo=$mode main.rs --out-dir $mode; done
         rustc -O -g --crate-type lib --emit link,obj -C codegen-units=1 lib.rs
         rustc -O -g --crate-type lib -C split-debuginfo=packed -C codegen-units=1 lib.rs --out-dir packed && mv unpacked moved",
    );
    assert_same(&folder, &["off/main", "packed/main", "moved/main"]);
    assert_same(&folder, &["lib.o", "liblib.rlib", "packed/liblib.rlib"]);
}

#[test]
#[ignore = "needs LLVM 22"]
fn split_dwarf_is_found_after_the_tree_has_moved() {
    for (compiler, version) in [("gcc", 4), ("gcc", 5), ("clang-22", 4), ("clang-22", 5)] {
        let folder = with_source();
        let compile = format!("{compiler} -O2 -gdwarf-{version} -fPIC -ffunction-sections");
        folder.sh(&format!(
            "{compile} -shared a.c $corpora/cases/src/hot-cold.c -o whole && mkdir -p tree/{{obj,bin}} && cd tree
             {compile} -gsplit-dwarf -c ../a.c -o obj/a.o && {compile} -gsplit-dwarf -c $corpora/cases/src/hot-cold.c -o obj/b.o
             {compiler} -shared obj/*.o -o bin/split && cd .. && mv tree moved && cp moved/bin/split alone"
        ));
        assert_same(&folder, &["moved/bin/split", "moved/obj", "alone --debug-dir moved/obj"]);
        // In version 4, GCC 12 writes the length from `B-1` to `A` as `A-B-1`, so those entries cover too little.
        let agreeing = if (compiler, version) == ("gcc", 4) { 6 } else { 8 };
        assert_eq!(figures(&folder.json("moved/bin/split"))[..agreeing], figures(&folder.json("whole"))[..agreeing]);
        folder.run("alone").refused(&["alone", "a.dwo", "not found"]);
        // llvm-dwp does not finish on GCC's version 5.
        if (compiler, version) != ("gcc", 5) {
            folder.sh("llvm-dwp moved/obj/*.dwo -o alone.dwp");
            assert_same(&folder, &["moved/bin/split", "alone"]);
        }
        folder.sh("cp moved/obj/b.dwo moved/obj/a.dwo");
        folder.run("moved/bin/split").refused(&["a.dwo", "another build"]);
    }
}

#[test]
fn a_debug_file_is_found_by_id_or_link_and_checked() {
    let folder = with_source();
    folder.sh(
        "cc -O2 -g -fPIC -shared -Wl,--build-id=0xabcdef a.c -o whole && cc -O1 -g -fPIC -shared -Wl,--build-id=0x123456 a.c -o other
         mkdir -p store/.build-id/ab && objcopy --only-keep-debug whole store/.build-id/ab/cdef.debug && objcopy -S whole stripped
         cc -O2 -g -fPIC -shared -Wl,--build-id=none a.c -o anonymous && mkdir .debug && objcopy --only-keep-debug anonymous .debug/a.debug
         objcopy -S --add-gnu-debuglink=.debug/a.debug anonymous linked",
    );
    assert_same(
        &folder,
        &[
            "whole",
            "stripped --debug-dir store",
            "stripped --debug-file whole",
            "store/.build-id/ab/cdef.debug",
            "linked",
        ],
    );
    folder.run("stripped --debug-file other").refused(&[
        "other",
        "not the debug file of stripped",
        "123456, not abcdef",
    ]);
    folder.sh("cp other .debug/a.debug");
    folder.run("linked").refused(&["a.debug", "checksum"]);
    folder.sh("rm .debug/a.debug");
    folder.run("linked").refused(&["linked", "a.debug", "not found"]);
}

#[test]
#[ignore = "needs g++ and dwz"]
fn a_supplementary_file_is_found_in_both_forms_or_missed() {
    for form in ["", "--dwarf-5"] {
        let folder = Folder::new();
        folder.sh(&format!(
            "g++ -O2 -g $corpora/cases/src/dwz-[ab].cpp -o whole && cp whole a && cp whole b
             dwz {form} -m shared -M /usr/lib/debug/.dwz/shared a b && mkdir -p store/.dwz && mv shared store/.dwz"
        ));
        assert_same(&folder, &["whole", "a --debug-dir store"]);
        folder.run("a").refused(&["supplementary file", "not found"]);
        folder.sh("cp whole store/.dwz/shared");
        folder.run("a --debug-dir store").refused(&["not the supplementary file"]);
    }
}

#[test]
#[ignore = "needs LLVM 22"]
fn mach_o_is_read_through_bundles_fat_files_and_debug_maps() {
    let folder = with_source();
    folder.sh(
        "for arch in arm64 x86_64; do
           clang-22 --target=$arch-apple-macos13 -O2 -gdwarf-5 -c plain.c -o $arch.o && llvm-ar rc $arch.a $arch.o
           link=\"ld64.lld -arch $arch -platform_version macos 13 13 -dylib -undefined dynamic_lookup\"
           $link $arch.o -o $arch && $link -all_load $arch.a -dead_strip -exported_symbol _live -o $arch-live
         done
         llvm-lipo -create arm64 x86_64 -output fat && llvm-lipo -create arm64.o x86_64.o -output fat.o
         mkdir kept && cp arm64-live fat kept && dsymutil kept/arm64-live && LIPO=llvm-lipo dsymutil x86_64 -o kept/fat.dSYM",
    );
    assert_same(&folder, &["arm64.o", "arm64", "fat --arch arm64", "fat.o --arch arm64"]);
    assert_same(&folder, &["x86_64.o", "x86_64", "kept/fat --arch x86_64", "kept/fat.dSYM"]);
    assert_same(&folder, &["kept/arm64-live.dSYM", "arm64-live"]);
    assert_eq!(figures(&folder.json("arm64-live"))[0], 1);
    folder.sh("clang-22 --target=arm64_32-apple-watchos -O2 -g -c plain.c && llvm-lipo -create plain.o x86_64.o -output watch.o");
    assert_same(&folder, &["plain.o", "watch.o --arch arm64_32"]);
    folder.run("fat").refused(&["fat file", "arm64", "x86_64", "--arch"]);
    folder.sh("rm arm64.a && clang-22 --target=arm64-apple-macos13 -g -c $corpora/cases/src/omitted.c -o arm64.o");
    folder.run("arm64-live").refused(&["arm64.a", "not found"]);
    folder.run("arm64").refused(&["arm64.o", "has changed"]);
    assert_same(&folder, &["kept/arm64-live.dSYM", "kept/arm64-live"]);
}

#[test]
#[ignore = "needs LLVM 22"]
fn slices_of_one_family_are_told_apart() {
    let folder = with_source();
    folder.sh(
        "for arch in arm64 x86_64 armv7; do clang-22 --target=$arch-apple-darwin -w -O0 -g -c plain.c -o $arch.o; done
         for arch in arm64e x86_64h armv7s; do clang-22 --target=$arch-apple-darwin -w -O2 -g -c plain.c -o $arch.o; done
         for arch in arm64 arm64e; do llvm-ar rc $arch.a $arch.o; done
         llvm-lipo -create *.o -output fat && llvm-lipo -create *.a -output archives
         llvm-lipo -create arm64e.o x86_64.o -output two",
    );
    for arch in ["arm64", "arm64e", "x86_64", "x86_64h", "armv7", "armv7s"] {
        assert_same(&folder, &[&format!("{arch}.o"), &format!("fat --arch {arch}")]);
    }
    assert_same(&folder, &["arm64e.o", "archives --arch arm64e", "two --arch arm64", "arm64e.o --arch arm64"]);
    folder.run("archives").refused(&["arm64, arm64e"]);
    folder.run("fat --arch arm").refused(&["armv7, armv7s"]);
    folder.run("arm64.o --arch arm64e").refused(&["is for arm64, not arm64e"]);
}

/// Shell functions that compile `FILE.c` to `FILE.o`, and link the objects here to `app`.
const MACH_O_TOOLS: &str = "
    compile() { clang-22 --target=x86_64-apple-macos13 -c ../$1.c ${@:2}; }
    link() { ld64.lld -arch x86_64 -platform_version macos 13 13 -undefined dynamic_lookup -e _kept *.o -o app; }
";

fn with_mapped_program(link: &str) -> Folder {
    let folder = with_source();
    folder.write("kept.c", "int get(int); int kept(int x) { int y = get(x); return get(y) + x; }");
    folder.sh(&format!(
        "{MACH_O_TOOLS} mkdir build && cd build && compile kept -O2 -g && compile plain -O2 -g
         touch -d 2020-01-01 *.o && {link} && dsymutil app -o ../linked.dSYM"
    ));
    folder
}

#[test]
#[ignore = "needs LLVM 22"]
fn a_unit_that_leaves_the_debug_map_is_lost_as_it_is_from_a_dsym() {
    let folder = with_mapped_program("link");
    folder.sh(&format!(
        "{MACH_O_TOOLS} mkdir new && cd new && compile kept -O2 -g && compile plain -O2 && link && dsymutil app -o ../new.dSYM"
    ));
    let diff = |pair| folder.run(&format!("diff {pair} --max-drop 0 --max-lost 0 --format csv")).exits(1).stdout;
    assert_eq!(diff("build/app new/app"), diff("linked.dSYM new.dSYM"));
    assert_eq!(folder.json("new/app")["totals"]["code_bytes"], folder.json("new.dSYM")["totals"]["code_bytes"]);
}

#[test]
#[ignore = "needs LLVM 22"]
fn an_object_built_again_after_the_link_is_not_taken_for_the_linked_one() {
    let folder = with_mapped_program("link");
    folder.sh(&format!("{MACH_O_TOOLS} cp -r build copy && cd build && compile kept -O0 -g"));
    folder.run("build/app").refused(&["kept.o", "has changed"]);
    assert_same(&folder, &["linked.dSYM", "copy/app"]);

    // The same code with less debug info, which only the time gives away.
    let folder = with_mapped_program("ZERO_AR_DATE=0 link");
    assert_same(&folder, &["linked.dSYM", "build/app"]);
    folder.sh(&format!("{MACH_O_TOOLS} cp -r build copy && cd build && compile kept -O2 -g1"));
    folder.run("build/app").refused(&["kept.o", "has changed"]);
    assert_same(&folder, &["linked.dSYM", "copy/app"]);
}

#[test]
#[ignore = "needs LLVM 22"]
fn windows_and_webassembly_programs_match_their_objects() {
    let folder = with_source();
    folder.write("rest.c", "int shared; int get(int n) { return n; }");
    folder.sh(
        "for target in x86_64-w64-mingw32 i686-w64-mingw32 wasm32; do
           clang-22 --target=$target -O2 -g -ffunction-sections -c plain.c -o $target.o && clang-22 --target=$target -c rest.c -o rest-$target.o
         done
         for arch in x86_64 i686; do lld-link -lldmingw -dll -noentry -debug:dwarf -opt:noref -safeseh:no {,rest-}$arch-w64-mingw32.o -out:$arch.dll; done
         wasm-ld --no-entry --export-all {,rest-}wasm32.o -o module.wasm",
    );
    assert_same(&folder, &["x86_64.dll", "x86_64-w64-mingw32.o"]);
    assert_same(&folder, &["i686.dll", "i686-w64-mingw32.o"]);
    assert_same(&folder, &["module.wasm", "wasm32.o"]);
}

#[test]
#[ignore = "needs LLVM 22"]
fn other_kinds_of_debug_info_are_named() {
    let folder = with_source();
    folder.write("one.c", "int one(void) { return 1; }");
    folder.sh(
        "clang-22 --target=x86_64-pc-windows-msvc -g -gcodeview -c one.c -o one.obj && lld-link -dll -noentry -debug one.obj
         clang-22 -g -flto -c a.c -o bitcode.o && gcc -g -flto -c a.c -o gcc.o && gcc -g -gsplit-dwarf -c one.c
         clang-22 -gline-tables-only -c one.c -o lines.o && clang-22 --target=powerpc64-ibm-aix -g -c one.c -o aix.o",
    );
    let causes = [
        ("one.dll", "one.pdb"),
        ("one.pdb", "is a PDB"),
        ("one.obj", "CodeView"),
        ("bitcode.o", "LLVM bitcode"),
        ("gcc.o", "LTO bytecode"),
        ("aix.o", "is XCOFF"),
    ];
    folder.run("--statistics aix.o").refused(&["aix.o", "is XCOFF"]);
    for (file, cause) in causes.into_iter().chain([("one.dwo", "split DWARF"), ("lines.o", "-gline-tables-only")]) {
        folder.run(file).refused(&[file, cause]);
    }
}

#[test]
#[ignore = "needs LLVM 22"]
fn firmware_at_address_zero_is_told_from_discarded_code() {
    let folder = with_source();
    folder.sh(
        "clang-22 --target=thumbv7m-none-eabi -O2 -g -ffunction-sections -c plain.c
         for start in 0 4096; do ld.lld --gc-sections -e live --unresolved-symbols=ignore-all --image-base=0 -Ttext=$start plain.o -o at-$start; done",
    );
    assert_same(&folder, &["at-4096", "at-0"]);
    let (low, high) = (folder.json("at-0 --by function"), folder.json("at-4096 --by function"));
    assert_eq!([&low["rows"], &low["totals"]["line_rows"]], [&high["rows"], &high["totals"]["line_rows"]]);
    assert_eq!(low["totals"]["discarded_functions"], 1);
}

#[test]
#[ignore = "needs Go"]
fn go_programs_are_read_for_each_system() {
    let folder = Folder::new();
    folder.write("main.go", "package main\n\n//go:noinline\nfunc area(w, h int) int { return w * h }\nfunc main() { println(area(2, 3)) }\n");
    folder.sh(
        "export GOCACHE=$PWD/cache GOPATH=$PWD/go GOARCH=amd64 CGO_ENABLED=0
         for os in linux darwin windows; do GOOS=$os go build -o $os main.go; done && go build -ldflags=-compressdwarf=false -o plain main.go",
    );
    assert_same(&folder, &["plain", "linux"]);
    for system in ["linux", "darwin", "windows"] {
        let report = folder.json(&format!("{system} --function main.area --by namespace,variable --sort name"));
        let row = &report["rows"][0];
        assert_eq!([&row["namespace"], &row["variable"], &row["function"]], ["main", "h", "main.area"], "{system}");
    }
}

#[test]
#[ignore = "needs LLVM 22, dwz and Lua"]
fn lua_has_the_same_totals_in_every_packaging() {
    for (compiler, package) in [
        ("gcc -O2 -g", "dwz whole -o packed"),
        ("clang-22 -O2 -g", "llvm-dwp $split/*.dwo -o packed.dwp; cp $split/lua packed"),
    ] {
        let (plain, split, folder) =
            (lua(compiler).path(""), lua(&format!("{compiler} -gsplit-dwarf")).path(""), Folder::new());
        folder.sh(&format!(
            "plain={} split={}; mkdir objects; cp $plain/l*.o objects; cp $plain/lua whole; cp $split/lua split; ar rc lua.a objects/*.o
             clang-22 -fuse-ld=lld -Wl,--compress-debug-sections=zstd objects/*.o -lm -o zstd
             objcopy --only-keep-debug whole lua.debug; objcopy -S --add-gnu-debuglink=lua.debug whole stripped; {package}",
            plain.display(),
            split.display()
        ));
        assert_same(&folder, &["whole", "objects", "lua.a", "zstd", "stripped", "packed"]);
        if compiler.starts_with("clang") {
            assert_same(&folder, &["whole", "split"]);
        }
        // In split DWARF, GCC leaves out implicit pointers to string constants.
        let others = |name: &str| {
            let report = folder.json(name);
            (figures(&report)[5], figures(&report)[6] - report["totals"]["implicit_pointer_bytes"].as_u64().unwrap())
        };
        assert_eq!(others("split"), others("whole"));
    }
}
