//! `syslog(2)`, by which a container without `/dev/kmsg` can read the kernel log. Neither action consumes or clears it.

#![allow(unsafe_code)]

use std::io;

const READ_ALL: i32 = 3;
const SIZE_OF_RING: i32 = 10;

/// The newest records that fit in `most_bytes`, or all of them.
pub fn read(most_bytes: Option<usize>) -> io::Result<String> {
    // As text, the records take more room than they do in the ring.
    let size = most_bytes.map_or_else(|| call(SIZE_OF_RING, &mut []).map(|size| 4 * size), Ok)?;
    let mut text = vec![0; size.min(i32::MAX as usize)];
    let length = call(READ_ALL, &mut text)?;
    Ok(String::from_utf8_lossy(&text[..length]).into_owned())
}

fn call(action: i32, buffer: &mut [u8]) -> io::Result<usize> {
    // SAFETY: The kernel writes at most the length that it is given.
    let result = unsafe { libc::klogctl(action, buffer.as_mut_ptr().cast(), buffer.len() as i32) };
    usize::try_from(result).map_err(|_| io::Error::last_os_error())
}
