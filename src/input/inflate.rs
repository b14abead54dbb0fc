//! Compressed debug sections.

use memmap2::MmapMut;
use object::{CompressedData, CompressionFormat};

use super::{Bytes, shards};
use crate::error::{Error, Result};

/// Deflate cannot exceed 1,032 to 1, and real DWARF stays below 20 to 1 under zstd.
const GREATEST_EXPANSION: u64 = 1_100;
/// A section this small may expand by any factor: tables of zeros do.
const ALWAYS_ALLOWED: u64 = 16 << 20;
const LARGEST_SECTION: u64 = 64 << 30;
const HUGE_PAGE: usize = 2 << 20;

/// The header of a `.zdebug` section, for the containers in which `object` does not look for one.
pub fn gnu_compressed(data: &[u8]) -> Option<CompressedData<'_>> {
    let (size, data) = data.strip_prefix(b"ZLIB")?.split_first_chunk()?;
    Some(CompressedData { format: CompressionFormat::Zlib, data, uncompressed_size: u64::from_be_bytes(*size) })
}

pub fn check_size(section: &CompressedData<'_>) -> Result<usize> {
    let (stored, declared) = (section.data.len() as u64, section.uncompressed_size);
    let limit = stored.saturating_mul(GREATEST_EXPANSION).clamp(ALWAYS_ALLOWED, LARGEST_SECTION);
    match usize::try_from(declared) {
        Ok(size) if declared <= limit => Ok(size),
        _ => Err(Error::new(format_args!(
            "{stored} compressed bytes claim to hold {declared}, past the limit of {limit}"
        ))),
    }
}

pub fn inflate(section: &CompressedData<'_>) -> Result<Bytes> {
    let size = check_size(section)?;
    if size < HUGE_PAGE {
        let mut buffer = vec![0; size];
        inflate_into(section, &mut buffer)?;
        return Ok(Bytes::new(buffer));
    }
    let mut buffer = MmapMut::map_anon(size).map_err(Error::new)?;
    // Faulting in small pages can take a third as long as inflating. It is only advice, so it may fail.
    #[cfg(target_os = "linux")]
    let _ = buffer.advise(memmap2::Advice::HugePage);
    inflate_into(section, &mut buffer)?;
    Ok(Bytes::new(buffer))
}

fn inflate_into(section: &CompressedData<'_>, buffer: &mut [u8]) -> Result<()> {
    let written = match section.format {
        CompressionFormat::Zlib if shards::inflate_zlib(section.data, buffer).is_some() => return Ok(()),
        CompressionFormat::Zstandard if shards::inflate_zstd(section.data, buffer).is_some() => return Ok(()),
        CompressionFormat::Zlib => {
            libdeflater::Decompressor::new().zlib_decompress(section.data, buffer).map_err(|cause| cause.to_string())
        }
        CompressionFormat::Zstandard => {
            zstd::bulk::decompress_to_buffer(section.data, buffer).map_err(|cause| cause.to_string())
        }
        _ => Err("unknown format".to_owned()),
    };
    match written {
        Ok(written) if written == buffer.len() => Ok(()),
        Ok(written) => Err(Error::new(format_args!("holds {written} bytes, not the {} it declares", buffer.len()))),
        Err(cause) => Err(Error::new(format_args!("cannot decompress: {cause}"))),
    }
}
