//! A suite's signed `InRelease`, and the index files that it vouches for.
//!
//! Flat archives and `Release.gpg` are not read, nor are a key's expiry and revocation. An index
//! with no `Valid-Until`, as a Debian release's, is taken however old it is.

use std::collections::HashMap;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use pgp::composed::{CleartextSignedMessage, Deserializable as _, SignedPublicKey};
use pgp::crypto::hash::HashAlgorithm::{Md5, Ripemd160, Sha1};
use specnix_base::compression::{ENDINGS, decompress};
use specnix_base::digest::Digest;
use specnix_base::draft;
use specnix_fetch::{Download, Fetcher, Origin};

use super::listing::Listing;
use super::stanza::Stanza;
use crate::Error;
use crate::catalog::{self, Catalog};
use crate::repositories::NamedRepository;

/// The folder of downloaded indexes.
const COPIES: &str = "debian-v1";

const DEBIAN_KEYS: [&str; 6] = [
    include_str!("../../../../derivations/repositories/keys/bookworm-stable.asc"),
    include_str!("../../../../derivations/repositories/keys/trixie-stable.asc"),
    include_str!("../../../../derivations/repositories/keys/bookworm-automatic.asc"),
    include_str!("../../../../derivations/repositories/keys/trixie-automatic.asc"),
    include_str!("../../../../derivations/repositories/keys/bookworm-security-automatic.asc"),
    include_str!("../../../../derivations/repositories/keys/trixie-security-automatic.asc"),
];

/// A suite whose signature has been checked.
pub(crate) struct Release<'a> {
    pub name: String,
    pub mirror: String,
    pub components: Vec<String>,
    folder: String,
    by_hash: bool,
    /// Its `Valid-Until`, if that is past and the manifest does not allow it.
    expired: Option<String>,
    /// Whether packages for every architecture may be listed in `binary-all` alone.
    lists_all_apart: bool,
    files: HashMap<String, (Digest, u64)>,
    fetcher: &'a Fetcher,
    cache: PathBuf,
}

impl<'a> Release<'a> {
    /// Offline, it checks and uses the copy that was last downloaded.
    pub(crate) fn open(
        repository: NamedRepository,
        fetcher: &'a Fetcher,
        cache: &Path,
    ) -> Result<Self, Error> {
        let name = repository.name;
        let folder = format!("dists/{}", repository.suite());
        let path = format!("{folder}/InRelease");
        let kept = copy_of(cache, fetcher.cache_name(repository.mirror(), &path));
        let origin = Origin::in_repository(repository.mirror(), &path);
        let (signed, is_new) = match fetcher.get(&origin) {
            Err(offline @ specnix_fetch::Error::Offline(_)) => {
                (fs_err::read(&kept).or(Err(offline))?, false)
            }
            signed => (signed?, true),
        };
        let text = verify(repository, &signed)?;
        let fields = Stanza::parse(name, &text)?;
        check_identity(repository, &fields)?;
        let expired = past_date(repository, &fields)?;
        if is_new {
            draft::write(&kept, &signed)?;
        }

        let files = fields.files("SHA256")?.into_iter();
        let components = repository.components().into_iter();
        Ok(Self {
            name: name.to_owned(),
            mirror: repository.mirror().to_owned(),
            components: components.map(str::to_owned).collect(),
            folder,
            expired,
            by_hash: fields.get("Acquire-By-Hash") == Some("yes"),
            lists_all_apart: fields.has_word("Architectures", "all") != Some(false)
                && fields.has_word("No-Support-for-Architecture-all", "Packages") != Some(true),
            files: files.map(|it| (it.name, (it.sha256, it.size))).collect(),
            fetcher,
            cache: cache.to_owned(),
        })
    }

    /// A mirror could serve an old index, with faults that have been fixed since.
    pub(crate) fn check_date(&self) -> Result<(), Error> {
        let name = self.name.clone();
        (self.expired.clone()).map_or(Ok(()), |until| Err(Error::Expired { name, until }))
    }

    /// The `Packages` files that hold a component's packages for amd64.
    pub(super) fn package_lists(&self, component: &str) -> Vec<String> {
        let [own, all] = ["amd64", "all"].map(|cpu| format!("{component}/binary-{cpu}/Packages"));
        let reads_all = self.lists_all_apart && self.is_listed(&all);
        match (self.is_listed(&own), reads_all) {
            (true, true) => vec![own, all],
            (false, true) => vec![all],
            (_, false) => vec![own],
        }
    }

    /// The `Contents` files. Some archives have them for the whole suite, not for each component.
    pub(super) fn file_lists(&self) -> Vec<String> {
        let listed_in = |folder: String| {
            let indexes = ["amd64", "all"].map(|cpu| format!("{folder}Contents-{cpu}"));
            indexes.into_iter().filter(|index| self.is_listed(index))
        };
        let folders = self.components.iter().map(|it| format!("{it}/"));
        let mut indexes: Vec<_> = folders.flat_map(listed_in).collect();
        if indexes.is_empty() {
            indexes.extend(listed_in(String::new()));
        }
        indexes
    }

    fn is_listed(&self, path: &str) -> bool {
        self.forms(path).next().is_some()
    }

    /// An index file's plain bytes. It is downloaded once, and its hash is checked on every use.
    pub(super) fn read(&self, path: &str) -> Result<Box<dyn Read>, Error> {
        // A mirror need not have every form that is listed, and offline only one has been kept.
        let is_absent = |error: &specnix_fetch::Error| {
            error.may_be_absence() || matches!(error, specnix_fetch::Error::Offline(_))
        };
        let mut first_error = None;
        for listed in self.forms(path) {
            match self.packed(&listed) {
                Err(Error::Fetch(error)) if is_absent(&error) => first_error.get_or_insert(error),
                packed => return Ok(decompress(&listed[path.len()..], io::Cursor::new(packed?))?),
            };
        }
        Err(first_error.map_or_else(|| self.not_listed(path), Error::Fetch))
    }

    /// The paragraphs of a `Packages` or `Sources` file.
    pub(super) fn listing(&self, path: &str) -> Result<Listing, Error> {
        let best = self.forms(path).next();
        let (sha256, _) = self.files[&best.ok_or_else(|| self.not_listed(path))?];
        let identity = Digest::of_json(&(Listing::VERSION, sha256));
        let whole_path = format!("{}/{path}", self.folder);
        let name = self.fetcher.cache_name(&self.mirror, &whole_path);
        let catalog = Catalog::of_index(&catalog::place(&self.cache, name), identity, |builder| {
            let text = io::read_to_string(self.read(path)?);
            let text = text.map_err(|it| Error::unreadable(&self.name, path, it))?;
            Listing::fill(builder, &text);
            Ok::<_, Error>(())
        })?;
        Ok(Listing(catalog))
    }

    /// The listed forms of an index file, the best first.
    fn forms(&self, path: &str) -> impl Iterator<Item = String> {
        let forms = ENDINGS.map(|ending| format!("{path}{ending}"));
        forms.into_iter().filter(|it| self.files.contains_key(it))
    }

    fn not_listed(&self, path: &str) -> Error {
        Error::NotListed {
            name: self.name.clone(),
            path: path.to_owned(),
        }
    }

    fn packed(&self, listed: &str) -> Result<Vec<u8>, Error> {
        let (sha256, size) = self.files[listed];
        let path = format!("{}/{listed}", self.folder);
        let cached = copy_of(&self.cache, self.fetcher.cache_name(&self.mirror, &path));
        let folder = self.cache.join(COPIES);
        match fs_err::read(&cached) {
            Ok(bytes) if Digest::of(&bytes) == sha256 => return Ok(bytes),
            Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(error.into()),
            _ => fs_err::create_dir_all(&folder)?,
        }

        let scratch = tempfile::tempdir_in(&folder)?;
        let partial = scratch.path().join("index");
        let download = |path: &str| {
            let file = Download {
                origin: Origin::in_repository(&self.mirror, path),
                size,
                sha256,
            };
            self.fetcher.download(&file, &partial, &|_| ())
        };
        // While a mirror is being updated, only the copy by hash is sure to match `InRelease`.
        let (parent, _) = path.rsplit_once('/').expect("it is below `dists`");
        let by_hash = format!("{parent}/by-hash/SHA256/{sha256}");
        let is_final =
            |it: &Result<(), _>| !it.as_ref().is_err_and(specnix_fetch::Error::may_be_absence);
        let outcome = self.by_hash.then(|| download(&by_hash)).filter(is_final);
        let outcome = outcome.unwrap_or_else(|| download(&path));
        if let Err(specnix_fetch::Error::Altered { .. }) = outcome {
            let name = self.name.clone();
            return Err(Error::AlteredIndex { name, path });
        }
        outcome?;
        let bytes = fs_err::read(&partial)?;
        fs_err::rename(partial, cached)?;
        Ok(bytes)
    }
}

/// One file for each path, so that a new index replaces the old one.
fn copy_of(cache: &Path, name: Digest) -> PathBuf {
    cache.join(COPIES).join(name.to_string())
}

/// The text that one of the repository's keys has signed.
fn verify(repository: NamedRepository, signed: &[u8]) -> Result<String, Error> {
    let name = repository.name.to_owned();
    let keys = keys(repository)?;
    let message = match CleartextSignedMessage::from_armor(signed) {
        Ok((message, _headers)) => message,
        Err(source) => {
            let source = Box::new(source);
            return Err(Error::Unsigned { name, source });
        }
    };
    let text = message.signed_text();
    let is_good = |signature: &pgp::packet::Signature| {
        let is_weak = matches!(signature.hash_alg(), Some(Md5 | Sha1 | Ripemd160));
        !is_weak
            && keys.iter().any(|key| {
                let mut subkeys = key.public_subkeys.iter();
                signature.verify(key, text.as_bytes()).is_ok()
                    || subkeys.any(|key| signature.verify(key, text.as_bytes()).is_ok())
            })
    };
    // Debian signs with several keys; the last is the release's own, and the quickest to check.
    if message.signatures().iter().rev().any(is_good) {
        Ok(specnix_base::text::decode(text))
    } else {
        Err(Error::BadSignature { name })
    }
}

fn keys(repository: NamedRepository) -> Result<Vec<SignedPublicKey>, Error> {
    let name = repository.name;
    let mut keys = Vec::new();
    for (position, entry) in repository.settings.keys.iter().flatten().enumerate() {
        let texts = match entry.as_str() {
            "debian" => &DEBIAN_KEYS[..],
            armoured => &[armoured][..],
        };
        for text in texts {
            let parsed = SignedPublicKey::from_string_many(text)
                .and_then(|(keys, _headers)| keys.collect::<Result<Vec<_>, _>>());
            keys.extend(parsed.map_err(|source| Error::BadKey {
                name: name.to_owned(),
                number: position + 1,
                source: Box::new(source),
            })?);
        }
    }
    if keys.is_empty() {
        return Err(Error::Misconfigured {
            name: name.to_owned(),
            problem: "has no `keys` to check its index with",
        });
    }
    Ok(keys)
}

/// A good signature is not enough: a mirror could serve another suite's index.
fn check_identity(repository: NamedRepository, fields: &Stanza) -> Result<(), Error> {
    let (name, suite) = (repository.name.to_owned(), repository.suite().to_owned());
    let claims = [fields.get("Codename"), fields.get("Suite")];
    // As in apt, the index below `dists/stable/updates` may call itself `stable`.
    let parent = suite.rsplit_once('/').map_or(&*suite, |(parent, _)| parent);
    if !claims.contains(&Some(&suite)) && !claims.contains(&Some(parent)) {
        let found = claims.into_iter().flatten().next().unwrap_or_default();
        let found = found.to_owned();
        return Err(Error::OtherSuite { name, suite, found });
    }
    Ok(())
}

fn past_date(repository: NamedRepository, fields: &Stanza) -> Result<Option<String>, Error> {
    let is_checked = repository.settings.allow_expired != Some(true);
    let Some(until) = fields.get("Valid-Until").filter(|_| is_checked) else {
        return Ok(None);
    };
    let end = jiff::fmt::rfc2822::DateTimeParser::new().parse_timestamp(until);
    let end = end.map_err(|cause| Error::unreadable(repository.name, "`Valid-Until`", cause))?;
    Ok((end < jiff::Timestamp::now()).then(|| until.to_owned()))
}
