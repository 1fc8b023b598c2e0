//! What a build needs of the evaluator: its options, and the macros read after the last line.

use specnix_manifest::Target;
use specnix_spec::{Options, Profile, Spec};

use super::{Error, command, modules};

/// The macro through which `%cmake` gets the manifest's `cmake-args`.
pub(super) const CMAKE_LAST_ARGS: &str = "_cmake_last_args";

/// What holds in a build under any profile. The job count stays a variable, so that no key has it.
const FIXED: [(&str, &str); 4] = [
    ("_topdir", "/build"),
    ("_smp_build_ncpus", "${SPECNIX_JOBS}"),
    ("_smp_build_nthreads", "${SPECNIX_JOBS}"),
    ("_smp_mflags", "-j%{_smp_build_ncpus}"),
];

/// The folders that a list for `%files -f` may name by macro.
pub(super) const FOLDERS: [&str; 13] = [
    "_bindir",
    "_datadir",
    "_docdir",
    "_exec_prefix",
    "_includedir",
    "_infodir",
    "_libdir",
    "_libexecdir",
    "_localstatedir",
    "_mandir",
    "_prefix",
    "_sbindir",
    "_sysconfdir",
];

/// The other macros that shape a build. Like rpm, we read them as the spec leaves them.
const SETTINGS: [&str; 24] = [
    "__brp_compress",
    "__brp_python_bytecompile",
    "__brp_remove_la_files",
    "__brp_strip",
    "__brp_strip_static_archive",
    "__os_install_post",
    "__strip",
    "_auto_set_build_flags",
    "_builddir",
    "_default_patch_fuzz",
    "_defaultlicensedir",
    "_docdir_fmt",
    "_missing_doc_files_terminate_build",
    "_origin_runpath",
    modules::TABLE_MACRO,
    "_sourcedir",
    "_target_cpu",
    "_unpackaged_files_terminate_build",
    "build_ldflags",
    "buildroot",
    "debug_package",
    "optflags",
    "set_build_flags",
    "_defaultdocdir",
];

/// The options to evaluate a target's spec with. The caller adds the overrides for its arches.
pub fn spec_options(target: &Target) -> Result<Options, Error> {
    let fixed = FIXED.map(|(name, value)| (name.to_owned(), value.to_owned()));
    let base = target.base.clone().map(|base| ("_base".to_owned(), base));
    let defines = fixed.into_iter().chain(base).chain(target.define.clone());
    let mut overrides = target.overrides.clone();
    if !target.cmake_args.is_empty() {
        let words = command(target.cmake_args.iter().map(String::as_str));
        overrides.insert(CMAKE_LAST_ARGS.to_owned(), words.replace('%', "%%"));
    }
    let profile = match &target.profile {
        Some(name) => name.parse().or(Err(Error::UnknownProfile(name.clone())))?,
        None => Profile::default(),
    };
    Ok(Options {
        profile,
        defines: defines.collect(),
        undefines: target.undefine.clone(),
        overrides,
        with: target.with.clone(),
        without: target.without.clone(),
        expansions: FOLDERS.into_iter().chain(SETTINGS).map(expansion).collect(),
        ..Options::default()
    })
}

fn expansion(name: &str) -> String {
    format!("%{{?{name}}}")
}

/// The values of [`FOLDERS`] and [`SETTINGS`].
#[derive(Debug, Clone, Copy)]
pub(super) struct Macros<'a>(&'a Spec);

impl<'a> Macros<'a> {
    pub(super) fn of(spec: &'a Spec) -> Self {
        Self(spec)
    }

    /// The value, which is empty if the macro is not defined.
    pub(super) fn get(self, name: &str) -> &'a str {
        let value = self.0.expansions.get(&expansion(name));
        value
            .expect("the spec was evaluated with spec_options")
            .trim()
    }

    pub(super) fn is_set(self, name: &str) -> bool {
        !self.get(name).is_empty()
    }

    pub(super) fn is_true(self, name: &str) -> bool {
        !matches!(self.get(name), "" | "0")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_profile_is_named_as_on_the_command_line() {
        let profile = |name: &str| {
            let target = toml::from_str(&format!("profile = '{name}'")).unwrap();
            spec_options(&target).map(|options| options.profile)
        };
        assert_eq!(profile("None"), Ok(Profile::None));
        assert_eq!(profile("suse"), Err(Error::UnknownProfile("suse".into())));
    }
}
