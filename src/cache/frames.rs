//! Remembers where large files lie compressed, as a package's files come twice in one push: in its
//! build's output, and in its payload.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, Take};
use std::os::unix::fs::FileExt;
use std::sync::{Mutex, mpsc};

/// Each holds two files open, and so keeps an uploaded archive on disk.
const MOST_REMEMBERED: usize = 64;
const COMPARED_BYTES: usize = 256 << 10;

/// One file as a zstd frame of its own: a part of some archive, ready to be read.
pub(super) type Frame = Take<File>;

/// The large files that have been packed once.
#[derive(Debug, Default)]
pub(super) struct Frames(Mutex<VecDeque<Earlier>>);

#[derive(Debug)]
struct Earlier {
    source: File,
    size: u64,
    frame: mpsc::Receiver<Frame>,
}

/// What to do with a large file.
pub(super) enum Turn {
    /// Compress it, and send the frame.
    First(mpsc::Sender<Frame>),
    /// Copy the frame that arrives. If none does, compress it after all.
    Second(mpsc::Receiver<Frame>),
}

impl Frames {
    pub(super) fn turn(&self, file: &File, size: u64) -> io::Result<Turn> {
        let mut known = self.0.lock().expect("nothing panics under this lock");
        let same_size = known.iter().position(|earlier| earlier.size == size);
        let (send, frame) = mpsc::channel();
        let Some(earlier) = same_size.and_then(|index| known.remove(index)) else {
            let source = file.try_clone()?;
            known.push_front(Earlier {
                source,
                size,
                frame,
            });
            known.truncate(MOST_REMEMBERED);
            return Ok(Turn::First(send));
        };
        drop(known);
        Ok(if are_equal(file, &earlier.source, size)? {
            Turn::Second(earlier.frame)
        } else {
            Turn::First(send)
        })
    }
}

/// Moves neither file's position, which another thread may be using.
fn are_equal(one: &File, other: &File, size: u64) -> io::Result<bool> {
    let (mut ours, mut theirs) = (vec![0; COMPARED_BYTES], vec![0; COMPARED_BYTES]);
    for at in (0..size).step_by(COMPARED_BYTES) {
        let length = usize::try_from(size - at).map_or(COMPARED_BYTES, |n| n.min(COMPARED_BYTES));
        one.read_exact_at(&mut ours[..length], at)?;
        other.read_exact_at(&mut theirs[..length], at)?;
        if ours[..length] != theirs[..length] {
            return Ok(false);
        }
    }
    Ok(true)
}
