//! Checks and unpacks compressed archives as streams, so that a path of any size needs little memory.

use std::io::{self, BufRead, ErrorKind, Read, Write};
use std::path::Path;
use std::sync::mpsc;
use std::thread;

use specnix_base::digest::{Digest, Hashed, Hasher};

use super::{Compression, Error, NarInfo};

/// A compile step's file is held in memory, so none is near this size.
pub(super) const LARGEST_BLOB: u64 = 2 << 30;
const CHUNK_BYTES: usize = 512 << 10;
const CHUNKS_AHEAD: usize = 4;

/// The hash and the length of some bytes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Measure {
    pub(super) hash: Digest,
    pub(super) size: u64,
}

impl Measure {
    pub(super) fn of<W>(written: Hashed<W>) -> (W, Self) {
        let (inner, hash, size) = written.finish();
        (inner, Self { hash, size })
    }
}

impl NarInfo {
    /// Checks that a compressed archive is the one that this describes, and measures its file.
    pub fn verify_archive(&self, compressed: impl Read) -> Result<(Digest, u64), Error> {
        let (mut file, mut size) = (Hasher::default(), 0);
        let compressed = Inspected(compressed, |bytes: &[u8]| {
            file.update(bytes);
            size += bytes.len() as u64;
        });
        let mut meter = Hashed::new(io::sink());
        let copied = io::copy(&mut self.decompress(compressed)?, &mut meter);
        self.judge(copied.map(drop), Measure::of(meter).1)?;
        Ok((file.finish(), size))
    }

    /// Unpacks and checks the archive. After an error, what is at `to` must be thrown away.
    pub(super) fn unpack(&self, compressed: impl Read + Send, to: &Path) -> Result<(), Error> {
        let (send, unhashed) = mpsc::sync_channel(CHUNKS_AHEAD);
        let (pass_on, receive) = mpsc::sync_channel(CHUNKS_AHEAD);
        // Decompressing, hashing and writing each get a thread, as none of them can be split.
        thread::scope(|scope| {
            scope.spawn(move || {
                let ended = self.decompress(compressed).and_then(|mut archive| {
                    loop {
                        let mut chunk = Vec::with_capacity(CHUNK_BYTES);
                        let mut next = archive.by_ref().take(CHUNK_BYTES as u64);
                        if next.read_to_end(&mut chunk)? == 0 || send.send(Ok(chunk)).is_err() {
                            return Ok(());
                        }
                    }
                });
                // If nobody listens, the writer has an error of its own.
                ended.or_else(|error| send.send(Err(error))).ok();
            });
            let hashing = scope.spawn(move || measure_in_passing(unhashed, &pass_on));
            let chunk = io::Cursor::default();
            let read = specnix_store::read_nar(Chunks { receive, chunk }, to);
            self.judge(read, hashing.join().expect("hashing does not panic"))
        })
    }

    /// Gives at most one byte more than the archive should have.
    fn decompress<'a>(&self, compressed: impl Read + 'a) -> io::Result<impl Read + 'a> {
        let archive = self.compression.decoder(compressed)?;
        Ok(archive.take(self.nar_size.saturating_add(1)))
    }

    fn judge(&self, read: io::Result<()>, found: Measure) -> Result<(), Error> {
        let problem = match read.map_err(Error::from) {
            Ok(()) if (found.hash, found.size) == (self.nar_hash, self.nar_size) => return Ok(()),
            Ok(()) => "the archive does not have the hash and size that it should".to_owned(),
            Err(Error::Io(error)) => match error.kind() {
                ErrorKind::UnexpectedEof => "the archive is cut off".to_owned(),
                ErrorKind::InvalidData | ErrorKind::InvalidInput | ErrorKind::Other => {
                    error.to_string()
                }
                _ => return Err(Error::Io(error)),
            },
            Err(other) => return Err(other),
        };
        Err(Error::Invalid(problem))
    }
}

/// Checks that a compressed file of a compile step unpacks to the bytes of this hash.
pub(super) fn verify_blob(digest: &Digest, compressed: impl Read) -> Result<(), Error> {
    let content = Compression::Zstd.decoder(compressed)?.take(LARGEST_BLOB);
    match Digest::of_reader(content).map_err(Error::from) {
        Ok(found) if found == *digest => Ok(()),
        Err(error) if error.is_outage() => Err(error),
        _ => Err(Error::Invalid("it is changed or cut off".into())),
    }
}

/// Shows a function all that is read.
pub(super) struct Inspected<R, F>(pub(super) R, pub(super) F);

impl<R: Read, F: FnMut(&[u8])> Read for Inspected<R, F> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.0.read(buffer)?;
        self.1(&buffer[..length]);
        Ok(length)
    }
}

type Chunk = io::Result<Vec<u8>>;

fn measure_in_passing(chunks: mpsc::Receiver<Chunk>, pass_on: &mpsc::SyncSender<Chunk>) -> Measure {
    let mut meter = Hashed::new(io::sink());
    for chunk in chunks {
        let hashed = chunk.and_then(|bytes| meter.write_all(&bytes).map(|()| bytes));
        if pass_on.send(hashed).is_err() {
            break;
        }
    }
    Measure::of(meter).1
}

/// Reads what another thread sends.
struct Chunks {
    receive: mpsc::Receiver<Chunk>,
    chunk: io::Cursor<Vec<u8>>,
}

impl BufRead for Chunks {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        if self.chunk.fill_buf()?.is_empty()
            && let Ok(chunk) = self.receive.recv()
        {
            self.chunk = io::Cursor::new(chunk?);
        }
        self.chunk.fill_buf()
    }

    fn consume(&mut self, length: usize) {
        self.chunk.consume(length);
    }
}

impl Read for Chunks {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.fill_buf()?;
        self.chunk.read(buffer)
    }
}
