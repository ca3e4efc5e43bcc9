//! The child's side: set the SDK up, answer requests, and leave nothing counting.

use std::{
    io,
    time::{Duration, Instant},
};

use super::{
    CounterError, lock,
    protocol::{Job, Request},
    session::Session,
    thunk,
};
use crate::helper::{self, Channel, Transcript};

/// How long the child may take to give its locks back if the server dies.
const EXIT_GRACE: Duration = Duration::from_secs(2);

/// The caller must then exit normally, so that the SDK's exit handler runs.
pub fn run() -> io::Result<()> {
    lock::outlive_stop_signals();
    let mut channel = helper::become_child(EXIT_GRACE)?;
    match channel.receive(None)? {
        Job::Thunk { search, render_minors } => channel.send(&thunk::blocks(&search, &render_minors)),
        Job::Sdk { search, counted, patience } => {
            match Session::open(&search, &counted, Transcript::of_this_child()?) {
                Ok(mut session) => serve(&mut channel, &mut session, patience),
                Err(fault) => channel.send(&Err::<(), _>(fault)),
            }
        }
    }
}

fn serve(channel: &mut Channel, session: &mut Session, patience: Duration) -> io::Result<()> {
    channel.send(&Ok::<_, CounterError>(session.agents()))?;
    loop {
        match channel.receive(Some(Instant::now() + patience))? {
            Request::Counters(agent) => channel.send(&session.counters(agent))?,
            Request::Fits(agent, names) => channel.send(&session.fits(agent, &names))?,
            Request::Start(agent, names) => channel.send(&session.start(agent, &names))?,
            Request::Finish(agent) => channel.send(&session.finish(agent))?,
            Request::Close => return Ok(()),
        }
    }
}
