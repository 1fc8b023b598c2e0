//! What `cache push` and `build --push` share: their options, and their report.

use std::path::PathBuf;

use miette::Result;
use specnix_cache::Pusher;
use specnix_manifest::CacheSetting;
use specnix_project::{ProjectEngine, PushError, PushOrder, Pushed};

use super::Printer;
use super::cache_options::CacheChoice;
use super::printer::{counted, size};
use super::request::Request;

/// How to push.
#[derive(clap::Args)]
#[group(id = "pushing", multiple = true)]
pub(crate) struct PushArgs {
    /// The secret key to sign with [default: `$SPECNIX_CACHE_KEY`]
    #[arg(long, value_name = "FILE", help_heading = "Push options")]
    key: Option<PathBuf>,
    /// Withhold nothing: only vendors' licensees read the cache
    #[arg(long, help_heading = "Push options")]
    private: bool,
    /// Leave out sources and downloaded packages
    #[arg(long, help_heading = "Push options")]
    results_only: bool,
}

impl PushArgs {
    /// Opens the first cache for writing. Whoever signs believes their own earlier pushes too.
    ///
    /// The inner error is the cache's.
    pub(crate) fn open(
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
        let pusher = Pusher::open(storage, key, &engine.store);
        // Better to learn this before any time is spent on a result that is over it.
        if let Some(limit) = pusher.as_ref().ok().and_then(Pusher::largest_upload) {
            printer.status(format_args!(
                "{cache} takes no path over {} compressed; each arch's variant is a path of its own",
                size(limit)
            ));
        }
        let refused = |source| PushError { cache, source };
        Ok((setting, pusher.map_err(refused)))
    }

    pub(crate) fn order<'a>(
        &self,
        request: &'a Request,
        setting: &'a CacheSetting,
    ) -> PushOrder<'a> {
        PushOrder {
            plan: &request.plan,
            lock: &request.lock,
            targets: &request.names,
            setting,
            results_only: self.results_only,
        }
    }
}

pub(crate) fn show_pushed(printer: &Printer, pushed: &Pushed) {
    printer.status(format_args!(
        "{} {} and {} ({}) to {}, which had {} already",
        if pushed.complete {
            "pushed"
        } else {
            "the push is incomplete: it got only"
        },
        counted(pushed.uploaded, "path"),
        counted(pushed.compile_steps, "compile step"),
        size(pushed.bytes),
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
