//! Real LLVM as the oracle.

use super::{generator, records};
use crate::support::{Folder, sources};

/// Checks that we leave `in.ll` as `opt -passes=dce` does, and returns our count of salvages. Both
/// results are printed by opt, which also verifies ours.
fn same_as_dce(folder: &Folder) -> u64 {
    let report = folder.json("salvage in.ll -o out.ll");
    folder.sh("opt -S -disable-verify -passes=dce < in.ll > theirs.ll && opt -S -passes=verify < out.ll > ours.ll");
    // opt salvages a declare through a bitcast from `double`, which its own verifier rejects. We kill it.
    let (mut ours, mut theirs) = (folder.read("ours.ll"), folder.read("theirs.ll"));
    let pairs = ours.lines().zip(theirs.lines()).filter(|(_, theirs)| !theirs.contains("#dbg_declare(double"));
    (ours, theirs) = pairs.map(|(ours, theirs)| (format!("{ours}\n"), format!("{theirs}\n"))).unzip();
    records(&ours).iter().zip(records(&theirs)).for_each(|(ours, theirs)| assert_eq!(*ours, theirs));
    // Comments list predecessors in no fixed order.
    let code =
        |text: &str| text.lines().map(|line| line.split("; preds").next().unwrap().to_owned()).collect::<Vec<_>>();
    assert!(code(&ours) == code(&theirs), "the records agree, but the instructions do not");
    report["salvaged"].as_u64().unwrap()
}

#[test]
#[ignore = "needs opt and llc"]
fn generated_modules_match_opt() {
    let folder = Folder::new();
    for seed in 0..4 {
        folder.write("in.ll", generator::module(seed, 200));
        assert!(same_as_dce(&folder) > 1000);
    }
    folder.run("salvage in.ll --policy exact -o exact.ll").exits(0);
    folder.sh("llc -O2 -filetype=obj exact.ll && llvm-dwarfdump --verify --quiet exact.o");
}

#[test]
#[ignore = "needs opt"]
fn a_rust_crate_matches_opt() {
    let folder = Folder::new();
    let rustc = "rustc --edition 2021 --crate-type lib -g --emit llvm-ir $corpora/ir/words.rs";
    folder.sh(&format!("{rustc} -o raw.ll && opt -S -passes=sroa raw.ll -o in.ll"));
    assert!(same_as_dce(&folder) > 10);
    folder.run("salvage raw.ll --policy exact --check -o promoted.ll").exits(0);
    folder.sh(&format!("opt -disable-output promoted.ll && {rustc} -O -o in.ll"));
    same_as_dce(&folder);
}

#[test]
#[ignore = "needs clang-22, opt and Lua's sources"]
fn optimised_c_and_cpp_match_opt() {
    let folder = Folder::new();
    let lua = sources("lua");
    for source in [&format!("{}/lvm.c", lua.display()), "-std=c++20 $corpora/ir/coroutines.cpp"] {
        folder.sh(&format!("clang -g -O2 -S -emit-llvm {source} -o in.ll"));
        same_as_dce(&folder);
    }
}

/// Promotion rewrites real code, so the result has to run as well as verify.
#[test]
#[ignore = "needs clang 14, 19 and 22, and Lua's sources"]
fn each_clang_reads_back_what_we_make_of_its_ir() {
    let (folder, lua) = (Folder::new(), sources("lua"));
    for (version, level) in [(14, 0), (14, 2), (19, 0), (22, 0)] {
        let clang = format!("clang++-{version} -w -g");
        folder.sh(&format!(
            "{clang} -O{level} -S -emit-llvm -std=c++20 $corpora/ir/coroutines.cpp -o cpp.ll
             {clang} -O{level} -S -emit-llvm -x c {}/lvm.c -o lvm.ll
             mkdir -p out",
            lua.display()
        ));
        let report = folder.json("salvage cpp.ll lvm.ll --policy exact -o out");
        assert_eq!(report["promoted_allocas"].as_u64().unwrap() > 1000, level == 0);
        let opt = if version == 14 { "opt-14" } else { "opt" };
        // Invalid debug info is only a warning.
        let printed = folder.sh(&format!(
            "clang++-{version} -Werror -c out/lvm.ll && clang++-{version} -Werror out/cpp.ll -o program && ./program
             {opt} -disable-output out/lvm.ll 2>&1 && {opt} -disable-output out/cpp.ll 2>&1"
        ));
        assert_eq!(printed, "1156 3 18446744073709551613\n");
    }
}
