//! Joining each skeleton unit to its split unit.

use std::path::PathBuf;
use std::sync::Arc;

use gimli::{DwarfPackage, DwoId};
use rayon::prelude::*;

use super::program::dwarf_of;
use super::unit::Dwarf;
use super::{Damage, Program, Slice, Unit, UnitId};
use crate::error::{Error, Result};
use crate::input::SplitFile;
use crate::model::{Gap, GapKind};

/// What a skeleton says of its split unit.
struct Skeleton {
    /// Its place among the code units.
    position: usize,
    id: u64,
    directory: PathBuf,
    name: PathBuf,
}

impl<'d> Program<'d> {
    pub(super) fn attach_split_units(&mut self) {
        let image = self.image;
        let mut wanted = self.skeletons();
        if wanted.is_empty() {
            return;
        }
        let package = image.package.get_or_init(|| image.find_package());
        let mut package_error = package.as_ref().err().cloned();
        if let Ok(Some(file)) = package {
            package_error = Some(match self.attach_package(file, &mut wanted) {
                Ok(()) => Error::in_file(&file.path, "lacks it"),
                Err(cause) => Error::in_file(&file.path, format_args!("is corrupt: {cause}")),
            });
        }

        let files =
            image.dwo_files.get_or_init(|| wanted.par_iter().map(|it| self.find_dwo(it, &package_error)).collect());
        let read =
            |file: &'d Result<SplitFile>| file.as_ref().ok().map(|file| self.read_units(&self.split_dwarf(file)));
        let units: Vec<_> = files.par_iter().map(read).collect();
        for ((wanted, file), units) in wanted.iter().zip(files).zip(units) {
            match file {
                Ok(file) => {
                    self.allow_steps_for(&file.sections);
                    self.split_sizes.extend_from_slice(&file.sizes);
                    self.attach(wanted, file, units.unwrap_or_default());
                }
                Err(error) => self.gaps.push(Gap::new(GapKind::SplitUnit, error)),
            }
        }
    }

    fn skeletons(&self) -> Vec<Skeleton> {
        let path = |bytes: &[u8]| PathBuf::from(String::from_utf8_lossy(bytes).into_owned());
        let wanted = |(position, &id): (usize, &UnitId)| {
            let unit = self.unit(id);
            // Clang's modules are also linked by skeletons, but hold only types.
            let name = unit.dwo_name().filter(|name| !name.ends_with(b".pcm") && !name.ends_with(b".pch"))?;
            Some(Skeleton { position, id: unit.dwo_id?, directory: path(unit.directory), name: path(name) })
        };
        self.code_units.iter().enumerate().filter_map(wanted).collect()
    }

    fn split_dwarf<'f>(&self, file: &'f SplitFile) -> Arc<Dwarf<'f>>
    where
        'd: 'f,
    {
        let mut dwarf = dwarf_of(&file.sections);
        dwarf.make_dwo(&self.main);
        Arc::new(dwarf)
    }

    fn find_dwo(&self, wanted: &Skeleton, package_error: &Option<Error>) -> Result<SplitFile> {
        let owner = &self.image.member.name;
        let check = |file: &SplitFile| {
            let units = self.read_units(&self.split_dwarf(file));
            if units.iter().flatten().any(|unit| unit.dwo_id == Some(wanted.id)) {
                return Ok(());
            }
            Err(match units.into_iter().find_map(Result::err) {
                Some((_, cause)) if cause.is_unsupported => Error::in_file(&file.path, cause),
                Some((_, cause)) => Error::in_file(&file.path, format_args!("is corrupt: {cause}")),
                None => Error::in_file(
                    &file.path,
                    format_args!("is from another build than {owner}: its id differs; build again"),
                ),
            })
        };
        self.image.find_dwo(&wanted.directory, &wanted.name, check)?.ok_or_else(|| {
            let package = package_error.as_ref().map_or("there is no .dwp".to_owned(), Error::to_string);
            let name = wanted.name.display();
            Error::in_file(
                owner,
                format_args!("split DWARF file {name} was not found, and {package}; give --debug-dir"),
            )
        })
    }

    /// Removes from `wanted` the units that the package holds.
    fn attach_package(&mut self, file: &'d SplitFile, wanted: &mut Vec<Skeleton>) -> Result<(), Damage> {
        let slice = |data| Slice::new(data, file.sections.endian);
        let package = DwarfPackage::load(|id| Ok::<_, gimli::Error>(slice(file.sections.get(id))), slice(&[]))?;
        self.allow_steps_for(&file.sections);
        let read = |wanted: &Skeleton| {
            Ok(package.find_cu(DwoId(wanted.id), &self.main)?.map(|it| self.read_units(&Arc::new(it))))
        };
        let found = wanted.par_iter().map(read).collect::<Result<Vec<_>, Damage>>()?;
        // The rows of a package's index count from 1.
        let read_types = |row| Ok(self.read_units(&Arc::new(package.tu_sections(row + 1, &self.main)?)));
        let types =
            (0..package.tu_index.unit_count()).into_par_iter().map(read_types).collect::<Result<Vec<_>, Damage>>()?;

        self.split_sizes.extend_from_slice(&file.sizes);
        for units in types {
            self.add_file(file.path.display().to_string(), units);
        }
        for (skeleton, units) in std::mem::take(wanted).into_iter().zip(found) {
            match units {
                Some(units) => self.attach(&skeleton, file, units),
                None => wanted.push(skeleton),
            }
        }
        Ok(())
    }

    fn attach(&mut self, wanted: &Skeleton, file: &SplitFile, units: Vec<Result<Unit<'d>, (usize, Damage)>>) {
        let added = self.add_file(file.path.display().to_string(), units);
        let (earlier, added) = self.units.split_at_mut(added.start);
        let skeleton = &earlier[self.code_units[wanted.position].0 as usize];
        let Some(unit) = added.iter_mut().find(|unit| unit.dwo_id == Some(wanted.id)) else {
            let cause = format_args!("does not hold the unit of {} that its index lists", wanted.name.display());
            self.gaps.push(Gap::new(GapKind::SplitUnit, &Error::in_file(&file.path, cause)));
            return;
        };
        unit.adopt(skeleton);
        self.code_units[wanted.position] = unit.id;
    }
}
