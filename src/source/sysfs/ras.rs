//! ECC counts and retired pages.

use crate::{
    model::{EccCounts, GpuReading, Part, Text},
    source::{file, folder::Folder},
};

const BAD_PAGES: &str = "gpu_vram_bad_pages";
/// Over 100,000 pages: the driver gives up on a GPU long before.
const BAD_PAGES_LIMIT: usize = 4 << 20;
const PAGE_STATES: [(&str, &str); 3] = [("R", "reserved"), ("P", "pending"), ("F", "failed")];

pub fn fill(ras: &mut Folder, reading: &mut GpuReading) {
    ras.refresh();
    let files: Vec<(Text, Text)> = ras.names().filter_map(|name| Some((block_of(name)?, name.clone()))).collect();
    for (block, name) in files {
        // A block may have a file under both names.
        if reading.ecc.iter().all(|counts| counts.block != block) {
            reading.ecc.extend(ras.parse(&name, |text| parse_counts(block, text)));
        }
    }
    if let Some(counts) = ras.parse_long(BAD_PAGES, BAD_PAGES_LIMIT, parse_bad_pages) {
        for ((_, state), count) in PAGE_STATES.into_iter().zip(counts) {
            reading.retired_pages.push(Part::named(state), count.into());
        }
    }
}

fn block_of(name: &str) -> Option<Text> {
    file::label(name.strip_suffix("_err_count").or_else(|| name.strip_prefix("aca_"))?)
}

/// The read can succeed with a sentence in place of the numbers.
fn parse_counts(block: Text, text: &str) -> Option<EccCounts> {
    let count = |key| file::property(text, key).map(|value| value.parse::<u64>().ok().filter(|&n| n != u64::MAX));
    Some(EccCounts { block, correctable: count("ce")??, uncorrectable: count("ue")??, deferred: count("de").flatten() })
}

/// Lines such as `0x00012345 : 0x00001000 : R`.
fn parse_bad_pages(text: &str) -> Option<[u32; 3]> {
    text.lines().try_fold([0; 3], |mut counts, line| {
        let (_, flag) = line.rsplit_once(':')?;
        counts[PAGE_STATES.iter().position(|(known, _)| *known == flag.trim())?] += 1;
        Some(counts)
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::mutations;

    #[test]
    fn damaged_counts_never_turn_into_zeros() {
        for bytes in mutations(b"ue: 12\nce: 345\nde: 6") {
            let text = String::from_utf8_lossy(&bytes);
            if let Some(EccCounts { correctable, uncorrectable, deferred, .. }) = parse_counts("umc".into(), &text) {
                let counts = [Some(correctable), Some(uncorrectable), deferred];
                assert!(counts.iter().flatten().all(|count| text.contains(&count.to_string())), "{text:?}");
            }
        }
    }

    #[test]
    fn every_line_of_the_bad_pages_counts_or_none_does() {
        let valid = "0x1 : 0x1000 : R\n0x2 : 0x1000 : P\n0x3 : 0x1000 : R\n0x4 : 0x1000 : F";
        assert_eq!(parse_bad_pages(valid), Some([2, 1, 1]));
        assert_eq!(parse_bad_pages(""), Some([0, 0, 0]));
        for bytes in mutations(valid.as_bytes()) {
            let text = String::from_utf8_lossy(&bytes);
            assert!(
                parse_bad_pages(&text).is_none_or(|counts| counts.iter().sum::<u32>() == text.lines().count() as u32)
            );
        }
    }
}
