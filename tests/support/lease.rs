//! A lease on a file, which makes opening it block as a device's lock does. Unlike a pipe, it stays a plain file.

use std::{fs::File, os::fd::AsRawFd, path::Path};

use super::eventually;

/// The file answers again when this is dropped.
pub struct Lease(File);

impl Lease {
    pub fn take(path: &Path) -> Self {
        const F_SETSIG: i32 = 10;
        let file = File::options().write(true).open(path).unwrap();
        // The kernel signals a lease's holder at each open. Unlike the usual SIGIO, this signal does not end us.
        assert_eq!(control(&file, F_SETSIG, libc::SIGURG), 0);
        eventually("nobody else has the file open", || {
            (control(&file, libc::F_SETLEASE, libc::F_WRLCK) == 0).then_some(())
        });
        Self(file)
    }
}

#[allow(unsafe_code, reason = "rustix has no leases")]
fn control(file: &File, command: i32, argument: i32) -> i32 {
    // SAFETY: the descriptor is open, and both commands take an integer.
    unsafe { libc::fcntl(file.as_raw_fd(), command, argument) }
}
