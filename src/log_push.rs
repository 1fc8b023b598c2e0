//! What `specnix cached --push` does: sends a build's compiles as they come into its log.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::Duration;

use miette::Result;
use specnix_cache::{Pusher, SecretKey, Storage};
use specnix_compile::launcher::LogLine;
use specnix_compile::{ActionPush, Content};
use specnix_store::Store;

use super::Printer;
use super::printer::{counted, size};

const INTERVAL: Duration = Duration::from_secs(5);

pub(crate) struct LogPush<'a> {
    pub(crate) log: &'a Path,
    pub(crate) store: &'a Store,
    /// Whether the cache may get text that holds the source.
    pub(crate) is_private: bool,
}

impl LogPush<'_> {
    /// Runs a build, and pushes beside it. A push that fails is only a warning.
    pub(crate) fn during<T>(
        &self,
        storage: Storage,
        key: SecretKey,
        printer: &Printer,
        build: impl FnOnce() -> T,
    ) -> T {
        let name = storage.to_string();
        // This comes first, so that no compile finds a new cache still missing.
        let pusher = Pusher::open(storage, key, self.store);
        let (running, ended) = mpsc::channel();
        std::thread::scope(|scope| {
            scope.spawn(move || {
                match pusher
                    .map_err(Into::into)
                    .and_then(|it| self.follow(&it, &ended))
                {
                    Ok(what) => printer.status(format_args!("pushed {what} to {name}")),
                    Err(why) => {
                        printer.warning(format_args!("the push to {name} is incomplete: {why}"));
                    }
                }
            });
            let result = build();
            drop(running);
            result
        })
    }

    /// Pushes until the build has ended, and says how much.
    fn follow(&self, pusher: &Pusher, ended: &Receiver<()>) -> Result<String> {
        let mut results = ActionPush::of_host(self.store)?;
        let withhold = |file: Content<'_>| file.is_source && !self.is_private;
        let (mut lines_done, mut steps) = (0, 0);
        loop {
            let is_last = ended.recv_timeout(INTERVAL) != Err(RecvTimeoutError::Timeout);
            let lines = specnix_base::json_lines::read::<LogLine>(self.log);
            let new = lines.iter().skip(lines_done);
            let new: BTreeSet<_> = new.filter_map(|it| it.to_push.as_ref()).collect();
            for compiles in new {
                steps += results.push(pusher, compiles, &withhold)?;
            }
            lines_done = lines.len();
            if is_last {
                let bytes = size(pusher.bytes_sent());
                return Ok(format!("{} ({bytes})", counted(steps, "compile step")));
            }
        }
    }
}
