//! The page at `/`.

use std::{collections::BTreeMap, fs};

use crate::support::{Machine, Model, Server, eventually};

/// The cells of the row that begins with `first`, by their titles.
fn row(server: &Server, first: &str) -> BTreeMap<String, String> {
    let page = server.get("/", &[]);
    let start = format!("<tr><td>{first}<td>");
    let table = page.text().split("<table>\n").find(|table| table.contains(&start)).expect(first);
    let cells = table.lines().find(|line| line.starts_with(&start)).unwrap().split("<td>");
    let titles = table.lines().next().unwrap().split("<th>");
    titles.zip(cells).skip(1).map(|(title, cell)| (title.into(), cell.into())).collect()
}

#[test]
fn each_gpu_has_its_own_readings_health_and_owner() {
    let machine = Machine::mi300x(2, (1, 9), 1);
    machine.set(1, &[("curr_socket_power", 432), ("temperature_hotspot", 67), ("average_gfx_activity", 55)]);
    machine.put(1, "mem_info_vram_used", (9u64 << 30).to_string());
    machine.put(1, "ras/gfx_err_count", "ue: 1\nce: 0\n");
    machine.start_rocm(100, "/system.slice/slurmstepd.scope/job_77/step_0", &[(1, 0, 9 << 30)]);
    let server = machine.serve(&[]);
    let (first, second) = (row(&server, "0"), row(&server, "1"));
    assert_eq!(
        ["PCI address", "State", "Health", "Busy", "Temperature", "Power", "VRAM", "Back end"]
            .map(|title| &second[title]),
        [
            "0000:15:00.0",
            "up",
            "<strong>ecc_uncorrectable</strong>",
            "55 %",
            "67 °C junction",
            "432 of 750 W",
            "9.0 of 192.0 GiB",
            "sysfs"
        ]
    );
    assert!(second["Used by"].starts_with("job 77"), "{second:?}");
    assert_eq!([&first["Health"], &first["Used by"]], ["healthy", ""]);
    assert_eq!(row(&server, "sysfs")["State"], "working");
}

#[test]
fn a_gpu_that_does_not_answer_has_no_readings() {
    let machine = Machine::mi300x(2, (1, 9), 1);
    let server = machine.serve(&["--collect.timeout", "500ms"]);
    let _release = machine.hang(1, "gpu_metrics");
    let hung = eventually("the hang", || Some(row(&server, "1")).filter(|row| row["State"] != "up"));
    assert_eq!(hung["State"], "<strong>not answering</strong>");
    assert!(["Busy", "Temperature", "Power"].iter().all(|title| hung.get(*title).is_none_or(String::is_empty)));
}

#[test]
fn a_sleeping_gpu_says_so() {
    let machine = Machine::one(Model::Radeon);
    machine.put(0, "power/runtime_status", "suspended\n");
    let gpu = row(&machine.serve(&[]), "0");
    assert_eq!([&gpu["Product"], &gpu["State"]], ["AMD Radeon RX 6900 XT", "asleep"]);
    assert!(!gpu.contains_key("Power"));
}

#[test]
fn a_crowd_of_owners_is_counted() {
    let machine = Machine::one(Model::Mi300x);
    for pid in 100..120 {
        machine.start_rocm(pid, &format!("/system.slice/worker{pid}.service"), &[(0, 0, 1 << 30)]);
    }
    let gpu = row(&machine.serve(&["--workload.limit", "15"]), "0");
    let owners = Vec::from_iter(gpu["Used by"].split("<br>"));
    assert_eq!((owners.len(), owners[8]), (9, "and 12 more"));
}

#[test]
fn a_failing_source_is_marked() {
    let machine = Machine::one(Model::Mi300x);
    fs::remove_file(machine.root().join("proc/cpuinfo")).unwrap();
    assert_eq!(row(&machine.serve(&[]), "cpu")["State"], "<strong>failing; see the log</strong>");
}
