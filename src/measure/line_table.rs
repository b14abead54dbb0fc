//! The figures of a unit's line table, over the code that the unit really supplies.

use std::cell::OnceCell;

use rustc_hash::FxHashSet;

use super::plan::UnitPlan;
use crate::dwarf::{Damage, Program, Row, Unit};
use crate::model::{LineBlock, LineMark, LineSet, LineTable, Oddities, Span, add};

const OPEN_BLOCKS: usize = 256;

#[derive(Default)]
pub struct UnitLines {
    pub figures: LineTable,
    /// Sorted by address. Empty unless they were asked for.
    pub rows: Vec<Row>,
    pub oddities: Oddities,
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
    let bounds = FunctionBounds { plan, sets: OnceCell::new() };
    let mut lines = UnitLines::default();
    let mut distinct_lines = DistinctLines::new();
    let mut sequence_starts = FxHashSet::default();
    let mut backward_steps = 0;
    let mut steps = 0;
    let rows = unit.collect_sequences(|span, rows| {
        steps += rows.len() as u64;
        if !is_supplied(program, plan, &bounds, span) || !sequence_starts.insert(span.start) {
            return false;
        }
        count_sequence(&mut lines.figures, &mut distinct_lines, span, rows);
        if extra == Extra::Stepping {
            backward_steps += count_backward_steps(rows, &bounds);
        }
        extra >= Extra::Rows
    })?;
    if extra >= Extra::Rows {
        lines.rows = rows;
    }
    program.spend(steps)?;

    distinct_lines.add_to(&mut lines, unit);
    if extra == Extra::Stepping {
        lines.figures.backward_steps = Some(backward_steps);
    }
    if !lines.rows.is_sorted_by_key(|row| row.address) {
        lines.rows.sort_by_key(|row| row.address);
    }
    Ok(lines)
}

fn count_sequence(figures: &mut LineTable, distinct_lines: &mut DistinctLines, span: Span, rows: &[Row]) {
    figures.rows += rows.len() as u64;
    add(&mut figures.bytes, span.length());
    let mut statement_rows = 0;
    for (index, row) in rows.iter().enumerate() {
        statement_rows += u64::from(row.is_statement);
        if row.line == 0 {
            let end = rows.get(index + 1).map_or(span.end, |next| next.address);
            add(&mut figures.line_zero_bytes, end.saturating_sub(row.address));
        } else {
            distinct_lines.add(row);
        }
    }
    figures.statement_rows += statement_rows;
}

fn count_backward_steps(rows: &[Row], bounds: &FunctionBounds<'_>) -> u64 {
    let mut statements = rows.iter().filter(|row| row.is_statement && row.line > 0);
    let Some(mut previous) = statements.next() else { return 0 };
    let mut count = 0;
    for row in statements {
        if row.file == previous.file && row.line < previous.line {
            let is_new_function = previous.address < row.address && bounds.is_start(row.address);
            count += u64::from(!is_new_function);
        }
        previous = row;
    }
    count
}

/// Whether a sequence describes code that the linker kept from this unit.
///
/// Sequences of discarded and folded functions stay in the table, at a tombstone or at the kept copy's address.
fn is_supplied(program: &Program<'_>, plan: &UnitPlan, bounds: &FunctionBounds<'_>, span: Span) -> bool {
    let code = &program.image.code;
    let may_be_tombstone = (span.start == 0 && code.at_zero.is_some()) || plan.false_starts.contains(&span.start);
    if may_be_tombstone {
        // The real sequence starts and ends where functions of this unit do.
        return bounds.is_start(span.start) && bounds.is_end(span.end);
    }
    !span.is_empty() && code.contains(span.start) && !plan.foreign_starts.contains(&span.start)
}

/// Where a unit's functions start and end. The sets are made on first use.
struct FunctionBounds<'p> {
    plan: &'p UnitPlan,
    sets: OnceCell<(FxHashSet<u64>, FxHashSet<u64>)>,
}

impl FunctionBounds<'_> {
    fn starts_and_ends(&self) -> &(FxHashSet<u64>, FxHashSet<u64>) {
        let functions = self.plan.functions.iter();
        self.sets.get_or_init(|| functions.map(|function| (function.first.start, function.first.end)).unzip())
    }

    fn is_start(&self, address: u64) -> bool {
        self.starts_and_ends().0.contains(&address)
    }

    fn is_end(&self, address: u64) -> bool {
        self.starts_and_ends().1.contains(&address)
    }
}

#[derive(Clone, Copy, Default)]
struct FileBlock {
    file: u32,
    block: LineBlock,
}

/// Collects the lines that have rows. Rows keep returning to a few blocks of lines, so those stay in a small
/// direct-mapped cache, and only the blocks that leave it have to be sorted.
struct DistinctLines {
    open: [FileBlock; OPEN_BLOCKS],
    closed: Vec<FileBlock>,
}

impl DistinctLines {
    fn new() -> Self {
        Self { open: [FileBlock::default(); OPEN_BLOCKS], closed: Vec::new() }
    }

    #[inline]
    fn add(&mut self, row: &Row) {
        let empty = FileBlock { file: row.file, block: LineBlock::around(row.line) };
        let hash = row.file.wrapping_mul(37).wrapping_add(row.line / LineBlock::LINES);
        let open = &mut self.open[hash as usize % OPEN_BLOCKS];
        if (open.file, open.block.first_line) != (empty.file, empty.block.first_line) {
            if open.block.present != 0 {
                self.closed.push(*open);
            }
            *open = empty;
        }
        open.block.insert(row.line, if row.is_statement { LineMark::STATEMENT } else { 0 });
    }

    fn add_to(mut self, lines: &mut UnitLines, unit: &Unit<'_>) {
        self.closed.extend(self.open.iter().filter(|open| open.block.present != 0));
        self.closed.sort_unstable_by_key(|closed| (closed.file, closed.block.first_line));
        for same_file in self.closed.chunk_by(|a, b| a.file == b.file) {
            let Some(path) = unit.file_path(same_file[0].file.into()) else {
                lines.oddities.bad_file_indices += 1;
                continue;
            };
            let mut set = LineSet::default();
            for closed in same_file {
                set.push_block(closed.block);
            }
            // A table can list one path under several numbers.
            lines.figures.lines.entry(path.clone()).or_default().absorb(set);
        }
    }
}
