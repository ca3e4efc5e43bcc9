//! Child processes that host vendor libraries, which hang, abort, print and leak. The server outlives all four.

mod backoff;
mod channel;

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

pub use backoff::Backoff;
use channel::Channel;
pub use channel::is_timeout;
use rustix::{
    event::{PollFd, PollFlags, poll},
    process::{Resource, Rlimit, Signal, getpid, getrlimit, kill_process, setrlimit},
};
use serde::{Serialize, de::DeserializeOwned};

/// How long a child that is not stuck in the kernel may take to end.
const EXIT_WAIT: Duration = Duration::from_millis(100);

pub struct Helper {
    child: Child,
    channel: Channel,
}

impl Helper {
    /// Runs this binary's hidden `command`. The channel is its standard input, so nothing that it prints can get in.
    pub fn spawn(command: &str, first_message: &impl Serialize) -> io::Result<Self> {
        let (ours, theirs) = UnixStream::pair()?;
        // This path still works after a package upgrade has replaced the file.
        let child = Command::new("/proc/self/exe")
            .arg0(env!("CARGO_PKG_NAME"))
            .arg(command)
            .stdin(OwnedFd::from(theirs))
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()?;
        let mut helper = Self { child, channel: Channel::new(ours) };
        helper.channel.send(first_message)?;
        Ok(helper)
    }

    pub fn call<T: DeserializeOwned>(&mut self, request: &impl Serialize, deadline: Instant) -> io::Result<T> {
        self.channel.send(request)?;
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
            _ => self.await_exit().map_or_else(|| format!("failed ({error})"), |status| format!("ended ({status})")),
        }
    }

    /// Gives the helper back if it does not end.
    pub fn kill(mut self) -> Option<Self> {
        let _ = self.child.kill();
        self.await_exit().is_none().then_some(self)
    }

    pub fn exit_status(&mut self) -> Option<ExitStatus> {
        self.child.try_wait().ok()?
    }

    fn await_exit(&mut self) -> Option<ExitStatus> {
        let deadline = Instant::now() + EXIT_WAIT;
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

/// The first thing that a child does. Returns its channel to the server.
pub fn become_child() -> io::Result<Channel> {
    // A limit of 0 does not stop a dump that is piped to a program; 1 stops both kinds.
    let maximum = getrlimit(Resource::Core).maximum;
    setrlimit(Resource::Core, Rlimit { current: Some(maximum.unwrap_or(1).min(1)), maximum })?;
    rustix::thread::set_name(c"amd-exporter")?;
    let socket = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);

    // A child that is stuck in the library would never see that the server has gone.
    let watched = socket.try_clone()?;
    thread::Builder::new().name("lifeline".into()).spawn(move || {
        while poll(&mut [PollFd::new(&watched, PollFlags::RDHUP)], None).is_err() {}
        let _ = kill_process(getpid(), Signal::KILL);
    })?;
    Ok(Channel::new(socket))
}
