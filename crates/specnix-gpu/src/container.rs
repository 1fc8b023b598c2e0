//! What the readers of both vendors' containers share: their terms, their error, and checked reads.

use std::fmt;

/// The most that one image may unpack to, so that a damaged size cannot exhaust memory.
pub(super) const LARGEST_IMAGE: usize = 1 << 30;

pub(super) const PAST_THE_END: FatbinError = FatbinError::Damaged("a part runs past the end");
pub(super) const WRONG_MAGIC: FatbinError = FatbinError::Damaged("a magic number is wrong");
pub(super) const NO_ARCH: FatbinError = FatbinError::Damaged("an image names no architecture");

/// The form of an image's code.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum ImageKind {
    /// NVIDIA's machine code, in an ELF file.
    Cubin,
    /// Assembly text that the driver compiles when the program starts.
    Ptx,
    /// Another intermediate form, such as the input of link-time optimisation.
    Other,
    /// AMD's machine code, in an ELF file.
    CodeObject,
}

impl fmt::Display for ImageKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Cubin => "cubin",
            Self::Ptx => "PTX",
            Self::Other => "intermediate code",
            Self::CodeObject => "code object",
        })
    }
}

/// How an image is stored.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Compression {
    /// As it is, or in a way that only NVIDIA's tools can undo.
    None,
    /// As one LZ4 block.
    Lz4,
    /// As a Zstandard frame, which toolkits write since 12.8, and clang since 18.
    Zstd,
    /// As a zlib stream, which a clang without Zstandard writes.
    Zlib,
}

/// Bytes whose GPU code cannot be read.
#[derive(Debug, thiserror::Error)]
pub enum FatbinError {
    /// The file is of another kind.
    #[error("it is not an ELF file, an archive of them or a fat binary")]
    NotBinary,
    /// The archive only names its members.
    #[error("it is a thin archive, whose members lie in other files")]
    ThinArchive,
    /// The host's ELF file, the archive or a cubin is damaged.
    #[error("its ELF or archive structure is damaged")]
    Container(#[from] object::Error),
    /// A header of the fat binary makes no sense.
    #[error("its fat binary is damaged: {0}")]
    Damaged(&'static str),
    /// An image claims to be larger than the limit.
    #[error("an image in it unpacks to {0} bytes, and the limit is {LARGEST_IMAGE}")]
    TooLarge(usize),
    /// An LZ4 block is damaged.
    #[error("a compressed image in it is damaged")]
    Lz4(#[from] lz4_flex::block::DecompressError),
    /// A Zstandard frame or a zlib stream is damaged.
    #[error("a compressed image in it is damaged")]
    Stream(#[source] std::io::Error),
    /// The compressed bundles together are larger than this limit.
    #[error("its bundles unpack to more than the limit of {0} bytes")]
    TooLargeInAll(usize),
    /// A compressed bundle comes from a later clang, or is damaged.
    #[error("a compressed bundle in it has format version {0}, and specnix reads 1 to 3")]
    UnknownVersion(u64),
    /// A GPU's ELF file has these flags, which name no known architecture.
    #[error("its code is for a GPU that specnix does not know (ELF flags {0:#x})")]
    UnknownProcessor(u32),
}

/// A little-endian number of `WIDTH` bytes.
pub(super) fn number<const WIDTH: usize>(bytes: &[u8], offset: usize) -> Result<u64, FatbinError> {
    let field = bytes.get(offset..offset + WIDTH);
    let mut wide = [0; 8];
    wide[..WIDTH].copy_from_slice(field.ok_or(FatbinError::Damaged("a header is cut off"))?);
    Ok(u64::from_le_bytes(wide))
}

pub(super) fn size<const WIDTH: usize>(bytes: &[u8], offset: usize) -> Result<usize, FatbinError> {
    Ok(usize::try_from(number::<WIDTH>(bytes, offset)?).unwrap_or(usize::MAX))
}

/// Counts a part against the size of its whole. Parts that overlap could multiply the work of
/// reading a small file.
pub(super) fn take_part<'a>(part: &'a [u8], left: &mut usize) -> Result<&'a [u8], FatbinError> {
    *left = (left.checked_sub(part.len())).ok_or(FatbinError::Damaged("its parts overlap"))?;
    Ok(part)
}

/// The linker puts the units' containers one after another, with zeros for alignment. Returns
/// whether one more follows.
pub(super) fn skip_padding(rest: &mut &[u8]) -> bool {
    let start = rest.iter().position(|&byte| byte != 0);
    *rest = &rest[start.unwrap_or(rest.len())..];
    start.is_some()
}
