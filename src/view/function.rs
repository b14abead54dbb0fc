//! The report of `dbgstats explain` for a function: its source, with a column for each variable.

use std::collections::BTreeSet;

use serde_json::json;

use super::listing::{Both, Column, Listing, Mark};
use super::stops::{incomplete_notice, marked_incomplete, variable_name};
use super::totals;
use crate::model::{Cause, Gap, Need};
use crate::report::text::{counted, printable};
use crate::report::{Block, Cell, Document, Fields, Line, Records, Report, RowLimit};

pub struct ListingReport<'a> {
    pub listing: Listing<'a>,
    pub file: &'a str,
    /// Of the baseline and the build.
    pub names: Both<&'a str>,
    pub source: Option<Vec<String>>,
    pub gaps: Vec<Gap>,
}

/// Each symbol that a listing may hold besides the two of `LEGEND`, with its meaning.
const SYMBOLS: [(char, &str); 4] = [
    ('!', "has a location that shows junk or will not print"),
    ('✗', "optimized out while the program needs it"),
    ('◦', "optimized out after its last use"),
    ('·', "not assigned yet"),
];
const LEGEND: &str = "● available, if only in part or by entry value. ○ optimized out.";

fn symbol(mark: Mark, side: usize) -> char {
    match (mark.available[side], mark.need) {
        (None, _) => ' ',
        (_, Some(Need::Unassigned)) => '·',
        (Some(true), _) if side == 1 && mark.cause.is_some() => '!',
        (Some(true), _) => '●',
        (Some(false), Some(Need::Live)) => '✗',
        (Some(false), Some(Need::Dead)) => '◦',
        (Some(false), _) => '○',
    }
}

impl ListingReport<'_> {
    fn legend(&self, columns: &[&Column<'_>]) -> Line {
        let marks = columns.iter().flat_map(|column| &column.marks);
        let used: BTreeSet<char> = marks.flat_map(|mark| self.sides().map(|side| symbol(mark.1, side))).collect();
        let rarer =
            SYMBOLS.iter().filter(|it| used.contains(&it.0)).map(|(symbol, meaning)| format!(" {symbol} {meaning}."));
        let legend = Line::new(format!("{LEGEND}{} Blank: no code, or not in scope.", String::from_iter(rarer)));
        match self.names {
            [Some(old), Some(new)] => legend.text(" Left ").name(old).text(", right ").name(new).text("."),
            _ => legend,
        }
    }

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
            let variable = column.variable;
            let has_namesake = columns.iter().filter(|other| other.variable.name == variable.name).count() > 1;
            let line = if has_namesake { format!(", line {}", variable.line) } else { String::new() };
            let name = variable_name(&variable.name).display();
            text += &format!("{:margin$}  {}{name}{line} ({coverage})\n", "", lane.repeat(index));
        }
        for &(line, source) in rows {
            let cells: String = columns
                .iter()
                .flat_map(|it| self.sides().map(move |side| symbol(it.at(line), side)).chain([' ']))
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
        let mut blocks = incomplete_notice(&self.gaps);
        blocks.push(Block::Headline(
            Line::default().name(&*function.name).text(" at ").name(format!("{}:{}", self.file, function.line)),
        ));
        let mut order: Vec<usize> = (0..self.listing.columns.len()).collect();
        order.sort_by_cached_key(|&index| std::cmp::Reverse(self.listing.columns[index].badness()));
        order.truncate(limit.rows());
        order.sort_unstable();
        let shown: Vec<&Column<'_>> = order.iter().map(|&index| &self.listing.columns[index]).collect();
        let rows = self.listing.rows(self.source.as_deref());
        blocks.push(self.legend(&shown).into());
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
        let has_needs = shown.iter().flat_map(|it| &it.marks).any(|it| it.1.need.is_some());
        if self.listing.has_baseline && !has_needs && shown.iter().any(|it| it.badness() != [0; 3]) {
            blocks.push(
                Line::new("To see where the program needs each value, add --reference with an -O0 build.").into(),
            );
        }
        Document { blocks }
    }

    fn records(&self) -> Records<'_> {
        let mut columns = vec!["file", "line", "function", "variable", "declared_line"];
        columns.extend(&["baseline_available", "available"][self.sides()]);
        columns.extend(["need", "cause"]);
        let rows = self.listing.columns.iter().flat_map(move |column| {
            column.marks.iter().map(move |(line, mark)| {
                let (function, variable) = (&self.listing.function.name, column.variable);
                let mut row = vec![Cell::name(self.file), Cell::Count((*line).into()), Cell::name(&**function)];
                row.extend([Cell::name(&*variable.name), Cell::Count(variable.line.into())]);
                row.extend(mark.available[self.sides()].iter().map(|state| state.map_or(Cell::Empty, Cell::Flag)));
                row.extend(
                    [mark.need.map(Need::name), mark.cause.map(Cause::name)]
                        .map(|it| it.map_or(Cell::Empty, Cell::text)),
                );
                row
            })
        });
        Records::new(columns, rows)
    }

    fn csv_records(&self) -> Records<'_> {
        marked_incomplete(self.records(), &self.gaps)
    }

    fn fields(&self) -> Fields {
        let function = self.listing.function;
        let variable = |column: &Column<'_>| {
            let [old, new] = column.sides.map(|side| side.map(|it| Cell::Percent(it.counts().coverage())));
            json!({"name": column.variable.name, "line": column.variable.line, "coverage_percent": new, "baseline_coverage_percent": old})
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
