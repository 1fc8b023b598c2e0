//! An RPM's payload: a cpio archive of the "new ASCII" kind, compressed with zstd.

use std::io::{self, Read, Seek, SeekFrom, Write};

use rpm::FileFlags;
use specnix_base::digest::{Digest, Hashed};

use super::files::{Content, Entry};

/// Far quicker than Fedora's 19, for a somewhat larger file.
pub(super) const ZSTD_LEVEL: i32 = 7;
const ALIGNMENT: u64 = 4;

pub(super) struct Payload {
    pub(super) size: u64,
    pub(super) packed: Digest,
    pub(super) unpacked: Digest,
    /// For each entry, the hash of its content if it is a file.
    pub(super) files: Vec<Option<Digest>>,
}

pub(super) fn write(entries: &[Entry], time: u32, out: impl Write) -> io::Result<Payload> {
    let mut archive = Hashed::new(zstd::Encoder::new(Hashed::new(out), ZSTD_LEVEL)?);
    let mut files = Vec::new();
    for (inode, entry) in (1..).zip(entries) {
        let is_ghost = entry.flags.contains(FileFlags::GHOST);
        files.push(if is_ghost {
            None
        } else {
            add(&mut archive, entry, inode, time)?
        });
    }
    begin(&mut archive, "TRAILER!!!", [0; 4])?;
    let (zstd, unpacked, _) = archive.finish();
    let (_, packed, size) = zstd.finish()?.finish();
    Ok(Payload {
        size,
        packed,
        unpacked,
        files,
    })
}

fn add(
    archive: &mut Hashed<impl Write>,
    entry: &Entry,
    inode: u32,
    time: u32,
) -> io::Result<Option<Digest>> {
    // A source package's files have bare names.
    let dot = if entry.path.starts_with('/') { "." } else { "" };
    let facts = [inode, entry.mode().into(), time, entry.size()];
    begin(archive, &format!("{dot}{}", entry.path), facts)?;
    let mut content = Hashed::new(&mut *archive);
    match &entry.content {
        Content::File(path, _) => {
            let mut file = fs_err::File::open(path)?;
            if let Some((at, bytes)) = &entry.edit {
                io::copy(&mut (&mut file).take(*at), &mut content)?;
                content.write_all(bytes)?;
                file.seek(SeekFrom::Start(at + bytes.len() as u64))?;
            }
            io::copy(&mut file, &mut content)?;
        }
        Content::Bytes(bytes) => content.write_all(bytes)?,
        Content::Link(target) => content.write_all(target.as_bytes())?,
        Content::Folder => {}
    }
    let (_, digest, _) = content.finish();
    pad(archive)?;
    Ok(matches!(entry.content, Content::File(..) | Content::Bytes(_)).then_some(digest))
}

fn begin(
    archive: &mut Hashed<impl Write>,
    name: &str,
    [inode, mode, time, size]: [u32; 4],
) -> io::Result<()> {
    archive.write_all(b"070701")?;
    // Owners are in the header, by name. After the size come the numbers of two devices.
    let (owner, group, links) = (0, 0, 1);
    for field in [inode, mode, owner, group, links, time, size, 0, 0, 0, 0] {
        write!(archive, "{field:08x}")?;
    }
    write!(archive, "{:08x}{:08x}{name}\0", name.len() + 1, 0)?;
    pad(archive)
}

fn pad(archive: &mut Hashed<impl Write>) -> io::Result<()> {
    while !archive.bytes.is_multiple_of(ALIGNMENT) {
        archive.write_all(&[0])?;
    }
    Ok(())
}
