//! `specnix diff`.
