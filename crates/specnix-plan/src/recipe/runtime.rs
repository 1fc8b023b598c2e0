//! The scripts that run inside a build, from `derivations/runtime`.

macro_rules! script {
    ($file:literal) => {
        include_str!(concat!("../../../../derivations/runtime/", $file))
    };
}

/// The files that scripts source from `/step/runtime`, by name less `.sh`.
const LIBRARIES: [(&str, &str); 8] = [
    ("checks", script!("checks.sh")),
    ("files", script!("files.sh")),
    ("files-syntax", script!("files-syntax.sh")),
    ("globs", script!("globs.sh")),
    ("modules", script!("modules.sh")),
    ("section", script!("section.sh")),
    ("step", script!("step.sh")),
    ("tidy", script!("tidy.sh")),
];

/// The commands that macros expand to. A step gets only those that its sections name, so that a
/// change to one rebuilds only its users.
pub(super) const COMMANDS: [(&str, &str); 5] = [
    ("specnix-find-lang", script!("find-lang.sh")),
    ("specnix-gpgverify", script!("gpgverify.sh")),
    ("specnix-patch", script!("patch.sh")),
    ("specnix-python", script!("python.py")),
    ("specnix-unpack", script!("unpack.sh")),
];

pub(super) fn library(name: &str) -> &'static str {
    let found = LIBRARIES.iter().find(|(known, _)| *known == name);
    found.expect("a library of the runtime").1
}
