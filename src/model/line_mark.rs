//! All that is known about one source line of a function or variable.

use super::{Cause, Copies, Need};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct LineMark {
    pub line: u32,
    /// The constants below. Snapshots store these bits as they are.
    pub flags: u8,
    /// Whether the program needs the variable here. Only an unoptimised copy of the function can say.
    pub need: Option<Need>,
    /// Set if the variable has a location at the line's statements, and the audit finds none of them usable.
    /// No snapshot keeps it.
    pub cause: Option<Cause>,
    /// The copies of the function in which this line is a statement in the variable's scope. If it is a statement
    /// in none, the copies that have any row for it.
    pub copies: Copies,
}

impl LineMark {
    /// The line has a statement row.
    pub const STATEMENT: u8 = 1;
    /// The variable is covered at one of the line's statement rows.
    pub const AVAILABLE: u8 = 2;
    /// The variable is covered at one of the line's rows of any kind.
    pub const AVAILABLE_AT_ANY_ROW: u8 = 4;

    #[inline]
    pub fn new(line: u32, flags: u8) -> Self {
        Self { line, flags, ..Self::default() }
    }

    /// Adds what another row or copy says about the same line.
    #[inline]
    pub fn absorb(&mut self, other: Self) {
        // None is the least `Option`, so one usable location clears the cause.
        self.cause = match (self.has(Self::AVAILABLE), other.has(Self::AVAILABLE)) {
            (true, true) => self.cause.min(other.cause),
            (true, false) => self.cause,
            (false, _) => other.cause,
        };
        self.copies = match (self.has(Self::STATEMENT), other.has(Self::STATEMENT)) {
            (true, false) => self.copies,
            (false, true) => other.copies,
            _ => self.copies.plus(other.copies),
        };
        self.flags |= other.flags;
        self.need = self.need.max(other.need);
    }

    #[inline]
    pub fn has(self, flag: u8) -> bool {
        self.flags & flag != 0
    }

    /// A line that has statements is judged at those. Any other line is judged at all its rows.
    #[inline]
    pub fn is_available(self) -> bool {
        if self.has(Self::STATEMENT) { self.has(Self::AVAILABLE) } else { self.has(Self::AVAILABLE_AT_ANY_ROW) }
    }

    /// Whether some copies of the line have the variable, and others lack it.
    pub fn is_only_in_some_copies(self) -> bool {
        self.is_available() && self.copies.lacking > 0
    }

    /// Sorts the marks, and merges those of each line into one.
    pub fn unite(marks: &mut Vec<Self>) {
        marks.sort_by_key(|mark| mark.line);
        marks.dedup_by(|next, kept| {
            let is_same_line = next.line == kept.line;
            if is_same_line {
                kept.absorb(*next);
            }
            is_same_line
        });
    }

    /// The mark of this line, among marks that are sorted.
    pub fn find(marks: &[Self], line: u32) -> Option<Self> {
        let index = marks.binary_search_by_key(&line, |mark| mark.line).ok()?;
        Some(marks[index])
    }
}
