//! A conda channel, and those of its packages that go with one CUDA release.
//!
//! Only `.conda` files with a SHA-256 are read. An index's `base_url` is not, so the packages must
//! lie beside it. Nothing says whether an index has changed, so it is downloaded at each opening.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Read as _};
use std::path::Path;
use std::rc::Rc;

use rattler_conda_types::{NamelessMatchSpec, ParseStrictness, Version};
use serde::Deserialize;
use serde::de::IgnoredAny;
use specnix_base::digest::Digest;
use specnix_fetch::{Download, Fetcher, Origin};

use super::Error;
use super::catalog::{self, Catalog, CatalogBuilder};
use super::index::{Candidate, Index, Relation};
use super::repositories::NamedRepository;

pub(super) const SUBDIRS: [&str; 2] = ["linux-64", "noarch"];

/// Unpacked. Nothing vouches for an index's size, and it is held in memory.
const LONGEST_INDEX: u64 = 1 << 30;

/// The empty package through which every CUDA package states the releases that it belongs to.
const RELEASE_MARKER: &str = "cuda-version";

/// In a catalog: the text of each of a package's entries, from its file's name on.
const PACKAGE: &str = "package";

/// A channel's indexes.
pub(super) struct Channel {
    name: String,
    mirror: String,
    pub omit: Vec<String>,
    /// One for each of [`SUBDIRS`].
    catalogs: Vec<Catalog>,
}

#[derive(Deserialize)]
struct PackageRecord {
    version: String,
    build: String,
    #[serde(default)]
    build_number: u64,
    #[serde(default)]
    depends: Vec<String>,
    #[serde(default)]
    constrains: Vec<String>,
    license: Option<String>,
    /// Without one, the file cannot be pinned.
    sha256: Option<Digest>,
    size: u64,
    #[serde(default)]
    timestamp: u64,
}

/// The packages of a channel that belong to one CUDA release.
#[derive(Clone)]
pub(super) struct ChannelIndex {
    pub channel: Rc<Channel>,
    pub version: String,
    /// The dependencies that are not followed.
    pub omit: Vec<String>,
}

impl Channel {
    /// conda's indexes are not signed, so they are only as trustworthy as their URL.
    pub(super) fn open(
        repository: NamedRepository,
        fetcher: &Fetcher,
        cache: &Path,
    ) -> Result<Self, Error> {
        let (name, mirror) = (repository.name, repository.mirror());
        let open = |subdir| {
            let path = format!("{subdir}/repodata.json");
            let file = catalog::place(cache, fetcher.cache_name(mirror, &path));
            let get = |ending| {
                let origin = Origin::in_repository(mirror, &format!("{path}{ending}"));
                fetcher.get(&origin).map(|packed| (ending, packed))
            };
            let (ending, packed) = match get(".zst") {
                Err(offline @ specnix_fetch::Error::Offline(_)) => {
                    return Ok(Catalog::read(&file).ok_or(offline)?);
                }
                // A channel need only serve the plain file.
                Err(error) if error.may_be_absence() => get("")?,
                packed => packed?,
            };
            Catalog::of_index(&file, Digest::of(&packed), |builder| {
                let text = specnix_base::compression::decompress(ending, packed.as_slice())
                    .and_then(|plain| io::read_to_string(plain.take(LONGEST_INDEX)))
                    .map_err(|cause| Error::unreadable(name, &path, cause))?;
                if text.len() as u64 == LONGEST_INDEX {
                    return Err(Error::malformed(name, format!("{path}, at over 1 GiB,")));
                }
                add_entries(builder, &text).ok_or_else(|| Error::malformed(name, &path))
            })
        };
        Ok(Self {
            name: name.to_owned(),
            mirror: mirror.to_owned(),
            omit: repository.settings.omit.clone().unwrap_or_default(),
            catalogs: SUBDIRS.into_iter().map(open).collect::<Result<_, _>>()?,
        })
    }

    /// Those of a package's files that can be pinned.
    pub(super) fn files(&self, package: &str) -> Result<Vec<Download>, Error> {
        let file = |(path, record): (String, PackageRecord)| {
            Some(Download {
                origin: Origin::in_repository(&self.mirror, &path),
                size: record.size,
                sha256: record.sha256?,
            })
        };
        Ok(self
            .records(package)?
            .into_iter()
            .filter_map(file)
            .collect())
    }

    /// A package's records, each with its file's path.
    fn records(&self, package: &str) -> Result<Vec<(String, PackageRecord)>, Error> {
        let mut records = Vec::new();
        for (subdir, catalog) in SUBDIRS.iter().zip(&self.catalogs) {
            for entry in catalog.get(PACKAGE, package) {
                let (file, value) = entry.split_once('"').unwrap_or((entry, ""));
                let path = format!("{subdir}/{file}");
                let record = serde_json::from_str(value.trim_start().trim_start_matches(':'));
                let record = record.map_err(|it| Error::unreadable(&self.name, &path, it))?;
                records.push((path, record));
            }
        }
        Ok(records)
    }
}

/// Adds the entries of `packages.conda`, unless the text is no index. The rest of it is not parsed,
/// and a record with wrong fields is an error only when it is used.
fn add_entries(builder: &mut CatalogBuilder, text: &str) -> Option<()> {
    const KEY: &str = "\"packages.conda\"";
    let text = text.trim();
    // Only a key has a colon after it: inside a string, its quotes would be escaped.
    let mut keys = memchr::memmem::find_iter(text.as_bytes(), KEY);
    let Some(table) = keys.find_map(|at| after(':', &text[at + KEY.len()..])) else {
        let text = specnix_base::text::decode(text);
        return (text.is_empty() || serde_json::from_str::<IgnoredAny>(&text).is_ok())
            .then_some(());
    };
    let mut rest = after('{', table)?;
    while after('}', rest).is_none() {
        let entry = after('"', after(',', rest).unwrap_or(rest))?;
        let (file, value) = entry.split_once('"')?;
        let value = after(':', value)?;
        let mut values = serde_json::Deserializer::from_str(value).into_iter::<IgnoredAny>();
        values.next()?.ok()?;
        rest = &value[values.byte_offset()..];
        if let Some(name) = file.rsplitn(3, '-').nth(2) {
            builder.add(PACKAGE, name, &entry[..entry.len() - rest.len()]);
        }
    }
    Some(())
}

fn after(mark: char, text: &str) -> Option<&str> {
    text.trim_start().strip_prefix(mark)
}

impl Index for ChannelIndex {
    fn versions(&self, name: &str) -> Result<Vec<Candidate>, Error> {
        let channel = &self.channel;
        let mut ranked = BTreeMap::new();
        for (path, record) in channel.records(name)? {
            let Some(sha256) = record.sha256 else {
                continue;
            };
            let [mut depends, mut constrains] = [&record.depends, &record.constrains]
                .map(|texts| texts.iter().map(|it| relation(it)).collect::<Vec<_>>());
            let markers = depends.iter().chain(&constrains);
            let markers = markers.filter(|it| it.name == RELEASE_MARKER);
            let mut releases = markers.filter_map(|it| it.constraint.as_ref());
            if !releases.all(|releases| self.allows(releases, &self.version, None)) {
                continue;
            }
            // Names such as `__glibc` describe the machine, and are not packages.
            let is_followed = |Relation { name, .. }: &Relation| {
                name != RELEASE_MARKER && !name.starts_with("__") && !self.omit.contains(name)
            };
            depends.retain(is_followed);
            constrains.retain(is_followed);
            let version = record.version.parse::<Version>();
            let version = version.map_err(|it| Error::unreadable(&channel.name, &path, it))?;
            // A later release's libnvjitlink would do, but NVIDIA's rpm of this name has its own.
            let is_own = record.version.starts_with(&format!("{}.", self.version));
            let rank = (is_own, version, record.build_number, record.timestamp);
            let candidate = Candidate {
                version: record.version,
                build: Some(record.build),
                repository: channel.mirror.clone(),
                path: path.clone(),
                size: record.size,
                sha256,
                licence: record.license,
                source_version: None,
                depends: depends.into_iter().map(|it| vec![it]).collect(),
                conflicts: Vec::new(),
                constrains,
                provides: Vec::new(),
            };
            ranked.insert((Reverse(rank), path), candidate);
        }
        Ok(ranked.into_values().collect())
    }

    fn allows(&self, constraint: &str, version: &str, build: Option<&str>) -> bool {
        let spec = NamelessMatchSpec::from_str(constraint, ParseStrictness::Lenient);
        let (Ok(spec), Ok(version)) = (spec, version.parse::<Version>()) else {
            return false;
        };
        let builds = spec.build.zip(build);
        spec.version.is_none_or(|it| it.matches(&version))
            && builds.is_none_or(|(wanted, build)| wanted.matches(build))
    }

    fn names(&self) -> Vec<&str> {
        let catalogs = self.channel.catalogs.iter();
        let names: BTreeSet<_> = catalogs.flat_map(|it| it.names(PACKAGE)).collect();
        names.into_iter().collect()
    }
}

fn relation(text: &str) -> Relation {
    let end = text.find([' ', '<', '>', '=', '!', '~', '[']);
    let (name, constraint) = text.split_at(end.unwrap_or(text.len()));
    Relation {
        name: name.to_owned(),
        constraint: Some(constraint.trim().to_owned()).filter(|it| !it.is_empty()),
    }
}
