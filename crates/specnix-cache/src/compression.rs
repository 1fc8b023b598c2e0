//! How an archive is compressed, as its file's name and its narinfo spell that.

use std::io::{self, BufReader, Read};

use specnix_base::compression::decompress;
use specnix_base::digest::{Digest, Hashed};

use super::Object;

const BUFFER_BYTES: usize = 128 << 10;

/// The compressions that specnix reads. It writes zstd.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Compression {
    /// None.
    None,
    /// zstd, in any number of frames.
    Zstd,
    /// xz, which is Nix's default.
    Xz,
}

impl Compression {
    const ALL: [Self; 3] = [Self::None, Self::Zstd, Self::Xz];

    /// The one that an archive's name tells.
    pub(super) fn of(archive: &Object) -> Option<Self> {
        let name = archive.to_string();
        let (_, ending) = name.split_once(".nar")?;
        Self::ALL.into_iter().find(|it| it.ending() == ending)
    }

    /// The one that a narinfo calls by this name.
    pub(super) fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|it| it.name() == name)
    }

    pub(super) fn name(self) -> &'static str {
        match self {
            Self::None => "none",
            Self::Zstd => "zstd",
            Self::Xz => "xz",
        }
    }

    fn ending(self) -> &'static str {
        match self {
            Self::None => "",
            Self::Zstd => ".zst",
            Self::Xz => ".xz",
        }
    }

    /// The hash and the length of what some compressed bytes unpack to.
    pub(super) fn measure(self, compressed: impl Read) -> io::Result<(Digest, u64)> {
        let mut meter = Hashed::new(io::sink());
        let mut content = BufReader::with_capacity(BUFFER_BYTES, self.decoder(compressed)?);
        io::copy(&mut content, &mut meter)?;
        let (_, hash, size) = meter.finish();
        Ok((hash, size))
    }

    pub(super) fn decoder<'a>(self, compressed: impl Read + 'a) -> io::Result<Box<dyn Read + 'a>> {
        decompress(
            self.ending(),
            BufReader::with_capacity(BUFFER_BYTES, compressed),
        )
    }
}
