//! What became of each line of a variable, by the rule that scores it, so that a listing agrees with the tables.

use std::ptr;

use super::lines::LineMap;
use super::matching::Pair;
use super::score::{Fate, LineChange};
use super::{Change, Pairing};
use crate::model::{LineMark, SourceFunction};

/// A line of the old build's variable.
pub struct FollowedLine {
    pub was: LineMark,
    /// Its number in the new build.
    pub line: u32,
    pub has_code: bool,
    pub change: Option<LineChange>,
}

impl<'a> Pairing<'a> {
    fn pair_of(&self, old: &SourceFunction) -> Option<Pair> {
        let pairs = &self.functions.pairs;
        let address = |pair: &Pair| ptr::from_ref(&self.old.functions[pair.old]);
        pairs.binary_search_by_key(&ptr::from_ref(old), address).ok().map(|index| pairs[index])
    }

    /// The changes of one function of the old build, without regard to moves between functions.
    pub fn changes_of(&self, old: &'a SourceFunction) -> Vec<Change<'a>> {
        let mut changes = self.pair_of(old).map_or_else(|| self.changes_in_old(old), |pair| self.changes_in(pair));
        changes.iter_mut().for_each(Change::exempt_if_meaningless);
        changes
    }

    /// The lines of each change. It is quickest when those of one function are adjacent.
    pub fn follow(&self, changes: &[&Change<'a>]) -> Vec<Vec<FollowedLine>> {
        let functions = |it: &Change<'a>| [it.old.function, it.new.function].map(|it| it.map(ptr::from_ref));
        let mut followed = Vec::new();
        for same in changes.chunk_by(|a, b| functions(a) == functions(b)) {
            let (Some(old), new) = (same[0].old.function, same[0].new.function) else {
                followed.extend(same.iter().map(|_| Vec::new()));
                continue;
            };
            let partner = self.pair_of(old).map(|pair| &self.new.functions[pair.new]);
            let has_moved = new.map(ptr::from_ref) != partner.map(ptr::from_ref);
            match new.filter(|new| new.line > 0 || !new.lines.is_empty()) {
                Some(new) if has_moved => followed.extend(same.iter().map(|change| {
                    let [was, is] = [change.old, change.new].map(|it| it.variable.map_or(0, |it| i64::from(it.line)));
                    lines_of(change, new, &LineMap::shifted(old, is - was))
                })),
                Some(new) => {
                    let map = self.open(old, new).lines;
                    followed.extend(same.iter().map(|change| lines_of(change, new, &map)));
                }
                None => {
                    let map = LineMap::identity(old);
                    followed.extend(same.iter().map(|change| lines_of(change, old, &map)));
                }
            }
        }
        followed
    }
}

/// `code` is the function that has the variable's code now.
fn lines_of(change: &Change<'_>, code: &SourceFunction, map: &LineMap<'_>) -> Vec<FollowedLine> {
    let Some(old) = change.old.variable else { return Vec::new() };
    let is_gone = change.new.function.is_none() && change.score.lost == 0;
    // The score has none for a variable that was removed, is exempt, or has the same locations as before.
    let counts_lines = change.score.statements.lost + change.score.statements.gained > 0;
    let follow = |&was: &LineMark| {
        let line = map.get(was.line)?;
        let kept = LineMark::find(&code.lines, line).filter(|_| !is_gone);
        let now = change.new.variable.and_then(|new| LineMark::find(&new.lines, line));
        let change = Fate::at_statement(was, kept, now, counts_lines).and_then(Fate::change);
        Some(FollowedLine { was, line, has_code: kept.is_some(), change })
    };
    old.lines.iter().filter_map(follow).collect()
}
