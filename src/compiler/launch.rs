//! The start of a command: the program, and what stands in front of it, such as `env` or `nice`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use crate::error::{Error, Result};
use crate::report::shell_line;

/// A program that runs the rest of its arguments as a command.
struct Launcher {
    name: &'static str,
    options_with_value: &'static [&'static str],
    /// How many arguments of its own follow its options.
    operands: usize,
    /// Whether our own compiles are started through it too.
    is_kept: bool,
}

const fn kept(name: &'static str, options_with_value: &'static [&'static str], operands: usize) -> Launcher {
    Launcher { name, options_with_value, operands, is_kept: true }
}

const fn dropped(name: &'static str, options_with_value: &'static [&'static str]) -> Launcher {
    Launcher { name, options_with_value, operands: 0, is_kept: false }
}

const LAUNCHERS: [Launcher; 14] = [
    kept("nice", &["-n", "--adjustment"], 0),
    kept("ionice", &["-c", "--class", "-n", "--classdata"], 0),
    kept("taskset", &[], 1),
    kept("chrt", &[], 1),
    kept("stdbuf", &["-i", "-o", "-e"], 0),
    kept("xcrun", &["-sdk", "--sdk", "--toolchain"], 0),
    kept("rustup", &[], 2),
    // These would cache one of our compiles, send it to another machine, cut it short, or write files of their own.
    dropped("ccache", &[]),
    dropped("sccache", &[]),
    dropped("distcc", &[]),
    dropped("icecc", &[]),
    dropped("nohup", &[]),
    dropped("time", &["-f", "--format", "-o", "--output"]),
    Launcher { operands: 1, ..dropped("timeout", &["-s", "--signal", "-k", "--kill-after"]) },
];

/// How to start a program, without its arguments.
#[derive(Clone, Debug, Default)]
pub struct Launch {
    launchers: Vec<String>,
    pub program: String,
    /// As in `rustc +nightly`.
    toolchain: Option<String>,
    clears_environment: bool,
    /// `None` unsets a variable.
    pub environment: BTreeMap<String, Option<String>>,
    /// The folder in which it runs. `None` means the current folder.
    folder: Option<PathBuf>,
}

type Words = std::iter::Peekable<std::vec::IntoIter<String>>;

impl Launcher {
    /// Takes the launcher's own options and operands, which leaves the command that it runs.
    fn take_arguments(&self, words: &mut Words) -> Vec<String> {
        let mut arguments = Vec::new();
        while let Some(option) = words.next_if(|word| word.starts_with('-')) {
            let has_value = self.options_with_value.contains(&&*option);
            arguments.push(option);
            if has_value {
                arguments.extend(words.next());
            }
        }
        arguments.extend(words.take(self.operands));
        arguments
    }
}

/// Takes the `-E env` that makes `cmake` act as `env`, and returns whether it was there.
fn take_cmake_env(words: &mut Words) -> bool {
    words.next_if_eq("-E").is_some() && words.next_if_eq("env").is_some()
}

impl Launch {
    /// Splits a command into its start and the program's arguments.
    pub fn parse(words: Vec<String>, folder: Option<PathBuf>) -> Result<(Self, Vec<String>)> {
        let mut launch = Self { folder, ..Self::default() };
        let mut words = words.into_iter().peekable();
        while let Some(word) = words.next() {
            let name = Path::new(&word).file_stem().unwrap_or_default();
            if let Some((variable, value)) = word.split_once('=')
                && !variable.contains(std::path::is_separator)
            {
                launch.environment.insert(variable.to_owned(), Some(value.to_owned()));
            } else if name == "env" || (name == "cmake" && take_cmake_env(&mut words)) {
                launch.take_env_options(&mut words)?;
            } else if let Some(launcher) = LAUNCHERS.iter().find(|launcher| name == launcher.name) {
                let arguments = launcher.take_arguments(&mut words);
                if launcher.is_kept {
                    launch.launchers.push(word);
                    launch.launchers.extend(arguments);
                }
            } else {
                launch.program = word;
                launch.toolchain = words.next_if(|word| word.starts_with('+'));
                return Ok((launch, words.collect()));
            }
        }
        Err(Error::new("the compile command names no compiler"))
    }

    fn take_env_options(&mut self, words: &mut Words) -> Result<()> {
        while let Some(option) = words.next_if(|word| word.starts_with('-')) {
            // The value is either the next word, or joined to the option as in `-uNAME` and `--unset=NAME`.
            let mut value_of = |short: &str, long: &str| {
                let joined = option.strip_prefix(long).or(option.strip_prefix(short))?;
                if joined.is_empty() { words.next() } else { Some(joined.trim_start_matches('=').to_owned()) }
            };
            if let Some(variable) = value_of("-u", "--unset") {
                self.environment.insert(variable, None);
            } else if let Some(folder) = value_of("-C", "--chdir") {
                self.folder = Some(self.folder().join(folder));
            } else if matches!(&*option, "-" | "-i" | "--ignore-environment") {
                self.clears_environment = true;
                self.environment.clear();
            } else if option != "--" {
                return Err(Error::new(format_args!("`env {option}` is not supported; leave that option out")));
            }
        }
        Ok(())
    }

    /// Another program, started in the same way.
    pub fn of(&self, program: &Path) -> Self {
        Self { program: program.to_string_lossy().into_owned(), toolchain: None, ..self.clone() }
    }

    pub fn folder(&self) -> &Path {
        self.folder.as_deref().unwrap_or(Path::new(""))
    }

    fn words(&self) -> impl Iterator<Item = &String> {
        self.launchers.iter().chain([&self.program]).chain(&self.toolchain)
    }

    /// The file that a program's name stands for.
    pub fn locate(&self, name: &str) -> Option<PathBuf> {
        if name.contains(std::path::is_separator) {
            return std::path::absolute(self.folder().join(name)).ok();
        }
        let own_path = self.environment.get("PATH").cloned().flatten().map(Into::into);
        let path: std::ffi::OsString = own_path.or_else(|| std::env::var_os("PATH"))?;
        which::which_in_global(name, Some(path)).ok()?.next()
    }

    pub fn command(&self) -> Command {
        let first = self.launchers.first().unwrap_or(&self.program);
        // Platforms differ in whether a relative path starts at the new folder or at ours, so it is made absolute.
        let path = if first.contains(std::path::is_separator) { self.locate(first) } else { None };
        let mut command = Command::new(path.unwrap_or_else(|| first.into()));
        command.args(self.words().skip(1)).stdin(Stdio::null());
        if let Some(folder) = &self.folder {
            command.current_dir(folder);
        }
        if self.clears_environment {
            command.env_clear();
        }
        for (variable, value) in &self.environment {
            match value {
                Some(value) => command.env(variable, value),
                None => command.env_remove(variable),
            };
        }
        command
    }

    /// The command as a line for a POSIX shell. It does not change folder: see [`Self::shown_in_folder`].
    pub fn shown(&self, arguments: &[String]) -> String {
        let mut env = Vec::new();
        if self.clears_environment {
            env.push("-i".to_owned());
        }
        // `env` takes its options before any assignment.
        let mut assignments = Vec::new();
        for (variable, value) in &self.environment {
            match value {
                Some(value) => assignments.push(format!("{variable}={value}")),
                None => env.push(format!("-u{variable}")),
            }
        }
        env.extend(assignments);
        if !env.is_empty() {
            env.insert(0, "env".into());
        }
        shell_line(env.iter().chain(self.words()).chain(arguments))
    }

    pub fn shown_in_folder(&self, line: String) -> String {
        match &self.folder {
            Some(folder) => format!("(cd {} && {line})", shell_line([folder.to_string_lossy()])),
            None => line,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parsed(line: &str) -> (String, String) {
        let (launch, arguments) = Launch::parse(line.split(' ').map(str::to_owned).collect(), None).unwrap();
        (launch.program.clone(), launch.shown_in_folder(launch.shown(&arguments)))
    }

    #[test]
    fn the_compiler_is_found_behind_any_launchers() {
        for (line, program, shown) in [
            ("ccache ./cc -DA=1", "./cc", "./cc -DA=1"),
            ("A=1 nice -n 5 time -o log cc a.c", "cc", "env A=1 nice -n 5 cc a.c"),
            ("/usr/bin/env -i -u B -C out A=1 timeout -k 1 9 cc", "cc", "(cd out && env -i -uB A=1 cc)"),
            ("cmake -E env --unset=B taskset -c 0 cc", "cc", "env -uB taskset -c 0 cc"),
            ("rustup run stable rustc +beta a.rs", "rustc", "rustup run stable rustc +beta a.rs"),
        ] {
            assert_eq!(parsed(line), (program.into(), shown.into()));
        }
    }
}
