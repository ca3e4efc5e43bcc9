//! What a server on eight GPUs writes, with a full history of events: for each job, beside eight long jobs, and beside a program
//! that faults and starts again each second. It takes about five minutes, since the three run side by side.

#[path = "../tests/support/mod.rs"]
mod support;

use std::{
    fs,
    thread::{self, sleep},
    time::{Duration, Instant},
};

use support::{Machine, Node, Preset, Server, State};

const RUN: Duration = Duration::from_secs(260);
const SHORT_JOBS: u32 = 30;

fn main() {
    thread::scope(|scope| {
        scope.spawn(|| println!("a short job: {:.0} kB", short_jobs() / f64::from(SHORT_JOBS) / 1e3));
        scope.spawn(|| println!("eight long jobs: {:.0} MB a day", megabytes_a_day(long_jobs)));
        scope.spawn(|| println!("a program that crashes each second: {:.0} MB a day", megabytes_a_day(crash)));
    });
}

fn start() -> (Machine, State, Server) {
    let (machine, state) = (Machine::of(Node::preset(Preset::Mi300x)), State::new());
    fs::create_dir_all(machine.root().join("run/amd-exporter/jobs")).unwrap();
    machine.log(0, &[]);
    let server = state.serve(&machine, &[]);
    for pid in 1000..1500 {
        fault(&machine, pid);
    }
    sleep(Duration::from_secs(3));
    // The first job's saves also take the history.
    run_job(&machine, 1);
    (machine, state, server)
}

fn fault(machine: &Machine, pid: u32) {
    machine.log(0, &[&format!("[gfxhub] page fault (pasid:9, for process solver pid {pid} thread solver pid {pid})")]);
}

fn give(machine: &Machine, job: u32, gpu: u32) {
    let details = "SLURM_JOB_USER=ada\nSLURM_JOB_ACCOUNT=physics\nSLURM_JOB_NAME=fold";
    machine.write(
        &format!("run/amd-exporter/jobs/{job}"),
        &format!("SLURM_JOB_ID={job}\nSLURM_JOB_GPUS={gpu}\n{details}\n"),
    );
}

fn run_job(machine: &Machine, job: u32) {
    give(machine, job, job % 8);
    sleep(Duration::from_secs(1));
    machine.start_rocm(job, &format!("/slurm/uid_1000/job_{job}/step_0"), &[(job as usize % 8, 0, 90 << 30)]);
    sleep(Duration::from_secs(2));
    machine.end(job);
    fs::remove_file(machine.root().join(format!("run/amd-exporter/jobs/{job}"))).unwrap();
    sleep(Duration::from_secs(1));
}

fn short_jobs() -> f64 {
    let (machine, _state, server) = start();
    let before = server.bytes_written();
    for job in 100..100 + SHORT_JOBS {
        run_job(&machine, job);
    }
    (server.bytes_written() - before) as f64
}

/// `each_second` also gets the number of that second.
fn megabytes_a_day(each_second: fn(&Machine, u32)) -> f64 {
    let (machine, _state, server) = start();
    each_second(&machine, 0);
    sleep(Duration::from_secs(2));
    // Four whole minutes are counted, which is the longest time between two saves.
    let mut sizes = Vec::new();
    let started = Instant::now();
    for second in 1..RUN.as_secs() as u32 {
        each_second(&machine, second);
        sleep((started + Duration::from_secs(second.into())).saturating_duration_since(Instant::now()));
        sizes.push(server.bytes_written());
    }
    (sizes[249] - sizes[9]) as f64 / 240.0 * 86_400.0 / 1e6
}

fn long_jobs(machine: &Machine, second: u32) {
    for gpu in (0..8).filter(|_| second == 0) {
        give(machine, 10 + gpu, gpu);
    }
    machine.node.advance(machine.root(), second.into()).unwrap();
}

fn crash(machine: &Machine, second: u32) {
    let pid = 2000 + second;
    if second > 0 {
        fault(machine, pid - 1);
        machine.end(pid - 1);
    }
    sleep(Duration::from_millis(500));
    machine.start_rocm(pid, "/system.slice/inference.service", &[(0, 0, 9 << 30)]);
}
