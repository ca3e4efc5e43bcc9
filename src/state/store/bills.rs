//! Random histories of a Slurm node, from its prolog's files to the journal. Each ends in the true bill, or in one that says
//! what it lacks.

use std::{collections::BTreeMap, sync::Arc};

use fastrand::Rng;
use tempfile::TempDir;

use super::journal::{Journal, Limits};
use crate::{
    config::{self, Settings},
    model::*,
    state::node_state::NodeState,
};

const GPUS: usize = 4;
/// Only the first GPU is ever split, and only while it is free.
const PARTITIONS: u16 = 2;

struct Site {
    random: Rng,
    settings: Settings,
    state: NodeState,
    journal: Journal,
    boot: u32,
    since_boot: f64,
    unix_seconds: f64,
    /// Slurm's numbers stand for the GPUs in this order.
    order: Vec<usize>,
    has_gres_conf: bool,
    is_split: bool,
    /// With those that have lost their epilog.
    with_file: Vec<Job>,
    ended: Vec<Job>,
}

#[derive(Clone)]
struct Job {
    id: Text,
    index: usize,
    gpu: usize,
    is_idle: bool,
    is_alive: bool,
    seconds: f64,
    /// After its end, until somebody has noticed that its epilog was lost.
    seconds_unnoticed: f64,
    end: f64,
}

fn address(gpu: usize) -> PciAddress {
    PciAddress::new(0, 256 * (gpu as u16 + 1))
}

fn minor(gpu: usize, partition: u16) -> u32 {
    128 + 8 * gpu as u32 + u32::from(partition)
}

/// Each GPU has its own, so that a job's energy tells on which it was charged.
fn watts(gpu: usize) -> f64 {
    100.0 * (gpu + 1) as f64
}

impl Site {
    fn slots_in_slurms_order(&self) -> Vec<(usize, u16)> {
        let count = |gpu| if gpu == 0 && self.is_split { PARTITIONS } else { 1 };
        self.order.iter().flat_map(|&gpu| (0..count(gpu)).map(move |partition| (gpu, partition))).collect()
    }

    fn apply(&mut self, update: Update) {
        let moment = Moment {
            boot_id: self.boot.to_string().into(),
            seconds_since_boot: self.since_boot,
            unix_seconds: self.unix_seconds,
        };
        self.state.apply(update, &moment, &self.settings, Lifetime::Server);
    }

    fn list_gpus(&mut self) {
        let mut bus = Bus::default();
        for (gpu, partition) in self.slots_in_slurms_order() {
            bus.slots.by_render_minor.insert(minor(gpu, partition), (address(gpu), partition));
        }
        let on_bus = |gpu| BusGpu {
            address: address(gpu),
            driver: Driver::Amdgpu { binding: 1 },
            device_id: Some(0x74a1),
            unique_id: Some(gpu as u64 + 1),
            product_name: None,
            is_instinct: true,
            has_render_node: true,
            kfd_nodes: 0,
            bridges: Vec::new(),
            has_own_root_port: true,
        };
        bus.gpus = (0..GPUS).map(on_bus).collect();
        self.apply(Update::Bus(bus.into()));
        for gpu in 0..GPUS {
            let partition = |number| Partition {
                position: DimensionKind::Partition.at(number, PARTITIONS.into()),
                uuid: None,
                render_minor: None,
                platform_device: None,
                memory_bytes: None,
            };
            let partitions = (0..PARTITIONS.into()).filter(|_| gpu == 0 && self.is_split).map(partition).collect();
            self.apply(Update::GpuIdentity(address(gpu), Identity { partitions, ..Identity::default() }.into()));
        }
        self.read_meters(0.0);
    }

    fn read_meters(&mut self, seconds: f64) {
        for (gpu, record) in self.state.gpus.iter_mut().enumerate() {
            record.ledger.add_energy(watts(gpu) * seconds, 0.0, self.since_boot);
        }
        for gpu in 0..GPUS {
            self.state.keep_checkpoints(address(gpu), &self.settings.host_name);
        }
    }

    fn poll_and_save(&mut self) {
        let owner = |job: &Job| Owner { job_id: Some(job.id.clone()), ..Owner::default() };
        let details = |job: &Job| JobDetails { user: Some(format!("user{}", job.id).into()), ..JobDetails::default() };
        let allocation = |job: &Job| Allocation {
            device: DeviceName::Index(job.index),
            owner: owner(job),
            job: details(job),
            given_at: None,
        };
        let usage = Usage { vram_bytes: Some(1 << 30), ..Usage::default() };
        let process = |job: &Job| Use {
            slot: (address(job.gpu), 0),
            owner: owner(job),
            job: details(job),
            usage: usage.clone(),
            pids: vec![1],
        };
        let running = self.with_file.iter().filter(|job| job.is_alive && !job.is_idle);
        let mut found: Vec<Finding> = vec![
            Arc::new(self.with_file.iter().map(allocation).collect::<Vec<_>>()),
            Arc::new(running.map(process).collect::<Vec<_>>()),
        ];
        if self.has_gres_conf {
            let minors = self.slots_in_slurms_order().into_iter().map(|(gpu, partition)| minor(gpu, partition));
            found.push(Arc::new(GresOrder(minors.collect())));
        }
        self.apply(Update::Owners {
            found: Findings(found),
            silent: Silent::default(),
            sees_all_processes: true,
            has_listed_gpus: true,
        });
        self.apply(Update::PollEnded { has_listed_gpus: true });
        self.journal.append(&std::mem::take(&mut self.state.unjournaled)).unwrap();
    }

    fn pass(&mut self, seconds: f64) {
        self.since_boot += seconds;
        self.unix_seconds += seconds;
        for job in &mut self.with_file {
            if job.is_alive {
                job.seconds += seconds;
            } else {
                job.seconds_unnoticed += seconds;
            }
            job.end = self.unix_seconds;
        }
        self.read_meters(seconds);
    }

    fn remove_files(&mut self, is_removed: impl Fn(&Job) -> bool) {
        self.ended.extend(self.with_file.extract_if(.., |job| is_removed(job)));
    }

    /// Its prolog finds that Slurm no longer has the jobs whose epilog was lost.
    fn start_job(&mut self, id: u32) {
        self.remove_files(|job| !job.is_alive);
        let is_free = |gpu: usize| self.with_file.iter().all(|job| job.gpu != gpu) && !(gpu == 0 && self.is_split);
        let slots = self.slots_in_slurms_order().into_iter().enumerate();
        let free: Vec<_> = slots.filter(|(_, (gpu, _))| is_free(*gpu)).collect();
        let Some((index, (gpu, _))) = self.random.choice(free) else { return };
        // Nothing can place a job that runs nothing, if Slurm's numbers are not known.
        let is_idle = (self.has_gres_conf || self.order.is_sorted()) && self.random.u8(..4) == 0;
        let id = id.to_string().into();
        self.with_file.push(Job {
            id,
            index,
            gpu,
            is_idle,
            is_alive: true,
            seconds: 0.0,
            seconds_unnoticed: 0.0,
            end: 0.0,
        });
    }

    fn reboot(&mut self) {
        for gpu in &mut self.state.gpus {
            gpu.ledger.keep_only_live(false);
        }
        self.state = serde_json::from_str(&serde_json::to_string(&self.state).unwrap()).unwrap();
        self.remove_files(|_| true);
        self.boot += 1;
        self.since_boot = 60.0;
        self.unix_seconds += 400.0;
        self.list_gpus();
    }

    fn step(&mut self, id: u32) {
        let any_job = self.random.usize(..=self.with_file.len());
        match self.random.u8(..20) {
            0..8 => self.start_job(id),
            8..14 if any_job < self.with_file.len() => self.ended.push(self.with_file.remove(any_job)),
            14..16 if any_job < self.with_file.len() => self.with_file[any_job].is_alive = false,
            16..18 if self.with_file.iter().all(|job| job.gpu != 0) => {
                self.is_split = !self.is_split;
                self.list_gpus();
            }
            18 => self.reboot(),
            _ => {}
        }
        self.poll_and_save();
        let seconds = 2.0 + 600.0 * self.random.f64();
        self.pass(seconds);
    }
}

#[test]
fn every_job_has_its_true_bill_unless_the_journal_says_since_when_it_is_complete() {
    let mut lost_jobs = 0;
    for seed in 0..24 {
        let folder = TempDir::new_in("/dev/shm").unwrap();
        let mut random = Rng::with_seed(seed);
        let mut order: Vec<_> = (0..GPUS).collect();
        if seed % 3 > 0 {
            random.shuffle(&mut order);
        }
        let mut journal = Journal::of(folder.path());
        if seed % 2 == 1 {
            journal.limits = Limits { bytes_of_file: 4000, files: 3 };
        }
        let mut site = Site {
            random,
            settings: config::load(Default::default(), std::iter::empty()).unwrap(),
            state: NodeState::default(),
            journal,
            boot: 1,
            since_boot: 60.0,
            unix_seconds: 1e9,
            order,
            has_gres_conf: seed % 3 == 1,
            is_split: false,
            with_file: Vec::new(),
            ended: Vec::new(),
        };
        site.list_gpus();
        for id in 0..200 {
            site.step(id);
        }
        site.remove_files(|_| true);
        site.poll_and_save();

        let page = site.journal.page(&AccountQuery::default()).unwrap();
        assert!(seed % 2 == 1 || page.accounts.iter().any(|kept| kept.as_of.is_some()));
        let accounts: BTreeMap<_, _> = page.accounts.into_iter().map(|kept| (kept.key(), kept.account)).collect();
        for job in &site.ended {
            if page.complete_since.is_some_and(|since| job.end <= since + 1.0) {
                lost_jobs += 1;
                continue;
            }
            let own = accounts.values().filter(|account| account.owner.job_id.as_ref() == Some(&job.id));
            let charged =
                own.fold([0.0; 2], |sum, own| [sum[0] + own.charges.gpu_seconds, sum[1] + own.charges.joules.unwrap()]);
            let seconds = job.seconds + job.seconds_unnoticed;
            let is_right = (charged[0] - seconds).abs() < 1e-3 && (charged[1] - seconds * watts(job.gpu)).abs() < 1.0;
            assert!(is_right, "seed {seed}: job {} of {seconds} s on GPU {} has {charged:?}", job.id, job.gpu);
        }
    }
    assert!(lost_jobs > 0);
}
