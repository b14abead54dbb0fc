//! A function's lines against its variables, in one build or two.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::look::Look;
use crate::diff::{Change, FollowedLine, LineChange, Pairing, Score};
use crate::model::{Cause, LineMark, Need, Ratio, SourceFunction, SourceVariable};

/// For the old build and the new. A listing of one build has only the new.
pub type Both<T> = [Option<T>; 2];

pub const COPIES_NOT_MEASURED: &str =
    "Copies are not measured in this older snapshot, so a line shows as available if any copy has the variable.";

pub struct Column<'a> {
    pub variable: &'a SourceVariable,
    pub sides: Both<&'a SourceVariable>,
    /// Empty without a baseline.
    pub score: Score,
    /// By line.
    pub marks: Vec<(u32, Mark)>,
    /// What an audit or a run found, in words, each with its line.
    pub remarks: Vec<(u32, String)>,
}

/// One variable at one line.
#[derive(Clone, Copy, Default)]
pub struct Mark {
    /// None where it is not in scope or there is no code.
    pub available: Both<bool>,
    /// Whether only some copies of the line have it.
    pub is_patchy: [bool; 2],
    /// The new build's copies of the line that have it.
    pub copies: Option<Ratio>,
    pub need: Option<Need>,
    /// Why the new build's location is not usable.
    pub cause: Option<Cause>,
    /// Set at exactly the lines that a diff's tables count.
    pub change: Option<LineChange>,
    /// The worst that a remark says of it.
    finding: Option<Look>,
}

pub struct Listing<'a> {
    /// The function whose line numbers are used.
    pub function: &'a SourceFunction,
    pub has_baseline: bool,
    /// In source order.
    pub columns: Vec<Column<'a>>,
}

/// The share of its lines, as a listing shows them, at which a variable is available.
pub fn lines_available(variable: &SourceVariable) -> Ratio {
    Ratio::new(variable.lines.iter().filter(|mark| mark.is_available()).count() as u64, variable.lines.len() as u64)
}

impl Mark {
    pub fn look(self, side: usize) -> Look {
        let is_new = side == 1;
        if let Some(finding) = self.finding.filter(|_| is_new) {
            return finding;
        }
        match (self.available[side], self.need) {
            (None, _) => Look::Blank,
            (_, need) if Need::is_before_assignment(need) => Look::Unassigned,
            (Some(true), _) if is_new && self.cause.is_some() => Look::Junk,
            (Some(true), _) if self.is_patchy[side] => Look::Patchy,
            (Some(true), _) => Look::Available,
            (Some(false), _) if self.available[0] == Some(true) && self.change.is_none() => Look::Uncounted,
            (Some(false), Some(Need::Live)) => Look::Needed,
            (Some(false), Some(Need::Dead)) => Look::Dead,
            (Some(false), _) => Look::Missing,
        }
    }
}

impl<'a> Column<'a> {
    fn new(sides: Both<&'a SourceVariable>, score: Score, old_lines: &[FollowedLine]) -> Option<Self> {
        let mut marks: BTreeMap<u32, Mark> = BTreeMap::new();
        for &FollowedLine { was, line, has_code, change } in old_lines {
            let (available, is_patchy) =
                ([Some(was.is_available()), has_code.then_some(false)], [was.is_patchy(), false]);
            marks.insert(line, Mark { available, is_patchy, need: was.need, change, ..Mark::default() });
        }
        for new in sides[1].iter().flat_map(|variable| &variable.lines) {
            let mark = marks.entry(new.line).or_default();
            // Its scope has left the line's statements, and only those count.
            if mark.change == Some(LineChange::Lost) && !new.has(LineMark::STATEMENT) {
                continue;
            }
            (mark.available[1], mark.is_patchy[1]) = (Some(new.is_available()), new.is_patchy());
            (mark.copies, mark.cause) = (new.copies.available(), new.cause);
            mark.need = mark.need.or(new.need.filter(|_| mark.change != Some(LineChange::Lost)));
        }
        Some(Self { variable: sides[1].or(sides[0])?, sides, score, marks: Vec::from_iter(marks), remarks: Vec::new() })
    }

    /// Marks a line with what an audit or a run found there.
    pub fn flag(&mut self, line: u32, look: Look) {
        let index = self.marks.binary_search_by_key(&line, |mark| mark.0).unwrap_or_else(|index| {
            self.marks.insert(index, (line, Mark::default()));
            index
        });
        let finding = &mut self.marks[index].1.finding;
        *finding = Some(look).max(*finding);
    }

    /// The functions whose copies of a line lack it, if others have it, with the number of those copies. Most first.
    pub fn lacking_at(&self, line: u32) -> Vec<(&'a str, u64)> {
        let lacks = self.sides[1].map_or(&[][..], |variable| &variable.lacks);
        let lacks = &lacks[lacks.partition_point(|it| it.line < line)..lacks.partition_point(|it| it.line <= line)];
        let holders = lacks.chunk_by(|a, b| a.holder == b.holder);
        let mut holders: Vec<_> = holders.map(|same| (&*same[0].holder, same.len() as u64)).collect();
        holders.sort_by_key(|holder| Reverse(holder.1));
        holders
    }

    pub fn at(&self, line: u32) -> Mark {
        self.marks.binary_search_by_key(&line, |mark| mark.0).map_or(Mark::default(), |index| self.marks[index].1)
    }

    /// Whether it lacks most of its bytes, and yet none of its marks says so.
    pub fn is_missing_unseen(&self) -> bool {
        let is_mostly_missing = self.variable.counts().coverage().percent().is_some_and(|percent| percent < 50.0);
        is_mostly_missing && self.marks.iter().all(|it| it.1.available[1] != Some(false) && !it.1.is_patchy[1])
    }

    /// The lines at which it is missing while needed, then those that it lost, then all at which it is
    /// missing, then those at which some copies lack it. Higher is worse.
    pub fn badness(&self) -> [usize; 4] {
        let missing = || {
            self.marks
                .iter()
                .map(|it| it.1)
                .filter(|it| it.available[1] == Some(false) && !Need::is_before_assignment(it.need))
        };
        let live = missing().filter(|it| it.need == Some(Need::Live)).count();
        let lost = missing().filter(|it| it.change == Some(LineChange::Lost)).count();
        [live, lost, missing().count(), self.marks.iter().filter(|it| it.1.look(1) == Look::Patchy).count()]
    }
}

impl<'a> Listing<'a> {
    pub fn of(function: &'a SourceFunction) -> Self {
        let columns = function.variables.iter().filter_map(|it| Column::new([None, Some(it)], Score::default(), &[]));
        Self { function, has_baseline: false, columns: columns.collect() }
    }

    /// Of a function of the old build, and whatever pairs with it.
    pub fn of_old(pairing: &Pairing<'a>, old: &'a SourceFunction, shown: &'a SourceFunction) -> Self {
        Self::of_changes(pairing, shown, &Vec::from_iter(&pairing.changes_of(old)))
    }

    /// `shown` is the new function if there is one.
    pub fn of_changes(pairing: &Pairing<'a>, shown: &'a SourceFunction, changes: &[&Change<'a>]) -> Self {
        let column = |(change, lines): (&&Change<'a>, Vec<FollowedLine>)| {
            Column::new([change.old.variable, change.new.variable], change.score, &lines)
        };
        let mut columns: Vec<_> = changes.iter().zip(pairing.follow(changes)).filter_map(column).collect();
        columns.sort_by_key(|column| (column.variable.line, !column.variable.is_parameter));
        // Without a place, as under -gline-tables-only, the new function does not say where it starts.
        let old = changes.first().and_then(|change| change.old.function);
        let function = old.filter(|_| shown.line == 0 && shown.variables.is_empty()).unwrap_or(shown);
        Self { function, has_baseline: true, columns }
    }

    /// The lines to show: those with code, and with the source at hand also the few between them.
    pub fn rows<'s>(&self, source: Option<&'s [String]>) -> Vec<(u32, &'s str)> {
        const LONGEST_RUN_WITHOUT_CODE: u32 = 30;
        let marked = self.columns.iter().flat_map(|column| column.marks.iter().map(|mark| mark.0));
        let mut lines: Vec<u32> =
            self.function.lines.iter().map(|mark| mark.line).chain(marked).chain([self.function.line]).collect();
        lines.retain(|&line| line > 0);
        lines.sort_unstable();
        lines.dedup();
        // A file that ends before the function does is not the one that was compiled.
        let Some(source) = source.filter(|source| lines.last().is_some_and(|&last| last as usize <= source.len()))
        else {
            return lines.into_iter().map(|line| (line, "")).collect();
        };
        let ends = lines.iter().skip(1).map(Some).chain([None]);
        let runs = lines.iter().zip(ends).map(|(&line, next)| {
            line..next.copied().filter(|next| next - line <= LONGEST_RUN_WITHOUT_CODE).unwrap_or(line + 1)
        });
        runs.flatten().map(|line| (line, source[line as usize - 1].as_str())).collect()
    }
}
