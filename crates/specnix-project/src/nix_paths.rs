//! The store paths that stock Nix gives the nodes of a plan, computed without Nix.
//!
//! This follows `derivations/nix/nodes.nix` attribute for attribute, and a test holds it to Nix.

use std::collections::BTreeMap;

use miette::{IntoDiagnostic, Result};
use nix_derivation::store_path::{build_text_path, hash_placeholder};
use nix_derivation::{
    CAHash, DerivationBuilder, InputDerivation, InputDerivationHash, NixHash, Output,
};
use specnix_base::PLATFORM;
use specnix_base::digest::Digest;
use specnix_fetch::PackageFormat;
use specnix_plan::{NodeId, Plan, Recipe, Results, Run};
use specnix_store::{Store, StorePath};

const TOOL_STEP: &str = include_str!("../../../derivations/nix/tool-step.sh");
const ROOT_STEP: &str = include_str!("../../../derivations/nix/root-step.sh");
const UNPACK_DEB: &str = include_str!("../../../derivations/nix/unpack-deb.sh");
const UNPACK_CONDA: &str = include_str!("../../../derivations/nix/unpack-conda.sh");
const UNPACK_WHEEL: &str = include_str!("../../../derivations/nix/unpack-whl.sh");
/// The text in which `first-programs.nix` spells out `copy-deb-data`.
const FIRST_PROGRAM: &str = "63z9is8wj5c18mk8s1y60iavssjmpkzl-copy-deb-data.b64";
const UNPACK_CHANNEL: &str = "builtin:unpack-channel";

type NixPath = nix_derivation::StorePath;

/// The path of each goal and of all that Nix needs for it. A recorded step has the same as here.
///
/// With mirrors, Nix fetches git trees itself, which changes the paths of the steps above them.
pub(super) fn nix_paths(
    plan: &Plan,
    results: &Results,
    store: &Store,
    goals: &[NodeId],
    has_mirrors: bool,
) -> Result<BTreeMap<NodeId, StorePath>> {
    let scratch = store.scratch()?;
    let source = |name: &str, text: &str| {
        let file = scratch.path().join(name);
        fs_err::write(&file, text).into_diagnostic()?;
        Value::stored(&StorePath::nar(name, &specnix_store::nar_hash(file)?))
    };
    let mut evaluation = Evaluation {
        plan,
        recorded: results.of_graph(&plan.graph),
        has_mirrors,
        tool_step: source("tool-step.sh", TOOL_STEP)?,
        root_step: source("root-step.sh", ROOT_STEP)?,
        unpack_deb: source("unpack-deb.sh", UNPACK_DEB)?,
        unpack_conda: source("unpack-conda.sh", UNPACK_CONDA)?,
        unpack_wheel: source("unpack-whl.sh", UNPACK_WHEEL)?,
        values: BTreeMap::new(),
    };
    let graph = &plan.graph;
    // Nix needs busybox for every step, and the tools for every package but Debian's.
    let first = graph.closure([graph.busybox()]).into_iter();
    for id in (first.chain(graph.closure([&plan.tools]))).chain(graph.closure(goals)) {
        if !evaluation.values.contains_key(id) && !matches!(graph[id].recipe, Recipe::Root { .. }) {
            let value = evaluation.node(id)?;
            evaluation.values.insert(id, value);
        }
    }
    let values = evaluation.values.into_iter();
    let ours = |value: Value| StorePath::from_basename(value.path.to_basename());
    let paths = values.filter_map(|(id, value)| Some((id.clone(), ours(value)?)));
    Ok(paths.collect())
}

/// What a Nix expression for a node evaluates to.
#[derive(Clone)]
struct Value {
    path: NixPath,
    /// Its derivation, and what stands for that in the hashes of others. A source has none.
    derivation: Option<(NixPath, InputDerivationHash)>,
}

/// The arguments of `derivation`, and what their strings refer to.
#[derive(Default)]
struct Attributes {
    args: Vec<String>,
    env: BTreeMap<String, String>,
    context: Vec<Value>,
}

struct Evaluation<'a> {
    plan: &'a Plan,
    recorded: BTreeMap<NodeId, (Digest, Digest)>,
    has_mirrors: bool,
    tool_step: Value,
    root_step: Value,
    unpack_deb: Value,
    unpack_conda: Value,
    unpack_wheel: Value,
    values: BTreeMap<&'a NodeId, Value>,
}

impl Value {
    fn source(basename: &str) -> Result<Self> {
        Ok(Self {
            path: NixPath::from_basename(basename.as_bytes()).into_diagnostic()?,
            derivation: None,
        })
    }

    fn stored(path: &StorePath) -> Result<Self> {
        Self::source(&path.basename())
    }

    fn text(name: &str, text: &str) -> Result<Self> {
        let path = build_text_path(name, text.as_bytes(), []).into_diagnostic()?;
        Self::source(&path.to_basename())
    }

    /// Nothing but the name and the hash of a fixed output enters other paths.
    fn fixed(name: &str, ca: CAHash) -> Result<Self> {
        let builder = DerivationBuilder::new(name, PLATFORM, "unused");
        Self::built(builder.output("out", Output::Fixed { ca }), &[])
    }

    fn built(mut builder: DerivationBuilder, context: &[Self]) -> Result<Self> {
        let mut hashes = BTreeMap::new();
        for Self { path, derivation } in context {
            hashes.extend(derivation.clone());
            builder = match derivation {
                Some((drv, _)) => {
                    builder.input_derivation(drv.clone(), InputDerivation::new(["out"]))
                }
                None => builder.input_source(path.clone()),
            };
        }
        let hash_of = |drv: &NixPath| hashes[drv];
        let built = builder.build_with_input_hashes(hash_of).into_diagnostic()?;
        let hash = built.hash_input_derivation_modulo(hash_of);
        let output = built.resolved_outputs().remove("out");
        Ok(Self {
            path: output.and_then(|it| it.path).expect("no input floats"),
            derivation: Some((built.drv_path(), hash.into_diagnostic()?)),
        })
    }
}

impl Attributes {
    fn mention(&mut self, value: &Value) -> String {
        self.context.push(value.clone());
        value.path.to_string()
    }

    fn set(&mut self, name: &str, value: impl Into<String>) {
        self.env.insert(name.to_owned(), value.into());
    }

    fn refer(&mut self, name: &str, value: &Value) {
        let path = self.mention(value);
        self.set(name, path);
    }

    fn derivation(mut self, name: &str, system: &str, builder: &str) -> Result<Value> {
        for (attribute, value) in [("name", name), ("system", system), ("builder", builder)] {
            self.set(attribute, value);
        }
        let mut derivation = DerivationBuilder::new(name, system, builder);
        *derivation.arguments_mut() = self.args;
        for (name, value) in self.env {
            derivation = derivation.environment(name, value);
        }
        Value::built(derivation.input_addressed_output("out"), &self.context)
    }
}

impl Evaluation<'_> {
    fn node(&self, id: &NodeId) -> Result<Value> {
        let (name, recipe) = (&self.plan.graph[id].name, &self.plan.graph[id].recipe);
        let sha256 = |hash: &Digest| NixHash::Sha256(*hash.as_bytes());
        if let Some((_, output)) = self.recorded.get(id) {
            return Value::fixed(name, CAHash::Nar(sha256(output)));
        }
        match recipe {
            Recipe::Download(file) => Value::fixed(name, CAHash::Flat(sha256(&file.sha256))),
            Recipe::Git(tree) if self.has_mirrors => {
                Value::stored(&StorePath::nar(name, &tree.sha256))
            }
            Recipe::Git(tree) => Value::fixed(name, CAHash::Nar(sha256(&tree.sha256))),
            Recipe::Local(local) if local.folder => {
                Value::stored(&StorePath::nar(name, &local.sha256))
            }
            Recipe::Local(local) => Value::stored(&StorePath::flat(name, &local.sha256)),
            Recipe::Text { text } => Value::text(name, text),
            Recipe::Unpack { archive, .. } if id == self.plan.graph.busybox() => {
                self.busybox(name, archive)
            }
            Recipe::Unpack { format, archive } => {
                let (root, script) = match format {
                    PackageFormat::Deb => (None, &self.unpack_deb),
                    PackageFormat::Conda => (Some(self.plan.tools.clone()), &self.unpack_conda),
                    PackageFormat::Wheel => (Some(self.plan.tools.clone()), &self.unpack_wheel),
                };
                let run = Run {
                    root,
                    inputs: [("archive".to_owned(), archive.clone())].into(),
                    ..Run::default()
                };
                self.step(name, &run, script)
            }
            Recipe::Run(run) => self.step(name, run, &Value::text("script", &run.script)?),
            Recipe::Root { .. } => unreachable!("a root has no path"),
        }
    }

    /// Nix starts from nothing: a tiny program that `first-programs.nix` spells out copies the data
    /// out of the package, and a builder that is built into Nix unpacks that.
    fn busybox(&self, name: &str, archive: &NodeId) -> Result<Value> {
        let mut program = Attributes::default();
        program.set("channelName", "copy-deb-data");
        program.set("preferLocalBuild", "1");
        program.refer("src", &Value::source(FIRST_PROGRAM)?);
        let program = program.derivation("copy-deb-data", "builtin", UNPACK_CHANNEL)?;

        let mut data = Attributes::default();
        let builder = data.mention(&program) + "/copy-deb-data";
        data.args = vec![data.mention(&self.values[archive]), hash_placeholder("out")];
        let data = data.derivation("busybox-data.tar.xz", PLATFORM, &builder)?;

        let mut unpacked = Attributes::default();
        unpacked.set("channelName", "usr");
        unpacked.refer("src", &data);
        unpacked.derivation(name, "builtin", UNPACK_CHANNEL)
    }

    fn step(&self, name: &str, run: &Run, script: &Value) -> Result<Value> {
        let graph = &self.plan.graph;
        let mut step = Attributes::default();
        let busybox = step.mention(&self.values[graph.busybox()]) + "/usr/bin/busybox";
        step.args = vec!["sh".into(), "-e".into(), step.mention(&self.tool_step)];
        let Some(root) = &run.root else {
            let script = step.mention(script);
            step.args.push(script);
            step.env.clone_from(&run.env);
            for (variable, input) in &run.inputs {
                step.refer(variable, &self.values[input]);
            }
            return step.derivation(name, PLATFORM, &busybox);
        };
        let root_step = step.mention(&self.root_step);
        step.args.push(root_step);
        for (name, value) in &run.env {
            step.args.push(format!("{name}={value}"));
        }
        step.refer("script", script);
        let layers = graph.needs(root).into_iter();
        let layers: Vec<_> = layers.map(|id| step.mention(&self.values[id])).collect();
        step.set("layers", layers.join("\n") + "\n");
        let place = |(name, input): (&String, &NodeId)| {
            let is_text = matches!(graph[input].recipe, Recipe::Text { .. });
            let how = if is_text { "copy_input" } else { "bind_input" };
            let path = step.mention(&self.values[input]);
            let name = name.replace('\'', r"'\''");
            format!("{how} {path} '{name}'")
        };
        let places: Vec<_> = run.inputs.iter().map(place).collect();
        step.set("placeInputs", places.join("\n"));
        step.set("passAsFile", "layers placeInputs");
        step.derivation(name, PLATFORM, &busybox)
    }
}
