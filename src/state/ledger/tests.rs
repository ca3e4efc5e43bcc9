//! Random histories of owners and readings.

use std::collections::BTreeMap;

use fastrand::Rng;

use super::*;
use crate::model::{DimensionKind, JobDetails, Owner, Pod, PodDetails, Pods, Usage};

const WATTS: f64 = 500.0;
const ROOM: Room = Room { for_scheduled: 200, for_others: 10 };

fn at(seconds: f64) -> Moment {
    Moment { boot_id: "".into(), seconds_since_boot: seconds, unix_seconds: 1e9 + seconds }
}

fn job(id: u32) -> Workload {
    let owner = Owner { job_id: Some(id.to_string().into()), ..Owner::default() };
    let job = JobDetails::default();
    let usage = Usage::default();
    Workload { partition: None, owner, job, usage, pids: Vec::new(), is_allocated: true, given_at: None }
}

fn daemon(name: &str, gibibytes: u64) -> Workload {
    let usage = Usage { vram_bytes: Some(gibibytes << 30), ..Usage::default() };
    Workload { owner: Owner { unit: Some(name.into()), ..Owner::default() }, usage, is_allocated: false, ..job(0) }
}

fn container(pod: &str, name: &str) -> Workload {
    let pod = Some(Pod { namespace: "a".into(), name: pod.into(), container: name.into() });
    Workload { owner: Owner { pod, ..Owner::default() }, ..job(0) }
}

fn started(workloads: &[Workload]) -> Ledger {
    let mut ledger = Ledger::default();
    ledger.add_energy(0.0, 0.0, 1000.0);
    ledger.follow(workloads, Silent::default(), PageClock::default(), ROOM, &at(1000.0));
    ledger
}

fn joules(ledger: &Ledger) -> Vec<f64> {
    ledger.accounts().map(|account| account.charges.joules.unwrap().round()).collect()
}

fn reloaded(ledger: &Ledger) -> Ledger {
    serde_json::from_str(&serde_json::to_string(ledger).unwrap()).unwrap()
}

#[test]
fn the_parts_add_up_and_never_fall_however_owners_readings_and_restarts_interleave() {
    for seed in 0..200 {
        let mut random = Rng::with_seed(seed);
        let mut ledger = started(&[]);
        let mut now = 1000.0;
        let mut read_at = 1000.0;
        let mut counted = 0.0;
        let mut owners = Vec::new();
        let mut earlier = BTreeMap::new();
        let mut charged_seconds = 0.0;
        for id in 0..150 {
            now += random.f64() * random.choice([0.01, 1.0, 30.0]).unwrap();
            let partition = Some(DimensionKind::Partition.at(random.usize(..4), 4)).filter(|_| seed % 2 == 0);
            match random.u8(..6) {
                0 => owners.push(Workload { partition, is_allocated: random.bool(), ..job(id) }),
                1 if !owners.is_empty() => _ = owners.swap_remove(random.usize(..owners.len())),
                2 => ledger = reloaded(&ledger),
                3 | 4 => {
                    let rise = (now - read_at) * WATTS * random.f64();
                    ledger.add_energy(rise, 0.0, now);
                    counted += rise;
                    read_at = now;
                }
                _ => {}
            }
            ledger.follow(&owners, Silent::default(), PageClock::default(), ROOM, &at(now));
            for account in ledger.accounts() {
                let figures = (account.charges.joules.unwrap(), account.charges.held_seconds);
                let before = earlier.insert(account.owner.clone(), figures).unwrap_or_default();
                assert!(figures.0 >= before.0 && figures.1 >= before.1, "seed {seed}");
            }
            charged_seconds = ledger.accounts().map(|account| account.charges.gpu_seconds).sum();
            let parts = earlier.values().map(|figures| figures.0).sum::<f64>() + ledger.unattributed_joules;
            assert!((parts - counted).abs() <= 1e-6 * counted, "seed {seed}: {parts} of {counted}");
        }
        assert!(charged_seconds > 0.0 && charged_seconds <= now - 1000.0 + 1e-6, "seed {seed}");
    }
}

#[test]
fn whoever_was_given_the_gpu_pays_and_sharers_split_it() {
    let by_process = |id| Workload { is_allocated: false, ..job(id) };
    let on = |number, workload| Workload { partition: Some(DimensionKind::Partition.at(number, 4)), ..workload };
    for (workloads, expected) in [
        (vec![daemon("a", 100), by_process(1), job(2)], vec![0.0, 0.0, 1200.0]),
        (vec![daemon("a", 100), by_process(1)], vec![0.0, 1200.0]),
        (vec![job(1), job(2), job(3)], vec![400.0; 3]),
        (vec![container("a", "x"), container("a", "y"), container("b", "x")], vec![300.0, 300.0, 600.0]),
        (vec![daemon("a", 1), daemon("b", 11)], vec![100.0, 1100.0]),
        (vec![on(0, job(1)), on(1, job(2)), on(1, job(3)), on(2, daemon("a", 1))], vec![300.0, 150.0, 150.0, 300.0]),
    ] {
        let mut ledger = started(&workloads);
        ledger.add_energy(1200.0, 0.0, 1010.0);
        assert_eq!(joules(&ledger), expected);
    }
}

#[test]
fn while_the_gpu_cannot_be_read_its_energy_is_split_by_time() {
    let mut ledger = started(&[job(1)]);
    ledger.follow(&[job(2)], Silent::default(), PageClock::default(), ROOM, &at(1030.0));
    assert!(ledger.needs_reading(0.0) && !ledger.needs_reading(0.0));
    ledger.add_energy(4000.0, 0.0, 1041.0);
    assert_eq!(joules(&ledger), [3000.0, 1000.0]);
}

#[test]
fn after_a_long_stop_only_an_owner_that_is_still_there_pays_for_it() {
    let mut ledger = started(&[job(1), job(2)]);
    ledger.add_energy(200.0, 0.0, 1010.0);
    let mut ledger = reloaded(&ledger);
    ledger.add_energy(5000.0, 0.0, 5000.0);
    ledger.follow(&[job(2), job(3)], Silent::default(), PageClock::default(), ROOM, &at(5000.0));
    assert_eq!(joules(&ledger), [100.0, 5100.0, 0.0]);
}

#[test]
fn a_job_that_began_during_a_stop_pays_from_the_time_of_its_prologs_file() {
    for (back_at, expected) in [(1040.0, [1000.0, 3000.0]), (1160.0, [0.0, 3750.0])] {
        let mut ledger = reloaded(&started(&[job(1)]));
        ledger.add_energy(4000.0, 0.0, back_at);
        ledger.follow(
            &[Workload { given_at: Some(1e9 + 1010.0), ..job(2) }],
            Silent::default(),
            PageClock::default(),
            ROOM,
            &at(back_at),
        );
        assert_eq!((joules(&ledger), ledger.entries[1].account.started), (expected.into(), 1_000_001_010));
    }
}

#[test]
fn after_a_stop_a_pod_keeps_its_account_until_the_kubelet_answers() {
    let mut ledger = reloaded(&started(&[container("a", "x")]));
    ledger.add_energy(4000.0, 0.0, 5000.0);
    ledger.follow(&[], Silent { kubelet: true, ..Silent::default() }, PageClock::default(), ROOM, &at(5000.0));
    ledger.follow(&[container("a", "x")], Silent::default(), PageClock::default(), ROOM, &at(5030.0));
    assert_eq!(joules(&ledger), [4000.0]);
}

#[test]
fn a_source_that_is_silent_for_a_while_ends_no_account() {
    let mut ledger = started(&[job(1)]);
    let silent = Silent { prolog: true, ..Silent::default() };
    let has_ended = [1100.0, 1200.0].map(|now| {
        ledger.follow(&[], silent, PageClock::default(), ROOM, &at(now));
        ledger.accounts().all(|account| account.ended.is_some())
    });
    assert_eq!(has_ended, [false, true]);
}

#[test]
fn an_account_that_a_crash_has_cut_short_is_served_only_if_no_scrape_had_more() {
    for (collected_at, served) in [(990.0, 0), (100.0, 1)] {
        let mut page = PageClock::default();
        page.collect(collected_at);
        let mut ledger = reloaded(&started(&[job(1)]));
        ledger.follow(&[], Silent::default(), page, ROOM, &at(5000.0));
        assert_eq!((ledger.served(true).recent.len(), ledger.take_ended().len()), (served, 1));
    }
}

#[test]
fn an_ended_account_is_served_for_five_minutes_of_scrapes_however_late_they_come() {
    let mut ledger = started(&[job(1)]);
    let mut page = PageClock::default();
    page.collect(1000.0);
    ledger.follow(&[], Silent::default(), page, ROOM, &at(1010.0));
    ledger.take_ended();
    let served = [0.0, 60.0, 120.0, 180.0, 240.0, 300.0].map(|seconds| {
        ledger.follow(&[], Silent::default(), page, ROOM, &at(90_000.0 + seconds));
        page.collect(90_000.0 + seconds);
        ledger.served(true).recent.len()
    });
    assert_eq!((served, ledger.dropped), ([1, 1, 1, 1, 1, 0], 0));
}

#[test]
fn a_flood_of_programs_pushes_out_no_job_and_is_bounded_and_counted() {
    let mut ledger = started(&[job(1)]);
    for id in 0..1000 {
        let program = daemon(&id.to_string(), 1);
        ledger.follow(&[program], Silent::default(), PageClock::default(), ROOM, &at(2000.0 + f64::from(id)));
    }
    assert_eq!((ledger.accounts().count(), ledger.dropped), (12, 989));
    assert!(ledger.served(true).recent[0].owner.is_scheduled());
}

#[test]
fn a_step_of_the_wall_clock_changes_no_duration() {
    for step in [-3600.0, 3600.0] {
        let mut ledger = started(&[job(1)]);
        ledger.follow(
            &[],
            Silent::default(),
            PageClock::default(),
            ROOM,
            &Moment { unix_seconds: 1e9 + 1100.0 + step, ..at(1100.0) },
        );
        let account = ledger.accounts().next().unwrap();
        assert_eq!((account.charges.held_seconds, account.ended.unwrap() - account.started as f64), (100.0, 100.0));
    }
}

#[test]
fn a_pod_that_takes_anothers_name_between_two_polls_gets_its_own_account() {
    let workloads = [container("web-0", "main")];
    let name = workloads[0].owner.pod.as_ref().unwrap().without_container();
    let mut ledger = started(&workloads);
    for (uid, until) in [("old", 1020.0), ("new", 1050.0)] {
        let details = PodDetails { uid: uid.into(), ..PodDetails::default() };
        let pods = Pods::from_iter([(name.clone(), details.into())]);
        ledger.describe_pods(&pods, PageClock::default());
        for now in [ledger.at, until] {
            ledger.follow(&workloads, Silent::default(), PageClock::default(), ROOM, &at(now));
            ledger.describe_pods(&pods, PageClock::default());
        }
    }
    let bills = ledger.accounts().map(|account| (&*account.pod.as_ref().unwrap().uid, account.charges.gpu_seconds));
    assert_eq!(Vec::from_iter(bills), [("old", 20.0), ("new", 30.0)]);
}
