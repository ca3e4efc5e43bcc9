//! Accumulators become counters whose rate is the exact average.

use crate::support::{Gpu, Machine, Model, Scrape, assert_close};

const WRAP: u64 = 1 << 32;
const ENERGY: &str = "amd_gpu_energy_joules_total";
const BUSY: &str = r#"amd_gpu_busy_seconds_total{block="gfx"}"#;
const THROTTLED: &str = r#"amd_gpu_throttled_seconds_total{reason="power"}"#;

/// Writes a table that is stamped `milliseconds` after boot.
fn set_at(machine: &Machine, milliseconds: u64, fields: &[(&'static str, u64)]) {
    machine.set(0, &[fields, &[("system_clock_counter", milliseconds * 1_000_000)]].concat());
}

#[track_caller]
fn assert_rise(before: &Scrape, after: &Scrape, selector: &str, expected: f64) {
    assert_close(after.value(selector) - before.value(selector), expected);
}

#[test]
fn busy_and_throttled_seconds_survive_a_wrap_and_a_reset() {
    for content in 6..=9 {
        let machine = Machine::mi300x(1, (1, content), 1);
        let set = |seconds: u64, cycles, busy, throttled, joules: u64| {
            let fields = [
                ("accumulation_counter", cycles),
                ("gfx_activity_acc", busy),
                ("ppt_residency_acc", throttled),
                ("energy_accumulator", joules << 16),
            ];
            set_at(&machine, seconds * 1000, &fields)
        };
        set(9000, WRAP - 4000, WRAP - 100_000, WRAP - 10, 9_000_000);
        let server = machine.serve(&[]);
        let start = server.scrape();

        // 10 s in which the firmware ran 8000 cycles, 75 % busy and throttled in a quarter of them.
        set(9010, 4000, 500_000, 1990, 9_006_000);
        let wrapped = server.scrape();
        assert_rise(&start, &wrapped, BUSY, 7.5);
        assert_rise(&start, &wrapped, THROTTLED, 2.5);
        assert_rise(&start, &wrapped, ENERGY, 6000.0);

        // A reset, and then 2 s at half load.
        set(9020, 2000, 100_000, 0, 800);
        let reset = server.scrape();
        assert_rise(&wrapped, &reset, BUSY, 1.0);
        assert_rise(&wrapped, &reset, THROTTLED, 0.0);
        assert_rise(&wrapped, &reset, ENERGY, 800.0);

        set(9030, 12_000, 1_100_000, 100, 5800);
        let later = server.scrape();
        assert_rise(&reset, &later, BUSY, 10.0);
        assert_rise(&reset, &later, ENERGY, 5000.0);
    }
}

#[test]
fn a_table_without_a_cycle_counter_gives_busy_seconds_but_no_throttled_seconds() {
    let machine = Machine::mi300x(1, (1, 5), 1);
    set_at(&machine, 9_000_000, &[("gfx_activity_acc", WRAP - 200_000)]);
    let server = machine.serve(&[]);
    let before = server.scrape();
    set_at(&machine, 9_010_000, &[("gfx_activity_acc", 400_000)]);
    let after = server.scrape();
    assert_rise(&before, &after, BUSY, 6.0);
    after.expect("amd_gpu_throttled_seconds_total absent");
}

#[test]
fn the_unit_of_energy_depends_on_the_chip() {
    let (mi100, mi210, rdna2, rdna3) = (0x738c, 0x740f, 0x73bf, 0x744c);
    for (device_id, counts) in [(mi100, 370), (mi210, 370 << 16), (rdna2, 370_000), (rdna3, 370)] {
        let machine = Machine::with([Gpu { device_id, ..Gpu::new(0, Model::Radeon) }]);
        let wrap = if device_id == mi210 { u64::MAX } else { WRAP };
        set_at(&machine, 9_000_000, &[("energy_accumulator", WRAP - 100)]);
        let server = machine.serve(&[]);
        let before = server.scrape();
        set_at(&machine, 9_010_290, &[("energy_accumulator", (WRAP - 100 + counts) % wrap)]);
        let after = server.scrape();
        match device_id == rdna3 {
            true => after.expect("amd_gpu_energy_joules_total absent"),
            false => assert_rise(&before, &after, ENERGY, 370.0),
        }
    }
}

#[test]
fn counters_lose_nothing_across_a_failed_read() {
    let machine = Machine::one(Model::Mi300x);
    let server = machine.serve(&[]);
    let before = server.scrape();
    machine.put(0, "gpu_metrics", "");
    server.scrape().expect("amd_gpu_energy_joules_total absent \n amd_gpu_pcie_replays_total absent");

    // One whole swing of the load, whose mean is 84 %.
    machine.node.advance(machine.root(), 67.0).unwrap();
    let after = server.scrape();
    assert_rise(&before, &after, BUSY, 0.84 * 67.0);
    assert_rise(&before, &after, ENERGY, (140.0 + 600.0 * 0.84) * 67.0);
    assert_rise(&before, &after, "amd_gpu_pcie_replays_total", 0.0);
}

#[test]
fn one_table_of_zeros_or_noise_adds_no_more_than_the_time_that_passed() {
    let mut random = fastrand::Rng::with_seed(6);
    for is_noise in [false, true, true, true] {
        let machine = Machine::mi300x(1, (1, 8), 1);
        let server = machine.serve(&[]);
        let before = server.scrape();
        let mut table = std::fs::read(machine.file(0, "gpu_metrics")).unwrap();
        table[4..].fill_with(|| if is_noise { random.u8(..) } else { 0 });
        machine.put(0, "gpu_metrics", table);
        server.scrape();
        machine.node.advance(machine.root(), 30.0).unwrap();
        let after = server.scrape();
        let traffic = r#"amd_gpu_xgmi_bytes_total{link="1",direction="read"}"#;
        for (selector, most_per_second) in [(BUSY, 1.0), (THROTTLED, 1.0), (ENERGY, 750.0), (traffic, 4e9)] {
            let rise = after.value(selector) - before.value(selector);
            assert!((0.0..=30.0 * most_per_second).contains(&rise), "{selector} rose by {rise}");
        }
    }
}
