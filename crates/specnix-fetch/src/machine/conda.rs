//! A channel's addresses, as conda and mamba would find them.

use std::collections::BTreeMap;
use std::env;
use std::path::PathBuf;

use rattler_conda_types::ChannelConfig;
use serde::Deserialize;
use specnix_manifest::Address;

use super::text_of;

/// The keys of a `.condarc` that move a channel.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Settings {
    mirrored_channels: BTreeMap<String, Vec<String>>,
    custom_channels: BTreeMap<String, String>,
    channels: Vec<String>,
    channel_alias: Option<String>,
}

pub(super) fn addresses(channel: &str) -> Vec<Address> {
    let files = [
        env::var_os("CONDARC").map(PathBuf::from),
        dirs::home_dir().map(|home| home.join(".mambarc")),
        dirs::home_dir().map(|home| home.join(".condarc")),
        dirs::config_dir().map(|config| config.join("conda/.condarc")),
        dirs::config_dir().map(|config| config.join("conda/condarc")),
        Some("/etc/conda/.condarc".into()),
        Some("/etc/conda/condarc".into()),
    ];
    let texts: Vec<_> = files.iter().flatten().map(text_of).collect();
    from_settings(channel, env::var("CONDA_CHANNEL_ALIAS").ok(), &texts)
}

/// The first text that moves the channel wins; failing that, the first alias.
fn from_settings(channel: &str, mut alias: Option<String>, texts: &[String]) -> Vec<Address> {
    let parse = |text: &String| text.parse::<Address>().ok();
    for text in texts {
        let settings: Settings = serde_yaml::from_str(text)
            .inspect_err(|error| tracing::debug!(at = ?error.location(), "a condarc is not read"))
            .unwrap_or_default();
        let mirrored = settings.mirrored_channels.get(channel);
        let custom = settings.custom_channels.get(channel).and_then(parse);
        let listed = settings.channels.iter().filter_map(parse);
        let moved: Vec<_> = (mirrored.into_iter().flatten().filter_map(parse))
            .chain(custom.map(|base| base.join(channel)))
            .chain(listed.filter(|address| address.without_last(channel) != *address))
            .collect();
        if !moved.is_empty() {
            return moved;
        }
        alias = alias.or(settings.channel_alias);
    }
    let built_in = || ChannelConfig::default_with_root_dir(PathBuf::new()).channel_alias;
    let alias = parse(&alias.unwrap_or_else(|| built_in().into()));
    alias.iter().map(|base| base.join(channel)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_way_to_move_a_channel_is_followed() {
        for text in [
            "channel_alias: https://a.test/m",
            "custom_channels:\r\n  conda-forge: https://a.test/m/\r\nchannel_alias: https://b.test",
            "mirrored_channels: {conda-forge: ['https://a.test/m/conda-forge']}",
            "channels: [defaults, 'https://b.test/other', 'https://a.test/m/conda-forge']",
        ] {
            let found = from_settings("conda-forge", None, &[String::new(), text.to_owned()]);
            assert_eq!(
                format!("{found:?}"),
                "[https://a.test/m/conda-forge]",
                "{text}"
            );
        }
    }
}
