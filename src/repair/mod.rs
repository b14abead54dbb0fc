//! Makes better location lists from a program's locations and machine code, so that a debugger can show values that the
//! compiler lost track of. `docs/repair.md` says on which grounds a location may change.
//!
//! A *gap* is a part of a variable's scope that has no usable location. *Junk* is a location from which a debugger
//! would show a wrong value. A wrong value is worse than none, so whatever is in doubt is left as it is.

mod elf;
mod entries;
mod function;
mod grounds;
mod lists;
mod losses;
mod sections;

use std::ops::AddAssign;
use std::sync::{Mutex, PoisonError};

use gimli::constants as dw;

pub use self::elf::{RepairedFile, SectionSizes};
use self::entries::EntryRewriter;
use self::function::FunctionRepair;
pub use self::grounds::Reference;
pub use self::losses::share_in_machine;
pub use self::sections::EditedSections;
use crate::dwarf::{EntryId, ListEntry, Program, ReplacedLists, Value};
use crate::error::Result;
use crate::measure::lost_values::AuditedFunction;
use crate::measure::{Hooks, Request, measure_image};
use crate::model::Build;

/// A number of bytes of scope, and of the variable instances that they belong to.
#[derive(Clone, Copy, Debug, Default, serde::Serialize)]
pub struct Amount {
    pub bytes: u64,
    pub instances: u64,
}

impl Amount {
    /// Counts one variable instance with this many bytes, unless it has none.
    fn add_instance(&mut self, bytes: u64) {
        *self += Self { bytes, instances: u64::from(bytes > 0) };
    }
}

impl AddAssign for Amount {
    fn add_assign(&mut self, other: Self) {
        self.bytes += other.bytes;
        self.instances += other.instances;
    }
}

#[derive(Clone, Copy, Debug, Default, serde::Serialize)]
pub struct Totals {
    /// Gaps that now have a location.
    pub filled: Amount,
    /// Locations that were not usable, and now name a place that holds the value.
    pub moved: Amount,
    /// Locations that showed junk, where no place holds the value.
    pub removed: Amount,
    /// Junk that is left, as in a variable whose entry has no room to name a list.
    pub not_written: Amount,
    /// Gaps that are left although the variable's last known value is still in the machine, because the source may
    /// have assigned it again.
    pub in_doubt: Amount,
}

impl AddAssign for Totals {
    fn add_assign(&mut self, other: Self) {
        self.filled += other.filled;
        self.moved += other.moved;
        self.removed += other.removed;
        self.not_written += other.not_written;
        self.in_doubt += other.in_doubt;
    }
}

/// The repaired location list of one copy of a variable.
struct NewList {
    /// The debug entry that has the `DW_AT_location`.
    holder: EntryId,
    entries: Vec<ListEntry>,
    /// What it achieves if it is written.
    totals: Totals,
    /// The junk that is left if it cannot be written.
    junk_bytes: u64,
}

/// A repair before it is known which debug entries have room to name their new lists.
#[derive(Default)]
struct Draft {
    lists: Vec<NewList>,
    /// The amounts that are the same whether or not those lists can be written.
    totals: Totals,
}

pub struct Repair {
    pub lists: ReplacedLists,
    pub totals: Totals,
}

impl Repair {
    /// Also returns the measurement of the program before its repair, since both come from one audit of the code. So
    /// `request` must ask for lines, and for a measure that audits.
    pub fn of(program: &Program<'_>, request: Request, reference: Option<&Reference<'_>>) -> Result<(Self, Build)> {
        let whole = Mutex::new(Draft::default());
        let add = |function: &AuditedFunction<'_, '_>| {
            let part = FunctionRepair { function, reference }.draft()?;
            let mut whole = whole.lock().unwrap_or_else(PoisonError::into_inner);
            whole.lists.extend(part.lists);
            whole.totals += part.totals;
            Ok(())
        };
        let build = measure_image(program.image, request, Hooks { inspect: Some(&add), ..Hooks::default() })?;
        Ok((Self::of_draft(program, whole.into_inner().unwrap_or_else(PoisonError::into_inner)), build))
    }

    /// Leaves out the lists for which an entry has no room. That depends on the abbreviations that earlier entries of
    /// its unit have added, so they are tried in file order, as they will be when they are written.
    fn of_draft(program: &Program<'_>, mut draft: Draft) -> Self {
        let mut repair = Self { lists: ReplacedLists::default(), totals: draft.totals };
        draft.lists.sort_unstable_by_key(|list| list.holder);
        for of_unit in draft.lists.chunk_by_mut(|a, b| a.holder.unit == b.holder.unit) {
            let unit = program.unit(of_unit[0].holder.unit);
            program.will_read(&unit.header);
            let mut rewriter = EntryRewriter::new(unit);
            for list in of_unit {
                let Some(holder) = program.entry(list.holder) else { continue };
                let has_list = !matches!(holder.get(dw::DW_AT_location), Some(Value::Block(_)));
                if has_list || rewriter.rewrite(holder).is_some() {
                    repair.totals += list.totals;
                    repair.lists.insert(list.holder, std::mem::take(&mut list.entries));
                } else {
                    repair.totals.not_written.add_instance(list.junk_bytes);
                }
            }
        }
        repair
    }
}
