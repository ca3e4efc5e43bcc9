//! Packs values as the kernel's `gpu_metrics` and `xcp_metrics` files.
//!
//! A field list reads like the C struct: a type holds for the names that follow it, `name*4` is an array, and each
//! field is aligned to its width.

use super::{Gpu, Values};

const RADEON_SENSORS: &str = "u16 temperature_edge temperature_hotspot temperature_mem temperature_vrgfx \
    temperature_vrsoc temperature_vrmem average_gfx_activity average_umc_activity average_mm_activity \
    average_socket_power";
const RADEON_CLOCKS: &str = "u16 average_gfxclk_frequency average_socclk_frequency average_uclk_frequency \
    average_vclk0_frequency average_dclk0_frequency average_vclk1_frequency average_dclk1_frequency current_gfxclk \
    current_socclk current_uclk current_vclk0 current_dclk0 current_vclk1 current_dclk1 u32 throttle_status \
    u16 current_fan_speed";
const RADEON_1_1: &str =
    "u16 pcie_link_width pcie_link_speed u32 gfx_activity_acc mem_activity_acc u16 temperature_hbm*4";
const RADEON_1_3: &str = "u16 voltage_soc voltage_gfx voltage_mem u64 indep_throttle_status";

const ENERGY: &str = "u64 energy_accumulator system_clock_counter";
const TIMESTAMP: &str = "u64 firmware_timestamp";
const SENSORS: &str = "u16 temperature_hotspot temperature_mem temperature_vrsoc curr_socket_power \
    average_gfx_activity average_umc_activity";
const BANDWIDTH: &str = "u64 mem_max_bandwidth";
const RESIDENCIES: &str = "u32 accumulation_counter prochot_residency_acc ppt_residency_acc socket_thm_residency_acc \
    vr_thm_residency_acc hbm_thm_residency_acc";
const LINKS: &str = "u32 gfxclk_lock_status u16 pcie_link_width pcie_link_speed xgmi_link_width xgmi_link_speed \
    u32 gfx_activity_acc mem_activity_acc u64 pcie_bandwidth_acc pcie_bandwidth_inst pcie_l0_to_recov_count_acc \
    pcie_replay_count_acc pcie_replay_rover_count_acc";
const NAKS: &str = "u32 pcie_nak_sent_count_acc pcie_nak_rcvd_count_acc";
const TRAFFIC: &str = "u64 xgmi_read_data_acc*8 xgmi_write_data_acc*8";
const STATUS: &str = "u16 xgmi_link_status*8";
const CLOCKS: &str = "u16 current_gfxclk*8 current_socclk*4 current_vclk0*4 current_dclk0*4 current_uclk";
const RECOVERY: &str = "u32 pcie_lc_perf_other_end_recovery";
const ENGINES_1_6: &str = "u32 gfx_busy_inst*8 u16 jpeg_busy*32 vcn_busy*4 u64 gfx_busy_acc*8";
const ENGINES_1_8: &str = "u32 gfx_busy_inst*8 u16 jpeg_busy*40 vcn_busy*4 u64 gfx_busy_acc*8 \
    gfx_below_host_limit_ppt_acc*8 gfx_below_host_limit_thm_acc*8 gfx_low_utilization_acc*8 \
    gfx_below_host_limit_total_acc*8";
const DIES: &str = "u16 temperature_hbm*8 temperature_mid*0 temperature_aid*4 temperature_xcd*8";

const APU_SENSORS: &str = "u16 temperature_gfx temperature_soc temperature_core*8 temperature_l3*2 \
    average_gfx_activity average_mm_activity";
const APU_BODY: &str = "u16 average_socket_power average_cpu_power average_soc_power average_gfx_power \
    average_core_power*8 average_gfxclk_frequency average_socclk_frequency average_uclk_frequency \
    average_fclk_frequency average_vclk_frequency average_dclk_frequency current_gfxclk current_socclk current_uclk \
    current_fclk current_vclk current_dclk current_coreclk*8 current_l3clk*2 u32 throttle_status u16 fan_pwm";
const APU_ADDITIONS: [&str; 3] = [
    "u64 indep_throttle_status",
    "u16 average_temperature_gfx average_temperature_soc average_temperature_core*8 average_temperature_l3*2",
    "u16 average_cpu_voltage average_soc_voltage average_gfx_voltage average_cpu_current average_soc_current \
    average_gfx_current",
];
const APU_3_0: &str = "u16 temperature_gfx temperature_soc temperature_core*16 temperature_skin average_gfx_activity \
    average_vcn_activity average_ipu_activity*8 average_core_c0_activity*16 average_dram_reads average_dram_writes \
    average_ipu_reads average_ipu_writes u64 system_clock_counter u32 average_socket_power u16 average_ipu_power \
    u32 average_apu_power average_gfx_power average_dgpu_power average_all_core_power u16 average_core_power*16 \
    average_sys_power stapm_power_limit current_stapm_power_limit average_gfxclk_frequency average_socclk_frequency \
    average_vpeclk_frequency average_ipuclk_frequency average_fclk_frequency average_vclk_frequency \
    average_uclk_frequency average_mpipu_frequency current_coreclk*16 current_core_maxfreq current_gfx_maxfreq \
    u32 throttle_residency*7 time_filter_alphavalue";
const SYSTEM_CLOCK: &str = "u64 system_clock_counter";

/// The fields of the self-describing tables, in order of attribute id.
const ATTRIBUTES: &[&str] = &[
    SENSORS,
    BANDWIDTH,
    ENERGY,
    RESIDENCIES,
    LINKS,
    NAKS,
    TRAFFIC,
    STATUS,
    TIMESTAMP,
    CLOCKS,
    "u16 num_partition*0",
    RECOVERY,
    ENGINES_1_8,
    DIES,
];

impl Gpu {
    /// The `gpu_metrics` file that reports `values`.
    pub fn table(&self, values: &Values) -> Vec<u8> {
        let mut bytes = vec![0; 4];
        let mut pack = |lists: &[&str]| pack(&mut bytes, lists, values);
        let video = |jpeg| if jpeg { "u16 vcn_busy*4 jpeg_busy*32" } else { "u16 vcn_busy*4" };
        match self.revision {
            (1, 0) => {
                let link = "u8 pcie_link_width pcie_link_speed";
                pack(&[SYSTEM_CLOCK, RADEON_SENSORS, "u32 energy_accumulator", RADEON_CLOCKS, link]);
            }
            (1, content @ 1..=3) => {
                pack(
                    &[RADEON_SENSORS, ENERGY, RADEON_CLOCKS, RADEON_1_1, TIMESTAMP, RADEON_1_3]
                        [..3 + usize::from(content)],
                );
            }
            (1, content @ 4..=5) => {
                pack(&[SENSORS, video(content == 5), ENERGY, "u32 throttle_status", LINKS]);
                pack(&[if content == 5 { NAKS } else { "" }, TRAFFIC, TIMESTAMP, CLOCKS]);
            }
            (1, content @ 6..=8) => self.pack_grouped(&mut bytes, content, values),
            (1, _) => return with_attributes(self.revision, values, |_| true),
            (2, 0) => pack(&[SYSTEM_CLOCK, APU_SENSORS, APU_BODY]),
            (2, content) => {
                pack(&[APU_SENSORS, SYSTEM_CLOCK, APU_BODY]);
                pack(&APU_ADDITIONS[..usize::from(content) - 1]);
            }
            _ => pack(&[APU_3_0]),
        }
        align(&mut bytes, 8);
        with_header(bytes, self.revision)
    }

    /// One partition's `xcp_metrics` file, on the kernels that have it.
    pub fn partition_table(&self, partition: usize, values: &Values) -> Option<Vec<u8>> {
        let own = self.share(partition, values);
        match self.revision {
            (1, 8) => {
                let mut bytes = vec![0; 4];
                pack(&mut bytes, &[CLOCKS, ENGINES_1_8], &own);
                Some(with_header(bytes, (1, 0)))
            }
            (1, 9) => {
                let listed = |name: &str| fields(&[CLOCKS, ENGINES_1_8]).any(|(listed, ..)| listed == name);
                Some(with_attributes((1, 1), &own, listed))
            }
            _ => None,
        }
    }

    fn pack_grouped(&self, bytes: &mut Vec<u8>, content: u8, values: &Values) {
        let (bandwidth, status) = if content > 6 { (BANDWIDTH, "u16 xgmi_link_status*8 padding") } else { ("", "") };
        let head = [SENSORS, bandwidth, ENERGY, RESIDENCIES, LINKS, NAKS, TRAFFIC, status, TIMESTAMP, CLOCKS];
        pack(bytes, &head, values);
        pack(bytes, &["u16 num_partition"], values);
        let block: &[&str] = match content {
            6 => &[ENGINES_1_6],
            7 => &[ENGINES_1_6, "u64 gfx_below_host_limit_acc*8"],
            _ => &[ENGINES_1_8],
        };
        for partition in 0..8 {
            align(bytes, 8);
            let own = if partition < self.partitions { self.share(partition, values) } else { Values::default() };
            pack(bytes, block, &own);
        }
        pack(bytes, &[RECOVERY], values);
    }

    /// The engines of one partition. With more partitions than video engines, neighbours share one.
    fn share(&self, partition: usize, values: &Values) -> Values {
        let mut own = Values::default();
        for (&name, all) in &values.0 {
            let is_xcc = name.starts_with("gfx_b") || name == "current_gfxclk";
            let shares = self.partitions.min(if is_xcc { 8 } else { 4 });
            let each = all.len().div_ceil(shares);
            own.set_all(name, all.iter().copied().skip(partition * shares / self.partitions * each).take(each));
        }
        own.set("current_uclk", values.get("current_uclk"));
        own
    }
}

/// Name, width and count.
fn fields<'a>(lists: &'a [&'a str]) -> impl Iterator<Item = (&'a str, usize, usize)> {
    let mut width = 0;
    lists.iter().flat_map(|list| list.split_whitespace()).filter_map(move |word| {
        if let Some(bits) = word.strip_prefix('u').and_then(|bits| bits.parse::<usize>().ok()) {
            width = bits / 8;
            return None;
        }
        let (name, count) = word.split_once('*').unwrap_or((word, "1"));
        Some((name, width, count.parse().ok()?))
    })
}

fn pack(bytes: &mut Vec<u8>, lists: &[&str], values: &Values) {
    for (name, width, count) in fields(lists) {
        align(bytes, width);
        push(bytes, values.all(name), width, count);
    }
}

fn with_attributes(revision: (u8, u8), values: &Values, wanted: impl Fn(&str) -> bool) -> Vec<u8> {
    let entries: Vec<_> =
        fields(ATTRIBUTES).enumerate().filter(|&(_, (name, _, count))| count > 0 && wanted(name)).collect();
    let mut bytes = [[0; 4], (entries.len() as u32).to_le_bytes()].concat();
    for (id, (name, width, count)) in entries {
        let kind = 2 * u64::from(width.ilog2());
        bytes.extend((kind << 20 | (id as u64) << 10 | count as u64).to_le_bytes());
        push(&mut bytes, values.all(name), width, count);
    }
    with_header(bytes, revision)
}

/// Values are cut to the field's width, so counters wrap as the firmware's do.
fn push(bytes: &mut Vec<u8>, values: &[u64], width: usize, count: usize) {
    for index in 0..count {
        bytes.extend(&values.get(index).unwrap_or(&u64::MAX).to_le_bytes()[..width]);
    }
}

fn align(bytes: &mut Vec<u8>, width: usize) {
    bytes.resize(bytes.len().next_multiple_of(width), 0xff);
}

fn with_header(mut bytes: Vec<u8>, (format, content): (u8, u8)) -> Vec<u8> {
    let [low, high] = (bytes.len() as u16).to_le_bytes();
    bytes[..4].copy_from_slice(&[low, high, format, content]);
    bytes
}
