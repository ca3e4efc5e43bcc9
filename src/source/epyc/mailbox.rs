//! Messages to a socket's firmware through /dev/hsmp.

#![allow(unsafe_code)]

use std::{fs::File, io, os::fd::AsRawFd, path::Path};

const SEND: u32 = 0xc02c_f800;

#[repr(C)]
struct Message {
    id: u32,
    arguments: u16,
    results: u16,
    words: [u32; 8],
    socket: u16,
}

pub struct Mailbox(File);

impl Mailbox {
    /// Opened for reading, it refuses every message that would set something.
    pub fn open(path: &Path) -> io::Result<Self> {
        File::open(path).map(Self)
    }

    /// `results` must be the number of words that the kernel expects for `id`.
    pub fn ask(&self, socket: u16, id: u32, results: u16) -> io::Result<[u32; 2]> {
        let mut message = Message { id, arguments: 0, results, words: [0; 8], socket };
        // SAFETY: The request reads and writes one `Message`, which holds no pointer.
        let result = unsafe { libc::ioctl(self.0.as_raw_fd(), SEND as _, &raw mut message) };
        if result == 0 { Ok([message.words[0], message.words[1]]) } else { Err(io::Error::last_os_error()) }
    }
}

const _: () = assert!(size_of::<Message>() == (SEND >> 16 & 0x3fff) as usize);
