//! Counts what the server has done since it started, and writes that for Prometheus.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::sync::{Mutex, MutexGuard};

use crate::Object;

/// The kinds of file that clients look for without knowing that they are there.
pub(super) const SOUGHT: [&str; 2] = ["narinfo", "records"];

#[derive(Debug, Default)]
pub(super) struct Metrics(Mutex<Counts>);

#[derive(Debug, Default, Clone)]
pub(super) struct Counts {
    /// By method, kind of file and status. No label is a client's own text.
    requests: BTreeMap<(&'static str, &'static str, u16), u64>,
    pub(super) sent: u64,
    pub(super) received: u64,
    pub(super) evicted_files: u64,
    evicted_bytes: u64,
}

/// What the cache holds now.
#[derive(Debug, Clone, Copy)]
pub(super) struct Totals {
    pub(super) files: usize,
    pub(super) bytes: u64,
    pub(super) capacity: Option<u64>,
}

pub(super) fn kind_of(object: Option<&Object>) -> &'static str {
    match object {
        Some(Object::NarInfo(_)) => "narinfo",
        Some(Object::Nar(_)) => "archive",
        Some(Object::Blob(_)) => "blob",
        Some(Object::Records(_)) => "records",
        _ => "other",
    }
}

impl Metrics {
    pub(super) fn counts(&self) -> MutexGuard<'_, Counts> {
        self.0.lock().expect("counting does not panic")
    }

    pub(super) fn answered(&self, method: &str, kind: &'static str, status: u16) {
        let known = ["GET", "HEAD", "PUT"].into_iter().find(|it| *it == method);
        let labels = (known.unwrap_or("other"), kind, status);
        *self.counts().requests.entry(labels).or_default() += 1;
    }

    pub(super) fn evicted(&self, size: u64) {
        let mut counts = self.counts();
        counts.evicted_files += 1;
        counts.evicted_bytes += size;
    }
}

impl Counts {
    /// How many look-ups of a kind found their file, and how many did not.
    pub(super) fn hits_and_misses(&self, kind: &'static str) -> [u64; 2] {
        [200, 404].map(|status| *self.requests.get(&("GET", kind, status)).unwrap_or(&0))
    }

    /// Prometheus's text format, version 0.0.4.
    pub(super) fn to_text(&self, totals: Totals) -> String {
        let requests = self.requests.iter().map(|((method, kind, code), count)| {
            let labels = format!(r#"{{method="{method}",kind="{kind}",code="{code}"}}"#);
            (labels, *count)
        });
        let by_kind = |which: usize| {
            let sample = |kind| {
                (
                    format!(r#"{{kind="{kind}"}}"#),
                    self.hits_and_misses(kind)[which],
                )
            };
            SOUGHT.map(sample).to_vec()
        };
        let one = |value: u64| vec![(String::new(), value)];
        let families = [
            ("requests_total", "Requests answered", requests.collect()),
            ("hits_total", "Look-ups that found their file", by_kind(0)),
            ("misses_total", "Look-ups that did not", by_kind(1)),
            (
                "sent_bytes_total",
                "Size of the downloads begun",
                one(self.sent),
            ),
            (
                "received_bytes_total",
                "Size of the uploads kept",
                one(self.received),
            ),
            (
                "evicted_files_total",
                "Files removed for room",
                one(self.evicted_files),
            ),
            ("evicted_bytes_total", "Their size", one(self.evicted_bytes)),
            ("files", "Files held", one(totals.files as u64)),
            ("size_bytes", "Their size", one(totals.bytes)),
            (
                "capacity_bytes",
                "The cap",
                totals.capacity.map(one).unwrap_or_default(),
            ),
        ];
        let mut text = String::new();
        for (name, help, samples) in families {
            let kind = if name.ends_with("_total") {
                "counter"
            } else {
                "gauge"
            };
            let name = format!("specnix_cache_{name}");
            let head = [
                format!("# HELP {name} {help}."),
                format!("# TYPE {name} {kind}"),
            ];
            let samples = samples
                .iter()
                .map(|(labels, value)| format!("{name}{labels} {value}"));
            for line in head.into_iter().chain(samples) {
                writeln!(text, "{line}").expect("writing to a string cannot fail");
            }
        }
        text
    }
}
