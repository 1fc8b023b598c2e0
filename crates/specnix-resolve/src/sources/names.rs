//! The short names of files and repositories.

/// For a URL that has no name of its own.
const UNNAMED: &str = "source";

pub(super) fn last_segment(path: &str) -> &str {
    let path = path.trim_end_matches('/');
    path.rsplit('/').next().unwrap_or_default()
}

/// The folder that `git clone` would make.
pub(super) fn repository_name(url: &str) -> &str {
    let url = url.trim_end_matches('/').trim_end_matches(".git");
    let name = last_segment(url).rsplit([':', '@']).next();
    name.filter(|name| !name.is_empty()).unwrap_or(UNNAMED)
}

/// The name that a `#/NAME` gives, or else the path's last segment.
pub(super) fn url_file_name(url: &str) -> &str {
    let path = match url.split_once("#/") {
        Some((_, name)) => Some(name),
        None => url
            .split(['?', '#'])
            .next()
            .and_then(|url| url.splitn(4, '/').nth(3)),
    };
    path.map(last_segment)
        .filter(|name| !name.is_empty())
        .unwrap_or(UNNAMED)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_is_never_empty_and_holds_no_credentials() {
        for url in ["https://a.test/o/p.git/", "file:///p/.git", "git@a.test:p"] {
            assert_eq!(repository_name(url), "p");
        }
        assert_eq!(repository_name("/.git"), UNNAMED);
        for (url, name) in [
            ("https://a.test/d/a.tar?key=1/2", "a.tar"),
            ("https://a.test/v1#/a.tar", "a.tar"),
            ("https://me:secret@a.test/?file=1", UNNAMED),
        ] {
            assert_eq!(url_file_name(url), name);
        }
    }
}
