//! Each guide runs as written.

use crate::support::{Folder, repository};

/// Runs the `sh` blocks of a page in turn, and returns what they print.
fn run_page(folder: &Folder, page: &str) -> String {
    let script: String = page.split("```").filter_map(|block| block.strip_prefix("sh\n")).collect();
    let program = env!("CARGO_BIN_EXE_dbgstats");
    folder.sh(&format!("unset CARGO_TARGET_DIR\nPATH=$(dirname {program}):$PATH\nexec 2>&1\n{script}"))
}

/// Also checks that the output which the guide quotes, as an indented line, is printed.
fn run_guide(folder: &Folder, name: &str) -> String {
    let page = std::fs::read_to_string(repository().join("docs/guides").join(name)).unwrap();
    let printed = run_page(folder, &page);
    let prose = page.split("```").step_by(2).flat_map(str::lines);
    for quoted in prose.filter_map(|line| line.strip_prefix("    ")) {
        assert!(printed.contains(quoted), "{quoted:?} is not in {printed}");
    }
    printed
}

fn cmake_project() -> Folder {
    let folder = Folder::new();
    folder.write(
        "CMakeLists.txt",
        "cmake_minimum_required(VERSION 3.20)\nproject(app C)\nadd_executable(app ledger.c)\n",
    );
    folder.sh("cp $corpora/programs/ledger.c .");
    folder
}

#[track_caller]
fn assert_gate_passes_and_fails(folder: &Folder, printed: &str) {
    assert!(printed.contains("The gate works.") && printed.contains("FAILED max-undescribed"), "{printed}");
    assert!(!folder.read("comment.md").contains("FAILED") && folder.path("report.html").exists());
}

#[test]
#[ignore = "needs CMake"]
fn a_cmake_project_is_gated() {
    let folder = cmake_project();
    assert_gate_passes_and_fails(&folder, &run_guide(&folder, "cmake.md"));
}

#[test]
fn a_cargo_project_is_gated() {
    let folder = Folder::new();
    folder.write("Cargo.toml", "[package]\nname = 'app'\nedition = '2021'\n[workspace]\n");
    folder.sh("mkdir src; cp $corpora/programs/words.rs src/main.rs");
    assert_gate_passes_and_fails(&folder, &run_guide(&folder, "cargo.md"));
}

#[test]
#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
#[ignore = "needs clang 22 and gdb"]
fn a_value_is_given_back() {
    let printed = run_guide(&Folder::new(), "recover.md");
    assert!(printed.contains("$1 = <optimized out>"), "{printed}");
}

#[test]
#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
#[ignore = "needs clang 22 and LLVM 22"]
fn a_compiler_bug_is_ready_to_file() {
    let folder = Folder::new();
    let printed = run_guide(&folder, "compiler-bug.md");
    assert!(printed.contains("the variable holds only") && printed.contains("No pass loses raw"), "{printed}");
    assert!(folder.read("bugs/1-back/report.md").contains("opt -S -passes=instcombine"));
}

#[test]
#[ignore = "needs CMake"]
fn the_short_forms_in_the_readme_run() {
    let readme = std::fs::read_to_string(repository().join("README.md")).unwrap();
    let section = readme.split("\n## ").find(|section| section.starts_with("Start here")).unwrap();
    let folder = cmake_project();
    let printed = run_page(&folder, section);
    assert!(printed.contains("max-undescribed") && folder.path("app.fixed").exists(), "{printed}");
    // CMake's own programs in the build folder have no debug info, and would be warned of.
    assert!(!printed.contains("warning"), "{printed}");
}
