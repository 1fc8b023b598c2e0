//! The files that the macros of `cmake.macros` read: above all, the GPU compiler and architectures.

use std::collections::BTreeMap;

use specnix_gpu::{ArchList, Vendor, list_macro_names};
use specnix_resolve::Environment;

use super::{Graph, NodeId, TargetSpec, recipe};

const SETTINGS: &str = "cmake/gpu.cmake";
const PROJECT_RULES: &str = "cmake/project.cmake";
/// The starts of the requirements that bring nvcc.
const WITH_NVCC: [&str; 4] = [
    "cuda-nvcc",
    "cuda-compiler",
    "cuda-minimal-build",
    "cuda-toolkit",
];

/// Whether `%cmake` hands the target's architectures to a compiler that the spec asks for.
pub(super) fn takes_arches(source: &TargetSpec) -> bool {
    let mut asked = source.spec.build_requires.iter();
    let has_compiler = match source.target.arches.vendor() {
        Some(Vendor::Nvidia) => {
            asked.any(|it| WITH_NVCC.iter().any(|name| it.text.starts_with(name)))
        }
        vendor => vendor.is_some() && vendor == source.gpu_vendor(),
    };
    has_compiler && reads(source, SETTINGS)
}

/// Those of the files that a spec's scripts name, as inputs of its steps.
pub(super) fn inputs(
    graph: &mut Graph,
    source: &TargetSpec,
    root: &Environment,
    arches: &ArchList,
) -> BTreeMap<String, NodeId> {
    let mut files = BTreeMap::new();
    if reads(source, SETTINGS) {
        files.insert(SETTINGS, settings(source, root, arches));
    }
    if reads(source, PROJECT_RULES) {
        files.insert(
            PROJECT_RULES,
            embedded!("cmake" / "project.cmake").to_owned(),
        );
    }
    let input = |(path, text): (&str, _)| {
        (
            path.to_owned(),
            graph.add_text(&path.replace('/', "-"), text),
        )
    };
    files.into_iter().map(input).collect()
}

fn reads(source: &TargetSpec, file: &str) -> bool {
    let mut lines = source.spec.scripts.values().flatten();
    lines.any(|line| line.text.contains(file))
}

/// Defaults only: the spec's own `-D` and its variables of the environment win.
fn settings(source: &TargetSpec, root: &Environment, arches: &ArchList) -> String {
    let mut lines = Vec::new();
    let mut set = |name: &str, value: &str, unless: Option<&str>| {
        let set = format!("set({name} \"{value}\" CACHE STRING \"\")\n");
        lines.push(match unless {
            Some(variable) => format!("if(NOT DEFINED ENV{{{variable}}})\n  {set}endif()\n"),
            None => set,
        });
    };
    if let [toolkit] = &root.toolkits[..]
        && toolkit
            .packages
            .iter()
            .any(|it| it.name == "cuda-nvcc-tools")
    {
        let nvcc = format!("/{}/bin/nvcc", toolkit.prefix);
        set("CMAKE_CUDA_COMPILER", &nvcc, Some("CUDACXX"));
    }
    if root.rocm().is_some() {
        set(
            "CMAKE_HIP_COMPILER",
            "/usr/lib64/rocm/llvm/bin/clang++",
            Some("HIPCXX"),
        );
    }
    for (name, list) in arches.macros() {
        let (variables, unless): (&[&str], _) = match name.as_str() {
            _ if passes_list_itself(source) => break,
            "gpu_target_arch" => (&["CMAKE_CUDA_ARCHITECTURES"], Some("CUDAARCHS")),
            "amdgpu_targets" => (
                &["CMAKE_HIP_ARCHITECTURES", "AMDGPU_TARGETS", "GPU_TARGETS"],
                None,
            ),
            _ => continue,
        };
        for variable in variables.iter().chain(&["SPECNIX_ARCHITECTURES"]) {
            set(variable, list.trim_matches('"'), unless);
        }
    }
    lines.concat()
}

/// Such a spec knows the variable that its project reads, and a second list could add to that.
fn passes_list_itself(source: &TargetSpec) -> bool {
    let text = source.text().unwrap_or_default();
    let expands = |name| {
        ["%", "{", "?"]
            .iter()
            .any(|it| text.contains(&format!("{it}{name}")))
    };
    list_macro_names().any(|name| expands(name) || source.spec.used_overrides.contains(name))
        || recipe::uses_modules(&source.spec)
}
