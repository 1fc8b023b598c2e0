//! Sends a whole package step to a builder.

use std::io;
use std::num::NonZeroUsize;
use std::path::Path;
use std::sync::Arc;

use super::errand::LOG;
use super::{Builders, Order, Parcel, Sending};
use crate::build::script::Script;
use crate::build::{Error, Event, Executor};
use crate::plan::{Graph, NodeId, Recipe};
use crate::sandbox::{Finished, Request};
use crate::store;

/// How the layers that make up a GPU toolkit are named.
const TOOLKITS: [&str; 2] = ["cuda-", "rocm-"];
/// The one folder of a package step that is sent back.
const OUT: &str = "out";

impl Executor<'_> {
    /// Has it send steps to these builders.
    #[must_use]
    pub fn with_builders(mut self, builders: Option<Arc<Builders>>) -> Self {
        self.builders = builders;
        self
    }

    /// This machine's job slots and the builders'.
    pub(in crate::build) fn all_slots(&self) -> NonZeroUsize {
        let remote = self.builders.as_deref().map_or(0, Builders::slots);
        self.settings.jobs.saturating_add(remote)
    }

    /// The builders, if a node is sent to them whole. Only the build of a spec is worth the way.
    pub(in crate::build) fn builders_for(&self, graph: &Graph, id: &NodeId) -> Option<&Builders> {
        let (Recipe::Run(run), Some(builders)) = (&graph[id].recipe, &self.builders) else {
            return None;
        };
        let mut layers = run.root.iter().flat_map(|root| graph.needs(root));
        let is_toolkit = |id: &NodeId| TOOLKITS.iter().any(|it| graph[id].name.starts_with(it));
        let is_sent = match builders.sending {
            // On a builder there is no compile cache, and one machine would do all of the arches.
            Sending::Auto => !layers.any(is_toolkit),
            Sending::Compiles => false,
            Sending::Packages => true,
        };
        (run.runs_spec() && is_sent && !self.keeps_failed).then_some(builders)
    }
}

impl Script<'_> {
    /// Runs the request on a builder, and leaves its output and its log where a run here would.
    ///
    /// Gives `None` if the step is not for the builders, or if all of them have failed.
    pub(in crate::build) fn run_on_builder(
        &self,
        request: &Request,
    ) -> Result<Option<Finished>, Error> {
        let session = self.session;
        let Some(builders) = session.executor.builders_for(session.graph, self.id) else {
            return Ok(None);
        };
        let mut order = Order {
            request: request.clone(),
            watched: false,
            discarded: Vec::new(),
        };
        let mut own = Vec::new();
        for mount in &mut order.request.mounts {
            if let Ok(name) = mount.source.strip_prefix(self.scratch) {
                own.push(name.to_owned());
                mount.source = name.to_owned();
            }
        }
        let discarded = own.iter().filter(|name| *name != Path::new(OUT));
        order.discarded.extend(discarded.cloned());
        let mut pack = |parcel: &mut Parcel| {
            let mut names = own.iter();
            names.try_for_each(|name| parcel.add_tree(name, &self.scratch.join(name)))
        };
        let line = |text: &str| session.emit(Event::Line(self.id, text));
        let stopped = || session.sandboxes.are_stopping();

        while let Some(seat) = builders.wait_for_seat(&stopped) {
            let Some(delivery) = seat.run(order.clone(), &mut pack, &line, &stopped)? else {
                continue;
            };
            seat.count(|share| share.packages += 1);
            let name = &session.graph[self.id].name;
            let mut log = session.executor.store.create_log(&self.key, name)?;
            io::copy(&mut fs_err::File::open(delivery.part(LOG)?)?, &mut log)?;
            let made = delivery.left_at(Path::new(OUT))?;
            let made = made.ok_or_else(|| Error::NoOutput { step: name.clone() })?;
            fs_err::remove_dir(self.scratch.join(OUT))?;
            store::copy_tree(&made, &self.scratch.join(OUT))?;
            return Ok(Some(delivery.report.finished));
        }
        Ok(None)
    }
}
