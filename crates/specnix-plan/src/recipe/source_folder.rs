//! Decides whether the folder of `%setup` may give its name to a link, and take a constant one.
//!
//! Under a constant name, a new `Version` compiles at the same paths, and so reuses its compiles.
//! This reads the spec. `rename_source_folder` in the runtime reads the project's own build files.

use regex::Regex;
use specnix_spec::{Section, Spec};

/// The first name of `subfolder`, unless a section after `%prep` could tell it from a link.
pub(super) fn to_rename<'a>(spec: &Spec, build_dir: &str, subfolder: &'a str) -> Option<&'a str> {
    let name = subfolder.split('/').next()?;
    let later = spec.scripts.iter().filter(|(it, _)| **it != Section::Prep);
    let lines: Vec<_> = later
        .flat_map(|(_, lines)| lines)
        .map(|it| &*it.text)
        .collect();
    let may_move =
        !matches!(name, "" | "." | "..") && !could_tell(&lines.join("\n"), build_dir, name);
    may_move.then_some(name)
}

/// Whether a script reads the folder's name, or may copy, move or pack the link in its place.
fn could_tell(script: &str, build_dir: &str, name: &str) -> bool {
    let holds = |pattern: String| {
        Regex::new(&pattern)
            .expect("names are escaped")
            .is_match(script)
    };
    let (name, build_dir) = (regex::escape(name), regex::escape(build_dir));
    let parent = format!(r#"(\.\.|{build_dir}|RPM_BUILD_DIR\}}?)["']?"#);
    let (start, end) = (r#"(^|[ \t\n"'=])"#, r#"($|[ \t\n"';)])"#);
    let reads_name = r#"basename[ "]+(\$\{?PWD|[$(`]+pwd)|\$\{PWD#"#;
    holds(format!(r"{reads_name}|{parent}/({name}|[^/ \t\n]*\*){end}"))
        || (holds(format!("{parent}/?{end}")) && holds(format!(r"{start}(\./)?{name}{end}")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_script_that_could_meet_the_link_keeps_the_name() {
        let tells = |script| could_tell(script, "/build/BUILD", "a-1.0");
        for script in [
            "cp -a ../a-1.0 ../copy",
            "cd ..\ntar -cf x.tar a-1.0",
            "tar -C \"$RPM_BUILD_DIR\" -c a-1.0",
            "cp -a /build/BUILD/a-* x",
            "version=$(basename $PWD)",
        ] {
            assert!(tells(script), "{script}");
        }
        for script in [
            "cc -I/build/BUILD/a-1.0/include x.c",
            "cmake ..\nmkdir -p /usr/share/doc/a-1.0",
            "echo a-1.0 >version",
        ] {
            assert!(!tells(script), "{script}");
        }
    }
}
