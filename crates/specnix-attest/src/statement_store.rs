//! Keeps each result's signed statement in the store, and the store's own key.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

use specnix_base::best_effort::logged;
use specnix_base::digest::Digest;
use specnix_base::draft;
use specnix_build::Output;
use specnix_cache::{Object, SecretKey, ignore_in_git};
use specnix_plan::NodeId;
use specnix_store::{Store, StorePath, nar_hash, read_json, store_name};

use super::statement::{Hash, Subject, file_hashes};
use super::{Envelope, Error, Inventory};

/// The name of a store's own key. It says that the key is nobody's in particular.
const OWN_KEY: &str = "local-store";
const ENDING: &str = ".intoto.jsonl";

/// The statements of one store.
pub struct StatementStore<'a>(pub &'a Store);

/// A signed statement.
#[derive(Debug, Clone)]
pub struct SignedStatement {
    /// Where the store has it, until the result is signed anew.
    pub file: PathBuf,
    /// Its envelope, as one line of an in-toto bundle.
    pub line: String,
    /// Where a cache has it.
    pub object: Object,
}

impl StatementStore<'_> {
    /// The key that signs when the user names none. It is made at its first use.
    pub fn own_key(&self) -> Result<SecretKey, Error> {
        let file = self.key_file("secret");
        // A store may lie inside a checkout.
        ignore_in_git(self.0.dir(), &format!("{OWN_KEY}.secret"))?;
        if !file.exists() {
            // A temporary file is for its owner alone, and of two builds one wins.
            let mut fresh = tempfile::NamedTempFile::new_in(self.0.dir())?;
            writeln!(fresh, "{}", SecretKey::generate(OWN_KEY)?.to_text())?;
            fresh.as_file().sync_all()?;
            if let Err(lost) = fresh.persist_noclobber(&file)
                && lost.error.kind() != ErrorKind::AlreadyExists
            {
                return Err(lost.error.into());
            }
        }
        let key = SecretKey::read(&file)?;
        draft::update(&self.key_file("public"), format!("{}\n", key.public()))?;
        Ok(key)
    }

    fn key_file(&self, half: &str) -> PathBuf {
        self.0.dir().join(format!("{OWN_KEY}.{half}"))
    }

    /// Signs a built target's statement, unless the store has that very one.
    pub fn sign(
        &self,
        inventory: &Inventory<'_>,
        outputs: &BTreeMap<NodeId, Output>,
        key: &SecretKey,
    ) -> Result<SignedStatement, Error> {
        let found = inventory.found_arches(outputs, self.0)?;
        let mut statement = inventory.provenance(outputs, &found, self.0)?;
        let view = &outputs[&inventory.target.view].path;
        let file = self.place_of(view)?;
        let (result, signer) = (view.basename(), store_name(key.name()));
        let object = Object::File(format!("provenance/{result}/{signer}{ENDING}"));
        // The files' hashes follow from the packages', so a build with nothing to do reads none.
        let subject = Digest::of_json(&(&statement, key.public()));
        let stamp = |line: &str| format!("{subject} {}\n", Digest::of(line));
        let stamp_file = file.with_extension("stamp");
        if let Some(line) = logged(fs_err::read_to_string(&file))
            && logged(fs_err::read_to_string(&stamp_file)) == Some(stamp(&line))
        {
            return Ok(SignedStatement { file, line, object });
        }

        for package in inventory.packages_of_result() {
            statement.subject.extend(self.files_of(&outputs[package])?);
        }
        let line = Envelope::seal(&statement.to_bytes(), key).to_line();
        draft::write(&file, &line)?;
        draft::write_unsynced(&stamp_file, stamp(&line))?;
        Ok(SignedStatement { file, line, object })
    }

    /// A package is read once, however many results and keys it is signed for.
    fn files_of(&self, package: &Output) -> Result<Vec<Subject>, Error> {
        let lists = self.0.cache_dir("file-hashes-1")?;
        let list = lists.join(package.path.basename());
        if let Ok(Some(files)) = read_json(&list) {
            return Ok(files);
        }
        let files = self.hash_files(package)?;
        draft::write_unsynced(&list, serde_json::to_vec(&files).map_err(io::Error::from)?)?;
        Ok(files)
    }

    fn hash_files(&self, package: &Output) -> Result<Vec<Subject>, Error> {
        let folder = self.0.real_path(&package.path);
        let is_sound = || {
            let is_new = self.0.has_inserted(&package.path);
            Ok::<_, Error>(is_new || nar_hash(&folder)? == package.hash)
        };
        let (files, is_sound) = rayon::join(|| file_hashes(&folder), is_sound);
        if !is_sound? {
            return Err(Error::Damaged(folder));
        }
        let subject = |(path, hash): (PathBuf, _)| Subject {
            name: format!("{}/{}", package.path.name(), path.display()),
            digest: Hash::Sha256(hash),
            annotations: None,
        };
        Ok(files?.into_iter().map(subject).collect())
    }

    /// The statement of the last build that gave the result at this path.
    pub fn statement_about(&self, result: &Path) -> Result<PathBuf, Error> {
        let real = fs_err::canonicalize(result)?;
        let view = real.file_name().and_then(StorePath::from_basename);
        let file = view.map(|it| self.place_of(&it)).transpose()?;
        file.filter(|it| it.exists())
            .ok_or_else(|| Error::NotKept(result.to_owned()))
    }

    fn place_of(&self, view: &StorePath) -> Result<PathBuf, Error> {
        let name = format!("{}{ENDING}", view.basename());
        Ok(self.0.cache_dir("provenance")?.join(name))
    }
}
