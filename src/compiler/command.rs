//! The user's compile command, and the variants of it that we run or print.

use std::path::{Path, PathBuf};
use std::process::Command;

use super::identity::{self, Compiler, Identity};
use super::launch::Launch;
use super::response_files::{self, Syntax};
use super::side_files::{self, ProfileNames};
use super::{arguments, outputs};
use crate::error::{Error, Result};

/// What a compile is asked to write.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Product {
    Object,
    /// Textual IR, as the middle end leaves it.
    Ir,
    /// Textual IR before any pass, marked for the command's level of optimisation.
    FrontEndIr,
    Assembly,
    /// A linked program. rustc also keeps its objects, and prints the command that linked them.
    Program,
}

/// A command that compiles one file and names no output.
#[derive(Clone, Debug)]
pub struct CompileCommand {
    launch: Launch,
    identity: Identity,
    arguments: Vec<String>,
    /// `--` and what follows it, if the command has that. Options have to come before it.
    operands: Vec<String>,
    /// The llc to run after opt, which makes no object by itself. `None` for any other compiler.
    llc: Option<PathBuf>,
    profile_names: ProfileNames,
    /// The object that the user's own command writes, relative to the current folder, if it names one.
    pub users_object: Option<PathBuf>,
    /// How our compiles differ from the user's in ways that could change the answer.
    pub warnings: Vec<String>,
}

impl CompileCommand {
    /// `folder` is where the command runs. `None` means the current folder.
    pub fn new(words: Vec<String>, folder: Option<PathBuf>) -> Result<Self> {
        let (launch, words) = Launch::parse(words, folder)?;
        Self::launched(launch, words)
    }

    pub(super) fn launched(launch: Launch, words: Vec<String>) -> Result<Self> {
        let identity = identity::identify(&launch)?;
        let syntax = if identity.compiler == Compiler::Rustc { Syntax::OnePerLine } else { Syntax::Gnu };
        let mut words = response_files::expand(words, launch.folder(), syntax)?;
        let end_of_options = words.iter().position(|word| word == "--").unwrap_or(words.len());
        let operands = words.split_off(end_of_options);
        let is_gcc = identity.compiler == Compiler::Gcc;
        let profile_names = if is_gcc { ProfileNames::ask(&launch, &words)? } else { ProfileNames::default() };
        let users_object = arguments::named_object(&words).map(|object| launch.folder().join(object));
        let kept = match identity.compiler {
            Compiler::Clang | Compiler::Gcc => outputs::without_c_outputs(words),
            Compiler::Rustc => arguments::without_rust_outputs(words),
            Compiler::Opt | Compiler::Llc => arguments::without_tool_outputs(words),
        };
        let mut command = Self {
            launch,
            identity,
            arguments: kept.arguments,
            operands,
            llc: None,
            profile_names,
            users_object,
            warnings: Vec::new(),
        };
        match command.compiler() {
            // rustc optimises codegen units in parallel, so with several the passes would have no fixed order.
            Compiler::Rustc => command.arguments.extend(["-C", "codegen-units=1"].map(str::to_owned)),
            Compiler::Opt | Compiler::Llc if command.source().is_none() => {
                let cause = "needs one .ll or .bc file among its arguments; it is run many times, so not from a pipe";
                return Err(Error::in_file(&command.launch.program, cause));
            }
            Compiler::Opt => {
                let cause = "makes no object, and there is no llc of its version beside it or on the path";
                let llc = command.llvm_tool("llc").ok_or_else(|| Error::in_file(&command.launch.program, cause))?;
                command.llc = Some(llc);
            }
            _ => {}
        }
        if kept.had_lto {
            let warning = "compiling without LTO and any option that needs it, so a loss during the link is not seen";
            command.warnings.push(warning.into());
        }
        Ok(command)
    }

    /// A command that builds a whole program from several files stands for one compile of each.
    pub(super) fn for_each_source(mut self) -> Vec<Self> {
        if !matches!(self.compiler(), Compiler::Clang | Compiler::Gcc) {
            return vec![self];
        }
        let is_file = |argument: &String| self.launch.folder().join(argument).is_file();
        let has_source = arguments::source_positions(&self.arguments, self.compiler()).next().is_some();
        if has_source {
            let all = std::mem::take(&mut self.arguments);
            for (index, argument) in all.iter().enumerate() {
                let makes_other_output = arguments::is_assembly_or_header(&all, index) && is_file(argument);
                if !makes_other_output {
                    self.arguments.push(argument.clone());
                }
            }
        }
        let positions = arguments::source_positions(&self.arguments, self.compiler());
        let sources: Vec<usize> = positions.filter(|&index| is_file(&self.arguments[index])).collect();
        if sources.len() < 2 {
            return vec![self];
        }
        let without_other_sources = |&own: &usize| {
            let is_kept = |index: usize| index == own || sources.binary_search(&index).is_err();
            let kept = (0..self.arguments.len()).filter(|&index| is_kept(index));
            Self { arguments: kept.map(|index| self.arguments[index].clone()).collect(), ..self.clone() }
        };
        sources.iter().map(without_other_sources).collect()
    }

    pub fn compiler(&self) -> Compiler {
        self.identity.compiler
    }

    /// The line of `--version` that has the version.
    pub fn version(&self) -> &str {
        &self.identity.version
    }

    /// The tool of this name, such as `opt`, that comes from the same LLVM as the compiler.
    pub fn llvm_tool(&self, name: &str) -> Option<PathBuf> {
        identity::llvm_tool(&self.launch, &self.identity, name)
    }

    /// The command's arguments, without the program's name and the options that choose outputs.
    pub fn arguments(&self) -> &[String] {
        &self.arguments
    }

    /// Every argument that could be a file that the command reads.
    pub fn paths(&self) -> impl Iterator<Item = PathBuf> {
        self.arguments.iter().chain(&self.operands).map(|argument| self.launch.folder().join(argument))
    }

    /// The file that it compiles, as the command names it, if just one argument looks like that.
    pub fn source(&self) -> Option<&str> {
        // The first of the operands is `--` itself.
        if let Some(after_dashes) = self.operands.get(1) {
            return Some(after_dashes);
        }
        let position = arguments::source_position(&self.arguments, self.compiler())?;
        Some(&self.arguments[position])
    }

    /// The folder in which the command runs. It is empty for the current folder.
    pub fn folder(&self) -> &Path {
        self.launch.folder()
    }

    /// The path of its source file, relative to the current folder.
    pub fn source_path(&self) -> Option<PathBuf> {
        self.source().map(|source| self.launch.folder().join(source))
    }

    /// The options that the command hands to LLVM, apart from the choice of passes. They work from any folder.
    pub fn llvm_options(&self) -> Vec<String> {
        let with_absolute_path = |option: String| {
            let (name, value) = option.split_at(option.find('=').map_or(0, |at| at + 1));
            let file = self.launch.folder().join(value).canonicalize().ok().filter(|path| path.is_file());
            match file {
                Some(file) => format!("{name}{}", file.display()),
                None => option,
            }
        };
        arguments::for_llvm(&self.arguments, self.compiler()).into_iter().map(with_absolute_path).collect()
    }

    /// The `-O` level of llc that matches the command.
    pub fn code_generator_level(&self) -> char {
        // opt's level says nothing about the code generator.
        if self.compiler() == Compiler::Opt {
            return '2';
        }
        match arguments::level(&self.arguments, self.compiler()) {
            Some("0") => '0',
            Some("1") => '1',
            Some("3") => '3',
            _ => '2',
        }
    }

    /// The `-O` level of a command of clang, gcc or rustc. Refuses a command that does not optimise.
    pub fn optimising_level(&self) -> Result<&str> {
        let option = if self.compiler() == Compiler::Rustc { "-O" } else { "-O2" };
        let level = arguments::level(&self.arguments, self.compiler()).filter(|&level| level != "0");
        level.ok_or_else(|| Error::new(format_args!("is compiled without optimisation; add {option} to its command")))
    }

    /// The package, if Cargo gave the command.
    pub fn cargo_package(&self) -> Option<&str> {
        self.launch.environment.get("CARGO_PKG_NAME")?.as_deref()
    }

    pub(super) fn launch(&self) -> &Launch {
        &self.launch
    }

    /// The compiler, without arguments.
    pub fn program(&self) -> Command {
        self.launch.command()
    }

    /// Adds one of rustc's `-Z` options. A stable rustc accepts those only if `RUSTC_BOOTSTRAP` is set.
    pub fn with_unstable_option(&self, option: &str) -> Self {
        let mut command = self.clone();
        command.launch.environment.insert("RUSTC_BOOTSTRAP".into(), Some("1".into()));
        command.arguments.push(format!("-Z{option}"));
        command
    }

    /// The arguments that hand these options to LLVM.
    pub fn for_llvm(&self, options: &[&str]) -> Vec<String> {
        let pass_on = |&option: &&str| match self.compiler() {
            Compiler::Rustc => vec!["-C".to_owned(), format!("llvm-args={option}")],
            Compiler::Opt | Compiler::Llc => vec![option.to_owned()],
            Compiler::Clang | Compiler::Gcc => vec!["-mllvm".to_owned(), option.to_owned()],
        };
        options.iter().flat_map(pass_on).collect()
    }

    fn arguments_for(&self, extra: &[String], product: Product, output: &str) -> Vec<String> {
        let kind: &[&str] = match (self.compiler(), product) {
            (Compiler::Rustc, Product::Object) => &["--emit=obj"],
            (Compiler::Rustc, Product::Ir) => &["--emit=llvm-ir"],
            (Compiler::Rustc, Product::FrontEndIr) => &["--emit=llvm-ir", "-C", "no-prepopulate-passes"],
            (Compiler::Rustc, Product::Assembly) => &["--emit=asm"],
            (Compiler::Rustc, Product::Program) => &["--emit=link", "-C", "save-temps", "--print=link-args"],
            (Compiler::Opt, _) => &["-S"],
            (Compiler::Llc, Product::Object) => &["-filetype=obj"],
            (Compiler::Llc, _) => &[],
            (_, Product::Object) => &["-c"],
            (_, Product::Ir) => &["-S", "-emit-llvm"],
            (_, Product::FrontEndIr) => &["-S", "-emit-llvm", "-Xclang", "-disable-llvm-passes"],
            (_, Product::Assembly) => &["-S"],
            (_, Product::Program) => &[],
        };
        let mut arguments = self.arguments.clone();
        arguments.extend_from_slice(extra);
        arguments.extend(self.profile_names.options_for(self.source().unwrap_or_default()));
        arguments.extend(kind.iter().map(|&word| word.to_owned()));
        arguments.extend(["-o".to_owned(), output.to_owned()]);
        arguments.extend_from_slice(&self.operands);
        arguments
    }

    /// The programs to run in turn, with their arguments. Only opt takes two.
    fn steps(&self, extra: &[String], product: Product, output: &Path) -> Vec<(Launch, Vec<String>)> {
        let (ir, output) = (output.with_extension("ll"), output.to_string_lossy());
        let ir = ir.to_string_lossy();
        let needs_llc = self.compiler() == Compiler::Opt && matches!(product, Product::Object | Product::Assembly);
        if needs_llc && let Some(llc) = self.back_end_on(&ir) {
            return vec![
                (self.launch.clone(), self.arguments_for(extra, Product::Ir, &ir)),
                (llc.launch.clone(), llc.arguments_for(&[], product, &output)),
            ];
        }
        vec![(self.launch.clone(), self.arguments_for(extra, product, &output))]
    }

    /// The commands to run in turn. They silence warnings, so that `-Werror` cannot fail them, and write no crash
    /// reports.
    pub(super) fn commands(&self, extra: &[String], product: Product, output: &Path) -> Result<Vec<Command>> {
        let quiet: &[&str] = match self.compiler() {
            Compiler::Clang => &["-w", "-fno-crash-diagnostics"],
            Compiler::Gcc => &["-w"],
            Compiler::Rustc => &["--cap-lints=allow"],
            Compiler::Opt | Compiler::Llc => &[],
        };
        let mut extra: Vec<String> = extra.iter().cloned().chain(quiet.iter().map(|&it| it.to_owned())).collect();
        let scratch = output.with_file_name("");
        match self.compiler() {
            Compiler::Gcc => extra.extend(side_files::gcc_module_mapper(&self.arguments, self.folder(), &scratch)?),
            Compiler::Clang if self.arguments.iter().any(|word| word == "-fmodules") => {
                extra.push(format!("-fmodules-cache-path={}", scratch.display()));
            }
            _ => {}
        }
        let command = |(launch, arguments): (Launch, _)| {
            let mut command = launch.command();
            command.args(arguments);
            command
        };
        Ok(self.steps(&extra, product, output).into_iter().map(command).collect())
    }

    /// A line for a POSIX shell that makes `output` with these extra arguments.
    pub fn shown(&self, extra: &[String], product: Product, output: &str) -> String {
        // Cargo runs rustc in the package's folder, which for a dependency is shared by all projects.
        // The output must not land there, so it gets an absolute path.
        let here =
            if self.cargo_package().is_some() { std::env::current_dir().unwrap_or_default() } else { PathBuf::new() };
        let steps = self.steps(extra, product, &here.join(output));
        let lines: Vec<_> = steps.iter().map(|(launch, arguments)| launch.shown(arguments)).collect();
        self.launch.shown_in_folder(lines.join(" && "))
    }

    /// The command that runs only the code generator, on this IR. There is one only for opt, and for clang if its
    /// source file is known.
    pub fn back_end_on(&self, ir: &str) -> Option<Self> {
        let mut command = Self { operands: Vec::new(), ..self.clone() };
        if let Some(llc) = command.llc.take() {
            command.launch = self.launch.of(&llc);
            command.identity.compiler = Compiler::Llc;
            command.arguments = vec!["-O2".into(), ir.into()];
            return Some(command);
        }
        if self.compiler() != Compiler::Clang {
            return None;
        }
        if self.operands.is_empty() {
            command.arguments.remove(arguments::source_position(&self.arguments, self.compiler())?);
        }
        let only_back_end = ["-Qunused-arguments", "-Xclang", "-disable-llvm-passes", "-x", "ir", ir];
        command.arguments.extend(only_back_end.map(str::to_owned));
        Some(command)
    }
}
