//! What the group `workload` adds to a scrape's CPU time, and what watching takes between scrapes, with 64 GPU
//! processes among many others.

#[path = "../tests/support/mod.rs"]
mod support;

use std::{
    fs,
    os::unix::fs::symlink,
    process::{Child, Command},
    thread::sleep,
    time::Duration,
};

use support::{Kubelet, Machine, Node, Preset, Server};

const GPU_PROCESSES: u32 = 64;
const PODS: usize = 30;
/// Above any real process's.
const FIRST_SIMULATED_PID: u32 = 1 << 23;

struct Sleeper(Child);

impl Drop for Sleeper {
    fn drop(&mut self) {
        self.0.kill().and_then(|()| self.0.wait()).unwrap();
    }
}

fn main() {
    let machine = Machine::of(Node::preset(Preset::Mi300x));
    machine.log(0, &[]);
    for rank in 0..GPU_PROCESSES {
        let cgroup = format!("/system.slice/slurmstepd.scope/job_{rank}/step_0");
        machine.start_rocm(FIRST_SIMULATED_PID + rank, &cgroup, &[(rank as usize % 8, 0, 9 << 30)]);
    }
    println!(
        "{:>7} {:>10} {:>10} {:>22} {:>18}",
        "others", "group off", "group on", "watching, with Slurm", "with a kubelet"
    );
    let mut others = Vec::new();
    for count in [0, 5000] {
        // These are real, and the simulated /proc links to their folders.
        while others.len() < count {
            let child = Command::new("sleep").arg("600").spawn().unwrap();
            symlink(format!("/proc/{}", child.id()), machine.root().join(format!("proc/{}", child.id()))).unwrap();
            others.push(Sleeper(child));
        }
        let without = "busy temp power mem_usage vcn_activity jpeg_activity clock fan throttle ecc pcie xgmi health cpu cpu_power";
        let [off, on] = [without, "all"].map(|groups| {
            let server = settled(&machine, groups);
            let workloads = server.scrape().count("amd_gpu_workload_info");
            assert_eq!(workloads, if groups == "all" { GPU_PROCESSES as usize } else { 0 });
            server.cpu_milliseconds_of(|| drop(server.scrape()))
        });
        (0..8).for_each(|gpu| machine.allocate(gpu, gpu as u32));
        let with_slurm = percent_of_core_without_scrapes(&machine);
        fs::remove_dir_all(machine.root().join("run/exporter")).unwrap();

        let (kubelet, names) =
            (Kubelet::start(machine.root()), Vec::from_iter((0..PODS).map(|pod| format!("pod-{pod}"))));
        let addresses = Vec::from_iter(machine.node.gpus.iter().map(|gpu| gpu.address()));
        let gpus = Vec::from_iter(addresses.iter().map(String::as_str));
        let pods = names
            .iter()
            .enumerate()
            .map(|(pod, name)| (&**name, "amd.com/gpu", gpus.get(pod..=pod).unwrap_or_default()));
        kubelet.allocate(&Vec::from_iter(pods));
        let with_kubelet = percent_of_core_without_scrapes(&machine);
        drop(kubelet);
        fs::remove_dir_all(machine.root().join("var/lib/kubelet")).unwrap();
        println!("{count:>7} {off:>7.1} ms {on:>7.1} ms {with_slurm:>20.3} % {with_kubelet:>16.3} %");
    }
}

fn settled(machine: &Machine, groups: &str) -> Server {
    let server = machine.serve(&["--metrics", groups, support::USUAL_SLOW_INTERVAL]);
    // A young process is looked at often.
    sleep(Duration::from_secs(10));
    server
}

/// All of the exporter's, over one scan interval. The kernel log is watched too.
fn percent_of_core_without_scrapes(machine: &Machine) -> f64 {
    const TIME: Duration = Duration::from_secs(60);
    let server = settled(machine, "all");
    let before = server.cpu_time();
    sleep(TIME);
    100.0 * (server.cpu_time() - before).div_duration_f64(TIME)
}
