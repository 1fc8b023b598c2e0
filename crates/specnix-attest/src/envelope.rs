//! DSSE, the signed envelope that in-toto statements travel in.

use std::path::Path;

use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE, Engine};
use serde::{Deserialize, Serialize};
use specnix_cache::{PublicKey, SecretKey};

use super::Error;

const PAYLOAD_TYPE: &str = "application/vnd.in-toto+json";
const LARGEST_FILE: u64 = 256 << 20;

/// A statement and its signatures. Only a trusted key gets the statement out.
///
/// Other tools may sign it too, and DSSE lets them add fields of their own.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Envelope {
    payload_type: String,
    payload: String,
    signatures: Vec<Signature>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
struct Signature {
    /// The public key, as `name:base64`. Another tool may leave it out.
    #[serde(default)]
    keyid: String,
    sig: String,
}

impl Envelope {
    pub(super) fn seal(payload: &[u8], key: &SecretKey) -> Self {
        let signature = key.sign(&signed_bytes(PAYLOAD_TYPE, payload));
        Self {
            payload_type: PAYLOAD_TYPE.to_owned(),
            payload: BASE64_STANDARD.encode(payload),
            signatures: vec![Signature {
                keyid: key.public().to_string(),
                sig: BASE64_STANDARD.encode(signature.to_bytes()),
            }],
        }
    }

    /// One line of an in-toto bundle.
    pub(super) fn to_line(&self) -> String {
        serde_json::to_string(self).expect("an envelope is plain text") + "\n"
    }

    /// Reads a file of one or more envelopes.
    pub fn read_all(file: &Path) -> Result<Vec<Self>, Error> {
        let invalid = |problem: &str| Error::NotEnvelope {
            file: file.to_owned(),
            problem: problem.to_owned(),
        };
        let bytes = specnix_base::read_at_most(fs_err::File::open(file)?, LARGEST_FILE + 1)?;
        if bytes.len() as u64 > LARGEST_FILE {
            return Err(invalid("it is larger than 256 MiB"));
        }
        let text = specnix_base::text::decode(bytes);
        let envelopes = serde_json::Deserializer::from_str(&text).into_iter();
        match envelopes.collect::<Result<Vec<_>, _>>() {
            Ok(envelopes) if envelopes.is_empty() => Err(invalid("it is empty")),
            Ok(envelopes) => Ok(envelopes),
            Err(error) => Err(invalid(&error.to_string())),
        }
    }

    /// The statement, and the trusted key that has signed it.
    pub(super) fn open<'k>(
        &self,
        trusted: &'k [PublicKey],
    ) -> Result<(Vec<u8>, &'k PublicKey), Error> {
        if self.signatures.is_empty() {
            return Err(Error::Unsigned);
        }
        let claim = |key: &'k PublicKey| {
            let id = key.to_string();
            Some((key, self.signatures.iter().find(|it| it.keyid == id)?))
        };
        let claims: Vec<_> = trusted.iter().filter_map(claim).collect();
        let Some((first, _)) = claims.first() else {
            let signer = |it: &Signature| match it.keyid.as_str() {
                "" => "a key without an id".to_owned(),
                id => id.escape_debug().take(200).collect(),
            };
            let signers = self.signatures.iter().take(5).map(signer).collect();
            return Err(Error::Untrusted { signers });
        };
        let altered = || Error::Altered {
            signer: first.name().to_owned(),
        };
        let payload = decode(&self.payload).ok_or_else(altered)?;
        let signed = signed_bytes(&self.payload_type, &payload);
        let fits = |(key, signature): &&(&PublicKey, &Signature)| {
            decode(&signature.sig).is_some_and(|it| key.verify_raw(&signed, &it))
        };
        let (key, _) = claims.iter().find(fits).ok_or_else(altered)?;
        if self.payload_type != PAYLOAD_TYPE {
            let problem = format!("its type is {:?}", self.payload_type);
            return Err(Error::Foreign(problem));
        }
        Ok((payload, key))
    }
}

/// DSSE allows both alphabets.
fn decode(text: &str) -> Option<Vec<u8>> {
    let standard = BASE64_STANDARD.decode(text);
    standard.or_else(|_| BASE64_URL_SAFE.decode(text)).ok()
}

/// DSSE's pre-authentication encoding. Its prefix keeps a signature from standing for anything else
/// that the key signs.
fn signed_bytes(payload_type: &str, payload: &[u8]) -> Vec<u8> {
    let (type_length, length) = (payload_type.len(), payload.len());
    let head = format!("DSSEv1 {type_length} {payload_type} {length} ");
    [head.as_bytes(), payload].concat()
}
