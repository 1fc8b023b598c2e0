//! Says what a result was made from: signed provenance, and bills of materials.
//!
//! An [`Inventory`] is read from a plan, and every document is written from one. None holds a time,
//! a mirror or a path of the machine. Keys and their trust are left to `specnix-cache`.

mod cyclonedx;
mod distribution;
mod envelope;
mod error;
mod found_arches;
mod inventory;
mod licence;
mod part;
mod provenance;
mod purl;
mod spdx;
mod statement;
mod statement_store;
mod verify;

pub use envelope::Envelope;
pub use error::Error;
pub use found_arches::FoundArches;
pub use inventory::Inventory;
pub use statement_store::{SignedStatement, StatementStore};
pub use verify::{Verified, verify};
