//! Following a function's lines through an edit, with no source at hand.
//!
//! Declarations that pair are landmarks. Between two that moved equally far nothing was edited.

use crate::model::{LineMark, SourceFunction};

/// A line of the old build, and how far it moved.
pub type Landmark = (u32, i64);

/// For each of the old function's lines, its number in the new build. None if an edit removed it.
pub struct LineMap<'a> {
    old: &'a [LineMark],
    new: Vec<Option<u32>>,
}

/// Line 0 is no line.
pub fn landmark(old: u32, new: u32) -> Option<Landmark> {
    (old > 0 && new > 0).then(|| (old, i64::from(new) - i64::from(old)))
}

/// The two functions' last lines with code, which the optimiser has a say in.
pub fn last_line(old: &SourceFunction, new: &SourceFunction) -> Option<Landmark> {
    landmark(old.lines.last()?.line, new.lines.last()?.line)
}

fn moved(line: u32, by: i64) -> Option<u32> {
    u32::try_from(i64::from(line) + by).ok()
}

impl<'a> LineMap<'a> {
    pub fn identity(old: &'a SourceFunction) -> Self {
        Self::shifted(old, 0)
    }

    pub fn shifted(old: &'a SourceFunction, by: i64) -> Self {
        Self { old: &old.lines, new: old.lines.iter().map(|mark| moved(mark.line, by)).collect() }
    }

    /// `inside` holds the function's variables, and `after` the next function in the file.
    pub fn new(
        old: &'a SourceFunction,
        new: &SourceFunction,
        mut inside: Vec<Landmark>,
        after: Option<Landmark>,
    ) -> Self {
        let start = (old.line, i64::from(new.line) - i64::from(old.line));
        let is_unedited = after.map_or_else(|| inside.iter().all(|it| it.1 == start.1), |after| after.1 == start.1);
        let is_same_code = old.code() == new.code();
        let lines = if old.lines.len() == new.lines.len() && (is_same_code || !is_unedited) {
            new.lines.iter().map(|mark| Some(mark.line)).collect()
        } else if is_unedited || new.line == 0 {
            old.lines.iter().map(|mark| moved(mark.line, if new.line == 0 { 0 } else { start.1 })).collect()
        } else {
            inside.push(start);
            inside.extend(after);
            inside.sort_unstable();
            inside.dedup_by_key(|landmark| landmark.0);
            between_landmarks(&old.lines, &new.lines, &inside)
        };
        Self { old: &old.lines, new: lines }
    }

    /// The old line that became `line`.
    pub fn source_of(&self, line: u32) -> Option<u32> {
        self.new.iter().position(|&new| new == Some(line)).map(|index| self.old[index].line)
    }

    pub fn get(&self, line: u32) -> Option<u32> {
        self.get_from(&mut 0, line)
    }

    /// As `get`, for lines that are asked for mostly in order.
    pub fn get_from(&self, next: &mut usize, line: u32) -> Option<u32> {
        self.new[LineMark::find_from(self.old, next, line)?]
    }
}

fn between_landmarks(old: &[LineMark], new: &[LineMark], landmarks: &[Landmark]) -> Vec<Option<u32>> {
    let stretch_of = |mark: &LineMark| landmarks.partition_point(|landmark| landmark.0 <= mark.line).max(1) - 1;
    let mut lines = Vec::with_capacity(old.len());
    for marks in old.chunk_by(|a, b| stretch_of(a) == stretch_of(b)) {
        let stretch = stretch_of(&marks[0]);
        let (before, after) = (landmarks[stretch].1, landmarks.get(stretch + 1).unwrap_or(&landmarks[stretch]).1);
        if before == after {
            lines.extend(marks.iter().map(|mark| moved(mark.line, before)));
            continue;
        }
        // The edit is put where the most lines land on lines with code.
        let landing = |mark: &LineMark, by| moved(mark.line, by).filter(|&line| LineMark::find(new, line).is_some());
        let (mut lead, mut best) = (0, (0, 0));
        for (index, mark) in marks.iter().enumerate() {
            lead += i64::from(landing(mark, before).is_some()) - i64::from(landing(mark, after).is_some());
            best = best.max((lead, index + 1));
        }
        let mut last = None;
        for (index, mark) in marks.iter().enumerate() {
            let line = landing(mark, if index < best.1 { before } else { after }).filter(|&line| Some(line) > last);
            last = last.max(line);
            lines.push(line);
        }
    }
    lines
}

#[cfg(test)]
mod tests {
    use super::*;

    fn function(line: u32, lines: &[u32]) -> SourceFunction {
        SourceFunction {
            line,
            lines: lines.iter().map(|&line| LineMark::new(line, 1)).collect(),
            ..SourceFunction::default()
        }
    }

    #[test]
    fn a_line_that_the_optimiser_dropped_keeps_its_number() {
        let (old, new) = (function(10, &[11, 12, 14]), function(13, &[14, 17]));
        assert_eq!(LineMap::new(&old, &new, Vec::new(), Some((20, 3))).new, [Some(14), Some(15), Some(17)]);
    }

    #[test]
    fn lines_after_an_inserted_statement_move_and_those_before_stay() {
        let (old, new) = (function(10, &[11, 13, 16, 19]), function(10, &[11, 13, 14, 17, 20]));
        assert_eq!(LineMap::new(&old, &new, Vec::new(), Some((30, 1))).new, [Some(11), Some(13), Some(17), Some(20)]);
    }

    #[test]
    fn a_deleted_statement_maps_to_nothing() {
        let (old, new) = (function(10, &[11, 13, 16, 19]), function(10, &[11, 15, 18]));
        assert_eq!(LineMap::new(&old, &new, Vec::new(), Some((30, -1))).new, [Some(11), None, Some(15), Some(18)]);
    }
}
