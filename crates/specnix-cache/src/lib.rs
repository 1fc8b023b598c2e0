//! Nix's binary-cache format, and the signed records that specnix keeps beside it.
//!
//! A [`Storage`] holds [`Object`]s, and judges none. [`Caches`] reads from several, and takes only
//! what a hash or a [trusted](Trust) key vouches for. A [`Pusher`] writes to one. What to fetch
//! or push is decided elsewhere. docs/caches.md shows the layout.

mod archive;
mod caches;
mod error;
mod keys;
mod ledger;
mod narinfo;
mod object;
mod packer;
mod parallel;
mod pusher;
mod records;
pub mod server;
mod storage;
mod trust;

pub use caches::{Caches, Offer};
pub use error::Error;
pub use keys::{KeyError, PublicKey, SecretKey, Signature, ignore_in_git};
pub use ledger::{Ledger, RemoteWork};
pub use narinfo::{Compression, NarInfo, nix_base32};
pub use object::{Object, Topic};
pub use packer::content_bytes;
pub use parallel::{REQUESTS_AT_ONCE, in_parallel};
pub use pusher::{Content, Pusher};
pub use records::{Claim, CompileClaim, Record, RecordSet};
pub use storage::{Body, LARGEST_SMALL_OBJECT, Listed, Storage, Token};
pub use trust::{Trust, Vouchers};
