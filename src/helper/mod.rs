//! Child processes that host vendor libraries, which hang, abort, print and leak. The server outlives all four.

mod channel;
pub mod loader;
pub mod search;
mod transcript;

use std::{
    io,
    os::{
        fd::{AsFd, OwnedFd},
        unix::{net::UnixStream, process::CommandExt},
    },
    process::{Child, Command, ExitStatus, Stdio},
    thread,
    time::{Duration, Instant},
};

pub use channel::{Channel, is_timeout};
use rustix::{
    event::{PollFd, PollFlags, poll},
    process::{Resource, Rlimit, Signal, getpid, getrlimit, kill_process, set_parent_process_death_signal, setrlimit},
};
use serde::{Serialize, de::DeserializeOwned};
pub use transcript::Transcript;

/// The hidden subcommands that run as children.
pub const AMDSMI_COMMAND: &str = "amdsmi-helper";
pub const COUNTERS_COMMAND: &str = "counters-helper";
/// How long a child that is not stuck in the kernel may take to end.
const EXIT_WAIT: Duration = Duration::from_millis(100);

pub struct Helper {
    child: Child,
    channel: Channel,
}

/// This binary with a hidden subcommand, and its output discarded.
pub fn command(subcommand: &str) -> Command {
    // This path still works after a package upgrade has replaced the file.
    let mut command = Command::new("/proc/self/exe");
    command.arg0(env!("CARGO_PKG_NAME")).arg(subcommand).stdout(Stdio::null()).stderr(Stdio::null());
    command
}

impl Helper {
    /// The channel is the child's standard input, so nothing that it prints can get in.
    pub fn spawn(mut command: Command, first_message: &impl Serialize) -> io::Result<Self> {
        let (ours, theirs) = UnixStream::pair()?;
        let child = command.stdin(OwnedFd::from(theirs)).spawn()?;
        let mut helper = Self { child, channel: Channel::new(ours) };
        helper.channel.send(first_message)?;
        Ok(helper)
    }

    pub fn send(&mut self, request: &impl Serialize) -> io::Result<()> {
        self.channel.send(request)
    }

    pub fn call<T: DeserializeOwned>(&mut self, request: &impl Serialize, deadline: Instant) -> io::Result<T> {
        self.send(request)?;
        self.receive(deadline)
    }

    pub fn receive<T: DeserializeOwned>(&mut self, deadline: Instant) -> io::Result<T> {
        self.channel.receive(Some(deadline))
    }

    /// What the child did to cause `error`, as the rest of a sentence.
    pub fn explain(&mut self, error: &io::Error) -> String {
        match error.kind() {
            _ if is_timeout(error) => "did not answer in time".into(),
            io::ErrorKind::InvalidData => "sent garbage".into(),
            _ => self
                .await_exit(EXIT_WAIT)
                .map_or_else(|| format!("failed ({error})"), |status| format!("ended ({status})")),
        }
    }

    /// Gives the helper back if it does not end.
    pub fn kill(mut self) -> Option<Self> {
        let _ = self.child.kill();
        self.await_exit(EXIT_WAIT).is_none().then_some(self)
    }

    pub fn exit_status(&mut self) -> Option<ExitStatus> {
        self.child.try_wait().ok()?
    }

    pub fn await_exit(&mut self, limit: Duration) -> Option<ExitStatus> {
        let deadline = Instant::now() + limit;
        while self.exit_status().is_none() && Instant::now() < deadline {
            thread::sleep(Duration::from_millis(1));
        }
        self.exit_status()
    }
}

impl Drop for Helper {
    fn drop(&mut self) {
        let _ = self.child.kill();
    }
}

/// The first thing that a child does. Returns its channel to the server, after whose end it has `grace` to end too.
pub fn become_child(grace: Duration) -> io::Result<Channel> {
    // A limit of 0 does not stop a dump that is piped to a program; 1 stops both kinds.
    let maximum = getrlimit(Resource::Core).maximum;
    setrlimit(Resource::Core, Rlimit { current: Some(maximum.unwrap_or(1).min(1)), maximum })?;
    if grace.is_zero() {
        // Unlike the thread below, this also ends a child that has been stopped.
        set_parent_process_death_signal(Some(Signal::KILL))?;
    }
    rustix::thread::set_name(c"amd-exporter")?;
    let socket = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);

    // A child that is stuck in the library would never see that the server has gone.
    let watched = socket.try_clone()?;
    thread::Builder::new().name("lifeline".into()).spawn(move || {
        while poll(&mut [PollFd::new(&watched, PollFlags::RDHUP)], None).is_err() {}
        thread::sleep(grace);
        let _ = kill_process(getpid(), Signal::KILL);
    })?;
    Ok(Channel::new(socket))
}
