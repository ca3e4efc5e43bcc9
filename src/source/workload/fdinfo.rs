//! What amdgpu says of one open render node.

use crate::{host::file, model::PciAddress};

/// ROCm's queues bypass all of these.
pub const ENGINES: [&str; 8] = ["gfx", "compute", "dma", "dec", "enc", "enc_1", "jpeg", "vpe"];

pub type Nanoseconds = [u64; ENGINES.len()];

#[derive(Debug, PartialEq)]
pub struct Client {
    pub address: PciAddress,
    /// Shared by descriptors that were duplicated or inherited.
    pub id: u64,
    pub vram_bytes: Option<u64>,
    pub gtt_bytes: Option<u64>,
    pub engines: Nanoseconds,
}

impl Client {
    pub fn has_engine_time(&self) -> bool {
        self.engines != Nanoseconds::default()
    }
}

/// `None` for any other file. The keys without `drm-` are those of Linux 5.14 to 5.18.
pub fn parse(text: &str) -> Option<Client> {
    let mut address = None;
    let mut id = None;
    let mut pasid = None;
    let mut memory = [None; 2];
    let mut engines = Nanoseconds::default();
    for (key, value) in text.lines().filter_map(|line| line.split_once(':')) {
        let value = file::trim(value);
        match key {
            "drm-driver" if value != "amdgpu" => return None,
            "drm-pdev" | "pdev" => address = value.parse().ok(),
            "drm-client-id" => id = value.parse().ok(),
            "pasid" => pasid = value.parse().ok(),
            "drm-memory-vram" | "drm-resident-vram" | "vram mem" => memory[0] = bytes(value),
            "drm-memory-gtt" | "drm-resident-gtt" | "gtt mem" => memory[1] = bytes(value),
            _ => {
                let engine = ENGINES.iter().position(|&name| key.strip_prefix("drm-engine-") == Some(name));
                if let Some((index, time)) = engine.zip(value.strip_suffix(" ns").and_then(|time| time.parse().ok())) {
                    engines[index] = time;
                }
            }
        }
    }
    Some(Client { address: address?, id: id.or(pasid)?, vram_bytes: memory[0], gtt_bytes: memory[1], engines })
}

fn bytes(value: &str) -> Option<u64> {
    let (number, unit) = value.split_once(' ').unwrap_or((value, ""));
    let (_, shift) =
        [("", 0), ("kB", 10), ("KiB", 10), ("MiB", 20), ("GiB", 30)].into_iter().find(|&(name, _)| name == unit)?;
    number.parse::<u64>().ok()?.checked_mul(1 << shift)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::mutations;

    const NEW: &str = "pos:\t0\ndrm-driver:\tamdgpu\ndrm-client-id:\t7\ndrm-pdev:\t0000:05:00.0\npasid:\t32769\n\
        drm-total-vram:\t9 GiB\ndrm-resident-vram:\t3 MiB\ndrm-memory-gtt: \t2048 KiB\ndrm-engine-enc_1:\t15 ns\n\
        drm-engine-capacity-gfx:\t2\n";

    #[test]
    fn each_kernels_keys_and_units_are_read() {
        let address = "05:00.0".parse().unwrap();
        let client = |id, engines| Client { address, id, vram_bytes: Some(3 << 20), gtt_bytes: Some(2 << 20), engines };
        assert_eq!(parse(NEW), Some(client(7, [0, 0, 0, 0, 0, 15, 0, 0])));
        assert_eq!(parse(&format!("{NEW}drm-engine-gfx:\t-1 ns\n")), parse(NEW));
        let old = "pdev:\t0000:05:00.0\npasid:\t32769\nvram mem:\t3072 kB\ngtt mem:\t2048 kB\ngfx0:\t12.50%\n";
        assert_eq!(parse(old), Some(client(32769, [0; 8])));
        assert_eq!(parse(&NEW.replace("amdgpu", "i915")), None);
        assert_eq!(parse("pos:\t0\nflags:\t02\n"), None);
    }

    #[test]
    fn damage_never_turns_a_figure_into_zero() {
        for bytes in mutations(NEW.as_bytes()) {
            let text = String::from_utf8_lossy(&bytes);
            let is_zero = parse(&text).is_some_and(|client| client.gtt_bytes == Some(0));
            assert!(
                !is_zero || text.contains("\t0 KiB") || text.contains("\t0\n") || text.ends_with("\t0"),
                "{text:?}"
            );
        }
    }
}
