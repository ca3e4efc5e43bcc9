//! Which GPUs a job pays for, when its prolog's file, gres.conf and its processes disagree.

use std::{fs, os::unix::fs::PermissionsExt, path::Path, process::Command};

use crate::{
    reports::give,
    support::{Gpu, Machine, Model, Run, Server, State, eventually},
};

const GIB: u64 = 1 << 30;

fn node() -> Machine {
    let machine = Machine::mi300x(4, (1, 9), 1);
    fs::create_dir_all(machine.root().join("run/amd-exporter/jobs")).unwrap();
    machine
}

fn run_on(machine: &Machine, job: u32, gpus: &[usize]) {
    let memory: Vec<_> = gpus.iter().map(|&gpu| (gpu, 0, 90 * GIB)).collect();
    machine.start_rocm(700 + job, &format!("/slurm/uid_1000/job_{job}/step_0"), &memory);
}

fn end(machine: &Machine, job: u32) {
    machine.end(700 + job);
    fs::remove_file(machine.root().join(format!("run/amd-exporter/jobs/{job}"))).unwrap();
}

/// The devices on which the job has an open account.
#[track_caller]
fn await_gpus(server: &Server, job: u32, expected: &str) {
    let selector = format!(r#"amd_gpu_workload_info{{job_id="{job}"}}"#);
    eventually(&format!("job {job} is on {expected}"), || {
        (server.scrape().labels(&selector, "device").join(" ") == expected).then_some(())
    });
}

#[test]
fn processes_outweigh_the_file_from_then_on_and_that_is_a_fault() {
    let machine = node();
    let server = machine.serve(&[]);
    give(&machine, 1, "0,1", "");
    await_gpus(&server, 1, "0 1");
    run_on(&machine, 1, &[2, 3]);
    await_gpus(&server, 1, "2 3");
    machine.end(701);
    let scrape = server.scrape();
    assert_eq!(scrape.labels("amd_gpu_workload_info", "device"), ["2", "3"]);
    assert_eq!(scrape.labels("amd_gpu_workload_end_time_seconds", "device"), ["0", "1"]);
    assert_eq!(server.times_logged("does not run on the GPUs that its prolog's file names"), 1);
}

#[test]
fn a_stray_process_neither_shrinks_a_job_nor_outweighs_its_later_work() {
    let machine = node();
    let server = machine.serve(&[]);
    give(&machine, 1, "1,2,3", "");
    for (running_on, expected) in [(&[0][..], "0 1 2"), (&[2], "1 2 3")] {
        run_on(&machine, 1, running_on);
        await_gpus(&server, 1, expected);
        machine.end(701);
        server.scrape();
    }
}

#[test]
fn numbers_are_learned_from_jobs_that_agree_and_never_from_strays() {
    let machine = node();
    let server = machine.serve(&[]);
    let run = |job, index: &str, user, gpu: usize| {
        give(&machine, job, index, &format!("SLURM_JOB_USER={user}"));
        run_on(&machine, job, &[gpu]);
        await_gpus(&server, job, &gpu.to_string());
        end(&machine, job);
        await_gpus(&server, job, "");
    };
    let expect_idle_job = |job, index, expected| {
        give(&machine, job, index, "");
        await_gpus(&server, job, expected);
        fs::remove_file(machine.root().join(format!("run/amd-exporter/jobs/{job}"))).unwrap();
    };
    run(1, "1", "ada", 2);
    expect_idle_job(2, "1", "1");
    run(3, "1", "bob", 2);
    expect_idle_job(4, "1", "2");

    // Programs that ignore their number all run on the first GPU.
    for (job, index, user) in [(5, "0", "ada"), (6, "3", "ada"), (7, "3", "bob")] {
        run(job, index, user, 0);
    }
    expect_idle_job(8, "3", "3");
}

#[test]
fn gres_conf_places_an_idle_job_unless_it_is_of_other_gpus() {
    for (files, expected, faults) in [("[152,144,136,128]", "3", 0), ("[128-131]", "0", 1)] {
        let machine = node();
        machine.write("etc/slurm/gres.conf", &format!("Name=gpu File=/dev/dri/renderD{files}\n"));
        give(&machine, 1, "0", "");
        let server = machine.serve(&[]);
        await_gpus(&server, 1, expected);
        assert_eq!(server.times_logged("gres.conf is not used"), faults);
    }
}

#[test]
fn a_change_of_another_gpus_partitions_moves_no_job() {
    let state = State::new();
    let with_partitions = |partitions| {
        let machine = Machine::with([Gpu { partitions, ..Gpu::new(0, Model::Mi300x) }, Gpu::new(1, Model::Mi300x)]);
        machine.boot(1);
        give(&machine, 1, "1", "");
        machine
    };
    await_gpus(&state.serve(&with_partitions(1), &[]), 1, "1");
    let split = with_partitions(2);
    give(&split, 2, "2", "");
    let scrape = state.scrape(&split);
    assert_eq!(
        (scrape.labels("amd_gpu_workload_info", "device"), scrape.count("amd_gpu_workload_info")),
        (vec!["1"], 2)
    );
}

#[test]
fn other_schedulers_jobs_are_jobs_and_only_fluxs_own_user_can_name_one() {
    let flux = |uid| format!("/user.slice/user-{uid}.slice/user@{uid}.service/app.slice/imp-shell-0-f2gLk.service");
    let machine = node();
    for (gpu, cgroup) in
        ["/pbs_jobs.service/jobid/123.head1".into(), "/pbs_jobs.service/jobid/124.head1".into(), flux(995), flux(1000)]
            .iter()
            .enumerate()
    {
        machine.start_rocm(700 + gpu as u32, cgroup, &[(gpu, 0, GIB)]);
    }
    let scrape = machine.once();
    assert_eq!(scrape.labels(r#"amd_gpu_workload_info{kind="job"}"#, "job_id"), ["123", "124", "f2gLk"]);
    assert_eq!(scrape.labels(r#"amd_gpu_workload_info{kind="unit"}"#, "device"), ["3"]);
}

#[test]
fn a_process_that_the_log_does_not_name_still_has_its_job() {
    let machine = node();
    machine.log(0, &[]);
    run_on(&machine, 1, &[0]);
    run_on(&machine, 2, &[0]);
    let server = machine.serve(&[]);
    server.scrape();
    machine.log(0, &["[gfxhub] page fault (src_id:0 pasid:32790, for process  pid 702 thread solver:cs0 pid 733)"]);
    let faults = || server.scrape().values(r#"amd_gpu_workload_events_total{event="page_fault"}"#);
    eventually("the fault", || (faults() == [0.0, 1.0]).then_some(()));
}

/// Runs the shipped prolog for job 2, beside a `squeue` that fails. tests/slurm.rs has the real one.
fn prolog(machine: &Machine, settings: &str) -> String {
    let (folder, calls) = (machine.root().join("bin"), machine.root().join("calls"));
    machine.write("bin/squeue", &format!("#!/bin/sh\necho \"$@\" >>{}\nexit 1\n", calls.display()));
    fs::set_permissions(folder.join("squeue"), fs::Permissions::from_mode(0o755)).unwrap();
    machine.write("calls", "");
    machine.write("etc/amd-exporter/slurm.env", &format!("SLURM_BIN={}\r\n{settings}\r\n", folder.display()));
    let mut script = Command::new(Path::new(env!("CARGO_MANIFEST_DIR")).join("packaging/slurm/prolog"));
    script
        .env_clear()
        .env("AMD_EXPORTER_PATH_ROOTFS", machine.root())
        .env("SLURM_JOB_ID", "2")
        .env("SLURM_JOB_GPUS", "0");
    Run::of(&mut script).succeeded();
    if let Ok(note) = fs::File::open(machine.root().join("run/amd-exporter/jobs/.2.output")) {
        note.lock().unwrap();
    }
    fs::read_to_string(calls).unwrap()
}

#[test]
fn the_prolog_asks_the_controller_once_or_never_and_no_answer_ends_no_job() {
    let machine = node();
    give(&machine, 1, "0", "");
    assert_eq!(prolog(&machine, "ASK_CONTROLLER=No"), "");
    let calls = prolog(&machine, "");
    assert!(calls.lines().count() == 1 && calls.contains("--jobs=2,1 "), "{calls}");
    assert_eq!(machine.once().labels("amd_gpu_workload_info", "job_id"), ["1", "2"]);
}
