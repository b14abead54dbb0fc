//! Call-site entries: where a call returns to, what it calls, and the values of its arguments.

use gimli::{DwAt, Operation, Register, constants as dw};

use super::{Damage, Entry, EntryId, Program, Unit, Value};

// Each attribute has a name in DWARF 5, and the name that the GNU extension used before it.
const TARGET: [DwAt; 2] = [dw::DW_AT_call_target, dw::DW_AT_GNU_call_site_target];
const ORIGIN: [DwAt; 2] = [dw::DW_AT_call_origin, dw::DW_AT_abstract_origin];
const RETURN_ADDRESS: [DwAt; 2] = [dw::DW_AT_call_return_pc, dw::DW_AT_low_pc];
const TAIL_CALL: [DwAt; 2] = [dw::DW_AT_call_tail_call, dw::DW_AT_GNU_tail_call];
const PARAMETER: [DwAt; 2] = [dw::DW_AT_call_parameter, dw::DW_AT_abstract_origin];
const VALUE: [DwAt; 2] = [dw::DW_AT_call_value, dw::DW_AT_GNU_call_site_value];
const DATA_VALUE: [DwAt; 2] = [dw::DW_AT_call_data_value, dw::DW_AT_GNU_call_site_data_value];

/// A value that a callee's location can ask for, and that only a call site can supply.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Argument {
    /// What the register held on entry.
    Register(Register),
    /// What the register pointed to on entry.
    Pointee(Register),
    /// A parameter that GCC has removed from a clone of the function.
    Removed(EntryId),
}

#[derive(Clone, Copy)]
pub struct CallSite<'p> {
    pub entry: Entry<'p>,
}

impl<'p> CallSite<'p> {
    /// The call sites of one function, without those of the functions nested in it.
    pub fn all_in_function(function: Entry<'p>) -> Result<Vec<Self>, Damage> {
        let mut sites = Vec::new();
        let mut cursor = function.descendants()?;
        while let Some((entry, _)) = cursor.next()? {
            match entry.tag() {
                dw::DW_TAG_call_site | dw::DW_TAG_GNU_call_site => sites.push(Self { entry }),
                dw::DW_TAG_subprogram => cursor.skip_children(&entry)?,
                _ => {}
            }
        }
        Ok(sites)
    }

    /// Calls `visit` with each call site of a unit.
    pub fn each_in_unit(unit: &'p Unit<'p>, mut visit: impl FnMut(Self)) -> Result<(), Damage> {
        let mut cursor = unit.root()?.descendants()?;
        while let Some((entry, _)) = cursor.next()? {
            match entry.tag() {
                dw::DW_TAG_call_site | dw::DW_TAG_GNU_call_site => visit(Self { entry }),
                // C has no functions inside types.
                dw::DW_TAG_structure_type | dw::DW_TAG_union_type | dw::DW_TAG_enumeration_type if unit.is_c() => {
                    cursor.jump_to_sibling(&entry);
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// The address after the call. In DWARF 5, clang gives its tail calls a `call_address` instead.
    pub fn return_address(&self) -> Option<u64> {
        self.entry.unit.address(attribute(&self.entry, RETURN_ADDRESS)?)
    }

    /// The address of the call or jump instruction itself.
    pub fn call_address(&self) -> Option<u64> {
        self.entry.unit.address(self.entry.get(dw::DW_AT_call_pc)?)
    }

    pub fn is_tail_call(&self) -> bool {
        TAIL_CALL.into_iter().any(|name| self.entry.has(name))
    }

    /// Whether the entry says what is called, either by name or by an expression.
    pub fn identifies_callee(&self) -> bool {
        ORIGIN.into_iter().chain(TARGET).any(|name| self.entry.has(name))
    }

    /// The entry of the function that a direct call calls.
    pub fn callee(&self, program: &'p Program<'p>) -> Option<Entry<'p>> {
        ORIGIN.into_iter().find_map(|name| program.follow(&self.entry, name))
    }

    /// The expression for the address that an indirect call goes to.
    pub fn computed_target(&self) -> Option<&'p [u8]> {
        expression(&self.entry, TARGET)
    }

    /// Calls `visit` with each argument that the call records, and the expression for its value in the caller.
    pub fn each_argument(
        &self,
        program: &Program<'_>,
        mut visit: impl FnMut(Argument, &'p [u8]),
    ) -> Result<(), Damage> {
        let mut cursor = self.entry.descendants()?;
        while let Some((parameter, _)) = cursor.next()? {
            if !matches!(parameter.tag(), dw::DW_TAG_call_site_parameter | dw::DW_TAG_GNU_call_site_parameter) {
                continue;
            }
            let value = expression(&parameter, VALUE);
            if let Some(register) = register_of(&parameter) {
                if let Some(value) = value {
                    visit(Argument::Register(register), value);
                }
                if let Some(pointee) = expression(&parameter, DATA_VALUE) {
                    visit(Argument::Pointee(register), pointee);
                }
            } else if let Some(value) = value
                && let Some(removed) = PARAMETER.into_iter().find_map(|name| program.reference(&parameter, name))
            {
                visit(Argument::Removed(removed), value);
            }
        }
        Ok(())
    }
}

fn attribute<'p>(entry: &Entry<'p>, names: [DwAt; 2]) -> Option<Value<'p>> {
    names.into_iter().find_map(|name| entry.get(name))
}

fn expression<'p>(entry: &Entry<'p>, names: [DwAt; 2]) -> Option<&'p [u8]> {
    match attribute(entry, names)? {
        Value::Block(expression) => Some(expression),
        _ => None,
    }
}

/// The register in which a call-site parameter is passed.
fn register_of(parameter: &Entry<'_>) -> Option<Register> {
    let Value::Block(location) = parameter.get(dw::DW_AT_location)? else { return None };
    match Operation::parse(&mut parameter.unit.slice(location), parameter.unit.data.encoding) {
        Ok(Operation::Register { register }) => Some(register),
        _ => None,
    }
}
