//! Every parser under libFuzzer. The first byte of an input chooses one.

#![no_main]

use std::{fs, path::Path};

use amd_exporter::fuzzing;

fn write_seeds() {
    let corpus = Path::new(env!("CARGO_MANIFEST_DIR")).join("corpus/parsers");
    for (number, seed) in fuzzing::seeds().iter().enumerate() {
        fs::write(corpus.join(format!("seed-{number}")), seed).expect("cargo fuzz makes this folder");
    }
}

libfuzzer_sys::fuzz_target!(init: write_seeds(), |input: &[u8]| fuzzing::parse(input));
