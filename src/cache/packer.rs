//! Packs compressed archives as streams, so that a path of any size needs little memory.

use std::fs::File;
use std::io::{self, BufReader, Read, Seek, SeekFrom, Write};
use std::path::Path;
use std::sync::LazyLock;
use std::thread;

use rayon::{ThreadPool, ThreadPoolBuilder};
use tempfile::NamedTempFile;
use zstd::zstd_safe::CParameter;

use super::Error;
use super::archive::Measure;
use super::frames::{Frames, Turn};
use crate::digest::{Digest, Hashed};
use crate::store;

const ZSTD_LEVEL: i32 = 3;
/// Large programs repeat each other over long distances, so the fastest level with a search that far
/// back gives about level 3's size.
const LARGE_ZSTD_LEVEL: i32 = 1;
/// 32 MiB, which each reader of a large archive must hold, the server's checks among them.
const LARGE_WINDOW_LOG: u32 = 25;
/// The search for far matches runs on one thread, so it looks at only one place in 256.
const LARGE_SEARCH_RATE_LOG: u32 = 8;
/// A smaller path is one job for zstd in any case.
const BYTES_WORTH_THREADS: u64 = 8 << 20;
/// A file that fills the window gains little from its neighbours.
const BYTES_WORTH_A_FRAME: u64 = 1 << LARGE_WINDOW_LOG;
/// Each takes about 20 MB.
const MOST_THREADS: u32 = 16;
const BUFFER_BYTES: usize = 128 << 10;

/// Where large paths take turns. One alone leaves processors idle, and each costs memory.
static LARGE_PACKERS: LazyLock<ThreadPool> = LazyLock::new(|| {
    let pool = ThreadPoolBuilder::new().num_threads(2).build();
    pool.expect("threads can be started")
});

/// The size of all the files in a file or folder.
pub fn content_bytes(path: &Path) -> io::Result<u64> {
    let mut bytes = 0;
    for entry in walkdir::WalkDir::new(path) {
        let status = fs_err::symlink_metadata(entry?.path())?;
        bytes += if status.is_file() { status.len() } else { 0 };
    }
    Ok(bytes)
}

/// Writes the compressed archive of a path. Measures the archive, and then what was written.
///
/// A `known_hash` is taken for the archive's, unchecked.
pub(super) fn pack(
    path: &Path,
    known_hash: Option<Digest>,
    draft: &NamedTempFile,
    frames: &Frames,
) -> Result<(Measure, Measure), Error> {
    let is_large = content_bytes(path)? >= BYTES_WORTH_THREADS;
    let write = || {
        let mut packer = Packer {
            archive: Hashed::new(io::sink()).knowing(known_hash),
            out: Hashed::new(draft.as_file()),
            frame: None,
            is_large,
            draft,
            frames,
        };
        store::write_nar_with(path, &mut packer, |file, size, out| {
            if size < BYTES_WORTH_A_FRAME {
                return io::copy(&mut file.take(size), out);
            }
            out.flush()?;
            out.get_mut().add_as_frame(file.file(), size)
        })?;
        packer.end_frame()?;
        Ok((Measure::of(packer.archive).1, Measure::of(packer.out).1))
    };
    if is_large {
        LARGE_PACKERS.install(write)
    } else {
        write()
    }
}

/// Compresses what is written to it, in one frame or several. Every zstd reader joins them.
struct Packer<'a> {
    archive: Hashed<io::Sink>,
    out: Hashed<&'a File>,
    /// Its output moves on to `out` after each write.
    frame: Option<zstd::Encoder<'static, Vec<u8>>>,
    is_large: bool,
    draft: &'a NamedTempFile,
    frames: &'a Frames,
}

impl Packer<'_> {
    /// Returns how many bytes the file had, up to `size`.
    fn add_as_frame(&mut self, file: &File, size: u64) -> io::Result<u64> {
        self.end_frame()?;
        let mut content = BufReader::with_capacity(BUFFER_BYTES, file.take(size));
        match self.frames.turn(file, size)? {
            Turn::First(second) => {
                let start = self.out.bytes;
                let added = io::copy(&mut content, self)?;
                self.end_frame()?;
                let mut frame = self.draft.reopen()?;
                frame.seek(SeekFrom::Start(start))?;
                // It may have been forgotten meanwhile.
                second.send(frame.take(self.out.bytes - start)).ok();
                Ok(added)
            }
            Turn::Second(first) => {
                // Hashing comes before waiting, as the other thread may still be compressing.
                let added = io::copy(&mut content, &mut self.archive)?;
                if let Ok(frame) = first.recv() {
                    let mut frame = BufReader::with_capacity(BUFFER_BYTES, frame);
                    io::copy(&mut frame, &mut self.out)?;
                } else {
                    let mut encoder = encoder(self.is_large, &mut self.out)?;
                    { file }.rewind()?;
                    io::copy(&mut file.take(size), &mut encoder)?;
                    encoder.finish()?;
                }
                Ok(added)
            }
        }
    }

    fn end_frame(&mut self) -> io::Result<()> {
        match self.frame.take() {
            Some(frame) => self.out.write_all(&frame.finish()?),
            None => Ok(()),
        }
    }
}

impl Write for Packer<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.archive.write_all(bytes)?;
        let frame = match &mut self.frame {
            Some(frame) => frame,
            none => none.insert(encoder(self.is_large, Vec::new())?),
        };
        frame.write_all(bytes)?;
        self.out.write_all(frame.get_ref())?;
        frame.get_mut().clear();
        Ok(bytes.len())
    }

    /// Only the end of a frame makes its bytes whole.
    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn encoder<W: Write>(is_large: bool, out: W) -> io::Result<zstd::Encoder<'static, W>> {
    if !is_large {
        return zstd::Encoder::new(out, ZSTD_LEVEL);
    }
    let mut encoder = zstd::Encoder::new(out, LARGE_ZSTD_LEVEL)?;
    encoder.long_distance_matching(true)?;
    encoder.window_log(LARGE_WINDOW_LOG)?;
    encoder.set_parameter(CParameter::LdmHashRateLog(LARGE_SEARCH_RATE_LOG))?;
    let processors = thread::available_parallelism().map_or(1, usize::from);
    encoder.multithread(u32::try_from(processors).unwrap_or(1).min(MOST_THREADS))?;
    Ok(encoder)
}

#[cfg(test)]
mod tests {
    use super::super::Compression;
    use super::*;

    /// A folder with a small file on each side of a large one, whose last byte is `last`.
    fn folder(note: &str, last: u8) -> tempfile::TempDir {
        let dir = tempfile::tempdir().unwrap();
        let mut large = vec![7; usize::try_from(BYTES_WORTH_A_FRAME).unwrap()];
        large.push(last);
        fs_err::write(dir.path().join("a"), note).unwrap();
        fs_err::write(dir.path().join("large"), large).unwrap();
        fs_err::write(dir.path().join("z"), note).unwrap();
        dir
    }

    /// Checks both measures against what was written, and returns that.
    fn packed(path: &Path, frames: &Frames) -> Vec<u8> {
        let draft = NamedTempFile::new().unwrap();
        let (archive, file) = pack(path, None, &draft, frames).unwrap();
        let bytes = fs_err::read(draft.path()).unwrap();
        assert_eq!(
            (file.hash, file.size),
            (Digest::of(&bytes), bytes.len() as u64)
        );
        assert_eq!(archive.hash, store::nar_hash(path).unwrap());
        let unpacked = Compression::Zstd.measure(&bytes[..]).unwrap();
        assert_eq!(unpacked, (archive.hash, archive.size));
        bytes
    }

    fn turn_of(dir: &tempfile::TempDir, frames: &Frames) -> Turn {
        let file = File::open(dir.path().join("large")).unwrap();
        frames.turn(&file, BYTES_WORTH_A_FRAME + 1).unwrap()
    }

    #[test]
    fn a_large_file_that_comes_again_is_copied_and_gives_the_same_archive() {
        let (build, payload) = (folder("build", 0), folder("payload", 0));
        let frames = Frames::default();
        packed(build.path(), &frames);
        let Turn::Second(frame) = turn_of(&payload, &frames) else {
            panic!("it would be compressed again");
        };
        let content = zstd::decode_all(frame.recv().unwrap()).unwrap();
        assert!(content == fs_err::read(payload.path().join("large")).unwrap());

        packed(build.path(), &frames);
        let alone = packed(payload.path(), &Frames::default());
        assert_eq!(packed(payload.path(), &frames), alone);
    }

    #[test]
    fn a_file_that_differs_in_its_last_byte_is_packed_anew() {
        let frames = Frames::default();
        packed(folder("", 0).path(), &frames);
        packed(folder("", 1).path(), &frames);
    }

    #[test]
    fn a_file_whose_first_packer_failed_is_packed_by_the_second() {
        let (dir, frames) = (folder("", 0), Frames::default());
        drop(turn_of(&dir, &frames));
        packed(dir.path(), &frames);
    }
}
