//! Lists all that a target is made from.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use specnix_base::digest::Digest;
use specnix_manifest::Remote;
use specnix_plan::{Graph, Node, NodeId, Plan, PlannedTarget, Recipe, SpecBuild};
use specnix_project::Project;
use specnix_resolve::sources::Pin;
use specnix_resolve::{Lock, Package, taking_expired_indexes};
use specnix_spec::Source;

use super::Error;
use super::distribution::Distribution;
use super::part::{Authentication, Part, Role};

/// All that one target is made from.
///
/// It hashes the specs, so take it before the build: they may be edited while that runs.
pub struct Inventory<'a> {
    pub(super) name: &'a str,
    pub(super) plan: &'a Plan,
    pub(super) target: &'a PlannedTarget,
    /// That of its own spec's base. Scanners take one operating system for a document.
    pub(super) distribution: Distribution,
    pub(super) builds: Vec<Build<'a>>,
    pub(super) parts: BTreeMap<&'a NodeId, Part<'a>>,
    /// The parts that the result holds or needs to run. The others only built it.
    pub(super) at_run_time: BTreeSet<&'a NodeId>,
}

/// One build of a spec.
pub(super) struct Build<'a> {
    pub step: &'a NodeId,
    pub planned: &'a SpecBuild,
    pub spec_path: String,
    pub spec_hash: Digest,
    /// Each patch's name, and the node that supplies it.
    pub patches: Vec<(&'a str, &'a NodeId)>,
}

impl<'a> Inventory<'a> {
    /// The inventory of one of a plan's targets.
    pub fn of(
        project: &Project,
        plan: &'a Plan,
        lock: &'a Lock,
        name: &'a str,
    ) -> Result<Self, Error> {
        let (graph, target) = (&plan.graph, &plan.targets[name]);
        let builds = plan.builds_of(target).into_iter();
        let builds = builds.map(|(step, planned)| Build::of(project, graph, step, planned));
        let builds = builds.collect::<Result<Vec<_>, _>>()?;

        let run_time = target.run_time.layers();
        let lookup = PartLookup::of(project, plan, lock, &builds);
        let mut parts = BTreeMap::new();
        let below = graph.closure([&target.view]).into_iter();
        for id in below.filter(|id| **id != target.view) {
            let part = lookup.part(&graph[id], &parts);
            parts.extend(part.map(|part| (id, part)));
        }
        for (_, patch) in builds.iter().flat_map(|it| &it.patches) {
            parts.entry(patch).and_modify(|it| it.role = Role::Patch);
        }
        let known: BTreeSet<_> = parts.keys().copied().collect();
        for (id, part) in &mut parts {
            let nearest = nearest(&known, graph.needs(id), |it| graph.needs(it));
            part.made_from = nearest.into_iter().collect();
        }
        let tops = run_time.iter().chain([&target.view]).collect();
        let at_run_time = nearest(&known, tops, |it| graph[it].recipe.inputs());
        Ok(Self {
            name,
            plan,
            target,
            distribution: Distribution::of(lock, plan.builds[&target.build].unit.source.base()),
            builds,
            parts,
            at_run_time,
        })
    }

    /// The store paths that the result joins: built packages, and the vendor's.
    pub(super) fn joined(&self) -> impl Iterator<Item = &'a NodeId> {
        let graph = &self.plan.graph;
        let inputs = graph[&self.target.view].recipe.inputs().into_iter();
        inputs.filter(|id| !matches!(graph[*id].recipe, Recipe::Text { .. }))
    }

    /// Those of them that were built from specs.
    pub(super) fn packages_of_result(&self) -> impl Iterator<Item = &'a NodeId> {
        self.joined().filter(|id| self.parts.contains_key(id))
    }

    /// The target as a whole.
    pub(super) fn whole(&self) -> Part<'a> {
        let packages = self.target.payloads.values().map(|id| &self.parts[id]);
        let arches = packages.flat_map(|it| &it.arches).copied().collect();
        Part::built(self.name, &self.plan.builds[&self.target.build], arches)
    }

    /// A name for the SBOM that changes when its content does.
    pub(super) fn uuid(content: &serde_json::Value) -> String {
        let hex = Digest::of_json(content).to_string();
        // Version 8 is for identifiers of one's own making.
        let [one, two, three, four, five] =
            [0..8, 8..12, 13..16, 17..20, 20..32].map(|it| &hex[it]);
        format!("urn:uuid:{one}-{two}-8{three}-8{four}-{five}")
    }
}

/// The first of `known` on each way down from `tops`.
fn nearest<'a, 'b>(
    known: &BTreeSet<&'a NodeId>,
    mut tops: Vec<&'b NodeId>,
    below: impl Fn(&'b NodeId) -> Vec<&'b NodeId>,
) -> BTreeSet<&'a NodeId> {
    let (mut seen, mut found) = (BTreeSet::new(), BTreeSet::new());
    while let Some(id) = tops.pop() {
        if let Some(id) = known.get(id) {
            found.insert(*id);
        } else if seen.insert(id) {
            tops.extend(below(id));
        }
    }
    found
}

impl<'a> Build<'a> {
    fn of(
        project: &Project,
        graph: &'a Graph,
        step: &'a NodeId,
        planned: &'a SpecBuild,
    ) -> Result<Self, Error> {
        let source = &planned.unit.source;
        let names = source.spec.patches.values().map(Source::file_name);
        let patches = names.filter_map(|name| match &graph[step].recipe {
            Recipe::Run(run) => Some((name, run.inputs.get(&format!("sources/{name}"))?)),
            _ => None,
        });
        Ok(Self {
            step,
            planned,
            spec_path: shown(project, &source.target.spec),
            spec_hash: Digest::of_reader(fs_err::File::open(&source.path)?)?,
            patches: patches.collect(),
        })
    }
}

/// A loose spec's paths start at the top of the disk, which is no business of a reader's.
fn shown(project: &Project, path: &str) -> String {
    let name = Path::new(path).file_name().filter(|_| !project.is_saved);
    name.map_or_else(|| path.to_owned(), |name| name.display().to_string())
}

/// Finds what the lock and the manifest say of a node.
struct PartLookup<'a, 'p> {
    project: &'p Project,
    taking_expired: BTreeSet<String>,
    plan: &'a Plan,
    lock: &'a Lock,
    distributions: BTreeMap<&'a str, Distribution>,
    packages: BTreeMap<Digest, (&'a str, Package)>,
    remotes: BTreeMap<Digest, &'a Remote>,
}

impl<'a, 'p> PartLookup<'a, 'p> {
    fn of(project: &'p Project, plan: &'a Plan, lock: &'a Lock, builds: &[Build<'a>]) -> Self {
        let units = builds.iter().map(|it| &it.planned.unit);
        let remotes = units.flat_map(|it| it.supplies.remotes());
        let remotes = remotes.filter_map(|(_, remote)| match lock.sources.of(remote) {
            Ok(Pin::File(file)) => Some((file.sha256, remote)),
            _ => None,
        });
        // Two sets may pin one file, and then it is named after a base of this target.
        let is_base = |set: &str| builds.iter().any(|it| it.planned.unit.source.base() == set);
        let mut packages: Vec<_> = lock.packages().collect();
        packages.sort_by_key(|(set, _)| is_base(set));
        let sets: BTreeSet<_> = packages.iter().map(|(set, _)| *set).collect();
        let distributions = sets.into_iter().map(|it| (it, Distribution::of(lock, it)));
        let packages = packages.into_iter().map(|it| (it.1.download.sha256, it));
        Self {
            project,
            lock,
            distributions: distributions.collect(),
            taking_expired: taking_expired_indexes(&project.manifest.repositories),
            plan,
            packages: packages.collect(),
            remotes: remotes.collect(),
        }
    }

    fn signed(&self, repository: &str) -> Authentication {
        if self.taking_expired.contains(repository)
            || self.lock.expired_bases().any(|it| it == repository)
        {
            Authentication::SignedIndexMaybeExpired
        } else {
            Authentication::SignedIndex
        }
    }

    /// Steps, roots and specnix's own scripts are not parts.
    fn part(
        &self,
        Node { name, recipe }: &Node,
        earlier: &BTreeMap<&NodeId, Part<'a>>,
    ) -> Option<Part<'a>> {
        Some(match recipe {
            Recipe::Download(download) => {
                if let Some((set, package)) = self.packages.get(&download.sha256) {
                    let base = &self.distributions[set];
                    return Some(Part::prebuilt(base, package, self.signed(set)));
                }
                let remote = self.remotes.get(&download.sha256).copied();
                Part::download(name, download, remote, self.lock, |it| self.signed(it))
            }
            Recipe::Git(tree) => Part::git(name, tree),
            Recipe::Local(local) => Part::local(name, local, shown(self.project, &local.path)),
            Recipe::Run(run) if let Some(package) = run.env.get("package") => {
                let build = self.plan.builds.get(run.inputs.get("build")?)?;
                Part::built(package, build, build.arches.iter().copied().collect())
            }
            // Only the step that merges one package's architectures takes built packages as they are.
            Recipe::Run(run) => {
                let inputs = run.inputs.values().filter_map(|id| earlier.get(id));
                let merged: Vec<_> = inputs.filter(|it| it.role == Role::Built).collect();
                let arches = merged.iter().flat_map(|it| &it.arches).copied().collect();
                let first = merged.first()?;
                Part::built(&first.name, first.build?, arches)
            }
            Recipe::Text { .. } | Recipe::Unpack { .. } | Recipe::Root { .. } => return None,
        })
    }
}
