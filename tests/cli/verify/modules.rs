//! Shared libraries, and the programs that a program starts.

use super::*;

const LIBRARY: &str = "
    volatile int seen;
    int work(int given) {
      int planted = PLANTED;
      seen = given;
      return 0;
    }
    #ifdef PROGRAM
    int main(int count, char **words) { return work(count); }
    #endif";

/// The folders `old` and `new`, each with `libwork.so`, with the same code as the program `tool`, and with `app`.
fn project(source: &str, libraries: &str) -> Folder {
    let folder = Folder::new();
    folder.write("work.c", LIBRARY);
    folder.write("app.c", format!("{PRELUDE}#include <dlfcn.h>\n{source}"));
    for (flags, name) in [("-O0 -DPLANTED=1", "old"), ("-O2 -DPLANTED=2", "new")] {
        let compile = format!("gcc -g -w {flags} -fno-inline");
        folder.sh(&format!(
            "mkdir {name}; {compile} -shared -fPIC work.c -o {name}/libwork.so; {compile} -DPROGRAM work.c -o {name}/tool
            {compile} -DTOOL='\"{name}/tool\"' app.c -L{name} {libraries} -Wl,-rpath,'$ORIGIN' -o {name}/app"
        ));
    }
    folder
}

/// The reason why the module is not watched, or null if it is.
fn reason_for<'a>(report: &'a Value, name: &str) -> &'a Value {
    let modules = report["modules"].as_array().unwrap();
    &modules.iter().find(|module| text(module, "name").ends_with(name)).unwrap()["reason"]
}

#[track_caller]
fn finds_the_planted_in(folder: &Folder, module: &str) -> Value {
    let report = report(folder, "old/app new/app");
    assert_eq!(Vec::from_iter(found(&report)), ["planted"], "{report:#}");
    assert!(text(&rows(&report)[0], "module").ends_with(module) && reason_for(&report, module).is_null());
    confirm_in_gdb(folder, &report);
    report
}

#[test]
#[ignore = "needs gdb"]
fn a_linked_library_is_watched_if_it_can_be() {
    let folder = project("int main(int count) {\n return work(count);\n}", "-lwork");
    assert_eq!(reason_for(&finds_the_planted_in(&folder, "new/libwork.so"), "libc.so.6"), "same_file");
    assert!(found(&report(&folder, "old/app new/app --function work")).contains("planted"));
    for (flags, reason) in [("-g -O2", "optimised"), ("-O0", "no_debug_info")] {
        folder.sh(&format!("gcc {flags} -DPLANTED=1 -shared -fPIC work.c -o old/libwork.so"));
        assert_eq!(reason_for(&report(&folder, "old/app new/app"), "libwork.so"), reason);
    }
    assert!(folder.run("verify old/app new/app").stdout.contains("has no readable debug info: libwork.so"));
}

#[test]
#[ignore = "needs gdb"]
fn a_library_that_is_loaded_late_and_again_is_watched() {
    let source = "
        int main(void) {
          for (int turn = 0; turn < 2; turn++) {
            void *library = dlopen(\"libwork.so\", RTLD_NOW);
            ((int (*)(int))dlsym(library, \"work\"))(turn);
            dlclose(library);
          }
        }";
    let report = finds_the_planted_in(&project(source, ""), "new/libwork.so");
    assert_eq!(report["build"]["ending"], "exited with status 0");
}

#[test]
#[ignore = "needs gdb"]
fn a_program_that_a_test_starts_is_watched() {
    for start in ["if (!fork()) execl(TOOL, TOOL, (char *)0);\n wait(0);", "system(\"exec \" TOOL);"] {
        finds_the_planted_in(&project(&format!("int main(void) {{\n {start}\n return 0;\n}}"), ""), "new/tool");
    }
}

/// The reference has the build's path as its own name, so it starts the build.
#[test]
fn what_a_program_does_after_starting_itself_is_not_judged() {
    let source = "
        __attribute__((noipa)) void step(int depth) {\n use(depth);\n}
        int main(int count, char **words) {
          int planted = PLANTED;
          step(count);
          if (count == 1) execl(words[0], words[0], \"again\", (char *)0);
          return 0;
        }";
    assert!(finds_only_the_planted(&pair("gcc", source))["not_judged"]["unwatched"].as_u64().unwrap() > 0);
}

#[test]
#[ignore = "needs gdb"]
fn a_backtrace_goes_on_through_code_that_is_not_watched() {
    let source = "
        int compare(const void *one, const void *other) { return *(int *)one - *(int *)other; }
        int numbers[] = {2, 1};
        int main(void) {
          { int planted = PLANTED;
            qsort(numbers, 2, sizeof(int), compare); }
          return 0;
        }";
    let folder = pair("gcc", source);
    let report = finds_only_the_planted(&folder);
    // Only the stop in `compare` has `main` as an outer frame.
    assert_eq!(report["outer_frames"]["wrong"], 1, "{report:#}");
    confirm_in_gdb(&folder, &report);
}
