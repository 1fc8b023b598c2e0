//! The logins of a `.netrc`, and of apt's `auth.conf`, which has the same form.

use std::path::{Path, PathBuf};

use url::Url;

/// A user and a password. It cannot be printed.
#[derive(Clone, Default)]
pub struct Login {
    /// The user.
    pub user: String,
    /// The password.
    pub password: String,
}

/// Each machine with its login. A `default` entry is left out, since it would go to any server.
#[derive(Clone, Default)]
pub struct Netrc(Vec<(String, Login)>);

impl Netrc {
    /// The user's own file, which pip and conda read.
    pub fn place() -> Option<PathBuf> {
        let named = std::env::var_os("NETRC").filter(|it| !it.is_empty());
        (named.map(PathBuf::from)).or_else(|| Some(dirs::home_dir()?.join(".netrc")))
    }

    /// Joins files, of which the first wins. One that cannot be read has no logins.
    pub fn read(files: impl IntoIterator<Item = impl AsRef<Path>>) -> Self {
        let texts = files.into_iter().flat_map(fs_err::read);
        let texts = texts.map(specnix_base::text::decode);
        Self(texts.flat_map(|text| Self::parse(&text).0).collect())
    }

    fn parse(text: &str) -> Self {
        let mut is_macro = false;
        let lines = text.lines().map(str::trim).filter(|line| {
            is_macro = line.starts_with("macdef") || (is_macro && !line.is_empty());
            !is_macro && !line.starts_with('#')
        });
        let (mut words, mut entries) = (lines.flat_map(words), Vec::new());
        while let Some(word) = words.next() {
            let mut value = || words.next().unwrap_or_default();
            match (word.to_ascii_lowercase().as_str(), entries.last_mut()) {
                ("machine", _) => entries.push((value(), Login::default())),
                ("default", _) => entries.push(Default::default()),
                ("login" | "user", Some((_, login))) => login.user = value(),
                ("password", Some((_, login))) => login.password = value(),
                ("account", _) => drop(value()),
                _ => {}
            }
        }
        Self(entries)
    }

    /// Makes an entry that names no scheme hold only for `https`, as it does in apt.
    #[must_use]
    pub fn as_apt_reads_it(mut self) -> Self {
        for (machine, _) in self.0.iter_mut().filter(|it| !it.0.contains("://")) {
            machine.insert_str(0, "https://");
        }
        self
    }

    /// The first login whose machine, `[SCHEME://]HOST[:PORT][/PATH]`, a URL is on.
    pub fn login_for(&self, url: &Url) -> Option<&Login> {
        let (host, port) = (url.host_str()?, url.port_or_known_default()?);
        let holds = |machine: &str| {
            let (scheme, rest) = machine.split_once("://").unwrap_or((url.scheme(), machine));
            let (server, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
            let servers = [host.to_owned(), format!("{host}:{port}")];
            scheme == url.scheme()
                && servers.contains(&server.to_ascii_lowercase())
                && Path::new(url.path()).starts_with(path)
        };
        let found = self.0.iter().find(|(machine, _)| holds(machine));
        found.map(|(_, login)| login)
    }
}

/// A word in double quotes may hold spaces, and a character after a backslash.
fn words(line: &str) -> Vec<String> {
    let (mut words, mut characters) = (Vec::new(), line.chars());
    while let Some(first) = characters.find(|it| !it.is_whitespace()) {
        let mut word = String::new();
        if first == '"' {
            while let Some(next) = characters.next().filter(|it| *it != '"') {
                word.extend(if next == '\\' {
                    characters.next()
                } else {
                    Some(next)
                });
            }
        } else {
            word.push(first);
            word.extend(characters.by_ref().take_while(|it| !it.is_whitespace()));
        }
        words.push(word);
    }
    words
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_login_is_for_its_own_machine_alone() {
        let netrc = Netrc::parse(
            "# machine x.test login no\nmacdef init\nmachine x.test login no\n\n\
             machine A.test\n login me\n password \"a \\\"b\"\n\
             machine b.test:81/debian login port password #1\n\
             machine http://c.test login plain\ndefault login any password any",
        );
        let found = |netrc: &Netrc, url: &str| {
            let login = netrc.login_for(&url.parse().unwrap());
            login.map_or(String::new(), |it| format!("{}:{}", it.user, it.password))
        };
        for (url, expected) in [
            ("http://a.test:8080/x", "me:a \"b"),
            ("https://b.test:81/debian/pool", "port:#1"),
            ("https://b.test:81/debian-other", ""),
            ("https://b.test/debian", ""),
            ("https://a.test.x.test", ""),
            ("https://x.test", ""),
        ] {
            assert_eq!(found(&netrc, url), expected, "{url}");
        }
        let apt = netrc.as_apt_reads_it();
        assert_eq!(found(&apt, "http://a.test"), "");
        assert_eq!(found(&apt, "http://c.test"), "plain:");
    }
}
