//! ROCm roots and the specs built in them.

mod chain;
mod ck;
mod modules;
mod per_arch;
mod supply;
mod toolchain;
