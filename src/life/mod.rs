//! A model of a node's life, against which the real sources and checks run under a simulated clock.
//!
//! `kernel` and `network` write the files and log lines, `happenings` is ordinary life, and `faults` is what must be
//! found. They are written from the kernel's source, and know no check's logic. `world` lets time pass and judges each
//! poll. The long run is `cargo test --lib life -- --ignored --nocapture`, and `LIFE_SEED=N` tells one node's story.

mod exporter;
mod faults;
mod happenings;
mod kernel;
mod network;
mod world;

use std::{collections::BTreeMap, env, ops::Range, process::Command, thread};

use faults::{FAULTS, Fault};
use world::{End, World};

const DAY: f64 = 86_400.0;
const DAYS_OF_A_NODE: u64 = 40;
/// A node whose life gives a fault no chance in this time is replaced by another.
const DAYS_TO_STRIKE: u64 = 20;

#[test]
fn quick_run() {
    in_own_process(|| run(8, 1));
}

#[test]
#[ignore = "takes minutes"]
fn long_run() {
    in_own_process(|| run(10_000 / DAYS_OF_A_NODE, 12));
}

/// The simulated clock is the whole process's, so no other test may share it.
fn in_own_process(test: fn()) {
    const IS_OWN: &str = "LIFE_HAS_OWN_PROCESS";
    if env::var_os(IS_OWN).is_some() {
        return test();
    }
    let name = thread::current().name().unwrap().to_owned();
    let mut command = Command::new(env::current_exe().unwrap());
    command.args([&name, "--exact", "--include-ignored", "--nocapture"]).env(IS_OWN, "1").env("RUST_BACKTRACE", "0");
    let output = command.output().unwrap();
    let printed = String::from_utf8_lossy(&output.stdout);
    println!("{printed}{}", String::from_utf8_lossy(&output.stderr));
    assert!(output.status.success() && printed.contains("1 passed"));
}

fn run(nodes: u64, strikes_of_each_fault: usize) {
    if let Ok(seed) = env::var("LIFE_SEED") {
        return replay(seed.parse().unwrap());
    }
    let mut wrong = live_ordinary_lives(0..nodes);
    for (index, fault) in FAULTS.iter().enumerate() {
        wrong.extend(strike(fault, seeds_of_fault(index), strikes_of_each_fault));
    }
    assert!(wrong.is_empty(), "{} wrong answers:\n{}", wrong.len(), wrong.join("\n"));
}

fn seeds_of_fault(index: usize) -> Range<u64> {
    let first = 1_000_000 * (index as u64 + 1);
    first..first + 1_000_000
}

fn replay(seed: u64) {
    let fault = FAULTS.iter().enumerate().find(|(index, _)| seeds_of_fault(*index).contains(&seed));
    let mut world = World::new(seed, fault.map(|(_, fault)| fault));
    world.is_told = true;
    let end = live(&mut world, DAYS_OF_A_NODE);
    assert!(!matches!(end, Err(End::Wrong(_))), "{end:?}");
}

/// Returns the wrong answers.
fn live_ordinary_lives(seeds: Range<u64>) -> Vec<String> {
    let mut wrong = Vec::new();
    let mut days = 0;
    let mut polls = 0;
    let mut happenings = BTreeMap::new();
    for seed in seeds {
        let mut world = World::new(seed, None);
        match live(&mut world, DAYS_OF_A_NODE) {
            Ok(()) => days += DAYS_OF_A_NODE,
            Err(end) => wrong.push(format!("LIFE_SEED={seed}: {end:?}")),
        }
        polls += world.polls;
        for name in &world.happenings {
            *happenings.entry(*name).or_insert(0) += 1;
        }
    }
    println!("{days} node-days without a wrong answer, in {polls} polls: {happenings:?}");
    wrong
}

/// Returns the wrong answers.
fn strike(fault: &'static Fault, seeds: Range<u64>, times: usize) -> Vec<String> {
    let mut wrong = Vec::new();
    let mut delays = Vec::new();
    for seed in seeds.take(100 * times) {
        let mut world = World::new(seed, Some(fault));
        match live(&mut world, DAYS_TO_STRIKE) {
            Ok(()) => {}
            Err(End::Found { seconds }) => delays.push(seconds),
            Err(end) => wrong.push(format!("LIFE_SEED={seed}, {}: {end:?}", fault.name)),
        }
        if delays.len() + wrong.len() == times {
            let longest = delays.iter().copied().fold(0.0, f64::max);
            println!("{}: found {} times, after at most {longest:.0} s", fault.name, delays.len());
            return wrong;
        }
    }
    panic!("life gives the fault \"{}\" too few chances", fault.name);
}

fn live(world: &mut World, days: u64) -> Result<(), End> {
    happenings::first_boot(world)?;
    while world.age() < days as f64 * DAY {
        world.expect_fit()?;
        // One happening in two days, on average. Half of them follow closely on the last.
        let longest = if world.random.bool() { 600.0 } else { 8.0 * DAY };
        world.pass(0.0..longest)?;
        happenings::choose(world)?;
    }
    world.expect_fit()
}
