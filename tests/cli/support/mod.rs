//! Running dbgstats and the toolchains that make its inputs.

pub mod builds;
pub mod debugger;
pub mod random;

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;

pub fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

/// The folder of an outside program's sources: `lua` or `zlib`.
pub fn sources(program: &str) -> PathBuf {
    let mut fetch = Command::new(repository().join("corpora/fetch"));
    succeed(fetch.arg(program)).trim().into()
}

/// Runs a tool that has to work, and returns what it printed.
pub fn succeed(command: &mut Command) -> String {
    let output = command.output().unwrap_or_else(|error| panic!("{command:?}: {error}"));
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8_lossy(&output.stdout).into_owned()
}

/// A folder to build inputs in and run dbgstats from.
pub struct Folder {
    path: PathBuf,
    _temporary: Option<tempfile::TempDir>,
}

impl Folder {
    pub fn new() -> Self {
        let temporary = tempfile::tempdir().unwrap();
        Self { path: temporary.path().canonicalize().unwrap(), _temporary: Some(temporary) }
    }

    /// A folder that several tests share, emptied first. It outlives them, so it lies under `target`.
    pub fn shared(name: &str) -> Self {
        let path = Path::new(env!("CARGO_TARGET_TMPDIR")).join(name);
        if path.exists() {
            std::fs::remove_dir_all(&path).unwrap();
        }
        std::fs::create_dir_all(&path).unwrap();
        Self { path, _temporary: None }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.path.join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        let path = self.path(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, content).unwrap();
    }

    pub fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).unwrap()
    }

    /// Runs a bash script here, with `$corpora` set and LLVM 22's tools first on the path.
    pub fn sh(&self, script: &str) -> String {
        let path = format!("/usr/lib/llvm-22/bin:{}", std::env::var("PATH").unwrap());
        let mut bash = Command::new("bash");
        bash.args(["-euo", "pipefail", "-c", script]).current_dir(&self.path);
        succeed(bash.env("PATH", path).env("corpora", repository().join("corpora")))
    }

    pub fn command(&self) -> assert_cmd::Command {
        let mut command = assert_cmd::Command::new(env!("CARGO_BIN_EXE_dbgstats"));
        command.current_dir(&self.path).env_remove("COLUMNS").env_remove("DEBUGINFOD_URLS").env("NO_COLOR", "1");
        command
    }

    pub fn run_args<S: AsRef<OsStr>>(&self, args: impl IntoIterator<Item = S>) -> Run {
        let output = self.command().args(args).output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Run { code: output.status.code(), stdout: text(output.stdout), stderr: text(output.stderr) }
    }

    /// Runs dbgstats with these space-separated arguments.
    pub fn run(&self, args: &str) -> Run {
        self.run_args(args.split_whitespace())
    }

    /// The JSON report of a run that has to succeed.
    pub fn json(&self, args: &str) -> Value {
        self.run(&format!("{args} --format json")).exits(0).json()
    }
}

#[derive(Debug)]
pub struct Run {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Run {
    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "stdout: {}\nstderr: {}", self.stdout, self.stderr);
        self
    }

    /// Asserts exit 2, no report, and a message with all of these words.
    #[track_caller]
    pub fn refused(self, words: &[&str]) {
        let run = self.exits(2);
        assert_eq!(run.stdout, "");
        for word in words {
            assert!(run.stderr.contains(word), "{word:?} is not in {:?}", run.stderr);
        }
    }

    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap()
    }
}
