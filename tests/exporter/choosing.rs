//! `--metrics`, `collect[]`, `--devices` and `--labels.instance`.

use std::collections::BTreeSet;

use crate::support::{Machine, Model, Scrape};

/// The families that are not always there.
fn chosen(machine: &Machine, scrape: &Scrape) -> Vec<String> {
    let always = machine.run(&["once", "--metrics", "none"]).scrape();
    scrape.names().difference(&always.names()).map(|name| name.to_string()).collect()
}

#[test]
fn groups_are_written_as_for_rocprofiler_systems() {
    let machine = Machine::one(Model::Mi300x);
    let scrape = |groups| machine.run(&["once", "--metrics", groups]).scrape();
    assert_eq!(scrape("").names(), machine.once().names());
    let always = "amd_exporter_build_info amd_exporter_source_duration_seconds amd_exporter_source_up amd_gpu_backend_info \
                  amd_gpu_firmware_info amd_gpu_info amd_gpu_suspended amd_gpu_up";
    assert_eq!(scrape("NONE").names(), always.split(' ').collect());
    let expected = ["memory_size_bytes", "memory_used_bytes", "temperature_celsius", "temperature_limit_celsius"]
        .map(|name| format!("amd_gpu_{name}"));
    assert_eq!(chosen(&machine, &scrape(" Temp; MEM_USAGE, ")), expected);
    for (group, block) in [("busy", "gfx"), ("vcn_activity", "vcn"), ("jpeg_activity", "jpeg")] {
        assert_eq!(scrape(group).labels("amd_gpu_engine_busy_ratio", "block"), [block]);
    }
}

#[test]
fn the_groups_together_are_the_whole_scrape() {
    let groups = "busy temp power mem_usage vcn_activity jpeg_activity clock fan throttle ecc pcie xgmi counters workload \
                  health events cpu cpu_power";
    for machine in [Machine::mi300x(2, (1, 6), 2), Machine::one(Model::Radeon), Machine::one(Model::Apu)] {
        let parts = groups.split(' ').flat_map(|group| machine.run(&["once", "--metrics", group]).scrape().0);
        assert_eq!(Scrape(parts.collect()).gpu_differences(&machine.once()), [""; 0]);
    }
}

#[test]
fn a_group_that_is_off_costs_no_reads() {
    let machine = Machine::one(Model::Mi300x);
    let watch = machine.watch(0, &["", "hwmon/", "ras"]);
    let touched_by = |groups| {
        machine.run(&["once", "--metrics", groups]).succeeded();
        watch.touched()
    };
    let identity = touched_by("none");
    assert!(!identity.contains("gpu_metrics") && identity.contains("serial_number"));
    let own = |groups| touched_by(groups).difference(&identity).cloned().collect::<Vec<_>>().join(" ");
    assert_eq!(own("cpu"), "");
    machine.run(&["once", "--metrics", "mem_usage", "--backend", "auto"]).succeeded();
    assert!(!watch.touched().contains("gpu_metrics"));
    assert_eq!(own("busy"), "gpu_metrics");
    assert_eq!(own("mem_usage"), "mem_info_gtt_total mem_info_gtt_used mem_info_vram_total mem_info_vram_used");
    assert_eq!(own("power"), "gpu_metrics power1_cap power1_cap_default power1_cap_max");
    let of_ecc = |name: &str| name.ends_with("_err_count") || ["gpu_vram_bad_pages", "event_state"].contains(&name);
    assert!(own("ecc").split(' ').all(of_ecc));
}

#[test]
fn collect_narrows_a_scrape_and_its_reads() {
    let machine = Machine::one(Model::Mi300x);
    let server = machine.serve(&["--metrics", "temp,ecc,cpu,mem_usage"]);
    let watch = machine.watch(0, &["ras"]);
    let scrape = server.scrape_with("/metrics?collect[]=cpu&collect%5B%5D=MEM_USAGE", &[]);
    let expected =
        "amd_cpu_frequency_hertz amd_cpu_info amd_cpu_sockets amd_gpu_memory_size_bytes amd_gpu_memory_used_bytes";
    assert_eq!(chosen(&machine, &scrape).join(" "), expected);
    watch.touched();
    server.scrape_with("/metrics?collect[]=cpu", &[]);
    assert_eq!(watch.touched(), BTreeSet::new());
    assert!(
        server.get("/metrics", &[]).text().contains("amd_gpu_ecc_errors_total"),
        "a narrower poll cannot be shared"
    );

    for (group, why) in [("power", "the group power is off"), ("bogus", "choose from all, none, busy")] {
        let reply = server.get(&format!("/metrics?collect[]={group}"), &[]);
        assert!(reply.status == 400 && reply.text().contains(why), "{}", reply.text());
    }
}

#[test]
fn chosen_devices_keep_their_numbers_and_the_others_are_not_read() {
    let machine = Machine::mi300x(6, (1, 9), 1);
    let watch = machine.watch(1, &["", "hwmon/"]);
    for (choice, expected) in
        [("0,2-4", "0234"), ("0000:55:00.0, 25:00.0", "25"), ("None", ""), ("5-9", "5"), ("9", "")]
    {
        let run = machine.run(&["once", "--devices", choice]);
        assert_eq!(run.scrape().labels("amd_gpu_up", "device").concat(), expected);
        assert_eq!(run.log.contains("--devices names 9, but there is no such GPU"), choice.ends_with('9'));
    }
    // These tell which card has which number.
    assert_eq!(Vec::from_iter(watch.touched()), ["class", "device", "revision", "unique_id"]);
}

#[test]
fn the_instance_label_is_renamed_everywhere() {
    let machine = Machine::one(Model::Mi300x);
    for command in ["once", "list"] {
        let words = |run: &str| -> Vec<String> {
            run.lines()
                .filter(|line| !line.contains("duration"))
                .flat_map(str::split_whitespace)
                .map(Into::into)
                .collect()
        };
        let usual = machine.run(&[command]).output;
        assert!(usual.contains("block_instance"));
        let renamed = machine.run(&[command, "--labels.instance", "block_copy"]).output;
        assert_eq!(words(&renamed), words(&usual.replace("block_instance", "block_copy")));
    }
    let plain = machine.run(&["once", "--labels.instance", "instance"]).scrape();
    assert_eq!(plain.labels(r#"amd_gpu_engine_busy_ratio{block="vcn"}"#, "instance"), ["0", "1", "2", "3"]);
}
