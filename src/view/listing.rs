//! A function's lines against its variables, in one build or two.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::marker::Marker;
use crate::diff::{Change, FollowedLine, LineChange, Pairing, Score};
use crate::model::{Cause, LineMark, Need, Ratio, SourceFunction, SourceVariable};

/// For the old build and the new. A listing of one build has only the new.
pub type Both<T> = [Option<T>; 2];

/// Indices into [`Both`].
pub const OLD: usize = 0;
pub const NEW: usize = 1;

pub const COPIES_NOT_MEASURED: &str =
    "Copies are not measured in this older snapshot, so a line shows as available if any copy has the variable.";

/// One variable of a listing.
pub struct Column<'a> {
    /// As the new build has it, or else the old.
    pub variable: &'a SourceVariable,
    pub sides: Both<&'a SourceVariable>,
    /// Empty without a baseline.
    pub score: Score,
    /// Whether it is of a kind that a diff never judges.
    pub is_exempt: bool,
    /// Each line with its mark, sorted by line.
    pub marks: Vec<(u32, Mark)>,
    pub remarks: Vec<Remark>,
}

/// What an audit or a run found at a line, in words.
pub struct Remark {
    pub line: u32,
    pub text: String,
    /// Shows it in gdb. Empty if there is none.
    pub command: String,
}

impl Remark {
    pub fn new(line: u32, text: String) -> Self {
        Self { line, text, command: String::new() }
    }
}

/// One variable at one line.
#[derive(Clone, Copy, Default)]
pub struct Mark {
    /// None where it is not in scope or there is no code.
    pub available: Both<bool>,
    /// Whether only some copies of the line have it.
    pub is_in_some_copies: [bool; 2],
    /// The share of the new build's copies of the line that have it.
    pub copies: Option<Ratio>,
    pub need: Option<Need>,
    /// Why the new build's location is not usable.
    pub cause: Option<Cause>,
    /// Whether the line was lost or gained. It is set at exactly the lines that a diff's tables count.
    pub change: Option<LineChange>,
    /// The worst that an audit or a run found there.
    finding: Option<Marker>,
}

/// How much a variable lacks, in numbers of lines. The fields compare in this order, and greater is worse.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Badness {
    missing_while_needed: usize,
    lost_since_baseline: usize,
    missing: usize,
    missing_in_some_copies: usize,
}

pub struct Listing<'a> {
    /// The function whose line numbers are used.
    pub function: &'a SourceFunction,
    pub has_baseline: bool,
    /// In source order.
    pub columns: Vec<Column<'a>>,
    /// The statements at which a run never stopped. Empty if there was no run.
    pub unreached_lines: Vec<u32>,
}

/// The share of its lines, as a listing shows them, at which a variable is available.
pub fn lines_available(variable: &SourceVariable) -> Ratio {
    let available = variable.lines.iter().filter(|mark| mark.is_available()).count();
    Ratio::new(available as u64, variable.lines.len() as u64)
}

impl Mark {
    pub fn marker(self, side: usize) -> Marker {
        let is_new = side == NEW;
        if is_new && let Some(finding) = self.finding {
            return finding;
        }
        match (self.available[side], self.need) {
            (None, _) => Marker::Blank,
            (_, need) if Need::is_before_assignment(need) => Marker::Unassigned,
            (Some(true), _) if is_new && self.cause.is_some() => Marker::Junk,
            (Some(true), _) if self.is_in_some_copies[side] => Marker::InSomeCopies,
            (Some(true), _) => Marker::Available,
            (Some(false), _) if self.available[OLD] == Some(true) && self.change.is_none() => Marker::Uncounted,
            (Some(false), Some(Need::Live)) => Marker::Needed,
            (Some(false), Some(Need::Dead)) => Marker::Dead,
            (Some(false), _) => Marker::Missing,
        }
    }
}

impl<'a> Column<'a> {
    fn new(sides: Both<&'a SourceVariable>, score: Score, old_lines: &[FollowedLine]) -> Option<Self> {
        let mut marks: BTreeMap<u32, Mark> = BTreeMap::new();
        for &FollowedLine { was, line, has_code, change } in old_lines {
            // If the line still has code, the variable is missing there unless the next loop finds it.
            let available = [Some(was.is_available()), if has_code { Some(false) } else { None }];
            let is_in_some_copies = [was.is_only_in_some_copies(), false];
            marks.insert(line, Mark { available, is_in_some_copies, need: was.need, change, ..Mark::default() });
        }
        for new in sides[NEW].iter().flat_map(|variable| variable.lines.iter()) {
            let mark = marks.entry(new.line).or_default();
            let is_lost = mark.change == Some(LineChange::Lost);
            // The variable is in scope only in code of this line that is not a statement. A diff counts only
            // statements, so the line stays marked as lost.
            if is_lost && !new.has(LineMark::STATEMENT) {
                continue;
            }
            mark.available[NEW] = Some(new.is_available());
            mark.is_in_some_copies[NEW] = new.is_only_in_some_copies();
            mark.copies = new.copies.available();
            mark.cause = new.cause;
            // A lost line was counted by the old build's need, so it must show that one.
            if !is_lost {
                mark.need = mark.need.or(new.need);
            }
        }
        Some(Self {
            variable: sides[NEW].or(sides[OLD])?,
            sides,
            score,
            is_exempt: false,
            marks: Vec::from_iter(marks),
            remarks: Vec::new(),
        })
    }

    /// Marks a line with what an audit or a run found there.
    pub fn flag(&mut self, line: u32, marker: Marker) {
        let index = match self.position_of(line) {
            Ok(index) => index,
            Err(index) => {
                self.marks.insert(index, (line, Mark::default()));
                index
            }
        };
        let (_, mark) = &mut self.marks[index];
        if mark.finding.is_none_or(|earlier| marker > earlier) {
            mark.finding = Some(marker);
        }
    }

    /// The index of the line's mark, or else the index at which it would be inserted.
    fn position_of(&self, line: u32) -> Result<usize, usize> {
        self.marks.binary_search_by_key(&line, |&(number, _)| number)
    }

    /// For a line at which only some copies have the variable, the functions that hold the copies without it. Each
    /// comes with its number of such copies, and the function with the most is first.
    pub fn lacking_at(&self, line: u32) -> Vec<(&'a str, u64)> {
        let all = self.sides[NEW].map_or(&[][..], |variable| variable.lines.missing_copies());
        let start = all.partition_point(|copy| copy.line < line);
        let end = all.partition_point(|copy| copy.line <= line);
        let at_line = &all[start..end];
        let by_function = at_line.chunk_by(|a, b| a.containing_function == b.containing_function);
        let mut functions: Vec<_> =
            by_function.map(|same| (&*same[0].containing_function, same.len() as u64)).collect();
        functions.sort_by_key(|&(_, copies)| Reverse(copies));
        functions
    }

    pub fn at(&self, line: u32) -> Mark {
        match self.position_of(line) {
            Ok(index) => self.marks[index].1,
            Err(_) => Mark::default(),
        }
    }

    /// Whether it lacks most of its bytes, and yet none of its marks says so.
    pub fn is_missing_unseen(&self) -> bool {
        let is_mostly_missing = self.variable.counts().coverage().percent().is_some_and(|percent| percent < 50.0);
        let shows_loss = |(_, mark): &(u32, Mark)| mark.available[NEW] == Some(false) || mark.is_in_some_copies[NEW];
        is_mostly_missing && !self.marks.iter().any(shows_loss)
    }

    pub fn badness(&self) -> Badness {
        let mut badness = Badness::default();
        for (_, mark) in &self.marks {
            if mark.available[NEW] == Some(false) && !Need::is_before_assignment(mark.need) {
                badness.missing += 1;
                badness.missing_while_needed += usize::from(mark.need == Some(Need::Live));
                badness.lost_since_baseline += usize::from(mark.change == Some(LineChange::Lost));
            }
            badness.missing_in_some_copies += usize::from(mark.marker(NEW) == Marker::InSomeCopies);
        }
        badness
    }
}

impl<'a> Listing<'a> {
    pub fn of(function: &'a SourceFunction) -> Self {
        let columns = function.variables.iter().filter_map(|it| Column::new([None, Some(it)], Score::default(), &[]));
        Self { function, has_baseline: false, columns: columns.collect(), unreached_lines: Vec::new() }
    }

    /// The builds that it shows, as indices into [`Both`].
    pub fn sides(&self) -> std::ops::Range<usize> {
        if self.has_baseline { OLD..NEW + 1 } else { NEW..NEW + 1 }
    }

    /// The listing of a function of the old build, and whatever pairs with it.
    pub fn of_old(pairing: &Pairing<'a>, old: &'a SourceFunction, shown: &'a SourceFunction) -> Self {
        Self::of_changes(pairing, shown, &Vec::from_iter(&pairing.changes_of(old)))
    }

    /// `shown` is the new function if there is one.
    pub fn of_changes(pairing: &Pairing<'a>, shown: &'a SourceFunction, changes: &[&Change<'a>]) -> Self {
        let column = |(change, lines): (&&Change<'a>, Vec<FollowedLine>)| {
            let column = Column::new([change.old.variable, change.new.variable], change.score, &lines)?;
            Some(Column { is_exempt: change.is_exempt, ..column })
        };
        let mut columns: Vec<_> = changes.iter().zip(pairing.follow(changes)).filter_map(column).collect();
        columns.sort_by_key(|column| (column.variable.line, !column.variable.is_parameter));
        // Under -gline-tables-only, the new function may not say at which line it starts. The old one is shown then.
        let old = changes.first().and_then(|change| change.old.function);
        let function = if shown.line == 0 && shown.variables.is_empty() { old.unwrap_or(shown) } else { shown };
        Self { function, has_baseline: true, columns, unreached_lines: Vec::new() }
    }
}
