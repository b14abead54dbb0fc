//! The short form of the summary: how much is covered, whether that is usual, and where the most is missing.

use std::cmp::Reverse;

use super::subjects::Levels;
use super::{Presentation, next_steps, summary};
use crate::model::groups::{By, Sort, Subject};
use crate::model::paths::Root;
use crate::model::{Build, Measure, Ratio, SourceFunction, breakdown};
use crate::report::text::counted;
use crate::report::{Block, Brief, Cell, Invocation, Line, NextStep, RowLimit, Table};

const WORST_SHOWN: usize = 8;

struct FunctionCoverage<'b> {
    function: &'b SourceFunction,
    is_from_library: bool,
    coverage: Ratio,
}

impl FunctionCoverage<'_> {
    /// False for the sum of a library file's functions, which a large program has in their place.
    fn is_named(&self) -> bool {
        !self.function.name.is_empty()
    }
}

fn uncovered(coverage: Ratio) -> u64 {
    coverage.whole.saturating_sub(coverage.part)
}

fn sum(parts: impl Iterator<Item = Ratio>) -> Ratio {
    parts.fold(Ratio::new(0, 0), |sum, it| {
        Ratio::new(sum.part.saturating_add(it.part), sum.whole.saturating_add(it.whole))
    })
}

/// The coverage of each function. None if some were not kept: a large C program keeps only a total for each unit, so
/// that its summary is fast.
fn functions(build: &Build) -> Option<Vec<FunctionCoverage<'_>>> {
    let mut all = Vec::with_capacity(build.functions.len());
    for (function, is_from_library) in build.functions.iter().zip(build.library_functions()) {
        let coverage = sum(function.variables.iter().map(|variable| variable.counts().coverage()));
        all.push(FunctionCoverage { function, is_from_library, coverage });
    }
    let are_all_kept = sum(all.iter().map(|it| it.coverage)).whole == build.tally().all().scope_bytes;
    if are_all_kept { Some(all) } else { None }
}

/// None unless the build has both code of its own and a library's that is compiled into it.
fn own_coverage(build: &Build, functions: &[FunctionCoverage<'_>]) -> Option<Ratio> {
    let own = sum(functions.iter().filter(|it| !it.is_from_library).map(|it| it.coverage));
    let is_mixed = own.whole > 0 && own.whole < build.tally().all().scope_bytes;
    if is_mixed && build.has_inlined_library() { Some(own) } else { None }
}

fn own_code_line(build: &Build, functions: &[FunctionCoverage<'_>]) -> Option<Line> {
    let own = own_coverage(build, functions)?;
    let all = build.tally().all().scope_bytes;
    let line =
        Line::new("Your own code, without libraries: ").cell(Cell::Percent(own)).text(" coverage. Libraries make up ");
    Some(line.cell(Cell::Percent(Ratio::new(all - own.whole, all))).text(" of the total."))
}

/// What coverage means, and how much is usual. None under any measure but the default, for which that would not hold.
fn meaning(build: &Build) -> Option<Line> {
    if build.measure != Measure::Located {
        return None;
    }
    let usual = "An unoptimised build has nearly 100%, and optimised C or C++ usually has 60% to 80%.";
    Some(Line::new(format!("{} {usual}", summary::COVERAGE_MEANING)))
}

/// None if there are no rows.
fn worst_table(title: &str, levels: Levels<'_>, root: &Root, rows: &[(Subject<'_>, Ratio)]) -> Option<Table> {
    let mut table = Table::new(levels.header().into_iter().chain(["Coverage", "Uncovered bytes"].map(String::from)));
    for (subject, coverage) in rows {
        let figures = [Cell::Percent(*coverage), Cell::Count(uncovered(*coverage))];
        table.row(levels.cells(0, subject, root).into_iter().chain(figures));
    }
    if rows.is_empty() { None } else { Some(table.titled(title)) }
}

pub struct ShortSummary<'a> {
    pub build: &'a Build,
    pub root: &'a Root,
    pub presentation: &'a Presentation,
    pub invocation: &'a Invocation,
}

impl ShortSummary<'_> {
    /// `notes` go under the headline. `requested` is the table of `--by`, which replaces that of the worst functions.
    pub fn brief(&self, notes: Vec<Block>, requested: Option<Table>, limit: RowLimit) -> Brief {
        let build = self.build;
        let functions = functions(build);
        let mut brief = Brief { has_requested_table: requested.is_some(), ..Brief::default() };
        brief.document.push(summary::headline(build));
        if let Some(functions) = &functions
            && let Some(line) = own_code_line(build, functions)
        {
            brief.document.push(line);
        }
        brief.document.blocks.extend(notes);
        brief.document.blocks.extend(meaning(build).map(Block::from));
        match (requested, functions) {
            (Some(table), _) => brief.document.push(table),
            (None, Some(functions)) if functions.iter().any(FunctionCoverage::is_named) => {
                self.add_worst_functions(functions, limit, &mut brief)
            }
            (None, _) => self.add_worst_units(limit, &mut brief),
        }
        brief.document.blocks.extend(summary::untracked_note(build).map(Block::from));
        brief.next_steps.extend(self.audit_step());
        brief
    }

    fn levels<'l>(&'l self, by: &'l [By]) -> Levels<'l> {
        Levels { by, links: &self.presentation.links }
    }

    fn add_worst_functions(&self, mut functions: Vec<FunctionCoverage<'_>>, limit: RowLimit, brief: &mut Brief) {
        let build = self.build;
        let has_own_figure = own_coverage(build, &functions).is_some();
        functions.retain(|it| it.is_named() && uncovered(it.coverage) > 0);
        functions.sort_by_key(|it| (it.is_from_library, Reverse(uncovered(it.coverage))));
        let (worst, _) = limit.or(WORST_SHOWN).split(&functions);
        let mut rows = Vec::new();
        for it in worst {
            let unit = &build.units[it.function.by_unit.first().map_or(0, |&(unit, _)| unit as usize)];
            rows.push((Subject { unit, function: Some(it.function), variable: None }, it.coverage));
        }
        let title =
            if has_own_figure { "Where the most is missing, your own code first" } else { "Where the most is missing" };
        let table = worst_table(title, self.levels(&[By::Function]), self.root, &rows);
        brief.document.blocks.extend(table.map(Block::from));
        if let Some(place) = worst.iter().find_map(|it| next_steps::place_of(build, self.root, it.function)) {
            let words = next_steps::explain_words(&build.name, place, "");
            brief
                .next_steps
                .push(self.invocation.on_builds("To see which variables are missing at which lines", words));
        }
    }

    fn add_worst_units(&self, limit: RowLimit, brief: &mut Brief) {
        let units = breakdown::of(self.build, self.root, &[By::Unit], Sort::Uncovered);
        let rows = units.iter().map(|unit| (unit.sum.subject, unit.sum.counts().coverage()));
        let rows: Vec<_> = rows.filter(|row| uncovered(row.1) > 0).take(limit.or(WORST_SHOWN).rows()).collect();
        let table = worst_table("Where the most is missing", self.levels(&[By::Unit]), self.root, &rows);
        brief.document.blocks.extend(table.map(Block::from));
        brief.next_steps.push(self.invocation.again("To see the worst functions", &["--by", "function"]));
    }

    /// A snapshot has no code to audit, so for one of those it suggests the page.
    fn audit_step(&self) -> Option<NextStep> {
        if self.build.is_from_snapshot {
            return next_steps::page(self.invocation);
        }
        let words = vec!["audit".to_owned(), next_steps::path_word(&self.build.name)];
        Some(next_steps::with_same_filters(self.invocation, "To check that a debugger can use what is covered", words))
    }
}

/// A row for each of several builds.
pub fn table_of_builds(builds: &[Build], limit: RowLimit) -> Table {
    let mut table =
        Table::new(["Build", "Coverage", "Your own code", "Variables with location", "Code bytes", "Debug bytes"]);
    let (shown, rest) = limit.split(builds);
    for build in shown {
        let all = build.tally().all();
        let own = functions(build).and_then(|functions| own_coverage(build, &functions));
        table.row([
            Cell::name(&build.name),
            Cell::Percent(all.coverage()),
            own.map_or(Cell::Empty, Cell::Percent),
            Cell::Percent(all.located()),
            Cell::Count(build.code_bytes),
            Cell::Count(build.debug_bytes()),
        ]);
    }
    if !rest.is_empty() {
        table.row([Cell::text(format!("({})", counted(rest.len() as u64, "other")))]);
    }
    table.without_empty_columns()
}
