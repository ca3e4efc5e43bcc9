//! ECC counts and retired pages.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use crate::{
    host::{file, folder::Folder},
    model::{Chip, EccCounts, Fault, GpuReading, Part, Parts, Text, UmcRead},
};

const BAD_PAGES: &str = "gpu_vram_bad_pages";
/// Over 100,000 pages: the driver gives up on a GPU long before.
const BAD_PAGES_LIMIT: usize = 4 << 20;
const PAGE_STATES: [(&str, &str); 3] = [("R", "reserved"), ("P", "pending"), ("F", "failed")];

/// In a guest, a request that the host drops waits 15 s and then reads as an empty list. A real one takes milliseconds.
const LONGEST_WAIT_FOR_NO_PAGES: Duration = Duration::from_secs(1);

/// 68.42. From this version on, the driver copies an MI200's errors from the firmware and clears nothing itself.
const FIRST_SMU_WITH_ERROR_TABLE: u64 = 0x0044_2a00;
/// A bit of `ras/schema`.
const POISON_MODE: u64 = 8;

pub struct ErrorCounts {
    device: PathBuf,
    leaves_umc_unread: bool,
    folder: Folder,
    /// Each file of counts, with its block.
    files: Vec<(Text, Text)>,
    /// The listed blocks that have given counts. The driver lists some that never do.
    answering: BTreeSet<Text>,
}

impl ErrorCounts {
    pub fn new(device: &Path) -> Self {
        Self {
            device: device.into(),
            leaves_umc_unread: false,
            folder: Folder::new(device.join("ras")),
            files: Vec::new(),
            answering: BTreeSet::new(),
        }
    }

    pub fn fill(&mut self, reading: &mut GpuReading) -> Vec<Fault> {
        if self.folder.refresh() {
            self.files = self.folder.names().filter_map(|name| Some((name.clone(), block_of(name)?))).collect();
            self.files.sort_unstable();
            self.leaves_umc_unread = self.folder.has("umc_err_count") && self.may_lose_bad_page();
            self.files.retain(|(_, block)| block != "umc" || !self.leaves_umc_unread);
            self.answering.retain(|known| self.files.iter().any(|(_, block)| block == known));
        }
        reading.ecc.reserve(self.files.len());
        for (name, block) in &self.files {
            // A block may have a file under both names.
            if reading.ecc.iter().all(|counts| counts.block != *block) {
                reading.ecc.extend(self.folder.parse(name, |text| parse_counts(block.clone(), text)));
            }
        }
        self.answering.extend(reading.ecc.iter().map(|counts| counts.block.clone()));
        reading.lacks_ecc = reading.ecc.len() < self.answering.len();
        reading.ecc_is_whole = !reading.ecc.is_empty() && !reading.lacks_ecc;
        let unread = self.leaves_umc_unread.then(|| {
            Fault::note(
                "the memory's ECC counts are not read",
                "on this GPU, that can keep a bad page from being retired",
            )
            .remedy("let the exporter read the kernel log, which tells of these errors")
        });
        self.folder.faults().chain(unread).collect()
    }

    fn may_lose_bad_page(&self) -> bool {
        let text = |name| file::text(&self.device.join(name));
        let device_id = text("device").and_then(|id| file::hex(&id)?.try_into().ok());
        match Chip::of(device_id, None).umc_read {
            UmcRead::Harmless => false,
            UmcRead::HarmsWithOldFirmware => {
                let version = text("fw_version/smc_fw_version").and_then(|version| file::hex(&version));
                version.is_none_or(|version| version < FIRST_SMU_WITH_ERROR_TABLE)
            }
            UmcRead::HarmsInPoisonMode => {
                let schema = text("ras/schema").and_then(|text| file::hex(file::property(&text, "schema")?));
                schema.is_some_and(|schema| schema & POISON_MODE != 0)
            }
        }
    }
}

pub fn fill_bad_pages(ras: &mut Folder, reading: &mut GpuReading) -> Vec<Fault> {
    ras.refresh();
    let started = Instant::now();
    let counts = ras.parse_long(BAD_PAGES, BAD_PAGES_LIMIT, parse_bad_pages);
    if counts == Some([0; 3]) && started.elapsed() > LONGEST_WAIT_FOR_NO_PAGES {
        let cause = "the list came empty after a long wait, as it does when a guest's host drops the request";
        return vec![Fault::new("no count of bad pages", cause).remedy("raise --collect.slow-interval")];
    }
    for ((_, state), count) in PAGE_STATES.into_iter().zip(counts.into_iter().flatten()) {
        reading.retired_pages.push(Part::named(state), count.into());
    }
    ras.faults().collect()
}

/// Linux 6.1 looks for a page's reservation at the wrong address, and so calls every page failed. 6.12 is right.
pub fn doubt_failed_pages(driver_version: Option<&str>, pages: &mut Parts) {
    let is_old = |version: &str| {
        let mut numbers = version.split('.').map_while(|number| number.parse::<u32>().ok());
        numbers.next().zip(numbers.next()).is_some_and(|release| release < (6, 12))
    };
    let only_failed = pages.0.iter().all(|(state, count)| (state.name == "failed") == (*count > 0.0));
    if let Some(count) = pages.get("failed").filter(|_| only_failed && driver_version.is_some_and(is_old)) {
        pages.0 = vec![(Part::named("unknown"), count)];
    }
}

/// From `event_state`, whose lines are such as `Fatal Error: count:1, last_seqno:3`.
pub fn hive_events(text: &str) -> Option<[u64; 2]> {
    let count = |name| file::property(text, name)?.strip_prefix("count:")?.split(',').next()?.trim().parse().ok();
    Some([count("Fatal Error")?, count("Poison Consumption").unwrap_or(0)])
}

fn block_of(name: &str) -> Option<Text> {
    file::label(name.strip_suffix("_err_count").or_else(|| name.strip_prefix("aca_"))?)
}

/// The read can succeed with a sentence in place of the numbers.
pub(super) fn parse_counts(block: Text, text: &str) -> Option<EccCounts> {
    let mut correctable = None;
    let mut uncorrectable = None;
    let mut deferred = None;
    for line in text.lines() {
        let (count, value) = match line.split_at_checked(3) {
            Some(("ce:", value)) => (&mut correctable, value),
            Some(("ue:", value)) => (&mut uncorrectable, value),
            Some(("de:", value)) => (&mut deferred, value),
            _ => continue,
        };
        count.get_or_insert(value.trim().parse::<u64>().ok().filter(|&count| count != u64::MAX));
    }
    let mut counts =
        EccCounts { block, correctable: correctable??, uncorrectable: uncorrectable??, deferred: deferred.flatten() };
    // Such a read has added the same number to both severities.
    if EccCounts::is_all_ones(counts.uncorrectable) && counts.correctable >= counts.uncorrectable {
        counts.correctable -= counts.uncorrectable;
        counts.uncorrectable = 0;
    }
    Some(counts)
}

/// Lines such as `0x00012345 : 0x00001000 : R`.
pub(super) fn parse_bad_pages(text: &str) -> Option<[u32; 3]> {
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
