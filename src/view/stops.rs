//! The report of `dbgstats explain` for a line or an address.

use serde_json::{Value, json};

use super::listing::{Both, NEW, OLD, lines_available};
use super::variable_state::{in_words, is_shown_well, variable_name};
use super::{next_steps, totals};
use crate::explain::{FrameState, Reason, Stop, VariableState};
use crate::input::NoSource;
use crate::model::names::without_template_arguments;
use crate::model::paths::Root;
use crate::model::{Cause, Gap, Need, SourceVariable};
use crate::report::text::counted;
use crate::report::{
    Block, Brief, Cell, Document, Fields, Invocation, Line, NextStep, Records, Report, RowLimit, Table, shell_line,
};

/// What one build has at the place.
pub struct Side {
    pub name: String,
    pub root: Root,
    /// The first few of the `total` places at which a debugger stops for it.
    pub stops: Vec<Stop>,
    pub total: usize,
}

pub struct StopsReport<'a> {
    pub place: String,
    pub source_line: Result<String, NoSource>,
    pub baseline: Option<Side>,
    pub build: Side,
    /// The nearest lines with code, if the line has none.
    pub nearest: Vec<u32>,
    /// The variable that was asked for, in the baseline and in the build, for its figures over its whole scope.
    pub overall: Option<Both<&'a SourceVariable>>,
    /// Whether the user gave an address that follows a call, without saying that it is a caller's.
    pub may_be_caller: bool,
    pub gaps: Vec<Gap>,
    /// The variable that was asked for.
    pub variable: Option<&'a str>,
    /// How to name the line's function to `explain`, if it was measured.
    pub function_place: Option<String>,
}

/// Most variables take one line, so a screen has room for this many in place of each row of a table.
const VARIABLES_PER_ROW: usize = 3;

/// A frame's row, and those of its variables.
struct FrameRows {
    heading: Vec<Cell>,
    variables: Vec<VariableRow>,
}

struct VariableRow {
    is_shown_well: bool,
    cells: Vec<Cell>,
}

/// Keeps at most `room` variables, preferring those that a debugger does not show well. Returns how many it has
/// removed.
fn keep_worst(frames: &mut Vec<FrameRows>, room: usize) -> usize {
    let all = || frames.iter().flat_map(|frame| &frame.variables);
    let count = all().count();
    let troubled = all().filter(|row| !row.is_shown_well).count();
    let mut room_for_troubled = room;
    let mut room_for_others = room.saturating_sub(troubled);
    for frame in frames.iter_mut() {
        frame.variables.retain(|row| {
            let room = if row.is_shown_well { &mut room_for_others } else { &mut room_for_troubled };
            let is_kept = *room > 0;
            *room = room.saturating_sub(1);
            is_kept
        });
    }
    // The innermost frame says where this is, so it stays even without variables.
    let outer = frames.split_off(frames.len().min(1));
    frames.extend(outer.into_iter().filter(|frame| !frame.variables.is_empty()));
    count.saturating_sub(room)
}

/// Pairs each new item with the first old one that is the same and not yet paired. The rows are in the order of the
/// new items, followed by the old items that are left.
fn aligned<'a, T>(old: &'a [T], new: &'a [T], is_same: impl Fn(&T, &T) -> bool) -> Vec<Both<&'a T>> {
    let mut unpaired: Vec<&T> = old.iter().collect();
    let mut rows = Vec::new();
    for item in new {
        let partner = unpaired.iter().position(|old| is_same(old, item)).map(|index| unpaired.remove(index));
        rows.push([partner, Some(item)]);
    }
    rows.extend(unpaired.into_iter().map(|item| [Some(item), None]));
    rows
}

fn same_function(a: &FrameState, b: &FrameState) -> bool {
    crate::diff::is_same_name(&a.function, &b.function)
}

impl StopsReport<'_> {
    /// The baseline, if there is one, and the build. Each comes with its index in a `Both`.
    fn sides(&self) -> impl Iterator<Item = (usize, &Side)> {
        self.baseline.iter().map(|side| (OLD, side)).chain([(NEW, &self.build)])
    }

    /// Pairs the stops of the baseline with those of the build. Stops in the same outermost function go together, and
    /// those that are left are paired in order.
    fn stop_pairs(&self) -> Vec<Both<&Stop>> {
        let old = self.baseline.as_ref().map_or(&[][..], |side| &side.stops);
        let in_same_function = |a: &Stop, b: &Stop| match (a.frames.last(), b.frames.last()) {
            (Some(a), Some(b)) => same_function(a, b),
            _ => false,
        };
        let mut pairs = aligned(old, &self.build.stops, in_same_function);
        let mut only_old = pairs.split_off(self.build.stops.len()).into_iter();
        for [old, _] in &mut pairs {
            if old.is_none()
                && let Some([spare, _]) = only_old.next()
            {
                *old = spare;
            }
        }
        pairs.extend(only_old);
        pairs
    }

    fn table(&self, stops: Both<&Stop>, limit: RowLimit) -> Table {
        let title = |(index, side): (usize, &Side)| match stops[index] {
            Some(stop) => format!("{} at {:#x}", stop.object, stop.address),
            None if side.total > 0 => format!("{} (no such copy)", side.name),
            None => format!("{} (no code)", side.name),
        };
        let mut table = Table::new([String::new()].into_iter().chain(self.sides().map(title)));
        let [old, new] = stops.map(|stop| stop.map_or(&[][..], |stop| &stop.frames));
        let mut frames: Vec<_> = aligned(old, new, same_function).into_iter().filter_map(|it| self.rows(it)).collect();
        let left_out = if limit.is_fitted() { keep_worst(&mut frames, limit.rows() * VARIABLES_PER_ROW) } else { 0 };
        for frame in frames {
            table.row(frame.heading);
            for row in frame.variables {
                table.row(row.cells);
            }
        }
        if left_out > 0 {
            table.row([Cell::text(format!("({left_out} more)"))]);
        }
        table
    }

    fn rows(&self, frames: Both<&FrameState>) -> Option<FrameRows> {
        let named = frames[NEW].or(frames[OLD])?;
        let mut heading = vec![Cell::name(&named.function)];
        for (index, side) in self.sides() {
            heading.push(frames[index].map_or(Cell::Empty, |frame| {
                let inlined = if frame.inlined { " (inlined)" } else { "" };
                Cell::name(format!("{}:{}{inlined}", side.root.relative(&frame.file), frame.line))
            }));
        }

        let mut variables = Vec::new();
        let [old, new] = frames.map(|frame| frame.map_or(&[][..], |frame| &frame.variables));
        for states in aligned(old, new, |a, b| a.name == b.name) {
            let name = variable_name(states[NEW].or(states[OLD]).map_or("", |state| &state.name));
            let mut row = vec![Cell::Nested(1, Box::new(name))];
            for (index, _) in self.sides() {
                row.push(match (frames[index], states[index]) {
                    (Some(frame), Some(state)) => Cell::Text(in_words(state, frame.line)),
                    (Some(_), None) => Cell::text("not in the debug info here"),
                    (None, _) => Cell::Empty,
                });
            }
            variables.push(VariableRow { is_shown_well: states[NEW].is_some_and(is_shown_well), cells: row });
        }
        Some(FrameRows { heading, variables })
    }

    fn next_step(&self, invocation: &Invocation) -> Option<NextStep> {
        if let Some(variable) = self.variable {
            let mut words = next_steps::explain_words(&self.build.name, self.function_place.clone()?, variable);
            words.extend(invocation.options(&["--baseline", "--reference"]));
            return Some(invocation.on_builds("To see it throughout its function", words));
        }
        let variables = self.build.stops.first()?.frames.iter().flat_map(|frame| &frame.variables);
        let troubled = variables.filter(|it| !is_shown_well(it) && !it.name.is_empty());
        // One that is missing or junk comes before one that has an entry value or is there in part.
        let troubled = troubled.min_by_key(|it| it.location.is_some() && it.cause.is_none())?;
        // `again` adds the name before any `--`. In a command that has one, it would be taken for the wrong argument.
        if !invocation.trailing().is_empty() {
            return None;
        }
        Some(invocation.again("To follow one variable", &[&troubled.name]))
    }

    /// What to do about each kind of gap that the build has here, and how far to trust the rest.
    fn advice(&self, limit: RowLimit) -> Vec<Line> {
        let frames = || self.build.stops.iter().flat_map(|stop| &stop.frames);
        let first_with = |reason| {
            frames().find_map(|frame| {
                let state = frame.variables.iter().find(|it| it.reason == Some(reason) && !it.name.is_empty())?;
                Some((frame, state))
            })
        };
        let mut lines = Vec::new();
        if self.may_be_caller {
            lines.push(Line::new(
                "This address follows a call. If it comes from a backtrace, add --caller to see that frame.",
            ));
        }
        let blame = |(frame, state): (&FrameState, &VariableState)| {
            // Template arguments can fill the screen. Without them, blame takes every instance of the template.
            let function =
                if limit.is_tight() { without_template_arguments(&frame.function) } else { frame.function.clone() };
            shell_line([
                "dbgstats",
                "blame",
                "--function",
                &function,
                "--variable",
                &state.name,
                "--",
                "COMPILE-COMMAND",
            ])
        };
        if let Some(found) = first_with(Reason::RangeEnded) {
            let line = Line::new(
                "A range that ends while its location is untouched may be a compiler bug. To find the pass: ",
            );
            lines.push(line.name(blame(found)));
        }
        if frames().flat_map(|frame| &frame.variables).any(|state| state.last_known_value.is_some()) {
            let line = Line::new("A last known value is stale if the source has assigned the variable since. ");
            let repair = "dbgstats repair BUILD --reference BUILD-O0 --write FILE";
            lines.push(line.name(repair).text(" gives back those that are not."));
        }
        if let Some((frame, state)) = first_with(Reason::Overwritten)
            && state.last_known_value.is_none()
        {
            let line = Line::new(
                "No copy of an overwritten value was found. If that instruction is the next assignment, the new value \
                 is where it writes. Otherwise stop before it, or build with -Og.",
            );
            lines.push(match self.baseline {
                Some(_) => line.text(" If the baseline kept it, this finds the pass: ").name(blame((frame, state))),
                None => line,
            });
        }
        if first_with(Reason::Untracked).is_some() {
            lines.push(Line::new(
                "Do not trust what a debugger prints for a variable that is not tracked. \
                 Build without -fno-var-tracking, and with --param max-vartrack-size=0.",
            ));
        }
        if first_with(Reason::NotYetLocated).is_some() {
            lines.push(Line::new(
                "A variable in a gap that has had no location yet may not be assigned yet. Stop at a later line.",
            ));
        }
        if let Some(reason) = self.why_not_audited() {
            lines.push(Line::new(format!("Locations were not checked against the code, since {reason}.")));
        }
        lines
    }

    fn why_not_audited(&self) -> Option<&str> {
        self.build.stops.iter().find_map(|stop| stop.not_audited.as_deref())
    }

    fn overall_table(&self, sides: Both<&SourceVariable>) -> Table {
        let mut table = Table::new(["Over its whole scope", "Bytes", "Lines", ""]);
        for (index, side) in self.sides() {
            let figures = sides[index].map(|variable| {
                let lines = lines_available(variable);
                vec![
                    Cell::Percent(variable.counts().coverage()),
                    Cell::Percent(lines),
                    Cell::text(format!("({} of {})", lines.part, lines.whole)),
                ]
            });
            let absent = || vec![Cell::Empty, Cell::Empty, Cell::text("not in the debug info")];
            table.row([Cell::name(&side.name)].into_iter().chain(figures.unwrap_or_else(absent)));
        }
        table
    }
}

fn variable_record(side: &Side, stop: &Stop, frame: &FrameState, state: &VariableState) -> Vec<Cell> {
    vec![
        Cell::name(&side.name),
        Cell::text(format!("{:#x}", stop.address)),
        Cell::name(&frame.function),
        Cell::name(&state.name),
        Cell::text(json!(state.status).as_str().unwrap_or_default()),
        Cell::Text(in_words(state, frame.line)),
        state.cause.map(Cause::name).map_or(Cell::Empty, Cell::text),
        state.need.map(Need::name).map_or(Cell::Empty, Cell::text),
    ]
}

fn side_json(side: &Side) -> Fields {
    let frames = |stop: &Stop| {
        let relative =
            |frame: &FrameState| FrameState { file: side.root.relative(&frame.file).into(), ..frame.clone() };
        json!(stop.frames.iter().map(relative).collect::<Vec<_>>())
    };
    let stop =
        |stop: &Stop| json!({"object": stop.object, "address": format!("{:#x}", stop.address), "frames": frames(stop)});
    vec![
        ("frames", side.stops.first().map_or(json!([]), frames)),
        ("stop_count", side.total.into()),
        ("stops", side.stops.iter().map(stop).collect()),
    ]
}

pub(super) fn incomplete_notice(gaps: &[Gap]) -> Vec<Block> {
    if gaps.is_empty() {
        return Vec::new();
    }
    vec![Block::Headline(Line::new(format!("INCOMPLETE: read with {}", totals::gaps_in_words(gaps))))]
}

pub(super) fn marked_incomplete<'a>(records: Records<'a>, gaps: &[Gap]) -> Records<'a> {
    if gaps.is_empty() {
        return records;
    }
    records
        .with_constant("incomplete", Cell::text("yes"))
        .with_constant("missing", Cell::Text(totals::gaps_in_words(gaps)))
}

impl Report for StopsReport<'_> {
    fn document(&self, limit: RowLimit) -> Document {
        let mut blocks = incomplete_notice(&self.gaps);
        let mut headline = Line::default().name(&self.place);
        if let Some(text) = self.source_line.as_deref().ok().map(str::trim).filter(|text| !text.is_empty()) {
            headline = headline.text(": ").name(text.replace('\t', " "));
        }
        blocks.push(Block::Headline(headline));
        if self.source_line == Err(NoSource::OtherChecksum) {
            blocks.push(Line::new(super::excerpt::why_numbers_alone(NoSource::OtherChecksum)).into());
        }
        if self.build.stops.is_empty() {
            let nearest: Vec<String> = self.nearest.iter().map(u32::to_string).collect();
            let offer = if nearest.is_empty() {
                "Nor has any other line of the file.".into()
            } else {
                format!("The nearest lines with code: {}.", nearest.join(", "))
            };
            blocks
                .push(Line::new("This line has no code in ").name(&self.build.name).text(format!(". {offer}")).into());
        }
        let most_stops = if limit.is_fitted() { 1 } else { usize::MAX };
        blocks.extend(self.stop_pairs().into_iter().take(most_stops).map(|stops| self.table(stops, limit).into()));
        for (_, side) in self.sides() {
            let shown = side.stops.len().min(most_stops);
            if side.total <= shown {
                continue;
            }
            let more = counted((side.total - shown) as u64, "more place");
            blocks.push(
                Line::default().name(&side.name).text(format!(" has this line at {more}; -n 0 shows all.")).into(),
            );
        }
        if let Some(sides) = self.overall {
            blocks.push(self.overall_table(sides).into());
        }
        let advice = self.advice(limit);
        if !advice.is_empty() {
            blocks.push(Block::Bullets(advice));
        }
        Document { blocks }
    }

    fn brief(&self, limit: RowLimit, invocation: &Invocation) -> Brief {
        Brief { is_whole: !limit.is_fitted(), ..Brief::new(self.document(limit), self.next_step(invocation)) }
    }

    fn records(&self) -> Records<'_> {
        let mut rows = Vec::new();
        for (_, side) in self.sides() {
            for stop in &side.stops {
                for frame in &stop.frames {
                    rows.extend(frame.variables.iter().map(|state| variable_record(side, stop, frame, state)));
                }
            }
        }
        Records::new(["input", "address", "function", "variable", "status", "detail", "cause", "need"], rows)
    }

    fn csv_records(&self) -> Records<'_> {
        marked_incomplete(self.records(), &self.gaps)
    }

    fn fields(&self) -> Fields {
        let mut fields = side_json(&self.build);
        if self.build.stops.is_empty() {
            fields.push(("nearest_lines", json!(self.nearest)));
        }
        if let Some(baseline) = &self.baseline {
            fields.push(("baseline", side_json(baseline).into_iter().collect::<Value>()));
        }
        if self.may_be_caller {
            fields.push(("follows_call", true.into()));
        }
        if let Some(reason) = self.why_not_audited() {
            fields.push(("not_audited", reason.into()));
        }
        fields.push(("complete", self.gaps.is_empty().into()));
        fields.extend(totals::gaps_field(&self.gaps));
        fields
    }
}
