//! Threads, children, signals, and runs that do not end.

use std::time::{Duration, Instant};

use super::*;

/// A `main` with a planted value and these statements.
fn program(definitions: &str, statements: &str) -> Folder {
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
fn a_thread_is_refused_with_the_reason() {
    let definitions = "#include <pthread.h>\nvoid *work(void *it) { for (;;) use(1); }";
    let folder = program(definitions, "pthread_t thread; pthread_create(&thread, 0, work, 0); pause();");
    folder.run("verify old new").refused(&["new: starts a thread", "scheduling"]);
}

#[test]
fn children_run_unharmed_and_unwatched() {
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
    assert!(folder.run("verify old new").stdout.contains("starts other processes"));
}

#[test]
fn after_exec_the_new_program_runs_unwatched() {
    let folder = program("", "execl(\"/bin/sh\", \"sh\", \"-c\", \"exit 7\", (char *)0);");
    assert_eq!(finds_only_the_planted(&folder)["build"]["ending"], "exited with status 7");
    assert!(folder.run("verify old new").stdout.contains("by exec"));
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
    program("", "raise(SIGRTMIN + 2);").run("verify old new").refused(&["real-time signal"]);
}

#[test]
fn a_timer_that_interrupts_the_work_leaves_nothing_judged() {
    let definitions = "volatile int has_rung;\nvoid ring(int number) { has_rung = 1; }";
    let statements = "signal(SIGALRM, ring); ualarm(50000, 0);\nlong turns = 0;\nwhile (!has_rung)\n turns++;\nint is_many = turns > 100000;\nuse(is_many);";
    let report = program(definitions, statements).json("verify old new");
    assert!(report["warnings"][0].as_str().unwrap().contains("SIGALRM"));
    assert_eq!((rows(&report).len(), &report["judged"]), (0, &Value::Bool(false)));
}

#[test]
fn a_crash_leaves_nothing_judged() {
    let printed = program("", "*(volatile int *)8 = 1;").run("verify old new").exits(0).stdout;
    assert!(printed.starts_with("The runs were cut short: each program was killed by SIGSEGV"), "{printed}");
}

#[test]
fn a_timeout_leaves_no_process() {
    let folder = endless();
    let printed = folder.run("verify old new --timeout 2").exits(0).stdout;
    assert!(printed.lines().next().unwrap().contains("timed out") && printed.contains("not judged"), "{printed}");
    assert!(ids(&folder).len() == 4 && have_ended(&folder));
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
