//! Rebuilds a target, and compares.
