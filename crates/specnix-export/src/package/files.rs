//! A package's files, with the modes, owners and marks that its build noted from `%files`.
//!
//! Those notes are in the build's whole output, which a result does not keep from being collected.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use rpm::{FileFlags, FileMode, FileVerifyFlags as Verify};
use specnix_base::path::enter;

use crate::Error;
use crate::tarball::Tree;

/// The words of `%verify`.
const VERIFIED: [(&str, Verify); 11] = [
    ("md5", Verify::FILEDIGEST),
    ("filedigest", Verify::FILEDIGEST),
    ("size", Verify::FILESIZE),
    ("link", Verify::LINKTO),
    ("user", Verify::USER),
    ("owner", Verify::USER),
    ("group", Verify::GROUP),
    ("mtime", Verify::MTIME),
    ("mode", Verify::MODE),
    ("rdev", Verify::RDEV),
    ("caps", Verify::CAPS),
];

pub(super) struct Entry {
    pub(super) path: String,
    pub(super) content: Content,
    /// Bytes that take the place of a file's own, from this offset on.
    pub(super) edit: Option<(u64, Vec<u8>)>,
    pub(super) permissions: u16,
    pub(super) flags: FileFlags,
    pub(super) capabilities: String,
    pub(super) user: String,
    pub(super) group: String,
    pub(super) verify: Verify,
    pub(super) languages: Vec<String>,
}

pub(super) enum Content {
    /// A file of this machine, and its size.
    File(PathBuf, u32),
    Bytes(Vec<u8>),
    Link(String),
    Folder,
}

/// The files that a package has in the outputs of its spec's builds, in the order of their paths.
pub(super) fn of_package(outputs: &[PathBuf], package: &str) -> Result<Vec<Entry>, Error> {
    let mut entries = BTreeMap::new();
    for output in holding(outputs, package) {
        entries.append(&mut listed(output, package)?);
    }
    Ok(entries.into_values().collect())
}

fn holding<'a>(outputs: &'a [PathBuf], package: &str) -> impl Iterator<Item = &'a PathBuf> {
    let has_it = move |it: &&PathBuf| it.join("packages").join(package).exists();
    outputs.iter().filter(has_it)
}

fn listed(output: &Path, package: &str) -> Result<BTreeMap<String, Entry>, Error> {
    let tree = tree_of(output, package)?;
    let damaged = || Error::Attributes(package.to_owned());
    let list = output.join("attributes").join(package);
    // A link would be followed on the host.
    if !fs_err::canonicalize(&list).is_ok_and(|real| real == list) {
        return Err(damaged());
    }
    let mut entries = BTreeMap::new();
    for line in fs_err::read(list)?.split(|byte| *byte == b'\n') {
        let line = text(package, OsStr::from_bytes(line).as_ref())?;
        let (marks, group, user, mode, path) = match line.rsplitn(5, '\t').collect::<Vec<_>>()[..] {
            [""] => continue,
            [marks, group, user, mode, path] => (marks, group, user, mode, path),
            _ => return Err(damaged()),
        };
        let marks: Vec<_> = marks.split(',').collect();
        let content = if marks.contains(&"dir") {
            Content::Folder
        } else if marks.contains(&"ghost") {
            Content::Bytes(Vec::new())
        } else {
            Content::of(package, tree.0.get(Path::new(path)).ok_or_else(damaged)?)?
        };
        let mut entry = Entry {
            permissions: u16::from_str_radix(mode, 8).map_err(|_| damaged())?,
            user: user.to_owned(),
            group: group.to_owned(),
            ..Entry::new(path, content)
        };
        for mark in marks {
            entry.mark(mark).ok_or_else(|| Error::UnknownMark {
                package: package.to_owned(),
                path: path.to_owned(),
                mark: mark.to_owned(),
            })?;
        }
        entries.insert(path.to_owned(), entry);
    }
    Ok(entries)
}

/// The files of the package of debug info, which has no `%files`.
///
/// Each takes the place of the link that names it by its build id. Under its own name it would
/// pass for a library, and clash with the debug info of another build.
pub(super) fn of_debug_info(outputs: &[PathBuf], package: &str) -> Result<Vec<Entry>, Error> {
    let mut entries = BTreeMap::new();
    for output in holding(outputs, package) {
        let files = tree_of(output, package)?.0.into_iter();
        for (path, source) in files.filter(|(path, _)| path.starts_with("/usr/lib/debug")) {
            let entry = Entry::new(text(package, &path)?, Content::of(package, &source)?);
            entries.insert(entry.path.clone(), entry);
        }
    }
    let links = entries.values().filter_map(|it| match &it.content {
        Content::Link(target) => Some((it.path.clone(), follow(&it.path, target))),
        _ => None,
    });
    for (path, target) in links.collect::<Vec<_>>() {
        if let Some(file) = entries.remove(text(package, &target)?) {
            entries.insert(path.clone(), Entry { path, ..file });
        }
    }
    let is_folder = |it: &Entry| matches!(it.content, Content::Folder);
    let files = entries.values().filter(|it| !is_folder(it));
    let in_use = files.flat_map(|it| Path::new(&it.path).ancestors().map(Path::to_owned));
    let in_use: BTreeSet<_> = in_use.collect();
    entries.retain(|path, _| in_use.contains(Path::new(path)));
    Ok(entries.into_values().collect())
}

/// Where a path leads that starts in the folder of the file at `from`, if no link is on the way.
pub(super) fn follow(from: &str, path: &str) -> PathBuf {
    enter(&Path::new(from).with_file_name(""), path)
}

/// Only what a walk finds is read, so that no link of a build's making leads to a file of the host.
fn tree_of(output: &Path, package: &str) -> Result<Tree, Error> {
    let folder = output.join("packages").join(package);
    if fs_err::canonicalize(&folder)? != folder {
        return Err(Error::Attributes(package.to_owned()));
    }
    let mut tree = Tree::default();
    tree.add_below(&folder, Path::new("/"))?;
    Ok(tree)
}

fn text<'a>(package: &str, path: &'a Path) -> Result<&'a str, Error> {
    path.to_str().ok_or_else(|| Error::NotUtf8 {
        package: package.to_owned(),
        path: path.to_owned(),
    })
}

impl Content {
    pub(super) fn of(package: &str, path: &Path) -> Result<Self, Error> {
        let metadata = fs_err::symlink_metadata(path)?;
        Ok(if metadata.is_symlink() {
            Self::Link(text(package, &fs_err::read_link(path)?)?.to_owned())
        } else if metadata.is_dir() {
            Self::Folder
        } else {
            let size = metadata.len().try_into();
            let size = size.map_err(|_| Error::TooLarge(path.display().to_string()))?;
            Self::File(path.to_owned(), size)
        })
    }
}

impl Entry {
    /// An entry of root's, with the usual mode and no mark.
    pub(super) fn new(path: &str, content: Content) -> Self {
        Self {
            path: path.to_owned(),
            permissions: match content {
                Content::File(..) | Content::Bytes(_) => 0o644,
                Content::Link(_) => 0o777,
                Content::Folder => 0o755,
            },
            content,
            edit: None,
            flags: FileFlags::empty(),
            capabilities: String::new(),
            user: "root".to_owned(),
            group: "root".to_owned(),
            verify: Verify::ALL_FLAGS,
            languages: Vec::new(),
        }
    }

    pub(super) fn mode(&self) -> u16 {
        let with_kind = match self.content {
            Content::File(..) | Content::Bytes(_) => FileMode::regular,
            Content::Link(_) => FileMode::symbolic_link,
            Content::Folder => FileMode::dir,
        };
        with_kind(self.permissions).into()
    }

    pub(super) fn size(&self) -> u32 {
        let length = match &self.content {
            Content::File(_, size) => return *size,
            Content::Bytes(bytes) => bytes.len(),
            Content::Link(target) => target.len(),
            Content::Folder => 0,
        };
        length.try_into().expect("specs and links are small")
    }

    /// Applies a mark such as `doc` or `config(noreplace)`, in whose brackets commas became spaces.
    fn mark(&mut self, mark: &str) -> Option<()> {
        let opened = mark.trim_end_matches(')').split_once('(');
        let (name, words) = opened.unwrap_or((mark, ""));
        let mut words = words.split_whitespace().peekable();
        match name {
            "-" | "dir" => {}
            "config" => {
                let is_folder = matches!(self.content, Content::Folder);
                self.flags.set(FileFlags::CONFIG, !is_folder);
                for word in words {
                    self.flags |= match word {
                        "noreplace" => FileFlags::NOREPLACE,
                        "missingok" => FileFlags::MISSINGOK,
                        _ => return None,
                    };
                }
            }
            "lang" => self.languages.extend(words.map(str::to_owned)),
            "caps" => {
                // A clause is names with commas between them, and then what to do with them.
                for word in words {
                    let ends_clause = word.contains(['=', '+', '-']);
                    self.capabilities
                        .extend([word, if ends_clause { " " } else { "," }]);
                }
                self.capabilities.pop();
            }
            "verify" => {
                let is_negated = words.next_if_eq(&"not").is_some();
                let bits = |word| Some(VERIFIED.iter().find(|(name, _)| *name == word)?.1);
                let named: Verify = words.map(bits).collect::<Option<_>>()?;
                self.verify = if is_negated {
                    Verify::ALL_FLAGS - named
                } else {
                    named
                };
            }
            _ => self.flags |= FileFlags::from_name(&name.to_uppercase())?,
        }
        Some(())
    }
}
