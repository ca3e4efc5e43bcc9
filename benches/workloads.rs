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
        "| other processes | scrape, group off | group on | with Slurm: watchers | all | with a kubelet: watchers | all |"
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
        println!("| {count} | {off:.1} ms | {on:.1} ms | {with_slurm} | {with_kubelet} |");
    }
}

fn settled(machine: &Machine, groups: &str) -> Server {
    let server = machine.serve(&["--metrics", groups, support::USUAL_SLOW_INTERVAL]);
    // A young process is looked at often.
    sleep(Duration::from_secs(10));
    server
}

/// What the watchers of owners take over one scan interval, and what the whole exporter takes.
fn percent_of_core_without_scrapes(machine: &Machine) -> String {
    const TIME: Duration = Duration::from_secs(60);
    let server = settled(machine, "all");
    let times = || [cpu_time_of_watchers(&server), server.cpu_time()];
    let before = times();
    sleep(TIME);
    let after = times();
    let [watchers, all] = [0, 1].map(|part| 100.0 * (after[part] - before[part]).div_duration_f64(TIME));
    assert!(watchers > 0.0, "no thread is named as a watcher");
    format!("{watchers:.3} % | {all:.3} %")
}

fn cpu_time_of_watchers(server: &Server) -> Duration {
    let threads = fs::read_dir(format!("/proc/{}/task", server.id())).unwrap().map(|entry| entry.unwrap().path());
    let watchers =
        threads.filter(|own| fs::read_to_string(own.join("comm")).is_ok_and(|name| name.starts_with("watch_")));
    let stats = watchers.map(|own| fs::read_to_string(own.join("schedstat")).unwrap());
    stats.map(|stats| Duration::from_nanos(stats.split(' ').next().unwrap().parse().unwrap())).sum()
}
