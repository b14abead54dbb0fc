//! Writing a copy of an ELF program with other debug sections.
//!
//! Everything that the loader reads is copied byte for byte, and stays at its offset. The other sections follow it.
//! They come from the file that has the debug info, so a stripped program and its debug file become one file again.

use std::borrow::Cow;
use std::io::{self, Write};

use object::elf::{self, CompressionHeader64, FileHeader64, SectionHeader64};
use object::read::elf::{ElfFile64, ProgramHeader, SectionHeader};
use object::{LittleEndian as LE, Object, ObjectKind, U32, U64, bytes_of, bytes_of_slice};

use super::lists::{EditedSection, edited_sections};
use crate::dwarf::{Program, ReplacedLists};
use crate::error::{Error, Result};

type File<'d> = ElfFile64<'d, LE>;

enum Contents<'p> {
    Bytes(Cow<'p, [u8]>),
    Edited(EditedSection<'p>),
}

/// Stored sizes, by section name.
pub type SectionSizes = Vec<(String, u64)>;

pub struct RepairedFile<'p> {
    pub new_sizes: SectionSizes,
    header: FileHeader64<LE>,
    /// The start of the program, as far as the loader reads it.
    loaded: &'p [u8],
    /// What follows, each with its offset in the file.
    moved: Vec<(u64, Contents<'p>)>,
}

impl<'p> RepairedFile<'p> {
    pub fn new(program: &'p Program<'p>, lists: &ReplacedLists) -> Result<Self> {
        Self::lay_out(program, lists).map_err(|cause| {
            let remedy = "without --write, the report still shows what could be given back";
            Error::in_file(&program.image.member.name, format_args!("cannot be written: {cause}; {remedy}"))
        })
    }

    fn lay_out(program: &'p Program<'p>, lists: &ReplacedLists) -> Result<Self> {
        let parse = |bytes| File::parse(bytes).map_err(|_| Error::new("only 64-bit little-endian ELF files are"));
        let (code, debug) = (parse(&program.image.member.bytes[..])?, parse(program.image.debug_bytes())?);
        if !matches!(code.kind(), ObjectKind::Executable | ObjectKind::Dynamic) {
            return Err(Error::new("it is not linked, so give the program or the shared library"));
        }
        let mut edited = edited_sections(program, lists).map_err(Error::new)?;
        let loaded = loaded_part(&code)?;
        let mut new_sizes = SectionSizes::new();
        let (mut table, mut moved, mut end) = (Vec::new(), Vec::new(), loaded.len() as u64);
        for (index, section) in debug.elf_section_table().enumerate() {
            let mut section = *section;
            let name = debug.elf_section_table().section_name(LE, &section).map_err(Error::new)?;
            if is_loaded(&section) {
                let own = code.elf_section_table().section(index).ok().filter(|own| own.sh_addr == section.sh_addr);
                let own = own.ok_or_else(|| Error::new("its debug file has other sections than it has"))?;
                section = SectionHeader64 { sh_name: section.sh_name, ..*own };
            } else if section.file_range(LE).is_some() && index.0 > 0 {
                let contents = match edited.iter().position(|it| it.id.name().as_bytes() == name) {
                    Some(position) => {
                        let contents = stored_like(&section, edited.swap_remove(position))?;
                        new_sizes.push((String::from_utf8_lossy(name).into_owned(), contents.len()));
                        contents
                    }
                    None => Contents::Bytes(section.data(LE, debug.data()).map_err(Error::new)?.into()),
                };
                let offset = end.next_multiple_of(section.sh_addralign(LE).clamp(1, 4096));
                section.sh_offset.set(LE, offset);
                section.sh_size.set(LE, contents.len());
                end = offset + contents.len();
                moved.push((offset, contents));
            }
            table.push(section);
        }
        if let Some(missing) = edited.first() {
            return Err(Error::new(format_args!(
                "it has no section named {}; build without -gz=zlib-gnu",
                missing.id.name()
            )));
        }

        let table_offset = end.next_multiple_of(8);
        moved.push((table_offset, Contents::Bytes(bytes_of_slice(&table).to_vec().into())));
        let mut header = *code.elf_header();
        header.e_shoff.set(LE, table_offset);
        header.e_shnum = debug.elf_header().e_shnum;
        header.e_shstrndx = debug.elf_header().e_shstrndx;
        Ok(Self { new_sizes, header, loaded, moved })
    }

    pub fn write(&self, out: &mut dyn Write) -> io::Result<()> {
        let header = bytes_of(&self.header);
        out.write_all(header)?;
        out.write_all(&self.loaded[header.len()..])?;
        let mut end = self.loaded.len() as u64;
        for (offset, contents) in &self.moved {
            out.write_all(&vec![0; (offset - end) as usize])?;
            match contents {
                Contents::Bytes(bytes) => out.write_all(bytes)?,
                Contents::Edited(section) => section.write(out)?,
            }
            end = offset + contents.len();
        }
        Ok(())
    }
}

impl Contents<'_> {
    fn len(&self) -> u64 {
        match self {
            Self::Bytes(bytes) => bytes.len() as u64,
            Self::Edited(section) => section.len() as u64,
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
fn stored_like<'p>(original: &SectionHeader64<LE>, section: EditedSection<'p>) -> Result<Contents<'p>> {
    if !original.sh_flags(LE).contains(elf::SHF_COMPRESSED) {
        return Ok(Contents::Edited(section));
    }
    let mut plain = Vec::with_capacity(section.len());
    section.write(&mut plain).map_err(Error::new)?;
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
