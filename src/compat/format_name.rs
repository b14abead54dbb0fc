//! LLVM's names for object formats and processors.

use object::{Architecture, BinaryFormat, Object, SubArchitecture};

pub fn of(file: &object::File<'_>) -> String {
    match file.format() {
        BinaryFormat::Elf => format!("elf{}-{}", if file.is_64() { 64 } else { 32 }, elf_machine(file)),
        BinaryFormat::MachO => format!("Mach-O {}", mach_o_processor(file)),
        BinaryFormat::Coff | BinaryFormat::Pe => format!("COFF-{}", coff_machine(file)),
        BinaryFormat::Wasm => "WASM".into(),
        BinaryFormat::Xcoff => if file.is_64() { "aix5coff64-rs6000" } else { "aixcoff-rs6000" }.into(),
        other => format!("{other:?}"),
    }
}

fn elf_machine(file: &object::File<'_>) -> &'static str {
    use Architecture::*;
    let by_order = |little, big| if file.is_little_endian() { little } else { big };
    match file.architecture() {
        I386 => "i386",
        X86_64 | X86_64_X32 => "x86-64",
        Aarch64 => by_order("littleaarch64", "bigaarch64"),
        Arm => by_order("littlearm", "bigarm"),
        Riscv32 | Riscv64 => by_order("littleriscv", "bigriscv"),
        PowerPc | PowerPc64 => by_order("powerpcle", "powerpc"),
        S390x => "s390",
        LoongArch32 | LoongArch64 => "loongarch",
        Mips | Mips64 | Mips64_N32 => "mips",
        Sparc | Sparc32Plus | Sparc64 => "sparc",
        Avr => "avr",
        Bpf => "bpf",
        Csky => "csky",
        Hexagon => "hexagon",
        M68k => "m68k",
        Msp430 => "msp430",
        Xtensa => "xtensa",
        _ => unlisted_elf_machine(file),
    }
}

/// The machines that LLVM knows and `object` does not.
fn unlisted_elf_machine(file: &object::File<'_>) -> &'static str {
    use object::read::elf::FileHeader;
    let machine = match file {
        object::File::Elf32(elf) => elf.elf_header().e_machine(elf.endian()),
        object::File::Elf64(elf) => elf.elf_header().e_machine(elf.endian()),
        _ => return "unknown",
    };
    match machine {
        object::elf::EM_AMDGPU => "amdgpu",
        object::elf::EM_IAMCU => "iamcu",
        _ => "unknown",
    }
}

fn mach_o_processor(file: &object::File<'_>) -> &'static str {
    match file.architecture() {
        Architecture::I386 => "32-bit i386",
        Architecture::X86_64 => "64-bit x86-64",
        Architecture::Arm => "arm",
        Architecture::Aarch64 => "arm64",
        Architecture::Aarch64_Ilp32 => "arm64 (ILP32)",
        Architecture::PowerPc => "32-bit ppc",
        Architecture::PowerPc64 => "64-bit ppc64",
        _ if file.is_64() => "64-bit unknown",
        _ => "32-bit unknown",
    }
}

fn coff_machine(file: &object::File<'_>) -> &'static str {
    match file.architecture() {
        Architecture::I386 => "i386",
        Architecture::X86_64 => "x86-64",
        Architecture::Arm => "ARM",
        Architecture::Aarch64 if file.sub_architecture() == Some(SubArchitecture::Arm64EC) => "ARM64EC",
        Architecture::Aarch64 => "ARM64",
        Architecture::Mips => "MIPS",
        _ => "<unknown arch>",
    }
}

/// The name of a fat file's slice, where the processor's family does not give it.
pub fn processor_variant(slice: &[u8]) -> Option<&'static str> {
    let word = |index: usize| Some(u32::from_le_bytes(*slice.get(index * 4..)?.first_chunk()?));
    let (processor, variant) = (word(1)?, word(2)? & 0x00ff_ffff);
    Some(match (processor, variant) {
        (0x0100_0007, 8) => "x86_64h",
        (0x0100_000c, 2) => "arm64e",
        (0x0200_000c, _) => "arm64_32",
        (12, 6) => "armv6",
        (12, 9) => "armv7",
        (12, 11) => "armv7s",
        (12, 12) => "armv7k",
        _ => return None,
    })
}
