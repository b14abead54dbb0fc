//! Saying what a file is when it is not what we can measure, and what to do about it.

use object::{BinaryFormat, FileKind, Object, ObjectSection};

use super::sections::{Flavor, has_units};
use crate::error::{Error, Result};

const BITCODE: &str =
    "is LLVM bitcode, which has no machine code yet; measure the linked program, or build without -flto";
const CORE: &str =
    "is a core dump; open it in gdb with its program, and ask `why` there: `dbgstats gdb --help` says how";
const COMPRESSED: &str = "is a compressed file; decompress it first";
const FORMATS_READ: &str = "and only ELF, Mach-O, PE, COFF and WebAssembly are read";
const KNOWN_SIGNATURES: [(&[u8], &str); 10] = [
    (b"BC\xc0\xde", BITCODE),
    (b"\xde\xc0\x17\x0b", BITCODE),
    (b"Microsoft C/C++ MSF", "is a PDB, and only DWARF is read; build with -gdwarf"),
    (b"\x1f\x8b", COMPRESSED),
    (b"\xfd7zXZ", COMPRESSED),
    (b"\x28\xb5\x2f\xfd", COMPRESSED),
    (b"PK\x03\x04", COMPRESSED),
    (b"#!", "is a script, not an object file; give the program that it runs"),
    (b"; ModuleID", "is LLVM IR; compile it, or use `dbgstats simulate`"),
    (b"version https://git-lfs", "is a Git LFS pointer; fetch the file with `git lfs pull`"),
];

pub fn parse<'d>(name: &str, data: &'d [u8]) -> Result<object::File<'d>> {
    let file = object::File::parse(data).map_err(|cause| {
        if let Some((_, what)) = KNOWN_SIGNATURES.iter().find(|(signature, _)| data.starts_with(signature)) {
            Error::in_file(name, what)
        } else if data.is_empty() {
            Error::in_file(name, "is empty; check the step that builds it")
        } else if FileKind::parse(data).is_ok() || data.starts_with(&object::elf::ELFMAG) {
            Error::in_file(name, format_args!("is truncated or corrupt ({cause}); build or copy it again"))
        } else {
            Error::in_file(name, "is not an object file; give a program, library, object or archive built with -g")
        }
    })?;
    match file.format() {
        _ if file.kind() == object::ObjectKind::Core => Err(Error::in_file(name, CORE)),
        BinaryFormat::Xcoff => Err(Error::in_file(name, format_args!("is XCOFF (AIX), {FORMATS_READ}"))),
        BinaryFormat::Goff => Err(Error::in_file(name, format_args!("is GOFF (z/OS), {FORMATS_READ}"))),
        _ => Ok(file),
    }
}

pub fn build_id(file: &object::File<'_>) -> Option<Vec<u8>> {
    let gnu = file.build_id().ok().flatten().map(<[u8]>::to_vec);
    gnu.or_else(|| file.mach_uuid().ok().flatten().map(Vec::from))
}

pub fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

/// GCC's objects under `-flto` hold its own IR and, unless they are fat, no code.
pub fn is_gcc_ir(file: &object::File<'_>) -> bool {
    file.symbol_by_name("__gnu_lto_slim").is_some()
}

/// Whether this is an object that holds a compiler's IR in place of code.
pub fn is_lto_object(data: &[u8]) -> bool {
    let is_bitcode = KNOWN_SIGNATURES.iter().any(|(signature, what)| *what == BITCODE && data.starts_with(signature));
    is_bitcode || object::File::parse(data).is_ok_and(|file| !is_linked(&file) && is_gcc_ir(&file))
}

pub fn is_linked(file: &object::File<'_>) -> bool {
    matches!(file.kind(), object::ObjectKind::Executable | object::ObjectKind::Dynamic)
}

/// Why a file that names no debug file has no DWARF. `refusal` says why debuginfod had none, if it was asked.
pub fn why_no_dwarf(file: &object::File<'_>, refusal: Option<&str>) -> String {
    let has_section = |name: &str| file.sections().any(|section| section.name() == Ok(name));
    if let Ok(Some(pdb)) = file.pdb_info()
        && !pdb.path().is_empty()
    {
        let pdb = String::from_utf8_lossy(pdb.path());
        format!("its debug info is in a PDB ({pdb}), and only DWARF is read; build with -gdwarf")
    } else if has_section(".debug$S") {
        "its debug info is CodeView, as in a PDB, and only DWARF is read; build with -gdwarf".into()
    } else if has_units(file, Flavor::Split) {
        "is split DWARF, which has no addresses of its own; give the program or object that refers to it".into()
    } else if is_gcc_ir(file) {
        "holds GCC's LTO bytecode, which has no machine code yet; measure the linked program".into()
    } else if file.format() == BinaryFormat::MachO {
        "has no debug info, and no dSYM lies beside it; build with -g, or give --debug-file".into()
    } else {
        let remedy = "build with -g, or give --debug-file or --debug-dir";
        format!(
            "has no debug info (stripped, or built without -g){}; {remedy}",
            refusal.map_or(String::new(), |it| format!(", and {it}"))
        )
    }
}
