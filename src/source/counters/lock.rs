//! The driver's profiler lock. Without it the SDK's calls still succeed, and other processes' work counts as zero.

#![allow(unsafe_code)]

use std::{fs::File, io, os::fd::AsRawFd, path::Path};

use crate::source::file;

const CAP_SYS_ADMIN: u64 = 1 << 21;
const CAP_PERFMON: u64 = 1 << 38;
/// What the SDK prints when it does not get the lock.
const WARNINGS: [&str; 4] =
    ["could not be locked", "has a profiler attached", "does not support locking", "Failed to lock"];

/// KFD sizes an ioctl by its own table, and goes by the number in the lowest byte.
const GET_VERSION: u32 = 0x8008_4b01;
const PROFILER_IN_AMDS_DRIVER: u32 = 0xc028_4b86;
const PROFILER_IN_MAINLINE: u32 = 0xc028_4b28;
/// The operation that only reports a version. Operation 0 would take the lock.
const TELL_VERSION: u32 = 2;
const FIRST_MAINLINE_INTERFACE: [u32; 2] = [1, 23];
/// Older releases predate the mainline ioctl, and try only the other.
const FIRST_MAINLINE_SDK: u32 = 10_300;

/// If this cannot be read, the SDK's warning still tells.
pub fn has_capability() -> bool {
    let effective = || file::hex(file::property(&file::text(Path::new("/proc/self/status"))?, "CapEff")?);
    effective().is_none_or(|bits| bits & (CAP_PERFMON | CAP_SYS_ADMIN) != 0)
}

/// `printed` is what the SDK printed in a call that takes the lock, if all of that is known.
pub fn warning_in(printed: Option<String>) -> Option<String> {
    let Some(printed) = printed else { return Some("the SDK printed too much to tell".into()) };
    WARNINGS.iter().find(|&warning| printed.contains(warning)).map(|warning| format!("the SDK said \"{warning}\""))
}

pub fn open_kfd() -> io::Result<File> {
    File::options().read(true).write(true).open("/dev/kfd")
}

/// On a driver that lacks the lock, the SDK prints nothing. So this asks what the SDK asks before it tries.
pub fn driver_lacks_it(kfd: &File, sdk_version: u32) -> bool {
    let ask = |request: u32, first_word: u32| {
        let mut words = [0; 32];
        words[0] = first_word;
        // SAFETY: None of these requests writes more than 40 bytes, or changes anything.
        let result = unsafe { libc::ioctl(kfd.as_raw_fd(), request as _, words.as_mut_ptr()) };
        (result == 0).then_some([words[0], words[1]])
    };
    let is_mainline = ask(GET_VERSION, 0) >= Some(FIRST_MAINLINE_INTERFACE) && sdk_version >= FIRST_MAINLINE_SDK;
    ask(if is_mainline { PROFILER_IN_MAINLINE } else { PROFILER_IN_AMDS_DRIVER }, TELL_VERSION).is_none()
}

/// Ctrl-C and systemd signal the child along with the server. It must live to give the lock back.
pub fn outlive_stop_signals() {
    for signal in [libc::SIGINT, libc::SIGTERM] {
        // SAFETY: Ignoring a signal runs no code.
        unsafe { libc::signal(signal, libc::SIG_IGN) };
    }
}
