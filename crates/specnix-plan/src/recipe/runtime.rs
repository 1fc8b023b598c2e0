//! The scripts that run inside a build, from `derivations/runtime`.

/// The files that scripts source from `/step/runtime`.
const LIBRARIES: [(&str, &str); 9] = embedded!("runtime":
    "checks.sh", "files.sh", "files-syntax.sh", "globs.sh",
    "modules.sh", "old-glibc.sh", "section.sh", "step.sh", "tidy.sh"
);

/// The commands that macros expand to. A step gets only those that its sections name, so that a
/// change to one rebuilds only its users.
pub(super) const COMMANDS: [(&str, &str); 8] = [
    ("pathfix.py", embedded!("runtime" / "pathfix.py")),
    ("specnix-find-lang", embedded!("runtime" / "find-lang.sh")),
    ("specnix-gpgverify", embedded!("runtime" / "gpgverify.sh")),
    ("specnix-mingw", embedded!("runtime" / "mingw.sh")),
    ("specnix-patch", embedded!("runtime" / "patch.sh")),
    ("specnix-python", embedded!("runtime" / "python.py")),
    ("specnix-unpack", embedded!("runtime" / "unpack.sh")),
    ("specnix-wheel", embedded!("wheel" / "finish.py")),
];

/// A library, by its name less `.sh`.
pub(super) fn library(name: &str) -> &'static str {
    let file = format!("{name}.sh");
    let found = LIBRARIES.iter().find(|(known, _)| *known == file);
    found.expect("a library of the runtime").1
}
