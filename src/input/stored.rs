//! How a file names and stores one debug section.

use object::{CompressedData, CompressionFormat, ObjectSection};

use super::inflate;
use crate::error::{Error, Result};

/// A debug section's name without its container's prefix: `info` for `.debug_info` or `__zdebug_info`.
pub fn dwarf_name(name: &str) -> Option<&str> {
    let name = name.strip_prefix('.').or_else(|| name.strip_prefix("__"))?;
    let name = name.strip_prefix('z').unwrap_or(name).strip_prefix("debug_")?;
    // Mach-O cuts names at 16 characters.
    Some(match name {
        "str_offs" | "str_off" => "str_offsets",
        "loclist" => "loclists",
        "rnglist" => "rnglists",
        "line_st" => "line_str",
        whole => whole,
    })
}

pub fn stored_form<'d>(section: &object::Section<'d, '_>) -> Result<CompressedData<'d>> {
    let stored =
        section.compressed_data().map_err(|cause| Error::new(format_args!("truncated or corrupt ({cause})")))?;
    let gnu_style =
        stored.format == CompressionFormat::None && section.name().is_ok_and(|name| name.contains("zdebug"));
    if gnu_style && let Some(compressed) = inflate::gnu_compressed(stored.data) {
        return Ok(compressed);
    }
    Ok(stored)
}
