//! An index rearranged for look-ups. A lock needs one record in two hundred, and unpacking them
//! all would be most of its time.
//!
//! The file holds a hash of the rest, the hash of the index that it was made from, the end of each
//! bucket, and the buckets. Each is a zstd frame of keys and values, with a NUL after each.

use std::cell::OnceCell;
use std::io;
use std::path::{Path, PathBuf};

use rayon::prelude::*;
use specnix_base::digest::Digest;
use specnix_base::draft;

/// The name holds the version of the layout.
const FOLDER: &str = "catalogs-v1";
const BUCKETS: usize = 2048;
const HASH: usize = 32;
const ENDS: usize = 2 * HASH;
const FRAMES: usize = ENDS + size_of::<u32>() * BUCKETS;
const ZSTD_LEVEL: i32 = 1;

/// Lists of texts, each by a kind and a name.
pub(super) struct Catalog {
    bytes: Vec<u8>,
    buckets: Vec<OnceCell<String>>,
}

/// A catalog that is being filled.
pub(super) struct CatalogBuilder {
    buckets: Vec<String>,
}

/// Where the catalog of the file with this cache name is kept. A new index replaces the old one.
pub(super) fn place(cache: &Path, name: Digest) -> PathBuf {
    cache.join(FOLDER).join(name.to_string())
}

impl Catalog {
    /// The catalog in a file, unless that is missing or damaged.
    pub(super) fn read(file: &Path) -> Option<Self> {
        let unread = |error: &_| tracing::debug!(%error, "no catalog");
        let bytes = fs_err::read(file).inspect_err(unread).ok()?;
        let (hash, rest) = bytes.split_at_checked(HASH)?;
        (Digest::of(rest).as_bytes() == hash).then(|| Self::from_bytes(bytes))
    }

    /// The catalog of the index with this hash: the one in `file`, or else what `read_index` gives.
    pub(super) fn of_index<E: From<io::Error>>(
        file: &Path,
        index: Digest,
        read_index: impl FnOnce(&mut CatalogBuilder) -> Result<(), E>,
    ) -> Result<Self, E> {
        if let Some(kept) = Self::read(file).filter(|it| it.bytes[HASH..ENDS] == *index.as_bytes())
        {
            return Ok(kept);
        }
        let mut builder = CatalogBuilder {
            buckets: vec![String::new(); BUCKETS],
        };
        read_index(&mut builder)?;
        let bytes = builder.to_bytes(index)?;
        draft::write_unsynced(file, &bytes)?;
        Ok(Self::from_bytes(bytes))
    }

    /// The texts of one name, in the order that they were added.
    pub(super) fn get(&self, kind: &str, name: &str) -> impl Iterator<Item = &str> + use<'_> {
        let wanted = key(kind, name);
        let entries = self.entries(bucket_of(&wanted));
        entries.filter_map(move |(key, text)| (key == wanted).then_some(text))
    }

    /// The name of every text of a kind. This unpacks the whole catalog.
    pub(super) fn names(&self, kind: &str) -> impl Iterator<Item = &str> + use<'_> {
        let prefix = key(kind, "");
        let entries = (0..BUCKETS).flat_map(|bucket| self.entries(bucket));
        entries.filter_map(move |(key, _)| key.strip_prefix(&prefix))
    }

    fn from_bytes(bytes: Vec<u8>) -> Self {
        let buckets = vec![OnceCell::new(); BUCKETS];
        Self { bytes, buckets }
    }

    fn entries(&self, bucket: usize) -> impl Iterator<Item = (&str, &str)> {
        let text = self.buckets[bucket].get_or_init(|| {
            let (ends, _) = self.bytes[ENDS..FRAMES].as_chunks();
            let end = |bucket: usize| u32::from_le_bytes(ends[bucket]) as usize;
            let frame = &self.bytes[FRAMES..][bucket.checked_sub(1).map_or(0, end)..end(bucket)];
            let text = zstd::Decoder::with_buffer(frame).and_then(io::read_to_string);
            text.expect("the file has been checked against its hash")
        });
        let mut parts = text.split('\0');
        std::iter::from_fn(move || parts.next().zip(parts.next()))
    }
}

impl CatalogBuilder {
    pub(super) fn add(&mut self, kind: &str, name: &str, text: &str) {
        let key = key(kind, name);
        self.buckets[bucket_of(&key)].extend([&key, "\0", text, "\0"]);
    }

    fn to_bytes(&self, index: Digest) -> io::Result<Vec<u8>> {
        let pack = |text: &String| zstd::bulk::compress(text.as_bytes(), ZSTD_LEVEL);
        let frames = self.buckets.par_iter().map(pack);
        let frames = frames.collect::<io::Result<Vec<_>>>()?;
        let mut rest = index.as_bytes().to_vec();
        let mut end = 0;
        for frame in &frames {
            end += frame.len();
            rest.extend(u32::try_from(end).map_err(io::Error::other)?.to_le_bytes());
        }
        rest.extend(frames.concat());
        Ok([Digest::of(&rest).as_bytes(), &rest[..]].concat())
    }
}

fn key(kind: &str, name: &str) -> String {
    format!("{kind} {name}")
}

fn bucket_of(key: &str) -> usize {
    let hash = Digest::of(key);
    usize::from(u16::from_le_bytes([hash.as_bytes()[0], hash.as_bytes()[1]])) % BUCKETS
}

#[cfg(test)]
mod tests {
    use super::*;

    fn numbers(file: &Path, index: &str) -> Catalog {
        let add_all = |builder: &mut CatalogBuilder| {
            for number in 0..5000 {
                builder.add(
                    "number",
                    &(number / 2).to_string(),
                    &format!("{index}{number}"),
                );
            }
            builder.add("other", "7", "");
            io::Result::Ok(())
        };
        Catalog::of_index(file, Digest::of(index), add_all).unwrap()
    }

    #[test]
    fn a_name_gives_its_own_texts_in_order() {
        let folder = tempfile::tempdir().unwrap();
        let catalog = numbers(&folder.path().join("file"), "a");
        for name in 0..2500 {
            let expected = [2 * name, 2 * name + 1].map(|number| format!("a{number}"));
            assert!(catalog.get("number", &name.to_string()).eq(&expected));
        }
        assert_eq!(catalog.get("number", "2500").count(), 0);
        assert!(catalog.names("other").eq(["7"]));
    }

    #[test]
    fn a_catalog_of_another_index_or_a_damaged_one_is_made_again() {
        let folder = tempfile::tempdir().unwrap();
        let file = folder.path().join("file");
        numbers(&file, "a");
        assert!(numbers(&file, "b").get("number", "0").eq(["b0", "b1"]));

        let mut bytes = fs_err::read(&file).unwrap();
        bytes[FRAMES] ^= 1;
        fs_err::write(&file, bytes).unwrap();
        assert!(Catalog::read(&file).is_none());
        numbers(&file, "b");
        assert!(Catalog::read(&file).is_some());
    }
}
