//! What a back end made of some modules under one policy.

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
    /// The model writes one. llc writes one for each input.
    pub objects: Vec<Vec<u8>>,
    pub build: Build,
    pub tally: SalvageCounts,
    pub model: Option<ModelFigures>,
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
