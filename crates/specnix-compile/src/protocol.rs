//! What a wrapper's client and the engine say to each other: one call, and one reply.
//!
//! Each is a line of JSON. The bytes of a reply's messages and files follow its line.

use std::collections::BTreeMap;
use std::io::{self, BufRead, Read, Write};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::Compiler;

/// The engine's socket, as a sandbox sees it.
pub const SOCKET: &str = "/run/specnix/socket";
/// The first argument that makes the program act as the client.
pub const CLIENT_COMMAND: &str = "__compile";
/// The wrappers' variable: `whole` asks them not to call the client, and `nested` to do nothing.
pub const STATE_VARIABLE: &str = "SPECNIX_COMPILE";

/// Linux allows a command line of some megabytes.
const LONGEST_LINE: u64 = 32 << 20;

/// A compiler's command. It is a question and no more: nothing in it is taken on trust.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Call {
    /// The kind of compiler.
    pub compiler: Compiler,
    /// The path by which the wrapper was run.
    pub wrapper: String,
    /// Its arguments.
    pub args: Vec<String>,
    /// Its working folder.
    pub cwd: String,
    /// Its environment.
    pub env: BTreeMap<String, String>,
}

/// The engine's answer.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Reply {
    /// Whether the client must run the compiler itself. It keeps the connection open meanwhile,
    /// which holds its job slot.
    pub run_whole: bool,
    /// For standard output.
    pub stdout: Vec<u8>,
    /// For standard error.
    pub stderr: Vec<u8>,
    /// The files to write, by path. The client writes them, so that the engine never follows a
    /// sandbox's links.
    pub files: Vec<(String, Vec<u8>)>,
}

#[derive(Serialize, Deserialize)]
struct Header {
    run_whole: bool,
    stdout: usize,
    stderr: usize,
    files: Vec<(String, usize)>,
}

impl Call {
    /// Sends the call, and waits for the reply.
    pub fn ask(&self, engine: impl Read + Write) -> io::Result<Reply> {
        let mut engine = io::BufReader::new(engine);
        write_line(engine.get_mut(), self)?;
        let header: Header = read_line(&mut engine)?;
        let mut read = |length| {
            let mut bytes = vec![0; length];
            engine.read_exact(&mut bytes).map(|()| bytes)
        };
        Ok(Reply {
            run_whole: header.run_whole,
            stdout: read(header.stdout)?,
            stderr: read(header.stderr)?,
            files: (header.files.into_iter())
                .map(|(path, length)| Ok((path, read(length)?)))
                .collect::<io::Result<_>>()?,
        })
    }

    pub(super) fn receive(client: impl Read) -> io::Result<Self> {
        read_line(&mut io::BufReader::new(client))
    }
}

impl Reply {
    /// Its messages, and then its files.
    pub(super) fn texts(&self) -> impl Iterator<Item = &[u8]> {
        let files = self.files.iter().map(|(_, bytes)| bytes);
        let texts = [&self.stdout, &self.stderr].into_iter().chain(files);
        texts.map(Vec::as_slice)
    }

    pub(super) fn send(&self, mut client: impl Write) -> io::Result<()> {
        let files = self.files.iter();
        let header = Header {
            run_whole: self.run_whole,
            stdout: self.stdout.len(),
            stderr: self.stderr.len(),
            files: (files.map(|(path, bytes)| (path.clone(), bytes.len()))).collect(),
        };
        write_line(&mut client, &header)?;
        self.texts().try_for_each(|bytes| client.write_all(bytes))
    }
}

fn write_line(to: &mut impl Write, value: &impl Serialize) -> io::Result<()> {
    let mut line = serde_json::to_vec(value)?;
    line.push(b'\n');
    to.write_all(&line)
}

fn read_line<T: DeserializeOwned>(from: &mut impl BufRead) -> io::Result<T> {
    let mut line = Vec::new();
    from.take(LONGEST_LINE).read_until(b'\n', &mut line)?;
    Ok(serde_json::from_slice(&line)?)
}
