//! Finds which *watched* instructions a variable's debug records *reach*. The watched instructions are those of the
//! source lines that lack the variable. One is reached if a record that gives the variable a value is in force there.
//!
//! A record is in force until the next one for any of its bits in the same inlined instance. It is in force at the top
//! of a block only if it is at the end of every predecessor. This does not ask whether the record's register still
//! holds the value. A later pass of LLVM's finds that out, and fewer instructions are reached from that pass on.

use std::collections::BTreeSet;

use crate::ir::Fragment;
use crate::model::Ratio;

/// In both variants, `instance` tells one inlined copy of the function from another.
pub enum RecordEvent {
    /// A debug record of the variable.
    Record { instance: String, piece: Fragment, is_live: bool },
    /// An instruction of a line that is watched.
    Watched { instance: String },
}

#[derive(Default)]
pub struct Block {
    pub successors: Vec<usize>,
    pub events: Vec<RecordEvent>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum RecordExtent {
    /// A record stays in force in the blocks that follow its own.
    AcrossBlocks,
    /// Once LLVM has worked out the locations, it repeats them at the top of each block where they hold.
    WithinBlock,
}

/// For each watched instruction in order, whether a live record is in force there. The entry block comes first.
pub fn reached(blocks: &[Block], extent: RecordExtent) -> Vec<bool> {
    let events = || blocks.iter().flat_map(|block| &block.events);
    let pieces: BTreeSet<_> = events()
        .filter_map(|event| match event {
            RecordEvent::Record { instance, piece, is_live: true } => Some((instance, piece.offset, piece.bits)),
            _ => None,
        })
        .collect();
    let mut is_reached = vec![false; events().filter(|event| matches!(event, RecordEvent::Watched { .. })).count()];
    for (own_instance, offset, bits) in pieces {
        let own = Fragment { offset, bits };
        // Whether the piece is live after this event, if the event affects it.
        let liveness_after = |event: &RecordEvent| match event {
            RecordEvent::Record { instance, piece, is_live } if instance == own_instance && piece.overlaps(own) => {
                Some(*is_live && *piece == own)
            }
            _ => None,
        };
        let live_at_end: Vec<_> =
            blocks.iter().map(|block| block.events.iter().rev().find_map(liveness_after)).collect();
        let starts_live = live_at_start(blocks, &live_at_end, extent);
        let mut answers = is_reached.iter_mut();
        for (block, mut is_live) in blocks.iter().zip(starts_live) {
            for event in &block.events {
                is_live = liveness_after(event).unwrap_or(is_live);
                if let RecordEvent::Watched { instance } = event {
                    let answer = answers.next().expect("there is an answer for each watched instruction");
                    *answer |= is_live && instance == own_instance;
                }
            }
        }
    }
    is_reached
}

/// For each block, whether a piece is live at its start. `live_at_end` is None for a block that leaves it as it was.
///
/// This assumes that the piece is live everywhere. It then spreads its absence from the entry, and from each block that
/// ends it.
fn live_at_start(blocks: &[Block], live_at_end: &[Option<bool>], extent: RecordExtent) -> Vec<bool> {
    let mut starts_live = vec![extent == RecordExtent::AcrossBlocks; blocks.len()];
    let mut pending: Vec<usize> = vec![0];
    for (block, &is_live_at_end) in blocks.iter().zip(live_at_end) {
        if is_live_at_end == Some(false) {
            pending.extend(&block.successors);
        }
    }
    while let Some(block) = pending.pop() {
        let was_assumed_live = std::mem::replace(&mut starts_live[block], false);
        if was_assumed_live && live_at_end[block].is_none() {
            pending.extend(&blocks[block].successors);
        }
    }
    starts_live
}

pub fn share(reached: &[bool]) -> Ratio {
    Ratio::new(reached.iter().filter(|&&it| it).count() as u64, reached.len() as u64)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `L` is a live record, `D` a dead one, `P` a live piece, `w` a watched instruction, and `x` another's.
    fn blocks(shape: &[(&str, &[usize])]) -> Vec<Block> {
        let event = |letter| match letter {
            'w' => RecordEvent::Watched { instance: String::new() },
            'x' => RecordEvent::Watched { instance: "other".into() },
            'P' => {
                RecordEvent::Record { instance: String::new(), piece: Fragment { offset: 8, bits: 8 }, is_live: true }
            }
            _ => RecordEvent::Record { instance: String::new(), piece: Fragment::WHOLE, is_live: letter == 'L' },
        };
        shape.iter().map(|it| Block { successors: it.1.into(), events: it.0.chars().map(event).collect() }).collect()
    }

    #[test]
    fn a_record_reaches_round_a_loop_but_not_past_a_join_with_a_dead_one() {
        let blocks = blocks(&[("wLwx", &[1]), ("w", &[1, 2, 3]), ("D", &[3]), ("wLw", &[])]);
        assert_eq!(reached(&blocks, RecordExtent::AcrossBlocks), [false, true, false, true, false, true]);
        assert_eq!(reached(&blocks, RecordExtent::WithinBlock), [false, true, false, false, false, true]);
    }

    #[test]
    fn a_piece_at_the_end_of_a_loop_ends_the_whole_record_at_its_top() {
        assert_eq!(reached(&blocks(&[("L", &[1]), ("wPw", &[1])]), RecordExtent::AcrossBlocks), [false, true]);
    }
}
