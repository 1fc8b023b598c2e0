//! Exports a commit and its submodules with the host's git.
//!
//! The user's git settings apply to the connection (proxies, credentials, `insteadOf`) and not
//! to the files, which are the commit's own bytes: no line-end conversion, filter or hook.
//! So a Git LFS file stays a pointer. A failed fetch is not tried again.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use specnix_base::digest::Digest;
use specnix_manifest::{
    HOW_TO_ALLOW_READING, Readable, Unreadable, public_urls, without_credentials,
};
use specnix_store::nar_hash;
use tempfile::TempDir;

use super::GitTree;

/// Submodules may nest this deep.
const DEEPEST: usize = 16;
/// The protocols that git may use. Those that run a command are not among them.
const WITH_FILES: &str = "file:git:http:https:ssh";
const WITHOUT_FILES: &str = "git:http:https:ssh";
/// Attributes in `info/attributes` win over those that a commit carries.
pub const RAW_BYTES: &str = "* -text -eol -ident -filter -working-tree-encoding\n";
/// Set when specnix runs from a git hook; they would point git at the user's repository.
const REPOSITORY_VARIABLES: [&str; 5] = [
    "GIT_DIR",
    "GIT_WORK_TREE",
    "GIT_INDEX_FILE",
    "GIT_OBJECT_DIRECTORY",
    "GIT_COMMON_DIR",
];

/// What the user's settings must not change.
const SETTINGS: [&str; 6] = [
    "core.hooksPath=/dev/null",
    "core.symlinks=true",
    "submodule.recurse=false",
    "maintenance.auto=false",
    "http.lowSpeedLimit=1",
    "http.lowSpeedTime=120",
];

/// A commit that was fetched.
#[derive(Debug, Clone, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct GitCommit {
    /// Its files.
    #[serde(flatten)]
    pub tree: GitTree,
    /// When it was committed, in seconds since 1970.
    pub time: u64,
}

/// A git tree that could not be fetched.
#[derive(Debug, thiserror::Error, miette::Diagnostic)]
pub enum GitError {
    /// git could not be started.
    #[error("cannot run git")]
    #[diagnostic(help(
        "a source that is a git commit is fetched by this machine's git: install it"
    ))]
    NoGit(#[source] io::Error),
    /// git failed.
    #[error("cannot fetch {url}: {message}")]
    #[diagnostic(help(
        "check the URL and the network, or supply the tree from [sources] in specnix.toml"
    ))]
    Failed {
        /// The repository, without credentials.
        url: String,
        /// What git said.
        message: String,
    },
    /// The repository lacks the commit.
    #[error("{url} has no commit, tag or branch `{rev}`")]
    #[diagnostic(help(
        "if its history was rewritten, supply the tree from [sources] in specnix.toml"
    ))]
    NoSuchCommit {
        /// The repository, without credentials.
        url: String,
        /// What was asked for.
        rev: String,
    },
    /// It is a repository of this machine that the project may not read.
    #[error("cannot fetch {0}: it is a repository that lies or leads outside the project")]
    #[diagnostic(help("{HOW_TO_ALLOW_READING}"))]
    Outside(String),
    /// Submodules nest without end.
    #[error("the submodules of {0} nest more than {DEEPEST} deep")]
    TooDeep(String),
    /// The files are not the pinned ones.
    #[error("commit {commit} is not the pinned tree\n  expected {expected}\n  got      {actual}")]
    #[diagnostic(help("if you trust the new tree, pin it with `specnix lock --update NAME`"))]
    WrongHash {
        /// The commit.
        commit: String,
        /// The pinned NAR hash.
        expected: Digest,
        /// The NAR hash of what arrived.
        actual: Digest,
    },
    /// The files could not be written or hashed.
    #[error(transparent)]
    Io(#[from] io::Error),
}

pub(super) fn export(
    url: &str,
    rev: &str,
    into: &Path,
    readable: &Readable,
) -> Result<GitCommit, GitError> {
    let (commit, time) = export_nested(url, rev, &std::path::absolute(into)?, Some(readable), 0)?;
    let (url, sha256) = (public_urls(url), nar_hash(into).map_err(io::Error::other)?);
    let tree = GitTree {
        url,
        commit,
        sha256,
    };
    Ok(GitCommit { tree, time })
}

pub(super) fn check(pinned: &GitTree, found: &GitTree) -> Result<(), GitError> {
    if pinned.sha256 == found.sha256 {
        return Ok(());
    }
    Err(GitError::WrongHash {
        commit: pinned.commit.clone(),
        expected: pinned.sha256,
        actual: found.sha256,
    })
}

/// What a branch or a tag stands for now. It is empty for a commit's id.
pub(super) fn revision(url: &str, rev: &str, readable: &Readable) -> Result<String, GitError> {
    let files = tempfile::tempdir()?;
    ScratchRepository::new(url, files.path(), Some(readable))?.git(&["ls-remote", "--", url, rev])
}

/// Returns the commit's id and time. Without `readable`, no repository of this machine is read.
fn export_nested(
    url: &str,
    rev: &str,
    into: &Path,
    readable: Option<&Readable>,
    depth: usize,
) -> Result<(String, u64), GitError> {
    if depth > DEEPEST {
        return Err(GitError::TooDeep(without_credentials(url)));
    }
    fs_err::create_dir_all(into)?;
    let repository = ScratchRepository::new(url, into, readable)?;
    fs_err::create_dir_all(repository.folder.path().join("info"))?;
    fs_err::write(repository.folder.path().join("info/attributes"), RAW_BYTES)?;

    let commit = repository.fetch(rev)?;
    repository.git(&["read-tree", "--reset", "-u", &commit])?;
    // A repository elsewhere must not pull in one of the user's as a submodule.
    let readable = readable.filter(|_| local_path(url).is_some());
    for (path, address, commit) in repository.submodules(&commit)? {
        let address = submodule_url(url, &address);
        export_nested(&address, &commit, &into.join(path), readable, depth + 1)?;
    }
    let time = repository.git(&["log", "-1", "--no-show-signature", "--format=%ct", &commit])?;
    Ok((commit, time.parse().map_err(io::Error::other)?))
}

/// A repository that lives apart from its files, and only until they are exported.
struct ScratchRepository<'a> {
    url: &'a str,
    protocols: &'a str,
    files: &'a Path,
    folder: TempDir,
}

impl<'a> ScratchRepository<'a> {
    fn new(url: &'a str, files: &'a Path, readable: Option<&Readable>) -> Result<Self, GitError> {
        let repository = Self {
            url,
            protocols: readable.map_or(WITHOUT_FILES, |_| WITH_FILES),
            files,
            folder: tempfile::tempdir()?,
        };
        if let (Some(path), Some(readable)) = (local_path(url), readable) {
            match readable.resolve(&files.join(path)) {
                Ok(real) if readable.is_allowed(&real) || is_self_contained(&real) => {}
                Err(Unreadable::Io(error)) => return Err(repository.failed(&error.to_string())),
                _ => return Err(GitError::Outside(url.to_owned())),
            }
        }
        repository.git(&["init", "--quiet", "--template="])?;
        Ok(repository)
    }

    /// Returns the full id of the commit.
    fn fetch(&self, rev: &str) -> Result<String, GitError> {
        let fetch = ["fetch", "--quiet", "--no-recurse-submodules"];
        let shallow = self.git(&[&fetch[..], &["--depth=1", "--", self.url, rev]].concat());
        let name = if let Err(error) = shallow {
            // A short id, or a server that hands out only whole branches.
            tracing::debug!(%error, "fetching all branches");
            let all = ["--tags", "--", self.url, "+refs/heads/*:refs/remotes/*"];
            self.git(&[&fetch[..], &all].concat())?;
            rev
        } else {
            "FETCH_HEAD"
        };
        let name = format!("{name}^{{commit}}");
        let commit = self.git(&["rev-parse", "--verify", "--end-of-options", &name]);
        commit.map_err(|_| GitError::NoSuchCommit {
            url: without_credentials(self.url),
            rev: rev.to_owned(),
        })
    }

    /// Each submodule's path, URL and commit. One without a URL stays an empty folder.
    fn submodules(&self, commit: &str) -> Result<Vec<(String, String, String)>, GitError> {
        if !self.files.join(".gitmodules").is_file() {
            return Ok(Vec::new());
        }
        let blob = format!("--blob={commit}:.gitmodules");
        let listed = self.git(&["config", "--null", "--no-includes", "--list", &blob])?;
        let settings = listed.split('\0').filter_map(|it| it.split_once('\n'));
        let settings: BTreeMap<_, _> = settings.collect();
        let address_at = |path: &str| {
            let mut named = settings.iter().filter(|(_, value)| **value == path);
            let name = named.find_map(|(key, _)| key.strip_suffix(".path"))?;
            settings.get(format!("{name}.url").as_str())
        };
        let listing = self.git(&["ls-tree", "-r", "-z", commit])?;
        let submodules = listing.split('\0').filter_map(|entry| {
            let (commit, path) = entry.strip_prefix("160000 commit ")?.split_once('\t')?;
            let address = (*address_at(path)?).to_owned();
            Some((path.to_owned(), address, commit.to_owned()))
        });
        let submodules: Vec<_> = submodules.collect();
        for (path, ..) in &submodules {
            let folder = self.files.join(path);
            if fs_err::canonicalize(&folder)? != fs_err::canonicalize(self.files)?.join(path) {
                return Err(self.failed(&format!("the submodule {path} lies behind a link")));
            }
        }
        Ok(submodules)
    }

    fn git(&self, args: &[&str]) -> Result<String, GitError> {
        let mut git = command();
        git.current_dir(self.files)
            .env("GIT_DIR", self.folder.path())
            .env("GIT_WORK_TREE", self.files)
            .env("GIT_ALLOW_PROTOCOL", self.protocols)
            .env("GIT_TERMINAL_PROMPT", "0")
            .args(SETTINGS.iter().flat_map(|setting| ["-c", setting]));
        let output = git.args(args).output().map_err(GitError::NoGit)?;
        if !output.status.success() {
            return Err(self.failed(String::from_utf8_lossy(&output.stderr).trim()));
        }
        Ok(String::from_utf8_lossy(&output.stdout).trim().to_owned())
    }

    fn failed(&self, message: &str) -> GitError {
        GitError::Failed {
            url: without_credentials(self.url),
            message: without_credentials(message),
        }
    }
}

/// This machine's git, pointed at no repository.
pub(super) fn command() -> Command {
    let mut git = Command::new("git");
    for name in REPOSITORY_VARIABLES {
        git.env_remove(name);
    }
    git.stdin(Stdio::null());
    git
}

/// The folder that git would read, if the URL is one of this machine.
fn local_path(url: &str) -> Option<PathBuf> {
    match url.strip_prefix("file://") {
        Some(rest) => {
            let rest: Vec<_> = percent_encoding::percent_decode_str(rest).collect();
            // git passes over a host's name.
            let path = rest.into_iter().skip_while(|byte| *byte != b'/');
            Some(OsString::from_vec(path.collect()).into())
        }
        None => (!url.split('/').next()?.contains(':')).then(|| url.into()),
    }
}

/// Whether it is a repository with no link or file that sends git to another.
fn is_self_contained(folder: &Path) -> bool {
    let inner = folder.join(".git");
    let is_bare = inner.symlink_metadata().is_err();
    let data = if is_bare { folder } else { &inner };
    let mut entries = walkdir::WalkDir::new(data).into_iter();
    let is_plain = |it: walkdir::DirEntry| {
        !it.path_is_symlink() && it.file_name() != "alternates" && it.file_name() != "commondir"
    };
    !data.is_symlink() && data.join("objects").is_dir() && entries.all(|it| it.is_ok_and(is_plain))
}

/// A submodule's URL may start with `./` or `../`, which count from its parent's.
fn submodule_url(parent: &str, address: &str) -> String {
    let (mut base, mut rest) = (parent.trim_end_matches('/'), address);
    let mut separator = "/";
    loop {
        if let Some(shorter) = rest.strip_prefix("./") {
            rest = shorter;
        } else if let (Some(shorter), Some(cut)) =
            (rest.strip_prefix("../"), base.rfind(['/', ':']))
        {
            (base, separator, rest) = (&base[..cut], &base[cut..=cut], shorter);
        } else if rest == address {
            return address.to_owned();
        } else {
            return format!("{base}{separator}{rest}");
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_relative_submodule_counts_from_its_parent() {
        for (parent, address, expected) in [
            (
                "https://a.test/o/p.git",
                "../q.git",
                "https://a.test/o/q.git",
            ),
            ("https://a.test/o/p/", "./../../n/q", "https://a.test/n/q"),
            ("git@a.test:p.git", "../q.git", "git@a.test:q.git"),
            ("https://a.test/p", "https://b.test/q", "https://b.test/q"),
        ] {
            assert_eq!(submodule_url(parent, address), expected);
        }
    }
}
