//! `doctor`.

use std::fs;

use crate::support::{Kubelet, Machine, Model, Run, Sdk, StandIn, exporter};

/// Each line with its verdict and subject, and single spaces. Only problems fail the run.
#[track_caller]
fn expect(run: &Run, problems: usize, lines: &[(&str, &str)]) {
    let said = Vec::from_iter(run.output.lines().map(|line| Vec::from_iter(line.split_whitespace()).join(" ")));
    for (start, part) in lines {
        assert!(
            said.iter().any(|line| line.starts_with(start) && line.contains(part)),
            "{start} {part}\n{}",
            run.output
        );
    }
    assert_eq!(said.iter().filter(|line| line.starts_with("PROBLEM")).count(), problems, "{}", run.output);
    assert_eq!(run.status.success(), problems == 0, "{}", run.log);
}

#[test]
fn a_sound_machine_without_rocm_has_no_problem_and_hears_what_it_lacks() {
    let machine = Machine::mi300x(2, (1, 8), 1);
    let empty = machine.root().join("proc");
    let empty = empty.to_str().unwrap();
    let run = machine.run(&["doctor", "--counters.library", empty]);
    expect(
        &run,
        0,
        &[
            ("ok driver", "amdgpu 6.16.13"),
            ("ok gpu", "device 1, AMD Instinct MI300X OAM at 0000:15:00.0: metrics table 1.8"),
            ("note workloads", "--workload.kubelet-socket"),
            ("note counters", "install ROCm 6.4"),
            ("ok cpu", "works"),
        ],
    );
    let required = machine.run(&["doctor", "--backend", "amdsmi", "--amdsmi.library", empty]);
    expect(&required, 1, &[("PROBLEM amd-smi", "no usable libamd_smi"), ("to do amd-smi", "--backend sysfs")]);
}

#[test]
fn a_missing_driver_is_the_one_problem() {
    let machine = Machine::with([]);
    fs::remove_dir(machine.root().join("sys/bus/pci/drivers/amdgpu")).unwrap();
    expect(&machine.run(&["doctor"]), 1, &[("PROBLEM driver", "is not loaded"), ("to do driver", "--path.rootfs")]);
}

#[test]
fn each_fault_of_a_gpu_is_said_once() {
    let machine = Machine::mi300x(3, (1, 5), 1);
    let mut table = fs::read(machine.file(0, "gpu_metrics")).unwrap();
    table[3] = 42;
    machine.put(0, "gpu_metrics", table);
    machine.put(1, "ras/gfx_err_count", "ue: 1\nce: 0\n");
    let _hung = machine.hang(2, "gpu_metrics");
    expect(
        &machine.run(&["doctor", "--collect.timeout", "2s"]),
        3,
        &[
            ("PROBLEM gpu", "revision 1.42 is unknown"),
            ("PROBLEM gpu", "is unhealthy"),
            ("PROBLEM gpu", "missed its deadline"),
            ("to do gpu", "dmesg"),
        ],
    );
}

#[test]
fn the_back_ends_are_compared() {
    let machine = Machine::mi300x(2, (1, 8), 1);
    let library = StandIn::new(&machine, (27, 1), &[]);
    let doctor = || Run::of(&mut library.command(&machine, "auto", &["doctor"]));
    expect(&doctor(), 0, &[("note amd-smi", "27.1"), ("ok back ends", "agree on")]);

    let mut values = machine.node.gpus[1].values(0.0);
    values.set_all("temperature_hotspot", [33]);
    library.report(&machine.node.gpus[1], &values);
    let differing = r#"amd_gpu_temperature_celsius{device="1",sensor="junction"}: amd-smi gives 33, the driver's"#;
    expect(&doctor(), 1, &[("PROBLEM back ends", differing)]);

    library.put("fault", "init-aborts");
    expect(&doctor(), 1, &[("PROBLEM amd-smi", "SIGABRT")]);
}

#[test]
fn a_sleeping_gpu_is_not_woken() {
    let machine = Machine::one(Model::Radeon);
    let library = StandIn::new(&machine, (27, 1), &[]);
    machine.put(0, "power/runtime_status", "suspended\n");
    let watch = machine.watch(0, &["", "hwmon/"]);
    let run = Run::of(&mut library.command(&machine, "auto", &["doctor"]));
    expect(&run, 0, &[("note gpu", "asleep"), ("note amd-smi", "not tried"), ("note counters", "would wake")]);
    assert!(!watch.touched().contains("gpu_metrics"));
}

#[test]
fn the_kubelet_is_asked() {
    let machine = Machine::one(Model::Mi300x);
    machine.write("var/lib/kubelet/config.yaml", "");
    expect(&machine.run(&["doctor"]), 1, &[("PROBLEM workloads", "takes only uid 0")]);
    let _kubelet = Kubelet::start(machine.root());
    expect(&machine.run(&["doctor"]), 0, &[("ok workloads", "kubelet works")]);
}

#[test]
fn counters_are_counted_only_if_they_are_on() {
    let machine = Machine::one(Model::Mi300x);
    let sdk = Sdk::new(&machine);
    expect(&sdk.run(&machine, &["doctor", "--counters", "off"]), 0, &[("note counters", "rocprofiler-sdk loads")]);
    assert_eq!(sdk.calls("start").len(), 0);
    expect(&sdk.run(&machine, &["doctor"]), 0, &[("ok counters", "1 of 1 GPUs")]);
    assert_ne!(sdk.calls("start").len(), 0);
    expect(&sdk.run(&machine, &["doctor", "--counters", "SQ_WAVEZ"]), 1, &[("PROBLEM counters", "SQ_WAVES")]);
}

#[test]
fn the_demo_has_its_sick_gpu_and_no_other_problem() {
    expect(
        &Run::of(&mut exporter(&["doctor", "--demo"])),
        1,
        &[("note settings", "simulated"), ("PROBLEM gpu", "0000:65")],
    );
}
