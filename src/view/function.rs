//! The report of `dbgstats explain` for a function: its source, with a column for each variable.

use std::collections::BTreeSet;

use serde_json::json;

use super::excerpt::{Excerpt, text_of, why_numbers_alone};
use super::listing::{Badness, Both, COPIES_NOT_MEASURED, Column, Listing, Mark, NEW, OLD};
use super::marker::Marker;
use super::stops::{incomplete_notice, marked_incomplete};
use super::variable_state::variable_name;
use super::{next_steps, totals};
use crate::diff::LineChange;
use crate::input::Source;
use crate::model::{Build, Cause, Gap, Need};
use crate::report::text::{counted, grouped, printable};
use crate::report::{Block, Brief, Cell, Columns, Document, Fields, Invocation, Line, Records, Report, RowLimit};

pub struct ListingReport<'a> {
    pub listing: Listing<'a>,
    /// The build that has the function.
    pub build: &'a Build,
    pub file: &'a str,
    /// The names of the baseline and of the build.
    pub names: Both<&'a str>,
    /// False for a snapshot, which cannot answer for a line.
    pub has_code: bool,
    pub source: Source,
    pub gaps: Vec<Gap>,
}

/// Functions to name for a line that only some copies cover. JSON and CSV name all.
const HOLDERS_NAMED: usize = 3;

/// The short form has room for this many lines of source in place of each row of a table.
const SOURCE_LINES_PER_ROW: usize = 3;

/// The first line of the variable's longest run of lines with the worst kind of loss that it has.
fn start_of_worst_loss(column: &Column<'_>) -> Option<u32> {
    let severity = |mark: &Mark| match mark.marker(NEW) {
        Marker::Needed => 4,
        _ if mark.change == Some(LineChange::Lost) => 3,
        Marker::Missing | Marker::Junk => 2,
        Marker::InSomeCopies => 1,
        _ => 0,
    };
    // The severity, the length and the first line of the worst run so far. Of equal runs, the first is kept.
    let mut worst: Option<(u32, usize, u32)> = None;
    for run in column.marks.chunk_by(|(_, a), (_, b)| severity(a) == severity(b)) {
        let (first_line, mark) = &run[0];
        let rank = (severity(mark), run.len());
        if severity(mark) > 0 && worst.is_none_or(|(severity, length, _)| rank > (severity, length)) {
            worst = Some((severity(mark), run.len(), *first_line));
        }
    }
    worst.map(|(.., first_line)| first_line)
}

/// At most `count` rows, starting a little before `line`.
fn around<'r, 't>(rows: &'r [(u32, &'t str)], line: u32, count: usize) -> &'r [(u32, &'t str)] {
    let position = rows.partition_point(|&(number, _)| number < line);
    let latest_start = rows.len().saturating_sub(count);
    let start = position.saturating_sub(count / 4).min(latest_start);
    let rest = &rows[start..];
    &rest[..count.min(rest.len())]
}

/// Names the functions that hold the copies which lack a variable: `; missing in f (3 copies), g and 2 more`.
fn holders_in_words(holders: &[(&str, u64)]) -> Line {
    let (named, rest) = RowLimit::Rows(HOLDERS_NAMED).split(holders);
    let mut line = Line::default();
    for (index, &(holder, copies)) in named.iter().enumerate() {
        line = line.text(if index == 0 { "; missing in " } else { ", " }).name(holder);
        if copies > 1 {
            line = line.text(format!(" ({copies} copies)"));
        }
    }
    if rest.is_empty() { line } else { line.text(format!(" and {} more", rest.len())) }
}

/// A sentence for each run of lines at which the same copies lack the variable.
fn partly_missing_lines(column: &Column<'_>, last_line: u32) -> Vec<Line> {
    let end = column.marks.partition_point(|&(line, _)| line <= last_line);
    let marks = &column.marks[..end];
    let state = |&(line, mark): &(u32, Mark)| (mark.marker(NEW), mark.copies, column.lacking_at(line));
    let runs = marks.chunk_by(|a, b| state(a) == state(b)).filter(|run| run[0].1.marker(NEW) == Marker::InSomeCopies);
    let sentence = |run: &[(u32, Mark)]| {
        let ((first, mark), (last, _)) = (run[0], run[run.len() - 1]);
        let lines = if first == last { format!("line {first}") } else { format!("lines {first}-{last}") };
        let share = mark.copies.map_or("some".into(), |it| format!("{} of {}", grouped(it.part), grouped(it.whole)));
        let line =
            Line::default().cell(variable_name(&column.variable.name)).text(format!(" at {lines}: in {share} copies"));
        line.followed_by(holders_in_words(&column.lacking_at(first)))
    };
    runs.map(sentence).collect()
}

/// Names the variables that lack most of their bytes although every line of the listing shows them as available.
fn unseen_losses(columns: &[&Column<'_>]) -> Option<Line> {
    let mut names = columns.iter().filter(|it| it.is_missing_unseen()).map(|it| variable_name(&it.variable.name));
    let first = Line::new("No line shows where most bytes of ").cell(names.next()?);
    let all = names.fold(first, |line, name| line.text(", ").cell(name));
    Some(all.text(" are missing. They lie further into a line, or in functions that are inlined here."))
}

impl ListingReport<'_> {
    /// Where the worst loss of the worst variable starts.
    fn worst_line(&self) -> Option<u32> {
        let losses =
            self.listing.columns.iter().filter_map(|column| Some((column.badness(), start_of_worst_loss(column)?)));
        losses.min_by_key(|&(badness, _)| std::cmp::Reverse(badness)).map(|(_, line)| line)
    }

    fn legend(&self, columns: &[&Column<'_>]) -> Line {
        // The two basic markers are always explained, and the blank is explained last.
        let mut used = BTreeSet::from([Marker::Available, Marker::Missing]);
        for (_, mark) in columns.iter().flat_map(|column| &column.marks) {
            used.extend(self.listing.sides().map(|side| mark.marker(side)));
        }
        used.remove(&Marker::Blank);
        let meanings: String =
            used.iter().map(|marker| format!("{} {}. ", marker.symbol(), marker.meaning())).collect();
        let legend = Line::new(format!("{meanings}Blank: {}.", Marker::Blank.meaning()));
        match self.names {
            [Some(old), Some(new)] => legend.text(" Left ").name(old).text(", right ").name(new).text("."),
            _ => legend,
        }
    }

    /// The variables with the worst losses, as many as the limit allows, in source order.
    fn worst_columns(&self, limit: RowLimit) -> Vec<&Column<'_>> {
        let columns = &self.listing.columns;
        let mut order: Vec<usize> = (0..columns.len()).collect();
        order.sort_by_cached_key(|&index| std::cmp::Reverse(columns[index].badness()));
        order.truncate(limit.rows());
        order.sort_unstable();
        order.into_iter().map(|index| &columns[index]).collect()
    }

    /// The listing itself. A heading for each variable stands above its column, and then each row has the line's
    /// number, a marker for each variable and the source.
    fn text(&self, columns: &[&Column<'_>], rows: &[(u32, &str)]) -> String {
        let margin = rows.last().map_or(1, |row| row.0.to_string().len());
        let lane = format!("{:width$}", "│", width = self.listing.sides().len() + 1);
        let mut text = String::new();
        for (index, column) in columns.iter().enumerate() {
            let coverage = |side: usize| {
                column.sides[side].map_or("absent".into(), |it| Cell::Percent(it.counts().coverage()).display())
            };
            let coverage = self.listing.sides().map(coverage).collect::<Vec<_>>().join(" → ");
            let variable = column.variable;
            let has_namesake = columns.iter().filter(|other| other.variable.name == variable.name).count() > 1;
            let line = if has_namesake { format!(", line {}", variable.line) } else { String::new() };
            let name = variable_name(&variable.name).display();
            text += &format!("{:margin$}  {}{name}{line} ({coverage})\n", "", lane.repeat(index));
        }
        for &(line, source) in rows {
            let mut cells = String::new();
            for column in columns {
                cells.extend(self.listing.sides().map(|side| column.at(line).marker(side).symbol()));
                cells.push(' ');
            }
            text += format!("{line:margin$}  {cells} {}", printable(&source.replace('\t', "    "))).trim_end();
            text.push('\n');
        }
        text
    }
}

impl Report for ListingReport<'_> {
    fn document(&self, limit: RowLimit) -> Document {
        let function = self.listing.function;
        let mut blocks = incomplete_notice(&self.gaps);
        blocks.push(Block::Headline(
            Line::default().name(&*function.name).text(" at ").name(format!("{}:{}", self.file, function.line)),
        ));
        let shown = self.worst_columns(limit);
        let excerpt = Excerpt::new(&self.listing, self.build, text_of(&self.source));
        let (rows, foreign_rows) = excerpt.rows.split_at(excerpt.own_rows);
        let last_line = rows.last().map_or(0, |row| row.0);
        blocks.push(self.legend(&shown).into());
        let room = if limit.is_fitted() { limit.rows() * SOURCE_LINES_PER_ROW } else { rows.len() };
        let shown_rows = around(rows, self.worst_line().unwrap_or(0), room);
        blocks.push(Block::Preformatted(self.text(&shown, shown_rows)));
        if shown_rows.len() < rows.len() {
            let lines = counted(rows.len() as u64, "line");
            blocks.push(Line::new(format!("These are {} of its {lines}.", shown_rows.len())).into());
        }
        let partly_missing: Vec<Line> =
            shown.iter().flat_map(|column| partly_missing_lines(column, last_line)).collect();
        let (told, rest) = limit.split(&partly_missing);
        let mut bullets = told.to_vec();
        if !rest.is_empty() {
            bullets.push(Line::new(format!("and {} more, which -n 0 shows", rest.len())));
        }
        if !told.is_empty() {
            blocks.push(Block::Bullets(bullets));
        }
        if !self.listing.has_baseline {
            blocks.extend(unseen_losses(&shown).map(Block::from));
        }
        if shown.iter().filter_map(|column| column.sides[NEW]).any(|variable| variable.lines.has_uncounted_copies()) {
            blocks.push(Line::new(COPIES_NOT_MEASURED).into());
        }
        if shown.len() < self.listing.columns.len() {
            let total = counted(self.listing.columns.len() as u64, "variable");
            blocks.push(
                Line::new(format!("These are the {} worst of {total}. Name one, or use -n 0 for all.", shown.len()))
                    .into(),
            );
        }
        if !foreign_rows.is_empty() {
            let lines = counted(foreign_rows.len() as u64, "line");
            let note =
                format!("The line table also puts {lines} of other functions in its code. CSV and JSON have them.");
            blocks.push(Line::new(note).into());
        }
        if let Some(reason) = excerpt.no_source {
            blocks.push(Line::new(why_numbers_alone(reason)).into());
        }
        let has_needs = shown.iter().flat_map(|it| &it.marks).any(|(_, mark)| mark.need.is_some());
        let has_loss = shown.iter().any(|column| column.badness() != Badness::default());
        if self.listing.has_baseline && !has_needs && has_loss {
            blocks.push(
                Line::new("To see where the program still uses each value, add --reference with an -O0 build.").into(),
            );
        }
        Document { blocks }
    }

    fn brief(&self, limit: RowLimit, invocation: &Invocation) -> Brief {
        let mut steps = Vec::new();
        if self.has_code
            && let (Some(line), [_, Some(name)]) = (self.worst_line(), self.names)
        {
            let place = next_steps::path_word(&format!("{}:{line}", self.file));
            let mut words = next_steps::explain_words(name, place, "");
            words.extend(invocation.options(&["--reference"]));
            steps.push(invocation.on_builds("To see why a value is missing", words));
        }
        Brief { is_whole: !limit.is_fitted(), ..Brief::new(self.document(limit), steps) }
    }

    fn records(&self) -> Records<'_> {
        let flag = |state: Option<bool>| state.map_or(Cell::Empty, Cell::Flag);
        let word = |word: Option<&str>| word.map_or(Cell::Empty, Cell::text);
        let mut columns = Columns::<(&Column<'_>, u32, Mark)>::new();
        columns.field("file", |_| Cell::name(self.file));
        columns.field("line", |&(_, line, _)| Cell::Count(line.into()));
        columns.field("function", |_| Cell::name(&*self.listing.function.name));
        columns.field("variable", |(column, ..)| Cell::name(&*column.variable.name));
        columns.field("declared_line", |(column, ..)| Cell::Count(column.variable.line.into()));
        if self.listing.has_baseline {
            columns.field("baseline_available", move |(.., mark)| flag(mark.available[OLD]));
        }
        columns.field("available", move |(.., mark)| flag(mark.available[NEW]));
        columns.field("need", move |(.., mark)| word(mark.need.map(Need::name)));
        columns.field("cause", move |(.., mark)| word(mark.cause.map(Cause::name)));
        columns.field("copies", |(.., mark)| Cell::measured(mark.copies.map(|copies| copies.whole)));
        columns.field("copies_available", |(.., mark)| Cell::measured(mark.copies.map(|copies| copies.part)));
        columns.field("missing_in", |&(column, line, _)| {
            let functions: Vec<Cell> = column.lacking_at(line).into_iter().map(|(name, _)| Cell::name(name)).collect();
            if functions.is_empty() { Cell::Empty } else { Cell::List(functions) }
        });
        if self.listing.has_baseline {
            columns.field("lost", |(.., mark)| Cell::Flag(mark.change == Some(LineChange::Lost)));
        }
        let variables = self.listing.columns.iter();
        columns.records(variables.flat_map(|column| column.marks.iter().map(move |&(line, mark)| (column, line, mark))))
    }

    fn csv_records(&self) -> Records<'_> {
        marked_incomplete(self.records(), &self.gaps)
    }

    fn fields(&self) -> Fields {
        let function = self.listing.function;
        let variable = |column: &Column<'_>| {
            let [old, new] = column.sides.map(|side| side.map(|it| Cell::Percent(it.counts().coverage())));
            json!({
                "name": column.variable.name,
                "line": column.variable.line,
                "coverage_percent": new,
                "baseline_coverage_percent": old,
            })
        };
        let mut fields = vec![
            ("function", json!(function.name)),
            ("file", self.file.into()),
            ("line", function.line.into()),
            ("variables", self.listing.columns.iter().map(variable).collect()),
            ("complete", self.gaps.is_empty().into()),
        ];
        fields.extend(totals::gaps_field(&self.gaps));
        fields
    }
}
