//! The accounts of pods and jobs, one on each line, in numbered files. docs/maintainers/formats.md has the format.

use std::{
    collections::BTreeMap,
    fs::{self, DirBuilder, File},
    io::{self, ErrorKind},
    os::unix::fs::DirBuilderExt,
    path::{Path, PathBuf},
    time::UNIX_EPOCH,
};

use super::lines;
use crate::{
    host::file,
    model::{AccountPage, AccountQuery, KeptAccount},
    state::watch::JournalEnd,
};

const FOLDER: &str = "journal";
/// A file takes one more save's accounts than fill it.
const MOST_BYTES_OF_FILE: usize = 64 << 20;
/// So that one answer takes little time and memory.
const MOST_ACCOUNTS_IN_PAGE: usize = 5000;
const MOST_FILES_IN_PAGE: usize = 32;

pub struct Journal {
    folder: PathBuf,
    pub limits: Limits,
}

#[derive(Clone, Copy)]
pub struct Limits {
    pub bytes_of_file: u64,
    pub files: usize,
}

impl Journal {
    pub fn of(state_folder: &Path) -> Self {
        Self { folder: state_folder.join(FOLDER), limits: Limits { bytes_of_file: 1 << 20, files: 256 } }
    }

    /// Of an account that is there several times with one time, the last is written. The oldest file makes room for a new one.
    pub fn append(&self, accounts: &[KeptAccount]) -> io::Result<()> {
        let key = |kept: &KeptAccount| (kept.key(), kept.time().to_bits());
        let last_places: BTreeMap<_, _> = accounts.iter().enumerate().map(|(place, kept)| (key(kept), place)).collect();
        let mut text = Vec::new();
        for (_, kept) in accounts.iter().enumerate().filter(|(place, kept)| last_places[&key(kept)] == *place) {
            serde_json::to_writer(&mut text, kept)?;
            text.push(b'\n');
        }
        if text.is_empty() {
            return Ok(());
        }
        DirBuilder::new().recursive(true).mode(0o700).create(&self.folder)?;
        let numbers = self.numbers()?;
        let last = numbers.last().copied().unwrap_or(0);
        let is_full = self.size(last) >= self.limits.bytes_of_file;
        let number = if is_full { last + 1 } else { last };
        lines::append(&self.path(number), &text)?;
        if is_full || numbers.is_empty() {
            for &oldest in &numbers[..(numbers.len() + 1).saturating_sub(self.limits.files)] {
                fs::remove_file(self.path(oldest))?;
            }
            File::open(&self.folder)?.sync_all()?;
        }
        Ok(())
    }

    pub fn end(&self) -> Option<JournalEnd> {
        let file = *self.numbers().ok()?.last()?;
        Some(JournalEnd { file, bytes: self.size(file) })
    }

    /// Whether it has been cut or removed since it ended at `known`.
    pub fn is_short_of(&self, known: JournalEnd) -> bool {
        self.numbers().is_ok() && self.end().is_none_or(|end| (end.file, end.bytes) < (known.file, known.bytes))
    }

    /// The ended accounts, the newest first, up to the first that is not wanted.
    pub fn newest(&self, most: usize, is_wanted: impl Fn(&KeptAccount) -> bool) -> io::Result<Vec<KeptAccount>> {
        let mut accounts = Vec::new();
        for number in self.numbers()?.into_iter().rev() {
            let text = self.text(number)?;
            let all = text.lines().rev().flat_map(serde_json::from_str::<KeptAccount>);
            for kept in all.filter(|kept| kept.account.ended.is_some()) {
                if accounts.len() == most || !is_wanted(&kept) {
                    return Ok(accounts);
                }
                accounts.push(kept);
            }
        }
        Ok(accounts)
    }

    pub fn page(&self, query: &AccountQuery) -> io::Result<AccountPage> {
        let numbers = self.numbers()?;
        let mut page = AccountPage::default();
        // A file is begun only when the one before it is full.
        let follows_loss = |&&number: &&u64| number > 0 && self.size(number - 1) < self.limits.bytes_of_file;
        if let Some(&oldest) = numbers.iter().rfind(follows_loss).filter(|_| query.position == 0) {
            let first = self.text(oldest)?.lines().flat_map(serde_json::from_str::<KeptAccount>).next();
            page.complete_since = first.map(|kept| kept.time());
        }
        let wanted =
            numbers.into_iter().filter(|&number| number >= query.position && !self.is_older(number, query.from));
        for (count, number) in wanted.enumerate() {
            if count == MOST_FILES_IN_PAGE || page.accounts.len() >= MOST_ACCOUNTS_IN_PAGE {
                page.next = Some(number);
                break;
            }
            let text = self.text(number)?;
            for line in text.lines().filter(|line| query.containing.as_ref().is_none_or(|word| line.contains(&**word)))
            {
                match serde_json::from_str(line) {
                    Ok(kept) => page.accounts.push(kept),
                    Err(_) if line.trim().is_empty() => {}
                    Err(_) => page.damaged_lines += 1,
                }
            }
        }
        Ok(page)
    }

    /// The day of slack is for a clock that was set meanwhile.
    fn is_older(&self, number: u64, unix_seconds: f64) -> bool {
        let changed = fs::metadata(self.path(number)).and_then(|status| status.modified()).ok();
        changed
            .and_then(|time| time.duration_since(UNIX_EPOCH).ok())
            .is_some_and(|at| at.as_secs_f64() < unix_seconds - 86_400.0)
    }

    fn numbers(&self) -> io::Result<Vec<u64>> {
        let entries = match fs::read_dir(&self.folder) {
            Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
                return Ok(Vec::new());
            }
            entries => entries?,
        };
        let number = |entry: fs::DirEntry| entry.file_name().to_str()?.strip_suffix(".jsonl")?.parse::<u32>().ok();
        let mut numbers: Vec<u64> = entries.flatten().filter_map(number).map(u64::from).collect();
        numbers.sort_unstable();
        Ok(numbers)
    }

    fn text(&self, number: u64) -> io::Result<String> {
        let bytes = file::read(&self.path(number), MOST_BYTES_OF_FILE)?;
        Ok(file::trim(&String::from_utf8_lossy(&bytes)).to_owned())
    }

    fn size(&self, number: u64) -> u64 {
        fs::metadata(self.path(number)).map_or(0, |status| status.len())
    }

    fn path(&self, number: u64) -> PathBuf {
        self.folder.join(format!("{number:06}.jsonl"))
    }
}
