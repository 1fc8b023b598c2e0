//! A spec, turned into the root step that builds it.
//!
//! The step's script is a short list of calls into `derivations/runtime`. The spec's own text
//! reaches the step as files, and its line numbers only as arguments for error messages. Scriptlets
//! never run. The tests compare `%setup`, `%patch` and `%files` with what rpmbuild makes of the same
//! specs, which `tests/data/recipe/record.sh` records.

mod error;
mod files;
mod modules;
mod options;
mod prep;
mod runtime;
mod source_folder;
mod step;
mod working_copy;
mod wrapper_settings;

use std::collections::BTreeMap;

pub use error::Error;
pub use modules::uses_modules;
pub use options::spec_options;
use specnix_manifest::Target;
use specnix_spec::{Section, Spec};
pub use working_copy::{WORKING_COPY, build_from_working_copy, source_folder};

use self::options::{CMAKE_LAST_ARGS, Macros};
use self::step::Step;
use super::shell::{command, quote};
use super::{Graph, NodeId};

/// The steps after `%install` that need no argument, each with the macro that turns it on.
const TIDYING: [(&str, &str); 4] = [
    ("__brp_remove_la_files", "remove_libtool_archives"),
    ("__brp_strip_static_archive", "strip_archives"),
    ("__brp_compress", "compress_manuals"),
    ("__brp_python_bytecompile", "compile_python"),
];

/// The step that builds a spec.
///
/// Its output has a tree `packages/<name>` for each payload, a list `attributes/<name>` of the
/// modes, owners and marks of each one with a `%files`, and perhaps `warnings`, one a line. That list
/// has a path a line, with tabs between the fields, since the store keeps only the execute bit.
#[derive(Debug, Clone)]
pub(super) struct BuildStep {
    pub node: NodeId,
    /// The packages that have a `%files`, in the spec's order, and then that of the debug info.
    pub payloads: Vec<String>,
    /// What the user should know before the build starts.
    pub warnings: Vec<String>,
}

/// Adds the step that runs a spec's scripts, checks what they install and cuts it into packages.
///
/// The spec must have been evaluated with [`spec_options`]. `sources` holds the step's inputs
/// `sources/<file name>`, and any others that fetching needs.
pub(super) fn build_step(
    graph: &mut Graph,
    spec: &Spec,
    target: &Target,
    root: NodeId,
    sources: BTreeMap<String, NodeId>,
) -> Result<BuildStep, Error> {
    if !target.cmake_args.is_empty() && !spec.used_overrides.contains(CMAKE_LAST_ARGS) {
        return Err(Error::UnusedCmakeArgs);
    }
    let macros = Macros::of(spec);
    let Some(first_files) = spec.packages.iter().find_map(|it| it.files.as_ref()) else {
        return Err(Error::NoFiles);
    };
    let packaged = spec.packages.iter().filter(|it| it.files.is_some());
    let mut payloads: Vec<_> = packaged.map(|it| it.name.clone()).collect();

    let mut step = Step::new(spec, sources)?;
    wrapper_settings::add(&mut step, target);
    step.add_file("files", files::records(spec));
    for library in ["globs", "files-syntax", "files", "tidy", "checks"] {
        step.source(library);
    }
    step.call(["check_files_syntax"]);
    refuse_missing_list(&mut step, spec, target);
    step.call(["prepare_folders"]);
    step.run(Section::Prep);
    step.finish_sources();
    step.run(Section::Conf);
    step.run(Section::Build);
    step.call(["empty_buildroot"]);
    step.run(Section::Install);
    step.narrow_modules_to(&target.arches);

    step.call(["enter_buildroot"]);
    for ending in [".egg-info", "-nspkg.pth"] {
        if lists_with_python(spec, ending) {
            step.call(["add_python_to_names", ending]);
        }
    }
    step.call(["classify_files"]);
    step.call(["refuse_stub_driver"]);
    if target.glibc.is_some() {
        step.source("old-glibc");
        step.call(["refuse_newer_symbols"]);
    }
    for (glob, libraries) in &target.expect.links {
        if !glob.starts_with('/') {
            return Err(Error::RelativeExpectation { glob: glob.clone() });
        }
        let libraries = libraries.iter().map(String::as_str);
        step.call(["expect_links", glob].into_iter().chain(libraries));
    }
    payloads.extend(tidy(&mut step, spec));
    if !target.nocheck {
        step.run(Section::Check);
    }

    let strictness = |name| if macros.is_true(name) { "fail" } else { "warn" };
    step.call([
        "cut_packages",
        &step.source_folder(),
        strictness("_missing_doc_files_terminate_build"),
        strictness("_unpackaged_files_terminate_build"),
        &first_files.line.to_string(),
    ]);
    let warnings = step.warnings();
    let node = step.add_to(graph, "build", root);
    Ok(BuildStep {
        node,
        payloads,
        warnings,
    })
}

/// Adds the step that runs `%prep` and `%generate_buildrequires`.
///
/// Its output is the file `requires`, with one requirement a line. As in rpm, the script may name
/// more once the root holds those that it named before.
pub(super) fn buildrequires_step(
    graph: &mut Graph,
    spec: &Spec,
    root: NodeId,
    sources: BTreeMap<String, NodeId>,
) -> Result<NodeId, Error> {
    let mut step = Step::new(spec, sources)?;
    step.call(["prepare_folders"]);
    step.run(Section::Prep);
    step.call(["touch", "/out/requires"]);
    step.run(Section::GenerateBuildRequires);
    Ok(step.add_to(graph, "buildrequires", root))
}

/// Makes the step fail at once if a script reads a list of architectures that nothing has set.
///
/// Any other undefined macro is refused before planning. But a spec may leave its list to `--arch`,
/// and must lock without one.
fn refuse_missing_list(step: &mut Step<'_>, spec: &Spec, target: &Target) {
    for (section, lines) in &spec.scripts {
        let runs = *section != Section::Check || !target.nocheck;
        for line in lines.iter().filter(|_| runs) {
            let code = line.text.split('#').next().unwrap_or_default();
            let is_left = |name: &&str| {
                code.contains(&format!("%{{{name}}}")) || code.contains(&format!("%{name}"))
            };
            if let Some(name) = specnix_gpu::list_macro_names().find(is_left) {
                let (place, number) = (format!("%{}", section.name()), line.number.to_string());
                let why = format!("%{name} is not defined: name the architectures with --arch");
                return step.call(["fail", &place, &number, &why]);
            }
        }
    }
}

/// Whether a `%files` has the Python's version before this ending, as in `a-1.0-py3.13.egg-info`.
fn lists_with_python(spec: &Spec, ending: &str) -> bool {
    let files = spec.packages.iter().filter_map(|it| it.files.as_ref());
    files.flat_map(|it| &it.lines).any(|line| {
        let stem = line.text.split_once(ending).map(|it| it.0);
        let last = stem.and_then(|it| it.rsplit_once("-py"));
        last.is_some_and(|it| {
            it.1.chars()
                .all(|c| c.is_ascii_digit() || ".*?[]-".contains(c))
        })
    })
}

/// Adds rpm's steps after `%install`. Returns the package of debug info, if there is one.
fn tidy(step: &mut Step<'_>, spec: &Spec) -> Option<String> {
    let macros = Macros::of(spec);
    let tidies = macros.is_set("__os_install_post");
    let may_strip = !macros.get("__strip").ends_with("true");
    let has_code = spec.packages.iter().any(|package| package.arch != "noarch");

    let splits = has_code && macros.is_set("debug_package");
    let debuginfo = splits.then(|| format!("{}-debuginfo", spec.name));
    if let Some(package) = &debuginfo {
        step.call(["split_debug_info", package]);
    } else if tidies && may_strip && macros.is_set("__brp_strip") {
        step.call(["strip_debug_info"]);
    }
    if tidies {
        step.call(["link_sonames"]);
        for (switch, function) in TIDYING {
            if macros.is_set(switch) && (may_strip || function != "strip_archives") {
                step.call([function]);
            }
        }
    }
    debuginfo
}
