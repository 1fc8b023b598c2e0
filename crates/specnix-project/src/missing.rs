//! Names the package that has the file which a failed build has not found.

use specnix_base::best_effort::logged;
use specnix_build::Missing;
use specnix_cmake::{FileKind, KnownPackage, USUAL_CUDA};
use specnix_plan::{NodeId, Plan, Recipe, SpecBuild};

use super::ProjectEngine;

/// What comes along with a name such as `cmake(fmt)`, and is not the answer.
const COMPANIONS: [&str; 3] = ["cmake", "make", "pkgconf"];

/// `None` if no package is known to have it. Without `engine`, no index is asked.
pub(super) fn advice(
    engine: Option<&ProjectEngine<'_>>,
    plan: &Plan,
    step: &NodeId,
    missing: &Missing,
) -> Option<String> {
    let (build, Missing { kind, name }) = (plan.builds.get(step)?, missing);
    let Recipe::Run(run) = &plan.graph[step].recipe else {
        return None;
    };
    let in_root = plan.graph.closure(&run.root).into_iter();
    let in_root: Vec<_> = in_root.map(|id| plan.graph[id].name.as_str()).collect();
    let mut releases = in_root.iter().filter_map(|it| it.strip_prefix("cuda-"));
    let cuda = releases.find(|it| it.starts_with(|c: char| c.is_ascii_digit()));
    let [major, minor, _] = USUAL_CUDA;
    let cuda = cuda.map_or(format!("{major}-{minor}"), |it| it.replace('.', "-"));

    let known = KnownPackage::with(*kind, name).map(|it| it.requirement(&cuda));
    let package = known.or_else(|| in_index(engine?, build, missing))?;
    let file = match kind {
        FileKind::Library => format!("`lib{name}`"),
        FileKind::CmakePackage => format!("what CMake calls `{name}`"),
        FileKind::Compiler => format!("the compiler for `{name}`"),
        FileKind::Header | FileKind::Program => format!("`{name}`"),
    };
    let is_asked = build.unit.requirements.iter().any(|it| it.text == package);
    if is_asked || in_root.iter().any(|it| is_layer_of(it, &package, &cuda)) {
        let of_cuda = package.ends_with(&cuda) || package.starts_with("libcu");
        let how = match kind {
            FileKind::Header if of_cuda => {
                "Pass -I/usr/local/cuda/include, or link a CUDA:: target in CMake"
            }
            FileKind::Library if of_cuda => {
                "Pass -L/usr/local/cuda/lib64, or link a CUDA:: target in CMake"
            }
            FileKind::Program if of_cuda => "Add /usr/local/cuda/bin to PATH",
            FileKind::Compiler if of_cuda => {
                "Configure with %cmake, or export CUDACXX=/usr/local/cuda/bin/nvcc"
            }
            _ => "So the build looks elsewhere, or wants another version",
        };
        return Some(format!(
            "{file} belongs to {package}, which the root has already. {how}"
        ));
    }
    let how = match engine.map(|it| &it.project) {
        Some(project) if project.is_loose() => "add it to BuildRequires",
        Some(project) if !project.is_saved => {
            "run `specnix init .` for a spec to keep, and add it to BuildRequires there"
        }
        _ => "add it to BuildRequires and run `specnix lock`",
    };
    Some(format!("{file} is in the package {package}: {how}"))
}

fn in_index(engine: &ProjectEngine<'_>, build: &SpecBuild, missing: &Missing) -> Option<String> {
    let asked = [missing.kind.requirement_for(&missing.name)];
    let resolver = logged(engine.resolver())?;
    let mut answers = logged(resolver.survey(build.unit.source.base(), &asked))?;
    let mut packages = logged(answers.pop()?)?.into_iter();
    packages.find(|it| !COMPANIONS.contains(&it.as_str()))
}

/// A layer is named by its package and version. conda-forge has `-dev` for NVIDIA's `-devel`.
fn is_layer_of(layer: &str, package: &str, cuda: &str) -> bool {
    match package.strip_suffix(cuda) {
        Some(stem) => layer.starts_with(stem.trim_end_matches("el-")),
        None => (layer
            .strip_prefix(package)
            .and_then(|it| it.strip_prefix('-')))
        .is_some_and(|version| version.starts_with(|c: char| c.is_ascii_digit())),
    }
}
