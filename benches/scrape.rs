//! What a scrape costs on machines of several sizes, and with slow firmware, beside node_exporter on the same files.
//! It needs `prometheus-node-exporter` and `strace` on the PATH.

#[path = "../tests/support/mod.rs"]
mod support;

use std::{
    fs,
    path::PathBuf,
    process::{Command, Stdio},
    thread::sleep,
    time::{Duration, Instant},
};

use rustix::process::{Pid, Signal, kill_process};
use support::{
    Gpu, Machine, Model, Node, Scrape, eventually, get,
    service::{Service, free_address},
};

const ROUNDS: u32 = 60;
const TRACED_ROUNDS: u32 = 10;
/// Scrapes that are closer would share a poll.
const PAUSE: Duration = Duration::from_millis(55);
const IDLE: Duration = Duration::from_secs(5);
const WITH_CARDS: &str = "8 GPUs and 8 RDMA cards";
/// Name, GPUs, partitions of each, and CPUs.
const MACHINES: [(&str, usize, usize, usize); 6] = [
    ("1 GPU", 1, 1, 32),
    ("8 GPUs", 8, 1, 32),
    (WITH_CARDS, 8, 1, 32),
    ("64 partitions", 8, 8, 32),
    ("512 CPUs", 8, 1, 512),
    ("ten times", 80, 1, 320),
];

struct Subject {
    service: Service,
    url: String,
    first_scrape: Duration,
}

impl Subject {
    fn start(mut command: Command) -> Self {
        let (address, started) = (free_address(), Instant::now());
        let service = Service::start(command.arg(format!("--web.listen-address={address}")), &address);
        let url = format!("http://{address}/metrics");
        assert_eq!(get(&url, &[]).unwrap().status, 200);
        Self { service, url, first_scrape: started.elapsed() }
    }

    fn scrape(&self) -> Duration {
        sleep(PAUSE);
        let started = Instant::now();
        assert_eq!(get(&self.url, &[]).unwrap().status, 200);
        started.elapsed()
    }

    fn megabytes(&self) -> f64 {
        let summary = fs::read_to_string(format!("/proc/{}/smaps_rollup", self.service.id())).unwrap();
        let kilobytes = summary.lines().find_map(|line| line.strip_prefix("Pss:")?.strip_suffix("kB"));
        kilobytes.unwrap().trim().parse::<f64>().unwrap() / 1024.0
    }

    fn system_calls(&self) -> u32 {
        let (summary, id) = (tempfile::NamedTempFile::new().unwrap(), self.service.id().to_string());
        let mut strace = Command::new("strace");
        strace.args(["-fc", "-U", "calls,name", "-p", &id, "-o"]).arg(summary.path()).stderr(Stdio::null());
        let mut strace = strace.spawn().expect("strace is on the PATH");
        eventually("strace attaches", || {
            (!fs::read_to_string(format!("/proc/{id}/status")).unwrap().contains("TracerPid:\t0")).then_some(())
        });
        (0..TRACED_ROUNDS).for_each(|_| _ = self.scrape());
        kill_process(Pid::from_child(&strace), Signal::INT).unwrap();
        strace.wait().unwrap();
        let summary = fs::read_to_string(summary.path()).unwrap();
        let total = summary.lines().find_map(|line| line.strip_suffix("total")?.trim().parse::<u32>().ok());
        total.unwrap() / TRACED_ROUNDS
    }
}

fn node_exporter(machine: &Machine, cpus: usize) -> Command {
    // Its cpufreq collector fails without these.
    for name in
        ["scaling_available_governors", "scaling_driver", "scaling_governor", "scaling_setspeed", "related_cpus"]
    {
        (0..cpus).for_each(|cpu| machine.write(&format!("sys/devices/system/cpu/cpu{cpu}/cpufreq/{name}"), "none"));
    }
    machine.write("sys/devices/system/cpu/offline", "");
    let mut command = Command::new("prometheus-node-exporter");
    command.args(["sys", "proc"].map(|name| format!("--path.{name}fs={}", machine.root().join(name).display())));
    command.args(["--web.disable-exporter-metrics", "--collector.disable-defaults"]);
    command.args(["drm", "hwmon", "cpufreq"].map(|name| format!("--collector.{name}")));
    command
}

fn machine(gpus: usize, partitions: usize, cpus: usize) -> Machine {
    let gpu = |index| Gpu { bus: 5 + 3 * index as u8, partitions, ..Gpu::new(index, Model::Mi300x) };
    Machine::of(Node { gpus: (0..gpus).map(gpu).collect(), sockets: 2, cores_per_socket: cpus / 2 })
}

fn median_milliseconds(mut times: Vec<Duration>) -> f64 {
    times.sort_unstable();
    times[times.len() / 2].as_secs_f64() * 1e3
}

/// To answer a read of one of these, the driver sends the firmware a message.
fn costly_files(machine: &Machine) -> Vec<PathBuf> {
    let folders =
        (0..machine.node.gpus.len()).flat_map(|gpu| ["", "hwmon/", "ras"].map(|name| machine.file(gpu, name)));
    let ends =
        ["gpu_metrics", "_err_count", "bad_pages", "clk", "_percent", "replay_count", "_cap", "_input", "_average"];
    let files = folders.flat_map(|folder| fs::read_dir(folder).unwrap()).map(|entry| entry.unwrap().path());
    files.filter(|path| ends.iter().any(|end| path.to_str().unwrap().ends_with(end))).collect()
}

/// strace holds up each read of a costly file for 1 ms, and notes it.
fn with_slow_firmware() {
    println!("| with 1 ms for each firmware read | firmware reads of a GPU | latency |");
    let machine = machine(8, 1, 32);
    for (name, command) in [
        ("amd-exporter", machine.command(&[support::USUAL_SLOW_INTERVAL])),
        ("with `--collect.slow-interval 0`", machine.command(&["--collect.slow-interval", "0"])),
        ("node_exporter", node_exporter(&machine, 32)),
    ] {
        let (log, mut strace) = (tempfile::NamedTempFile::new().unwrap(), Command::new("strace"));
        strace.args(["-Dfqq", "--seccomp-bpf", "--trace=read,pread64", "--inject=read,pread64:delay_enter=1000"]);
        strace.args(costly_files(&machine).iter().map(|path| format!("--trace-path={}", path.display())));
        strace.arg("-o").arg(log.path()).arg(command.get_program()).args(command.get_args());
        strace.envs(command.get_envs().filter_map(|(name, value)| Some((name, value?))));
        let subject = Subject::start(strace);
        let reads = || fs::read_to_string(log.path()).unwrap().matches("(DELAYED)").count();
        (0..3).for_each(|_| _ = subject.scrape());
        let (before, latency) = (reads(), median_milliseconds((0..ROUNDS).map(|_| subject.scrape()).collect()));
        let each = (reads() - before) as f64 / f64::from(8 * ROUNDS);
        assert!(each >= 1.0, "the trace misses the reads of {name}");
        println!("| {name} | {each:.1} | {latency:.0} ms |");
    }
}

fn main() {
    by_size();
    with_slow_firmware();
}

fn by_size() {
    println!(
        "| machine | exporter | series | CPU | per 1,000 series | latency | system calls | memory | first scrape | idle CPU |"
    );
    for (name, gpus, partitions, cpus) in MACHINES {
        let machine = machine(gpus, partitions, cpus);
        if name == WITH_CARDS {
            machine.node.write_nics(machine.root()).unwrap();
        }
        let ours = machine.command(&[support::USUAL_SLOW_INTERVAL]);
        let subjects = [ours, node_exporter(&machine, cpus)].map(Subject::start);
        let cpu_times = || subjects.each_ref().map(|subject| subject.service.cpu_time());
        (0..3).for_each(|_| subjects.iter().for_each(|subject| _ = subject.scrape()));

        // They take turns, so that a busy machine slows both alike.
        let before = cpu_times();
        let rounds = Vec::from_iter((0..ROUNDS).map(|_| subjects.each_ref().map(Subject::scrape)));
        sleep(PAUSE);
        let after = cpu_times();
        sleep(IDLE);
        let rested = cpu_times();

        let milliseconds = |time: Duration| time.as_secs_f64() * 1e3;
        for (index, (subject, exporter)) in subjects.iter().zip(["amd-exporter", "node_exporter"]).enumerate() {
            let scrape = Scrape::parse(get(&subject.url, &[]).unwrap().text());
            let states = ["amd_gpu_up", "node_scrape_collector_success"].map(|name| scrape.values(name)).concat();
            assert!(!states.is_empty() && !states.contains(&0.0), "{exporter} reads only a part of {name}");
            let series = scrape.0.len();
            let cpu = milliseconds((after[index] - before[index]) / ROUNDS);
            let latency = median_milliseconds(rounds.iter().map(|round| round[index]).collect());
            println!(
                "| {name} | {exporter} | {series} | {cpu:.1} ms | {:.2} ms | {latency:.1} ms | {} | {:.1} MB | {:.0} ms | {} µs |",
                cpu * 1e3 / series as f64,
                subject.system_calls(),
                subject.megabytes(),
                milliseconds(subject.first_scrape),
                (rested[index] - after[index]).as_micros(),
            );
        }
    }
}
