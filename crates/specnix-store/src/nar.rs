//! Nix's archive format, whose hash addresses a folder.
//!
//! The `nix-nar` crate's encoder refuses names that are not UTF-8, and takes any execute bit for
//! the owner's. Nix does neither, and a source tree can hold both.

use std::io::{self, BufWriter, Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use specnix_base::digest::{Digest, Hasher};

use super::Error;
use super::tree::{Kind, sorted_names};

const BUFFER_BYTES: usize = 128 << 10;

/// The hash that `nix hash path` gives.
pub fn nar_hash(path: impl AsRef<Path>) -> Result<Digest, Error> {
    let mut hasher = Hasher::default();
    write_nar(path.as_ref(), &mut hasher)?;
    Ok(hasher.finish())
}

/// Writes the archive of a file, folder or link.
pub fn write_nar(path: &Path, out: impl Write) -> Result<(), Error> {
    write_nar_of(path, &|_| true, out)
}

/// The same, of only those paths below a folder that `keep` accepts.
pub fn write_nar_of(path: &Path, keep: Keep<'_>, out: impl Write) -> Result<(), Error> {
    let out = BufWriter::with_capacity(BUFFER_BYTES, out);
    let mut nar = Nar { out, keep };
    nar.words(&["nix-archive-1"])?;
    nar.node(path)?;
    Ok(nar.out.flush()?)
}

type Keep<'a> = &'a dyn Fn(&Path) -> bool;

struct Nar<'a, W: Write> {
    out: BufWriter<W>,
    keep: Keep<'a>,
}

impl<W: Write> Nar<'_, W> {
    fn node(&mut self, path: &Path) -> Result<(), Error> {
        self.words(&["(", "type"])?;
        match Kind::of(path)? {
            Kind::File { executable, size } => {
                self.words(&["regular"])?;
                if executable {
                    self.words(&["executable", ""])?;
                }
                self.words(&["contents"])?;
                self.field(size, fs_err::File::open(path)?.take(size))?;
            }
            Kind::Link => {
                self.words(&["symlink", "target"])?;
                self.bytes(fs_err::read_link(path)?.as_os_str().as_bytes())?;
            }
            Kind::Folder => {
                self.words(&["directory"])?;
                for name in sorted_names(path)? {
                    if !(self.keep)(&path.join(&name)) {
                        continue;
                    }
                    self.words(&["entry", "(", "name"])?;
                    self.bytes(name.as_bytes())?;
                    self.words(&["node"])?;
                    self.node(&path.join(name))?;
                    self.words(&[")"])?;
                }
            }
        }
        Ok(self.words(&[")"])?)
    }

    fn words(&mut self, words: &[&str]) -> io::Result<()> {
        words
            .iter()
            .try_for_each(|word| self.bytes(word.as_bytes()))
    }

    fn bytes(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.field(bytes.len() as u64, bytes)
    }

    /// A length, the content, and zeros up to a multiple of eight.
    fn field(&mut self, size: u64, mut content: impl Read) -> io::Result<()> {
        self.out.write_all(&size.to_le_bytes())?;
        if io::copy(&mut content, &mut self.out)? != size {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        let padding = (size.wrapping_neg() % 8) as usize;
        self.out.write_all(&[0; 8][..padding])
    }
}
