//! Files that hold other files: archives, fat Mach-O files and dSYM bundles.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use object::read::archive::ArchiveFile;
use object::read::macho::{FatArch, MachOFatFile32, MachOFatFile64};
use object::{BinaryFormat, FileKind};
use rustc_hash::FxHashMap;

use super::candidates::path_from;
use super::code::KeptCode;
use super::{Bytes, Processor, identify};
use crate::error::{Error, InFile, Result};

/// One object file, wherever it is stored.
#[derive(Clone, Default)]
pub struct Member {
    /// As shown to the user: `lib.a(member.o)`.
    pub name: String,
    /// The file on disk, from which its companions are sought.
    pub path: PathBuf,
    pub bytes: Bytes,
    pub kept: KeptCode,
    /// Its debug file, if the folder that it was found in holds that too.
    pub debug_path: Option<PathBuf>,
    /// The split DWARF members of the same archive, by name.
    pub siblings: Arc<FxHashMap<String, Member>>,
}

impl Member {
    pub fn open(path: &Path) -> Result<Self> {
        let bytes = Bytes::open(path)?;
        // A file that is no object is not protected from being overwritten. In a folder, such a file is opened only
        // to see what it is, and may be the last run's report.
        if FileKind::parse(&*bytes).is_ok() {
            super::files_read::note(path);
        }
        Ok(Self { name: path.display().to_string(), path: path.to_owned(), bytes, ..Self::default() })
    }

    pub fn is_archive(&self) -> bool {
        FileKind::parse(&*self.bytes).is_ok_and(|kind| kind == FileKind::Archive)
            || self.bytes.starts_with(b"!<arch>\n")
    }

    fn part(&self, name: String, data: &[u8]) -> Self {
        Self { name, path: self.path.clone(), bytes: self.bytes.share(data), ..Self::default() }
    }
}

/// The DWARF file inside `path` if that is a dSYM bundle, or else `path`.
pub fn inside_bundle(path: &Path) -> Result<PathBuf> {
    let folder = path.join("Contents/Resources/DWARF");
    if !folder.is_dir() {
        return Ok(path.to_owned());
    }
    let is_hidden = |path: &PathBuf| path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."));
    let files: Vec<PathBuf> =
        folder.read_dir().in_file(&folder)?.flatten().map(|it| it.path()).filter(|it| !is_hidden(it)).collect();
    if let [only] = &files[..] {
        return Ok(only.clone());
    }
    Err(Error::in_file(&folder, format_args!("holds {} files, not one; name the one to measure", files.len())))
}

/// Opens a file or dSYM bundle, and takes the wanted slice of a fat one.
pub fn single_object(path: &Path, wanted: Option<Processor>) -> Result<Member> {
    slice(Member::open(&inside_bundle(path)?)?, wanted)
}

/// Opens a file that belongs to a program for `processor`. Such a program can be linked from code for another
/// processor of the same family, so that is accepted too.
pub fn companion(path: &Path, processor: Processor) -> Result<Member> {
    single_object(path, Some(processor)).or_else(|_| single_object(path, Some(processor.family())))
}

pub fn slice(whole: Member, wanted: Option<Processor>) -> Result<Member> {
    let Some(mut slices) = fat_slices(&whole)? else {
        if let Some(wanted) = wanted
            && let Ok(file) = object::File::parse(&*whole.bytes)
        {
            let found = Processor::of(&file);
            // Only Mach-O records a variant.
            let compared = if file.format() == BinaryFormat::MachO { wanted } else { wanted.family() };
            if compared.choose(&[found]).is_none() {
                return Err(Error::in_file(&whole.name, format_args!("is for {found}, not {wanted}")));
            }
        }
        return Ok(whole);
    };
    let offered: Vec<Processor> = slices.iter().map(|&(processor, _)| processor).collect();
    let chosen = match wanted {
        Some(wanted) => wanted.choose(&offered),
        None if offered.len() == 1 => Some(0),
        None => None,
    };
    let Some(index) = chosen else {
        let names = offered.iter().map(Processor::to_string).collect::<Vec<_>>().join(", ");
        return Err(Error::in_file(
            &whole.name,
            format_args!("is a fat file with {names}; choose one of them with --arch"),
        ));
    };
    let (_, member) = slices.swap_remove(index);
    Ok(member)
}

pub fn fat_slices(whole: &Member) -> Result<Option<Vec<(Processor, Member)>>> {
    fn cut<A: FatArch>(whole: &Member, arches: &[A]) -> object::Result<Vec<(Processor, Member)>> {
        let slice = |arch: &A| {
            let processor = Processor::of_mach_o(arch.cputype(), arch.cpusubtype());
            Ok((processor, whole.part(format!("{}({processor})", whole.name), arch.data(&*whole.bytes)?)))
        };
        arches.iter().map(slice).collect()
    }
    let data = &*whole.bytes;
    let slices = match FileKind::parse(data) {
        Ok(FileKind::MachOFat32) => MachOFatFile32::parse(data).and_then(|fat| cut(whole, fat.arches())),
        Ok(FileKind::MachOFat64) => MachOFatFile64::parse(data).and_then(|fat| cut(whole, fat.arches())),
        _ => return Ok(None),
    };
    slices.map(Some).map_err(|cause| Error::in_file(&whole.name, format_args!("is truncated or corrupt ({cause})")))
}

/// Every member of an archive in order, or why it cannot be read.
pub fn archive_members(archive: &Member) -> Vec<Result<Member>> {
    let corrupt = |cause| {
        Error::in_file(&archive.name, format_args!("is a truncated or corrupt archive ({cause}); build it again"))
    };
    let parsed = match ArchiveFile::parse(&*archive.bytes) {
        Ok(parsed) => parsed,
        Err(cause) => return vec![Err(corrupt(cause))],
    };
    let open = |entry: object::Result<object::read::archive::ArchiveMember<'_>>| {
        let entry = entry.map_err(corrupt)?;
        let inner = path_from(entry.name());
        let name = format!("{}({})", archive.name, inner.display());
        if entry.is_thin() {
            let path = super::candidates::folder_of(&archive.path).join(&inner);
            return Ok(Member { name, ..Member::open(&path).in_file(&archive.name)? });
        }
        Ok(archive.part(name, entry.data(&*archive.bytes).map_err(corrupt)?))
    };
    parsed.members().map(open).collect()
}

/// The members of an archive that may hold code.
pub fn archive_objects(archive: &Member) -> Vec<Result<Member>> {
    if archive.bytes.get(8..).is_some_and(|first| first.starts_with(b"debian-binary")) {
        return vec![Err(Error::in_file(&archive.name, "is a Debian package; unpack it with `dpkg-deb -x`"))];
    }
    let mut members = archive_members(archive);
    // A member is called `ARCHIVE(INNER)`.
    let inner_name = |member: &Member| member.name[archive.name.len() + 1..member.name.len() - 1].to_owned();
    let split = members.iter().flatten().filter(|member| member.name.ends_with(".dwo)"));
    let siblings = Arc::new(split.map(|member| (inner_name(member), member.clone())).collect::<FxHashMap<_, _>>());
    let is_metadata = |member: &Member| {
        let name = inner_name(member);
        name.ends_with(".dwo") || name.contains(".rmeta") || name.starts_with("__.")
    };
    members.retain(|member| !member.as_ref().is_ok_and(is_metadata));
    for member in members.iter_mut().flatten() {
        member.siblings = siblings.clone();
    }
    members
}

/// The objects in a file that is either an archive or an object, all of which must be readable.
pub fn objects_in(file: Member) -> Result<Vec<Member>> {
    if file.is_archive() {
        return archive_objects(&file).into_iter().collect();
    }
    identify::parse(&file.name, &file.bytes)?;
    Ok(vec![file])
}
