//! What sets a GPU apart, short of a fault.

use maud::{Markup, html};

use super::words;
use crate::summary::{AccountSummary, GpuSummary, NodeSummary};

/// A GPU with less to do has a low clock for that reason.
const LEAST_BUSY: f64 = 0.5;
/// These are the dashboards' thresholds too.
const LOW_CLOCK: f64 = 0.15;
const MUCH_HEAT: f64 = 0.1;
const IDLE: f64 = 0.05;
/// A job needs some time to load its data.
const SECONDS_TO_START: f64 = 600.0;

/// How far a busy GPU's clock is below the median of the busy GPUs of its model, if that is far.
pub fn clock_lag(node: &NodeSummary, gpu: &GpuSummary) -> Option<f64> {
    let busy_clock = |gpu: &GpuSummary| gpu.clock_hertz.filter(|_| gpu.busy_ratio >= Some(LEAST_BUSY));
    let peers = node.gpus.iter().filter(|other| other.product_name == gpu.product_name);
    let mut clocks: Vec<f64> = peers.filter_map(busy_clock).collect();
    clocks.sort_by(f64::total_cmp);
    let lag = 1.0 - busy_clock(gpu)? / clocks.get(clocks.len() / 2)?;
    (lag > LOW_CLOCK).then_some(lag)
}

pub fn open_accounts<'a>(node: &'a NodeSummary, gpu: &'a GpuSummary) -> impl Iterator<Item = &'a AccountSummary> {
    node.accounts.iter().flatten().filter(|account| account.pci_address == gpu.pci_address && account.ended.is_none())
}

pub struct Throttling {
    /// Such as `by heat`. Absent if the GPU is not throttled.
    pub cause: Option<&'static str>,
    /// Of its oldest present owner's time. Absent if the GPU tells of this moment.
    pub share: Option<f64>,
}

const HEAT: &str = "by heat";
const NODE_LIMIT: &str = "by the node's limit";
const POWER_CAP: &str = "by its power cap";

impl Throttling {
    pub fn of(node: &NodeSummary, gpu: &GpuSummary) -> Option<Self> {
        if let Some(reasons) = &gpu.throttled_by {
            let causes = reasons.iter().map(|reason| match reason.as_str() {
                name if name.ends_with("thermal") || name == "prochot" => HEAT,
                "node_power" => NODE_LIMIT,
                "power" | "current" => POWER_CAP,
                _ => "by its firmware",
            });
            return Some(Self { cause: causes.max_by_key(|cause| [HEAT, NODE_LIMIT].contains(cause)), share: None });
        }
        let paying = open_accounts(node, gpu).filter(|account| account.charged_seconds > 0.0);
        let oldest = paying.max_by(|one, other| one.held_seconds.total_cmp(&other.held_seconds))?;
        let share = |seconds: Option<f64>| Some((seconds? / oldest.held_seconds).min(1.0));
        let shares =
            [(HEAT, share(oldest.thermal_throttled_seconds)?), (POWER_CAP, share(oldest.power_throttled_seconds)?)];
        let found = shares.into_iter().find(|&(_, share)| share >= 0.01);
        Some(Self { cause: found.map(|(cause, _)| cause), share: found.map(|(_, share)| share) })
    }

    /// Sitting at its own power cap is normal for a GPU.
    pub fn is_odd(&self) -> bool {
        matches!(self.cause, Some(HEAT | NODE_LIMIT)) && self.share.is_none_or(|share| share >= MUCH_HEAT)
    }
}

/// The share of its time for which a pod or job has left the GPU idle.
pub fn idle_share(account: &AccountSummary) -> Option<f64> {
    let is_scheduled = account.kind == "pod" || account.kind == "job";
    let busy_seconds = account.busy_seconds.filter(|_| is_scheduled && account.charged_seconds > 0.0)?;
    Some((1.0 - busy_seconds / account.held_seconds).max(0.0))
}

pub fn is_held_idle(account: &AccountSummary) -> bool {
    account.held_seconds >= SECONDS_TO_START && idle_share(account) > Some(1.0 - IDLE)
}

pub fn summary(node: &NodeSummary) -> Markup {
    let mut remarks = Vec::new();
    for gpu in &node.gpus {
        let number = gpu.device;
        let throttled = Throttling::of(node, gpu).filter(Throttling::is_odd).and_then(|throttling| throttling.cause);
        match (clock_lag(node, gpu).map(words::percent), throttled) {
            (Some(lag), Some(how)) => {
                remarks.push(format!("GPU {number} runs {lag} slower than the others, and is throttled {how}."))
            }
            (Some(lag), None) => remarks.push(format!("GPU {number} runs {lag} slower than the others.")),
            (None, Some(how)) => remarks.push(format!("GPU {number} is throttled {how}.")),
            (None, None) => {}
        }
        if gpu.busy_ratio < Some(IDLE) && open_accounts(node, gpu).any(is_held_idle) {
            remarks.push(format!("GPU {number} is held, but idle."));
        }
    }
    html! {
        @if !remarks.is_empty() { p #odd { b.warn { "Worth a look: " } (remarks.join(" ")) } }
    }
}
