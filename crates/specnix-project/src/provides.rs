//! Which names a package of the project answers to.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use regex::Regex;
use specnix_resolve::is_within;
use specnix_spec::{Package, Requirement, Spec, without_cpu};

/// rpm finds these provides in the built files. Planning comes first, so `%files` is read instead.
static DESCRIBED_FILE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"/(pkgconfig)/([^/\s]+?)(?:\.pc)?(?:\s|$)|/(cmake)/([^/\s]+)")
        .expect("the pattern is valid")
});

/// The spelling under which a name is looked up.
pub(super) fn canonical(name: &str) -> String {
    let name = without_cpu(name);
    if name.starts_with("cmake(") || name.starts_with("python3dist(") {
        let name = name.to_lowercase().replace('_', "-");
        // A project's extras need no package but its own.
        name.split_once('[')
            .map_or(name.clone(), |(project, _)| format!("{project})"))
    } else {
        name.to_owned()
    }
}

/// The canonical names of a package of the spec named `spec_name`.
pub(super) fn names_of(spec_name: &str, package: &Package) -> BTreeSet<String> {
    let Some(files) = &package.files else {
        return BTreeSet::new();
    };
    let mut names = vec![package.name.clone()];
    for provide in &package.provides {
        if let Ok(Requirement::Plain { name, .. }) = Requirement::parse(&provide.text) {
            names.push(name);
        }
    }
    if let Some(distribution) = package.name.strip_prefix("python3-") {
        names.push(format!("python3dist({distribution})"));
    }
    for line in &files.lines {
        if let Some(found) = DESCRIBED_FILE.captures(&line.text) {
            let (_, [kind, name]) = found.extract();
            let name = if name.contains('*') { spec_name } else { name };
            names.push(format!("{kind}({name})"));
        }
        let paths = line.text.split_whitespace();
        let programs = paths.filter(|it| it.starts_with("/usr/bin/") && !it.contains('*'));
        names.extend(programs.map(str::to_owned));
    }
    names.iter().map(|name| canonical(name)).collect()
}

/// Whether a package of the spec named `spec_name` meets a simple requirement.
pub(super) fn meets(spec_name: &str, package: &Package, requirement: &Requirement) -> bool {
    let names = names_of(spec_name, package);
    requirement.is_met_by(&|name, bound| {
        let name = canonical(name);
        let is_within = |version: String| is_within(&name, &version, bound);
        names.contains(&name) && version_of(package, &name).is_none_or(is_within)
    })
}

/// The version at which a package provides a name. With none, it meets every bound.
pub(super) fn version_of(package: &Package, name: &str) -> Option<String> {
    let mut provides = package.provides.iter().filter(|_| package.name != name);
    let stated = provides.find_map(|provide| match Requirement::parse(&provide.text) {
        Ok(Requirement::Plain { name: own, bound }) if canonical(&own) == name => Some(bound),
        _ => None,
    });
    let Some(bound) = stated else {
        return Some(package.version.clone());
    };
    let (_, full) = bound?;
    Some(full.rsplit(':').next()?.split('-').next()?.to_owned())
}

/// The package of a spec that has a canonical name.
pub(super) fn package_named<'s>(spec: &'s Spec, name: &str) -> Option<&'s Package> {
    let mut packages = spec.packages.iter();
    packages.find(|package| names_of(&spec.name, package).contains(name))
}

/// Whether a package's `%files` names a shared library.
pub(super) fn has_shared_library(package: &Package) -> bool {
    let mut lines = package.files.iter().flat_map(|files| &files.lines);
    lines.any(|line| line.text.contains(".so"))
}

#[cfg(test)]
mod tests {
    use specnix_spec::{Dependency, Files, Line};

    use super::*;

    #[test]
    fn provides_come_from_tags_and_from_files() {
        let lines = [
            "/usr/lib64/pkgconfig/greet-1.0.pc",
            "/usr/share/pkgconfig/*.pc",
            "%dir /usr/lib64/cmake/Greet/",
            "%attr(0755,root,root) /usr/bin/greet-config",
        ];
        let package = Package {
            name: "greet-devel".into(),
            provides: vec![Dependency {
                text: "hello-devel(x86-64) = 1".into(),
                line: 1,
            }],
            files: Some(Files {
                lines: lines
                    .map(|it| Line {
                        text: it.into(),
                        number: 1,
                    })
                    .into(),
                ..Files::default()
            }),
            ..Package::default()
        };
        let expected = [
            "/usr/bin/greet-config",
            "cmake(greet)",
            "greet-devel",
            "hello-devel",
            "pkgconfig(greet)",
            "pkgconfig(greet-1.0)",
        ];
        assert_eq!(Vec::from_iter(names_of("greet", &package)), expected);
    }

    #[test]
    fn a_package_without_files_is_not_built_and_provides_nothing() {
        assert!(names_of("greet", &Package::default()).is_empty());
    }
}
