//! Accumulators become counters whose rate is the exact average.

use std::{fs, thread::sleep, time::Duration};

use rustix::process::Signal;

use crate::support::{Gpu, Machine, Model, Node, Preset, Scrape, State, Watch, assert_close, eventually};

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
        let mut table = fs::read(machine.file(0, "gpu_metrics")).unwrap();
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

/// An MI300X that has been fully busy at 500 W since its firmware started. Both times are in seconds.
fn run_for(machine: &Machine, since_boot: u64, firmware: u64, more: &[(&'static str, u64)]) {
    let fields = [
        ("firmware_timestamp", firmware * 100_000_000),
        ("accumulation_counter", firmware * 1000 % WRAP),
        ("gfx_activity_acc", firmware * 100_000 % WRAP),
        ("energy_accumulator", (firmware * 500) << 16),
    ];
    set_at(machine, since_boot * 1000, &[&fields, more].concat());
}

/// As Prometheus counts it: a fall is a restart from zero.
fn counted(before: &Scrape, after: &Scrape, selector: &str) -> f64 {
    let (before, after) = (before.value(selector), after.value(selector));
    if after < before { after } else { after - before }
}

#[test]
fn a_restart_a_month_after_an_early_reset_invents_no_energy_and_a_clean_one_loses_none() {
    const DAY: u64 = 86_400;
    for (signal, keeps_state, stop, expected) in [
        (Signal::TERM, true, 15, 7500.0),
        (Signal::TERM, true, 3600, 1_800_000.0),
        (Signal::TERM, false, 15, 0.0),
        (Signal::KILL, true, 15, 0.0),
    ] {
        let (machine, state) = (Machine::mi300x(1, (1, 8), 1), State::new());
        run_for(&machine, 290, 280, &[]);
        // The totals that this one saves are old by the time that the next is killed.
        state.scrape(&machine);
        let mut server = state.serve(&machine, &[]);
        let mut scrapes = Vec::from_iter([0, 1, 30].map(|days| {
            run_for(&machine, 305 + days * DAY, 5 + days * DAY, &[]);
            server.scrape()
        }));
        assert_close(scrapes[2].value(ENERGY), (5 + 30 * DAY) as f64 * 500.0);
        server.stop(signal);
        if !keeps_state {
            fs::remove_file(state.file()).unwrap();
        }
        run_for(&machine, 305 + 30 * DAY + stop, 5 + 30 * DAY + stop, &[]);
        scrapes.push(state.scrape(&machine));
        assert_close(counted(&scrapes[2], &scrapes[3], ENERGY), expected);
        assert_close(counted(&scrapes[2], &scrapes[3], BUSY), expected / 500.0);
    }
}

#[test]
fn a_reboot_adds_what_was_counted_since() {
    let (machine, state) = (Machine::mi300x(1, (1, 8), 1), State::new());
    machine.boot(1);
    run_for(&machine, 40, 30, &[]);
    let before = state.scrape(&machine);
    machine.boot(2);
    run_for(&machine, 100, 90, &[]);
    assert_close(counted(&before, &state.scrape(&machine), ENERGY), 90.0 * 500.0);
}

#[test]
fn a_radeons_reset_is_no_wrap_since_its_cap_rules_that_out() {
    let machine = Machine::one(Model::Radeon);
    // As a wrap, this would be 500 W on a card that is capped at 289.
    set_at(&machine, 130_000_000, &[("energy_accumulator", WRAP - 29_850_000)]);
    let server = machine.serve(&[]);
    let before = server.scrape();
    set_at(&machine, 130_060_000, &[("energy_accumulator", 150_000)]);
    server.scrape_with("/metrics?collect[]=temp", &[]);
    assert_rise(&before, &server.scrape(), ENERGY, 150.0);
}

#[test]
fn a_small_dip_is_no_reset_and_a_stale_table_catches_up() {
    let machine = Machine::mi300x(1, (1, 8), 1);
    run_for(&machine, 9000, 8990, &[]);
    let server = machine.serve(&[]);
    let dip = [("energy_accumulator", (8990 * 500 - 200) << 16)];
    let steps = [(9015, 9005, &dip[..]), (9030, 9020, &[]), (9045, 9020, &[]), (9060, 9020, &[]), (9075, 9065, &[])];
    let totals = steps.map(|(since_boot, firmware, more)| {
        run_for(&machine, since_boot, firmware, more);
        server.scrape().values(ENERGY).pop()
    });
    assert_eq!(totals, [Some(0.0), Some(15_000.0), None, None, Some(37_500.0)]);
}

#[test]
fn a_count_is_read_before_it_can_wrap_unseen_though_nobody_scrapes() {
    let (machine, zone) = (Machine::of(Node::preset(Preset::Mi300x)), "sys/class/powercap/intel-rapl:0");
    // This wraps in half a second at the most that a socket can draw.
    machine.write(&format!("{zone}/max_energy_range_uj"), "1000000000\n");
    machine.write(&format!("{zone}/energy_uj"), "0\n");
    let (server, watch) = (machine.serve(&[]), Watch::new([machine.root().join(zone)]));
    let gpu = machine.watch(0, &[""]);
    for joules in [600, 200, 800, 400] {
        machine.write(&format!("{zone}/energy_uj"), &format!("{joules}000000\n"));
        watch.touched();
        eventually("it is read", || watch.touched().contains("energy_uj").then_some(()));
        sleep(Duration::from_millis(100));
    }
    assert_eq!(gpu.touched(), [].into());
    server.scrape().expect(r#"amd_cpu_socket_energy_joules_total{socket="0"} 2400"#);
}

#[test]
fn dmes_percentages_cover_the_last_minute_whoever_else_scrapes() {
    // Throttled for the first 45 s of each minute.
    let percentages = [60, 15, 5].map(|interval| {
        let machine = Machine::mi300x(1, (1, 8), 1);
        let set = |second: u64| {
            let throttled = (second / 60 * 45 + (second % 60).min(45)) * 1000;
            run_for(&machine, 9000 + second, 8990 + second, &[("ppt_residency_acc", throttled)]);
        };
        set(0);
        let server = machine.serve(&["--names", "dme"]);
        for second in (interval..120).step_by(interval as usize) {
            set(second);
            server.scrape_with(["/metrics", "/metrics?collect[]=temp"][second as usize % 2], &[]);
        }
        set(120);
        server.scrape().value("amd_gpu_violation_ppt_residency_percentage")
    });
    assert_eq!(percentages, [75.0; 3]);
}
