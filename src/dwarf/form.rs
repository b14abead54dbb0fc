//! Attribute values, decoded only when asked for.

use gimli::{DwForm, Encoding, constants as dw};

use super::abbrev::{VARIABLE_SIZE, form_size};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Value<'d> {
    Address(u64),
    AddressIndex(u64),
    /// An address from the table, plus an offset.
    AddressIndexPlus(u32, u32),
    Unsigned(u64),
    Signed(i64),
    Block(&'d [u8]),
    SectionOffset(u64),
    ListIndex(u64),
    UnitReference(u64),
    InfoReference(u64),
    SupplementReference(u64),
    Signature(u64),
    String(&'d [u8]),
    StringOffset(u64),
    LineStringOffset(u64),
    SupplementStringOffset(u64),
    StringIndex(u64),
}

impl Value<'_> {
    pub fn unsigned(self) -> Option<u64> {
        match self {
            Self::Unsigned(value) => Some(value),
            Self::Signed(value) => value.try_into().ok(),
            _ => None,
        }
    }

    /// Before DWARF 4, offsets into other sections were plain data.
    pub fn section_offset(self) -> Option<usize> {
        match self {
            Self::SectionOffset(offset) | Self::Unsigned(offset) => offset.try_into().ok(),
            _ => None,
        }
    }
}

/// Written by clang under `-minimize-addr-in-v5=Form`.
const DW_FORM_LLVM_ADDRX_OFFSET: DwForm = DwForm(0x2001);

/// A unit's bytes, with what it takes to decode them.
#[derive(Clone, Copy, Debug)]
pub struct Encoded<'d> {
    pub bytes: &'d [u8],
    pub encoding: Encoding,
    pub big_endian: bool,
}

impl<'d> Encoded<'d> {
    /// The number at `at`, and the offset after it.
    #[inline(always)]
    pub fn uleb128(&self, at: usize) -> Option<(u64, usize)> {
        match *self.bytes.get(at)? {
            small @ 0..0x80 => Some((small.into(), at + 1)),
            low => match *self.bytes.get(at + 1)? {
                high @ 0..0x80 => Some((u64::from(high) << 7 | u64::from(low & 0x7f), at + 2)),
                _ => self.long_leb128(at, gimli::leb128::read::unsigned),
            },
        }
    }

    /// As `uleb128`. The shifts copy bit 6 of the last byte, which is the sign, into the higher bits.
    #[inline(always)]
    pub fn sleb128(&self, at: usize) -> Option<(i64, usize)> {
        match *self.bytes.get(at)? {
            small @ 0..0x80 => Some(((small.cast_signed() << 1 >> 1).into(), at + 1)),
            low => match *self.bytes.get(at + 1)? {
                high @ 0..0x80 => Some((i64::from(high.cast_signed() << 1) << 6 | i64::from(low & 0x7f), at + 2)),
                _ => self.long_leb128(at, gimli::leb128::read::signed),
            },
        }
    }

    fn long_leb128<T>(
        &self,
        at: usize,
        read: impl Fn(&mut super::Slice<'d>) -> gimli::Result<T>,
    ) -> Option<(T, usize)> {
        let mut input = super::Slice::new(self.bytes.get(at..)?, gimli::RunTimeEndian::Little);
        let value = read(&mut input).ok()?;
        Some((value, self.bytes.len() - input.len()))
    }

    #[inline(always)]
    pub fn fixed(&self, at: usize, size: u8) -> Option<u64> {
        let rest = self.bytes.get(at..)?;
        if let Some(word) = rest.first_chunk()
            && !self.big_endian
            && (1..=8).contains(&size)
        {
            // Loading a whole word and masking it is quicker than a loop.
            let mask = u64::MAX >> (64 - 8 * size);
            return Some(u64::from_le_bytes(*word) & mask);
        }
        let bytes = rest.get(..size.into())?;
        let append = |value: u64, &byte: &u8| value << 8 | u64::from(byte);
        Some(if self.big_endian { bytes.iter().fold(0, append) } else { bytes.iter().rfold(0, append) })
    }

    #[inline(always)]
    pub fn read_fixed(&self, form: DwForm, size: u8, at: usize) -> Option<Value<'d>> {
        let number = self.fixed(at, size)?;
        Some(match form {
            dw::DW_FORM_ref4 | dw::DW_FORM_ref1 | dw::DW_FORM_ref2 | dw::DW_FORM_ref8 => Value::UnitReference(number),
            dw::DW_FORM_sec_offset => Value::SectionOffset(number),
            dw::DW_FORM_addr => Value::Address(number),
            dw::DW_FORM_flag_present => Value::Unsigned(1),
            dw::DW_FORM_data16 => Value::Block(self.bytes.get(at..at + 16)?),
            dw::DW_FORM_ref_addr => Value::InfoReference(number),
            dw::DW_FORM_ref_sig8 => Value::Signature(number),
            dw::DW_FORM_ref_sup4 | dw::DW_FORM_ref_sup8 | dw::DW_FORM_GNU_ref_alt => Value::SupplementReference(number),
            dw::DW_FORM_strp => Value::StringOffset(number),
            dw::DW_FORM_line_strp => Value::LineStringOffset(number),
            dw::DW_FORM_strp_sup | dw::DW_FORM_GNU_strp_alt => Value::SupplementStringOffset(number),
            dw::DW_FORM_strx1 | dw::DW_FORM_strx2 | dw::DW_FORM_strx3 | dw::DW_FORM_strx4 => Value::StringIndex(number),
            dw::DW_FORM_addrx1 | dw::DW_FORM_addrx2 | dw::DW_FORM_addrx3 | dw::DW_FORM_addrx4 => {
                Value::AddressIndex(number)
            }
            _ => Value::Unsigned(number),
        })
    }

    /// A value whose form stores its own length, and the offset after it.
    #[inline(always)]
    pub fn read_variable(&self, form: DwForm, at: usize) -> Option<(Value<'d>, usize)> {
        let block = |(length, start): (u64, usize)| {
            let block = self.bytes.get(start..)?.get(..length.try_into().ok()?)?;
            Some((Value::Block(block), start + block.len()))
        };
        let number = |kind: fn(u64) -> Value<'d>| self.uleb128(at).map(|(number, next)| (kind(number), next));
        match form {
            dw::DW_FORM_exprloc | dw::DW_FORM_block => block(self.uleb128(at)?),
            dw::DW_FORM_string => {
                let rest = self.bytes.get(at..)?;
                let length = rest.iter().position(|&byte| byte == 0)?;
                Some((Value::String(&rest[..length]), at + length + 1))
            }
            dw::DW_FORM_block1 => block((self.fixed(at, 1)?, at + 1)),
            dw::DW_FORM_block2 => block((self.fixed(at, 2)?, at + 2)),
            dw::DW_FORM_block4 => block((self.fixed(at, 4)?, at + 4)),
            dw::DW_FORM_udata => number(Value::Unsigned),
            dw::DW_FORM_ref_udata => number(Value::UnitReference),
            dw::DW_FORM_strx | dw::DW_FORM_GNU_str_index => number(Value::StringIndex),
            dw::DW_FORM_addrx | dw::DW_FORM_GNU_addr_index => number(Value::AddressIndex),
            dw::DW_FORM_loclistx | dw::DW_FORM_rnglistx => number(Value::ListIndex),
            _ => self.read_rare(form, at),
        }
    }

    fn read_rare(&self, form: DwForm, at: usize) -> Option<(Value<'d>, usize)> {
        match form {
            dw::DW_FORM_sdata => self.sleb128(at).map(|(number, next)| (Value::Signed(number), next)),
            DW_FORM_LLVM_ADDRX_OFFSET => {
                let (index, at) = self.uleb128(at)?;
                Some((Value::AddressIndexPlus(index.try_into().ok()?, self.fixed(at, 4)? as u32), at + 4))
            }
            dw::DW_FORM_indirect => {
                let (form, at) = self.uleb128(at)?;
                let form = DwForm(form.try_into().ok()?);
                if form == dw::DW_FORM_indirect {
                    return None;
                }
                match form_size(form, self.encoding) {
                    VARIABLE_SIZE => self.read_variable(form, at),
                    size => Some((self.read_fixed(form, size, at)?, at + usize::from(size))),
                }
            }
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn short_numbers_are_those_that_gimli_reads() {
        let encoding = Encoding { address_size: 8, format: gimli::Format::Dwarf32, version: 5 };
        for [low, high] in (0..=u16::MAX).map(u16::to_le_bytes) {
            let data = Encoded { bytes: &[low, high, 1], encoding, big_endian: false };
            assert_eq!(data.uleb128(0), data.long_leb128(0, gimli::leb128::read::unsigned));
            assert_eq!(data.sleb128(0), data.long_leb128(0, gimli::leb128::read::signed));
        }
    }
}
