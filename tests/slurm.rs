//! Our scripts on a real Slurm. It runs only inside the lab's `in-slurm`: see docs/maintainers/testing.md.

mod support;

use std::{
    collections::BTreeMap,
    fs,
    os::unix::fs::PermissionsExt,
    path::Path,
    process::Command,
    sync::{
        Once,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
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
/// The GPUs as gres.conf lists them.
const ORDER: [usize; 8] = [0, 3, 2, 1, 7, 6, 5, 4];
const PREFIX: &str = "/opt/slurm/bin";

fn machine() -> Machine {
    assert!(
        Path::new("/run/lab/slurm.conf").exists(),
        "these tests drain the node, so they run only in the lab's Slurm"
    );
    static SET_UP: Once = Once::new();
    SET_UP.call_once(set_up_site);
    let machine = Machine::mi300x(8, (1, 9), 1);
    machine.log(0, &[]);
    machine.write(
        "etc/amd-exporter/slurm.env",
        &format!("PATH=$PATH:{}\n", Path::new(BINARY).parent().unwrap().display()),
    );
    machine
}

/// Moves the commands that our scripts use out of /usr/bin, and lists the GPUs out of PCI order.
fn set_up_site() {
    let minors = ORDER.map(|gpu| (128 + 8 * gpu).to_string()).join(",");
    slurm(&format!(
        "set -e
        mkdir /run/opt /run/opt.work
        mount -t overlay overlay -o lowerdir=/opt,upperdir=/run/opt,workdir=/run/opt.work /opt
        mkdir -p {PREFIX}
        for name in squeue sinfo scontrol; do cp /usr/bin/$name {PREFIX} && mount --bind /dev/null /usr/bin/$name; done
        cd /run/lab
        rm gpus/*
        for minor in $(seq 128 8 184); do mknod -m 666 gpus/renderD$minor c 60 $minor; done
        echo 'Name=gpu Type=mi300x File=/run/lab/gpus/renderD[{minors}]' >gres.conf
        printf '#!/bin/sh\\n' >health && chmod 755 health
        printf 'HealthCheckProgram=/run/lab/health\\nHealthCheckInterval=1\\n' >>slurm.conf
        scontrol reconfigure"
    ));
}

fn slurm(command: &str) -> String {
    let path = format!("{PREFIX}:{}", std::env::var("PATH").unwrap());
    Run::of(Command::new("sh").args(["-c", command]).env("PATH", path)).succeeded().trim().into()
}

/// After a resume, Slurm marks the node with a star until its daemon has answered again.
fn node_state() -> String {
    slurm("sinfo --noheader --format '%T %E'").replace('*', "")
}

/// Lets slurmd run our health check once, in the environment that it gives. Returns the node's state and reason afterwards.
fn health_check(machine: &Machine) -> String {
    let root = machine.root().display();
    machine.write("check-now", "");
    let script = format!(
        "#!/bin/bash
        export AMD_EXPORTER_PATH_ROOTFS={root}
        [ ! -e {root}/check-now ] || {{ {SCRIPTS}/health-check; /bin/rm {root}/check-now; }}"
    );
    install("/run/lab/health", &script);
    eventually("slurmd runs the check", || (!machine.root().join("check-now").exists()).then_some(()));
    node_state()
}

fn install(path: &str, script: &str) {
    fs::write("/run/lab/new", script).unwrap();
    fs::set_permissions("/run/lab/new", fs::Permissions::from_mode(0o755)).unwrap();
    fs::rename("/run/lab/new", path).unwrap();
}

#[test]
fn a_sick_gpu_drains_the_node_with_its_reason_and_a_page_fault_does_not() {
    let machine = machine();
    machine.log(3, &["[gfxhub0] no-retry page fault (src_id:0 ring:40 vmid:3 pasid:32770)"]);
    assert_eq!(health_check(&machine), "idle none");
    machine.log(3, &["GPU reset(1) failed"]);
    let drained = "drained amd-exporter: UNFIT: GPU 3 (0000:35:00.0) reset_failed: reboot";
    assert_eq!(health_check(&machine), drained);
    // A new reason would reset the time since which the node is out.
    machine.log(1, &["GPU reset(1) failed"]);
    assert_eq!(health_check(&machine), drained);
    machine.log(1, &["GPU reset(2) succeeded!"]);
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

#[test]
fn a_reboot_that_is_pending_is_not_cancelled() {
    let machine = machine();
    slurm("echo RebootProgram=/bin/true >>/run/lab/slurm.conf && scontrol reconfigure");
    let job = submit(&machine, "--wrap 'sleep 100'");
    await_state(&job, "RUNNING");
    machine.log(3, &["GPU reset(1) failed"]);
    health_check(&machine);
    slurm("scontrol reboot node1");
    machine.log(3, &["GPU reset(2) succeeded!"]);
    health_check(&machine);
    let node = slurm("scontrol show node node1");
    slurm(&format!("scontrol cancel_reboot node1; scontrol update NodeName=node1 State=RESUME; scancel {job}"));
    await_no_jobs();
    assert!(node.contains("REBOOT_REQUESTED"), "{node}");
}

fn submit(machine: &Machine, flags: &str) -> String {
    slurm(&format!("cd {} && sbatch --parsable --gres=gpu:1 {flags}", machine.root().display()))
}

fn await_state(job: &str, state: &str) {
    eventually(state, || (slurm(&format!("squeue --noheader --jobs {job} --format %T")) == state).then_some(()));
}

fn await_no_jobs() {
    eventually("all jobs end", || slurm("squeue --noheader").is_empty().then_some(()));
}

#[test]
fn a_job_whose_epilog_was_lost_stops_paying_and_an_idle_allocation_does_not() {
    let (machine, state) = (machine(), State::new());
    install_scripts(&machine, &state);
    let server = state.serve(&machine, &[]);
    let await_payers = |expected: &[(&str, usize)]| {
        let payers = || {
            let scrape = server.scrape();
            let all = scrape.select("amd_gpu_workload_info").into_iter();
            all.map(|(labels, _)| (labels["job_id"].clone(), labels["device"].parse().unwrap()))
                .collect::<BTreeMap<String, usize>>()
        };
        let expected: BTreeMap<_, _> = expected.iter().map(|&(job, gpu)| (job.to_owned(), gpu)).collect();
        eventually(&format!("{expected:?} pay"), || (payers() == expected).then_some(()));
    };
    let granted = slurm("salloc --no-shell --gres=gpu:1 2>&1");
    let idle = granted.split_whitespace().find(|word| word.parse::<u32>().is_ok()).unwrap();
    // Without PrologFlags=Alloc, its first step runs the prolog.
    slurm(&format!("srun --jobid {idle} true"));

    let lose_an_epilog = || {
        machine.write("lose-epilog", "");
        let lost = submit(&machine, "--wait --wrap true");
        eventually("the epilog is over", || (!machine.root().join("lose-epilog").exists()).then_some(()));
        eventually("its GPU is free", || {
            (!slurm("squeue --noheader --format %i").lines().any(|id| id == lost)).then_some(())
        });
        lost
    };
    let lost = lose_an_epilog();
    await_payers(&[(idle, ORDER[0]), (&lost, ORDER[1])]);
    health_check(&machine);
    await_payers(&[(idle, ORDER[0])]);

    let lost = lose_an_epilog();
    await_payers(&[(idle, ORDER[0]), (&lost, ORDER[1])]);
    let next = submit(&machine, "--wrap 'sleep 100'");
    await_payers(&[(idle, ORDER[0]), (&next, ORDER[1])]);
    slurm(&format!("scancel {idle} {next}"));
    await_no_jobs();

    let lost = lose_an_epilog();
    await_payers(&[(&lost, ORDER[0])]);
    health_check(&machine);
    await_payers(&[]);
}

#[test]
fn the_report_finds_the_output_under_any_pattern() {
    let (machine, state) = (machine(), State::new());
    install_scripts(&machine, &state);
    let _server = state.serve(&machine, &[]);
    fs::create_dir(machine.root().join("out")).unwrap();
    for pattern in ["%N.%J.%n.%t", "%5j-%%-%x-%u", "%A_%a"] {
        submit(&machine, &format!("--job-name='a|b' --output='out/{pattern}' --wrap 'sleep 1'"));
    }
    await_no_jobs();
    eventually("each output has its reports", || {
        let outputs = fs::read_dir(machine.root().join("out"))
            .unwrap()
            .map(|entry| fs::read_to_string(entry.unwrap().path()).unwrap());
        let counts: Vec<_> = outputs.map(|text| text.matches("GPU report for job").count()).collect();
        (counts == [1, 1, 1]).then_some(())
    });
}

/// Slurm gives each part of a heterogeneous job a node of its own, so a second slurmd joins.
#[test]
fn two_nodes_each_add_a_line_to_a_jobs_output_and_to_a_heterogeneous_ones() {
    let nodes = [0, 1].map(|_| (machine(), State::new()));
    let _servers = nodes.each_ref().map(|(machine, state)| state.serve(machine, &[]));
    let [first, second] = nodes.each_ref().map(|(machine, state)| hook(machine, state));
    install(
        "/run/lab/hook",
        &format!("#!/bin/bash\nif [[ $SLURMD_NODENAME == node1 ]]; then {first}; else {second}; fi"),
    );
    slurm(
        "set -e
        scontrol shutdown
        while pgrep -x 'slurmd|slurmctld'; do sleep 0.1; done
        cd /run/lab
        sed -i -E 's/batch_sched_delay=0/&,bf_interval=1/; s/Nodes=node1/&,node2/; s/^Slurmd(SpoolDir|PidFile)=.*/&.%n/' slurm.conf
        echo NodeName=node2 NodeAddr=127.0.0.1 Port=6819 CPUs=16 RealMemory=1024 Gres=gpu:mi300x:8 >>slurm.conf
        slurmctld -c && slurmd -N node1 && slurmd -N node2",
    );
    let (machine, state) = &nodes[1];
    let whole = submit(machine, "--output=parts : --gres=gpu:1 --wrap 'srun --het-group=0,1 sleep 1'");
    submit(machine, "--output=both --nodes=2 --wrap 'srun sleep 1'");
    await_no_jobs();
    slurm("scontrol update NodeName=node2 State=DOWN Reason=done");
    for output in ["parts", "both"] {
        let text = || fs::read_to_string(machine.root().join(output)).unwrap();
        eventually(output, || (text().matches("GPU report for job").count() == 2).then_some(()));
        assert_eq!(text().lines().count(), 2, "{}", text());
    }
    for id in [format!("{whole}+1"), whole] {
        let report: Value =
            serde_json::from_str(state.run(machine, &["report", "--json", "--job", &id]).succeeded()).unwrap();
        assert_eq!(report["gpus"].as_array().unwrap().len(), 1, "{report}");
    }
}

/// Makes the lab's hook run our prolog and epilog, with no PATH but what Slurm gives.
fn install_scripts(machine: &Machine, state: &State) {
    install("/run/lab/hook", &format!("#!/bin/bash\n{}", hook(machine, state)));
}

fn hook(machine: &Machine, state: &State) -> String {
    let (root, flag) = (machine.root().display(), state.flag());
    format!(
        "export AMD_EXPORTER_PATH_ROOTFS={root}
        case $SLURM_SCRIPT_CONTEXT in
        prolog_slurmd) exec {SCRIPTS}/prolog ;;
        epilog_slurmd) /bin/rm {root}/lose-epilog || exec {SCRIPTS}/epilog {flag} ;;
        esac"
    )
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
    // Each job has watts of its own, by which the load knows its true energy. Its GPU is the one that it may open.
    machine.write(
        "job",
        "#!/bin/bash
        for gpu in {0..7}; do cat /run/lab/gpus/renderD$((128 + 8 * gpu)) 2>&1 | grep -q permitted || break; done
        echo $(($1 + ${SLURM_ARRAY_TASK_ID:-0})) >watts.$gpu; sleep 3; rm watts.$gpu
        if [ -n \"$2\" ] && [ -z \"$SLURM_RESTART_COUNT\" ]; then scontrol requeue $SLURM_JOB_ID; sleep 60; fi",
    );
    let submit = |flags: &str| submit(&machine, flags);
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
            await_no_jobs();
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
    for block in blocks("docs/tasks/maintenance.md").iter().filter(|block| block.suite == "slurm") {
        terminal.follow(block);
    }
    assert_eq!(slurm("sinfo --noheader --list-reasons").trim(), "", "the node is back in service");
}
