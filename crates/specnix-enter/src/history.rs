//! Writes the states of a changing tree as git commits.
//!
//! git is handed the bytes, and never looks at the tree: a spec's script made that, with whatever
//! ignore files, attributes and repositories it liked.

use std::collections::BTreeMap;
use std::io::{self, BufWriter, Write};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdin, Command, Output, Stdio};

use specnix_fetch::RAW_BYTES;

use super::Error;
use super::source_tree::walk;

const BRANCH: &str = "refs/heads/main";

/// A new repository that is being filled.
pub(super) struct History {
    folder: PathBuf,
    /// Seconds since 1970, for every commit, so that one spec always gives the same ids.
    time: String,
    import: Child,
    stream: BufWriter<ChildStdin>,
    committed: BTreeMap<PathBuf, FileStamp>,
    /// The subject of each commit.
    pub(super) subjects: Vec<String>,
}

/// What shows that a file has changed, without reading it.
#[derive(Clone, Copy, PartialEq, Eq)]
struct FileStamp {
    mode: &'static str,
    inode: u64,
    size: u64,
    changed: (i64, i64),
}

const LINK: &str = "120000";

impl History {
    pub(super) fn start(folder: &Path, time: &str) -> Result<Self, Error> {
        fs_err::create_dir_all(folder)?;
        run(folder, &["init", "--quiet"])?;
        run(folder, &["symbolic-ref", "HEAD", BRANCH])?;
        specnix_base::draft::write(&folder.join(".git/info/attributes"), RAW_BYTES)?;
        let import = git(folder, &["fast-import", "--quiet"]).spawn();
        let mut import = import.map_err(Error::NoGit)?;
        Ok(Self {
            folder: folder.to_owned(),
            time: time.to_owned(),
            stream: BufWriter::new(import.stdin.take().expect("a pipe was asked for")),
            import,
            committed: BTreeMap::new(),
            subjects: Vec::new(),
        })
    }

    /// Commits the tree as it is now, if it has changed or if `always`.
    pub(super) fn commit(&mut self, tree: &Path, subject: &str, always: bool) -> io::Result<()> {
        let now = stamps(tree)?;
        if now == self.committed && !always {
            return Ok(());
        }
        let (stream, time) = (&mut self.stream, &self.time);
        writeln!(stream, "commit {BRANCH}")?;
        writeln!(stream, "committer specnix <specnix@localhost> {time} +0000")?;
        write_data(stream, format!("{subject}\n").as_bytes())?;
        for gone in self.committed.keys().filter(|it| !now.contains_key(*it)) {
            writeln!(stream, "D {}", quoted(gone))?;
        }
        for (path, stamp) in &now {
            if self.committed.get(path) != Some(stamp) {
                writeln!(stream, "M {} inline {}", stamp.mode, quoted(path))?;
                let file = tree.join(path);
                let bytes = match stamp.mode {
                    LINK => fs_err::read_link(file)?.into_os_string().into_vec(),
                    _ => fs_err::read(file)?,
                };
                write_data(stream, &bytes)?;
            }
        }
        self.committed = now;
        self.subjects.push(subject.to_owned());
        Ok(())
    }

    /// Ends the history. What the folder holds beyond the last commit then shows as uncommitted.
    pub(super) fn finish(mut self) -> Result<Vec<String>, Error> {
        let flushed = self.stream.flush();
        drop(self.stream);
        check(&self.folder, &self.import.wait_with_output()?)?;
        flushed?;
        run(&self.folder, &["reset", "--quiet"])?;
        Ok(self.subjects)
    }
}

fn stamps(tree: &Path) -> io::Result<BTreeMap<PathBuf, FileStamp>> {
    let mut stamps = BTreeMap::new();
    for entry in walk(tree) {
        let entry = entry?;
        let metadata = fs_err::symlink_metadata(entry.path())?;
        let mode = match metadata.mode() & 0o100 {
            _ if metadata.is_symlink() => LINK,
            _ if !metadata.is_file() => continue,
            0 => "100644",
            _ => "100755",
        };
        let stamp = FileStamp {
            mode,
            inode: metadata.ino(),
            size: metadata.len(),
            changed: (metadata.ctime(), metadata.ctime_nsec()),
        };
        let path = entry.path().strip_prefix(tree).expect("it lies below");
        stamps.insert(path.to_owned(), stamp);
    }
    Ok(stamps)
}

fn write_data(stream: &mut impl Write, bytes: &[u8]) -> io::Result<()> {
    writeln!(stream, "data {}", bytes.len())?;
    stream.write_all(bytes)
}

/// A path as a C string, in which git reads any byte.
fn quoted(path: &Path) -> String {
    let bytes = path.as_os_str().as_bytes().iter();
    let escaped: Vec<_> = bytes.map(|byte| format!("\\{byte:03o}")).collect();
    format!("\"{}\"", escaped.concat())
}

fn git(folder: &Path, args: &[&str]) -> Command {
    let mut git = Command::new("git");
    // In a git hook, these would point at the user's own repository.
    for (name, _) in std::env::vars_os() {
        if name.as_bytes().starts_with(b"GIT_") && name != "GIT_EXEC_PATH" {
            git.env_remove(name);
        }
    }
    git.current_dir(folder).args(args);
    git.stdin(Stdio::piped()).stderr(Stdio::piped());
    git
}

fn run(folder: &Path, args: &[&str]) -> Result<(), Error> {
    check(folder, &git(folder, args).output().map_err(Error::NoGit)?)
}

fn check(folder: &Path, output: &Output) -> Result<(), Error> {
    if output.status.success() {
        return Ok(());
    }
    Err(Error::Git {
        folder: folder.to_owned(),
        message: String::from_utf8_lossy(&output.stderr).trim().to_owned(),
    })
}
