//! Reads the CUDA fat binaries inside objects, archives, shared libraries and programs.
//!
//! NVIDIA does not publish the format. The layout here is what the toolkits from 12.6 to 13.5
//! write, and a test compares the result with cuobjdump's.

use std::borrow::Cow;
use std::io::Read;

use super::container::{LARGEST_IMAGE, NO_ARCH, PAST_THE_END, WRONG_MAGIC, number, size};
use super::{Arch, Compression, FatbinError, ImageKind};

pub(super) const MAGIC: [u8; 4] = 0xba55_ed50_u32.to_le_bytes();
const CONTAINER_HEADER: usize = 16;
const IMAGE_HEADER: usize = 64;

/// The kind of an image that holds others, which `nvcc --concat` has compressed together.
const JOINED: u64 = 0x100;

const FLAG_LZ4: u64 = 0x2000;
const FLAG_ZSTD: u64 = 0x8000;
/// The compressed bytes are also scrambled, as the input of link-time optimisation is.
const FLAG_SCRAMBLED: u64 = 0x1_0000;
const FLAG_CHIP_SPECIFIC: u64 = 0x10_0000;
const FLAG_FAMILY_SPECIFIC: u64 = 0x20_0000;

/// One unit's code for one architecture.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Image<'a> {
    /// The form that the code has.
    pub(super) kind: ImageKind,
    /// What it was compiled for.
    pub(super) arch: Arch,
    /// How it is stored.
    pub(super) compression: Compression,
    pub(super) stored: &'a [u8],
    unpacked_size: usize,
    /// Its start and its size in what `stored` unpacks to, if it shares that with others.
    part: Option<(usize, usize)>,
}

/// Reads the fat binary that `rest` begins with, and moves past it.
pub(super) fn read<'a>(rest: &mut &'a [u8]) -> Result<Vec<Image<'a>>, FatbinError> {
    if !rest.starts_with(&MAGIC) {
        return Err(WRONG_MAGIC);
    }
    let mut body;
    (body, *rest) = record(rest, size::<2>(rest, 6)?, CONTAINER_HEADER)?;
    let mut images = Vec::new();
    while !body.is_empty() {
        let (payload, after) = record(body, size::<4>(body, 4)?, IMAGE_HEADER)?;
        match number::<2>(body, 0)? {
            JOINED => images.extend(joined(&body[..size::<4>(body, 4)?], payload)?),
            _ => images.push(Image::new(body, body, payload)?),
        }
        body = after;
    }
    Ok(images)
}

/// The header of such an image goes on with a count, and then with the header of each member.
fn joined<'a>(header: &[u8], payload: &'a [u8]) -> Result<Vec<Image<'a>>, FatbinError> {
    let (mut images, mut at) = (Vec::new(), IMAGE_HEADER + 8);
    for _ in 0..number::<4>(header, IMAGE_HEADER)? {
        let own = header.get(at..).ok_or(PAST_THE_END)?;
        images.push(Image {
            part: Some((size::<4>(own, 4)?, size::<8>(own, 8)?)),
            ..Image::new(own, header, payload)?
        });
        // It ends with its source's name or its options, each given by a start and a length.
        let mut end = IMAGE_HEADER;
        for text in [32, size::<4>(own, 20)?].into_iter().filter(|it| *it != 0) {
            end = end.max(size::<4>(own, text)? + size::<4>(own, text + 4)? + 1);
        }
        at += end.next_multiple_of(8);
    }
    Ok(images)
}

/// Splits off a fat binary or an image: both have their body's size at offset 8.
/// Returns the body and what follows it.
fn record(bytes: &[u8], header: usize, least: usize) -> Result<(&[u8], &[u8]), FatbinError> {
    if header < least {
        return Err(FatbinError::Damaged("a header is too short"));
    }
    let body = size::<8>(bytes, 8)?;
    (bytes.get(header..))
        .and_then(|rest| rest.split_at_checked(body))
        .ok_or(PAST_THE_END)
}

impl<'a> Image<'a> {
    /// `own` tells what it is, and `header` how the payload is stored.
    fn new(own: &[u8], header: &[u8], payload: &'a [u8]) -> Result<Self, FatbinError> {
        let flags = number::<8>(own, 40)?;
        let suffix = [(FLAG_CHIP_SPECIFIC, 'a'), (FLAG_FAMILY_SPECIFIC, 'f')]
            .into_iter()
            .find_map(|(flag, suffix)| (flags & flag != 0).then_some(suffix));
        let arch = Arch::sm(number::<4>(own, 28)?, suffix).ok_or(NO_ARCH)?;
        let kind = match number::<2>(own, 0)? {
            1 => ImageKind::Ptx,
            2 => ImageKind::Cubin,
            _ => ImageKind::Other,
        };
        let flags = number::<8>(header, 40)?;
        let compression = match flags & (FLAG_LZ4 | FLAG_ZSTD) {
            _ if flags & FLAG_SCRAMBLED != 0 => Compression::None,
            0 => Compression::None,
            FLAG_LZ4 => Compression::Lz4,
            _ => Compression::Zstd,
        };
        let (stored, unpacked_size) = match compression {
            Compression::None => (payload, payload.len()),
            // The payload is padded, which neither decoder takes.
            _ => (
                (payload.get(..size::<4>(header, 16)?)).ok_or(PAST_THE_END)?,
                size::<8>(header, 56)?,
            ),
        };
        Ok(Self {
            kind,
            arch,
            compression,
            stored,
            unpacked_size,
            part: None,
        })
    }

    /// The cubin or the PTX text, unpacked.
    pub(super) fn contents(&self) -> Result<Cow<'a, [u8]>, FatbinError> {
        let whole = self.unpacked()?;
        let Some((start, size)) = self.part else {
            return Ok(whole);
        };
        let part = whole.get(start..).and_then(|rest| rest.get(..size));
        Ok(part.ok_or(PAST_THE_END)?.to_vec().into())
    }

    fn unpacked(&self) -> Result<Cow<'a, [u8]>, FatbinError> {
        let size = self.unpacked_size;
        let unpacked = match self.compression {
            Compression::None => return Ok(Cow::Borrowed(self.stored)),
            _ if size > LARGEST_IMAGE => return Err(FatbinError::TooLarge(size)),
            Compression::Lz4 => lz4_flex::block::decompress(self.stored, size)?,
            _ => {
                let mut unpacked = Vec::new();
                zstd::Decoder::with_buffer(self.stored)
                    .and_then(|frame| frame.take(size as u64 + 1).read_to_end(&mut unpacked))
                    .map_err(FatbinError::Stream)?;
                unpacked
            }
        };
        if unpacked.len() != size {
            return Err(FatbinError::Damaged("an image unpacks to another size"));
        }
        Ok(Cow::Owned(unpacked))
    }
}
