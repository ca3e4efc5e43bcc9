//! When to ask the kubelet between scrapes. Its `List` races with the admission of pods, so it is asked only when something
//! hints at a change.

use std::{
    fs,
    path::{Path, PathBuf},
    time::{Duration, Instant, SystemTime},
};

use super::kfd;

/// The kubelet adds and removes a link here for each container.
const CONTAINER_LOGS: &str = "var/log/containers";
/// A pod ends some seconds after its last process, so the rests after a hint double from this.
const FIRST_REST: Duration = Duration::from_millis(800);
/// For a pod that ends without a hint, as one does that never used its GPU.
const LONGEST_REST: Duration = Duration::from_secs(30);
const LONGEST_REST_WITHOUT_LOGS: Duration = Duration::from_secs(4);

#[derive(Default, PartialEq)]
struct Hints {
    containers_changed_at: Option<SystemTime>,
    rocm_processes: Vec<std::ffi::OsString>,
}

pub struct KubeletPace {
    root: PathBuf,
    hints: Hints,
    asked_at: Option<Instant>,
    rest: Duration,
}

impl KubeletPace {
    pub fn new(root: &Path) -> Self {
        Self { root: root.into(), hints: Hints::default(), asked_at: None, rest: FIRST_REST }
    }

    /// The caller must ask if it returns true.
    pub fn is_due(&mut self, now: Instant) -> bool {
        let processes = fs::read_dir(self.root.join(kfd::PROCESSES)).into_iter().flatten().flatten();
        let hints = Hints {
            containers_changed_at: fs::metadata(self.root.join(CONTAINER_LOGS))
                .and_then(|status| status.modified())
                .ok(),
            rocm_processes: processes.map(|entry| entry.file_name()).collect(),
        };
        if hints != self.hints {
            self.hints = hints;
            self.rest = FIRST_REST;
        } else if self.asked_at.is_some_and(|at| now - at < self.rest) {
            return false;
        } else {
            let sees_logs = self.hints.containers_changed_at.is_some();
            self.rest = (2 * self.rest).min(if sees_logs { LONGEST_REST } else { LONGEST_REST_WITHOUT_LOGS });
        }
        self.asked_at = Some(now);
        true
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_quiet_node_asks_twice_a_minute_and_a_new_process_at_once() {
        let root = tempfile::tempdir().unwrap();
        fs::create_dir_all(root.path().join(CONTAINER_LOGS)).unwrap();
        let mut pace = KubeletPace::new(root.path());
        let start = Instant::now();
        let mut count_in = |seconds: std::ops::Range<u64>| {
            seconds.filter(|&second| pace.is_due(start + Duration::from_secs(second))).count()
        };
        count_in(0..100);
        assert_eq!(count_in(100..700), 20);
        fs::create_dir_all(root.path().join(kfd::PROCESSES).join("700")).unwrap();
        assert_eq!(count_in(700..702), 2);
    }
}
