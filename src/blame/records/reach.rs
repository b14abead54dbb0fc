//! Whether a variable's live records are in force at the instructions of the lines where it is missed.
//!
//! A record is in force until the next one for any of its bits in the same inlined instance. It is in force at the
//! top of a block only if it is at the end of every predecessor. This does not ask whether the record's
//! register still holds the value. A later pass of LLVM's finds that out, and the reach then falls at that pass.

use std::collections::BTreeSet;

use crate::ir::Fragment;
use crate::model::Ratio;

pub enum Event {
    Record {
        instance: String,
        piece: Fragment,
        is_live: bool,
    },
    /// An instruction of a line that is watched.
    Watched {
        instance: String,
    },
}

#[derive(Default)]
pub struct Block {
    pub successors: Vec<usize>,
    pub events: Vec<Event>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Extent {
    /// A record stays in force in the blocks that follow its own.
    AcrossBlocks,
    /// Once LLVM has worked out the locations, it repeats them at the top of each block where they hold.
    WithinBlock,
}

/// For each watched instruction in order, whether a live record is in force there. The entry block comes first.
pub fn reached(blocks: &[Block], extent: Extent) -> Vec<bool> {
    let events = || blocks.iter().flat_map(|block| &block.events);
    let pieces: BTreeSet<_> = events()
        .filter_map(|event| match event {
            Event::Record { instance, piece, is_live: true } => Some((instance, piece.offset, piece.bits)),
            _ => None,
        })
        .collect();
    let mut is_reached = vec![false; events().filter(|event| matches!(event, Event::Watched { .. })).count()];
    for (own_instance, offset, bits) in pieces {
        let own = Fragment { offset, bits };
        // Whether the piece is live after this event, if the event affects it.
        let says = |event: &Event| match event {
            Event::Record { instance, piece, is_live } if instance == own_instance && piece.overlaps(own) => {
                Some(*is_live && *piece == own)
            }
            _ => None,
        };
        let last_said: Vec<_> = blocks.iter().map(|block| block.events.iter().rev().find_map(says)).collect();
        // Assume that the piece is live everywhere, then spread its absence from the entry and from each block that ends it.
        let mut starts_live = vec![extent == Extent::AcrossBlocks; blocks.len()];
        let ends_dead = blocks.iter().zip(&last_said).filter(|it| *it.1 == Some(false));
        let mut pending: Vec<usize> = ends_dead.flat_map(|it| &it.0.successors).copied().chain([0]).collect();
        while let Some(block) = pending.pop() {
            if std::mem::take(&mut starts_live[block]) && last_said[block].is_none() {
                pending.extend(&blocks[block].successors);
            }
        }
        let mut answers = is_reached.iter_mut();
        for (block, mut is_live) in blocks.iter().zip(starts_live) {
            for event in &block.events {
                is_live = says(event).unwrap_or(is_live);
                if let Event::Watched { instance } = event {
                    *answers.next().expect("there is an answer for each watched instruction") |=
                        is_live && instance == own_instance;
                }
            }
        }
    }
    is_reached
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
            'w' => Event::Watched { instance: String::new() },
            'x' => Event::Watched { instance: "other".into() },
            'P' => Event::Record { instance: String::new(), piece: Fragment { offset: 8, bits: 8 }, is_live: true },
            _ => Event::Record { instance: String::new(), piece: Fragment::WHOLE, is_live: letter == 'L' },
        };
        shape.iter().map(|it| Block { successors: it.1.into(), events: it.0.chars().map(event).collect() }).collect()
    }

    #[test]
    fn a_record_reaches_round_a_loop_but_not_past_a_join_with_a_dead_one() {
        let blocks = blocks(&[("wLwx", &[1]), ("w", &[1, 2, 3]), ("D", &[3]), ("wLw", &[])]);
        assert_eq!(reached(&blocks, Extent::AcrossBlocks), [false, true, false, true, false, true]);
        assert_eq!(reached(&blocks, Extent::WithinBlock), [false, true, false, false, false, true]);
    }

    #[test]
    fn a_piece_at_the_end_of_a_loop_ends_the_whole_record_at_its_top() {
        assert_eq!(reached(&blocks(&[("L", &[1]), ("wPw", &[1])]), Extent::AcrossBlocks), [false, true]);
    }
}
