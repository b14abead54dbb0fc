//! A build's measurement as a file. `docs/snapshots.md` gives the format.
//!
//! No type of the model is stored as it is, so the model can change freely. Each version has a file that
//! converts between its layout and the model, and only the newest is written.
//!
//! A body that compresses past the limit on expansion is followed by a skippable frame, which pads the file.

mod columns;
#[cfg(test)]
mod tests;
mod version1;
mod version2;

use std::collections::BTreeMap;
use std::fmt::Display;
use std::io::{self, Read, Write};
use std::path::Path;
use std::sync::Arc;

use rayon::prelude::*;
use rustc_hash::FxHashMap;

use super::{Build, LineMark, LineSet, SourceFunction};
use crate::error::{Error, Result};

const SIGNATURE: &[u8; 12] = b"DBGSTATS\r\n\x1a\n";
const VERSION: u32 = 2;
const COMPRESSION_LEVEL: i32 = 3;
/// Frames are compressed side by side.
const BYTES_PER_FRAME: usize = 4 << 20;
/// Starts a zstd frame that readers pass over.
const SKIPPABLE_FRAME: u32 = 0x184d_2a50;

/// How large a body may be, so that a small file cannot ask for all memory.
#[derive(Clone, Copy)]
struct Expansion {
    free_bytes: u64,
    times: u64,
}

/// Real snapshots expand about tenfold, but those of generated code can pass any ratio.
const GREATEST_EXPANSION: Expansion = Expansion { free_bytes: 256 << 20, times: 1_000 };

pub fn is_named_like_one(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == "dbgstats")
}

pub fn is_snapshot(bytes: &[u8]) -> bool {
    bytes.starts_with(b"DBGSTATS")
}

/// Leaves the build as it was. It is mutable because reading and writing share one list of columns.
pub fn write(build: &mut Build, out: &mut dyn Write) -> io::Result<()> {
    out.write_all(SIGNATURE)?;
    out.write_all(&VERSION.to_le_bytes())?;
    out.write_all(&GREATEST_EXPANSION.pack(&version2::write(build).map_err(io::Error::other)?)?)
}

pub fn read(bytes: &[u8]) -> Result<Build> {
    if !is_snapshot(bytes) {
        return Err(Error::new("is not a dbgstats snapshot; make one with `dbgstats snapshot`"));
    }
    let Some((version, frames)) = bytes.strip_prefix(SIGNATURE).and_then(<[u8]>::split_first_chunk) else {
        return Err(damaged("its header is cut short, or was converted as text"));
    };
    let mut build = match u32::from_le_bytes(*version) {
        0 => return Err(damaged("version 0")),
        1 => version1::read(&GREATEST_EXPANSION.unpack(frames)?)?,
        VERSION => version2::read(&GREATEST_EXPANSION.unpack(frames)?)?,
        newer => {
            return Err(Error::new(format_args!(
                "is a version {newer} snapshot, newer than this dbgstats reads ({VERSION}); upgrade"
            )));
        }
    };
    if !is_consistent(&build) {
        return Err(damaged("it refers to a unit that it lacks"));
    }
    SourceFunction::assign_ids(&mut build.functions);
    Ok(build)
}

impl Expansion {
    /// Compresses the body, and pads the result if `unpack` would otherwise refuse it.
    fn pack(self, body: &[u8]) -> io::Result<Vec<u8>> {
        let frame = |part| {
            let mut compressor = zstd::bulk::Compressor::new(COMPRESSION_LEVEL)?;
            compressor.include_checksum(true)?;
            compressor.compress(part)
        };
        let mut frames = body.par_chunks(BYTES_PER_FRAME).map(frame).collect::<io::Result<Vec<_>>>()?.concat();
        let smallest_allowed = (body.len() as u64).saturating_sub(self.free_bytes).div_ceil(self.times);
        let padding = smallest_allowed.saturating_sub(frames.len() as u64);
        if padding > 0 {
            frames.extend(SKIPPABLE_FRAME.to_le_bytes());
            frames.extend(u32::try_from(padding).map_err(io::Error::other)?.to_le_bytes());
            frames.resize(frames.len() + padding as usize, 0);
        }
        Ok(frames)
    }

    fn unpack(self, frames: &[u8]) -> Result<Vec<u8>> {
        let limit = (frames.len() as u64).saturating_mul(self.times).saturating_add(self.free_bytes);
        let mut body = Vec::new();
        let decoder = zstd::Decoder::with_buffer(frames).map_err(damaged)?;
        decoder.take(limit.saturating_add(1)).read_to_end(&mut body).map_err(damaged)?;
        if body.len() as u64 > limit {
            return Err(damaged(format_args!("it expands past the limit of {} times", self.times)));
        }
        Ok(body)
    }
}

fn damaged(cause: impl Display) -> Error {
    Error::new(format_args!("is a truncated or corrupt snapshot ({cause}); make it again"))
}

/// Reads a value that is all of the body.
fn decode_whole<'b, T: serde::Deserialize<'b>>(body: &'b [u8]) -> Result<T> {
    match postcard::take_from_bytes(body).map_err(damaged)? {
        (value, []) => Ok(value),
        _ => Err(damaged("it holds more than one; merge them with `dbgstats snapshot`")),
    }
}

/// Line numbers in order for each file, which is how both versions store a line table.
type LinesByFile = BTreeMap<Arc<str>, Vec<u32>>;

fn line_sets(lines: LinesByFile, statement_lines: LinesByFile) -> FxHashMap<Arc<str>, LineSet> {
    let mut sets: FxHashMap<Arc<str>, LineSet> = FxHashMap::default();
    for (by_file, flags) in [(lines, 0), (statement_lines, LineMark::STATEMENT)] {
        for (file, lines) in by_file {
            sets.entry(file).or_default().absorb(lines.into_iter().map(|line| LineMark::new(line, flags)).collect());
        }
    }
    sets
}

fn is_consistent(build: &Build) -> bool {
    let exists = |unit: u32| (unit as usize) < build.units.len();
    build.functions.iter().all(|function| {
        function.by_unit.iter().all(|&(unit, _)| exists(unit))
            && function.variables.iter().all(|it| !it.by_unit.is_empty() && it.by_unit.units().all(exists))
    })
}
