//! The entries of apt's source lists that serve Debian itself.

use std::path::{Path, PathBuf};

use deb822_fast::Deb822;
use specnix_manifest::Address;

use super::text_of;

const SUITES: &str = include_str!("../../../../derivations/sources/debian-suites.txt");

/// The words that turn a setting of apt off.
pub(super) const NO: [&str; 6] = ["no", "false", "without", "off", "disable", "0"];

/// Debian serves security updates from an archive of their own.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Archive {
    Main,
    Security,
}

struct Entry {
    uri: String,
    suite: String,
    has_main: bool,
    signed_by: Option<String>,
}

pub(super) fn addresses(files: &[PathBuf], archive: Archive) -> Vec<Address> {
    let mut entries = Vec::new();
    for file in files {
        let found = match file.extension().and_then(|extension| extension.to_str()) {
            Some("list") => text_of(file).lines().filter_map(one_line).collect(),
            Some("sources") => paragraphs(&text_of(file)),
            _ => Vec::new(),
        };
        let wanted = |entry: &Entry| entry.serves_debian(file) && entry.archive() == archive;
        entries.extend(found.into_iter().filter(wanted));
    }
    // An entry that names Debian's keyring is certain; the others are only likely.
    entries.sort_by_key(|entry| entry.signed_by.is_none());
    entries.iter().flat_map(Entry::addresses).collect()
}

/// Reads `deb [options] uri suite components…`.
fn one_line(line: &str) -> Option<Entry> {
    let line = line.split('#').next()?.trim();
    let ("deb", rest) = line.split_once(char::is_whitespace)? else {
        return None;
    };
    let (options, rest) = match rest.trim_start().strip_prefix('[') {
        Some(bracketed) => bracketed.split_once(']')?,
        None => ("", rest),
    };
    let mut options = options.split_whitespace();
    let mut words = rest.split_whitespace();
    Some(Entry {
        uri: words.next()?.to_owned(),
        suite: words.next()?.to_owned(),
        has_main: words.any(|component| component == "main"),
        signed_by: options.find_map(|option| Some(option.strip_prefix("signed-by=")?.to_owned())),
    })
}

fn paragraphs(text: &str) -> Vec<Entry> {
    let lines: Vec<_> = text.lines().filter(|line| !line.starts_with('#')).collect();
    let Ok(file) = (lines.join("\n") + "\n").parse::<Deb822>() else {
        tracing::debug!("a list of apt's sources does not parse");
        return Vec::new();
    };
    let mut entries = Vec::new();
    for paragraph in file.iter() {
        let field = |name: &str| {
            let mut fields = paragraph.iter();
            fields.find_map(|(key, value)| key.eq_ignore_ascii_case(name).then_some(value))
        };
        let words = |name| field(name).unwrap_or_default().split_whitespace();
        let disabled = words("Enabled").any(|word| NO.contains(&&*word.to_lowercase()));
        if disabled || !words("Types").any(|kind| kind == "deb") {
            continue;
        }
        for uri in words("URIs") {
            entries.extend(words("Suites").map(|suite| Entry {
                uri: uri.to_owned(),
                suite: suite.to_owned(),
                has_main: words("Components").any(|component| component == "main"),
                signed_by: field("Signed-By").map(str::to_owned),
            }));
        }
    }
    entries
}

impl Entry {
    /// Vendors name their suites after Debian's, so a suite alone does not tell.
    fn serves_debian(&self, file: &Path) -> bool {
        if let Some(keyring) = &self.signed_by {
            return self.has_main && keyring.contains("debian-archive");
        }
        let release = ["-security", "-updates", "/updates"]
            .iter()
            .find_map(|suffix| self.suite.strip_suffix(suffix))
            .unwrap_or(&self.suite);
        let own_file = file
            .file_stem()
            .is_some_and(|stem| stem == "sources" || stem == "debian");
        let folder = self.uri.trim_end_matches('/').rsplit('/').next();
        self.has_main
            && SUITES.lines().any(|suite| suite == release)
            && (own_file || matches!(folder, Some("debian" | "debian-security")))
    }

    fn archive(&self) -> Archive {
        if self.suite.ends_with("-security") || self.suite.ends_with("/updates") {
            Archive::Security
        } else {
            Archive::Main
        }
    }

    /// `mirror+file:` names a list of URLs, one a line, each maybe followed by tags.
    fn addresses(&self) -> Vec<Address> {
        let list = match self.uri.strip_prefix("mirror+file:") {
            Some(path) => text_of(path),
            None => self.uri.clone(),
        };
        let lines = list.lines();
        lines
            .filter_map(|line| line.split_whitespace().next()?.parse().ok())
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const KEYRING: &str = "/usr/share/keyrings/debian-archive-keyring.gpg";

    /// The main and the security URLs of an apt folder that holds these files.
    fn found(files: &[(&str, &str)]) -> String {
        let folder = tempfile::tempdir().unwrap();
        fs_err::create_dir(folder.path().join("sources.list.d")).unwrap();
        for (name, text) in files {
            let text = text.replace("APT", folder.path().to_str().unwrap());
            fs_err::write(folder.path().join(name), text.replace("KEYRING", KEYRING)).unwrap();
        }
        let files: Vec<_> = files.iter().map(|it| folder.path().join(it.0)).collect();
        let [main, security] =
            [Archive::Main, Archive::Security].map(|archive| addresses(&files, archive));
        format!("{main:?} {security:?}")
    }

    #[test]
    fn one_line_entries_give_debian_and_no_vendor() {
        let own = "# deb http://off.test/debian bookworm main\n\
                   deb cdrom:[Debian 12]/ bookworm main\n\
                   deb-src http://src.test/debian bookworm main\n\
                   deb\t[ arch=amd64 ] http://a.test/remote bookworm contrib main # near\r\n\
                   deb http://s.test/ bookworm-security main\n\
                   deb http://ubuntu.test/ubuntu noble main\n";
        let vendors = "deb http://v.test/debian bookworm stable\n\
                       deb http://v.test/prod bookworm main\n\
                       deb http://v.test/debian bookworm-pgdg main\n\
                       deb [signed-by=/k/vendor.gpg] http://v.test/debian bookworm main\n";
        let files = [
            ("sources.list", own),
            ("sources.list.d/vendor.list", vendors),
            (
                "sources.list.d/old.list.save",
                "deb http://old.test/debian sid main",
            ),
        ];
        assert_eq!(found(&files), "[http://a.test/remote] [http://s.test/]");
    }

    #[test]
    fn paragraphs_may_be_disabled_and_may_name_a_list_of_mirrors() {
        let text = "# first\nTypes: deb deb-src\n# note\nURIs: mirror+file://APT/mirrors\n\
                    Suites: future\nComponents: main\nSigned-By: KEYRING\n\n\n\
                    types: deb\nuris: https://s.test/x\nsuites: trixie-security\n\
                    components: main\nsigned-by: KEYRING\n\n\
                    Enabled: False\nTypes: deb\nURIs: https://off.test/debian\nSuites: trixie\n\
                    Components: main\n\n\
                    Types: deb\nURIs: https://v.test/debian\nSuites: trixie\nComponents: main\n\
                    Signed-By:\n -----BEGIN PGP PUBLIC KEY BLOCK-----\n .\n abc";
        let mirrors = "# near\nhttps://a.test/d\tpriority:1\n\nhttps://b.test/d\n";
        for text in [text.to_owned(), text.replace('\n', "\r\n")] {
            let files = [("sources.list.d/x.sources", &*text), ("mirrors", mirrors)];
            let expected = "[https://a.test/d, https://b.test/d] [https://s.test/x]";
            assert_eq!(found(&files), expected);
        }
    }
}
