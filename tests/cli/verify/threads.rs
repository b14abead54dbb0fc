//! Threads, and the test harnesses that start them.

use super::processes::program;
use super::*;

/// Runs `work` in each of three threads, with the thread's number as `id`.
fn with_workers(definitions: &str, work: &str) -> Folder {
    let definitions = format!(
        "#include <pthread.h>\n{definitions}\nvoid *work(void *argument) {{\n int id = *(int *)argument;\n{work}\n return 0;\n}}"
    );
    let statements = "
        static pthread_t workers[3];
        static int ids[3] = {0, 1, 2};
        for (int i = 0; i < 3; i++) pthread_create(&workers[i], 0, work, &ids[i]);
        for (int i = 0; i < 3; i++) pthread_join(workers[i], 0);";
    program(&definitions, statements)
}

#[test]
#[ignore = "needs gdb"]
fn a_value_in_a_worker_is_judged() {
    let folder = with_workers("", "int own = 10 * id + PLANTED;\nuse(id);\nuse(id);");
    let report = report(&folder, "old new");
    assert_eq!(Vec::from_iter(found(&report)), ["own", "planted"], "{report:#}");
    confirm_in_gdb(&folder, &report);
}

/// In the build the first worker dawdles, so it draws another ticket than in the reference.
#[test]
fn a_value_that_depends_on_scheduling_is_no_finding() {
    let work = "
        if (PLANTED == 2 && id == 0) usleep(50000);
        int mixed = 10 * id + __atomic_fetch_add(&tickets, 1, __ATOMIC_SEQ_CST);
        use(mixed);
        use(mixed);";
    finds_only_the_planted(&with_workers("int tickets;", work));
}

#[test]
fn no_breakpoint_is_missed_or_hit_twice() {
    let stops = |turns: u32| {
        let work = format!(
            "for (int turn = 0; turn < {turns}; turn++) {{\n use(turn);\n if (turn % 64 == 1) sched_yield();\n}}"
        );
        let report = report(&with_workers("", &work), "old old --hits 1000000");
        assert!(rows(&report).is_empty(), "{report:#}");
        report["build"]["stops"].as_u64().unwrap()
    };
    // Each further 640 turns must cost the same, though the threads change places at other points.
    let [few, more, most] = [640, 1280, 1920].map(stops);
    assert!(more - few == most - more && (more - few) % 3 == 0 && more - few > 3 * 640, "{few} {more} {most}");
}

#[test]
fn a_thread_that_spins_lets_the_others_run() {
    let work =
        "while (__atomic_load_n(&next, __ATOMIC_SEQ_CST) != 2 - id);\n__atomic_fetch_add(&next, 1, __ATOMIC_SEQ_CST);";
    let report = finds_only_the_planted(&with_workers("int next;", work));
    assert_eq!(report["build"]["ending"], "exited with status 0");
}

#[test]
fn a_worker_may_end_or_replace_the_process() {
    for ending in ["exit(5)", "execl(\"/bin/sh\", \"sh\", \"-c\", \"exit 5\", (char *)0)"] {
        let report = finds_only_the_planted(&with_workers("", &format!("if (id == 1) {ending};\npause();")));
        assert_eq!(report["build"]["ending"], "exited with status 5");
    }
}

#[test]
fn rust_tests_are_judged_though_they_print_their_time() {
    let source = "
        #[inline(never)]
        pub fn digits(mut number: u32) -> u32 {
            let planted = std::hint::black_box(if cfg!(planted) { 2 } else { 1 });
            let mut count = 1;
            while number >= 10 {
                number /= 10;
                count += 1;
            }
            std::hint::black_box(&planted);
            count
        }
        #[test]
        fn counts() { assert_eq!(digits(std::hint::black_box(12345)), 5); }
        #[test]
        #[should_panic]
        fn panics() { assert_eq!(digits(std::hint::black_box(7)), 2); }";
    let folder = Folder::new();
    folder.write("a.rs", source);
    folder.sh("rustc --test -Awarnings -g a.rs -o old; rustc --test -Awarnings -g -O --cfg planted a.rs -o new");
    for threads in [1, 2] {
        let report = report(&folder, &format!("old new --function digits -- --test-threads {threads}"));
        assert!(found(&report).contains("planted") && count(&report, "right") > 0, "{report:#}");
        assert_eq!(report["warnings"], serde_json::json!([]));
    }
}

#[test]
#[ignore = "needs GoogleTest"]
fn a_googletest_suite_is_judged_though_it_prints_its_times() {
    let source = "
        #include <gtest/gtest.h>
        #include <thread>
        __attribute__((noinline)) void work() {
          int planted = PLANTED;
          usleep(3000 * PLANTED);
        }
        TEST(Suite, Threads) { std::thread(work).join(); }
        TEST(Suite, Dies) { EXPECT_DEATH(abort(), \"\"); }";
    let folder = Folder::new();
    folder.write("a.cpp", source);
    folder.sh("g++ -g -O0 -DPLANTED=1 a.cpp -lgtest_main -lgtest -o old; g++ -g -O2 -DPLANTED=2 a.cpp -lgtest_main -lgtest -o new");
    let report = report(&folder, "old new --function work");
    assert_eq!(Vec::from_iter(found(&report)), ["planted"], "{report:#}");
    assert_eq!(report["warnings"], serde_json::json!([]));
}
