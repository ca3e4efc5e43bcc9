//! What each owner has been charged.

use smol_str::ToSmolStr;

use super::{
    Metric, Samples, Values, metric,
    workloads::{labels, owner_and},
};
use crate::model::{Account, Accounts, Gpu, Group, POOLS};

#[rustfmt::skip]
pub const METRICS: &[Metric] = &[
    metric("amd_gpu_workload_energy_joules_total", &[Group::Workload], owner_and!("started"),
        "The GPU's energy that is charged to a workload. Like the other figures of an account, it starts at 0, and stays \
         for five minutes of scrapes or pushes after the workload has ended. The label started is the Unix time at which the account opened.",
        Values::Gpu(|gpu, out| accounts(gpu).for_each(|each| account(out, each).value(each.charges.joules)))),
    metric("amd_gpu_workload_held_seconds_total", &[Group::Workload], owner_and!("started"),
        "The time for which a workload has held or used the GPU or partition.",
        Values::Gpu(|gpu, out| accounts(gpu).for_each(|each| account(out, each).value(each.charges.held_seconds)))),
    metric("amd_gpu_workload_charged_seconds_total", &[Group::Workload], owner_and!("started"),
        "That time in whole GPUs: one of eight partitions counts an eighth, one of two sharers a half, and a bystander \
         nothing.",
        Values::Gpu(|gpu, out| accounts(gpu).for_each(|each| account(out, each).value(each.charges.gpu_seconds)))),
    metric("amd_gpu_workload_busy_seconds_total", &[Group::Workload], owner_and!("started"),
        "The time for which the GPU or partition was busy while the workload was charged for it. MI200 and later.",
        Values::Gpu(|gpu, out| accounts(gpu).for_each(|each| account(out, each).value(each.charges.busy_seconds)))),
    metric("amd_gpu_workload_throttled_seconds_total", &[Group::Workload], owner_and!("started", "reason"),
        "The time for which the GPU was throttled meanwhile, for power or for any thermal reason.",
        Values::Gpu(|gpu, out| {
            for each in accounts(gpu) {
                account(out, each).label("reason", "power").value(each.charges.power_throttled_seconds);
                account(out, each).label("reason", "thermal").value(each.charges.thermal_throttled_seconds);
            }
        })),
    metric("amd_gpu_workload_memory_peak_bytes", &[Group::Workload], owner_and!("started", "pool"),
        "The most vram and gtt that a workload's processes were seen to use.",
        Values::Gpu(|gpu, out| {
            for each in accounts(gpu) {
                for (pool, bytes) in POOLS.into_iter().zip(each.peak_bytes) {
                    account(out, each).label("pool", pool).value(bytes.map(|bytes| bytes as f64));
                }
            }
        })),
    metric("amd_gpu_workload_end_time_seconds", &[Group::Workload], owner_and!("started"),
        "The Unix time at which a workload ended. Left out while it runs.",
        Values::Gpu(|gpu, out| {
            for each in metered(gpu).into_iter().flat_map(|accounts| accounts.recent.iter().chain(&accounts.cut_short)) {
                account(out, each).value(each.ended);
            }
        })),
    metric("amd_gpu_unattributed_energy_joules_total", &[Group::Workload], &[],
        "The GPU's energy that is charged to no workload, since none held it.",
        Values::Gpu(|gpu, out| out.value(metered(gpu).and_then(|accounts| accounts.unattributed_joules)))),
    metric("amd_gpu_workload_accounts_dropped_total", &[Group::Workload], &[],
        "The accounts of ended workloads that left the page before their five minutes, because too many were waiting.",
        Values::Gpu(|gpu, out| out.value(metered(gpu).map(|accounts| accounts.dropped as f64)))),
];

fn metered(gpu: &Gpu) -> Option<&Accounts> {
    Some(&gpu.accounts).filter(|accounts| accounts.is_metered)
}

fn accounts(gpu: &Gpu) -> impl Iterator<Item = &Account> {
    metered(gpu).into_iter().flat_map(|accounts| &accounts.recent)
}

fn account<'a>(out: &'a mut Samples, account: &Account) -> &'a mut Samples {
    labels(out, account.position(), &account.owner, &account.job).label("started", account.started.to_smolstr())
}
