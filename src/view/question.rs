//! Putting a question of `dbgstats explain` to a build and its baseline, and choosing the report that answers it.

use std::collections::BTreeSet;

use super::function::ListingReport;
use super::listing::{Column, Listing};
use super::next_steps;
use super::stops::{Side, StopsReport};
use crate::diff::{self, Pairing};
use crate::error::{Error, Result};
use crate::explain::{self, Address, FrameState, LineStops, Place, Stop, Subject, Target, candidates};
use crate::input::{NoSource, Sources};
use crate::load::Loader;
use crate::model::{Build, Gap, SourceFunction, paths};
use crate::report::{Report, RowLimit};

/// How many copies of a line to show, unless the user asks for a number.
const STOPS_SHOWN: usize = 3;

pub struct Question<'a> {
    pub subject: Subject<'a>,
    pub baseline: Option<Subject<'a>>,
    pub reference: Option<Subject<'a>>,
    pub variable: Option<&'a str>,
    /// Whether an address is one that a call returns to.
    pub is_caller: bool,
    pub loader: &'a Loader,
    pub sources: Sources,
    pub limit: RowLimit,
    /// Writes the answer. It is a callback because the answer borrows from what was read in order to find it.
    pub emit: &'a dyn Fn(&dyn Report) -> Result<()>,
}

impl<'a> Question<'a> {
    pub fn answer(&self, place: &Place) -> Result<()> {
        match place {
            Place::Function { name, file, line } => {
                let answered = self.about_function(name, file.as_deref(), *line);
                // A path can hold `@` too, as in Go's modules. Then `FILE:LINE` has been parsed as `NAME@FILE:LINE`.
                if answered.is_err()
                    && let (Some(file), Some(line)) = (file, line)
                {
                    let path = paths::join([&format!("{name}@{file}")]);
                    if self.subject.code().is_ok_and(|target| target.file(&path).is_ok()) {
                        return self.about_line(&path, *line);
                    }
                }
                answered
            }
            Place::Line { file, line } => self.about_line(file, *line),
            Place::Address(address) => self.about_address(address),
        }
    }

    /// What has turned out to be unreadable so far, which is an error unless the user allows it.
    pub fn allowed_gaps(&self) -> Result<Vec<Gap>> {
        let mut all = Vec::new();
        let subjects = [&self.subject].into_iter().chain(&self.baseline).chain(&self.reference);
        for (name, gaps) in subjects.map(Subject::gaps) {
            self.loader.check(name, &gaps)?;
            all.extend(gaps);
        }
        Ok(all)
    }

    /// Both builds' functions of this name. Without a baseline, the old one is empty.
    fn builds(&self, name: &str) -> Result<(Build, Build)> {
        let mut old = match &self.baseline {
            Some(baseline) => baseline.functions_called(name)?,
            None => Build::default(),
        };
        let mut new = self.subject.functions_called(name)?;
        if let Some(reference) = &self.reference {
            let reference = reference.functions_called(name)?;
            let has_lent_to_old = diff::lend_needs(&reference, &mut old);
            let has_lent_to_new = diff::lend_needs(&reference, &mut new);
            let has_lent = has_lent_to_old || has_lent_to_new;
            if !has_lent && new.functions.iter().any(|it| it.goes_by(name) && !it.variables.is_empty()) {
                return Err(Error::in_file(
                    &reference.name,
                    format_args!("has no unoptimised copy of {name}; --reference takes an -O0 build"),
                ));
            }
        }
        Ok((old, new))
    }

    fn about_function(&self, name: &str, file: Option<&str>, line: Option<u32>) -> Result<()> {
        let (old, new) = self.builds(name)?;
        let pairing = Pairing::new(&old, &new);
        // The function is taken from the baseline only if the new build no longer has it.
        let (mut listing, subject, build, root) =
            if let Some(function) = explain::choose_function(&new, name, file, line)? {
                (listing_of(&pairing, function), &self.subject, &new, &pairing.new_root)
            } else if let Some(baseline) = &self.baseline
                && let Some(function) = explain::choose_function(&old, name, file, line)?
            {
                (Listing::of_old(&pairing, function, function), baseline, &old, &pairing.old_root)
            } else {
                return Err(self.subject.unknown_function(name, &new));
            };
        listing.has_baseline = self.baseline.is_some();
        let function = listing.function;
        if let Some(wanted) = self.variable {
            let known: BTreeSet<String> =
                listing.columns.iter().map(|column| column.variable.name.to_string()).collect();
            listing.columns.retain(|column| &*column.variable.name == wanted);
            if listing.columns.is_empty() {
                let problem = format_args!("{} has no variable {wanted}; it has:", function.name);
                return Err(candidates::listing(&new.name, problem, &Vec::from_iter(known)));
            }
        }
        (self.emit)(&ListingReport {
            listing,
            has_code: self.subject.code().is_ok(),
            build,
            file: root.relative(&function.file),
            names: [if self.baseline.is_some() { Some(old.name.as_str()) } else { None }, Some(&new.name)],
            source: self.sources.read(root, &function.file, subject.checksum_of(&function.file)),
            gaps: self.allowed_gaps()?,
        })
    }

    fn stops_wanted(&self) -> usize {
        self.limit.or(STOPS_SHOWN).rows()
    }

    fn about_line(&self, file: &str, line: u32) -> Result<()> {
        let target = self.subject.code()?;
        let file = target.file(file)?;
        self.report_stops(&file, line, target.at_line(&file, line, self.stops_wanted()), false)
    }

    fn about_address(&self, address: &Address) -> Result<()> {
        let stop = self.subject.code()?.at_address(address, self.is_caller)?;
        let (file, line) = (stop.frames[0].file.clone(), stop.frames[0].line);
        let may_be_caller = stop.follows_call && !self.is_caller;
        self.report_stops(&file, line, LineStops { stops: vec![stop], total: 1, ..LineStops::default() }, may_be_caller)
    }

    fn report_stops(&self, file: &str, line: u32, found: LineStops, may_be_caller: bool) -> Result<()> {
        let target = self.subject.code()?;
        // Measuring the line's whole function takes time, and only these options need it.
        let needs_function = self.baseline.is_some() || self.reference.is_some() || self.variable.is_some();
        let frame = if needs_function { frame_that_owns(line, &found.stops) } else { None };
        let (old, new) = match frame {
            Some(frame) => self.builds(&frame.function)?,
            None => Default::default(),
        };
        let pairing = Pairing::new(&old, &new);
        let function = frame.and_then(|frame| explain::function_of(&new, frame));
        let mut report = StopsReport {
            place: format!("{}:{line}", target.root.relative(file)),
            source_line: self.source_line(target, file, line),
            nearest: nearest_lines(line, &found.lines_with_code),
            baseline: self.baseline_side(&pairing, function, file, line)?,
            build: side(target, found),
            overall: None,
            may_be_caller,
            gaps: self.allowed_gaps()?,
            variable: self.variable,
            function_place: None,
        };
        let mut columns = Vec::new();
        if let Some(function) = function {
            columns = listing_of(&pairing, function).columns;
            add_needs(&mut report.build.stops, function, &columns);
        }
        if let Some(wanted) = self.variable {
            keep_variable(&mut report, wanted)?;
            // If several variables have that name, the one that is in scope at this line is meant.
            let named = columns.iter().filter(|column| &*column.variable.name == wanted);
            let in_scope = named.max_by_key(|column| column.at(line).available != [None; 2]);
            if in_scope.is_some() {
                report.function_place = function.and_then(|it| next_steps::place_of(&new, &pairing.new_root, it));
            }
            report.overall = in_scope.map(|column| column.sides);
        }
        (self.emit)(&report)
    }

    fn source_line(&self, target: &Target<'_>, file: &str, line: u32) -> Result<String, NoSource> {
        let file = target.mapped(file);
        let text = self.sources.read(&target.root, &file, target.checksum_of(&file))?;
        let index = (line as usize).checked_sub(1);
        Ok(index.and_then(|index| text.into_iter().nth(index)).unwrap_or_default())
    }

    /// The baseline's stops for a line of the new build. `function` is the new build's function that has the line.
    fn baseline_side<'b>(
        &self,
        pairing: &Pairing<'b>,
        function: Option<&'b SourceFunction>,
        file: &str,
        line: u32,
    ) -> Result<Option<Side>> {
        let Some(baseline) = &self.baseline else { return Ok(None) };
        let baseline = baseline.code()?;
        let pair = function.and_then(|new| {
            let old = pairing.partner(diff::Side::New, new)?;
            Some(pairing.open(old, new))
        });
        let (old_file, old_line) = match &pair {
            // An edit may have moved the line, or renamed its file.
            Some(pair) if *pair.new.file == *file => {
                let is_own_line = pair.new.lines.contains(line);
                (&*pair.old.file, if is_own_line { pair.lines.source_of(line) } else { Some(line) })
            }
            Some(_) => (file, Some(line)),
            None => (self.subject.code()?.root.relative(file), Some(line)),
        };
        let found = match (baseline.file(old_file), old_line) {
            (Ok(file), Some(line)) => baseline.at_line(&file, line, self.stops_wanted()),
            _ => LineStops::default(),
        };
        Ok(Some(side(baseline, found)))
    }
}

fn side(target: &Target<'_>, found: LineStops) -> Side {
    Side { name: target.name.clone(), root: target.root.clone(), stops: found.stops, total: found.total }
}

/// The frame of the function that has this line in its source. Some of a line's code may be attributed to a caller's
/// frame, so this is the frame whose function is declared last before the line.
fn frame_that_owns(line: u32, stops: &[Stop]) -> Option<&FrameState> {
    let innermost_frames = stops.iter().rev().map(|stop| &stop.frames[0]);
    innermost_frames.max_by_key(|frame| if frame.first_line <= line { Some(frame.first_line) } else { None })
}

/// The nearest line with code before this one, and the nearest after it.
fn nearest_lines(line: u32, lines_with_code: &BTreeSet<u32>) -> Vec<u32> {
    let before = lines_with_code.range(..line).next_back();
    let after = lines_with_code.range(line..).find(|&&other| other > line);
    before.into_iter().chain(after).copied().collect()
}

/// Gives each variable in a frame of `function` the need that the function's listing has for it at the frame's line.
fn add_needs(stops: &mut [Stop], function: &SourceFunction, columns: &[Column<'_>]) {
    for frame in stops.iter_mut().flat_map(|stop| &mut stop.frames) {
        if *function.name != frame.function || function.line != frame.first_line {
            continue;
        }
        for state in &mut frame.variables {
            let column = columns.iter().find(|it| *it.variable.name == state.name && it.variable.line == state.line);
            state.need = column.and_then(|column| column.at(frame.line).need);
        }
    }
}

fn listing_of<'b>(pairing: &Pairing<'b>, new: &'b SourceFunction) -> Listing<'b> {
    match pairing.partner(diff::Side::New, new) {
        Some(old) => Listing::of_old(pairing, old, new),
        None => Listing::of(new),
    }
}

/// Removes every variable but the wanted one. It is an error if no stop has that one in scope.
fn keep_variable(report: &mut StopsReport<'_>, wanted: &str) -> Result<()> {
    let mut in_scope = BTreeSet::new();
    let stops = report.build.stops.iter_mut().chain(report.baseline.iter_mut().flat_map(|side| &mut side.stops));
    for frame in stops.flat_map(|stop| &mut stop.frames) {
        in_scope.extend(frame.variables.iter().map(|variable| variable.name.clone()));
        frame.variables.retain(|variable| variable.name == wanted);
    }
    if report.build.stops.is_empty() || in_scope.contains(wanted) {
        return Ok(());
    }
    let problem = format_args!("no variable {wanted} is in scope at {}; there are:", report.place);
    Err(candidates::listing(&report.build.name, problem, &Vec::from_iter(in_scope)))
}
