//! The report of `dbgstats FILE...`.

use rustc_hash::FxHashMap;
use serde_json::json;

use super::subjects::Levels;
use super::{Presentation, explorer, gates, summary, totals};
use crate::diff::gates::GateResult;
use crate::model::groups::{By, Group, Grouping};
use crate::model::paths::Root;
use crate::model::{Build, Counts};
use crate::report::{Cell, Document, Fields, Page, Records, Report, RowLimit, Table};

pub struct AnalysisReport<'a> {
    builds: &'a [Build],
    /// The root and the groups of each build.
    grouped: Vec<(Root, Vec<Group<'a>>)>,
    presentation: &'a Presentation,
    gates: &'a [GateResult],
}

impl<'a> AnalysisReport<'a> {
    pub fn new(builds: &'a [Build], presentation: &'a Presentation, gates: &'a [GateResult]) -> Self {
        let group = |build| {
            let root = Root::of(build);
            let groups = Grouping { levels: &presentation.by, sort: presentation.sort, root: &root }.of(build);
            (root, groups)
        };
        Self { builds, grouped: builds.iter().map(group).collect(), presentation, gates }
    }

    fn levels(&self) -> Levels<'_> {
        self.presentation.levels()
    }

    fn breakdown(&self, limit: RowLimit) -> Table {
        let levels = self.levels();
        let count = if levels.by.last() == Some(&By::Variable) { "Instances" } else { "Variables" };
        let figures = [count, "Located", "Scope bytes", "Uncovered", "Coverage"].map(String::from);
        let mut table = Table::new(levels.header().into_iter().chain(figures));
        self.add_rows(&mut table, &self.grouped[0].1, 0, limit);
        table.row(levels.captioned(0, "Total".into()).into_iter().chain(figures_of(&self.builds[0].tally().all())));
        table
    }

    fn add_rows(&self, table: &mut Table, groups: &[Group<'_>], depth: usize, limit: RowLimit) {
        let levels = self.levels();
        let (shown, rest) = Levels::limit_at(depth, limit).split(groups);
        for group in shown {
            table.row(
                levels.cells(depth, &group.subject, &self.grouped[0].0).into_iter().chain(figures_of(&group.counts)),
            );
            self.add_rows(table, &group.children, depth + 1, limit);
        }
        if !rest.is_empty() {
            table.row(levels.remainder(depth, rest.len()).into_iter().chain(figures_of(&sum(rest))));
        }
    }

    /// Coverage of each group in each build.
    fn matrix(&self, limit: RowLimit) -> Table {
        let names = self.builds.iter().map(|build| build.name.clone());
        let mut table = Table::new(self.levels().header().into_iter().chain(names)).titled("Coverage");
        self.add_matrix_rows(&mut table, &self.grouped.iter().map(|it| &it.1[..]).collect::<Vec<_>>(), 0, limit);
        table
    }

    fn add_matrix_rows(&self, table: &mut Table, columns: &[&[Group<'a>]], depth: usize, limit: RowLimit) {
        let levels = self.levels();
        let Some(&by) = levels.by.get(depth) else { return };
        // Rows come in the first build's order, followed by those that it lacks.
        let mut rows: Vec<Vec<Option<&Group<'a>>>> = Vec::new();
        let mut index = FxHashMap::default();
        for (column, (groups, (root, _))) in columns.iter().zip(&self.grouped).enumerate() {
            for group in *groups {
                let mut key = group.subject.key(by, root);
                (key.1, key.4) = (root.relative(key.1), root.relative(key.4));
                let row = *index.entry(key).or_insert(rows.len());
                rows.resize(rows.len().max(row + 1), vec![None; columns.len()]);
                rows[row][column] = Some(group);
            }
        }
        let (shown, rest) = Levels::limit_at(depth, limit).split(&rows);
        for row in shown {
            let Some((column, first)) = row.iter().enumerate().find_map(|(column, it)| Some((column, (*it)?))) else {
                continue;
            };
            let coverage = row.iter().map(|group| group.map_or(Cell::Empty, |it| Cell::Percent(it.counts.coverage())));
            table.row(levels.cells(depth, &first.subject, &self.grouped[column].0).into_iter().chain(coverage));
            let children: Vec<_> = row.iter().map(|group| group.map_or(&[][..], |it| &it.children)).collect();
            self.add_matrix_rows(table, &children, depth + 1, limit);
        }
        if !rest.is_empty() {
            let coverage = (0..columns.len())
                .map(|column| Cell::Percent(sum(rest.iter().filter_map(|row| row[column])).coverage()));
            table.row(levels.remainder(depth, rest.len()).into_iter().chain(coverage));
        }
    }

    fn totals_records(&self) -> Records<'_> {
        let columns: Vec<_> =
            ["input"].into_iter().chain(totals::flat(&Build::default()).into_iter().map(|it| it.0)).collect();
        let row = |build: &Build| {
            [Cell::name(&build.name)].into_iter().chain(totals::flat(build).into_iter().map(|it| it.1)).collect()
        };
        Records::new(columns, self.builds.iter().map(row))
    }
}

fn sum<'a: 'b, 'b>(groups: impl IntoIterator<Item = &'b Group<'a>>) -> Counts {
    let mut total = Counts::default();
    groups.into_iter().for_each(|group| total += &group.counts);
    total
}

fn figures_of(counts: &Counts) -> [Cell; 5] {
    let count = Cell::Count;
    let (scope, uncovered) = (count(counts.scope_bytes), count(counts.uncovered_bytes()));
    [count(counts.variables()), count(counts.with_location()), scope, uncovered, Cell::Percent(counts.coverage())]
}

fn leaves<'b, 'a>(groups: &'b [Group<'a>], depth: usize) -> Box<dyn Iterator<Item = &'b Group<'a>> + Send + 'b> {
    match depth {
        0 | 1 => Box::new(groups.iter()),
        _ => Box::new(groups.iter().flat_map(move |group| leaves(&group.children, depth - 1))),
    }
}

impl Report for AnalysisReport<'_> {
    fn document(&self, limit: RowLimit) -> Document {
        let mut blocks = totals::incomplete_notices(self.builds);
        blocks.extend(if let [only] = self.builds { Some(summary::headline(only)) } else { None });
        blocks.extend(gates::block(self.gates));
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
        let [build] = self.builds else { return Page { document, explorer: None } };
        if !self.presentation.by.is_empty() {
            document.blocks.extend(summary::blocks(build, self.presentation.is_filtered));
        }
        Page { document, explorer: Some(explorer::of_build(build, &self.grouped[0].0, &self.presentation.sources)) }
    }

    fn records(&self) -> Records<'_> {
        let levels = self.levels();
        let has_several = self.builds.len() > 1;
        if levels.by.is_empty() {
            return if has_several { self.totals_records() } else { Records::new([], []) };
        }
        let has_code = !levels.by.contains(&By::Variable);
        let mut columns: Vec<_> = has_several.then_some("input").into_iter().chain(levels.columns()).collect();
        columns.extend(totals::CODE_COLUMNS.into_iter().filter(|_| has_code).chain(totals::COUNT_COLUMNS));
        let rows = self.builds.iter().zip(&self.grouped).flat_map(move |(build, (root, groups))| {
            leaves(groups, levels.by.len()).map(move |group| {
                let mut row = levels.record(&group.subject, root);
                row.splice(..0, has_several.then(|| Cell::name(&build.name)));
                row.extend(totals::code_cells(&group.code).into_iter().filter(|_| has_code));
                row.extend(totals::count_cells(&group.counts));
                row
            })
        });
        Records::new(columns, rows)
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
