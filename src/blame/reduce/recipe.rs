//! A *recipe* is a few shell commands that show what one pass does to an IR module, with opt and llc alone. This file
//! writes the recipes that a reproducer can use.
//!
//! A recipe never holds the number of a pass, since that changes as the module shrinks.

use super::pipeline::{self, Entry};
use super::tools::Tools;
use crate::blame::passes::{self, Pass, PassLog};
use crate::blame::unit::TranslationUnit;
use crate::compiler::{CompileCommand, Compiler, Product, on_ir};
use crate::error::Result;
use crate::report::shell_line;

pub const INPUT: &str = "reduced.ll";
/// Only a recipe that runs opt writes this.
pub const IR_AFTER: &str = "after.ll";
pub const OBJECT_BEFORE: &str = "before.o";
pub const OBJECT_AFTER: &str = "after.o";
/// How many of opt's pass names are tried in the search for the one that means the blamed pass.
const NAMES_TRIED: usize = 12;

/// Commands for a POSIX shell, which read [`INPUT`]. Every recipe makes [`OBJECT_AFTER`].
#[derive(Clone)]
pub struct ShellRecipe {
    pub lines: Vec<String>,
    /// Whether it also makes [`OBJECT_BEFORE`].
    pub makes_object_before: bool,
    /// Whether it also makes [`IR_AFTER`].
    pub makes_ir_after: bool,
    /// Whether llc skips optional passes, and so is not quite what the user's compiler runs.
    pub is_llc_cut_short: bool,
}

/// What every opt and llc command of a recipe starts with: the options that the user's command gives to LLVM.
pub struct ToolCommands {
    opt_options: Vec<String>,
    llc: String,
}

impl ToolCommands {
    pub fn of(command: &CompileCommand, ir: &str) -> Self {
        let compiler = command.compiler();
        let mut llc = vec!["llc".to_owned(), format!("-O{}", command.code_generator_level())];
        let is_pic = matches!(compiler, Compiler::Clang | Compiler::Rustc) && ir.contains("PIC Level");
        if is_pic {
            llc.push("-relocation-model=pic".to_owned());
        }
        // llc may not know an option that the user gave to opt, nor opt one that was given to llc.
        if compiler != Compiler::Opt {
            llc.extend(command.llvm_options());
        }
        let opt_options = if compiler == Compiler::Llc { Vec::new() } else { command.llvm_options() };
        Self { opt_options, llc: shell_line(llc) }
    }

    /// `option` is empty, or starts with a space.
    fn llc_line(&self, option: &str, input: &str, object: &str) -> String {
        let quiet = if option.contains("-opt-bisect") { " 2> /dev/null" } else { "" };
        format!("{}{option} -filetype=obj {input} -o {object}{quiet}", self.llc)
    }

    fn opt_line(&self, passes: &str) -> String {
        let mut opt = vec!["opt".to_owned(), "-S".to_owned(), format!("-passes={passes}")];
        opt.extend_from_slice(&self.opt_options);
        format!("{} {INPUT} -o {IR_AFTER}", shell_line(opt))
    }

    /// The recipe in which llc compiles the input with all its passes.
    pub fn llc_alone(&self) -> ShellRecipe {
        let lines = vec![self.llc_line("", INPUT, OBJECT_AFTER)];
        ShellRecipe { lines, makes_object_before: false, makes_ir_after: false, is_llc_cut_short: false }
    }

    /// The recipe in which opt runs these passes, and llc compiles only the result.
    pub fn opt_then_llc(&self, passes: &str) -> ShellRecipe {
        let lines = vec![self.opt_line(passes), self.llc_line("", IR_AFTER, OBJECT_AFTER)];
        ShellRecipe { lines, makes_object_before: false, makes_ir_after: true, is_llc_cut_short: false }
    }

    /// The recipes in which opt runs a pass, and llc compiles the IR from before it and from after it. `spellings` are
    /// values of `-passes`. The simplest recipes come first. In the later ones llc works as at -O0, as it does past a
    /// bisection limit.
    pub fn around_opt(&self, spellings: &[String]) -> Vec<ShellRecipe> {
        let mut recipes = Vec::new();
        for is_llc_cut_short in [false, true] {
            let option = if is_llc_cut_short { " -opt-bisect-limit=0" } else { "" };
            for passes in spellings {
                let lines = vec![
                    self.opt_line(passes),
                    self.llc_line(option, INPUT, OBJECT_BEFORE),
                    self.llc_line(option, IR_AFTER, OBJECT_AFTER),
                ];
                recipes.push(ShellRecipe { lines, makes_object_before: true, makes_ir_after: true, is_llc_cut_short });
            }
        }
        recipes
    }

    /// The values of `-passes` that run this pass of the middle end and no other: its bare name, and that name with
    /// each set of parameters that a pipeline gives it.
    pub fn spellings(&self, unit: &TranslationUnit<'_>, tools: &Tools, pass: &Pass, ir: &str) -> Result<Vec<String>> {
        const PRINT: &str = "-print-pipeline-passes";
        let opt = |passes: &str, option: &str, ir: &str| {
            let arguments = [&self.opt_options[..], &[format!("-passes={passes}"), option.to_owned()]].concat();
            Ok(unit.scratch.run(|output| on_ir(&tools.opt, &arguments, ir, output))?.printed)
        };
        let own = unit.scratch.compile(&unit.command, &unit.command.for_llvm(&[PRINT]), Product::Ir)?.succeeded();
        // rustc and older clangs do not print their pipelines, so opt's default one is searched too.
        let pipelines = [own.map(|run| run.printed).unwrap_or_default(), opt("default<O3>", PRINT, "")?];
        let entries: Vec<Entry<'_>> = pipelines.iter().flat_map(|it| it.lines()).flat_map(pipeline::entries).collect();
        for name in pipeline::names_like(&entries, &pass.name).into_iter().take(NAMES_TRIED) {
            let mut spellings = vec![name.to_owned()];
            for spelling in entries.iter().filter(|entry| entry.name() == name).map(Entry::alone) {
                if !spellings.contains(&spelling) {
                    spellings.push(spelling);
                }
            }
            // The name is the right one if opt then logs a run of the blamed pass.
            let log: Result<String> = opt(&spellings[spellings.len() - 1], "-opt-bisect-limit=-1", ir);
            if PassLog::whole(&log?).passes.iter().any(|it| it.name == pass.name) {
                return Ok(spellings);
            }
        }
        Ok(Vec::new())
    }

    /// The recipe that runs llc without this pass of the code generator, and with it. It needs LLVM 22.
    pub fn disabling(&self, pass: &Pass) -> ShellRecipe {
        let without = format!(" {}", shell_line([format!("-opt-disable={}", pass.name)]));
        let lines = vec![self.llc_line(&without, INPUT, OBJECT_BEFORE), self.llc_line("", INPUT, OBJECT_AFTER)];
        ShellRecipe { lines, makes_object_before: true, makes_ir_after: false, is_llc_cut_short: false }
    }

    /// The recipe that stops llc just before this pass of the code generator, and just after it. It first lists the
    /// passes, to look up their numbers. `needed` is the number in `all` of a pass that has to stay on.
    pub fn stopping_around(&self, all: &[Pass], needed: Option<u32>, pass: &Pass) -> ShellRecipe {
        let mut lines = vec![format!("{} -opt-bisect-limit=-1 {INPUT} -o /dev/null 2> passes.txt", self.llc)];
        let needed = needed.and_then(|number| passes::numbered(all, number));
        if let Some(needed) = needed {
            lines.push(number_into("needed", all, needed, "1"));
        }
        lines.push(number_into("first", all, pass, "1"));
        lines.push(number_into("last", all, pass, "$"));
        let up_to = |limit: &str| match needed {
            Some(needed) if needed != pass => format!(" -opt-bisect=1-{limit},$needed"),
            _ => format!(" -opt-bisect-limit={limit}"),
        };
        lines.push(self.llc_line(&up_to("$((first - 1))"), INPUT, OBJECT_BEFORE));
        lines.push(self.llc_line(&up_to("$last"), INPUT, OBJECT_AFTER));
        ShellRecipe { lines, makes_object_before: true, makes_ir_after: false, is_llc_cut_short: true }
    }
}

/// A shell line that sets `variable` to the pass's number in `passes.txt`. A loop pass does not name its loop, so its
/// runs look alike. `of_loops` is the sed address that chooses one: `1` for the first, `$` for the last.
fn number_into(variable: &str, all: &[Pass], pass: &Pass, of_loops: &str) -> String {
    let is_earlier_run = |it: &&Pass| it.number <= pass.number && it.name == pass.name && it.target == pass.target;
    let nth = all.iter().filter(is_earlier_run).count().to_string();
    let nth = if pass.function().is_some() { &nth } else { of_loops };
    let listed = shell_line([format!(") {} on {}", pass.name, pass.target)]);
    format!("{variable}=$(grep -F {listed} passes.txt | sed -n '{nth}p' | cut -d'(' -f2 | cut -d')' -f1 | grep .)")
}
