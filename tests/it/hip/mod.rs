//! HIP compiles and AMD code objects, with the real compilers of both HIP roots.

mod checks;
mod code;
mod compiles;

/// The bases with clang 17 and with clang 22.
const OLD: &str = "trixie";
const NEW: &str = "sid-rocm";

/// Writes `tiny.h`.
pub(crate) const HEADER: &str = concat!(
    "cat >tiny.h <<'END'\n",
    include_str!("../../data/hip-code/tiny.h"),
    "END\n"
);

/// Writes `tiny.h`, and `k.hip` with one kernel.
pub(crate) fn kernel() -> String {
    let kernel = "__global__ void k(int *p) { *p = 1; }";
    format!("{HEADER}printf '%s\\n' '#include \"tiny.h\"' '{kernel}' >k.hip\n")
}
