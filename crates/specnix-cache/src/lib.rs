//! Nix's binary-cache format, and the signed records that specnix keeps beside it.
//!
//! A [`Storage`] holds [`Object`]s, and judges none. [`Caches`] reads from several, and takes only
//! what a hash or a [trusted](Trust) key vouches for. A [`Pusher`] writes to one. What to fetch
//! or push is decided elsewhere.
//!
//! | Name | Holds |
//! | --- | --- |
//! | `HASH.narinfo`, `nar/…` | A store path, as Nix has it. No realisation is read or written. |
//! | `specnix/1/records/steps/KEY` | The [records](RecordSet) of one step or device compile. |
//! | `specnix/1/records/compiles/HASH-X` | Those of one package's compile steps, in 16 files. |
//! | `specnix/1/records/targets` | The targets that were pushed, for the server's page. |
//! | `specnix/1/blobs/HASH.zst` | The files of compile steps. |
//! | `specnix/1/files/…` | Other small files, such as provenance. |

mod archive;
mod caches;
mod compression;
mod error;
mod gitignore;
mod keys;
mod ledger;
mod narinfo;
mod object;
mod packer;
mod pusher;
mod records;
pub mod server;
mod storage;
mod trust;

pub use caches::{Caches, Offer};
pub use compression::Compression;
pub use error::Error;
pub use gitignore::ignore_in_git;
pub use keys::{KeyError, PublicKey, SecretKey, Signature};
pub use ledger::{Ledger, RemoteWork};
pub use narinfo::{NarInfo, nix_base32};
pub use object::{Object, Topic};
pub use packer::content_bytes;
pub use pusher::{Content, Pusher};
pub use records::{Claim, CompileClaim, Record, RecordSet};
pub use storage::{LARGEST_SMALL_OBJECT, Listed, Storage, Token};
pub use trust::{Trust, Vouchers};
