//! One *side* of a simulation's comparison: the objects that a back end made under one policy, and their figures.

use super::figures::ModelFigures;
use super::findings::Findings;
use super::parallel::in_parallel;
use super::policy::Policy;
use super::salvage::SalvageCounts;
use crate::error::{InFile, Result};
use crate::load::Loader;
use crate::model::{Build, CopyDetail, Detail};

pub const SIDES: [&str; 2] = ["before", "after"];

pub struct Side {
    pub policy: Policy,
    /// The object files. The simulator's own back end writes one in all, and llc writes one for each input.
    pub objects: Vec<Vec<u8>>,
    pub build: Build,
    pub tally: SalvageCounts,
    /// `None` if llc was the back end.
    pub model: Option<ModelFigures>,
    /// `None` unless the user asked for the values to be checked.
    pub findings: Option<Findings>,
}

impl Side {
    pub fn measured(policy: &Policy, objects: Vec<Vec<u8>>, tally: SalvageCounts) -> Result<Self> {
        let load = |object: &Vec<u8>| {
            let file = tempfile::NamedTempFile::with_suffix(".o").in_file(std::env::temp_dir())?;
            std::fs::write(&file, object).in_file(&file)?;
            Loader { copies: CopyDetail::Named, ..Loader::default() }.load(file.path(), Detail::Lines)
        };
        let mut build = Build::merge(policy.to_string(), in_parallel(objects.iter().collect(), load)?);
        build.units.iter_mut().for_each(|unit| unit.object.clear());
        Ok(Self { policy: policy.clone(), objects, build, tally, model: None, findings: None })
    }
}
