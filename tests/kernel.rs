//! A real kernel's log, uevents, amdgpu and PCIe errors. It runs only inside the lab's `in-kernel`: see docs/maintainers/testing.md.

mod support;

use std::{fs, io::Write, os::unix::fs::symlink, path::Path, process::Command};

use rustix::{
    net::{self, AddressFamily, SendFlags, SocketType, netlink},
    process::Signal,
};
use support::{BINARY, Gpu, Machine, Model, Run, Scrape, Server, State, eventually, get};

const PRINTK: &str = "/dev/lab-printk";
const LOST: &str = "amd_exporter_kernel_log_lost_records_total";
const WAYS: [&str; 2] = ["auto", "syslog"];
const CAP_SYSLOG: u64 = 1 << 34;

/// One simulated GPU beside the real log. The tests share that log, so each gives the GPU an address of its own.
fn machine(bus: u8) -> Machine {
    assert!(Path::new(PRINTK).exists(), "these tests write to the kernel's log, so they run only in the lab's guest");
    let machine = Machine::with([Gpu { bus, ..Gpu::new(0, Model::Mi300x) }]);
    machine.write("proc/sys/kernel/random/boot_id", &fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap());
    fs::create_dir(machine.root().join("dev")).unwrap();
    symlink("/dev/kmsg", machine.root().join("dev/kmsg")).unwrap();
    machine
}

fn serve(machine: &Machine, state: &State, way: &str) -> Server {
    state.serve(machine, &["--events.kernel-log", way, "--collect.timeout", "20s"])
}

fn of_gpu(machine: &Machine, text: &str) -> String {
    format!("amdgpu {}: amdgpu: {text}", machine.node.gpus[0].address())
}

fn write_to(device: &str, record: &str) {
    fs::File::options().write(true).open(device).unwrap().write_all(format!("{record}\n").as_bytes()).unwrap();
}

fn count(scrape: &Scrape, kind: &str) -> f64 {
    scrape.values(&format!(r#"amd_gpu_events_total{{kind="{kind}"}}"#)).iter().sum()
}

fn await_event(scrape: impl Fn() -> Scrape, kind: &str) -> Scrape {
    eventually(kind, || Some(scrape()).filter(|scrape| count(scrape, kind) > 0.0))
}

fn shell(script: &str) -> String {
    Run::of(Command::new("bash").args(["-euc", script])).succeeded().into()
}

/// `check` gives up after 5 s, which an emulated guest on a busy host can need to start a program.
fn check_as(user: &str, flags: &[&str]) -> Run {
    let check = || Run::of(Command::new("runuser").args(["-u", user, "--", "amd-exporter", "check"]).args(flags));
    eventually("check answers", || Some(check()).filter(|run| !run.output.contains("in time")))
}

fn capabilities(pid: &str) -> Vec<u64> {
    let lines = shell(&format!("grep -h CapPrm /proc/{pid}/task/*/status"));
    lines.lines().map(|line| u64::from_str_radix(&line[8..], 16).unwrap()).collect()
}

#[test]
fn only_the_kernels_own_lines_become_events_and_the_verdict_survives_a_restart() {
    for (bus, way) in (0x10..).zip(WAYS) {
        let (machine, state) = (machine(bus), State::new());
        let mut server = serve(&machine, &state, way);
        let forged = of_gpu(&machine, "device lost from bus!");
        write_to("/dev/kmsg", &format!("<3>{forged}"));
        write_to(PRINTK, &format!("<6>Out of memory: Killed process 7 (a\n{forged}"));
        write_to(PRINTK, &format!("<3>{}", of_gpu(&machine, "GPU reset(1) failed")));
        let scrape = await_event(|| server.scrape(), "reset_failed");
        assert_eq!(count(&scrape, "device_lost"), 0.0, "{way}");
        assert_eq!(scrape.labels("amd_gpu_health_problem", "check"), ["reset_failed"]);
        let keeps_capability = capabilities(&server.id().to_string()).iter().any(|set| set & CAP_SYSLOG != 0);
        assert_eq!(keeps_capability, way == "syslog");
        assert!(shell("dmesg").contains("GPU reset(1) failed"));

        server.stop(Signal::TERM);
        let scrape = serve(&machine, &state, way).scrape();
        assert_eq!((count(&scrape, "reset_failed"), scrape.value("amd_gpu_healthy")), (1.0, 0.0), "{way}");
    }
}

#[test]
fn an_overrun_is_counted_and_later_lines_are_still_heard() {
    for (bus, way) in (0x20..).zip(WAYS) {
        let (machine, state) = (machine(bus), State::new());
        let server = serve(&machine, &state, way);
        assert_eq!(server.scrape().value(LOST), 0.0);
        server.signal(Signal::STOP);
        (0..3000).for_each(|number| write_to(PRINTK, &format!("<6>line {number} {}", "x".repeat(80))));
        write_to(PRINTK, &format!("<3>{}", of_gpu(&machine, "GPU reset begin!")));
        server.signal(Signal::CONT);
        let lost = await_event(|| server.scrape(), "gpu_reset").value(LOST);
        assert!(if way == "syslog" { lost == 1.0 } else { (1000.0..3000.0).contains(&lost) }, "{way}: {lost}");
    }
}

#[test]
fn a_wedged_uevent_needs_no_log() {
    let (machine, state) = (machine(0x30), State::new());
    let server = serve(&machine, &state, "none");
    let path = format!("/devices/pci0000:00/{}/drm/card0", machine.node.gpus[0].address());
    let uevent = format!("change@{path}\0ACTION=change\0DEVPATH={path}\0SUBSYSTEM=drm\0WEDGED=none\0");
    // Length, type, and the flag of a request. The kernel sends such a request on as its own.
    let header = [&(16 + uevent.len() as u32).to_ne_bytes()[..], &16u16.to_ne_bytes(), &1u16.to_ne_bytes(), &[0; 8]];
    let socket = net::socket(AddressFamily::NETLINK, SocketType::DGRAM, Some(netlink::KOBJECT_UEVENT)).unwrap();
    let message = [&header.concat(), uevent.as_bytes()].concat();
    net::sendto(&socket, &message, SendFlags::empty(), &netlink::SocketAddrNetlink::new(0, 0)).unwrap();
    await_event(|| server.scrape(), "hang").expect("amd_gpu_healthy 1");
}

#[test]
fn under_the_packaged_unit_a_failed_probe_and_a_fatal_pcie_error_are_seen() {
    const GPU: &str = "0000:01:00.0";
    drop(machine(0x40));
    shell(&format!(
        "echo {GPU} >/sys/bus/pci/drivers/virtio-pci/unbind
        modprobe lab_gpu_id address={GPU}
        cd packaging/deb
        cp {BINARY} /usr/bin
        cp amd-exporter.service /etc/systemd/system
        install -D -m 644 config.toml /etc/amd-exporter/config.toml
        systemd-sysusers $PWD/sysusers.conf
        systemd-tmpfiles --create $PWD/tmpfiles.conf
        systemctl start amd-exporter"
    ));
    let scrape = || Scrape::parse(eventually("it serves", || get("http://127.0.0.1:9450/metrics", &[]).ok()).text());
    eventually("it hears the log", || scrape().values(r#"amd_exporter_source_up{source="kernel_log"}"#).pop());
    assert!(capabilities(shell("systemctl show --value -p MainPID amd-exporter").trim()).iter().all(|&set| set == 0));

    assert_eq!(scrape().labels("amd_gpu_health_action", "action"), ["wait"]);
    // The probe fails too quickly to be watched, unless each line that it logs takes a while.
    let states = shell(
        "echo 2000 >/proc/sys/kernel/printk_delay
        modprobe amdgpu &
        while kill -0 $! 2>/dev/null; do
            cat /sys/module/amdgpu/initstate 2>/dev/null || true
        done
        echo 0 >/proc/sys/kernel/printk_delay
        cat /sys/module/amdgpu/initstate",
    );
    assert!(states.starts_with("coming\n") && states.ends_with("live\n"), "{states}");
    let problems = await_event(scrape, "init_failed");
    assert_eq!(problems.labels("amd_gpu_health_action", "action"), ["reboot"]);
    problems.expect("amd_gpu_healthy 0 \n amd_gpu_health_problem{check=\"init_failed\"} 1");
    assert_eq!(count(&problems, "init_failed"), 1.0);
    for user in ["root", "nobody"] {
        let check = check_as(user, &[]);
        let is_of_server = check.output.contains("init_failed") && !check.output.contains("Judged alone");
        assert!(check.status.code() == Some(1) && is_of_server, "{user}: {}{}", check.output, check.log);
    }

    shell(&format!("inject-aer {GPU} 0 0x10"));
    await_event(scrape, "pcie_error");
    assert!(shell(&format!("cat /sys/bus/pci/devices/{GPU}/aer_dev_fatal")).contains("TOTAL_ERR_FATAL 0"));
    let events = shell("amd-exporter events --json");
    assert!(
        events.lines().any(|line| line.contains("pcie_error") && line.contains(r#""severity":"fatal""#)),
        "{events}"
    );

    // The exporter keeps the module's `initstate` open, which must not block an upgrade.
    shell("rmmod amdgpu");

    // From here on the server knows something that a `check` alone would not.
    shell(
        "echo 'health.expected-gpus = 2' >>/etc/amd-exporter/config.toml
        echo 'health.ignore = \"init_failed,no_driver\"' >>/etc/amd-exporter/config.toml
        touch /run/amd-exporter/pause.1
        systemctl restart amd-exporter
        test -e /run/amd-exporter/pause.1",
    );
    eventually("it is back", || scrape().values("amd_node_gpus_expected").pop());
    let drain = eventually("the script drains the node", || {
        let reason = shell(
            "with-slurm bash -c 'env -i SLURM_CONF=$SLURM_CONF SLURMD_NODENAME=node1 packaging/slurm/health-check; sinfo -h -o %E'",
        );
        reason.contains("UNFIT").then_some(reason)
    });
    assert_eq!(drain.trim(), "amd-exporter: UNFIT: 1 of 2 expected GPUs missing: reboot");

    shell("systemctl stop amd-exporter lab-slurmd lab-slurmctld");
    let alone = check_as("nobody", &["--health.ignore=no_driver"]);
    assert!(alone.status.code() == Some(2) && alone.output.contains("history"), "{}", alone.output);
}

#[test]
fn a_log_that_any_of_the_systems_own_tools_has_saved_gives_the_kernels_fault_and_no_programs() {
    let machine = machine(0x60);
    let address = machine.node.gpus[0].address();
    let forged = of_gpu(&machine, "device lost from bus!");
    shell(&format!("logger '{forged}'"));
    // A control character makes the journal keep the message as bytes.
    write_to(
        PRINTK,
        &format!("<3>{}", of_gpu(&machine, "[gfxhub] page fault (pasid:9, for process a\x01b pid 7 thread c pid 8)")),
    );
    write_to(PRINTK, &format!("<3>{}", of_gpu(&machine, "GFX Watchdog Timeout")));
    eventually("the journal has it", || shell("journalctl -k -n 5").contains("GFX Watchdog Timeout").then_some(()));

    let of_journal = [
        "short",
        "short-full",
        "short-iso-precise",
        "short-monotonic",
        "short-unix",
        "short-delta",
        "with-unit",
        "verbose",
        "export",
        "json",
        "json-pretty",
        "json-seq",
        "json-sse",
    ];
    let of_dmesg =
        ["", "-T", "-H", "-x", "-r", "-t", "-d", "-e", "--json", "--json -x", "--color=always", "--time-format iso"];
    let commands = of_journal.map(|form| format!("journalctl --all -n 20 -o {form}")).into_iter();
    for command in commands.chain(of_dmesg.map(|flags| format!("dmesg {flags}"))).chain(["journalctl -k -o cat".into()])
    {
        let events = shell(&format!("{command} | {BINARY} events --json --kernel-log -"));
        let own = events.lines().filter(|line| line.contains(&address));
        let kinds: Vec<_> =
            own.map(|line| serde_json::from_str::<serde_json::Value>(line).unwrap()["kind"].clone()).collect();
        assert_eq!(kinds, ["page_fault", "hang"], "{command}: {events}");
    }
}

#[test]
fn a_soft_roce_ports_state_and_packets_agree_with_the_kernels_own_tool() {
    drop(machine(0x50));
    shell(
        "modprobe rdma_rxe
        ip link add v0 type veth peer name v1
        echo 1 >/proc/sys/net/ipv4/conf/all/accept_local
        for i in 0 1; do ip addr add 192.0.2.1$i/24 dev v$i; ip link set v$i up; rdma link add rxe$i type rxe netdev v$i; done
        ibv_rc_pingpong -d rxe0 -g 1 -n 100 &
        until ibv_rc_pingpong -d rxe1 -g 1 -n 100 localhost; do sleep 1; done
        wait",
    );
    // As in a pod: another network namespace, and the host's /sys.
    let once = || {
        Scrape::parse(&shell(&format!(
            "unshare --net {BINARY} once --metrics rdma --state.folder none --collect.timeout 20s"
        )))
    };
    let (scrape, statistics) = (once(), shell("rdma -j statistic show link rxe0/1"));
    let statistics: serde_json::Value = serde_json::from_str(&statistics).unwrap();
    for (direction, name) in [("transmit", "sent_pkts"), ("receive", "rcvd_pkts")] {
        let packets = scrape.value(&format!(r#"amd_rdma_port_packets_total{{nic="rxe0",direction="{direction}"}}"#));
        assert!(packets >= 100.0 && statistics[0][name].as_f64() == Some(packets), "{packets}: {statistics}");
    }
    scrape.expect("amd_rdma_port_up{nic=\"rxe0\"} 1 \n amd_rdma_port_bytes_total absent \n amd_gpu_nic_info absent");

    shell("ip link set v1 down");
    eventually("the port is down", || shell("rdma link show rxe0/1").contains("state DOWN").then_some(()));
    let scrape = once();
    assert_eq!(scrape.value(r#"amd_rdma_port_up{nic="rxe0"}"#), 0.0);
    assert!(scrape.value(r#"amd_rdma_port_flaps_total{nic="rxe0"}"#) > statistics[0]["link_downed"].as_f64().unwrap());
}
