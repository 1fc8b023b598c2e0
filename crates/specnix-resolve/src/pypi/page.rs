//! Reads a project's page of a Python package index (the simple API of PEP 503).
//!
//! Only its HTML form is read, and of the hashes that it may list only SHA-256.

use std::sync::LazyLock;

use percent_encoding::percent_decode_str;
use regex::Regex;
use specnix_base::digest::Digest;
use specnix_fetch::{Anchor, Origin, normalised};
use url::Url;

use super::REPOSITORY;
use crate::Error;

/// A file that the page lists.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Link {
    /// Its path from the repository's URL. If it is not there, the page leads to it.
    pub path: String,
    pub sha256: Option<Digest>,
    /// The release that it belongs to.
    pub version: String,
    pub is_yanked: bool,
    /// The Pythons that it is for, as in `>=3.10`.
    pub requires_python: Option<String>,
}

/// The path of a project's page.
pub(super) fn path_of(project: &str) -> String {
    format!("simple/{}/", normalised(project))
}

pub(super) fn parse(html: &[u8], project: &str) -> Result<Vec<Link>, Error> {
    let (html, page) = (String::from_utf8_lossy(html), path_of(project));
    if let Some(format) = major_version(&html).filter(|it| *it != "1") {
        let what = format!("{page}, which is in version {format} of the simple API,");
        return Err(Error::malformed(REPOSITORY, what));
    }
    Ok(links(&html, &page, project))
}

/// The version of the API that a page states.
fn major_version(html: &str) -> Option<&str> {
    static PATTERNS: LazyLock<[Regex; 2]> = LazyLock::new(|| {
        let tag = r"(?i)<meta\s[^>]*pypi:repository-version[^>]*";
        let content = r#"(?i)\scontent\s*=\s*["']?(\d+)"#;
        [tag, content].map(|it| Regex::new(it).expect("the pattern is valid"))
    });
    let [tag, content] = &*PATTERNS;
    Some(content.captures(tag.find(html)?.as_str())?.get(1)?.as_str())
}

fn links(html: &str, page: &str, project: &str) -> Vec<Link> {
    let link = |anchor: Anchor| {
        Some(Link {
            is_yanked: anchor.is_yanked,
            requires_python: anchor.requires_python,
            ..Link::parse(&anchor.href, page, project)?
        })
    };
    Anchor::all_in(html).into_iter().filter_map(link).collect()
}

/// The version follows the name. A number in the name, or a wheel's build number, is not it.
pub(crate) fn version_in<'a>(file: &'a str, project: &str) -> Option<&'a str> {
    let mut dashes = file.match_indices('-');
    let (dash, _) = dashes.find(|(at, _)| normalised(&file[..*at]) == normalised(project))?;
    let rest = &file[dash + 1..];
    let ends = ["-", ".tar.", ".tgz", ".zip"].map(|ending| rest.find(ending));
    Some(&rest[..ends.into_iter().flatten().min()?])
}

impl Link {
    fn parse(href: &str, page: &str, project: &str) -> Option<Self> {
        // The lock holds no host, so a relative link is resolved against a URL with none.
        let base = Url::parse(&format!("file:///{page}")).ok()?;
        let url = base.join(href).ok()?;
        let path = percent_decode_str(url.path()).decode_utf8().ok()?;
        let file = path.rsplit('/').next()?;
        let below = match path.rfind("/packages/") {
            Some(at) => path[at + 1..].to_owned(),
            None if url.scheme() == "file" && !url.has_host() => path[1..].to_owned(),
            None => format!("{page}{file}"),
        };
        let hash = url.fragment().and_then(|it| it.strip_prefix("sha256="));
        Some(Self {
            path: below,
            sha256: hash.and_then(|it| it.parse().ok()),
            version: version_in(file, project)?.to_owned(),
            is_yanked: false,
            requires_python: None,
        })
    }

    pub(crate) fn name(&self) -> &str {
        self.path.rsplit('/').next().unwrap_or_default()
    }

    pub(crate) fn origin(&self) -> Origin {
        Origin::in_repository(REPOSITORY, &self.path)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn links_of_one_version_lose_their_host() {
        let html = "<a href=\"https://files.test/packages/ab/cd/a_b-1.0-py3-none-any.whl#md5=0\">\n\
                    <A rel=x HREF='../../packages/packages/ef/a-b-1.0.tar.gz'>\n\
                    <a href=\"a_b-1.0-1%2Bx-py3-none-any.whl\">\n\
                    <a href=\"https://other.test/a-b-1.0.zip\">\n\
                    <a href=\"//other.test/A.B-1.0.tgz\">\n\
                    <a href=a_b-1.0-2&#43;y&#x2B;z-py3-none-any.whl>\n\
                    <a href=\"a_b-2.0-1.0-py3-none-any.whl\">\n\
                    <a href=\"a-b-1.0.1.tar.gz\"><a href=\"a-b-11.0.tar.gz\">";
        let found = links(html, "simple/a-b/", "a-b");
        let found: Vec<_> = found
            .iter()
            .filter(|link| link.version == "1.0")
            .map(|link| &*link.path)
            .collect();
        let expected = [
            "packages/ab/cd/a_b-1.0-py3-none-any.whl",
            "packages/ef/a-b-1.0.tar.gz",
            "simple/a-b/a_b-1.0-1+x-py3-none-any.whl",
            "simple/a-b/a-b-1.0.zip",
            "simple/a-b/A.B-1.0.tgz",
            "simple/a-b/a_b-1.0-2+y+z-py3-none-any.whl",
        ];
        assert_eq!(found, expected);
    }
}
