//! The report of `dbgstats diff`.

use super::diff_rows::{ChangeGroup, DiffRows, TableSize, has_barely_moved};
use super::explorer::DiffOptions;
use super::{Presentation, causes, diff_lines, diff_totals, explorer, gates, next_steps, summary, totals};
use crate::diff::spelling::is_function_name;
use crate::diff::{Diff, Status};
use crate::gates::GateResult;
use crate::input::Sources;
use crate::report::text::counted;
use crate::report::{Block, Brief, Document, Fields, Invocation, Line, NextStep, Page, Records, Report, RowLimit};

// The numbers of rows that tables have, unless the user asks for a number.
/// In the whole report, for every table but the regressions.
const LESSER_ROWS: usize = 10;
/// In a comment that needs no action, in each step of a trend, and in the main table of the short form.
const FEW_ROWS: usize = 5;
/// In the other table of the short form.
const FEWEST_ROWS: usize = 3;

pub struct DiffReport<'a> {
    diff: &'a Diff<'a>,
    rows: DiffRows<'a>,
    sources: &'a Sources,
    gates: &'a [GateResult],
    purpose: Purpose,
    has_levels: bool,
}

/// Why two builds are compared.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    FindRegressions,
    Simulation,
    Repair,
}

impl<'a> DiffReport<'a> {
    pub fn new(diff: &'a Diff<'a>, presentation: &'a Presentation, gates: &'a [GateResult]) -> Self {
        let rows = DiffRows::new(diff, presentation);
        let has_levels = !presentation.by.is_empty();
        Self { diff, rows, sources: &presentation.sources, gates, purpose: Purpose::FindRegressions, has_levels }
    }

    pub fn for_purpose(self, purpose: Purpose) -> Self {
        Self { purpose, ..self }
    }

    fn explorer_options(&self) -> DiffOptions {
        let is_improvement = Status::GAINS.contains(&Status::of(&self.diff.verdict));
        let leads_with_gains = self.purpose != Purpose::FindRegressions && is_improvement;
        DiffOptions { leads_with_gains, ..DiffOptions::default() }
    }

    pub(super) fn largest_changes(&self, limit: RowLimit) -> Vec<Block> {
        self.rows.regressions_and_improvements(TableSize::new(limit, FEW_ROWS), TableSize::new(limit, FEW_ROWS))
    }

    /// A failed gate comes first, and then the verdict with its causes right under it.
    fn opening(&self, gate_outcomes: Vec<Line>) -> Document {
        let diff = self.diff;
        let builds = [diff.pairing.old, diff.pairing.new];
        let mut document = Document::default();
        let mut lines = Vec::new();
        document.blocks.extend(gates::failure(self.gates));
        let has_failed = !document.blocks.is_empty();
        document.blocks.extend(totals::incomplete_notices(builds));
        if has_failed {
            lines.push(diff_totals::verdict(diff));
        } else {
            document.push(Block::Headline(diff_totals::verdict(diff)));
        }
        lines.extend(diff_totals::own_verdict(diff));
        lines.extend(causes::lines(diff));
        // A repair and a simulation never change the code.
        if self.purpose == Purpose::FindRegressions {
            lines.extend(causes::same_code(diff));
        }
        lines.extend(diff_lines::live_lines(&diff.verdict));
        lines.extend(diff_lines::stepping_change(diff));
        lines.extend(gate_outcomes);
        document.push_bullets(lines);
        document.blocks.extend(diff_totals::vanished_units(diff).map(Block::from));
        document.blocks.extend(causes::older_snapshot(diff).map(Block::from));
        document.blocks.extend(totals::measure_notes(&builds));
        document
    }

    fn whole(&self, regressions: TableSize, lesser: TableSize) -> Document {
        let diff = self.diff;
        let mut document = self.opening(gates::outcomes(self.gates, RowLimit::Rows(usize::MAX)));
        document.push(diff_totals::pairing(diff));
        document.push(diff_totals::main_table(diff));
        document.blocks.extend(diff_lines::statement_sets_note(&diff.total).map(Block::from));
        document.blocks.extend(self.rows.regressions_and_improvements(regressions, lesser));
        // The note advises --reference, which a simulation does not take.
        if !self.rows.is_empty() && self.purpose != Purpose::Simulation {
            document.blocks.extend(diff_lines::needs_note(&diff.total).map(Block::from));
        }
        document.blocks.extend(self.folded_tables(lesser));
        let all_totals = diff_totals::all_totals(diff).into();
        let sections = diff_totals::sections(&diff.old_totals, &diff.new_totals).into();
        document.push(Block::Details("All totals and section sizes".into(), vec![all_totals, sections]));
        document
    }

    /// The `explain` command that shows one of these changes on the source. It is for the first that can be named.
    pub(super) fn explain_step(&self, groups: &[&ChangeGroup<'_>], invocation: &Invocation) -> Option<NextStep> {
        let pairing = &self.diff.pairing;
        let moved = groups.iter().filter(|group| !has_barely_moved(&group.sum.score));
        let mut words = moved.take(FEW_ROWS).find_map(|group| {
            let change = group.sum.change;
            let place = match change.new.function {
                Some(function) => next_steps::place_of(pairing.new, &pairing.new_root, function)?,
                None => next_steps::place_of(pairing.old, &pairing.old_root, change.old.function?)?,
            };
            // A group of variables is shown by the whole function of one of them.
            let variable = if self.has_levels { None } else { change.new.variable.or(change.old.variable) };
            Some(next_steps::explain_words(&pairing.new.name, place, variable.map_or("", |it| &it.name)))
        })?;
        words.extend(["--baseline".to_owned(), next_steps::path_word(&pairing.old.name)]);
        words.extend(invocation.options(&["--reference"]));
        Some(invocation.on_builds("To see the change line by line", words))
    }

    /// The regressions and the improvements, in the order of the short form.
    pub(super) fn ranked(&self) -> [Vec<&ChangeGroup<'a>>; 2] {
        if self.has_levels { self.rows.ranked() } else { self.rows.ranked_with_own_code_first() }
    }

    /// The tables that few readers need.
    fn folded_tables(&self, size: TableSize) -> Vec<Block> {
        let rows = &self.rows;
        let accepted_regressions = rows.matching(|sum| sum.is_accepted && !Status::GAINS.contains(&sum.status()));
        let accepted_improvements = rows.matching(|sum| sum.is_accepted && Status::GAINS.contains(&sum.status()));
        let exempt = rows.matching(|sum| sum.is_exempt && !sum.is_accepted);
        let (statics, exempt) = exempt.into_iter().partition(|group| {
            let change = group.sum.change;
            change.is_static_or_constant() && !change.old.variable.is_some_and(|it| is_function_name(&it.name))
        });
        let tables = [
            ("As much gained as lost", rows.judged(&[Status::Changed]), None),
            ("Accepted regressions", accepted_regressions, self.reasons()),
            ("Accepted improvements", accepted_improvements, None),
            ("Not judged: statics and constants that are gone", statics, None),
            ("Not judged: __func__ and its like, or no code in scope", exempt, None),
            ("Removed from the source, or with their code", rows.judged(&[Status::Removed]), None),
            ("Added", rows.judged(&[Status::Added]), None),
        ];
        let mut blocks = Vec::new();
        for (title, groups, note) in tables {
            if let Some(table) = rows.table(title, &groups, size) {
                blocks.push(Block::Details(title.into(), [table].into_iter().chain(note).collect()));
            }
        }
        blocks
    }

    /// The reasons that the `[[accept]]` tables give, each with its number of variables.
    fn reasons(&self) -> Option<Block> {
        let line = |(reason, &count): (&String, &u64)| Line::new(counted(count, "variable") + ": ").name(reason);
        let lines: Vec<Line> = self.diff.reasons.iter().map(line).collect();
        if lines.is_empty() { None } else { Some(Block::Bullets(lines)) }
    }
}

impl Report for DiffReport<'_> {
    fn document(&self, limit: RowLimit) -> Document {
        self.whole(TableSize::new(limit, limit.rows()), TableSize::new(limit, LESSER_ROWS))
    }

    /// When all gates pass, nobody has to act, so all but a few lines are folded away.
    fn comment(&self, limit: RowLimit) -> Document {
        let diff = self.diff;
        let Some(passed) = gates::all_passed(self.gates) else { return self.document(limit) };
        let lines = causes::lines(diff).into_iter().chain(diff_totals::vanished_units(diff));
        let lines = lines.chain(causes::older_snapshot(diff)).chain([passed]);
        let mut folded = Vec::from_iter(gates::block(self.gates));
        folded.extend(totals::measure_notes(&[diff.pairing.old, diff.pairing.new]));
        folded.extend(diff_lines::stepping_change(diff).map(Block::from));
        folded.extend([diff_totals::pairing(diff).into(), diff_totals::main_table(diff).into()]);
        folded.extend(self.largest_changes(limit));
        let headline = Block::Headline(diff_totals::verdict(diff));
        Document { blocks: vec![headline, Block::Bullets(lines.collect()), Block::Details("Details".into(), folded)] }
    }

    fn page(&self, limit: RowLimit) -> Page {
        let mut document = self.whole(TableSize::new(limit, LESSER_ROWS), TableSize::new(limit, LESSER_ROWS));
        // The first table is that of the totals. A page has room for the histograms beside it.
        if let Some(totals) = document.blocks.iter_mut().find(|block| matches!(block, Block::Table(_))) {
            *totals = Block::Beside(vec![diff_totals::main_table(self.diff), diff_totals::histograms(self.diff)]);
        }
        Page {
            document,
            failure: gates::on_page(self.gates),
            explorer: Some(explorer::of_diff(self.diff, self.sources, self.explorer_options())),
        }
    }

    fn brief(&self, limit: RowLimit, invocation: &Invocation) -> Brief {
        let mut document = self.opening(gates::outcomes(self.gates, limit));
        document.push(diff_totals::pairing(self.diff));
        let ranked = self.ranked();
        let [worse, better] = match self.purpose {
            _ if self.has_levels => [limit.rows(), LESSER_ROWS],
            Purpose::FindRegressions => [FEW_ROWS, FEWEST_ROWS],
            Purpose::Simulation | Purpose::Repair => [FEWEST_ROWS, FEW_ROWS],
        };
        document.blocks.extend(self.rows.tables(&ranked, TableSize::new(limit, worse), TableSize::new(limit, better)));
        if !self.has_levels && !limit.is_requested() {
            // The titles count the rows, and the long captions of remainders would take room from the names.
            for block in &mut document.blocks {
                if let Block::Table(table) = block {
                    *table = std::mem::take(table).without_remainders().without_empty_columns();
                }
            }
        }
        document.blocks.extend(diff_totals::unjudged_note(self.diff).map(Block::from));
        let has_table = document.blocks.iter().any(|block| matches!(block, Block::Table(_)));
        if has_table && !limit.is_tight() {
            let columns = "Old and New are coverage, and Lines is the change in source lines that have the value.";
            document.push(Line::new(format!("{} {columns}", summary::COVERAGE_MEANING)));
        }
        let mut steps = Vec::new();
        if self.purpose == Purpose::FindRegressions {
            steps.extend(ranked.iter().find_map(|groups| self.explain_step(groups, invocation)));
        }
        steps.extend(next_steps::page(invocation));
        Brief { has_requested_table: self.has_levels, ..Brief::new(document, steps) }
    }

    fn records(&self) -> Records<'_> {
        self.rows.records()
    }

    fn csv_records(&self) -> Records<'_> {
        totals::marked_incomplete(self.records(), &[self.diff.pairing.old, self.diff.pairing.new])
    }

    fn fields(&self) -> Fields {
        let (diff, total) = (self.diff, self.diff.total);
        let mut fields = vec![
            ("verdict", diff_totals::verdict_json(&diff.verdict)),
            ("pairing", diff_totals::pairing_json(&total)),
            ("lines", diff_lines::json(&total)),
            ("vanished_units", diff_totals::vanished_units_json(diff)),
            ("old", totals::json(&diff.old_totals)),
            ("new", totals::json(&diff.new_totals)),
            ("build_changes", causes::json(diff)),
            ("stepping", diff_lines::stepping_json(diff)),
        ];
        fields.extend(gates::field(self.gates));
        fields
    }

    fn is_comment(&self) -> bool {
        true
    }
}
