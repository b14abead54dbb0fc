//! A Mach-O debug map: the linker leaves DWARF in the objects and lists what it kept of each.

use std::path::Path;

use object::{Object, ObjectSymbol};
use rustc_hash::{FxHashMap, FxHashSet};

use super::code::Kept;
use super::companion::{first_accepted, folder_of, moved_under, path_from};
use super::{Member, Search, containers, identify};
use crate::error::{Error, Result};

/// The objects that `file` names, or why each is unusable. Empty if it has no map.
pub fn objects(member: &Member, file: &object::File<'_>, search: &Search) -> Vec<Result<Member>> {
    let map = file.object_map();
    let mut kept = vec![Vec::new(); map.objects().len()];
    let mut functions: Vec<_> = map.symbols().iter().filter(|symbol| symbol.size() > 0).collect();
    functions.sort_by_key(|function| function.object_index());
    let mut addresses = FxHashSet::default();
    for function in functions.into_iter().filter(|function| addresses.insert(function.address())) {
        kept[function.object_index()].push((function.name().to_vec(), function.size()));
    }

    let folder = folder_of(&member.path);
    let mut archives = FxHashMap::default();
    let mut open = |entry: &object::ObjectMapFile<'_>, functions: Vec<(Vec<u8>, u64)>| {
        let path = path_from(entry.path());
        let candidates = archives.entry(path.clone()).or_insert_with(|| {
            let bases = search.debug_dirs.iter().map(|dir| dir.as_path()).chain([folder.as_path()]);
            let places = std::iter::once(folder.join(&path)).chain(bases.flat_map(|base| moved_under(base, &path)));
            first_accepted(places, |path: &Path| containers::objects_in_file(path, Some(file.architecture())))
        });
        let missing =
            format_args!("its debug map names {}, which was not found; give --debug-dir or a dSYM", path.display());
        let candidates =
            candidates.as_ref().map_err(Error::clone)?.as_ref().ok_or_else(|| Error::in_file(&member.name, missing))?;
        let suffix = entry.member().map(|name| format!("({})", String::from_utf8_lossy(name))).unwrap_or_default();
        let found = candidates.iter().find(|it| it.name.ends_with(&suffix) && defines(it, &functions));
        let stale = format_args!("has changed since {} was linked; link again", member.name);
        let found = found.ok_or_else(|| Error::in_file(format!("{}{suffix}", path.display()), stale))?;
        Ok(Member { kept: Kept::Only(functions), ..found.clone() })
    };
    map.objects().iter().zip(kept).map(|(entry, functions)| open(entry, functions)).collect()
}

/// Whether the object still has each function, with room for the size it was linked at.
fn defines(object: &Member, functions: &[(Vec<u8>, u64)]) -> bool {
    let Ok(file) = identify::parse(&object.name, &object.bytes) else { return false };
    let addresses: FxHashMap<&[u8], u64> =
        file.symbols().filter_map(|symbol| Some((symbol.name_bytes().ok()?, symbol.address()))).collect();
    let found = functions.iter().map(|(name, size)| Some((*addresses.get(name.as_slice())?, *size)));
    let Some(mut found) = found.collect::<Option<Vec<_>>>() else { return false };
    found.sort_unstable();
    found.windows(2).all(|pair| pair[0].0 == pair[1].0 || pair[1].0 - pair[0].0 >= pair[0].1)
}
