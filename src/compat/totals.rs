//! What the walk of the entries adds up. Any two sets of totals merge, in either order.

use std::num::Saturating;

use rayon::prelude::*;
use rustc_hash::{FxHashMap, FxHashSet};

use super::digest::Digest;

pub type Sum = Saturating<u64>;

/// 0%, the ten tenths, and 100%.
#[derive(Clone, Copy, Default)]
pub struct Histogram(pub [Sum; 12]);

impl Histogram {
    pub fn add(&mut self, covered: u64, scope_size: u64) {
        let bucket = match covered {
            0 => 0,
            _ if covered >= scope_size => 11,
            _ => (100.0 * covered as f64 / scope_size as f64) as usize / 10 + 1,
        };
        self.0[bucket] += 1;
    }

    fn absorb(&mut self, other: &Self) {
        for (mine, theirs) in self.0.iter_mut().zip(other.0) {
            *mine += theirs;
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Parameter,
    Local,
    /// Constant members, which count only among all variables.
    Other,
}

/// The figures of one kind of variable.
#[derive(Clone, Copy, Default)]
pub struct VariableTotals {
    pub scope_bytes: Sum,
    pub covered_bytes: Sum,
    pub entry_value_bytes: Sum,
    pub histogram: Histogram,
    pub histogram_without_entry_values: Histogram,
    /// This and its three subsets leave out artificial variables.
    pub written: Sum,
    pub with_source_location: Sum,
    pub with_type: Sum,
    pub with_location: Sum,
}

impl VariableTotals {
    fn absorb(&mut self, other: &Self) {
        self.scope_bytes += other.scope_bytes;
        self.covered_bytes += other.covered_bytes;
        self.entry_value_bytes += other.entry_value_bytes;
        self.histogram.absorb(&other.histogram);
        self.histogram_without_entry_values.absorb(&other.histogram_without_entry_values);
        self.written += other.written;
        self.with_source_location += other.with_source_location;
        self.with_type += other.with_type;
        self.with_location += other.with_location;
    }
}

/// All instances of one function.
#[derive(Clone, Copy, Default)]
pub struct FunctionInstances {
    pub instances: u64,
    pub has_source_location: bool,
}

#[derive(Default)]
pub struct Totals {
    pub groups: FxHashMap<Digest, FunctionInstances>,
    /// Each variable's identity, with its function's if it has one.
    pub identities: FxHashSet<(Option<Digest>, Digest)>,
    pub out_of_line: Sum,
    pub inlined: Sum,
    pub inlined_with_origin: Sum,
    pub globals: Sum,
    pub located: Sum,
    pub call_site_entries: Sum,
    pub call_sites: Sum,
    pub call_site_parameters: Sum,
    pub any_scope_bytes: Sum,
    pub function_bytes: Sum,
    pub inlined_bytes: Sum,
    pub families: [VariableTotals; 3],
}

impl Totals {
    pub fn family(&mut self, kind: Kind) -> &mut VariableTotals {
        &mut self.families[kind as usize]
    }

    pub fn all_variables(&self) -> VariableTotals {
        let mut all = VariableTotals::default();
        for family in &self.families {
            all.absorb(family);
        }
        all
    }

    /// Every instance of a function is taken to have every variable that any of them has.
    pub fn source_variables(&self) -> Sum {
        let instances = self.identities.par_iter().filter_map(|(function, _)| {
            let group = self.groups.get(function.as_ref()?)?;
            Some(group.instances)
        });
        self.globals + Saturating(instances.reduce(|| 0, u64::saturating_add))
    }

    pub fn merged(mut self, mut other: Self) -> Self {
        if self.identities.len() < other.identities.len() {
            std::mem::swap(&mut self, &mut other);
        }
        for (key, theirs) in other.groups {
            let group = self.groups.entry(key).or_default();
            group.instances += theirs.instances;
            group.has_source_location |= theirs.has_source_location;
        }
        self.identities.extend(other.identities);
        self.out_of_line += other.out_of_line;
        self.inlined += other.inlined;
        self.inlined_with_origin += other.inlined_with_origin;
        self.globals += other.globals;
        self.located += other.located;
        self.call_site_entries += other.call_site_entries;
        self.call_sites += other.call_sites;
        self.call_site_parameters += other.call_site_parameters;
        self.any_scope_bytes += other.any_scope_bytes;
        self.function_bytes += other.function_bytes;
        self.inlined_bytes += other.inlined_bytes;
        for (mine, theirs) in self.families.iter_mut().zip(&other.families) {
            mine.absorb(theirs);
        }
        self
    }
}
