//! Scripts that stand in front of the compilers on `PATH`.
//!
//! Builds find a toolkit from where its compiler lies. So each script lies in a tree of links that
//! mirrors its compiler's prefix. Builds also remember that place, so it lasts and works by itself.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::io::{self, ErrorKind};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use fs_err::os::unix::fs::symlink;
use rustix::fs::Access;
use specnix_base::best_effort::entries;
use specnix_base::digest::Digest;

use super::programs::{HostCompiler, is_compiler_name};

/// In the store. Below it are a hash, and then the mirrored folder's own path.
const FOLDER: &str = "/stand-ins-1/";
const HASH_LENGTH: usize = 16;
/// How the names begin that builds look for beside a GPU compiler.
const TOOLKIT_PROGRAMS: [&str; 9] = [
    "amd",
    "bin2c",
    "crt",
    "cu",
    "fatbinary",
    "hip",
    "nv",
    "ptxas",
    "roc",
];

/// `PATH` with a mirror before each folder that is the first to hold a compiler.
pub fn with_stand_ins(path: &OsStr, store: &Path, specnix: &str) -> io::Result<Vec<PathBuf>> {
    let (mut folders, mut taken) = (Vec::new(), BTreeSet::new());
    for folder in std::env::split_paths(path).filter(|it| !is_mirror(it)) {
        let mut is_first = |name: &str| taken.insert(name.to_owned());
        folders.extend(mirror_of(&folder, &mut is_first, store, specnix)?);
        folders.push(folder);
    }
    Ok(folders)
}

/// The stand-in for a compiler that is named from `/`.
pub fn stand_in_for(compiler: &Path, store: &Path, specnix: &str) -> io::Result<Option<PathBuf>> {
    let (Some(folder), Some(name)) = (compiler.parent(), compiler.file_name()) else {
        return Ok(None);
    };
    let mirror = mirror_of(folder, &mut |_| true, store, specnix)?;
    Ok(mirror.map(|it| it.join(name)).filter(|it| it.is_file()))
}

fn mirror_of(
    folder: &Path,
    is_wanted: &mut dyn FnMut(&str) -> bool,
    store: &Path,
    specnix: &str,
) -> io::Result<Option<PathBuf>> {
    let names = entries(folder).filter_map(|it| Some(it.file_name()?.to_str()?.to_owned()));
    let names: BTreeSet<_> = names.collect();
    let is_compiler = |name: &&String| {
        is_compiler_name(name) && is_wanted(name) && HostCompiler::at(&folder.join(name)).is_some()
    };
    let compilers: Vec<_> = names.iter().filter(is_compiler).collect();
    let can_be_mirrored =
        |it: &&str| it.starts_with('/') && !it.contains("..") && !it.contains(FOLDER);
    let folder = folder
        .to_str()
        .filter(can_be_mirrored)
        .filter(|_| !compilers.is_empty());
    folder
        .map(|it| mirror(it, &compilers, &names, store, specnix))
        .transpose()
}

/// An argument with each mirrored path in it replaced by the true one.
pub(super) fn without_mirrors(arg: &str) -> String {
    let end = arg.find(FOLDER).map(|at| at + FOLDER.len() + HASH_LENGTH);
    let Some((head, rest)) = end.and_then(|end| arg.split_at_checked(end)) else {
        return arg.to_owned();
    };
    // Other paths of a list may come first. A relative path stays, and works through the links.
    let mut slashes = head.match_indices('/').map(|(at, _)| at);
    let start = slashes.find(|&at| !head[..at].ends_with('.') && Path::new(&head[at..]).is_dir());
    // A build folder may remember a compiler in a store that is gone.
    let is_one_path = head.starts_with('/') && !head.contains([',', ':', '=']);
    let start = start.or(is_one_path.then_some(0));
    let kept = &head[..start.unwrap_or(head.len())];
    format!("{kept}{}", without_mirrors(rest))
}

pub(super) fn is_mirror(path: &Path) -> bool {
    path.to_str().is_some_and(|it| it.contains(FOLDER))
}

fn mirror(
    folder: &str,
    compilers: &[&String],
    names: &BTreeSet<String>,
    store: &Path,
    specnix: &str,
) -> io::Result<PathBuf> {
    let real = Path::new(folder);
    let prefix = real.parent().unwrap_or(real);
    let mut links: BTreeSet<_> = entries(prefix).filter(|it| it != real).collect();
    if compilers
        .iter()
        .any(|it| ["nvcc", "hipcc"].contains(&it.as_str()))
    {
        let is_toolkit = |name: &&String| {
            !is_compiler_name(name) && TOOLKIT_PROGRAMS.iter().any(|it| name.starts_with(it))
        };
        links.extend(names.iter().filter(is_toolkit).map(|name| real.join(name)));
    }
    let hash = Digest::of(format!("{:?}", (folder, compilers, &links, specnix)));
    let all = store.join(FOLDER.trim_matches('/'));
    let top = all.join(format!("{hash:.HASH_LENGTH$}"));
    let within = |top: &Path, path: &Path| top.join(path.strip_prefix("/").unwrap_or(path));
    if !top.exists() {
        fs_err::create_dir_all(&all)?;
        let draft = tempfile::tempdir_in(&all)?;
        fs_err::create_dir_all(within(draft.path(), real))?;
        for compiler in compilers.iter().map(|name| real.join(name)) {
            write_script(&within(draft.path(), &compiler), &compiler, Some(specnix))?;
        }
        for path in &links {
            // A program may find its own parts from the name that it was run by.
            if path.is_file() && rustix::fs::access(path, Access::EXEC_OK).is_ok() {
                write_script(&within(draft.path(), path), path, None)?;
            } else {
                symlink(path, within(draft.path(), path))?;
            }
        }
        fs_err::set_permissions(draft.path(), PermissionsExt::from_mode(0o755))?;
        match fs_err::rename(draft.path(), &top) {
            Err(error) if error.kind() == ErrorKind::DirectoryNotEmpty => {}
            renamed => renamed?,
        }
    }
    Ok(within(&top, real))
}

fn write_script(place: &Path, program: &Path, launcher: Option<&str>) -> io::Result<()> {
    let quoted = |text: &str| {
        shlex::try_quote(text)
            .expect("a path has no NUL")
            .into_owned()
    };
    let command = format!("{} \"$@\"", quoted(&program.to_string_lossy()));
    let first = launcher
        .map(quoted)
        .map(|it| format!("[ -x {it} ] && exec {it} cc {command}\n"));
    let first = first.unwrap_or_default();
    specnix_base::draft::write(place, format!("#!/bin/sh\n{first}exec {command}\n"))?;
    fs_err::set_permissions(place, PermissionsExt::from_mode(0o755))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_mirror_leaves_an_argument_and_other_paths_stay() {
        let store = tempfile::tempdir().unwrap();
        let mirror = format!("{}{FOLDER}0123456789abcdef", store.path().display());
        fs_err::create_dir_all(&mirror).unwrap();
        for (arg, expected) in [
            ("M/usr/bin/gcc", "/usr/bin/gcc"),
            ("/gone/stand-ins-1/0123456789abcdef/bin/cc", "/bin/cc"),
            ("-IM/usr/include", "-I/usr/include"),
            ("-I/opt/a,M/b,M/c", "-I/opt/a,/b,/c"),
            ("-DDIRS=/opt/a:M/b", "-DDIRS=/opt/a:/b"),
            ("-I../..M/b", "-I../..M/b"),
        ] {
            let [arg, expected] = [arg, expected].map(|it| it.replace('M', &mirror));
            assert_eq!(without_mirrors(&arg), expected);
        }
    }
}
