//! Compressed sections that a linker wrote in independent parts, which can be inflated side by side.
//!
//! Each function returns `None` if the section is not of that kind, or if any part fails to inflate. The caller then
//! inflates it as one stream, and that attempt gives any error message.

use rayon::prelude::*;
use zstd::zstd_safe;

/// lld deflates shards of this size separately, and ends each but the last with an empty stored block.
const DEFLATED_SHARD: usize = 1 << 20;
const EMPTY_STORED_BLOCK: &[u8] = &[0, 0, 0xff, 0xff];
const EMPTY_FINAL_BLOCK: &[u8] = &[3, 0];
/// The header that lld writes. GNU tools write a single stream with another header, so it is not searched for shards.
const ZLIB_HEADER: &[u8] = &[0x78, 0x01];

pub fn inflate_zlib(stream: &[u8], buffer: &mut [u8]) -> Option<()> {
    let (data, checksum) = stream.strip_prefix(ZLIB_HEADER)?.split_last_chunk()?;
    let ends = memchr::memmem::find_iter(data, EMPTY_STORED_BLOCK).map(|at| at + EMPTY_STORED_BLOCK.len());
    let edges = Vec::from_iter([0].into_iter().chain(ends).chain([data.len()]));
    // The bytes of an empty block can also turn up within a shard by chance, and then there are too many edges.
    if edges.len() < 3 || edges.len() - 1 != buffer.len().div_ceil(DEFLATED_SHARD) {
        return None;
    }
    edges.par_windows(2).zip(buffer.par_chunks_mut(DEFLATED_SHARD)).try_for_each(|(edges, out)| {
        let shard = [&data[edges[0]..edges[1]], EMPTY_FINAL_BLOCK].concat();
        let written = libdeflater::Decompressor::new().deflate_decompress(&shard, out).ok()?;
        (written == out.len()).then_some(())
    })?;
    (libdeflater::adler32(buffer) == u32::from_be_bytes(*checksum)).then_some(())
}

pub fn inflate_zstd(mut stream: &[u8], mut buffer: &mut [u8]) -> Option<()> {
    let mut frames = Vec::new();
    while !stream.is_empty() {
        let size = usize::try_from(zstd_safe::get_frame_content_size(stream).ok()??).ok()?;
        let frame = stream.split_off(..zstd_safe::find_frame_compressed_size(stream).ok()?)?;
        frames.push((frame, buffer.split_off_mut(..size)?));
    }
    if frames.len() < 2 || !buffer.is_empty() {
        return None;
    }
    let inflate = |(frame, out): (&[u8], &mut [u8])| {
        let written = zstd::bulk::decompress_to_buffer(frame, out).ok()?;
        (written == out.len()).then_some(())
    };
    frames.into_par_iter().try_for_each(inflate)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each shard is one stored block after another, which takes no compressor.
    fn zlib_in_shards(plain: &[u8]) -> Vec<u8> {
        let block = |bytes: &[u8]| {
            let length = bytes.len() as u16;
            [&[0][..], &length.to_le_bytes(), &(!length).to_le_bytes(), bytes].concat()
        };
        let shards = plain.chunks(DEFLATED_SHARD).map(|shard| shard.chunks(1 << 15).flat_map(block).collect());
        let data = shards.collect::<Vec<Vec<u8>>>().join(&block(&[])[..]);
        [ZLIB_HEADER, &data, EMPTY_FINAL_BLOCK, &libdeflater::adler32(plain).to_be_bytes()].concat()
    }

    fn plain() -> Vec<u8> {
        (0..DEFLATED_SHARD * 5 / 2).map(|index| (index % 251) as u8).collect()
    }

    #[test]
    fn shards_give_what_the_whole_stream_does() {
        let plain = plain();
        let frames: Vec<u8> = plain.chunks(1 << 20).flat_map(|part| zstd::bulk::compress(part, 1).unwrap()).collect();
        let (mut from_zlib, mut from_zstd) = (vec![0; plain.len()], vec![0; plain.len()]);
        assert!(inflate_zlib(&zlib_in_shards(&plain), &mut from_zlib).is_some() && from_zlib == plain);
        assert!(inflate_zstd(&frames, &mut from_zstd).is_some() && from_zstd == plain);
        assert!(inflate_zstd(&frames, &mut from_zstd[1..]).is_none());
    }

    #[test]
    fn a_false_end_of_a_shard_or_a_changed_byte_is_left_to_the_serial_reader() {
        let mut plain = plain();
        let mut damaged = zlib_in_shards(&plain);
        damaged[100] ^= 1;
        plain[100..104].copy_from_slice(EMPTY_STORED_BLOCK);
        for stream in [damaged, zlib_in_shards(&plain)] {
            assert!(inflate_zlib(&stream, &mut plain).is_none());
        }
    }
}
