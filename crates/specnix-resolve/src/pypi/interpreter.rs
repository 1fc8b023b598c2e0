//! The Python that wheels are chosen for: its markers and its tags.

use std::fmt;

use pep440_rs::{Version, VersionSpecifiers};
use pep508_rs::{ExtraName, MarkerEnvironment, MarkerEnvironmentBuilder, Requirement};
use uv_platform_tags::{Arch, Os, Platform, TagCompatibility, Tags, TagsOptions};

use super::Link;

/// That of the oldest base, so that a choice holds on all.
const GLIBC: Os = Os::Manylinux {
    major: 2,
    minor: 36,
};

/// `CPython` on x86-64 Linux.
pub struct Interpreter {
    /// Such as `3.12` or `3.14t`.
    release: String,
    version: Version,
    markers: MarkerEnvironment,
    tags: Tags,
}

impl Interpreter {
    /// `release` is such as `3.12`, or `3.14t` without the GIL.
    ///
    /// `version` is its whole version. Without one, it is as late as any.
    pub fn new(release: &str, version: Option<&str>) -> Option<Self> {
        let short = release.strip_suffix('t').unwrap_or(release);
        let minor: u8 = short.strip_prefix("3.")?.parse().ok()?;
        let version = version.map_or_else(|| format!("{short}.999"), str::to_owned);
        let markers = MarkerEnvironmentBuilder {
            implementation_name: "cpython",
            implementation_version: &version,
            os_name: "posix",
            platform_machine: "x86_64",
            platform_python_implementation: "CPython",
            platform_release: "",
            platform_system: "Linux",
            platform_version: "",
            python_full_version: &version,
            python_version: short,
            sys_platform: "linux",
        };
        let options = TagsOptions {
            manylinux_compatible: true,
            gil_disabled: short != release,
            debug_enabled: false,
            is_cross: false,
        };
        let (platform, numbers) = (Platform::new(GLIBC, Arch::X86_64), (3, minor));
        Some(Self {
            release: release.to_owned(),
            version: version.parse::<Version>().ok()?.only_release(),
            markers: markers.try_into().ok()?,
            tags: Tags::from_env(platform, numbers, "cpython", numbers, options).ok()?,
        })
    }

    /// Whether a requirement's marker holds.
    pub fn needs(&self, requirement: &Requirement, extras: &[ExtraName]) -> bool {
        requirement.evaluate_markers(&self.markers, extras)
    }

    /// Whether it meets a `Requires-Python`. As in pip, one that cannot be read is no bound.
    pub fn meets(&self, requires_python: &str) -> bool {
        let bounds = requires_python.parse::<VersionSpecifiers>().ok();
        bounds.is_none_or(|it| it.contains(&self.version))
    }

    /// For a wheel that it can use, what makes one of a version better than another.
    pub(super) fn rank(&self, link: &Link) -> Option<(TagCompatibility, u32)> {
        fn tags<T: std::str::FromStr>(text: &str) -> Vec<T> {
            text.split('.').filter_map(|it| it.parse().ok()).collect()
        }
        let parts: Vec<_> = link.name().strip_suffix(".whl")?.split('-').collect();
        let [_, _, build @ .., python, abi, platform] = &parts[..] else {
            return None;
        };
        let (python, abi, platform) = (tags(python), tags(abi), tags(platform));
        let fit = (self.tags).compatibility(python.iter(), abi.iter(), platform.iter());
        let build = build
            .first()
            .and_then(|it| it.split(|c: char| !c.is_ascii_digit()).next());
        let is_for_it = link
            .requires_python
            .as_ref()
            .is_none_or(|it| self.meets(it));
        (fit.is_compatible() && is_for_it)
            .then(|| (fit, build.and_then(|it| it.parse().ok()).unwrap_or(0)))
    }
}

impl fmt::Display for Interpreter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Python {}", self.release)
    }
}
