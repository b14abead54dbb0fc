//! The ELF machines and data relocations that `object` does not know.

use object::elf::{self, Machine, RelocationType};
use object::read::elf::FileHeader;

pub const LANAI: Machine = Machine(244);
pub const VE: Machine = Machine(251);

pub fn of(file: &object::File<'_>) -> Option<Machine> {
    match file {
        object::File::Elf32(elf) => Some(elf.elf_header().e_machine(elf.endian())),
        object::File::Elf64(elf) => Some(elf.elf_header().e_machine(elf.endian())),
        _ => None,
    }
}

/// The width of the field, if this relocation writes a symbol's address to one.
pub fn absolute_bits(machine: Machine, relocation: RelocationType) -> Option<u8> {
    match (machine, relocation.0) {
        // R_BPF_64_ABS32, R_AMDGPU_ABS32, R_LANAI_32 and R_VE_REFLONG
        (elf::EM_BPF, 3) | (elf::EM_AMDGPU, 6) | (LANAI, 4) | (VE, 1) => Some(32),
        // R_BPF_64_ABS64, R_AMDGPU_ABS64 and R_VE_REFQUAD
        (elf::EM_BPF, 2) | (elf::EM_AMDGPU, 3) | (VE, 2) => Some(64),
        _ => None,
    }
}
