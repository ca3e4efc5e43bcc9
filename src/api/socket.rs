//! Asking this node's exporter, over its socket file.

use std::{
    io::{self, Read, Write},
    net::Shutdown,
    os::unix::net::UnixStream,
    thread,
    time::{Duration, Instant},
};

use serde::de::DeserializeOwned;

use super::{
    message::{Answer, MOST_REPLY_BYTES, Reply, Request, TIME_LIMIT, Unreachable},
    place::Place,
};
use crate::{config::Settings, host::blocking::Blocking};

/// A folder on a dead network mount must leave time to try the other places.
const LONGEST_CONNECT: Duration = Duration::from_millis(1500);
const BEFORE_ASKING_AGAIN: Duration = Duration::from_millis(50);

pub fn ask<T: DeserializeOwned + Send + 'static>(settings: &Settings, request: &Request) -> Answer<T> {
    let deadline = Instant::now() + TIME_LIMIT;
    loop {
        let stream = match connect(settings, deadline) {
            Ok(stream) => stream,
            Err(unreachable) => return Answer::Unreachable(unreachable),
        };
        let request = request.clone();
        match Blocking::new("ask").read(deadline, move || exchange(stream, &request)) {
            Some(Ok(Reply::Value(value))) => return Answer::Value(value),
            Some(Ok(Reply::Refused(why))) => return Answer::Refused(why),
            Some(Err(error)) if error.kind() == io::ErrorKind::InvalidData => {
                return Answer::failed(format!("the running exporter's answer cannot be read: {error}"));
            }
            // A server closes a connection without a word when it is stopping, or has too many.
            Some(Err(_)) if Instant::now() + BEFORE_ASKING_AGAIN < deadline => thread::sleep(BEFORE_ASKING_AGAIN),
            _ => return Answer::failed("the running exporter does not answer"),
        }
    }
}

fn connect(settings: &Settings, deadline: Instant) -> Result<UnixStream, Unreachable> {
    let mut unreachable = Unreachable::NoServer;
    for place in Place::all_for_client(settings) {
        let socket = place.socket();
        let attempt = move || place.is_genuine().then(|| place.with_address(|address| UnixStream::connect(address)));
        match Blocking::new("connect").read(deadline.min(Instant::now() + LONGEST_CONNECT), attempt) {
            Some(Some(Ok(stream))) => return Ok(stream),
            Some(None) => {}
            Some(Some(Err(error)))
                if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::ConnectionRefused) => {}
            Some(Some(Err(error))) => {
                unreachable = Unreachable::Failed(format!("cannot connect to {}: {error}", socket.display()))
            }
            None => unreachable = Unreachable::Failed(format!("{} does not answer", socket.display())),
        }
    }
    Err(unreachable)
}

fn exchange<T: DeserializeOwned>(mut stream: UnixStream, request: &Request) -> io::Result<Reply<T>> {
    stream.write_all(&serde_json::to_vec(request)?)?;
    stream.shutdown(Shutdown::Write)?;
    let mut reply = Vec::new();
    stream.take(MOST_REPLY_BYTES as u64).read_to_end(&mut reply)?;
    Ok(serde_json::from_slice(&reply)?)
}
