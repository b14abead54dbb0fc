//! Blame and simulate leave the user's files as they were.

use super::{blame, corpus, write_script};
use crate::support::Folder;

/// Every file and folder, with the checksums of the files.
fn state(folder: &Folder) -> String {
    folder.sh("find . | sort; find . -type f -exec cksum {} + | sort")
}

/// Gives each `@` in the options a decoy file of its own, and checks that blame answers and changes nothing.
fn assert_leaves_decoys(folder: &Folder, [function, variable]: [&str; 2], command: &str, options: &str) {
    let mut command = format!("{command} ");
    for (number, text) in options.split('@').enumerate() {
        if number > 0 {
            folder.write(&format!("decoy{number}"), "mine");
            command += &format!("decoy{number}");
        }
        command += text;
    }
    let before = state(folder);
    assert_eq!(blame(folder, function, variable, &command)["variable"], variable);
    assert_eq!(state(folder), before, "{command}");
}

#[test]
fn gccs_outputs_are_left_alone() {
    let options = "-o @ -MD -MF @ -Wp,-MMD,@ -Xpreprocessor -MF -Xpreprocessor @ -Wa,-a=@ -Wa,--noexecstack,-adhln=@
        -Wa,--MD,@ -Xassembler -al=@ -Xassembler --MD -Xassembler @ --for-assembler=-a=@ -aux-info @ -aux-info=@
        -fdump-tree-all -fdump-tree-optimized=@ -fdump-final-insns=@ -fdump-go-spec=@ -fdump-ada-spec -fopt-info-all=@
        -fsave-optimization-record -fstack-usage -fcallgraph-info -ftest-coverage -fprofile-note=@ -save-temps=cwd
        -dumpdir ./ -dumpbase @ -time=@ -gsplit-dwarf";
    assert_leaves_decoys(&corpus(), ["step", "saved"], "gcc -O2 -g -c constant-argument.c", options);
}

#[test]
#[ignore = "needs clang 22"]
fn clangs_outputs_are_left_alone() {
    let options = "-o @ -MD -MF @ -MJ @ --serialize-diagnostics @ -ftime-trace=@ -foptimization-record-file=@
        -fproc-stat-report=@ -save-stats=cwd -save-temps=cwd -gen-cdb-fragment-path fragments -fstack-usage
        -fmodules -fmodules-cache-path=cache -fcrash-diagnostics-dir=crashes -Xclang -dependency-dot -Xclang @
        -Xclang -dependency-file -Xclang @ -Xclang -header-include-file -Xclang @ -Xclang -stats-file=@
        -Xclang -diagnostic-log-file -Xclang @ -Xclang -opt-record-file -Xclang @ -Xclang -stack-usage-file -Xclang @
        -Xclang -serialize-diagnostic-file -Xclang @ -Xclang -split-dwarf-output -Xclang @ -Xclang=-ftime-trace=@
        -Xclang -module-dependency-dir -Xclang modules -Xclang -coverage-notes-file=@ -Xclang -dump-minimization-hints=@
        -ftime-report -mllvm -info-output-file=@ -mllvm -ir-dump-directory -mllvm dumps";
    assert_leaves_decoys(&corpus(), ["locate", "slot"], "clang-22 -O1 -g -c reassociated.c", options);
}

#[test]
#[ignore = "needs a rustc with LLVM 22"]
fn rustcs_outputs_are_left_alone() {
    let options = "-o @ --emit=link=@,dep-info=@ --print cfg=@ --out-dir out -C incremental=steps -C save-temps
        -Zdump-mir=all -Zdump-mir-dir=mir -Zself-profile -Znll-facts -Zremark-dir=remarks -Ztemps-dir=temps
        -Zmetrics-dir=metrics -Zdump-mono-stats -Zllvm-time-trace";
    let command = "RUSTC_BOOTSTRAP=1 rustc -O -g --edition 2024 --crate-type lib dead-load.rs";
    assert_leaves_decoys(&corpus(), ["report", "loaded"], command, options);
}

#[test]
fn gccs_compiled_modules_are_read_and_left_alone() {
    let folder = Folder::new();
    folder.write("base.cpp", "export module base;\nexport int one() { return 1; }\n");
    folder.write("top.cpp", "export module top;\nimport base;\nexport int next(int n) { return n + one(); }\n");
    folder.write("modules.map", "$root built\nbase base.gcm\ntop top.gcm\n");
    for mapper in ["", "-fmodule-mapper=modules.map"] {
        let compiler = format!("g++ -std=c++20 -fmodules-ts {mapper} -g -c");
        folder.sh(&format!("mkdir -p built; {compiler} base.cpp top.cpp"));
        let before = state(&folder);
        folder.run(&format!("blame --top 1 -- {compiler} -O2 top.cpp")).exits(0);
        assert_eq!(state(&folder), before);
    }
}

#[test]
#[cfg(target_os = "linux")]
#[ignore = "needs a kernel with Landlock"]
fn an_output_that_no_list_knows_is_refused() {
    let folder = corpus();
    write_script(&folder, "cc", "[ $1 = --version ] || echo theirs > decoy || exit\nexec gcc \"$@\"");
    folder.write("decoy", "mine");
    let command = "blame --function step --variable saved -- ./cc -O2 -g -c constant-argument.c";
    folder.run(command).refused(&["decoy", "temporary folder", "DBGSTATS_WRITABLE"]);
    assert_eq!(folder.read("decoy"), "mine");
    folder.command().env("DBGSTATS_WRITABLE", folder.path("")).args(command.split(' ')).assert().success();
}

#[test]
#[ignore = "needs clang 22 and LLVM 22"]
fn a_reproducer_replaces_only_an_earlier_one() {
    let folder = corpus();
    let reduce = |options: &str| {
        folder.run(&format!("blame {options} --reduce . --timeout 0 -- clang-22 -O1 -g -c reassociated.c"))
    };
    let one = "--function locate --variable slot";
    for (name, options) in [("test.sh", one), ("report.md", one), ("1-slot/show.sh", "--top 1")] {
        folder.write(name, "mine");
        let before = state(&folder);
        reduce(options).refused(&[name, "--reduce"]);
        assert_eq!(state(&folder), before);
        folder.sh(&format!("rm {name}"));
    }
    reduce(one).exits(0);
    reduce(one).exits(0);
    folder.sh("echo 'My notes' >> report.md");
    reduce(one).refused(&["report.md"]);
}

#[test]
fn kept_objects_replace_only_earlier_ones() {
    let folder = Folder::new();
    folder.sh("cp $corpora/ir/xor.ll .");
    folder.run("simulate xor.ll --keep .").exits(0);
    folder.run("simulate xor.ll --keep . --after none").exits(0);
    folder.write("after.o", "mine");
    let before = state(&folder);
    folder.run("simulate xor.ll --keep .").refused(&["after.o", "--keep"]);
    assert_eq!(state(&folder), before);
}

#[test]
#[ignore = "needs clang 22 and LLVM 22"]
fn an_interrupted_reduction_keeps_the_smallest_module_so_far() {
    let folder = corpus();
    folder.sh("mkdir bin; for tool in opt llc llvm-extract llvm-dwarfdump; do ln -s $(command -v $tool) bin; done");
    write_script(&folder, "bin/cc", "exec clang-22 \"$@\"");
    // This llvm-reduce makes one recognisable step, and then the user stops the run. That is done with TERM, since
    // the tests may have been started with Ctrl-C ignored.
    let reducer = "[ $# -gt 1 ] || exec llvm-reduce-22 \"$@\"
        sed 's/^source_filename = .*/source_filename = \"one step\"/' \"${@: -3:1}\" > \"${@: -1}\"
        kill -TERM $PPID; sleep 60";
    write_script(&folder, "bin/llvm-reduce", reducer);
    let run = folder.run("blame --function locate --variable slot --reduce out -- bin/cc -O1 -g -c reassociated.c");
    assert!(run.code.is_none() && run.stderr.contains("smallest module so far"), "{run:?}");
    assert!(folder.read("out/reduced.ll").contains("one step") && folder.path("out/report.md").exists());
}
