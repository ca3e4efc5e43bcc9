//! Each owner is charged what the GPU counted while it held it, whenever the scrapes come.

use std::{fs, thread, time::Duration};

use rustix::process::Signal;

use crate::support::{Client, Gpu, Kubelet, Load, Machine, Model, Process, Scrape, State, eventually};

const GIB: u64 = 1 << 30;
const ENERGY: &str = "amd_gpu_workload_energy_joules_total";

/// Makes a change of owner, and waits without a scrape until the exporter has read that GPU.
pub fn settle(machine: &Machine, gpu: usize, change: impl FnOnce()) {
    // A reading that was only just taken would do for the change.
    thread::sleep(Duration::from_millis(100));
    let watch = machine.watch(gpu, &[""]);
    change();
    eventually("the GPU is read", || watch.touched().contains("gpu_metrics").then_some(()));
    thread::sleep(Duration::from_millis(300));
}

pub fn release(machine: &Machine, index: usize) {
    fs::remove_file(machine.root().join(format!("run/exporter/{index}"))).unwrap();
}

fn job(id: u32) -> String {
    format!("/slurm/uid_1001/job_{id}/step_0")
}

fn energy(scrape: &Scrape, labels: &str) -> f64 {
    scrape.value(&format!("{ENERGY}{{{labels}}}")).round()
}

#[test]
fn two_jobs_between_two_scrapes_pay_for_their_own_time_and_a_daemon_for_none_of_it() {
    let machine = Machine::mi300x(2, (1, 9), 1);
    let mut load = Load::new(&machine, 0);
    machine.start_rocm(600, "/system.slice/monitor.service", &[(0, 0, GIB)]);
    let (server, other_gpu) = (machine.serve(&[]), machine.watch(1, &["", "hwmon/", "ras"]));
    for (id, watts, busy) in [(1, 700.0, 1.0), (2, 200.0, 0.1)] {
        settle(&machine, 0, || machine.allocate(0, id));
        load.hot_seconds += 2.0;
        load.run(20.0, watts, busy);
        settle(&machine, 0, || release(&machine, 0));
        load.run(5.0, 140.0, 0.0);
    }
    assert!(!other_gpu.touched().contains("gpu_metrics"));
    let scrape = server.scrape();
    let owners = [r#"job_id="1""#, r#"job_id="2""#, r#"unit="monitor.service""#];
    assert_eq!(owners.map(|owner| energy(&scrape, owner)), [14_000.0, 4000.0, 1400.0]);
    scrape.expect(
        r#"amd_gpu_energy_joules_total{device="0"} 19400
        amd_gpu_workload_busy_seconds_total{job_id="2"} 2
        amd_gpu_workload_throttled_seconds_total{job_id="2",reason="thermal"} 2
        amd_gpu_workload_info{job_id="2"} absent
        amd_gpu_workload_end_time_seconds{unit="monitor.service"} absent"#,
    );
    assert_eq!(scrape.count("amd_gpu_workload_end_time_seconds"), 2);
    assert_eq!(machine.once().count(ENERGY), 0);
}

#[test]
fn a_job_without_a_prolog_loses_nothing_in_a_restart_or_a_crash() {
    for signal in [Signal::TERM, Signal::KILL] {
        let (machine, state) = (Machine::one(Model::Mi300x), State::new());
        let (mut load, mut server) = (Load::new(&machine, 0), state.serve(&machine, &[]));
        load.run(10.0, 140.0, 0.0);
        settle(&machine, 0, || machine.start_rocm(700, &job(12), &[(0, 0, 40 * GIB)]));
        eventually("the account is saved", || state.text().contains(r#""job_id":"12""#).then_some(()));
        load.run(10.0, 600.0, 1.0);
        let before = server.scrape();
        assert_eq!(energy(&before, ""), 6000.0);
        server.stop(signal);

        load.run(10.0, 600.0, 1.0);
        let server = state.serve(&machine, &[]);
        machine.start_rocm(700, &job(12), &[(0, 0, GIB)]);
        load.run(10.0, 600.0, 1.0);
        settle(&machine, 0, || machine.end(700));
        let after = server.scrape();
        assert_eq!((energy(&after, ""), after.labels(ENERGY, "started")), (18_000.0, before.labels(ENERGY, "started")));
        assert_eq!(after.value(r#"amd_gpu_workload_memory_peak_bytes{pool="vram"}"#), (40 * GIB) as f64);
        assert_eq!(after.value("amd_gpu_unattributed_energy_joules_total").round(), 1400.0);
    }
}

#[test]
fn a_pods_allocation_is_noticed_without_a_scrape_and_outlasts_a_kubelet_that_fails() {
    let machine = Machine::one(Model::Mi300x);
    let (mut load, kubelet) = (Load::new(&machine, 0), Kubelet::start(machine.root()));
    let server = machine.serve(&[]);
    settle(&machine, 0, || kubelet.allocate(&[("train", "amd.com/gpu", &["0000:05:00.0"])]));
    kubelet.answer(Some(Err(tonic::Status::unavailable("restarting"))));
    server.scrape().expect("amd_gpu_workload_end_time_seconds absent");
    load.run(10.0, 500.0, 1.0);
    settle(&machine, 0, || kubelet.allocate(&[]));
    load.run(10.0, 140.0, 0.0);
    assert_eq!(energy(&server.scrape(), r#"pod="train""#), 5000.0);
}

#[test]
fn a_process_that_takes_up_a_gpu_late_is_noticed_and_so_is_its_peak() {
    let machine = Machine::one(Model::Mi300x);
    let _load = Load::new(&machine, 0);
    machine.start_rocm(10, &job(1), &[]);
    let server = machine.serve(&[]);
    thread::sleep(Duration::from_secs(1));
    settle(&machine, 0, || machine.start_rocm(10, &job(1), &[(0, 0, GIB)]));
    let files = crate::support::Watch::new([machine.root().join("proc/10/fdinfo")]);
    machine.start_rocm(10, &job(1), &[(0, 0, 90 * GIB)]);
    eventually("it is polled", || (!files.touched().is_empty()).then_some(()));
    thread::sleep(Duration::from_secs(2));
    machine.start_rocm(10, &job(1), &[(0, 0, GIB)]);
    assert_eq!(server.scrape().value(r#"amd_gpu_workload_memory_peak_bytes{pool="vram"}"#), (90 * GIB) as f64);
}

#[test]
fn a_partition_pays_its_share_of_the_energy_and_has_its_own_busy_time() {
    let machine = Machine::mi300x(1, (1, 9), 4);
    let mut load = Load::new(&machine, 0);
    machine.allocate(1, 7);
    let server = machine.serve(&["--metrics", "workload"]);
    load.run_xccs(10.0, 400.0, [0.0, 0.0, 1.0, 0.6, 0.0, 0.0, 0.0, 0.0]);
    let scrape = server.scrape();
    scrape.expect(
        r#"amd_gpu_workload_energy_joules_total{job_id="7",partition="1"} 1000
        amd_gpu_workload_busy_seconds_total{job_id="7"} 8
        amd_gpu_unattributed_energy_joules_total 3000"#,
    );
    let [held, charged] =
        ["held", "charged"].map(|time| scrape.value(&format!("amd_gpu_workload_{time}_seconds_total")));
    assert!((held / charged - 4.0).abs() < 1e-6);
}

#[test]
fn an_mi250s_two_dies_split_their_one_meter() {
    let machine = Machine::with((0..4).map(|index| Gpu { device_id: 0x740c, ..Gpu::new(index, Model::Mi300x) }));
    [1, 3].into_iter().for_each(|second| machine.set(second, &[("energy_accumulator", 0)]));
    let mut loads = [0, 2].map(|first| Load::new(&machine, first));
    let server = machine.serve(&[]);
    settle(&machine, 0, || machine.allocate(1, 7));
    loads.iter_mut().for_each(|load| load.run(10.0, 500.0, 1.0));
    let scrape = server.scrape();
    assert_eq!(energy(&scrape, r#"job_id="7""#), 2500.0);
    assert_eq!(
        Vec::from_iter(scrape.values("amd_gpu_unattributed_energy_joules_total").into_iter().map(f64::round)),
        [2500.0, 0.0, 2500.0, 2500.0]
    );
}

#[test]
fn the_half_of_an_mi250s_die_that_is_not_chosen_is_unattributed() {
    let machine = Machine::with((0..2).map(|index| Gpu { device_id: 0x740c, ..Gpu::new(index, Model::Mi300x) }));
    machine.set(1, &[("energy_accumulator", 0)]);
    machine.allocate(0, 7);
    let mut load = Load::new(&machine, 0);
    let server = machine.serve(&["--devices", "0"]);
    server.scrape();
    load.run(10.0, 500.0, 1.0);
    let scrape = server.scrape();
    assert_eq!(energy(&scrape, r#"job_id="7""#), 2500.0);
    assert_eq!(scrape.value("amd_gpu_unattributed_energy_joules_total").round(), 2500.0);
}

#[test]
fn a_card_that_counts_no_energy_charges_none() {
    let machine = Machine::with([Gpu { device_id: 0x744c, ..Gpu::new(0, Model::Radeon) }]);
    machine.allocate(0, 7);
    let scrape = machine.serve(&[]).scrape();
    assert_eq!(
        [ENERGY, "amd_gpu_workload_busy_seconds_total", "amd_gpu_workload_held_seconds_total"]
            .map(|name| scrape.count(name)),
        [0, 0, 1]
    );
}

#[test]
fn a_job_has_one_account_even_with_a_series_for_each_process() {
    let machine = Machine::one(Model::Mi300x);
    [10, 11].into_iter().for_each(|pid| machine.start_rocm(pid, &job(1), &[(0, 0, GIB)]));
    let scrape = machine.serve(&["--workload.pids"]).scrape();
    assert_eq!((scrape.count("amd_gpu_workload_info"), scrape.count(ENERGY)), (2, 1));
    assert_eq!(scrape.value(r#"amd_gpu_workload_memory_peak_bytes{pool="vram"}"#), (2 * GIB) as f64);
}

#[test]
fn the_engine_time_of_processes_that_come_and_go_between_scrapes_is_kept() {
    let machine = Machine::one(Model::Radeon);
    let server = machine.serve(&["--workload.scan-interval", "200ms"]);
    for pid in 10..13 {
        let clients = vec![Client { id: pid.into(), gfx_nanoseconds: 40_000_000_000, ..Client::default() }];
        let cgroup = "/system.slice/jellyfin.service".into();
        settle(&machine, 0, || {
            machine.start(&Process { pid, name: "ffmpeg".into(), cgroup, clients, ..Process::default() })
        });
        settle(&machine, 0, || machine.end(pid));
    }
    server.scrape().expect("amd_gpu_workload_engine_seconds_total 120 \n amd_gpu_workload_info absent");
}

#[test]
fn one_old_process_among_thousands_is_found_in_the_interval_after_it_opens_a_gpu() {
    let machine = Machine::one(Model::Radeon);
    let process = |pid, clients| Process { pid, name: "old".into(), cgroup: "/".into(), clients, ..Process::default() };
    for pid in 10..3010 {
        fs::create_dir_all(machine.root().join(format!("proc/{pid}/fd"))).unwrap();
    }
    let server = machine.serve(&["--workload.scan-interval", "3s"]);
    machine.start(&process(3000, vec![Client { id: 1, gfx_nanoseconds: 1, ..Client::default() }]));
    // Taking 64 in turn would need 47 intervals.
    eventually("it is found", || server.scrape().values("amd_gpu_workload_info").pop());
}

#[test]
fn the_polls_for_owners_that_come_and_go_cost_no_scrape_a_reading() {
    let machine = Machine::mi300x(8, (1, 9), 1);
    let server = machine.serve(&[]);
    for id in 0..150 {
        machine.allocate(0, id);
        server.get("/metrics?collect[]=cpu", &[]);
        assert_eq!(Scrape::parse(server.get("/metrics", &[]).text()).count("amd_gpu_power_watts"), 8);
    }
}
