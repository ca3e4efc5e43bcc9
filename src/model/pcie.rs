//! The widths and speeds that a PCIe link can have.

pub fn width(lanes: u64) -> Option<f64> {
    matches!(lanes, 1 | 2 | 4 | 8 | 12 | 16 | 32).then_some(lanes as f64)
}

/// Other values occur: a generation's number on Navi 31 with Linux 6.1, and 320 cut to a byte in table 1.0.
pub fn speed(tenths_of_gigatransfers: u64) -> Option<f64> {
    matches!(tenths_of_gigatransfers, 25 | 50 | 80 | 160 | 320 | 640 | 1280)
        .then_some(tenths_of_gigatransfers as f64 * 1e8)
}

/// A PCIe link that has fewer lanes, or is slower, than the card and its slot allow.
#[derive(Clone, Copy, Debug)]
pub struct LinkShortfall {
    pub actual: f64,
    pub expected: f64,
    /// This GPU does that to save power.
    pub normal_when_idle: bool,
}
