//! A CPER record with one section, as the driver writes it.

use std::{io, path::Path, time::SystemTime};

use super::{Gpu, Tree};

#[derive(Clone, Copy)]
pub struct Cper {
    /// 0 is uncorrected, 1 fatal and 2 corrected. A fatal one has a crash section.
    pub severity: u32,
    pub status: u64,
    pub ipid: u64,
    pub is_bad_page_limit: bool,
    /// Second, minute, hour, a flag, day, month, year and century.
    pub time: [u8; 8],
}

impl Cper {
    pub const FATAL_HBM: Self = Self {
        severity: 1,
        status: 0xb200_0000_0000_0000,
        ipid: 0x96 << 32,
        is_bad_page_limit: false,
        time: [5, 12, 7, 0, 9, 3, 26, 20],
    };

    pub fn now(self) -> Self {
        let text = humantime::format_rfc3339_seconds(SystemTime::now()).to_string();
        let digits = |start: usize| text[start..start + 2].parse().unwrap_or_default();
        Self { time: [digits(17), digits(14), digits(11), 0, digits(8), digits(5), digits(2), digits(0)], ..self }
    }

    pub fn bytes(&self) -> Vec<u8> {
        const SECTION: usize = 200;
        // amd-smi wants 208 bytes in a crash section, which is 32 more than the kernel gives it.
        let (guid_end, length, registers, status, ipid): (&[u8], u32, u16, _, _) = match self.severity {
            1 => (b"\xb0\xd0\x73\x65\x72\x5f\xd6\xae", 208, 32, 144, 160),
            _ => (b"\x81\xa2\xac\x69\x17\x80\x55\x1d", 272, 128, 152, 184),
        };
        let mut record = vec![0; SECTION + length as usize];
        let fields: [(usize, &[u8]); _] = [
            (0, b"CPER\x00\x01\xff\xff\xff\xff\x01\x00"),
            (12, &self.severity.to_le_bytes()),
            (20, &(SECTION as u32 + length).to_le_bytes()),
            (24, &self.time),
            (128, &(SECTION as u32).to_le_bytes()),
            (132, &length.to_le_bytes()),
            (140, &[u8::from(self.is_bad_page_limit) << 3]),
            (144, b"\x78\x0c\xac\x32\x23\x26\xf6\x48"),
            (152, guid_end),
            (SECTION, if self.severity == 1 { b"" } else { b"\x04\x01" }),
            (SECTION + 128, &[1]),
            (SECTION + 130, &registers.to_le_bytes()),
            (SECTION + status, &self.status.to_le_bytes()),
            (SECTION + ipid, &self.ipid.to_le_bytes()),
        ];
        for (offset, bytes) in fields {
            record[offset..][..bytes.len()].copy_from_slice(bytes);
        }
        record
    }
}

impl Gpu {
    pub fn write_cper_ring(&self, root: &Path, records: &[Cper]) -> io::Result<()> {
        let ring: Vec<_> = [0; 12].into_iter().chain(records.iter().flat_map(Cper::bytes)).collect();
        Tree(root).bytes(&format!("sys/kernel/debug/dri/{}/amdgpu_ring_cper", self.render_minor() - 127), &ring)
    }
}
