//! Counts what the server has done since it started, and writes that for Prometheus.

use std::collections::BTreeMap;

use crate::Object;

/// The kinds of file that clients look for without knowing that they are there.
pub(super) const SOUGHT: [&str; 2] = ["narinfo", "records"];

#[derive(Debug, Default, Clone)]
pub(super) struct Metrics {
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
    pub(super) fn answered(&mut self, method: &str, kind: &'static str, status: u16) {
        let known = ["GET", "HEAD", "PUT"].into_iter().find(|it| *it == method);
        let labels = (known.unwrap_or("other"), kind, status);
        *self.requests.entry(labels).or_default() += 1;
    }

    pub(super) fn evicted(&mut self, size: u64) {
        self.evicted_files += 1;
        self.evicted_bytes += size;
    }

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
            let count = |kind| self.hits_and_misses(kind)[which];
            SOUGHT.map(|kind| (format!(r#"{{kind="{kind}"}}"#), count(kind)))
        };
        let one = |value: u64| [(String::new(), value)];
        let (sent, received) = (one(self.sent), one(self.received));
        let evicted = one(self.evicted_files);
        let capacity = totals.capacity.into_iter().flat_map(one);
        [
            family("requests_total", "Requests answered", requests),
            family("hits_total", "Look-ups that found their file", by_kind(0)),
            family("misses_total", "Look-ups that did not", by_kind(1)),
            family("sent_bytes_total", "Size of the downloads begun", sent),
            family("received_bytes_total", "Size of the uploads kept", received),
            family("evicted_files_total", "Files removed for room", evicted),
            family("evicted_bytes_total", "Their size", one(self.evicted_bytes)),
            family("files", "Files held", one(totals.files as u64)),
            family("size_bytes", "Their size", one(totals.bytes)),
            family("capacity_bytes", "The cap", capacity),
        ]
        .concat()
    }
}

/// The lines of one metric. Each sample is its labels and its value.
fn family(name: &str, help: &str, samples: impl IntoIterator<Item = (String, u64)>) -> String {
    let is_counter = name.ends_with("_total");
    let kind = if is_counter { "counter" } else { "gauge" };
    let name = format!("specnix_cache_{name}");
    let line = |(labels, value)| format!("{name}{labels} {value}\n");
    let mut text = format!("# HELP {name} {help}.\n# TYPE {name} {kind}\n");
    text.extend(samples.into_iter().map(line));
    text
}
