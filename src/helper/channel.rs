//! Messages over a socket: a length, then that many bytes of postcard.

use std::{
    io::{self, ErrorKind, Read, Write},
    os::unix::net::UnixStream,
    time::{Duration, Instant},
};

use serde::{Serialize, de::DeserializeOwned};

const MESSAGE_LIMIT: usize = 1 << 20;

pub struct Channel {
    socket: UnixStream,
    /// Kept across calls, so that a timeout in mid-message loses nothing.
    received: Vec<u8>,
}

pub fn is_timeout(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::TimedOut)
}

impl Channel {
    pub fn new(socket: UnixStream) -> Self {
        Self { socket, received: Vec::new() }
    }

    pub fn send(&mut self, message: &impl Serialize) -> io::Result<()> {
        let mut bytes = postcard::to_extend(message, vec![0; 4]).map_err(io::Error::other)?;
        let length = bytes.len() as u32 - 4;
        bytes[..4].copy_from_slice(&length.to_ne_bytes());
        self.socket.write_all(&bytes)
    }

    pub fn receive<T: DeserializeOwned>(&mut self, deadline: Option<Instant>) -> io::Result<T> {
        let mut chunk = [0; 8192];
        loop {
            if let Some(message) = self.take_message()? {
                return Ok(message);
            }
            if let Some(deadline) = deadline {
                let left = deadline.saturating_duration_since(Instant::now());
                self.socket.set_read_timeout(Some(left.max(Duration::from_micros(1))))?;
            }
            match self.socket.read(&mut chunk) {
                Ok(0) => return Err(ErrorKind::UnexpectedEof.into()),
                Ok(count) => self.received.extend(&chunk[..count]),
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
        }
    }

    fn take_message<T: DeserializeOwned>(&mut self) -> io::Result<Option<T>> {
        let Some((length, rest)) = self.received.split_first_chunk() else { return Ok(None) };
        let length = u32::from_ne_bytes(*length) as usize;
        if length > MESSAGE_LIMIT {
            return Err(ErrorKind::InvalidData.into());
        }
        let Some(body) = rest.get(..length) else { return Ok(None) };
        let message = postcard::from_bytes(body).map_err(|error| io::Error::new(ErrorKind::InvalidData, error))?;
        self.received.drain(..4 + length);
        Ok(Some(message))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::mutations;

    type Message = (Option<u64>, Vec<String>);

    fn pair() -> (UnixStream, Channel) {
        let (theirs, ours) = UnixStream::pair().unwrap();
        (theirs, Channel::new(ours))
    }

    fn framed(message: &Message) -> Vec<u8> {
        let (mut theirs, mut ours) = pair();
        ours.send(message).unwrap();
        drop(ours);
        let mut bytes = Vec::new();
        theirs.read_to_end(&mut bytes).unwrap();
        bytes
    }

    #[test]
    fn a_message_survives_a_timeout_in_its_middle() {
        let message = (Some(717), vec!["gfx".into()]);
        let (bytes, (mut theirs, mut ours)) = (framed(&message), pair());
        theirs.write_all(&bytes[..6]).unwrap();
        assert!(is_timeout(&ours.receive::<Message>(Some(Instant::now())).unwrap_err()));
        theirs.write_all(&bytes[6..]).unwrap();
        assert_eq!(ours.receive::<Message>(Some(Instant::now())).unwrap(), message);
    }

    #[test]
    fn garbage_is_a_message_or_an_error_that_ends_the_child() {
        for bytes in mutations(&framed(&(Some(717), vec!["gfx".into(); 4]))) {
            let (mut theirs, mut ours) = pair();
            theirs.write_all(&bytes).unwrap();
            drop(theirs);
            let error = ours.receive::<Message>(None).err().map(|error| error.kind());
            assert!(matches!(error, None | Some(ErrorKind::InvalidData | ErrorKind::UnexpectedEof)));
        }
    }
}
