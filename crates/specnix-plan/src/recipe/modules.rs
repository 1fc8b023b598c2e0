//! `module load rocm/…` in a spec's sections.

use std::sync::LazyLock;

use regex::Regex;
use specnix_spec::{Line, Spec};

/// The macro in which a profile lists its modules.
pub(super) const TABLE_MACRO: &str = "_rocm_modules";

static COMMAND: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"^(?:[^#]*[\s;&|({])?module\s+(?:load|add|unload|rm|purge|list)\b")
        .expect("the pattern is valid")
});

/// Whether a section runs `module`. Only such a section gets the command, so no other's key holds it.
pub(super) fn are_used_in(lines: &[Line]) -> bool {
    lines.iter().any(|line| COMMAND.is_match(&line.text))
}

/// Whether a spec takes its architectures from modules.
pub fn uses_modules(spec: &Spec) -> bool {
    spec.scripts.values().any(|lines| are_used_in(lines))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_command_counts() {
        for text in ["  module load rocm/$gpu", "true && module purge"] {
            assert!(COMMAND.is_match(text), "{text}");
        }
        for text in ["# module load x", "git submodule add x", "module loader"] {
            assert!(!COMMAND.is_match(text), "{text}");
        }
    }
}
