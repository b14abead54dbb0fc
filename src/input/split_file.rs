//! One file of split DWARF: a package, or a `.dwo` file.

use std::path::{Path, PathBuf};

use super::placement::{Placement, SectionLayout};
use super::sections::{Flavor, Sections, stored_sizes};
use super::{Member, identify};
use crate::error::{InFile, Result};

pub struct SplitFile {
    pub path: PathBuf,
    pub sections: Sections,
    pub sizes: Vec<(String, u64)>,
}

impl SplitFile {
    pub fn open(path: &Path) -> Result<Self> {
        Self::read(&Member::open(path)?)
    }

    pub(super) fn read(member: &Member) -> Result<Self> {
        let file = identify::parse(&member.name, &member.bytes)?;
        let sections =
            Sections::read(&member.bytes, &file, &Placement::new(&file, SectionLayout::Spread), Flavor::Split);
        let sections = sections.in_file(&member.name)?;
        let sizes =
            stored_sizes(&file).into_iter().filter(|(name, _)| name.ends_with(".dwo") || name.ends_with("_index"));
        Ok(Self { path: member.path.clone(), sections, sizes: sizes.collect() })
    }
}
