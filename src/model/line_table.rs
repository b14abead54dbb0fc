//! The figures of a build's line tables.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::add;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct LineTable {
    pub rows: u64,
    pub statement_rows: u64,
    pub bytes: u64,
    pub line_zero_bytes: u64,
    /// The lines of each file that have a row. Sorted and distinct once the build is merged.
    pub lines: LinesByFile,
    /// Only measured along with the variables' lines.
    pub stepping: Option<Stepping>,
}

pub type LinesByFile = BTreeMap<Arc<str>, Vec<u32>>;

/// What the statement rows offer someone who sets breakpoints and steps.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Stepping {
    /// Those of the table's `lines` that have a statement row, and so can take a breakpoint.
    pub statement_lines: LinesByFile,
    /// Statement rows of an earlier line than the statement before, in the same function and file.
    pub backward_steps: u64,
}

fn count(lines: &LinesByFile) -> u64 {
    lines.values().map(|lines| lines.len() as u64).sum()
}

fn absorb_lines(whole: &mut LinesByFile, part: LinesByFile) {
    part.into_iter().for_each(|(file, lines)| append(whole.entry(file).or_default(), lines));
}

impl Stepping {
    pub fn breakpoint_lines(&self) -> u64 {
        count(&self.statement_lines)
    }
}

impl LineTable {
    pub fn distinct_lines(&self) -> u64 {
        count(&self.lines)
    }

    /// Every list of lines that it holds.
    pub fn line_lists(&mut self) -> impl Iterator<Item = &mut LinesByFile> {
        [&mut self.lines].into_iter().chain(self.stepping.as_mut().map(|it| &mut it.statement_lines))
    }

    pub fn absorb(&mut self, other: Self) {
        self.stepping = match (self.stepping.take(), other.stepping) {
            (Some(mut whole), Some(part)) => {
                add(&mut whole.backward_steps, part.backward_steps);
                absorb_lines(&mut whole.statement_lines, part.statement_lines);
                Some(whole)
            }
            // A sum is known only if that of every part with rows is.
            (whole, part) => whole.filter(|_| other.rows == 0).or(part.filter(|_| self.rows == 0)),
        };
        add(&mut self.rows, other.rows);
        add(&mut self.statement_rows, other.statement_rows);
        add(&mut self.bytes, other.bytes);
        add(&mut self.line_zero_bytes, other.line_zero_bytes);
        absorb_lines(&mut self.lines, other.lines);
    }
}

/// Copies nothing in the usual case, a build of one part.
pub(super) fn append<T>(whole: &mut Vec<T>, mut part: Vec<T>) {
    if whole.is_empty() { *whole = part } else { whole.append(&mut part) }
}
