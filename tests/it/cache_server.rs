//! `specnix cache serve`.
