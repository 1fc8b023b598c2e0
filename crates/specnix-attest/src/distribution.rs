//! Names a base's distribution and release, as vulnerability scanners know them.

use specnix_resolve::Lock;

/// Ubuntu's `base-files` does not carry the release's number, as Debian's does.
const UBUNTU_RELEASES: [(&str, &str); 4] = [
    ("focal", "20.04"),
    ("jammy", "22.04"),
    ("noble", "24.04"),
    ("resolute", "26.04"),
];

pub(super) struct Distribution {
    /// As `ID` in `os-release`.
    pub name: &'static str,
    /// Its number, which for sid is that of the coming release; or else the repository's name.
    pub release: String,
}

impl Distribution {
    /// That of a base, or of a repository that only sources come from.
    pub(super) fn of(lock: &Lock, repository: &str) -> Self {
        let mut packages = lock.packages();
        let base_files = packages.find(|(set, it)| *set == repository && it.name == "base-files");
        let version = base_files.as_ref().map(|(_, it)| it.version.as_str());
        let (name, release) = if version.is_some_and(|it| it.contains("ubuntu")) {
            let mut releases = UBUNTU_RELEASES.iter();
            let known = releases.find(|(suite, _)| repository.contains(suite));
            ("ubuntu", known.map(|(_, number)| *number))
        } else {
            let number = version.and_then(|it| it.split(['.', '+', '~']).next());
            ("debian", number)
        };
        let release = release.unwrap_or(repository).to_owned();
        Self { name, release }
    }

    /// The type and namespace of its package URLs.
    pub(super) fn purl_kind(&self) -> String {
        format!("deb/{}", self.name)
    }

    /// Their `distro` qualifier.
    pub(super) fn qualifier(&self) -> String {
        format!("{}-{}", self.name, self.release)
    }
}
