//! A parcel's files as the tree of `Directory` messages that the API takes.

use std::collections::BTreeMap;

use prost::Message;
use specnix_compile::shipping::Attachment;

use super::api::{self, Directory, DirectoryNode, FileNode};
use super::api_digest;

/// Its maps give the order that the API demands.
#[derive(Default)]
struct Folder<'a> {
    files: BTreeMap<&'a str, &'a Attachment<'a>>,
    folders: BTreeMap<&'a str, Self>,
}

/// Returns the top folder's digest, and adds each folder's blob.
pub(super) fn encode<'a>(
    files: &[&'a Attachment<'a>],
    blobs: &mut Vec<Attachment<'static>>,
) -> api::Digest {
    let mut top = Folder::default();
    for file in files {
        let mut names = file.path.split('/');
        let name = names.next_back().unwrap_or_default();
        let folder = names.fold(&mut top, |it, name| it.folders.entry(name).or_default());
        folder.files.insert(name, file);
    }
    top.encode(blobs)
}

/// Adds a message as a blob, and returns its digest.
pub(super) fn add(message: &impl Message, blobs: &mut Vec<Attachment<'static>>) -> api::Digest {
    let blob = Attachment::of("", message.encode_to_vec());
    let digest = api_digest(blob.digest, blob.size);
    blobs.push(blob);
    digest
}

impl Folder<'_> {
    fn encode(self, blobs: &mut Vec<Attachment<'static>>) -> api::Digest {
        let files = self.files.into_iter().map(|(name, file)| FileNode {
            name: name.into(),
            digest: Some(api_digest(file.digest, file.size)),
            is_executable: file.is_program,
            node_properties: None,
        });
        let folders = self.folders.into_iter().map(|(name, it)| DirectoryNode {
            name: name.into(),
            digest: Some(it.encode(blobs)),
        });
        let directory = Directory {
            files: files.collect(),
            directories: folders.collect(),
            ..Directory::default()
        };
        add(&directory, blobs)
    }
}
