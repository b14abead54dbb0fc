//! What the linker drops counts for nothing: the figures are those of a link that never had it.

use crate::support::Folder;
use crate::support::builds::figures;

const LINKERS: [&str; 5] =
    ["bfd", "gold", "lld", "mold", "lld -Wl,-z,dead-reloc-in-nonalloc=.debug_addr=0xffffffffffffffff"];

/// `dead.c` has enough code and data to reach past where a small program's own begin.
fn with_sources() -> Folder {
    let folder = Folder::new();
    let dead = (1..=120).map(|n| {
        format!("int use(long); int unused{n}[8] = {{{n}}}; int dead{n}(int a, int b) {{ use(a * {n}); return use(use(b) + a) + 1; }}\n")
    });
    let live =
        (1..=30).map(|n| format!("__attribute__((noinline)) int live{n}(int a) {{ return use(use(a + {n})) + a; }}\n"));
    let calls: String = (1..=30).map(|n| format!("+ live{n}(count)")).collect();
    folder.write("dead.c", dead.collect::<String>());
    folder.write(
        "main.c",
        format!("int use(long);\n{} int main(int count) {{ return 0 {calls}; }}", live.collect::<String>()),
    );
    folder.write("use.c", "volatile long seen = 1; int use(long value) { return seen = value; }");
    folder
}

#[track_caller]
fn assert_twins(folder: &Folder, collected: &str, plain: &str, context: &str) {
    let counted = |name: &str| {
        let report = folder.json(name);
        (figures(&report), ["line_rows", "folded_functions"].map(|field| report["totals"][field].as_u64().unwrap()))
    };
    assert_eq!(counted(collected), counted(plain), "{context}");
}

#[test]
#[ignore = "needs LLVM 22 and mold"]
fn a_collected_object_adds_no_function_whatever_the_linker_leaves() {
    let folder = with_sources();
    for compiler in [
        "gcc",
        "gcc -gdwarf-4 -gsplit-dwarf",
        "clang-22 -gsplit-dwarf",
        "clang-22 -mllvm -minimize-addr-in-v5=Form",
        "clang-22 -mllvm -minimize-addr-in-v5=Expressions",
    ] {
        folder.sh(&format!("{compiler} -w -O1 -g -c dead.c main.c use.c"));
        for linker in LINKERS {
            folder.sh(&format!(
                "link='gcc -Wl,--gc-sections -fuse-ld={linker}'
                 $link main.o use.o -o plain; $link dead.o main.o use.o -o collected
                 objcopy --strip-all --keep-section='.debug_*' collected no-symbols"
            ));
            let context = format!("{compiler}, {linker}");
            assert_twins(&folder, "collected", "plain", &context);
            assert_twins(&folder, "no-symbols", "plain", &context);
            assert_eq!(folder.json("collected")["totals"]["discarded_functions"], 120, "{context}");
        }
    }
}

#[test]
#[ignore = "needs LLVM 22"]
fn a_unit_keeps_its_live_section_when_it_loses_another() {
    let folder = with_sources();
    let in_own_section = |line: &str| match line.find("int live").or(line.find("int main")) {
        Some(at) => format!("{}__attribute__((section(\".text.kept\"))) {}\n", &line[..at], &line[at..]),
        None => format!("{line}\n"),
    };
    let live: Vec<String> = folder.read("main.c").lines().map(in_own_section).collect();
    let dead: Vec<String> = folder.read("dead.c").lines().map(|line| format!("{line}\n")).collect();
    let mixed = live.iter().zip(dead.chunks(3)).map(|(live, dead)| dead.concat() + live);
    folder.write("mixed.c", mixed.collect::<String>());
    folder.write("main.c", live.concat());
    for compiler in ["gcc", "clang-22 -gsplit-dwarf"] {
        folder.sh(&format!("{compiler} -w -O1 -g -c mixed.c main.c use.c"));
        for linker in ["gold", "lld"] {
            folder.sh(&format!(
                "for it in main mixed; do gcc -Wl,--gc-sections -fuse-ld={linker} $it.o use.o -o $it; done"
            ));
            assert_twins(&folder, "mixed", "main", &format!("{compiler}, {linker}"));
        }
    }
}

#[test]
#[ignore = "needs LLVM 22, gdb and mold"]
fn a_dropped_variable_has_no_location() {
    let folder = Folder::new();
    folder.write(
        "a.c",
        "int unused = 1, kept = 2; _Thread_local int own;
         int main(int count) { static const char tag[] __attribute__((used)) = \"version 1\"; static volatile int calls; return calls + kept + own; }",
    );
    for compiler in ["gcc", "clang-22"] {
        folder.sh(&format!("{compiler} -w -O2 -g -fdata-sections -c a.c"));
        for linker in LINKERS {
            folder.sh(&format!("gcc -fuse-ld={linker} -Wl,--gc-sections a.o -o a"));
            let symbols = folder.sh("nm a");
            let report = folder.json("a --by variable");
            let is_located = |name: &str| {
                report["rows"]
                    .as_array()
                    .unwrap()
                    .iter()
                    .any(|row| row["variable"] == name && row["covered_bytes"] != 0)
            };
            assert!(symbols.contains("calls") && !symbols.contains("unused") && !symbols.contains("tag."));
            assert!(is_located("calls") && !is_located("tag"), "{compiler}, {linker}");
            assert_eq!(report["totals"]["globals"], 2, "{compiler}, {linker}");
        }
    }
}

#[test]
#[ignore = "needs gold"]
fn globals_that_gold_leaves_at_their_offsets_are_not_counted() {
    let folder = with_sources();
    folder.sh(
        "gcc -w -O1 -g -c dead.c main.c use.c; gcc -fuse-ld=gold -Wl,--gc-sections dead.o main.o use.o -o collected",
    );
    assert_eq!(folder.json("collected")["totals"]["globals"], 1);
}
