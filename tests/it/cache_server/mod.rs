//! `specnix cache serve`, as the real binary on loopback.

mod crowd;
mod guards;
mod paths;
mod serving;

use std::ffi::OsStr;
use std::io::{self, BufRead, BufReader, ErrorKind, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::process::{Child, Command, Stdio};

/// The token that every server of these tests takes for writing, unless told otherwise.
pub(crate) const WRITE_TOKEN: &str = "may-write";

/// A running server, which is killed when this is dropped.
pub(crate) struct Served {
    child: Child,
    address: SocketAddr,
}

/// Speaks HTTP itself, since a library would tidy the paths and lengths that some tests get wrong.
#[derive(Clone, Copy)]
struct Client {
    address: SocketAddr,
    token: Option<&'static str>,
}

/// A response whose body has yet to be read.
struct Answer {
    status: u16,
    length: u64,
    head: String,
    body: BufReader<TcpStream>,
}

impl Served {
    /// The command that serves a folder or a bucket on a free port, with [`WRITE_TOKEN`].
    pub(crate) fn command(dir: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_specnix"));
        command
            .args(["cache", "serve", "-q", "--listen", "0", "--dir"])
            .arg(dir);
        command.env("SPECNIX_WRITE_TOKEN", WRITE_TOKEN);
        command.env_remove("SPECNIX_READ_TOKEN");
        command
    }

    /// Runs such a command, and waits until it listens.
    pub(crate) fn start(command: &mut Command) -> Self {
        let mut child = command.stdout(Stdio::piped()).spawn().unwrap();
        let mut lines = BufReader::new(child.stdout.take().unwrap()).lines();
        let line = lines.next().expect("the server starts").unwrap();
        let address = line.strip_prefix("listening on http://").unwrap();
        let address = address.parse().unwrap();
        Self { child, address }
    }

    pub(crate) fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    fn client(&self) -> Client {
        Client {
            address: self.address,
            token: Some(WRITE_TOKEN),
        }
    }

    /// The most memory that it has held, in bytes.
    fn peak_memory(&self) -> u64 {
        let status = fs_err::read_to_string(format!("/proc/{}/status", self.child.id())).unwrap();
        let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:"));
        let kilobytes = peak.unwrap().trim_end_matches("kB").trim();
        kilobytes.parse::<u64>().unwrap() * 1024
    }
}

impl Drop for Served {
    fn drop(&mut self) {
        self.child.kill().and_then(|()| self.child.wait()).ok();
    }
}

impl Client {
    fn with(self, token: Option<&'static str>) -> Self {
        Self { token, ..self }
    }

    /// Sends a request's head. Each of the further `headers` ends its line.
    fn begin(self, request: &str, headers: &str) -> io::Result<TcpStream> {
        let mut stream = TcpStream::connect(self.address)?;
        let token = self
            .token
            .map(|it| format!("Authorization: Bearer {it}\r\n"));
        let token = token.unwrap_or_default();
        let head = format!("{request} HTTP/1.1\r\nHost: cache\r\n{token}{headers}\r\n");
        stream.write_all(head.as_bytes())?;
        Ok(stream)
    }

    fn begin_put(self, name: &str, length: u64) -> io::Result<TcpStream> {
        self.begin(
            &format!("PUT /{name}"),
            &format!("Content-Length: {length}\r\n"),
        )
    }

    fn try_put(self, name: &str, bytes: impl AsRef<[u8]>) -> io::Result<Answer> {
        let mut stream = self.begin_put(name, bytes.as_ref().len() as u64)?;
        stream.write_all(bytes.as_ref())?;
        Answer::on(stream)
    }

    fn try_get(self, name: &str) -> io::Result<Answer> {
        Answer::on(self.begin(&format!("GET /{name}"), "")?)
    }

    fn put(self, name: &str, bytes: impl AsRef<[u8]>) -> Answer {
        self.try_put(name, bytes).unwrap()
    }

    fn get(self, name: &str) -> Answer {
        self.try_get(name).unwrap()
    }
}

impl Answer {
    fn on(stream: TcpStream) -> io::Result<Self> {
        let mut body = BufReader::with_capacity(128 << 10, stream);
        let mut head = String::new();
        while !head.ends_with("\r\n\r\n") {
            if body.read_line(&mut head)? == 0 {
                return Err(ErrorKind::UnexpectedEof.into());
            }
        }
        let length = head
            .lines()
            .find_map(|it| it.strip_prefix("content-length: "));
        Ok(Self {
            status: head.split(' ').nth(1).unwrap().parse().unwrap(),
            length: length.unwrap().parse().unwrap(),
            head,
            body,
        })
    }

    fn copy_to(self, to: &mut impl Write) -> io::Result<()> {
        if io::copy(&mut self.body.take(self.length), to)? < self.length {
            return Err(ErrorKind::UnexpectedEof.into());
        }
        Ok(())
    }

    fn try_text(self) -> io::Result<String> {
        let mut bytes = Vec::new();
        self.copy_to(&mut bytes)?;
        Ok(String::from_utf8_lossy(&bytes).into_owned())
    }

    /// Asserts the status, and that the body holds a text. Returns the body.
    #[track_caller]
    fn is(self, status: u16, text: &str) -> String {
        let (found, body) = (self.status, self.try_text().unwrap());
        assert!(found == status && body.contains(text), "{found} {body}");
        body
    }
}
