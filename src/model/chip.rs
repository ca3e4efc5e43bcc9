//! The chips whose readings need special treatment, by PCI device id.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Chip {
    Mi100,
    Mi200,
    Mi300 { xccs: usize },
    Rdna1,
    Rdna2,
    Rdna3OrLater,
    Renoir,
    Other,
}

impl Chip {
    pub fn of(device_id: Option<u16>) -> Self {
        match device_id.unwrap_or(0) {
            0x7388..=0x7390 => Self::Mi100,
            0x7408..=0x7410 => Self::Mi200,
            0x74a0 | 0x74b4 => Self::Mi300 { xccs: 6 },
            0x74a2 | 0x74a8 | 0x74b6 | 0x74bc => Self::Mi300 { xccs: 4 },
            0x74a1..=0x74bf | 0x75a0..=0x75a3 | 0x75b0..=0x75b3 => Self::Mi300 { xccs: 8 },
            0x7310..=0x7362 => Self::Rdna1,
            0x73a0..=0x73ff | 0x7420..=0x743f => Self::Rdna2,
            0x7440..=0x749f | 0x7550..=0x759f => Self::Rdna3OrLater,
            0x15e7 | 0x1636 | 0x1638 | 0x164c => Self::Renoir,
            _ => Self::Other,
        }
    }

    pub fn is_rdna(self) -> bool {
        matches!(self, Self::Rdna1 | Self::Rdna2 | Self::Rdna3OrLater)
    }

    pub fn is_instinct(self) -> bool {
        matches!(self, Self::Mi100 | Self::Mi200 | Self::Mi300 { .. })
    }

    /// Other chips take their limits from a table that root can replace at any time.
    pub fn has_constant_limits(self) -> bool {
        matches!(self, Self::Mi300 { .. })
    }

    pub fn always_has_table(self) -> bool {
        self != Self::Other
    }
}

pub const MI300A: u16 = 0x74a0;

/// In a guest, nothing but its id tells a virtual function.
pub fn is_virtual(device_id: Option<u16>) -> bool {
    matches!(device_id, Some(0x686c | 0x7362 | 0x73ae | 0x7410 | 0x7461 | 0x74b4..=0x74bf | 0x75b0..=0x75b3))
}

/// Tonga, Carrizo and all that came later. Older chips, such as a server's ATI console, belong to other drivers.
pub fn is_for_amdgpu(device_id: u16) -> bool {
    let is_apu = matches!(device_id, 0x1100..=0x11ff | 0x1380..=0x19ff | 0x9870..=0x9877 | 0x98e4);
    let is_gcn = matches!(device_id, 0x66a0..=0x66af | 0x67c0..=0x67ff | 0x6860..=0x687f | 0x6900..=0x69ff | 0x6fdf);
    is_apu || is_gcn || matches!(device_id, 0x7300..=0x77ff)
}
