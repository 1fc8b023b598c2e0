//! Roots: an environment's packages as layers.

use specnix_resolve::{Environment, Package, Toolkit};

use super::shell::{ToolStep, quote};
use super::{Graph, NodeId, Recipe, compilers, prefixes, rocm, triggers};

const TOP_LAYER: &str = embedded!("steps" / "top-layer.sh");
const UNPACK_WHEEL: &str = embedded!("steps" / "unpack-wheel.sh");
const TOOLKIT: &str = embedded!("steps" / "toolkit.sh");

/// Adds a root that holds just the environment.
pub(super) fn plain(graph: &mut Graph, name: &str, environment: &Environment) -> NodeId {
    let layers = layers(graph, environment);
    graph.add(name, Recipe::Root { layers })
}

/// Adds a root to build in: compilers sit behind wrappers, and `payloads` lie over the packages.
pub(super) fn for_building(
    graph: &mut Graph,
    base: &str,
    environment: &Environment,
    payloads: Vec<NodeId>,
) -> NodeId {
    let mut layers = layers(graph, environment);
    let toolchain = environment.rocm();
    layers.splice(1..1, toolchain.iter().map(|it| rocm::layer(graph, it)));
    let unwrapped = Recipe::Root {
        layers: layers.clone(),
    };
    let unwrapped = graph.add(&format!("{base}-packages"), unwrapped);
    let wrappers = compilers::layer(graph, &unwrapped);
    layers.insert(1, wrappers);
    let compiler = environment.old_glibc.iter();
    let above: Vec<_> = compiler
        .flat_map(|it| prefixes::old_glibc(graph, it, &layers))
        .collect();
    // Python comes last, so that the steps above are the same for every Python and every wheel.
    let python = prefixes::python(graph, environment, Some(&layers));
    let generated = triggers::layer(graph, environment, &unwrapped);
    layers.splice(2..2, payloads.into_iter().chain(python).chain(generated));
    layers.splice(1..1, above);
    graph.add(&format!("{base}-root"), Recipe::Root { layers })
}

/// What a root has in place of what its base should have given.
pub(super) fn stand_ins(base: &str, environment: &Environment) -> Vec<String> {
    let wheels = environment.stand_in_wheels().iter();
    let wheels: Vec<_> = wheels
        .map(|it| format!("{} {}", it.name, it.version))
        .collect();
    let wheels = (!wheels.is_empty()).then(|| {
        format!(
            "{base} lacks these, so they come from PyPI: {}",
            wheels.join(", ")
        )
    });
    let lists = environment.listed_by.iter().map(|other| {
        format!(
            "the mirror's list of {base}'s files did not match its signed hash, so some packages \
             were looked up in that of {other}"
        )
    });
    wheels.into_iter().chain(lists).collect()
}

/// Adds a package's download and files, and returns the latter.
pub(super) fn package(graph: &mut Graph, package: &Package) -> NodeId {
    let name = format!("{}-{}", package.name, package.version);
    let file = package.download.clone();
    if !package.is_wheel() {
        return graph.add_package(&name, package.format, file);
    }
    let wheel = graph.add(&format!("{name}.whl"), Recipe::Download(file));
    let mut step = ToolStep::new(graph, "unpack-wheel.sh", UNPACK_WHEEL);
    step.call_on("unpack_wheel", &wheel);
    step.add_to(graph, &name)
}

fn layers(graph: &mut Graph, environment: &Environment) -> Vec<NodeId> {
    let mut layers = vec![top_layer(graph, environment)];
    layers.extend(environment.toolkits.iter().map(|it| toolkit(graph, it)));
    layers.extend(environment.packages.iter().map(|it| package(graph, it)));
    layers
}

pub(super) fn top_layer(graph: &mut Graph, environment: &Environment) -> NodeId {
    let mut step = ToolStep::new(graph, "top-layer.sh", TOP_LAYER);
    for (path, target) in &environment.links {
        step.line(&format!("link {} {}", quote(path), quote(target)));
    }
    // Compilers look into this folder, so it must not appear with the first package that uses it.
    // But clang 17 would take it for ROCm's, and tell CMake so.
    if environment.rocm().is_none() {
        step.line("mkdir -p \"$out/usr/local\"");
    }
    // NVIDIA's installer leaves this link, and CMake looks there when it is told nothing.
    if let [toolkit] = &environment.toolkits[..] {
        step.line(&format!("link usr/local/cuda {}", quote(&toolkit.name)));
    }
    step.add_to(graph, "top-layer")
}

pub(super) fn toolkit(graph: &mut Graph, toolkit: &Toolkit) -> NodeId {
    let mut step = merging(graph, ("toolkit.sh", TOOLKIT), toolkit);
    step.line("finish");
    step.add_to(graph, &toolkit.name)
}

/// A step that passes each package of a set to a library's `add_package`.
pub(super) fn merging(graph: &mut Graph, (name, library): (&str, &str), set: &Toolkit) -> ToolStep {
    let mut step = ToolStep::new(graph, name, library);
    step.0.env.insert("prefix".into(), set.prefix.clone());
    for member in &set.packages {
        step.call_on("add_package", &package(graph, member));
    }
    step
}
