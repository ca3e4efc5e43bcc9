//! The page at `/`, as it is without its script. tests/browser.rs runs that.

use std::fs;

use crate::support::{Client, Machine, Model, Server, eventually};

fn page(server: &Server) -> String {
    server.get("/", &[]).text().into()
}

fn gpu(server: &Server, number: u16) -> String {
    page(server).split_once(&format!("<section id=gpu{number}")).unwrap().1.split_once("</section>").unwrap().0.into()
}

#[track_caller]
fn assert_has(text: &str, parts: &[&str]) {
    parts.iter().for_each(|part| assert!(text.contains(part), "no {part} in {text}"));
}

#[test]
fn each_gpu_has_its_own_readings_health_advice_and_owners() {
    let machine = Machine::mi300x(2, (1, 9), 1);
    machine.set(1, &[("curr_socket_power", 432), ("temperature_hotspot", 67), ("average_gfx_activity", 55)]);
    machine.put(1, "mem_info_vram_used", (9u64 << 30).to_string());
    machine.put(1, "ras/gfx_err_count", "ue: 1\nce: 0\n");
    machine.start_rocm(100, "/system.slice/slurmstepd.scope/job_77/step_0", &[(1, 0, 9 << 30)]);
    let server = machine.serve(&[]);
    let (first, second) = (gpu(&server, 0), gpu(&server, 1));
    assert_has(&second, &["0000:15:00.0 · up", "55 %", "67 °C junction", "432 of 750 W", "9.0 of 192.0 GiB"]);
    assert_has(&second, &["Unfit for work. What to do: reset.", "ecc_uncorrectable", "job 77 of 1001, 9.0 GiB"]);
    assert!(first.contains("Healthy.") && !first.contains("job 77"), "{first}");
}

#[test]
fn an_apu_shows_the_hosts_memory_that_it_uses() {
    // A Strix Halo, and a Picasso.
    for device_id in ["0x1586", "0x15d8"] {
        let machine = Machine::one(Model::Apu);
        machine.put(0, "device", device_id);
        machine.put(0, "mem_info_vram_used", (1u64 << 29).to_string());
        machine.put(0, "mem_info_gtt_used", (60u64 << 30).to_string());
        let mut process = machine.node.rocm_process(10, "llama-server", "/", &[(0, 0, 60 << 30)]);
        process.clients = vec![Client { id: 1, gtt_bytes: 60 << 30, ..Client::default() }];
        machine.start(&process);
        let parts = [
            "Shared memory",
            "60.5 of 64.5 GiB",
            "VRAM 0.5 of 0.5 GiB",
            "GTT 60.0 of 64.0 GiB",
            "llama-server, 60.0 GiB",
        ];
        assert_has(&gpu(&machine.serve(&[]), 0), &parts);
    }
}

#[test]
fn it_names_its_node_and_says_when_programs_are_not_looked_at() {
    let machine = Machine::one(Model::Apu);
    let server = Server::start(machine.command(&["--workload.processes=false"]).env("NODE_NAME", "<b>node7"));
    assert_has(&page(&server), &["<title>&lt;b&gt;node7 ·", "<h1>&lt;b&gt;node7", "the chart's features.processes"]);
    assert!(!page(&machine.serve(&[])).contains("features.processes"));
}

#[test]
fn a_gpu_that_does_not_answer_or_sleeps_says_so_and_has_no_readings() {
    let machine = Machine::mi300x(2, (1, 9), 1);
    let server = machine.serve(&["--collect.timeout", "500ms"]);
    let _release = machine.hang(1, "gpu_metrics");
    let hung = eventually("the hang", || Some(gpu(&server, 1)).filter(|gpu| gpu.contains("<strong>not answering")));
    assert!(!hung.contains("data-value"), "{hung}");

    let machine = Machine::one(Model::Radeon);
    machine.put(0, "power/runtime_status", "suspended\n");
    let asleep = gpu(&machine.serve(&[]), 0);
    assert!(
        asleep.contains("AMD Radeon RX 6900 XT") && asleep.contains("asleep") && !asleep.contains("Power"),
        "{asleep}"
    );
}

#[test]
fn a_crowd_of_owners_is_counted_and_the_largest_come_first() {
    let machine = Machine::one(Model::Mi300x);
    for pid in 100..120 {
        machine.start_rocm(pid, &format!("/system.slice/worker{pid}.service"), &[(0, 0, u64::from(pid) << 20)]);
    }
    let gpu = gpu(&machine.serve(&["--workload.limit", "15"]), 0);
    assert_eq!(gpu.matches(".service").count(), 8);
    assert_has(&gpu, &["worker119", "and 12 more"]);
}

#[test]
fn what_is_missing_is_named_with_its_remedy() {
    let machine = Machine::one(Model::Mi300x);
    machine.start_rocm(100, "/", &[(0, 0, 1 << 30)]);
    fs::remove_dir_all(machine.root().join("proc")).unwrap();
    assert_has(&page(&machine.serve(&[])), &["<strong>cpu is failing", "What is not shown", "mount the host's /proc"]);
}
