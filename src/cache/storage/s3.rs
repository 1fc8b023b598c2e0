//! A cache in an S3 bucket, through `object_store`.

use std::io::{self, Read};
use std::sync::{LazyLock, OnceLock};
use std::time::Duration;

use bytes::Bytes;
use futures_util::future::try_join_all;
use futures_util::stream::BoxStream;
use futures_util::{StreamExt, TryStreamExt};
use object_store::aws::{AmazonS3, AmazonS3Builder, AmazonS3ConfigKey};
use object_store::path::Path;
use object_store::{
    ClientOptions, MultipartUpload, ObjectStore, ObjectStoreExt, PutMode, RetryConfig,
    UpdateVersion,
};
use tempfile::NamedTempFile;
use tokio::runtime::Runtime;

use super::paced::{Paced, allowance};
use super::{Backend, Body, Condition, Listed};
use crate::cache::{Error, Object};
use crate::manifest::{Bucket, CacheSetting};

/// A larger file goes up in parts of this size. S3 takes 10,000 of them, which makes 83 GB.
const PART_BYTES: u64 = 8 << 20;
const PARTS_AT_ONCE: usize = 2;

/// It is never dropped, which would panic in a caller that has a runtime of its own.
static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
    let mut builder = tokio::runtime::Builder::new_multi_thread();
    let runtime = builder.worker_threads(2).enable_all().build();
    runtime.expect("two threads can be started")
});

pub(super) struct S3 {
    builder: AmazonS3Builder,
    prefix: String,
    patience: Duration,
    /// Built on first use: it reads the system's certificates.
    client: OnceLock<object_store::Result<AmazonS3>>,
}

impl S3 {
    pub(super) fn new(bucket: &Bucket, setting: &CacheSetting) -> Self {
        Self {
            builder: configure(AmazonS3Builder::from_env(), bucket, setting),
            prefix: bucket.prefix.clone(),
            patience: setting.patience(),
            client: OnceLock::new(),
        }
    }

    fn client(&self) -> Result<&AmazonS3, Error> {
        let client = self.client.get_or_init(|| {
            crate::http::prepare_tls();
            self.builder.clone().build()
        });
        client.as_ref().map_err(|error| Error::down(error))
    }

    fn place(&self, object: &Object) -> Path {
        format!("{}/{object}", self.prefix).into()
    }

    /// Waits for a request that sends this many bytes. `None` is for an object that is absent, or
    /// that is not as a condition says.
    fn wait<T>(
        &self,
        object: &Object,
        bytes: u64,
        request: impl Future<Output = object_store::Result<T>>,
    ) -> Result<Option<T>, Error> {
        use object_store::Error::{
            AlreadyExists, NotFound, PermissionDenied, Precondition, Unauthenticated,
        };
        match within(allowance(self.patience, bytes), request)? {
            Ok(value) => Ok(Some(value)),
            Err(NotFound { .. } | AlreadyExists { .. } | Precondition { .. }) => Ok(None),
            Err(PermissionDenied { .. } | Unauthenticated { .. }) => {
                Err(Error::Denied(object.to_string()))
            }
            Err(error) => Err(Error::down(&error)),
        }
    }

    /// Waits for a write that has no condition, which only a missing bucket leaves undone.
    fn send<T>(
        &self,
        object: &Object,
        bytes: u64,
        request: impl Future<Output = object_store::Result<T>>,
    ) -> Result<T, Error> {
        self.wait(object, bytes, request)?
            .ok_or_else(|| Error::Refused {
                object: object.to_string(),
                answer: "there is no such bucket".into(),
            })
    }

    fn send_parts(
        &self,
        object: &Object,
        upload: &mut dyn MultipartUpload,
        mut file: impl Read,
    ) -> Result<(), Error> {
        loop {
            let mut parts = Vec::new();
            for _ in 0..PARTS_AT_ONCE {
                let mut part = Vec::new();
                if file.by_ref().take(PART_BYTES).read_to_end(&mut part)? > 0 {
                    parts.push(upload.put_part(part.into()));
                }
            }
            if parts.is_empty() {
                return self.send(object, PART_BYTES, upload.complete()).map(drop);
            }
            self.send(object, PART_BYTES, try_join_all(parts))?;
        }
    }
}

/// Completes a builder that holds the environment's settings.
fn configure(builder: AmazonS3Builder, bucket: &Bucket, setting: &CacheSetting) -> AmazonS3Builder {
    let has_key = builder.get_config_value(&AmazonS3ConfigKey::AccessKeyId);
    // Without a key, `object_store` would ask the machine's metadata service for one. A request
    // that is not signed asks nobody.
    let is_anonymous = has_key.is_none() && !setting.instance_credentials;
    let options = ClientOptions::new()
        .with_allow_http(true)
        .with_timeout_disabled();
    let retry = RetryConfig {
        max_retries: 2,
        ..RetryConfig::default()
    };
    let mut builder = builder
        .with_bucket_name(&bucket.name)
        .with_client_options(options)
        .with_retry(retry)
        .with_s3_express(false)
        .with_skip_signature(is_anonymous);
    if let Some(endpoint) = &bucket.endpoint {
        builder = builder.with_config(AmazonS3ConfigKey::S3Endpoint, endpoint.as_str());
    }
    if let Some(region) = &bucket.region {
        builder = builder.with_region(region);
    }
    builder
}

fn within<T>(limit: Duration, future: impl Future<Output = T>) -> Result<T, Error> {
    let ended = RUNTIME.block_on(async { tokio::time::timeout(limit, future).await });
    ended.map_err(|_| Error::Slow(limit))
}

impl Backend for S3 {
    fn size(&self, object: &Object) -> Result<Option<u64>, Error> {
        let found = self.wait(object, 0, self.client()?.head(&self.place(object)))?;
        Ok(found.map(|found| found.size))
    }

    fn get(&self, object: &Object) -> Result<Option<Body>, Error> {
        let found = self.wait(object, 0, self.client()?.get(&self.place(object)))?;
        Ok(found.map(|found| {
            let (size, version) = (Some(found.meta.size), found.meta.e_tag.clone());
            let download = Download {
                chunks: found.into_stream(),
                chunk: Bytes::new(),
                patience: self.patience,
            };
            Body {
                size,
                reader: Box::new(Paced::new(download, self.patience)),
                version,
            }
        }))
    }

    fn write(&self, object: &Object, bytes: &[u8], only: Condition<'_>) -> Result<bool, Error> {
        let mode = match only {
            Condition::None => PutMode::Overwrite,
            Condition::Absent => PutMode::Create,
            Condition::Version(version) => PutMode::Update(UpdateVersion {
                e_tag: Some(version.to_owned()),
                version: None,
            }),
        };
        let (place, size) = (self.place(object), bytes.len() as u64);
        let request = (self.client()?).put_opts(&place, bytes.to_vec().into(), mode.into());
        match only {
            Condition::None => self.send(object, size, request).map(|_| true),
            _ => Ok(self.wait(object, size, request)?.is_some()),
        }
    }

    fn put(&self, object: &Object, draft: NamedTempFile) -> Result<(), Error> {
        if draft.as_file().metadata()?.len() <= PART_BYTES {
            let bytes = fs_err::read(draft.path())?;
            return self.write(object, &bytes, Condition::None).map(drop);
        }
        let place = self.place(object);
        let mut upload = self.send(object, 0, self.client()?.put_multipart(&place))?;
        let sent = self.send_parts(object, &mut *upload, draft.reopen()?);
        if sent.is_err() {
            // Parts that are left cost money. The first error matters more.
            self.wait(object, 0, upload.abort()).ok();
        }
        sent
    }

    fn list(&self) -> Result<Vec<Listed>, Error> {
        let prefix = Path::from(self.prefix.as_str());
        let mut entries = self.client()?.list(Some(&prefix));
        let mut listed = Vec::new();
        while let Some(entry) = self.send(&Object::CacheInfo, 0, entries.try_next())? {
            let name = entry.location.as_ref().strip_prefix(prefix.as_ref());
            if let Some(object) = name.and_then(|it| it.trim_start_matches('/').parse().ok()) {
                listed.push(Listed {
                    object,
                    size: entry.size,
                    modified: entry.last_modified.into(),
                });
            }
        }
        Ok(listed)
    }

    fn delete(&self, object: &Object) -> Result<(), Error> {
        let place = self.place(object);
        self.wait(object, 0, self.client()?.delete(&place))
            .map(drop)
    }
}

struct Download {
    chunks: BoxStream<'static, object_store::Result<Bytes>>,
    chunk: Bytes,
    patience: Duration,
}

impl Read for Download {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.chunk.is_empty() {
            match within(self.patience, self.chunks.next()).map_err(io::Error::other)? {
                Some(chunk) => self.chunk = chunk.map_err(io::Error::other)?,
                None => return Ok(0),
            }
        }
        let bytes = self.chunk.split_to(buffer.len().min(self.chunk.len()));
        buffer[..bytes.len()].copy_from_slice(&bytes);
        Ok(bytes.len())
    }
}
