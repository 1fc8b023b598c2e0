//! Tar archives whose bytes depend only on the names and content of their files.

use std::collections::BTreeMap;
use std::io::{self, BufWriter, Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use flate2::{Compression, GzBuilder};
use specnix_base::digest::{Digest, Hashed};
use tar::{Builder, EntryType, Header};
use walkdir::WalkDir;

/// As in the store. Were it the target's own time, no two targets would share an image's layer.
pub(super) const FILE_TIME: u32 = 1;
/// Higher levels cost much time and save little.
const GZIP_LEVEL: u32 = 4;
const BUFFER_BYTES: usize = 128 << 10;

/// For each path of an archive, the file, folder or link of this machine that supplies it.
#[derive(Debug, Default)]
pub(super) struct Tree(pub(super) BTreeMap<PathBuf, PathBuf>);

impl Tree {
    /// Adds a folder's content at `prefix`. As in an overlay, what was added before wins.
    pub(super) fn add_below(&mut self, folder: &Path, prefix: &Path) -> io::Result<()> {
        let mut entries = WalkDir::new(folder).min_depth(1).into_iter();
        while let Some(entry) = entries.next() {
            let entry = entry?;
            let inside = entry.path().strip_prefix(folder).expect("it lies below");
            let winner = self.0.entry(prefix.join(inside));
            let winner = winner.or_insert_with(|| entry.path().to_owned());
            if entry.file_type().is_dir() && !fs_err::symlink_metadata(winner)?.is_dir() {
                entries.skip_current_dir();
            }
        }
        Ok(())
    }

    /// Writes the archive through gzip, and returns the hash that it had before.
    pub(super) fn write(
        &self,
        time: u32,
        comment: Option<&str>,
        out: impl Write,
    ) -> io::Result<Digest> {
        let mut header_of_gzip = GzBuilder::new();
        if let Some(comment) = comment {
            header_of_gzip = header_of_gzip.comment(comment);
        }
        let gzip = header_of_gzip.write(out, Compression::new(GZIP_LEVEL));
        let plain = BufWriter::with_capacity(BUFFER_BYTES, Hashed::new(gzip));
        let mut archive = Builder::new(plain);
        for (path, source) in &self.0 {
            let metadata = fs_err::symlink_metadata(source)?;
            if metadata.is_symlink() {
                let mut header = header(EntryType::Symlink, 0o777, time);
                archive.append_link(&mut header, path, fs_err::read_link(source)?)?;
            } else if metadata.is_dir() {
                // A store keeps no modes, and these are of no use unless anyone may write.
                let is_temporary = path == Path::new("tmp") || path == Path::new("var/tmp");
                let mode = if is_temporary { 0o1777 } else { 0o755 };
                let mut header = header(EntryType::Directory, mode, time);
                archive.append_data(&mut header, path.join(""), io::empty())?;
            } else {
                let runs = metadata.permissions().mode() & 0o100 != 0;
                let mut header = header(EntryType::Regular, if runs { 0o755 } else { 0o644 }, time);
                header.set_size(metadata.len());
                archive.append_data(&mut header, path, fs_err::File::open(source)?)?;
            }
        }
        let (gzip, digest, _) = archive.into_inner()?.into_inner()?.finish();
        gzip.finish()?;
        Ok(digest)
    }
}

/// Adds the first `size` bytes of `content` as a plain file.
pub fn append(
    archive: &mut Builder<impl Write>,
    path: &str,
    size: u64,
    content: impl Read,
) -> io::Result<()> {
    let mut header = header(EntryType::Regular, 0o644, FILE_TIME);
    header.set_size(size);
    archive.append_data(&mut header, path, content.take(size))
}

fn header(kind: EntryType, mode: u32, time: u32) -> Header {
    let mut header = Header::new_gnu();
    header.set_entry_type(kind);
    header.set_mode(mode);
    header.set_mtime(time.into());
    header.set_uid(0);
    header.set_gid(0);
    header.set_size(0);
    header
}
