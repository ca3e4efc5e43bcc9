//! What the owners of pods are to be told, and in which order.

use std::collections::{BTreeMap, BTreeSet};

use super::health::{Fitness, Health};
use crate::model::{Cause, Event, KeptAccount, PciAddress, PodName, Text};

/// By default the API server keeps an Event for this many seconds.
const LONGEST_WAIT: f64 = 3600.0;
/// A pod is told of one kind of fault once in this many seconds.
const BETWEEN_REPEATS: f64 = 600.0;
const MOST_WAITING: usize = 200;

/// It never names another pod or a program, since a pod's Events are open to its whole namespace.
#[derive(Clone)]
pub struct Notice {
    pub pod: PodName,
    /// Absent until the watch of pods has told it.
    pub uid: Option<Text>,
    pub reason: &'static str,
    pub is_warning: bool,
    pub message: String,
    pub unix_seconds: f64,
    /// With the pod and the time, it names the Event. A restart then makes no second one.
    pub key: String,
    is_of_hardware: bool,
}

#[derive(Default)]
pub struct Notices {
    waiting: Vec<Notice>,
    pub last_event: u64,
    /// When each pod was last told of each kind of fault. The uid tells pods of one name apart.
    told_at: BTreeMap<(PodName, Option<Text>, &'static str), f64>,
    /// The pods that have been told that this GPU is unfit.
    warned: BTreeSet<(PodName, Text, PciAddress)>,
}

impl Notices {
    pub fn add_event(&mut self, event: &Event, accounts: &[KeptAccount]) {
        self.last_event = event.number;
        let (Some(context), Some(address)) = (&event.context, event.what.gpu) else { return };
        let kind = event.what.kind;
        let cause = event.what.cause;
        if !kind.concerns_owner() {
            return;
        }
        let (reason, meaning) = match cause {
            Cause::Hardware => (
                "AmdGpuHardwareFault",
                "This is the hardware's fault. The pod's results may be wrong, so run it again.",
            ),
            Cause::Application if !kind.harms_all_owners() => {
                ("AmdGpuProgramFault", "This is usually a bug in the pod's program.")
            }
            Cause::Application => ("AmdGpuProgramFault", "This is usually a bug in a program on that GPU."),
            Cause::Operator => ("AmdGpuFault", "An operator has caused this."),
            Cause::Unknown => ("AmdGpuFault", "The cause may be this pod, another, or the GPU."),
        };
        let number = context.device.map(|number| format!(" {number}")).unwrap_or_default();
        for pod in context.owners.iter().filter_map(|(owner, _)| Some(owner.pod.as_ref()?.without_container())) {
            let uid = uid_at(&pod, event.unix_seconds, accounts);
            let key = (pod.clone(), uid.clone(), kind.name());
            if self.told_at.get(&key).is_some_and(|at| event.unix_seconds - at < BETWEEN_REPEATS) {
                continue;
            }
            self.told_at.insert(key, event.unix_seconds);
            self.waiting.push(Notice {
                pod,
                uid,
                reason,
                is_warning: true,
                message: format!("{} on GPU{number} ({address}). {meaning}", kind.name()),
                unix_seconds: event.unix_seconds,
                key: event.number.to_string(),
                is_of_hardware: cause == Cause::Hardware,
            });
        }
    }

    /// Tells the pods on a GPU when it becomes unfit, and when it is fit again.
    pub fn follow_health(&mut self, health: &Health, accounts: &[KeptAccount], now: f64) {
        let open = accounts.iter().filter(|kept| kept.account.ended.is_none());
        let held: BTreeSet<_> = open
            .filter_map(|KeptAccount { account, address, .. }| {
                Some((account.owner.pod.as_ref()?.without_container(), account.pod.as_ref()?.uid.clone(), *address))
            })
            .collect();
        self.warned.retain(|holding| held.contains(holding));
        for holding in held {
            let (pod, uid, address) = holding.clone();
            let Some(gpu) = health.gpus.get(&address) else { continue };
            let (reason, state) = match &gpu.fitness {
                Fitness::NeedsPerson(why) if self.warned.insert(holding.clone()) => {
                    ("AmdGpuUnfit", format!("unfit: {why}"))
                }
                Fitness::Fit if self.warned.remove(&holding) => ("AmdGpuFit", "fit for work again".into()),
                _ => continue,
            };
            self.waiting.push(Notice {
                pod,
                uid: Some(uid),
                reason,
                is_warning: gpu.fitness != Fitness::Fit,
                message: format!("GPU {} ({address}) is {state}", gpu.number),
                unix_seconds: now,
                key: format!("gpu{}", gpu.number),
                is_of_hardware: true,
            });
        }
    }

    /// The next to write. It waits until [`Self::remove`] is called.
    pub fn next(&mut self, accounts: &[KeptAccount], now: f64) -> Option<Notice> {
        self.told_at.retain(|_, at| now - *at < BETWEEN_REPEATS);
        self.waiting.retain(|notice| now - notice.unix_seconds < LONGEST_WAIT);
        self.waiting.sort_by_key(|notice| !notice.is_of_hardware);
        self.waiting.truncate(MOST_WAITING);
        for notice in self.waiting.iter_mut().filter(|notice| notice.uid.is_none()) {
            notice.uid = uid_at(&notice.pod, notice.unix_seconds, accounts);
        }
        self.waiting.iter().find(|notice| notice.uid.is_some()).cloned()
    }

    /// A refusal in one namespace must not hold up the others.
    pub fn put_last(&mut self, failed: &Notice) {
        self.remove(failed);
        self.waiting.push(failed.clone());
    }

    pub fn remove(&mut self, done: &Notice) {
        self.waiting.retain(|notice| (&notice.pod, &notice.key, notice.reason) != (&done.pod, &done.key, done.reason));
    }
}

/// That of the pod which had the name at that time.
fn uid_at(name: &PodName, unix_seconds: f64, accounts: &[KeptAccount]) -> Option<Text> {
    let accounts = accounts.iter().map(|kept| &kept.account);
    let own = accounts.filter(|account| account.owner.pod.as_ref().is_some_and(|pod| pod.without_container() == *name));
    // An owner is noticed a moment after it has come.
    let latest =
        own.filter(|account| account.started as f64 <= unix_seconds + 2.0).max_by_key(|account| account.started)?;
    Some(latest.pod.as_ref()?.uid.clone())
}
