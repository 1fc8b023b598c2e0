//! Keeps the passwords and tokens of URLs apart from all that is stored or shown.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::LazyLock;

use regex::Regex;
use specnix_base::digest::Digest;

const MASK: &str = "***";

/// Over HTTP a user's name alone may be a token. A password may hold a `/` that nobody escaped.
static LOGIN: LazyLock<Regex> = LazyLock::new(|| {
    let login = r#"[^/\s"]+|[^/\s"@:\[]+:[0-9]*[^0-9/\s"'?#][^\s"@]*"#;
    let pattern = format!(r"(?i-u:(https?|ftps?|git|ssh))://({login})@");
    Regex::new(&pattern).expect("the pattern is valid")
});

static QUERY_SECRET: LazyLock<Regex> = LazyLock::new(|| {
    let names = "token|secret|pass|password|passwd|pwd|sig|signature|credential|auth|key|jwt|code";
    let pattern = format!(r#"([?&](?i-u:[\w.-]*(?:{names}))=)([^&#\s"'`*\\]+)"#);
    Regex::new(&pattern).expect("the pattern is valid")
});

/// What was taken out of some URLs.
#[derive(Clone, Default)]
pub struct Credentials {
    /// Each whole URL, by its [public](public_urls) form.
    urls: BTreeMap<String, String>,
}

/// A password or a token in a URL.
struct Secret<'a> {
    value: &'a str,
    /// The value with the signs around it, and what takes their place.
    written: String,
    public: String,
}

impl Secret<'_> {
    fn password(&self) -> &str {
        let after_name = self.value.split_once(':').map(|it| it.1);
        after_name
            .filter(|it| !it.is_empty())
            .unwrap_or(self.value.trim_end_matches(':'))
    }
}

impl Credentials {
    /// Leaves a URL in its public form, and remembers the whole one.
    pub fn take_from(&mut self, url: &mut String) {
        let public = public_urls(url);
        if public != *url {
            // A fragment only names the file, and is gone by the time of the download.
            let fragment = public.find('#').map_or("", |at| &public[at..]);
            let less_fragment = |it: &str| it.strip_suffix(fragment).unwrap_or(it).to_owned();
            self.urls.insert(less_fragment(&public), less_fragment(url));
            self.urls.insert(public.clone(), std::mem::take(url));
            *url = public;
        }
    }

    /// The URL to connect to.
    pub fn restore(&self, url: &str) -> String {
        self.urls.get(url).map_or(url, String::as_str).to_owned()
    }

    /// Adds another's.
    pub fn extend(&mut self, other: &Self) {
        self.urls.extend(other.urls.clone());
    }

    /// A script less these credentials. Other URLs in it stay, since it may need them.
    pub fn remove_from(&self, text: &str) -> String {
        remove(text, self.secrets())
    }

    /// A spec or a manifest less these credentials, and with any macro that holds one masked.
    pub fn remove_from_file(&self, bytes: &[u8]) -> Vec<u8> {
        let text = String::from_utf8_lossy(bytes);
        let mut public = self.remove_from(&text);
        for password in self.secrets().map(|it| it.password().to_owned()) {
            let password = regex::escape(&password);
            let definition =
                format!(r#"(?m)(%(?:global|define)\s+\w+\s+|=\s*["']){password}(["']|\s*$)"#);
            let definition = Regex::new(&definition).expect("the password is escaped");
            public = definition.replace_all(&public, "${1}***${2}").into_owned();
        }
        if public == text {
            bytes.to_vec()
        } else {
            public.into_bytes()
        }
    }

    /// A setting without any credentials. A macro's whole value may be one of these passwords.
    pub fn mask_setting(&self, setting: &str) -> String {
        let is_it = |it: Secret| [it.value, it.password()].contains(&setting);
        if !setting.is_empty() && self.secrets().any(is_it) {
            return MASK.to_owned();
        }
        public_urls(setting)
    }

    fn secrets(&self) -> impl Iterator<Item = Secret<'_>> {
        self.urls.values().flat_map(|url| secrets_in(url))
    }
}

impl fmt::Debug for Credentials {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.urls.keys()).finish()
    }
}

/// A text in which no URL has a password or a token. Each still tells which file it names.
pub fn public_urls(text: &str) -> String {
    let urls = text.split_whitespace();
    let urls = urls.filter(|it| it.contains("://") && it.contains(['@', '?']));
    remove(text, urls.flat_map(secrets_in))
}

/// Masks, in every URL of a text, the user and password, a conda token, and the query's values.
///
/// It is for messages. What is stored takes [`public_urls`], which keeps files apart.
pub fn without_credentials(text: &str) -> String {
    static MASKS: LazyLock<[(Regex, &str); 3]> = LazyLock::new(|| {
        let masks = [
            (r"://[^/ \n]*@", "://***@"),
            (r"(://[^/ \n]+/t/)[^/ \n]+", "${1}***"),
            (r"([?&][A-Za-z0-9_.-]+=)[^&#' \n]+", "${1}***"),
        ];
        masks.map(|(pattern, mask)| (Regex::new(pattern).expect("the patterns are valid"), mask))
    });
    MASKS.iter().fold(text.to_owned(), |text, (pattern, mask)| {
        pattern.replace_all(&text, *mask).into_owned()
    })
}

fn remove<'a>(text: &str, secrets: impl Iterator<Item = Secret<'a>>) -> String {
    secrets.fold(text.to_owned(), |text, it| {
        text.replace(&it.written, &it.public)
    })
}

fn secrets_in(url: &str) -> impl Iterator<Item = Secret<'_>> {
    let logins = LOGIN.captures_iter(url).filter_map(|found| {
        let (_, [scheme, value]) = found.extract();
        let public = match value {
            MASK => return None,
            _ if scheme.eq_ignore_ascii_case("ssh") => format!("://{}@", value.split_once(':')?.0),
            _ => "://".to_owned(),
        };
        Some(Secret {
            value,
            written: format!("://{value}@"),
            public,
        })
    });
    let in_query = QUERY_SECRET.captures_iter(url).map(|found| {
        let (written, [name, value]) = found.extract();
        // A token may be all that tells two files apart, so a few digits of its hash stay.
        let is_password = ["pass", "pwd"].map(|it| name.to_ascii_lowercase().contains(it));
        let digits = if is_password.contains(&true) { 0 } else { 6 };
        Secret {
            value,
            written: written.to_owned(),
            public: format!("{name}{MASK}{:.digits$}", Digest::of(value).to_string()),
        }
    });
    logins.chain(in_query)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_url_loses_its_secrets_and_gets_them_back() {
        for (whole, public) in [
            ("https://me:p@ss@a.test/x", "https://a.test/x"),
            ("HTTP://token@a.test:81/x#/y", "HTTP://a.test:81/x#/y"),
            ("https://me:a/b#c@a.test/x", "https://a.test/x"),
            ("ssh://me:pw@a.test/x", "ssh://me@a.test/x"),
            (
                "http://a.test/?Password=p&v=1",
                "http://a.test/?Password=***&v=1",
            ),
            ("http://a.test/?key=a", "http://a.test/?key=***ca9781"),
            (
                "http://a.test/?job_token=a",
                "http://a.test/?job_token=***ca9781",
            ),
        ] {
            let (mut credentials, mut url) = (Credentials::default(), whole.to_owned());
            credentials.take_from(&mut url);
            assert_eq!([&url, &public_urls(&url)], [public; 2]);
            assert_eq!(credentials.restore(&url), whole);
            assert_eq!(credentials.remove_from(whole), public);
        }
    }

    #[test]
    fn what_is_no_secret_stays() {
        for text in [
            "ssh://git@a.test/x",
            "git@a.test:x",
            "https://a.test:81/@scope/x?id=7",
            "https://***@a.test/?token=***",
            r#"["https://a.test","me@b.test"]"#,
        ] {
            assert_eq!(public_urls(text), text);
        }
    }
}
