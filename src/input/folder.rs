//! The objects below a folder, once each.

use std::hash::BuildHasher;
use std::path::{Path, PathBuf};

use object::{FileKind, Object, ObjectKind, ObjectSymbol, SymbolKind};
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};

use super::sections::{Flavor, has_units};
use super::{Member, Search, companion, containers, identify};
use crate::error::{Error, Result};

/// A file with one of these extensions is meant to be an object, so it is an error if it is not.
const OBJECT_EXTENSIONS: [&str; 5] = ["o", "obj", "a", "rlib", "ko"];

pub fn objects(folder: &Path, search: &Search) -> Vec<Result<Member>> {
    let mut found = Vec::new();
    let entries = walkdir::WalkDir::new(folder).sort_by_file_name().into_iter();
    for entry in entries.filter_entry(|entry| entry.depth() == 0 || !holds_compiler_probes(entry.path())) {
        match entry {
            // Links to files are followed, but not links to folders, which may lead anywhere.
            Ok(entry) if entry.path().is_file() => found.extend(objects_at(entry.path(), search)),
            Ok(_) => {}
            Err(cause) => found.push(Err(Error::in_file(folder, cause))),
        }
    }
    // Links, copies, and an archive's members beside their loose originals are the same object.
    let mut seen: FxHashMap<u64, Vec<Member>> = FxHashMap::default();
    found.retain(|member| {
        let Ok(member) = member else { return true };
        let alike = seen.entry(FxBuildHasher.hash_one(&*member.bytes)).or_default();
        let is_new = alike.iter().all(|earlier| *earlier.bytes != *member.bytes);
        if is_new {
            alike.push(member.clone());
        }
        is_new
    });
    // Link-time optimisation leaves objects without code beside the program that was made from them.
    let is_linked = |member: &Member| object::File::parse(&*member.bytes).is_ok_and(|it| identify::is_linked(&it));
    if found.iter().flatten().any(is_linked) {
        found.retain(|member| !member.as_ref().is_ok_and(|member| identify::is_lto_object(&member.bytes)));
    }
    join_debug_files(&mut found);
    // A unit is counted in the first object that has it. That should be its own object, so partial links go last.
    found.sort_by_cached_key(|member| member.as_ref().map_or(1, files_combined));
    found
}

/// CMake and Meson build small programs to learn about the compiler, and leave them in the build folder. They are no
/// part of the project, and have no debug info.
fn holds_compiler_probes(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default();
    let is_in_cmake_files = path.parent().is_some_and(|parent| parent.ends_with("CMakeFiles"));
    let is_of_cmake = name == "CMakeTmp" || name == "CMakeScratch" || path.join("CMakeSystem.cmake").is_file();
    name == "meson-private" || (is_in_cmake_files && is_of_cmake)
}

/// Pairs each stripped file with its debug file in the same folder, and removes that debug file from the list.
fn join_debug_files(found: &mut Vec<Result<Member>>) {
    let (mut by_id, mut by_name) = (FxHashMap::default(), FxHashMap::<PathBuf, Vec<Member>>::default());
    let mut stripped = Vec::new();
    for member in found.iter_mut().flatten() {
        let Ok(file) = object::File::parse(&*member.bytes) else { continue };
        let (id, link) = (identify::build_id(&file), companion::debug_link(&file));
        if !has_units(&file, Flavor::Main) {
            stripped.push((member, id, link));
        } else if member.name == member.path.display().to_string() {
            // It is a file of its own, not a member of an archive, so it can be a debug file.
            if let Some(id) = id {
                by_id.insert(id, member.path.clone());
            }
            by_name.entry(member.path.file_name().unwrap_or_default().into()).or_default().push(member.clone());
        }
    }
    let mut taken = FxHashSet::default();
    for (member, id, link) in stripped {
        let linked = || {
            let link = link?;
            let found = by_name.get(&link.name)?.iter().find(|it| crc32fast::hash(&it.bytes) == link.checksum)?;
            Some(found.path.clone())
        };
        member.debug_path = id.and_then(|id| by_id.get(&id).cloned()).or_else(linked);
        taken.extend(member.debug_path.clone());
    }
    found.retain(|member| !member.as_ref().is_ok_and(|member| taken.contains(&member.path)));
}

/// How many compiled files an ELF object was made from. `ld -r` keeps the file symbol of each.
fn files_combined(member: &Member) -> usize {
    let Ok(file) = object::File::parse(&*member.bytes) else { return 1 };
    if file.kind() != ObjectKind::Relocatable || file.format() != object::BinaryFormat::Elf {
        return 1;
    }
    file.symbols().filter(|symbol| symbol.kind() == SymbolKind::File).count().max(1)
}

fn objects_at(path: &Path, search: &Search) -> Vec<Result<Member>> {
    let expected = path.extension().is_some_and(|extension| OBJECT_EXTENSIONS.iter().any(|known| extension == *known));
    let file = Member::open(path).and_then(|file| match FileKind::parse(&*file.bytes) {
        // Java's class files share the fat signature.
        Ok(FileKind::MachOFat32 | FileKind::MachOFat64) if path.extension().is_none_or(|it| it != "class") => {
            containers::slice(file, search.architecture)
        }
        _ => Ok(file),
    });
    let Ok(file) = file else { return vec![file] };
    if file.is_archive() && path.extension().is_none_or(|extension| extension != "deb") {
        return containers::archive_objects(&file);
    }
    let wanted = match object::File::parse(&*file.bytes) {
        Ok(object) => {
            let only_split = has_units(&object, Flavor::Split) && !has_units(&object, Flavor::Main);
            // COFF has no signature, so other files can parse as one by chance.
            !only_split && (expected || object.format() != object::BinaryFormat::Coff)
        }
        Err(_) => expected || file.bytes.starts_with(&object::elf::ELFMAG),
    };
    if wanted { vec![Ok(file)] } else { Vec::new() }
}
