//! Answers GET and HEAD for a file of the cache.

use std::fs::File;
use std::io::{self, ErrorKind, Read, Seek, SeekFrom};
use std::ops::Range;
use std::sync::Arc;
use std::time::SystemTime;

use axum::body::Body;
use axum::http::header::{ACCEPT_RANGES, CONTENT_LENGTH, CONTENT_RANGE, CONTENT_TYPE, RANGE};
use axum::http::request::Parts;
use axum::http::{HeaderValue, Method, StatusCode};
use axum::response::{IntoResponse, Response};
use specnix_base::lock;

use super::Server;
use super::contents::parse_narinfo;
use super::refusal::Refusal;
use crate::Object;

/// How much of a file is read at a time, and held for each client.
const PIECE: usize = 256 << 10;

enum Content {
    NarInfo(Vec<u8>),
    File(File),
    Stream(Box<dyn Read + Send>),
}

impl Server {
    pub(super) async fn download(
        self: &Arc<Self>,
        object: Object,
        head: &Parts,
    ) -> Result<Response, Refusal> {
        let (wants_body, media_type) = (head.method == Method::GET, object.media_type());
        let found = self.blocking(move |server| server.find(&object, wants_body));
        let (size, content) = found.await?.ok_or(Refusal::Absent)?;
        let mut part = 0..size;
        let mut response = match content {
            Content::NarInfo(text) => Response::new(text.into()),
            Content::Stream(reader) => Response::new(in_pieces(reader)),
            Content::File(mut file) => {
                let asked = head.headers.get(RANGE).filter(|_| wants_body);
                let asked = asked.and_then(|it| range(it, size));
                part = asked.clone().unwrap_or(part);
                file.seek(SeekFrom::Start(part.start))?;
                let body = in_pieces(Box::new(file.take(part.end - part.start)));
                let response = ([(ACCEPT_RANGES, "bytes")], body);
                match asked {
                    Some(Range { start, end }) => {
                        let range = [(CONTENT_RANGE, format!("bytes {start}-{}/{size}", end - 1))];
                        (StatusCode::PARTIAL_CONTENT, range, response).into_response()
                    }
                    None => response.into_response(),
                }
            }
        };
        let (length, headers) = (part.end - part.start, response.headers_mut());
        headers.insert(CONTENT_LENGTH, length.into());
        headers.insert(CONTENT_TYPE, HeaderValue::from_static(media_type));
        lock(&self.metrics).sent += if wants_body { length } else { 0 };
        Ok(response)
    }

    /// A HEAD counts as a use too: whoever asks will not upload the file, and relies on it.
    fn find(&self, object: &Object, wants_body: bool) -> Result<Option<(u64, Content)>, Refusal> {
        let storage = &self.contents.storage;
        let found = match (object, storage.folder()) {
            (Object::NarInfo(_), _) => {
                let text = storage.read(object)?;
                text.map(|text| (text.len() as u64, Content::NarInfo(text)))
            }
            (_, Some(folder)) => match fs_err::File::open(folder.join(object.to_string())) {
                Err(error)
                    if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) =>
                {
                    None
                }
                opened => self.of_file(opened?.into_file())?,
            },
            (_, None) if wants_body => storage
                .get(object)?
                .and_then(|body| Some((body.size?, Content::Stream(body.reader)))),
            (_, None) => storage
                .size(object)?
                .map(|size| (size, Content::Stream(Box::new(io::empty())))),
        };
        match &found {
            Some((size, Content::NarInfo(text))) if let Ok(info) = parse_narinfo(text) => {
                self.contents.note_use_of_narinfo(&info, *size);
            }
            Some((size, _)) => self.contents.note_use(object, *size),
            None => {}
        }
        Ok(found)
    }

    fn of_file(&self, file: File) -> io::Result<Option<(u64, Content)>> {
        let status = file.metadata()?;
        // The next start takes the order of use from these times. Without them it still works.
        if self.settings.capacity.is_some()
            && let Err(error) = file.set_modified(SystemTime::now())
        {
            tracing::debug!(%error, "a file's use is not noted on the disk");
        }
        let found = (status.len(), Content::File(file));
        Ok(status.is_file().then_some(found))
    }
}

/// The part that `bytes=FIRST-` or `bytes=FIRST-LAST` asks for, which is how a download resumes.
/// For any other range, HTTP allows sending the whole file.
fn range(header: &HeaderValue, size: u64) -> Option<Range<u64>> {
    let asked = header.to_str().ok()?.strip_prefix("bytes=")?;
    let (first, last) = asked.split_once('-')?;
    let end = match last {
        "" => size,
        last => size.min(last.parse::<u64>().ok()?.saturating_add(1)),
    };
    Some(first.parse().ok()?..end).filter(|part| !part.is_empty())
}

fn in_pieces(reader: Box<dyn Read + Send>) -> Body {
    let next = |mut reader: Box<dyn Read + Send>| {
        let mut piece = Vec::with_capacity(PIECE);
        (&mut reader).take(PIECE as u64).read_to_end(&mut piece)?;
        io::Result::Ok((!piece.is_empty()).then_some((piece, reader)))
    };
    Body::from_stream(futures_util::stream::try_unfold(
        reader,
        move |reader| async move { tokio::task::spawn_blocking(move || next(reader)).await? },
    ))
}
