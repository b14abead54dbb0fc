//! Giving each function the same source file in two builds, so that the builds can be compared.
//!
//! A version 1 snapshot has one function in `<unknown>` where a new measurement has one for each file, and
//! under a prefix map it has a header's functions once for each folder that included it. Functions can be
//! folded together but not taken apart, so in both cases it is the build with more functions that is changed.

use std::borrow::Cow;
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::paths::{self, UNKNOWN_FILE};
use super::{Build, LineSet, SourceFunction};

/// Copies a borrowed build only if it has to change.
pub fn file_alike(old: &mut Cow<'_, Build>, new: &mut Cow<'_, Build>) {
    unite_headers(old, new);
    unite_headers(new, old);
    forget_files(new, old);
    forget_files(old, new);
}

/// Renames `DIR/x.h` to `x.h`, where `DIR` is a unit's compilation directory and `other` has only the shorter path.
fn unite_headers(build: &mut Cow<'_, Build>, other: &Build) {
    let folders = build.units.iter().map(|unit| unit.directory.as_str());
    let folders: FxHashSet<&str> = folders.filter(|folder| !folder.is_empty() && !paths::is_absolute(folder)).collect();
    if folders.is_empty() {
        return;
    }
    let (own, known) = rayon::join(|| files_of(build), || files_of(other));
    let shortened = |file: &str| {
        let cuts = file.rmatch_indices('/').filter(|&(slash, _)| folders.contains(&file[..slash]));
        cuts.map(|(slash, _)| &file[slash + 1..]).find(|rest| known.contains(rest)).map(Arc::from)
    };
    let unknown = own.into_iter().filter(|file| !known.contains(file));
    let moves: FxHashMap<String, Arc<str>> =
        unknown.filter_map(|file| Some((file.to_owned(), shortened(file)?))).collect();
    if moves.is_empty() {
        return;
    }
    let build = build.to_mut();
    let relocate = |file: &mut Arc<str>| {
        if let Some(moved) = moves.get(&**file) {
            *file = moved.clone();
        }
    };
    for function in &mut build.functions {
        relocate(&mut function.file);
        for variable in &mut function.variables {
            if let Some(file) = &mut variable.file {
                relocate(file);
            }
            // A variable names a file only if that is not its function's.
            variable.file.take_if(|file| *file == function.file);
        }
    }
    for unit in &mut build.units {
        if let Some(moved) = moves.get(&unit.path) {
            unit.path = moved.to_string();
        }
    }
    if let Some(provenance) = &mut build.provenance {
        provenance.map_paths(|path| moves.get(path).map_or(path, |to| to).to_owned());
    }
    SourceFunction::unite(&mut build.functions);
}

fn files_of(build: &Build) -> FxHashSet<&str> {
    let of_variables = build.variables().filter_map(|variable| variable.file.as_deref());
    let of_functions = build.functions.chunk_by(|a, b| a.file == b.file).map(|same| &*same[0].file);
    of_functions.chain(of_variables).chain(build.units.iter().map(|unit| unit.path.as_str())).collect()
}

/// Moves to `<unknown>` the functions that `other` has only there.
fn forget_files(build: &mut Cow<'_, Build>, other: &Build) {
    let unplaced = other.functions.iter().filter(|function| &*function.file == UNKNOWN_FILE);
    let unplaced: FxHashSet<(&str, u32)> = unplaced.map(|function| (&*function.name, function.line)).collect();
    if unplaced.is_empty() {
        return;
    }
    let is_namesake = |function: &SourceFunction| unplaced.contains(&(&*function.name, function.line));
    // Files are compared without their folders, since the two builds may come from different checkouts.
    let place = |function: &SourceFunction| (paths::file_name(&function.file).to_owned(), function.name.clone());
    let placed: FxHashSet<_> = other.functions.iter().filter(|it| is_namesake(it)).map(place).collect();
    let must_lose_file = |function: &SourceFunction| {
        &*function.file != UNKNOWN_FILE && is_namesake(function) && !placed.contains(&place(function))
    };
    if !build.functions.iter().any(must_lose_file) {
        return;
    }
    let build = build.to_mut();
    for function in build.functions.iter_mut().filter(|it| must_lose_file(it)) {
        let file = std::mem::replace(&mut function.file, UNKNOWN_FILE.into());
        function.lines = LineSet::default();
        for variable in &mut function.variables {
            variable.lines = LineSet::default();
            if variable.is_declared_in_function() {
                variable.file = Some(file.clone());
            }
        }
    }
    SourceFunction::unite(&mut build.functions);
}
