//! The core metadata of a Python project: a wheel's `METADATA`, or an sdist's `PKG-INFO`.

use std::io::{self, Read, Seek};

use serde::{Deserialize, Serialize};

const LONGEST_TEXT: u64 = 4 << 20;
/// `License` may hold the whole text, which is no name.
const LONGEST_LICENCE: usize = 100;

/// The fields that resolving needs. One that is not stated is empty.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Metadata {
    /// The project's name.
    pub name: String,
    /// Its version.
    pub version: String,
    /// The Pythons that it is for, as in `>=3.10`.
    pub requires_python: String,
    /// Its requirements.
    pub requires: Vec<String>,
    /// Its licence.
    pub licence: String,
}

impl Metadata {
    /// Reads the headers of such a file.
    pub fn parse(text: &str) -> Self {
        let head = text.split("\n\n").next().unwrap_or_default();
        let head = head.replace("\n ", " ").replace("\n\t", " ");
        let all = |name: &str| {
            let fields = head.lines().filter_map(|line| line.split_once(':'));
            let named = fields.filter(|it| it.0.eq_ignore_ascii_case(name));
            named.map(|it| it.1.trim().to_owned()).collect::<Vec<_>>()
        };
        let first = |name| all(name).into_iter().next().unwrap_or_default();
        let mut licences = ["License-Expression", "License"].into_iter().flat_map(all);
        Self {
            name: first("Name"),
            version: first("Version"),
            requires_python: first("Requires-Python"),
            requires: all("Requires-Dist"),
            licence: (licences.find(|it| it.len() <= LONGEST_LICENCE)).unwrap_or_default(),
        }
    }

    pub(super) fn of_wheel(wheel: impl Read + Seek) -> io::Result<Self> {
        let mut members = zip::ZipArchive::new(wheel)?;
        // A wheel may hold other projects further down.
        let is_it = |name: &[u8]| {
            let folder = name.strip_suffix(b".dist-info/METADATA");
            folder.is_some_and(|it| !it.contains(&b'/'))
        };
        let index = members.file_names_raw().position(is_it);
        let member = members.by_index(index.ok_or(io::ErrorKind::NotFound)?)?;
        let bytes = specnix_base::read_at_most(member, LONGEST_TEXT)?;
        Ok(Self::parse(&specnix_base::text::decode(bytes)))
    }
}
