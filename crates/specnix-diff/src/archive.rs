//! Lists the members of ar, tar and zip archives, without reading their contents.

use std::io::{self, BufReader, Read, Seek, SeekFrom};

use object::ReadCache;
use object::read::archive::ArchiveFile;

use super::blob::{Blob, Reader};
use super::limits::{Damage, Failure, MOST_MEMBERS, Scope, both};
use super::members::{self, Body, Member, shown_time};
use super::names::lossy;
use super::{Cause, Finding};

/// A long name is read into memory, and its length is the archive's to say.
const MOST_HEADER_BYTES: u64 = 1 << 30;

pub(super) fn compare_ar(blobs: &[Blob; 2], scope: &Scope) -> Result<Vec<Finding>, Failure> {
    compare(&both(blobs.each_ref(), |blob| list_ar(blob, scope))?, scope)
}

pub(super) fn compare_tar(blobs: &[Blob; 2], scope: &Scope) -> Result<Vec<Finding>, Failure> {
    compare(&both(blobs.each_ref(), list_tar)?, scope)
}

pub(super) fn compare_zip(blobs: &[Blob; 2], scope: &Scope) -> Result<Vec<Finding>, Failure> {
    compare(&both(blobs.each_ref(), list_zip)?, scope).map(fold_wheel_record)
}

/// A wheel lists the hashes of its files, so that list changes with any of them.
fn fold_wheel_record(mut findings: Vec<Finding>) -> Vec<Finding> {
    let is_record = |it: &Finding| {
        let name = it.place.members.first();
        it.cause == Cause::Unknown && name.is_some_and(|it| it.ends_with(".dist-info/RECORD"))
    };
    let changes_it = |it: &Finding| {
        let is_of_header = matches!(it.cause, Cause::Mode | Cause::Compression);
        !is_record(it) && !is_of_header && !it.place.members.is_empty()
    };
    if findings.iter().any(is_record)
        && let Some(first) = findings.iter_mut().find(|it| changes_it(it))
    {
        first.also("the wheel's RECORD".to_owned());
        findings.retain(|it| !is_record(it));
    }
    findings
}

fn compare(lists: &[Vec<Member>; 2], scope: &Scope) -> Result<Vec<Finding>, Failure> {
    let pairing = members::pair(lists);
    let mut findings = members::compare(&pairing, Some(scope))?;
    if let Some(first) = pairing.first_out_of_order() {
        let finding = Finding::new(Cause::MemberOrder, "the members stand in another order");
        findings.insert(0, finding.showing(first.map(|it| lossy(&it.name))));
    }
    Ok(findings)
}

fn list_ar(blob: &Blob, scope: &Scope) -> Result<Vec<Member>, Damage> {
    let cache = ReadCache::new(blob.reader());
    let mut members = Vec::new();
    for member in ArchiveFile::parse(&cache)?.members() {
        let member = member?;
        // Any number of members may share one long name.
        scope.spend(member.name().len())?;
        let (start, len) = member.file_range();
        let owner = member.uid().zip(member.gid());
        let listed = Member {
            name: member.name().to_vec(),
            body: Body::Stored(blob.part(start, len)?),
            mode: member.mode(),
            owner: owner.map(|(user, group)| format!("{user}:{group}")),
            time: member.date().map(shown_time),
            attributes: None,
        };
        add(&mut members, listed)?;
    }
    Ok(members)
}

fn list_tar(blob: &Blob) -> Result<Vec<Member>, Damage> {
    let mut archive = tar::Archive::new(Headers(blob.reader().take(MOST_HEADER_BYTES)));
    let mut members = Vec::new();
    for entry in archive.entries_with_seek().map_err(Damage::Stream)? {
        let member = tar_member(blob, entry.map_err(Damage::Stream)?)?;
        add(&mut members, member)?;
    }
    Ok(members)
}

fn list_zip(blob: &Blob) -> Result<Vec<Member>, Damage> {
    let damaged = |error: zip::result::ZipError| Damage::Stream(error.into());
    let mut archive = zip::ZipArchive::new(BufReader::new(blob.reader())).map_err(damaged)?;
    let mut members = Vec::new();
    for index in 0..archive.len() {
        let entry = archive.by_index_raw(index).map_err(damaged)?;
        let start = entry.data_start().expect("opening a member finds its data");
        let stored = blob.part(start, entry.compressed_size())?;
        let body = match entry.compression() {
            _ if entry.is_dir() => Body::Folder,
            zip::CompressionMethod::DEFLATE if !entry.encrypted() => {
                Body::Deflated(stored, entry.size())
            }
            _ => Body::Stored(stored),
        };
        let name = entry.name_raw();
        let listed = Member {
            name: name.strip_suffix(b"/").unwrap_or(name).to_vec(),
            body,
            mode: entry.unix_mode().map(u64::from),
            owner: None,
            time: entry.last_modified().map(|time| time.to_string()),
            attributes: None,
        };
        add(&mut members, listed)?;
    }
    Ok(members)
}

fn add(members: &mut Vec<Member>, member: Member) -> Result<(), Damage> {
    if members.len() >= MOST_MEMBERS {
        return Err(Damage::TooMany);
    }
    members.push(member);
    Ok(())
}

fn tar_member(blob: &Blob, mut entry: tar::Entry<'_, Headers<'_>>) -> Result<Member, Damage> {
    let header = entry.header().clone();
    let target = || entry.link_name_bytes().unwrap_or_default().into_owned();
    let stored = |len| blob.part(entry.raw_file_position(), len).map(Body::Stored);
    let body = match header.entry_type() {
        tar::EntryType::Directory => Body::Folder,
        tar::EntryType::Symlink => Body::Link(target()),
        tar::EntryType::Link => Body::HardLink(target()),
        tar::EntryType::Char | tar::EntryType::Block | tar::EntryType::Fifo => Body::Special,
        // Its holes are not filled in, which could take any amount of room.
        tar::EntryType::GNUSparse => stored(header.entry_size().map_err(Damage::Stream)?)?,
        _ => stored(entry.size())?,
    };
    let path = entry.path_bytes();
    let name = path.strip_suffix(b"/").unwrap_or(&path).to_vec();

    let mut time = header.mtime().ok().map(shown_time);
    let mut attributes = Vec::new();
    let extensions = entry.pax_extensions().map_err(Damage::Stream)?;
    for extension in extensions.into_iter().flatten() {
        let extension = extension.map_err(Damage::Stream)?;
        let [key, value] = [extension.key_bytes(), extension.value_bytes()].map(lossy);
        match key.as_str() {
            "path" | "linkpath" | "size" => {}
            "mtime" | "atime" | "ctime" => {
                time.get_or_insert_default()
                    .extend([" ", &key, "=", &value]);
            }
            _ => attributes.push(format!("{key}={value}")),
        }
    }
    let names = [header.username_bytes(), header.groupname_bytes()];
    let [user_name, group_name] = names.map(|name| lossy(name.unwrap_or_default()));
    let ids = header.uid().ok().zip(header.gid().ok());
    Ok(Member {
        name,
        body,
        mode: header.mode().ok().map(u64::from),
        owner: ids.map(|(user, group)| format!("{user}:{group} ({user_name}:{group_name})")),
        time,
        attributes: Some(attributes.join(" ")),
    })
}

/// Limits the bytes that are read, and not those that are skipped.
struct Headers<'a>(io::Take<Reader<'a>>);

impl Read for Headers<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.0.limit() == 0 {
            return Err(io::Error::other("its headers take more than 1 GiB"));
        }
        self.0.read(buffer)
    }
}

impl Seek for Headers<'_> {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        self.0.get_mut().seek(to)
    }
}
