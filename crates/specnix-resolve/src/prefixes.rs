//! The sets that are neither a base nor a CUDA toolkit: a `CPython`, the wheels on top of it, and the
//! compiler for an old C library.

use std::collections::BTreeSet;

use specnix_base::digest::Digest;
use specnix_spec::{Comparison, Requirement};

use super::conda::ChannelIndex;
use super::environment::Root;
use super::index::{Candidate, Index};
use super::{Error, Interpreter};

/// What a target's `glibc` adds to its requirements.
pub const OLD_GLIBC: &str = "specnix(glibc-2.28)";

/// The newest gcc that every CUDA 12 takes.
const GCC: &str = "12.*";

/// A set of conda packages that lie below one prefix.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Prefix<'a> {
    /// With its release: `3.12`, or `3.14t` without the GIL.
    Python(&'a str),
    OldGlibc,
}

impl<'a> Prefix<'a> {
    pub(super) fn of_set(set: &'a str) -> Option<Self> {
        let python = set.strip_prefix("cpython-").map(Self::Python);
        python.or((set == "glibc-2.28").then_some(Self::OldGlibc))
    }

    /// What is not followed: the base has it, or nothing that builds needs it.
    pub(super) fn omitted(self) -> Vec<String> {
        let own = match self {
            Self::Python(_) => "ld_impl_linux-64 libgomp pip python_abi tk",
            Self::OldGlibc => "binutils_impl_linux-64 libsanitizer",
        };
        let names = own
            .split(' ')
            .chain(["_libgcc_mutex", "_openmp_mutex", "tzdata"]);
        names.map(str::to_owned).collect()
    }

    fn takes(self, name: &str, package: &Candidate, index: &ChannelIndex) -> bool {
        let allows = |bound: &str| index.allows(bound, &package.version, package.build.as_deref());
        match (self, name) {
            (Self::Python(release), "python") => {
                let short = release.trim_end_matches('t');
                let lacks_gil = package.build.as_ref().is_some_and(|it| it.ends_with('t'));
                allows(&format!("{short}.* *_cp*")) && lacks_gil == (short != release)
            }
            (Self::OldGlibc, "sysroot_linux-64") => allows("2.28.*"),
            (Self::OldGlibc, "gxx_impl_linux-64" | "libgcc" | "libgomp" | "libstdcxx") => {
                allows(GCC)
            }
            _ => true,
        }
    }
}

/// The packages of a channel that a prefix may hold.
pub(super) struct PrefixIndex<'a>(pub Prefix<'a>, pub ChannelIndex);

impl Index for PrefixIndex<'_> {
    fn versions(&self, name: &str) -> Result<Vec<Candidate>, Error> {
        let mut versions = self.1.versions(name)?;
        versions.retain(|it| self.0.takes(name, it, &self.1));
        Ok(versions)
    }

    fn allows(&self, constraint: &str, version: &str, build: Option<&str>) -> bool {
        self.1.allows(constraint, version, build)
    }

    fn names(&self) -> Vec<&str> {
        self.1.names()
    }
}

/// The packages that a requirement stands for, or what is wrong with it, if it is one of ours.
///
/// A wheel depends on the whole root, so `pypi(…)` stands for none.
pub(super) fn answer(text: &str) -> Option<Result<Vec<String>, String>> {
    if text == OLD_GLIBC {
        // The base's compiler builds the wrapper.
        let packages = ["gcc", "libc6-dev", "glibc-2.28/gxx_impl_linux-64"];
        return Some(Ok(packages.map(str::to_owned).into()));
    }
    if text.starts_with("cpython(") {
        let release = python_release(text).filter(|it| Interpreter::new(it, None).is_some());
        let packages = release.map(|it| vec![format!("cpython-{it}/python")]);
        return Some(packages.ok_or("write a release alone, as in cpython(3.12)".to_owned()));
    }
    Some(wheel_requirement(text)?.map(|_| Vec::new()))
}

fn python_release(text: &str) -> Option<&str> {
    text.strip_prefix("cpython(")?.strip_suffix(')')
}

/// `pypi(a[b]>=1)` and `pypi(a[b]) >= 1` as Python reads them.
fn wheel_requirement(text: &str) -> Option<Result<pep508_rs::Requirement, String>> {
    let Ok(Requirement::Plain { name, bound }) = Requirement::parse(text) else {
        return None;
    };
    let mut inner = name.strip_prefix("pypi(")?.strip_suffix(')')?.to_owned();
    inner.extend(bound.map(|bound| match bound {
        (Comparison::Equal, version) => format!("=={version}"),
        (comparison, version) => format!("{comparison}{version}"),
    }));
    let parsed = inner.parse::<pep508_rs::Requirement>();
    Some(parsed.map_err(|it| format!("it is no Python requirement: {}", it.message)))
}

/// What one root asks of `PyPI`.
pub(super) struct WheelSet<'a> {
    /// It holds a hash of the requirements, since each list of them has its own versions.
    pub name: String,
    /// The releases that the root names. It takes just one.
    pub pythons: Vec<&'a str>,
    pub texts: Vec<&'a str>,
    pub requirements: Vec<pep508_rs::Requirement>,
}

impl<'a> WheelSet<'a> {
    pub(super) fn of(root: &'a Root) -> Option<Self> {
        let all = || root.requirements.iter().map(String::as_str);
        let ours = all().filter(|it| it.starts_with("pypi("));
        let parsed = ours.filter_map(|text| Some((text, wheel_requirement(text)?.ok()?)));
        let (texts, requirements): (Vec<_>, Vec<_>) = parsed.unzip();
        let pythons: Vec<_> = all().filter_map(python_release).collect();
        (!texts.is_empty()).then(|| Self {
            name: format!("pypi-{}-{:.8}", pythons.join("-"), Digest::of_json(&texts)),
            pythons,
            texts,
            requirements,
        })
    }

    pub(super) fn is_name(set: &str) -> bool {
        set.starts_with("pypi-3.")
    }

    /// The projects that it asks for by name.
    pub(super) fn projects(&self) -> BTreeSet<String> {
        let python = self
            .pythons
            .first()
            .and_then(|it| Interpreter::new(it, None));
        let applies = |it: &&pep508_rs::Requirement| {
            python.as_ref().is_none_or(|python| python.needs(it, &[]))
        };
        let asked = self.requirements.iter().filter(applies);
        asked.map(|it| it.name.to_string()).collect()
    }
}
