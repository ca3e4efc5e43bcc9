//! Our scripts on a real Slurm. It runs only inside the lab's `in-slurm`: see docs/testing.md.

mod support;

use std::{path::Path, process::Command};

use support::{BINARY, Machine, Run};

const SCRIPTS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/packaging/slurm");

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
    slurm("sinfo --noheader --format '%T %E'")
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
