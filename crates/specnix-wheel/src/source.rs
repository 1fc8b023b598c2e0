//! Finds a source package, and lists its files.

use std::io::{self, BufReader, Read};
use std::path::{Path, PathBuf};

use specnix_base::compression::decompress;
use specnix_fetch::SourceFolder;
use specnix_manifest::Remote;
use specnix_resolve::Resolver;
use specnix_store::Store;

use super::Error;

/// A Python project's sources.
#[derive(Debug)]
pub struct Source {
    /// As the user has named it.
    pub(super) shown: String,
    /// The real path of its sdist or its folder.
    pub(super) path: PathBuf,
    /// Where a lock gets that, unless it is the user's own.
    pub(super) remote: Option<Remote>,
}

impl Source {
    /// Takes a path, or else a requirement, whose sdist it downloads.
    pub fn find(text: &str, resolver: &Resolver, store: &Store) -> Result<Self, Error> {
        let shown = text.to_owned();
        if let Ok(path) = fs_err::canonicalize(text) {
            let remote = None;
            return Ok(Self {
                shown,
                path,
                remote,
            });
        }
        let Ok(wanted) = text.parse::<pep508_rs::Requirement>() else {
            return Err(Error::NoSource(shown));
        };
        let Some([version, file]) = resolver.pypi().sdist(&wanted)? else {
            return Err(Error::NoSdist(shown));
        };
        let remote = Remote::Pypi {
            project: wanted.name.to_string(),
            version,
            file,
        };
        Ok(Self {
            path: resolver.registries(store).file(&remote)?,
            remote: Some(remote),
            shown,
        })
    }

    /// The path of the sdist or the folder, if it is the user's own.
    pub fn own_path(&self) -> Option<&Path> {
        self.remote.is_none().then_some(&self.path)
    }

    /// Shows each file, with its path from the project's top.
    pub(super) fn visit(
        &self,
        mut visit: impl FnMut(&Path, &mut dyn Read) -> io::Result<()>,
    ) -> io::Result<()> {
        if self.path.is_dir() {
            let folder = SourceFolder::read(&self.path)?;
            for file in folder
                .paths()
                .iter()
                .filter(|it| !it.is_symlink() && it.is_file())
            {
                let name = file.strip_prefix(&self.path).unwrap_or(file);
                visit(name, &mut fs_err::File::open(file)?)?;
            }
            return Ok(());
        }
        let mut below_top = |name: &Path, content: &mut dyn Read| {
            let parts = name.iter().filter(|it| *it != ".");
            visit(&parts.skip(1).collect::<PathBuf>(), content)
        };
        let file = BufReader::new(fs_err::File::open(&self.path)?);
        let ending = self.path.extension().unwrap_or_default().to_string_lossy();
        let ending = match ending.to_lowercase().as_str() {
            "zip" | "whl" => {
                let mut members = zip::ZipArchive::new(file)?;
                return (0..members.len()).try_for_each(|index| {
                    let mut member = members.by_index(index)?;
                    let name = String::from_utf8_lossy(member.name_raw()).into_owned();
                    below_top(name.as_ref(), &mut member)
                });
            }
            "tar" => String::new(),
            "tgz" => ".gz".to_owned(),
            other => format!(".{other}"),
        };
        for entry in tar::Archive::new(decompress(&ending, file)?).entries()? {
            let mut entry = entry?;
            let name = entry.path()?.into_owned();
            below_top(&name, &mut entry)?;
        }
        Ok(())
    }
}
