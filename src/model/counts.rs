//! Figures that add up: over instances, variables, functions and units alike.

use std::ops::AddAssign;

use super::{Ledgers, Ratio, add};

/// Ordered by how much each asks of a debugger.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum LocationKind {
    Constant,
    Register,
    Memory,
    Computed,
    SeveralRegisters,
    ImplicitPointer,
    EntryValue,
}

impl LocationKind {
    /// Each kind with its field name and its label, in the order of reports.
    pub const ALL: [(Self, &str, &str); 7] = [
        (Self::Register, "register_bytes", "register"),
        (Self::Memory, "memory_bytes", "memory"),
        (Self::Constant, "constant_bytes", "constant"),
        (Self::Computed, "computed_bytes", "computed"),
        (Self::SeveralRegisters, "multi_register_bytes", "several registers"),
        (Self::EntryValue, "entry_value_bytes", "entry value"),
        (Self::ImplicitPointer, "implicit_pointer_bytes", "implicit pointer"),
    ];

    pub fn is_registers(self) -> bool {
        matches!(self, Self::Register | Self::SeveralRegisters)
    }
}

pub const BUCKETS: [&str; 12] =
    ["0%", "<10%", "10-20%", "20-30%", "30-40%", "40-50%", "50-60%", "60-70%", "70-80%", "80-90%", "90-<100%", "100%"];

/// Counts of variable instances.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Counts {
    pub omitted: u64,
    pub scope_bytes: u64,
    pub partial_bytes: u64,
    /// Covered bytes, indexed by [`LocationKind`].
    pub by_kind: [u64; 7],
    /// Instances by the share of their scope that is covered, as in [`BUCKETS`].
    pub histogram: [u32; 12],
    /// Only `dbgstats audit` keeps these, and no snapshot does.
    pub audit: Option<Box<Ledgers>>,
}

impl Counts {
    pub fn variables(&self) -> u64 {
        self.histogram.iter().map(|&count| u64::from(count)).sum()
    }

    pub fn with_location(&self) -> u64 {
        self.variables() - u64::from(self.histogram[0])
    }

    pub fn wholly_covered(&self) -> u64 {
        self.histogram[BUCKETS.len() - 1].into()
    }

    pub fn covered_bytes(&self) -> u64 {
        self.by_kind.iter().fold(0, |sum, &bytes| sum.saturating_add(bytes))
    }

    pub fn uncovered_bytes(&self) -> u64 {
        self.scope_bytes.saturating_sub(self.covered_bytes())
    }

    pub fn bytes_of(&self, kind: LocationKind) -> u64 {
        self.by_kind[kind as usize]
    }

    pub fn located(&self) -> Ratio {
        Ratio::new(self.with_location(), self.variables())
    }

    pub fn coverage(&self) -> Ratio {
        Ratio::new(self.covered_bytes(), self.scope_bytes)
    }

    pub fn coverage_without_entry_values(&self) -> Ratio {
        Ratio::new(self.covered_bytes() - self.bytes_of(LocationKind::EntryValue), self.scope_bytes)
    }

    pub fn ledgers(&self) -> Ledgers {
        self.audit.as_deref().copied().unwrap_or_default()
    }

    /// The index in [`BUCKETS`] of an instance with these bytes.
    pub fn bucket(covered: u64, scope: u64) -> usize {
        match covered {
            0 => 0,
            _ if covered >= scope => BUCKETS.len() - 1,
            _ => 1 + (covered.saturating_mul(10) / scope) as usize,
        }
    }
}

impl AddAssign<&Self> for Counts {
    #[inline]
    fn add_assign(&mut self, other: &Self) {
        add(&mut self.omitted, other.omitted);
        add(&mut self.scope_bytes, other.scope_bytes);
        add(&mut self.partial_bytes, other.partial_bytes);
        for (sum, bytes) in self.by_kind.iter_mut().zip(other.by_kind) {
            add(sum, bytes);
        }
        for (sum, count) in self.histogram.iter_mut().zip(other.histogram) {
            *sum = sum.saturating_add(count);
        }
        if let Some(ledgers) = &other.audit {
            **self.audit.get_or_insert_default() += ledgers;
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct CodeCounts {
    pub functions: u64,
    pub function_bytes: u64,
    pub inlined_instances: u64,
    pub call_sites: u64,
}

impl AddAssign<&Self> for CodeCounts {
    fn add_assign(&mut self, other: &Self) {
        add(&mut self.functions, other.functions);
        add(&mut self.function_bytes, other.function_bytes);
        add(&mut self.inlined_instances, other.inlined_instances);
        add(&mut self.call_sites, other.call_sites);
    }
}

/// Everything that is counted for some set of functions.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Tally {
    pub code: CodeCounts,
    pub parameters: Counts,
    pub locals: Counts,
}

impl Tally {
    pub fn all(&self) -> Counts {
        let mut all = self.parameters.clone();
        all += &self.locals;
        all
    }

    pub fn counts_mut(&mut self, is_parameter: bool) -> &mut Counts {
        if is_parameter { &mut self.parameters } else { &mut self.locals }
    }
}

impl AddAssign<&Self> for Tally {
    fn add_assign(&mut self, other: &Self) {
        self.code += &other.code;
        self.parameters += &other.parameters;
        self.locals += &other.locals;
    }
}
