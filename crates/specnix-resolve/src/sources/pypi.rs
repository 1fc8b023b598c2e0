//! Reads a project's page of a Python package index (the simple API of PEP 503).

use std::path::Path;

use percent_encoding::percent_decode_str;
use regex::{Captures, Regex};
use specnix_base::digest::Digest;
use specnix_fetch::{Download, Fetcher, Origin};
use url::Url;

use super::PinError;
use super::names::last_segment;

const REPOSITORY: &str = "pypi";

/// A file that the page lists.
#[derive(Debug, PartialEq, Eq)]
pub(super) struct Link {
    /// Its path from the repository's address, or from its host if it is not `within`.
    path: String,
    within: bool,
    sha256: Option<Digest>,
}

/// The files of one release: none if there is no such project or version.
pub(super) fn release(
    fetcher: &Fetcher,
    project: &str,
    version: &str,
) -> Result<Vec<Link>, PinError> {
    let page = format!("simple/{}/", words(project).join("-"));
    let html = match fetcher.get(&origin(&page)) {
        Err(specnix_fetch::Error::NotFound { .. }) => return Ok(Vec::new()),
        html => html?,
    };
    let html = String::from_utf8_lossy(&html);
    if let Some(format) = major_version(&html).filter(|it| *it != "1") {
        let what = format!("{page}, which is in version {format} of the simple API,");
        return Err(Box::new(crate::Error::malformed(REPOSITORY, what)).into());
    }
    Ok(links(&html, &page, project, version))
}

/// The version of the API that a page states.
fn major_version(html: &str) -> Option<&str> {
    let tag = pattern(r"(?i)<meta\s[^>]*pypi:repository-version[^>]*").find(html)?;
    let content = pattern(r#"(?i)\scontent\s*=\s*["']?(\d+)"#).captures(tag.as_str())?;
    Some(content.get(1)?.as_str())
}

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("the pattern is valid")
}

/// What counts of a project's name: neither its letter case nor what stands between its words.
fn words(project: &str) -> Vec<String> {
    let words = project.split(['-', '_', '.']).filter(|it| !it.is_empty());
    words.map(str::to_lowercase).collect()
}

fn links(html: &str, page: &str, project: &str, version: &str) -> Vec<Link> {
    let anchor = pattern(r#"(?i)<a\s(?:[^>]*?\s)?href\s*=\s*("[^"]*"|'[^']*'|[^\s>]+)"#);
    let escape = pattern("&(?:amp|#([0-9]+)|#[xX]([[:xdigit:]]+));");
    let endings = ["-", ".tar.", ".tgz", ".zip"].map(|ending| format!("-{version}{ending}"));
    // The version follows the name. A number in the name, or a wheel's build number, is not it.
    let is_of_release = |link: &Link| {
        let name = link.name();
        name.match_indices('-').any(|(dash, _)| {
            endings.iter().any(|it| name[dash..].starts_with(it))
                && words(&name[..dash]) == words(project)
        })
    };
    let hrefs = anchor.captures_iter(html);
    let hrefs = hrefs.map(|found| {
        let href = found[1].trim_matches(['"', '\'']);
        escape.replace_all(href, unescaped).into_owned()
    });
    let links = hrefs.filter_map(|href| Link::parse(&href, page));
    links.filter(is_of_release).collect()
}

/// The character that `&amp;`, `&#43;` or `&#x2B;` stands for.
fn unescaped(escape: &Captures<'_>) -> String {
    let code = match (escape.get(1), escape.get(2)) {
        (Some(decimal), _) => decimal.as_str().parse().ok(),
        (_, Some(hex)) => u32::from_str_radix(hex.as_str(), 16).ok(),
        _ => Some('&'.into()),
    };
    let plain = code.and_then(char::from_u32);
    plain.unwrap_or(char::REPLACEMENT_CHARACTER).into()
}

impl Link {
    fn parse(href: &str, page: &str) -> Option<Self> {
        // The lock holds no host, so a relative link is resolved against an address with none.
        let base = Url::parse(&format!("file:///{page}")).ok()?;
        let url = base.join(href).ok()?;
        let path = percent_decode_str(url.path()).decode_utf8().ok()?;
        let packages = path.rfind("/packages/");
        let below = &path[packages.unwrap_or(0)..];
        let hash = url.fragment().and_then(|it| it.strip_prefix("sha256="));
        Some(Self {
            path: below.trim_start_matches('/').to_owned(),
            within: packages.is_some() || (url.scheme() == "file" && !url.has_host()),
            sha256: hash.and_then(|it| it.parse().ok()),
        })
    }

    pub(super) fn name(&self) -> &str {
        last_segment(&self.path)
    }

    /// The page gives no size, so the file is downloaded.
    pub(super) fn pin(&self, fetcher: &Fetcher, to: &Path) -> Result<Download, PinError> {
        let file = self.name().to_owned();
        if !self.within {
            return Err(PinError::Elsewhere(file));
        }
        let pin = fetcher.pin_file(&origin(&self.path), to)?;
        match self.sha256 {
            Some(listed) if listed != pin.sha256 => Err(PinError::NotAsListed {
                file,
                listed,
                actual: pin.sha256,
            }),
            _ => Ok(pin),
        }
    }
}

fn origin(path: &str) -> Origin {
    Origin::in_repository(REPOSITORY, path)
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
        let found = links(html, "simple/a-b/", "a-b", "1.0");
        let found: Vec<_> = found
            .iter()
            .map(|link| (&*link.path, link.within))
            .collect();
        let expected = [
            ("packages/ab/cd/a_b-1.0-py3-none-any.whl", true),
            ("packages/ef/a-b-1.0.tar.gz", true),
            ("simple/a-b/a_b-1.0-1+x-py3-none-any.whl", true),
            ("a-b-1.0.zip", false),
            ("A.B-1.0.tgz", false),
            ("simple/a-b/a_b-1.0-2+y+z-py3-none-any.whl", true),
        ];
        assert_eq!(found, expected);
    }
}
