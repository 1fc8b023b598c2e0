//! The pins of a loose spec, which lie in the store. No lock says what its sources must be, so they
//! follow their URLs.

use std::collections::BTreeMap;

use miette::Result;
use specnix_base::digest::Digest;
use specnix_manifest::{Choice, Remote};
use specnix_resolve::{Lock, Update};

use super::{Planned, ProjectEngine, ProjectPlanner, files};

/// Plans again if a URL no longer serves what `previous` pins for it.
pub(super) fn follow_sources(
    engine: &ProjectEngine<'_>,
    mut planned: Planned,
    previous: &Lock,
    choices: &[Choice],
) -> Result<Planned> {
    let builds = planned.plan.builds.values();
    let remotes = builds.flat_map(|build| build.unit.supplies.remotes());
    let remotes: BTreeMap<_, _> = remotes
        .map(|(_, it)| (it.to_string(), it.clone()))
        .collect();
    // A file there says that a URL served a pin's bytes at a revision.
    let seen = engine.store.cache_dir("revisions-1")?;
    let mark = |lock: &Lock, remote: &Remote, revision: &str| -> Result<_> {
        let name = Digest::of_json(&(remote.to_string(), revision, lock.sources.of(remote)?));
        Ok(seen.join(name.to_string()))
    };

    let (mut current, mut revisions, mut warnings) = (planned.lock.clone(), Vec::new(), Vec::new());
    for (name, remote) in &remotes {
        let revision = match engine.fetcher.revision(remote) {
            Ok(revision) => revision,
            Err(error) => {
                warnings.push(format!(
                    "using the last download of {name}, which may be old: {error}"
                ));
                continue;
            }
        };
        let is_seen = match revision.as_deref() {
            Some("") => continue,
            Some(revision) => mark(&current, remote, revision)?.exists(),
            None => false,
        };
        if !is_seen {
            if previous.sources.of(remote).is_ok() {
                current.sources.remove(remote);
            }
            revisions.extend(revision.map(|it| (remote, it)));
        }
    }
    if current != planned.lock {
        let again = ProjectPlanner::new(engine).plan_from(&current, &Update::None, choices)?;
        let changes = Lock::changes(&planned.lock, &again.lock).into_iter();
        warnings.extend(changes.map(|it| format!("a download has changed: {it}")));
        planned = again;
    }
    for (remote, revision) in revisions {
        files::write(&mark(&planned.lock, remote, &revision)?, "")?;
    }
    planned.warnings = warnings;
    Ok(planned)
}
