//! Reads parts of a file that a server holds, such as one member of a large archive.

use std::io::{self, Cursor, Read, Seek, SeekFrom};

use super::Failure;
use super::endpoint::Endpoint;
use super::transfer::{FailedTry, Part, Transport, open_file};

/// What one request asks for. Most wheels' lists of members fit.
const WINDOW: u64 = 512 << 10;

/// A file that can be read at any place.
pub trait Seekable: Read + Seek {}

impl<T: Read + Seek> Seekable for T {}

struct RemoteFile<'a> {
    transport: &'a Transport,
    address: Endpoint,
    size: u64,
    position: u64,
    /// The bytes that came last, and where they start.
    window: (u64, Vec<u8>),
}

/// A server that gives no parts sends the whole file, which is then kept on the disk.
pub(super) fn open<'a>(
    transport: &'a Transport,
    address: &Endpoint,
) -> Result<Box<dyn Seekable + 'a>, FailedTry> {
    if address.is_local() {
        return Ok(Box::new(open_file(&address.address)?));
    }
    let mut file = RemoteFile {
        transport,
        address: address.clone(),
        size: 0,
        position: 0,
        window: (0, Vec::new()),
    };
    let Part { mut body, size } = transport.part(address, 0, WINDOW)?;
    let read = || -> io::Result<Box<dyn Seekable>> {
        let Some(size) = size else {
            let mut whole = tempfile::tempfile()?;
            io::copy(&mut body.take(super::fetcher::LONGEST_SOURCE), &mut whole)?;
            return Ok(Box::new(whole));
        };
        (file.size, file.window.1) = (size, specnix_base::read_at_most(&mut body, WINDOW)?);
        Ok(Box::new(file))
    };
    Ok(read().map_err(Failure::Connection)?)
}

impl RemoteFile<'_> {
    fn fetch(&self, start: u64) -> Result<Vec<u8>, FailedTry> {
        let part = self.transport.part(&self.address, start, WINDOW)?;
        let bytes = specnix_base::read_at_most(part.body, WINDOW).map_err(Failure::Connection)?;
        if part.size != Some(self.size) || bytes.len() as u64 != WINDOW.min(self.size - start) {
            let cause = io::Error::other("another part came than was asked for");
            return Err(Failure::Connection(cause).into());
        }
        Ok(bytes)
    }
}

impl Read for RemoteFile<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let (start, bytes) = &self.window;
        if self.position < self.size
            && !(*start..start + bytes.len() as u64).contains(&self.position)
        {
            // A zip file is read from its end backwards.
            let start = self.position.min(self.size.saturating_sub(WINDOW));
            let bytes = self.transport.retry.persist(|| self.fetch(start));
            self.window = (start, bytes.map_err(io::Error::other)?);
        }
        let mut window = Cursor::new(&self.window.1);
        window.set_position(self.position.saturating_sub(self.window.0));
        let length = window.read(buffer)?;
        self.position += length as u64;
        Ok(length)
    }
}

impl Seek for RemoteFile<'_> {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let position = match to {
            SeekFrom::Start(position) => Some(position),
            SeekFrom::End(offset) => self.size.checked_add_signed(offset),
            SeekFrom::Current(offset) => self.position.checked_add_signed(offset),
        };
        self.position = position.ok_or(io::ErrorKind::InvalidInput)?;
        Ok(self.position)
    }
}
