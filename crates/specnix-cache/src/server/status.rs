//! The page at `/`: what the cache holds, and how well it does.

use humansize::{DECIMAL, format_size};
use maud::{DOCTYPE, Markup, PreEscaped, html};
use specnix_base::lock;
use specnix_store::StorePath;

use super::Server;
use super::metrics::SOUGHT;
use super::refusal::Refusal;
use crate::{Claim, Object, RecordSet, Topic};

const STYLE: &str = "\
:root { color-scheme: light dark; font: 16px/1.5 system-ui, sans-serif }
body { max-width: 56rem; margin: 2rem auto; padding: 0 1rem }
table { border-collapse: collapse; width: 100% }
th, td { padding: .3rem .6rem; border-bottom: 1px solid #8885; text-align: left; overflow-wrap: anywhere }
.number { text-align: right; white-space: nowrap; font-variant-numeric: tabular-nums }
meter { width: 100% }";
/// What each of [`SOUGHT`] is to a user.
const SOUGHT_FOR: [&str; 2] = ["Store paths", "Records of steps and compiles"];

impl Server {
    pub(super) fn status_page(&self) -> Result<String, Refusal> {
        let (totals, counts) = (self.contents.totals(), lock(&self.metrics).clone());
        let page = html! {
            (DOCTYPE)
            html lang="en" {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { "specnix cache" }
                style { (PreEscaped(STYLE)) }
                body {
                    h1 { "specnix cache" }
                    p {
                        (size(totals.bytes)) " in " (totals.files) " files"
                        @if let Some(capacity) = totals.capacity {
                            ", of at most " (size(capacity)) ". "
                            meter aria-label="Space used" value=(totals.bytes) max=(capacity) {}
                        } @else { ", with no size cap." }
                    }
                    h2 { "Targets" }
                    (self.targets()?)
                    h2 { "Since the server started" }
                    table {
                        tr { th { "Look-ups" } @for it in ["Hits", "Misses", "Hit rate"] { th.number { (it) } } }
                        @for (kind, label) in SOUGHT.into_iter().zip(SOUGHT_FOR) {
                            @let [hits, misses] = counts.hits_and_misses(kind);
                            @let rate = (100 * hits).checked_div(hits + misses);
                            tr {
                                td { (label) } td.number { (hits) } td.number { (misses) }
                                td.number { @if let Some(rate) = rate { (rate) "%" } @else { "–" } }
                            }
                        }
                    }
                    p {
                        (size(counts.sent)) " sent, " (size(counts.received)) " received, "
                        (counts.evicted_files) " files removed for room. "
                        a href="metrics" { "Metrics" }
                    }
                }
            }
        };
        Ok(page.into_string())
    }

    fn targets(&self) -> Result<Markup, Refusal> {
        let storage = &self.contents.storage;
        let text = storage.read(&Object::Records(Topic::Targets))?;
        let records = RecordSet::parse(&text.unwrap_or_default());
        let mut rows = Vec::new();
        for record in records.records() {
            if let Claim::Target {
                name,
                arches,
                view,
                bytes,
            } = record.claim
                && let Some(path) = StorePath::parse(&view)
                && self.contents.holds(&Object::describing(&path))
            {
                let signer = record.signer.name().to_owned();
                rows.push((name, arches.join(", "), bytes, signer));
            }
        }
        rows.sort();
        Ok(html! {
            @if rows.is_empty() {
                p { "None yet. Add one with " code { "specnix cache push URL TARGET --key FILE" } "." }
            } @else {
                table {
                    tr { th { "Target" } th { "Arches" } th.number { "Size" } th { "Signed by" } }
                    @for (name, arches, bytes, signer) in rows {
                        tr { td { (name) } td { (arches) } td.number { (size(bytes)) } td { (signer) } }
                    }
                }
            }
        })
    }
}

fn size(bytes: u64) -> String {
    format_size(bytes, DECIMAL)
}
