//! The lists in which a header describes a package's files.

use std::collections::{BTreeMap, BTreeSet};

use rpm::{FileFlags, FileVerifyFlags as Verify, IndexData, IndexTag as Tag};
use specnix_base::digest::Digest;

use super::files::{Content, Entry};
use super::header::Tags;

/// Puts the table of files into a header.
pub(super) fn describe(tags: &mut Tags, entries: &[Entry], digests: &[Option<Digest>], time: u32) {
    let all = || entries.iter();
    let split = |path: &str| path.rfind('/').map_or(0, |at| at + 1);
    let folder = |entry: &Entry| entry.path[..split(&entry.path)].to_owned();
    let folders: BTreeSet<_> = all().map(folder).collect();
    let numbers: BTreeMap<_, _> = folders.iter().zip(0..).collect();
    tags.texts(Tag::RPMTAG_DIRNAMES, &folders);
    tags.numbers(Tag::RPMTAG_DIRINDEXES, all().map(|it| numbers[&folder(it)]));
    let names = all().map(|it| &it.path[split(&it.path)..]);
    tags.texts(Tag::RPMTAG_BASENAMES, names);

    let hex = |it: &Option<Digest>| it.map(String::from).unwrap_or_default();
    tags.texts(Tag::RPMTAG_FILEDIGESTS, digests.iter().map(hex));
    let targets = all().map(|it| match &it.content {
        Content::Link(target) => target.as_str(),
        _ => "",
    });
    tags.texts(Tag::RPMTAG_FILELINKTOS, targets);
    tags.texts(Tag::RPMTAG_FILEUSERNAME, all().map(|it| &it.user));
    tags.texts(Tag::RPMTAG_FILEGROUPNAME, all().map(|it| &it.group));
    let languages = all().map(|it| it.languages.join("|"));
    tags.texts(Tag::RPMTAG_FILELANGS, languages);
    if all().any(|it| !it.capabilities.is_empty()) {
        tags.texts(Tag::RPMTAG_FILECAPS, all().map(|it| &it.capabilities));
    }
    let modes = all().map(Entry::mode);
    tags.list(Tag::RPMTAG_FILEMODES, IndexData::Int16, modes);
    tags.list(Tag::RPMTAG_FILERDEVS, IndexData::Int16, all().map(|_| 0));
    tags.numbers(Tag::RPMTAG_FILESIZES, all().map(Entry::size));
    tags.numbers(Tag::RPMTAG_FILEMTIMES, all().map(|_| time));
    tags.numbers(Tag::RPMTAG_FILEFLAGS, all().map(|it| it.flags.bits()));
    tags.numbers(Tag::RPMTAG_FILEVERIFYFLAGS, all().map(verified));
    tags.numbers(Tag::RPMTAG_FILEDEVICES, all().map(|_| 1));
    tags.numbers(Tag::RPMTAG_FILEINODES, (1..).take(entries.len()));

    let total: u64 = all().map(|it| u64::from(it.size())).sum();
    match u32::try_from(total) {
        Ok(total) => tags.numbers(Tag::RPMTAG_SIZE, [total]),
        Err(_) => tags.list(Tag::RPMTAG_LONGSIZE, IndexData::Int64, [total]),
    }
}

/// What `rpm --verify` compares. A ghost's content is not the package's.
fn verified(entry: &Entry) -> u32 {
    let mut verify = entry.verify;
    if entry.flags.contains(FileFlags::GHOST) {
        verify -= Verify::FILEDIGEST | Verify::FILESIZE | Verify::LINKTO | Verify::MTIME;
    }
    verify.bits()
}
