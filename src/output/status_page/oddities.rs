//! What sets a GPU apart, short of a fault.

use maud::{Markup, html};

use super::{standing::Standing, words};
use crate::summary::{AccountSummary, GpuSummary, NodeSummary};

/// A GPU with less to do has a low clock for that reason.
const LEAST_BUSY: f64 = 0.5;
/// These are the dashboards' thresholds too.
const LOW_CLOCK: f64 = 0.15;
const MUCH_HEAT: f64 = 0.1;
const IDLE: f64 = 0.05;
/// Different work alone sets GPUs up to a fifth apart.
const LOW_CLOCK_BEHIND_FASTEST: f64 = 0.3;
/// A job needs some time to load its data.
const SECONDS_TO_START: f64 = 600.0;

/// How far a busy GPU's clock is below those of the busy GPUs of its model, if that is far.
pub fn clock_lag(node: &NodeSummary, gpu: &GpuSummary) -> Option<f64> {
    let busy_clock = |gpu: &GpuSummary| gpu.clock_hertz.filter(|_| gpu.busy_ratio >= Some(LEAST_BUSY));
    let peers = node.gpus.iter().filter(|other| other.product_name == gpu.product_name);
    let mut clocks: Vec<f64> = peers.filter_map(busy_clock).collect();
    clocks.sort_by(f64::total_cmp);
    let own = busy_clock(gpu)?;
    let behind_median = 1.0 - own / clocks.get(clocks.len() / 2)?;
    if behind_median > LOW_CLOCK {
        return Some(behind_median);
    }
    // Where most GPUs are slow, so is the median.
    let behind_fastest = 1.0 - own / clocks.last()?;
    (behind_fastest > LOW_CLOCK_BEHIND_FASTEST).then_some(behind_fastest)
}

/// Whether all cards of the GPU are down while another GPU has one that is up. A port that was never up is no warning.
pub fn lacks_network(node: &NodeSummary, gpu: &GpuSummary) -> bool {
    let cards = node.network_cards.iter().filter(|card| !card.gpus.is_empty());
    let own = cards.clone().filter(|card| card.gpus.contains(&gpu.pci_address));
    let states: Vec<_> = own.flat_map(|card| &card.ports).map(|port| port.up).collect();
    let is_any_up = cards.flat_map(|card| &card.ports).any(|port| port.up == Some(true));
    is_any_up && !states.is_empty() && states.iter().all(|&up| up == Some(false))
}

pub fn open_accounts<'a>(node: &'a NodeSummary, gpu: &'a GpuSummary) -> impl Iterator<Item = &'a AccountSummary> {
    node.accounts.iter().flatten().filter(|account| account.pci_address == gpu.pci_address && account.ended.is_none())
}

pub struct Throttling {
    /// Such as `by heat`. Absent if the GPU is not throttled.
    pub cause: Option<&'static str>,
    /// Of about the last minute. Absent if the GPU tells of this moment.
    pub share: Option<f64>,
}

const HEAT: &str = "by heat";
const NODE_LIMIT: &str = "by the node's limit";
const POWER_CAP: &str = "by its power cap";

impl Throttling {
    pub fn of(gpu: &GpuSummary) -> Option<Self> {
        if let Some(reasons) = &gpu.throttled_by {
            let causes = reasons.iter().map(|reason| cause_of(reason));
            return Some(Self { cause: causes.max_by_key(|cause| [HEAT, NODE_LIMIT].contains(cause)), share: None });
        }
        let ratios = gpu.throttled_ratios.as_ref()?.iter().filter(|(_, ratio)| **ratio >= 0.01);
        let all = ratios.map(|(reason, &ratio)| Self { cause: Some(cause_of(reason)), share: Some(ratio) });
        let worst = all.reduce(|one, other| if other.rank() > one.rank() { other } else { one });
        Some(worst.unwrap_or(Self { cause: None, share: None }))
    }

    fn rank(&self) -> impl PartialOrd + use<> {
        (self.is_odd(), self.share)
    }

    /// Sitting at its own power cap is normal for a GPU.
    pub fn is_odd(&self) -> bool {
        matches!(self.cause, Some(HEAT | NODE_LIMIT)) && self.share.is_none_or(|share| share >= MUCH_HEAT)
    }
}

fn cause_of(reason: &str) -> &'static str {
    match reason {
        name if name.ends_with("thermal") || name == "prochot" => HEAT,
        "node_power" => NODE_LIMIT,
        "power" | "current" => POWER_CAP,
        _ => "by its firmware",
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
        let throttled = Throttling::of(gpu).filter(Throttling::is_odd).and_then(|throttling| throttling.cause);
        match (clock_lag(node, gpu).map(words::percent), throttled) {
            (Some(lag), Some(how)) => {
                remarks.push(format!("GPU {number} runs {lag} slower than the others, and is throttled {how}."))
            }
            (Some(lag), None) => remarks.push(format!("GPU {number} runs {lag} slower than the others.")),
            (None, Some(how)) => remarks.push(format!("GPU {number} is throttled {how}.")),
            (None, None) => {}
        }
        if gpu.busy_ratio.is_some_and(|ratio| ratio < IDLE) && open_accounts(node, gpu).any(is_held_idle) {
            remarks.push(format!("GPU {number} is held, but idle."));
        }
        for check in &gpu.suspicions {
            remarks.push(format!("GPU {number} fails the {check} check now, and is unfit if that lasts."));
        }
        if lacks_network(node, gpu) && Standing::of(gpu) == Standing::Fit {
            remarks.push(format!("The network of GPU {number} is down."));
        }
    }
    // The warnings of every other card are its GPUs' too.
    for warning in node.network_cards.iter().filter(|card| card.gpus.is_empty()).flat_map(|card| &card.warnings) {
        remarks.push(format!("Network: {}.", warning.seen));
    }
    html! {
        @if !remarks.is_empty() { p #odd { b.warn { "Worth a look: " } (remarks.join(" ")) } }
    }
}
