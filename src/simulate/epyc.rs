//! The sockets of a simulated EPYC, as HSMP's ACPI driver, powercap and k10temp show them.

use std::io;

use super::{Node, Tree, load::Wave};

const ENERGY_RANGE: u64 = 65_532_610_987;

impl Node {
    pub fn hsmp_folder(socket: usize) -> String {
        format!("sys/devices/platform/AMDI0097:{socket:02x}")
    }
}

fn folders(socket: usize) -> [String; 4] {
    let hsmp = Node::hsmp_folder(socket);
    [
        format!("{hsmp}/hwmon/hwmon{}", 90 + socket),
        hsmp,
        format!("sys/class/powercap/intel-rapl:{socket}"),
        format!("sys/bus/pci/drivers/k10temp/0000:00:{:02x}.3/hwmon/hwmon{}", 0x18 + socket, 95 + socket),
    ]
}

pub fn write(tree: &Tree, socket: usize) -> io::Result<()> {
    let [hwmon, hsmp, powercap, k10temp] = folders(socket);
    tree.files(&hwmon, &[("name", &"amd_hsmp_hwmon"), ("power1_cap", &360_000_000), ("power1_cap_max", &400_000_000)])?;
    tree.files(
        &hsmp,
        &[("firmware_node/uid", &format!("ID{socket:02}")), ("prochot_status", &0), ("ddr_max_bw", &460)],
    )?;
    tree.files(&hsmp, &[("fclk_input", &1800), ("mclk_input", &2400)])?;
    tree.files(&powercap, &[("name", &format!("package-{socket}")), ("max_energy_range_uj", &ENERGY_RANGE)])?;
    tree.files(&k10temp, &[("name", &"k10temp"), ("temp1_label", &"Tctl"), ("temp3_label", &"Tccd1")])
}

pub fn advance(tree: &Tree, socket: usize, seconds: f64) -> io::Result<()> {
    let [hwmon, hsmp, powercap, k10temp] = folders(socket);
    let load = Wave::of_socket(socket, seconds);
    let watts = load.between(110.0, 350.0);
    let level = |idle, full| load.between(idle, full).now();
    tree.files(&hwmon, &[("power1_input", &(watts.now() * 1_000_000))])?;
    tree.files(&hsmp, &[("c0_residency_input", &level(0.0, 100.0)), ("ddr_utilised_bw_input", &level(2.0, 240.0))])?;
    tree.files(&powercap, &[("energy_uj", &(watts.accumulated(1e6) % ENERGY_RANGE))])?;
    tree.files(&k10temp, &[("temp1_input", &(level(38.0, 82.0) * 1000)), ("temp3_input", &(level(35.0, 78.0) * 1000))])
}
