//! Puts the nodes of each goal together.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use miette::{Diagnostic, Result, WrapErr};
use serde::Serialize;
use specnix_gpu::{ArchList, Toolchains};
use specnix_resolve::sources::Replacement;
use specnix_resolve::{Asked, Environment, Lock};

use super::gpu_check::GpuCheck;
use super::unit::texts;
use super::{
    Goal, Graph, NodeId, Plan, PlannedTarget, Unit, cmake, recipe, root, sources, toolchains,
    user_root, view,
};

/// What goes with a step that builds a spec. It is shown on each build, and recorded in the plan.
#[derive(Debug, Clone, Serialize)]
pub struct SpecBuild {
    /// The unit that it builds.
    #[serde(skip)]
    pub unit: Rc<Unit>,
    /// The target, and its architectures if they were set.
    pub label: String,
    /// The spec's name, version and release.
    pub package: String,
    /// The GPU architectures that the spec is given.
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    pub arches: ArchList,
    /// What a reduced build leaves out.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reduced: Option<String>,
    /// The sources and patches that are not the ones that the spec names.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub replacements: Vec<Replacement>,
    /// What the user should know before it starts.
    #[serde(skip)]
    pub warnings: Vec<String>,
}

/// Two specs of one target give a package of the same name.
#[derive(Debug, thiserror::Error, Diagnostic)]
#[error("target `{target}` would hold two packages named `{package}`")]
#[diagnostic(help("take one of the targets that give it out of `include`"))]
struct SamePackageTwice {
    target: String,
    package: String,
}

/// The nodes of one unit.
struct UnitNodes {
    build: NodeId,
    payloads: BTreeMap<String, NodeId>,
}

/// Builds a [`Plan`] from goals whose requirements and sources are all in the lock.
pub struct Planner<'a> {
    lock: &'a Lock,
    toolchains: Toolchains,
    plan: Plan,
    units: BTreeMap<*const Unit, Rc<UnitNodes>>,
}

impl<'a> Planner<'a> {
    /// Starts a plan that holds only the tools. `toolchains` count before the built-in rows.
    pub fn new(lock: &'a Lock, toolchains: Toolchains) -> Result<Self> {
        let mut graph = Graph::new(lock.busybox()?);
        let tools = root::plain(&mut graph, "tools", &lock.tools_environment()?);
        Ok(Self {
            lock,
            toolchains,
            plan: Plan {
                graph,
                tools,
                targets: BTreeMap::new(),
                builds: BTreeMap::new(),
            },
            units: BTreeMap::new(),
        })
    }

    /// The plan as it stands.
    pub fn finish(self) -> Plan {
        self.plan
    }

    /// Adds a goal, from its downloads to its view.
    pub fn add_goal(&mut self, goal: &Goal) -> Result<()> {
        let mut payloads = BTreeMap::new();
        for unit in &goal.units {
            for (package, payload) in self.unit(unit)?.payloads.clone() {
                if payloads.insert(package.clone(), payload).is_some() {
                    let target = goal.name.clone();
                    return Err(SamePackageTwice { target, package }.into());
                }
            }
        }
        let mut in_view: BTreeSet<_> = payloads.values().cloned().collect();
        in_view.extend(self.payloads(&goal.run_time)?);
        let mut vendor_packages = BTreeSet::new();
        for unit in goal.units_in_view() {
            let requirements = texts(&unit.vendor_requirements());
            let environment = self.lock.environment(unit.source.base(), &requirements)?;
            let all = || environment.toolkits.iter().flat_map(|it| &it.packages);
            // Beside its twin for the platform, a package holds only links to that one's files.
            let has_twin = |name: &str| all().any(|it| it.name == format!("{name}_linux-64"));
            let packages = all().filter(|it| !has_twin(&it.name));
            vendor_packages.extend(packages.map(|it| root::package(&mut self.plan.graph, it)));
        }
        let mut built_with = BTreeSet::new();
        for unit in &goal.units {
            built_with.extend(self.payloads(&unit.providers)?);
        }
        let [run_time, develop] =
            user_root::add(&mut self.plan.graph, self.lock, goal, &in_view, &built_with)?;
        let own = &goal.units[0];
        let summary = || own.source.spec.packages[0].summary.clone();
        let description = own.source.target.description.clone();
        let target = PlannedTarget {
            description: description.unwrap_or_else(summary),
            build: self.unit(own)?.build.clone(),
            view: view::view(&mut self.plan.graph, &goal.name, &in_view, &vendor_packages),
            payloads,
            run_time,
            develop,
        };
        self.plan.targets.insert(goal.name.clone(), target);
        Ok(())
    }

    /// Adds the step that runs a unit's `%generate_buildrequires`.
    pub fn add_buildrequires_step(&mut self, unit: &Unit) -> Result<NodeId> {
        let (environment, root) = self.root(unit)?;
        let mut inputs = self.sources(unit)?;
        let (graph, no_arches) = (&mut self.plan.graph, ArchList::default());
        inputs.extend(cmake::inputs(graph, &unit.source, &environment, &no_arches));
        recipe::buildrequires_step(graph, &unit.source.spec, root, inputs)
            .wrap_err_with(|| format!("cannot plan {}", unit.source.shown_path))
    }

    fn unit(&mut self, unit: &Rc<Unit>) -> Result<Rc<UnitNodes>> {
        if let Some(nodes) = self.units.get(&Rc::as_ptr(unit)) {
            return Ok(Rc::clone(nodes));
        }
        let nodes = Rc::new(if unit.parts.is_empty() {
            self.build(unit)?
        } else {
            self.merge(unit)?
        });
        self.units.insert(Rc::as_ptr(unit), Rc::clone(&nodes));
        Ok(nodes)
    }

    fn payloads(&mut self, packages: &[(Rc<Unit>, String)]) -> Result<Vec<NodeId>> {
        let payload = |(unit, name): &(_, String)| Ok(self.unit(unit)?.payloads[name].clone());
        packages.iter().map(payload).collect()
    }

    /// Joins the payloads of a unit's parts. The first part's build stands for the unit's.
    fn merge(&mut self, unit: &Unit) -> Result<UnitNodes> {
        let mut parts = BTreeMap::<_, Vec<_>>::new();
        for part in &unit.parts {
            for (package, payload) in self.unit(part)?.payloads.clone() {
                parts.entry(package).or_default().push(payload);
            }
        }
        let build = self.unit(&unit.parts[0])?.build.clone();
        let merged = parts
            .into_iter()
            .map(|(package, parts)| (package, view::merged(&mut self.plan.graph, &parts)));
        Ok(UnitNodes {
            build,
            payloads: merged.collect(),
        })
    }

    fn build(&mut self, unit: &Rc<Unit>) -> Result<UnitNodes> {
        let source = &unit.source;
        let spec = &source.spec;
        let in_spec = || format!("cannot plan {}", source.shown_path);

        let (environment, root) = self.root(unit)?;
        let (arches, mut warnings) =
            toolchains::check_toolchain(&self.toolchains, source, &environment)
                .wrap_err_with(in_spec)?;
        let mut inputs = self.sources(unit)?;
        let graph = &mut self.plan.graph;
        inputs.extend(cmake::inputs(graph, source, &environment, &arches));
        let step = recipe::build_step(graph, spec, &source.target, root.clone(), inputs)
            .wrap_err_with(in_spec)?;
        warnings.extend(step.warnings);
        warnings.extend(root::stand_ins(source.base(), &environment));
        warnings.extend(source.target.caveat.clone());
        let asked = source.target.arches.clone();
        let asked = toolchains::expanded(&self.toolchains, asked, &environment);
        let check = GpuCheck::of(source, &arches, &asked, &environment);
        let check = check.map(|it| it.add_to(graph, &step.node, root));

        let payload = |name: &String| {
            let package = spec.packages.iter().find(|it| it.name == *name);
            let version = package.map_or(&spec.version, |it| &it.version);
            let node = view::payload(graph, &step.node, check.as_ref(), name, version);
            (name.clone(), node)
        };
        let nodes = UnitNodes {
            payloads: step.payloads.iter().map(payload).collect(),
            build: step.node.clone(),
        };
        self.plan.builds.entry(step.node).or_insert(SpecBuild {
            unit: Rc::clone(unit),
            label: source.label(),
            package: format!("{}-{}-{}", spec.name, spec.version, spec.release),
            arches,
            reduced: source.target.reduced.clone(),
            replacements: unit.supplies.replacements.clone(),
            warnings,
        });
        Ok(nodes)
    }

    fn root(&mut self, unit: &Unit) -> Result<(Environment, NodeId)> {
        self.add_root(unit.source.base(), &unit.providers, &unit.requirements)
    }

    /// Adds a root to build in, which holds these packages of the project and of repositories.
    pub fn add_root(
        &mut self,
        base: &str,
        providers: &[(Rc<Unit>, String)],
        requirements: &[Asked],
    ) -> Result<(Environment, NodeId)> {
        let payloads = self.payloads(providers)?;
        let environment = self.lock.environment(base, &texts(requirements))?;
        let root = root::for_building(&mut self.plan.graph, base, &environment, payloads);
        Ok((environment, root))
    }

    fn sources(&mut self, unit: &Unit) -> Result<BTreeMap<String, NodeId>> {
        let (Plan { graph, tools, .. }, pins) = (&mut self.plan, &self.lock.sources);
        Ok(sources::add(graph, tools, &unit.supplies, pins)?)
    }
}
