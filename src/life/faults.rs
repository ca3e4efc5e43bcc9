//! The faults that the model puts in, one row each. When one strikes, the rest of the node stays in the phase that it
//! was in, so that every phase has its chance to excuse it.

use super::{
    kernel::{Kernel, Kind, State},
    network::Function,
};
use crate::host::clock;

pub struct Fault {
    pub name: &'static str,
    pub kind_of_node: Option<Kind>,
    pub needs_log: bool,
    /// Whether it can strike this GPU now.
    pub is_possible: fn(&Kernel, usize) -> bool,
    pub strike: fn(&mut Kernel, usize),
    /// One of these must fail on the GPU, with an action for a person.
    pub checks: &'static [&'static str],
    pub within: Within,
}

/// How soon a fault must be found, with default settings.
#[derive(Clone, Copy, PartialEq)]
pub enum Within {
    /// By the first scrape that comes over a second after it.
    NextScrape,
    /// A minute, and two scrapes.
    Sustain,
    /// Half an hour, and two scrapes. The GPUs that wait with the faulty one may be blamed too.
    WaitLimit,
}

fn is_running(kernel: &Kernel, gpu: usize) -> bool {
    kernel.cards[gpu].state == State::Running
}

const SERVER: Option<Kind> = Some(Kind::Server);

#[rustfmt::skip]
pub const FAULTS: &[Fault] = &[
    Fault { name: "it leaves the bus", kind_of_node: None, needs_log: false,
        is_possible: |kernel, gpu| kernel.cards[gpu].state != State::Lent && !kernel.has_new_numbers,
        strike: Kernel::leave_bus,
        checks: &["vanished"], within: Within::NextScrape },
    Fault { name: "the driver finds it lost", kind_of_node: SERVER, needs_log: true,
        is_possible: |kernel, gpu| is_running(kernel, gpu) && !kernel.is_resetting,
        strike: |kernel, gpu| {
            kernel.refuse(gpu, State::Resetting);
            kernel.log(gpu, "device lost from bus!");
        },
        checks: &["device_lost"], within: Within::NextScrape },
    Fault { name: "an uncorrectable error", kind_of_node: SERVER, needs_log: true,
        is_possible: is_running,
        strike: |kernel, gpu| {
            kernel.put(gpu, "ras/umc_err_count", "ue: 1\nce: 0\nde: 0");
            kernel.log(gpu, "{1}socket: 0, die: 0, 1 new uncorrectable hardware errors detected in umc block");
        },
        checks: &["ecc_uncorrectable"], within: Within::NextScrape },
    Fault { name: "an uncorrectable error that only the count shows", kind_of_node: SERVER, needs_log: false,
        is_possible: is_running,
        strike: |kernel, gpu| kernel.put(gpu, "ras/umc_err_count", "ue: 1\nce: 0\nde: 0"),
        checks: &["ecc_uncorrectable"], within: Within::Sustain },
    Fault { name: "its firmware freezes", kind_of_node: SERVER, needs_log: false,
        is_possible: is_running,
        strike: |kernel, gpu| kernel.cards[gpu].frozen_at = Some(clock::seconds_since_boot()),
        checks: &["frozen_firmware"], within: Within::Sustain },
    Fault { name: "it stops answering", kind_of_node: None, needs_log: false,
        is_possible: |kernel, gpu| {
            let has_sensors = kernel.kind != Kind::Guest;
            has_sensors && is_running(kernel, gpu) && kernel.has_finished_loading() && !kernel.is_resetting
        },
        strike: |kernel, gpu| kernel.refuse(gpu, State::Resetting),
        checks: &["unresponsive"], within: Within::Sustain },
    Fault { name: "it overheats", kind_of_node: SERVER, needs_log: false,
        is_possible: is_running,
        strike: |kernel, gpu| kernel.cards[gpu].overrides.push(("temperature_hotspot", vec![104])),
        checks: &["temperature"], within: Within::Sustain },
    Fault { name: "an XGMI link goes down", kind_of_node: SERVER, needs_log: false,
        is_possible: is_running,
        strike: |kernel, gpu| kernel.cards[gpu].overrides.push(("xgmi_link_status", vec![u64::MAX, 1, 1, 0, 1, 1, 1, 1])),
        checks: &["xgmi_link"], within: Within::Sustain },
    Fault { name: "its network cable is pulled", kind_of_node: SERVER, needs_log: false,
        is_possible: |kernel, gpu| is_running(kernel, gpu) && kernel.has_link(Function { gpu, number: 0 }),
        strike: |kernel, gpu| kernel.set_link(Function { gpu, number: 0 }, false),
        checks: &["nic_down"], within: Within::Sustain },
    Fault { name: "its probe fails", kind_of_node: None, needs_log: true,
        is_possible: |kernel, gpu| kernel.cards[gpu].state == State::Probing,
        strike: |kernel, gpu| {
            kernel.log(gpu, "Fatal error during GPU init");
            kernel.log_letting_go(gpu);
            kernel.remove_files(gpu);
            kernel.unbind(gpu);
        },
        checks: &["init_failed"], within: Within::NextScrape },
    Fault { name: "its reset fails", kind_of_node: SERVER, needs_log: true,
        is_possible: |kernel, gpu| kernel.cards[gpu].state == State::Resetting,
        strike: |kernel, gpu| {
            kernel.log(gpu, "ASIC reset failed with error, -62 for drm dev, 0000:05:00.0");
            kernel.log(gpu, "GPU reset(1) failed");
        },
        checks: &["reset_failed"], within: Within::NextScrape },
    Fault { name: "its reset at start fails, and its probe succeeds", kind_of_node: SERVER, needs_log: true,
        is_possible: |kernel, gpu| kernel.cards.iter().all(|card| card.state == State::AwaitingHive) && !kernel.has_render_node(gpu),
        strike: |kernel, gpu| {
            kernel.log(gpu, "ASIC reset failed with error, -62 for drm dev, 0000:05:00.0");
            kernel.end_probe(gpu);
        },
        checks: &["reset_failed"], within: Within::NextScrape },
    Fault { name: "it cannot wake", kind_of_node: Some(Kind::Desktop), needs_log: true,
        is_possible: |kernel, gpu| kernel.cards[gpu].state == State::Waking,
        strike: |kernel, gpu| {
            kernel.log(gpu, "amdgpu_device_ip_resume failed (-62).");
            kernel.put(gpu, "power/runtime_status", "error");
        },
        checks: &["init_failed"], within: Within::NextScrape },
    Fault { name: "it cannot wake, and logs nothing", kind_of_node: Some(Kind::Desktop), needs_log: false,
        is_possible: |kernel, gpu| kernel.cards[gpu].state == State::Waking,
        strike: |kernel, gpu| kernel.put(gpu, "power/runtime_status", "error"),
        checks: &["unresponsive"], within: Within::Sustain },
    Fault { name: "its probe hangs", kind_of_node: None, needs_log: false,
        is_possible: |kernel, gpu| matches!(kernel.cards[gpu].state, State::Probing | State::AwaitingHive),
        strike: |_, _| (),
        checks: &["not_started"], within: Within::WaitLimit },
    Fault { name: "its reset hangs", kind_of_node: SERVER, needs_log: false,
        is_possible: |kernel, gpu| kernel.cards[gpu].state == State::Resetting,
        strike: |_, _| (),
        checks: &["unresponsive"], within: Within::WaitLimit },
    Fault { name: "its driver never comes", kind_of_node: None, needs_log: false,
        is_possible: |kernel, gpu| kernel.cards[gpu].state == State::Unbound,
        strike: |_, _| (),
        checks: &["no_driver", "vanished"], within: Within::WaitLimit },
];
