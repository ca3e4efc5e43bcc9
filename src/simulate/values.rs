//! What a simulated GPU's firmware reports, under the kernel's field names.

use std::collections::BTreeMap;

use super::{Condition, Gpu, Model, load::Wave};

/// A field that is left out is written as "not available".
#[derive(Clone, Debug, Default)]
pub struct Values(pub BTreeMap<&'static str, Vec<u64>>);

impl Values {
    pub fn set(&mut self, field: &'static str, value: u64) -> &mut Self {
        self.set_all(field, [value])
    }

    pub fn set_all(&mut self, field: &'static str, values: impl IntoIterator<Item = u64>) -> &mut Self {
        self.0.insert(field, values.into_iter().collect());
        self
    }

    pub fn all(&self, field: &str) -> &[u64] {
        self.0.get(field).map_or(&[], Vec::as_slice)
    }

    pub fn get(&self, field: &str) -> u64 {
        self.all(field).first().copied().unwrap_or(u64::MAX)
    }
}

impl Gpu {
    pub fn values(&self, seconds: f64) -> Values {
        let busy = Wave::busy(self, seconds);
        let mut values = Values::default();
        values.set("system_clock_counter", (busy.age * 1e9) as u64);
        match self.model {
            Model::Mi300x => self.instinct(busy, &mut values),
            Model::Radeon => radeon(busy, &mut values),
            Model::Apu => self.apu(busy, &mut values),
        }
        values
    }

    fn instinct(&self, busy: Wave, values: &mut Values) {
        let own = self.index as u64;
        let age = busy.age;
        let level = |idle: f64, full: f64| busy.between(idle, full).now();
        let per_cycle = |idle: f64, full: f64| busy.between(idle, full).accumulated(1000.0);
        let xccs = || (0..8).map(f64::from);
        let jpeg_engines = if self.revision >= (1, 8) { 40 } else { 32 };
        // The first link of an MI300X is not wired.
        let traffic = |gigabytes: f64| (0..8).map(move |link| busy.accumulated(gigabytes * 1e6 * f64::from(link)));
        values
            .set("temperature_hotspot", level(40.0, 84.0))
            .set("temperature_mem", level(35.0, 68.0))
            .set("temperature_vrsoc", level(34.0, 56.0))
            .set_all("temperature_hbm", xccs().map(|stack| level(35.0, 68.0 - stack)))
            .set_all("temperature_aid", xccs().take(4).map(|aid| level(38.0, 72.0 - aid)))
            .set_all("temperature_xcd", xccs().map(|xcc| level(40.0, 84.0 - xcc)))
            .set("curr_socket_power", level(140.0, 740.0))
            .set("energy_accumulator", busy.between(140.0, 740.0).accumulated(65536.0))
            .set("average_gfx_activity", level(0.0, 100.0))
            .set("average_umc_activity", level(0.0, 55.0))
            .set("gfx_activity_acc", per_cycle(0.0, 100.0))
            .set("mem_activity_acc", per_cycle(0.0, 55.0))
            .set_all("gfx_busy_inst", xccs().map(|xcc| level(0.0, 96.5 + xcc)))
            .set_all("gfx_busy_acc", xccs().map(|xcc| per_cycle(0.0, 96.5 + xcc)))
            .set_all("vcn_busy", xccs().take(4).map(|vcn| level(0.0, 10.0 + 4.0 * vcn)))
            .set_all("jpeg_busy", (0..jpeg_engines).map(|engine| level(0.0, f64::from(engine) * 1.5)))
            .set("mem_max_bandwidth", 5325)
            .set("pcie_bandwidth_inst", level(18.0, 900.0))
            .set("pcie_bandwidth_acc", per_cycle(18.0, 900.0))
            .set("accumulation_counter", (age * 1e3) as u64)
            .set("firmware_timestamp", (age * 1e8) as u64)
            .set("ppt_residency_acc", per_cycle(0.0, 0.06))
            .set("socket_thm_residency_acc", 30)
            .set("prochot_residency_acc", 0)
            .set("vr_thm_residency_acc", 10)
            .set("hbm_thm_residency_acc", 20)
            .set_all("gfx_below_host_limit_ppt_acc", xccs().map(|xcc| per_cycle(0.0, 0.05 + xcc / 1e3)))
            .set_all("gfx_below_host_limit_thm_acc", 20..28)
            .set("throttle_status", 0)
            .set_all("current_gfxclk", xccs().map(|xcc| level(2100.0, 1850.0 + 5.0 * xcc)))
            .set_all("current_socclk", 1140..1144)
            .set_all("current_vclk0", 914..918)
            .set_all("current_dclk0", 711..715)
            .set("current_uclk", 1300)
            .set("num_partition", self.partitions as u64)
            .set("pcie_link_width", 16)
            .set("pcie_link_speed", 320)
            .set("pcie_l0_to_recov_count_acc", 1)
            .set("pcie_replay_count_acc", 7 + own)
            .set("pcie_replay_rover_count_acc", 2)
            .set("pcie_nak_sent_count_acc", 3)
            .set("pcie_nak_rcvd_count_acc", 4)
            .set("pcie_lc_perf_other_end_recovery", 5)
            .set("xgmi_link_width", 16)
            .set("xgmi_link_speed", 32)
            .set_all("xgmi_link_status", [u64::MAX].into_iter().chain([1; 7]))
            .set_all("xgmi_read_data_acc", traffic(3.0))
            .set_all("xgmi_write_data_acc", traffic(2.5));
        if self.condition == Condition::Straggler {
            values
                .set("temperature_hotspot", level(40.0, 96.0))
                .set("socket_thm_residency_acc", per_cycle(0.0, 0.7))
                .set_all("current_gfxclk", xccs().map(|xcc| level(2100.0, 1180.0 + 5.0 * xcc)));
        }
    }

    fn apu(&self, busy: Wave, values: &mut Values) {
        let level = |idle: f64, full: f64| busy.between(idle, full).now();
        let percent = level(0.0, 100.0);
        values
            .set("temperature_gfx", level(3800.0, 8200.0))
            .set("temperature_soc", level(3700.0, 7000.0))
            .set_all("temperature_core", (0..8).map(|core| level(4000.0, 7500.0) + 25 * core))
            .set("average_gfx_activity", if self.revision < (2, 2) { 100 * percent } else { percent })
            .set("average_vcn_activity", level(0.0, 12.0))
            .set("average_socket_power", level(4000.0, 45000.0))
            .set("average_gfx_power", level(300.0, 28000.0))
            .set("average_ipu_power", 250)
            .set("average_dram_reads", level(900.0, 52000.0))
            .set("average_dram_writes", level(300.0, 6000.0))
            .set_all("average_ipu_activity", (0..8).map(|column| level(0.0, f64::from(column))))
            .set_all("throttle_residency", [0.0, 40.0, 2.0, 5.0, 0.0, 0.0, 0.0].map(|rate| busy.accumulated(rate)))
            .set("average_gfxclk_frequency", level(600.0, 2900.0))
            .set("average_socclk_frequency", 600)
            .set("average_uclk_frequency", 937)
            .set("average_fclk_frequency", 1960)
            .set("average_gfx_voltage", 850)
            .set("throttle_status", 0)
            .set("indep_throttle_status", 0);
    }
}

fn radeon(busy: Wave, values: &mut Values) {
    let level = |idle: f64, full: f64| busy.between(idle, full).now();
    values
        .set("temperature_edge", level(40.0, 74.0))
        .set("temperature_hotspot", level(43.0, 92.0))
        .set("temperature_mem", level(44.0, 70.0))
        .set("temperature_vrgfx", level(38.0, 66.0))
        .set("average_gfx_activity", level(0.0, 100.0))
        .set("average_umc_activity", level(0.0, 40.0))
        .set("average_mm_activity", level(0.0, 15.0))
        .set("average_socket_power", level(20.0, 280.0))
        .set("energy_accumulator", busy.between(20.0, 280.0).accumulated(1000.0) % (1 << 32))
        .set("average_gfxclk_frequency", level(500.0, 2400.0))
        .set("current_gfxclk", 2500)
        .set("current_socclk", 800)
        .set("current_uclk", 1000)
        .set("current_vclk0", 555)
        .set("current_vclk1", 556)
        .set("current_dclk0", 477)
        .set("current_dclk1", 478)
        .set("voltage_gfx", level(775.0, 1150.0))
        .set("voltage_soc", 918)
        .set("voltage_mem", 1350)
        .set("current_fan_speed", level(600.0, 2000.0))
        .set("pcie_link_width", 16)
        .set("pcie_link_speed", 160)
        .set("throttle_status", 0)
        .set("indep_throttle_status", u64::from(level(0.0, 100.0) > 85));
}
