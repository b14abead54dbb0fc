//! The calling conventions that the debug info declares, for a function and for its callees.
//!
//! clang declares any convention but the usual one. GCC declares none, so with GCC we can go only by the code, or by a
//! flag that changes the convention of a whole unit.
//!
//! We know the rules of `ms_abi` and `sysv_abi`. Nothing is assumed about any other, such as `preserve_none`, `regcall`
//! or `swiftcall`: every register may hold an argument on entry, and a call may preserve or set any register. The same
//! goes for every indirect call in a unit that has a function type with such a convention.

use gimli::constants as dw;
use rustc_hash::FxHashMap;

use crate::code::{Abi, Flow, Instruction};
use crate::dwarf::call_site::CallSite;
use crate::dwarf::{Entry, Program, Unit};

/// The convention of this function, where `usual` is the image's. Returns None for one that is not known here.
pub fn declared(program: &Program<'_>, function: Entry<'_>, usual: Abi) -> Option<Abi> {
    let usual = of_unit(function.unit, usual)?;
    let holder = program.holder(function, dw::DW_AT_calling_convention);
    let Some(number) = holder.and_then(|holder| holder.number(dw::DW_AT_calling_convention)) else {
        return Some(usual);
    };
    usual.for_convention(gimli::DwCc(number.try_into().ok()?))
}

/// The convention that a unit's functions follow unless they declare one. None if GCC was told to use another.
fn of_unit(unit: &Unit<'_>, usual: Abi) -> Option<Abi> {
    if unit.has_own_convention() { None } else { Some(usual) }
}

/// The conventions of one function's callees.
pub struct CalleeConventions {
    /// The convention of a callee that no call-site entry names.
    usual: Option<Abi>,
    /// For each call whose entry names its callee, by return address.
    named: FxHashMap<u64, Option<Abi>>,
    /// A call's entry does not give the type of the pointer that it calls. So if the unit has a function type with a
    /// convention of its own, any indirect call may follow that.
    has_unusual_pointers: bool,
}

impl CalleeConventions {
    pub fn of<'p>(program: &'p Program<'p>, function: Entry<'p>, usual: Abi) -> Self {
        let mut named = FxHashMap::default();
        // Any damage is reported when the function itself is read.
        for site in CallSite::all_in_function(function).unwrap_or_default() {
            if let Some(callee) = site.callee(program)
                && let Some(address) = site.return_address()
            {
                named.insert(address, declared(program, callee, usual));
            }
        }
        let has_unusual_pointers = function.unit.declares_conventions_of_pointers();
        Self { usual: of_unit(function.unit, usual), named, has_unusual_pointers }
    }

    /// Returns None if the convention is not known.
    pub fn of_call(&self, call: &Instruction) -> Option<Abi> {
        match self.named.get(&call.span().end) {
            Some(&convention) => convention,
            None if call.flow == Flow::Call(None) && self.has_unusual_pointers => None,
            None => self.usual,
        }
    }
}
