//! The files of source packages.

use std::cmp::Ordering;

use specnix_fetch::{Download, Origin};

use super::Release;
use super::stanza::Stanza;
use super::version::compare;
use crate::Error;

impl Release<'_> {
    /// The files of the newest version of a source package; none if the suite lacks it.
    pub(crate) fn source_files(&self, package: &str) -> Result<Vec<Download>, Error> {
        let mut newest: Option<(String, Vec<Download>)> = None;
        for component in &self.components {
            let listing = self.listing(&format!("{component}/source/Sources"))?;
            for paragraph in listing.paragraphs(package) {
                let stanza = Stanza::parse(&self.name, paragraph)?;
                let version: String = stanza.parsed("Version")?;
                let is_newer = |old: &str| compare(&version, old).is_some_and(Ordering::is_gt);
                if newest.as_ref().is_none_or(|(old, _)| is_newer(old)) {
                    newest = Some((version, self.files_of(&stanza)?));
                }
            }
        }
        Ok(newest.map(|(_, files)| files).unwrap_or_default())
    }

    fn files_of(&self, stanza: &Stanza) -> Result<Vec<Download>, Error> {
        let folder: String = stanza.parsed("Directory")?;
        let files = stanza.files("Checksums-Sha256")?.into_iter();
        let downloads = files.map(|file| Download {
            origin: Origin::in_repository(&self.mirror, &format!("{folder}/{}", file.name)),
            size: file.size,
            sha256: file.sha256,
        });
        Ok(downloads.collect())
    }
}
