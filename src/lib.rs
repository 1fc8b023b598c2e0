//! Reads an RPM spec, pins everything it needs, turns it into Nix derivations, and builds them.
//!
//! The way through is `spec` → `resolve` → `plan` → `build` → `store`. A module imports only
//! those declared above it here. Only `cli` prints; the others return values and emit events.
//!
//! It is not a package manager: it installs nothing on the host and runs no scriptlet.

pub mod digest;

pub mod draft;

mod http;

mod suggest;

pub mod text;

pub mod spec;

pub mod gpu;

pub mod diff;

pub mod sandbox;

pub mod manifest;

pub mod store;

pub mod fetch;

pub mod cache;

pub mod server;

pub mod resolve;

pub mod plan;

pub mod build;

pub mod project;

pub mod enter;

pub mod attest;

pub mod audit;

pub mod export;

pub mod cli;

/// The one platform that locks, plans and step keys are made for.
pub const PLATFORM: &str = "x86_64-linux";
