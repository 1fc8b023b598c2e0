//! Signed provenance, and bills of materials.
