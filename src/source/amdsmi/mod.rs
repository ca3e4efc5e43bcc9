//! AMD's libamd_smi, hosted by a child process.

pub mod child;
mod client;
mod ffi;
mod layouts;
mod library;
mod protocol;

pub use client::{Client, Task};
pub use library::{Library, LibraryUse, Options};

#[cfg(any(test, fuzzing))]
pub const PARSERS: &[crate::fuzzing::Parser] = {
    use protocol::{Answer, Hello, Release};

    use super::table::{Table, every_table};
    use crate::fuzzing::{Parser::Bytes, serve};

    fn answers() -> Vec<Vec<u8>> {
        let answer = Answer { table: Some(Ok(vec![1; 4736].into())), ..Answer::default() };
        vec![postcard::to_stdvec(&answer).unwrap()]
    }
    /// The release and the driver's table are chosen by the first bytes.
    fn overlay(bytes: &[u8]) {
        static TABLES: std::sync::LazyLock<Vec<Table>> =
            std::sync::LazyLock::new(|| every_table().map(|bytes| Table::of_device(&bytes).unwrap()).collect());
        let Ok(Answer { table: Some(Ok(theirs)), .. }) = postcard::from_bytes(bytes) else { return };
        let [major, minor, revision, ..] = theirs[..] else { return };
        let release = Release { major: 24 + u32::from(major % 4), minor: u32::from(minor % 8) };
        let mut own = TABLES[usize::from(revision) % TABLES.len()].clone();
        layouts::known(release).inspect(|layout| layout.overlay(&theirs, &mut own));
        serve(&own);
    }
    &[
        Bytes(answers, overlay),
        Bytes(|| vec![b"\0\x01/\x1b\x01\x01\0\x05\0".into()], |bytes| _ = postcard::from_bytes::<Hello>(bytes)),
    ]
};
