//! Provenance and bills of materials.
