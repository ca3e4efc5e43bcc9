//! The page at `/`, as it is without its script. tests/browser runs that.

use std::fs;

use crate::support::{Client, Load, Machine, Model, Server, eventually};

/// With a space for each run of tags.
fn text(markup: &str) -> String {
    let parts: Vec<_> = markup.split('<').filter_map(|part| Some(part.split_once('>')?.1.trim())).collect();
    parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join(" ")
}

fn between(server: &Server, start: &str, end: &str) -> String {
    text(server.get("/", &[]).text().split_once(start).unwrap().1.split_once(end).unwrap().0)
}

fn page(server: &Server) -> String {
    between(server, "<body", "<script>")
}

fn verdict(server: &Server) -> String {
    between(server, r#"id="verdict""#, "</section>")
}

fn gpu(server: &Server, number: u16) -> String {
    between(server, &format!(r#"<tr id="gpu{number}""#), "</tr>")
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
    assert_has(&second, &["0000:15:00.0", "55 %", "67 °C hot spot", "432 of 750 W", "9.0 of 192.0 GiB"]);
    assert_has(&second, &["Unfit reset", "job 77 of 1001 9.0 GiB"]);
    assert!(first.contains("Fit") && !first.contains("job 77"), "{first}");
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
        let parts =
            ["60.5 of 64.5 GiB", "(VRAM): 512 MiB of 512 MiB", "(GTT): 60.0 of 64.0 GiB", "llama-server 60.0 GiB"];
        assert_has(&gpu(&machine.serve(&[]), 0), &parts);
    }
}

#[test]
fn it_names_its_node_and_says_when_programs_are_not_looked_at() {
    let machine = Machine::one(Model::Apu);
    let server = Server::start(machine.command(&["--workload.processes=false"]).env("NODE_NAME", "<b>node7"));
    assert_has(&page(&server), &["&lt;b&gt;node7 As of", "the chart's features.processes"]);
    assert!(!page(&machine.serve(&[])).contains("features.processes"));
}

#[test]
fn a_gpu_that_does_not_answer_or_sleeps_says_so_and_has_no_readings() {
    let machine = Machine::mi300x(2, (1, 9), 1);
    let server = machine.serve(&["--collect.timeout", "500ms"]);
    let _release = machine.hang(1, "gpu_metrics");
    let hung = eventually("the hang", || Some(gpu(&server, 1)).filter(|gpu| gpu.contains("Unknown not answering")));
    assert!(!hung.contains(" W") && !hung.contains("Fit"), "{hung}");
    assert_has(&verdict(&server), &["GPU 1 does not answer"]);

    let machine = Machine::one(Model::Radeon);
    machine.put(0, "power/runtime_status", "suspended\n");
    let asleep = gpu(&machine.serve(&[]), 0);
    assert!(asleep.contains("asleep") && !asleep.contains(" W"), "{asleep}");
}

#[test]
fn a_crowd_of_owners_is_counted_and_the_largest_come_first() {
    let machine = Machine::one(Model::Mi300x);
    for pid in 100..120 {
        machine.start_rocm(pid, &format!("/system.slice/worker{pid}.service"), &[(0, 0, u64::from(pid) << 20)]);
    }
    let gpu = gpu(&machine.serve(&["--workload.limit", "15"]), 0);
    assert_eq!(gpu.matches(".service").count(), 15);
    assert_has(&gpu, &["Fit", "and 14 more", "leaves out 5"]);
    assert!(gpu.find("worker119") < gpu.find("worker118"), "{gpu}");
}

#[test]
fn what_is_missing_is_named_with_its_remedy() {
    let machine = Machine::one(Model::Mi300x);
    machine.start_rocm(100, "/", &[(0, 0, 1 << 30)]);
    fs::remove_dir_all(machine.root().join("proc")).unwrap();
    assert_has(&page(&machine.serve(&[])), &["cpu (failing)", "What is not shown", "mount the host's /proc"]);
}

#[test]
fn a_standing_problem_keeps_its_event_and_its_job_while_later_faults_and_jobs_come() {
    let machine = Machine::one(Model::Mi300x);
    machine.write("dev/kmsg", "");
    machine.allocate(0, 11);
    let server = machine.serve(&[]);
    server.scrape();
    machine.log(0, &["GPU reset(1) failed"]);
    eventually("it is unfit", || verdict(&server).contains("It hit job 11").then_some(()));

    machine.allocate(0, 22);
    let fault =
        |pid| format!("amdgpu 0000:05:00.0: [gfxhub] page fault (pasid:9, for process a pid {pid} thread a pid 1)");
    machine.log_with_priority(3, (1..=20).map(fault));
    eventually("all have come", || (page(&server).matches("page_fault").count() == 20).then_some(()));
    let verdict = verdict(&server);
    assert!(verdict.contains("It hit job 11.") && !verdict.contains("22."), "{verdict}");
    assert_has(&between(&server, r#"id="events""#, "<details"), &["reset_failed", "Reboot"]);
}

#[test]
fn a_dead_port_is_a_warning_that_names_its_card() {
    let machine = Machine::one(Model::Mi300x);
    machine.node.write_nics(machine.root()).unwrap();
    let server = machine.serve(&["--health.sustain", "50ms"]);
    assert_has(&verdict(&server), &["The GPU is fit for work"]);
    machine.write(&format!("{}/state", machine.node.gpus[0].nic_port()), "1: DOWN");
    let warned = eventually("the warning", || Some(verdict(&server)).filter(|text| text.contains("nic_down")));
    assert_has(&warned, &["GPU 0 is fit for work, but has a warning", "ionic_0", "cable"]);
    assert_has(&gpu(&server, 0), &["ionic_0 down"]);
}

#[test]
fn two_programs_of_one_login_session_each_show_their_own_use() {
    let machine = Machine::one(Model::Mi300x);
    let start = |pid, name, bytes| {
        let session = "/user.slice/user-1000.slice/session-2.scope";
        machine.start(&machine.node.rocm_process(pid, name, session, &[(0, 0, bytes)]));
    };
    let (mut load, server) = (Load::new(&machine, 0), machine.serve(&[]));
    start(100, "early", 2 << 30);
    eventually("it is seen", || gpu(&server, 0).contains("early").then_some(()));
    load.run(3600.0, 500.0, 1.0);
    eventually("it has paid", || gpu(&server, 0).contains("500.0 Wh").then_some(()));
    start(101, "late", 1 << 30);
    let both = eventually("both are seen", || Some(gpu(&server, 0)).filter(|gpu| gpu.contains("late")));
    assert_eq!(both.matches("500.0 Wh").count(), 1, "{both}");
}

#[test]
fn a_gpu_that_falls_silent_hits_the_job_that_it_has_then_and_is_not_called_idle() {
    let machine = Machine::one(Model::Mi300x);
    machine.write("dev/kmsg", "");
    machine.allocate(0, 11);
    let server = machine.serve(&["--health.sustain", "300ms"]);
    server.scrape();
    machine.log(0, &["GPU reset begin!", "GPU reset(2) succeeded!"]);
    eventually("the reset", || page(&server).contains("It hit job 11").then_some(()));
    machine.allocate(0, 22);
    eventually("the new job has run", || gpu(&server, 0).contains("2 s, 100 % idle").then_some(()));

    let _restore = machine.refuse(0);
    let hit = r#"amd_gpu_workload_events_total{job_id="22",event="unresponsive"}"#;
    eventually("the event", || (server.scrape().count(hit) == 1).then_some(()));
    assert_has(&verdict(&server), &["GPU 0 is unfit", "It hit job 22."]);
    assert!(!gpu(&server, 0).contains("idle"), "{}", gpu(&server, 0));
}

#[test]
fn gpus_that_fail_together_are_named_together() {
    let machine = Machine::mi300x(3, (1, 9), 1);
    machine.write("dev/kmsg", "");
    let server = machine.serve(&[]);
    for (gpu, heading) in [(0, "GPU 0 is unfit"), (2, "GPUs 0, 2 are unfit"), (1, "All 3 GPUs are unfit")] {
        machine.log(gpu, &["GPU reset(1) failed"]);
        let verdict = eventually(heading, || Some(verdict(&server)).filter(|text| text.contains(heading)));
        assert!(!verdict.contains("a look"), "{verdict}");
    }
    assert!(!page(&server).contains("free"));
}

#[test]
fn a_gpu_whose_port_was_never_up_stands_out_from_the_others() {
    let machine = Machine::mi300x(2, (1, 9), 1);
    machine.node.write_nics(machine.root()).unwrap();
    machine.write(&format!("{}/state", machine.node.gpus[1].nic_port()), "1: DOWN");
    assert_has(&verdict(&machine.serve(&[])), &["All 2 GPUs are fit", "The network of GPU 1 is down."]);
}

#[test]
fn slow_gpus_stand_out_even_where_they_are_the_most() {
    let machine = Machine::mi300x(3, (1, 9), 1);
    let run_at = |megahertz: [u64; 3]| {
        for (gpu, clock) in megahertz.into_iter().enumerate() {
            machine
                .edit(gpu, |values| _ = values.set_all("current_gfxclk", [clock; 8]).set("average_gfx_activity", 100));
        }
        verdict(&machine.serve(&[]))
    };
    let mostly_slow = run_at([1200, 2000, 1200]);
    assert_has(&mostly_slow, &["GPU 0 runs 40 % slower", "GPU 2 runs 40 % slower"]);
    assert!(!mostly_slow.contains("GPU 1"), "{mostly_slow}");
    assert!(!run_at([1700, 2000, 1700]).contains("slower"));
}

#[test]
fn a_problem_that_has_not_lasted_yet_is_worth_a_look() {
    let machine = Machine::one(Model::Mi300x);
    machine.set(0, &[("temperature_hotspot", 104)]);
    let parts = ["fit for work", "GPU 0 fails the temperature check now, and is unfit if that lasts."];
    assert_has(&verdict(&machine.serve(&[])), &parts);
}
