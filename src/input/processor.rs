//! The processor that a file is for, as far as Apple's tools tell the slices of a fat file apart.

use std::fmt;
use std::str::FromStr;

use object::macho::{self, CpuSubtype, CpuType};
use object::read::macho::MachHeader;
use object::{Architecture, Object};

const FAMILIES: [(&str, Architecture, CpuType); 7] = [
    ("arm64", Architecture::Aarch64, macho::CPU_TYPE_ARM64),
    ("arm64_32", Architecture::Aarch64_Ilp32, macho::CPU_TYPE_ARM64_32),
    ("arm", Architecture::Arm, macho::CPU_TYPE_ARM),
    ("x86_64", Architecture::X86_64, macho::CPU_TYPE_X86_64),
    ("i386", Architecture::I386, macho::CPU_TYPE_X86),
    ("ppc", Architecture::PowerPc, macho::CPU_TYPE_POWERPC),
    ("ppc64", Architecture::PowerPc64, macho::CPU_TYPE_POWERPC64),
];

/// The Mach-O subtypes that have names of their own.
const VARIANTS: [(&str, Architecture, macho::CpuSubtypeId); 12] = [
    ("arm64e", Architecture::Aarch64, macho::CPU_SUBTYPE_ARM64E),
    ("x86_64h", Architecture::X86_64, macho::CPU_SUBTYPE_X86_64_H),
    ("armv4t", Architecture::Arm, macho::CPU_SUBTYPE_ARM_V4T),
    ("armv5e", Architecture::Arm, macho::CPU_SUBTYPE_ARM_V5TEJ),
    ("xscale", Architecture::Arm, macho::CPU_SUBTYPE_ARM_XSCALE),
    ("armv6", Architecture::Arm, macho::CPU_SUBTYPE_ARM_V6),
    ("armv6m", Architecture::Arm, macho::CPU_SUBTYPE_ARM_V6M),
    ("armv7", Architecture::Arm, macho::CPU_SUBTYPE_ARM_V7),
    ("armv7s", Architecture::Arm, macho::CPU_SUBTYPE_ARM_V7S),
    ("armv7k", Architecture::Arm, macho::CPU_SUBTYPE_ARM_V7K),
    ("armv7m", Architecture::Arm, macho::CPU_SUBTYPE_ARM_V7M),
    ("armv7em", Architecture::Arm, macho::CPU_SUBTYPE_ARM_V7EM),
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Processor {
    family: Architecture,
    variant: Option<&'static str>,
}

impl Processor {
    pub fn of(file: &object::File<'_>) -> Self {
        fn in_header<M: MachHeader>(header: &M, endian: M::Endian) -> Processor {
            Processor::of_mach_o(header.cputype(endian), header.cpusubtype(endian))
        }
        let variant = match file {
            object::File::MachO32(file) => in_header(file.macho_header(), file.endian()).variant,
            object::File::MachO64(file) => in_header(file.macho_header(), file.endian()).variant,
            _ => None,
        };
        Self { family: file.architecture(), variant }
    }

    pub fn of_mach_o(cpu: CpuType, subtype: CpuSubtype) -> Self {
        let family =
            FAMILIES.iter().find(|(.., known)| *known == cpu).map_or(Architecture::Unknown, |&(_, family, _)| family);
        let variant = VARIANTS.iter().find(|&&(_, of_family, id)| of_family == family && id == subtype.id());
        Self { family, variant: variant.map(|&(name, ..)| name) }
    }

    pub fn family(self) -> Self {
        Self { variant: None, ..self }
    }

    /// The index of this processor among those offered. A family also matches its only member.
    pub fn choose(self, offered: &[Self]) -> Option<usize> {
        if let Some(exact) = offered.iter().position(|&it| it == self) {
            return Some(exact);
        }
        let members: Vec<usize> = (0..offered.len()).filter(|&index| offered[index].family() == self).collect();
        if let [only] = members[..] { Some(only) } else { None }
    }
}

impl FromStr for Processor {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        let name = match name {
            "aarch64" => "arm64",
            "x86-64" | "amd64" => "x86_64",
            name => name,
        };
        let families = FAMILIES.iter().map(|&(_, family, _)| Self { family, variant: None });
        let variants = VARIANTS.iter().map(|&(name, family, _)| Self { family, variant: Some(name) });
        let known: Vec<Self> = families.chain(variants).collect();
        let names: Vec<String> = known.iter().map(Self::to_string).collect();
        match names.iter().position(|known_name| known_name == name) {
            Some(index) => Ok(known[index]),
            None => Err(format!("expected one of {}", names.join(", "))),
        }
    }
}

impl fmt::Display for Processor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let family_name = FAMILIES.iter().find(|&&(_, family, _)| family == self.family).map(|&(name, ..)| name);
        match self.variant.or(family_name) {
            Some(name) => f.write_str(name),
            None => write!(f, "{:?}", self.family),
        }
    }
}
