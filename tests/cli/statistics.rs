//! `--statistics`, against llvm-dwarfdump itself.

use object::{Object, ObjectSection};

use crate::support::builds::{cases, lua};
use crate::support::{Folder, Run};

#[track_caller]
fn assert_same_as_llvm(folder: &Folder, files: &str) {
    for file in files.split_whitespace() {
        let expected = folder.sh(&format!("llvm-dwarfdump --statistics {file}"));
        let run = folder.run(&format!("--statistics {file}")).exits(0);
        let differences: Vec<_> = run.stdout.lines().zip(expected.lines()).filter(|(ours, its)| ours != its).collect();
        assert_eq!(differences, [], "{file}");
        assert_eq!(run.stdout, expected, "{file}");
    }
}

#[test]
#[ignore = "needs gcc 12, LLVM 22 and dwz"]
fn every_case_prints_what_llvm_prints() {
    let names = cases().sh("tail -n +2 $corpora/cases/expected.tsv | cut -f 1");
    assert!(names.lines().count() > 50);
    assert_same_as_llvm(cases(), &names);
    assert_same_as_llvm(cases(), "refuse-stripped refuse-missing-dwo split5-main.dwo common.debug ./macho.dylib.dSYM/");
}

#[test]
#[ignore = "needs LLVM 22 and Lua's sources"]
fn lua_prints_what_llvm_prints() {
    for compiler in ["gcc -O2 -g", "clang-22 -O2 -g"] {
        assert_same_as_llvm(lua(compiler), "lua lvm.o");
    }
}

#[test]
#[ignore = "needs LLVM 22"]
fn rust_and_cxx_print_what_llvm_prints() {
    let folder = Folder::new();
    folder.sh("echo 'fn main() { println!(\"{:?}\", std::env::args().collect::<Vec<_>>()); }' > main.rs
        rustc -g -O main.rs
        printf '#include <map>\\nint f(std::map<int, int> &m) { return m[1]++; }' > map.cpp
        g++ -O2 -g -fdebug-types-section -c map.cpp -o type-units.o
        g++ -O2 -g -fdebug-types-section -gsplit-dwarf -c map.cpp -o split.o
        g++ -O2 -gdwarf-2 -c map.cpp -o version2.o
        clang++ -O2 -g -gsplit-dwarf=single -c map.cpp -o single.o
        clang++ -O2 -g -flto -fuse-ld=lld $corpora/cases/src/dwz-[ab].cpp -o lto");
    assert_same_as_llvm(&folder, "main type-units.o split.o version2.o single.o lto");
}

#[test]
#[ignore = "needs LLVM 22"]
fn other_targets_print_what_llvm_prints() {
    let folder = Folder::new();
    let made = folder.sh("for target in i386-linux aarch64-linux aarch64_be-linux armv7-linux-gnueabi riscv32 \
            powerpc64-linux powerpc64le-linux s390x-linux loongarch64-linux mips-linux msp430 wasm32 i686-mingw32 \
            aarch64-mingw32 x86_64-apple-macos13 arm64e-apple-macos13 armv7-apple-ios9 arm64_32-apple-watchos \
            armv7s-apple-ios9 armv7em-apple-darwin x86_64h-apple-macos13 bpfel bpfeb lanai amdgcn-amd-amdhsa avr; do
          clang -nogpulib --target=$target -O2 -g -ffunction-sections -c $corpora/cases/src/portable.c -o $target.o
          echo $target.o
        done
        llvm-lipo -create *-apple-*.o -output fat
        llvm-lipo -create x86_64-apple*.o -output one-slice
        llvm-ar rc inner.a i386-linux.o && llvm-ar rc --format=gnu outer.a inner.a s390x-linux.o");
    assert_same_as_llvm(&folder, &format!("{made} fat one-slice outer.a"));
}

#[test]
#[ignore = "needs gcc 12, LLVM 22 and dwz"]
fn what_llvm_leaves_out_in_silence_gets_a_warning() {
    let causes = [
        ("refuse-missing-dwo", "2 missing split units, such as gone-main.dwo"),
        ("same-debuglink", "holds no DWARF"),
        ("macho.dylib", "holds no DWARF"),
        ("split5-main.dwo", "holds no DWARF"),
        ("same-zlib-gnu", ".zdebug"),
        ("same-dwz-multi", "supplementary file"),
    ];
    for (file, cause) in causes {
        let run = cases().run(&format!("--statistics {file}")).exits(0);
        assert!(run.stderr.contains(file) && run.stderr.contains(cause), "{}", run.stderr);
    }
    assert_eq!(cases().run("--statistics same-plain split-v4 split-dwp same.a").exits(0).stderr, "");
}

/// The object names no folder, so it has the same bytes wherever the tests run, and so gets the same damage.
fn with_object() -> Folder {
    let folder = Folder::new();
    folder.sh("cp $corpora/cases/src/gnu-operators.c a.c; cc -O2 -g -fdebug-prefix-map=$PWD=. -c a.c");
    folder
}

#[test]
fn objects_before_an_unusable_file_are_printed_in_order() {
    let folder = with_object();
    folder.sh("cp a.o b.o");
    let run = folder.run("--statistics a.o b.o absent a.o").exits(2);
    let objects = serde_json::Deserializer::from_str(&run.stdout).into_iter::<serde_json::Value>();
    assert_eq!(objects.map(|object| object.unwrap()["file"].clone()).collect::<Vec<_>>(), ["a.o", "b.o"]);
    assert!(run.stderr.contains("absent: no such file"));
    folder.run("--statistics .").refused(&["folder"]);
}

#[test]
fn report_options_are_refused_and_the_configuration_is_not_read() {
    let folder = with_object();
    for option in ["--by file", "--format csv", "-o out.json", "--include x", "--min-coverage 5", "--debug-dir ."] {
        folder.run(&format!("--statistics a.o {option}")).refused(&["cannot be used with"]);
    }
    folder.write("dbgstats.toml", "not toml");
    assert_eq!(folder.run("--statistics a.o -j 1").exits(0).json()["version"], 9);
}

/// Where the file holds the contents of its debug sections.
fn debug_offsets(file: &[u8]) -> Vec<usize> {
    let mut offsets = Vec::new();
    for section in object::File::parse(file).unwrap().sections() {
        if section.name().unwrap().starts_with(".debug_") {
            let (start, size) = section.file_range().unwrap();
            offsets.extend(start as usize..(start + size) as usize);
        }
    }
    offsets
}

/// Writes `damaged.o` many times, each with four bytes of `a.o` changed, and gives `check` each run on it. `targets`
/// lists the offsets to choose from.
fn for_each_damaged(folder: &Folder, targets: fn(&[u8]) -> Vec<usize>, mut check: impl FnMut(Run)) {
    let original = std::fs::read(folder.path("a.o")).unwrap();
    let targets = targets(&original);
    let mut state = 1u64;
    let mut random = || {
        state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (state >> 33) as usize
    };
    for _ in 0..300 {
        let mut bytes = original.clone();
        for _ in 0..4 {
            bytes[targets[random() % targets.len()]] = [0, 0xff, random() as u8][random() % 3];
        }
        folder.write("damaged.o", bytes);
        check(folder.run("--statistics damaged.o"));
    }
}

#[test]
fn damaged_bytes_give_a_report_or_an_error_that_names_the_file() {
    let anywhere = |file: &[u8]| Vec::from_iter(0..file.len());
    for_each_damaged(&with_object(), anywhere, |run| {
        if run.code == Some(0) {
            assert_eq!(run.json()["file"], "damaged.o");
        } else {
            run.refused(&["damaged.o"]);
        }
    });
}

#[test]
#[ignore = "needs LLVM 22"]
fn damaged_contents_that_neither_tool_notices_give_llvms_figures() {
    let folder = with_object();

    let (mut compared, mut changed) = (0, 0);
    let undamaged = folder.run("--statistics a.o").stdout.replace("a.o", "damaged.o");
    for_each_damaged(&folder, debug_offsets, |run| {
        if run.code != Some(0) || !run.stderr.is_empty() {
            return;
        }
        let expected = folder.sh("llvm-dwarfdump --statistics damaged.o 2> warnings || echo failed >> warnings");
        if folder.read("warnings").is_empty() {
            assert_eq!(run.stdout, expected);
            compared += 1;
            changed += usize::from(expected != undamaged);
        }
    });
    assert!(compared > 50 && changed > 5, "{compared} were compared, and the damage changed {changed} of them");
}
