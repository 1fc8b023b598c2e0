//! The Python package index that pip would use.

use std::path::PathBuf;
use std::time::Duration;

use serde::de::DeserializeOwned;
use specnix_manifest::Address;
use update_informer::Check;
use update_informer::http_client::{HeaderMap, HttpClient};
use update_informer::registry::PyPI;
use url::Url;

use super::{address, text_of, variable};
use crate::endpoint::{Endpoint, Proxy};

/// A command's own section wins over `[global]`, in whichever file it is.
const SECTIONS: [&str; 3] = ["install", "download", "global"];

/// The index, and after it the extra ones.
pub(super) fn endpoints(defaults: Vec<Endpoint>) -> Result<Vec<Endpoint>, String> {
    let named = |file: PathBuf| (file.display().to_string(), text_of(file));
    let texts: Vec<_> = files().into_iter().map(named).collect();
    // Gives the value, with the variable or file that has it.
    let setting = |variables: &[&str], key: &str| {
        let mut set = variables.iter();
        let in_files = |section| {
            let mut texts = texts.iter();
            texts.find_map(|(name, text)| Some((value_in(text, section, key)?, name.clone())))
        };
        set.find_map(|name| Some((variable(name)?, (*name).to_owned())))
            .or_else(|| SECTIONS.into_iter().find_map(in_files))
    };
    let index = ["PIP_INDEX_URL", "UV_DEFAULT_INDEX", "UV_INDEX_URL"];
    let mut found = match setting(&index, "index-url") {
        Some((text, origin)) => vec![Endpoint::of_pages(address(&text, &origin)?)],
        None if defaults.is_empty() => {
            Vec::from_iter(built_in().map(|it| Endpoint::named("pypi", &it)))
        }
        None => defaults,
    };
    if let Some((texts, origin)) = setting(&["PIP_EXTRA_INDEX_URL"], "extra-index-url") {
        for text in texts.split_whitespace() {
            found.push(Endpoint::of_pages(address(text, &origin)?));
        }
    }
    if let Some((proxy, _)) = setting(&["PIP_PROXY"], "proxy") {
        for endpoint in &mut found {
            endpoint.proxy = Proxy::Via(proxy.clone());
        }
    }
    Ok(found)
}

/// The files that may hold settings, the one that wins first.
fn files() -> Vec<PathBuf> {
    let named = variable("PIP_CONFIG_FILE").map(PathBuf::from);
    if named
        .as_ref()
        .is_some_and(|it| it.as_os_str() == "/dev/null")
    {
        return Vec::new();
    }
    let environment = variable("VIRTUAL_ENV").or_else(|| variable("CONDA_PREFIX"));
    let of_user = [
        dirs::config_dir().map(|config| config.join("pip/pip.conf")),
        dirs::home_dir().map(|home| home.join(".pip/pip.conf")),
    ];
    // A file that the variable names takes the place of the user's.
    let is_named = named.as_ref().is_some_and(|it| it.exists());
    let shared = variable("XDG_CONFIG_DIRS").unwrap_or_else(|| "/etc/xdg".to_owned());
    (named.into_iter())
        .chain(environment.map(|it| PathBuf::from(it).join("pip.conf")))
        .chain(of_user.into_iter().flatten().filter(|_| !is_named))
        .chain(["/etc/pip.conf".into()])
        .chain(
            shared
                .rsplit(':')
                .map(|it| PathBuf::from(it).join("pip/pip.conf")),
        )
        .collect()
}

/// A value may go on in lines that are indented further than its key.
fn value_in(settings: &str, section: &str, key: &str) -> Option<String> {
    let is_setting = |line: &&str| !line.trim().is_empty() && !line.trim().starts_with(['#', ';']);
    let mut lines = settings.lines().filter(is_setting).peekable();
    let indent = |line: &str| line.len() - line.trim_start().len();
    let mut is_inside = false;
    while let Some(line) = lines.next() {
        if let Some(name) = line.trim().strip_prefix('[') {
            is_inside = name.split(']').next()?.eq_ignore_ascii_case(section);
        } else if let Some((name, value)) = line.split_once(['=', ':']) {
            let more = std::iter::from_fn(|| lines.next_if(|it| indent(it) > indent(line)));
            let value = more.fold(value.to_owned(), |value, line| value + line);
            if is_inside && name.trim().to_ascii_lowercase().replace('_', "-") == key {
                return Some(value.trim().to_owned()).filter(|it| !it.is_empty());
            }
        }
    }
    None
}

/// The default index, for a machine without pip.
///
/// `update-informer` knows it, and tells it only to its HTTP client. This one sends nothing, and
/// hands back the URL as its error.
fn built_in() -> Option<Address> {
    struct Echo;

    impl HttpClient for Echo {
        fn get<T: DeserializeOwned>(
            url: &str,
            _: Duration,
            _: HeaderMap<'_>,
        ) -> update_informer::Result<T> {
            Err(url.into())
        }
    }

    // With no interval, it keeps no cache file.
    let informer = update_informer::new(PyPI, "pip", "0.0.0").interval(Duration::ZERO);
    let asked = informer.http_client(Echo).check_version().err()?;
    let url = Url::parse(&asked.to_string()).ok()?;
    url.origin().ascii_serialization().parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn there_is_a_default_without_pip() {
        let address = built_in().unwrap();
        assert_eq!(
            (address.url().scheme(), address.url().path()),
            ("https", "/")
        );
    }

    #[test]
    fn a_value_is_that_of_its_section_and_may_take_several_lines() {
        let text = "[list]\nindex-url = x\n[global]\n  # index-url = y\n  extra-index-url =\n    \
                    a\n\n    b\n  Index_url: https://a.test/simple\n";
        let value = |section, key| value_in(text, section, key);
        assert_eq!(
            value("global", "index-url").unwrap(),
            "https://a.test/simple"
        );
        assert_eq!(value("global", "extra-index-url").unwrap(), "a    b");
        assert_eq!(value("install", "index-url"), None);
    }
}
