//! Our scripts on a real Slurm. It runs only inside the lab's `in-slurm`: see docs/maintainers/testing.md.

mod support;

use std::{
    collections::BTreeMap,
    fs,
    os::unix::fs::PermissionsExt,
    path::Path,
    process::Command,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    thread,
    time::{Duration, Instant, SystemTime},
};

use serde_json::{Value, json};
use support::{
    BINARY, Load, Machine, Run, State, assert_close, eventually,
    manual::{CHECKOUT, Terminal, blocks},
    service::{Service, free_address, query},
};

const SCRIPTS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/packaging/slurm");
const IDLE_WATTS: u32 = 140;

fn machine() -> Machine {
    assert!(
        Path::new("/run/lab/slurm.conf").exists(),
        "these tests drain the node, so they run only in the lab's Slurm"
    );
    let machine = Machine::mi300x(8, (1, 9), 1);
    machine.log(0, &[]);
    machine
}

fn slurm(command: &str) -> String {
    Run::of(Command::new("sh").args(["-c", command])).succeeded().trim().into()
}

/// The node's state and reason afterwards.
fn health_check(machine: &Machine) -> String {
    let mut script = Command::new(format!("{SCRIPTS}/health-check"));
    script.env_clear().env("PATH", Path::new(BINARY).parent().unwrap()).env("SLURM_CONF", "/run/lab/slurm.conf");
    Run::of(script.arg("--backend=sysfs").arg("--path.rootfs").arg(machine.root())).succeeded();
    // After a resume, Slurm marks the node with a star until its daemon has answered again.
    slurm("sinfo --noheader --format '%T %E'").replace('*', "")
}

#[test]
fn a_sick_gpu_drains_the_node_with_its_reason_and_a_page_fault_does_not() {
    let machine = machine();
    machine.log(3, &["[gfxhub0] no-retry page fault (src_id:0 ring:40 vmid:3 pasid:32770)"]);
    assert_eq!(health_check(&machine), "idle none");
    machine.log(3, &["GPU reset(1) failed"]);
    assert_eq!(health_check(&machine), "drained amd-exporter: UNFIT: GPU 3 (0000:35:00.0) reset_failed: reboot");
    machine.log(3, &["GPU reset(2) succeeded!"]);
    assert!(health_check(&machine).starts_with("idle"));
}

#[test]
fn an_administrators_drain_is_neither_reworded_nor_resumed() {
    let machine = machine();
    slurm("scontrol update NodeName=node1 State=DRAIN Reason='new fans'");
    let when_fit = health_check(&machine);
    machine.log(3, &["GPU reset(1) failed"]);
    let when_unfit = health_check(&machine);
    slurm("scontrol update NodeName=node1 State=RESUME");
    assert_eq!([when_fit, when_unfit], ["drained new fans"; 2]);
}

/// Makes the lab's hook run our prolog and epilog.
fn install_scripts(machine: &Machine, state: &State) {
    let (root, path) = (machine.root().display(), Path::new(BINARY).parent().unwrap().display());
    let hook = format!(
        "#!/bin/bash
        export AMD_EXPORTER_PATH_ROOTFS={root} PATH={path} SLURM_CONF=/run/lab/slurm.conf
        case $SLURM_SCRIPT_CONTEXT in
        prolog_slurmd) exec {SCRIPTS}/prolog ;;
        epilog_slurmd) exec {SCRIPTS}/epilog {} ;;
        esac",
        state.flag()
    );
    fs::write("/run/lab/hook", hook).unwrap();
    fs::set_permissions("/run/lab/hook", fs::Permissions::from_mode(0o755)).unwrap();
}

/// Runs each GPU in real time at the watts in its file `watts.GPU`, or else idle, and returns the joules of each wattage.
fn run_loads(machine: &Machine, stop: &AtomicBool) -> BTreeMap<u32, f64> {
    let (mut loads, mut last) = (Vec::from_iter((0..8).map(|gpu| Load::new(machine, gpu))), Instant::now());
    let mut joules = BTreeMap::new();
    while !stop.load(Relaxed) {
        thread::sleep(Duration::from_millis(20));
        let seconds = std::mem::replace(&mut last, Instant::now()).elapsed().as_secs_f64();
        for (gpu, load) in loads.iter_mut().enumerate() {
            let asked = fs::read_to_string(machine.root().join(format!("watts.{gpu}"))).unwrap_or_default();
            let watts = asked.trim().parse().unwrap_or(IDLE_WATTS);
            load.run(seconds, watts.into(), f64::from(watts > IDLE_WATTS));
            *joules.entry(watts).or_default() += seconds * f64::from(watts);
        }
    }
    joules
}

#[test]
fn short_jobs_an_array_and_a_requeued_job_are_charged_their_energy_here_and_in_a_slow_prometheus() {
    let (machine, state, stop) = (machine(), State::new(), AtomicBool::new(false));
    install_scripts(&machine, &state);
    // Each job has watts of its own, by which the load knows its true energy.
    machine.write(
        "job",
        "#!/bin/bash
        echo $(($1 + ${SLURM_ARRAY_TASK_ID:-0})) >watts.$SLURM_JOB_GPUS; sleep 3; rm watts.$SLURM_JOB_GPUS
        if [ -n \"$2\" ] && [ -z \"$SLURM_RESTART_COUNT\" ]; then scontrol requeue $SLURM_JOB_ID; sleep 60; fi",
    );
    let submit =
        |flags: &str| slurm(&format!("cd {} && sbatch --parsable --gres=gpu:1 {flags}", machine.root().display()));
    let (truth, (jobs, _server, _prometheus, address)) = thread::scope(|scope| {
        let loads = scope.spawn(|| run_loads(&machine, &stop));
        let run = scope.spawn(|| {
            let (server, address) = (state.serve(&machine, &[]), free_address());
            let scrapes = json!([{"job_name": "amd", "scrape_interval": "10s", "static_configs": [{"targets": [server.address]}]}]);
            machine.write("prometheus.yml", &json!({"scrape_configs": scrapes}).to_string());
            let mut command = Command::new("prometheus");
            command.args(["--config.file=prometheus.yml", "--storage.tsdb.path=data"]);
            let prometheus = Service::start(command.arg(format!("--web.listen-address={address}")).current_dir(machine.root()), &address);
            let [first, second] = [700, 300].map(|watts| submit(&format!("--dependency=singleton --job-name='a \"b' --account=physics job {watts}")));
            let (array, requeued) = (submit("--array=1-2 job 500"), submit("--requeue --open-mode=append job 600 again"));
            eventually("all jobs end", || slurm("squeue --noheader").is_empty().then_some(()));
            let jobs = [(first, 700), (second, 300), (format!("{array}_1"), 501), (format!("{array}_2"), 502), (requeued, 600)];
            (jobs, server, prometheus, address)
        });
        let run = run.join();
        stop.store(true, Relaxed);
        (loads.join().unwrap(), run.unwrap())
    });

    let report = |arguments: &[&str]| -> Value {
        serde_json::from_str(state.run(&machine, &[&["report", "--json"], arguments].concat()).succeeded()).unwrap()
    };
    let ended = "count by (job_id) (amd_gpu_workload_end_time_seconds) unless on () amd_gpu_workload_info";
    let since = SystemTime::now().duration_since(SystemTime::UNIX_EPOCH).unwrap().as_secs() + 1;
    eventually("a later scrape", || query(&address, &format!("timestamp(up) > {since}")).pop());
    assert_eq!(query(&address, ended).len(), jobs.len());
    let mut total = 0.0;
    for (job, watts) in &jobs {
        let [here, stored] =
            [&[][..], &["--prometheus", &address]].map(|place| report(&[&["--job", job], place].concat()));
        let (joules, runs) = (here["energy_joules"].as_f64().unwrap(), if *watts == 600 { 2.0 } else { 1.0 });
        // It also pays for the idle time from its prolog to its start, and from its end to its epilog.
        let idle_seconds = here["gpu_seconds"].as_f64().unwrap() - truth[watts] / f64::from(*watts);
        let error = joules - truth[watts] - idle_seconds * f64::from(IDLE_WATTS);
        println!("job {job}: {joules:.0} J, off by {error:.0}");
        assert!(error.abs() < runs * f64::from(*watts), "job {job} is off by {error} J: {here}");
        assert_close(stored["energy_joules"].as_f64().unwrap(), joules);
        assert_close(stored["gpu_seconds"].as_f64().unwrap(), here["gpu_seconds"].as_f64().unwrap());
        let output = || fs::read_to_string(machine.root().join(format!("slurm-{job}.out"))).unwrap();
        eventually(&format!("job {job} has its report"), || output().contains("GPU report for job").then_some(()));
        total += joules;
    }
    let first = report(&["--job", &jobs[0].0, "--prometheus", &address]);
    assert_eq!(
        [&first["name"], &first["account"], &first["is_running"]],
        [&json!("a \"b"), &json!("physics"), &json!(false)]
    );
    let by_user = report(&["--by", "user", "--since", "1h", "--prometheus", &address]);
    assert_close(by_user["totals"][0]["kwh"].as_f64().unwrap() * 3.6e6, total);
}

/// It is last by name, since it changes Slurm's settings and this namespace's system folders for good.
#[test]
fn walk_through_from_the_package_to_a_report() {
    let (machine, terminal) = (machine(), Terminal::new());
    let layers = tempfile::TempDir::new_in("/run").unwrap().keep();
    for folder in ["usr", "etc", "var"] {
        let layer = layers.join(folder).display().to_string();
        slurm(&format!(
            "mkdir {layer} {layer}.work && mount -t overlay overlay -o lowerdir=/{folder},upperdir={layer},workdir={layer}.work /{folder}"
        ));
    }
    // The overlay hides the lab's own file.
    fs::write("/etc/hosts", "127.0.0.1 localhost node1\n").unwrap();
    for folder in ["bus", "class", "devices", "module"] {
        slurm(&format!("mount --bind {}/sys/{folder} /sys/{folder}", machine.root().display()));
    }
    // tests/ship runs the real script, which builds the program anew.
    terminal.stand_in(
        "packaging/release",
        &format!(r#"DPKG_DEB_COMPRESSOR_LEVEL=0 {CHECKOUT}/packaging/build-deb {BINARY} "$1""#),
    );

    let mut service = None;
    for block in blocks("docs/start/slurm.md") {
        if block.language == "ini" {
            let before = fs::read_to_string("/run/lab/slurm.conf").unwrap();
            let others = before.lines().filter(|line| !line.starts_with("Prolog=") && !line.starts_with("Epilog="));
            let settings = String::from_iter(others.map(|line| format!("{line}\n"))) + &block.text;
            fs::write("/run/lab/slurm.conf", settings).unwrap();
            continue;
        }
        terminal.follow(&block);
        // No systemd runs here, so the unit's part is played by hand.
        service.get_or_insert_with(|| {
            let mut unit = Command::new("setpriv");
            unit.args(["--reuid=amd-exporter", "--regid=amd-exporter", "--init-groups", "/usr/bin/amd-exporter"]);
            slurm("install -d -o amd-exporter /var/lib/amd-exporter /run/amd-exporter/api");
            unit.env("STATE_DIRECTORY", "/var/lib/amd-exporter").arg("--events.kernel-log=none");
            Service::start(&mut unit, "127.0.0.1:9450")
        });
    }
}
