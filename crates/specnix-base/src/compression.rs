//! The compressions of packages, indexes and archives.

use std::io::{self, Read};

use liblzma::read::XzDecoder;
use liblzma::stream::{CONCATENATED, Stream};

/// The endings that [`decompress`] knows, the one to prefer first.
pub const ENDINGS: [&str; 6] = [".xz", ".gz", ".zst", ".bz2", ".lzma", ""];

/// Four times what `xz -9` needs.
const MOST_XZ_MEMORY: u64 = 256 << 20;

/// The plain bytes of a file whose name has one of the [`ENDINGS`].
pub fn decompress<'a>(ending: &str, packed: impl Read + 'a) -> io::Result<Box<dyn Read + 'a>> {
    Ok(match ending {
        ".xz" | ".lzma" => {
            let stream = match ending {
                ".xz" => Stream::new_stream_decoder(MOST_XZ_MEMORY, CONCATENATED),
                _ => Stream::new_lzma_decoder(MOST_XZ_MEMORY),
            };
            Box::new(XzDecoder::new_stream(packed, stream?))
        }
        ".zst" => Box::new(zstd::Decoder::new(packed)?),
        ".bz2" => Box::new(bzip2::read::MultiBzDecoder::new(packed)),
        ".gz" => Box::new(flate2::read::MultiGzDecoder::new(packed)),
        "" => Box::new(packed),
        _ => return Err(io::ErrorKind::Unsupported.into()),
    })
}
