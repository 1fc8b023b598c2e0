//! `run`, `shell` and `prep`.

mod debugging;
mod running;
