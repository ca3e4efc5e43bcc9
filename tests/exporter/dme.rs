//! `--names dme`.

use std::collections::BTreeSet;

use crate::support::{Chip, Gpu, Kubelet, Machine, Model, Run, Scrape, Sdk, exporter};

fn once(machine: &Machine) -> Scrape {
    Run::of(machine.command(&["once", "--names", "dme"]).env("NODE_NAME", "node7")).scrape()
}

#[test]
fn values_are_in_dmes_units_and_none_of_its_sentinels_is_dropped() {
    let machine = Machine::mi300x(1, (1, 8), 1);
    machine.edit(0, |values| {
        values.set("curr_socket_power", 255).set("energy_accumulator", 3 << 16).set("pcie_bandwidth_inst", 18);
        values.set("pcie_replay_count_acc", 65535).set("ppt_residency_acc", 77).set("average_gfx_activity", 57);
        values.set_all("xgmi_read_data_acc", [0, 12]).set_all("gfx_busy_inst", 21..29);
    });
    machine.put(0, "mem_info_vram_used", "3145729\n");
    machine.put(0, "ras/umc_err_count", "ue: 0\nce: 255\nde: 2\n");
    machine.put(0, "ras/pcie_bif_err_count", "ue: 0\nce: 4\n");
    let scrape = once(&machine);
    scrape.expect(
        r#"amd_gpu_package_power 255
        amd_gpu_average_package_power absent
        amd_gpu_energy_consumed 3e6
        amd_gpu_gfx_activity 57
        amd_gpu_gfx_busy_instantaneous{xcc_index="7"} 28
        amd_gpu_total_vram 196592
        amd_gpu_used_vram 3
        amd_gpu_free_vram 196589
        amd_gpu_vram_max_bandwidth 5325
        amd_pcie_bandwidth 18
        amd_pcie_max_speed 32
        amd_pcie_replay_count 65535
        amd_gpu_clock{clock_index="8",clock_type="memory"} 1300
        amd_gpu_clock{clock_index="14",clock_type="data"} 712
        amd_gpu_max_clock{clock_index="20",clock_type="soc"} 1143
        amd_gpu_xgmi_link_rx{link_index="1"} 12
        amd_gpu_violation_ppt_residency_accumulated 77
        amd_gpu_ecc_correct_total 259
        amd_gpu_ecc_correct_bif 4
        amd_gpu_ecc_deferred_total 2
        amd_gpu_nodes_total{hostname="node7",gpu_id=""} 1
        amd_gpu_up absent"#,
    );
    let (labels, healthy) = scrape.select("amd_gpu_health")[0];
    let labels = Vec::from_iter(labels.iter().map(|(name, value)| format!("{name}={value}"))).join(" ");
    let expected = "card_model=102-G30211-0C card_series=AMD Instinct MI300X OAM card_vendor=AMD \
        cluster_name=amdgpu-k8s-metrics-exporter container= deployment_mode=baremetal driver_version=6.16.13 \
        gpu_compute_partition_type=spx gpu_id=0 gpu_memory_partition_type=nps1 gpu_partition_id=0 \
        gpu_uuid=5e0074a1-0000-1000-80ed-000000000a00 hostname=node7 job_id= job_partition= job_user= namespace= pod= \
        serial_number=SIMULATED000 vbios_version=113-SIMULATED-001";
    assert_eq!((labels.as_str(), healthy), (expected, 1.0));
}

#[test]
fn older_tables_have_dmes_other_names() {
    let machine = Machine::with([Gpu::new(0, Model::Radeon), Gpu { revision: (1, 5), ..Gpu::new(1, Model::Mi300x) }]);
    machine.set(
        0,
        &[("average_socket_power", 200), ("temperature_edge", 61), ("voltage_gfx", 1025), ("average_mm_activity", 9)],
    );
    machine.edit(1, |values| _ = values.set_all("vcn_busy", 5..9));
    once(&machine).expect(
        r#"amd_gpu_average_package_power{gpu_id="0",gpu_partition_id="NA",gpu_compute_partition_type="none"} 200
        amd_gpu_package_power{gpu_id="0"} absent
        amd_gpu_edge_temperature 61
        amd_gpu_gfx_voltage 1025
        amd_gpu_mma_activity{gpu_id="0"} 9
        amd_gpu_vcn_activity{gpu_id="1",vcn_index="3"} 8
        amd_gpu_vcn_busy_instantaneous absent"#,
    );
}

#[test]
fn each_partition_has_its_own_id_engines_memory_and_owner() {
    let machine = Machine::with([2, 8].into_iter().enumerate().map(|(n, partitions)| Gpu {
        partitions,
        revision: (1, 9),
        ..Gpu::new(n, Model::Mi300x)
    }));
    let kubelet = Kubelet::start(machine.root());
    kubelet.allocate(&[("zebra", "amd.com/gpu", &["amdgpu_xcp_9"]), ("train", "amd.com/gpu", &["amdgpu_xcp_9"])]);
    machine.start_rocm(70, "/slurm/job_4711/step_0", &[(0, 1, 5 << 30)]);
    machine
        .write("run/exporter/1", r#"{"SLURM_JOB_ID": "4711", "SLURM_JOB_USER": "ada", "SLURM_CLUSTER_NAME": "hpc"}"#);
    let scrape = Run::of(&mut machine.command(&["once", "--names", "DME, native"])).scrape();
    let percent = |selector| (100.0 * scrape.value(&format!("amd_gpu_engine_busy_ratio{{{selector}}}"))).round();
    scrape.expect(&format!(
        r#"amd_gpu_nodes_total 10
        amd_gpu_used_vram{{gpu_id="1",gpu_partition_id="1",job_id="4711",job_user="ada",cluster_name="hpc"}} 5120
        amd_gpu_used_vram{{gpu_id="0",job_id=""}} 0
        amd_gpu_total_vram{{gpu_id="9"}} 24574
        amd_gpu_health{{gpu_id="5",gpu_partition_id="3",pod="train",namespace="team",container="main"}} 1
        amd_gpu_gfx_busy_instantaneous{{gpu_id="1",xcc_index="2"}} {}
        amd_gpu_vcn_busy_instantaneous{{gpu_id="7",xcc_index="0"}} {}
        amd_gpu_jpeg_busy_instantaneous{{gpu_id="7",xcc_index="3"}} {}
        amd_gpu_gfx_activity absent"#,
        percent(r#"device="0",xcc="6""#),
        percent(r#"device="1",block="vcn",block_instance="2""#),
        percent(r#"device="1",block="jpeg",block_instance="23""#),
    ));
    assert_eq!(scrape.labels("amd_gpu_package_power", "gpu_id"), ["0", "2"]);
    assert_eq!(scrape.labels("amd_gpu_health", "gpu_uuid").len(), 10);

    let blind = machine.run(&["once", "--names", "dme", "--workload.processes=false"]).scrape();
    assert_eq!([blind.count("amd_gpu_used_vram"), blind.count("amd_gpu_total_vram")], [0, 10]);
}

#[test]
fn where_kfd_is_hidden_partitions_have_their_size_and_a_use_only_if_descriptors_tell_it() {
    let machine = Machine::mi300x(1, (1, 9), 8);
    machine.start_rocm(70, "/slurm/job_4711/step_0", &[(0, 1, 5 << 30)]);
    let shim = machine.shim("device_cgroup.c");
    let once = || Run::of(machine.command(&["once", "--names", "native,dme"]).env("LD_PRELOAD", &shim)).scrape();
    once().expect(r#"amd_gpu_used_vram{gpu_id="1"} 5120"#);
    // KFD goes on listing a process that has ended while its child holds the memory.
    let [parent, child] = ["proc/70", "proc/71"].map(|folder| machine.root().join(folder));
    machine.write("proc/2/status", "Name:\tkthreadd\n");
    std::fs::rename(&parent, &child).unwrap();
    once().expect("amd_gpu_used_vram{gpu_id=\"1\"} 5120 \n amd_exporter_source_up{source=\"processes\"} 1");
    std::fs::rename(&child, &parent).unwrap();
    std::fs::remove_dir_all(parent.join("fd")).unwrap();
    let blind = once();
    blind.expect("amd_gpu_used_vram absent \n amd_exporter_source_up{source=\"processes\"} 0");
    assert_eq!(blind.values("amd_gpu_total_vram"), [24574.0; 8]);
}

#[test]
fn a_gpu_without_a_unique_id_is_known_by_its_place() {
    let machine = Machine::one(Model::Apu);
    let place = format!("node7/{}/0", machine.node.gpus[0].address());
    assert_eq!(once(&machine).labels("amd_gpu_health", "gpu_uuid"), [place]);
}

#[test]
fn a_server_has_percentages_a_total_that_never_falls_and_owners_in_narrow_scrapes() {
    let machine = Machine::mi300x(1, (1, 8), 1);
    machine.start_rocm(70, "/slurm/job_4711/step_0", &[(0, 0, 1 << 30)]);
    machine.set(0, &[("accumulation_counter", 1000), ("ppt_residency_acc", 100), ("curr_socket_power", 0)]);
    let server = machine.serve(&["--names", "dme", "--dme.prefix", "none"]);
    server.scrape().expect("gpu_violation_ppt_residency_percentage absent \n gpu_ecc_uncorrect_total 0");
    machine.set(0, &[("accumulation_counter", 3000), ("ppt_residency_acc", 600), ("curr_socket_power", 300)]);
    machine.put(0, "ras/umc_err_count", "Query currently inaccessible\n");
    server.scrape().expect("gpu_violation_ppt_residency_percentage 25 \n gpu_ecc_correct_total absent");
    let narrow = server.scrape_with("/metrics?collect[]=power", &[("accept", "application/openmetrics-text")]);
    narrow.expect("gpu_package_power{job_id=\"4711\"} 300 \n gpu_health absent");
    // As after a reload of the driver with fewer blocks.
    machine.remove(0, &["ras/umc_err_count"]);
    server.scrape().expect("gpu_ecc_correct_total 0");
}

#[test]
fn profiler_fields_are_counted_with_no_further_setting_and_scaled_to_dmes_window() {
    let machine = Machine::one(Model::Mi300x);
    let mut chip = Chip::mi300x();
    chip.blocks.push(("CPF", "INSTANCE=1", "CPF_STAT_BUSY".into()));
    chip.totals.push(("CPF_CPF_STAT_BUSY", 8e6));
    let scrape = Sdk::of(&machine, chip).run(&machine, &["once", "--names", "native,dme"]).scrape();
    let seconds = scrape.value(r#"amd_gpu_pmc_seconds_total{counter="CPF_CPF_STAT_BUSY"}"#);
    scrape.expect(&format!("amd_gpu_prof_cpf_cpf_stat_busy {} \n amd_gpu_prof_occupancy_percent 42.5", 8e3 / seconds));
    assert!(once(&machine).names().iter().all(|name| !name.contains("prof")));
}

#[test]
fn the_page_of_names_has_all_that_the_demos_serve() {
    let page = include_str!("../../docs/dme-names.md");
    let documented = BTreeSet::from_iter(page.lines().filter_map(|line| line.strip_prefix("| `")?.split('`').next()));
    let flags = ["once", "--demo", "--names", "dme", "--dme.prefix", "none", "--counters", "default"];
    assert!(Run::of(&mut exporter(&flags)).scrape().names().is_subset(&documented));
    let ours = page.split(|c: char| !c.is_ascii_alphanumeric() && c != '_').filter(|word| word.starts_with("amd_"));
    ours.for_each(|name| assert!(include_str!("../../docs/metrics.md").contains(&format!("`{name}`")), "{name}"));
}
