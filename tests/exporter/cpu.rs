//! CPU identity and frequency.

use std::fs;

use crate::support::{Machine, Node, Run, Watch, exporter};

const SYSFS: &str = "sys/devices/system/cpu";

fn host(sockets: usize, cores_per_socket: usize) -> Machine {
    Machine::of(Node { gpus: Vec::new(), sockets, cores_per_socket })
}

fn put(machine: &Machine, path: &str, text: &str) {
    let path = machine.root().join(path);
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, text).unwrap();
}

#[test]
fn this_machines_own_cpus_are_served() {
    let processors =
        fs::read_to_string("/proc/cpuinfo").unwrap().lines().filter(|line| line.starts_with("processor")).count();
    let scrape = Run::of(&mut exporter(&["once", "--devices", "none"])).scrape();
    assert_eq!(scrape.count("amd_cpu_info"), processors);
    scrape.expect(r#"amd_exporter_source_up{source="cpu"} 1"#);
}

#[test]
fn frequency_comes_from_cpufreq_or_else_from_cpuinfo_on_each_scrape() {
    let machine = host(2, 2);
    let server = machine.serve(&[]);
    put(&machine, &format!("{SYSFS}/cpu0/cpufreq/scaling_cur_freq"), "1500000\n");
    put(&machine, &format!("{SYSFS}/cpu1/cpufreq/scaling_cur_freq"), "<unknown>\n");
    server.scrape().expect(
        r#"amd_cpu_frequency_hertz{cpu="0"} 1.5e9
        amd_cpu_frequency_hertz{cpu="1"} 3e9
        amd_cpu_sockets 2
        amd_cpu_info{cpu="3",vendor_id="AuthenticAMD",family="25",model="17",socket="1",core_id="1",apic_id="6"} 1"#,
    );
    let cpuinfo = fs::read_to_string(machine.root().join("proc/cpuinfo")).unwrap();
    let latin1 = [cpuinfo.replace("3000.000", "2200.5").as_bytes(), b"vendor\t: \xae\n"].concat();
    fs::write(machine.root().join("proc/cpuinfo"), latin1).unwrap();
    server.scrape().expect(r#"amd_cpu_frequency_hertz{cpu="1"} 2200.5e6"#);
}

#[test]
fn cpuinfo_is_read_again_only_when_the_set_of_cpus_changes() {
    let machine = host(2, 256);
    let server = machine.serve(&[]);
    let watch = Watch::new([machine.root().join("proc")]);
    assert_eq!(server.scrape().count("amd_cpu_frequency_hertz"), 512);
    assert!(watch.touched().is_empty());

    fs::copy(host(1, 256).root().join("proc/cpuinfo"), machine.root().join("proc/cpuinfo")).unwrap();
    put(&machine, &format!("{SYSFS}/online"), "0-255\n");
    let scrape = server.scrape();
    assert_eq!((scrape.count("amd_cpu_info"), scrape.value("amd_cpu_sockets")), (256, 1.0));
}

#[test]
fn aarch64_takes_its_topology_from_sysfs_and_has_no_guessed_values() {
    let machine = host(1, 2);
    fs::remove_dir_all(machine.root().join(SYSFS)).unwrap();
    let paragraph =
        |cpu| format!("processor\t: {cpu}\nCPU implementer\t: 0x41\nCPU architecture: 8\nCPU part\t: 0xd4f\n\n");
    put(&machine, "proc/cpuinfo", &(paragraph(0) + &paragraph(1)));
    put(&machine, &format!("{SYSFS}/cpu0/topology/physical_package_id"), "36\n");
    put(&machine, &format!("{SYSFS}/cpu1/topology/physical_package_id"), "-1\n");
    machine.once().expect(
        r#"amd_cpu_info{cpu="0",vendor_id="0x41",family="8",model="0xd4f",socket="36",model_name="",apic_id=""} 1
        amd_cpu_sockets absent
        amd_cpu_frequency_hertz absent"#,
    );
    put(&machine, &format!("{SYSFS}/cpu1/topology/physical_package_id"), "8442\n");
    machine.once().expect("amd_cpu_sockets 2");
}

#[test]
fn a_missing_cpuinfo_is_logged_once_and_shown_as_a_source_that_is_down() {
    let machine = host(1, 1);
    fs::remove_file(machine.root().join("proc/cpuinfo")).unwrap();
    let server = machine.serve(&[]);
    server.scrape().expect("amd_exporter_source_up{source=\"cpu\"} 0 \n amd_cpu_sockets absent");
    assert_eq!(server.times_logged("cpuinfo"), 1);
}
