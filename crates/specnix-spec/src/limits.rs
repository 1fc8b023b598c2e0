//! Where evaluation gives up. Each limit is for one spec.

use std::time::Duration;

/// The bytes of a spec, or of a file that it includes.
pub const FILE_BYTES: usize = 16 << 20;

/// The bytes of text that one spec may have scanned, counting each macro body every time it is
/// used. This bounds both time and memory.
pub(crate) const EXPANSION_BYTES: usize = 128 << 20;

/// How deep macros (as in rpm), brackets and included files may nest.
pub(crate) const DEPTH: usize = 64;

/// The time that Lua may run without a break.
pub(crate) const LUA_TIME: Duration = Duration::from_secs(5);

/// The time for all Lua of one spec. It is generous because each of thousands of short runs may
/// wait for a core on a busy machine.
pub(crate) const LUA_TOTAL_TIME: Duration = Duration::from_mins(1);

/// The memory of one spec's Lua.
pub(crate) const LUA_BYTES: usize = 64 << 20;

/// The lines that a spec may have once it is expanded.
pub(crate) const LINES: usize = 1_000_000;

/// How many warnings are kept for one spec.
pub(crate) const WARNINGS: usize = 100;
