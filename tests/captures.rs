//! Tables and topologies of real machines, and layouts computed from AMD's headers.
//!
//! These are other people's files, so they are not in this repository: `AMD_TEST_DATA` names their folder.

mod support;

use std::{
    collections::BTreeSet,
    env, fs,
    path::{Path, PathBuf},
    process::Command,
};

use support::{
    BINARY, Gpu, Machine, Model, Node, Preset, Run, STAND_IN_SOURCE, THUNK_FAMILIES, THUNKS, Values, assert_close,
    thunk_blocks, thunk_machine,
};
use tempfile::TempDir;

const NODES: &str = "sys/class/kfd/kfd/topology/nodes";

fn data(path: &str) -> PathBuf {
    Path::new(&env::var_os("AMD_TEST_DATA").expect("AMD_TEST_DATA is not set; see docs/maintainers/testing.md"))
        .join(path)
}

fn unpack() -> TempDir {
    let folder = TempDir::new().unwrap();
    let mut tar = Command::new("tar");
    Run::of(tar.arg("-xzf").arg(data("captures/machines.tar.gz")).args(["--no-same-owner", "-C"]).arg(folder.path()))
        .succeeded();
    folder
}

/// With the row of titles first.
fn rows(path: &Path) -> Vec<Vec<String>> {
    let text = fs::read_to_string(path).unwrap();
    text.lines().filter(|line| !line.starts_with('#')).map(|line| line.split('\t').map(Into::into).collect()).collect()
}

/// A card whose only readings are a captured table.
fn card_with_table(capture: &Path, model: Model, device_id: u16) -> Machine {
    let machine = Machine::with([Gpu { device_id, ..Gpu::new(0, model) }]);
    machine.remove(0, &["hwmon", "gpu_busy_percent", "pp_dpm_sclk", "pp_dpm_mclk"]);
    let card = fs::read_dir(capture.join("sys/class/drm")).unwrap().next().unwrap().unwrap().path();
    machine.put(0, "gpu_metrics", fs::read(card.join("device/gpu_metrics")).unwrap());
    machine
}

#[test]
fn captured_tables_give_their_expected_values() {
    let captures = unpack();
    for (name, model, device_id) in [
        ("table-mi100", Model::Radeon, 0x738c),
        ("table-rdna2-load", Model::Radeon, 0x73bf),
        ("table-apu-v2_2-load", Model::Apu, 0x163f),
    ] {
        let capture = captures.path().join(name);
        let scrape = card_with_table(&capture, model, device_id).once();
        let expected = &rows(&capture.join("expected.tsv"))[1..];
        assert!(expected.len() >= 5);
        for row in expected {
            let selector = match (row[1].as_str(), row[2].as_str()) {
                ("busy_ratio", _) => r#"amd_gpu_busy_ratio{block="gfx"}"#.into(),
                ("temperature_celsius", sensor) => format!(r#"amd_gpu_temperature_celsius{{sensor="{sensor}"}}"#),
                ("clock_hertz", block) => {
                    format!(r#"amd_gpu_clock_hertz{{block="{}"}}"#, block.replace("memory", "umc"))
                }
                (quantity, _) => format!("amd_gpu_{quantity}"),
            };
            // Rows of one quantity are alternatives.
            let mut allowed =
                expected.iter().filter(|other| other[1..3] == row[1..3]).map(|other| other[3].parse().ok());
            let served = scrape.values(&selector);
            if (name, row[1].as_str(), row[2].as_str()) == ("table-rdna2-load", "clock_hertz", "gfx") {
                // The row has the clock that was asked for. The table's average is the one that was reached.
                assert_eq!(served, [2173e6]);
                continue;
            }
            assert!(allowed.any(|value: Option<f64>| served == value.as_slice()), "{name}: {selector} is {served:?}");
        }
    }
}

#[test]
fn an_mi100_counts_energy_in_joules() {
    let captures = unpack();
    let capture = captures.path().join("table-mi100");
    let machine = card_with_table(&capture, Model::Radeon, 0x738c);
    let server = machine.serve(&[]);
    let before = server.scrape().value("amd_gpu_energy_joules_total");
    machine.put(0, "gpu_metrics", fs::read(capture.join("gpu_metrics.later")).unwrap());
    assert_close(server.scrape().value("amd_gpu_energy_joules_total") - before, 370.0);
}

#[test]
fn an_idle_rx_7600s_is_not_throttled() {
    let captures = unpack();
    let root = captures.path().join("rdna3-rx7600s");
    let scrape = Machine::with([]).run(&["once", "--path.rootfs", root.to_str().unwrap()]).scrape();
    assert_eq!(scrape.values("amd_gpu_throttle_active"), [0.0; 7]);
}

#[test]
fn captured_topologies_give_their_gpus_and_partitions() {
    let captures = unpack();
    for (name, device_id, target, partitions) in
        [("kfd-mi210x8", 0x740f, "gfx90a", 0), ("kfd-mi300x-cpx", 0x74a1, "gfx942", 63)]
    {
        // The captures have no PCI devices, so the simulator supplies them, with nothing that KFD could tell instead.
        let nodes = captures.path().join(name).join(NODES);
        let bus = |node: std::io::Result<fs::DirEntry>| {
            let properties = fs::read_to_string(node.unwrap().path().join("properties")).unwrap();
            let location: u16 =
                properties.lines().find_map(|line| line.strip_prefix("location_id ")).unwrap().parse().unwrap();
            Some((location >> 8) as u8).filter(|&bus| bus > 0)
        };
        let buses: BTreeSet<_> = fs::read_dir(&nodes).unwrap().filter_map(bus).collect();
        let machine = Machine::with(buses.iter().enumerate().map(|(n, &bus)| Gpu {
            bus,
            device_id,
            ..Gpu::new(n, Model::Mi300x)
        }));
        (0..8).for_each(|gpu| machine.remove(gpu, &["unique_id", "current_compute_partition"]));
        fs::remove_dir_all(machine.root().join(NODES)).unwrap();
        fs::rename(nodes, machine.root().join(NODES)).unwrap();

        let scrape = machine.once();
        assert_eq!(scrape.count(&format!(r#"amd_gpu_info{{gfx_target="{target}"}}"#)), 8);
        assert_eq!([scrape.labels("amd_gpu_info", "uuid").len(), scrape.count("amd_gpu_power_watts")], [8, 8]);
        for label in ["uuid", "render_node"] {
            assert_eq!(scrape.labels("amd_gpu_partition_info", label).len(), partitions);
        }
    }
}

/// The other tests hold the decoder to the simulator, and this holds the simulator to the kernel's header.
#[test]
fn the_simulator_packs_each_field_where_the_kernel_has_it() {
    let mut checked = 0;
    for row in &rows(&data("facts/gpu-metrics-offsets.tsv"))[1..] {
        let Some((format, content)) = row[0].strip_prefix("gpu_metrics_v").and_then(|name| name.split_once('_')) else {
            continue;
        };
        let gpu = Gpu { revision: (format.parse().unwrap(), content.parse().unwrap()), ..Gpu::new(0, Model::Mi300x) };
        let [offset, width, count] = [2, 3, 4].map(|column| row[column].parse::<usize>().unwrap());
        let (name, span) = match row[1].as_str() {
            "(total)" => {
                assert_eq!(gpu.table(&Values::default()).len(), width, "{row:?}");
                continue;
            }
            name if name.starts_with("throttle_residency") => continue,
            "xcp_stats" => ("gfx_busy_inst".into(), offset..offset + 32),
            name => (
                name.replace("vcn_activity", "vcn_busy").replace("jpeg_activity", "jpeg_busy"),
                offset..offset + width * count,
            ),
        };
        let mut values = Values::default();
        values.set_all(if row[1].starts_with("average") { row[1].clone() } else { name }.leak(), [0; 40]);
        let table = gpu.table(&values);
        assert_eq!(
            (4..table.len()).filter(|&at| table[at] == 0).collect::<Vec<_>>(),
            span.collect::<Vec<_>>(),
            "{row:?}"
        );
        checked += 1;
    }
    assert!(checked > 400);
}

/// Likewise for the stand-in and the headers of the library's releases.
#[test]
fn the_stand_in_has_the_struct_of_each_release() {
    let rows = rows(&data("facts/amdsmi-layouts.tsv"));
    assert_eq!(rows[0].len(), 2 + 13);
    let folder = TempDir::new().unwrap();
    for (column, release) in rows[0].iter().enumerate().skip(2) {
        let mut numbers = release.split('(').next().unwrap().split('.');
        let (major, minor) = (numbers.next().unwrap(), numbers.next().unwrap_or("0"));
        let mut source = format!(
            "#define MAJOR {major}\n#define MINOR {minor}\n#define FOLDER \"\"\n#include {STAND_IN_SOURCE:?}\n"
        );
        for row in rows.iter().filter(|row| row[0] == "gpu_metrics" && row[column] != "-") {
            let field = row[1].replace("xcp_stats.", "xcp_stats[0].");
            source += &match row[column].split_once('/') {
                Some((offset, size)) => format!(
                    "_Static_assert(offsetof(struct table, {field}) == {offset} && sizeof ((struct table *)0)->{field} == {size}, \"\");\n"
                ),
                None => format!("_Static_assert(sizeof(struct table) == {}, \"\");\n", row[column]),
            };
        }
        assert!(source.lines().count() > 50);
        fs::write(folder.path().join("check.c"), source).unwrap();
        Run::of(Command::new("cc").arg("-fsyntax-only").arg(folder.path().join("check.c"))).succeeded();
    }
}

#[test]
fn the_real_thunks_list_the_blocks_that_were_recorded_from_them() {
    let rows = rows(&data("facts/thunk-blocks.tsv"));
    let machine = thunk_machine(&THUNK_FAMILIES.map(|(_, device_id, version)| (device_id, version)));
    for thunk in THUNKS {
        let listed = thunk_blocks(thunk, &machine);
        assert_eq!(listed.len(), THUNK_FAMILIES.len());
        for ((family, ..), (_, blocks)) in THUNK_FAMILIES.iter().zip(listed) {
            let column = rows[0].iter().position(|name| name == family).unwrap();
            let recorded = rows[1..].iter().filter(|row| row[column] != "-");
            let recorded: BTreeSet<_> =
                recorded.map(|row| format!("{} {}", row[0].to_lowercase(), row[column])).collect();
            let listed =
                blocks.iter().map(|(name, block)| format!("{name} {}/{}", block["counter_count"], block["slots"]));
            assert_eq!(listed.collect::<BTreeSet<_>>(), recorded, "{thunk} {family}");
        }
    }
}

/// The lab's simulator has real processes, and a /dev/hsmp that AMD's CLI reads as 187.5 W.
#[test]
fn the_labs_node_has_its_processes_one_sick_gpu_and_its_sockets_power() {
    // Whatever this machine's CPU, the node's is a Genoa.
    let epyc = Machine::of(Node::preset(Preset::Mi300x));
    let script = r#"mount --bind "$1/proc/cpuinfo" /proc/cpuinfo && exec "$0" once --workload.pids"#;
    let mut command = Command::new(data("lab/on-node"));
    command.envs([("NODE_PROCS", "8"), ("NODE_HSMP", "1")]).args(["10.1", "sh", "-c", script, BINARY]).arg(epyc.root());
    let scrape = Run::of(&mut command).scrape();
    let vram = r#"amd_gpu_workload_memory_bytes{pool="vram",program="sleep"}"#;
    assert_eq!((scrape.values(vram), scrape.count("amd_gpu_workload_info")), (vec![9_663_676_416.0; 8], 8));
    assert_eq!([scrape.labels(vram, "device").len(), scrape.labels(vram, "pid").len()], [8, 8]);
    assert_eq!(scrape.values("amd_gpu_healthy"), [1.0, 1.0, 1.0, 0.0, 1.0, 1.0, 1.0, 1.0]);
    assert_eq!(scrape.labels("amd_gpu_health_problem", "check"), ["ecc_uncorrectable", "pending_pages"]);
    assert_eq!(scrape.values("amd_cpu_socket_power_watts"), [187.5, 188.5]);
}

#[test]
fn each_of_dmes_fields_is_served_or_is_listed_as_left_out() {
    let (served, prose) = (include_str!("../docs/dme-names.md"), include_str!("../docs/dme.md"));
    let left_out = prose.split_once("## Not covered").unwrap().1.split('`').skip(1).step_by(2);
    let left_out = Vec::from_iter(left_out.map(|name| name.split_once('*').unwrap_or((name, ""))));
    let mut served = BTreeSet::from_iter(served.lines().filter_map(|line| line.strip_prefix("| `")?.split('`').next()));
    for name in rows(&data("facts/dme-fields.tsv"))[1..].iter().map(|row| row[2].as_str()) {
        let is_left_out = left_out.iter().any(|(start, end)| name.starts_with(start) && name.ends_with(end));
        assert!(served.remove(name) != is_left_out, "{name}");
    }
    // These are the names of AMD's exporter for network cards, which that list does not cover.
    served.retain(|name| !name.starts_with("rdma_"));
    assert_eq!(served, [].into());
}

#[test]
fn dmes_names_agree_with_amd_smi_on_the_labs_node() {
    let on_node = |command: &[&str]| Run::of(Command::new(data("lab/on-node")).arg("10.1").args(command));
    let [list, fixed, metric] = ["list", "static", "metric"].map(|command| {
        let json: serde_json::Value =
            serde_json::from_str(on_node(&["amd-smi", command, "--json"]).succeeded()).unwrap();
        json.get("gpu_data").unwrap_or(&json).clone()
    });
    let fields = [
        ("gpu_package_power", "", &metric, "/power/socket_power"),
        ("gpu_junction_temperature", "", &metric, "/temperature/hotspot"),
        ("gpu_memory_temperature", "", &metric, "/temperature/mem"),
        ("gpu_gfx_activity", "", &metric, "/usage/gfx_activity"),
        ("gpu_gfx_busy_instantaneous", r#",xcc_index="5""#, &metric, "/usage/gfx_busy_inst/xcp_0/5"),
        ("gpu_total_vram", "", &metric, "/mem_usage/total_vram"),
        ("gpu_used_vram", "", &metric, "/mem_usage/used_vram"),
        ("gpu_ecc_correct_total", "", &metric, "/ecc/total_correctable_count"),
        ("gpu_ecc_uncorrect_total", "", &metric, "/ecc/total_uncorrectable_count"),
        ("gpu_clock", r#",clock_index="6""#, &metric, "/clock/gfx_6/clk"),
        ("gpu_violation_ppt_residency_accumulated", "", &metric, "/throttle/ppt_accumulated"),
        ("gpu_vram_max_bandwidth", "", &fixed, "/vram/max_bandwidth"),
        ("pcie_bandwidth", "", &metric, "/pcie/bandwidth"),
        ("pcie_max_speed", "", &fixed, "/bus/max_pcie_speed"),
        ("pcie_nack_received_count", "", &metric, "/pcie/nak_received_count"),
        ("pcie_nack_sent_count", "", &metric, "/pcie/nak_sent_count"),
        ("pcie_recovery_count", "", &metric, "/pcie/l0_to_recovery_count"),
        ("pcie_replay_count", "", &metric, "/pcie/replay_count"),
        ("pcie_replay_rollover_count", "", &metric, "/pcie/replay_roll_over_count"),
    ];
    let number = |json: &serde_json::Value, gpu: usize, path: &str| {
        let value = json[gpu].pointer(path).unwrap_or_else(|| panic!("amd-smi has no {path}"));
        value.get("value").unwrap_or(value).as_f64()
    };
    for backend in ["amdsmi", "sysfs"] {
        let scrape = on_node(&[BINARY, "once", "--names", "dme", "--backend", backend]).scrape();
        for gpu in 0..8 {
            let (uuid, model) = (&list[gpu]["uuid"], &fixed[gpu]["board"]["model_number"]);
            let ours = |name, labels| {
                scrape.values(&format!(r#"amd_{name}{{gpu_id="{gpu}",gpu_uuid={uuid},card_model={model}{labels}}}"#))
            };
            for (name, labels, json, path) in fields {
                assert_eq!(ours(name, labels), [number(json, gpu, path).unwrap()], "{name}");
            }
            // amd-smi rounds the count's unit of 15.26 microjoules to 15.3.
            let joules = number(&metric, gpu, "/energy/total_energy_consumption").unwrap();
            assert!((0.997..=1.0).contains(&(ours("gpu_energy_consumed", "")[0] / 1e6 / joules)));
            assert_eq!((number(&metric, gpu, "/temperature/edge"), ours("gpu_edge_temperature", "")), (None, vec![]));
            assert_eq!(ours("gpu_health", ""), [f64::from(gpu != 3)]);
        }
        scrape
            .expect("amd_gpu_nodes_total 8 \n amd_gpu_average_package_power absent \n amd_gpu_hbm_temperature absent");
    }
}
