//! A cluster's content-addressed storage. Small blobs travel in batches, and large ones as streams.

use std::collections::HashSet;
use std::fs::File;
use std::path::PathBuf;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};

use bazel_remote_apis::google::bytestream::byte_stream_client::ByteStreamClient;
use bazel_remote_apis::google::bytestream::{ReadRequest, WriteRequest};
use specnix_base::digest::Digest;
use specnix_base::lock;
use specnix_compile::shipping::Attachment;
use tonic::Status;

use super::api::content_addressable_storage_client::ContentAddressableStorageClient as Client;
use super::api::{
    BatchReadBlobsRequest, BatchUpdateBlobsRequest, FindMissingBlobsRequest,
    batch_update_blobs_request, compressor,
};
use super::connection::{Connection, client, failure, uuid};
use super::{api_digest, check_status};
use crate::SendError;

/// What a blob's digest and status add to a message.
const ENTRY_BYTES: u64 = 100;
/// Less than this is quicker sent than asked about.
const LEAST_WORTH_ASKING: u64 = 256 << 10;
/// More shared files than this are sent by one step at a time, as the others may need the same.
const MOST_SENT_TWICE: u64 = 256 << 10;
const CHUNK_BYTES: usize = 512 << 10;
const LARGEST_DOWNLOAD: u64 = 4 << 30;
const ZSTD: i32 = compressor::Value::Zstd as i32;
const ZSTD_LEVEL: i32 = 1;

#[derive(Debug, Default)]
pub(super) struct Storage {
    /// A file that is locked while shared files are sent.
    pub(super) turn: PathBuf,
    /// The blobs that it has, unless it has evicted them since.
    pub(super) present: Mutex<HashSet<Digest>>,
    pub(super) sent: AtomicU64,
    pub(super) received: AtomicU64,
}

impl Storage {
    /// Sends those of the blobs that it lacks.
    pub(super) fn upload(
        &self,
        connection: &Connection,
        blobs: &[&Attachment<'_>],
    ) -> Result<(), SendError> {
        let size = |blobs: &[&Attachment<'_>]| blobs.iter().map(|it| it.size).sum::<u64>();
        let mut missing = self.unknown(blobs);
        if size(&missing) >= LEAST_WORTH_ASKING {
            missing = self.find_missing(connection, &missing)?;
        }
        let (shared, own): (Vec<_>, Vec<_>) = missing.iter().partition(|it| it.is_shared);
        if size(&shared) > MOST_SENT_TWICE {
            let turn = File::create(&self.turn)?;
            turn.lock()?;
            self.send(
                connection,
                &self.find_missing(connection, &self.unknown(&shared))?,
            )?;
            missing = own;
        }
        self.send(connection, &missing)
    }

    /// Gives a blob only if it has that hash.
    pub(super) fn download(
        &self,
        connection: &Connection,
        digest: Digest,
        size: u64,
    ) -> Result<Vec<u8>, SendError> {
        let wrong = || SendError::Lost(format!("it sent other bytes for the blob {digest}"));
        let capabilities = connection.capabilities()?;
        let (mut bytes, is_packed) = match size {
            0 => (Vec::new(), false),
            LARGEST_DOWNLOAD.. => return Err(wrong()),
            _ if size + ENTRY_BYTES <= capabilities.largest_batch => {
                read_batch(connection, digest, size, capabilities.compresses_streams)?
            }
            _ => read_stream(connection, digest, size, capabilities.compresses_streams)?,
        };
        (self.received).fetch_add(bytes.len() as u64, Ordering::Relaxed);
        if is_packed {
            let unpacked = specnix_base::read_at_most(zstd::Decoder::new(&bytes[..])?, size);
            bytes = unpacked.map_err(|_| wrong())?;
        }
        (Digest::of(&bytes) == digest)
            .then_some(bytes)
            .ok_or_else(wrong)
    }

    /// Each once. Every server has the empty blob.
    fn unknown<'a, 'b>(&self, blobs: &[&'a Attachment<'b>]) -> Vec<&'a Attachment<'b>> {
        let (present, mut seen) = (lock(&self.present), HashSet::new());
        let unknown = blobs.iter().filter(|it| !present.contains(&it.digest));
        let unknown = unknown.filter(|it| it.size > 0 && seen.insert(it.digest));
        unknown.copied().collect()
    }

    fn find_missing<'a, 'b>(
        &self,
        connection: &Connection,
        blobs: &[&'a Attachment<'b>],
    ) -> Result<Vec<&'a Attachment<'b>>, SendError> {
        let (mut missing, most) = (Vec::new(), connection.capabilities()?.largest_batch);
        for blobs in blobs.chunks((most / ENTRY_BYTES).max(1).try_into().unwrap_or(usize::MAX)) {
            let digests = blobs.iter().map(|it| api_digest(it.digest, it.size));
            let request = FindMissingBlobsRequest {
                instance_name: connection.instance.clone(),
                blob_digests: digests.collect(),
                ..FindMissingBlobsRequest::default()
            };
            let answer = connection.call(blobs.len() as u64 * ENTRY_BYTES, async || {
                let request = connection.request(request.clone());
                client!(Client, connection)
                    .find_missing_blobs(request)
                    .await
            })?;
            let named = answer.into_inner().missing_blob_digests.into_iter();
            let named: HashSet<Digest> = named.filter_map(|it| it.hash.parse().ok()).collect();
            let (absent, found): (Vec<_>, Vec<&Attachment<'_>>) =
                blobs.iter().partition(|it| named.contains(&it.digest));
            lock(&self.present).extend(found.iter().map(|it| it.digest));
            missing.extend(absent);
        }
        Ok(missing)
    }

    fn send(&self, connection: &Connection, blobs: &[&Attachment<'_>]) -> Result<(), SendError> {
        let capabilities = connection.capabilities()?;
        let packed = |blob: &Attachment<'_>, packs: bool| {
            let mut bytes = (blob.read)()?;
            if packs {
                bytes = zstd::bulk::compress(&bytes, ZSTD_LEVEL)?;
            }
            self.sent.fetch_add(bytes.len() as u64, Ordering::Relaxed);
            Ok::<_, SendError>(bytes)
        };
        let (mut batch, mut room) = (Vec::new(), capabilities.largest_batch);
        for blob in blobs {
            // Compression may add a little.
            let needed = blob.size + blob.size / 128 + ENTRY_BYTES;
            if blob.size > capabilities.largest_blob {
                let (path, most) = (&blob.path, capabilities.largest_blob);
                let why = format!("it takes no blob of more than {most} bytes, such as {path}");
                return Err(SendError::Down(why));
            } else if needed > capabilities.largest_batch {
                let packs = capabilities.compresses_streams;
                write_stream(connection, blob, packed(blob, packs)?, packs)?;
                continue;
            } else if needed > room {
                write_batch(connection, std::mem::take(&mut batch))?;
                room = capabilities.largest_batch;
            }
            room -= needed;
            let packs = capabilities.compresses_batches;
            batch.push(batch_update_blobs_request::Request {
                digest: Some(api_digest(blob.digest, blob.size)),
                data: packed(blob, packs)?,
                compressor: if packs { ZSTD } else { 0 },
            });
        }
        if !batch.is_empty() {
            write_batch(connection, batch)?;
        }
        lock(&self.present).extend(blobs.iter().map(|it| it.digest));
        Ok(())
    }
}

/// A blob's name for the streaming service. `upload` is the name of one attempt to write it.
fn resource(
    connection: &Connection,
    upload: &str,
    digest: Digest,
    size: u64,
    packs: bool,
) -> String {
    let kind = if packs {
        "compressed-blobs/zstd"
    } else {
        "blobs"
    };
    let name = format!("{}/{upload}{kind}/{digest}/{size}", connection.instance);
    name.trim_start_matches('/').to_owned()
}

fn write_batch(
    connection: &Connection,
    requests: Vec<batch_update_blobs_request::Request>,
) -> Result<(), SendError> {
    let bytes = requests.iter().map(|it| it.data.len() as u64).sum();
    let request = BatchUpdateBlobsRequest {
        instance_name: connection.instance.clone(),
        requests,
        ..BatchUpdateBlobsRequest::default()
    };
    connection.call(bytes, async || {
        let request = connection.request(request.clone());
        let answer = client!(Client, connection)
            .batch_update_blobs(request)
            .await?;
        let mut each = answer.into_inner().responses.into_iter();
        each.try_for_each(|it| check_status(it.status))
    })
}

fn write_stream(
    connection: &Connection,
    blob: &Attachment<'_>,
    bytes: Vec<u8>,
    is_packed: bool,
) -> Result<(), SendError> {
    let (length, bytes) = (bytes.len(), std::sync::Arc::new(bytes));
    connection.call(length as u64, async || {
        let upload = format!("uploads/{}/", uuid());
        let name = resource(connection, &upload, blob.digest, blob.size, is_packed);
        let bytes = std::sync::Arc::clone(&bytes);
        let chunks = (0..length).step_by(CHUNK_BYTES).map(move |start| {
            let end = length.min(start + CHUNK_BYTES);
            WriteRequest {
                resource_name: name.clone(),
                write_offset: i64::try_from(start).unwrap_or(i64::MAX),
                finish_write: end == length,
                data: bytes[start..end].to_vec(),
            }
        });
        let request = connection.request(futures_util::stream::iter(chunks));
        let answer = client!(ByteStreamClient, connection).write(request).await?;
        // A server that has the blob already ends the call early, with its size or with -1.
        match u64::try_from(answer.into_inner().committed_size) {
            Ok(size) if size != length as u64 && size != blob.size => {
                Err(Status::aborted(format!("it took only {size} bytes")))
            }
            _ => Ok(()),
        }
    })
}

/// Also says whether the bytes are compressed.
fn read_batch(
    connection: &Connection,
    digest: Digest,
    size: u64,
    packs: bool,
) -> Result<(Vec<u8>, bool), SendError> {
    let answer = connection.call(size, async || {
        let request = connection.request(BatchReadBlobsRequest {
            instance_name: connection.instance.clone(),
            digests: vec![api_digest(digest, size)],
            acceptable_compressors: Vec::from_iter(packs.then_some(ZSTD)),
            ..BatchReadBlobsRequest::default()
        });
        client!(Client, connection).batch_read_blobs(request).await
    })?;
    let blob = answer.into_inner().responses.pop().unwrap_or_default();
    check_status(blob.status).map_err(|it| failure(&it))?;
    Ok((blob.data, blob.compressor == ZSTD))
}

fn read_stream(
    connection: &Connection,
    digest: Digest,
    size: u64,
    packs: bool,
) -> Result<(Vec<u8>, bool), SendError> {
    let mut bytes = Vec::new();
    connection.call(size, async || {
        // A plain stream that was cut goes on where it was. A compressed one would start anew there.
        if packs {
            bytes.clear();
        }
        let request = connection.request(ReadRequest {
            resource_name: resource(connection, "", digest, size, packs),
            read_offset: i64::try_from(bytes.len()).unwrap_or(i64::MAX),
            read_limit: 0,
        });
        let answer = client!(ByteStreamClient, connection).read(request).await?;
        let mut stream = answer.into_inner();
        while let Some(chunk) = stream.message().await? {
            bytes.extend(chunk.data);
            if bytes.len() as u64 > 2 * size {
                return Err(Status::data_loss("it sent more than a blob holds"));
            }
        }
        Ok(())
    })?;
    Ok((bytes, packs))
}
