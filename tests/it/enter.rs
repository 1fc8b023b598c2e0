//! `run`, `shell` and `prep`.
