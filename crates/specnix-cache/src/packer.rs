//! Packs compressed archives as streams, so that a path of any size needs little memory.

use std::fs::File;
use std::io::{self, Write};
use std::path::Path;
use std::sync::LazyLock;
use std::thread;

use rayon::{ThreadPool, ThreadPoolBuilder};
use specnix_base::digest::Hashed;
use zstd::zstd_safe::CParameter;

use super::Error;
use super::archive::Measure;

const ZSTD_LEVEL: i32 = 3;
/// Large programs repeat each other over long distances, so the fastest level with a search that far
/// back gives about level 3's size. Content without such repeats comes out larger.
const LARGE_ZSTD_LEVEL: i32 = 1;
/// 32 MiB, which each reader of a large archive must hold, the server's checks among them.
const LARGE_WINDOW_LOG: u32 = 25;
/// The search for far matches runs on one thread, so it looks at only one place in 256.
const LARGE_SEARCH_RATE_LOG: u32 = 8;
/// A smaller path is one job for zstd in any case.
const BYTES_WORTH_THREADS: u64 = 8 << 20;
/// Each takes about 20 MB.
const MOST_THREADS: u32 = 16;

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
pub(super) fn pack(path: &Path, out: &File) -> Result<(Measure, Measure), Error> {
    let is_large = content_bytes(path)? >= BYTES_WORTH_THREADS;
    let write = || {
        let mut archive = Hashed::new(encoder(is_large, Hashed::new(out))?);
        specnix_store::write_nar(path, &mut archive)?;
        let (encoder, archive) = Measure::of(archive);
        Ok((archive, Measure::of(encoder.finish()?).1))
    };
    if is_large {
        LARGE_PACKERS.install(write)
    } else {
        write()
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
