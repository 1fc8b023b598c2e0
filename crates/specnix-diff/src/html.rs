//! A report as HTML. maud escapes every text, and the page may load and run nothing.

use maud::{DOCTYPE, Markup, PreEscaped, html};

use super::groups::{Entry, Group};
use super::{Cause, Finding, Report};

/// The rules for [`Report::html`], and the colours and type of a [`page`].
const STYLE: &str = include_str!("style.css");

/// A regular expression that is found in each [`page`].
pub const PAGE_MARK: &str = r"(?s)\A<!DOCTYPE html>.*<style>.*\.diff-causes\b";

/// A whole page that needs no other file. `extra_style` is trusted CSS.
#[expect(clippy::needless_pass_by_value, reason = "a body is made for its page")]
pub fn page(title: &str, extra_style: &str, body: Markup) -> String {
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta http-equiv="Content-Security-Policy"
                    content="default-src 'none'; style-src 'unsafe-inline'";
                title { (title) }
                style { (PreEscaped(STYLE)) (PreEscaped(extra_style)) }
            }
            body { (body) }
        }
    };
    page.into_string()
}

impl Report {
    /// The causes with their fixes, and then the findings by file.
    pub fn html(&self) -> Markup {
        html! {
            @if self.is_identical() {
                p.diff-same { "No difference." }
            } @else {
                table.diff-causes {
                    tr { th { "Cause" } th { "Findings" } th { "Fix" } }
                    @for cause in self.causes() {
                        tr {
                            td { (label(cause)) }
                            td { (self.findings.iter().filter(|it| it.cause == cause).count()) }
                            td { (with_code(cause.fix().unwrap_or("none is known"))) }
                        }
                    }
                }
                @for group in self.groups() { (group_html(&group)) }
                @if self.omitted > 0 { p { "And " (self.omitted) " more, of the same causes." } }
            }
        }
    }
}

fn label(cause: Cause) -> Markup {
    html! { span.diff-cause.diff-fixable[cause.fix().is_some()] { (cause.summary()) } }
}

fn with_code(text: &str) -> Markup {
    html! {
        @for (index, part) in text.split('`').enumerate() {
            @if index % 2 == 1 { code { (part) } } @else { (part) }
        }
    }
}

fn group_html(group: &Group<'_>) -> Markup {
    html! {
        details.diff-file open {
            summary { @if group.title.is_empty() { "The file" } @else { code { (group.title) } } }
            @for entry in &group.entries { (entry_html(entry)) }
            @if !group.follows.is_empty() {
                p.diff-follows {
                    "With that: " (group.follows.iter().copied().collect::<Vec<_>>().join(", "))
                }
            }
        }
    }
}

fn entry_html(entry: &Entry<'_>) -> Markup {
    let Finding { cause, a, b, .. } = entry.first();
    let name = entry.first().place.name();
    html! {
        div.diff-finding {
            p { (label(*cause)) " " b { (entry.part().unwrap_or_default()) } " " (entry.detail()) }
            @if let Some((word, name)) = name { p.diff-name { (word) " " code { (name) } } }
            @if let (Some(a), Some(b)) = (a, b) {
                pre.diff-a { "A  " (a) }
                pre.diff-b { "B  " (b) }
            }
        }
    }
}
