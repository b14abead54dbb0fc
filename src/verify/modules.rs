//! Choosing which modules to watch. A *module* is an executable or a shared library. To *watch* one is to put
//! breakpoints in it, and to compare its variables between the build under test and the unoptimised reference.
//!
//! The two programs that the user names are always watched. So is any other file that the build loads, if the reference
//! loads a file of the same name, both have debug info, and the reference's is unoptimised. Only a run can tell what a
//! program loads.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::code_file::CodeFiles;
use super::run::{Conditions, Job, Launch, ModuleId, Resume};
use crate::code::Machine;
use crate::dwarf::Program;
use crate::error::{Error, InFile, Result};
use crate::input::Image;
use crate::load::{Loader, read_snapshot};

/// A file's debug info and code.
pub struct Module {
    /// The file's path as the user wrote it, or as `/proc` lists it for a file that a run has loaded.
    pub name: String,
    /// The path by which gdb runs a program: its folder with symbolic links resolved, and its name as given.
    pub path: PathBuf,
    /// With every link resolved, as `/proc` lists it.
    pub real_path: PathBuf,
    pub image: Image,
    pub machine: Arc<Machine>,
}

impl Module {
    pub fn load(path: &Path, loader: &Loader) -> Result<Self> {
        let (mut images, _) = loader.images(path)?;
        let image = images.swap_remove(0);
        let text = image.text()?;
        if (text.format, text.architecture) != (Some(object::BinaryFormat::Elf), Some(object::Architecture::X86_64)) {
            return Err(refusal(path, "is for another system or processor"));
        }
        if text.is_unlinked || !text.has_code() {
            return Err(refusal(path, "is an object, a library or a debug file"));
        }
        let absolute = std::path::absolute(path).in_file(path)?;
        let folder = absolute.parent().unwrap_or(&absolute).canonicalize().in_file(path)?;
        Ok(Self {
            name: path.display().to_string(),
            path: folder.join(absolute.file_name().unwrap_or_default()),
            real_path: path.canonicalize().in_file(path)?,
            machine: Arc::new(Machine::new(text).in_file(path)?),
            image,
        })
    }

    /// Refuses a file that cannot be run here.
    pub fn load_program(path: &Path, loader: &Loader) -> Result<Self> {
        if path.is_dir() {
            return Err(refusal(path, "is a folder"));
        } else if read_snapshot(path)?.is_some() {
            return Err(refusal(path, "is a snapshot"));
        }
        let module = Self::load(path, loader)?;
        let text = &module.machine.text;
        if text.entry == 0 || !text.is_code(text.entry) {
            return Err(refusal(path, "is an object, a library or a debug file"));
        }
        Ok(module)
    }

    /// The files that the dynamic loader maps at start-up. The program is run as far as its entry point, and killed.
    pub fn linked_files(&self, launch: &Launch, files: &CodeFiles) -> Result<BTreeSet<PathBuf>> {
        let breakpoints = &[ModuleId::PROGRAM.at(self.machine.text.entry)];
        let (modules, conditions) = (vec![self.real_path.as_path()], Conditions::default());
        let job = Job { program: &self.path, modules, files, launch, conditions, breakpoints };
        Ok(super::process::run(job, &mut |_| Resume::EndRun).in_file(&self.name)?.files)
    }

    fn has_unoptimised_unit(&self) -> bool {
        let program = Program::open(&self.image);
        program.code_units.iter().any(|&id| program.is_unoptimised(program.unit(id)))
    }
}

fn refusal(path: &Path, what: &str) -> Error {
    Error::in_file(path, format_args!("{what}; verify needs a linked x86-64 Linux program"))
}

/// Why a file that the build has loaded is not watched.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum UnwatchedReason {
    /// The reference loads the very same file, so there is nothing to compare.
    SameFile,
    NotInReference,
    NoDebugInfo,
    ReferenceIsOptimised,
}

/// The watched modules of each side, indexed by `ModuleId`.
pub struct WatchedModules {
    pub reference: Vec<Module>,
    pub build: Vec<Module>,
}

/// What has been decided about the files that the runs have loaded.
#[derive(Default)]
pub struct ModuleSearch {
    /// By their real paths in the build's run.
    pub unwatched: BTreeMap<PathBuf, UnwatchedReason>,
    /// The pairs that should be watched and are not yet, the reference's first.
    pub found: Vec<[Module; 2]>,
}

impl ModuleSearch {
    /// Takes the files that a run of the reference and a run of the build have loaded.
    pub fn add(&mut self, [reference, build]: [&BTreeSet<PathBuf>; 2], watched: &WatchedModules, loader: &Loader) {
        for path in build {
            let is_watched = watched.build.iter().any(|module| module.real_path == *path);
            // `NotInReference` is not final: on another input, the reference may load a file of that name.
            let is_ruled_out = self.unwatched.get(path).is_some_and(|&it| it != UnwatchedReason::NotInReference);
            if is_watched || is_ruled_out {
                continue;
            }
            self.unwatched.remove(path);
            match self.find_pair(path, [reference, build], watched, loader) {
                Ok(pair) => self.found.push(pair),
                Err(reason) => _ = self.unwatched.insert(path.clone(), reason),
            }
        }
    }

    /// Loads the build's file at `path`, and the reference's file of the same name. The reference's comes first.
    fn find_pair(
        &self,
        path: &Path,
        [reference, build]: [&BTreeSet<PathBuf>; 2],
        watched: &WatchedModules,
        loader: &Loader,
    ) -> Result<[Module; 2], UnwatchedReason> {
        if reference.contains(path) {
            return Err(UnwatchedReason::SameFile);
        }
        // A file cannot be the partner if the build loads it too, or if it is the partner of another file already.
        let is_taken = |other: &PathBuf| {
            let mut taken = watched.reference.iter().chain(self.found.iter().map(|[module, _]| module));
            build.contains(other) || taken.any(|module| module.real_path == *other)
        };
        let partner = reference.iter().find(|other| other.file_name() == path.file_name() && !is_taken(other));
        let partner = partner.ok_or(UnwatchedReason::NotInReference)?;
        let load = |path| Module::load(path, loader).map_err(|_| UnwatchedReason::NoDebugInfo);
        let pair = [load(partner)?, load(path)?];
        if pair[0].has_unoptimised_unit() { Ok(pair) } else { Err(UnwatchedReason::ReferenceIsOptimised) }
    }

    pub fn move_found_into(&mut self, watched: &mut WatchedModules) {
        for [reference, build] in self.found.drain(..) {
            watched.reference.push(reference);
            watched.build.push(build);
        }
    }
}
