//! Which objects an argument stands for, what they are called, and which of their sections are reported.

use std::path::{Component, Path, PathBuf};

use object::{BinaryFormat, Object, ObjectSection};
use rustc_hash::FxHashMap;

use crate::error::{Error, Result};
use crate::input::{Member, containers};

/// A fat file may hold archives, which may hold archives. A thin one may hold itself.
const DEEPEST_CONTAINER: usize = 8;

/// The objects at `path` in order, up to and including the first failure.
pub fn objects(path: &Path) -> Vec<Result<Member>> {
    let mut found = Vec::new();
    let outcome = open(path).and_then(|member| unpack(member, 0, &mut found));
    let mut objects: Vec<_> = found.into_iter().map(Ok).collect();
    if let Err(failure) = outcome {
        objects.push(Err(failure));
    }
    objects
}

fn open(path: &Path) -> Result<Member> {
    let inner = containers::inside_bundle(path)?;
    if inner.is_dir() {
        return Err(Error::in_file(path, "is a folder, and --statistics takes files; name those in it"));
    }
    if inner == path {
        return Member::open(path);
    }
    Member::open(&inner.components().filter(|part| *part != Component::CurDir).collect::<PathBuf>())
}

fn unpack(member: Member, depth: usize, found: &mut Vec<Member>) -> Result<()> {
    if depth > DEEPEST_CONTAINER {
        return Err(Error::in_file(&member.path, format_args!("archives nest past the limit of {DEEPEST_CONTAINER}")));
    }
    if member.is_archive() {
        return containers::archive_members(&member).into_iter().try_for_each(|inner| unpack(inner?, depth + 1, found));
    }
    let Some(slices) = containers::fat_slices(&member)? else {
        found.push(member);
        return Ok(());
    };
    slices.into_iter().try_for_each(|(_, slice)| unpack(slice, depth + 1, found))
}

/// Stored sizes summed by name, in order of first appearance.
pub fn debug_sections(file: &object::File<'_>) -> Vec<(String, u64)> {
    let prefixes: &[&str] = match file.format() {
        BinaryFormat::Elf => &[".debug", ".zdebug", ".gdb_index"],
        BinaryFormat::MachO => &["__debug", "__zdebug", "__apple", "__gdb_index", "__swift_ast"],
        BinaryFormat::Coff | BinaryFormat::Pe => &[".debug"],
        _ => &[],
    };
    let mut sizes: Vec<(String, u64)> = Vec::new();
    let mut positions = FxHashMap::default();
    for section in file.sections() {
        let Some(name) = section.name().ok().filter(|name| prefixes.iter().any(|it| name.starts_with(it))) else {
            continue;
        };
        let position = *positions.entry(name).or_insert_with(|| {
            sizes.push((name.to_owned(), 0));
            sizes.len() - 1
        });
        sizes[position].1 = sizes[position].1.wrapping_add(section.size());
    }
    sizes
}
