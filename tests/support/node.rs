//! AMD's real libraries on a simulated machine, as `tests/tools/install` and `tests/tools/on-node` provide them.

use std::{collections::BTreeMap, env, fs, path::PathBuf, process::Command};

use serde_json::Value;

use super::{BINARY, Machine, Run};

pub const THUNKS: [&str; 2] = ["thunk-5.2", "thunk-6.2"];
/// One chip of each table that the thunk has: its PCI device id and gfx version.
pub const THUNK_FAMILIES: [(&str, u16, u32); 7] = [
    ("kaveri", 0x1304, 70_000),
    ("hawaii", 0x67a0, 70_001),
    ("carrizo", 0x9874, 80_001),
    ("fiji", 0x7300, 80_003),
    ("polaris", 0x67df, 80_003),
    ("gfx9", 0x74a1, 90_402),
    ("gfx10", 0x73bf, 100_300),
];

pub fn tools() -> PathBuf {
    let path = |name| env::var_os(name).map(PathBuf::from);
    let cache = || path("XDG_CACHE_HOME").unwrap_or_else(|| path("HOME").unwrap().join(".cache"));
    path("AMD_TEST_TOOLS").unwrap_or_else(|| cache().join("amd-exporter-tests"))
}

pub fn on_node(suite: &str, machine: &Machine, command: &[&str]) -> Run {
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/tools/on-node");
    Run::of(Command::new(script).arg(suite).arg(machine.root()).args(command))
}

/// A GPU for each of `chips`, which KFD's topology describes by its device id and gfx version.
pub fn thunk_machine(chips: &[(u16, u32)]) -> Machine {
    let machine = Machine::mi300x(chips.len(), (1, 9), 1);
    // The old thunk insists on a CPU cache.
    let cache = machine.root().join("sys/devices/system/cpu/cpu0/cache/index0");
    fs::create_dir_all(&cache).unwrap();
    fs::write(cache.join("shared_cpu_list"), "0\n").unwrap();
    for (gpu, (device_id, version)) in chips.iter().enumerate() {
        let path = machine.kfd_node(gpu, 0).join("properties");
        let properties = fs::read_to_string(&path).unwrap();
        let properties = properties.replace("device_id 29857", &format!("device_id {device_id}"));
        fs::write(path, properties.replace("version 90402", &format!("version {version}"))).unwrap();
    }
    machine
}

/// Each GPU's entry of `list --blocks --json`, and its blocks by name.
pub fn thunk_blocks(thunk: &str, machine: &Machine) -> Vec<(Value, BTreeMap<String, Value>)> {
    let run = on_node(thunk, machine, &[BINARY, "list", "--blocks", "--json", "--backend", "sysfs"]);
    let listed: Value = serde_json::from_str(run.succeeded()).unwrap();
    let by_name = |block: &Value| (block["name"].as_str().unwrap().to_owned(), block.clone());
    let gpus = listed["devices"].as_array().unwrap().iter();
    gpus.map(|gpu| (gpu.clone(), gpu["blocks"].as_array().unwrap().iter().map(by_name).collect())).collect()
}
