//! Applies a relocatable file's relocations to a copy of a debug section.

use object::{
    Architecture, BinaryFormat, Object, ObjectSection, ObjectSymbol, Relocation, RelocationFlags, RelocationKind,
    RelocationTarget, SectionIndex, elf,
};

use super::machine;
use super::placement::{Placement, SectionLayout, is_code};
use super::stored::dwarf_name;
use crate::error::{Error, Result};

#[derive(Clone, Copy)]
enum PatchOperation {
    Set,
    Add,
    Subtract,
}

#[derive(Clone, Copy)]
enum RelocatedField {
    Bits(u8),
    Uleb128,
}

pub fn relocate(
    file: &object::File<'_>,
    section: &object::Section<'_, '_>,
    placement: &Placement,
    data: &mut [u8],
) -> Result<()> {
    for (offset, relocation) in section.relocations() {
        if is_already_applied(file, &relocation) {
            continue;
        }
        let (target, target_section) = resolve(file, placement, relocation.target())?;
        let Some((action, field)) = meaning(file, &relocation) else {
            // Thread-local and other data addresses appear only inside expressions, and decide no figure.
            let target_section = target_section.and_then(|index| file.section_by_index(index).ok());
            let matters =
                target_section.is_some_and(|it| is_code(&it) || it.name().ok().and_then(dwarf_name).is_some());
            if matters && relocation.kind() != RelocationKind::None {
                let flags = relocation.flags();
                return Err(Error::new(format_args!("unsupported relocation ({flags:?}); measure the linked file")));
            }
            continue;
        };
        if matches!((field, placement.layout), (RelocatedField::Uleb128, SectionLayout::AsStored)) {
            continue;
        }
        let mut value = target.wrapping_add_signed(relocation.addend());
        if let Some(subtractor) = relocation.subtractor() {
            value = value.wrapping_sub(resolve(file, placement, RelocationTarget::Symbol(subtractor))?.0);
        }
        let place = usize::try_from(offset).ok().and_then(|offset| data.get_mut(offset..));
        place
            .and_then(|place| patch(place, field, action, value, file.is_little_endian()))
            .ok_or_else(|| Error::new(format_args!("the relocation at {offset:#x} does not fit in the section")))?;
    }
    Ok(())
}

/// AVR's assembler writes a distance in place, and marks it for a linker that shortens the code.
fn is_already_applied(file: &object::File<'_>, relocation: &Relocation) -> bool {
    use elf::{R_AVR_DIFF8, R_AVR_DIFF16, R_AVR_DIFF32};
    matches!(relocation.flags(), RelocationFlags::Elf { r_type: R_AVR_DIFF8 | R_AVR_DIFF16 | R_AVR_DIFF32 })
        && file.architecture() == Architecture::Avr
}

/// LLVM writes a WebAssembly object's offsets in place, so its relocations only matter to a linker.
pub fn needs_relocation(file: &object::File<'_>, section: &object::Section<'_, '_>) -> bool {
    file.kind() == object::ObjectKind::Relocatable
        && file.format() != BinaryFormat::Wasm
        && section.relocations().next().is_some()
}

fn resolve(
    file: &object::File<'_>,
    placement: &Placement,
    target: RelocationTarget,
) -> Result<(u64, Option<SectionIndex>)> {
    Ok(match target {
        RelocationTarget::Symbol(index) => {
            let symbol = file.symbol_by_index(index).map_err(Error::new)?;
            (placement.address_of(&symbol), symbol.section_index())
        }
        RelocationTarget::Section(index) => (placement.shift(index), Some(index)),
        _ => (0, None),
    })
}

fn meaning(file: &object::File<'_>, relocation: &Relocation) -> Option<(PatchOperation, RelocatedField)> {
    use {PatchOperation::*, RelocatedField::*};
    let absolute = |bits| (if relocation.has_implicit_addend() { Add } else { Set }, Bits(bits));
    if matches!(relocation.kind(), RelocationKind::Absolute | RelocationKind::SectionOffset) {
        return Some(absolute(relocation.size()));
    }
    let RelocationFlags::Elf { r_type } = relocation.flags() else { return None };
    // Linkers for these targets shorten code, so even a distance within one function is left to them.
    Some(match (file.architecture(), r_type) {
        (Architecture::Riscv32 | Architecture::Riscv64, _) => match r_type {
            elf::R_RISCV_SET6 => (Set, Bits(6)),
            elf::R_RISCV_SET8 => (Set, Bits(8)),
            elf::R_RISCV_SET16 => (Set, Bits(16)),
            elf::R_RISCV_SET32 => (Set, Bits(32)),
            elf::R_RISCV_SET_ULEB128 => (Set, Uleb128),
            elf::R_RISCV_ADD8 => (Add, Bits(8)),
            elf::R_RISCV_ADD16 => (Add, Bits(16)),
            elf::R_RISCV_ADD32 => (Add, Bits(32)),
            elf::R_RISCV_ADD64 => (Add, Bits(64)),
            elf::R_RISCV_SUB6 => (Subtract, Bits(6)),
            elf::R_RISCV_SUB8 => (Subtract, Bits(8)),
            elf::R_RISCV_SUB16 => (Subtract, Bits(16)),
            elf::R_RISCV_SUB32 => (Subtract, Bits(32)),
            elf::R_RISCV_SUB64 => (Subtract, Bits(64)),
            elf::R_RISCV_SUB_ULEB128 => (Subtract, Uleb128),
            _ => return None,
        },
        (Architecture::LoongArch32 | Architecture::LoongArch64, _) => match r_type {
            elf::R_LARCH_ADD6 => (Add, Bits(6)),
            elf::R_LARCH_ADD8 => (Add, Bits(8)),
            elf::R_LARCH_ADD16 => (Add, Bits(16)),
            elf::R_LARCH_ADD32 => (Add, Bits(32)),
            elf::R_LARCH_ADD64 => (Add, Bits(64)),
            elf::R_LARCH_ADD_ULEB128 => (Add, Uleb128),
            elf::R_LARCH_SUB6 => (Subtract, Bits(6)),
            elf::R_LARCH_SUB8 => (Subtract, Bits(8)),
            elf::R_LARCH_SUB16 => (Subtract, Bits(16)),
            elf::R_LARCH_SUB32 => (Subtract, Bits(32)),
            elf::R_LARCH_SUB64 => (Subtract, Bits(64)),
            elf::R_LARCH_SUB_ULEB128 => (Subtract, Uleb128),
            _ => return None,
        },
        _ => absolute(machine::absolute_bits(machine::of(file)?, r_type)?),
    })
}

/// Rewrites the field at the start of `place`, keeping its width. Values wrap, so pairs of relocations cancel.
fn patch(
    place: &mut [u8],
    field: RelocatedField,
    action: PatchOperation,
    value: u64,
    little_endian: bool,
) -> Option<()> {
    // The field is `length` bytes, each of which holds `digit_bits` bits of the number.
    let (length, digit_bits, little_endian) = match field {
        RelocatedField::Bits(bits @ 1..8) => (1, bits, true),
        RelocatedField::Bits(bits @ (8 | 16 | 32 | 64)) => (usize::from(bits / 8), 8, little_endian),
        RelocatedField::Bits(_) => return None,
        RelocatedField::Uleb128 => (place.iter().take(10).position(|byte| byte & 0x80 == 0)? + 1, 7, true),
    };
    let place = place.get_mut(..length)?;
    let mask = u8::MAX >> (8 - digit_bits);
    let shift = |index: usize| usize::from(digit_bits) * if little_endian { index } else { length - 1 - index };
    let mut old = 0;
    for (index, byte) in place.iter().enumerate() {
        old |= u64::from(byte & mask) << shift(index);
    }
    let new = match action {
        PatchOperation::Set => value,
        PatchOperation::Add => old.wrapping_add(value),
        PatchOperation::Subtract => old.wrapping_sub(value),
    };
    for (index, byte) in place.iter_mut().enumerate() {
        let digit = (new >> shift(index)) as u8 & mask;
        *byte = (*byte & !mask) | digit;
    }
    Some(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pair_leaves_the_distance_in_a_field_too_narrow_for_either_address() {
        let mut padded = [0x80, 0x00, 0xee];
        patch(&mut padded, RelocatedField::Uleb128, PatchOperation::Set, 0x1_0000 + 300, true).unwrap();
        patch(&mut padded, RelocatedField::Uleb128, PatchOperation::Subtract, 0x1_0000, true).unwrap();
        assert_eq!(padded, [0xac, 0x02, 0xee]);
    }

    #[test]
    fn byte_order_and_neighbouring_bits_are_kept() {
        let mut big = [0x01, 0xff];
        patch(&mut big, RelocatedField::Bits(16), PatchOperation::Add, 1, false).unwrap();
        assert_eq!(big, [0x02, 0x00]);
        let mut opcode = [0x40];
        patch(&mut opcode, RelocatedField::Bits(6), PatchOperation::Set, 0xc5, true).unwrap();
        assert_eq!(opcode, [0x45]);
    }
}
