//! One function's instructions, in blocks, with the edges between them.
//!
//! Block 0 is empty. It leads to the function's entry, and to each *orphan* block. An orphan is code that no known
//! edge reaches, so nothing can be assumed about the registers or the stack when it runs. A block is *followed* if
//! known edges lead to it from the entry.

use std::cell::{LazyCell, OnceCell};
use std::ops::Range;

use index_vec::{IndexVec, define_index_type, index_vec};

use super::callees::FrameEffect;
use super::{Abi, Flow, Instruction, InstructionId, Machine, tables};
use crate::flow::{Components, Graph, Neighbours};
use crate::model::{Span, spans};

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
    pub orphans: Vec<BlockId>,
    /// For each block, whether known edges lead to it from the entry.
    pub is_followed: IndexVec<BlockId, bool>,
    /// For each block, whether known edges lead to it from an orphan. An orphan counts as leading to itself.
    pub(super) is_after_orphan: IndexVec<BlockId, bool>,
    components: OnceCell<Components<BlockId>>,
    /// Whether control may also arrive in the middle of followed code, by an edge that is not known. It is also set if
    /// a helper sets up the frame, since the paths then leave out instructions that matter.
    pub has_unknown_edges: bool,
    /// Calls that may return again later, as `setjmp` does.
    pub(super) returning_twice: Vec<InstructionId>,
    /// Whether it calls an outlined helper that may use its stack slots.
    pub(super) shares_frame: bool,
}

impl std::ops::Index<InstructionId> for Routine {
    type Output = Instruction;

    fn index(&self, id: InstructionId) -> &Instruction {
        &self.instructions[id.index()]
    }
}

/// The edges between instructions, other than those that fall through to the next instruction.
struct Edges {
    /// Jumps, branches, and calls that may throw to a landing pad. They are sorted by the instruction that they leave.
    direct: Vec<(InstructionId, InstructionId)>,
    computed: Vec<tables::ComputedJumps>,
    /// For each instruction, whether it is the entry or one of these edges leads to it.
    is_target: Vec<bool>,
    /// Whether edges may be missing, because a jump lands inside an instruction or some bytes did not decode.
    are_incomplete: bool,
}

fn starting_at(instructions: &[Instruction], address: u64) -> Option<InstructionId> {
    instructions.binary_search_by_key(&address, |instruction| instruction.address).ok().map(InstructionId::new)
}

impl Edges {
    fn of(machine: &Machine, instructions: &[Instruction], spans: &[Span], entry: InstructionId) -> Self {
        let landing_pads = LazyCell::new(|| machine.unwind.landing_pads(&machine.text, spans));
        let landing_pad_for = |call: u64| {
            let pad = landing_pads[..landing_pads.partition_point(|pad| pad.calls.start <= call)].last()?;
            (call < pad.calls.end).then_some(pad.address)
        };
        let (mut direct, mut are_incomplete) = (Vec::new(), false);
        for (index, instruction) in instructions.iter().enumerate() {
            are_incomplete |= instruction.flow == Flow::Unknown;
            let target =
                if instruction.is_call() { landing_pad_for(instruction.address) } else { instruction.jump_target() };
            if let Some(target) = target
                && spans::contains(spans, target)
            {
                match starting_at(instructions, target) {
                    Some(to) => direct.push((InstructionId::new(index), to)),
                    None => are_incomplete = true,
                }
            }
        }
        let computed = tables::targets(machine, instructions);
        let mut is_target = vec![false; instructions.len()];
        is_target[entry.index()] = true;
        for (_, target) in &direct {
            is_target[target.index()] = true;
        }
        for target in computed.iter().flat_map(|jumps| &jumps.targets) {
            is_target[target.index()] = true;
        }
        Self { direct, computed, is_target, are_incomplete }
    }
}

/// Turns instructions and their edges into blocks and their successors.
struct BlockBuilder<'a> {
    machine: &'a Machine,
    spans: &'a [Span],
    instructions: &'a [Instruction],
    edges: &'a Edges,
    /// The call frame information for the function, which most functions never need.
    cfa_rules: OnceCell<Vec<(Span, gimli::CfaRule<usize>)>>,
    blocks: IndexVec<BlockId, Range<u32>>,
    /// For each instruction, its block.
    block_of: Vec<BlockId>,
    successors: IndexVec<BlockId, Neighbours<BlockId>>,
}

impl<'a> BlockBuilder<'a> {
    /// Splits the instructions into blocks, which have no edges yet.
    fn new(machine: &'a Machine, spans: &'a [Span], instructions: &'a [Instruction], edges: &'a Edges) -> Self {
        let mut blocks: IndexVec<BlockId, Range<u32>> = IndexVec::with_capacity(2 * edges.direct.len() + 2);
        let mut block = blocks.push(0..0);
        let mut block_of = Vec::with_capacity(instructions.len());
        let mut edge_sources = edges.direct.iter().map(|(from, _)| from.index()).peekable();
        let mut has_block_ended = true;
        for (index, instruction) in instructions.iter().enumerate() {
            let follows_a_gap = index > 0 && instructions[index - 1].span().end != instruction.address;
            if has_block_ended || follows_a_gap || edges.is_target[index] {
                block = blocks.push(index as u32..index as u32);
            }
            block_of.push(block);
            blocks[block].end += 1;
            let has_edge = edge_sources.next_if_eq(&index).is_some();
            let goes_on = matches!(instruction.flow, Flow::Next | Flow::Nop | Flow::Call(_) | Flow::Unknown);
            has_block_ended = has_edge || !goes_on;
        }
        let successors = index_vec![Neighbours::new(); blocks.len()];
        Self { machine, spans, instructions, edges, cfa_rules: OnceCell::new(), blocks, block_of, successors }
    }

    fn cfa_rule_at(&self, address: u64) -> Option<&gimli::CfaRule<usize>> {
        let rules = self.cfa_rules.get_or_init(|| self.machine.unwind.cfa_rules(&self.machine.text, self.spans));
        let (span, rule) = rules[..rules.partition_point(|(span, _)| span.start <= address)].last()?;
        (address < span.end).then_some(rule)
    }

    /// A call or a jump leaves the frame as it was, so an edge between different frames is never taken.
    fn frames_differ(&self, from: &Instruction, to: &Instruction) -> bool {
        match (self.cfa_rule_at(from.address), self.cfa_rule_at(to.address)) {
            (Some(before), Some(after)) => before != after,
            _ => false,
        }
    }

    fn add_fall_through_edges(&mut self) {
        for block in self.blocks.indices().skip(1) {
            let (start, end) = (self.blocks[block].start as usize, self.blocks[block].end as usize);
            let Some(next) = self.instructions.get(end) else { continue };
            if next.address != self.instructions[end - 1].span().end {
                continue;
            }
            let last = (start..end).rfind(|&index| self.instructions[index].flow != Flow::Nop).unwrap_or(end - 1);
            let falls_through = match self.instructions[last].flow {
                Flow::Jump(_) | Flow::Return | Flow::Trap => false,
                // If nothing else leads to the code after a call, the compiler must have expected the call to return.
                Flow::Call(target) if self.edges.is_target[end] => {
                    let never_returns = target.is_some_and(|target| self.machine.never_returns(target));
                    !never_returns && !self.frames_differ(&self.instructions[last], next)
                }
                _ => true,
            };
            if falls_through {
                self.successors[block].push(block + 1);
            } else {
                // The padding after a call that never returns is in no block.
                self.blocks[block].end = last as u32 + 1;
            }
        }
    }

    fn add_jump_edges(&mut self) {
        /// To keep the work linear, a table's target is checked against only this many of the jumps that use it.
        const JUMPS_CHECKED: usize = 8;
        for (from, to) in &self.edges.direct {
            self.successors[self.block_of[from.index()]].push(self.block_of[to.index()]);
        }
        for computed in &self.edges.computed {
            // The jumps go through one empty block. An interpreter has many jumps and many targets, and would
            // otherwise have an edge for each pair.
            let end = self.instructions.len() as u32;
            let hub = self.blocks.push(end..end);
            for jump in &computed.jumps {
                self.successors[self.block_of[jump.index()]].push(hub);
            }
            let mut targets = Neighbours::new();
            for target in &computed.targets {
                let to = &self.instructions[target.index()];
                let mut jumps = computed.jumps.iter().take(JUMPS_CHECKED);
                if jumps.any(|jump| !self.frames_differ(&self.instructions[jump.index()], to)) {
                    targets.push(self.block_of[target.index()]);
                }
            }
            self.successors.push(targets);
        }
    }

    fn is_padding(&self, block: BlockId) -> bool {
        let is_padding = |index: u32| matches!(self.instructions[index as usize].flow, Flow::Nop | Flow::Trap);
        self.blocks[block].clone().all(is_padding)
    }

    /// Marks `from`, and every block that it leads to.
    fn mark_reached(&self, from: BlockId, is_reached: &mut IndexVec<BlockId, bool>) {
        let mut pending = vec![from];
        is_reached[from] = true;
        while let Some(block) = pending.pop() {
            for &next in &self.successors[block] {
                if !is_reached[next] {
                    is_reached[next] = true;
                    pending.push(next);
                }
            }
        }
    }
}

impl Routine {
    /// `spans` is the set of the function's addresses. Returns None if no instruction starts at `entry_address`.
    pub fn decode(machine: &Machine, abi: Abi, spans: &[Span], entry_address: u64) -> Option<Self> {
        let instructions = machine.instructions(spans);
        let entry = starting_at(&instructions, entry_address)?;
        let edges = Edges::of(machine, &instructions, spans, entry);
        let mut builder = BlockBuilder::new(machine, spans, &instructions, &edges);
        builder.add_fall_through_edges();
        builder.add_jump_edges();

        let entry = builder.block_of[entry.index()];
        let mut is_followed = index_vec![false; builder.blocks.len()];
        let mut is_after_orphan = is_followed.clone();
        builder.mark_reached(entry, &mut is_followed);
        let mut orphans = Vec::new();
        for block in builder.blocks.indices() {
            if !is_followed[block] && !is_after_orphan[block] && !builder.is_padding(block) {
                orphans.push(block);
                builder.mark_reached(block, &mut is_after_orphan);
            }
        }
        let BlockBuilder { blocks, mut successors, .. } = builder;
        successors[BlockId::new(0)] = std::iter::once(entry).chain(orphans.iter().copied()).collect();

        let (mut has_indirect_jump, mut returning_twice) = (false, Vec::new());
        let (mut frame_effect, mut has_inline_thunk) = (FrameEffect::None, false);
        for (index, instruction) in instructions.iter().enumerate() {
            match instruction.flow {
                Flow::Jump(None) => has_indirect_jump = true,
                Flow::Call(Some(target)) => {
                    if machine.returns_twice(target) {
                        returning_twice.push(InstructionId::new(index));
                    }
                    frame_effect = frame_effect.max(machine.frame_effect(target));
                    // A call into the function's own body is a retpoline, which may stand for a jump to anywhere.
                    has_inline_thunk |= target != entry_address && spans::contains(spans, target);
                }
                _ => {}
            }
        }
        // With both an orphan and an indirect jump, a jump table was probably missed. It may lead anywhere.
        let has_unknown_edges = edges.are_incomplete
            || (has_indirect_jump && !orphans.is_empty())
            || has_inline_thunk
            || frame_effect == FrameEffect::MovesFrame;
        Some(Self {
            abi,
            has_unknown_edges,
            returning_twice,
            shares_frame: frame_effect != FrameEffect::None,
            graph: Graph::new(successors),
            components: OnceCell::new(),
            instructions,
            blocks,
            entry,
            orphans,
            is_followed,
            is_after_orphan,
        })
    }

    pub(super) fn components(&self) -> &Components<BlockId> {
        self.components.get_or_init(|| Components::of(&self.graph))
    }

    /// The blocks that have an instruction in `span`, in address order.
    pub(super) fn blocks_in(&self, span: Span) -> impl Iterator<Item = BlockId> {
        let first = self.instructions.partition_point(|instruction| instruction.span().end <= span.start);
        let end = self.instructions.partition_point(|instruction| instruction.address < span.end);
        let from_first = self.block_of(InstructionId::new(first)).index()..self.blocks.len();
        from_first.map(BlockId::new).take_while(move |&block| (self.blocks[block].start as usize) < end)
    }

    pub fn block(&self, block: BlockId) -> impl DoubleEndedIterator<Item = (InstructionId, &Instruction)> + Clone {
        self.blocks[block].clone().map(|index| (InstructionId(index), &self.instructions[index as usize]))
    }

    pub(super) fn bounds(&self, block: BlockId) -> Range<InstructionId> {
        InstructionId(self.blocks[block].start)..InstructionId(self.blocks[block].end)
    }

    /// The addresses of a block, or None if it is empty.
    pub fn span(&self, block: BlockId) -> Option<Span> {
        let range = &self.blocks[block];
        let own = &self.instructions[range.start as usize..range.end as usize];
        Some(Span { start: own.first()?.address, end: own.last()?.span().end })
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

    /// Whether the address is in the function, and is not its entry. A call to it belongs to an inlined thunk, which
    /// may stand for a call, a jump or a return.
    pub(super) fn is_past_entry(&self, address: u64) -> bool {
        self.at(address).is_some_and(|id| id != self.bounds(self.entry).start)
    }

    pub fn is_in_loop(&self, id: InstructionId) -> bool {
        let components = self.components();
        components.of_block[self.block_of(id)].is_none_or(|component| components.all[component].is_loop)
    }

    /// The instructions in `span` at which a dataflow analysis may lose facts that held at the previous instruction:
    /// the first one, each that starts a block, and each that follows a call.
    pub fn restarts_in(&self, span: Span) -> impl Iterator<Item = InstructionId> {
        let first = self.instructions.partition_point(|instruction| instruction.address < span.start);
        let end = self.instructions.partition_point(|instruction| instruction.address < span.end);
        // The block of the previous instruction, which saves looking it up for each one.
        let mut block = self.block_of(InstructionId::new(first));
        let is_restart = move |&index: &usize| {
            let starts_block = self.blocks.get(block).is_some_and(|bounds| index >= bounds.end as usize);
            if starts_block {
                block = self.block_of(InstructionId::new(index));
            }
            index == first || starts_block || self.instructions[index - 1].is_call()
        };
        (first..end).filter(is_restart).map(InstructionId::new)
    }

    /// The instructions that can run just before this one.
    pub fn before(&self, id: InstructionId) -> Vec<InstructionId> {
        let block = self.block_of(id);
        if id.0 > self.blocks[block].start {
            return vec![InstructionId(id.0 - 1)];
        }
        let predecessors = |block: BlockId| self.graph.predecessors[block].iter().copied();
        let last_of = |block: BlockId| self.block(block).next_back().map(|(id, _)| id);
        // An empty predecessor only joins edges, so its own predecessors count in its place.
        let empty_predecessors = predecessors(block).filter(|&from| last_of(from).is_none());
        predecessors(block).chain(empty_predecessors.flat_map(predecessors)).filter_map(last_of).collect()
    }

    /// The number of bytes of code for which not every path from the entry is known.
    pub fn unfollowed_bytes(&self) -> u64 {
        let is_unknown =
            |&block: &BlockId| self.graph.is_reachable(block) && (self.has_unknown_edges || !self.is_followed[block]);
        self.blocks.indices().filter(is_unknown).filter_map(|block| self.span(block)).map(Span::length).sum()
    }
}
