//! Sends a whole package step to a builder.

use std::io;
use std::path::Path;

use specnix_remote::{InputArchive, LOG};
use specnix_sandbox::{Finished, Request};

use super::script::Script;
use super::{Error, Event};

/// The one folder of a package step that is sent back.
const OUT: &str = "out";

impl Script<'_> {
    /// Runs the request on a builder, and leaves its output and its log where a run here would.
    ///
    /// Gives `None` if the step is not for the builders, or if all of them have failed.
    pub(super) fn run_on_builder(&self, request: &Request) -> Result<Option<Finished>, Error> {
        let build = self.build;
        let placement = build.executor.placement();
        let Some(builders) = placement.builders_for(build.graph, self.id) else {
            return Ok(None);
        };
        let (mut request, mut own) = (request.clone(), Vec::new());
        for mount in &mut request.mounts {
            if let Ok(name) = mount.source.strip_prefix(self.scratch) {
                own.push(name.to_owned());
                mount.source = name.to_owned();
            }
        }
        let discarded = own.iter().filter(|name| *name != Path::new(OUT));
        let order = (request, discarded.cloned().collect());
        let pack = |archive: &mut InputArchive| {
            let mut names = own.iter();
            names.try_for_each(|name| archive.add_tree(name, &self.scratch.join(name)))
        };
        let line = |text: &str| build.emit(Event::Line(self.id, text));
        let stopped = || build.sandboxes.are_stopping();

        while let Some(remote) = builders.wait_for_slot(&stopped) {
            let Some(output) = remote.run(order.clone(), &pack, &line, &stopped)? else {
                continue;
            };
            build.note_builder(self.key, remote.address());
            let name = &build.graph[self.id].name;
            let mut log = build.executor.store.create_log(&self.key, name)?;
            io::copy(&mut fs_err::File::open(output.part(LOG)?)?, &mut log)?;
            let made = output.left_at(Path::new(OUT))?;
            let made = made.ok_or_else(|| Error::NoOutput { step: name.clone() })?;
            fs_err::remove_dir(self.scratch.join(OUT))?;
            specnix_store::copy_tree(&made, &self.scratch.join(OUT))?;
            return Ok(Some(output.finished()?));
        }
        Ok(None)
    }
}
