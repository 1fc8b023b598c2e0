//! Writes an RPM: the lead, a header of digests, the main header, and the payload.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Seek, Write};
use std::path::Path;

use rpm::{
    DigestAlgorithm, Header, HeaderEntry, IndexData, IndexTag as Tag, Lead, PackageMetadata,
    RpmFormat, SignatureHeaderBuilder,
};
use specnix_base::draft::Draft;

use super::files::Entry;
use super::{cpio, file_table};
use crate::Error;

/// Where the lead says whether it starts a source package.
const LEAD_IS_SOURCE: usize = 7;
/// Lets `rpmsign` add a signature without moving the payload.
const ROOM_FOR_SIGNATURE: u32 = 4096;

/// The entries of a main header. Setting a tag again replaces it, and an empty list is left out.
#[derive(Default)]
pub(super) struct Tags(BTreeMap<u32, IndexData>);

impl Tags {
    fn set(&mut self, tag: Tag, data: IndexData) {
        self.0.insert(tag as u32, data);
    }

    pub(super) fn text(&mut self, tag: Tag, text: &str) {
        self.set(tag, IndexData::StringTag(text.to_owned()));
    }

    /// A text that could have translations.
    pub(super) fn translated(&mut self, tag: Tag, text: &str) {
        self.set(tag, IndexData::I18NString(vec![text.to_owned()]));
    }

    pub(super) fn texts(&mut self, tag: Tag, texts: impl IntoIterator<Item = impl Into<String>>) {
        let texts = texts.into_iter().map(Into::into);
        self.list(tag, IndexData::StringArray, texts);
    }

    pub(super) fn numbers(&mut self, tag: Tag, numbers: impl IntoIterator<Item = u32>) {
        self.list(tag, IndexData::Int32, numbers);
    }

    pub(super) fn list<T>(
        &mut self,
        tag: Tag,
        kind: fn(Vec<T>) -> IndexData,
        items: impl IntoIterator<Item = T>,
    ) {
        let items = Vec::from_iter(items);
        if !items.is_empty() {
            self.set(tag, kind(items));
        }
    }

    /// Writes the package. The header holds the payload's hashes, so that goes to `spool` first.
    pub(super) fn write(
        mut self,
        entries: &[Entry],
        time: u32,
        mut spool: File,
        place: &Path,
    ) -> Result<(), Error> {
        let payload = cpio::write(entries, time, &mut spool)?;
        file_table::describe(&mut self, entries, &payload.files, time);
        let sha256 = [DigestAlgorithm::Sha2_256 as u32];
        self.numbers(Tag::RPMTAG_FILEDIGESTALGO, sha256);
        self.numbers(Tag::RPMTAG_PAYLOADSHA256ALGO, sha256);
        self.texts(Tag::RPMTAG_PAYLOADSHA256, [payload.packed]);
        self.texts(Tag::RPMTAG_PAYLOADSHA256ALT, [payload.unpacked]);
        self.text(Tag::RPMTAG_PAYLOADFORMAT, "cpio");
        self.text(Tag::RPMTAG_PAYLOADCOMPRESSOR, "zstd");
        self.text(Tag::RPMTAG_PAYLOADFLAGS, &cpio::ZSTD_LEVEL.to_string());
        self.texts(Tag::RPMTAG_HEADERI18NTABLE, ["C"]);
        self.text(Tag::RPMTAG_ENCODING, "utf-8");
        self.text(Tag::RPMTAG_OS, "linux");
        self.text(Tag::RPMTAG_BUILDHOST, "localhost");
        self.numbers(Tag::RPMTAG_BUILDTIME, [time]);
        self.text(Tag::RPMTAG_RPMVERSION, "specnix");

        let name = place.file_name().unwrap_or_default().to_string_lossy();
        let head = self.head(&name, payload.size);
        let mut draft = Draft::new(place)?;
        draft.write_all(&head.map_err(|error| Error::Header(error.into()))?)?;
        spool.rewind()?;
        io::copy(&mut spool, &mut draft)?;
        Ok(draft.finish()?)
    }

    /// All that comes before the payload.
    fn head(self, name: &str, payload_size: u64) -> Result<Vec<u8>, rpm::Error> {
        let is_source = self.0.contains_key(&(Tag::RPMTAG_SOURCEPACKAGE as u32));
        let entries = self.0.into_iter();
        let entries = entries.map(|(tag, data)| HeaderEntry::new(tag, data));
        let mut metadata = PackageMetadata {
            lead: Lead::new(name),
            signature: Header::new_empty(),
            header: Header::from_entries(entries, Tag::RPMTAG_HEADERIMMUTABLE),
        };
        let header = metadata.header_bytes()?;
        metadata.signature = SignatureHeaderBuilder::new()
            .format(RpmFormat::V4)
            .reserved_space(Some(ROOM_FOR_SIGNATURE))
            .set_content_length(header.len() as u64 + payload_size)
            .calculate_digests(&header)
            .build()?;
        let mut bytes = Vec::new();
        metadata.write(&mut bytes)?;
        bytes[LEAD_IS_SOURCE] = is_source.into();
        Ok(bytes)
    }
}
