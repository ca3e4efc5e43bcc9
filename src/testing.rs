//! What the parsers' property tests share.

/// A parser for `cargo fuzz` and the mutation test to feed.
pub enum Parser {
    /// With a valid input.
    Text(&'static str, fn(&str)),
    /// With a maker of valid inputs.
    Bytes(fn() -> Vec<Vec<u8>>, fn(&[u8])),
}

/// Seeded damage to a valid input: bytes changed, and spans cut or repeated.
#[cfg(test)]
pub fn mutations(valid: &[u8]) -> impl Iterator<Item = Vec<u8>> {
    let mut random = fastrand::Rng::with_seed(valid.len() as u64);
    (0..1500).map(move |_| {
        let mut bytes = valid.to_vec();
        for _ in 0..random.usize(1..6) {
            let start = random.usize(..=bytes.len());
            let end = random.usize(start..=bytes.len().min(start + 40));
            match random.u8(..6) {
                0 => bytes.truncate(start),
                1 => drop(bytes.drain(start..end)),
                2 => drop(bytes.splice(start..start, bytes[start..end].to_vec())),
                3 => bytes[start..end].fill(random.choice([0, 0xff, b'9']).unwrap()),
                _ => bytes[start..end].iter_mut().take(1).for_each(|byte| *byte = random.u8(..)),
            }
        }
        bytes
    })
}
