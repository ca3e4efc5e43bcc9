//! The sockets of an EPYC.

use std::{fs, process::Command};

use crate::support::{Machine, Node, Run, Server, eventually};

fn machine() -> Machine {
    Machine::of(Node { gpus: Vec::new(), sockets: 2, cores_per_socket: 2 })
}

fn remove(machine: &Machine, folder: &str) {
    fs::remove_dir_all(machine.root().join(folder)).unwrap();
}

/// Builds the stand-in for /dev/hsmp, and gives the command that uses it.
fn with_mailbox(machine: &Machine, protocol: u8) -> impl Fn(&[&str]) -> Command {
    let shim = machine.shim("hsmp.c");
    machine.write("dev/hsmp", &protocol.to_string());
    machine.write("messages", "");
    move |arguments| {
        let mut command = machine.command(arguments);
        command.env("LD_PRELOAD", &shim);
        command
    }
}

fn without_files() -> Machine {
    let machine = machine();
    remove(&machine, "sys/devices/platform");
    machine
}

fn messages(machine: &Machine) -> Vec<String> {
    fs::read_to_string(machine.root().join("messages")).unwrap().lines().map(Into::into).collect()
}

#[test]
fn the_drivers_files_are_read_by_their_acpi_uid_and_no_message_is_sent() {
    let machine = machine();
    for (device, uid, microwatts) in [(0, "ID01", "201500000"), (1, "ID00", "187250000")] {
        let folder = Node::hsmp_folder(device);
        machine.write(&format!("{folder}/firmware_node/uid"), uid);
        machine.write(&format!("{folder}/hwmon/hwmon9{device}/power1_input"), microwatts);
        machine.write(&format!("{folder}/c0_residency_input"), "57\n");
        machine.write(&format!("{folder}/ddr_utilised_bw_input"), "92\n");
    }
    machine.write("sys/bus/pci/drivers/k10temp/0000:00:19.3/hwmon/hwmon96/temp1_input", "61625\n");
    machine.write("sys/bus/pci/drivers/k10temp/0000:00:19.3/hwmon/hwmon96/temp3_input", "-49000\n");
    machine.write("sys/class/powercap/intel-rapl:1/energy_uj", "1500000\n");
    Run::of(&mut with_mailbox(&machine, 5)(&["once"])).scrape().expect(
        r#"amd_cpu_socket_power_watts{socket="0"} 187.25
        amd_cpu_socket_power_watts{socket="1"} 201.5
        amd_cpu_socket_power_cap_watts{socket="1"} 360
        amd_cpu_socket_power_cap_max_watts{socket="1"} 400
        amd_cpu_socket_prochot{socket="1"} 0
        amd_cpu_socket_clock_hertz{socket="1",clock="fabric"} 1.8e9
        amd_cpu_socket_clock_hertz{socket="1",clock="memory"} 2.4e9
        amd_cpu_socket_c0_ratio{socket="1"} 0.57
        amd_cpu_socket_memory_bytes_per_second{socket="1"} 92e9
        amd_cpu_socket_memory_max_bytes_per_second{socket="1"} 460e9
        amd_cpu_socket_energy_joules_total{socket="1"} 1.5
        amd_cpu_socket_temperature_celsius{socket="1",sensor="tctl"} 61.625
        amd_cpu_socket_temperature_celsius{socket="1",sensor="tccd1"} absent
        amd_exporter_source_up{source="hsmp"} 1"#,
    );
    assert_eq!(messages(&machine), [""; 0]);
}

#[test]
fn what_has_no_file_is_asked_by_a_message() {
    let machine = without_files();
    machine.write("sys/devices/platform/amd_hsmp/hwmon/hwmon9/power1_cap", "280000000\n");
    machine.write("sys/devices/platform/amd_hsmp/hwmon/hwmon10/power1_cap", "290000000\n");
    Run::of(&mut with_mailbox(&machine, 5)(&["once"])).scrape().expect(
        r#"amd_cpu_socket_power_watts{socket="1"} 188.5
        amd_cpu_socket_power_cap_watts{socket="1"} 290
        amd_cpu_socket_power_cap_max_watts{socket="0"} 340
        amd_cpu_socket_power_cap_max_watts{socket="1"} absent
        amd_cpu_socket_prochot{socket="1"} 1
        amd_cpu_socket_clock_hertz{socket="0",clock="fabric"} 2e9
        amd_cpu_socket_clock_hertz{socket="0",clock="memory"} 2.2e9
        amd_cpu_socket_c0_ratio{socket="0"} 0.37
        amd_cpu_socket_memory_bytes_per_second{socket="0"} 92e9
        amd_cpu_socket_memory_max_bytes_per_second{socket="0"} 576e9"#,
    );
    assert_eq!(messages(&machine)[..7], ["0x3@0", "0x4@0", "0x7@0", "0xb@0", "0x11@0", "0xf@0", "0x14@0"]);
}

#[test]
fn only_the_messages_of_a_known_protocol_are_sent() {
    for (protocol, last, count) in [(6, "0xf@1", 14), (9, "0x3@1", 2)] {
        let machine = without_files();
        let scrape = Run::of(&mut with_mailbox(&machine, protocol)(&["once"])).scrape();
        assert_eq!((messages(&machine).last().unwrap().as_str(), messages(&machine).len()), (last, count));
        scrape.expect("amd_cpu_socket_memory_bytes_per_second absent");
    }
}

#[test]
fn other_cpus_have_none_of_this_and_are_sent_nothing() {
    let ryzen_with_hsmp = [(": 25", ": 26"), (": 17", ": 128")];
    for changes in [&ryzen_with_hsmp[..], &[(": 17", ": 97")], &[("AuthenticAMD", "GenuineIntel")]] {
        let machine = without_files();
        let cpuinfo = fs::read_to_string(machine.root().join("proc/cpuinfo")).unwrap();
        machine.write("proc/cpuinfo", &changes.iter().fold(cpuinfo, |text, (from, to)| text.replace(from, to)));
        let scrape = Run::of(&mut with_mailbox(&machine, 5)(&["once"])).scrape();
        assert!(!scrape.names().iter().any(|name| name.starts_with("amd_cpu_socket_")), "{changes:?}");
        assert_eq!((messages(&machine).len(), scrape.count(r#"amd_exporter_source_up{source="hsmp"}"#)), (0, 0));
    }
}

#[test]
fn an_unsupported_message_is_sent_once_and_a_timeout_ends_a_sockets_turn() {
    let serve = |machine: &Machine, error| Server::start(with_mailbox(machine, 5)(&[]).env("HSMP_ERROR", error));
    let times_sent = |machine: &Machine, message| messages(machine).iter().filter(|sent| *sent == message).count();
    let machine = without_files();
    let server = serve(&machine, "b 42");
    server.scrape().expect("amd_cpu_socket_prochot 1\namd_exporter_source_up{source=\"hsmp\"} 1");
    assert_eq!(
        [times_sent(&machine, "0xb@0"), times_sent(&machine, "0x3@0"), times_sent(&machine, "0x11@0")],
        [1, 1, 2]
    );

    let machine = without_files();
    let server = serve(&machine, "4 110");
    server.scrape().expect("amd_cpu_socket_power_watts 188.5\namd_exporter_source_up{source=\"hsmp\"} 0");
    assert_eq!([times_sent(&machine, "0x4@0"), times_sent(&machine, "0x6@0"), server.times_logged("HSMP")], [1, 0, 1]);
}

#[test]
fn a_failed_query_of_the_protocol_is_a_fault_and_is_tried_again() {
    let machine = without_files();
    let server = Server::start(with_mailbox(&machine, 5)(&[]).env("HSMP_ERROR", "3 22"));
    server.scrape().expect("amd_cpu_socket_power_watts 188.5\namd_exporter_source_up{source=\"hsmp\"} 0");
    eventually("it asks again", || {
        server.scrape();
        (messages(&machine).iter().filter(|sent| *sent == "0x3@0").count() > 1).then_some(())
    });
    assert_eq!(server.times_logged("missing from HSMP"), 1);
}

#[test]
fn a_file_that_stalls_costs_only_its_own_reading() {
    let machine = machine();
    let server = machine.serve(&[]);
    let whole = server.scrape();
    let release = Machine::hang_at(machine.root().join(Node::hsmp_folder(0)).join("fclk_input"));
    for scrape in [server.scrape(), server.scrape()] {
        scrape.expect(
            r#"amd_cpu_socket_clock_hertz{socket="0",clock="fabric"} absent
            amd_exporter_source_up{source="hsmp"} 0"#,
        );
        assert_eq!(scrape.count("amd_cpu_socket_clock_hertz"), 3);
        for name in ["amd_cpu_socket_power_watts", "amd_cpu_socket_temperature_celsius"] {
            assert_eq!(scrape.values(name), whole.values(name));
        }
    }
    release();
    eventually("it is back", || (server.scrape().count("amd_cpu_socket_clock_hertz") == 4).then_some(()));
}

#[test]
fn a_socket_that_comes_online_is_found_however_long_the_list_of_cpus_is() {
    let machine = machine();
    let whole = fs::read_to_string(machine.root().join("proc/cpuinfo")).unwrap();
    let of_first_socket: String =
        whole.split_inclusive("\n\n").filter(|cpu| cpu.contains("physical id\t: 0")).collect();
    let long_list: String = (0..400).map(|cpu| format!("{},", 2 * cpu)).collect();
    machine.write("proc/cpuinfo", &of_first_socket);
    machine.write("sys/devices/system/cpu/online", &format!("{long_list}800\n"));
    let server = machine.serve(&[]);
    assert_eq!(server.scrape().labels("amd_cpu_socket_power_watts", "socket"), ["0"]);

    machine.write("proc/cpuinfo", &whole);
    machine.write("sys/devices/system/cpu/online", &format!("{long_list}800-803\n"));
    let scrape = server.scrape();
    assert_eq!(scrape.labels("amd_cpu_socket_power_watts", "socket"), ["0", "1"]);
    scrape.expect("amd_cpu_sockets 2");
}

#[test]
fn a_servers_energy_starts_at_zero_and_goes_on_across_a_wrap() {
    let machine = machine();
    let count = |microjoules: &str| machine.write("sys/class/powercap/intel-rapl:0/energy_uj", microjoules);
    count("65530610987");
    let server = machine.serve(&[]);
    let joules = || server.scrape().values(r#"amd_cpu_socket_energy_joules_total{socket="0"}"#);
    assert_eq!(joules(), [0.0]);
    count("garbled");
    assert_eq!(joules(), [0.0; 0]);
    count("3000000");
    assert_eq!(joules(), [5.0]);
}
