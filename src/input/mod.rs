//! From a path to debug sections. The only other module that reads object files is `compat`, which has to see them
//! as llvm-dwarfdump does.
//!
//! [`Input`] lists the objects that a path stands for, and [`Image`] loads one of them.

mod bytes;
mod candidates;
mod checkout;
mod code;
mod companion;
pub mod containers;
mod data;
mod debug_map;
mod debuginfod;
pub mod files_read;
mod folder;
mod groups;
pub mod identify;
mod image;
mod inflate;
mod link;
pub mod machine;
mod mapping;
mod placement;
mod processor;
mod provenance;
mod relocate;
mod sections;
mod shards;
mod sources;
mod split;
mod split_file;
mod stored;
mod text;
mod wasm;

use std::path::{Path, PathBuf};

use object::{Object, ObjectKind};
use rustc_hash::FxHashSet;

pub use bytes::Bytes;
pub use checkout::Checkouts;
pub use code::Symbol;
pub use containers::Member;
pub use debug_map::MappedProgram;
pub use image::Image;
pub use processor::Processor;
pub use provenance::FileSymbols;
pub use sections::Sections;
pub use sources::{NoSource, Source, Sources};
pub use split_file::SplitFile;
pub use text::Text;

use crate::error::{Error, Result};

/// Where to look for debug info that is not in the file itself.
#[derive(Clone, Debug, Default)]
pub struct Search {
    pub debug_file: Option<PathBuf>,
    pub debug_dirs: Vec<PathBuf>,
    /// The slice to take from a fat file.
    pub architecture: Option<Processor>,
}

/// The objects that one path stands for.
#[derive(Default)]
pub struct Input {
    pub name: String,
    /// Relocatable objects, or the one file that was named.
    pub objects: Vec<Member>,
    /// Linked files in a folder, which may repeat the objects' code.
    pub linked: Vec<Member>,
    /// Objects that should be there and cannot be read.
    pub missing: Vec<Error>,
    /// Whether the path named one object, so that its failure leaves nothing to measure.
    pub is_single: bool,
    /// Set if the objects are those of a program's debug map.
    pub mapped_program: Option<MappedProgram>,
}

impl Input {
    pub fn open(path: &Path, search: &Search) -> Result<Self> {
        let name = path.display().to_string();
        if containers::inside_bundle(path)?.is_dir() {
            let found = folder::objects(path, search);
            if found.is_empty() {
                return Err(Error::in_file(path, "holds no object files; give the folder that the build writes to"));
            }
            return Self::of_several(name, found, search);
        }
        Self::of_file(name, containers::single_object(path, search.architecture)?, search)
    }

    pub fn of_file(name: String, member: Member, search: &Search) -> Result<Self> {
        if member.is_archive() {
            return Self::of_several(name, containers::archive_objects(&member), search);
        }
        let file = identify::parse(&member.name, &member.bytes)?;
        if file.format() == object::BinaryFormat::MachO && !sections::has_units(&file, sections::Flavor::Main) {
            let mapped = debug_map::objects(&member, &file, search);
            if !mapped.is_empty()
                && matches!(companion::debug_file(&member, &file, search)?, companion::DebugFile::Unnamed { .. })
            {
                return Ok(Self {
                    mapped_program: Some(MappedProgram::read(&file)),
                    ..Self::of_several(name, mapped, search)?
                });
            }
        }
        Ok(Self { name, objects: vec![member.clone()], is_single: true, ..Self::default() })
    }

    fn of_several(name: String, found: Vec<Result<Member>>, search: &Search) -> Result<Self> {
        if search.debug_file.is_some() {
            return Err(Error::in_file(name, "holds several objects, and --debug-file is for one; use --debug-dir"));
        }
        let mut input = Self { name, ..Self::default() };
        let mut supplied = FxHashSet::default();
        for member in found {
            if let Err(error) = member.and_then(|member| input.add(member, &mut supplied)) {
                input.missing.push(error);
            }
        }
        Ok(input)
    }

    /// As in a link, the first object to define an inline function or template instance supplies it.
    fn add(&mut self, mut member: Member, supplied: &mut FxHashSet<Vec<u8>>) -> Result<()> {
        let bytes = member.bytes.clone();
        let file = identify::parse(&member.name, &bytes)?;
        if file.kind() != ObjectKind::Relocatable {
            self.linked.push(member);
            return Ok(());
        }
        if matches!(member.kept, code::KeptCode::All) {
            let names: FxHashSet<Vec<u8>> = code::shareable_names(&file).into_iter().map(Vec::from).collect();
            let mut repeats = FxHashSet::default();
            for name in names {
                let is_first = supplied.insert(name.clone());
                if !is_first {
                    repeats.insert(name);
                }
            }
            if !repeats.is_empty() {
                member.kept = code::KeptCode::AllBut(repeats);
            }
        }
        self.objects.push(member);
        Ok(())
    }
}
