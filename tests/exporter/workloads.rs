//! What processes use of the GPUs, and whose they are.

use std::{fs, os::unix::fs::symlink};

use crate::support::{Client, Machine, Model, Process, Server, Watch, eventually};

const GIB: u64 = 1 << 30;
const INFO: &str = "amd_gpu_workload_info";
const GFX_TIME: &str = r#"amd_gpu_workload_engine_seconds_total{engine="gfx"}"#;
const JOB: &str = "/system.slice/slurmstepd.scope/job_4711/step_0/user/task_0";
const SERVICE: &str = "/system.slice/render.service";

fn node(gpus: usize) -> Machine {
    Machine::mi300x(gpus, (1, 9), 1)
}

fn drawing(pid: u32, name: &str, cgroup: &str, client: Client) -> Process {
    Process { pid, name: name.into(), cgroup: cgroup.into(), clients: vec![client], ..Process::default() }
}

fn client(id: u64, gfx_seconds: u64) -> Client {
    Client { id, vram_bytes: GIB, gtt_bytes: 4096, gfx_nanoseconds: gfx_seconds * 1_000_000_000, ..Client::default() }
}

fn quick_scans(machine: &Machine) -> Server {
    machine.serve(&["--workload.scan-interval", "50ms"])
}

#[test]
fn each_kind_of_owner_is_named_and_only_on_the_gpus_that_it_uses() {
    let machine = node(3);
    let (of_pod, of_docker) = ("1f".repeat(32), "a7".repeat(32));
    machine.write(&format!("var/log/containers/train-0_ml_trainer-{of_pod}.log"), "");
    machine.write("etc/passwd", "root:x:0:0::/root:/bin/sh\r\ngrad:x:1001:100::/home/grad:/bin/sh\r\n");
    machine.start_rocm(100, &format!("/../../pod{}/{of_pod}", "0".repeat(32)), &[(0, 0, 9 * GIB), (1, 0, GIB)]);
    machine.start_rocm(101, JOB, &[(1, 0, 2 * GIB)]);
    machine.start_rocm(102, JOB, &[(1, 0, 3 * GIB)]);
    machine.start_rocm(103, &format!("/system.slice/docker-{of_docker}.scope"), &[(2, 0, 4 * GIB)]);
    machine.start_rocm(104, "/system.slice/ollama.service", &[(2, 0, 5 * GIB)]);
    machine.start_rocm(105, "/user.slice/user-1001.slice/session-3.scope", &[(2, 0, 6 * GIB)]);
    machine.start(&machine.node.rocm_process(106, r#"a "b\ c"#, "/", &[(2, 0, 7 * GIB)]));
    let scrape = machine.once();
    scrape.expect(
        r#"amd_gpu_workload_info{device="0",kind="pod",namespace="ml",pod="train-0",container="trainer",container_id="",pid=""} 1
        amd_gpu_workload_memory_bytes{device="0",pod="train-0",pool="vram"} 9663676416
        amd_gpu_workload_memory_bytes{device="1",pod="train-0",pool="vram"} 1073741824
        amd_gpu_workload_memory_bytes{device="1",kind="job",job_id="4711",job_user="grad",unit="",pool="vram"} 5368709120
        amd_gpu_workload_memory_bytes{device="1",job_id="4711",pool="gtt"} 4194304
        amd_gpu_workload_memory_bytes{kind="container",container_id="a7a7a7a7a7a7",unit="",pool="vram"} 4294967296
        amd_gpu_workload_memory_bytes{kind="unit",unit="ollama.service",program="",pool="vram"} 5368709120
        amd_gpu_workload_memory_bytes{kind="unit",unit="session-3.scope",program="python3",pool="vram"} 6442450944
        amd_gpu_workload_memory_bytes{kind="program",program="a \"b\\ c",pool="vram"} 7516192768
        amd_gpu_workload_engine_seconds_total absent
        amd_gpu_workload_compute_units absent
        amd_exporter_source_up{source="processes"} 1
        amd_exporter_source_up{source="kubelet"} absent
        amd_exporter_source_up{source="slurm_prolog"} absent"#,
    );
    assert_eq!(scrape.count(INFO), 7);
    assert!(scrape.0.keys().all(|(name, labels)| name.contains("workload") || !labels.contains_key("pod")));
}

#[test]
fn a_job_named_by_its_sluid_gets_its_number_from_the_steps_daemon_alone() {
    let machine = node(1);
    let cgroup = |sluid| format!("/system.slice/slurmstepd.scope/{sluid}/step_0/user/task_0");
    for (daemon, uid, sluid) in [(50, 0, "sEKNKTV3WPV500"), (60, 1001, "sEKNKTV3WPV600")] {
        machine.start(&Process { pid: daemon, uid, name: "slurmstepd".into(), ..Process::default() });
        machine.write(&format!("proc/{daemon}/cmdline"), "slurmstepd: [812.batch]\0\0\0");
        machine.start(&Process { pid: daemon + 1, parent: daemon, name: "bash".into(), ..Process::default() });
        machine.start(&Process {
            parent: daemon + 1,
            ..machine.node.rocm_process(daemon + 2, "a.out", &cgroup(sluid), &[(0, 0, GIB)])
        });
    }
    let scrape = machine.once();
    assert_eq!(
        (scrape.labels(INFO, "job_id"), scrape.labels(INFO, "job_user")),
        (vec!["812", "sEKNKTV3WPV600"], vec!["1001"])
    );
}

#[test]
fn nothing_counts_twice() {
    let machine = node(2);
    let parent = machine.node.rocm_process(200, "python3", JOB, &[(0, 0, 9 * GIB)]);
    machine.start(&Process { clients: parent.clients.repeat(2), ..parent.clone() });
    // A forked loader has its parent's descriptors, and a lower id after a wrap.
    machine.start(&Process { pid: 150, kfd_vram: Vec::new(), ..parent });
    let shared = Client { gpu: 1, ..client(7, 3) };
    machine.start(&drawing(1, "systemd", "/init.scope", shared));
    machine.start(&drawing(300, "sway", "/", shared));
    let scrape = machine.once();
    scrape.expect(
        r#"amd_gpu_workload_memory_bytes{device="0",pool="vram"} 9663676416
        amd_gpu_workload_memory_bytes{device="0",pool="gtt"} 2097152
        amd_gpu_workload_memory_bytes{device="1",pool="vram",program="sway"} 1073741824
        amd_gpu_workload_engine_seconds_total{device="1",engine="gfx"} 3"#,
    );
    assert_eq!(scrape.count(INFO), 2);
}

#[test]
fn further_contexts_add_up_and_a_queue_alone_is_use() {
    let machine = node(2);
    machine.start_rocm(10, JOB, &[(0, 0, GIB)]);
    machine.write("sys/class/kfd/kfd/proc/10/context_0/vram_40000", "1024\n");
    machine.start_rocm(11, SERVICE, &[(1, 0, 0)]);
    machine.once().expect(
        r#"amd_gpu_workload_memory_bytes{device="0",pool="vram"} 1073742848
        amd_gpu_workload_memory_bytes{device="1",pool="vram"} 0"#,
    );
}

#[test]
fn partitions_are_told_by_kfd_or_where_that_is_hidden_by_the_render_node() {
    let machine = Machine::mi300x(2, (1, 9), 4);
    let process = machine.node.rocm_process(10, "python3", JOB, &[(1, 2, GIB)]);
    machine.start(&process);
    machine.once().expect(r#"amd_gpu_workload_memory_bytes{device="1",partition="2",pool="vram"} 1073741824"#);

    fs::remove_dir_all(machine.root().join("sys/class/kfd/kfd/topology/nodes")).unwrap();
    machine.once().expect(r#"amd_gpu_workload_memory_bytes{device="1",partition="2",pool="vram"} 1073741824"#);
    fs::remove_dir_all(machine.root().join("proc/10/fd")).unwrap();
    let run = machine.run(&["once"]);
    assert!(run.scrape().count(INFO) == 0 && run.log.contains("CAP_SYS_PTRACE"), "{}", run.log);
}

#[test]
fn a_server_follows_processes_as_they_start_grow_move_and_end() {
    let machine = node(2);
    let server = machine.serve(&["--workload.scan-interval", "1h"]);
    let vram =
        |device| server.scrape().values(&format!(r#"amd_gpu_workload_memory_bytes{{device="{device}",pool="vram"}}"#));
    let descriptors = server.count("fd");
    machine.start_rocm(10, SERVICE, &[(0, 0, 1024)]);
    assert_eq!([vram(0), vram(1)], [vec![1024.0], vec![]]);
    machine.start_rocm(10, JOB, &[(0, 0, 2048), (1, 0, 4096)]);
    assert_eq!([vram(0), vram(1)], [[2048.0], [4096.0]]);
    assert_eq!(server.scrape().labels(INFO, "kind"), ["job"]);

    machine.end(10);
    let scrape = server.scrape();
    scrape.expect("amd_gpu_workload_info absent\namd_exporter_source_up{source=\"processes\"} 1");
    eventually("its files are closed", || (server.count("fd") <= descriptors).then_some(()));
    assert_eq!(server.times_logged("level=warn"), 0);
}

#[test]
fn engine_time_starts_at_zero_and_never_falls_as_a_units_processes_come_and_go() {
    let machine = Machine::one(Model::Radeon);
    machine.start(&drawing(10, "ffmpeg", SERVICE, client(1, 100)));
    let server = quick_scans(&machine);
    let await_total =
        |seconds: f64| eventually("the total", || (server.scrape().values(GFX_TIME) == [seconds]).then_some(()));
    assert_eq!(server.scrape().value(GFX_TIME), 0.0);
    machine.start(&drawing(10, "ffmpeg", SERVICE, client(1, 102)));
    machine.start(&drawing(11, "ffmpeg", SERVICE, client(2, 0)));
    eventually("it is found", || {
        (server.scrape().values("amd_gpu_workload_memory_bytes").contains(&2_147_483_648.0)).then_some(())
    });
    machine.start(&drawing(11, "ffmpeg", SERVICE, client(2, 5)));
    await_total(7.0);
    machine.end(10);
    machine.start(&drawing(11, "ffmpeg", SERVICE, client(2, 4)));
    assert_eq!(server.scrape().value(GFX_TIME), 7.0);
    machine.start(&drawing(11, "ffmpeg", SERVICE, client(2, 6)));
    await_total(8.0);
    machine.end(11);
    assert_eq!(server.scrape().count(INFO), 0);
}

#[test]
fn an_old_process_that_opens_a_gpu_is_found_but_is_not_looked_at_in_every_scan() {
    let machine = Machine::one(Model::Radeon);
    (100..740).for_each(|pid| machine.start(&Process { pid, name: "idle".into(), ..Process::default() }));
    let server = quick_scans(&machine);
    (0..3).for_each(|_| drop(server.scrape()));
    let watch = Watch::new([machine.root().join("proc/100")]);
    (0..20).for_each(|_| drop(server.scrape()));
    assert_eq!(watch.folders_opened(), 2);
    machine.start(&drawing(100, "browser", "/", client(1, 1)));
    eventually("it is found", || (server.scrape().labels(INFO, "program") == ["browser"]).then_some(()));
}

#[test]
fn our_own_children_are_left_out() {
    let machine = node(1);
    symlink("77", machine.root().join("proc/self")).unwrap();
    machine.start(&Process { parent: 77, ..machine.node.rocm_process(78, "amd-exporter", SERVICE, &[(0, 0, GIB)]) });
    assert_eq!(machine.once().count(INFO), 0);
}

#[test]
fn without_the_hosts_proc_memory_is_still_served_and_the_need_is_said_once() {
    let machine = node(1);
    machine.start_rocm(10, JOB, &[(0, 0, GIB)]);
    fs::remove_dir_all(machine.root().join("proc/10")).unwrap();
    let server = machine.serve(&[]);
    for _ in 0..3 {
        server.scrape().expect(
            r#"amd_gpu_workload_memory_bytes{kind="unknown",pool="vram"} 1073741824
            amd_gpu_workload_memory_bytes{pool="gtt"} absent
            amd_exporter_source_up{source="processes"} 0"#,
        );
    }
    assert_eq!([server.times_logged("the host's /proc"), server.times_logged("level=warn")], [1, 1]);
}

#[test]
fn a_process_that_ends_in_mid_read_is_no_fault() {
    let machine = node(1);
    machine.start_rocm(9, SERVICE, &[(0, 0, GIB)]);
    let server = machine.serve(&[]);
    machine.start_rocm(10, JOB, &[(0, 0, GIB)]);
    fs::remove_dir_all(machine.root().join("proc/10")).unwrap();
    server.scrape().expect("amd_gpu_workload_info 1\namd_exporter_source_up{source=\"processes\"} 1");
    machine.write("sys/class/kfd/kfd/proc/10/vram_40000", "");
    server.scrape().expect("amd_gpu_workload_info 1");
}

#[test]
fn a_process_whose_files_block_costs_only_what_they_would_tell() {
    let machine = node(3);
    machine.start_rocm(10, JOB, &[(0, 0, GIB)]);
    machine.start(&drawing(11, "ffmpeg", "/", Client { gpu: 1, ..client(1, 100) }));
    machine.start_rocm(12, SERVICE, &[(2, 0, GIB)]);
    let server = machine.serve(&["--collect.timeout", "2s"]);
    let hang = |pid| Machine::hang_at(machine.root().join(format!("proc/{pid}/fdinfo/3")));
    machine.start(&drawing(11, "ffmpeg", "/", Client { gpu: 1, ..client(1, 107) }));
    let releases = [hang(10), hang(11)];
    let is_down = || server.scrape().value(r#"amd_exporter_source_up{source="processes"}"#) == 0.0;
    eventually("a poll meets the files that block", || is_down().then_some(()));
    for _ in 0..3 {
        server.scrape().expect(
            r#"amd_exporter_source_up{source="processes"} 0
            amd_gpu_workload_memory_bytes{job_id="4711",pool="vram"} 1073741824
            amd_gpu_workload_memory_bytes{job_id="4711",pool="gtt"} absent
            amd_gpu_workload_info{program="ffmpeg"} 1
            amd_gpu_workload_memory_bytes{program="ffmpeg"} absent
            amd_gpu_workload_memory_bytes{unit="render.service",pool="gtt"} 2097152"#,
        );
    }
    assert_eq!(server.thread_names().iter().filter(|name| name.trim() == "processes").count(), 3);
    assert_eq!(server.times_logged("do not answer"), 1);
    releases.into_iter().for_each(|release| release());
    eventually("it is back", || (server.scrape().values(GFX_TIME) == [7.0]).then_some(()));
}

#[test]
fn a_process_that_blocks_from_the_start_hides_no_other() {
    for file in ["fdinfo/3", "status", "cgroup"] {
        let machine = node(1);
        machine.start_rocm(10, SERVICE, &[(0, 0, GIB)]);
        machine.start_rocm(11, JOB, &[(0, 0, 2 * GIB)]);
        let _never_released = Machine::hang_at(machine.root().join("proc/10").join(file));
        let scrape = machine.run(&["once", "--collect.timeout", "2s"]).scrape();
        scrape.expect(r#"amd_gpu_workload_memory_bytes{job_id="4711",pool="vram"} 2147483648"#);
        assert_eq!(scrape.count(r#"amd_gpu_workload_memory_bytes{pool="vram"}"#), 2);
    }
}

#[test]
fn more_blocked_processes_than_there_are_threads_for_hide_no_other_owner() {
    let machine = node(2);
    for pid in 10..44 {
        machine.start_rocm(pid, SERVICE, &[(0, 0, GIB)]);
        let _never_released = Machine::hang_at(machine.root().join(format!("proc/{pid}/fdinfo/3")));
    }
    machine.start_rocm(50, JOB, &[(1, 0, GIB)]);
    let server = machine.serve(&["--collect.timeout", "2s"]);
    let memory = r#"amd_gpu_workload_memory_bytes{job_id="4711",pool="vram"}"#;
    assert_eq!(eventually("the job is named", || server.scrape().values(memory).pop()), GIB as f64);
}

#[test]
fn a_user_whose_look_up_fails_or_hangs_is_a_number_until_it_works() {
    for hangs in [false, true] {
        let machine = node(1);
        machine.start_rocm(10, JOB, &[(0, 0, GIB)]);
        machine.write("etc/passwd", "");
        let release = hangs.then(|| Machine::hang_at(machine.root().join("etc/passwd")));
        let server = machine.serve(&[]);
        assert_eq!(server.scrape().labels(INFO, "job_user"), ["1001"]);
        release.into_iter().for_each(|release| release());
        machine.write("etc/passwd", "grad:x:1001:100::/:/bin/sh\n");
        eventually("it has a name", || (server.scrape().labels(INFO, "job_user") == ["grad"]).then_some(()));
    }
}

#[test]
fn a_name_that_is_cut_inside_a_character_keeps_the_rest() {
    let machine = node(1);
    machine.start_rocm(10, "/", &[(0, 0, GIB)]);
    fs::write(machine.root().join("proc/10/status"), [b"Name:\t", &"обучение".as_bytes()[..15], b"\n"].concat())
        .unwrap();
    assert_eq!(machine.once().labels(INFO, "program"), ["обучени"]);
}

#[test]
fn system_containers_that_run_the_same_unit_stay_apart() {
    let machine = node(1);
    machine.start_rocm(10, &format!("/lxc/201/ns{SERVICE}"), &[(0, 0, GIB)]);
    machine.start_rocm(11, &format!("/lxc.payload.second{SERVICE}"), &[(0, 0, GIB)]);
    assert_eq!(machine.once().labels(r#"amd_gpu_workload_info{kind="container"}"#, "container_id"), ["201", "second"]);
}

#[test]
fn a_render_node_is_found_under_other_paths() {
    for path in [
        "/gpu0",
        "/mnt/dri/first",
        "/dev/gpu0",
        "/var/lib/lxc/a/rootfs/dev/dri/renderD128",
        "/gpus/card1",
        "/renderD128 (deleted)",
    ] {
        let machine = Machine::one(Model::Radeon);
        machine.start(&drawing(10, "ffmpeg", SERVICE, client(1, 3)));
        fs::remove_file(machine.root().join("proc/10/fd/3")).unwrap();
        symlink(path, machine.root().join("proc/10/fd/3")).unwrap();
        assert_eq!(machine.once().values(GFX_TIME), [3.0], "{path}");
    }
}

#[test]
fn occupancy_is_read_only_on_request_and_never_from_a_gpu_in_reset() {
    let machine = node(1);
    machine.start_rocm(10, JOB, &[(0, 0, GIB)]);
    machine.start_rocm(11, JOB, &[(0, 0, GIB)]);
    let watch = Watch::new(["", "stats_40000"].map(|name| machine.root().join("sys/class/kfd/kfd/proc/10").join(name)));
    machine.once();
    assert_eq!(watch.touched(), ["evicted_ms", "vram_40000"].map(String::from).into());
    machine
        .run(&["once", "--workload.occupancy"])
        .scrape()
        .expect(r#"amd_gpu_workload_compute_units{job_id="4711"} 304"#);

    watch.touched();
    machine.remove(0, &["power_dpm_force_performance_level"]);
    machine.run(&["once", "--workload.occupancy"]).scrape().expect("amd_gpu_workload_compute_units absent");
    assert!(!watch.touched().contains("cu_occupancy"));
    machine.run(&["once", "--metrics", "health,mem_usage"]).succeeded();
    let scrape = machine.run(&["once", "--workload.processes=false"]).scrape();
    scrape.expect("amd_gpu_workload_info absent\namd_exporter_source_up{source=\"processes\"} absent");
    assert_eq!(watch.touched().len(), 0);
}

#[test]
fn process_ids_are_labels_on_request_and_the_series_have_a_limit() {
    let machine = node(2);
    (1..=5).for_each(|pid| machine.start_rocm(pid, JOB, &[(0, 0, u64::from(pid) * GIB)]));
    machine.write("run/exporter/1", r#"{"SLURM_JOB_ID": "9"}"#);
    assert_eq!(machine.once().count(INFO), 2);
    let scrape = machine.run(&["once", "--workload.pids", "--workload.limit", "3"]).scrape();
    assert_eq!((scrape.labels(INFO, "pid"), scrape.labels(INFO, "job_id")), (vec!["4", "5"], vec!["4711", "9"]));
    assert_eq!(scrape.values("amd_gpu_workloads_omitted"), [3.0, 0.0]);
    machine.run(&["once", "--workload.pids=maybe"]).expect_refusal(&["--workload.pids", "true, false"]);
    machine.run(&["once", "--workload.scan-interval", "0s"]).expect_refusal(&["no duration"]);
}

#[test]
fn a_card_node_and_a_render_node_of_one_owner_are_one_series() {
    let machine = Machine::one(Model::Radeon);
    machine.start(&Process { clients: vec![client(1, 1), client(2, 2)], ..drawing(10, "Xorg", SERVICE, client(1, 1)) });
    fs::remove_file(machine.root().join("proc/10/fd/3")).unwrap();
    symlink("/dev/dri/card1", machine.root().join("proc/10/fd/3")).unwrap();
    assert_eq!(machine.once().values(GFX_TIME), [3.0]);
}

#[test]
fn a_count_of_kfds_that_has_wrapped_is_taken_from_the_client() {
    let machine = node(2);
    machine.start_rocm(10, JOB, &[(1, 0, GIB)]);
    machine.write("sys/class/kfd/kfd/proc/10/vram_40008", "18446744073709547520\n");
    machine
        .once()
        .expect("amd_gpu_workload_info 1\namd_gpu_workload_memory_bytes{device=\"1\",pool=\"vram\"} 1073754112");
}

#[test]
fn memory_that_orphans_hold_for_a_parent_that_has_ended_counts_once() {
    let machine = node(2);
    machine.start(&Process { pid: 2, name: "kthreadd".into(), ..Process::default() });
    let parent = machine.node.rocm_process(10, "python3", JOB, &[(1, 0, GIB)]);
    machine.start(&parent);
    machine.start(&Process { pid: 11, kfd_vram: Vec::new(), ..parent });
    for (gone, kind) in [("proc/10", "job"), ("proc/11/fd", "unknown")] {
        fs::remove_dir_all(machine.root().join(gone)).unwrap();
        let scrape = machine.once();
        scrape.expect("amd_gpu_workload_info 1\namd_exporter_source_up{source=\"processes\"} 1");
        assert_eq!(scrape.labels(INFO, "kind"), [kind]);
    }
}

#[test]
fn a_job_has_one_user_even_if_root_runs_part_of_it() {
    let machine = node(2);
    machine.start(&Process { uid: 0, ..machine.node.rocm_process(10, "check", JOB, &[(0, 0, GIB)]) });
    machine.start_rocm(11, JOB, &[(1, 0, GIB)]);
    assert_eq!(machine.once().labels(INFO, "job_user"), ["1001"]);
}
