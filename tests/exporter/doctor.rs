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
    expect(&doctor(), 0, &[("note amd-smi", "27.1"), ("ok back ends", "of 2 of 2 GPUs")]);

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
    expect(&machine.run(&["doctor"]), 1, &[("PROBLEM workloads", "no pods"), ("to do workloads", "takes only uid 0")]);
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
        3,
        &[("note settings", "simulated"), ("PROBLEM gpu", "0000:65")],
    );
}

#[test]
fn a_gpu_whose_name_never_comes_holds_up_no_command() {
    let machine = Machine::mi300x(2, (1, 8), 1);
    let sdk = Sdk::new(&machine);
    let _hung = machine.hang(0, "uevent");
    let run = |arguments: &[&str]| sdk.run(&machine, &[arguments, &["--collect.timeout", "1s"]].concat());
    let lines = [("PROBLEM gpu", "missed its deadline"), ("note counters", "device 0: it does not answer")];
    expect(&run(&["doctor", "--counters", "off"]), 1, &lines);
    expect(&run(&["doctor"]), 1, &[("note counters", "1 of 2 GPUs")]);
    assert!(run(&["list", "--blocks"]).succeeded().contains("it does not answer"));
}

#[test]
fn the_advice_fits_the_reason_for_having_no_gpu() {
    let machine = Machine::one(Model::Mi300x);
    expect(&machine.run(&["doctor", "--devices", "none"]), 0, &[("note settings", "chooses no GPU")]);
    expect(&machine.run(&["doctor", "--devices", "9"]), 1, &[("to do settings", "--devices")]);
    let _hung = machine.break_list();
    expect(&machine.run(&["doctor", "--collect.timeout", "1s"]), 1, &[("to do driver", "stuck")]);
}

#[test]
fn a_gpu_that_kfd_lacks_and_a_library_that_is_not_where_it_is_said_to_be_are_named() {
    let machine = Machine::mi300x(2, (1, 8), 1);
    let sdk = Sdk::new(&machine);
    fs::remove_dir_all(machine.kfd_node(1, 0)).unwrap();
    let lines = [("note kfd", "does not list device 1"), ("note counters", "not ready: device 1")];
    expect(&sdk.run(&machine, &["doctor", "--counters", "off"]), 0, &lines);
    let empty = machine.root().join("proc");
    let run = machine.run(&["doctor", "--backend", "auto", "--amdsmi.library", empty.to_str().unwrap()]);
    expect(&run, 1, &[("PROBLEM amd-smi", "no usable libamd_smi"), ("to do amd-smi", "no older than the driver")]);
    let run = machine.run(&["doctor", "--backend", "auto", "--metrics", "none"]);
    expect(&run, 0, &[("ok gpu", "answers"), ("note amd-smi", "--metrics asks for nothing")]);
}
