//! The Python package index that pip would use.

use std::env;
use std::path::PathBuf;
use std::time::Duration;

use serde::de::DeserializeOwned;
use specnix_manifest::Address;
use update_informer::Check;
use update_informer::http_client::{HeaderMap, HttpClient};
use update_informer::registry::PyPI;
use url::Url;

use super::text_of;

/// The index's address less `simple/`: the folder that also holds `packages/`.
pub(super) fn address() -> Option<Address> {
    let files = [
        env::var_os("PIP_CONFIG_FILE").map(PathBuf::from),
        dirs::config_dir().map(|config| config.join("pip/pip.conf")),
        dirs::home_dir().map(|home| home.join(".pip/pip.conf")),
        Some("/etc/pip.conf".into()),
        Some("/etc/xdg/pip/pip.conf".into()),
    ];
    let variables = ["PIP_INDEX_URL", "UV_DEFAULT_INDEX", "UV_INDEX_URL"];
    let mut settings = files.iter().flatten().map(text_of);
    let index = (variables.iter())
        .find_map(|name| env::var(name).ok().filter(|value| !value.is_empty()))
        .or_else(|| settings.find_map(|text| index_url(&text)))
        .or_else(built_in)?;
    Some(index.parse::<Address>().ok()?.without_last("simple"))
}

/// A command's own section wins over `[global]`.
fn index_url(settings: &str) -> Option<String> {
    let (mut section, mut global) = ("", None);
    for line in settings.lines().map(str::trim) {
        if line.starts_with('[') {
            section = line;
        } else if let Some((key, value)) = line.split_once(['=', ':'])
            && key.trim().to_ascii_lowercase().replace('_', "-") == "index-url"
        {
            match section {
                "[install]" | "[download]" => return Some(value.trim().to_owned()),
                "[global]" => global = Some(value.trim().to_owned()),
                _ => {}
            }
        }
    }
    global
}

/// The default index, for a machine without pip.
///
/// `update-informer` knows it, and tells it only to its HTTP client. This one sends nothing, and
/// hands back the URL as its error.
fn built_in() -> Option<String> {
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
    Some(url.origin().ascii_serialization())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn there_is_a_default_without_pip() {
        let address: Address = built_in().unwrap().parse().unwrap();
        assert_eq!(
            (address.url().scheme(), address.url().path()),
            ("https", "/")
        );
    }

    #[test]
    fn only_the_index_of_a_section_that_downloads_counts() {
        let global = "[list]\nindex-url = x\n[global]\r\n# index-url = y\nextra-index-url = z\n\
                      index_url: https://a.test/simple\r\n";
        assert_eq!(index_url(global).unwrap(), "https://a.test/simple");
        let both = format!("{global}[install]\nindex-url=https://b.test/simple");
        assert_eq!(index_url(&both).unwrap(), "https://b.test/simple");
        assert_eq!(index_url("[global]\ncert = /c"), None);
    }
}
