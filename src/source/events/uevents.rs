//! DRM's word that a GPU was wedged. It needs no privilege, and comes from Linux 6.15.

use std::{io, os::fd::OwnedFd};

use rustix::net::{
    self, AddressFamily, RecvFlags, SocketFlags, SocketType,
    netlink::{KOBJECT_UEVENT, SocketAddrNetlink},
};

use crate::{
    host::file,
    model::{EventKind, PciAddress, ProcessName, Sighting, Span, Witness},
};

const GROUP_OF_KERNEL: u32 = 1;
const MOST_AT_ONCE: usize = 1000;

pub struct Uevents(OwnedFd);

impl Uevents {
    pub fn open() -> io::Result<Self> {
        let flags = SocketFlags::CLOEXEC | SocketFlags::NONBLOCK;
        let socket = net::socket_with(AddressFamily::NETLINK, SocketType::DGRAM, flags, Some(KOBJECT_UEVENT))?;
        net::bind(&socket, &SocketAddrNetlink::new(0, GROUP_OF_KERNEL))?;
        Ok(Self(socket))
    }

    pub fn read(&self, now: f64) -> Vec<Sighting> {
        let next = || {
            let mut message = [0; 4096];
            let (length, _, sender) = net::recvfrom(&self.0, &mut message, RecvFlags::empty()).ok()?;
            let is_kernels = SocketAddrNetlink::try_from(sender?).is_ok_and(|sender| sender.pid() == 0);
            Some(parse(&String::from_utf8_lossy(&message[..length]), now).filter(|_| is_kernels))
        };
        std::iter::from_fn(next).take(MOST_AT_ONCE).flatten().collect()
    }
}

/// `WEDGED` names the recovery that is still needed.
pub(super) fn parse(message: &str, now: f64) -> Option<Sighting> {
    let value = |key: &str| message.split('\0').find_map(|pair| pair.strip_prefix(key)?.strip_prefix('='));
    let (kind, detail) = match value("WEDGED")? {
        "none" => (EventKind::Hang, "the driver says that it was wedged, and has recovered"),
        _ => (EventKind::ResetFailed, "the driver says that it is wedged"),
    };
    let gpu: PciAddress = value("DEVPATH")?.rsplit('/').find_map(|part| part.parse().ok())?;
    let mut sighting = Sighting::new(kind, Some(gpu), Witness::Uevent, Span::at(now), detail);
    let program = value("TASK").and_then(file::printable);
    let pid = value("PID").and_then(|pid| pid.parse().ok());
    sighting.what.process = program.zip(pid).map(|(program, pid)| ProcessName { program, pid });
    Some(sighting)
}
