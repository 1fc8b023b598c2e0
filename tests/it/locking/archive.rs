//! Small repositories in a temporary folder: a signed apt archive, and a conda channel.

use std::collections::BTreeMap;
use std::fmt::Write as _;
use std::io::Write as _;
use std::path::PathBuf;

use pgp::composed::{
    ArmorOptions, CleartextSignedMessage, KeyType, SecretKeyParamsBuilder, SignedSecretKey,
};
use pgp::types::Password;
use rand::SeedableRng as _;
use rand::rngs::StdRng;
use serde_json::json;
use specnix_base::digest::Digest;
use specnix_fetch::{Addresses, Fetcher};
use specnix_manifest::{Manifest, Mirrors};
use specnix_resolve::{Asked, Error, Lock, Resolver, Update, Want};

use crate::support::Project;

pub(crate) struct Archive {
    folder: tempfile::TempDir,
    key: SignedSecretKey,
    /// Lines for the manifest's `[repositories.bookworm]`, and any tables after it.
    pub settings: String,
    /// Lines for the manifest's `[names]`.
    pub names: String,
    /// More fields for the next `InRelease`.
    pub release_fields: String,
    /// The next `Contents` index.
    pub contents: String,
    /// The next `Sources` index.
    pub sources: String,
    /// The files of the packages that have one, by name.
    pub debs: BTreeMap<String, Vec<u8>>,
}

pub(super) fn key(seed: u64) -> SignedSecretKey {
    let mut shape = SecretKeyParamsBuilder::default();
    shape.key_type(KeyType::Ed25519Legacy).can_sign(true);
    shape.primary_user_id("Test archive".into());
    let random = StdRng::seed_from_u64(seed);
    shape.build().unwrap().generate(random).unwrap()
}

impl Archive {
    /// An archive whose bookworm has these packages, as [`Self::publish`] takes them.
    pub(crate) fn with(packages: &[&str]) -> Self {
        let archive = Self {
            folder: tempfile::tempdir().unwrap(),
            key: key(1),
            settings: String::new(),
            names: String::new(),
            release_fields: String::new(),
            contents: String::new(),
            sources: String::new(),
            debs: BTreeMap::new(),
        };
        archive.publish("bookworm", packages);
        archive.publish("trixie", &["busybox-static 1.37"]);
        archive
    }

    pub(crate) fn path(&self, path: &str) -> PathBuf {
        self.folder.path().join(path)
    }

    /// Writes a suite. A package is `name version; Field: value; …`. `shell` is always there.
    pub(crate) fn publish(&self, suite: &str, packages: &[&str]) {
        self.publish_signed(suite, packages, &self.key);
    }

    pub(super) fn publish_signed(&self, suite: &str, packages: &[&str], key: &SignedSecretKey) {
        let mut index = String::new();
        for package in packages.iter().chain(&["shell 1; Essential: yes"]) {
            let mut fields = package.split("; ");
            let identity = fields.next().unwrap();
            let (name, version) = identity.split_once(' ').unwrap();
            let mut deb = identity.as_bytes();
            if let Some(real) = self.debs.get(name) {
                self.write(&format!("debian/pool/{name}_{version}.deb"), real);
                deb = real;
            }
            let (size, hash) = (deb.len(), Digest::of(deb));
            writeln!(index, "Package: {name}\nVersion: {version}").unwrap();
            fields.for_each(|field| writeln!(index, "{field}").unwrap());
            writeln!(index, "Filename: pool/{name}_{version}.deb").unwrap();
            writeln!(index, "Size: {size}\nSHA256: {hash}\n").unwrap();
        }
        let mut contents = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
        contents.write_all(self.contents.as_bytes()).unwrap();
        let files = [
            ("main/binary-amd64/Packages", index.into_bytes()),
            ("main/Contents-amd64.gz", contents.finish().unwrap()),
            (
                "main/source/Sources.xz",
                liblzma::encode_all(self.sources.as_bytes(), 0).unwrap(),
            ),
        ];
        self.sign(suite, &files, key);
    }

    /// Writes bookworm as these index files, by their paths in the suite.
    pub(super) fn publish_files(&self, files: &[(&str, Vec<u8>)]) {
        self.sign("bookworm", files, &self.key);
    }

    fn sign(&self, suite: &str, files: &[(&str, Vec<u8>)], key: &SignedSecretKey) {
        let mut release = format!("Codename: {suite}\n{}SHA256:\n", self.release_fields);
        for (path, bytes) in files {
            writeln!(release, " {} {} {path}", Digest::of(bytes), bytes.len()).unwrap();
            self.write(&format!("debian/dists/{suite}/{path}"), bytes);
        }
        let (random, password) = (StdRng::seed_from_u64(0), Password::empty());
        let signed = CleartextSignedMessage::sign(random, &release, &key.primary_key, &password);
        let signed = signed.unwrap().to_armored_bytes(ArmorOptions::default());
        self.write(&format!("debian/dists/{suite}/InRelease"), &signed.unwrap());
    }

    /// Writes the conda channel. A package is `name version build; dependency; …`, where a
    /// dependency that starts with `?` is one of its `constrains`.
    pub(super) fn publish_conda(&self, packages: &[&str]) {
        for (subdir, is_noarch) in [("linux-64", false), ("noarch", true)] {
            let mut records = serde_json::Map::new();
            for package in packages {
                let mut parts = package.split("; ");
                let identity: Vec<_> = parts.next().unwrap().split(' ').collect();
                let file = identity.join("-") + ".conda";
                let (constrains, depends): (Vec<_>, Vec<_>) =
                    parts.partition(|it| it.starts_with('?'));
                let constrains: Vec<_> = constrains.iter().map(|it| &it[1..]).collect();
                let record = json!({
                    "name": identity[0], "version": identity[1], "build": identity[2],
                    "depends": depends, "constrains": constrains, "license": "LicenseRef-EULA",
                    "fn": file, "size": 1, "sha256": Digest::of(&file),
                });
                if identity[0].ends_with("_linux-64") == is_noarch {
                    records.insert(file, record);
                }
            }
            let index = json!({ "packages": {}, "packages.conda": records });
            let text = serde_json::to_vec_pretty(&index).unwrap();
            let packed = zstd::encode_all(text.as_slice(), 1).unwrap();
            self.write(&format!("conda/{subdir}/repodata.json.zst"), &packed);
        }
    }

    pub(super) fn write(&self, path: &str, bytes: &[u8]) {
        fs_err::create_dir_all(self.path(path).parent().unwrap()).unwrap();
        fs_err::write(self.path(path), bytes).unwrap();
    }

    pub(crate) fn public_key(&self) -> String {
        let key = self.key.to_public_key();
        key.to_armored_string(ArmorOptions::default()).unwrap()
    }

    fn manifest(&self) -> Manifest {
        Manifest::parse("specnix.toml", &self.manifest_text()).unwrap()
    }

    /// A project on this archive, with a target for each of these specs and a store of its own.
    pub(super) fn project(&self, specs: &[(&str, &str)]) -> Project {
        let mut project = Project::of_specs(specs);
        project.store = self.path("store");
        project.append("specnix.toml", &self.manifest_text());
        fs_err::remove_file(project.path("specnix.lock")).unwrap();
        project
    }

    fn manifest_text(&self) -> String {
        let (key, top) = (self.public_key(), self.folder.path().display());
        let (names, settings) = (&self.names, &self.settings);
        format!(
            "[mirrors]\ndebian = 'file://{top}/debian'\nconda-forge = 'file://{top}/conda'\n\
             pypi = 'file://{top}/pypi'\n\
             [names]\n'specnix(builder)' = []\n'specnix(tools)' = []\n{names}\n\
             [repositories.trixie]\nkeys = ['''{key}''']\n\
             [repositories.bookworm]\nkeys = ['''{key}''']\nessential = []\n{settings}"
        )
    }

    /// Locks one root afresh, offline, as if this archive's addresses were a server's.
    pub(super) fn lock_offline(&self, root: &str) -> Result<Lock, Error> {
        let manifest = self.manifest();
        let text = "debian = 'http://127.0.0.1:1'\nconda-forge = 'http://127.0.0.1:1'\n\
                    pypi = 'http://127.0.0.1:1'";
        let fetcher = Fetcher::new(Addresses::only(&toml::from_str(text).unwrap()), true);
        let resolver = Resolver::new(&manifest, &fetcher, self.path("cache"));
        resolver.lock(&Lock::default(), &wants(&[root]), &Update::None)
    }

    /// Runs something with a resolver that knows no address but this archive's, or none at all.
    pub(super) fn resolving<T>(&self, reachable: bool, work: impl FnOnce(&Resolver) -> T) -> T {
        let manifest = self.manifest();
        let none = Mirrors::default();
        let mirrors = if reachable { &manifest.mirrors } else { &none };
        let fetcher = Fetcher::new(Addresses::only(mirrors), false);
        work(&Resolver::new(&manifest, &fetcher, self.path("cache")))
    }

    /// Locks bookworm roots, each given as its requirements with commas between them.
    pub(super) fn relock(
        &self,
        old: &Lock,
        roots: &[&str],
        update: &Update,
    ) -> Result<Lock, Error> {
        self.resolving(true, |resolver| resolver.lock(old, &wants(roots), update))
    }

    pub(super) fn lock(&self, root: &str) -> Result<Lock, Error> {
        self.relock(&Lock::default(), &[root], &Update::None)
    }

    /// The packages of a fresh lock's root, as [`members`] gives them.
    pub(super) fn root(&self, root: &str) -> String {
        members(&self.lock(root).unwrap(), root)
    }
}

pub(super) fn texts(root: &str) -> Vec<String> {
    root.split_terminator(", ").map(str::to_owned).collect()
}

pub(super) fn wants(roots: &[&str]) -> Vec<Want> {
    let asked = |(line, text)| Asked {
        text,
        place: format!("a.spec:{line}"),
    };
    let want = |root: &&str| Want {
        base: "bookworm".to_owned(),
        requirements: (1..).zip(texts(root)).map(asked).collect(),
        conditions: [].into(),
    };
    roots.iter().map(want).collect()
}

/// The names of a root's packages, less the Essential one, read back from the lock's text.
pub(super) fn members(lock: &Lock, root: &str) -> String {
    let lock = Lock::parse("specnix.lock", &lock.to_text()).unwrap();
    let packages = lock.environment("bookworm", &texts(root)).unwrap().packages;
    let mut names: Vec<_> = packages.into_iter().map(|it| it.name).collect();
    names.remove(names.iter().position(|it| it == "shell").unwrap());
    names.join(" ")
}

pub(super) fn changes(old: &Lock, new: &Lock) -> Vec<String> {
    let changes = Lock::changes(old, new);
    changes.iter().map(ToString::to_string).collect()
}
