//! Finding the other files that hold an object's debug info, and checking that they belong to it.

use std::path::{Path, PathBuf};

use gimli::Reader;
use object::{Object, ObjectKind, ObjectSection};

use super::candidates::{first_accepted, folder_of, moved_under, path_from};
use super::identify::{build_id, hex};
use super::sections::{Flavor, has_units};
use super::stored::stored_form;
use super::{Bytes, Member, Processor, Search, containers, debuginfod, identify, inflate, wasm};
use crate::error::{Error, InFile, Result};

const SYSTEM_DEBUG_DIR: &str = "/usr/lib/debug";

impl Search {
    fn debug_dirs(&self) -> impl Iterator<Item = &Path> {
        self.debug_dirs.iter().map(PathBuf::as_path).chain([Path::new(SYSTEM_DEBUG_DIR)])
    }

    fn by_build_id(&self, id: &[u8]) -> Vec<PathBuf> {
        self.debug_dirs().filter_map(|dir| Some(dir.join(build_id_path(id)?))).collect()
    }
}

fn build_id_path(id: &[u8]) -> Option<String> {
    id.split_first().map(|(first, rest)| format!(".build-id/{first:02x}/{}.debug", hex(rest)))
}

/// The name and checksum of a debug file.
pub struct DebugLink {
    pub name: PathBuf,
    pub checksum: u32,
}

/// `object` reads this section only in ELF, and MinGW's tools write it in PE as well.
pub fn debug_link(file: &object::File<'_>) -> Option<DebugLink> {
    let data = file.section_by_name(".gnu_debuglink")?.data().ok()?;
    let length = data.iter().position(|&byte| byte == 0)?;
    // The checksum follows the name's terminator, aligned to four bytes.
    let stored = *data.get((length + 1).next_multiple_of(4)..)?.first_chunk()?;
    let checksum = if file.is_little_endian() { u32::from_le_bytes(stored) } else { u32::from_be_bytes(stored) };
    Some(DebugLink { name: path_from(&data[..length]), checksum })
}

pub enum DebugFile {
    Found(Member),
    /// The file names no debug file. If debuginfod was asked for one, `refusal` says why it had none.
    Unnamed {
        refusal: Option<String>,
    },
}

/// The separate debug file or dSYM of `member`, if it is given or can be found.
pub fn debug_file(member: &Member, file: &object::File<'_>, search: &Search) -> Result<DebugFile> {
    let accept = |path: &Path| accept_debug_file(member, file, path);
    if let Some(given) = &search.debug_file {
        return accept(given).map(DebugFile::Found);
    }
    let folder = folder_of(&member.path);
    let id = build_id(file).unwrap_or_default();
    let mut candidates: Vec<PathBuf> = member.debug_path.iter().cloned().chain(search.by_build_id(&id)).collect();
    let link = debug_link(file).map(|link| link.name);
    if let Some(link) = &link {
        candidates.extend([folder.join(link), folder.join(".debug").join(link)]);
        candidates.extend(search.debug_dirs().flat_map(|dir| moved_under(dir, &folder.join(link))));
    }
    if file.format() == object::BinaryFormat::MachO && file.kind() != ObjectKind::Relocatable {
        // The dSYM of a bundle's executable lies beside the bundle.
        let real = folder.join(member.path.file_name().unwrap_or_default());
        for owner in real.ancestors().take(4) {
            let mut name = owner.file_name().unwrap_or_default().to_owned();
            name.push(".dSYM");
            candidates.push(owner.with_file_name(&name));
            candidates.extend(search.debug_dirs.iter().map(|dir| dir.join(&name)));
        }
    }
    // The debug file may have the same name as the stripped file, which must not be taken for it.
    candidates.retain(|path| path.canonicalize().ok() != member.path.canonicalize().ok());
    if let Some(found) = first_accepted(candidates, accept)? {
        return Ok(DebugFile::Found(found));
    }
    let refusal = match debuginfod::fetch(&hex(&id)) {
        Some(Ok(path)) => return accept(&path).map(DebugFile::Found),
        Some(Err(refusal)) => Some(refusal),
        None => None,
    };
    let Some(link) = link else { return Ok(DebugFile::Unnamed { refusal }) };
    let refusal = refusal.map_or(String::new(), |refusal| format!(" ({refusal})"));
    // Debian's links name the file by all but the first two digits of its id.
    let by_id = build_id_path(&id).map_or(String::new(), |path| format!(", nor {path}"));
    let link = link.display();
    let cause = format_args!(
        "is stripped, and its debug file {link} was not found{by_id}{refusal}; give --debug-file or --debug-dir"
    );
    Err(Error::in_file(&member.name, cause))
}

fn accept_debug_file(member: &Member, file: &object::File<'_>, path: &Path) -> Result<Member> {
    let candidate = containers::companion(path, Processor::of(file))?;
    let debug = identify::parse(&candidate.name, &candidate.bytes)?;
    if let Some(reason) = mismatch(file, &debug, &candidate.bytes) {
        let owner = &member.name;
        return Err(Error::in_file(
            path,
            format_args!("is not the debug file of {owner}: {reason}; use the one from that build"),
        ));
    }
    if !has_units(&debug, Flavor::Main) {
        return Err(Error::in_file(path, identify::why_no_dwarf(&debug, None)));
    }
    Ok(candidate.clone())
}

/// Why `debug` is not the debug file of `file`, judged by the strongest evidence that the two have.
fn mismatch(file: &object::File<'_>, debug: &object::File<'_>, debug_bytes: &[u8]) -> Option<String> {
    let (is_match, reason) = if let (Some(wanted), Some(found)) = (build_id(file), build_id(debug)) {
        (wanted == found, format!("its build id is {}, not {}", hex(&found), hex(&wanted)))
    } else if let Some(link) = debug_link(file) {
        (crc32fast::hash(debug_bytes) == link.checksum, "its checksum is not the debug link's".to_owned())
    } else if wasm::is_debug_file(debug) {
        (wasm::describes(debug, file), "its functions differ".to_owned())
    } else {
        (code_sections(file) == code_sections(debug), "its code sections differ".to_owned())
    };
    if is_match { None } else { Some(reason) }
}

fn code_sections(file: &object::File<'_>) -> Vec<(u64, u64)> {
    file.sections().filter(super::placement::is_code).map(|section| (section.address(), section.size())).collect()
}

/// The file into which dwz moved what several programs share.
pub fn supplement(member: &Member, file: &object::File<'_>, search: &Search) -> Result<Option<Member>> {
    let gnu_link = file.gnu_debugaltlink().in_file(&member.name)?.map(|(name, id)| (path_from(name), id.to_vec()));
    let standard_link = debug_sup(file).in_file(&member.name)?.filter(|(name, _)| !name.as_os_str().is_empty());
    let Some((name, id)) = gnu_link.or(standard_link) else { return Ok(None) };

    let folder = folder_of(&member.path);
    let mut candidates = vec![folder.join(&name)];
    candidates.extend(search.by_build_id(&id));
    // An unpacked package keeps /usr/lib/debug/.dwz somewhere above its debug files.
    candidates.extend(search.debug_dirs().chain(folder.ancestors()).flat_map(|dir| moved_under(dir, &name)));
    let accept = |path: &Path| {
        let candidate = Member::open(path)?;
        let found = identify::parse(&candidate.name, &candidate.bytes)?;
        let checksum = debug_sup(&found).in_file(path)?.map(|(_, checksum)| checksum);
        if build_id(&found).as_ref() != Some(&id) && checksum.as_ref() != Some(&id) {
            let owner = &member.name;
            return Err(Error::in_file(
                path,
                format_args!("is not the supplementary file of {owner}: its id is not {}", hex(&id)),
            ));
        }
        Ok(candidate.clone())
    };
    let missing =
        format_args!("its supplementary file {} was not found; give its folder with --debug-dir", name.display());
    // debuginfod is asked only once every local candidate has failed.
    let served = std::iter::once_with(|| debuginfod::fetch(&hex(&id))?.ok()).flatten();
    match first_accepted(candidates.into_iter().chain(served), accept)? {
        Some(found) => Ok(Some(found)),
        None => Err(Error::in_file(&member.name, missing)),
    }
}

/// The file name and checksum in `.debug_sup` (DWARF 5, section 7.3.6).
fn debug_sup(file: &object::File<'_>) -> Result<Option<(PathBuf, Vec<u8>)>> {
    let Some(section) = file.section_by_name(".debug_sup") else { return Ok(None) };
    let stored = stored_form(&section)?;
    let plain = stored.format == object::CompressionFormat::None;
    let data = if plain { Bytes::new(stored.data.to_vec()) } else { inflate::inflate(&stored)? };
    let parse = |mut input: gimli::EndianSlice<'_, gimli::LittleEndian>| -> gimli::Result<_> {
        // The version and the `is_supplementary` flag come first.
        input.skip(size_of::<u16>() + size_of::<u8>())?;
        let name = path_from(&input.read_null_terminated_slice()?);
        let length = input.read_uleb128()?;
        Ok(Some((name, input.split(length as usize)?.to_vec())))
    };
    parse(gimli::EndianSlice::new(&data, gimli::LittleEndian)).map_err(|_| Error::new("section .debug_sup is corrupt"))
}
