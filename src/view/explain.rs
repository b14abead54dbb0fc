//! The reports of `dbgstats explain`: the stops of a line or address, and a function's listing.

use serde_json::{Value, json};

use super::listing::{Both, Column, Listing, lines_available};
use crate::explain::{FrameState, Status, Stop, VariableState};
use crate::model::SourceVariable;
use crate::model::paths::Root;
use crate::report::text::{counted, printable};
use crate::report::{Block, Cell, Document, Fields, Line, Records, Report, RowLimit, Table};

/// What one build has at the place.
pub struct Side {
    pub name: String,
    pub root: Root,
    pub stops: Vec<Stop>,
    pub total: usize,
}

pub struct StopsReport<'a> {
    pub place: String,
    pub source_line: Option<String>,
    pub baseline: Option<Side>,
    pub build: Side,
    /// The nearest lines with code, if the line has none.
    pub nearest: Vec<u32>,
    /// The variable that was asked for, over its whole scope.
    pub overall: Option<Both<&'a SourceVariable>>,
    pub is_incomplete: bool,
}

fn in_words(state: &VariableState) -> String {
    let location = state.location.as_deref().unwrap_or_default();
    match (state.status, state.last_line, state.next_line) {
        (Status::Available, ..) => format!("available: {location}"),
        (Status::EntryValue, ..) => format!("entry value only: {location}"),
        (Status::Partial, ..) => format!("partial: {location}"),
        (Status::Gap, Some(last), Some(next)) => format!("in a gap: last at line {last}, back at line {next}"),
        (Status::Gap, Some(last), None) => format!("in a gap: last at line {last}, never back"),
        (Status::Gap, None, Some(next)) => format!("in a gap: first at line {next}"),
        (Status::Gap, None, None) => "in a gap".into(),
        (Status::Omitted, ..) => "omitted from this copy".into(),
        (Status::NoLocation, ..) => "never located".into(),
    }
}

fn variable_name(name: &str) -> Cell {
    if name.is_empty() { Cell::text("(unnamed)") } else { Cell::name(name) }
}

/// Pairs items with equal keys in order, keeping the new order and putting what only the old has last.
fn aligned<'a, T>(old: &'a [T], new: &'a [T], same: impl Fn(&T, &T) -> bool) -> Vec<Both<&'a T>> {
    let mut left: Vec<&T> = old.iter().collect();
    let mut take = |item: &T| left.iter().position(|it| same(it, item)).map(|index| left.remove(index));
    let mut rows: Vec<Both<&T>> = new.iter().map(|item| [take(item), Some(item)]).collect();
    rows.extend(left.into_iter().map(|item| [Some(item), None]));
    rows
}

fn same_function(a: &FrameState, b: &FrameState) -> bool {
    crate::diff::is_same_name(&a.function, &b.function)
}

impl StopsReport<'_> {
    fn sides(&self) -> impl Iterator<Item = (usize, &Side)> {
        self.baseline.iter().map(|side| (0, side)).chain([(1, &self.build)])
    }

    /// Stops in the same caller go together, and then any that are left.
    fn stop_pairs(&self) -> Vec<Both<&Stop>> {
        let old = self.baseline.as_ref().map_or(&[][..], |side| &side.stops);
        let mut pairs = aligned(old, &self.build.stops, |a, b| {
            a.frames.last().zip(b.frames.last()).is_some_and(|(a, b)| same_function(a, b))
        });
        let mut spare = pairs.split_off(self.build.stops.len()).into_iter();
        pairs.iter_mut().filter(|pair| pair[0].is_none()).zip(&mut spare).for_each(|(pair, old)| pair[0] = old[0]);
        pairs.extend(spare);
        pairs
    }

    fn table(&self, stops: Both<&Stop>) -> Table {
        let title = |(index, side): (usize, &Side)| match stops[index] {
            Some(stop) => format!("{} at {:#x}", stop.object, stop.address),
            None => format!("{} (no code)", side.name),
        };
        let mut table = Table::new([String::new()].into_iter().chain(self.sides().map(title)));
        let [old, new] = stops.map(|stop| stop.map_or(&[][..], |stop| &stop.frames));
        for frames in aligned(old, new, same_function) {
            let Some(frame) = frames[1].or(frames[0]) else { continue };
            let place = |(index, side): (usize, &Side)| {
                let inlined = |it: &FrameState| if it.inlined { " (inlined)" } else { "" };
                frames[index].map_or(Cell::Empty, |it| {
                    Cell::name(format!("{}:{}{}", side.root.relative(&it.file), it.line, inlined(it)))
                })
            };
            table.row([Cell::name(&frame.function)].into_iter().chain(self.sides().map(place)));
            let [old, new] = frames.map(|frame| frame.map_or(&[][..], |frame| &frame.variables));
            for states in aligned(old, new, |a, b| a.name == b.name) {
                let absent = |index: usize| {
                    if frames[index].is_some() { Cell::text("not in the debug info here") } else { Cell::Empty }
                };
                let status = |(index, _)| {
                    states.get(index).copied().flatten().map_or_else(|| absent(index), |it| Cell::Text(in_words(it)))
                };
                let name = variable_name(states[1].or(states[0]).map_or("", |state| &state.name));
                table.row([Cell::Nested(1, Box::new(name))].into_iter().chain(self.sides().map(status)));
            }
        }
        table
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

fn incomplete_notice(is_incomplete: bool) -> Vec<Block> {
    is_incomplete
        .then(|| Block::Headline(Line::new("INCOMPLETE: some debug info could not be read")))
        .into_iter()
        .collect()
}

impl Report for StopsReport<'_> {
    fn document(&self, _: RowLimit) -> Document {
        let mut blocks = incomplete_notice(self.is_incomplete);
        let mut headline = Line::default().name(&self.place);
        if let Some(text) = self.source_line.as_deref().map(str::trim).filter(|text| !text.is_empty()) {
            headline = headline.text(": ").name(text.replace('\t', " "));
        }
        blocks.push(Block::Headline(headline));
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
        blocks.extend(self.stop_pairs().into_iter().map(|stops| self.table(stops).into()));
        for (_, side) in self.sides().filter(|(_, side)| side.total > side.stops.len()) {
            let more = counted((side.total - side.stops.len()) as u64, "more place");
            blocks.push(
                Line::default().name(&side.name).text(format!(" has this line at {more}; -n 0 shows all.")).into(),
            );
        }
        blocks.extend(self.overall.map(|sides| self.overall_table(sides).into()));
        Document { blocks }
    }

    fn records(&self) -> Records<'_> {
        let mut rows = Vec::new();
        for (side, stop) in self.sides().flat_map(|(_, side)| side.stops.iter().map(move |stop| (side, stop))) {
            for (frame, state) in
                stop.frames.iter().flat_map(|frame| frame.variables.iter().map(move |state| (frame, state)))
            {
                let place =
                    [Cell::name(&side.name), Cell::text(format!("{:#x}", stop.address)), Cell::name(&frame.function)];
                let status = Cell::text(json!(state.status).as_str().unwrap_or_default());
                rows.push([&place[..], &[Cell::name(&state.name), status, Cell::Text(in_words(state))]].concat());
            }
        }
        Records::new(["input", "address", "function", "variable", "status", "detail"], rows)
    }

    fn csv_records(&self) -> Records<'_> {
        super::totals::marked(self.records(), self.is_incomplete.then(|| "yes".into()))
    }

    fn fields(&self) -> Fields {
        let mut fields = side_json(&self.build);
        fields.extend(self.build.stops.is_empty().then(|| ("nearest_lines", json!(self.nearest))));
        fields.extend(self.baseline.as_ref().map(|side| ("baseline", side_json(side).into_iter().collect::<Value>())));
        fields.push(("complete", (!self.is_incomplete).into()));
        fields
    }
}

pub struct ListingReport<'a> {
    pub listing: Listing<'a>,
    pub file: &'a str,
    /// Of the baseline and the build.
    pub names: Both<&'a str>,
    pub source: Option<Vec<String>>,
    pub is_incomplete: bool,
}

impl ListingReport<'_> {
    fn sides(&self) -> std::ops::Range<usize> {
        usize::from(!self.listing.has_baseline)..2
    }

    fn text(&self, columns: &[&Column<'_>], rows: &[(u32, &str)]) -> String {
        let margin = rows.last().map_or(1, |row| row.0.to_string().len());
        let lane = format!("{:width$}", "│", width = self.sides().len() + 1);
        let mut text = String::new();
        for (index, column) in columns.iter().enumerate() {
            let coverage = |side: usize| {
                column.sides[side].map_or("absent".into(), |it| Cell::Percent(it.counts().coverage()).display())
            };
            let coverage = self.sides().map(coverage).collect::<Vec<_>>().join(" → ");
            text += &format!(
                "{:margin$}  {}{} ({coverage})\n",
                "",
                lane.repeat(index),
                variable_name(&column.variable.name).display()
            );
        }
        for &(line, source) in rows {
            let symbol = |state: Option<bool>| state.map_or(' ', |is_available| if is_available { '●' } else { '○' });
            let cells: String = columns
                .iter()
                .flat_map(|it| self.sides().map(move |side| symbol(it.at(line)[side])).chain([' ']))
                .collect();
            text += format!("{line:margin$}  {cells} {}", printable(&source.replace('\t', "    "))).trim_end();
            text.push('\n');
        }
        text
    }
}

impl Report for ListingReport<'_> {
    fn document(&self, limit: RowLimit) -> Document {
        let function = self.listing.function;
        let mut blocks = incomplete_notice(self.is_incomplete);
        blocks.push(Block::Headline(
            Line::default().name(&*function.name).text(" at ").name(format!("{}:{}", self.file, function.line)),
        ));
        let mut legend = Line::new("● available. ○ optimized out. Blank: no code, or not in scope.");
        if let [Some(old), Some(new)] = self.names {
            legend = legend.text(" Left ").name(old).text(", right ").name(new).text(".");
        }
        blocks.push(legend.into());

        let mut order: Vec<usize> = (0..self.listing.columns.len()).collect();
        order.sort_by_cached_key(|&index| std::cmp::Reverse(self.listing.columns[index].badness()));
        order.truncate(limit.0);
        order.sort_unstable();
        let shown: Vec<&Column<'_>> = order.iter().map(|&index| &self.listing.columns[index]).collect();
        let rows = self.listing.rows(self.source.as_deref());
        blocks.push(Block::Preformatted(self.text(&shown, &rows)));
        if shown.len() < self.listing.columns.len() {
            let total = counted(self.listing.columns.len() as u64, "variable");
            blocks.push(
                Line::new(format!("These are the {} worst of {total}. Name one, or use -n 0 for all.", shown.len()))
                    .into(),
            );
        }
        if rows.iter().all(|row| row.1.is_empty()) {
            blocks.push(Line::new("The source was not found; --source-dir or --path-map says where it is.").into());
        }
        Document { blocks }
    }

    fn records(&self) -> Records<'_> {
        let mut columns = vec!["file", "line", "function", "variable", "declared_line"];
        columns.extend(&["baseline_available", "available"][self.sides()]);
        let rows = self.listing.columns.iter().flat_map(move |column| {
            column.marks.iter().map(move |(line, states)| {
                let (function, variable) = (&self.listing.function.name, column.variable);
                let mut row = vec![Cell::name(self.file), Cell::Count((*line).into()), Cell::name(&**function)];
                row.extend([Cell::name(&*variable.name), Cell::Count(variable.line.into())]);
                row.extend(states[self.sides()].iter().map(|state| state.map_or(Cell::Empty, Cell::Flag)));
                row
            })
        });
        Records::new(columns, rows)
    }

    fn csv_records(&self) -> Records<'_> {
        super::totals::marked(self.records(), self.is_incomplete.then(|| "yes".into()))
    }

    fn fields(&self) -> Fields {
        let function = self.listing.function;
        let variable = |column: &Column<'_>| {
            let [old, new] = column.sides.map(|side| side.map(|it| Cell::Percent(it.counts().coverage())));
            json!({"name": column.variable.name, "line": column.variable.line, "coverage_percent": new, "baseline_coverage_percent": old})
        };
        vec![
            ("function", json!(function.name)),
            ("file", self.file.into()),
            ("line", function.line.into()),
            ("variables", self.listing.columns.iter().map(variable).collect()),
            ("complete", (!self.is_incomplete).into()),
        ]
    }
}
