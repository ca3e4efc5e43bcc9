//! AMD's real library and CLI on the simulator. Needs `tests/tools/install rocm`.

mod support;

use std::fs;

use serde_json::Value;
use support::{BINARY, Cper, Gpu, Machine, Model, Node, Preset, Scrape, assert_close, on_node};

/// ROCm 10.1 and 6.1.2.
const NEW: &str = "sid";
const OLD: &str = "trixie";
const MIB: f64 = 1_048_576.0;

fn once(suite: &str, machine: &Machine, backend: &str) -> Scrape {
    on_node(suite, machine, &[BINARY, "once", "--backend", backend]).scrape()
}

#[track_caller]
fn assert_same_as_the_driver(scrape: &Scrape, machine: &Machine, backend: &str) {
    let gpu = &machine.node.gpus[0];
    assert_eq!(scrape.labels("amd_gpu_backend_info", "backend"), [backend], "{gpu:?}");
    assert_eq!(scrape.gpu_differences(&machine.once()), [""; 0], "{gpu:?}");
}

#[test]
fn both_back_ends_agree_with_amds_cli() {
    let machine = Machine::of(Node::preset(Preset::Mi300x));
    let [list, fixed, metric] = ["list", "static", "metric"].map(|command| {
        let json: Value =
            serde_json::from_str(on_node(NEW, &machine, &["amd-smi", command, "--json"]).succeeded()).unwrap();
        json.get("gpu_data").unwrap_or(&json).clone()
    });
    let fields = [
        (&metric, "/usage/gfx_activity", 0.01, "busy_ratio", r#"block="gfx""#),
        (&metric, "/usage/umc_activity", 0.01, "busy_ratio", r#"block="umc""#),
        (&metric, "/usage/gfx_busy_inst/xcp_0/6", 0.01, "engine_busy_ratio", r#"xcc="6""#),
        (&metric, "/usage/vcn_busy/xcp_0/3", 0.01, "engine_busy_ratio", r#"block="vcn",block_instance="3""#),
        (&metric, "/usage/jpeg_busy/xcp_0/39", 0.01, "engine_busy_ratio", r#"block="jpeg",block_instance="39""#),
        (&metric, "/power/socket_power", 1.0, "power_watts", ""),
        (&metric, "/temperature/hotspot", 1.0, "temperature_celsius", r#"sensor="junction""#),
        (&metric, "/temperature/mem", 1.0, "temperature_celsius", r#"sensor="memory""#),
        (&metric, "/clock/gfx_7/clk", 1e6, "clock_hertz", r#"xcc="7""#),
        (&metric, "/clock/gfx_7/max_clk", 1e6, "clock_max_hertz", r#"block="gfx""#),
        (&metric, "/clock/mem_0/clk", 1e6, "clock_hertz", r#"block="umc""#),
        (&metric, "/pcie/width", 1.0, "pcie_link_width", ""),
        (&metric, "/pcie/speed", 1e9, "pcie_link_speed_transfers_per_second", ""),
        (&metric, "/pcie/replay_count", 1.0, "pcie_replays_total", ""),
        (&metric, "/pcie/nak_received_count", 1.0, "pcie_naks_total", r#"direction="received""#),
        (&metric, "/mem_usage/used_vram", MIB, "memory_used_bytes", r#"pool="vram""#),
        (&metric, "/mem_usage/total_gtt", MIB, "memory_size_bytes", r#"pool="gtt""#),
        (
            &metric,
            "/ecc_blocks/UMC/correctable_count",
            1.0,
            "ecc_errors_total",
            r#"block="umc",severity="correctable""#,
        ),
        (&fixed, "/limit/ppt0/socket_power_limit", 1.0, "power_cap_watts", ""),
        (
            &fixed,
            "/limit/shutdown_vram_temperature",
            1.0,
            "temperature_limit_celsius",
            r#"sensor="memory",limit="emergency""#,
        ),
    ];
    for backend in ["amdsmi", "sysfs"] {
        let scrape = once(NEW, &machine, backend);
        assert_eq!(scrape.labels("amd_gpu_backend_info", "backend"), [backend]);
        for gpu in 0..8 {
            let (address, board) = (format!("pci_address={}", list[gpu]["bdf"]), &fixed[gpu]["board"]);
            scrape.expect(&format!(
                "amd_gpu_info{{{address},uuid={},serial={},product_name={},model_number={},fru_id={},vendor={}}} 1",
                list[gpu]["uuid"],
                board["product_serial"],
                board["product_name"],
                board["model_number"],
                board["fru_id"],
                board["manufacturer_name"],
            ));
            for (command, path, factor, name, labels) in fields {
                let field = command[gpu].pointer(path).unwrap_or_else(|| panic!("amd-smi has no {path}"));
                let theirs =
                    field.get("value").unwrap_or(field).as_f64().unwrap_or_else(|| panic!("{path} is {field}"));
                assert_close(scrape.value(&format!("amd_gpu_{name}{{{address},{labels}}}")), theirs * factor);
            }
        }
    }
}

#[test]
fn both_back_ends_give_the_same_page_for_every_table() {
    let tables = [(NEW, 4..=9), (OLD, 4..=5)].into_iter().flat_map(|(suite, tables)| tables.map(move |n| (suite, n)));
    for (suite, content) in tables {
        let machine = Machine::mi300x(2, (1, content), 1);
        assert_same_as_the_driver(&once(suite, &machine, "auto"), &machine, "amdsmi");
    }
    for suite in [NEW, OLD] {
        for content in 1..=3 {
            let machine = Machine::with([Gpu { revision: (1, content), ..Gpu::new(0, Model::Radeon) }]);
            assert_same_as_the_driver(&once(suite, &machine, "amdsmi"), &machine, "amdsmi");
        }
    }
}

#[test]
fn both_back_ends_give_the_same_page_for_split_gpus() {
    for (suite, content, partitions) in [(OLD, 5, 8), (NEW, 6, 2), (NEW, 7, 4), (NEW, 8, 8), (NEW, 9, 2), (NEW, 9, 8)] {
        let machine = Machine::mi300x(2, (1, content), partitions);
        assert_same_as_the_driver(&once(suite, &machine, "auto"), &machine, "amdsmi");
    }
}

#[test]
fn what_the_library_cannot_decode_comes_from_the_driver() {
    for (suite, machine) in
        [(OLD, Machine::mi300x(1, (1, 9), 1)), (OLD, Machine::one(Model::Apu)), (NEW, Machine::one(Model::Apu))]
    {
        assert_same_as_the_driver(&once(suite, &machine, "auto"), &machine, "sysfs");
    }
}

#[test]
fn the_library_makes_no_zero_of_a_damaged_file() {
    for (suite, content) in [NEW, OLD]
        .into_iter()
        .flat_map(|suite| [Some("junk\n"), Some("12x4\n"), Some(""), None].map(|content| (suite, content)))
    {
        let machine = Machine::mi300x(1, (1, 5), 1);
        for name in ["mem_info_vram_used", "hwmon/power1_cap", "hwmon/temp2_crit", "ras/umc_err_count"] {
            content.map_or_else(|| machine.remove(0, &[name]), |content| machine.put(0, name, content));
        }
        let scrape = once(suite, &machine, "amdsmi");
        scrape.expect("amd_gpu_power_cap_watts absent \n amd_gpu_memory_used_bytes{pool=\"vram\"} absent");
        assert_eq!(scrape.gpu_differences(&machine.once()), [""; 0]);
    }
}

/// The library itself then succeeds, with an old table or with another GPU's.
#[test]
fn a_table_that_stops_being_readable_gives_no_old_or_borrowed_values() {
    const SCRIPT: &str = r#"
        "$0" --backend amdsmi --web.listen-address 127.0.0.1:9450 &
        scrape() { exec 3<>/dev/tcp/127.0.0.1/9450 && printf 'GET /metrics HTTP/1.0\r\n\r\n' >&3 && sed '1,/^\r$/d' <&3; }
        for _ in $(seq 300); do (scrape) 2>/dev/null | grep -q 'backend="amdsmi"' && break; sleep 0.1; done
        (scrape) >/dev/null; truncate -s "$2" "$1"; sleep 0.1; scrape"#;
    for (suite, content, length) in [(OLD, 5, "0"), (NEW, 8, "0"), (NEW, 8, "4"), (NEW, 8, "100"), (NEW, 9, "0")] {
        let machine = Machine::mi300x(3, (1, content), 1);
        let table = machine.file(1, "gpu_metrics");
        let scrape =
            on_node(suite, &machine, &["bash", "-c", SCRIPT, BINARY, table.to_str().unwrap(), length]).scrape();
        assert_eq!(scrape.labels(r#"amd_gpu_backend_info{backend="amdsmi"}"#, "device"), ["0", "2"]);
        let mut differences = scrape.gpu_differences(&machine.once());
        // A server's totals start at 0. Only a server remembers the order of the links, and keeps accounts.
        differences.retain(|series| !series.contains("_total{") || !series.contains(": Some(0.0), Some("));
        let of_server = ["xgmi_link_info", "unattributed_energy", "accounts_dropped"];
        differences.retain(|series| !of_server.iter().any(|name| series.contains(name)));
        assert_eq!(differences, [""; 0]);
    }
}

#[test]
fn a_hung_gpu_does_not_cost_the_others_the_library() {
    for suite in [NEW, OLD] {
        let machine = Machine::mi300x(3, (1, 5), 1);
        let _hung = machine.hang(1, "gpu_metrics");
        let scrape = once(suite, &machine, "amdsmi");
        assert_eq!(scrape.values("amd_gpu_up"), [1.0, 0.0, 1.0]);
        assert_eq!(scrape.labels(r#"amd_gpu_backend_info{backend="amdsmi"}"#, "device"), ["0", "2"]);
    }
}

#[test]
fn under_another_root_the_library_serves_only_the_same_cards() {
    for suite in [NEW, OLD] {
        let (host, tree) = (Machine::mi300x(2, (1, 5), 1), Machine::mi300x(2, (1, 5), 1));
        tree.put(0, "unique_id", "0123456789abcdef\n");
        let scrape = on_node(suite, &host, &[BINARY, "once", "--path.rootfs", tree.root().to_str().unwrap()]).scrape();
        assert_eq!(scrape.labels(r#"amd_gpu_backend_info{backend="amdsmi"}"#, "device"), ["1"]);
    }
}

#[test]
fn the_doctor_finds_both_releases_in_agreement_with_the_driver() {
    for suite in [NEW, OLD] {
        let run = on_node(suite, &Machine::mi300x(2, (1, 5), 1), &[BINARY, "doctor"]);
        assert!(run.succeeded().contains("amd-smi and the driver's files agree"), "{}", run.output);
    }
}

#[test]
fn cper_records_decode_to_the_afids_that_amds_cli_gives() {
    const BITS: [(u32, u64); 4] = [(2, 0x98), (0, 0xb0), (1, 0xb2), (0, 0x98 | 1 << 8)];
    let banks: [(u64, u64, &[u64]); 6] = [
        (0x96, 0, &[0, 1, 11, 15]),
        (0x50, 0, &[0]),
        (0x267, 0, &[0]),
        (0xff, 1, &[63, 1]),
        (0x2e, 1, &[0, 5]),
        (0x2e, 2, &[17]),
    ];
    let mut records = vec![Cper { is_bad_page_limit: true, severity: 0, ..Cper::FATAL_HBM }];
    for (hardware, bank, codes) in banks {
        for (code, (severity, bits)) in codes.iter().flat_map(|code| BITS.map(|each| (code, each))) {
            // The ninth bit stands for poison.
            let status = (bits & 0xff) << 56 | (bits >> 8) << 43 | code << 16;
            records.push(Cper { severity, status, ipid: bank << 48 | hardware << 32, ..Cper::FATAL_HBM });
        }
    }
    let machine = Machine::one(Model::Mi300x);
    let folder = machine.root().join("records");
    fs::create_dir(&folder).unwrap();
    for (index, record) in records.iter().enumerate() {
        fs::write(folder.join(format!("{index}.cper")), record.bytes()).unwrap();
    }
    let run = on_node(NEW, &machine, &["amd-smi", "ras", "--afid", "--folder", folder.to_str().unwrap(), "--json"]);
    let mut decoded: Vec<Value> = serde_json::from_str(run.succeeded()).unwrap();
    decoded.sort_by_key(|each| each["cper_file"].as_str().map(|name| (name.len(), name.to_owned())));

    machine.node.gpus[0].write_cper_ring(machine.root(), &records).unwrap();
    let reply = machine.serve(&["--names", "dme"]).get("/inbandraserrors", &[]);
    let served: Value = serde_json::from_str(reply.text()).unwrap();
    let ours = Vec::from_iter(served["CPER"][0]["CPEREntry"].as_array().unwrap().iter().map(|entry| &entry["AFId"]));
    assert_eq!(ours, Vec::from_iter(decoded.iter().map(|each| &each["afids"])));
    assert_eq!(ours.len(), records.len());
}

#[test]
fn firmware_versions_are_spelled_as_amds_cli_spells_them() {
    let machine = Machine::one(Model::Mi300x);
    for (component, version) in
        [("smc", "0x00557000"), ("sos", "0x003600ab"), ("ta_xgmi", "0x20000013"), ("vcn", "0x0911700d")]
    {
        machine.put(0, &format!("fw_version/{component}_fw_version"), version);
    }
    let (of_cli, scrape) = (on_node(NEW, &machine, &["amd-smi", "firmware", "--json"]), machine.once());
    let ours = scrape.labels("amd_gpu_firmware_info", "amdsmi_version");
    assert!(ours.len() == 6 && ours.contains(&"00.85.112.00"), "{ours:?}");
    ours.iter().for_each(|version| {
        assert!(of_cli.succeeded().contains(&format!("\"{version}\"")), "{version}: {}", of_cli.output)
    });
}
