//! One function's instructions, in blocks, with the edges between them.
//!
//! Block 0 is empty. It leads to the function's entry, and to each *stray* block: code that no known edge
//! reaches, so that anything may hold when it runs.

use std::ops::Range;

use index_vec::{IndexVec, define_index_type, index_vec};

use super::{Abi, Flow, Instruction, InstructionId, Machine, tables};
use crate::flow::Graph;
use crate::model::Span;

define_index_type! {
    /// A block's place in its routine.
    pub struct BlockId = u32;
}

pub struct Routine {
    pub abi: Abi,
    /// By address.
    pub(super) instructions: Vec<Instruction>,
    /// The instructions of each block, in address order. Empty blocks, which only join edges, come last.
    blocks: IndexVec<BlockId, Range<u32>>,
    pub graph: Graph<BlockId>,
    pub entry: BlockId,
    pub strays: Vec<BlockId>,
    /// For each block, whether known edges lead to it from the entry.
    pub is_followed: IndexVec<BlockId, bool>,
    /// Whether control may also arrive in the middle of followed code, by an edge that is not known.
    pub has_unknown_edges: bool,
    /// Calls that may return again later, as `setjmp` does.
    pub(super) returning_twice: Vec<InstructionId>,
}

impl std::ops::Index<InstructionId> for Routine {
    type Output = Instruction;

    fn index(&self, id: InstructionId) -> &Instruction {
        &self.instructions[id.index()]
    }
}

/// Edges between instructions, before there are blocks.
struct Edges {
    /// Jumps, branches and throws.
    direct: Vec<(InstructionId, InstructionId)>,
    computed: Vec<tables::ComputedJumps>,
    /// For each instruction, whether one of these leads to it.
    is_target: Vec<bool>,
    /// Whether a jump lands inside an instruction, or some bytes did not decode.
    are_doubtful: bool,
}

fn starting_at(instructions: &[Instruction], address: u64) -> Option<InstructionId> {
    instructions.binary_search_by_key(&address, |it| it.address).ok().map(InstructionId::new)
}

impl Edges {
    fn of(machine: &Machine, instructions: &[Instruction], spans: &[Span]) -> Self {
        let landings = machine.unwind.landings(&machine.text, spans);
        let (mut direct, mut are_doubtful) = (Vec::new(), false);
        for (index, instruction) in instructions.iter().enumerate() {
            let target = match instruction.flow {
                Flow::Jump(target) => target,
                Flow::Branch(target) => Some(target),
                Flow::Call(_) => {
                    let before = &landings[..landings.partition_point(|it| it.calls.start <= instruction.address)];
                    before.last().filter(|it| instruction.address < it.calls.end).map(|it| it.pad)
                }
                flow => {
                    are_doubtful |= flow == Flow::Unknown;
                    None
                }
            };
            if let Some(target) = target.filter(|&target| crate::model::spans::contains(spans, target)) {
                let to = starting_at(instructions, target);
                are_doubtful |= to.is_none();
                direct.extend(to.map(|to| (InstructionId::new(index), to)));
            }
        }
        let computed = tables::targets(machine, instructions);
        let mut is_target = vec![false; instructions.len()];
        let targets = direct.iter().map(|edge| &edge.1).chain(computed.iter().flat_map(|it| &it.targets));
        targets.for_each(|target| is_target[target.index()] = true);
        Self { direct, computed, is_target, are_doubtful }
    }
}

impl Routine {
    /// `spans` is the set of the function's addresses. None if no instruction starts at `entry`.
    pub fn decode(machine: &Machine, abi: Abi, spans: &[Span], entry: u64) -> Option<Self> {
        let instructions = machine.instructions(spans);
        let entry = starting_at(&instructions, entry)?;
        let mut edges = Edges::of(machine, &instructions, spans);
        edges.is_target[entry.index()] = true;

        let mut blocks: IndexVec<BlockId, Range<u32>> = index_vec![Range::default()];
        let mut block_of = Vec::with_capacity(instructions.len());
        let mut throwers = edges.direct.iter().map(|edge| edge.0.index()).peekable();
        let mut has_ended = true;
        for (index, instruction) in instructions.iter().enumerate() {
            let is_apart = index > 0 && instructions[index - 1].span().end != instruction.address;
            if has_ended || is_apart || edges.is_target[index] {
                blocks.push(index as u32..index as u32);
            }
            block_of.push(blocks.last_idx());
            blocks.last_mut()?.end += 1;
            has_ended = throwers.next_if_eq(&index).is_some()
                || !matches!(instruction.flow, Flow::Next | Flow::Filler | Flow::Call(_) | Flow::Unknown);
        }

        let mut successors: IndexVec<BlockId, Vec<BlockId>> = index_vec![Vec::new(); blocks.len()];
        let frames = std::cell::LazyCell::new(|| machine.unwind.frame_rules(&machine.text, spans));
        let frame_at = |address: u64| {
            frames[..frames.partition_point(|it| it.0.start <= address)]
                .last()
                .filter(|it| address < it.0.end)
                .map(|it| &it.1)
        };
        // A call or a jump leaves the frame as it was, so an edge between different frames is never taken.
        let frames_differ = |from: &Instruction, to: &Instruction| {
            frame_at(from.address).zip(frame_at(to.address)).is_some_and(|(before, after)| before != after)
        };
        for (block, range) in blocks.iter_mut_enumerated().skip(1) {
            let (own, rest) = instructions.split_at(range.end as usize);
            let last = &own[own.len() - 1];
            let Some(next) = rest.first().filter(|next| next.address == last.span().end) else { continue };
            let last_real = own[range.start as usize..].iter().rfind(|it| it.flow != Flow::Filler).unwrap_or(last);
            let falls = match last_real.flow {
                Flow::Jump(_) | Flow::Return | Flow::Trap => false,
                // Where the compiler thought that a call returns, nothing else leads to the code after it.
                Flow::Call(target) if edges.is_target[range.end as usize] => {
                    !target.is_some_and(|target| machine.never_returns(target)) && !frames_differ(last_real, next)
                }
                _ => true,
            };
            successors[block].extend(falls.then_some(block + 1));
            if !falls {
                // The padding after a call that never returns is in no block.
                range.end -= own.iter().rev().take_while(|it| it.address > last_real.address).count() as u32;
            }
        }
        edges.direct.iter().for_each(|(from, to)| successors[block_of[from.index()]].push(block_of[to.index()]));
        for computed in &edges.computed {
            // They go through an empty block, so that an interpreter's many jumps do not multiply its many targets.
            let hub = blocks.next_idx();
            computed.jumps.iter().for_each(|jump| successors[block_of[jump.index()]].push(hub));
            let is_possible = |to: &&InstructionId| {
                computed
                    .jumps
                    .iter()
                    .take(8)
                    .any(|from| !frames_differ(&instructions[from.index()], &instructions[to.index()]))
            };
            successors.push(computed.targets.iter().filter(is_possible).map(|to| block_of[to.index()]).collect());
            blocks.push(instructions.len() as u32..instructions.len() as u32);
        }

        let entry = block_of[entry.index()];
        let mut is_followed = index_vec![false; blocks.len()];
        mark_reached(&successors, entry, &mut is_followed);
        let mut is_reached = is_followed.clone();
        let mut strays = Vec::new();
        for (block, range) in blocks.iter_enumerated() {
            let own = &instructions[range.start as usize..range.end as usize];
            if !is_reached[block] && !own.iter().all(|it| matches!(it.flow, Flow::Filler | Flow::Trap)) {
                strays.push(block);
                mark_reached(&successors, block, &mut is_reached);
            }
        }
        successors[BlockId::new(0)] = [&[entry], &strays[..]].concat();
        let jumps_blindly = instructions.iter().any(|it| it.flow == Flow::Jump(None));
        let is_twice = |it: &Instruction| matches!(it.flow, Flow::Call(Some(target)) if machine.returns_twice(target));
        Some(Self {
            abi,
            has_unknown_edges: edges.are_doubtful || jumps_blindly && !strays.is_empty(),
            returning_twice: (0..instructions.len())
                .filter(|&it| is_twice(&instructions[it]))
                .map(InstructionId::new)
                .collect(),
            graph: Graph::new(successors),
            instructions,
            blocks,
            entry,
            strays,
            is_followed,
        })
    }

    pub fn block(&self, block: BlockId) -> impl DoubleEndedIterator<Item = (InstructionId, &Instruction)> + Clone {
        self.blocks[block].clone().map(|index| (InstructionId(index), &self.instructions[index as usize]))
    }

    pub(super) fn bounds(&self, block: BlockId) -> Range<InstructionId> {
        InstructionId(self.blocks[block].start)..InstructionId(self.blocks[block].end)
    }

    /// The addresses of a block that has instructions.
    pub fn span(&self, block: BlockId) -> Option<Span> {
        let mut own = self.block(block).map(|it| it.1.span());
        let first = own.next()?;
        Some(Span { start: first.start, end: own.next_back().unwrap_or(first).end })
    }

    /// By address.
    pub fn instructions(&self) -> &[Instruction] {
        &self.instructions
    }

    /// The addresses that control reaches from elsewhere than the instruction before: by a jump, a table or a throw.
    pub fn jump_targets(&self) -> impl Iterator<Item = u64> {
        let is_target = |&block: &BlockId| self.graph.predecessors[block].iter().any(|&from| from + 1 != block);
        self.blocks.indices().filter(is_target).filter_map(|block| Some(self.span(block)?.start))
    }

    /// The followed blocks, in address order.
    pub fn followed(&self) -> impl Iterator<Item = BlockId> {
        self.blocks.indices().filter(|&block| self.is_followed[block])
    }

    pub fn block_of(&self, id: InstructionId) -> BlockId {
        BlockId::new(self.blocks.raw.partition_point(|block| block.end <= id.0))
    }

    /// The instruction that holds this address.
    pub fn at(&self, address: u64) -> Option<InstructionId> {
        let index = self.instructions.partition_point(|it| it.address <= address).checked_sub(1)?;
        (address < self.instructions[index].span().end).then(|| InstructionId::new(index))
    }

    /// The instructions that can run just before this one.
    pub fn before(&self, id: InstructionId) -> Vec<InstructionId> {
        let block = self.block_of(id);
        if id.0 > self.blocks[block].start {
            return vec![InstructionId(id.0 - 1)];
        }
        let predecessors = |block: BlockId| self.graph.predecessors[block].iter().copied();
        let last = |block: BlockId| self.block(block).next_back().map(|it| it.0);
        let behind_hubs = predecessors(block).filter(|&from| last(from).is_none()).flat_map(predecessors);
        predecessors(block).chain(behind_hubs).filter_map(last).collect()
    }

    /// The bytes whose history is not known.
    pub fn unfollowed_bytes(&self) -> u64 {
        let is_unknown =
            |&block: &BlockId| self.graph.is_reachable(block) && (self.has_unknown_edges || !self.is_followed[block]);
        self.blocks.indices().filter(is_unknown).filter_map(|block| self.span(block)).map(Span::length).sum()
    }
}

fn mark_reached(successors: &IndexVec<BlockId, Vec<BlockId>>, from: BlockId, is_reached: &mut IndexVec<BlockId, bool>) {
    let mut pending = vec![from];
    is_reached[from] = true;
    while let Some(block) = pending.pop() {
        pending.extend(successors[block].iter().filter(|&&next| !std::mem::replace(&mut is_reached[next], true)));
    }
}
