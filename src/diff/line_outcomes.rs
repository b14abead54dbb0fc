//! What became of the lines of one variable. Scores and listings both take it from here, so they agree.

use super::line_map::LineMap;
use crate::model::{LineBlock, LineSet, Need};

/// One variable's lines in two builds.
pub struct LineComparison<'c> {
    pub old: &'c LineSet,
    /// Empty if the new build lacks the variable.
    pub new: &'c LineSet,
    /// The lines of the function that has the variable's code in the new build.
    pub code: &'c LineSet,
    pub map: &'c LineMap<'c>,
    /// False if its locations are the same as before. Its lines then differ only in which rows are statements,
    /// which is a change to stepping, so no line counts as lost or gained.
    pub counts_changes: bool,
}

/// What became of the old lines in one block. Each field is a mask, with no bit that `lines` lacks.
#[derive(Clone, Copy, Default)]
pub struct Outcome {
    pub lines: u32,
    pub was_available: u32,
    /// The lines that still have code.
    pub kept: u32,
    /// The kept lines at which the variable is available now.
    pub is_available: u32,
    pub lost: u32,
    pub gained: u32,
}

impl Outcome {
    /// `counted` are the lines at which a change is the variable's loss or gain.
    #[inline]
    fn new(lines: u32, was_available: u32, kept: u32, is_available: u32, counted: u32) -> Self {
        let lost = counted & kept & was_available & !is_available;
        let gained = counted & kept & !was_available & is_available;
        Self { lines, was_available, kept, is_available: kept & is_available, lost, gained }.only(lines)
    }

    #[inline]
    pub fn only(self, mask: u32) -> Self {
        Self {
            lines: self.lines & mask,
            was_available: self.was_available & mask,
            kept: self.kept & mask,
            is_available: self.is_available & mask,
            lost: self.lost & mask,
            gained: self.gained & mask,
        }
    }
}

/// The lines of a block that have each kind of need.
#[derive(Clone, Copy, Default)]
pub struct NeedMasks {
    pub unassigned: u32,
    /// Any other need: the variable has a value there, or may have.
    pub assigned: u32,
    pub live: u32,
    /// The code does not say whether the value is needed.
    pub undecided: u32,
    before_assignment: u32,
}

impl NeedMasks {
    fn insert(&mut self, line: u32, need: Need) {
        let bit_if = |is_so: bool| if is_so { LineBlock::bit_of(line) } else { 0 };
        self.unassigned |= bit_if(need == Need::Unassigned);
        self.assigned |= bit_if(need != Need::Unassigned);
        self.live |= bit_if(need == Need::Live);
        self.undecided |= bit_if(need == Need::Assigned);
        self.before_assignment |= bit_if(Need::is_before_assignment(Some(need)));
    }
}

pub struct BlockOutcome {
    /// The old variable's block, and what the new variable has at the same positions.
    pub was: LineBlock,
    pub is: LineBlock,
    /// Judged at statement rows, for the lines that were statements.
    pub statements: Outcome,
    /// Judged at rows of any kind, for all lines.
    pub any_rows: Outcome,
    /// None if the old variable has no needs.
    pub needs: Option<NeedMasks>,
}

impl LineComparison<'_> {
    /// One for each block of the old variable.
    #[inline]
    pub fn outcomes(&self) -> impl Iterator<Item = BlockOutcome> {
        // The marks come in the order of the blocks, so each block takes as many as it has lines.
        let mut marks = self.old.has_needs().then(|| self.old.iter());
        self.old.blocks().iter().map(move |was| {
            let needs = marks.as_mut().map(|marks| {
                let mut needs = NeedMasks::default();
                for mark in marks.take(was.present.count_ones() as usize) {
                    if let Some(need) = mark.need {
                        needs.insert(mark.line, need);
                    }
                }
                needs
            });
            self.outcome(was, needs)
        })
    }

    #[inline]
    fn outcome(&self, was: &LineBlock, needs: Option<NeedMasks>) -> BlockOutcome {
        let lines = self.map.surviving(was);
        let code = self.map.look_up(was, self.code);
        let is = self.map.look_up(was, self.new);
        // A line before the first assignment has nothing to show, so it is never lost or gained.
        let counted = if self.counts_changes { !needs.unwrap_or_default().before_assignment } else { 0 };
        BlockOutcome {
            was: *was,
            is,
            statements: Outcome::new(lines & was.statement, was.available, code.statement, is.available, counted),
            any_rows: Outcome::new(lines, was.available_at_any_row, code.present, is.available_at_any_row, counted),
            needs,
        }
    }
}
