//! A reproducer for a wrong value: a small IR module on which opt and llc alone show it.
//!
//! We cannot test a reduced module by running it: reducing brings in undefined behaviour, and then any value is
//! allowed. So there are two tests that run no machine code. One is the audit, which checks locations against the
//! machine code, so that its findings hold for any input. The other interprets the IR before and after the pass, and
//! counts only runs without undefined behaviour. If neither shows the fault, the function is given unreduced.
//!
//! A *recipe* is the opt and llc commands that show the fault. A *bug* is a group of wrong variables, or *cases*, with
//! one cause.

use std::path::Path;
use std::time::Duration;

use super::case::{Case, Diagnosis, PassAtFault, subject_of};
use super::shortcut::shortcuts;
use super::{Bug, Project};
use crate::blame::passes::{Pass, PassStage};
use crate::blame::records;
use crate::blame::reduce::recipe::{INPUT, IR_AFTER, OBJECT_AFTER, ToolCommands};
use crate::blame::reduce::scripts::Scripts;
use crate::blame::reduce::{self, Reproducer, ShellRecipe, Tools};
use crate::blame::subject::{Subject, VariableQuery};
use crate::blame::unit::TranslationUnit;
use crate::error::{Error, InFile, Result};
use crate::ir::Module;
use crate::load::Loader;
use crate::model::{Cause, Detail};
use crate::report::shell_line;
use crate::sim::check::{Side, check_across_pass};
use crate::sim::findings::Counterexample;
use crate::verify::Rerun;

/// The most cases of one bug that are tried in the search for one that has a sound test.
const CASES_TRIED: usize = 6;

/// What the files that a recipe leaves have to show.
#[derive(Clone, Copy)]
pub enum Fault {
    /// The audit finds this in `after.o`.
    Audit(Cause),
    /// A record in `after.ll` gives a value that none in the input does.
    Record,
}

/// The evidence that those files show the fault.
pub enum Proof {
    Audit(String),
    Record(Counterexample),
}

pub struct WrongValueReproducer {
    /// The index in the bug of the case that it is made from.
    pub case: usize,
    pub reproducer: Reproducer,
    /// None if there is no sound test.
    pub proof: Option<Proof>,
}

impl Fault {
    pub fn proof_in(self, folder: &Path, wanted: &VariableQuery) -> Result<Option<Proof>> {
        let loader = Loader { keeps_findings: matches!(self, Self::Audit(_)), ..Loader::default() };
        let object = loader.load(&folder.join(OBJECT_AFTER), Detail::Lines)?;
        let subject = Subject::find(wanted, None, &object).map_err(|miss| miss.error)?;
        match self {
            Self::Audit(cause) => {
                let functions = object.functions.iter().filter(|function| function.goes_by(&wanted.function));
                let mut findings = functions.flat_map(|function| &function.findings);
                let finding = findings.find(|finding| finding.cause == cause && *finding.variable == *subject.variable);
                Ok(finding.map(|it| Proof::Audit(format!("at {:#x}, {}", it.address, it.evidence))))
            }
            Self::Record => {
                let text = |name| std::fs::read_to_string(folder.join(name)).in_file(name);
                Ok(wrong_record(&text(INPUT)?, &text(IR_AFTER)?, &subject)?.map(Proof::Record))
            }
        }
    }

    /// The arguments with which dbgstats exits with 0 if the fault is there.
    fn check_arguments(self, subject: &Subject) -> Vec<String> {
        let mut arguments = [vec!["is-wrong".to_owned()], subject.as_options()].concat();
        if let Self::Audit(cause) = self {
            arguments.push(format!("--cause={}", cause.name()));
        }
        arguments
    }
}

/// Inputs on which a record in the module `after` gives a value that the variable never holds in `before`.
fn wrong_record(before: &str, after: &str, subject: &Subject) -> Result<Option<Counterexample>> {
    let (before, after) = (Module::parse(before).in_file(INPUT)?, Module::parse(after).in_file(IR_AFTER)?);
    let [old_nodes, new_nodes] = [&before, &after].map(|module| records::nodes_of(subject, module));
    let has_records =
        |function: &&crate::ir::Function<'_>| function.records.iter().any(|it| new_nodes.contains(&it.variable.node));
    Ok(after.functions.iter().filter(has_records).find_map(|new| {
        let old = before.functions.iter().find(|old| old.name == new.name)?;
        let old = Side { function: old, context: &before.context, variable: &old_nodes };
        check_across_pass(old, Side { function: new, context: &after.context, variable: &new_nodes })
    }))
}

/// A module, and the ways to show a case's fault on it.
struct StartingModule<'t> {
    unit: &'t TranslationUnit<'t>,
    tools: Tools,
    subject: Subject,
    ir: String,
    /// There is at least one.
    recipes: Vec<ShellRecipe>,
    /// None if no test can be sound.
    fault: Option<Fault>,
}

impl<'t> StartingModule<'t> {
    fn of(unit: &'t TranslationUnit<'t>, case: &Case) -> Result<Self> {
        let (tools, subject) = (Tools::beside(&unit.command)?, subject_of(unit, &case.finding)?);
        let all = unit.optimised()?;
        let (limit, pass) = match &case.diagnosis {
            Diagnosis::Pass(found) => (found.sides[0].selection.limit, Some(&**found)),
            _ => (all.log.last_number, None),
        };
        let whole = without_ranges(unit.ir(limit)?.succeeded()?);
        // The function whose machine code has the wrong value, which may be one that the variable is inlined into.
        let is_holder = |symbol: &str| match pass.and_then(|found| found.sides[1].shown_value.as_ref()) {
            Some(shown_value) => symbol == shown_value.symbol,
            None => subject.symbols.iter().any(|own| own == symbol),
        };
        let ir = reduce::extracted(unit.scratch, &tools, &subject, &is_holder, &whole)?.unwrap_or(whole);
        let commands = ToolCommands::of(&unit.command, &ir);
        let (recipes, fault) = match pass {
            None => (vec![commands.llc_alone()], case.diagnosis.audit_cause().map(Fault::Audit)),
            Some(PassAtFault { pass, .. }) => {
                let with_opt = opt_recipes(&commands, unit, &tools, pass, &ir)?;
                if with_opt.is_empty() {
                    (vec![commands.stopping_around(&all.log.passes, None, pass)], None)
                } else {
                    (with_opt, Some(Fault::Record))
                }
            }
        };
        Ok(Self { unit, tools, subject, ir, recipes, fault })
    }

    fn scripts(&self, case: &Case, recipe: &ShellRecipe) -> Scripts<'_> {
        let Subject { variable, function, .. } = &self.subject;
        let claim = match case.diagnosis.pass() {
            Some(pass) => format!("{pass} makes {variable} in {function} wrong"),
            None => format!("a debugger shows junk for {variable} in {function}"),
        };
        Scripts { tools: &self.tools, subject: &self.subject, claim, recipe: recipe.clone() }
    }

    fn proof(&self, scripts: &Scripts<'_>, ir: &str) -> Result<Option<Proof>> {
        let Some(fault) = self.fault else { return Ok(None) };
        reduce::in_folder_of_run(self.unit.scratch, scripts, ir, |folder| {
            fault.proof_in(folder, &self.subject.wanted())
        })
    }

    /// The first recipe and module that show the fault.
    fn first_that_shows(&self, case: &Case, fault: Fault) -> Option<(Scripts<'_>, String)> {
        let mut modules = vec![self.ir.clone()];
        if matches!(fault, Fault::Record) {
            modules.extend(shortcuts(&self.ir, &self.subject));
        }
        for ir in modules {
            for recipe in &self.recipes {
                let scripts = self.scripts(case, recipe);
                if let Ok(Some(_)) = self.proof(&scripts, &ir) {
                    return Some((scripts, ir));
                }
            }
        }
        None
    }

    /// None if nothing shows the fault.
    fn reduce(&self, case: &Case, timeout: Duration) -> Result<Option<(Reproducer, Option<Proof>)>> {
        let Some(fault) = self.fault else { return Ok(None) };
        let Some((scripts, original)) = self.first_that_shows(case, fault) else { return Ok(None) };
        let scratch = self.unit.scratch;
        let reduced = reduce::reduce(scratch, &scripts, &fault.check_arguments(&self.subject), &original, timeout)?;
        crate::interrupt::finish(|| {
            let proof = self.proof(&scripts, &reduced.ir)?;
            let reproducer = Reproducer::new(scratch, &scripts, reduced.clone(), &display(&scripts, proof.as_ref()))?;
            Ok(Some((reproducer, proof)))
        })
    }
}

/// The recipes in which opt runs the pass alone. There are none for a pass over machine IR.
fn opt_recipes(
    commands: &ToolCommands,
    unit: &TranslationUnit<'_>,
    tools: &Tools,
    pass: &Pass,
    ir: &str,
) -> Result<Vec<ShellRecipe>> {
    let spellings = match (pass.stage, &*pass.name) {
        (PassStage::MiddleEnd, _) => commands.spellings(unit, tools, pass, ir)?,
        (_, "Loop Strength Reduction" | "loop-reduce") => vec!["loop-reduce".into()],
        (_, "CodeGen Prepare" | "codegenprepare") => vec!["require<profile-summary>,function(codegenprepare)".into()],
        _ => Vec::new(),
    };
    // The check is of the IR, so it makes no difference how llc runs. An object from before the pass would mislead,
    // since llc may run that pass itself.
    Ok(spellings.iter().map(|passes| commands.opt_then_llc(passes)).collect())
}

/// Removes the promises about the ranges of parameters, results and loads, which made-up inputs would break.
fn without_ranges(ir: &str) -> String {
    // Removes each `start` from the text, and as much of what follows it as `rest_of` leaves out.
    let cut = |text: &str, start: &str, rest_of: fn(&str) -> &str| {
        let mut parts = text.split(start);
        let first = parts.next().unwrap_or_default();
        [first].into_iter().chain(parts.map(rest_of)).collect::<String>()
    };
    let without_attributes = cut(ir, " range(i", |part| part.split_once(')').map_or(part, |(_, rest)| rest));
    cut(&without_attributes, ", !range !", |part| part.trim_start_matches(|c: char| c.is_ascii_digit()))
}

impl Proof {
    pub fn in_words(&self) -> String {
        match self {
            Self::Audit(evidence) => format!("In after.o, {evidence}"),
            Self::Record(Counterexample { location, when, expected, shown }) => {
                let when = if when.is_empty() { "In one run".to_owned() } else { format!("In a run with {when}") };
                format!(
                    "{when}, the variable holds only {expected}. After the pass, a debugger reads {shown} from {location}"
                )
            }
        }
    }
}

/// The lines of the show script that print what the recipe has made.
fn display(scripts: &Scripts<'_>, proof: Option<&Proof>) -> String {
    let mut lines = String::new();
    if scripts.recipe.makes_ir_after {
        for (side, file) in [("before", INPUT), ("after", IR_AFTER)] {
            lines += &format!("echo '== the IR {side} the pass'\nsed -n '/^define /,/^}}/p' {file}\n");
        }
    }
    if scripts.recipe.makes_object_before {
        lines += &scripts.dwarf_of_both_sides();
    } else {
        lines += &format!("echo '== the variable in after.o'\n{}\n", scripts.dwarf_of(OBJECT_AFTER));
    }
    if matches!(proof, Some(Proof::Audit(_))) {
        lines += "objdump --disassemble --reloc --no-show-raw-insn --debug-vars=ascii after.o | sed 1,3d\n";
    }
    if let Some(proof) = proof {
        let words = crate::report::text::printable(&proof.in_words()).into_owned();
        lines += &format!("printf '%s\\n' {}\n", shell_line([format!("== {words}")]));
    }
    lines
}

/// Reduces the first of the bug's variables for which a test can be made. Failing that, gives the first one's function.
pub fn reproduce(project: &Project<'_>, rerun: &Rerun, bug: &Bug, timeout: Duration) -> Result<WrongValueReproducer> {
    if !matches!(bug.cases[0].diagnosis, Diagnosis::Audit(_) | Diagnosis::Pass(_) | Diagnosis::CodeGenerator) {
        return Err(Error::new("no single pass of LLVM's is to blame"));
    }
    let (mut fallback, mut failure) = (None, Error::new("interrupted"));
    for (index, case) in bug.cases.iter().enumerate().take(CASES_TRIED) {
        crate::interrupt::check().map_err(Error::new)?;
        project.scratch.announce(format!("Reproducing {} in {}", case.finding.variable, case.finding.function));
        match project.unit_of(&case.finding, rerun).and_then(|unit| StartingModule::of(&project.units[unit], case)) {
            Ok(start) => match start.reduce(case, timeout)? {
                Some((reproducer, proof)) => return Ok(WrongValueReproducer { case: index, reproducer, proof }),
                None => fallback = fallback.or(Some((index, start))),
            },
            Err(cause) => failure = cause,
        }
    }
    let (index, start) = fallback.ok_or(failure)?;
    let scripts = start.scripts(&bug.cases[index], &start.recipes[0]);
    let as_it_is = reduce::Reduced::without_test(start.ir.clone());
    let reproducer = Reproducer::new(project.scratch, &scripts, as_it_is, &display(&scripts, None))?;
    Ok(WrongValueReproducer { case: index, reproducer, proof: None })
}

#[cfg(test)]
mod tests {
    #[test]
    fn ranges_go_and_the_rest_stays() {
        let ir =
            "define range(i32 0, 2) i32 @f(i8 noundef range(i8 1, 9) %a) {\n%b = load i8, ptr @g, !range !12, !dbg !3";
        assert_eq!(super::without_ranges(ir), "define i32 @f(i8 noundef %a) {\n%b = load i8, ptr @g, !dbg !3");
    }
}
