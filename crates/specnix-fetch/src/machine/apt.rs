//! apt's settings: where its source lists are, its logins and its proxies.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use specnix_base::best_effort::logged;
use specnix_manifest::Netrc;

use super::apt_lists::{self, Archive, NO};
use super::files_in;
use crate::endpoint::{Endpoint, Proxy};

/// By their names in lower case. There are none on a machine without apt.
static SETTINGS: LazyLock<BTreeMap<String, String>> = LazyLock::new(|| {
    let mut command = Command::new("apt-config");
    let output = logged(command.args(["dump", "--format", "%f %v%n"]).output());
    let text = specnix_base::text::decode(output.map(|it| it.stdout).unwrap_or_default());
    let pairs = text.lines().filter_map(|line| line.split_once(' '));
    let set = pairs.filter(|(_, value)| !value.is_empty());
    set.map(|(name, value)| (name.to_ascii_lowercase(), value.to_owned()))
        .collect()
});

pub(super) fn endpoints(archive: Archive) -> Vec<Endpoint> {
    let lists = files("sourcelist", "sourceparts", "sources.list");
    let mut logins = files("netrc", "netrcparts", "auth.conf");
    logins.retain(|it| it.extension().is_some_and(|it| it == "conf"));
    let logins = Netrc::read(logins).as_apt_reads_it();
    let addresses = apt_lists::addresses(&lists, archive).into_iter();
    let endpoint = |address: specnix_manifest::Address| Endpoint {
        proxy: proxy(address.url()),
        ..Endpoint::at(address.with_login_from(&logins))
    };
    addresses.map(endpoint).collect()
}

/// Whether this machine's owner has told apt to pass over `Valid-Until`, as for a snapshot.
pub(crate) fn takes_expired() -> bool {
    let checks = SETTINGS.get("acquire::check-valid-until");
    checks.is_some_and(|it| NO.contains(&&*it.to_lowercase()))
}

/// The file that one setting names, and those in the folder that another does.
fn files(file: &str, folder: &str, usual: &str) -> Vec<PathBuf> {
    let setting = |name: &str, usual: &str| SETTINGS.get(name).map_or(usual, |it| it).to_owned();
    let top = Path::new(&setting("dir", "/")).join(setting("dir::etc", "etc/apt"));
    let below = |name: &str, usual: &str| top.join(setting(&format!("dir::etc::{name}"), usual));
    let mut files = files_in(&below(folder, &format!("{usual}.d")));
    files.insert(0, below(file, usual));
    files
}

/// A host's own setting wins, and `https` takes what is set for `http` unless it has its own.
fn proxy(url: &url::Url) -> Proxy {
    let of_host = format!("::{}", url.host_str().unwrap_or_default());
    let mut names = [of_host.as_str(), ""].into_iter().flat_map(|host| {
        [url.scheme(), "http"].map(|scheme| format!("acquire::{scheme}::proxy{host}"))
    });
    match names.find_map(|name| SETTINGS.get(&name)) {
        None => Proxy::OfEnvironment,
        Some(it) if it == "DIRECT" || it == "false" => Proxy::Direct,
        Some(url) => Proxy::Via(url.clone()),
    }
}
