//! Hands a sandbox's system calls to its caller, through a seccomp filter and its listener.

use std::io::{self, IoSlice, IoSliceMut};
use std::mem::{self, MaybeUninit};
use std::os::fd::{AsFd, AsRawFd, FromRawFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::ptr;
use std::time::Duration;

use libc::{seccomp_notif, sock_filter};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;
use rustix::net::{
    self, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags,
};

use super::action::{Action, check};
use super::{Error, Running, Streams};

pub(super) const AUDIT_ARCH_X86_64: u32 = 0xc000_003e;
/// `SECCOMP_USER_NOTIF_FLAG_CONTINUE`: the kernel is to make the call after all.
const CONTINUE: u32 = 1;

impl Running {
    /// Starts actions of which one will [`install`] a filter, and takes that filter's listener. It
    /// comes over standard input, which is otherwise empty.
    ///
    /// There is no listener if the set-up failed, and waiting then tells why.
    pub(super) fn start_filtered(
        actions: Vec<Action>,
        time: Option<Duration>,
        mut streams: Streams,
    ) -> Result<(Self, Option<OwnedFd>), Error> {
        let (near_end, far_end) = UnixStream::pair().map_err(Error::Process)?;
        streams.stdin = OwnedFd::from(far_end).into();
        let running = Self::start(actions.into(), time, streams)?;
        let listener = receive(&near_end).map_err(|errno| Error::Process(errno.into()))?;
        Ok((running, listener))
    }
}

/// Loads the word at this offset of `seccomp_data`.
pub(super) fn load(offset: usize) -> sock_filter {
    let offset = offset.try_into().expect("the structure is small");
    instruction(libc::BPF_LD | libc::BPF_ABS, offset, 0, 0)
}

/// Skips `yes` instructions if the word passes the test, and `no` if not.
pub(super) fn jump(test: u32, value: u32, yes: usize, no: usize) -> sock_filter {
    instruction(libc::BPF_JMP | test, value, yes, no)
}

pub(super) fn verdict(verdict: u32) -> sock_filter {
    instruction(libc::BPF_RET, verdict, 0, 0)
}

fn instruction(code: u32, k: u32, yes: usize, no: usize) -> sock_filter {
    let [jt, jf] = [yes, no].map(|count| count.try_into().expect("the filters are short"));
    let code = code.try_into().expect("a code has 16 bits");
    sock_filter { code, jt, jf, k }
}

/// In the child: installs the filter, and sends its listener over standard input.
pub(super) fn install(filter: &[sock_filter], more_flags: libc::c_ulong) -> rustix::io::Result<()> {
    let program = libc::sock_fprog {
        len: filter.len().try_into().map_err(|_| Errno::INVAL)?,
        filter: filter.as_ptr().cast_mut(),
    };
    // Without the second flag, older kernels slow the program down with speculation barriers.
    let flags =
        libc::SECCOMP_FILTER_FLAG_NEW_LISTENER | libc::SECCOMP_FILTER_FLAG_SPEC_ALLOW | more_flags;
    let mode = libc::SECCOMP_SET_MODE_FILTER;
    // SAFETY: reads one program, whose instructions are in `filter`.
    let fd = unsafe { libc::syscall(libc::SYS_seccomp, mode, flags, &raw const program) };
    check(fd)?;
    // SAFETY: the descriptor is new, so nothing else owns it.
    let listener = unsafe { OwnedFd::from_raw_fd(fd.try_into().map_err(|_| Errno::BADF)?) };
    let fds = [listener.as_fd()];
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut control = SendAncillaryBuffer::new(&mut space);
    control.push(SendAncillaryMessage::ScmRights(&fds));
    let data = [IoSlice::new(b"w")];
    net::sendmsg(
        rustix::stdio::stdin(),
        &data,
        &mut control,
        SendFlags::NOSIGNAL,
    )
    .map(drop)
}

fn receive(socket: &UnixStream) -> rustix::io::Result<Option<OwnedFd>> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut control = RecvAncillaryBuffer::new(&mut space);
    rustix::io::retry_on_intr(|| {
        let mut byte = [0];
        let mut data = [IoSliceMut::new(&mut byte)];
        net::recvmsg(socket, &mut data, &mut control, RecvFlags::CMSG_CLOEXEC)
    })?;
    Ok(control.drain().find_map(|message| match message {
        RecvAncillaryMessage::ScmRights(mut fds) => fds.next(),
        _ => None,
    }))
}

/// What waiting on a listener gave.
pub(super) enum Notice {
    Call(seccomp_notif),
    /// No call came in time, or a signal took it back.
    Nothing,
    /// Every process has ended.
    End,
}

/// Waits for the next call, for ever if `timeout` is too long to count.
pub(super) fn next_call(listener: &OwnedFd, timeout: Duration) -> io::Result<Notice> {
    let mut watched = [PollFd::new(listener, PollFlags::IN)];
    let timeout = Timespec::try_from(timeout).ok();
    rustix::io::retry_on_intr(|| poll(&mut watched, timeout.as_ref()))?;
    let events = watched[0].revents();
    // SAFETY: all zeros are a valid notification, and the kernel demands them.
    let mut call: seccomp_notif = unsafe { mem::zeroed() };
    Ok(match events.contains(PollFlags::IN) {
        true if exchange(listener, libc::SECCOMP_IOCTL_NOTIF_RECV, &mut call)? => {
            Notice::Call(call)
        }
        false if events.contains(PollFlags::HUP) => Notice::End,
        _ => Notice::Nothing,
    })
}

/// Whether the process that made a call still waits for its answer.
pub(super) fn is_pending(listener: &OwnedFd, mut id: u64) -> io::Result<bool> {
    exchange(listener, libc::SECCOMP_IOCTL_NOTIF_ID_VALID, &mut id)
}

/// Ends a call with this result. With none, the kernel makes the call.
pub(super) fn answer(
    listener: &OwnedFd,
    id: u64,
    result: Option<io::Result<i64>>,
) -> io::Result<()> {
    let (val, error, flags) = match result {
        Some(Ok(value)) => (value, 0, 0),
        Some(Err(error)) => (0, -error.raw_os_error().unwrap_or(libc::EFAULT), 0),
        None => (0, 0, CONTINUE),
    };
    let mut answer = libc::seccomp_notif_resp {
        id,
        val,
        error,
        flags,
    };
    exchange(listener, libc::SECCOMP_IOCTL_NOTIF_SEND, &mut answer).map(drop)
}

/// False if a signal has taken the call back. The program then makes it again, or is dead.
fn exchange<T>(listener: &OwnedFd, request: libc::Ioctl, value: &mut T) -> io::Result<bool> {
    loop {
        // SAFETY: each caller passes the structure that belongs to its request.
        if unsafe { libc::ioctl(listener.as_raw_fd(), request, ptr::from_mut(value)) } == 0 {
            return Ok(true);
        }
        match io::Error::last_os_error() {
            error if error.kind() == io::ErrorKind::Interrupted => {}
            error if error.kind() == io::ErrorKind::NotFound => return Ok(false),
            error => return Err(error),
        }
    }
}
