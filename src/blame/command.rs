//! The user's compile command, and the variants of it that we run or print.

use std::path::{Path, PathBuf};
use std::process::Command;

use super::arguments;
use crate::error::{Error, Result};

/// These would cache or send away every trial.
const LAUNCHERS: [&str; 4] = ["ccache", "sccache", "distcc", "icecc"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Compiler {
    Clang,
    Rustc,
    Gcc,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Product {
    Object,
    /// Textual IR, as the middle end leaves it.
    Ir,
    Assembly,
}

/// A command that compiles one file and names no output.
#[derive(Clone)]
pub struct CompileCommand {
    pub compiler: Compiler,
    /// The first line of `--version`.
    pub version: String,
    program: String,
    pub(super) arguments: Vec<String>,
    /// `--` and what follows it, if the command has that. Options have to come before it.
    operands: Vec<String>,
    /// Where it runs, if not here.
    folder: Option<PathBuf>,
    /// How our compiles differ from the user's in ways that could change the answer.
    pub warnings: Vec<String>,
}

impl CompileCommand {
    pub fn new(words: Vec<String>, folder: Option<PathBuf>) -> Result<Self> {
        let is_launcher =
            |word: &String| Path::new(word).file_stem().is_some_and(|it| LAUNCHERS.iter().any(|l| it == *l));
        let mut words = words.into_iter().skip_while(is_launcher);
        let program = words.next().ok_or_else(|| Error::new("the compile command names no compiler"))?;
        let mut command = Self {
            compiler: Compiler::Clang,
            version: String::new(),
            program,
            arguments: Vec::new(),
            operands: Vec::new(),
            folder,
            warnings: Vec::new(),
        };
        command.identify()?;
        let is_rust = command.compiler == Compiler::Rustc;
        let mut words = arguments::expand_response_files(words.collect(), command.folder(), is_rust)?;
        command.operands = words.split_off(words.iter().position(|word| word == "--").unwrap_or(words.len()));
        let kept = if is_rust { arguments::without_rust_outputs(words) } else { arguments::without_c_outputs(words) };
        command.arguments = kept.arguments;
        if is_rust {
            // Units are optimised side by side, so the passes of several would have no fixed order.
            command.arguments.extend(["-C", "codegen-units=1"].map(str::to_owned));
        }
        if kept.had_lto {
            let warning = "compiling without LTO and any option that needs it, so a loss during the link is not seen";
            command.warnings.push(warning.into());
        }
        Ok(command)
    }

    fn identify(&mut self) -> Result<()> {
        let output = self.program().arg("--version").output().map_err(|cause| self.cannot_run(cause))?;
        let text = String::from_utf8_lossy(&output.stdout);
        self.version = text.lines().next().unwrap_or_default().to_owned();
        self.compiler = if self.version.starts_with("rustc ") {
            Compiler::Rustc
        } else if self.version.contains("clang version") || text.contains("\nInstalledDir: ") {
            Compiler::Clang
        } else if self.version.starts_with("cargo ") {
            return Err(Error::new("cargo runs many commands; give the rustc command that `cargo build -v` prints"));
        } else if text.contains("Free Software Foundation") && !self.version.starts_with("GNU ") {
            Compiler::Gcc
        } else {
            let cause = "is not clang, rustc or gcc; give the command that compiles the one file";
            return Err(Error::in_file(&self.program, cause));
        };
        Ok(())
    }

    pub(super) fn cannot_run(&self, cause: std::io::Error) -> Error {
        let place = self.folder.as_ref().map(|folder| format!(" in {}", folder.display())).unwrap_or_default();
        Error::in_file(&self.program, format_args!("cannot be run{place}: {cause}"))
    }

    fn folder(&self) -> &Path {
        self.folder.as_deref().unwrap_or(Path::new(""))
    }

    /// Every argument that could be a file that the command reads.
    pub fn paths(&self) -> impl Iterator<Item = PathBuf> {
        self.arguments.iter().chain(&self.operands).map(|argument| self.folder().join(argument))
    }

    /// The compiler, without arguments.
    pub(super) fn program(&self) -> Command {
        let is_path = self.program.contains(std::path::is_separator);
        let mut command =
            Command::new(if is_path { self.folder().join(&self.program) } else { (&self.program).into() });
        if let Some(folder) = &self.folder {
            command.current_dir(folder);
        }
        command.stdin(std::process::Stdio::null());
        command
    }

    /// The arguments that hand these options to LLVM.
    pub(super) fn for_llvm(&self, options: &[&str]) -> Vec<String> {
        let pass_on = |option: &&str| match self.compiler {
            Compiler::Rustc => ["-C".to_owned(), format!("llvm-args={option}")],
            _ => ["-mllvm".to_owned(), (*option).to_owned()],
        };
        options.iter().flat_map(pass_on).collect()
    }

    pub(super) fn arguments_for(&self, extra: &[String], product: Product, output: &str) -> Vec<String> {
        let kind: &[&str] = match (self.compiler, product) {
            (Compiler::Rustc, Product::Object) => &["--emit=obj"],
            (Compiler::Rustc, Product::Ir) => &["--emit=llvm-ir"],
            (Compiler::Rustc, Product::Assembly) => &["--emit=asm"],
            (_, Product::Object) => &["-c"],
            (_, Product::Ir) => &["-S", "-emit-llvm"],
            (_, Product::Assembly) => &["-S"],
        };
        let own = kind.iter().copied().chain(["-o", output]).map(str::to_owned);
        self.arguments.iter().chain(extra).cloned().chain(own).chain(self.operands.iter().cloned()).collect()
    }

    /// The command that runs only the code generator, on this IR. It takes clang, and a source known by its suffix.
    pub(super) fn back_end_on(&self, ir: &str) -> Option<Self> {
        let mut arguments = self.arguments.clone();
        if self.operands.is_empty() {
            arguments.remove(arguments::source_position(&arguments)?);
        }
        arguments.extend(["-Qunused-arguments", "-Xclang", "-disable-llvm-passes", "-x", "ir", ir].map(str::to_owned));
        (self.compiler == Compiler::Clang).then(|| Self { arguments, operands: Vec::new(), ..self.clone() })
    }

    /// What to add so that warnings are no errors, and a crash writes no report.
    pub(super) fn quiet_arguments(&self) -> &'static [&'static str] {
        match self.compiler {
            Compiler::Clang => &["-w", "-fno-crash-diagnostics"],
            Compiler::Gcc => &["-w"],
            Compiler::Rustc => &["--cap-lints=allow"],
        }
    }

    /// A line for a POSIX shell that makes `object` with these extra arguments.
    pub(super) fn shown(&self, extra: &[String], object: &str) -> String {
        self.shown_making(extra, Product::Object, object)
    }

    pub(super) fn shown_making(&self, extra: &[String], product: Product, output: &str) -> String {
        let words = std::iter::once(self.program.clone()).chain(self.arguments_for(extra, product, output));
        let line = words.map(|word| quoted(&word)).collect::<Vec<_>>().join(" ");
        match &self.folder {
            Some(folder) => format!("(cd {} && {line})", quoted(&folder.to_string_lossy())),
            None => line,
        }
    }
}

fn quoted(word: &str) -> String {
    // shlex would also quote `=` and `,`, which mean nothing within an option.
    let is_plain = !word.is_empty() && word.chars().all(|c| c.is_ascii_alphanumeric() || "-_=,./+:".contains(c));
    if is_plain { word.to_owned() } else { shlex::try_quote(word).unwrap_or_default().into_owned() }
}
