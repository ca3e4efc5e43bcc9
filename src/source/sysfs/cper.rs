//! The ring of CPER records in debugfs, in which an MI300 or MI350 keeps its hardware errors. Reading consumes nothing.

use std::{fs::File, io::Read, path::Path};

use crate::model::{ErrorRecord, ErrorSeverity, HardwareError};

const RING_BYTES: usize = 4 << 20;
const RING_HEADER: usize = 12;
const RECORD_HEADER: usize = 128;
const DESCRIPTOR: usize = 72;
const MOST_RECORDS: usize = 256;
const MOST_SECTIONS: usize = 32;
const BAD_PAGE_LIMIT_FLAG: u64 = 1 << 3;
/// The GUID of each type of section, and where that has the registers STATUS and IPID.
const SECTIONS: [([u8; 16], usize, usize); 2] = [
    (*b"\x78\x0c\xac\x32\x23\x26\xf6\x48\x81\xa2\xac\x69\x17\x80\x55\x1d", 152, 184),
    (*b"\x78\x0c\xac\x32\x23\x26\xf6\x48\xb0\xd0\x73\x65\x72\x5f\xd6\xae", 144, 160),
];

/// `None` without debugfs or root.
pub fn read(path: &Path) -> Option<Vec<ErrorRecord>> {
    Some(parse(&ring(path)?))
}

/// Each record as the driver wrote it, which is the form that AMD's support takes.
pub fn raw_records(path: &Path) -> Option<Vec<Vec<u8>>> {
    Some(split(&ring(path)?).into_iter().map(|(_, bytes)| bytes.to_vec()).collect())
}

/// It is one read, since Linux 7.3 counts the file's offset in records.
fn ring(path: &Path) -> Option<Vec<u8>> {
    let mut file = File::open(path).ok()?;
    let mut ring = vec![0; RING_HEADER + RING_BYTES];
    let length = file.read(&mut ring).ok()?;
    ring.get(RING_HEADER..length).map(<[u8]>::to_vec)
}

pub(super) fn parse(bytes: &[u8]) -> Vec<ErrorRecord> {
    split(bytes).into_iter().map(|(record, _)| record).collect()
}

/// The newest records with their bytes, oldest first. A damaged one costs only itself.
fn split(mut bytes: &[u8]) -> Vec<(ErrorRecord, &[u8])> {
    let mut records = Vec::new();
    while let Some(start) = bytes.windows(4).position(|signature| signature == b"CPER") {
        bytes = &bytes[start..];
        let whole = number::<4>(bytes, 20).and_then(|length| bytes.get(..length as usize));
        let parsed = whole.and_then(|whole| Some((record(whole)?, whole)));
        bytes = &bytes[parsed.as_ref().map_or(4, |(_, whole)| whole.len())..];
        records.extend(parsed);
    }
    records.split_off(records.len().saturating_sub(MOST_RECORDS))
}

fn record(bytes: &[u8]) -> Option<ErrorRecord> {
    use ErrorSeverity::*;
    number::<4>(bytes, 6).filter(|&end_of_signature| end_of_signature == 0xffff_ffff)?;
    let severity = *[Uncorrected, Fatal, Corrected].get(number::<4>(bytes, 12)? as usize)?;
    let [second, minute, hour, _, day, month, year, century] = number::<8>(bytes, 24)?.to_le_bytes();
    let time = format!("{century:02}{year:02}-{month:02}-{day:02}T{hour:02}:{minute:02}:{second:02}Z");
    let time = humantime::parse_rfc3339(&time).ok()?.duration_since(std::time::UNIX_EPOCH).ok()?;
    let descriptors = bytes.get(RECORD_HEADER..)?.chunks_exact(DESCRIPTOR);
    let sections = descriptors.take(MOST_SECTIONS.min(number::<2>(bytes, 10)? as usize));
    let errors = sections.filter_map(|descriptor| error(bytes, descriptor)).map(|error| (error.kind(), error.afid()));
    Some(ErrorRecord { unix_seconds: time.as_secs_f64(), severity, errors: errors.collect() })
}

fn error(record: &[u8], descriptor: &[u8]) -> Option<HardwareError> {
    if number::<4>(descriptor, 12)? & BAD_PAGE_LIMIT_FLAG != 0 {
        return Some(HardwareError::BadPageLimit);
    }
    let &(_, status, ipid) = SECTIONS.iter().find(|(guid, ..)| descriptor[16..32] == *guid)?;
    let section = record.get(number::<4>(descriptor, 0)? as usize..)?.get(..number::<4>(descriptor, 4)? as usize)?;
    Some(HardwareError::Bank { status: number::<8>(section, status)?, ipid: number::<8>(section, ipid)? })
}

fn number<const WIDTH: usize>(bytes: &[u8], offset: usize) -> Option<u64> {
    let digits = bytes.get(offset..)?.first_chunk::<WIDTH>()?;
    Some(digits.iter().rev().fold(0, |number, &byte| number << 8 | u64::from(byte)))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{model::EventKind, simulate::Cper, testing::mutations};

    #[test]
    fn a_damaged_record_invents_no_other_and_hides_no_later_one() {
        let first = Cper::FATAL_HBM.bytes();
        let last = Cper { is_bad_page_limit: true, ..Cper::FATAL_HBM }.bytes();
        let errors = |bytes: &[u8]| parse(bytes).into_iter().map(|record| record.errors).collect::<Vec<_>>();
        let limit = vec![(EventKind::BadPageLimit, 19)];
        assert_eq!(errors(&[&first[..], &last].concat()), [vec![(EventKind::EccUncorrectable, 20)], limit.clone()]);
        for damaged in mutations(&first) {
            // A record that claims to be longer than it is takes the start of the next.
            let found = errors(&[&damaged[..], &vec![0; 1 << 10], &last].concat());
            assert!(found.len() <= 2 && (found.last() == Some(&limit) || number::<4>(&damaged, 20) > Some(1 << 10)));
        }
    }
}
