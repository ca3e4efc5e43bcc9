//! `capture`, unpacked by the system's tar and replayed.

use std::{
    fs,
    os::unix::fs::symlink,
    path::{Path, PathBuf},
    process::Command,
};

use serde_json::Value;
use tempfile::TempDir;

use crate::support::{Cper, Machine, Model, Node, Preset, Run, Scrape, exporter};

const REPLACED_LABELS: [&str; 11] = [
    "uuid",
    "serial",
    "fru_id",
    "pod",
    "namespace",
    "container",
    "container_id",
    "job_user",
    "job_partition",
    "unit",
    "program",
];

struct Capture(TempDir);

impl Capture {
    fn of(command: &mut Command) -> Self {
        let folder = TempDir::new().unwrap();
        Run::of(command.current_dir(&folder)).succeeded();
        Self::unpack(&folder.path().join("amd-exporter-capture.tar.gz"))
    }

    fn unpack(archive: &Path) -> Self {
        let folder = TempDir::new().unwrap();
        Run::of(Command::new("tar").arg("-xzf").arg(archive).current_dir(&folder)).succeeded();
        Self(folder)
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join("amd-exporter-capture").join(name)
    }

    fn replay(&self, poll: &str) -> Run {
        let flags: Vec<String> = serde_json::from_value(self.manifest()["replay_flags"].take()).unwrap();
        Run::of(exporter(&["once", "--path.rootfs"]).arg(self.path(poll)).args(flags))
    }

    fn manifest(&self) -> Value {
        serde_json::from_slice(&fs::read(self.path("capture.json")).unwrap()).unwrap()
    }

    /// Every name, link target and all content.
    fn everything(&self) -> String {
        let mut shell = Command::new("sh");
        Run::of(shell.args(["-c", "find . -printf '%p %l\\n' && find . -type f -exec cat {} +"]).current_dir(&self.0))
            .succeeded()
            .into()
    }
}

/// Each sample, with a mark in place of each value that a capture replaces.
fn unnamed(scrape: &Scrape) -> Vec<String> {
    let samples = scrape.0.iter().filter(|((name, _), _)| name != "amd_exporter_source_duration_seconds");
    // A capture leaves out the host's settings, since the kernel's command line can hold secrets.
    let samples = samples.filter(|((_, labels), _)| {
        !labels.contains_key("setting") && !labels.values().any(|text| text == "host_settings")
    });
    let line = |((name, labels), value): (&(String, _), _)| {
        let mut labels = std::collections::BTreeMap::<String, String>::clone(labels);
        labels.iter_mut().filter(|(key, _)| REPLACED_LABELS.contains(&key.as_str())).for_each(|(_, text)| text.clear());
        format!("{name}{labels:?} {value}")
    };
    let mut lines = Vec::from_iter(samples.map(line));
    lines.sort_unstable();
    lines
}

#[track_caller]
fn expect_alike(replayed: &Scrape, live: &Scrape) {
    let (replayed, live) = (unnamed(replayed), unnamed(live));
    let only_in = |these: &[String], those: &[String]| these.iter().find(|line| !those.contains(line)).cloned();
    assert_eq!((only_in(&replayed, &live), only_in(&live, &replayed), replayed.len()), (None, None, live.len()));
}

#[test]
fn both_polls_replay_every_series_and_hold_no_serial_or_name() {
    for preset in [Preset::Mi300x, Preset::Mi300xCpx, Preset::Radeon, Preset::Apu] {
        let machine = Machine::of(Node::demo(preset));
        machine.node.write_tenants(machine.root()).unwrap();
        machine.write("etc/passwd", "hilde:x:1000:1000::/:\n");
        let (live, capture) = (machine.once(), Capture::of(&mut machine.command(&["capture"])));
        assert!(live.count("amd_gpu_workload_info") > 2);
        for poll in ["", "later"] {
            let run = capture.replay(poll);
            expect_alike(&run.scrape(), &live);
            assert!(!run.log.contains("file="), "{}", run.log);
        }
        let everything = capture.everything();
        let labels = live.0.keys().flat_map(|(_, labels)| labels);
        let names = labels.filter(|(key, _)| REPLACED_LABELS.contains(&key.as_str())).map(|(_, text)| text.as_str());
        let id = 0x5eed_0000_0000_0a00_u64.to_string();
        for name in
            names.filter(|name| !["gpu", "session-2.scope"].contains(name)).chain(["hilde", "5eed0000", &id, "python3"])
        {
            assert!(!everything.contains(name), "{name}");
        }
    }
}

#[test]
fn no_link_keeps_a_target_that_could_hold_a_name() {
    let machine = Machine::one(Model::Radeon);
    machine.start_rocm(10, "/lxc.payload.acme/a.service", &[(0, 0, 1 << 30)]);
    let link = |path: &str, target: &str| symlink(target, machine.root().join(path)).unwrap();
    fs::remove_file(machine.root().join("proc/10/fd/3")).unwrap();
    link("proc/10/fd/3", "/home/acme/rootfs/dev/dri/renderD128");
    machine.write("srv/acme/0", r#"{"SLURM_JOB_ID": "47"}"#);
    machine.write("run/other", "");
    link("run/exporter", "../srv/acme");
    let capture = Capture::of(&mut machine.command(&["capture"]));
    expect_alike(&capture.replay("").scrape(), &machine.once());
    assert!(!capture.everything().contains("acme"));
}

#[test]
fn the_polls_are_a_second_apart() {
    let capture = Capture::of(&mut exporter(&["capture", "--demo=radeon"]));
    let manifest = capture.manifest();
    assert!(manifest["seconds_apart"].as_f64() >= Some(1.0) && manifest["simulated"] == true, "{manifest}");
    let [first, later] = ["", "later"].map(|poll| capture.replay(poll).scrape().value("amd_gpu_energy_joules_total"));
    assert!(later > first);
}

#[test]
fn only_what_the_exporter_reads_is_taken_and_a_sleeping_gpu_is_not_woken() {
    let machine = Machine::one(Model::Radeon);
    machine.put(0, "pcie_bw", "1 1 128\n");
    machine.put(0, "power/runtime_status", "suspended\n");
    let watch = machine.watch(0, &["", "hwmon/"]);
    let capture = Capture::of(&mut machine.command(&["capture"]));
    capture.replay("").scrape().expect("amd_gpu_suspended 1");
    let seen = capture.everything() + &String::from_iter(watch.touched());
    assert!(seen.contains("mem_info_vram_used") && !seen.contains("pcie_bw") && !seen.contains("gpu_metrics"));
}

#[test]
fn files_that_hang_or_fail_are_named_and_the_other_gpus_are_whole() {
    let machine = Machine::mi300x(3, (1, 9), 1);
    let (_hung, _refusing) = (machine.hang(0, "gpu_metrics"), machine.refuse(1));
    let capture = Capture::of(&mut machine.command(&["capture", "--collect.timeout", "2s"]));
    let why =
        |gpu: usize| capture.manifest()["unread"][format!("{}/gpu_metrics", machine.node.gpus[gpu].folder())].clone();
    assert_eq!(
        [why(0), why(1), why(2)],
        ["it did not answer".into(), "Is a directory (os error 21)".into(), Value::Null]
    );
    assert_eq!(capture.replay("").scrape().values("amd_gpu_up"), [0.0, 0.0, 1.0]);
}

#[test]
fn a_file_that_is_kept_open_is_named_too_if_it_hangs() {
    let (machine, path) = (Machine::with([]), "sys/devices/system/cpu/online");
    let _hung = Machine::hang_at(machine.root().join(path));
    let capture = Capture::of(&mut machine.command(&["capture", "--collect.timeout", "1s"]));
    assert_eq!(capture.manifest()["unread"][path], "it did not answer");
}

#[test]
fn a_narrowed_capture_replays_no_more_than_it_holds() {
    let machine = Machine::mi300x(4, (1, 9), 1);
    let address = machine.node.gpus[3].address();
    for narrowing in [
        ["--devices", &format!("1,{address}")],
        ["--metrics", "temp,clock"],
        ["--metrics", "none"],
        ["--workload.processes=false", "--log.level=info"],
    ] {
        let run = Capture::of(machine.command(&["capture"]).args(narrowing)).replay("");
        expect_alike(&run.scrape(), &Run::of(machine.command(&["once"]).args(narrowing)).scrape());
    }
}

#[test]
fn it_goes_to_standard_output_on_request_and_never_over_a_file() {
    let machine = Machine::one(Model::Apu);
    let path = machine.root().join("my capture.tgz");
    fs::write(&path, machine.command(&["capture", "-"]).output().unwrap().stdout).unwrap();
    expect_alike(&Capture::unpack(&path).replay("").scrape(), &machine.once());
    machine.run(&["capture", path.to_str().unwrap()]).expect_refusal(&["my capture.tgz exists"]);
}

#[test]
fn a_capture_of_format_1_still_replays() {
    let capture = Capture::unpack(&Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/exporter/capture-1.tar.gz"));
    assert_eq!(capture.manifest()["format"], 1);
    for poll in ["", "later"] {
        let scrape = capture.replay(poll).scrape();
        scrape.expect("amd_gpu_up 1 \n amd_gpu_info{gfx_target=\"gfx1030\"} 1 \n amd_gpu_pcie_link_width 16");
        let families = ["amd_gpu_power_watts", "amd_gpu_workload_info", "amd_cpu_frequency_hertz"];
        assert_eq!(families.map(|name| scrape.count(name)), [1, 3, 8]);
    }
}

#[test]
fn the_form_for_support_has_one_gpus_evidence_and_names_no_job() {
    let machine = Machine::mi300x(2, (1, 9), 1);
    let bad_pages = "0x00012345 : 0x00001000 : R\n";
    machine.write("dev/kmsg", "");
    machine.put(1, "ras/gpu_vram_bad_pages", bad_pages);
    machine.node.gpus[1].write_cper_ring(machine.root(), &[Cper::FATAL_HBM]).unwrap();
    machine.allocate(1, 987_654);
    machine.log(0, &["GPU reset(1) failed"]);
    machine.log(1, &["RAS records:144 exceed threshold:128"]);
    let archive = machine.root().join("support.tar.gz");
    let ask = |gpu: &str| Run::of(machine.command(&["capture", "--for-support", gpu]).arg(&archive));
    ask("5").expect_refusal(&["takes one GPU"]);
    assert!(ask("1").succeeded().contains("serial SIMULATED001"));

    let capture = Capture::unpack(&archive);
    let read = |name: &str| fs::read(capture.0.path().join("amd-gpu-support").join(name)).unwrap();
    let gpu: Value = serde_json::from_slice(&read("gpu.json")).unwrap();
    assert_eq!([&gpu["serial"], &gpu["afids"][0]["afid"]], [&Value::from("SIMULATED001"), &20.into()]);
    let kinds: Vec<_> = gpu["events"].as_array().unwrap().iter().map(|event| &event["kind"]).collect();
    assert!(kinds.contains(&&"bad_page_limit".into()) && !kinds.contains(&&"reset_failed".into()), "{gpu}");
    assert!(gpu["firmware"].get("smc").is_some(), "{gpu}");
    assert_eq!(read("bad_pages.txt"), bad_pages.as_bytes());
    assert!(read("cper/000.cper").starts_with(b"CPER"));
    assert!(!gpu.to_string().contains("987654") && !gpu.to_string().contains("SIMULATED000"), "{gpu}");
}
