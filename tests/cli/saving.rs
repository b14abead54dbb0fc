//! Writing a file harms none, and leaves none behind.
#![cfg(target_os = "linux")]

use std::os::unix::process::ExitStatusExt;
use std::process::Command;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::support::Folder;

#[test]
fn a_read_only_file_is_not_replaced() {
    let folder = Folder::new();
    folder.write("a.c", "int f(int a) { return a; }");
    folder.write("kept.csv", "old");
    folder.sh("cc -g -c a.c; chmod a-w kept.csv");
    folder.run("a.o -o kept.csv").refused(&["kept.csv", "read-only"]);
    folder.run("snapshot a.o -o kept.csv").refused(&["kept.csv", "read-only"]);
    assert_eq!(folder.read("kept.csv"), "old");
}

#[test]
fn a_signal_during_a_write_leaves_the_old_file_and_no_other() {
    let folder = Folder::new();
    let variables: String = (0..20_000).map(|number| format!("int v{number};\n")).collect();
    folder.write("a.c", format!("void f(void) {{ {variables} }}"));
    folder.sh("cc -g -c a.c");
    let files = || folder.path("out").read_dir().unwrap().count();
    // On a busy machine the write can end before we see it, and then we try again.
    let is_caught = (0..20).any(|_| {
        folder.write("out/report.json", "old");
        let mut command = Command::new(env!("CARGO_BIN_EXE_dbgstats"));
        command.args(["a.o", "--by", "variable", "-o", "out/report.json"]).current_dir(folder.path(""));
        let mut child = command.stdout(std::process::Stdio::null()).spawn().unwrap();
        while child.try_wait().unwrap().is_none() {
            if files() > 1 {
                // A shell starts background jobs with SIGINT ignored, and the two are handled alike.
                kill(Pid::from_raw(child.id().cast_signed()), Signal::SIGTERM).unwrap();
                break;
            }
            std::thread::sleep(std::time::Duration::from_millis(1));
        }
        let signal = child.wait().unwrap().signal();
        assert_eq!(files(), 1);
        signal == Some(Signal::SIGTERM as i32) && folder.read("out/report.json") == "old"
    });
    assert!(is_caught);
}
