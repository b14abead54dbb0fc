//! Children, signals, and runs that do not end.

use std::time::{Duration, Instant};

use super::*;

/// A `main` with a planted value and these statements.
pub fn program(definitions: &str, statements: &str) -> Folder {
    let source = format!(
        "{definitions}\nint main(int argc, char **argv) {{\n int planted = PLANTED;\n use(0);\n{statements}\n return use(0);\n}}"
    );
    pair("gcc -pthread", &source)
}

/// Leaves a child in a session of its own, and never ends. Each process adds its id to `ids`.
fn endless() -> Folder {
    let statements = "
        if (!fork()) setsid();
        FILE *ids = fopen(\"ids\", \"a\");
        fprintf(ids, \"%d\\n\", getpid());
        fclose(ids);
        for (;;) pause();";
    program("", statements)
}

fn ids(folder: &Folder) -> Vec<String> {
    std::fs::read_to_string(folder.path("ids")).unwrap_or_default().lines().map(String::from).collect()
}

fn wait_until(is_done: impl Fn() -> bool) {
    let start = Instant::now();
    while !is_done() {
        assert!(start.elapsed() < Duration::from_secs(60));
        std::thread::sleep(Duration::from_millis(20));
    }
}

/// An orphan that has ended stays listed until its new parent collects it.
fn have_ended(folder: &Folder) -> bool {
    ids(folder)
        .iter()
        .all(|id| std::fs::read_to_string(format!("/proc/{id}/stat")).map_or(true, |stat| stat.contains(") Z ")))
}

#[test]
fn children_run_unharmed() {
    let statements = "
        int status, sum = 0;
        for (int turn = 0; turn < 3; turn++) {
          pid_t child = turn == 1 ? vfork() : fork();
          if (!child)
            _exit(use(turn + 4));
          waitpid(child, &status, 0);
          sum += WEXITSTATUS(status);
        }
        if (sum != 15 || system(\"exit 3\") != 3 << 8) abort();
        after();";
    let folder =
        program("__attribute__((noinline)) void after(void) {\n int later = PLANTED;\n use(0);\n}", statements);
    let report = report(&folder, "old new");
    assert_eq!(report["build"]["ending"], "exited with status 0");
    assert!(found(&report).contains("later") && found(&report).len() <= 2, "{report:#}");
}

#[test]
fn after_exec_a_program_without_debug_info_runs_unwatched() {
    let folder = program("", "execl(\"/bin/sh\", \"sh\", \"-c\", \"exit 7\", (char *)0);");
    assert_eq!(finds_only_the_planted(&folder)["build"]["ending"], "exited with status 7");
}

#[test]
fn signals_reach_their_handlers() {
    let definitions =
        "volatile int caught;\nvoid handle(int number) {\n int doubled = use(2 * number);\n caught += doubled > 0;\n}";
    let statements = "
        signal(SIGUSR1, handle); signal(SIGTRAP, handle); signal(SIGALRM, handle);
        raise(SIGUSR1);
        raise(SIGTRAP);
        raise(SIGSTOP);
        sigset_t alarm_only, none;
        sigemptyset(&none); sigemptyset(&alarm_only); sigaddset(&alarm_only, SIGALRM);
        sigprocmask(SIG_BLOCK, &alarm_only, 0);
        ualarm(1000, 0);
        sigsuspend(&none);
        if (caught != 3) abort();";
    assert_eq!(finds_only_the_planted(&program(definitions, statements))["build"]["ending"], "exited with status 0");
}

/// Runs `old` without a tracer first, so that Linux itself is the oracle for what the program checks.
#[track_caller]
fn ends_well_and_is_judged(folder: &Folder) {
    folder.sh("timeout 60 ./old");
    assert_eq!(finds_only_the_planted(folder)["build"]["ending"], "exited with status 0");
}

#[test]
fn queued_real_time_signals_come_in_order_with_their_values_and_masks() {
    let definitions = "
        volatile int digits;
        void handle(int number, siginfo_t *details, void *context) {
          sigset_t mask;
          sigprocmask(SIG_BLOCK, 0, &mask);
          if (number != details->si_signo || details->si_code != SI_QUEUE || !sigismember(&mask, number)) abort();
          digits = 10 * digits + details->si_value.sival_int;
        }";
    let statements = "
        struct sigaction action = {.sa_sigaction = handle, .sa_flags = SA_SIGINFO};
        sigaddset(&action.sa_mask, SIGRTMIN); sigaddset(&action.sa_mask, SIGRTMAX);
        sigaction(SIGRTMIN, &action, 0); sigaction(SIGRTMAX, &action, 0);
        sigprocmask(SIG_BLOCK, &action.sa_mask, 0);
        sigqueue(getpid(), SIGRTMAX, (union sigval){4});
        for (int digit = 1; digit < 4; digit++) sigqueue(getpid(), SIGRTMIN, (union sigval){digit});
        sigprocmask(SIG_UNBLOCK, &action.sa_mask, 0);
        signal(SIGRTMIN + 1, SIG_IGN);
        raise(SIGRTMIN + 1);
        sigqueue(getpid(), SIGRTMIN, (union sigval){5});
        if (digits != 12345) abort();";
    ends_well_and_is_judged(&program(definitions, statements));
}

#[test]
fn a_real_time_signal_interrupts_a_wait_and_without_a_handler_ends_the_process() {
    let statements = "
        struct sigaction action = {.sa_handler = handle, .sa_flags = SA_RESETHAND};
        sigset_t none = action.sa_mask;
        sigaddset(&action.sa_mask, SIGRTMIN);
        sigaction(SIGRTMIN, &action, 0);
        sigprocmask(SIG_BLOCK, &action.sa_mask, 0);
        raise(SIGRTMIN);
        if (sigsuspend(&none) != -1 || caught != SIGRTMIN) abort();
        if (!fork()) { raise(SIGRTMIN); sigsuspend(&none); _exit(0); }
        int status;
        wait(&status);
        if (!WIFSIGNALED(status) || WTERMSIG(status) != SIGRTMIN) abort();";
    ends_well_and_is_judged(&program("volatile int caught;\nvoid handle(int number) { caught = number; }", statements));
    let report = finds_only_the_planted(&program("", "raise(SIGRTMIN + 2);"));
    assert_eq!(report["build"]["ending"], "was killed by a real-time signal");
}

/// The thread is cancelled only once it sleeps in `read`, since glibc sends no signal otherwise.
#[test]
fn a_thread_that_waits_can_be_cancelled() {
    let definitions = "
        #include <pthread.h>
        int ends[2];
        char state[64], path[64], byte;
        volatile int has_cleaned_up, has_started;
        void clean_up(void *unused) { has_cleaned_up = 1; }
        void *wait_for_ever(void *unused) {
          pthread_cleanup_push(clean_up, 0);
          sprintf(path, \"/proc/self/task/%d/stat\", gettid());
          has_started = 1;
          read(ends[0], &byte, 1);
          pthread_cleanup_pop(0);
          return 0;
        }
        void wait_until_it_sleeps(void) {
          while (!has_started) usleep(1000);
          while (!strstr(state, \") S \")) { usleep(1000); read(open(path, 0), state, 63); }
        }";
    let statements = "
        static pthread_t thread;
        static void *result;
        pipe(ends);
        pthread_create(&thread, 0, wait_for_ever, 0);
        wait_until_it_sleeps();
        pthread_cancel(thread);
        pthread_join(thread, &result);
        if (result != PTHREAD_CANCELED || !has_cleaned_up) abort();";
    ends_well_and_is_judged(&program(definitions, statements));
}

#[test]
fn a_timer_that_interrupts_the_work_leaves_nothing_judged() {
    let definitions = "volatile int has_rung;\nvoid ring(int number) { has_rung = 1; }";
    let statements = "signal(SIGALRM, ring); ualarm(50000, 0);\nlong turns = 0;\nwhile (!has_rung)\n turns++;\nint is_many = turns > 100000;\nuse(is_many);";
    let report = program(definitions, statements).run("verify old new --format json").exits(1).json();
    assert!(report["warnings"][0].as_str().unwrap().contains("SIGALRM"));
    assert_eq!((rows(&report).len(), &report["judged"]), (0, &Value::Bool(false)));
}

#[test]
#[ignore = "needs gdb"]
fn what_a_forked_child_shows_counts() {
    let definitions = "__attribute__((noinline)) void in_child(void) {\n int later = PLANTED;\n use(0);\n}";
    let statements = "
        for (int turn = 0; turn < 2; turn++) {
          if (!fork()) {
            if (turn) in_child();
            _exit(0);
          }
          wait(0);
        }";
    let folder = program(definitions, statements);
    let report = report(&folder, "old new");
    assert_eq!(Vec::from_iter(found(&report)), ["later", "planted"]);
    confirm_in_gdb(&folder, &report);
}

#[test]
fn a_trap_handler_survives_the_breakpoints_in_it() {
    let definitions = "volatile int caught;\nvoid handle(int number) {\n int later = PLANTED;\n caught += use(1);\n}";
    let statements = "signal(SIGTRAP, handle);\nraise(SIGTRAP);\nraise(SIGTRAP);\n__asm__(\"int3\");\nexit(caught);";
    let report = report(&program(definitions, statements), "old new");
    assert_eq!(report["build"]["ending"], "exited with status 3");
    assert!(found(&report).contains("later"), "{report:#}");
}

#[test]
fn an_ignored_trap_stays_ignored_after_a_fork_and_an_exec_but_a_trap_instruction_is_fatal() {
    let statements = "
        if (argc > 1) _exit(raise(SIGTRAP));
        int status;
        signal(SIGTRAP, SIG_IGN);
        raise(SIGTRAP);
        kill(getpid(), SIGTRAP);
        if (!fork()) { raise(SIGTRAP); execl(\"/proc/self/exe\", argv[0], \"again\", (char *)0); abort(); }
        wait(&status);
        if (status != 0) abort();
        if (!fork()) { __asm__(\"int3\"); _exit(0); }
        wait(&status);
        if (!WIFSIGNALED(status) || WTERMSIG(status) != SIGTRAP) abort();";
    ends_well_and_is_judged(&program("", statements));
}

#[test]
fn a_trap_that_the_shell_ignores_is_ignored_by_the_program() {
    let folder = program("", "raise(SIGTRAP);");
    let dbgstats = env!("CARGO_BIN_EXE_dbgstats");
    let printed = folder.sh(&format!("trap '' TRAP; ./old; {dbgstats} verify old new --format json || true"));
    let report: Value = serde_json::from_str(&printed).unwrap();
    assert_eq!(report["build"]["ending"], "exited with status 0");
}

#[test]
fn a_sanitized_build_is_judged() {
    let folder = program("", "");
    folder.sh("gcc -O1 -g -DPLANTED=2 -fsanitize=address a.c use.c -o new");
    assert_eq!(finds_only_the_planted(&folder)["build"]["ending"], "exited with status 0");
}

#[test]
fn what_came_before_a_crash_counts() {
    let report = finds_only_the_planted(&program("", "*(volatile int *)8 = 1;"));
    assert!(text(&report["build"], "ending").contains("SIGSEGV") && report["judged"] == true);
    finds_only_the_planted(&program("", "if (PLANTED == 2) *(volatile int *)8 = 1;"));
}

#[test]
fn what_the_reference_did_not_live_to_see_is_not_judged() {
    let definitions = "__attribute__((noipa)) void serve(int request) {\n use(request);\n write(1, \"\", 0);\n}";
    let statements = "serve(1);\nif (PLANTED == 1) *(volatile int *)8 = 1;\nserve(2);";
    let report = finds_only_the_planted(&program(definitions, statements));
    assert!(report["not_judged"]["cut_short"].as_u64().unwrap() > 0, "{report:#}");
}

#[test]
fn a_server_that_goes_round_its_loop_is_judged() {
    let definitions = "__attribute__((noinline)) void serve(void) {\n int later = PLANTED;\n use(0);\n}";
    let folder = program(definitions, "for (;;) {\n serve();\n usleep(10000);\n}");
    assert!(found(&report(&folder, "old new --timeout 1.5")).contains("later"));
}

#[test]
fn a_timeout_leaves_no_process() {
    let folder = endless();
    let printed = folder.run("verify old new --timeout 2").exits(1).stdout;
    assert!(printed.lines().next().unwrap().contains("timed out") && printed.contains("planted"), "{printed}");
    assert!(ids(&folder).len() >= 6 && have_ended(&folder));
}

/// The filter refuses `personality`, as Docker's default profile does, or `ptrace`.
#[test]
#[ignore = "needs clang-22"]
fn in_a_container_junk_from_an_address_is_still_found() {
    let source = "
        __attribute__((noinline)) int deep(long value) {
          char text[16];
          __asm__ volatile(\"\" :: \"a\"(text) : \"memory\");
          use(value);
          return 0;
        }
        int main(void) {
          int result = use(1);
          deep(result);
          return 0;
        }";
    let folder = pair("clang", source);
    folder.sh("for call in personality ptrace; do gcc -DREFUSED=SYS_$call $corpora/verify/refuse.c -o no-$call; done");
    let run_under = |filter: &str| {
        let mut command = std::process::Command::new(folder.path(filter));
        command.args([env!("CARGO_BIN_EXE_dbgstats"), "verify", "old", "new", "--format", "json"]);
        command.current_dir(folder.path(".")).output().unwrap()
    };
    let report: Value = serde_json::from_slice(&run_under("no-personality").stdout).unwrap();
    assert!(found(&report).contains("result"), "{report:#}");
    assert!(String::from_utf8_lossy(&run_under("no-ptrace").stderr).contains("--cap-add=SYS_PTRACE"));
}

#[test]
fn several_inputs_add_up() {
    let definitions = "
        __attribute__((noinline)) void left(void) {\n int first = PLANTED;\n use(0);\n}
        __attribute__((noinline)) void right(void) {\n int second = PLANTED;\n use(0);\n}";
    let folder = program(definitions, "if ((argc > 1 ? argv[1][1] : getchar()) == 'l') left(); else right();");
    folder.write("l", "l");
    folder.write("r", "r");
    folder.write("lines", "\u{feff}'-l eft'\r\n\r\n-r\r\n");
    assert_eq!(report(&folder, "old new --stdin l")["reach"]["functions"]["reached"], 3);
    for inputs in ["--stdin l --stdin r", "--arguments-from lines"] {
        let report = report(&folder, &format!("old new {inputs}"));
        assert_eq!(Vec::from_iter(found(&report)), ["first", "planted", "second"]);
        assert_eq!(report["reach"]["functions"], serde_json::json!({"reached": 4, "all": 4}));
        assert_eq!(report["inputs"].as_array().unwrap().len(), 2);
    }
    folder.write("lines", "-r\n'-l");
    folder.run("verify old new --arguments-from lines").refused(&["lines: line 2 has an open quote"]);
}

#[test]
fn an_interrupt_or_a_kill_leaves_no_process() {
    for signal in ["TERM", "INT", "KILL"] {
        let folder = endless();
        // A test that runs in the background inherits an ignored SIGINT.
        let mut command = std::process::Command::new("env");
        command.args(["--default-signal=INT", env!("CARGO_BIN_EXE_dbgstats"), "verify", "old", "new"]);
        let mut child = command.current_dir(folder.path(".")).spawn().unwrap();
        wait_until(|| ids(&folder).len() == 2);
        folder.sh(&format!("kill -{signal} {}", child.id()));
        assert_eq!(child.wait().unwrap().code(), None);
        wait_until(|| have_ended(&folder));
        assert_eq!(ids(&folder).len(), 2);
    }
}

#[test]
fn a_hot_loop_meets_the_limit_on_stops_and_spares_the_rest() {
    let definitions = "
        __attribute__((noinline)) long spin(void) {
          long sum = 0;
          for (long turn = 0; turn < 20000000; turn++)
            sum += use(turn & 1);
          return sum;
        }";
    let report = report(&program(definitions, "spin();"), "old new --max-stops 5000");
    assert_eq!(Vec::from_iter(found(&report)), ["planted"]);
    assert!(report["not_judged"]["cut_short"].as_u64().unwrap() > 0);
    assert!(report["reference"]["stops"].as_u64().unwrap() <= 5000);
}

#[test]
fn both_get_the_same_arguments_and_input_without_a_shell_as_often_as_the_help_says() {
    let statements = "
        FILE *log = fopen(\"log\", \"a\");
        fprintf(log, \"%d %s %s %c\\n\", PLANTED, strrchr(argv[0], '/'), argv[1], getchar());
        fclose(log);";
    let folder = program("", statements);
    folder.write("input", "x");
    folder.run_args(["verify", "old", "new", "--stdin", "input", "--", "$HOME; *"]).exits(1);
    let log = folder.read("log");
    let runs = ["1", "2"].map(|build| log.lines().filter(|line| *line == format!("{build} /new $HOME; * x")).count());
    assert_eq!((runs, log.lines().count()), ([2, 6], 8));
    assert!(folder.run("verify -h").stdout.contains("REFERENCE up to 2 times, and BUILD up to 6 times"));
}
