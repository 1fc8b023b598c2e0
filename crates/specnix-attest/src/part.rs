//! One thing that went into a result: a package, a source or a patch.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use regex::Regex;
use serde::Serialize;
use specnix_base::PLATFORM;
use specnix_fetch::{Download, GitTree, Origin, PackageFormat};
use specnix_gpu::Arch;
use specnix_manifest::{Remote, without_credentials};
use specnix_plan::{Local, NodeId, SpecBuild};
use specnix_resolve::{Lock, Package};

use super::distribution::Distribution;
use super::licence::Licence;
use super::purl::purl;
use super::statement::Hash;

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum Role {
    /// A package built from a spec.
    Built,
    /// A package that came as binaries.
    Prebuilt,
    Source,
    Patch,
}

/// What made a hash trustworthy when it was pinned. Every use checks the bytes against that hash.
#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum Authentication {
    /// An index that one of the repository's keys has signed.
    SignedIndex,
    /// The same, from a repository whose index may be past its date.
    SignedIndexMaybeExpired,
    /// An index that only the connection to the mirror vouched for.
    UnsignedIndex,
    /// Nothing: the hash is that of the first download.
    FirstDownload,
    /// A commit id, whose signature is not checked.
    GitCommit,
    /// It is a file of the project.
    ProjectFile,
}

pub(super) struct Part<'a> {
    pub role: Role,
    pub name: String,
    pub version: Option<String>,
    /// Debian's indexes state none, and sources have none.
    pub licence: Option<Licence>,
    pub purl: String,
    /// The name and version of a Debian package's source, by which advisories go.
    pub source_package: Option<(String, String)>,
    /// How it came in. A built package has none.
    pub pin: Option<Pin>,
    /// Where a built package comes from.
    pub build: Option<&'a SpecBuild>,
    pub arches: BTreeSet<Arch>,
    pub made_from: Vec<&'a NodeId>,
}

pub(super) struct Pin {
    pub hash: Hash,
    /// A repository's name and a path in it, a URL of the lock, or a path in the project.
    pub location: String,
    pub authentication: Authentication,
}

impl<'a> Part<'a> {
    fn pinned(name: &str, version: Option<&str>, purl: String, pin: Pin) -> Self {
        Self {
            role: Role::Source,
            name: name.to_owned(),
            version: version.map(str::to_owned),
            licence: None,
            purl,
            source_package: None,
            pin: Some(pin),
            build: None,
            arches: BTreeSet::new(),
            made_from: Vec::new(),
        }
    }

    pub(super) fn built(name: &str, build: &'a SpecBuild, arches: BTreeSet<Arch>) -> Self {
        let spec = &build.unit.source.spec;
        // A package of debug files is not in the spec.
        let own = spec.packages.iter().find(|it| it.name == name);
        let package = own.unwrap_or(&spec.packages[0]);
        let version = format!("{}-{}", package.version, spec.release);
        let names: Vec<_> = arches.iter().map(ToString::to_string).collect();
        let qualifiers = [("gpu_arches", &*names.join(",")), ("platform", PLATFORM)];
        Self {
            role: Role::Built,
            name: name.to_owned(),
            purl: purl("generic", name, Some(&version), &qualifiers),
            version: Some(version),
            licence: Licence::of(&package.license),
            source_package: None,
            pin: None,
            build: Some(build),
            arches,
            made_from: Vec::new(),
        }
    }

    /// `signed` is how its base's index was taken.
    pub(super) fn prebuilt(base: &Distribution, package: &Package, signed: Authentication) -> Self {
        let (name, version, download) = (&package.name, &package.version, &package.download);
        let (repository, path) = match &download.origin {
            Origin::Repository { repository, path } => (repository.as_str(), path.as_str()),
            Origin::Url { .. } => ("", ""),
        };
        let stem = path.rsplit_once('.').map_or(path, |(stem, _)| stem);
        let last = |separator| stem.rsplit(separator).next().unwrap_or_default();
        let mut source_package = None;
        let (purl, authentication) = match package.format {
            PackageFormat::Deb => {
                // A pool has a folder for each source package.
                let source = path
                    .rsplit('/')
                    .nth(1)
                    .filter(|_| path.starts_with("pool/"));
                let (source, source_version) = (source.unwrap_or(name), &package.source_version);
                source_package = Some((source.to_owned(), source_version.clone()));
                let qualifiers = [
                    ("arch", last('_')),
                    ("distro", &base.qualifier()),
                    ("upstream", &format!("{source}@{source_version}")),
                ];
                let purl = purl(&base.purl_kind(), name, Some(version), &qualifiers);
                (purl, signed)
            }
            PackageFormat::Conda if !package.is_wheel() => {
                let qualifiers = [
                    ("build", last('-')),
                    ("channel", repository),
                    ("subdir", path.split('/').next().unwrap_or_default()),
                    ("type", "conda"),
                ];
                let purl = purl("conda", name, Some(version), &qualifiers);
                (purl, Authentication::UnsignedIndex)
            }
            PackageFormat::Conda | PackageFormat::Wheel => {
                let file = path.rsplit('/').next().unwrap_or_default();
                let purl = purl("pypi", name, Some(version), &[("file_name", file)]);
                (purl, Authentication::UnsignedIndex)
            }
        };
        Self {
            role: Role::Prebuilt,
            source_package,
            licence: package.licence.as_deref().and_then(Licence::of),
            ..Self::pinned(name, Some(version), purl, Pin::of(download, authentication))
        }
    }

    /// A source that is called `file` here, and that a spec or the manifest asks for as `remote`.
    pub(super) fn download(
        file: &str,
        download: &Download,
        remote: Option<&Remote>,
        lock: &Lock,
        signed: impl Fn(&str) -> Authentication,
    ) -> Self {
        let location = download.origin.to_string();
        let own_name = location.rsplit('/').next().unwrap_or_default();
        let pin = |authentication| Pin::of(download, authentication);
        match remote {
            Some(Remote::Debian {
                repository,
                package,
                ..
            }) => {
                let version = debian_source_version(own_name);
                let distribution = Distribution::of(lock, repository);
                let qualifiers = [
                    ("arch", "source"),
                    ("distro", &distribution.qualifier()),
                    ("file_name", own_name),
                ];
                let purl = purl(&distribution.purl_kind(), package, version, &qualifiers);
                Self::pinned(package, version, purl, pin(signed(repository)))
            }
            Some(Remote::Conda { package, .. }) => {
                let version = own_name.rsplit('-').nth(1);
                let purl = purl("conda", package, version, &[("file_name", own_name)]);
                Self::pinned(package, version, purl, pin(Authentication::UnsignedIndex))
            }
            Some(Remote::Pypi {
                project, version, ..
            }) => {
                let name = project.to_lowercase().replace('_', "-");
                let purl = purl("pypi", &name, Some(version), &[("file_name", own_name)]);
                // Its index may list a hash, but need not, and is not signed.
                let pin = pin(Authentication::FirstDownload);
                Self::pinned(project, Some(version), purl, pin)
            }
            _ => {
                let checksum = format!("sha256:{}", download.sha256);
                let qualifiers = [("checksum", checksum.as_str()), ("download_url", &location)];
                let purl = purl("generic", file, None, &qualifiers);
                Self::pinned(file, None, purl, pin(Authentication::FirstDownload))
            }
        }
    }

    pub(super) fn git(name: &str, tree: &GitTree) -> Self {
        let pin = Pin {
            hash: Hash::NarSha256(tree.sha256),
            location: format!("git+{}@{}", without_credentials(&tree.url), tree.commit),
            authentication: Authentication::GitCommit,
        };
        let version = Some(tree.commit.as_str());
        let purl = purl("generic", name, version, &[("vcs_url", &pin.location)]);
        Self::pinned(name, version, purl, pin)
    }

    pub(super) fn local(name: &str, local: &Local, location: String) -> Self {
        let sha256 = local.sha256;
        let (hash, checksum) = if local.folder {
            (Hash::NarSha256(sha256), String::new())
        } else {
            (Hash::Sha256(sha256), format!("sha256:{sha256}"))
        };
        let pin = Pin {
            hash,
            location,
            authentication: Authentication::ProjectFile,
        };
        let purl = purl("generic", name, None, &[("checksum", &checksum)]);
        Self::pinned(name, None, purl, pin)
    }

    /// Whether it holds what a compiler copies into its output: static libraries, start files,
    /// headers or device libraries. The lock lists no files, so its name must tell.
    pub(super) fn is_compiled_in(&self) -> bool {
        static NAME: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r"-(dev|devel|static|headers|device-libs|cccl|crt|nvvm)([-_]|$)")
                .expect("valid")
        });
        self.role == Role::Prebuilt && NAME.is_match(&self.name) && self.name != "busybox-static"
    }

    /// What an SBOM has no field for, as names and values.
    pub(super) fn properties(&self) -> Vec<(&'static str, String)> {
        let mut properties = vec![("role", word(self.role))];
        if let Some(pin) = &self.pin {
            properties.push(("location", pin.location.clone()));
            properties.push(("authentication", word(pin.authentication)));
            if let Hash::NarSha256(hash) = pin.hash {
                properties.push(("nar-sha256", hash.to_string()));
            }
        }
        if let Some(build) = self.build {
            properties.extend(self.arches.iter().map(|it| ("gpu-arch", it.to_string())));
            properties.extend(build.reduced.iter().map(|it| ("reduced", it.clone())));
            // The URL that the spec names is not in the lock. Provenance has it.
            for it in &build.replacements {
                let text = format!("{} is replaced by {}", it.tag, it.with.join(" + "));
                properties.push(("replacement", text));
            }
        }
        properties
    }
}

impl Pin {
    fn of(download: &Download, authentication: Authentication) -> Self {
        Self {
            hash: Hash::Sha256(download.sha256),
            location: download.origin.to_string(),
            authentication,
        }
    }
}

fn word(variant: impl Serialize) -> String {
    let value = serde_json::to_value(variant).expect("a variant is a word");
    value.as_str().unwrap_or_default().to_owned()
}

/// From a name such as `pytorch_2.6.0-7.debian.tar.xz`.
fn debian_source_version(file: &str) -> Option<&str> {
    let (_, rest) = file.split_once('_')?;
    let endings = [".debian.", ".orig", ".diff.", ".dsc", ".tar."];
    Some(endings.iter().find_map(|it| rest.split_once(it))?.0)
}
