//! What became of each line of a variable, for a listing.

use super::line_map::LineMap;
use super::line_outcomes::LineComparison;
use super::{Change, Pairing};
use crate::model::{LineBlock, LineMark, LineSet, SourceFunction};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LineChange {
    Lost,
    Gained,
}

/// A line of the old build's variable.
pub struct FollowedLine {
    pub was: LineMark,
    /// Its number in the new build.
    pub line: u32,
    pub has_code: bool,
    /// Set at exactly the lines that the variable's score counts.
    pub change: Option<LineChange>,
}

impl<'a> Pairing<'a> {
    /// The changes of one function of the old build, without regard to moves between functions.
    pub fn changes_of(&self, old: &'a SourceFunction) -> Vec<Change<'a>> {
        let mut changes = Vec::new();
        match self.pair_of(old.id) {
            Some(pair) => self.each_change_in_pair(pair, |change| changes.push(change)),
            None => changes.extend(self.changes_in_old(old)),
        }
        changes
    }

    /// The lines of each change. It is quickest when the changes of one function are adjacent.
    pub fn follow(&self, changes: &[&Change<'a>]) -> Vec<Vec<FollowedLine>> {
        let functions = |change: &Change<'a>| [change.old.function_id(), change.new.function_id()];
        let mut followed = Vec::new();
        for siblings in changes.chunk_by(|a, b| functions(a) == functions(b)) {
            let Some(old) = siblings[0].old.function else {
                followed.extend(siblings.iter().map(|_| Vec::new()));
                continue;
            };
            let partner = self.pair_of(old.id).map(|pair| self.new.functions[pair.new].id);
            match siblings[0].new.function.filter(|new| has_place(new)) {
                Some(new) if Some(new.id) == partner => {
                    let map = self.open(old, new).lines;
                    followed.extend(siblings.iter().map(|change| lines_of(change, new, &map)));
                }
                // The variables moved to another function.
                Some(new) => {
                    for change in siblings {
                        let [was, is] = [change.old, change.new].map(|side| side.variable.map_or(0, |it| it.line));
                        followed.push(lines_of(change, new, &LineMap::shifted(old, i64::from(is) - i64::from(was))));
                    }
                }
                None => {
                    let map = LineMap::identity(old);
                    followed.extend(siblings.iter().map(|change| lines_of(change, old, &map)));
                }
            }
        }
        followed
    }
}

/// False for a function that has code and no lines to look in, as under `-gline-tables-only`.
pub(super) fn has_place(function: &SourceFunction) -> bool {
    function.line > 0 || !function.lines.is_empty()
}

/// `code` is the function that has the variable's code now.
fn lines_of(change: &Change<'_>, code: &SourceFunction, map: &LineMap<'_>) -> Vec<FollowedLine> {
    let Some(old) = change.old.variable else { return Vec::new() };
    let no_lines = LineSet::default();
    let went_with_its_code = change.new.function.is_none() && change.score.lost == 0;
    let comparison = LineComparison {
        old: &old.lines,
        new: change.new.variable.map_or(&no_lines, |new| &new.lines),
        code: if went_with_its_code { &no_lines } else { &code.lines },
        map,
        // The score counts none for a variable that was removed, is exempt, or has the same locations as before.
        counts_changes: change.score.statements.lost + change.score.statements.gained > 0,
    };
    let mut marks = old.lines.iter();
    let mut followed = Vec::new();
    for block in comparison.outcomes() {
        for was in marks.by_ref().take(block.was.present.count_ones() as usize) {
            let Some(line) = map.get(was.line) else { continue };
            let is_in = |mask: u32| mask & LineBlock::bit_of(was.line) != 0;
            let change = if is_in(block.statements.lost) {
                Some(LineChange::Lost)
            } else if is_in(block.statements.gained) {
                Some(LineChange::Gained)
            } else {
                None
            };
            followed.push(FollowedLine { was, line, has_code: is_in(block.any_rows.kept), change });
        }
    }
    followed
}
