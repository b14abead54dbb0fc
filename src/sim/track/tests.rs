//! The tracker on machine code that is written by hand. Each expected place is worked out from the tracker's rules.

use index_vec::IndexVec;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use rustc_hash::FxHashMap;

use super::bind::{Binding, Bindings, Form, FragmentKey, Meaning, OperandSource};
use super::history::OperandLocation;
use super::{MachineValues, instr_ref};
use crate::ir::{Fragment, Instance, Module, NodeId, Op};
use crate::model::spans::tests::seeded;
use crate::sim::machine::sketch::Line::{self, Call, Define, Parameter, Phi, Record, Use};
use crate::sim::machine::sketch::sketch;
use crate::sim::machine::target::{self, Place, Register};
use crate::sim::machine::{Action, MachineBlockId, ScopeId, Scopes, VirtualId};
use crate::sim::policy::Lowering;

const RAX: Place = Place::Register(target::RAX);
const RDI: Place = Place::Register(target::RDI);
/// Calls leave it alone.
const RBX: Place = Place::Register(Register(3));
const SLOT: Place = Place::Slot(0);
const NOP: Line = Use(None);

fn copy(from: Place, to: Place) -> Line {
    Line::Copy { from, to }
}

fn any_module() -> Module<'static> {
    Module::parse("define void @f() {\n  ret void\n}\n").ok().unwrap()
}

/// Where one parameter is at each instruction under `instr-ref`. Each record gives it the 64 bits
/// of a virtual register, or kills it.
fn places(blocks: &[(&[Line], &[usize])], records: &[Option<usize>]) -> String {
    places_with(Lowering::LLVM, 64, blocks, records)
}

fn places_with(settings: Lowering, bits: u32, blocks: &[(&[Line], &[usize])], records: &[Option<usize>]) -> String {
    let (module, node) = (any_module(), NodeId(0));
    let code = sketch(blocks, &module.functions[0]);
    let mut scopes = Scopes::new(&code, &module.functions[0], node, &module.context.metadata);
    let variable = scopes.variables.push((Instance { node, inlined_at: None }, ScopeId::ROOT));
    let mut bindings = Bindings::default();
    let key = bindings.keys.push(FragmentKey { variable, fragment: Fragment::WHOLE, is_parameter: true });
    let form = bindings.forms.push(Form { body: vec![Op::Arg(0)], meaning: Meaning::Operand });
    let binding =
        |register| Binding { form, operands: [OperandSource::Virtual(VirtualId::new(register), bits)].into() };
    bindings.assignments = records.iter().map(|register| [(key, register.map(binding))].into()).collect();

    let history = instr_ref::track(&code, &scopes, &bindings, &settings);
    let place = |address| {
        let entry = history.closed[key].iter().find(|entry| entry.0.contains(&address));
        match entry.map(|entry| entry.1.operands[0]) {
            Some(OperandLocation::In(place, _)) => place.to_string(),
            Some(OperandLocation::EntryValue(_)) => "entry".into(),
            Some(OperandLocation::Constant(constant)) => constant.to_string(),
            None => "-".into(),
        }
    };
    (0..code.size()).map(place).collect::<Vec<_>>().join(" ")
}

#[test]
fn a_location_lasts_until_the_instruction_that_overwrites_it_has_run() {
    assert_eq!(places(&[(&[Define(RAX), Record, NOP, Define(RAX), NOP], &[])], &[Some(0)]), "- rax rax -");
    assert_eq!(places(&[(&[Define(RAX), Record, NOP, Record, NOP], &[])], &[Some(0), None]), "- rax -");
}

#[test]
fn a_call_spares_only_callee_saved_registers_and_slots() {
    for (place, expected) in [(RAX, "- rax -"), (RBX, "- rbx rbx"), (SLOT, "- slot0 slot0")] {
        assert_eq!(places(&[(&[Define(place), Record, Call, NOP], &[])], &[Some(0)]), expected);
    }
}

#[test]
fn a_register_that_is_first_seen_after_a_call_was_clobbered_by_it() {
    // Block 1 is read before anything has named `rax`.
    let blocks: [(&[_], &[_]); 4] =
        [(&[NOP], &[2]), (&[Call], &[3]), (&[Define(RAX), Record, NOP], &[1]), (&[NOP], &[])];
    assert_eq!(places(&blocks, &[Some(0)]), "- rax - rax -");
}

#[test]
fn a_copy_that_was_made_while_the_source_lived_is_found() {
    let lines = [Define(RAX), Record, copy(RAX, RBX), Use(Some(RAX)), Call, NOP];
    assert_eq!(places(&[(&lines, &[])], &[Some(0)]), "- rax rax rax rbx");
}

#[test]
fn the_slot_still_serves_after_a_reload() {
    let lines = [copy(RAX, SLOT), Call, copy(SLOT, RDI), Call, NOP];
    let blocks: [(&[_], &[_]); 2] = [(&[Define(RAX), Record], &[1]), (&lines, &[])];
    assert_eq!(places(&blocks, &[Some(0)]), "- rax rax slot0 slot0 slot0");
}

#[test]
fn a_narrow_value_is_found_in_a_wider_spill_unless_slots_are_untracked() {
    let blocks: [(&[_], &[_]); 1] = [(&[Define(RAX), Record, copy(RAX, SLOT), Call, NOP], &[])];
    assert_eq!(places_with(Lowering::LLVM, 8, &blocks, &[Some(0)]), "- rax rax slot0");
    assert_eq!(places_with(Lowering { max_slots: 0, ..Lowering::LLVM }, 8, &blocks, &[Some(0)]), "- rax rax -");
}

#[test]
fn only_an_unchanged_parameter_falls_back_on_its_entry_value() {
    let unchanged: [(&[_], &[_]); 1] = [(&[Parameter(RDI), Record, Call, NOP], &[])];
    assert_eq!(places(&unchanged, &[Some(0)]), "rdi entry");
    assert_eq!(places_with(Lowering { entry_values: false, ..Lowering::LLVM }, 64, &unchanged, &[Some(0)]), "rdi -");
    let changed = [Parameter(RDI), Record, Define(RDI), Record, Call, NOP];
    assert_eq!(places(&[(&changed, &[])], &[Some(0), Some(1)]), "rdi rdi -");
}

#[test]
fn a_join_keeps_a_variable_only_if_one_place_has_it_on_every_path() {
    let at_join = |left: &[Line], right: &[Line], records: &[Option<usize>]| {
        let blocks: [(&[_], &[_]); 4] =
            [(&[Define(RAX), Record, NOP], &[1, 2]), (left, &[3]), (right, &[3]), (&[NOP], &[])];
        places(&blocks, records).rsplit(' ').next().unwrap().to_owned()
    };
    assert_eq!(at_join(&[NOP], &[NOP], &[Some(0)]), "rax");
    assert_eq!(at_join(&[NOP], &[Call], &[Some(0)]), "-");
    assert_eq!(at_join(&[NOP], &[Record, NOP], &[Some(0), None]), "-");
    assert_eq!(at_join(&[NOP], &[Define(RAX), Record], &[Some(0), Some(1)]), "rax");
    assert_eq!(at_join(&[NOP], &[Define(RDI), Record], &[Some(0), Some(1)]), "-");
    // The two values meet in `rdi`, though only one path has the variable there.
    assert_eq!(at_join(&[copy(RAX, RDI)], &[Define(RDI), Record], &[Some(0), Some(1)]), "rdi");
}

#[test]
fn a_loop_keeps_a_variable_unless_its_body_overwrites_it() {
    let looping = |body| {
        let blocks: [(&[_], &[_]); 4] =
            [(&[Define(RAX), Record], &[1]), (&[NOP], &[2, 3]), (&[body], &[1]), (&[NOP], &[])];
        places(&blocks, &[Some(0)])
    };
    assert_eq!(looping(NOP), "- rax rax rax");
    assert_eq!(looping(Define(RAX)), "- - - -");
}

#[test]
fn a_phi_is_whatever_its_home_holds_as_the_block_begins() {
    let blocks: [(&[_], &[_]); 3] =
        [(&[Define(RBX)], &[1]), (&[Phi(RBX), Record, Call, Define(RBX)], &[1, 2]), (&[NOP], &[])];
    assert_eq!(places(&blocks, &[Some(1)]), "- rbx rbx -");
}

const PLACES: [Place; 4] = [RAX, RDI, RBX, SLOT];

fn any_line() -> impl Strategy<Value = Line> {
    prop_oneof![
        4 => (select(&PLACES), select(&PLACES)).prop_map(|(from, to)| copy(from, to)),
        2 => select(&PLACES).prop_map(Define),
        1 => Just(Call),
    ]
}

proptest! {
    #![proptest_config(seeded())]

    /// Runs the code along a path, with a new number for each thing that is computed.
    #[test]
    fn places_that_are_given_one_value_hold_the_same_in_every_run(
        blocks in vec((vec(any_line(), 1..4), any::<Index>()), 2..7),
        takes_jump in vec(any::<bool>(), 30),
    ) {
        let count = blocks.len();
        let successors = Vec::from_iter(blocks.iter().zip(1..).map(|(block, next)| [next.min(count - 1), 1 + block.1.index(count - 1)]));
        let blocks = Vec::from_iter(blocks.iter().zip(&successors).map(|(block, successors)| (&block.0[..], &successors[..])));
        let code = sketch(&blocks, &any_module().functions[0]);
        let successors = IndexVec::<MachineBlockId, _>::from(successors);
        let machine = MachineValues::new(&code, usize::MAX);
        let mut numbers = 0..;
        let mut held: FxHashMap<_, _> = PLACES.into_iter().zip(&mut numbers).collect();
        let mut block = MachineBlockId::ENTRY;
        for jumps in takes_jump {
            let mut meanings = FxHashMap::default();
            for place in PLACES {
                let Some(location) = machine.locations.find(place, 64) else { continue };
                prop_assert_eq!(*meanings.entry(machine.live_in[block][location]).or_insert(held[&place]), held[&place]);
            }
            for (_, step) in code.steps_in(block) {
                match step.action {
                    Action::Copy { from, to } => drop(held.insert(to, held[&from])),
                    _ => held.extend(step.changed().zip(&mut numbers)),
                }
            }
            block = MachineBlockId::new(successors[block][usize::from(jumps)]);
        }
    }
}
