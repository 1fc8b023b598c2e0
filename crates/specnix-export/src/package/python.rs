//! Python modules as Fedora and RHEL have them: in their version's folder, with the dependencies
//! that their metadata states.

use std::borrow::Cow;
use std::io;
use std::path::Path;
use std::sync::LazyLock;

use pep440_rs::{Operator, Version, VersionSpecifier};
use pep508_rs::VersionOrUrl;
use regex::Regex;
use specnix_fetch::normalised;
use specnix_resolve::{Interpreter, Metadata};

use super::files::{Content, Entry, follow};
use super::generated::Found;
use super::pattern;

/// Where Debian's Python looks, and no other.
const DEBIAN: &str = "/usr/lib/python3/dist-packages";
const SHEBANG: &[u8] = b"#!/usr/bin/python3";

static TAG: LazyLock<Regex> = LazyLock::new(|| pattern(r"\.cpython-3(\d+)[.-][^/]*$"));
static MODULE: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"^/usr/lib(?:64)?/python(3\.\d+)/site-packages/(.+)$"));
static METADATA: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"^[^/]+\.(?:dist-info/METADATA|egg-info(?:/PKG-INFO)?)$"));

/// Moves the modules of one spec's packages, and has their scripts run the Python that they are for.
pub(super) fn relocate(packages: &mut [&mut Vec<Entry>]) -> io::Result<()> {
    let all = || packages.iter().flat_map(|it| it.iter());
    let in_debians = || all().filter(|it| Path::new(&it.path).starts_with(DEBIAN));
    // The build has compiled each module with its own Python.
    let tagged = in_debians().find_map(|it| Some(format!("3.{}", &TAG.captures(&it.path)?[1])));
    let placed = || all().find_map(|it| Some(MODULE.captures(&it.path)?[1].to_owned()));
    let Some(version) = tagged.or_else(placed) else {
        return Ok(());
    };
    let has_code = in_debians().any(|it| it.path.split('.').skip(1).any(|it| it == "so"));
    let library = if has_code { "lib64" } else { "lib" };
    let folder = format!("/usr/{library}/python{version}/site-packages");
    let moved = |path: &Path| {
        let below = path.strip_prefix(DEBIAN).ok()?;
        let moved = format!("{folder}/{}", below.display());
        Some(moved.trim_end_matches('/').to_owned())
    };
    for entries in packages {
        for entry in entries.iter_mut() {
            let place = moved(Path::new(&entry.path));
            match &mut entry.content {
                Content::Link(target) => {
                    let end = follow(&entry.path, target);
                    let end = moved(&end).unwrap_or_else(|| end.display().to_string());
                    if follow(place.as_ref().unwrap_or(&entry.path), target) != Path::new(&end) {
                        *target = end;
                    }
                }
                Content::File(file, _) if entry.permissions & 0o111 != 0 => {
                    if let Some(script) = with_versioned_shebang(file, &version)? {
                        entry.content = Content::Bytes(script);
                    }
                }
                _ => {}
            }
            if let Some(place) = place {
                entry.path = place;
            }
        }
        entries.sort_by(|a, b| a.path.cmp(&b.path));
    }
    Ok(())
}

/// Where a file was before it was moved, which is the path that the spec knows.
pub(super) fn as_built(path: &str) -> Cow<'_, str> {
    MODULE.replace(path, format!("{DEBIAN}/$2"))
}

/// RHEL has several Pythons, and `python3` is the oldest.
fn with_versioned_shebang(file: &Path, version: &str) -> io::Result<Option<Vec<u8>>> {
    let start = specnix_base::read_at_most(fs_err::File::open(file)?, SHEBANG.len() as u64 + 1)?;
    if !matches!(start.strip_prefix(SHEBANG), Some(b" " | b"\n")) {
        return Ok(None);
    }
    let shebang = format!("#!/usr/bin/python{version}");
    let script = fs_err::read(file)?;
    Ok(Some(
        [shebang.as_bytes(), &script[SHEBANG.len()..]].concat(),
    ))
}

/// Adds what follows from a file, if it is a module or a project's metadata.
pub(super) fn add_dependencies(path: &str, file: &Path, found: &mut Found) -> io::Result<()> {
    let Some((_, [version, below])) = MODULE.captures(path).map(|it| it.extract()) else {
        return Ok(());
    };
    found.requires.push(format!("python(abi) = {version}"));
    let Some(python) = Interpreter::new(version, None).filter(|_| METADATA.is_match(below)) else {
        return Ok(());
    };
    let text = |file: &Path| fs_err::read(file).map(specnix_base::text::decode);
    let mut metadata = Metadata::parse(&text(file)?);
    let list = file.with_file_name("requires.txt");
    if metadata.requires.is_empty() && list.symlink_metadata().is_ok_and(|it| it.is_file()) {
        metadata.requires = from_egg(&text(&list)?);
    }
    if let Ok(own) = metadata.version.parse() {
        for python in ["3", version] {
            let name = format!("python{python}dist({})", normalised(&metadata.name));
            found.provides.push(format!("{name} = {}", for_rpm(&own)));
        }
    }
    for text in &metadata.requires {
        let wanted: pep508_rs::Requirement = text.parse().map_err(|_| {
            io::Error::other(format!("{path} has `{text}`, which is no requirement"))
        })?;
        if !python.needs(&wanted, &[]) {
            continue;
        }
        let bounds = match &wanted.version_or_url {
            Some(VersionOrUrl::VersionSpecifier(bounds)) => bounds,
            _ => &[][..],
        };
        let mut projects: Vec<_> = wanted.extras.iter().map(|it| format!("[{it}]")).collect();
        projects.resize(projects.len().max(1), String::new());
        for extra in projects {
            let name = format!("python{version}dist({}{extra})", wanted.name);
            let terms: Vec<_> = bounds.iter().flat_map(|it| terms(&name, it)).collect();
            found.requires.push(match &terms[..] {
                [] => name,
                [only] => only.clone(),
                _ => format!("({})", terms.join(" with ")),
            });
        }
    }
    Ok(())
}

/// An egg's `requires.txt` has a section `[EXTRA:MARKER]` for what is not always needed.
fn from_egg(text: &str) -> Vec<String> {
    let (mut requires, mut suffix) = (Vec::new(), Some(String::new()));
    for line in text.lines().map(str::trim).filter(|it| !it.is_empty()) {
        if line.starts_with('[') {
            let marker = line.strip_prefix("[:").and_then(|it| it.strip_suffix(']'));
            suffix = marker.map(|it| format!("; {it}"));
        } else if let Some(suffix) = &suffix {
            requires.push(format!("{line}{suffix}"));
        }
    }
    requires
}

/// One of Python's bounds as those of rpm that must all hold.
fn terms(name: &str, bound: &VersionSpecifier) -> Vec<String> {
    let (at, release) = (for_rpm(bound.version()), bound.version().release());
    let after = |series: &[u64]| {
        let mut next = series.to_vec();
        next.last_mut().into_iter().for_each(|last| *last += 1);
        format!(
            "{}~~",
            for_rpm(&Version::new(next).with_epoch(bound.version().epoch()))
        )
    };
    let term = |sign: &str, version: &str| format!("{name} {sign} {version}");
    let outside = |low: String, high: String| vec![format!("({low} or {high})")];
    match bound.operator() {
        Operator::Equal | Operator::ExactEqual => vec![term("=", &at)],
        Operator::NotEqual => outside(term("<", &at), term(">", &at)),
        Operator::EqualStar => vec![term(">=", &at), term("<", &after(release))],
        Operator::NotEqualStar => outside(term("<", &at), term(">=", &after(release))),
        Operator::TildeEqual => {
            let series = &release[..release.len() - 1];
            vec![term(">=", &at), term("<", &after(series))]
        }
        // `< 2` admits no pre-release of 2.
        Operator::LessThan if !bound.any_prerelease() => vec![term("<", &format!("{at}~~"))],
        other => vec![term(&other.to_string(), &at)],
    }
}

/// As Fedora spells it: without trailing zeros, and with signs that make rpm sort as Python does.
fn for_rpm(version: &Version) -> String {
    let release = version.release();
    let length = release.iter().rposition(|it| *it != 0).unwrap_or(0) + 1;
    let numbers: Vec<_> = release[..length].iter().map(u64::to_string).collect();
    let parts = [
        (version.epoch() != 0).then(|| format!("{}:", version.epoch())),
        Some(numbers.join(".")),
        version.pre().map(|it| format!("~{}{}", it.kind, it.number)),
        version.post().map(|it| format!("^post{it}")),
        version.dev().map(|it| format!("~~dev{it}")),
    ];
    parts.into_iter().flatten().collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bounds_mean_in_rpm_what_they_mean_in_python() {
        for (bound, expected) in [
            (">=1.2.0", "a >= 1.2"),
            ("<2", "a < 2~~"),
            ("<2rc1", "a < 2~rc1"),
            ("==1!2.post3", "a = 1:2^post3"),
            ("~=1.4.0", "a >= 1.4, a < 1.5~~"),
            ("==2.*", "a >= 2, a < 3~~"),
            ("!=0.0", "(a < 0 or a > 0)"),
            ("!=1.0.*", "(a < 1 or a >= 1.1~~)"),
        ] {
            assert_eq!(terms("a", &bound.parse().unwrap()).join(", "), expected);
        }
    }

    #[test]
    fn an_eggs_extras_are_left_out() {
        let text = "a>=1\n\n[:python_version < '3']\nb\n[test]\nc\n";
        assert_eq!(from_egg(text), ["a>=1", "b; python_version < '3'"]);
    }
}
