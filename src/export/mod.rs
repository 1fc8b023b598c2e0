//! Packages finished outputs.
