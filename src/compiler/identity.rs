//! Asking a program which compiler it is, and finding the LLVM tools that go with it.

use std::path::PathBuf;

use super::launch::Launch;
use crate::error::{Error, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Compiler {
    Clang,
    Rustc,
    Gcc,
    Opt,
    Llc,
}

#[derive(Clone, Debug)]
pub struct Identity {
    pub compiler: Compiler,
    /// The line of `--version` that has the version.
    pub version: String,
    /// The major version of the compiler's LLVM, if the compiler reports it.
    pub llvm: Option<u32>,
}

pub fn cannot_run(command: &std::process::Command, cause: std::io::Error) -> Error {
    let place = command.get_current_dir().map(|folder| format!(" in {}", folder.display())).unwrap_or_default();
    Error::in_file(command.get_program(), format_args!("cannot be run{place}: {cause}"))
}

fn ask(launch: &Launch, option: &str) -> Result<String> {
    let mut command = launch.command();
    let output = command.arg(option).output().map_err(|cause| cannot_run(&command, cause))?;
    // A launcher such as `nice` exits with one of these if it cannot run its program.
    if matches!(output.status.code(), Some(126 | 127)) {
        let said = String::from_utf8_lossy(&output.stderr);
        return Err(Error::in_file(&launch.program, format_args!("cannot be run: {}", said.trim())));
    }
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}

/// The major version that follows `label`, as in `LLVM version: 22.1.0`.
pub(super) fn major_after(text: &str, label: &str) -> Option<u32> {
    let (_, rest) = text.split_once(label)?;
    let version = rest.trim_start_matches([':', ' ']);
    version.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok()
}

pub fn identify(launch: &Launch) -> Result<Identity> {
    let text = ask(launch, "--version")?;
    let version = text.lines().next().unwrap_or_default().to_owned();
    let unknown = || {
        let cause = "is not clang, rustc, gcc, opt or llc; give the command that compiles the one file";
        Error::in_file(&launch.program, cause)
    };
    if version.starts_with("rustc ") {
        Ok(Identity { compiler: Compiler::Rustc, version, llvm: major_after(&ask(launch, "-vV")?, "LLVM version") })
    } else if version.contains("clang version") || text.contains("\nInstalledDir: ") {
        Ok(Identity { compiler: Compiler::Clang, llvm: major_after(&version, "clang version"), version })
    } else if let Some(line) = text.lines().find(|line| line.contains("LLVM version")) {
        // LLVM's tools all give the same version, and name themselves only in their help.
        let (compiler, name) = match ask(launch, "--help")?.lines().next().unwrap_or_default() {
            overview if overview.contains("modular optimizer") => (Compiler::Opt, "opt"),
            overview if overview.contains("system compiler") => (Compiler::Llc, "llc"),
            _ => return Err(unknown()),
        };
        Ok(Identity { compiler, version: format!("{name} ({})", line.trim()), llvm: major_after(line, "LLVM version") })
    } else if text.contains("Free Software Foundation")
        && !version.starts_with("GNU ")
        && !version.contains("coreutils")
    {
        // Other GNU programs print the same notice. Their first lines are like `GNU ld` and `ls (GNU coreutils)`.
        Ok(Identity { compiler: Compiler::Gcc, version, llvm: None })
    } else {
        Err(unknown())
    }
}

/// The tool of this name from the same LLVM as a compiler: beside it, or else on the path with the same major version.
pub fn llvm_tool(launch: &Launch, identity: &Identity, name: &str) -> Option<PathBuf> {
    let home = launch.locate(&launch.program).and_then(|program| program.canonicalize().ok());
    let beside = home.map(|program| program.with_file_name(format!("{name}{}", std::env::consts::EXE_SUFFIX)));
    let numbered = identity.llvm.and_then(|major| launch.locate(&format!("{name}-{major}")));
    let fits = |tool: &PathBuf| {
        let major = ask(&launch.of(tool), "--version").ok().and_then(|text| major_after(&text, "LLVM version"));
        major.is_some() && identity.llvm.is_none_or(|wanted| major == Some(wanted))
    };
    [beside, numbered, launch.locate(name)].into_iter().flatten().find(fits)
}
