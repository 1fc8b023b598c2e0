//! `specnix export`.
