//! A driver that comes late, is reloaded, or cannot describe its GPUs.

use std::fs;

use crate::support::{Machine, Server, StandIn, eventually};

/// Swaps in another machine's `sys`, whose files are all new, as a reloaded driver's are.
fn load(machine: &Machine, from: &Machine) {
    let (own, new) = (machine.root().join("sys"), from.root().join("sys"));
    rustix::fs::renameat_with(rustix::fs::CWD, own, rustix::fs::CWD, new, rustix::fs::RenameFlags::EXCHANGE).unwrap();
}

fn without_driver() -> Machine {
    let machine = Machine::with([]);
    for folder in ["sys/bus/pci/drivers/amdgpu", "sys/class/kfd", "sys/module/amdgpu"] {
        fs::remove_dir_all(machine.root().join(folder)).unwrap();
    }
    machine
}

#[test]
fn a_driver_that_loads_after_the_exporter_is_followed() {
    let (machine, loaded) = (without_driver(), Machine::mi300x(2, (1, 9), 4));
    let whole = loaded.serve(&[]).scrape();
    let server = machine.serve(&[]);
    assert_eq!(server.scrape().count("amd_gpu_up"), 0);
    load(&machine, &loaded);
    assert_eq!(server.scrape().gpu_differences(&whole), [""; 0]);
}

#[test]
fn render_nodes_that_a_probe_makes_after_a_scrape_are_found() {
    let machine = Machine::mi300x(1, (1, 9), 2);
    let whole = machine.serve(&[]).scrape();
    fs::remove_dir_all(machine.root().join("sys/class/kfd")).unwrap();
    let nodes = [machine.file(0, "drm"), machine.root().join("sys/devices/platform/amdgpu_xcp_0/drm")];
    nodes.iter().for_each(|folder| fs::rename(folder, folder.with_extension("later")).unwrap());
    let server = machine.serve(&[]);
    for (registered, folder) in (1..).zip(nodes) {
        fs::rename(folder.with_extension("later"), folder).unwrap();
        let expected = &whole.labels("amd_gpu_partition_info", "render_node")[..registered];
        assert_eq!(server.scrape().labels("amd_gpu_partition_info", "render_node"), expected);
    }
}

#[test]
fn a_reload_between_two_scrapes_leaves_no_old_value() {
    let (machine, reloaded) = (Machine::mi300x(2, (1, 9), 1), Machine::mi300x(2, (1, 9), 8));
    reloaded.write("sys/module/amdgpu/version", "7.0.1\n");
    reloaded.put(0, "current_memory_partition", "NPS4\n");
    reloaded.set(0, &[("curr_socket_power", 123)]);
    let server = machine.serve(&[]);
    load(&machine, &reloaded);
    let scrape = server.scrape();
    scrape.expect(
        r#"amd_gpu_info{device="0",driver_version="7.0.1",compute_partition="CPX",memory_partition="NPS4"} 1
        amd_gpu_power_watts{device="0"} 123"#,
    );
    assert_eq!(scrape.count("amd_gpu_partition_info"), 16);
}

#[test]
fn reloads_leave_no_thread_descriptor_or_child_behind() {
    let (machine, other) = (Machine::mi300x(2, (1, 8), 1), without_driver());
    let library = StandIn::new(&machine, (27, 1), &[]);
    let server = Server::start(&mut library.command(&machine, "auto", &[]));
    let await_library = || {
        eventually("amd-smi serves both GPUs", || {
            Some(server.scrape()).filter(|scrape| scrape.count(r#"amd_gpu_backend_info{backend="amdsmi"}"#) == 2)
        })
    };
    let before = await_library();
    let (threads, descriptors) = (server.count("task"), server.count("fd"));
    let tells_of_the_loss = |series: &str| series.contains("device_lost") || series.contains("amd_gpu_outage");
    for _ in 0..3 {
        load(&machine, &other);
        assert_eq!(server.scrape().values("amd_gpu_up"), [0.0; 2]);
        load(&machine, &other);
        assert_eq!(await_library().gpu_differences(&before).iter().find(|series| !tells_of_the_loss(series)), None);
    }
    eventually("the last connection closes", || {
        (server.count("task") <= threads && server.count("fd") <= descriptors && server.children().len() == 1)
            .then_some(())
    });
}

#[test]
fn a_topology_that_hangs_costs_only_what_it_alone_tells() {
    let machine = Machine::mi300x(2, (1, 9), 4);
    let whole = machine.serve(&[]).scrape();
    let release = Machine::hang_at(machine.kfd_node(0, 1).join("properties"));
    let server = machine.serve(&["--collect.timeout", "1m"]);
    let threads = server.count("task");
    for generation in 2..6 {
        machine.write("sys/class/kfd/kfd/topology/generation_id", &generation.to_string());
        let scrape = server.scrape();
        assert_eq!(scrape.values("amd_gpu_power_watts"), whole.values("amd_gpu_power_watts"));
        assert_eq!((scrape.count("amd_gpu_partition_info"), scrape.labels("amd_gpu_info", "gfx_target").len()), (8, 0));
    }
    assert_eq!((server.count("task"), server.times_logged("KFD's topology does not answer")), (threads, 1));
    release();
    eventually("the topology is read", || server.scrape().gpu_differences(&whole).is_empty().then_some(()));
}

#[test]
fn a_slow_topology_fits_a_short_deadline_and_its_late_answer_is_kept() {
    let machine = Machine::mi300x(1, (1, 9), 1);
    let path = machine.kfd_node(0, 0).join("properties");
    let properties = fs::read(&path).unwrap();
    let _never_released = Machine::hang_at(path.clone());
    machine.run(&["once", "--collect.timeout", "1s"]).scrape().expect("amd_gpu_up 1");

    // The pipe answers once, so asking again would hang again.
    let server = machine.serve(&[]);
    fs::write(path, properties).unwrap();
    eventually("the answer is used", || {
        (server.scrape().count(r#"amd_gpu_info{gfx_target="gfx942"}"#) == 1).then_some(())
    });
    assert_eq!(server.times_logged("KFD's topology does not answer"), 1);
}
