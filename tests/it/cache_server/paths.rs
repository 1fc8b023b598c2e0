//! Store paths of random bytes and of any size, made without a disk.

use std::io::{self, Write};

use specnix_base::digest::Hasher;
use specnix_cache::{Compression, NarInfo, Object, nix_base32};
use specnix_store::StorePath;

use super::{Answer, Client};

/// One file, which is a block that repeats. Each repeat is a zstd frame of its own.
pub(super) struct Sample {
    pub(super) info: NarInfo,
    frames: [(Vec<u8>, u64); 3],
}

impl Sample {
    pub(super) fn small(seed: u64) -> Self {
        Self::new(seed, 100_000, 1)
    }

    /// `block` must be a multiple of eight.
    pub(super) fn new(seed: u64, block: usize, repeats: u64) -> Self {
        let mut content = vec![0; block];
        fastrand::Rng::with_seed(seed).fill(&mut content);
        let mut head = words(&["nix-archive-1", "(", "type", "regular", "contents"]);
        head.extend((block as u64 * repeats).to_le_bytes());
        let plain = [(head, 1), (content, repeats), (words(&[")"]), 1)];
        let pack =
            |(bytes, times): &(Vec<u8>, u64)| (zstd::bulk::compress(bytes, 3).unwrap(), *times);
        let frames = plain.each_ref().map(pack);
        let [(nar_size, nar_hash), (file_size, file_hash)] = [&plain, &frames].map(|parts| {
            let mut hasher = Hasher::default();
            (write(parts, &mut hasher).unwrap(), hasher.finish())
        });
        let info = NarInfo {
            path: StorePath::nar("sample", &nar_hash),
            url: Object::Nar(format!("{}.nar.zst", nix_base32(&file_hash))),
            compression: Compression::Zstd,
            file_hash: Some(file_hash),
            file_size: Some(file_size),
            nar_hash,
            nar_size,
            references: Vec::new(),
            deriver: None,
            signatures: Vec::new(),
            ca: Some(format!("fixed:r:sha256:{}", nix_base32(&nar_hash))),
        };
        Self { info, frames }
    }

    pub(super) fn archive(&self) -> Vec<u8> {
        let mut bytes = Vec::new();
        write(&self.frames, &mut bytes).unwrap();
        bytes
    }

    /// An error is the connection's. A refusal fails the test.
    pub(super) fn push(&self, client: Client) -> io::Result<()> {
        let info = &self.info;
        let mut stream = client.begin_put(&info.url.to_string(), info.file_size.unwrap())?;
        write(&self.frames, &mut stream)?;
        assert_eq!(Answer::on(stream)?.status, 201);
        let described = client.try_put(&info.object().to_string(), info.to_string())?;
        assert_eq!(described.status, 201);
        Ok(())
    }
}

/// An error is the connection's. A path that is absent or damaged fails the test.
pub(super) fn pull(info: &NarInfo, client: Client) -> io::Result<()> {
    let text = client.try_get(&info.object().to_string())?.try_text()?;
    assert_eq!(text, info.to_string());
    let mut hasher = Hasher::default();
    client
        .try_get(&info.url.to_string())?
        .copy_to(&mut hasher)?;
    assert_eq!(Some(hasher.finish()), info.file_hash);
    Ok(())
}

fn write(parts: &[(Vec<u8>, u64)], to: &mut impl Write) -> io::Result<u64> {
    let mut size = 0;
    for (bytes, times) in parts {
        (0..*times).try_for_each(|_| to.write_all(bytes))?;
        size += bytes.len() as u64 * times;
    }
    Ok(size)
}

fn words(words: &[&str]) -> Vec<u8> {
    let mut bytes = Vec::new();
    for word in words {
        bytes.extend((word.len() as u64).to_le_bytes());
        bytes.extend(word.as_bytes());
        bytes.resize(bytes.len().next_multiple_of(8), 0);
    }
    bytes
}
