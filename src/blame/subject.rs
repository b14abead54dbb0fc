//! The variable under study, and what one object says of it.

use std::collections::BTreeSet;
use std::path::Path;

use crate::error::{Error, Result};
use crate::explain::candidates;
use crate::load::Loader;
use crate::model::{Build, CodeCounts, Detail, LineMark, Ratio, SourceFunction, SourceVariable, paths};

const OBJECT: &str = "the compiled object";

type Declaration<'b> = (&'b SourceFunction, &'b SourceVariable);

/// As the user named it.
pub struct Wanted {
    pub function: String,
    pub variable: String,
    pub line: Option<u32>,
}

/// One declaration in the source, in all the instances of its function that have the wanted name.
pub struct Subject {
    wanted_function: String,
    pub function: String,
    /// The names that LLVM knows its function by.
    pub symbols: Vec<String>,
    pub function_line: u32,
    pub variable: String,
    /// From the current folder if it lies there, and otherwise as the debug info has it.
    pub path: String,
    /// 0 if the debug info gives none.
    pub line: u32,
}

#[derive(Clone, Default)]
pub struct Reading {
    /// 0/0 if the variable's scope has no code.
    pub coverage: Ratio,
    pub code: CodeCounts,
    lines: Vec<LineMark>,
}

pub fn measure(object: &Path) -> Result<Build> {
    let explain = |error: Error| {
        let cause = error.to_string().replace(&format!("{}: ", object.display()), "");
        let cause =
            if cause.starts_with("has no debug info") { "has no debug info; add -g to the command" } else { &cause };
        Error::in_file(OBJECT, cause)
    };
    Loader::default().load(object, Detail::Lines).map_err(explain)
}

/// A variable that the compiler makes, such as `this`, has no line of its own and goes by its function's.
fn line_of(function_line: u32, variable_line: u32) -> u32 {
    if variable_line == 0 { function_line } else { variable_line }
}

fn symbol_of(function: &SourceFunction) -> &str {
    if function.linkage_name.is_empty() { &function.name } else { &function.linkage_name }
}

fn from_here(path: &str) -> String {
    let within = std::env::current_dir().ok().and_then(|here| Path::new(path).strip_prefix(here).ok()?.to_str());
    within.unwrap_or(path).to_owned()
}

fn distinct(names: impl Iterator<Item = String>) -> Vec<String> {
    names.filter(|name| !name.is_empty()).collect::<BTreeSet<_>>().into_iter().collect()
}

fn unknown_function(name: &str, known: Vec<String>) -> Error {
    let alike = candidates::alike(name, known.iter().cloned());
    let (advice, names) = if alike.is_empty() { ("it has:", known) } else { ("did you mean:", alike) };
    candidates::listing(OBJECT, format_args!("has no function {name} with code; {advice}"), &names)
}

/// Lists each declaration with all that could choose it.
fn unclear(problem: std::fmt::Arguments<'_>, declarations: &[Declaration<'_>]) -> Error {
    let describe = |&(function, variable): &Declaration<'_>| {
        let (line, file) = (line_of(function.line, variable.line), paths::file_name(function.file_of(variable)));
        let symbol =
            if function.linkage_name.is_empty() { String::new() } else { format!(" ({})", symbol_of(function)) };
        (line, format!("{file}:{line} in {}{symbol}", function.name))
    };
    let places: Vec<String> =
        declarations.iter().map(describe).collect::<BTreeSet<_>>().into_iter().map(|it| it.1).collect();
    candidates::listing(OBJECT, format_args!("{problem}; choose one with --line or --function:"), &places)
}

impl Subject {
    /// Looks in all of `builds`, since optimising removes functions and variables.
    pub fn find(wanted: &Wanted, builds: &[&Build]) -> Result<Self> {
        let Wanted { function: function_name, variable: name, line } = wanted;
        let all = || builds.iter().flat_map(|build| &build.functions);
        if all().all(|function| function.variables.is_empty()) {
            return Err(Error::new("the compiled object describes no variables; compile with -g, not -g1"));
        }
        let functions: Vec<_> = all().filter(|function| function.goes_by(function_name)).collect();
        if functions.is_empty() {
            return Err(unknown_function(function_name, distinct(all().map(|function| function.name.to_string()))));
        }
        let declared =
            || functions.iter().flat_map(|&function| function.variables.iter().map(move |it| (function, it)));
        let named: Vec<Declaration<'_>> = declared().filter(|(_, variable)| *variable.name == **name).collect();
        if named.is_empty() {
            let known = distinct(declared().map(|(_, variable)| variable.name.to_string()));
            let advice = if known.is_empty() { "it has none" } else { "it has:" };
            let problem = format_args!("{function_name} has no variable {name}; {advice}");
            return Err(candidates::listing(OBJECT, problem, &known));
        }
        let is_at_line = |(function, variable): &Declaration<'_>| {
            line.is_none_or(|line| [variable.line, line_of(function.line, variable.line)].contains(&line))
        };
        let chosen: Vec<_> = named.iter().copied().filter(is_at_line).collect();
        let Some(&(function, variable)) = chosen.first() else {
            return Err(unclear(format_args!("{name} is not declared at that line"), &named));
        };
        if chosen.iter().any(|it| (&it.0.file, it.0.line, it.1.line) != (&function.file, function.line, variable.line))
        {
            return Err(unclear(format_args!("{name} is declared in several places"), &chosen));
        }
        let is_one_function = chosen.iter().all(|other| other.0.name == function.name);
        Ok(Self {
            wanted_function: function_name.clone(),
            function: if is_one_function { function.name.to_string() } else { function_name.clone() },
            symbols: chosen.iter().map(|(function, _)| symbol_of(function).to_owned()).collect(),
            function_line: function.line,
            variable: name.clone(),
            path: from_here(function.file_of(variable)),
            line: variable.line,
        })
    }

    pub fn shown_line(&self) -> u32 {
        line_of(self.function_line, self.line)
    }

    pub fn read(&self, build: &Build) -> Reading {
        let mut reading = Reading::default();
        let is_ours = |it: &&SourceFunction| it.line == self.function_line && it.goes_by(&self.wanted_function);
        for function in build.functions.iter().filter(is_ours) {
            reading.code += &function.code();
            for variable in function.variables.iter().filter(|it| *it.name == self.variable && it.line == self.line) {
                let coverage = variable.counts().coverage();
                reading.coverage.part += coverage.part;
                reading.coverage.whole += coverage.whole;
                reading.lines.extend(&variable.lines);
            }
        }
        LineMark::unite(&mut reading.lines);
        reading
    }
}

impl Reading {
    /// A variable whose scope has no code is as lost as one without a location.
    pub fn percent(&self) -> f64 {
        self.coverage.percent().unwrap_or(0.0)
    }

    /// The lines at which the variable could be shown, and at which a debugger still stops without it.
    pub fn lines_lost_in(&self, after: &Self) -> Vec<u32> {
        let is_lost = |mark: LineMark| mark.has(LineMark::STATEMENT) && !mark.has(LineMark::AVAILABLE);
        let available = self.lines.iter().filter(|mark| mark.has(LineMark::AVAILABLE)).map(|mark| mark.line);
        available.filter(|&line| LineMark::find(&after.lines, line).is_some_and(is_lost)).collect()
    }
}
