//! What the group `workload` adds to the exporter's CPU time for a scrape, with 64 GPU processes among many others.

#[path = "../tests/support/mod.rs"]
mod support;

use std::{
    os::unix::fs::symlink,
    process::{Child, Command},
};

use support::{Machine, Node, Preset};

const GPU_PROCESSES: u32 = 64;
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
    for rank in 0..GPU_PROCESSES {
        let cgroup = format!("/system.slice/slurmstepd.scope/job_{rank}/step_0");
        machine.start_rocm(FIRST_SIMULATED_PID + rank, &cgroup, &[(rank as usize % 8, 0, 9 << 30)]);
    }
    println!("{:>7} {:>10} {:>14} {:>12}", "others", "group off", "between scans", "with a scan");
    let mut others = Vec::new();
    for count in [0, 5000] {
        // These are real, and the simulated /proc links to their folders.
        while others.len() < count {
            let child = Command::new("sleep").arg("600").spawn().unwrap();
            symlink(format!("/proc/{}", child.id()), machine.root().join(format!("proc/{}", child.id()))).unwrap();
            others.push(Sleeper(child));
        }
        let without = "busy temp power mem_usage vcn_activity jpeg_activity clock fan throttle ecc pcie xgmi health cpu cpu_power";
        let [off, between, scanning] = [(without, "1h"), ("all", "1h"), ("all", "50ms")].map(|(groups, interval)| {
            let server = machine.serve(&[
                "--metrics",
                groups,
                "--workload.scan-interval",
                interval,
                support::USUAL_SLOW_INTERVAL,
            ]);
            // A young process is looked at often.
            std::thread::sleep(std::time::Duration::from_secs(10));
            let workloads = server.scrape().count("amd_gpu_workload_info");
            assert_eq!(workloads, if groups == "all" { GPU_PROCESSES as usize } else { 0 });
            server.cpu_milliseconds_of(|| drop(server.scrape()))
        });
        println!("{count:>7} {off:>7.1} ms {between:>11.1} ms {scanning:>9.1} ms");
    }
}
