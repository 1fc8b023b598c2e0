//! Locking, against small repositories that the tests write and sign.

pub(crate) mod archive;
mod build_root;
mod closure;
mod indexes;
mod names;
mod pins;
mod project_mirrors;
mod rich;
mod toolkits;
mod wheels;
