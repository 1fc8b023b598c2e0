//! Refuses a target whose spec cannot follow its settings.

use std::collections::BTreeSet;

use miette::{Diagnostic, Report, Result};
use specnix_gpu::{ArchList, Vendor};
use specnix_plan::TargetSpec;

use super::build_requires::name_to_drop;

#[derive(Debug, thiserror::Error, Diagnostic)]
enum TargetError {
    #[error(
        "`{name}` cannot be built for {arches}: none of its specs reads a list of architectures"
    )]
    #[diagnostic(help(
        "set `force-arches = true` in the target, which replaces the list in each compiler's \
         command; or leave the architectures out; or have the spec use one of: {macros}"
    ))]
    ArchesIgnored {
        name: String,
        arches: ArchList,
        macros: String,
    },
    #[error("`{name}` cannot be built for {arches}: it is built with {compiler}")]
    #[diagnostic(help("name architectures such as {example}, or another target"))]
    OtherVendor {
        name: String,
        arches: ArchList,
        compiler: &'static str,
        example: &'static str,
    },
    #[error("{spec} cannot be built here: {why}")]
    #[diagnostic(help("specnix builds for x86_64 only"))]
    UnsupportedCpu { spec: String, why: String },
    #[error("target `{target}` drops `{name}`, which {spec} does not ask for")]
    #[diagnostic(help("{fix}"))]
    NothingToDrop {
        target: String,
        name: String,
        spec: String,
        fix: String,
    },
}

/// `arches` are those of the command line or of a variant, which a goal checks for all its specs.
pub(super) fn check_target(source: &TargetSpec, arches: Option<&ArchList>) -> Result<()> {
    let (target, spec) = (&source.target, source.shown_path.clone());
    let switches = target.with.iter().chain(&target.without);
    let subject = format!("{spec}, the spec of `{}`,", source.name);
    source.spec.switches.check(&subject, switches)?;
    if let Some(why) = source.spec.unsupported_arch.clone() {
        return Err(TargetError::UnsupportedCpu { spec, why }.into());
    }
    // A spec may leave its list to `--arch`, and must lock without. Its build step refuses that.
    let is_list = |name: &str| specnix_gpu::list_macro_names().any(|it| it == name);
    let warnings = source.warnings.iter();
    let mut undefined = warnings.filter_map(|it| it.as_build_error(!target.nocheck));
    if let Some(undefined) = undefined.find(|it| !is_list(&it.kind().0)) {
        return Err(undefined.into());
    }
    if arches.is_none() && !target.arches.is_empty() && !source.takes_arches() {
        return Err(arches_ignored(&source.name, source, &target.arches));
    }
    let written = || source.spec.build_requires.iter().map(|it| &it.text);
    let names: BTreeSet<_> = written().map(|it| name_to_drop(it)).collect();
    // What a spec will generate is not known yet, so there a name may match only later.
    let is_complete = !source.generates_requirements();
    let mut dropped = target.drop_requires.iter();
    match dropped
        .find(|name| is_complete && !names.contains(*name) && !written().any(|it| it == *name))
    {
        Some(name) => Err(TargetError::NothingToDrop {
            target: source.name.clone(),
            name: name.clone(),
            fix: specnix_base::suggest::choose_from(name, &names),
            spec,
        }
        .into()),
        None => Ok(()),
    }
}

/// The error for architectures that no spec of `name` reads.
pub(super) fn arches_ignored(name: &str, source: &TargetSpec, arches: &ArchList) -> Report {
    if let Some(vendor) = source
        .gpu_vendor()
        .filter(|it| Some(*it) != arches.vendor())
    {
        let (compiler, example) = match vendor {
            Vendor::Nvidia => ("CUDA, for NVIDIA's GPUs", "90"),
            Vendor::Amd => ("HIP, for AMD's GPUs", "gfx942"),
        };
        return TargetError::OtherVendor {
            name: name.to_owned(),
            arches: arches.clone(),
            compiler,
            example,
        }
        .into();
    }
    let macros: Vec<_> = specnix_gpu::list_macro_names()
        .map(|it| format!("%{it}"))
        .collect();
    TargetError::ArchesIgnored {
        name: name.to_owned(),
        arches: arches.clone(),
        macros: macros.join(", "),
    }
    .into()
}
