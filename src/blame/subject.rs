//! The variable under study, and what one object says of it.

use std::collections::BTreeSet;
use std::path::Path;

use crate::error::{Error, Result};
use crate::load::Loader;
use crate::model::{Build, CodeCounts, Detail, LineMark, Ratio, SourceFunction, SourceVariable, names, paths};

const NAMES_LISTED: usize = 20;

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
    /// Without its folder.
    pub file: String,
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
        Error::in_file("the compiled object", cause)
    };
    Loader::default().load(object, Detail::Lines).map_err(explain)
}

fn is_called(function: &SourceFunction, wanted: &str) -> bool {
    names::is_called(&function.name, wanted) || *function.linkage_name == *wanted
}

fn listed<T: ToString + Ord>(items: impl IntoIterator<Item = T>) -> String {
    let items = BTreeSet::from_iter(items);
    let more = if items.len() > NAMES_LISTED { ", ..." } else { "" };
    items.iter().take(NAMES_LISTED).map(T::to_string).collect::<Vec<_>>().join(", ") + more
}

impl Subject {
    /// Looks in all of `builds`, since optimising removes functions and variables.
    pub fn find(wanted: &Wanted, builds: &[&Build]) -> Result<Self> {
        let Wanted { function: function_name, variable: name, line } = wanted;
        let all = || builds.iter().flat_map(|build| &build.functions);
        if all().all(|function| function.variables.is_empty()) {
            return Err(Error::new("the compiled object describes no variables; compile with -g, not -g1"));
        }
        let functions: Vec<_> = all().filter(|function| is_called(function, function_name)).collect();
        if functions.is_empty() {
            let likeness = |function: &&SourceFunction| strsim::levenshtein(&function.name, function_name);
            let nearest = all().min_by_key(likeness).map_or("", |function| &function.name);
            let cause = format_args!("this file has no code for a function {function_name}; the nearest is {nearest}");
            return Err(Error::new(cause));
        }
        let declared =
            || functions.iter().flat_map(|&function| function.variables.iter().map(move |it| (function, it)));
        let named: Vec<_> = declared().filter(|(_, variable)| *variable.name == **name).collect();
        if named.is_empty() {
            let known = listed(declared().map(|(_, variable)| &variable.name).filter(|name| !name.is_empty()));
            let known = if known.is_empty() { "none" } else { &known };
            return Err(Error::new(format_args!("{function_name} has no variable {name}; it has {known}")));
        }
        let chosen: Vec<_> = named.iter().filter(|it| line.is_none_or(|line| it.1.line == line)).collect();
        let is_clear = |first: &&&(_, &SourceVariable)| chosen.iter().all(|other| other.1.line == first.1.line);
        let Some(&&(function, variable)) = chosen.first().filter(is_clear) else {
            let lines = listed(named.iter().map(|(_, variable)| variable.line));
            return Err(Error::new(format_args!("{name} is declared at line {lines}; choose one with --line")));
        };
        let symbol =
            |it: &SourceFunction| if it.linkage_name.is_empty() { &it.name } else { &it.linkage_name }.to_string();
        let is_one_function = chosen.iter().all(|other| other.0.name == function.name);
        Ok(Self {
            wanted_function: function_name.clone(),
            function: if is_one_function { function.name.to_string() } else { function_name.clone() },
            symbols: chosen.iter().map(|(function, _)| symbol(function)).collect(),
            function_line: function.line,
            variable: name.clone(),
            file: paths::file_name(function.file_of(variable)).to_owned(),
            line: variable.line,
        })
    }

    pub fn read(&self, build: &Build) -> Reading {
        let mut reading = Reading::default();
        let is_ours = |it: &&SourceFunction| it.line == self.function_line && is_called(it, &self.wanted_function);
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
