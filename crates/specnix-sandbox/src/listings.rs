//! Answers a sandbox's `getdents64` calls with the entries in the opposite order.
//!
//! Unlike a preloaded library, this reaches static programs and the C library's own `glob`, and
//! needs no compiler in the root.

use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::fs::FileExt;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;
use std::{io, mem};

use libc::{seccomp_notif, sock_filter};
use rustix::process::{Pid, PidfdFlags, PidfdGetfdFlags, pidfd_getfd, pidfd_open};

use super::seccomp::{self, AUDIT_ARCH_X86_64, Notice, jump, load, verdict};

/// A caller with a larger buffer gets this much, and asks again.
const LARGEST_BATCH: u64 = 1 << 20;
/// Where a `linux_dirent64` has the position of the next entry, and its own length.
const NEXT: std::ops::Range<usize> = 8..16;
const LENGTH: usize = 16;

/// The seccomp program that reports the one call.
#[expect(clippy::cast_possible_truncation, reason = "call numbers are small")]
pub(super) fn filter() -> Vec<sock_filter> {
    vec![
        load(mem::offset_of!(libc::seccomp_data, arch)),
        jump(libc::BPF_JEQ, AUDIT_ARCH_X86_64, 0, 3),
        load(mem::offset_of!(libc::seccomp_data, nr)),
        jump(libc::BPF_JEQ, libc::SYS_getdents64 as u32, 0, 1),
        verdict(libc::SECCOMP_RET_USER_NOTIF),
        verdict(libc::SECCOMP_RET_ALLOW),
    ]
}

/// Serves until every process has ended. If it fails sooner, so do their later listings.
pub(super) fn reverse_all(listener: &OwnedFd, missed: &AtomicUsize) -> io::Result<()> {
    loop {
        let call = match seccomp::next_call(listener, Duration::MAX)? {
            Notice::Call(call) => call,
            Notice::Nothing => continue,
            Notice::End => return Ok(()),
        };
        let unreached = |error: &_| tracing::debug!(%error, "a listing keeps its order");
        let caller = reach(&call).inspect_err(unreached).ok();
        // Had the caller died, its number might now be another process's.
        if seccomp::is_pending(listener, call.id)? {
            missed.fetch_add(caller.is_none().into(), Ordering::Relaxed);
            let listed = caller.map(|(folder, memory)| list(&call, &folder, &memory));
            seccomp::answer(listener, call.id, listed)?;
        }
    }
}

/// The caller's open folder, whose position it shares, and its memory.
#[expect(
    clippy::cast_possible_truncation,
    reason = "an `int` argument is the low half of its register"
)]
fn reach(call: &seccomp_notif) -> io::Result<(OwnedFd, std::fs::File)> {
    // The call names a thread, and descriptors are had from its process.
    let status = fs_err::read(format!("/proc/{}/status", call.pid))?;
    let process = String::from_utf8_lossy(&status)
        .lines()
        .find_map(|line| Pid::from_raw(line.strip_prefix("Tgid:")?.trim().parse().ok()?));
    let process = pidfd_open(process.ok_or(io::ErrorKind::NotFound)?, PidfdFlags::empty())?;
    let folder = pidfd_getfd(process, call.data.args[0] as i32, PidfdGetfdFlags::empty())?;
    let memory = format!("/proc/{}/mem", call.pid);
    let memory = fs_err::OpenOptions::new().write(true).open(memory)?;
    Ok((folder, memory.into_file()))
}

/// Makes the call in the caller's place, and returns what it returns.
fn list(call: &seccomp_notif, folder: &OwnedFd, memory: &std::fs::File) -> io::Result<i64> {
    let room = (call.data.args[2] & u64::from(u32::MAX)).min(LARGEST_BATCH);
    let mut entries = vec![0_u8; usize::try_from(room).unwrap_or_default()];
    // SAFETY: writes at most the buffer's length into it.
    let length = unsafe {
        libc::syscall(
            libc::SYS_getdents64,
            folder.as_raw_fd(),
            entries.as_mut_ptr(),
            entries.len(),
        )
    };
    entries.truncate(usize::try_from(length).map_err(|_| io::Error::last_os_error())?);
    memory.write_all_at(&reversed(&entries), call.data.args[1])?;
    Ok(length)
}

/// The positions stay in their order, so that the last still tells where the next batch begins.
fn reversed(mut batch: &[u8]) -> Vec<u8> {
    let mut entries = Vec::new();
    while !batch.is_empty() {
        let length = u16::from_ne_bytes([batch[LENGTH], batch[LENGTH + 1]]);
        let (entry, rest) = batch.split_at(length.into());
        entries.push(entry);
        batch = rest;
    }
    let mut bytes = Vec::new();
    for (entry, replaced) in entries.iter().rev().zip(&entries) {
        bytes.extend([&entry[..NEXT.start], &replaced[NEXT], &entry[NEXT.end..]].concat());
    }
    bytes
}
