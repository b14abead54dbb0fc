//! The input that `explain` is asked about: a file with code, or a *snapshot*, which is a saved measurement. A file
//! with code can answer any question, and a snapshot only those about a function.

use std::path::Path;

use super::{Target, candidates, place_with_declaration};
use crate::error::{Error, Result};
use crate::input::Image;
use crate::load::{Loader, read_snapshot};
use crate::model::names::is_called;
use crate::model::paths::Root;
use crate::model::{Build, Gap};

/// What a path holds, kept alive while a [`Subject`] borrows from it.
pub enum Contents {
    Code { name: String, images: Vec<Image>, gaps: Vec<Gap> },
    Snapshot(Box<Build>),
}

pub enum Subject<'a> {
    Code(Target<'a>),
    Snapshot(&'a Build),
}

impl Contents {
    pub fn read(path: &Path, loader: &Loader) -> Result<Self> {
        let Some(mut build) = read_snapshot(path)? else {
            let (images, gaps) = loader.images(path)?;
            return Ok(Self::Code { name: path.display().to_string(), images, gaps });
        };
        build.name = path.display().to_string();
        build.map_paths(&loader.path_maps);
        Ok(Self::Snapshot(Box::new(build)))
    }

    pub fn open<'a>(&'a self, loader: &'a Loader) -> Subject<'a> {
        match self {
            Self::Code { name, images, gaps } => Subject::Code(Target::new(name.clone(), images, gaps.clone(), loader)),
            Self::Snapshot(build) => Subject::Snapshot(build),
        }
    }
}

impl<'a> Subject<'a> {
    /// A build that has at least the functions of this name.
    pub fn functions_called(&self, name: &str) -> Result<Build> {
        match self {
            Self::Code(target) => target.functions_called(name),
            Self::Snapshot(build) => Ok((*build).clone()),
        }
    }

    pub fn code(&self) -> Result<&Target<'a>> {
        match self {
            Self::Code(target) => Ok(target),
            Self::Snapshot(build) => Err(Error::in_file(
                &build.name,
                "is a snapshot, which has no addresses; ask about the function instead",
            )),
        }
    }

    /// `file` is a path after `--path-map`.
    pub fn checksum_of(&self, file: &str) -> Option<u64> {
        match self {
            Self::Code(target) => target.checksum_of(file),
            Self::Snapshot(build) => build.checksum_of(file),
        }
    }

    /// The subject's name, and the parts of its debug info that have turned out to be missing or corrupt.
    pub fn gaps(&self) -> (&str, Vec<Gap>) {
        match self {
            Self::Code(target) => (&target.name, target.gaps()),
            Self::Snapshot(build) => (&build.name, build.gaps.clone()),
        }
    }

    /// The error for a function that was not found. `build` is what `functions_called` returned for the name.
    pub fn unknown_function(&self, name: &str, build: &Build) -> Error {
        let root = Root::of(build);
        let last_name = name.rsplit("::").next().unwrap_or(name);
        let same_name = build.functions.iter().filter(|it| is_called(&it.name, last_name));
        let elsewhere: Vec<String> = same_name.map(|function| place_with_declaration(&root, function)).collect();
        if !elsewhere.is_empty() {
            let problem = format_args!("has no function {name} there; did you mean:");
            return candidates::listing(&build.name, problem, &elsewhere);
        }
        let known = match self {
            Self::Code(target) if target.file(name).is_ok() => {
                return Error::in_file(
                    &build.name,
                    format_args!("{name} is a source file; add a line, as in {name}:10"),
                );
            }
            Self::Code(target) => target.function_names(),
            Self::Snapshot(build) => build.functions.iter().map(|function| function.name.to_string()).collect(),
        };
        candidates::unknown(
            &build.name,
            format_args!("has no function {name} with code in its debug info"),
            name,
            known,
        )
    }
}
