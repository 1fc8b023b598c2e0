//! Unpacks Nix's archive format, which may come from a stranger.
//!
//! Only the one spelling that [`write_nar`](super::write_nar) gives is taken, so the hash of the
//! bytes that were read is the hash of the tree that was written.

use std::ffi::OsStr;
use std::fs::Permissions;
use std::io::{self, BufRead, ErrorKind, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

/// Linux allows no longer target of a link.
const LONGEST_FIELD: usize = 4096;
const DEEPEST: usize = 512;

/// Unpacks an archive to a place that does not exist yet.
///
/// An archive that is wrong gives [`ErrorKind::InvalidData`], and one that is cut off
/// [`ErrorKind::UnexpectedEof`]. What was written until then is left for the caller to remove.
pub fn read_nar(archive: impl BufRead, to: &Path) -> io::Result<()> {
    let mut nar = Nar(archive);
    nar.expect(&["nix-archive-1"])?;
    nar.node(to, 0)?;
    if !nar.0.fill_buf()?.is_empty() {
        return Err(invalid("goes on after its end"));
    }
    Ok(())
}

struct Nar<R>(R);

impl<R: BufRead> Nar<R> {
    fn node(&mut self, path: &Path, depth: usize) -> io::Result<()> {
        self.expect(&["(", "type"])?;
        match &self.field()?[..] {
            b"regular" => self.file(path)?,
            b"symlink" => {
                self.expect(&["target"])?;
                fs_err::os::unix::fs::symlink(OsStr::from_bytes(&self.field()?), path)?;
            }
            b"directory" if depth < DEEPEST => return self.folder(path, depth),
            _ => return Err(invalid("holds an unknown kind of file, or nests too deep")),
        }
        self.expect(&[")"])
    }

    fn file(&mut self, path: &Path) -> io::Result<()> {
        let mut word = self.field()?;
        let executable = word == b"executable";
        if executable {
            self.expect(&[""])?;
            word = self.field()?;
        }
        if word != b"contents" {
            return Err(invalid("holds a file without content"));
        }
        let size = self.number()?;
        let mut file = fs_err::File::create_new(path)?;
        let mut left = size;
        while left > 0 {
            let bytes = self.0.fill_buf()?;
            let length = bytes.len().min(left.try_into().unwrap_or(usize::MAX));
            if length == 0 {
                return Err(ErrorKind::UnexpectedEof.into());
            }
            file.write_all(&bytes[..length])?;
            self.0.consume(length);
            left -= length as u64;
        }
        if executable {
            file.set_permissions(Permissions::from_mode(0o555))?;
        }
        self.padding(size)
    }

    fn folder(&mut self, path: &Path, depth: usize) -> io::Result<()> {
        fs_err::create_dir(path)?;
        let mut previous = Vec::new();
        loop {
            match &self.field()?[..] {
                b")" => return Ok(()),
                b"entry" => self.expect(&["(", "name"])?,
                _ => return Err(invalid("holds an unknown kind of entry")),
            }
            let name = self.field()?;
            if matches!(&name[..], b"." | b"..") || name.contains(&b'/') || name.contains(&0) {
                return Err(invalid("holds a name that leads out of its folder"));
            }
            // With no name twice, nothing can be written through a link that came earlier.
            if name <= previous {
                return Err(invalid("holds names that are out of order"));
            }
            self.expect(&["node"])?;
            self.node(&path.join(OsStr::from_bytes(&name)), depth + 1)?;
            self.expect(&[")"])?;
            previous = name;
        }
    }

    fn expect(&mut self, words: &[&str]) -> io::Result<()> {
        for word in words {
            if self.field()? != word.as_bytes() {
                return Err(invalid(&format!("lacks `{word}`")));
            }
        }
        Ok(())
    }

    fn field(&mut self) -> io::Result<Vec<u8>> {
        let size = self.number()?;
        let length = usize::try_from(size).ok().filter(|it| *it <= LONGEST_FIELD);
        let mut bytes = vec![0; length.ok_or_else(|| invalid("holds an overlong name"))?];
        self.0.read_exact(&mut bytes)?;
        self.padding(size)?;
        Ok(bytes)
    }

    fn number(&mut self) -> io::Result<u64> {
        let mut bytes = [0; 8];
        self.0.read_exact(&mut bytes)?;
        Ok(u64::from_le_bytes(bytes))
    }

    fn padding(&mut self, size: u64) -> io::Result<()> {
        let mut bytes = [0; 8];
        self.0
            .read_exact(&mut bytes[..(size.wrapping_neg() % 8) as usize])?;
        if bytes != [0; 8] {
            return Err(invalid("holds padding that is not zero"));
        }
        Ok(())
    }
}

fn invalid(problem: &str) -> io::Error {
    io::Error::new(ErrorKind::InvalidData, format!("the archive {problem}"))
}
