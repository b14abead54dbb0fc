//! Which frame of a function each row of the line table belongs to.
//!
//! An address is not enough: GCC writes a caller's row and its inlined callee's at the same one. So among the
//! frames at its address, a row goes to the one whose function is declared closest above the row's line, in the
//! same file.
//!
//! GCC also keeps the rows of inlined statements that have no code left, at addresses outside the inlined frame. Such
//! a row belongs to no frame. It must not go to a function that merely stands earlier in the file, so under GCC a
//! function's lines end where those of the next one begin. DWARF does not record where a function ends.

use std::ops::{Range, RangeInclusive};
use std::sync::Arc;

use rustc_hash::FxHashMap;

use crate::dwarf::{Body, Row, Unit, UnitId};
use crate::model::Span;

/// A file and a line in one number. Positions sort by file, and then by line.
type SourcePosition = u64;

fn position(file: u32, line: u32) -> SourcePosition {
    u64::from(file) << 32 | u64::from(line)
}

/// A frame's claim to a row. The high half is the line at which its function is declared, and the low half is the
/// frame's index plus one. So the greatest claim is that of the function declared last. 0 means no claim.
type RowClaim = u64;

fn claim(declared_at: u32, frame: usize) -> RowClaim {
    u64::from(declared_at) << 32 | (frame as u64 + 1)
}

/// The index of the claiming frame plus one, or 0 for no claim.
fn claimant(claim: RowClaim) -> usize {
    claim as u32 as usize
}

/// Where a source function is declared.
#[derive(Clone, Copy)]
struct FunctionStart {
    file: u32,
    line: u32,
    is_artificial: bool,
}

/// Refilled for each function that one `Body` reads.
#[derive(Default)]
pub struct FrameRows {
    /// Sorted by frame, and then by address. It never shrinks, so rows of earlier functions may lie at its end.
    rows: Vec<Row>,
    /// Where each frame's rows start, and where the last one's end.
    starts: Vec<usize>,
    /// This and the next two have one element for each row of the function, in order of address. `claims` holds the
    /// greatest claim to the row so far.
    addresses: Vec<u64>,
    positions: Vec<SourcePosition>,
    claims: Vec<RowClaim>,
    files: FileIds,
    /// Indexed like the body's origins.
    start_of_origin: Vec<Option<FunctionStart>>,
    start_of_frame: Vec<FunctionStart>,
    /// The positions at which the frames' functions start, in order. Empty unless GCC compiled them.
    boundaries: Vec<SourcePosition>,
}

/// A number for each path, since a line table can list one path twice and a function can be declared in another unit.
#[derive(Default)]
struct FileIds {
    by_path: FxHashMap<Arc<str>, u32>,
    /// The id of each file number of `unit`, or 0 if it has not been looked up.
    by_number: Vec<u32>,
    unit: Option<UnitId>,
}

impl FileIds {
    fn of_path(&mut self, path: &Arc<str>) -> u32 {
        if let Some(&id) = self.by_path.get(path) {
            return id;
        }
        let id = self.by_path.len() as u32 + 1;
        self.by_path.insert(path.clone(), id);
        id
    }

    /// 0 if the unit has no such file.
    #[inline]
    fn of_number(&mut self, unit: &Unit<'_>, number: u32) -> u32 {
        match self.by_number.get(number as usize) {
            Some(&id) if id != 0 => id,
            _ => self.look_up(unit, number as usize),
        }
    }

    fn look_up(&mut self, unit: &Unit<'_>, number: usize) -> u32 {
        let Some(path) = unit.file_path(number as u64) else { return 0 };
        self.by_number.resize(self.by_number.len().max(number + 1), 0);
        self.by_number[number] = self.of_path(path);
        self.by_number[number]
    }
}

/// The index range of the rows in `span`, of rows sorted by address.
#[inline]
pub fn rows_in<T>(rows: &[T], address: impl Fn(&T) -> u64, span: Span) -> Range<usize> {
    let first = rows.partition_point(|row| address(row) < span.start);
    first..first + rows[first..].partition_point(|row| address(row) < span.end)
}

impl FrameRows {
    /// `declared` gives the file and line of a frame's function. Returns the number of rows visited.
    pub fn read<'a>(
        &mut self,
        body: &Body<'_>,
        unit: &Unit<'_>,
        table: &[Row],
        declared: impl Fn(usize) -> (&'a Arc<str>, u32),
    ) -> usize {
        if self.files.unit != Some(unit.id) {
            self.files.unit = Some(unit.id);
            self.files.by_number.clear();
        }
        let parts = body.spans(0).iter().map(|&span| &table[rows_in(table, |row| row.address, span)]);
        let parts: smallvec::SmallVec<[&[Row]; 2]> = parts.collect();
        self.addresses.clear();
        self.positions.clear();
        for rows in &parts {
            self.addresses.extend(rows.iter().map(|row| row.address));
            self.positions.extend(rows.iter().map(|row| position(self.files.of_number(unit, row.file), row.line)));
        }
        self.claims.clear();
        self.claims.resize(self.positions.len(), 0);

        self.find_starts(body, unit, declared);
        let mut visited = 0;
        for (index, frame) in body.frames.iter().enumerate() {
            let claimable = self.claimable_by(body, index);
            let own_claim = claim(self.start_of_frame[index].line, index);
            for &span in body.spans(frame.scope) {
                let first = self.addresses.partition_point(|&address| address < span.start);
                let rows = self.addresses[first..].iter().zip(&self.positions[first..]).zip(&mut self.claims[first..]);
                for ((_, position), best) in rows.take_while(|&((&address, _), _)| address < span.end) {
                    // Which rows a frame can claim is unpredictable, so this is written to need no branch.
                    *best = (*best).max(own_claim * u64::from(claimable.contains(position)));
                    visited += 1;
                }
            }
        }
        self.sort_by_frame(&parts, body.frames.len());
        visited
    }

    fn find_starts<'a>(&mut self, body: &Body<'_>, unit: &Unit<'_>, declared: impl Fn(usize) -> (&'a Arc<str>, u32)) {
        self.start_of_frame.clear();
        for (index, frame) in body.frames.iter().enumerate() {
            if self.start_of_origin.len() <= frame.origin {
                self.start_of_origin.resize(frame.origin + 1, None);
            }
            let start = *self.start_of_origin[frame.origin].get_or_insert_with(|| {
                let (path, line) = declared(index);
                FunctionStart { file: self.files.of_path(path), line, is_artificial: body.is_artificial(index) }
            });
            self.start_of_frame.push(start);
        }
        self.boundaries.clear();
        if unit.is_from_gcc() {
            // What the compiler writes, such as a lambda's body, may be declared in the middle of another function.
            let written_by_user = self.start_of_frame.iter().filter(|start| !start.is_artificial);
            self.boundaries.extend(written_by_user.map(|start| position(start.file, start.line)));
            self.boundaries.sort_unstable();
            self.boundaries.dedup();
        }
    }

    /// The positions that can be lines of a frame's function.
    fn claimable_by(&self, body: &Body<'_>, frame: usize) -> RangeInclusive<SourcePosition> {
        let FunctionStart { file, line, .. } = self.start_of_frame[frame];
        let (first, end_of_file) = (position(file, line.max(1)), position(file, u32::MAX));
        if line == 0 || body.origins.may_enclose_functions(body.frames[frame].origin) {
            return first..=end_of_file;
        }
        match self.boundaries.get(self.boundaries.partition_point(|&boundary| boundary <= first)) {
            Some(&next_function) => first..=end_of_file.min(next_function - 1),
            None => first..=end_of_file,
        }
    }

    /// A counting sort of the function's rows by their claimants. Those without one come first, and are never read.
    fn sort_by_frame(&mut self, parts: &[&[Row]], frames: usize) {
        // `next[claimant]` is where that claimant's next row goes. At the end that is where the next frame starts.
        let next = &mut self.starts;
        next.clear();
        next.resize(frames + 1, 0);
        for &claim in &self.claims {
            next[claimant(claim)] += 1;
        }
        let mut start = 0;
        for slot in next.iter_mut() {
            let count = *slot;
            *slot = start;
            start += count;
        }
        if self.rows.len() < self.claims.len() {
            self.rows.resize(self.claims.len(), Row::default());
        }
        let mut claims = self.claims.iter();
        for rows in parts {
            for (row, &claim) in rows.iter().zip(&mut claims) {
                let slot = &mut next[claimant(claim)];
                self.rows[*slot] = *row;
                *slot += 1;
            }
        }
    }

    /// How many rows `within` would give.
    pub fn count_within(&self, frame: usize, scope: &[Span]) -> usize {
        let own = self.of_frame(frame);
        scope.iter().map(|&span| rows_in(own, |row| row.address, span).len()).sum()
    }

    /// A frame's rows, by address.
    #[inline]
    pub fn of_frame(&self, frame: usize) -> &[Row] {
        &self.rows[self.starts[frame]..self.starts[frame + 1]]
    }

    /// The number of rows in the function.
    pub fn count(&self) -> usize {
        self.claims.len()
    }

    /// Leaves every frame without rows.
    pub fn clear(&mut self) {
        self.starts.fill(0);
    }

    /// The frame that a row belongs to.
    pub fn owner(&self, row: Row) -> Option<usize> {
        let is_same = |other: &Row| (other.address, other.file, other.line) == (row.address, row.file, row.line);
        (0..self.starts.len().saturating_sub(1)).find(|&frame| self.of_frame(frame).iter().any(is_same))
    }

    /// The frame's rows that fall in `scope`, by address.
    pub fn within<'a>(&'a self, frame: usize, scope: &'a [Span]) -> impl Iterator<Item = Row> + 'a {
        let own = self.of_frame(frame);
        scope.iter().flat_map(move |&span| own[rows_in(own, |row| row.address, span)].iter().copied())
    }
}
