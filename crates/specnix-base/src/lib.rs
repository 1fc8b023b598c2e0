//! What every other crate needs: digests, whole-file writes, HTTP, decompression and reading text.
//!
//! It knows nothing of specs, stores or GPUs.

pub mod compression;
pub mod digest;
pub mod draft;
pub mod http;
pub mod suggest;
pub mod text;

/// The one platform that locks, plans and step keys are made for.
pub const PLATFORM: &str = "x86_64-linux";
