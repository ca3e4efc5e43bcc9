//! The driver's profiler lock. Without it the SDK's calls still succeed, and other processes' work counts as zero.

#![allow(unsafe_code)]

use std::{fs::File, io, os::fd::AsRawFd, path::Path, thread, time::Duration};

use super::CounterError;
use crate::{host::file, model::CounterStatus};

const CAP_SYS_ADMIN: u64 = 1 << 21;
const CAP_PERFMON: u64 = 1 << 38;
/// What the SDK prints when it does not get the lock.
const WARNINGS: [(&str, CounterStatus); 4] = [
    ("could not be locked", CounterStatus::LockRefused),
    ("has a profiler attached", CounterStatus::LockRefused),
    ("Failed to lock", CounterStatus::LockRefused),
    ("does not support locking", CounterStatus::DriverLacksLock),
];

/// KFD sizes an ioctl by its own table, and goes by the number in the lowest byte.
const GET_VERSION: u32 = 0x8008_4b01;
const PROFILER_IN_AMDS_DRIVER: u32 = 0xc028_4b86;
const PROFILER_IN_MAINLINE: u32 = 0xc028_4b28;
/// Its operations.
const SET_LOCK: u32 = 0;
const TELL_VERSION: u32 = 2;
const FIRST_MAINLINE_INTERFACE: [u32; 2] = [1, 23];
/// Older releases predate the mainline ioctl, and try only the other.
const FIRST_MAINLINE_SDK: u32 = 10_300;
/// That of ROCm 7.2, from whose first update the lock is taken at each start.
const FIRST_SDK_TO_LOCK_LATE: u32 = 10_100;
/// Taking or freeing the lock switches the peak-TOPS limiter, and two switches within a millisecond can crash the driver.
pub const SWITCH_GAP: Duration = Duration::from_millis(2);

/// If this cannot be read, the SDK's warning still tells.
pub fn has_capability() -> bool {
    let effective = || file::hex(file::property(&file::text(Path::new("/proc/self/status"))?, "CapEff")?);
    effective().is_none_or(|bits| bits & (CAP_PERFMON | CAP_SYS_ADMIN) != 0)
}

/// `printed` is what the SDK printed in a call that takes the lock, if all of that is known.
pub fn refusal_in(printed: Option<String>) -> Option<CounterError> {
    let Some(printed) = printed else {
        return Some(CounterError::new(CounterStatus::LockRefused, "the SDK printed too much to tell"));
    };
    let (warning, status) = WARNINGS.into_iter().find(|(warning, _)| printed.contains(warning))?;
    Some(CounterError::new(status, format!("the SDK said \"{warning}\"")))
}

pub fn open_kfd() -> io::Result<File> {
    File::options().read(true).write(true).open("/dev/kfd")
}

/// While any GPU resets, KFD takes no new process. It says so with EINVAL, or with EAGAIN on older kernels.
pub fn is_refusal_for_reset(error: &io::Error) -> bool {
    matches!(error.raw_os_error(), Some(libc::EINVAL | libc::EAGAIN))
}

/// The locks that the SDK may take in this process. Dropping this gives back any that it has kept, as releases through
/// ROCm 7.1 do: a process that exits with one can deadlock the kernel, or leave the peak-TOPS limiter off.
pub struct Locks {
    kfd: File,
    sdk_version: u32,
    agents: Vec<u32>,
}

impl Locks {
    pub fn new(kfd: File, sdk_version: u32) -> Self {
        Self { kfd, sdk_version, agents: Vec::new() }
    }

    /// Call before the SDK sets up counting on `agent`.
    pub fn prepare(&mut self, agent: u64) -> Result<(), CounterError> {
        // On a driver without the lock, the SDK prints nothing.
        self.profiler([TELL_VERSION, 0, 0]).map_err(|_| CounterStatus::DriverLacksLock)?;
        let agent = agent as u32;
        self.agents.push(agent);
        if self.sdk_version >= FIRST_SDK_TO_LOCK_LATE {
            // Such an SDK would reset another profiler's counters before it tells of the refusal.
            let taken = self.profiler([SET_LOCK, agent, 1]);
            taken.map_err(|error| CounterError::new(CounterStatus::LockRefused, error.to_string()))?;
            self.give_back(agent);
        }
        Ok(())
    }

    /// The driver ignores this unless the lock is ours.
    fn give_back(&self, agent: u32) {
        thread::sleep(SWITCH_GAP);
        let _ = self.profiler([SET_LOCK, agent, 0]);
    }

    /// By the number that the SDK would use.
    fn profiler(&self, arguments: [u32; 3]) -> io::Result<[u32; 2]> {
        let is_mainline =
            self.sdk_version >= FIRST_MAINLINE_SDK && self.ioctl(GET_VERSION, [0; 3])? >= FIRST_MAINLINE_INTERFACE;
        self.ioctl(if is_mainline { PROFILER_IN_MAINLINE } else { PROFILER_IN_AMDS_DRIVER }, arguments)
    }

    fn ioctl(&self, request: u32, arguments: [u32; 3]) -> io::Result<[u32; 2]> {
        let mut words = [0; 32];
        words[..3].copy_from_slice(&arguments);
        // SAFETY: None of these requests holds a pointer, or has more than 40 bytes.
        let result = unsafe { libc::ioctl(self.kfd.as_raw_fd(), request as _, words.as_mut_ptr()) };
        if result == 0 { Ok([words[0], words[1]]) } else { Err(io::Error::last_os_error()) }
    }
}

impl Drop for Locks {
    fn drop(&mut self) {
        for &agent in &self.agents {
            self.give_back(agent);
        }
    }
}

/// A terminal and systemd signal the child along with the server. It must live to give the lock back.
pub fn outlive_stop_signals() {
    for signal in [libc::SIGINT, libc::SIGTERM, libc::SIGHUP, libc::SIGQUIT] {
        // SAFETY: Ignoring a signal runs no code.
        unsafe { libc::signal(signal, libc::SIG_IGN) };
    }
}
