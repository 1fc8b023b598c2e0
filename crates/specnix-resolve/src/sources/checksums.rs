//! The `sources` file of a dist-git folder: the packager's hash of each file that git does not hold.

use std::collections::BTreeMap;
use std::fmt;
use std::io::{self, Read};
use std::path::Path;

use md5::{Digest as _, Md5};
use ring::digest::{Context, SHA256, SHA512};

use super::{ChoiceError, Mistake, Request};

/// The file's name. It lies beside the spec.
pub const CHECKSUMS_FILE: &str = "sources";

/// A hash that a packager has stated. It prints as `SHA512:HEX`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Checksum {
    algorithm: Algorithm,
    hex: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Algorithm {
    Md5,
    Sha256,
    Sha512,
}

impl Algorithm {
    fn name(self) -> &'static str {
        match self {
            Self::Md5 => "MD5",
            Self::Sha256 => "SHA256",
            Self::Sha512 => "SHA512",
        }
    }
}

impl Checksum {
    /// Takes hex digits, whose number tells the algorithm.
    pub fn from_hex(text: &str) -> Option<Self> {
        let algorithm = match hex::decode(text).ok()?.len() {
            16 => Algorithm::Md5,
            32 => Algorithm::Sha256,
            64 => Algorithm::Sha512,
            _ => return None,
        };
        let hex = text.to_ascii_lowercase();
        Some(Self { algorithm, hex })
    }

    /// A file's hash by the same algorithm.
    pub fn like(&self, file: &Path) -> io::Result<Self> {
        let mut file = fs_err::File::open(file)?;
        let mut feed = |hasher: &mut dyn FnMut(&[u8])| -> io::Result<()> {
            let mut buffer = vec![0; 128 << 10];
            while let length @ 1.. = file.read(&mut buffer)? {
                hasher(&buffer[..length]);
            }
            Ok(())
        };
        let algorithm = self.algorithm;
        let hex = if algorithm == Algorithm::Md5 {
            let mut md5 = Md5::new();
            feed(&mut |bytes| md5.update(bytes))?;
            hex::encode(md5.finalize())
        } else {
            let is_short = algorithm == Algorithm::Sha256;
            let mut sha = Context::new(if is_short { &SHA256 } else { &SHA512 });
            feed(&mut |bytes| sha.update(bytes))?;
            hex::encode(sha.finish())
        };
        Ok(Self { algorithm, hex })
    }

    /// The line that states it for a file of this name.
    pub fn line(&self, name: &str) -> String {
        format!("{} ({name}) = {}\n", self.algorithm.name(), self.hex)
    }
}

impl fmt::Display for Checksum {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.algorithm.name(), self.hex)
    }
}

/// The hashes by file name: none if there is no such file, or if it is one of the spec's sources.
pub(super) fn read(request: &Request<'_>) -> Result<BTreeMap<String, Checksum>, ChoiceError> {
    let mut own = request.spec.sources.values();
    let place = request
        .source_dirs
        .first()
        .map(|it| it.join(CHECKSUMS_FILE));
    let is_own = own.any(|it| it.file_name() == CHECKSUMS_FILE);
    let Some(place) = place.filter(|it| it.is_file() && !is_own) else {
        return Ok(BTreeMap::new());
    };
    let shown = request.spec_path.with_file_name(CHECKSUMS_FILE);
    let error = |line: Option<usize>, mistake| ChoiceError {
        spec: shown.display().to_string(),
        line,
        tag: format!("this {}", line.map_or("file", |_| "line")),
        mistake: Box::new(mistake),
    };
    let real = request.readable.resolve(&place).map_err(Mistake::from);
    let bytes = real.and_then(|real| Ok(fs_err::read(real)?));
    let text = specnix_base::text::decode(bytes.map_err(|it| error(None, it))?);
    let lines = text.lines().map(str::trim).zip(1..);
    let lines = lines.filter(|(line, _)| !line.is_empty() && !line.starts_with('#'));
    let entry = |(line, number)| parse(line).ok_or_else(|| error(Some(number), Mistake::NoHash));
    lines.map(entry).collect()
}

/// Reads `SHA512 (NAME) = HEX`, or the older `HEX  NAME`.
fn parse(line: &str) -> Option<(String, Checksum)> {
    let (first, rest) = line.split_once(char::is_whitespace)?;
    if let Some(checksum) = Checksum::from_hex(first) {
        // md5sum marks a binary file with a star.
        let name = rest.trim_start().trim_start_matches('*');
        return Some((name.to_owned(), checksum));
    }
    let (name, hex) = rest.rsplit_once('=')?;
    let name = name.trim().strip_prefix('(')?.strip_suffix(')')?;
    let checksum = Checksum::from_hex(hex.trim())?;
    let is_as_named = first.eq_ignore_ascii_case(checksum.algorithm.name());
    is_as_named.then(|| (name.to_owned(), checksum))
}
