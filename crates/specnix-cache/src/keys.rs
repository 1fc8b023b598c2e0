//! Ed25519 keys and signatures, written as Nix writes them: `name:base64`.

use std::path::Path;
use std::str::FromStr;
use std::{fmt, io};

use base64::prelude::{BASE64_STANDARD, Engine};
use ed25519_dalek::{Signer, SigningKey, VerifyingKey};
use miette::Diagnostic;
use serde::{Deserialize, Serialize};
use specnix_base::text::decode;

/// A file with a key or a token is far shorter.
const LONGEST_FILE: u64 = 16 << 10;

/// The key that signs. It prints as its name alone.
#[derive(Clone)]
pub struct SecretKey {
    name: String,
    key: SigningKey,
}

/// The key that checks.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct PublicKey {
    name: String,
    bytes: [u8; 32],
}

/// A signature, and the name of the key that made it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Signature {
    name: String,
    bytes: [u8; 64],
}

/// A key that cannot be used. Its text is left out, since it may be a secret.
#[derive(Debug, thiserror::Error, Diagnostic)]
pub enum KeyError {
    /// The name cannot stand in a key or in a file's name.
    #[error("a key's name is made of letters, digits, `.`, `-`, `_`, `+` and `@`")]
    #[diagnostic(help("choose a name such as team-1"))]
    Name,
    /// It is not a secret key.
    #[error("{0} does not hold a secret key")]
    #[diagnostic(help("use the NAME.secret that `specnix cache keygen NAME` writes, as UTF-8"))]
    NotSecret(String),
    /// It is not a public key.
    #[error("{0} does not hold a public key")]
    #[diagnostic(help(
        "use the NAME.public that `specnix cache keygen NAME` writes, or the line in it"
    ))]
    NotPublic(String),
    /// It is not a signature.
    #[error("a signature is a key's name, a colon, and 64 bytes in base64")]
    NotSignature,
    /// A secret key stands where a file's name should.
    #[error("a secret key was given in place of a file's name")]
    #[diagnostic(help("name the file that holds it, or put it in SPECNIX_CACHE_KEY"))]
    SecretInTheOpen,
    /// The file cannot be read, or the system has no randomness.
    #[error(transparent)]
    Io(#[from] io::Error),
}

impl SecretKey {
    /// Makes a new key.
    pub fn generate(name: &str) -> Result<Self, KeyError> {
        let allowed = |c: char| c.is_ascii_alphanumeric() || ".-_+@".contains(c);
        if name.is_empty() || !name.chars().all(allowed) {
            return Err(KeyError::Name);
        }
        let mut seed = [0; 32];
        getrandom::fill(&mut seed).map_err(|error| io::Error::other(error.to_string()))?;
        Ok(Self {
            name: name.to_owned(),
            key: SigningKey::from_bytes(&seed),
        })
    }

    /// Reads a key's file.
    pub fn read(path: &Path) -> Result<Self, KeyError> {
        if path.to_string_lossy().parse::<Self>().is_ok() {
            return Err(KeyError::SecretInTheOpen);
        }
        let key = read_short(path)?.parse();
        key.map_err(|_| KeyError::NotSecret(path.display().to_string()))
    }

    /// Its name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The key that checks its signatures.
    pub fn public(&self) -> PublicKey {
        PublicKey {
            name: self.name.clone(),
            bytes: self.key.verifying_key().to_bytes(),
        }
    }

    /// Signs. The same bytes always get the same signature.
    pub fn sign(&self, bytes: &[u8]) -> Signature {
        Signature {
            name: self.name.clone(),
            bytes: self.key.sign(bytes).to_bytes(),
        }
    }

    /// The content of its file.
    pub fn to_text(&self) -> String {
        join(&self.name, &self.key.to_keypair_bytes())
    }
}

impl PublicKey {
    /// Takes a key's text, or the name of a file that holds it.
    pub fn from_argument(argument: &str) -> Result<Self, KeyError> {
        let path = Path::new(argument);
        if argument.contains(':') && !path.exists() {
            return argument.parse();
        }
        let key = read_short(path)?.parse();
        key.map_err(|_| KeyError::NotPublic(argument.to_owned()))
    }

    /// Its name, which anyone may choose. Only the bytes tell keys apart.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The raw key.
    pub fn as_bytes(&self) -> &[u8; 32] {
        &self.bytes
    }

    /// Whether this key signed these bytes, under its name.
    pub fn verify(&self, bytes: &[u8], signature: &Signature) -> bool {
        self.name == signature.name && self.verify_raw(bytes, &signature.bytes)
    }

    /// Whether this key signed these bytes.
    pub fn verify_raw(&self, bytes: &[u8], signature: &[u8]) -> bool {
        let checked = ed25519_dalek::Signature::from_slice(signature).and_then(|signature| {
            VerifyingKey::from_bytes(&self.bytes)?.verify_strict(bytes, &signature)
        });
        checked.is_ok()
    }
}

impl Signature {
    /// The raw signature.
    pub fn to_bytes(&self) -> [u8; 64] {
        self.bytes
    }
}

/// The beginning of a file, which is all of one that holds a key or a token.
pub(super) fn read_short(path: &Path) -> io::Result<String> {
    specnix_base::read_at_most(fs_err::File::open(path)?, LONGEST_FILE).map(decode)
}

fn split<const N: usize>(text: &str) -> Option<(String, [u8; N])> {
    let text = decode(text);
    let (name, encoded) = text.trim().split_once(':')?;
    let bytes = BASE64_STANDARD.decode(encoded).ok()?.try_into().ok()?;
    let is_word = !name.is_empty() && name.chars().all(|c| c.is_ascii_graphic());
    is_word.then(|| (name.to_owned(), bytes))
}

fn join(name: &str, bytes: &[u8]) -> String {
    format!("{name}:{}", BASE64_STANDARD.encode(bytes))
}

impl FromStr for SecretKey {
    type Err = KeyError;

    fn from_str(text: &str) -> Result<Self, KeyError> {
        let key = split(text).and_then(|(name, pair)| {
            let key = SigningKey::from_keypair_bytes(&pair).ok()?;
            Some(Self { name, key })
        });
        key.ok_or_else(|| KeyError::NotSecret("the text".into()))
    }
}

impl FromStr for PublicKey {
    type Err = KeyError;

    fn from_str(text: &str) -> Result<Self, KeyError> {
        let (name, bytes) = split(text).ok_or_else(|| KeyError::NotPublic("the text".into()))?;
        Ok(Self { name, bytes })
    }
}

impl FromStr for Signature {
    type Err = KeyError;

    fn from_str(text: &str) -> Result<Self, KeyError> {
        let (name, bytes) = split(text).ok_or(KeyError::NotSignature)?;
        Ok(Self { name, bytes })
    }
}

impl TryFrom<String> for PublicKey {
    type Error = KeyError;

    fn try_from(text: String) -> Result<Self, KeyError> {
        text.parse()
    }
}

impl From<PublicKey> for String {
    fn from(key: PublicKey) -> Self {
        key.to_string()
    }
}

impl fmt::Debug for SecretKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "SecretKey({})", self.name)
    }
}

impl fmt::Display for PublicKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&join(&self.name, &self.bytes))
    }
}

impl fmt::Display for Signature {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&join(&self.name, &self.bytes))
    }
}
