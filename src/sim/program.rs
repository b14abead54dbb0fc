//! An IR module that is ready for a back end, with what is known of how its debug records came about.

use std::sync::LazyLock;

use super::salvage::Provenance;
use crate::ir::Source;

pub struct Program {
    pub source: Source,
    /// The [`Provenance`] of each function's records. `None` unless the simulator ran the optimiser on the module.
    pub provenance: Option<Vec<Provenance>>,
}

impl Program {
    pub fn as_given(source: Source) -> Self {
        Self { source, provenance: None }
    }

    /// A module that the optimiser ran on while the simulator did not follow its records, so that none has a known
    /// provenance.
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
