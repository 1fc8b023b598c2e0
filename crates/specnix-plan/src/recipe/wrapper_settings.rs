//! The settings of a target that reach its compilers through their wrapper.

use specnix_manifest::Target;

use super::step::Step;

const EXPORTS: &str = embedded!("gpu/cub" / "exports.map");
const WITHOUT_LIST: &str = embedded!("gpu/cub" / "without-list.h");

/// They turn off the namespaces that are named after the arch list.
const NO_NAMESPACE: [&str; 5] = [
    "CCCL_DISABLE_ARCH_DEPENDENT_NAMESPACE",
    "CUB_DISABLE_NAMESPACE_MAGIC",
    "CUB_IGNORE_NAMESPACE_MAGIC_ERROR",
    "THRUST_DISABLE_ABI_NAMESPACE",
    "THRUST_IGNORE_ABI_NAMESPACE_ERROR",
];
/// The headers that read that list for another purpose.
const READ_THE_LIST: [&str; 2] = ["cub/util_device.cuh", "cuda/__device/compute_capability.h"];

/// Sets the variables that derivations/compilers/settings.c reads.
pub(super) fn add(step: &mut Step<'_>, target: &Target) {
    if target.force_arches && !target.arches.is_empty() {
        step.export("SPECNIX_ARCH_OPTIONS", &target.arches.options().join(" "));
    }
    if target.cub_by_arch {
        for header in READ_THE_LIST {
            let text = WITHOUT_LIST.replace("HEADER", header);
            step.add_file(&format!("cub/include/{header}"), text);
        }
        let defines = NO_NAMESPACE.map(|name| format!("-D{name}")).join(" ");
        let options = format!("-I/step/cub/include {defines}");
        step.export("SPECNIX_NVCC_OPTIONS", &options);
        step.add_file("cub/exports.map", EXPORTS);
        step.export("SPECNIX_VERSION_SCRIPT", "/step/cub/exports.map");
    }
}
