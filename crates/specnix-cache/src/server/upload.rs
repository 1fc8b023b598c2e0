//! Answers PUT. A file is received aside, checked, and only then given its name.

use std::fs::Permissions;
use std::io::{self, Seek, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use axum::body::{Body, BodyDataStream};
use axum::http::header::{CONTENT_LENGTH, EXPECT};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use futures_util::StreamExt;
use specnix_base::digest::{Digest, Hasher};
use specnix_base::lock;
use tempfile::NamedTempFile;
use tokio::runtime::Handle;
use tokio::time::timeout;

use super::Server;
use super::contents::parse_narinfo;
use super::refusal::Refusal;
use crate::{Compression, LARGEST_SMALL_OBJECT, Object, nix_base32};

/// Each upload holds a thread and under a megabyte. Others wait their turn.
pub(super) const MOST_AT_ONCE: usize = 96;
/// Each check holds a set of records or a decompressor's window, of up to 32 MiB as a rule.
pub(super) const MOST_CHECKS_AT_ONCE: usize = 4;
const LARGEST_NARINFO: u64 = 1 << 20;
const LONGEST_STALL: Duration = Duration::from_mins(1);
/// How long the rest of a refused upload is read.
const LINGER: Duration = Duration::from_secs(5);

/// The body of an upload.
pub(super) struct Incoming {
    /// `None` once all of it has been read.
    pieces: Option<BodyDataStream>,
    stated_size: Option<u64>,
    /// Whether the client sends nothing until it is asked to.
    holds_back: bool,
}

impl Incoming {
    pub(super) fn new(headers: &HeaderMap, body: Body) -> Self {
        let stated_size = headers.get(CONTENT_LENGTH);
        Self {
            pieces: Some(body.into_data_stream()),
            stated_size: stated_size.and_then(|size| size.to_str().ok()?.parse().ok()),
            holds_back: headers.contains_key(EXPECT),
        }
    }

    /// Waits for the whole body, on a thread that may block.
    fn receive(
        &mut self,
        most: u64,
        mut take: impl FnMut(&[u8]) -> io::Result<()>,
    ) -> Result<u64, Refusal> {
        let (runtime, mut size) = (Handle::current(), 0);
        self.holds_back = false;
        while let Some(pieces) = &mut self.pieces {
            let piece = runtime.block_on(timeout(LONGEST_STALL, pieces.next()));
            let Some(piece) = piece.map_err(|_| Refusal::Stalled)? else {
                self.pieces = None;
                break;
            };
            let piece = piece.map_err(|_| Refusal::CutOff)?;
            size += piece.len() as u64;
            if size > most {
                return Err(Refusal::TooLarge(most));
            }
            take(&piece)?;
        }
        Ok(size)
    }
}

impl Drop for Incoming {
    /// Hanging up on a client that is still sending would destroy the answer that tells it why.
    fn drop(&mut self) {
        if let Some(pieces) = self.pieces.take().filter(|_| !self.holds_back) {
            let rest = pieces.take_while(|piece| std::future::ready(piece.is_ok()));
            tokio::spawn(timeout(LINGER, rest.count()));
        }
    }
}

/// Where uploads wait until they have been checked.
pub(super) struct UploadFolder {
    folder: PathBuf,
    /// Tells a server that starts on the same folder that this one is alive.
    in_use: Option<fs_err::File>,
}

impl UploadFolder {
    /// Within a cache's folder, it first clears away what a killed server has left.
    pub(super) fn open(cache: Option<&Path>) -> io::Result<Self> {
        let Some(folder) = cache.map(|cache| cache.join(".incoming")) else {
            let (folder, in_use) = (std::env::temp_dir(), None);
            return Ok(Self { folder, in_use });
        };
        fs_err::create_dir_all(&folder)?;
        let lock = fs_err::File::open(&folder)?;
        if lock.file().try_lock().is_ok() {
            fs_err::read_dir(&folder)?.try_for_each(|left| fs_err::remove_file(left?.path()))?;
        }
        lock.file().lock_shared()?;
        let in_use = Some(lock);
        Ok(Self { folder, in_use })
    }

    fn draft(&self) -> io::Result<NamedTempFile> {
        let mut builder = tempfile::Builder::new();
        // In the cache's folder it becomes the file, which a web server may have to read.
        let mode = if self.in_use.is_some() { 0o666 } else { 0o600 };
        builder
            .permissions(Permissions::from_mode(mode))
            .tempfile_in(&self.folder)
    }
}

/// An upload that has arrived whole.
struct Received {
    draft: NamedTempFile,
    size: u64,
    hash: Digest,
}

impl Server {
    pub(super) async fn upload(
        self: &Arc<Self>,
        object: Object,
        mut body: Incoming,
    ) -> Result<Response, Refusal> {
        let most = self.settings.largest_upload.min(match object {
            Object::Nar(_) | Object::Blob(_) => u64::MAX,
            Object::CacheInfo | Object::NarInfo(_) => LARGEST_NARINFO,
            Object::Records(_) | Object::File(_) => LARGEST_SMALL_OBJECT,
        });
        if body.stated_size.is_some_and(|size| size > most) {
            return Err(Refusal::TooLarge(most));
        }
        let _receiving = self.receiving.acquire().await;
        let received = self.blocking(move |server| server.receive(&mut body, most));
        let received = received.await?;
        let size = received.size;

        // A narinfo is seldom any work, and must not wait behind large archives.
        let checking = if matches!(object, Object::Nar(_) | Object::Blob(_)) {
            &self.checking_large
        } else {
            &self.checking_small
        };
        let _checking = checking.acquire().await;
        let kept = self.blocking(move |server| {
            server.keep(&object, received)?;
            Ok::<_, Refusal>(server.make_room()?)
        });
        kept.await?;
        lock(&self.metrics).received += size;
        Ok(StatusCode::CREATED.into_response())
    }

    fn receive(&self, body: &mut Incoming, most: u64) -> Result<Received, Refusal> {
        let mut draft = self.upload_folder.draft()?;
        let mut hasher = Hasher::default();
        let size = body.receive(most, |piece| {
            hasher.update(piece);
            draft.write_all(piece)
        })?;
        draft.rewind()?;
        let hash = hasher.finish();
        Ok(Received { draft, size, hash })
    }

    fn keep(&self, object: &Object, received: Received) -> Result<(), Refusal> {
        let Received { draft, hash, .. } = received;
        let text = || fs_err::read(draft.path());
        let is_sound = match object {
            // Every push begins with this, which is the time to repair the server's own.
            Object::CacheInfo => return Ok(self.contents.storage.write_cache_info().map(drop)?),
            Object::Records(_) => return self.contents.add_records(object, &text()?),
            Object::NarInfo(_) => {
                let info = parse_narinfo(&text()?)?;
                if info.object() != *object {
                    return Err(Refusal::WrongPlace(info.path.to_string()));
                }
                self.contents.check_narinfo(&info)?;
                return self.contents.add_narinfo(info);
            }
            Object::Nar(name) if name.split('.').next() == Some(&nix_base32(&hash)) => {
                return self.contents.add_archive(object, draft);
            }
            Object::Nar(_) => false,
            Object::Blob(expected) => {
                let content = Compression::Zstd.measure(draft.as_file());
                content.map_err(Refusal::Unreadable)?.0 == *expected
            }
            Object::File(_) => true,
        };
        if !is_sound {
            return Err(Refusal::WrongHash);
        }
        self.contents.add(object, draft)
    }
}
