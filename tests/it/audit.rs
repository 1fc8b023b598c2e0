//! Audits and bundles.
