//! A module on its way to a back end.

use std::sync::LazyLock;

use super::salvage::Provenance;
use crate::ir::Source;

pub struct Program {
    pub source: Source,
    /// For each function, if the module has been through the optimiser under a policy.
    pub provenance: Option<Vec<Provenance>>,
}

impl Program {
    pub fn as_given(source: Source) -> Self {
        Self { source, provenance: None }
    }

    /// A module that the optimiser ran on without twins, so that no record has a known provenance.
    pub fn optimised(source: Source) -> Self {
        Self { source, provenance: Some(Vec::new()) }
    }

    /// `function` is an index into the module's functions. `None` unless the simulator ran the optimiser on the module.
    pub fn provenance_of(&self, function: usize) -> Option<&Provenance> {
        static NONE_KNOWN: LazyLock<Provenance> = LazyLock::new(Provenance::new);
        let by_function = self.provenance.as_ref()?;
        Some(by_function.get(function).unwrap_or(&NONE_KNOWN))
    }
}

pub fn names_of(programs: &[Program]) -> String {
    programs.iter().map(|program| program.source.path.display().to_string()).collect::<Vec<_>>().join(", ")
}
