//! A Mach-O debug map: the linker leaves DWARF in the objects and lists what it kept of each.
//!
//! The map records when each object was written. Copying a tree changes all those times, so an object is refused for
//! its time only if another in its folder still has the recorded one. One in an archive is not checked.

use std::path::{Path, PathBuf};
use std::time::UNIX_EPOCH;

use object::read::macho::{MachHeader, MachOFile, Nlist};
use object::{Object, ObjectMapFile, ObjectSection, ObjectSymbol};
use rustc_hash::{FxHashMap, FxHashSet};

use super::candidates::{folder_of, moved_under, path_from};
use super::code::{Code, KeptCode, function_symbols};
use super::placement::{Placement, SectionLayout, is_code};
use super::{Member, Processor, Search, containers, identify};
use crate::error::{Error, Result};

/// Zip files and FAT disks round times to this many seconds.
const COARSEST_CLOCK: u64 = 2;

/// Names, each with the size that it was linked at.
type LinkedFunctions = Vec<(Vec<u8>, u64)>;

/// What only the program itself can tell, since its map leaves out the objects built without `-g`.
pub struct MappedProgram {
    pub code_bytes: u64,
    pub unlisted_symbols: Vec<String>,
}

impl MappedProgram {
    pub fn read(file: &object::File<'_>) -> Self {
        let placement = Placement::new(file, SectionLayout::Spread);
        let code = Code::read(file, &placement, &KeptCode::All);
        let listed: FxHashSet<u64> = file.object_map().symbols().iter().map(|symbol| symbol.address()).collect();
        let mut symbols = function_symbols(file, &placement);
        symbols.retain(|symbol| code.contains(symbol.address) && !listed.contains(&symbol.address));
        Self { code_bytes: code.size, unlisted_symbols: symbols.into_iter().map(|symbol| symbol.name).collect() }
    }
}

/// The objects that `file` names, or why each is unusable. Empty if it has no map.
pub fn objects(program: &Member, file: &object::File<'_>, search: &Search) -> Vec<Result<Member>> {
    let map = file.object_map();
    let mut kept = vec![Vec::new(); map.objects().len()];
    let mut functions: Vec<_> = map.symbols().iter().filter(|symbol| symbol.size() > 0).collect();
    functions.sort_by_key(|function| function.object_index());
    let mut addresses = FxHashSet::default();
    for function in functions {
        // Of functions that were folded to one address, that of the first object is kept.
        if addresses.insert(function.address()) {
            kept[function.object_index()].push((function.name().to_vec(), function.size()));
        }
    }

    let (folder, processor) = (folder_of(&program.path), Processor::of(file));
    let mut finder = Finder { program, folder, search, processor, opened: FxHashMap::default() };
    let mut found: Vec<_> = map.objects().iter().zip(kept).map(|(entry, kept)| finder.find(entry, kept)).collect();
    refuse_rewritten(&mut found, file, program);
    found
}

struct Finder<'a> {
    program: &'a Member,
    folder: PathBuf,
    search: &'a Search,
    processor: Processor,
    /// An archive is named once for each member that was linked.
    opened: FxHashMap<PathBuf, Result<Vec<Member>>>,
}

impl Finder<'_> {
    fn find(&mut self, entry: &ObjectMapFile<'_>, functions: LinkedFunctions) -> Result<Member> {
        let path = path_from(entry.path());
        let suffix = entry.member().map(|name| format!("({})", String::from_utf8_lossy(name))).unwrap_or_default();
        let mut refusal = None;
        for place in self.places(&path, !functions.is_empty()).into_iter().filter(|place| place.is_file()) {
            let open = |place: &PathBuf| containers::objects_in(containers::companion(place, self.processor)?);
            let cause = match self.opened.entry(place.clone()).or_insert_with_key(open) {
                Ok(objects) => match objects.iter().find(|it| it.name.ends_with(&suffix) && defines(it, &functions)) {
                    Some(found) => return Ok(Member { kept: KeptCode::Only(functions), ..found.clone() }),
                    None => changed(&format!("{}{suffix}", place.display()), self.program),
                },
                Err(error) => error.clone(),
            };
            refusal.get_or_insert(cause);
        }
        let missing =
            format_args!("its debug map names {}, which was not found; give --debug-dir or a dSYM", path.display());
        Err(refusal.unwrap_or_else(|| Error::in_file(&self.program.name, missing)))
    }

    /// Where to look for an object, in order. If the tree was copied, the copy's objects come before those at the
    /// recorded path, which may have been rebuilt since. That is safe only if the object has functions to check, since
    /// otherwise any file of the same name would be accepted.
    fn places(&self, path: &Path, can_be_checked: bool) -> Vec<PathBuf> {
        let recorded = self.folder.join(path);
        let given = self.search.debug_dirs.iter().map(PathBuf::as_path);
        let copies = self.folder.ancestors().take_while(|base| !recorded.starts_with(base));
        let mut places = Vec::new();
        if can_be_checked {
            places.extend(given.clone().chain(copies).flat_map(|base| moved_under(base, path)));
        }
        places.push(recorded.clone());
        places.extend(given.chain([self.folder.as_path()]).flat_map(|base| moved_under(base, path)));
        places
    }
}

fn changed(object: &str, program: &Member) -> Error {
    Error::in_file(object, format_args!("has changed since {} was linked; link again", program.name))
}

/// Whether the object still has each function, at the size that it was linked at.
fn defines(object: &Member, functions: &LinkedFunctions) -> bool {
    let Ok(file) = identify::parse(&object.name, &object.bytes) else { return false };
    let code: FxHashMap<_, _> = file.sections().filter(is_code).map(|section| (section.index(), section)).collect();
    let symbols = || file.symbols().filter_map(|symbol| Some((code.get(&symbol.section_index()?)?, symbol)));
    let starts: FxHashSet<u64> = symbols().map(|(_, symbol)| symbol.address()).collect();
    let named: FxHashMap<&[u8], _> = symbols()
        .filter_map(|(section, symbol)| Some((symbol.name_bytes().ok()?, (section, symbol.address()))))
        .collect();
    // A linker's size runs to the next symbol or the end of the section, with or without the padding between.
    let extent = |(name, size): &(Vec<u8>, u64)| {
        let &(section, start) = named.get(name.as_slice())?;
        let end = start.checked_add(*size)?;
        let padded = end.checked_next_multiple_of(section.align().max(1))?;
        let is_last = end == section.address().wrapping_add(section.size());
        if is_last || starts.contains(&end) || starts.contains(&padded) { Some((start, end)) } else { None }
    };
    let Some(mut extents) = functions.iter().map(extent).collect::<Option<Vec<_>>>() else { return false };
    // Two functions may be aliases of one another, but must not otherwise overlap.
    extents.sort_unstable();
    extents.is_sorted_by(|(start, end), (next_start, _)| start == next_start || end <= next_start)
}

/// Refuses the objects that are newer than the map says.
///
/// Copying a folder makes all its files newer. So an object is refused only if another object in its folder still has
/// its recorded time.
fn refuse_rewritten(found: &mut [Result<Member>], file: &object::File<'_>, program: &Member) {
    let recorded = match file {
        object::File::MachO32(file) => recorded_times(file),
        object::File::MachO64(file) => recorded_times(file),
        _ => return,
    };
    let map = file.object_map();
    // An object's folder, and how many seconds newer it is than the map says.
    let age = |((object, entry), recorded): ((&Result<Member>, &ObjectMapFile<'_>), u64)| {
        if recorded == 0 || entry.member().is_some() {
            return None;
        }
        let path = &object.as_ref().ok()?.path;
        let modified = path.metadata().ok()?.modified().ok()?.duration_since(UNIX_EPOCH).ok()?;
        Some((folder_of(path), modified.as_secs().checked_sub(recorded)?))
    };
    let ages: Vec<_> = found.iter().zip(map.objects()).zip(recorded).map(age).collect();
    let uncopied: FxHashSet<&PathBuf> =
        ages.iter().flatten().filter(|(_, seconds)| *seconds == 0).map(|(folder, _)| folder).collect();
    for (object, age) in found.iter_mut().zip(&ages) {
        if let (Ok(member), Some((folder, seconds))) = (&*object, age)
            && *seconds > COARSEST_CLOCK
            && uncopied.contains(folder)
        {
            *object = Err(changed(&member.name, program));
        }
    }
}

/// When each of the map's objects was last written before the link, or 0 if the linker did not say.
fn recorded_times<M: MachHeader>(file: &MachOFile<'_, M>) -> Vec<u64> {
    let (table, endian) = (file.macho_symbol_table(), file.endian());
    let names_object = |symbol: &&M::Nlist| {
        symbol.n_type().stab() == Some(object::macho::N_OSO)
            && symbol.name(endian, table.strings()).is_ok_and(|name| !name.is_empty())
    };
    table.iter().filter(names_object).map(|symbol| symbol.n_value(endian).into()).collect()
}
