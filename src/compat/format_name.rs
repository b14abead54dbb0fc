//! LLVM's names for object formats and processors.

use object::{Architecture, BinaryFormat, Object, SubArchitecture};

use crate::input::machine;

pub fn of(file: &object::File<'_>) -> String {
    match file.format() {
        BinaryFormat::Elf => format!("elf{}-{}", if file.is_64() { 64 } else { 32 }, elf_machine(file)),
        BinaryFormat::MachO => format!("Mach-O {}", mach_o_processor(file)),
        BinaryFormat::Coff | BinaryFormat::Pe => format!("COFF-{}", coff_machine(file)),
        BinaryFormat::Wasm => "WASM".into(),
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
    match machine::of(file) {
        Some(object::elf::EM_AMDGPU) => "amdgpu",
        Some(object::elf::EM_IAMCU) => "iamcu",
        Some(machine::LANAI) => "lanai",
        Some(machine::VE) => "ve",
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
