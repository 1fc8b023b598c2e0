//! What `cache push` and `build --push` share: their options, and their report.

use std::path::PathBuf;

use humansize::{DECIMAL, format_size};
use miette::Result;

use super::Printer;
use super::cache_options::CacheChoice;
use super::progress::counted;
use specnix_cache::Pusher;
use specnix_manifest::CacheSetting;
use specnix_plan::Plan;
use specnix_project::{ProjectEngine, PushError, PushOrder, Pushed};
use specnix_resolve::Lock;

/// How to push.
#[derive(clap::Args)]
#[group(id = "pushing", multiple = true)]
pub(super) struct PushArgs {
    /// Sign with the secret key in this file [default: the key in SPECNIX_CACHE_KEY]
    #[expect(clippy::doc_markdown, reason = "this is help for a terminal")]
    #[arg(long, value_name = "FILE", help_heading = "Caches")]
    key: Option<PathBuf>,
    /// Only the vendors' licensees can read the cache, so withhold nothing
    #[arg(long, help_heading = "Caches")]
    private: bool,
    /// Leave out sources and the packages of roots
    #[arg(long, help_heading = "Caches")]
    results_only: bool,
}

impl PushArgs {
    /// Opens the first cache for writing. Whoever signs believes their own earlier pushes too.
    ///
    /// The inner error is the cache's.
    pub(super) fn open(
        &self,
        printer: &Printer,
        mut caches: CacheChoice,
        engine: &mut ProjectEngine,
    ) -> Result<(CacheSetting, Result<Pusher, PushError>)> {
        let (mut setting, storage) = caches.first()?;
        setting.private |= self.private;
        let key = caches.signing_key(self.key.as_deref())?;
        caches.trust(key.public());
        engine.set_caches(caches.open_all(printer)?);
        let cache = storage.to_string();
        let pusher = match Pusher::open(storage, key, &engine.store) {
            Ok(pusher) => pusher,
            Err(source) => return Ok((setting, Err(PushError { cache, source }))),
        };
        // Better to learn this before any time is spent on a result that is over it.
        if let Some(limit) = pusher.largest_upload() {
            printer.status(format_args!(
                "{cache} takes no path over {} compressed; each arch's variant is a path of its own",
                format_size(limit, DECIMAL)
            ));
        }
        Ok((setting, Ok(pusher)))
    }

    pub(super) fn order<'a>(
        &self,
        plan: &'a Plan,
        lock: &'a Lock,
        targets: &'a [String],
        setting: &'a CacheSetting,
    ) -> PushOrder<'a> {
        PushOrder {
            plan,
            lock,
            targets,
            setting,
            results_only: self.results_only,
        }
    }
}

pub(super) fn show_pushed(printer: &Printer, pushed: &Pushed) {
    printer.status(format_args!(
        "{} {} and {} ({}) to {}, which had {} already",
        if pushed.complete {
            "pushed"
        } else {
            "the push is incomplete: it got only"
        },
        counted(pushed.uploaded, "path"),
        counted(pushed.compile_steps, "compile step"),
        format_size(pushed.bytes, DECIMAL),
        pushed.cache,
        counted(pushed.present, "path"),
    ));
    if !pushed.withheld.is_empty() {
        printer.status(format_args!(
            "withheld {}, which others get from the vendor or make again; `--private` pushes all:",
            counted(pushed.withheld.len(), "path")
        ));
    }
    for (name, reason) in &pushed.withheld {
        printer.status(format_args!("  {name}: {reason}"));
    }
    for linked in &pushed.linked_in {
        printer.warning(format_args!(
            "{}: {} is statically linked into {}, and was pushed with it",
            linked.payload, linked.library, linked.file
        ));
    }
    for (name, results) in &pushed.conflicts {
        printer.warning(format_args!(
            "{name} now has different results in the cache, and all are kept: {results}. \
             `specnix audit` shows why they differ"
        ));
    }
}
