//! The files of one simulated GPU.

use std::io;

use super::{Condition, GTT_BYTES, Gpu, Model, Node, Tree, load::Wave};

const RAS_BLOCKS: [&str; 7] = ["umc", "sdma", "gfx", "mmhub", "pcie_bif", "hdp", "xgmi_wafl"];

pub fn write_driver(tree: &Tree) -> io::Result<()> {
    tree.files("sys/module/amdgpu", &[("initstate", &"live"), ("version", &"6.16.13")])?;
    tree.folder("sys/bus/pci/drivers/amdgpu")?;
    // On servers, the first card is the BMC's display.
    let bmc = "sys/devices/pci0000:01/0000:01:00.0";
    pci_device(tree, bmc, (0x1a03, 0x2000), 0x03_0000, "ast")?;
    drm_node(tree, bmc, "card0", 0)
}

pub fn write(tree: &Tree, node: &Node, gpu: &Gpu) -> io::Result<()> {
    let folder = gpu.folder();
    let hwmon = gpu.hwmon_folder();
    let (class, revision, speed) = match gpu.model {
        Model::Mi300x => (0x12_0000, "0x00", "32.0 GT/s PCIe"),
        Model::Radeon => (0x03_0000, "0xc0", "16.0 GT/s PCIe"),
        Model::Apu => (0x03_8000, "0xc1", "16.0 GT/s PCIe"),
    };
    pci_device(tree, &folder, (0x1002, gpu.device_id), class, "amdgpu")?;
    // The root port, the card's own bridges, and the GPU.
    let ends = folder.match_indices('/').map(|(end, _)| end).skip(3).chain([folder.len()]);
    for (depth, device) in ends.map(|end| &folder[..end]).enumerate() {
        let has_cpu_vendor = depth == 0 || depth == 1 && gpu.model == Model::Mi300x;
        tree.files(device, &[("vendor", if has_cpu_vendor { &"0x1022" } else { &"0x1002" })])?;
        tree.files(device, &[("current_link_speed", &speed), ("max_link_speed", &speed)])?;
        tree.files(device, &[("current_link_width", &16), ("max_link_width", &16)])?;
        tree.files(device, &[("aer_dev_correctable", &"RxErr 0\nBadTLP 0\nTOTAL_ERR_COR 0")])?;
        tree.files(
            device,
            &[("aer_dev_nonfatal", &"DLP 0\nTOTAL_ERR_NONFATAL 0"), ("aer_dev_fatal", &"DLP 0\nTOTAL_ERR_FATAL 0")],
        )?;
    }
    for partition in 0..if gpu.model == Model::Mi300x { 8 } else { 1 } {
        let parent = gpu.partition_folder(partition);
        let minor = gpu.render_minor() + partition;
        // Card minors end where render minors begin, so a very large node has only the latter.
        if minor - 127 < 128 {
            drm_node(tree, &parent, &format!("card{}", minor - 127), minor - 127)?;
        }
        drm_node(tree, &parent, &format!("renderD{minor}"), minor)?;
        if partition > 0 {
            tree.files(&parent, &[("uevent", &format!("MODALIAS=platform:{}", last_name(&parent)))])?;
            tree.link(&format!("{parent}/subsystem"), "sys/bus/platform")?;
        }
    }
    tree.files(&folder, &[("revision", &revision), ("vbios_version", &"113-SIMULATED-001"), ("local_cpulist", &0)])?;
    tree.files(&folder, &[("mem_info_vram_total", &gpu.vram_bytes()), ("mem_info_gtt_total", &GTT_BYTES)])?;
    tree.files(&folder, &[("mem_info_gtt_used", &(20 << 20)), ("power_dpm_force_performance_level", &"auto")])?;
    let control = if gpu.model == Model::Radeon { "auto" } else { "on" };
    tree.files(&format!("{folder}/power"), &[("runtime_status", &"active"), ("control", &control)])?;
    let firmware = format!("{folder}/fw_version");
    tree.files(&firmware, &[("smc_fw_version", &"0x00557f00"), ("mec_fw_version", &"0x000000c0")])?;
    tree.files(&firmware, &[("sdma_fw_version", &"0x00000018"), ("uvd_fw_version", &"0x00000000")])?;
    tree.files(&hwmon, &[("name", &"amdgpu"), ("power1_label", &"PPT"), ("freq1_label", &"sclk")])?;
    tree.link(&format!("{hwmon}/device"), &folder)?;
    tree.link(&format!("sys/class/hwmon/{}", last_name(&hwmon)), &hwmon)?;
    match gpu.model {
        Model::Mi300x => write_card(tree, gpu, 750).and_then(|()| write_instinct(tree, node, gpu)),
        Model::Radeon => write_card(tree, gpu, 289).and_then(|()| write_radeon(tree, gpu)),
        Model::Apu => {
            tree.files(&folder, &[("numa_node", &-1), ("pp_dpm_mclk", &"0: 400Mhz \n1: 1000Mhz ")])?;
            tree.files(&hwmon, &[("temp1_label", &"edge")])
        }
    }
}

/// What every discrete card has.
fn write_card(tree: &Tree, gpu: &Gpu, cap_watts: u64) -> io::Result<()> {
    let folder = gpu.folder();
    let hwmon = gpu.hwmon_folder();
    let cap = cap_watts * 1_000_000;
    tree.files(&folder, &[("unique_id", &format!("{:016x}", gpu.unique_id())), ("mem_info_vram_vendor", &"hynix")])?;
    tree.files(&hwmon, &[("temp2_label", &"junction"), ("temp2_crit", &100_000), ("temp2_emergency", &110_000)])?;
    tree.files(&hwmon, &[("temp3_label", &"mem"), ("temp3_crit", &105_000), ("temp3_emergency", &115_000)])?;
    tree.files(&hwmon, &[("power1_cap", &cap), ("power1_cap_default", &cap), ("power1_cap_max", &cap)])?;
    tree.files(&hwmon, &[("power1_cap_min", &0), ("freq2_label", &"mclk")])?;
    tree.files(&folder, &[("pcie_replay_count", &0)])
}

fn write_radeon(tree: &Tree, gpu: &Gpu) -> io::Result<()> {
    let folder = gpu.folder();
    let hwmon = gpu.hwmon_folder();
    tree.files(&folder, &[("numa_node", &-1), ("pp_dpm_mclk", &"0: 96Mhz \n1: 1000Mhz *")])?;
    tree.files(&hwmon, &[("temp1_label", &"edge"), ("temp1_crit", &100_000), ("temp1_emergency", &105_000)])?;
    tree.files(&hwmon, &[("in0_label", &"vddgfx"), ("fan1_max", &3400)])
}

fn write_instinct(tree: &Tree, node: &Node, gpu: &Gpu) -> io::Result<()> {
    let folder = gpu.folder();
    let index = gpu.index;
    let mode = ["SPX", "DPX", "QPX", "CPX"][gpu.partitions.ilog2() as usize];
    tree.files(&folder, &[("product_name", &"AMD Instinct MI300X OAM"), ("product_number", &"102-G30211-0C")])?;
    tree.files(&folder, &[("serial_number", &format!("SIMULATED{index:03}")), ("fru_id", &format!("113-SIM{index}"))])?;
    tree.files(&folder, &[("manufacturer", &"AMD"), ("numa_node", &(index * node.sockets / node.gpus.len()))])?;
    tree.files(&folder, &[("current_compute_partition", &mode), ("current_memory_partition", &"NPS1")])?;
    tree.files(
        &folder,
        &[("pp_dpm_mclk", &"0: 900Mhz \n1: 1300Mhz *"), ("pp_dpm_socclk", &"0: 889Mhz \n1: 1143Mhz *")],
    )?;
    tree.files(
        &folder,
        &[("pp_dpm_fclk", &"0: 1200Mhz \n1: 1800Mhz *"), ("pp_dpm_vclk", &"0: 914Mhz *\n1: 1333Mhz ")],
    )?;
    tree.files(&folder, &[("pp_dpm_dclk", &"0: 711Mhz *\n1: 1143Mhz ")])?;

    let ras = format!("{folder}/ras");
    tree.files(&ras, &[("features", &"feature mask: 0x000000ef"), ("event_state", &"current seqno: 0")])?;
    let is_sick = gpu.condition == Condition::Sick;
    for block in RAS_BLOCKS {
        let counts = if block == "umc" {
            format!("ue: {}\nce: {}\nde: 0", 2 * u8::from(is_sick), 3 * index)
        } else {
            "ue: 0\nce: 0".into()
        };
        tree.files(&ras, &[(&format!("{block}_err_count"), &counts)])?;
    }
    let bad_pages: &[u8] = match index {
        _ if is_sick => b"0x00012345 : 0x00001000 : R\n0x00023456 : 0x00001000 : P\n",
        5 => b"0x00012345 : 0x00001000 : R\n",
        _ => b"",
    };
    tree.bytes(&format!("{ras}/gpu_vram_bad_pages"), bad_pages)?;

    // The hive's folder is in its first GPU, and the others link to it.
    let members: Vec<_> = node.gpus.iter().filter(|other| other.model == Model::Mi300x).collect();
    let hive = format!("{}/xgmi_hive_info", members[0].folder());
    tree.link(&format!("{hive}/node{}", index + 1), &folder)?;
    if index != members[0].index {
        tree.link(&format!("{folder}/xgmi_hive_info"), &hive)?;
    }
    let peers = members.iter().map(|peer| peer.index).filter(|&peer| peer != index).take(7).enumerate();
    let line = |(port, peer)| {
        format!("{:02x}:{:02x} ->  {:02x}:{:02x}\n", index + 1, port + 1, peer + 1, index + usize::from(index < peer))
    };
    tree.bytes(&format!("{folder}/xgmi_port_num"), peers.map(line).collect::<String>().as_bytes())
}

pub fn advance(tree: &Tree, gpu: &Gpu, seconds: f64) -> io::Result<()> {
    let folder = gpu.folder();
    let hwmon = gpu.hwmon_folder();
    let values = gpu.values(seconds);
    let busy = Wave::busy(gpu, seconds);
    tree.bytes(&format!("{folder}/gpu_metrics"), &gpu.table(&values))?;
    for partition in 0..gpu.partitions {
        if let Some(table) = gpu.partition_table(partition, &values) {
            tree.bytes(&format!("{}/xcp/xcp_metrics", gpu.partition_folder(partition)), &table)?;
        }
    }
    let least = if gpu.condition == Condition::Idle { 0.0015 } else { 0.3 };
    let used = busy.between(least * gpu.vram_bytes() as f64, 0.9 * gpu.vram_bytes() as f64).now() >> 20 << 20;
    tree.files(&folder, &[("mem_info_vram_used", &used), ("gpu_busy_percent", &busy.between(0.0, 100.0).now())])?;

    // The driver shows some of the table again, each in a file of its own.
    let card = [
        ("temp2_input", "temperature_hotspot", 1000),
        ("temp3_input", "temperature_mem", 1000),
        ("freq2_input", "current_uclk", 1_000_000),
    ];
    let (top_megahertz, clock, echoes) = match gpu.model {
        Model::Mi300x => {
            (2100, "current_gfxclk", [&card[..], &[("power1_input", "curr_socket_power", 1_000_000)]].concat())
        }
        Model::Radeon => {
            tree.files(&hwmon, &[("pwm1", &(values.get("current_fan_speed") * 255 / 3400))])?;
            let own = [
                ("power1_average", "average_socket_power", 1_000_000),
                ("temp1_input", "temperature_edge", 1000),
                ("in0_input", "voltage_gfx", 1),
                ("fan1_input", "current_fan_speed", 1),
            ];
            (2660, "average_gfxclk_frequency", [&card[..], &own].concat())
        }
        Model::Apu => (
            2900,
            "average_gfxclk_frequency",
            vec![("power1_input", "average_socket_power", 1000), ("temp1_input", "temperature_gfx", 10)],
        ),
    };
    for (name, field, factor) in echoes.into_iter().chain([("freq1_input", clock, 1_000_000)]) {
        tree.files(&hwmon, &[(name, &(values.get(field) * factor))])?;
    }
    tree.files(
        &folder,
        &[("pp_dpm_sclk", &format!("0: 500Mhz \n1: {}Mhz *\n2: {top_megahertz}Mhz ", values.get(clock)))],
    )
}

fn pci_device(tree: &Tree, folder: &str, (vendor, device): (u16, u16), class: u32, driver: &str) -> io::Result<()> {
    let address = last_name(folder);
    let uevent =
        format!("DRIVER={driver}\nPCI_CLASS={class:X}\nPCI_ID={vendor:04X}:{device:04X}\nPCI_SLOT_NAME={address}");
    let [vendor, device] = [vendor, device].map(|id| format!("{id:#06x}"));
    tree.files(folder, &[("vendor", &vendor), ("device", &device), ("class", &format!("{class:#08x}"))])?;
    tree.files(folder, &[("subsystem_vendor", &vendor), ("subsystem_device", &device), ("uevent", &uevent)])?;
    tree.link(&format!("{folder}/subsystem"), "sys/bus/pci")?;
    tree.link(&format!("{folder}/driver"), &format!("sys/bus/pci/drivers/{driver}"))?;
    tree.link(&format!("sys/bus/pci/drivers/{driver}/{address}"), folder)?;
    tree.link(&format!("sys/bus/pci/devices/{address}"), folder)
}

fn drm_node(tree: &Tree, parent: &str, name: &str, minor: usize) -> io::Result<()> {
    let node = format!("{parent}/drm/{name}");
    let uevent = format!("MAJOR=226\nMINOR={minor}\nDEVNAME=dri/{name}\nDEVTYPE=drm_minor");
    tree.files(&node, &[("dev", &format!("226:{minor}")), ("uevent", &uevent)])?;
    tree.link(&format!("{node}/device"), parent)?;
    tree.link(&format!("sys/class/drm/{name}"), &node)?;
    tree.link(&format!("sys/dev/char/226:{minor}"), &node)
}

fn last_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}
