//! Stored formats and their versions.
