//! Putting a question of `dbgstats explain` to a build and its baseline, and choosing the report that answers it.

use std::collections::BTreeSet;

use super::function::ListingReport;
use super::listing::Listing;
use super::stops::{Side, StopsReport};
use crate::diff::{self, Pairing};
use crate::error::{Error, Result};
use crate::explain::{self, Address, LineStops, Place, Subject, Target, candidates};
use crate::input::Sources;
use crate::load::Loader;
use crate::model::{Build, Gap, LineMark, SourceFunction, paths};
use crate::report::{Report, RowLimit};

/// Copies of a line to show, unless the user asks for a number.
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
    /// Takes the answer, which borrows from what was read for it.
    pub emit: &'a dyn Fn(&dyn Report) -> Result<()>,
}

impl<'a> Question<'a> {
    pub fn answer(&self, place: &Place) -> Result<()> {
        match place {
            Place::Function { name, file, line } => {
                self.about_function(name, file.as_deref(), *line).or_else(|error| {
                    // A path can hold `@` too, as in Go's modules.
                    let place = file.as_ref().map(|file| paths::join([&format!("{name}@{file}")])).zip(*line);
                    match place.filter(|(path, _)| self.subject.code().is_ok_and(|target| target.file(path).is_ok())) {
                        Some((path, line)) => self.about_line(&path, line),
                        None => Err(error),
                    }
                })
            }
            Place::Line { file, line } => self.about_line(file, *line),
            Place::Address(address) => self.about_address(address),
        }
    }

    /// What has turned out to be unreadable so far, which is an error unless the user allows it.
    pub fn allowed_gaps(&self) -> Result<Vec<Gap>> {
        let mut all = Vec::new();
        for (name, gaps) in [&self.subject].into_iter().chain(&self.baseline).chain(&self.reference).map(Subject::gaps)
        {
            self.loader.check(name, &gaps)?;
            all.extend(gaps);
        }
        Ok(all)
    }

    /// Both builds' functions of this name. Without a baseline, the old one is empty.
    fn builds(&self, name: &str) -> Result<(Build, Build)> {
        let old = self.baseline.as_ref().map_or(Ok(Build::default()), |baseline| baseline.functions_called(name));
        let (mut old, mut new) = (old?, self.subject.functions_called(name)?);
        if let Some(reference) = self.reference.as_ref().map(|it| it.functions_called(name)).transpose()? {
            let has_lent = [&mut old, &mut new].map(|build| diff::lend_needs(&reference, build)).contains(&true);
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
        let (mut listing, root) = match explain::choose_function(&new, name, file, line)? {
            Some(function) => (listing_of(&pairing, function), &pairing.new_root),
            None => match explain::choose_function(&old, name, file, line)? {
                Some(function) => (Listing::of_old(&pairing, function, function), &pairing.old_root),
                None => return Err(self.subject.unknown_function(name, &new)),
            },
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
            file: root.relative(&function.file),
            names: [self.baseline.as_ref().map(|_| old.name.as_str()), Some(&new.name)],
            source: self.sources.read(root, &function.file),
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
        // A line's code can lie in its caller's frame too. Its own function is the last declared before it.
        let innermost = found.stops.iter().rev().map(|stop| &stop.frames[0]);
        let frame = innermost
            .max_by_key(|frame| Some(frame.first_line).filter(|&first| first <= line))
            .cloned()
            .filter(|_| self.baseline.is_some() || self.reference.is_some() || self.variable.is_some());
        let (old, new) = frame.as_ref().map_or(Ok(Default::default()), |frame| self.builds(&frame.function))?;
        let pairing = Pairing::new(&old, &new);
        let function = frame.as_ref().and_then(|frame| explain::function_of(&new, frame));
        let side = |target: &Target<'_>, stops, total| Side {
            name: target.name.clone(),
            root: target.root.clone(),
            stops,
            total,
        };

        let mut baseline = None;
        if let Some(older) = self.baseline.as_ref().map(Subject::code).transpose()? {
            let pair = function.and_then(|new| Some(pairing.open(pairing.partner(diff::Side::New, new)?, new)));
            // An edit may have moved the line.
            let owner =
                pair.as_ref().filter(|pair| *pair.new.file == *file && LineMark::find(&pair.new.lines, line).is_some());
            let old_line = owner.map_or(Some(line), |pair| pair.lines.source_of(line));
            let old_file = older
                .file(pair.map_or(target.root.relative(file), |pair| {
                    if *pair.new.file == *file { &pair.old.file } else { file }
                }))
                .ok();
            let was = old_file
                .zip(old_line)
                .map(|(file, line)| older.at_line(&file, line, self.stops_wanted()))
                .unwrap_or_default();
            baseline = Some(side(older, was.stops, was.total));
        }
        let lines = &found.lines_with_code;
        let mut report = StopsReport {
            place: format!("{}:{line}", target.root.relative(file)),
            source_line: self
                .sources
                .read(&target.root, &target.mapped(file))
                .and_then(|text| text.into_iter().nth((line as usize).checked_sub(1)?)),
            nearest: lines
                .range(..line)
                .next_back()
                .into_iter()
                .chain(lines.range(line..).find(|&&it| it > line))
                .copied()
                .collect(),
            baseline,
            build: side(target, found.stops, found.total),
            overall: None,
            may_be_caller,
            gaps: self.allowed_gaps()?,
        };
        let columns = function.map(|function| listing_of(&pairing, function).columns).unwrap_or_default();
        let frames = report.build.stops.iter_mut().flat_map(|stop| &mut stop.frames);
        for frame in
            frames.filter(|it| function.is_some_and(|own| *own.name == it.function && own.line == it.first_line))
        {
            for state in &mut frame.variables {
                let column =
                    columns.iter().find(|it| *it.variable.name == state.name && it.variable.line == state.line);
                state.need = column.and_then(|column| column.at(frame.line).need);
            }
        }
        if let Some(wanted) = self.variable {
            keep_variable(&mut report, wanted)?;
            let named = columns.iter().filter(|column| &*column.variable.name == wanted);
            report.overall =
                named.max_by_key(|column| column.at(line).available != [None; 2]).map(|column| column.sides);
        }
        (self.emit)(&report)
    }
}

fn listing_of<'b>(pairing: &Pairing<'b>, new: &'b SourceFunction) -> Listing<'b> {
    pairing.partner(diff::Side::New, new).map_or_else(|| Listing::of(new), |old| Listing::of_old(pairing, old, new))
}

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
