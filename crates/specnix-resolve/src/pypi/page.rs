//! Reads a project's page of a Python package index (the simple API of PEP 503).

use percent_encoding::percent_decode_str;
use regex::{Captures, Regex};
use specnix_base::digest::Digest;
use specnix_fetch::Origin;
use url::Url;

use super::REPOSITORY;
use crate::Error;

/// A file that the page lists.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Link {
    /// Its path from the repository's address, or from its host if it is not `within`.
    pub path: String,
    pub within: bool,
    pub sha256: Option<Digest>,
    /// The release that it belongs to.
    pub version: String,
    pub is_yanked: bool,
    /// The Pythons that it is for, as in `>=3.10`.
    pub requires_python: Option<String>,
}

/// The path of a project's page.
pub(super) fn path_of(project: &str) -> String {
    format!("simple/{}/", words(project).join("-"))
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

fn links(html: &str, page: &str, project: &str) -> Vec<Link> {
    let anchor = pattern(r#"(?i)<a\s(?:"[^"]*"|'[^']*'|[^>"'])*"#);
    let [href, pythons] = ["href", "data-requires-python"]
        .map(|name| pattern(&format!(r#"(?i)\s{name}\s*=\s*("[^"]*"|'[^']*'|[^\s>]+)"#)));
    let yanked = pattern(r"(?i)\sdata-yanked\b");
    let escape = pattern("&(?:amp|gt|lt|#([0-9]+)|#[xX]([[:xdigit:]]+));");
    let link = |tag: &str| {
        let value = |attribute: &Regex| {
            let found = attribute.captures(tag)?;
            let text = escape.replace_all(found[1].trim_matches(['"', '\'']), unescaped);
            Some(text.into_owned())
        };
        Some(Link {
            is_yanked: yanked.is_match(tag),
            requires_python: value(&pythons),
            ..Link::parse(&value(&href)?, page, project)?
        })
    };
    let tags = anchor.find_iter(html);
    tags.filter_map(|tag| link(tag.as_str())).collect()
}

/// The version follows the name. A number in the name, or a wheel's build number, is not it.
fn version_in<'a>(file: &'a str, project: &str) -> Option<&'a str> {
    let mut dashes = file.match_indices('-');
    let (dash, _) = dashes.find(|(at, _)| words(&file[..*at]) == words(project))?;
    let rest = &file[dash + 1..];
    let ends = ["-", ".tar.", ".tgz", ".zip"].map(|ending| rest.find(ending));
    Some(&rest[..ends.into_iter().flatten().min()?])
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

impl Link {
    fn parse(href: &str, page: &str, project: &str) -> Option<Self> {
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
            version: version_in(path.rsplit('/').next()?, project)?.to_owned(),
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
