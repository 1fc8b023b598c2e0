//! A root step's sandbox on folders that outlive it, for people to look into.

use std::path::{Path, PathBuf};

use super::script::Script;
use super::session::Session;
use super::survey::Survey;
use super::{Error, Executor};
use crate::plan::{Graph, NodeId, Recipe};
use crate::sandbox::Request;
use crate::store;

impl Executor<'_> {
    /// Whether a failed build of a spec leaves its folders in its [`kept_folder`](Self::kept_folder).
    #[must_use]
    pub fn keeping_failed(mut self, keeps: bool) -> Self {
        self.keeps_failed = keeps;
        self
    }

    /// Where the folders of the step of this name are kept, if they are.
    pub fn kept_folder(&self, step: &str) -> Result<PathBuf, Error> {
        Ok(self.store.kept_folder(step)?)
    }

    /// Builds what a root step needs, and describes its sandbox without running it.
    ///
    /// Its `/build`, `/tmp` and `/out` lie in `folder`, and stay as they are if they exist.
    pub fn stage(&self, graph: &Graph, id: &NodeId, folder: &Path) -> Result<Request, Error> {
        let Recipe::Run(run) = &graph[id].recipe else {
            panic!("{id} is not a script");
        };
        let needs: Vec<_> = graph.needs(id).into_iter().cloned().collect();
        self.build(graph, &needs)?;
        let survey = Survey::of(self, graph, &needs)?;
        store::remove_tree(folder.join("step"))?;
        fs_err::create_dir_all(folder)?;
        let key = survey.known.key(graph, id).expect("its needs were built");
        let session = Session::new(self, graph, survey);
        session.checked_inputs(id)?;
        let script = Script {
            key,
            session: &session,
            id,
            run,
            scratch: folder,
        };
        script.root_request(run.root.as_ref().expect("it is a root step"))
    }
}

impl Script<'_> {
    /// Keeps the folders of a spec's failed build if that was asked for, and says how to go on.
    pub(super) fn keep_if_failed(&self, error: Error) -> Error {
        let is_spec = self.run.runs_spec();
        match error {
            // A step that was stopped for another's failure has nothing to show.
            Error::Failed(mut failure)
                if is_spec && failure.exit != crate::sandbox::Exit::Stopped =>
            {
                failure.next = Some(if self.session.executor.keeps_failed {
                    self.keep(&failure.step)
                        .unwrap_or_else(|error| format!("its folders could not be kept: {error}"))
                } else {
                    "to look around, build with `--keep-failed`, then run `specnix shell --build` \
                     with the same target"
                        .to_owned()
                });
                Error::Failed(failure)
            }
            other => other,
        }
    }

    fn keep(&self, step: &str) -> Result<String, Error> {
        let store = self.session.executor.store;
        let aside = store.keep_folders(step, self.scratch)?;
        let aside =
            aside.map(|it| format!(". The edited ones from before are now in {}", it.display()));
        Ok(format!(
            "its folders are kept in {}; `specnix shell --build` with the same target enters them{}",
            store.kept_folder(step)?.display(),
            aside.unwrap_or_default()
        ))
    }
}
