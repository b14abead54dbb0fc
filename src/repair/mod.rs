//! Gives lost values back: from a program's locations and machine code to better location lists.
//! `docs/repair.md` says on which grounds a location may change.
//!
//! A wrong value is worse than a gap, so whatever is in doubt is left as it is.

mod elf;
mod function;
mod grounds;
mod lists;
mod losses;
mod subject;
mod tracer;

use std::ops::AddAssign;

use rayon::prelude::*;

pub use self::elf::{RepairedFile, SectionSizes};
use self::function::FunctionRepair;
pub use self::function::last_known_value;
pub use self::grounds::Reference;
pub use self::losses::Losses;
use crate::audit::Auditor;
use crate::dwarf::{Body, Damage, Program, ReplacedLists};
use crate::error::{InFile, Result};
use crate::measure::line_table::{self, Extra};
use crate::measure::plan::{Plan, UnitPlan};
use crate::model::Detail;

/// A number of bytes of scope, and of the variable instances that they belong to.
#[derive(Clone, Copy, Debug, Default, serde::Serialize)]
pub struct Amount {
    pub bytes: u64,
    pub instances: u64,
}

impl Amount {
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
    /// Junk in variables that have one expression for their whole scope, and so no list to replace.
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

#[derive(Default)]
pub struct Repair {
    pub lists: ReplacedLists,
    pub totals: Totals,
}

impl Repair {
    /// Units that are damaged are left as they are. Measuring the program reports them.
    pub fn of(program: &Program<'_>, auditor: &Auditor, reference: Option<&Reference<'_>>) -> Result<Self> {
        let plan = Plan::new(program, &program.code_units, Detail::Units);
        let units = plan.units.par_iter().with_max_len(1);
        let parts: Vec<Self> = units.filter_map(|unit| Self::of_unit(program, auditor, reference, unit).ok()).collect();
        program.check_steps().in_file(program.image.debug_name())?;
        let mut whole = Self::default();
        parts.into_iter().for_each(|part| whole.absorb(part));
        Ok(whole)
    }

    fn of_unit(
        program: &Program<'_>,
        auditor: &Auditor,
        reference: Option<&Reference<'_>>,
        plan: &UnitPlan,
    ) -> Result<Self, Damage> {
        const FUNCTIONS_PER_JOB: usize = 64;
        program.will_read(&program.unit(plan.unit).header);
        // Lines matter only for comparing with a reference.
        let rows = if reference.is_some() { line_table::read(program, plan, Extra::Rows)?.rows } else { Vec::new() };
        let parts = plan.functions.par_chunks(FUNCTIONS_PER_JOB).map(|functions| {
            let (mut part, mut body) = (Self::default(), Body::new(program));
            for function in functions {
                body.read(function.id)?;
                FunctionRepair { program, auditor, body: &body, rows: &rows, reference }.add_to(&mut part)?;
            }
            Ok(part)
        });
        parts.try_reduce(Self::default, |mut whole, part| {
            whole.absorb(part);
            Ok(whole)
        })
    }

    fn absorb(&mut self, part: Self) {
        self.lists.extend(part.lists);
        self.totals += part.totals;
    }
}
