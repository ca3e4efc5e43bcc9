//! Long runs of polls with faults, in which the process must not grow. They measure the whole process, so they run alone:
//! `cargo test --lib soak -- --ignored --test-threads 1`.

use std::{
    alloc::System,
    fs,
    path::{Path, PathBuf},
    sync::Arc,
    time::{Duration, Instant},
};

use rustix::fs::{CWD, Mode, OFlags, mkfifoat};
use stats_alloc::{INSTRUMENTED_SYSTEM, StatsAlloc};
use tempfile::TempDir;

use crate::{
    catalogue, config,
    model::{Groups, LabelNames, Lifetime, Readings},
    output::{prometheus::Format, template::Templates},
    poll::Poller,
    simulate::{Gpu, Model, Node},
    source::list::sources,
    state,
};

const PATIENT: Duration = Duration::from_secs(60);
const IMPATIENT: Duration = Duration::from_millis(20);
const EVENTS_KEPT: usize = 500;
/// The main thread and the test's own.
const THREADS_WITHOUT_RIG: usize = 2;
/// Longer than any ended account, event or outage stays on a page that is scraped.
const SCRAPED_FOR: Duration = Duration::from_secs(600);
/// The heap rises by about 25 kB in small steps, and then stays level. A leak of 32 bytes for each fault adds 64 kB.
const MOST_HEAP_GROWTH: usize = 40 << 10;
/// A slow run passes its first minute, in which about 25 kB are set up once. A leak of 32 bytes would be five times this.
const MOST_HEAP_GROWTH_IN_SET_UPS: usize = 64 << 10;
/// Resident memory also grows a little as each thread meets a larger poll than before.
const MOST_RESIDENT_GROWTH_KB: usize = 2048;

#[global_allocator]
static HEAP: &StatsAlloc<System> = &INSTRUMENTED_SYSTEM;

struct Rig {
    node: Node,
    root: TempDir,
    /// In memory, so that no save waits for a busy disk.
    _state_folder: TempDir,
    /// Without a journal, ended accounts would wait in memory.
    store: state::Store,
    poller: Poller,
    pages: Templates,
    polls: usize,
}

#[derive(Debug)]
struct Size {
    threads: usize,
    descriptors: usize,
    heap_bytes: usize,
    resident_kb: usize,
}

impl Size {
    fn now() -> Self {
        let count = |folder| fs::read_dir(folder).unwrap().count();
        let status = fs::read_to_string("/proc/self/status").unwrap();
        let kilobytes = crate::host::file::property(&status, "RssAnon").unwrap().trim_end_matches(" kB");
        let heap = HEAP.stats();
        Self {
            threads: count("/proc/self/task"),
            descriptors: count("/proc/self/fd"),
            heap_bytes: heap.bytes_allocated - heap.bytes_deallocated,
            resident_kb: kilobytes.parse().unwrap(),
        }
    }
}

impl Rig {
    fn new() -> Self {
        await_earlier_rig();
        let gpus = vec![Gpu { partitions: 2, ..Gpu::new(0, Model::Mi300x) }, Gpu::new(1, Model::Radeon)];
        let node = Node { gpus, sockets: 2, cores_per_socket: 1 };
        let root = TempDir::new().unwrap();
        node.write(root.path()).unwrap();
        let state_folder = TempDir::new_in("/dev/shm").unwrap();
        let flags = [
            ("state.folder", state_folder.path().display().to_string()),
            ("path.rootfs", root.path().display().to_string()),
            ("backend", "sysfs".into()),
            ("collect.timeout", "1m".into()),
            // So that the warm-up fills the store of ended accounts.
            ("workload.limit", "4".into()),
        ];
        let settings = config::load(flags.into(), std::iter::empty()).unwrap();
        let sources = sources(&settings, Lifetime::Server, None, None).unwrap();
        let state = Arc::new(state::Node::new(settings, Lifetime::Server, Arc::default()));
        let store = state::Store::open(&state).unwrap();
        let mut poller = Poller::new(state, sources).unwrap();
        poller.sharing_window = Duration::ZERO;
        Self { node, root, _state_folder: state_folder, store, poller, pages: Templates::default(), polls: 0 }
    }

    fn file(&self, gpu: usize, name: &str) -> PathBuf {
        self.root.path().join(self.node.gpus[gpu].folder()).join(name)
    }

    async fn poll(&mut self, timeout: Duration) -> Readings {
        let readings = self.poller.poll(Groups::ALL, timeout).await;
        let snapshot = || catalogue::snapshot(&readings, Groups::ALL, LabelNames::DEFAULT);
        let outline = catalogue::outline(&readings, Groups::ALL, LabelNames::DEFAULT);
        self.pages.encode(outline, snapshot, Format::Text).unwrap();
        self.polls += 1;
        readings
    }

    /// Polls while `path` is replaced by what `damage` puts there.
    async fn poll_without(&mut self, path: &Path, timeout: Duration, damage: impl FnOnce(&Path)) -> Readings {
        let [saved, damaged] = ["saved", "damaged"].map(|name| self.root.path().join(name));
        fs::rename(path, &saved).unwrap();
        damage(path);
        let readings = self.poll(timeout).await;
        let _ = fs::rename(path, &damaged);
        fs::rename(saved, path).unwrap();
        // This ends a read that hangs on a pipe.
        drop(rustix::fs::open(&damaged, OFlags::RDWR, Mode::empty()));
        let _ = fs::remove_file(&damaged).or_else(|_| fs::remove_dir(&damaged));
        readings
    }

    /// Once every GPU is whole again.
    async fn size(&mut self) -> Size {
        // A GPU without its table has its partitions' tables and its power file opened, and they stay open.
        for gpu in [0, 1] {
            tokio::time::sleep(5 * IMPATIENT).await;
            self.poll_without(&self.file(gpu, "gpu_metrics"), PATIENT, |_| ()).await;
        }
        for gpu in [0, 1, 0, 1] {
            tokio::time::sleep(5 * IMPATIENT).await;
            // Files that stood in during a fault stay open until their folder, the GPU's or its bridge's, is listed again.
            for folder in self.file(gpu, "").ancestors().take(3) {
                fs::write(folder.join(self.polls.to_string()), "").unwrap();
            }
            self.poll(PATIENT).await;
        }
        // How much waits on the page depends on the minutes that the run has taken, so all of it is served first.
        self.poller.node().serve_page_for(SCRAPED_FOR);
        // The warm-up's events name more jobs than later ones, so their turnover would hide a leak.
        self.poller.node().drop_events();
        self.poll(PATIENT).await;
        let readings = self.poll(PATIENT).await;
        assert!(readings.gpus.iter().all(|gpu| gpu.reading.as_ref().is_some_and(|read| read.table_revision.is_some())));
        // A save that is under way holds a copy of the state, and a file.
        let mut looks = Vec::new();
        for _ in 0..10 {
            tokio::time::sleep(5 * IMPATIENT).await;
            looks.push(Size::now());
        }
        looks.into_iter().min_by_key(|size| (size.descriptors, size.heap_bytes)).unwrap()
    }

    async fn play_fault(&mut self, random: &mut fastrand::Rng) {
        let gpu = random.usize(..2);
        let name = random.choice(["gpu_metrics", "mem_info_vram_used", "unique_id", "hwmon", "power"]).unwrap();
        let file = self.file(gpu, name);
        let root = self.root.path().to_owned();
        match random.u8(..7) {
            0 => drop(self.poll_without(&file, PATIENT, |_| ()).await),
            1 => drop(self.poll_without(&file, PATIENT, |path| fs::create_dir(path).unwrap()).await),
            2 => drop(
                self.poll_without(&file, PATIENT, |path| fs::write(path, random.u128(..).to_ne_bytes()).unwrap()).await,
            ),
            3 => {
                let hang = |path: &Path| mkfifoat(CWD, path, Mode::RWXU).unwrap();
                // On a busy machine a poll can share a read that began before the damage, and then the GPU is up.
                let mut attempts = 0;
                while self.poll_without(&self.file(gpu, "gpu_metrics"), IMPATIENT, hang).await.gpus[gpu].is_up() {
                    attempts += 1;
                    assert!(attempts < 5, "a GPU that hangs is up");
                }
            }
            4 => {
                let binding = root.join("sys/bus/pci/drivers/amdgpu").join(self.node.gpus[gpu].address());
                assert!(!self.poll_without(&binding, PATIENT, |_| ()).await.gpus[gpu].is_up());
            }
            5 => fs::write(root.join("sys/class/kfd/kfd/topology/generation_id"), self.polls.to_string()).unwrap(),
            _ => {
                let pid = self.polls as u32;
                let cgroup = format!("/slurm/job_{}/step_0", self.polls);
                self.node
                    .write_process(&root, &self.node.rocm_process(pid, "job", &cgroup, &[(0, 1, 1 << 30)]))
                    .unwrap();
                self.poll(PATIENT).await;
                for folder in ["proc", "sys/class/kfd/kfd/proc"] {
                    fs::remove_dir_all(root.join(folder).join(pid.to_string())).unwrap();
                }
            }
        }
    }
}

/// An earlier test's rig lives until its last thread wakes. Its end in mid-run would hide a leak.
fn await_earlier_rig() {
    let deadline = Instant::now() + 2 * PATIENT;
    while Size::now().threads > THREADS_WITHOUT_RIG {
        assert!(Instant::now() < deadline, "an earlier test has left {:?}", Size::now());
        std::thread::sleep(IMPATIENT);
    }
}

#[track_caller]
fn expect_flat(before: &Size, after: &Size, most_heap_growth: usize) {
    println!("{before:?} -> {after:?}");
    assert!(after.threads <= before.threads && after.descriptors <= before.descriptors);
    assert!(after.heap_bytes < before.heap_bytes + most_heap_growth);
    assert!(after.resident_kb < before.resident_kb + MOST_RESIDENT_GROWTH_KB);
}

#[tokio::test]
#[ignore = "takes minutes, and must run alone"]
async fn nothing_grows_in_100_000_polls_with_faults() {
    let mut rig = Rig::new();
    let mut random = fastrand::Rng::with_seed(8);
    let mut sizes = Vec::new();
    // Histories grow up to their bounds, and that is no leak. That of events takes longest.
    while rig.poll(PATIENT).await.events.len() < EVENTS_KEPT {
        rig.play_fault(&mut random).await;
    }
    for end in (15_000..=115_000).step_by(10_000) {
        while rig.polls < end {
            match random.u8(..50) {
                0 => rig.play_fault(&mut random).await,
                1 => rig.node.advance(rig.root.path(), rig.polls as f64).unwrap(),
                _ => drop(rig.poll(PATIENT).await),
            }
        }
        sizes.push(rig.size().await);
    }
    println!("{:?}", sizes.iter().map(|size| (size.heap_bytes, size.resident_kb)).collect::<Vec<_>>());
    rig.store.close();
    // A first size that happens to be large must not hide a steady rise.
    let smallest = sizes[..10].iter().min_by_key(|size| size.heap_bytes).unwrap();
    expect_flat(smallest, &sizes[10], MOST_HEAP_GROWTH);
}

#[tokio::test]
#[ignore = "takes minutes, and must run alone"]
async fn nothing_grows_in_10_000_set_ups_that_fail_after_open() {
    let mut rig = Rig::new();
    let mut sizes = Vec::new();
    for rounds in [500, 10_000] {
        for _ in 0..rounds {
            // The change makes the GPU's folder be listed and all its files opened anew. A folder opens, and then fails.
            let readings =
                rig.poll_without(&rig.file(0, "gpu_metrics"), PATIENT, |path| fs::create_dir(path).unwrap()).await;
            assert_eq!(readings.gpus[0].reading.as_ref().unwrap().table_revision, None);
        }
        sizes.push(rig.size().await);
    }
    rig.store.close();
    expect_flat(&sizes[0], &sizes[1], MOST_HEAP_GROWTH_IN_SET_UPS);
}
