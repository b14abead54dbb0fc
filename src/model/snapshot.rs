//! A build's measurement as a file. `docs/snapshots.md` gives the format.
//!
//! The body is [`Build`] field by field, so any change to the types in it needs a new version, and a
//! reader for the old one.

use std::io::{self, Read, Write};
use std::path::Path;

use super::Build;
use crate::error::{Error, Result};

const SIGNATURE: &[u8; 12] = b"DBGSTATS\r\n\x1a\n";
const VERSION: u32 = 1;
/// Real snapshots expand about sevenfold.
const GREATEST_EXPANSION: u64 = 1_000;
const COMPRESSION_LEVEL: i32 = 3;

pub fn is_named_like_one(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == "dbgstats")
}

pub fn is_snapshot(bytes: &[u8]) -> bool {
    bytes.starts_with(b"DBGSTATS")
}

pub fn write(build: &Build, out: &mut dyn Write) -> io::Result<()> {
    out.write_all(SIGNATURE)?;
    out.write_all(&VERSION.to_le_bytes())?;
    let mut encoder = zstd::Encoder::new(out, COMPRESSION_LEVEL)?;
    encoder.include_checksum(true)?;
    encoder.write_all(&postcard::to_stdvec(build).map_err(io::Error::other)?)?;
    encoder.finish().map(drop)
}

pub fn read(bytes: &[u8]) -> Result<Build> {
    let damaged = |cause: &dyn std::fmt::Display| {
        Error::new(format_args!("is a truncated or corrupt snapshot ({cause}); make it again"))
    };
    if !is_snapshot(bytes) {
        return Err(Error::new("is not a dbgstats snapshot; make one with `dbgstats snapshot`"));
    }
    let Some((version, frame)) = bytes.strip_prefix(SIGNATURE).and_then(<[u8]>::split_first_chunk) else {
        return Err(damaged(&"its header is cut short, or was converted as text"));
    };
    let version = u32::from_le_bytes(*version);
    if version > VERSION {
        return Err(Error::new(format_args!(
            "is a version {version} snapshot, newer than this dbgstats reads ({VERSION}); upgrade"
        )));
    }
    if version == 0 {
        return Err(damaged(&"version 0"));
    }
    let limit = (frame.len() as u64).saturating_mul(GREATEST_EXPANSION);
    let mut body = Vec::new();
    let read = zstd::Decoder::with_buffer(frame).and_then(|decoder| decoder.take(limit).read_to_end(&mut body));
    if read.map_err(|cause| damaged(&cause))? as u64 == limit {
        return Err(damaged(&format_args!("it is empty, or expands past the limit of {GREATEST_EXPANSION} times")));
    }
    let (build, rest): (Build, _) = postcard::take_from_bytes(&body).map_err(|cause| damaged(&cause))?;
    if !rest.is_empty() {
        return Err(damaged(&"it holds more than one; merge them with `dbgstats snapshot`"));
    }
    if !is_consistent(&build) {
        return Err(damaged(&"it refers to a unit that it lacks"));
    }
    Ok(build)
}

fn is_consistent(build: &Build) -> bool {
    let exists = |unit: u32| (unit as usize) < build.units.len();
    build.functions.iter().all(|function| {
        function.by_unit.iter().all(|share| exists(share.0))
            && function
                .variables
                .iter()
                .all(|it| !it.by_unit.is_empty() && it.by_unit.iter().all(|share| exists(share.0)))
    })
}
