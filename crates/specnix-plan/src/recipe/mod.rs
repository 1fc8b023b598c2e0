//! A spec, turned into the root step that builds it.
//!
//! The step's script is a short list of calls into `derivations/runtime`. The spec's own text
//! reaches the step as files, and its line numbers only as arguments for error messages.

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
/// modes, owners and marks of each one with a `%files`, and perhaps `warnings`, one a line.
#[derive(Debug, Clone)]
pub struct BuildStep {
    /// The step.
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
pub fn build_step(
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
    step.call(["prepare_folders"]);
    step.run(Section::Prep);
    step.finish_sources();
    step.run(Section::Conf);
    step.run(Section::Build);
    step.call(["empty_buildroot"]);
    step.run(Section::Install);
    step.narrow_modules_to(&target.arches);

    step.call(["enter_buildroot"]);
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
pub fn buildrequires_step(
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
