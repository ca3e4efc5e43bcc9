//! The hardware counters of a simulated GPU, while it multiplies matrices.

use super::{Gpu, Model, load::Wave};

const HERTZ: f64 = 1.9e9;
/// This XCC of GPU 2 is slow, and this cache channel is hot on every GPU.
const SLOW_XCC: usize = 5;
const HOT_CHANNEL: usize = 3;

/// Name, description, and the count for each cycle of each instance, at no load and at full load.
type Row = (&'static str, &'static str, f64, f64);

const OF_ALL: &[Row] = &[
    ("GRBM_COUNT", "Clock cycles.", 1.0, 1.0),
    ("GRBM_GUI_ACTIVE", "Cycles in which the GPU has work.", 0.0, 1.0),
    ("SQ_WAVES", "Waves started.", 0.0, 0.004),
    ("SQ_BUSY_CYCLES", "Cycles in which a shader engine has a wave.", 0.0, 0.98),
];
const OF_MI300X: &[Row] = &[
    ("SQ_BUSY_CU_CYCLES", "Cycles in which a compute unit has a wave, summed over the units.", 0.0, 8.7),
    ("SQ_WAVE_CYCLES", "Cycles that waves are resident, in fours.", 0.0, 34.0),
    ("SQ_ACTIVE_INST_VALU", "Cycles in which a vector unit works, in fours.", 0.0, 6.1),
    ("SQ_VALU_MFMA_BUSY_CYCLES", "Cycles in which a matrix core is busy, summed over the cores.", 0.0, 21.0),
    ("SQ_INSTS_VALU_MFMA_MOPS_BF16", "Matrix operations on bf16, in units of 512.", 0.0, 17.0),
    ("SQ_INSTS_VALU_MFMA_MOPS_F16", "Matrix operations on f16, in units of 512.", 0.0, 0.0),
    ("SQ_INSTS_VALU_MFMA_MOPS_F32", "Matrix operations on f32, in units of 512.", 0.0, 0.2),
    ("SQ_INSTS_VALU_MFMA_MOPS_F64", "Matrix operations on f64, in units of 512.", 0.0, 0.0),
    ("SQ_INSTS_VALU_MFMA_MOPS_F8", "Matrix operations on f8, in units of 512.", 0.0, 4.8),
    ("SQ_INSTS_VALU_MFMA_MOPS_I8", "Matrix operations on i8, in units of 512.", 0.0, 0.0),
    ("TCC_HIT", "L2 requests that hit.", 0.0, 0.24),
    ("TCC_MISS", "L2 requests that miss.", 0.002, 0.09),
    ("TCC_BUBBLE", "L2 reads of 128 bytes from memory.", 0.0, 0.06),
    ("TCC_EA0_RDREQ", "L2 reads from memory.", 0.0, 0.07),
    ("TCC_EA0_RDREQ_32B", "L2 reads of 32 bytes from memory.", 0.0, 0.001),
    ("TCC_EA0_WRREQ", "L2 writes to memory.", 0.0, 0.03),
    ("TCC_EA0_WRREQ_64B", "L2 writes of 64 bytes to memory.", 0.0, 0.028),
    ("TA_TA_BUSY", "Cycles in which a texture addresser is busy.", 0.0, 0.4),
];
const OF_RADEON: &[Row] = &[
    ("SQ_WAVE_CYCLES", "Cycles that waves are resident.", 0.0, 30.0),
    ("GL2C_HIT", "L2 requests that hit.", 0.0, 0.2),
    ("GL2C_MISS", "L2 requests that miss.", 0.002, 0.1),
];

pub struct Counter {
    pub name: &'static str,
    pub description: &'static str,
    pub block: &'static str,
    /// Of one partition.
    pub dimensions: Vec<(&'static str, usize)>,
    per_cycle: (f64, f64),
}

impl Gpu {
    pub fn counters(&self) -> Vec<Counter> {
        let own = if self.model == Model::Mi300x { OF_MI300X } else { OF_RADEON };
        let counter = |&(name, description, idle, full): &Row| {
            let block = name.split('_').next().unwrap_or(name);
            let mut dimensions = match (self.model, block) {
                (Model::Apu, "SQ") => vec![("wgp", 4), ("shader_array", 2), ("shader_engine", 1)],
                (_, "SQ") => vec![("instance", 1), ("shader_engine", 4)],
                (_, "TA") => vec![("instance", 11), ("shader_engine", 4)],
                (_, "TCC" | "GL2C") => vec![("instance", 16)],
                _ => vec![("instance", 1)],
            };
            dimensions.extend(Some(("xcc", self.xccs_per_partition())).filter(|&(_, size)| size > 1));
            Counter { name, description, block, dimensions, per_cycle: (idle, full) }
        };
        OF_ALL.iter().chain(own).map(counter).collect()
    }

    /// What `counter` counts at each of its places in one partition, between two times.
    pub fn count(&self, counter: &Counter, partition: usize, from: f64, to: f64) -> Vec<(Vec<u16>, f64)> {
        let mut places = vec![Vec::new()];
        for &(_, size) in &counter.dimensions {
            places = places
                .iter()
                .flat_map(|place| (0..size as u16).map(move |index| [place, &[index][..]].concat()))
                .collect();
        }
        let busy = Wave::busy(self, from).between(0.0, 1e6).now() as f64 / 1e6;
        let count = |place: Vec<u16>| {
            let index =
                |name| counter.dimensions.iter().position(|&(other, _)| other == name).map_or(0, |at| place[at].into());
            let is_slow = self.index == 2 && partition * self.xccs_per_partition() + index("xcc") == SLOW_XCC;
            let is_hot = counter.block == "TCC" && index("instance") == HOT_CHANNEL;
            let load = busy * if is_slow { 0.6 } else { 1.0 } * if is_hot { 2.0 } else { 1.0 };
            let (idle, full) = counter.per_cycle;
            (place, ((idle + (full - idle) * load) * HERTZ * (to - from)).round())
        };
        places.into_iter().map(count).collect()
    }
}
