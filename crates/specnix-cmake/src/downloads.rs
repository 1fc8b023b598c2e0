//! Makes sources, which the lock pins, of what `FetchContent` would download.
//!
//! Only what is surely fetched counts. `ExternalProject`, CPM, and what a downloaded project asks
//! for in turn are not seen.

use std::fmt::Write;

use toml::{Table, toml};

use super::outline::Outline;
use super::variables::known;

/// The folder among the sources that stands in for the network.
const FOLDER: &str = ".downloads";
/// Those that coreutils has a program for.
const HASHES: [&str; 6] = ["md5", "sha1", "sha224", "sha256", "sha384", "sha512"];

/// Where `FetchContent` would get a project.
#[derive(Debug)]
pub(super) enum Download {
    Git {
        url: String,
        rev: String,
    },
    /// `hash` is empty, or a function's name and the value that the project states.
    Archive {
        url: String,
        hash: String,
    },
}

/// The pieces of a spec that serve the downloads. Each starts a new line.
#[derive(Default)]
pub(super) struct SpecLines {
    pub tags: String,
    pub prep: String,
    pub options: String,
}

impl Download {
    /// From the arguments of `FetchContent_Declare`, unless a source could not do just the same.
    pub(super) fn declared(words: &[&str]) -> Option<Self> {
        let after = |keyword| {
            words
                .iter()
                .skip_while(|it| **it != keyword)
                .nth(1)
                .copied()
        };
        let is_remote = |url: &&str| url.contains(':') && url.chars().all(|c| c.is_ascii_graphic());
        // CMake does not patch a folder that it is given.
        if after("PATCH_COMMAND")
            .or(after("DOWNLOAD_NO_EXTRACT"))
            .is_some()
        {
            return None;
        }
        if let Some(url) = after("GIT_REPOSITORY").filter(is_remote) {
            let rev = known(after("GIT_TAG").unwrap_or("HEAD"))?;
            let (url, rev) = (url.to_owned(), rev.trim_start_matches("origin/").to_owned());
            return Some(Self::Git { url, rev });
        }
        let url = after("URL")
            .filter(is_remote)
            .filter(|it| it.starts_with("http"))?
            .to_owned();
        let stated = after("URL_HASH").map(str::to_lowercase);
        let Some(stated) = stated.or(after("URL_MD5").map(|it| format!("md5={it}"))) else {
            let hash = String::new();
            return Some(Self::Archive { url, hash });
        };
        let (function, value) = stated.split_once('=')?;
        let hash = format!(" {function} {value}");
        let is_sound = HASHES.contains(&function) && value.chars().all(|c| c.is_ascii_hexdigit());
        (is_sound && !value.is_empty()).then_some(Self::Archive { url, hash })
    }
}

fn used(outline: &Outline) -> impl Iterator<Item = (&String, &Download)> {
    let used = outline.downloads.iter().filter(|(_, it)| it.1);
    used.map(|(name, it)| (name, &it.0))
}

/// The commits, as further parts of the folder's entry in the manifest.
pub(super) fn parts(outline: &Outline) -> Vec<Table> {
    let part = |(name, download): (_, &Download)| {
        let Download::Git { url, rev } = download else {
            return None;
        };
        let (url, rev, place) = (url.as_str(), rev.as_str(), format!("{FOLDER}/{name}"));
        Some(toml! { git = url rev = rev take = { "." = place } })
    };
    used(outline).filter_map(part).collect()
}

/// The archives are the spec's own sources, so that `%prep` can check the project's hashes.
pub(super) fn in_spec(outline: &Outline) -> SpecLines {
    let add = |text: &mut String, line: std::fmt::Arguments<'_>| {
        write!(text, "\n{line}").expect("writing to a string cannot fail");
    };
    let mut lines = SpecLines::default();
    for (number, (name, download)) in (1..).zip(used(outline)) {
        let (variable, place) = (name.to_uppercase(), format!("{FOLDER}/{name}"));
        lines.options += " \\";
        add(
            &mut lines.options,
            format_args!("    -DFETCHCONTENT_SOURCE_DIR_{variable}=\"$PWD/{place}\""),
        );
        if let Download::Archive { url, hash } = download {
            let url = url.replace('%', "%%");
            add(
                &mut lines.tags,
                format_args!("Source{number}:        {url}#/{name}.archive"),
            );
            add(
                &mut lines.prep,
                format_args!("%cmake_unpack {place} %{{SOURCE{number}}}{hash}"),
            );
        }
    }
    lines
}
