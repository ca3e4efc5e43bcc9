//! The child's messages, as inputs for fuzzing.

use std::sync::LazyLock;

use super::{
    layouts,
    protocol::{Answer, Hello, Release},
};
use crate::{
    source::table::{Table, every_table},
    testing::Parser,
};

pub const PARSERS: &[Parser] = &[Parser::Bytes(
    || vec![b"\0\x01/\x1b\x01\x01\x0705:00.0\0".into()],
    |bytes| _ = postcard::from_bytes::<Hello>(bytes),
)];

pub fn answers() -> Vec<Vec<u8>> {
    let answer = Answer { table: Some(Ok(vec![1; 4736].into())), ..Answer::default() };
    vec![postcard::to_stdvec(&answer).unwrap()]
}

/// The table that an answer gives. Its first bytes choose the library's release and the driver's table.
pub fn table(answer: &[u8]) -> Option<Table> {
    static TABLES: LazyLock<Vec<Table>> =
        LazyLock::new(|| every_table().map(|bytes| Table::of_device(&bytes).unwrap()).collect());
    let theirs = postcard::from_bytes::<Answer>(answer).ok()?.table?.ok()?;
    let [major, minor, revision, ..] = theirs[..] else { return None };
    let release = Release { major: 24 + u32::from(major % 4), minor: u32::from(minor % 8) };
    let mut own = TABLES[usize::from(revision) % TABLES.len()].clone();
    layouts::known(release)?.overlay(&theirs, &mut own);
    Some(own)
}
