//! Locking, against small repositories that the tests write and sign.

pub(crate) mod archive;
mod closure;
mod indexes;
mod names;
mod pins;
mod toolkits;
