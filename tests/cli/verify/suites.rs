//! The manual's commands for test suites, run as they are written there.

use super::*;
use crate::support::repository;

/// The manual's block of commands that starts with these words.
fn commands_from_manual(start: &str) -> String {
    let manual = std::fs::read_to_string(repository().join("docs/verify.md")).unwrap();
    let block = manual.split("```sh\n").find(|block| block.starts_with(start)).unwrap();
    block.split("```").next().unwrap().to_owned()
}

/// Runs the commands, of which the last has to find the planted value and fail.
fn finds_the_planted(folder: &Folder, commands: &str) -> String {
    let prelude = format!("dbgstats() {{ '{}' \"$@\" || echo \"exit $?\"; }}", env!("CARGO_BIN_EXE_dbgstats"));
    let printed = folder.sh(&format!("{prelude}\n{commands}"));
    let is_found = printed.lines().any(|line| line.split_whitespace().take(2).eq(["wrong", "planted"]));
    assert!(is_found && printed.ends_with("exit 1\n"), "{printed}");
    printed
}

#[test]
fn the_commands_for_cargo_work() {
    let folder = Folder::new();
    folder.write("Cargo.toml", "[package]\nname = \"sample\"\nedition = \"2024\"\n[workspace]\n");
    let source = "
        use std::hint::black_box;
        #[inline(never)]
        pub fn double(number: u32) -> u32 {
            let planted = black_box(if cfg!(debug_assertions) { 1u32 } else { 2 });
            black_box(&planted);
            black_box(2 * number)
        }
        #[test]
        fn small() { assert_eq!(double(2), 4); }
        #[test]
        fn large() { assert_eq!(double(50), 100); }";
    folder.write("src/lib.rs", source);
    let commands = commands_from_manual("cargo test").replace("NAME-HASH", "sample-????????????????");
    // The settings with which these tests were built are not a user's.
    finds_the_planted(&folder, &format!("unset ${{!CARGO_PROFILE_@}} CARGO_TARGET_DIR RUSTFLAGS\n{commands}"));
}

#[test]
#[ignore = "needs cmake and GoogleTest"]
fn the_commands_for_cmake_work() {
    let folder = Folder::new();
    let project = "
        cmake_minimum_required(VERSION 3.20)
        project(sample CXX)
        find_package(GTest REQUIRED)
        add_library(work SHARED work.cpp)
        add_executable(tests tests.cpp)
        target_link_libraries(tests work GTest::gtest_main)";
    let library = "
        volatile int seen;
        int twice(int number) {
          #ifdef NDEBUG
          #define PLANTED 2
          #else
          #define PLANTED 1
          #endif
          int planted = PLANTED;
          seen = number;
          return 2 * number;
        }";
    folder.write("CMakeLists.txt", project);
    folder.write("work.cpp", library);
    folder.write(
        "tests.cpp",
        "#include <gtest/gtest.h>\nint twice(int);\nTEST(Work, Twice) { EXPECT_EQ(twice(2), 4); }\n",
    );
    let printed = finds_the_planted(&folder, &commands_from_manual("cmake"));
    assert!(printed.contains("work.cpp:10"), "{printed}");
}
