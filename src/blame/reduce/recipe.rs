//! Ways to show a pass at work with opt and llc alone.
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
/// Only a recipe for the middle end writes this.
pub const IR_AFTER: &str = "after.ll";
const NAMES_TRIED: usize = 12;

#[derive(Clone)]
pub struct ShellRecipe {
    /// Commands for a POSIX shell, which make `before.o` and `after.o` from [`INPUT`].
    pub lines: Vec<String>,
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
        let options_unless = |other| if command.compiler() == other { Vec::new() } else { command.llvm_options() };
        let mut llc = vec!["llc".to_owned(), format!("-O{}", command.code_generator_level())];
        let is_pic = matches!(command.compiler(), Compiler::Clang | Compiler::Rustc) && ir.contains("PIC Level");
        if is_pic {
            llc.push("-relocation-model=pic".to_owned());
        }
        llc.extend(options_unless(Compiler::Opt));
        Self { opt_options: options_unless(Compiler::Llc), llc: shell_line(llc) }
    }

    fn object(&self, option: &str, input: &str, side: &str) -> String {
        let quiet = if option.contains("-opt-bisect") { " 2> /dev/null" } else { "" };
        format!("{}{option} -filetype=obj {input} -o {side}.o{quiet}", self.llc)
    }

    /// The recipes to try, the simplest first. In the later ones llc works as at -O0, as it does past a bisection
    /// limit.
    pub fn for_middle_end(
        &self,
        unit: &TranslationUnit<'_>,
        tools: &Tools,
        pass: &Pass,
        ir: &str,
    ) -> Result<Vec<ShellRecipe>> {
        Ok(self.with_opt(&self.spellings(unit, tools, pass, ir)?))
    }

    /// The recipe that makes only `after.o`, with every pass.
    pub fn llc_alone(&self) -> ShellRecipe {
        ShellRecipe { lines: vec![self.object("", INPUT, "after")], is_llc_cut_short: false }
    }

    /// `spellings` are values of `-passes`.
    pub fn with_opt(&self, spellings: &[String]) -> Vec<ShellRecipe> {
        let recipe = |passes: &String, option: &str| {
            let mut opt = vec!["opt".to_owned(), "-S".to_owned(), format!("-passes={passes}")];
            opt.extend_from_slice(&self.opt_options);
            let opt = shell_line(opt);
            let objects = [self.object(option, INPUT, "before"), self.object(option, IR_AFTER, "after")];
            let lines = [format!("{opt} {INPUT} -o {IR_AFTER}")].into_iter().chain(objects).collect();
            ShellRecipe { lines, is_llc_cut_short: !option.is_empty() }
        };
        ["", " -opt-bisect-limit=0"].iter().flat_map(|option| spellings.iter().map(|it| recipe(it, option))).collect()
    }

    /// The values of `-passes` that run this pass and no other.
    fn spellings(&self, unit: &TranslationUnit<'_>, tools: &Tools, pass: &Pass, ir: &str) -> Result<Vec<String>> {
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
            let log: Result<String> = opt(&spellings[spellings.len() - 1], "-opt-bisect-limit=-1", ir);
            if PassLog::whole(&log?).passes.iter().any(|it| it.name == pass.name) {
                return Ok(spellings);
            }
        }
        Ok(Vec::new())
    }

    /// Two recipes. The first turns the one pass off, which needs LLVM 22. The second stops llc before it and after it.
    /// `needed` is the number of a pass that has to stay on.
    pub fn for_back_end(&self, all: &[Pass], needed: Option<u32>, pass: &Pass) -> Vec<ShellRecipe> {
        let without = format!(" {}", shell_line([format!("-opt-disable={}", pass.name)]));
        let disabling = vec![self.object(&without, INPUT, "before"), self.object("", INPUT, "after")];

        let mut stopping = vec![format!("{} -opt-bisect-limit=-1 {INPUT} -o /dev/null 2> passes.txt", self.llc)];
        let needed = needed.and_then(|number| passes::numbered(all, number));
        if let Some(needed) = needed {
            stopping.push(number_into("needed", all, needed, "1"));
        }
        stopping.extend([number_into("first", all, pass, "1"), number_into("last", all, pass, "$")]);
        let up_to = |limit: &str| match needed {
            Some(needed) if needed != pass => format!(" -opt-bisect=1-{limit},$needed"),
            _ => format!(" -opt-bisect-limit={limit}"),
        };
        stopping.push(self.object(&up_to("$((first - 1))"), INPUT, "before"));
        stopping.push(self.object(&up_to("$last"), INPUT, "after"));
        vec![
            ShellRecipe { lines: disabling, is_llc_cut_short: false },
            ShellRecipe { lines: stopping, is_llc_cut_short: true },
        ]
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
