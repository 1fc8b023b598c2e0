//! Reads HIP's offload bundles, plain and compressed, as clang-offload-bundler documents them.
//!
//! It reads the compressed formats 1 to 3, and checks each against its hash. A test compares the
//! result with that of clang 17 and 22.

use std::borrow::Cow;
use std::io::Read;

use md5::{Digest, Md5};

use super::container::{
    LARGEST_IMAGE, NO_ARCH, PAST_THE_END, WRONG_MAGIC, number, size, take_part,
};
use super::{Arch, Compression, FatbinError, processors};

pub(super) const MAGIC: &[u8] = b"__CLANG_OFFLOAD_BUNDLE__";
pub(super) const COMPRESSED_MAGIC: &[u8] = b"CCOB";

/// One unit's code.
pub(super) struct Bundle<'a> {
    pub(super) compression: Compression,
    /// The entries for AMD's GPUs. Those for the host and for SPIR-V name no architecture.
    pub(super) entries: Vec<Entry<'a>>,
}

type Entry<'a> = (Arch, Cow<'a, [u8]>);

/// Reads the bundle that `rest` begins with, and moves past it.
pub(super) fn read<'a>(rest: &mut &'a [u8]) -> Result<Bundle<'a>, FatbinError> {
    if rest.starts_with(COMPRESSED_MAGIC) {
        let (compression, plain) = unpack(rest)?;
        let entries = read_plain(&mut &*plain)?.into_iter();
        let entries = entries.map(|(arch, code)| (arch, Cow::Owned(code.into_owned())));
        return Ok(Bundle {
            compression,
            entries: entries.collect(),
        });
    }
    Ok(Bundle {
        compression: Compression::None,
        entries: read_plain(rest)?,
    })
}

/// The architecture in an entry's name, such as `hipv4-amdgcn-amd-amdhsa--gfx90a:xnack+`.
///
/// The name may end before it, and then only a code object can tell.
pub(super) fn arch_of(name: &[u8], code: &[u8]) -> Result<Option<Arch>, FatbinError> {
    let name = String::from_utf8_lossy(name);
    if !name.contains("-amdgcn-") {
        return Ok(None);
    }
    let Some(at) = name.find("gfx") else {
        let stated = processors::kind_of(code).map(|_| processors::arch_of(code));
        return stated.transpose();
    };
    name[at..].parse().ok().map(Some).ok_or(NO_ARCH)
}

/// A count is followed by each entry's place, size and name. The bundle's own size is not stated.
fn read_plain<'a>(rest: &mut &'a [u8]) -> Result<Vec<Entry<'a>>, FatbinError> {
    let bundle = *rest;
    if !bundle.starts_with(MAGIC) {
        return Err(WRONG_MAGIC);
    }
    let part = |start: usize, length: usize| bundle.get(start..)?.get(..length);
    let (mut at, mut end, mut allowance) = (MAGIC.len() + 8, 0, bundle.len());
    let mut entries = Vec::new();
    for _ in 0..number::<8>(bundle, MAGIC.len())? {
        let start = size::<8>(bundle, at)?;
        let code = part(start, size::<8>(bundle, at + 8)?).ok_or(PAST_THE_END)?;
        let name = part(at + 24, size::<8>(bundle, at + 16)?).ok_or(PAST_THE_END)?;
        take_part(code, &mut allowance)?;
        entries.extend(arch_of(name, code)?.map(|arch| (arch, Cow::Borrowed(code))));
        at += 24 + name.len();
        end = end.max(start + code.len());
    }
    *rest = &bundle[end.max(at)..];
    Ok(entries)
}

fn unpack(rest: &mut &[u8]) -> Result<(Compression, Vec<u8>), FatbinError> {
    // Later versions also state the packed size. The first does not, so the decoder finds the end.
    let (length, hash_at) = match number::<2>(rest, 4)? {
        1 => (size::<4>(rest, 8)?, 12),
        2 => (size::<4>(rest, 12)?, 16),
        3 => (size::<8>(rest, 16)?, 24),
        version => return Err(FatbinError::UnknownVersion(version)),
    };
    if length > LARGEST_IMAGE {
        return Err(FatbinError::TooLarge(length));
    }
    let (method, hash) = (number::<2>(rest, 6)?, number::<8>(rest, hash_at)?);
    *rest = &rest[hash_at + 8..];
    let mut plain = Vec::new();
    let mut read = |decoder: &mut dyn Read| decoder.take(length as u64 + 1).read_to_end(&mut plain);
    let compression = match method {
        0 => {
            read(&mut flate2::bufread::ZlibDecoder::new(rest)).map_err(FatbinError::Stream)?;
            Compression::Zlib
        }
        1 => {
            let mut frame = |rest| {
                let mut decoder = zstd::Decoder::with_buffer(rest)?.single_frame();
                decoder.window_log_max(LARGEST_IMAGE.ilog2())?;
                read(&mut decoder)
            };
            frame(rest).map_err(FatbinError::Stream)?;
            Compression::Zstd
        }
        _ => return Err(FatbinError::Damaged("a compression method is unknown")),
    };
    if plain.len() != length || Md5::digest(&plain)[..8] != hash.to_le_bytes() {
        return Err(FatbinError::Damaged("a bundle does not match its checksum"));
    }
    Ok((compression, plain))
}
