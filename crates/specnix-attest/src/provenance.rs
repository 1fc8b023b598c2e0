//! An inventory as SLSA provenance, version 1.
//!
//! The signer is the user who ran the build, and no hosted service, so this is SLSA build level 1.
//! A file that a spec includes is listed only if it is also a source.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};
use specnix_base::PLATFORM;
use specnix_build::Output;
use specnix_cache::{Ledger, RemoteWork};
use specnix_plan::NodeId;
use specnix_store::Store;

use super::inventory::Build;
use super::part::Authentication;
use super::statement::{BUILD_TYPE, Hash, Links, Statement, Subject, VERSION};
use super::{Error, FoundArches, Inventory};

type Outputs = BTreeMap<NodeId, Output>;

impl Inventory<'_> {
    /// The statement about the result and its packages, as yet without their files.
    pub(super) fn provenance(
        &self,
        outputs: &Outputs,
        found: &FoundArches,
        store: &Store,
    ) -> Result<Statement, Error> {
        let tree = |id: &NodeId| Subject {
            name: outputs[id].path.to_string(),
            digest: Hash::NarSha256(outputs[id].hash),
            annotations: None,
        };
        let reference = |id: &NodeId| (outputs[id].path.basename(), outputs[id].hash);
        let references = self.joined().map(reference).collect();
        let mut subjects = vec![Subject {
            annotations: Some(Links { references }),
            ..tree(&self.target.view)
        }];
        subjects.extend(self.packages_of_result().map(tree));

        let builds = self.builds.iter().map(|it| parameters(it, outputs, found));
        let builds: Vec<_> = builds.collect();
        let steps = self.builds.iter().map(|it| step(it, outputs, store));
        let steps = steps.collect::<Result<Vec<_>, _>>()?;
        let predicate = json!({
            "buildDefinition": {
                "buildType": format!("{BUILD_TYPE}{VERSION}"),
                "externalParameters": {"target": self.name, "builds": builds},
                "internalParameters": {"platform": PLATFORM},
                "resolvedDependencies": self.dependencies(),
            },
            "runDetails": {
                "builder": {
                    "id": "urn:specnix:builder:sandbox",
                    "version": {"specnix": env!("CARGO_PKG_VERSION")},
                },
                "byproducts": steps,
            },
        });
        Ok(Statement::new(subjects, predicate))
    }

    fn dependencies(&self) -> Vec<Value> {
        let specs = self.builds.iter().map(|it| (&it.spec_path, it.spec_hash));
        let specs: BTreeMap<_, _> = specs.collect();
        let specs = specs.into_iter().map(|(path, hash)| {
            json!({
                "name": path,
                "digest": Hash::Sha256(hash),
                "annotations": {"role": "spec", "authentication": Authentication::ProjectFile},
            })
        });
        let pinned = self.parts.values().filter_map(|part| {
            let pin = part.pin.as_ref()?;
            Some(json!({
                "name": part.name,
                "uri": part.purl,
                "digest": pin.hash,
                "annotations": {
                    "role": part.role,
                    "location": pin.location,
                    "authentication": pin.authentication,
                },
            }))
        });
        specs.chain(pinned).collect()
    }
}

/// All that the manifest and the command line changed in one spec. What they left is left out.
fn parameters(build: &Build<'_>, outputs: &Outputs, found: &FoundArches) -> Value {
    let source = &build.planned.unit.source;
    let target = &source.target;
    let patches = build.patches.iter();
    let patches: Vec<_> = patches
        .map(|(name, id)| json!({"name": name, "sha256": outputs[*id].hash}))
        .collect();
    let mut value = json!({
        "label": build.planned.label,
        "package": build.planned.package,
        "spec": build.spec_path,
        "base": source.base(),
        "profile": target.profile,
        "arches": found.get(build.step),
        "requestedArches": build.planned.arches,
        "reduced": build.planned.reduced,
        "caveat": target.caveat,
        "replacements": build.planned.replacements,
        "patches": patches,
        "with": target.with,
        "without": target.without,
        "define": target.define,
        "undefine": target.undefine,
        "override": target.overrides,
        "nocheck": target.nocheck,
        "cmakeArgs": target.cmake_args,
        "addRequires": target.add_requires,
        "dropRequires": target.drop_requires,
    });
    let unset = [Value::Null, json!(false), json!([]), json!({})];
    let table = value.as_object_mut().expect("it was just written as one");
    table.retain(|_, setting| !unset.contains(setting));
    value
}

/// What a spec's build gave, and whose word the signer has taken for that: for the whole of a
/// fetched build, or for the cached compiles of one that ran.
fn step(build: &Build<'_>, outputs: &Outputs, store: &Store) -> Result<Value, Error> {
    let Output { key, hash, path } = &outputs[build.step];
    let ledger = Ledger(store);
    let (origin, vouchers): (_, BTreeSet<_>) = if store.recorded(key)? == Some(*hash) {
        let vouchers = ledger.vouchers(key)?.into_iter().flatten();
        ("built", vouchers.collect())
    } else {
        let records = ledger.records(key)?.into_iter();
        let agreeing = records.filter(|it| it.output_of(key) == Some(*hash));
        ("fetched", agreeing.map(|it| it.signer).collect())
    };
    let mut step = json!({
        "name": path.to_string(),
        "digest": Hash::NarSha256(*hash),
        "annotations": {
            "label": build.planned.label,
            "stepKey": key,
            "origin": origin,
            "vouchedBy": vouchers,
        },
    });
    let work = ledger.remote_work(key)?;
    if origin == "built" && work != RemoteWork::default() {
        step["annotations"]["ranOn"] = json!(work);
    }
    Ok(step)
}
