//! A cache in an S3 bucket, through `object_store`.

use std::fmt::Display;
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
    Attribute, Attributes, ClientOptions, MultipartUpload, ObjectStore, ObjectStoreExt, PutMode,
    PutOptions, RetryConfig, UpdateVersion,
};
use specnix_base::lock;
use specnix_manifest::{Bucket, CacheSetting};
use tempfile::NamedTempFile;
use tokio::runtime::Runtime;

use super::paced::{Paced, allowance};
use super::s3_client::{Connector, NotImplemented, Paused};
use super::{Backend, Body, Condition, Listed};
use crate::{Error, Object};

/// A larger file goes up in parts of this size, unless that makes more than S3 takes.
const PART_BYTES: u64 = 8 << 20;
const MOST_PARTS: u64 = 10_000;
const PARTS_AT_ONCE: usize = 2;
/// The variables that hold no secret, and so apply to a bucket that only a project names.
const ENDPOINT_VARIABLES: [&str; 6] = [
    "AWS_REGION",
    "AWS_DEFAULT_REGION",
    "AWS_ENDPOINT",
    "AWS_ENDPOINT_URL",
    "AWS_ENDPOINT_URL_S3",
    "AWS_VIRTUAL_HOSTED_STYLE_REQUEST",
];

/// It is never dropped, which would panic in a caller that has a runtime of its own.
static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
    let mut builder = tokio::runtime::Builder::new_multi_thread();
    let runtime = builder.worker_threads(2).enable_all().build();
    runtime.expect("two threads can be started")
});

pub(super) struct S3 {
    builder: AmazonS3Builder,
    prefix: String,
    stall_limit: Duration,
    paused: Paused,
    /// Built on first use: it reads the system's certificates.
    client: OnceLock<object_store::Result<AmazonS3>>,
}

impl S3 {
    pub(super) fn new(bucket: &Bucket, setting: &CacheSetting) -> Self {
        let paused = Paused::default();
        Self {
            builder: configure(bucket, setting, paused.clone()),
            paused,
            prefix: bucket.prefix.clone(),
            stall_limit: setting.stall_limit(),
            client: OnceLock::new(),
        }
    }

    fn client(&self) -> Result<&AmazonS3, Error> {
        let client = self.client.get_or_init(|| {
            specnix_base::http::prepare_tls();
            self.builder.clone().build()
        });
        client.as_ref().map_err(|error| Error::down(error))
    }

    /// `object_store` percent-encodes `~`, `%`, brackets and letters outside ASCII, and Nix does not.
    fn place(&self, object: &Object) -> Path {
        format!("{}/{}", self.prefix, object.without_query()).into()
    }

    /// Waits for a request that sends this many bytes. `None` is for an object that is absent, or
    /// that is not as a condition says.
    fn wait<T>(
        &self,
        object: &dyn Display,
        bytes: u64,
        request: impl Future<Output = object_store::Result<T>>,
    ) -> Result<Option<T>, Error> {
        use object_store::Error::{
            AlreadyExists, NotFound, PermissionDenied, Precondition, Unauthenticated,
        };
        let (mut request, mut limit) =
            (std::pin::pin!(request), allowance(self.stall_limit, bytes));
        let outcome = loop {
            let before = *lock(&self.paused);
            match (
                within(limit, &mut request),
                lock(&self.paused).saturating_sub(before),
            ) {
                (Err(_), paused) if !paused.is_zero() => limit = paused,
                (ended, _) => break ended?,
            }
        };
        match outcome {
            Ok(value) => Ok(Some(value)),
            Err(NotFound { .. } | AlreadyExists { .. } | Precondition { .. }) => Ok(None),
            Err(PermissionDenied { .. } | Unauthenticated { .. }) => {
                Err(Error::Denied(object.to_string()))
            }
            Err(error) => {
                let first: &dyn std::error::Error = &error;
                let mut causes = std::iter::successors(Some(first), |it| it.source());
                Err(
                    if causes.any(<dyn std::error::Error>::is::<NotImplemented>) {
                        Error::NotImplemented(object.to_string())
                    } else {
                        Error::down(&error)
                    },
                )
            }
        }
    }

    /// Waits for a read. A bucket that may not be listed answers 403 for what it lacks, so only
    /// the file that every cache has can tell that access is denied.
    fn look_up<T>(
        &self,
        object: &Object,
        request: impl Future<Output = object_store::Result<T>>,
    ) -> Result<Option<T>, Error> {
        match self.wait(object, 0, request) {
            Err(Error::Denied(_)) if *object != Object::CacheInfo => Ok(None),
            found => found,
        }
    }

    /// Waits for a request that has no condition, which only a missing bucket leaves undone.
    fn send<T>(
        &self,
        object: &dyn Display,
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
        part_bytes: u64,
    ) -> Result<(), Error> {
        loop {
            let mut parts = Vec::new();
            for _ in 0..PARTS_AT_ONCE {
                let mut part = Vec::new();
                if file.by_ref().take(part_bytes).read_to_end(&mut part)? > 0 {
                    parts.push(upload.put_part(part.into()));
                }
            }
            if parts.is_empty() {
                return self.send(object, part_bytes, upload.complete()).map(drop);
            }
            let bytes = part_bytes * parts.len() as u64;
            self.send(object, bytes, try_join_all(parts))?;
        }
    }
}

/// The `AWS_*` variables, but for empty ones: CI sets a secret that a job may not see to nothing.
fn from_environment(setting: &CacheSetting) -> AmazonS3Builder {
    let applies = |name: &&str| match setting.project {
        None => name.starts_with("AWS_"),
        Some(_) => ENDPOINT_VARIABLES.contains(name),
    };
    let settings = std::env::vars_os().filter_map(|(name, value)| {
        let name = name.to_str().filter(applies)?;
        let value = Some(value.to_str()?.trim()).filter(|value| !value.is_empty())?;
        Some((name.to_ascii_lowercase().parse().ok()?, value.to_owned()))
    });
    settings.fold(AmazonS3Builder::new(), |builder, (key, value)| {
        builder.with_config(key, value)
    })
}

fn configure(bucket: &Bucket, setting: &CacheSetting, paused: Paused) -> AmazonS3Builder {
    let builder = from_environment(setting);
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
        // Not every server has that request, and objects go one at a time anyway.
        .with_disable_bulk_delete(true)
        .with_skip_signature(is_anonymous)
        .with_http_connector(Connector {
            is_signed: !is_anonymous,
            paused,
        });
    if let Some(endpoint) = &bucket.endpoint {
        builder = builder.with_config(AmazonS3ConfigKey::S3Endpoint, endpoint.as_str());
    }
    if let Some(region) = &bucket.region {
        builder = builder.with_region(region);
    }
    builder
}

fn attributes(object: &Object) -> Attributes {
    Attributes::from_iter([(Attribute::ContentType, object.media_type())])
}

fn within<T>(limit: Duration, future: impl Future<Output = T>) -> Result<T, Error> {
    let ended = RUNTIME.block_on(async { tokio::time::timeout(limit, future).await });
    ended.map_err(|_| Error::Slow(limit))
}

impl Backend for S3 {
    fn size(&self, object: &Object) -> Result<Option<u64>, Error> {
        let found = self.look_up(object, self.client()?.head(&self.place(object)))?;
        Ok(found.map(|found| found.size))
    }

    fn get(&self, object: &Object) -> Result<Option<Body>, Error> {
        let found = self.look_up(object, self.client()?.get(&self.place(object)))?;
        Ok(found.map(|found| {
            let (size, version) = (Some(found.meta.size), found.meta.e_tag.clone());
            let download = Download {
                chunks: found.into_stream(),
                chunk: Bytes::new(),
                stall_limit: self.stall_limit,
            };
            Body {
                size,
                reader: Box::new(Paced::new(download, self.stall_limit)),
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
        let options = PutOptions {
            mode,
            ..attributes(object).into()
        };
        let request = (self.client()?).put_opts(&place, bytes.to_vec().into(), options);
        match only {
            Condition::None => self.send(object, size, request).map(|_| true),
            _ => Ok(self.wait(object, size, request)?.is_some()),
        }
    }

    fn put(&self, object: &Object, draft: NamedTempFile) -> Result<(), Error> {
        let size = draft.as_file().metadata()?.len();
        if size <= PART_BYTES {
            let bytes = fs_err::read(draft.path())?;
            return self.write(object, &bytes, Condition::None).map(drop);
        }
        let place = self.place(object);
        let start = (self.client()?).put_multipart_opts(&place, attributes(object).into());
        let mut upload = self.send(object, 0, start)?;
        let part_bytes = PART_BYTES.max(size.div_ceil(MOST_PARTS));
        let sent = self.send_parts(object, &mut *upload, draft.reopen()?, part_bytes);
        // Parts that are left cost money. The first error matters more.
        if sent.is_err()
            && let Err(error) = self.wait(object, 0, upload.abort())
        {
            tracing::debug!(%object, %error, "the parts of a failed upload are left");
        }
        sent
    }

    fn list(&self) -> Result<Vec<Listed>, Error> {
        let prefix = Path::from(self.prefix.as_str());
        let mut entries = self.client()?.list(Some(&prefix));
        let mut listed = Vec::new();
        while let Some(entry) = self.send(&"the bucket's list", 0, entries.try_next())? {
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
    stall_limit: Duration,
}

impl Read for Download {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.chunk.is_empty() {
            match within(self.stall_limit, self.chunks.next()).map_err(io::Error::other)? {
                Some(chunk) => self.chunk = chunk.map_err(io::Error::other)?,
                None => return Ok(0),
            }
        }
        let bytes = self.chunk.split_to(buffer.len().min(self.chunk.len()));
        buffer[..bytes.len()].copy_from_slice(&bytes);
        Ok(bytes.len())
    }
}
