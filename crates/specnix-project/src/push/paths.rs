//! Pushes nodes: each one's path, the paths that Nix will ask for in its place, and its record.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};

use specnix_base::parallel::in_parallel;
use specnix_build::Output;
use specnix_cache::{Claim, Content, Error, Ledger, Topic};
use specnix_plan::{NodeId, Recipe};
use specnix_store::{StorePath, nar_hash};

use super::licences::{self, VendorFiles};
use super::{LinkedIn, Uploads};
use crate::relink::relink;

type Outputs = BTreeMap<NodeId, Output>;

/// What became of one node.
#[derive(Default)]
struct Sent {
    /// `Some(false)` if the cache had its path already.
    uploaded: Option<bool>,
    withheld: Option<String>,
    unchecked: BTreeSet<String>,
    linked_in: BTreeSet<(String, &'static str)>,
    conflict: Option<String>,
}

impl Uploads<'_> {
    pub(super) fn push_nodes(&mut self, ids: BTreeSet<NodeId>) -> Result<(), Error> {
        let mut ids: Vec<_> = ids.into_iter().collect();
        ids.retain(|id| !self.done.contains(id));
        if ids.is_empty() || self.is_over() {
            return Ok(());
        }
        let outputs = self.outputs()?;
        ids.retain(|id| outputs.contains_key(id));
        // What took longest to make goes first.
        let is_script = |id: &NodeId| matches!(self.graph[id].recipe, Recipe::Run(_));
        ids.sort_by_key(|id| !is_script(id));
        let vendor = match ids.first() {
            Some(id) if is_script(id) => self.vendor_files(&outputs)?,
            _ => VendorFiles::default(),
        };

        let is_over = AtomicBool::new(false);
        let results = in_parallel(&ids, |id| {
            if is_over.load(Ordering::Relaxed) {
                return Ok(Sent::default());
            }
            let sent = self.send(id, &outputs, &vendor);
            if sent.as_ref().is_err_and(Error::is_outage) {
                is_over.store(true, Ordering::Relaxed);
            }
            sent
        });
        for (id, sent) in ids.into_iter().zip(results) {
            let counted = sent.map(|sent| self.count(&id, sent));
            self.note(counted);
            self.done.insert(id);
        }
        Ok(())
    }

    /// The withheld packages, each with its place if this store has it.
    pub(super) fn vendor_packages<'s>(
        &'s self,
        outputs: &'s Outputs,
    ) -> impl Iterator<Item = (&'s NodeId, Option<PathBuf>)> {
        let withheld = self.restricted.iter().flat_map(BTreeMap::keys);
        let packages =
            withheld.filter(|id| matches!(self.graph[*id].recipe, Recipe::Unpack { .. }));
        packages.map(|id| {
            let stored = outputs.get(id).filter(|it| self.store.contains(&it.path));
            (id, stored.map(|it| self.store.real_path(&it.path)))
        })
    }

    fn vendor_files(&self, outputs: &Outputs) -> Result<VendorFiles, Error> {
        let mut files = VendorFiles::default();
        for (id, place) in self.vendor_packages(outputs) {
            if let Some(place) = place {
                files.add_package(&self.graph[id].name, &place)?;
            }
        }
        Ok(files)
    }

    /// The withheld packages that a script's output may hold copies of, and that this store lacks.
    fn unchecked(&self, id: &NodeId, outputs: &Outputs) -> BTreeSet<String> {
        let below = self.graph.closure([id]);
        let packages = self.vendor_packages(outputs);
        let lacking = packages.filter(|(id, place)| place.is_none() && below.contains(id));
        lacking.map(|(id, _)| self.graph[id].name.clone()).collect()
    }

    fn send(&self, id: &NodeId, outputs: &Outputs, vendor: &VendorFiles) -> Result<Sent, Error> {
        let (recipe, output) = (&self.graph[id].recipe, &outputs[id]);
        let mut sent = Sent::default();
        if matches!(recipe, Recipe::Local(_) | Recipe::Text { .. }) {
            return Ok(sent);
        }
        if self.wanted.contains(id) {
            sent.withheld = self.restriction(id).cloned();
            let real = self.store.real_path(&output.path);
            let is_here = self.store.contains(&output.path);
            if sent.withheld.is_none() && is_here && matches!(recipe, Recipe::Run(_)) {
                sent.withheld = vendor.find_in(&real)?;
                let unchecked = self.unchecked(id, outputs);
                if let Some(package) = unchecked.first().filter(|_| !self.views.contains(id))
                    && self.pusher.find(&output.path)?.is_none()
                {
                    let fix = "`specnix cache push` gets it to compare";
                    sent.withheld = Some(format!("it may hold files of {package}; {fix}"));
                    sent.unchecked = unchecked;
                }
            }
            if sent.withheld.is_none() && is_here {
                sent.uploaded = Some(self.send_path(id, outputs)?);
                if self.restricted.is_some() && self.payloads.contains(id) {
                    sent.linked_in = licences::linked_in(&real)?;
                }
            }
        }
        // A hash gives nothing away, and lets others go on to the steps above a withheld one.
        if recipe.pinned_hash().is_none() {
            sent.conflict = self.send_record(&self.graph[id].name, output)?;
        }
        Ok(sent)
    }

    /// Says whether the path was new to the cache.
    fn send_path(&self, id: &NodeId, outputs: &Outputs) -> Result<bool, Error> {
        let output = &outputs[id];
        let (info, is_new) = self.pusher.publish(Content {
            real: &self.store.real_path(&output.path),
            path: &output.path,
            hash: Some(output.hash),
            references: &[],
        })?;
        let mut published = BTreeSet::from([&output.path]);
        for paths in self.nix.iter().filter(|paths| published.insert(&paths[id])) {
            if self.views.contains(id) {
                self.send_view(id, outputs, paths)?;
            } else {
                self.pusher.alias(&info, &paths[id])?;
            }
        }
        Ok(is_new)
    }

    /// Nix has other names for steps that are not recorded, so its view has other links.
    fn send_view(
        &self,
        id: &NodeId,
        outputs: &Outputs,
        nix: &BTreeMap<NodeId, StorePath>,
    ) -> Result<(), Error> {
        let inputs = self.graph[id].recipe.inputs().into_iter();
        let renames = inputs.map(|input| (outputs[input].path.clone(), nix[input].clone()));
        let scratch = self.store.scratch()?;
        let copy = scratch.path().join("view");
        let view = self.store.real_path(&outputs[id].path);
        // The copy's name does not follow from its content, so no reader could tell.
        if nar_hash(&view)? != outputs[id].hash {
            return Err(Error::Damaged(view));
        }
        let references = relink(&view, &renames.collect(), &copy)?;
        let published = self.pusher.publish(Content {
            real: &copy,
            path: &nix[id],
            hash: None,
            references: &references,
        });
        published.map(drop)
    }

    /// Signs what ran here. What was fetched keeps the signatures that it came with, since
    /// repeating another's word must not pass for a second opinion.
    fn send_record(&self, name: &str, output: &Output) -> Result<Option<String>, Error> {
        let (key, ledger) = (output.key, Ledger(self.store));
        let records = if self.store.recorded(&key)? == Some(output.hash) {
            vec![self.pusher.sign(Claim::Step {
                key,
                name: name.to_owned(),
                output: output.hash,
                borrowed: !ledger.vouchers(&key)?.is_empty(),
            })]
        } else {
            ledger.records(&key)?
        };
        if records.is_empty() {
            return Ok(None);
        }
        self.pusher.add_records(Topic::Step(key), records)
    }

    fn count(&mut self, id: &NodeId, sent: Sent) {
        let (name, report) = (&self.graph[id].name, &mut self.report);
        report.uploaded += usize::from(sent.uploaded == Some(true));
        report.present += usize::from(sent.uploaded == Some(false));
        (report.withheld).extend(sent.withheld.map(|reason| (name.clone(), reason)));
        report.unchecked.extend(sent.unchecked);
        (report.conflicts).extend(sent.conflict.map(|results| (name.clone(), results)));
        let linked = sent.linked_in.into_iter().map(|(file, library)| LinkedIn {
            payload: name.clone(),
            file,
            library: library.to_owned(),
        });
        report.linked_in.extend(linked);
    }
}
