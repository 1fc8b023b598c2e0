//! Bytes that are read only when they are needed: a file, a part of one, or a buffer.

use std::borrow::Cow;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::Path;
use std::sync::Arc;

use fs_err::File;
use fs_err::os::unix::fs::FileExt;

use super::limits::{Damage, LARGEST_LOAD};

const CHUNK: usize = 64 << 10;

#[derive(Clone)]
pub(super) struct Blob {
    backing: Arc<Backing>,
    start: u64,
    len: u64,
}

enum Backing {
    Memory(Vec<u8>),
    File(File),
}

/// Reads a blob from its start. Any number may read one blob at once.
pub(super) struct Reader<'a> {
    blob: &'a Blob,
    at: u64,
}

impl Blob {
    pub(super) fn of_bytes(bytes: Vec<u8>) -> Self {
        Self {
            start: 0,
            len: bytes.len() as u64,
            backing: Arc::new(Backing::Memory(bytes)),
        }
    }

    pub(super) fn of_file(file: File) -> io::Result<Self> {
        Ok(Self {
            start: 0,
            len: file.metadata()?.len(),
            backing: Arc::new(Backing::File(file)),
        })
    }

    pub(super) fn open(path: &Path) -> io::Result<Self> {
        Self::of_file(File::open(path)?)
    }

    pub(super) fn len(&self) -> u64 {
        self.len
    }

    pub(super) fn part(&self, start: u64, len: u64) -> Result<Self, Damage> {
        if start.checked_add(len).is_none_or(|end| end > self.len) {
            return Err(Damage::Inconsistent("a member runs past the end"));
        }
        Ok(Self {
            backing: Arc::clone(&self.backing),
            start: self.start + start,
            len,
        })
    }

    pub(super) fn reader(&self) -> Reader<'_> {
        Reader { blob: self, at: 0 }
    }

    /// Up to `most` bytes from `offset` on.
    pub(super) fn read(&self, offset: u64, most: usize) -> io::Result<Cow<'_, [u8]>> {
        let offset = offset.min(self.len);
        let len = usize::try_from(self.len - offset).map_or(most, |rest| rest.min(most));
        let start = self.start + offset;
        Ok(match &*self.backing {
            Backing::Memory(bytes) => {
                let start = usize::try_from(start).expect("it lies within a buffer");
                Cow::Borrowed(&bytes[start..start + len])
            }
            Backing::File(file) => {
                let mut bytes = vec![0; len];
                file.read_exact_at(&mut bytes, start)?;
                Cow::Owned(bytes)
            }
        })
    }

    pub(super) fn load(&self) -> Result<Cow<'_, [u8]>, Damage> {
        if self.len > LARGEST_LOAD {
            return Err(Damage::TooLarge);
        }
        Ok(self.read(0, usize::MAX)?)
    }

    pub(super) fn equals(&self, other: &Self) -> io::Result<bool> {
        if self.len != other.len {
            return Ok(false);
        }
        for offset in (0..self.len).step_by(CHUNK) {
            if self.read(offset, CHUNK)? != other.read(offset, CHUNK)? {
                return Ok(false);
            }
        }
        Ok(true)
    }
}

impl Read for Reader<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let bytes = self.blob.read(self.at, buffer.len())?;
        buffer[..bytes.len()].copy_from_slice(&bytes);
        self.at += bytes.len() as u64;
        Ok(bytes.len())
    }
}

impl Seek for Reader<'_> {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let at = match to {
            SeekFrom::Start(at) => Some(at),
            SeekFrom::Current(step) => self.at.checked_add_signed(step),
            SeekFrom::End(step) => self.blob.len.checked_add_signed(step),
        };
        self.at = at.ok_or(io::ErrorKind::InvalidInput)?;
        Ok(self.at)
    }
}
