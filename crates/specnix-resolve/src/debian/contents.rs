//! Which package holds a file, from a suite's `Contents` indexes.
//!
//! rpm derives names such as `pkgconfig(zlib)` from a package's files when it builds it. Deriving
//! the same names from Debian's list of files gives an exact answer where a like name is a guess.

use std::collections::{BTreeSet, HashMap};
use std::io::{BufRead, BufReader};

use specnix_fetch::under_usr;

use super::Release;
use crate::Error;

pub(crate) const LIBRARY_FOLDER: &str = "lib/x86_64-linux-gnu/";

/// What one `Contents` file says, for the derived names and for some paths.
pub(super) struct Contents {
    /// Paths from `usr/` on, such as `usr/include/zlib.h`. Programs are found without being here.
    paths: BTreeSet<String>,
    owners: HashMap<String, Vec<String>>,
}

impl Contents {
    pub(super) fn scan(
        release: &Release,
        index: &str,
        paths: BTreeSet<String>,
    ) -> Result<Self, Error> {
        let mut owners = HashMap::<_, Vec<_>>::new();
        let mut reader = BufReader::with_capacity(1 << 18, release.read(index)?);
        let mut bytes = Vec::new();
        let wants_data = paths.iter().any(|path| is_bulk(path.as_bytes()));
        loop {
            bytes.clear();
            match reader.read_until(b'\n', &mut bytes) {
                Ok(0) => return Ok(Self { paths, owners }),
                Ok(_) if !wants_data && is_bulk(&bytes) => continue,
                Ok(_) => {}
                Err(cause) => return Err(Error::unreadable(&release.name, index, cause)),
            }
            // A few packages have file names in old encodings, which no requirement names.
            let line = String::from_utf8_lossy(&bytes);
            let Some((path, packages)) = line.trim_ascii_end().rsplit_once([' ', '\t']) else {
                continue;
            };
            let path = path.trim_ascii_end();
            let merged = under_usr(path);
            let path = merged.as_deref().unwrap_or(path);
            let asked = (is_program(path) || paths.contains(path)).then(|| path.to_owned());
            for name in asked.into_iter().chain(derived_name(path)) {
                let packages = packages.split(',').filter_map(|it| it.rsplit('/').next());
                let known = owners.entry(name).or_default();
                known.extend(packages.map(str::to_owned));
            }
        }
    }

    /// Whether the scan looked for this derived name or path.
    pub(super) fn covers(&self, name: &str) -> bool {
        !is_path(name) || is_program(name) || self.paths.contains(name)
    }

    pub(super) fn owners(&self, name: &str) -> &[String] {
        self.owners.get(name).map_or(&[], Vec::as_slice)
    }
}

fn is_path(name: &str) -> bool {
    !name.ends_with(')')
}

fn is_program(path: &str) -> bool {
    path.starts_with("usr/bin/") || path.starts_with("usr/sbin/")
}

/// Half of all files are in these folders, and no name is derived from them.
fn is_bulk(path: &[u8]) -> bool {
    path.strip_prefix(b"usr/share/").is_some_and(|rest| {
        rest.starts_with(b"doc/") || rest.starts_with(b"icons/") || rest.starts_with(b"help/")
    })
}

/// The name that rpm would derive from a file, spelled as `names` looks it up.
fn derived_name(path: &str) -> Option<String> {
    let (folder, file) = path.strip_prefix("usr/")?.rsplit_once('/')?;
    let below = || {
        let path = &path["usr/".len()..];
        let mut tops = [LIBRARY_FOLDER, "lib/", "share/"].into_iter();
        tops.find_map(|top| path.strip_prefix(top))
    };
    let (stem, ending) = file.rsplit_once('.').unwrap_or((file, ""));
    match ending {
        "pc" if below()?.strip_prefix("pkgconfig/") == Some(file) => {
            Some(format!("pkgconfig({stem})"))
        }
        "cmake" => cmake_name(below()?, stem),
        "pm" => perl_name(below()?),
        "egg-info" => python_name(below()?),
        "" if matches!(file, "METADATA" | "PKG-INFO") => python_name(below()?),
        "gemspec" if below()?.starts_with("rubygems-integration/") => {
            Some(format!("rubygem({})", stem.rsplit_once('-')?.0))
        }
        "pom" => {
            let (artifact, _version) =
                folder.strip_prefix("share/maven-repo/")?.rsplit_once('/')?;
            let (group, artifact) = artifact.rsplit_once('/')?;
            Some(format!("mvn({}:{artifact})", group.replace('/', ".")))
        }
        "sty" | "cls" | "def" | "tex" | "fd" | "cfg" | "ldf" | "bst" | "map" | "tfm"
            if folder.starts_with("share/texlive/") || folder.starts_with("share/texmf/") =>
        {
            Some(format!("tex({file})"))
        }
        _ => None,
    }
}

/// Only where `find_package` looks: in a folder whose name starts with the package's.
fn cmake_name(below: &str, stem: &str) -> Option<String> {
    let name = stem
        .strip_suffix("Config")
        .or(stem.strip_suffix("-config"))?;
    let (folder, _) = below
        .strip_prefix("cmake/")
        .unwrap_or(below)
        .split_once('/')?;
    let name = name.to_lowercase();
    let is_found = folder.to_lowercase().starts_with(&name);
    is_found.then(|| format!("cmake({name})"))
}

fn perl_name(below: &str) -> Option<String> {
    let (top, rest) = below.split_once('/')?;
    let module = match rest.split_once('/') {
        _ if !matches!(top, "perl" | "perl5" | "perl-base") => return None,
        Some((version, module)) if version.starts_with("5.") => module,
        _ => rest,
    };
    let module = module.strip_suffix(".pm")?.replace('/', "::");
    Some(format!("perl({module})"))
}

fn python_name(below: &str) -> Option<String> {
    let entry = below.strip_prefix("python3/dist-packages/")?;
    let entry = entry.split('/').next()?;
    let stem = entry
        .strip_suffix(".dist-info")
        .or(entry.strip_suffix(".egg-info"))?;
    let name = stem.split('-').next()?.to_lowercase();
    Some(format!("python3dist({})", name.replace(['_', '.'], "-")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn files_give_the_names_that_rpm_would() {
        for (path, name) in [
            (
                "lib/x86_64-linux-gnu/pkgconfig/gtk+-3.0.pc",
                "pkgconfig(gtk+-3.0)",
            ),
            ("share/pkgconfig/eigen3.pc", "pkgconfig(eigen3)"),
            (
                "lib/x86_64-linux-gnu/cmake/fmt/fmt-config.cmake",
                "cmake(fmt)",
            ),
            ("share/eigen3/cmake/Eigen3Config.cmake", "cmake(eigen3)"),
            ("share/perl/5.36.0/File/Copy.pm", "perl(File::Copy)"),
            ("share/perl5/URI.pm", "perl(URI)"),
            ("lib/x86_64-linux-gnu/perl-base/strict.pm", "perl(strict)"),
            (
                "lib/python3/dist-packages/PyYAML-6.0.dist-info/METADATA",
                "python3dist(pyyaml)",
            ),
            (
                "lib/python3/dist-packages/zope.event-4.4.egg-info",
                "python3dist(zope-event)",
            ),
            (
                "share/maven-repo/org/ow2/asm/asm/9.4/asm-9.4.pom",
                "mvn(org.ow2.asm:asm)",
            ),
        ] {
            assert_eq!(derived_name(&format!("usr/{path}")).as_deref(), Some(name));
        }
    }

    #[test]
    fn private_copies_and_other_platforms_give_none() {
        for path in [
            "usr/x86_64-w64-mingw32/lib/pkgconfig/zlib.pc",
            "usr/lib/aarch64-linux-gnu/pkgconfig/zlib.pc",
            "usr/share/other/deps/fmt/fmt-config.cmake",
            "usr/share/webmin/URI.pm",
            "usr/lib/python3/dist-packages/pip/_vendor/six-1.0.dist-info/METADATA",
        ] {
            assert_eq!(derived_name(path), None, "{path}");
        }
    }
}
