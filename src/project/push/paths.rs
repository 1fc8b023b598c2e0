//! Pushes nodes: each one's path, the paths that Nix will ask for in its place, and its record.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::{AtomicBool, Ordering};

use super::licences::{self, VendorFiles};
use super::{LinkedIn, Uploads};
use crate::build::Output;
use crate::cache::{Claim, Content, Error, Ledger, NarInfo, Topic, in_parallel};
use crate::plan::{NodeId, Recipe};
use crate::project::nix_paths::relink;
use crate::store::{StorePath, nar_hash};

type Outputs = BTreeMap<NodeId, Output>;

/// What became of one node.
#[derive(Default)]
struct Sent {
    /// `Some(false)` if the cache had its path already.
    uploaded: Option<bool>,
    withheld: Option<String>,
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
        let (vendor, unchecked) = match ids.first() {
            Some(id) if is_script(id) => self.vendor_files(&outputs)?,
            _ => Default::default(),
        };
        self.report.unchecked = unchecked;

        let is_over = AtomicBool::new(false);
        let results = in_parallel(&ids, |id| {
            if is_over.load(Ordering::Relaxed) {
                return Ok(Sent::default());
            }
            let sent = self.send(id, &outputs, &vendor);
            is_over.fetch_or(
                sent.as_ref().is_err_and(Error::is_outage),
                Ordering::Relaxed,
            );
            sent
        });
        for (id, sent) in ids.into_iter().zip(results) {
            let counted = sent.map(|sent| self.count(&id, sent));
            self.note(counted);
            self.done.insert(id);
        }
        Ok(())
    }

    /// The files of the withheld packages, and the names of those that this store lacks.
    fn vendor_files(&self, outputs: &Outputs) -> Result<(VendorFiles, BTreeSet<String>), Error> {
        let (mut files, mut lacking) = (VendorFiles::default(), BTreeSet::new());
        for id in self.restricted.iter().flat_map(BTreeMap::keys) {
            let node = &self.graph[id];
            if let Recipe::Unpack { .. } = node.recipe {
                match outputs.get(id).filter(|it| self.store.contains(&it.path)) {
                    Some(it) => files.add_package(&node.name, &self.store.real_path(&it.path))?,
                    None => drop(lacking.insert(node.name.clone())),
                }
            }
        }
        Ok((files, lacking))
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
        let found = self.pusher.find(&output.path)?;
        let is_new = found.is_none();
        let info = match found {
            Some(info) => info,
            None => self.pusher.upload(Content {
                real: &self.store.real_path(&output.path),
                path: &output.path,
                hash: Some(output.hash),
                references: &[],
            })?,
        };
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
    ) -> Result<NarInfo, Error> {
        let inputs = self.graph[id].recipe.inputs().into_iter();
        let renames = inputs.map(|input| (outputs[input].path.clone(), nix[input].clone()));
        let scratch = self.store.scratch()?;
        let copy = scratch.path().join("view");
        let view = self.store.real_path(&outputs[id].path);
        let references = relink(&view, &renames.collect(), &copy)?;
        match self.pusher.find(&nix[id])? {
            Some(info) if info.nar_hash == nar_hash(&copy)? => self.pusher.describe(info),
            Some(other) => Ok(other),
            None => self.pusher.upload(Content {
                real: &copy,
                path: &nix[id],
                hash: None,
                references: &references,
            }),
        }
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
        (report.conflicts).extend(sent.conflict.map(|results| (name.clone(), results)));
        let linked = sent.linked_in.into_iter().map(|(file, library)| LinkedIn {
            payload: name.clone(),
            file,
            library: library.to_owned(),
        });
        report.linked_in.extend(linked);
    }
}
