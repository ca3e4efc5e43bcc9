//! On a Unix socket, gRPC's C core (Python, C++, Ruby) sends the percent-encoded path as `:authority`, which h2 refuses.
//!
//! It sends that header's name and value as plain text. Replacing each `%` in place keeps every length, and so keeps
//! both ends' header tables alike.

use std::{
    io,
    pin::Pin,
    task::{Context, Poll, ready},
};

use tokio::io::{AsyncRead, ReadBuf};

/// With its length before it.
const NAME: &[u8] = b"\x0a:authority";
/// A length of this or more goes on in the next byte.
const LONG: u8 = 0x7f;

pub struct WithPlainAuthority<R> {
    reader: R,
    at: At,
}

#[derive(Clone, Copy)]
enum At {
    /// This much of it has come.
    Name(usize),
    /// What it has so far.
    Length(u8),
    /// This much of it is left.
    Value(u8),
}

impl<R> WithPlainAuthority<R> {
    pub fn new(reader: R) -> Self {
        Self { reader, at: At::Name(0) }
    }
}

impl At {
    fn step(self, byte: &mut u8) -> Self {
        match self {
            Self::Name(seen) if *byte != NAME[seen] => Self::Name((*byte == NAME[0]).into()),
            Self::Name(seen) if seen + 1 < NAME.len() => Self::Name(seen + 1),
            Self::Name(_) => Self::Length(0),
            Self::Length(0) if *byte == LONG => Self::Length(LONG),
            // With the top bit, it is Huffman-coded or longer than any socket's path.
            Self::Length(part) if *byte <= LONG && part + *byte > 0 => Self::Value(part + *byte),
            Self::Length(_) => Self::Name(0),
            Self::Value(left) => {
                *byte = if *byte == b'%' { b'-' } else { *byte };
                if left > 1 { Self::Value(left - 1) } else { Self::Name(0) }
            }
        }
    }
}

impl<R: AsyncRead + Unpin> AsyncRead for WithPlainAuthority<R> {
    fn poll_read(mut self: Pin<&mut Self>, context: &mut Context, buffer: &mut ReadBuf) -> Poll<io::Result<()>> {
        let start = buffer.filled().len();
        ready!(Pin::new(&mut self.reader).poll_read(context, buffer))?;
        self.at = buffer.filled_mut()[start..].iter_mut().fold(self.at, At::step);
        Poll::Ready(Ok(()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_percent_signs_of_the_authority_change_whatever_its_length() {
        for length in 0..=254 {
            let prefix = if length < LONG { vec![length] } else { vec![LONG, length - LONG] };
            let header = |fill| [b"%\x0a:au\x40", NAME, &prefix, &vec![fill; length.into()], b"%%"].concat();
            let mut bytes = header(b'%');
            bytes.iter_mut().fold(At::Name(0), At::step);
            assert_eq!(bytes, header(b'-'), "{length}");
        }
    }
}
