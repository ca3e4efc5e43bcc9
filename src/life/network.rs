//! The kernel's side of a server's network cards. Each GPU has one, with two functions. No step takes time.

use std::{fs, os::unix::fs::symlink, path::PathBuf};

use super::kernel::Kernel;

const CLASS: &str = "sys/class/infiniband";
const SWITCHED_ON: &str = "0x1003";
const SWITCHED_OFF: &str = "0x1002";

/// One PCI function of a card.
#[derive(Clone, Copy)]
pub struct Function {
    pub gpu: usize,
    pub number: usize,
}

impl Function {
    pub fn both_of(gpu: usize) -> [Self; 2] {
        [0, 1].map(|number| Self { gpu, number })
    }

    pub fn device_name(self) -> String {
        format!("mlx5_{}", 2 * self.gpu + self.number)
    }
}

impl Kernel {
    /// As the PCI core finds it in a boot, without a driver.
    pub fn find_function(&mut self, function: Function) {
        for name in self.devices_of(function) {
            self.remove_rdma_device(function, &name);
        }
        let folder = self.function_folder(function);
        self.discard(&self.root().join(&folder));
        for (name, text) in [("vendor", "0x15b3"), ("device", "0x1021"), ("class", "0x020000"), ("numa_node", "0")] {
            self.write(&format!("{folder}/{name}"), text);
        }
        let link = self.root().join("sys/bus/pci/devices").join(folder.rsplit('/').next().unwrap());
        let _ = symlink(self.root().join(folder), link);
    }

    /// Its interface is switched off at first.
    pub fn probe_function(&mut self, function: Function) {
        let driver = self.root().join("sys/bus/pci/drivers/mlx5_core");
        fs::create_dir_all(&driver).unwrap();
        symlink(driver, self.root().join(self.function_folder(function)).join("driver")).unwrap();
        self.put_interface(function, "flags", SWITCHED_OFF);
        self.put_interface(function, "carrier_down_count", "1");
        self.add_rdma_device(function, &function.device_name());
    }

    pub fn add_rdma_device(&mut self, function: Function, name: &str) {
        let folder = format!("{}/infiniband/{name}", self.function_folder(function));
        self.write(
            &format!("{folder}/node_guid"),
            &format!("b83f:d203:0000:{:02x}{:02x}", function.gpu, function.number),
        );
        for (file, text) in [("state", "1: DOWN"), ("link_layer", "Ethernet"), ("rate", "400 Gb/sec (4X NDR)")] {
            self.write(&format!("{folder}/ports/1/{file}"), text);
        }
        let folder = self.root().join(folder);
        symlink("../..", folder.join("device")).unwrap();
        fs::create_dir_all(self.root().join(CLASS)).unwrap();
        symlink(folder, self.root().join(CLASS).join(name)).unwrap();
    }

    pub fn remove_rdma_device(&mut self, function: Function, name: &str) {
        self.discard(&self.root().join(CLASS).join(name));
        self.discard(&self.root().join(self.function_folder(function)).join("infiniband"));
    }

    /// The names of its RDMA devices: one, or none under a bond.
    pub fn devices_of(&self, function: Function) -> Vec<String> {
        let entries = fs::read_dir(self.root().join(self.function_folder(function)).join("infiniband"));
        entries.into_iter().flatten().map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect()
    }

    pub fn switch_on(&mut self, function: Function) {
        self.put_interface(function, "flags", SWITCHED_ON);
    }

    pub fn switch_off(&mut self, function: Function) {
        self.put_interface(function, "flags", SWITCHED_OFF);
        self.set_link(function, false);
    }

    pub fn has_link(&self, function: Function) -> bool {
        self.state_files(function)
            .iter()
            .any(|file| fs::read_to_string(self.root().join(file)).unwrap().contains("ACTIVE"))
    }

    pub fn set_link(&mut self, function: Function, is_up: bool) {
        if self.has_link(function) && !is_up {
            let count: u64 = fs::read_to_string(self.interface(function).join("carrier_down_count"))
                .unwrap()
                .trim()
                .parse()
                .unwrap();
            self.put_interface(function, "carrier_down_count", &(count + 1).to_string());
        }
        for file in self.state_files(function) {
            self.write(&file, if is_up { "4: ACTIVE" } else { "1: DOWN" });
        }
    }

    /// To a pod's network namespace, or back. Each move closes the interface.
    pub fn move_interface(&mut self, function: Function, is_to_pod: bool) {
        self.switch_off(function);
        let folder = self.root().join(self.function_folder(function));
        let (from, to) = if is_to_pod { ("net", "net_of_pod") } else { ("net_of_pod", "net") };
        fs::create_dir_all(folder.join(to)).unwrap();
        fs::rename(folder.join(from).join("eth0"), folder.join(to).join("eth0")).unwrap();
    }

    fn state_files(&self, function: Function) -> Vec<String> {
        let file = |name| format!("{}/infiniband/{name}/ports/1/state", self.function_folder(function));
        self.devices_of(function).into_iter().map(file).collect()
    }

    fn interface(&self, function: Function) -> PathBuf {
        let folder = self.root().join(self.function_folder(function));
        let in_pod = folder.join("net_of_pod/eth0");
        if in_pod.exists() { in_pod } else { folder.join("net/eth0") }
    }

    fn put_interface(&self, function: Function, name: &str, text: &str) {
        fs::create_dir_all(self.interface(function)).unwrap();
        fs::write(self.interface(function).join(name), format!("{text}\n")).unwrap();
    }

    /// Relative to the root.
    fn function_folder(&self, function: Function) -> String {
        let first = self.node.gpus[function.gpu].nic_function();
        format!("{}{}", first.strip_suffix('0').unwrap(), function.number)
    }
}
