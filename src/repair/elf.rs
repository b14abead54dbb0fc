//! Writing a copy of an ELF program with other debug sections.
//!
//! Everything that the loader reads is copied byte for byte, and stays at its offset. The other sections follow it.
//! They come from the file that has the debug info, so a stripped program and its debug file become one file again.

use std::borrow::Cow;
use std::io::{self, Write};

use gimli::SectionId;
use object::elf::{self, CompressionHeader64, FileHeader64, SectionHeader64};
use object::read::elf::{ElfFile64, ProgramHeader, SectionHeader};
use object::{LittleEndian as LE, Object, ObjectKind, U32, U64, bytes_of, bytes_of_slice};

use super::sections::EditedSections;
use crate::dwarf::{Program, ReplacedLists};
use crate::error::{Error, Result};
use crate::input::Image;

type File<'d> = ElfFile64<'d, LE>;

/// How much is copied from a mapped file before its pages are given back.
const BYTES_PER_COPY: usize = 4 << 20;

enum Contents<'p> {
    Bytes(Cow<'p, [u8]>),
    Edited(SectionId),
}

/// The size of each section in the file, after any compression, by its name.
pub type SectionSizes = Vec<(String, u64)>;

pub struct RepairedFile<'p> {
    pub new_sizes: SectionSizes,
    image: &'p Image,
    edited: EditedSections<'p>,
    header: FileHeader64<LE>,
    /// The start of the program, as far as the loader reads it.
    loaded: &'p [u8],
    /// The sections that follow it, and then the section table, each with its offset in the new file.
    moved: Vec<(u64, Contents<'p>)>,
}

impl<'p> RepairedFile<'p> {
    pub fn new(program: &'p Program<'p>, lists: &ReplacedLists) -> Result<Self> {
        Self::lay_out(program, lists).map_err(|cause| {
            let remedy = "without --write, the report still shows what could be given back";
            Error::in_file(&program.image.member.name, format_args!("cannot be written: {cause}; {remedy}"))
        })
    }

    /// Whether the image is of a kind that can be written. Asking this is quicker than laying out the copy.
    pub fn is_possible(image: &Image) -> bool {
        let (Ok(code), Ok(debug)) = (File::parse(&image.member.bytes[..]), File::parse(image.debug_bytes())) else {
            return false;
        };
        let program = Program::without_split_units(image);
        matches!(code.kind(), ObjectKind::Executable | ObjectKind::Dynamic)
            && debug.elf_section_table().section_by_name(LE, b".debug_info").is_some()
            && program.units.iter().all(|unit| unit.dwo_id.is_none() && unit.header.version() >= 4 && unit.file == 0)
    }

    fn lay_out(program: &'p Program<'p>, lists: &ReplacedLists) -> Result<Self> {
        let parse = |bytes| File::parse(bytes).map_err(|_| Error::new("only 64-bit little-endian ELF files are"));
        let code = parse(&program.image.member.bytes[..])?;
        let debug = parse(program.image.debug_bytes())?;
        if !matches!(code.kind(), ObjectKind::Executable | ObjectKind::Dynamic) {
            return Err(Error::new("it is not linked, so give the program or the shared library"));
        }
        let edited = EditedSections::new(program, lists).map_err(Error::new)?;
        let sections = debug.elf_section_table();
        let mut edited_indices = Vec::new();
        for id in edited.changed() {
            let missing =
                || Error::new(format_args!("it has no section named {}; build without -gz=zlib-gnu", id.name()));
            let (index, _) = sections.section_by_name(LE, id.name().as_bytes()).ok_or_else(missing)?;
            edited_indices.push((index.0, id));
        }
        let edited_at = |index: usize| edited_indices.iter().find(|(known, _)| *known == index).map(|&(_, id)| id);
        let loaded = loaded_part(&code)?;
        let mut new_sizes = SectionSizes::new();
        let (mut table, mut moved) = (Vec::new(), Vec::new());
        let mut end = loaded.len() as u64;
        for (index, section) in sections.enumerate() {
            let mut section = *section;
            if is_loaded(&section) {
                // A separate debug file has only placeholders for these, so the header comes from the program. Its
                // name stays, since that is an offset into the debug file's table of names.
                let own = code.elf_section_table().section(index).ok().filter(|own| own.sh_addr == section.sh_addr);
                let own = own.ok_or_else(|| Error::new("its debug file has other sections than it has"))?;
                section = SectionHeader64 { sh_name: section.sh_name, ..*own };
            } else if section.file_range(LE).is_some() && index.0 > 0 {
                // The relocations that `--emit-relocs` keeps no longer fit a section that has changed.
                let is_stale =
                    section.sh_type(LE) == elf::SHT_RELA && edited_at(section.sh_info(LE) as usize).is_some();
                let contents = match edited_at(index.0) {
                    Some(id) if section.sh_flags(LE).contains(elf::SHF_COMPRESSED) => compressed(&edited, id)?,
                    Some(id) => Contents::Edited(id),
                    None if is_stale => Contents::Bytes(Cow::default()),
                    None => Contents::Bytes(section.data(LE, debug.data()).map_err(Error::new)?.into()),
                };
                let alignment = section.sh_addralign(LE).clamp(1, 4096);
                let offset = end.next_multiple_of(alignment);
                let size = contents.len(&edited);
                if let Some(id) = edited_at(index.0) {
                    new_sizes.push((id.name().to_owned(), size));
                }
                section.sh_offset.set(LE, offset);
                section.sh_size.set(LE, size);
                end = offset + size;
                moved.push((offset, contents));
            }
            table.push(section);
        }

        let table_offset = end.next_multiple_of(8);
        moved.push((table_offset, Contents::Bytes(bytes_of_slice(&table).to_vec().into())));
        let mut header = *code.elf_header();
        header.e_shoff.set(LE, table_offset);
        header.e_shnum = debug.elf_header().e_shnum;
        header.e_shstrndx = debug.elf_header().e_shstrndx;
        Ok(Self { new_sizes, image: program.image, edited, header, loaded, moved })
    }

    pub fn write(&self, out: &mut dyn Write) -> io::Result<()> {
        let header = bytes_of(&self.header);
        out.write_all(header)?;
        self.copy(&self.loaded[header.len()..], out)?;
        let mut end = self.loaded.len() as u64;
        for (offset, contents) in &self.moved {
            out.write_all(&vec![0; (offset - end) as usize])?;
            match contents {
                Contents::Bytes(bytes) => self.copy(bytes, out)?,
                Contents::Edited(id) => self.edited.write(*id, out)?,
            }
            end = offset + contents.len(&self.edited);
        }
        Ok(())
    }

    fn copy(&self, bytes: &[u8], out: &mut dyn Write) -> io::Result<()> {
        for part in bytes.chunks(BYTES_PER_COPY) {
            out.write_all(part)?;
            self.image.release(part);
        }
        Ok(())
    }
}

impl Contents<'_> {
    fn len(&self, edited: &EditedSections<'_>) -> u64 {
        match self {
            Self::Bytes(bytes) => bytes.len() as u64,
            Self::Edited(id) => edited.len(*id) as u64,
        }
    }
}

fn is_loaded(section: &SectionHeader64<LE>) -> bool {
    section.sh_flags(LE).contains(elf::SHF_ALLOC)
}

/// The file up to the end of its last segment or loaded section.
fn loaded_part<'d>(file: &File<'d>) -> Result<&'d [u8]> {
    let segments = file.elf_program_headers().iter().map(|segment| segment.file_range(LE));
    let sections = file.elf_section_table().iter().filter(|it| is_loaded(it)).filter_map(|it| it.file_range(LE));
    let headers = [
        (0, size_of::<FileHeader64<LE>>() as u64),
        (file.elf_header().e_phoff.get(LE), size_of_val(file.elf_program_headers()) as u64),
    ];
    let ends = segments.chain(sections).chain(headers).map(|(offset, size)| offset.saturating_add(size));
    file.data().get(..ends.max().unwrap_or(0) as usize).ok_or_else(|| Error::new("it is cut short"))
}

/// A section that was compressed is compressed again, with zlib, which every debugger reads.
fn compressed<'p>(edited: &EditedSections<'_>, id: SectionId) -> Result<Contents<'p>> {
    let mut plain = Vec::with_capacity(edited.len(id));
    edited.write(id, &mut plain).map_err(Error::new)?;
    let header = CompressionHeader64 {
        ch_type: U32::new(LE, elf::ELFCOMPRESS_ZLIB),
        ch_reserved: U32::new(LE, 0),
        ch_size: U64::new(LE, plain.len() as u64),
        ch_addralign: U64::new(LE, 1),
    };
    let header = bytes_of(&header);
    // The fastest level, since compressing is one thread's work and a section can have hundreds of megabytes.
    let mut compressor = libdeflater::Compressor::new(libdeflater::CompressionLvl::new(1).unwrap_or_default());
    let mut stored = vec![0; header.len() + compressor.zlib_compress_bound(plain.len())];
    stored[..header.len()].copy_from_slice(header);
    let length = compressor.zlib_compress(&plain, &mut stored[header.len()..]).map_err(Error::new)?;
    stored.truncate(header.len() + length);
    Ok(Contents::Bytes(stored.into()))
}
