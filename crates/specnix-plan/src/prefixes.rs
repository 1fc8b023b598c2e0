//! The layers of a `CPython` with its wheels, and of the compiler for an old C library.

use std::collections::BTreeMap;

use specnix_fetch::PYTHON_PREFIX;
use specnix_resolve::{Environment, Package, Toolkit};

use super::shell::ToolStep;
use super::{Graph, NodeId, Recipe, Run, root};

const PREFIX: (&str, &str) = ("prefix.sh", embedded!("steps" / "prefix.sh"));
const PYTHON: &str = embedded!("python" / "layout.sh");
const CUSTOMISED: [(&str, &str); 2] = embedded!("python": "sitecustomize.py", "sysconfigdata.py");
const PROGRAMS: &str = embedded!("python" / "programs.sh");
const BYTECODE: &str = embedded!("python" / "bytecode.py");
const OLD_GLIBC: &str = embedded!("old-glibc" / "layer.sh");
const CHECK: &str = embedded!("old-glibc" / "check-symbols.sh");

/// Every build of an extension imports these, which without bytecode takes seconds.
const PRECOMPILED: [&str; 3] = ["numpy", "setuptools", "torch"];

/// Adds an environment's Python and wheels, the topmost layer first.
///
/// If there is a `base` to run that Python on, some wheels get their bytecode.
pub(super) fn python(
    graph: &mut Graph,
    environment: &Environment,
    base: Option<&[NodeId]>,
) -> Vec<NodeId> {
    let Some(python) = &environment.python else {
        return stand_in_wheels(graph, &environment.wheels);
    };
    let mut layout = root::merging(graph, PREFIX, python);
    for (name, text) in [("layout.sh", PYTHON)].into_iter().chain(CUSTOMISED) {
        let variable = name.split('.').next().unwrap_or(name).to_owned();
        layout.0.inputs.insert(variable, graph.add_text(name, text));
    }
    layout.line(". \"$layout\"");

    let wheels = environment.wheels.iter().map(|it| root::package(graph, it));
    let wheels: Vec<_> = wheels.collect();
    let programs = programs_of(graph, &wheels);
    let layout = layout.add_to(graph, &python.name);
    let mut layers = vec![layout.clone(), programs.add_to(graph, "python-programs")];
    for (package, wheel) in environment.wheels.iter().zip(wheels) {
        if let Some(base) = base.filter(|_| PRECOMPILED.contains(&&*package.name)) {
            let root = [base, &[layout.clone(), wheel.clone()]].concat();
            let run = Run {
                root: Some(graph.add("one-wheel", Recipe::Root { layers: root })),
                inputs: [(
                    "bytecode.py".into(),
                    graph.add_text("bytecode.py", BYTECODE),
                )]
                .into(),
                env: [("PYTHONHASHSEED".into(), "0".into())].into(),
                script: format!("/{}/bin/python3 /step/bytecode.py\n", python.prefix),
            };
            let name = format!("{}-bytecode", graph[&wheel].name);
            layers.push(graph.add(&name, Recipe::Run(run)));
        }
        layers.push(wheel);
    }
    layers
}

fn programs_of(graph: &mut Graph, wheels: &[NodeId]) -> ToolStep {
    let mut step = ToolStep::new(graph, "programs.sh", PROGRAMS);
    step.0.env.insert("prefix".into(), PYTHON_PREFIX.into());
    for wheel in wheels {
        step.call_on("add_programs", wheel);
    }
    step
}

/// Adds the layers that give the base's own Python these wheels.
fn stand_in_wheels(graph: &mut Graph, wheels: &[Package]) -> Vec<NodeId> {
    let mut layers: Vec<_> = wheels.iter().map(|it| root::package(graph, it)).collect();
    if !layers.is_empty() {
        let mut programs = programs_of(graph, &layers);
        programs.line("show_to_base_python");
        layers.insert(0, programs.add_to(graph, "python-programs"));
    }
    layers
}

/// Adds the layers that put this compiler in the place of the one in `wrapped`, the topmost first.
///
/// Every name of gcc and g++ then leads to it, for nvcc too. clang and gfortran stay the base's.
pub(super) fn old_glibc(graph: &mut Graph, compiler: &Toolkit, wrapped: &[NodeId]) -> [NodeId; 2] {
    let packages = root::merging(graph, PREFIX, compiler).add_to(graph, &compiler.name);
    let layers = wrapped.iter().chain([&packages]).cloned().collect();
    let check = graph.add_text("check-symbols.sh", CHECK);
    let run = Run {
        root: Some(graph.add("wrapped-compilers", Recipe::Root { layers })),
        inputs: BTreeMap::from([("check-symbols".into(), check)]),
        env: [
            ("PATH", "/usr/bin".to_owned()),
            ("prefix", format!("/{}", compiler.prefix)),
        ]
        .map(|(name, value)| (name.to_owned(), value))
        .into(),
        script: OLD_GLIBC.into(),
    };
    [graph.add("old-glibc-compiler", Recipe::Run(run)), packages]
}
