//! Turns the locations that a tracker found for each variable into a DWARF location list. Its fragments are joined with
//! `DW_OP_piece`.

use std::ops::Range;

use index_vec::{IndexVec, index_vec};

use super::bind::{Binding, Bindings, Form, Meaning};
use super::history::{LocationHistory, OperandLocation};
use crate::ir::Fragment;
use crate::sim::encode::Bytecode;
use crate::sim::machine::target::{Place, RSP};
use crate::sim::machine::{MachineCode, Scopes, VariableId};

#[derive(Clone, Debug)]
pub struct ListEntry {
    /// The addresses, as offsets from the start of the function.
    pub range: Range<u32>,
    pub bytecode: Bytecode,
    /// Whether all that it describes is in registers or memory, where a debugger can change it.
    pub assignable: bool,
}

/// The entries are sorted and disjoint, and each overlaps its variable's scope.
pub type LocationList = Vec<ListEntry>;

pub fn location_lists(
    mut history: LocationHistory,
    bindings: &Bindings,
    code: &MachineCode,
    scopes: &Scopes,
) -> IndexVec<VariableId, LocationList> {
    for (key, binding) in &bindings.fixed {
        let in_frame = Binding {
            form: binding.form,
            operands: binding.operands.iter().map(|_| OperandLocation::STACK_POINTER).collect(),
        };
        history.closed[*key] = vec![(0..code.size(), in_frame)];
    }
    let mut fragments: IndexVec<VariableId, Vec<_>> = index_vec![Vec::new(); scopes.variables.len()];
    for (key, ranges) in bindings.keys.iter().zip(history.closed) {
        let scope = scopes.scope_of_variable(key.variable);
        let in_scope = ranges.into_iter().filter(|(range, _)| scope.overlap(range) > 0);
        let entries =
            in_scope.filter_map(|(range, binding)| describe(range, &binding, &bindings.forms[binding.form], code));
        fragments[key.variable].push((key.fragment, entries.collect::<Vec<_>>()));
    }
    fragments.into_iter().map(join_fragments).collect()
}

fn describe(
    range: Range<u32>,
    binding: &Binding<OperandLocation>,
    form: &Form,
    code: &MachineCode,
) -> Option<ListEntry> {
    let mut bytecode = Bytecode::default();
    let assignable = match (form.meaning, &binding.operands[..]) {
        (Meaning::Operand, &[OperandLocation::In(place, _)]) => {
            match place {
                Place::Register(register) => bytecode.register(register.0),
                Place::Slot(word) => bytecode.register_plus(RSP.0, code.slot_offset(word) as i64),
            };
            true
        }
        (meaning, operands) => {
            bytecode.extend(&form.body, |bytecode, index, offset| {
                Some(push(bytecode, *operands.get(index)?, offset, code))
            })?;
            if meaning != Meaning::Address {
                bytecode.op(gimli::DW_OP_stack_value);
            }
            meaning == Meaning::Address
        }
    };
    Some(ListEntry { range, bytecode, assignable })
}

/// Pushes an operand, zero-extended. Returns whether `offset` is added too.
fn push(bytecode: &mut Bytecode, location: OperandLocation, offset: i64, code: &MachineCode) -> bool {
    match location {
        OperandLocation::In(Place::Register(register), 64..) => {
            bytecode.register_plus(register.0, offset);
            return true;
        }
        OperandLocation::In(Place::Register(register), width) => {
            bytecode.register_plus(register.0, 0).constant((1 << width) - 1).op(gimli::DW_OP_and)
        }
        OperandLocation::In(Place::Slot(word), width) => {
            bytecode.register_plus(RSP.0, code.slot_offset(word) as i64);
            match width {
                64.. => bytecode.op(gimli::DW_OP_deref),
                _ => bytecode.op(gimli::DW_OP_deref_size).unsigned((width / 8).into()),
            }
        }
        OperandLocation::Constant(constant @ ..0) => bytecode.op(gimli::DW_OP_consts).signed(constant),
        OperandLocation::Constant(constant) => bytecode.constant(constant as u64),
        // The length is 1, since every argument register has a one-byte `DW_OP_regN`.
        OperandLocation::EntryValue(register) => bytecode.op(gimli::DW_OP_entry_value).unsigned(1).register(register.0),
    };
    false
}

fn piece(bytecode: &mut Bytecode, bits: u32) {
    if bits.is_multiple_of(8) {
        bytecode.op(gimli::DW_OP_piece).unsigned((bits / 8).into());
    } else {
        bytecode.op(gimli::DW_OP_bit_piece).unsigned(bits.into()).unsigned(0);
    }
}

fn join_fragments(mut fragments: Vec<(Fragment, Vec<ListEntry>)>) -> LocationList {
    fragments.sort_by_key(|(fragment, _)| *fragment);
    let ranges = fragments.iter().flat_map(|(_, entries)| entries).map(|entry| &entry.range);
    let mut bounds: Vec<_> = ranges.flat_map(|range| [range.start, range.end]).collect();
    bounds.sort_unstable();
    bounds.dedup();
    let (mut list, mut cursors) = (LocationList::new(), vec![0; fragments.len()]);
    for bounds in bounds.windows(2) {
        let mut joined = ListEntry { range: bounds[0]..bounds[1], bytecode: Bytecode::default(), assignable: true };
        // How many bits of the variable the pieces so far account for.
        let mut described = 0;
        for ((fragment, entries), cursor) in fragments.iter().zip(&mut cursors) {
            if entries.get(*cursor).is_some_and(|entry| entry.range.end <= bounds[0]) {
                *cursor += 1;
            }
            let Some(entry) = entries.get(*cursor) else { continue };
            if entry.range.start > bounds[0] || fragment.offset < described {
                continue;
            }
            if fragment.offset > described {
                piece(&mut joined.bytecode, fragment.offset - described);
            }
            joined.bytecode.0.extend(&entry.bytecode.0);
            if *fragment != Fragment::WHOLE {
                piece(&mut joined.bytecode, fragment.bits);
            }
            joined.assignable &= entry.assignable;
            described = fragment.end();
        }
        match list.last_mut() {
            _ if described == 0 => {}
            Some(last) if last.range.end == bounds[0] && last.bytecode == joined.bytecode => last.range.end = bounds[1],
            _ => list.push(joined),
        }
    }
    list
}
