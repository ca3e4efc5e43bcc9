//! `forget`: by changing the file, or by asking the server that holds it.
//!
//! The server listens on an abstract Unix socket that is named after its folder. So nothing is left behind by a crash,
//! and the listener's TLS and passwords play no part.

use std::{
    fs::File,
    io::{self, Read, Write},
    net::Shutdown,
    os::{
        linux::net::SocketAddrExt,
        unix::{
            fs::MetadataExt,
            net::{SocketAddr, UnixListener, UnixStream},
        },
    },
    path::Path,
    sync::Arc,
    thread,
    time::Duration,
};

use anyhow::{Context, anyhow, bail};
use rustix::{net::sockopt::socket_peercred, process::geteuid};

use super::file::{self, ReadError, Saved};
use crate::state::node::Node;

const TIME_LIMIT: Duration = Duration::from_secs(5);
const MESSAGE_LIMIT: u64 = 64 << 10;

/// `gpus` is spelled as `--devices` is. Returns what was done, for people.
pub fn forget(folder: &Path, gpus: &str) -> anyhow::Result<String> {
    let no_state =
        || format!("no state in {}; give the server's --state.folder, such as /var/lib/amd-exporter", folder.display());
    let Some(_lock) = file::lock_folder(folder).with_context(no_state)? else {
        let reply = ask(&File::open(folder)?, gpus);
        return reply
            .context("a server holds the state and does not answer; run this as its user or root, in its container")?
            .map_err(|why| anyhow!(why));
    };
    let mut saved = match Saved::read(folder) {
        Ok(saved) => saved.with_context(no_state)?,
        Err(ReadError::Broken(why) | ReadError::NotForUs(why)) => {
            bail!("cannot read the state in {}: {why}", folder.display())
        }
    };
    let done = saved.node.forget(gpus).map_err(|why| anyhow!(why))?;
    saved.write(folder).with_context(|| format!("cannot save the state in {}", folder.display()))?;
    Ok(done)
}

fn ask(folder: &File, gpus: &str) -> io::Result<Result<String, String>> {
    let mut stream = UnixStream::connect_addr(&address(folder)?)?;
    stream.write_all(gpus.as_bytes())?;
    stream.shutdown(Shutdown::Write)?;
    Ok(serde_json::from_str(&receive(&stream)?)?)
}

/// If the socket cannot be made, `forget` says so.
pub fn listen(folder: &File, node: &Arc<Node>) {
    let (Ok(listener), node) = (address(folder).and_then(|address| UnixListener::bind_addr(&address)), node.clone())
    else {
        return;
    };
    let answer = move |stream: UnixStream| -> io::Result<()> {
        // Anyone can connect to an abstract socket.
        let user = socket_peercred(&stream)?.uid;
        if user.is_root() || user == geteuid() {
            serde_json::to_writer(&stream, &node.forget(&receive(&stream)?))?;
        }
        Ok(())
    };
    let _ = thread::Builder::new().name("forget".into()).spawn(move || {
        for stream in listener.incoming() {
            // Without a pause, a lack of descriptors would make this spin.
            stream.map_or_else(|_| thread::sleep(TIME_LIMIT / 10), |stream| _ = answer(stream));
        }
    });
}

fn address(folder: &File) -> io::Result<SocketAddr> {
    let status = folder.metadata()?;
    SocketAddr::from_abstract_name(format!("amd-exporter/{}/{}", status.dev(), status.ino()))
}

fn receive(stream: &UnixStream) -> io::Result<String> {
    stream.set_read_timeout(Some(TIME_LIMIT))?;
    io::read_to_string(stream.take(MESSAGE_LIMIT))
}
