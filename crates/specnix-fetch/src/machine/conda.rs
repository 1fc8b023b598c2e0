//! A channel's URLs, as conda and mamba would find them.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use rattler_conda_types::ChannelConfig;
use regex::{Captures, Regex};
use serde_yaml::Value;
use specnix_manifest::Address;

use super::{address, files_in, text_of, variable};
use crate::endpoint::{Endpoint, Proxy};

static VARIABLE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\$(?:\{(\w+)\}|(\w+))").expect("the pattern is valid"));

/// What one file or variable sets, with its name.
type Settings = (String, Value);

pub(super) fn endpoints(channel: &str, defaults: Vec<Endpoint>) -> Result<Vec<Endpoint>, String> {
    let mut all = Vec::new();
    for (name, key) in [
        ("CONDA_CHANNELS", "channels"),
        ("CONDA_CHANNEL_ALIAS", "channel_alias"),
    ] {
        let values = variable(name).map(|it| it.split(',').map(Value::from).collect::<Value>());
        let mapping = values.map(|it| serde_yaml::Mapping::from_iter([(key.into(), it)]));
        all.extend(mapping.map(|it| (name.to_owned(), it.into())));
    }
    for file in files() {
        let name = file.display().to_string();
        let settings = serde_yaml::from_str(&text_of(&file)).map_err(|error| {
            let line = error.location().map_or(1, |it| it.line());
            format!("{name}:{line} is not YAML")
        })?;
        all.push((name, settings));
    }
    let mut found: Vec<_> = moved(channel, &all)?
        .into_iter()
        .map(Endpoint::at)
        .collect();
    if found.is_empty() {
        found = defaults;
    }
    if found.is_empty() {
        let alias = ChannelConfig::default_with_root_dir(PathBuf::new()).channel_alias;
        found.push(Endpoint::at(
            address(alias.as_str(), "conda")?.join(channel),
        ));
    }
    for endpoint in &mut found {
        let url = endpoint.address.url();
        let server = format!("{}://{}", url.scheme(), url.host_str().unwrap_or_default());
        let proxy = [&server, url.scheme(), "all"].into_iter().find_map(|key| {
            let mut set = all.iter().flat_map(|it| texts(&it.1["proxy_servers"][key]));
            set.next()
        });
        endpoint.proxy = proxy.map_or(Proxy::OfEnvironment, Proxy::Via);
    }
    Ok(found)
}

/// The files that may hold settings, the one that wins first.
fn files() -> Vec<PathBuf> {
    let named = |name| variable(name).map(PathBuf::from);
    let in_home = |path| dirs::home_dir().map(|home| home.join(path));
    let in_folder = |folder: Option<PathBuf>| {
        [".mambarc", "condarc.d", "condarc", ".condarc"].map(|it| Some(folder.as_ref()?.join(it)))
    };
    let installed = named("CONDA_EXE").and_then(|it| Some(it.parent()?.parent()?.to_owned()));
    let shared = [
        in_home(".conda"),
        in_home(".config/conda"),
        dirs::config_dir().map(|it| it.join("conda")),
        dirs::config_dir().map(|it| it.join("mamba")),
        named("MAMBA_ROOT_PREFIX"),
        named("CONDA_ROOT").or(installed),
        Some("/var/lib/conda".into()),
        Some("/etc/conda".into()),
    ];
    let places = ([named("MAMBARC"), named("CONDARC")].into_iter())
        .chain(in_folder(named("CONDA_PREFIX")))
        .chain([".mambarc", ".condarc"].map(in_home))
        .chain(shared.into_iter().flat_map(in_folder));
    let is_yaml = |it: &Path| it.extension().is_some_and(|it| it == "yml" || it == "yaml");
    let with_parts = |place: PathBuf| {
        let parts = files_in(&place).into_iter().rev().filter(|it| is_yaml(it));
        parts.chain(place.is_file().then_some(place))
    };
    places.flatten().flat_map(with_parts).collect()
}

/// The first settings that move the channel win; failing that, the first alias.
fn moved(channel: &str, all: &[Settings]) -> Result<Vec<Address>, String> {
    let parsed = |text: &String, origin: &str| match VARIABLE.captures(text) {
        Some(unset) if unset.get(1).is_some() => {
            Err(format!("{origin} uses {}, which is not set", &unset[0]))
        }
        _ => address(text, origin),
    };
    for (origin, settings) in all {
        let is_it = |it: &String| it.trim_end_matches('/').ends_with(&format!("/{channel}"));
        let listed = texts(&settings["channels"]).into_iter().filter(is_it);
        let custom = texts(&settings["custom_channels"][channel]).into_iter();
        let mut found = texts(&settings["mirrored_channels"][channel]);
        found.extend(texts(&settings["custom_multichannels"][channel]));
        found.extend(custom.map(|it| format!("{}/{channel}", it.trim_end_matches('/'))));
        found.extend(listed);
        // A name, such as that of a label, is below the alias.
        found.retain(|it| it.contains("://") || it.starts_with(['/', '$']));
        if !found.is_empty() {
            return found.iter().map(|it| parsed(it, origin)).collect();
        }
    }
    let mut aliases = all.iter().flat_map(|(origin, settings)| {
        let set = texts(&settings["channel_alias"]).into_iter();
        set.map(move |it| Ok(parsed(&it, origin)?.join(channel)))
    });
    aliases.next().into_iter().collect()
}

/// A text or a list of them, with the values of the variables that are set.
fn texts(value: &Value) -> Vec<String> {
    let expanded = |found: &Captures<'_>| {
        let name = found.get(1).or(found.get(2)).map_or("", |it| it.as_str());
        std::env::var(name).unwrap_or_else(|_| found[0].to_owned())
    };
    match value {
        Value::String(text) => vec![VARIABLE.replace_all(text, expanded).into_owned()],
        Value::Sequence(items) => items.iter().flat_map(texts).collect(),
        _ => Vec::new(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_way_to_move_a_channel_is_followed() {
        for text in [
            "channels:\nchannel_alias: https://a.test/m",
            "custom_channels:\r\n  conda-forge: https://a.test/m/\r\nchannel_alias: https://b.test",
            "mirrored_channels: {conda-forge: ['https://a.test/m/conda-forge']}",
            "custom_multichannels: {conda-forge: ['https://a.test/m/conda-forge']}",
            "channels: [defaults, 'https://b.test/other', 'https://a.test/m/conda-forge']",
        ] {
            let all = ["", text].map(|it| (String::new(), serde_yaml::from_str(it).unwrap()));
            assert_eq!(
                format!("{:?}", moved("conda-forge", &all).unwrap()),
                "[https://a.test/m/conda-forge]",
                "{text}"
            );
        }
    }
}
