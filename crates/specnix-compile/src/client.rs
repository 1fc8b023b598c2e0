//! The client as a sandbox gets it: this program with its own loader and libraries, since the
//! root's may be older. None of it enters a hash.

use std::io;
use std::path::{Path, PathBuf};
use std::process::Command;

use specnix_sandbox::Mount;

use super::file_name;

const FOLDER: &str = "/run/specnix";
const LOADER: &str = "ld.so";
const PROGRAM: &str = "specnix";

/// The host's files that make up the client, by their name in [`FOLDER`].
#[derive(Debug)]
pub struct Client(Vec<(String, PathBuf)>);

impl Client {
    /// Finds what this program needs by asking the loader that loaded it.
    pub fn find(program: &Path) -> io::Result<Self> {
        let mut files = vec![(PROGRAM.to_owned(), program.to_owned())];
        let maps = fs_err::read("/proc/self/maps")?;
        let maps = String::from_utf8_lossy(&maps);
        let mut mapped = (maps.lines()).filter_map(|line| Some(&line[line.find('/')?..]));
        if let Some(loader) = mapped.find(|path| file_name(path).starts_with("ld-")) {
            let list = Command::new(loader).arg("--list").arg(program).output()?;
            if !list.status.success() {
                let said = String::from_utf8_lossy(&list.stderr);
                return Err(io::Error::other(format!("{loader} --list: {said}")));
            }
            files.push((LOADER.to_owned(), loader.into()));
            files.extend(libraries(&String::from_utf8_lossy(&list.stdout)));
        }
        Ok(Self(files))
    }

    /// The client that was [copied](Self::copy_to) to this folder.
    pub fn in_folder(folder: &Path) -> io::Result<Self> {
        let named = |file: fs_err::DirEntry| (file.file_name().display().to_string(), file.path());
        let files = fs_err::read_dir(folder)?.map(|file| file.map(named));
        files.collect::<io::Result<_>>().map(Self)
    }

    /// The words that start the program, if all its files are in this folder.
    pub fn command_in(&self, folder: &str) -> Vec<String> {
        let program = format!("{folder}/{PROGRAM}");
        if self.0.iter().all(|(name, _)| name != LOADER) {
            return vec![program];
        }
        let loader = format!("{folder}/{LOADER}");
        vec![loader, "--library-path".into(), folder.into(), program]
    }

    /// Its files, each with its name.
    pub fn files(&self) -> &[(String, PathBuf)] {
        &self.0
    }

    /// Puts all its files into a new folder.
    pub fn copy_to(&self, folder: &Path) -> io::Result<()> {
        fs_err::create_dir(folder)?;
        let mut files = self.0.iter();
        files.try_for_each(|(name, file)| fs_err::copy(file, folder.join(name)).map(drop))
    }

    /// Makes mount points in a folder, and returns the mounts that show it where the wrapper looks.
    pub(super) fn install(&self, folder: &Path) -> io::Result<Vec<Mount>> {
        let mut mounts = vec![Mount::read_only(folder, FOLDER)];
        for (name, file) in &self.0 {
            fs_err::File::create(folder.join(name))?;
            mounts.push(Mount::read_only(file, Path::new(FOLDER).join(name)));
        }
        Ok(mounts)
    }
}

/// Reads lines such as `libc.so.6 => /usr/lib/libc.so.6 (0x7f00)`.
fn libraries(list: &str) -> impl Iterator<Item = (String, PathBuf)> {
    list.lines().filter_map(|line| {
        let (name, rest) = line.trim().split_once(" => ")?;
        let (path, _) = rest.rsplit_once(" (")?;
        (!name.contains('/')).then(|| (name.to_owned(), path.into()))
    })
}
