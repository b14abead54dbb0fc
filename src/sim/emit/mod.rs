//! Writes the functions that the simulator's own back end compiled as a relocatable x86-64 ELF object with DWARF 5.
//!
//! The code itself is filler of the right size: only its debug info is real.
//!
//! As with llc, variables do not share a location list, and `DW_OP_convert` is used only if the IR module's own DWARF
//! version has it.

mod dies;
mod lines;
mod sharing;
mod unshare;

use gimli::SectionId;
use gimli::write::{Address, Dwarf, EndianVec, RelocateWriter, Relocation, RelocationTarget, Sections};
use object::write::{StandardSection, Symbol, SymbolSection};
use rustc_hash::FxHashMap;

pub use dies::single_location;
pub use lines::Stepping;
pub use sharing::savings_from_calls;

use crate::error::{Error, Result};
use crate::sim::machine::VariableId;
use crate::sim::model::Lowered;
use crate::sim::policy::HoistLocation;

const FUNCTION_ALIGNMENT: u64 = 16;
const NOP: u8 = 0x90;

#[derive(Clone)]
struct Section {
    bytes: EndianVec<gimli::LittleEndian>,
    relocations: Vec<Relocation>,
}

impl RelocateWriter for Section {
    type Writer = EndianVec<gimli::LittleEndian>;

    fn writer(&self) -> &Self::Writer {
        &self.bytes
    }

    fn writer_mut(&mut self) -> &mut Self::Writer {
        &mut self.bytes
    }

    fn relocate(&mut self, relocation: Relocation) {
        self.relocations.push(relocation);
    }
}

fn text_address(offset: u64) -> Address {
    Address::Symbol { symbol: 0, addend: offset as i64 }
}

/// The debug info of some functions under one policy.
pub struct DebugInfo {
    sections: Sections<Section>,
    /// Where each function starts in `.text`.
    pub starts: Vec<u64>,
    pub stepping: Stepping,
}

impl DebugInfo {
    /// Neighbouring functions from the same `DICompileUnit` are written to one unit. `side` is the index of the policy
    /// whose locations are written.
    pub fn new(functions: &[Lowered], side: usize, hoist: HoistLocation) -> Result<Self> {
        Self::for_variables(functions, side, hoist, |_, _| true)
    }

    /// The same, but only the variables that are `wanted` have locations.
    pub fn for_variables(
        functions: &[Lowered],
        side: usize,
        hoist: HoistLocation,
        wanted: impl Fn(&Lowered, VariableId) -> bool,
    ) -> Result<Self> {
        let mut end = 0u64;
        let place = |function: &Lowered| {
            let start = end.next_multiple_of(FUNCTION_ALIGNMENT);
            end = start + u64::from(function.code.size());
            start
        };
        let starts: Vec<_> = functions.iter().map(place).collect();

        let (mut dwarf, mut stepping, mut first) = (Dwarf::new(), Stepping::default(), 0);
        for unit in functions.chunk_by(Lowered::shares_unit_with) {
            let mut writer =
                dies::UnitWriter::new(&unit[0].context.metadata, unit[0].unit(), starts[first], &mut dwarf.strings);
            for (function, &start) in unit.iter().zip(&starts[first..]) {
                let lists = &function.versions[side].lists;
                let list_of = |variable| if wanted(function, variable) { &lists[variable][..] } else { &[] };
                writer.function(function, list_of, start);
                writer.lines.function(&function.code, function.subprogram, start, hoist, &mut stepping);
            }
            let unit_entry = writer.finish();
            dwarf.units.add(unit_entry);
            first += unit.len();
        }
        let mut sections =
            Sections::new(Section { bytes: EndianVec::new(gimli::LittleEndian), relocations: Vec::new() });
        let unwritable = |cause| Error::new(format_args!("cannot write the model's DWARF: {cause}"));
        dwarf.write(&mut sections).map_err(unwritable)?;
        unshare::unshare_lists(&mut sections.debug_info.0, &mut sections.debug_loclists.0).map_err(unwritable)?;
        Ok(Self { sections, starts, stepping })
    }

    pub fn location_list_bytes(&self) -> u64 {
        self.sections.debug_loclists.bytes.slice().len() as u64
    }

    /// A section as it would be after linking at address 0.
    pub fn linked(&self, id: SectionId) -> Vec<u8> {
        let Some(section) = self.sections.get(id) else { return Vec::new() };
        let mut bytes = section.bytes.slice().to_vec();
        for &Relocation { offset, size, addend, .. } in &section.relocations {
            bytes[offset..][..size.into()].copy_from_slice(&addend.to_le_bytes()[..size.into()]);
        }
        bytes
    }

    pub fn object(&self, functions: &[Lowered]) -> Result<Vec<u8>> {
        self.write_object(functions)
            .map_err(|cause| Error::new(format_args!("cannot write the model's object: {cause}")))
    }

    fn write_object(&self, functions: &[Lowered]) -> object::write::Result<Vec<u8>> {
        let mut object = object::write::Object::new(
            object::BinaryFormat::Elf,
            object::Architecture::X86_64,
            object::Endianness::Little,
        );
        let text = object.section_id(StandardSection::Text);
        for function in functions {
            let size = function.code.size();
            let value = object.append_section_data(text, &vec![NOP; size as usize], FUNCTION_ALIGNMENT);
            object.add_symbol(Symbol {
                name: function.symbol().into(),
                value,
                size: size.into(),
                kind: object::SymbolKind::Text,
                // Two inputs may define the same name.
                scope: object::SymbolScope::Compilation,
                weak: false,
                section: SymbolSection::Section(text),
                flags: object::SymbolFlags::None,
            });
        }
        let (mut written, mut ids) = (Vec::new(), FxHashMap::default());
        self.sections.for_each(|id, section| {
            if !section.bytes.slice().is_empty() {
                let kind = if id.is_string() { object::SectionKind::DebugString } else { object::SectionKind::Debug };
                let own = object.add_section(Vec::new(), id.name().into(), kind);
                object.append_section_data(own, section.bytes.slice(), 1);
                ids.insert(id, own);
                written.push((own, section.relocations.clone()));
            }
            Ok::<_, object::write::Error>(())
        })?;
        for (own, relocations) in written {
            for Relocation { offset, size, target, addend, .. } in relocations {
                let symbol =
                    object.section_symbol(if let RelocationTarget::Section(id) = target { ids[&id] } else { text });
                let (kind, encoding) = (object::RelocationKind::Absolute, object::RelocationEncoding::Generic);
                let flags = object::RelocationFlags::Generic { kind, encoding, size: size * 8 };
                object
                    .add_relocation(own, object::write::Relocation { offset: offset as u64, symbol, addend, flags })?;
            }
        }
        object.write()
    }
}
