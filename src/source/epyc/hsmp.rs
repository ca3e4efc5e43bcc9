//! What a socket's firmware reports: each reading from the driver's file where there is one, or else by a message.

use std::{
    collections::{BTreeMap, BTreeSet, btree_map::Entry},
    io::{self, ErrorKind},
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use rustix::io::Errno;

use super::mailbox::Mailbox;
use crate::{
    host::{backoff::Backoff, blocking::Blocking, file, recorder},
    model::{Fault, SocketReading},
};

const DEVICE: &str = "dev/hsmp";
const REST_AFTER_TIMEOUT: Duration = Duration::from_secs(60);
/// The driver itself gives up on the firmware well before this.
const LONGEST_READ: Duration = Duration::from_millis(500);
const GET_PROTOCOL: u32 = 0x03;
/// Milan, Trento, Genoa, MI300A and Turin. MI300A has no DDR.
const ALL_PROTOCOLS: &[u32] = &[2, 4, 5, 6, 7];
const WITH_DDR: &[u32] = &[2, 4, 5, 7];

struct Message {
    id: u32,
    results: u16,
    protocols: &'static [u32],
    fields: &'static [Field],
}

struct Field {
    file: &'static str,
    file_scale: f64,
    of_message: fn([u32; 2]) -> u32,
    message_scale: f64,
    /// Anything above is a sentinel.
    most: f64,
    place: fn(&mut SocketReading) -> &mut Option<f64>,
}

const fn field(
    file: &'static str,
    of_message: fn([u32; 2]) -> u32,
    scale: f64,
    most: f64,
    place: fn(&mut SocketReading) -> &mut Option<f64>,
) -> Field {
    Field { file, file_scale: scale, of_message, message_scale: scale, most, place }
}

const fn watts(file: &'static str, place: fn(&mut SocketReading) -> &mut Option<f64>) -> Field {
    Field { file_scale: 1e-6, ..field(file, |words| words[0], 1e-3, 1e4, place) }
}

const fn message(id: u32, fields: &'static [Field]) -> Message {
    Message { id, results: 1, protocols: ALL_PROTOCOLS, fields }
}

const MESSAGES: &[Message] = &[
    message(0x04, &[watts("power1_input", |socket| &mut socket.power)]),
    message(0x06, &[watts("power1_cap", |socket| &mut socket.power_cap)]),
    message(0x07, &[watts("power1_cap_max", |socket| &mut socket.max_power_cap)]),
    message(0x0b, &[field("prochot_status", |words| words[0], 1.0, 1.0, |socket| &mut socket.prochot)]),
    message(0x11, &[field("c0_residency_input", |words| words[0], 0.01, 1.0, |socket| &mut socket.c0_residency)]),
    Message {
        results: 2,
        ..message(
            0x0f,
            &[
                field("fclk_input", |words| words[0], 1e6, 2e10, |socket| &mut socket.fabric_clock),
                field("mclk_input", |words| words[1], 1e6, 2e10, |socket| &mut socket.memory_clock),
            ],
        )
    },
    // In gigabytes a second, though the kernel's header and amd-smi say Gbps.
    Message {
        protocols: WITH_DDR,
        ..message(
            0x14,
            &[
                field("ddr_max_bw", |words| words[0] >> 20, 1e9, 4e12, |socket| &mut socket.max_memory_bandwidth),
                field(
                    "ddr_utilised_bw_input",
                    |words| words[0] >> 8 & 0xfff,
                    1e9,
                    4e12,
                    |socket| &mut socket.memory_bandwidth,
                ),
            ],
        )
    },
];

pub struct Hsmp {
    root: PathBuf,
    /// Whether we know this CPU's messages. The driver's files are safe on any.
    may_send: bool,
    has_device: bool,
    files: BTreeMap<(u16, &'static str), PathBuf>,
    /// Kept across searches, so that a file that stalls costs one thread and one wait.
    reads: BTreeMap<PathBuf, Blocking<io::Result<Vec<u8>>>>,
    protocols: BTreeMap<u16, u32>,
    /// Socket and message. Asking again would write to the kernel's log each time.
    unsupported: BTreeSet<(u16, u32)>,
    /// Sockets whose firmware did not answer.
    resting: BTreeMap<u16, Rest>,
    pub fault: Option<Fault>,
}

struct Rest {
    backoff: Backoff,
    why: Errno,
}

enum Failure {
    OfMessage(io::Error),
    /// Every firmware knows this message, so no error means that it is unsupported.
    OfProtocolQuery(io::Error),
}

impl Hsmp {
    pub fn new(root: &Path, may_send: bool) -> Self {
        Self {
            root: root.into(),
            may_send,
            has_device: false,
            files: Default::default(),
            reads: Default::default(),
            protocols: Default::default(),
            unsupported: Default::default(),
            resting: Default::default(),
            fault: Default::default(),
        }
    }

    pub fn search(&mut self, sockets: &BTreeSet<u16>) {
        self.has_device = self.root.join(DEVICE).exists();
        let platform = self.root.join("sys/devices/platform");
        let devices = file::names_in(&platform).into_iter().filter(|name| name.starts_with("AMDI0097:"));
        let mut folders = Vec::new();
        for device in devices.map(|name| platform.join(name)) {
            let uid = file::text(&device.join("firmware_node/uid"));
            let Some(socket) = uid.and_then(|uid| uid.strip_prefix("ID")?.parse().ok()) else { continue };
            folders.extend(file::hwmons_of(&device).into_iter().chain([device]).map(|folder| (socket, folder)));
        }
        // Under the older driver, only their order tells the socket.
        let of_all = file::hwmons_of(&platform.join("amd_hsmp"));
        if of_all.len() == sockets.len() {
            folders.extend(sockets.iter().copied().zip(of_all));
        }
        let names = MESSAGES.iter().flat_map(|message| message.fields).map(|field| field.file);
        let files =
            folders.iter().flat_map(|(socket, folder)| names.clone().map(|name| ((*socket, name), folder.join(name))));
        self.files = files.filter(|(_, path)| recorder::exists(path)).collect();
    }

    /// Returns whether it worked, or `None` if there is no driver.
    pub fn fill(&mut self, sockets: &mut [SocketReading]) -> Option<bool> {
        // Not held, so that the driver can be unloaded.
        let device = self.root.join(DEVICE);
        let mailbox = Some(&device).filter(|_| self.may_send && self.has_device).map(|device| Mailbox::open(device));
        let mailbox = mailbox.filter(|opened| !opened.as_ref().is_err_and(|error| error.kind() == ErrorKind::NotFound));
        if mailbox.is_none() && self.files.is_empty() {
            self.fault = None;
            return None;
        }
        let errors: Vec<_> = sockets.iter_mut().filter_map(|socket| self.fill_socket(socket, &mailbox).err()).collect();
        self.fault = errors.first().map(|error| {
            let remedy =
                (error.kind() == ErrorKind::PermissionDenied).then_some("a container must be allowed /dev/hsmp");
            Fault::new("some CPU sockets' readings are missing from HSMP", error).remedy(remedy)
        });
        Some(self.fault.is_none())
    }

    /// Reads all that it can, and returns the first error.
    fn fill_socket(&mut self, socket: &mut SocketReading, mailbox: &Option<io::Result<Mailbox>>) -> io::Result<()> {
        let number = socket.number;
        if let Some(rest) = self.resting.get(&number).filter(|rest| !rest.backoff.is_due()) {
            return Err(rest.why.into());
        }
        let mut outcome = Ok(());
        for message in MESSAGES {
            if self.unsupported.contains(&(number, message.id)) {
                continue;
            }
            let error = match self.read(message, socket, mailbox) {
                Ok(()) => continue,
                Err(Failure::OfProtocolQuery(error)) => return Err(self.rest(number, error, Duration::ZERO)),
                Err(Failure::OfMessage(error)) => error,
            };
            match Errno::from_io_error(&error) {
                Some(Errno::NOMSG | Errno::INVAL | Errno::OPNOTSUPP) => {
                    _ = self.unsupported.insert((number, message.id))
                }
                // Each further message would wait as long, and write to the kernel's log.
                Some(Errno::TIMEDOUT | Errno::TIME | Errno::IO | Errno::REMOTEIO) => {
                    return Err(self.rest(number, error, REST_AFTER_TIMEOUT));
                }
                _ => outcome = outcome.and(Err(error)),
            }
        }
        outcome
    }

    /// Leaves the socket alone for a while, and hands the error back.
    fn rest(&mut self, socket: u16, error: io::Error, least: Duration) -> io::Error {
        let mut backoff = self.resting.get(&socket).map(|rest| rest.backoff).unwrap_or_default();
        backoff.fail_for_at_least(least);
        self.resting.insert(socket, Rest { backoff, why: Errno::from_io_error(&error).unwrap_or(Errno::IO) });
        error
    }

    fn read(
        &mut self,
        message: &Message,
        socket: &mut SocketReading,
        mailbox: &Option<io::Result<Mailbox>>,
    ) -> Result<(), Failure> {
        let mut reply = None;
        let mut outcome = Ok(());
        for field in message.fields {
            let value = match (self.files.get(&(socket.number, field.file)).cloned(), mailbox) {
                (Some(path), _) => match self.read_file(path) {
                    Some(number) => number?.map(|number| scaled(number, field.file_scale)),
                    None => {
                        outcome = Err(io::Error::other(format!("{} does not answer", field.file)).into());
                        None
                    }
                },
                (None, Some(Ok(mailbox))) if message.protocols.contains(&self.protocol(mailbox, socket.number)?) => {
                    let words = reply.map_or_else(|| mailbox.ask(socket.number, message.id, message.results), Ok)?;
                    Some(scaled((field.of_message)(*reply.insert(words)).into(), field.message_scale))
                }
                (None, Some(Err(error))) => return Err(io::Error::new(error.kind(), error.to_string()).into()),
                _ => None,
            };
            *(field.place)(socket) = value.filter(|&value| value <= field.most);
        }
        outcome
    }

    /// `None` while the file stalls.
    fn read_file(&mut self, path: PathBuf) -> Option<io::Result<Option<u64>>> {
        let reading = self.reads.entry(path.clone()).or_insert_with(|| Blocking::new("hsmp"));
        // A late answer is an old value.
        reading.late_answer();
        if !reading.start(move || file::read(&path, file::ATTRIBUTE_LIMIT)) {
            return None;
        }
        let bytes = reading.wait(Instant::now() + LONGEST_READ)?.value;
        Some(bytes.map(|bytes| file::trim(&String::from_utf8_lossy(&bytes)).parse().ok()))
    }

    fn protocol(&mut self, mailbox: &Mailbox, socket: u16) -> Result<u32, Failure> {
        Ok(match self.protocols.entry(socket) {
            Entry::Occupied(known) => *known.get(),
            Entry::Vacant(new) => {
                *new.insert(mailbox.ask(socket, GET_PROTOCOL, 1).map_err(Failure::OfProtocolQuery)?[0])
            }
        })
    }
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        Self::OfMessage(error)
    }
}

/// Dividing by a whole number gives 187.5 where multiplying by 0.001 would not.
fn scaled(number: u64, scale: f64) -> f64 {
    if scale < 1.0 { number as f64 / scale.recip().round() } else { number as f64 * scale }
}
