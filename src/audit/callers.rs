//! Which entry values the calls in an image can supply.
//!
//! Calls come from the code, since call-site entries leave out many. Each is matched with its entry by address.

use gimli::constants as dw;
use rayon::prelude::*;
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

use super::demands::{Argument, Demands};
use crate::code::{Flow, Machine, Registers};
use crate::dwarf::{Damage, Entry, Program, Unit, Value, call_site};
use crate::model::Span;

/// What a call-site entry says of one argument.
#[derive(Clone, Copy)]
struct Recorded {
    argument: Argument,
    /// The caller's registers that its value is computed from.
    needs: Registers,
}

struct Site {
    /// The address after the call, or for clang's tail calls that of the jump.
    address: u64,
    /// Whether a debugger can tell where it leads, without which it uses none of its values.
    names_callee: bool,
    recorded: SmallVec<[Recorded; 2]>,
}

struct DirectCall {
    instruction: Span,
    target: u64,
}

#[derive(Default)]
struct Callee {
    calls: u32,
    supplied: SmallVec<[Argument; 3]>,
    /// Those that a call gives only through a register that it overwrites.
    spoiled: Vec<Argument>,
    is_address_taken: bool,
    /// It is exported, or has more arguments than are followed.
    may_get_anything: bool,
}

/// That no call can supply an argument.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Unsupplied {
    pub calls: u32,
    pub is_spoiled: bool,
}

pub struct Callers {
    /// By entry address.
    callees: FxHashMap<u64, Callee>,
    supplied_through_pointers: FxHashSet<Argument>,
}

impl Callers {
    pub fn survey(program: &Program<'_>, machine: &Machine) -> Self {
        let of_unit = |&id| {
            let mut sites = Vec::new();
            // The pass that measures the unit reports its damage.
            _ = read_sites(program, program.unit(id), machine, &mut sites);
            sites
        };
        let stored = || Vec::from_iter(machine.text.stored_pointers().filter(|&it| machine.text.is_code(it)));
        let ((stored, sites), swept): ((_, Vec<_>), Vec<_>) = rayon::join(
            || rayon::join(stored, || program.code_units.par_iter().with_max_len(8).map(of_unit).collect()),
            || machine.extents.par_chunks(64).map(|extents| sweep(machine, extents)).collect(),
        );
        let mut unmatched: FxHashMap<u64, &Site> = sites.iter().flatten().map(|site| (site.address, site)).collect();

        let mut callees: FxHashMap<u64, Callee> = FxHashMap::default();
        // A jump that follows a call starts where that call returns, so calls take their entries first.
        let calls = swept.iter().flat_map(|it| &it.calls).map(|call| (call, false));
        for (call, is_jump) in calls.chain(swept.iter().flat_map(|it| &it.jumps).map(|jump| (jump, true))) {
            let callee = callees.entry(call.target).or_default();
            callee.calls = callee.calls.saturating_add(1);
            let addresses = [Some(call.instruction.end), is_jump.then_some(call.instruction.start)];
            for site in addresses.into_iter().flatten().filter_map(|address| unmatched.remove(&address)) {
                site.recorded.iter().for_each(|recorded| callee.add(machine, call.target, recorded));
            }
        }
        for &address in swept.iter().flat_map(|it| &it.references).chain(&stored) {
            callees.entry(address).and_modify(|callee| callee.is_address_taken = true);
        }
        for &address in &machine.text.exported {
            callees.entry(address).and_modify(|callee| callee.may_get_anything = true);
        }
        let indirect = unmatched.into_values().filter(|site| site.names_callee);
        let supplied_through_pointers = indirect.flat_map(|site| &site.recorded).map(|it| it.argument).collect();
        Self { callees, supplied_through_pointers }
    }

    /// None if some call may supply it: one in this image, one from another, or one that is not known.
    pub fn unsupplied(&self, entry: u64, argument: Argument) -> Option<Unsupplied> {
        let callee = self.callees.get(&entry)?;
        let may_be_supplied = callee.may_get_anything
            || callee.supplied.contains(&argument)
            || callee.is_address_taken && self.supplied_through_pointers.contains(&argument);
        (!may_be_supplied).then(|| Unsupplied { calls: callee.calls, is_spoiled: callee.spoiled.contains(&argument) })
    }
}

impl Callee {
    fn add(&mut self, machine: &Machine, entry: u64, &Recorded { argument, needs }: &Recorded) {
        /// No function has more, so a file that says so costs no quadratic time.
        const MOST_ARGUMENTS: usize = 256;
        if self.supplied.contains(&argument) || self.may_get_anything {
            return;
        }
        let at_risk = needs & machine.abi.scratch;
        if at_risk.is_empty() || machine.overwrites(Some(entry), at_risk).registers.is_empty() {
            self.supplied.push(argument);
        } else if !self.spoiled.contains(&argument) {
            self.spoiled.push(argument);
        }
        self.may_get_anything = self.supplied.len() + self.spoiled.len() > MOST_ARGUMENTS;
    }
}

/// Where some functions lead.
#[derive(Default)]
struct Swept {
    calls: Vec<DirectCall>,
    /// Those that leave their function.
    jumps: Vec<DirectCall>,
    /// Addresses of code that they compute or load.
    references: Vec<u64>,
}

fn sweep(machine: &Machine, extents: &[Span]) -> Swept {
    let mut swept = Swept::default();
    for &extent in extents {
        machine.decode(extent, false, |instruction| match instruction.flow {
            Flow::Call(Some(target)) => swept.calls.push(DirectCall { instruction: instruction.span(), target }),
            Flow::Jump(Some(target)) | Flow::Branch(target) => {
                let leaves = !(extent.start..extent.end).contains(&target);
                swept.jumps.extend(leaves.then(|| DirectCall { instruction: instruction.span(), target }));
            }
            _ if instruction.reference == 0 => {}
            _ => {
                let address = machine.text.fixed_pointer_at(instruction.reference).unwrap_or(instruction.reference);
                swept.references.extend(machine.text.is_code(address).then_some(address));
            }
        });
    }
    swept
}

/// Only those that record an argument.
fn read_sites(program: &Program<'_>, unit: &Unit<'_>, machine: &Machine, sites: &mut Vec<Site>) -> Result<(), Damage> {
    program.will_read(&unit.header);
    let mut cursor = unit.root()?.descendants()?;
    let mut open: Option<Site> = None;
    while let Some((entry, _)) = cursor.next()? {
        match entry.tag() {
            dw::DW_TAG_call_site | dw::DW_TAG_GNU_call_site => {
                sites.extend(std::mem::replace(&mut open, site(entry)).filter(|site| !site.recorded.is_empty()));
            }
            dw::DW_TAG_call_site_parameter | dw::DW_TAG_GNU_call_site_parameter => {
                open.iter_mut().for_each(|site| site.recorded.extend(recorded(program, entry, machine)));
            }
            dw::DW_TAG_structure_type | dw::DW_TAG_union_type | dw::DW_TAG_enumeration_type if unit.is_c() => {
                cursor.jump_to_sibling(&entry);
            }
            _ => {}
        }
    }
    sites.extend(open.filter(|site| !site.recorded.is_empty()));
    Ok(())
}

fn site(entry: Entry<'_>) -> Option<Site> {
    let mut addresses = call_site::RETURN_ADDRESS.into_iter().chain([dw::DW_AT_call_pc]);
    Some(Site {
        address: entry.unit.address(addresses.find_map(|name| entry.get(name))?)?,
        names_callee: call_site::ORIGIN.into_iter().chain(call_site::TARGET).any(|name| entry.has(name)),
        recorded: SmallVec::new(),
    })
}

fn recorded(program: &Program<'_>, parameter: Entry<'_>, machine: &Machine) -> impl Iterator<Item = Recorded> {
    let demands = |names: &[gimli::DwAt]| match names.iter().find_map(|&name| parameter.get(name)) {
        Some(Value::Block(expression)) => Some(Demands::of(parameter.unit, expression)).filter(|it| it.fault.is_none()),
        _ => None,
    };
    let register =
        demands(&[dw::DW_AT_location]).filter(|it| it.reads.is_empty()).and_then(|mut it| it.registers.pop());
    let removed = call_site::PARAMETER.map(|name| program.reference(&parameter, name));
    let argument = register.map(Argument::Register).or(removed[0].or(removed[1]).map(Argument::Removed));
    let given = [
        argument.zip(demands(&call_site::VALUE)),
        register.map(Argument::Pointee).zip(demands(&call_site::DATA_VALUE)),
    ];
    let abi = machine.abi;
    given
        .into_iter()
        .flatten()
        .map(move |(argument, value)| Recorded { argument, needs: abi.registers(&value.registers) })
}
