//! Machine code written by hand, for the tests of the variable trackers in `sim::track`.

use index_vec::IndexVec;
use regalloc2::{Allocation, Inst, ProgPoint, SpillSlot};

use super::allocations::{Allocations, physical};
use super::assemble::step;
use super::target::{Place, RegisterClass};
use super::{Action, MachineBlock, MachineBlockId, MachineCode, Order, Step, StepId, Virtual, VirtualId};
use crate::flow::Cfg;
use crate::ir::{BlockId, Function, RecordId};

/// One line of the code. Each line that is an instruction takes one byte. Virtual registers are numbered in the order
/// of the lines that make them, and the allocator reports each as staying where it was made.
#[derive(Clone, Copy, Debug)]
pub enum Line {
    /// Only before any instruction.
    Parameter(Place),
    /// Only as a block's first line.
    Phi(Place),
    Define(Place),
    Copy {
        from: Place,
        to: Place,
    },
    /// It reads the place, if it has one.
    Use(Option<Place>),
    Call,
    /// Records are numbered in order too.
    Record,
}

/// Each block is its lines and its successors. `function` is needed only to fill in `MachineCode::order`, so any will
/// do.
pub fn sketch<'a>(blocks: &[(&[Line], &[usize])], function: &Function) -> MachineCode<'a> {
    let successors = blocks.iter().map(|block| block.1.iter().copied().map(MachineBlockId::new).collect());
    let mut code = MachineCode {
        blocks: IndexVec::new(),
        cfg: Cfg::new(successors.collect()),
        steps: IndexVec::new(),
        virtuals: IndexVec::new(),
        representations: IndexVec::new(),
        spill_area: 0,
        order: Order::new(function),
        allocations: Allocations(Vec::new()),
    };
    // Code always begins with this, though it may define nothing.
    code.steps.push(step(Action::Enter, 0, 0));
    let mut records = (0..).map(RecordId::new);
    for (lines, _) in blocks {
        let start = code.blocks.last().map_or(StepId::new(0), |block| block.steps.end);
        for &line in *lines {
            let instruction = step(Action::Frame("op"), 1, 0);
            let step = match line {
                Line::Parameter(place) => {
                    let parameter = code.new_virtual(place);
                    code.steps[0].definitions.push(parameter);
                    continue;
                }
                Line::Phi(place) => {
                    Step { uses: [code.new_virtual(place)].into_iter().collect(), ..step(Action::Begin, 0, 0) }
                }
                Line::Define(place) => Step { definitions: [code.new_virtual(place)].into(), ..instruction },
                Line::Copy { from, to } => step(Action::Copy { from, to }, 1, 0),
                Line::Use(place) => {
                    Step { uses: place.map(|it| (VirtualId::new(0), it)).into_iter().collect(), ..instruction }
                }
                Line::Call => Step { is_call: true, ..instruction },
                Line::Record => step(Action::Record(records.next().unwrap()), 0, 0),
            };
            code.steps.push(Step { address: code.size(), ..step });
        }
        code.blocks.push(MachineBlock { steps: start..code.steps.next_idx(), source: None });
    }
    code
}

impl MachineCode<'_> {
    fn new_virtual(&mut self, place: Place) -> (VirtualId, Place) {
        let id = self.virtuals.push(Virtual {
            class: RegisterClass::Integer,
            local: None,
            part: 0,
            block: BlockId::ENTRY,
            exported: true,
        });
        let allocation = match place {
            Place::Register(register) => Allocation::reg(physical(register)),
            Place::Slot(word) => Allocation::stack(SpillSlot::new(word as usize)),
        };
        let [from, to] = [0, 1].map(|instruction| ProgPoint::before(Inst::new(instruction)));
        self.allocations.0.push((id.raw(), from, to, allocation));
        (id, place)
    }
}
