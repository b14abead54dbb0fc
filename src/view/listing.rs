//! A function's lines against its variables, in one build or two.

use std::collections::BTreeMap;

use crate::diff::FunctionPair;
use crate::model::{Cause, LineMark, Need, Ratio, SourceFunction, SourceVariable};

/// For the old build and the new. A listing of one build has only the new.
pub type Both<T> = [Option<T>; 2];

pub struct Column<'a> {
    pub variable: &'a SourceVariable,
    pub sides: Both<&'a SourceVariable>,
    /// By line.
    pub marks: Vec<(u32, Mark)>,
}

/// One variable at one line.
#[derive(Clone, Copy, Default)]
pub struct Mark {
    /// None where it is not in scope or there is no code.
    pub available: Both<bool>,
    pub need: Option<Need>,
    /// Why the new build's location is not usable.
    pub cause: Option<Cause>,
}

pub struct Listing<'a> {
    /// The function whose line numbers are used.
    pub function: &'a SourceFunction,
    pub has_baseline: bool,
    /// In source order.
    pub columns: Vec<Column<'a>>,
}

/// A line with statements is judged at those, as in the line metric.
fn is_available(mark: &LineMark) -> bool {
    mark.has(if mark.has(LineMark::STATEMENT) { LineMark::AVAILABLE } else { LineMark::AVAILABLE_AT_ANY_ROW })
}

/// The share of its lines, as a listing shows them, at which a variable is available.
pub fn lines_available(variable: &SourceVariable) -> Ratio {
    Ratio::new(variable.lines.iter().filter(|mark| is_available(mark)).count() as u64, variable.lines.len() as u64)
}

impl<'a> Column<'a> {
    /// `kept` gives an old line's new number, and whether the function still has code there.
    fn new(sides: Both<&'a SourceVariable>, kept: impl Fn(u32) -> Option<(u32, bool)>) -> Option<Self> {
        let lines = |side: usize| sides[side].iter().flat_map(|variable| &variable.lines).collect::<Vec<_>>();
        let mut marks: BTreeMap<u32, Mark> = BTreeMap::new();
        for old in lines(0) {
            let mark = |has_code: bool| Mark {
                available: [Some(is_available(old)), has_code.then_some(false)],
                need: old.need,
                cause: None,
            };
            marks.extend(kept(old.line).map(|(line, has_code)| (line, mark(has_code))));
        }
        for new in lines(1) {
            let mark = marks.entry(new.line).or_default();
            (mark.available[1], mark.need, mark.cause) = (Some(is_available(new)), mark.need.or(new.need), new.cause);
        }
        Some(Self { variable: sides[1].or(sides[0])?, sides, marks: marks.into_iter().collect() })
    }

    pub fn at(&self, line: u32) -> Mark {
        self.marks.binary_search_by_key(&line, |mark| mark.0).map_or(Mark::default(), |index| self.marks[index].1)
    }

    /// The lines at which it is missing while needed, then those at which it used not to be missing, then all
    /// at which it is. Higher is worse.
    pub fn badness(&self) -> [usize; 3] {
        let missing = || {
            self.marks
                .iter()
                .map(|it| it.1)
                .filter(|it| it.available[1] == Some(false) && it.need != Some(Need::Unassigned))
        };
        let live = missing().filter(|it| it.need == Some(Need::Live)).count();
        [live, missing().filter(|it| it.available[0] == Some(true)).count(), missing().count()]
    }
}

impl<'a> Listing<'a> {
    pub fn of(function: &'a SourceFunction) -> Self {
        let columns = function.variables.iter().filter_map(|it| Column::new([None, Some(it)], |_| None));
        Self { function, has_baseline: false, columns: columns.collect() }
    }

    /// Of a function that the new build lacks.
    pub fn of_old(function: &'a SourceFunction) -> Self {
        let columns =
            function.variables.iter().filter_map(|it| Column::new([Some(it), None], |line| Some((line, false))));
        Self { function, has_baseline: true, columns: columns.collect() }
    }

    pub fn of_pair(pair: &FunctionPair<'a>) -> Self {
        let (old, new, variables) = (pair.old, pair.new, &pair.variables);
        // Without a place, as under -gline-tables-only, the new function has no lines to show.
        if new.line == 0 && new.variables.is_empty() {
            return Self::of_old(old);
        }
        let paired = variables.pairs.iter().map(|it| [Some(&old.variables[it.old]), Some(&new.variables[it.new])]);
        let lost = variables.old.iter().map(|&index| [Some(&old.variables[index]), None]);
        let added = variables.new.iter().map(|&index| [None, Some(&new.variables[index])]);
        let kept = |line| pair.lines.get(line).map(|line| (line, LineMark::find(&new.lines, line).is_some()));
        let mut columns: Vec<_> =
            paired.chain(lost).chain(added).filter_map(|sides| Column::new(sides, kept)).collect();
        columns.sort_by_key(|column| (column.variable.line, !column.variable.is_parameter));
        Self { function: new, has_baseline: true, columns }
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
