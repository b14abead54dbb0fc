//! The report of `dbgstats FILE...`.

use rustc_hash::FxHashMap;
use serde_json::json;

use super::metrics::{Metric, Totals};
use super::nested_rows::NestedRows;
use super::short_summary::{self, ShortSummary};
use super::subjects::Levels;
use super::{Presentation, explorer, gates, next_steps, summary, totals};
use crate::gates::GateResult;
use crate::model::breakdown::{self, Subtotal};
use crate::model::groups::{By, Subject};
use crate::model::paths::Root;
use crate::model::roll_up::{Group, leaves};
use crate::model::{Build, CodeCounts, Counts};
use crate::report::{Brief, Cell, Document, Fields, Invocation, Line, Page, Records, Report, RowLimit, Table};
use crate::timing;

type Groups<'a> = Vec<Group<Subtotal<'a>>>;

pub struct AnalysisReport<'a> {
    builds: &'a [Build],
    /// The root and the groups of each build.
    grouped: Vec<(Root, Groups<'a>)>,
    presentation: &'a Presentation,
    gates: &'a [GateResult],
}

/// One subject in several builds.
struct MatrixRow<'r, 'a> {
    /// As the first build that has it names it.
    subject: Subject<'a>,
    root: &'r Root,
    /// Its group in each build.
    groups: Vec<Option<&'r Group<Subtotal<'a>>>>,
}

impl<'a> AnalysisReport<'a> {
    pub fn new(builds: &'a [Build], presentation: &'a Presentation, gates: &'a [GateResult]) -> Self {
        let group = |build| {
            let root = Root::of(build);
            let groups =
                timing::phase("group the rows", || breakdown::of(build, &root, &presentation.by, presentation.sort));
            (root, groups)
        };
        Self { builds, grouped: builds.iter().map(group).collect(), presentation, gates }
    }

    fn levels(&self) -> Levels<'_> {
        self.presentation.levels()
    }

    fn breakdown(&self, limit: RowLimit) -> Table {
        let levels = self.levels();
        let is_variable = levels.by.last() == Some(&By::Variable);
        let heading = |it: &Metric| if is_variable && it.field == "variables" { Some("Copies") } else { it.heading };
        let figures = Metric::headed_ones().filter_map(heading).map(String::from);
        let mut table = Table::new(levels.header().into_iter().chain(figures));
        let (root, groups) = &self.grouped[0];
        let rows = NestedRows::<Subtotal<'_>> {
            levels,
            limit,
            row: &|depth, sum| [levels.cells(depth, &sum.subject, root), figures_of(&sum.counts())].concat(),
            remainder: &|rest| figures_of(&sum(rest.iter().copied())),
            is_blank: &|sum| sum.counts().variables() == 0,
        };
        rows.add_to(&mut table, groups);
        table.row(levels.captioned(0, "Total".into()).into_iter().chain(figures_of(&self.builds[0].tally().all())));
        table
    }

    /// Coverage of each group in each build.
    fn matrix(&self, limit: RowLimit) -> Table {
        let levels = self.levels();
        let names = self.builds.iter().map(|build| build.name.clone());
        let mut table = Table::new(levels.header().into_iter().chain(names)).titled("Coverage");
        let coverage = |counts: &Counts| Cell::Percent(counts.coverage());
        let rows = NestedRows::<MatrixRow<'_, '_>> {
            levels,
            limit,
            row: &|depth, row| {
                let figures = row.groups.iter().map(|group| group.map_or(Cell::Empty, |it| coverage(&it.sum.counts())));
                levels.cells(depth, &row.subject, row.root).into_iter().chain(figures).collect()
            },
            remainder: &|rest| {
                let of_build = |build: usize| coverage(&sum(rest.iter().filter_map(|row| row.sum.groups[build])));
                (0..self.builds.len()).map(of_build).collect()
            },
            is_blank: &|_| false,
        };
        let columns: Vec<_> = self.grouped.iter().map(|(_, groups)| &groups[..]).collect();
        rows.add_to(&mut table, &self.aligned(&columns, levels.by));
        table
    }

    /// Joins the groups of all builds into rows. `columns` has the groups of each build. The rows come in the first
    /// build's order, followed by those that it lacks.
    fn aligned<'r>(&'r self, columns: &[&'r [Group<Subtotal<'a>>]], levels: &[By]) -> Vec<Group<MatrixRow<'r, 'a>>> {
        let Some((&by, deeper)) = levels.split_first() else { return Vec::new() };
        let mut rows = Vec::new();
        let mut indices = FxHashMap::default();
        for (column, (groups, (root, _))) in columns.iter().zip(&self.grouped).enumerate() {
            for group in *groups {
                let subject = group.sum.subject;
                let index = *indices.entry(subject.key(by, root).relative_to(root)).or_insert(rows.len());
                if index == rows.len() {
                    rows.push(MatrixRow { subject, root, groups: vec![None; columns.len()] });
                }
                rows[index].groups[column] = Some(group);
            }
        }
        let with_children = |row: MatrixRow<'r, 'a>| {
            let children: Vec<_> = row.groups.iter().map(|group| group.map_or(&[][..], |it| &it.children)).collect();
            Group { sum: row, children: self.aligned(&children, deeper) }
        };
        rows.into_iter().map(with_children).collect()
    }

    fn totals_records(&self) -> Records<'_> {
        let fields = |build| Totals::of(build).fields().into_iter();
        let columns: Vec<_> = ["input"].into_iter().chain(fields(&self.builds[0]).map(|it| it.0)).collect();
        let row =
            move |build: &'a Build| [Cell::name(&build.name)].into_iter().chain(fields(build).map(|it| it.1)).collect();
        Records::new(columns, self.builds.iter().map(row))
    }
}

fn sum<'a: 'b, 'b>(groups: impl IntoIterator<Item = &'b Group<Subtotal<'a>>>) -> Counts {
    let mut total = Counts::default();
    for group in groups {
        total += &group.sum.counts();
    }
    total
}

fn figures_of(counts: &Counts) -> Vec<Cell> {
    Metric::headed_ones().map(|metric| metric.of_row(&CodeCounts::default(), counts)).collect()
}

impl Report for AnalysisReport<'_> {
    fn document(&self, limit: RowLimit) -> Document {
        let mut blocks = totals::incomplete_notices(self.builds);
        if let [only] = self.builds {
            blocks.push(summary::headline(only));
        }
        blocks.extend(gates::block(self.gates));
        blocks.extend(totals::measure_notes(&Vec::from_iter(self.builds)));
        match (self.builds, self.presentation.by.is_empty()) {
            ([only], true) => blocks.extend(summary::blocks(only, self.presentation.is_filtered)),
            ([_], false) => blocks.push(self.breakdown(limit).into()),
            (several, true) => blocks.push(summary::side_by_side(several).into()),
            (several, false) => blocks.extend([summary::side_by_side(several).into(), self.matrix(limit).into()]),
        }
        Document { blocks }
    }

    fn page(&self, limit: RowLimit) -> Page {
        let mut document = self.document(limit);
        let failure = gates::on_page(self.gates);
        let [build] = self.builds else { return Page { document, failure, explorer: None } };
        if !self.presentation.by.is_empty() {
            document.blocks.extend(summary::blocks(build, self.presentation.is_filtered));
        }
        Page {
            document,
            failure,
            explorer: Some(explorer::of_build(build, &self.grouped[0].0, &self.presentation.sources)),
        }
    }

    fn brief(&self, limit: RowLimit, invocation: &Invocation) -> Brief {
        let has_levels = !self.presentation.by.is_empty();
        let mut notes = Document::default();
        notes.push_bullets(gates::outcomes(self.gates, limit));
        notes.blocks.extend(totals::measure_notes(&Vec::from_iter(self.builds)));
        let mut brief = if let [build] = self.builds {
            let summary = ShortSummary { build, root: &self.grouped[0].0, presentation: self.presentation, invocation };
            let requested_table = if has_levels { Some(self.breakdown(limit)) } else { None };
            summary.brief(notes.blocks, requested_table, limit)
        } else {
            let mut document = notes;
            document.push(short_summary::table_of_builds(self.builds, limit));
            document.push(Line::new(summary::COVERAGE_MEANING));
            if has_levels {
                document.push(self.matrix(limit));
            }
            let names = [&self.builds[0].name, &self.builds[1].name].map(String::as_str);
            let step = next_steps::diff(invocation, "To compare the first two, variable by variable", names);
            Brief { has_requested_table: has_levels, ..Brief::new(document, [step]) }
        };
        brief.document.blocks.splice(..0, totals::incomplete_notices(self.builds));
        brief
    }

    fn records(&self) -> Records<'_> {
        let levels = self.levels();
        let has_several = self.builds.len() > 1;
        if levels.by.is_empty() {
            return if has_several { self.totals_records() } else { Records::new([], []) };
        }
        let metrics = Metric::of_rows(!levels.by.contains(&By::Variable));
        let mut columns = if has_several { vec!["input"] } else { Vec::new() };
        columns.extend(levels.fields());
        columns.extend(metrics.iter().map(|metric| metric.field));
        let width = columns.len();
        let grouped = self.grouped.iter().enumerate();
        let rows = grouped.flat_map(|(build, (_, groups))| leaves(groups).into_iter().map(move |sum| (build, sum)));
        Records::of(columns, rows, move |&(build, sum)| {
            let mut row = Vec::with_capacity(width);
            if has_several {
                row.push(Cell::name(&self.builds[build].name));
            }
            levels.push_field_cells(&sum.subject, &self.grouped[build].0, &mut row);
            let counts = sum.counts();
            row.extend(metrics.iter().map(|metric| metric.of_row(&sum.code, &counts)));
            row
        })
    }

    fn csv_records(&self) -> Records<'_> {
        let records = if self.presentation.by.is_empty() { self.totals_records() } else { self.records() };
        totals::marked_incomplete(records, &self.builds.iter().collect::<Vec<_>>())
    }

    fn fields(&self) -> Fields {
        let mut fields = match self.builds {
            [only] => vec![("totals", totals::json(only))],
            several => {
                let all = Build::merge(String::new(), several.iter().map(Build::without_functions));
                let inputs = several.iter().map(|build| json!({"input": build.name, "totals": totals::json(build)}));
                vec![("totals", totals::json(&all)), ("inputs", inputs.collect())]
            }
        };
        fields.extend(gates::field(self.gates));
        fields
    }
}
