//! The links on a page of a Python index (PEP 503). Each kind of server keeps its files at other
//! paths, so a file that is not at its pinned path is looked for there. One lock thus works with
//! `PyPI`, Nexus, Artifactory and devpi. Nix's own downloader knows only the pinned path.

use std::sync::LazyLock;

use percent_encoding::percent_decode_str;
use regex::{Captures, Regex};
use url::Url;

use super::Failure;
use super::endpoint::Endpoint;
use super::transfer::{FailedTry, Transport};

/// One link.
pub struct Anchor {
    /// Where it leads.
    pub href: String,
    /// Whether the file is withdrawn.
    pub is_yanked: bool,
    /// The Pythons that the file is for, as in `>=3.10`.
    pub requires_python: Option<String>,
}

static PATTERNS: LazyLock<[Regex; 5]> = LazyLock::new(|| {
    let attribute = |name| format!(r#"(?i)\s{name}\s*=\s*("[^"]*"|'[^']*'|[^\s>]+)"#);
    let texts = [
        r#"(?i)<a\s(?:"[^"]*"|'[^']*'|[^>"'])*"#,
        &attribute("href"),
        &attribute("data-requires-python"),
        r"(?i)\sdata-yanked\b",
        "&(?:amp|gt|lt|#([0-9]+)|#[xX]([[:xdigit:]]+));",
    ];
    texts.map(|it| Regex::new(it).expect("the pattern is valid"))
});

impl Anchor {
    /// Those of a page.
    pub fn all_in(html: &str) -> Vec<Self> {
        let [anchor, href, pythons, yanked, escape] = &*PATTERNS;
        let read = |tag: &str| {
            let value = |attribute: &Regex| {
                let found = attribute.captures(tag)?;
                let text = escape.replace_all(found[1].trim_matches(['"', '\'']), unescaped);
                Some(text.into_owned())
            };
            Some(Self {
                href: value(href)?,
                is_yanked: yanked.is_match(tag),
                requires_python: value(pythons),
            })
        };
        let tags = anchor.find_iter(html);
        tags.filter_map(|tag| read(tag.as_str())).collect()
    }
}

/// The character that `&gt;`, `&#43;` or `&#x2B;` stands for.
fn unescaped(escape: &Captures<'_>) -> String {
    let code = match (escape.get(1), escape.get(2)) {
        (Some(decimal), _) => decimal.as_str().parse().ok(),
        (_, Some(hex)) => u32::from_str_radix(hex.as_str(), 16).ok(),
        _ if &escape[0] == "&gt;" => Some('>'.into()),
        _ if &escape[0] == "&lt;" => Some('<'.into()),
        _ => Some('&'.into()),
    };
    let plain = code.and_then(char::from_u32);
    plain.unwrap_or(char::REPLACEMENT_CHARACTER).into()
}

/// What counts of a Python project's name: neither its letter case nor what is between its words.
pub fn normalised(name: &str) -> String {
    let words = name.split(['-', '_', '.']).filter(|it| !it.is_empty());
    words.collect::<Vec<_>>().join("-").to_lowercase()
}

/// The Python projects that a file of this name may be of, the likeliest first.
fn projects_of(file: &str) -> Vec<&str> {
    let starts_version = |at: &usize| file[at + 1..].starts_with(|c: char| c.is_ascii_digit());
    let dashes = file.rmatch_indices('-').map(|(at, _)| at);
    let mut names: Vec<_> = dashes
        .filter(starts_version)
        .map(|at| &file[..at])
        .collect();
    // A wheel's name has no dash, and a number may follow its version.
    if file.to_ascii_lowercase().ends_with(".whl") {
        names.reverse();
    }
    names
}

/// Where the index that `missing` is on links a file of that name to, if it does.
pub(super) fn look_up(
    transport: &Transport,
    missing: &Endpoint,
) -> Result<Option<Endpoint>, FailedTry> {
    let file = file_name(missing.address.url());
    let Some(pages) = &missing.pages else {
        return Ok(None);
    };
    for project in projects_of(&file) {
        let page = Endpoint {
            address: pages.join(&format!("{}/", normalised(project))),
            ..missing.clone()
        };
        let (place, html) = match transport.page(&page) {
            Err(failed) if matches!(failed.error, Failure::Missing) => continue,
            read => read?,
        };
        let anchors = Anchor::all_in(&html).into_iter();
        let mut links = anchors.filter_map(|it| place.join(&it.href).ok());
        let Some(mut link) = links.find(|it| file_name(it) == file) else {
            continue;
        };
        link.set_fragment(None);
        let own = pages.url();
        if link.origin() == own.origin() && link.username().is_empty() {
            (link.set_username(own.username()))
                .and_then(|()| link.set_password(own.password()))
                .expect("only URLs with a host have the same origin");
        }
        let found = link
            .as_str()
            .parse()
            .ok()
            .map(|address| Endpoint { address, ..page });
        return Ok(found);
    }
    Ok(None)
}

fn file_name(url: &Url) -> String {
    let last = url.path().rsplit('/').next().unwrap_or_default();
    percent_decode_str(last).decode_utf8_lossy().into_owned()
}
