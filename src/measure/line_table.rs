//! The figures of a unit's line table, over the code that the unit really supplies.

use std::cell::OnceCell;

use rustc_hash::{FxHashMap, FxHashSet};

use super::plan::UnitPlan;
use crate::dwarf::{Damage, Program, Row, Unit};
use crate::model::{LineTable, LinesByFile, Oddities, Span, Stepping, add};

const RECENT_LINES: usize = 2048;

/// Where a unit's functions start, and where they end.
type Edges = OnceCell<(FxHashSet<u64>, FxHashSet<u64>)>;

#[derive(Default)]
pub struct UnitLines {
    pub figures: LineTable,
    /// By address. Only kept on request.
    pub rows: Vec<Row>,
    pub oddities: Oddities,
}

fn edges_of<'e>(plan: &UnitPlan, edges: &'e Edges) -> &'e (FxHashSet<u64>, FxHashSet<u64>) {
    edges.get_or_init(|| plan.functions.iter().map(|it| (it.first.start, it.first.end)).unzip())
}

/// Drops most repeats at less cost than a set. The rest go when the build is merged.
struct LineSet {
    recent: [(u32, u32); RECENT_LINES],
    by_file: FxHashMap<u32, Vec<u32>>,
}

impl LineSet {
    fn new() -> Self {
        Self { recent: [(0, 0); RECENT_LINES], by_file: FxHashMap::default() }
    }

    #[inline]
    fn add(&mut self, row: &Row) {
        let slot = row.file.wrapping_mul(1021).wrapping_add(row.line) as usize % RECENT_LINES;
        if std::mem::replace(&mut self.recent[slot], (row.file, row.line)) != (row.file, row.line) {
            self.by_file.entry(row.file).or_default().push(row.line);
        }
    }

    fn by_path(self, unit: &Unit<'_>) -> LinesByFile {
        let mut by_path = LinesByFile::new();
        for (path, lines) in
            self.by_file.into_iter().filter_map(|(file, lines)| Some((unit.file_path(file.into())?, lines)))
        {
            by_path.entry(path.clone()).or_default().extend(lines);
        }
        by_path
    }
}

/// What is wanted of a table besides its usual figures. Each includes those before it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Extra {
    Nothing,
    Rows,
    Stepping,
}

pub fn read(program: &Program<'_>, plan: &UnitPlan, extra: Extra) -> Result<UnitLines, Damage> {
    let unit = program.unit(plan.unit);
    let mut lines = UnitLines::default();
    let mut starts = FxHashSet::default();
    let (mut all_lines, mut statement_lines, mut backward_steps) = (LineSet::new(), LineSet::new(), 0);
    let (mut steps, edges) = (0, Edges::new());
    unit.each_sequence(|span, rows| {
        steps += rows.len() as u64;
        if !is_supplied(program, plan, &edges, span) || !starts.insert(span.start) {
            return;
        }
        let figures = &mut lines.figures;
        figures.rows += rows.len() as u64;
        add(&mut figures.bytes, span.length());
        for (index, row) in rows.iter().enumerate() {
            figures.statement_rows += u64::from(row.is_statement);
            if row.line == 0 {
                let end = rows.get(index + 1).map_or(span.end, |next| next.address);
                add(&mut figures.line_zero_bytes, end.saturating_sub(row.address));
                continue;
            }
            all_lines.add(row);
        }
        if extra >= Extra::Rows {
            lines.rows.extend_from_slice(rows);
        }
        if extra == Extra::Stepping {
            let mut last: Option<&Row> = None;
            for row in rows.iter().filter(|row| row.is_statement && row.line > 0) {
                statement_lines.add(row);
                let goes_back = last.replace(row).filter(|last| last.file == row.file && row.line < last.line);
                let is_new_function =
                    |last: &Row| last.address < row.address && edges_of(plan, &edges).0.contains(&row.address);
                backward_steps += u64::from(goes_back.is_some_and(|last| !is_new_function(last)));
            }
        }
    })?;
    program.spend(steps)?;

    lines.oddities.bad_file_indices +=
        all_lines.by_file.keys().filter(|&&it| unit.file_path(it.into()).is_none()).count() as u64;
    lines.figures.lines = all_lines.by_path(unit);
    lines.figures.stepping =
        (extra == Extra::Stepping).then(|| Stepping { statement_lines: statement_lines.by_path(unit), backward_steps });
    lines.rows.sort_by_key(|row| row.address);
    Ok(lines)
}

/// Sequences of discarded and folded functions stay in the table, at a tombstone or at the kept copy's address.
fn is_supplied(program: &Program<'_>, plan: &UnitPlan, edges: &Edges, span: Span) -> bool {
    let code = &program.image.code;
    if span.start == 0 && code.at_zero.is_some() || plan.false_starts.contains(&span.start) {
        // The real sequence starts and ends where functions of this unit do.
        let (starts, ends) = edges_of(plan, edges);
        return starts.contains(&span.start) && ends.contains(&span.end);
    }
    !span.is_empty() && code.contains(span.start) && !plan.foreign_starts.contains(&span.start)
}
