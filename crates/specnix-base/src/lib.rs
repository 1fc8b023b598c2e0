//! What every other crate needs: digests, whole-file writes, HTTP, decompression and reading text.
//!
//! It knows nothing of specs, stores or GPUs.

pub mod best_effort;
pub mod compression;
pub mod digest;
pub mod draft;
pub mod http;
pub mod json_lines;
pub mod name_pattern;
pub mod parallel;
pub mod path;
pub mod suggest;
pub mod text;

use std::io::{self, Read};
use std::sync::{Mutex, MutexGuard};

/// The one platform that locks, plans and step keys are made for.
pub const PLATFORM: &str = "x86_64-linux";

/// Locks a mutex, and passes on the panic of a thread that held it.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().expect("no holder panics")
}

/// An error's message and those of its causes, on one line.
pub fn with_causes(error: &dyn std::error::Error) -> String {
    let causes = std::iter::successors(error.source(), |it| it.source());
    causes.fold(error.to_string(), |text, cause| format!("{text}: {cause}"))
}

/// Reads to the end, or until there are this many bytes.
pub fn read_at_most(reader: impl Read, most: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::with_capacity(16 << 10);
    reader.take(most).read_to_end(&mut bytes)?;
    Ok(bytes)
}
