//! The *subject* is the variable whose loss is being blamed. This file finds it from the names that the user gave, and
//! reads its coverage from each compiled object. Its *namesakes* are the variables with the same name and line.

use std::collections::BTreeSet;
use std::path::Path;

use super::measurement::Measurement;
use super::unit::OBJECT;
use crate::error::{Error, Result};
use crate::explain::candidates;
use crate::model::{Build, LineMark, Need, SourceFunction, SourceVariable, paths};

type Declaration<'b> = (&'b SourceFunction, &'b SourceVariable);

/// A variable as the user named it.
#[derive(Clone)]
pub struct VariableQuery {
    pub function: String,
    pub variable: String,
    pub line: Option<u32>,
    /// Which of several variables with that name and line, from 0. By default it is the one with the least coverage.
    pub ordinal: Option<u32>,
}

pub struct NotFound {
    pub match_level: MatchLevel,
    pub error: Error,
}

/// How close a failed search came. Of several files' errors, the closest is reported.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum MatchLevel {
    Nothing,
    /// The function may be in a file that did not compile.
    Unreadable,
    /// The function is there, but has no variable of that name.
    Function,
    /// Variables of that name are there, but the query does not pick out one.
    Name,
}

impl NotFound {
    pub fn unreadable(error: Error) -> Self {
        Self { match_level: MatchLevel::Unreadable, error }
    }

    pub fn has_function(&self) -> bool {
        self.match_level >= MatchLevel::Function
    }
}

impl MatchLevel {
    fn fails<T>(self, error: Error) -> Result<T, NotFound> {
        Err(NotFound { match_level: self, error })
    }
}

/// One declaration in the source, in all the instances of its function that have the wanted name.
pub struct Subject {
    /// The function's name as the user gave it, which may be only the end of a qualified name.
    pub wanted_function: String,
    /// The name for reports: the full one, unless several instances of a template match.
    pub function: String,
    /// The names that LLVM knows its function by.
    pub symbols: Vec<String>,
    pub function_line: u32,
    pub variable: String,
    /// The path of its source file: relative to the current folder if it lies there, and otherwise as the debug info
    /// has it.
    pub path: String,
    /// The line that declares it, or 0 if the debug info gives none.
    pub line: u32,
    /// Several variables can share a name and a line, as when a macro declares them. This is its index among those.
    pub ordinal: u32,
    /// How many variables share that name and line, including this one.
    pub namesakes: u32,
}

/// A variable that the compiler makes, such as `this`, has no line of its own and goes by its function's.
pub fn line_of(function_line: u32, variable_line: u32) -> u32 {
    if variable_line == 0 { function_line } else { variable_line }
}

/// The path relative to the current folder, if it lies there.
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

/// An error that lists the declarations, each with the line and function by which the user can choose it.
fn unclear(problem: std::fmt::Arguments<'_>, declarations: &[Declaration<'_>]) -> Error {
    let describe = |&(function, variable): &Declaration<'_>| {
        let (line, file) = (line_of(function.line, variable.line), paths::file_name(function.file_of(variable)));
        let symbol = if function.linkage_name.is_empty() { String::new() } else { format!(" ({})", function.symbol()) };
        (line, format!("{file}:{line} in {}{symbol}", function.name))
    };
    let by_line: BTreeSet<_> = declarations.iter().map(describe).collect();
    let places: Vec<String> = by_line.into_iter().map(|(_, place)| place).collect();
    candidates::listing(OBJECT, format_args!("{problem}; choose one with --line or --function:"), &places)
}

impl Subject {
    /// Looks in both builds, since optimising can remove a variable. `baseline` is one with little optimisation.
    pub fn find(wanted: &VariableQuery, baseline: Option<&Build>, optimised: &Build) -> Result<Self, NotFound> {
        let VariableQuery { function: function_name, variable: name, line, ordinal } = wanted;
        let all = || baseline.into_iter().chain([optimised]).flat_map(|build| &build.functions);
        if all().all(|function| function.variables.is_empty()) {
            return MatchLevel::Nothing
                .fails(Error::new("the compiled object describes no variables; compile with -g, not -g1"));
        }
        let functions: Vec<_> = all().filter(|function| function.goes_by(function_name)).collect();
        if functions.is_empty() {
            return MatchLevel::Nothing
                .fails(unknown_function(function_name, distinct(all().map(|function| function.name.to_string()))));
        }
        let declared =
            || functions.iter().flat_map(|&function| function.variables.iter().map(move |it| (function, it)));
        let named: Vec<Declaration<'_>> = declared().filter(|(_, variable)| *variable.name == **name).collect();
        if named.is_empty() {
            let known = distinct(declared().map(|(_, variable)| variable.name.to_string()));
            let advice = if known.is_empty() { "it has none" } else { "it has:" };
            let problem = format_args!("{function_name} has no variable {name}; {advice}");
            return MatchLevel::Function.fails(candidates::listing(OBJECT, problem, &known));
        }
        let is_at_line = |(function, variable): &Declaration<'_>| match *line {
            Some(line) => line == variable.line || line == line_of(function.line, variable.line),
            None => true,
        };
        let chosen: Vec<_> = named.iter().copied().filter(is_at_line).collect();
        let Some(&(function, variable)) = chosen.first() else {
            return MatchLevel::Name.fails(unclear(format_args!("{name} is not declared at that line"), &named));
        };
        let is_elsewhere = |(other_function, other): &Declaration<'_>| {
            other_function.file != function.file || other_function.line != function.line || other.line != variable.line
        };
        if chosen.iter().any(is_elsewhere) {
            return MatchLevel::Name.fails(unclear(format_args!("{name} is declared in several places"), &chosen));
        }
        let is_one_function = chosen.iter().all(|(other, _)| other.name == function.name);
        let namesakes = chosen.iter().map(|(_, variable)| variable.ordinal + 1).max().unwrap_or(1);
        if ordinal.is_some_and(|ordinal| ordinal >= namesakes) {
            let cause = format_args!("--nth is at most {namesakes} for {name} at line {}", variable.line);
            return MatchLevel::Name.fails(Error::new(cause));
        }
        let mut subject = Self {
            wanted_function: function_name.clone(),
            function: if is_one_function { function.name.to_string() } else { function_name.clone() },
            symbols: distinct(chosen.iter().map(|(function, _)| function.symbol().to_owned())),
            function_line: function.line,
            variable: name.clone(),
            path: from_here(function.file_of(variable)),
            line: variable.line,
            ordinal: 0,
            namesakes,
        };
        let percent = |ordinal| subject.read_namesake(optimised, ordinal).percent();
        let worst = || (0..namesakes).min_by(|&a, &b| percent(a).total_cmp(&percent(b)));
        subject.ordinal = ordinal.or_else(worst).unwrap_or(0);
        Ok(subject)
    }

    pub fn shown_line(&self) -> u32 {
        line_of(self.function_line, self.line)
    }

    /// The query that finds it again. It has no ordinal, since a reduced module may have lost the other variables.
    pub fn wanted(&self) -> VariableQuery {
        let (function, variable) = (self.wanted_function.clone(), self.variable.clone());
        VariableQuery { function, variable, line: Some(self.shown_line()), ordinal: None }
    }

    /// That query, as options for a command line.
    pub fn as_options(&self) -> Vec<String> {
        vec![
            format!("--function={}", self.wanted_function),
            format!("--variable={}", self.variable),
            format!("--line={}", self.shown_line()),
        ]
    }

    /// The *lines at stake*, which are those whose loss matters. These are the lines in its scope that lack it and
    /// where the program still needs its value. If there are none, they are all the lines that lack it after it has
    /// been assigned.
    pub fn lines_at_stake(&self, unoptimised: &Measurement, optimised: &Measurement) -> Vec<u32> {
        let in_scope = |line| unoptimised.mark(line).or(optimised.mark(line));
        let mut missed: Vec<LineMark> = optimised.lines_lacking().filter_map(in_scope).collect();
        missed.retain(|mark| match mark.need {
            Some(_) => !Need::is_before_assignment(mark.need),
            // Without knowing more, assume that it gets its value on the line that declares it.
            None => mark.line > self.shown_line(),
        });
        let is_live = |mark: &LineMark| mark.has(LineMark::STATEMENT) && mark.need == Some(Need::Live);
        if missed.iter().any(is_live) {
            missed.retain(is_live);
        }
        missed.iter().map(|mark| mark.line).collect()
    }

    /// Whether it has any line at stake, going by this build alone.
    pub fn is_missed_in(&self, optimised: &Build) -> bool {
        !self.lines_at_stake(&Measurement::default(), &self.read(optimised)).is_empty()
    }

    /// Refuses a line at which no debugger stops with the variable in scope.
    pub fn check_line(&self, line: u32, unoptimised: &Measurement, optimised: &Measurement) -> Result<()> {
        let is_in_scope = |&line: &u32| unoptimised.mark(line).or(optimised.mark(line)).is_some();
        let mut lines: Vec<u32> = optimised.stops.iter().copied().filter(is_in_scope).collect();
        // A variable with no lines at all is lost at whichever line the user names.
        if lines.is_empty() || lines.contains(&line) {
            return Ok(());
        }
        lines.sort_by_key(|other| other.abs_diff(line));
        lines.truncate(4);
        lines.sort_unstable();
        let nearest: Vec<String> = lines.iter().map(u32::to_string).collect();
        let (name, nearest) = (&self.variable, nearest.join(", "));
        let cause =
            format_args!("has no statement at line {line} in the scope of {name}; the nearest are at {nearest}");
        Err(Error::in_file(OBJECT, cause))
    }

    /// Whether this is the subject, or one of its namesakes.
    pub fn is(&self, function: &SourceFunction, variable: &SourceVariable) -> bool {
        let is_our_function = function.line == self.function_line && function.goes_by(&self.wanted_function);
        is_our_function && *variable.name == self.variable && variable.line == self.line
    }

    pub fn read(&self, build: &Build) -> Measurement {
        self.read_namesake(build, self.ordinal)
    }

    pub fn read_namesake(&self, build: &Build, ordinal: u32) -> Measurement {
        let mut measurement = Measurement::default();
        let is_ours = |it: &&SourceFunction| it.line == self.function_line && it.goes_by(&self.wanted_function);
        for function in build.functions.iter().filter(is_ours) {
            measurement.code += &function.code();
            let statements = function.lines.iter().filter(|mark| mark.has(LineMark::STATEMENT));
            measurement.stops.extend(statements.map(|mark| mark.line));
            let named = || function.variables.iter().filter(|it| *it.name == self.variable && it.line == self.line);
            let present = named().map(|it| it.ordinal + 1).max();
            measurement.is_uncertain |= present.is_some_and(|count| count < self.namesakes);
            for variable in named().filter(|it| it.ordinal == ordinal) {
                let coverage = variable.counts().coverage();
                measurement.coverage.part += coverage.part;
                measurement.coverage.whole += coverage.whole;
                measurement.lines.extend(variable.lines.iter());
            }
        }
        LineMark::unite(&mut measurement.lines);
        measurement.stops.sort_unstable();
        measurement.stops.dedup();
        measurement
    }
}
