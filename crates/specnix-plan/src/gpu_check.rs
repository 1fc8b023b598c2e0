//! The step that holds a build's GPU code to the architectures that were asked for.
//!
//! Each payload is cut after it, so neither executor and no cache has a payload that failed it. It
//! is apart from the build, so that another expectation or a new checker compiles nothing again.

use specnix_gpu::{Arch, ArchList};
use specnix_resolve::Environment;

use super::shell::command;
use super::{Graph, NodeId, Recipe, Run, TargetSpec};

const PROGRAM: [(&str, &str); 6] = embedded!("gpu/check": "check.pl", "Containers.pm", "DebugPtx.pm", "Exports.pm", "MachineCode.pm", "Wheels.pm");

/// The check of one build.
pub(super) struct GpuCheck {
    /// What the packages together must hold, if they hold any GPU code.
    asked: Vec<Arch>,
    /// The same for PTX.
    asked_ptx: Vec<Arch>,
    /// Whether they may export nothing of CUB and Thrust.
    cub_by_arch: bool,
    /// The arguments of `check.pl` that come from the target's `expect`.
    rules: Vec<String>,
}

impl GpuCheck {
    /// `arches` are those that the spec is given. `asked` are the target's.
    ///
    /// With nothing to hold it to, there is no check.
    pub(super) fn of(
        source: &TargetSpec,
        arches: &ArchList,
        asked: &ArchList,
        root: &Environment,
    ) -> Option<Self> {
        let (target, expect) = (&source.target, &source.target.expect);
        let has_toolchain = !root.toolkits.is_empty() || root.rocm().is_some();
        // `--arch` is for the whole result, and so also for a spec that reads no list.
        let is_asked = has_toolchain && !asked.is_empty();
        let compiled = if is_asked { asked } else { arches }.with_machine_code();
        let asked_ptx = asked.with_ptx();
        let mut asked = compiled.clone();
        asked.retain(|_| is_asked || !source.lists_only_ptx());

        let mut rules = Vec::new();
        let mut add = |subject: String, globs: &[String]| {
            rules.extend(globs.iter().flat_map(|it| [subject.clone(), it.clone()]));
        };
        add(names(&compiled), &expect.gpu_code);
        for (arch, globs) in &expect.gpu_code_for {
            if compiled.contains(arch) {
                add(arch.to_string(), globs);
            }
        }
        let has_list = !asked.is_empty() || !asked_ptx.is_empty();
        if has_list {
            add("exempt".to_owned(), &expect.gpu_code_exempt);
        }
        (has_list || !rules.is_empty() || target.cub_by_arch).then_some(Self {
            asked,
            asked_ptx,
            cub_by_arch: target.cub_by_arch,
            rules,
        })
    }

    /// Adds the step, whose output is empty. It runs in the build's root, as any root will do.
    pub(super) fn add_to(self, graph: &mut Graph, build: &NodeId, root: NodeId) -> NodeId {
        let files = PROGRAM.map(|(name, text)| (name.to_owned(), graph.add_text(name, text)));
        let processors =
            specnix_gpu::amd_processors().map(|(number, arch)| format!("{number} {arch}"));
        let env = [
            ("ASKED", names(&self.asked)),
            ("ASKED_PTX", names(&self.asked_ptx)),
            ("CUB_BY_ARCH", u8::from(self.cub_by_arch).to_string()),
            ("PATH", "/usr/bin".to_owned()),
            ("PROCESSORS", processors.collect::<Vec<_>>().join(" ")),
        ];
        let start = ["perl", "-I/step", "/step/check.pl", "/step/built/packages"];
        let rules = self.rules.iter().map(String::as_str);
        let output = ("built".to_owned(), build.clone());
        let run = Run {
            root: Some(root),
            inputs: files.into_iter().chain([output]).collect(),
            env: env.map(|(name, value)| (name.to_owned(), value)).into(),
            script: command(start.into_iter().chain(rules)) + "\n",
        };
        let package = graph[build].name.trim_end_matches("-build");
        let name = format!("{package}-gpu-check");
        graph.add(&name, Recipe::Run(run))
    }
}

fn names(arches: &[Arch]) -> String {
    let names: Vec<_> = arches.iter().map(Arch::to_string).collect();
    names.join(" ")
}
