//! Which GPUs are found, how they are numbered, and what they are called.

use std::{fs, os::unix::fs::symlink};

use crate::support::{Gpu, Machine, Model, Node, Preset};

#[test]
fn each_gpu_has_its_own_strings() {
    let scrape = Machine::of(Node::preset(Preset::Mi300x)).once();
    for label in ["uuid", "serial", "fru_id", "pci_address", "device"] {
        assert_eq!(scrape.labels("amd_gpu_info", label).len(), 8, "{label}");
    }
    scrape.expect(concat!(
        r#"amd_gpu_info{device="5",pci_address="0000:55:00.0",uuid="5e0074a1-0000-1000-80ed-000000000a05","#,
        r#"serial="SIMULATED005",product_name="AMD Instinct MI300X OAM",model_number="102-G30211-0C",fru_id="113-SIM5","#,
        r#"vendor="AMD",vram_vendor="hynix",gfx_target="gfx942",vbios_version="113-SIMULATED-001","#,
        r#"driver_version="6.16.13",compute_partition="SPX",memory_partition="NPS1",numa_node="1",simulated=""} 1"#,
    ));
    assert_eq!(scrape.labels("amd_gpu_firmware_info", "component"), ["mec", "sdma", "smc"]);
    scrape.expect(r#"amd_gpu_firmware_info{device="5",component="smc",version="0x00557f00"} 1"#);
}

#[test]
fn only_amdgpu_devices_count_and_sources_are_joined_by_address() {
    // Card numbers and KFD's nodes are each in another order than the bus, and a BMC is card0.
    let gpus = [(0, Model::Apu, 0xc1), (1, Model::Mi300x, 0x26), (2, Model::Radeon, 0x0c)];
    let machine = Machine::with(gpus.map(|(index, model, bus)| Gpu { bus, ..Gpu::new(index, model) }));
    let intel = machine.root().join("sys/bus/pci/devices/0000:00:02.0");
    fs::create_dir_all(intel.join("hwmon/hwmon0")).unwrap();
    fs::write(intel.join("uevent"), "DRIVER=i915\nPCI_CLASS=30000\nPCI_ID=8086:56A5\n").unwrap();
    fs::create_dir(machine.root().join("sys/class/drm/card30")).unwrap();
    symlink(intel, machine.root().join("sys/class/drm/card30/device")).unwrap();

    let scrape = machine.once();
    assert_eq!(scrape.count("amd_gpu_info"), 3);
    scrape.expect(
        r#"amd_gpu_info{device="0",pci_address="0000:0c:00.0",gfx_target="gfx1030",product_name="AMD Radeon RX 6900 XT"} 1
        amd_gpu_info{device="1",pci_address="0000:26:00.0",gfx_target="gfx942"} 1
        amd_gpu_info{device="2",gfx_target="gfx1150",product_name="AMD Radeon 890M Graphics",uuid="",numa_node=""} 1"#,
    );
}

#[test]
fn virtual_functions_differ_by_address_and_show_no_sentinel() {
    let machine = Machine::mi300x(2, (1, 8), 1);
    fs::remove_dir_all(machine.root().join("sys/devices/virtual/kfd")).unwrap();
    for (gpu, unique_id) in ["0000000000000000\n", "ffffffffffffffff\n"].into_iter().enumerate() {
        machine.put(gpu, "unique_id", unique_id);
        machine.put(gpu, "serial_number", "\n");
        machine.put(gpu, "current_memory_partition", "UNKNOWN\n");
        machine.put(gpu, "fru_id", [0xff; 16]);
        machine.set(gpu, &[("num_partition", u64::MAX)]);
    }
    let scrape = machine.once();
    assert_eq!(scrape.count(r#"amd_gpu_info{uuid="",serial="",fru_id="",memory_partition=""}"#), 2);
    assert_eq!(scrape.count(r#"amd_gpu_engine_busy_ratio{block="gfx",partition=""}"#), 16);
    assert!(scrape.0.keys().flat_map(|(_, labels)| labels.values()).all(|value| !value.is_empty()));
}

#[test]
fn the_kernels_own_driver_has_the_kernels_version() {
    let machine = Machine::one(Model::Radeon);
    fs::remove_file(machine.root().join("sys/module/amdgpu/version")).unwrap();
    fs::create_dir_all(machine.root().join("proc/sys/kernel")).unwrap();
    fs::write(machine.root().join("proc/sys/kernel/osrelease"), "6.12.9-amd64\n").unwrap();
    assert_eq!(machine.once().labels("amd_gpu_info", "driver_version"), ["6.12.9-amd64"]);
}

#[test]
fn a_devices_text_stays_text() {
    let (machine, name) = (Machine::one(Model::Mi300x), r#"<b>"MI\300",x="é"} 7 & more"#);
    machine.put(0, "product_name", format!("{name}\r\n"));
    machine.put(0, "serial_number", "12\namd_gpu_up 0\n");
    let server = machine.serve(&[]);
    assert_eq!(server.scrape().labels(r#"amd_gpu_info{serial=""}"#, "product_name"), [name]);
    assert!(server.get("/", &[]).text().contains(r"&lt;b&gt;&quot;MI\300&quot;,x=&quot;é&quot;} 7 &amp; more<"));
}

#[test]
fn with_no_gpu_the_cpu_is_served_and_the_log_says_why() {
    let machine = Machine::with([]);
    let says = |why: &str| {
        let run = machine.run(&["once", "--backend", "auto"]);
        assert!(run.log.contains(why), "{}", run.log);
        assert!(run.scrape().names().iter().all(|name| !name.starts_with("amd_gpu")));
        assert_eq!(run.scrape().count("amd_cpu_info"), 2);
    };
    says("the amdgpu driver is loaded but has no device");
    fs::remove_dir(machine.root().join("sys/bus/pci/drivers/amdgpu")).unwrap();
    says("the amdgpu driver is not loaded");
    machine.add_pci_device("0000:01:01.0", 0x6818, 0x03_0000, Some("radeon"));
    says("the AMD GPU at 0000:01:01.0 has the radeon driver");
}
