//! The health checks, one row each.

use super::{
    Action, ErrorRise, EventKind, GpuReading, HealthHistory, HealthLimits, LinkShortfall, Phase, Presence, Tally,
    Traits,
};

/// A GPU that is this busy has no reason to save power on its link.
const LOADED: f64 = 0.5;
/// An error shows in the log and in the files at most this far apart.
const COUNTING_SECONDS: f64 = 60.0;
/// Every XGMI link of a chip that reports a width has this many lanes.
const XGMI_LANES: f64 = 16.0;

pub struct Check {
    pub name: &'static str,
    /// A problem makes the GPU unfit for work. Anything else is a warning.
    pub is_problem: bool,
    pub action: Action,
    /// For the reference.
    pub fails_when: &'static str,
    pub remedy: &'static str,
    pub judge: Judge,
    pub timing: Timing,
}

/// How a check stands to the GPU's phase.
#[derive(Clone, Copy, PartialEq)]
pub enum Timing {
    /// Its evidence holds in every phase.
    Always,
    /// A sound GPU fails it in a passing phase, and its action is then to wait.
    WaitsForPhase,
    /// It is not judged between two drivers, since it rests on what was read under the last.
    NeedsDriver,
}

/// Each returns what was seen, if the check fails.
pub enum Judge {
    /// Runs on each reading, and its result stands until the next.
    Reading(fn(&GpuReading, &Evidence) -> Option<Seen>),
    /// Runs at each scrape, even while the GPU does not answer.
    History(fn(&Evidence) -> Option<Seen>),
    /// Fails from such an event until the GPU is seen to recover.
    Event(EventKind),
}

pub enum Seen {
    Now(String),
    /// It counts once it has lasted for `--health.sustain`.
    IfItLasts(String),
    /// The same, but a `check` that judges alone counts it after its own few seconds.
    IfStuck(String),
}

pub struct Evidence<'a> {
    pub history: &'a HealthHistory,
    pub limits: &'a HealthLimits,
    /// Those of all the node's GPUs. Empty for a [`Judge::Reading`].
    pub node: &'a [Traits],
    pub now: f64,
}

const fn problem(
    name: &'static str,
    action: Action,
    fails_when: &'static str,
    remedy: &'static str,
    judge: Judge,
) -> Check {
    let timing = if matches!(judge, Judge::Reading(_)) { Timing::NeedsDriver } else { Timing::Always };
    Check { name, is_problem: true, action, fails_when, remedy, judge, timing }
}

const fn warning(
    name: &'static str,
    action: Action,
    fails_when: &'static str,
    remedy: &'static str,
    judge: Judge,
) -> Check {
    Check { is_problem: false, ..problem(name, action, fails_when, remedy, judge) }
}

#[rustfmt::skip]
pub const CHECKS: &[Check] = {
    use {Action::*, Judge::*, Seen::*, Timing::*};
    &[
        problem("ecc_uncorrectable", Reset,
            "there are uncorrectable ECC errors that neither a deliberate reset nor their age has ended",
            "drain the GPU, reset it, and run its jobs again",
            History(recent_errors)),
        problem("pending_pages", Reset,
            "memory pages wait to be retired",
            "end the jobs that hold its memory, or reset the GPU",
            History(|of| over("pages pending retirement", of.history.pending_pages, of.limits.max_pending_pages))),
        problem("retired_pages", Replace,
            "too many pages are retired, counting those that the driver calls failed",
            "replace the GPU",
            History(|of| over("retired pages", of.history.retired_pages, of.limits.max_retired_pages))),
        problem("bad_page_limit", Replace,
            "the driver has said, in any boot, that the GPU has too many bad pages",
            "replace the GPU",
            Event(EventKind::BadPageLimit)),
        problem("fatal_error", Reboot,
            "the driver refuses the GPU's readings after a fatal error in its hive",
            "reboot the node, unless a reset brings the hive back within a minute",
            History(|of| of.history.silence.and(of.history.fatal_at).map(|_| Now("a fatal error has stopped it".into())))),
        problem("frozen_firmware", Reset,
            "the firmware's clock has stood still for a sustained time",
            "reset the GPU, or reboot",
            Reading(|reading, of| {
                let seconds = reading.frozen_for().filter(|&seconds| seconds >= of.limits.patience().as_secs_f64())?;
                Some(Now(format!("its firmware has stood still for {seconds:.0} s")))
            })),
        problem("reset_failed", Reboot,
            "a reset has failed, and none has succeeded since",
            "reboot the node",
            Event(EventKind::ResetFailed)),
        problem("recovery_disabled", Reboot,
            "the GPU has hung, and the driver is set not to reset it",
            "reboot the node",
            Event(EventKind::RecoveryDisabled)),
        problem("init_failed", Reboot,
            "the driver has failed to start or wake the GPU",
            "see dmesg for why, and reboot the node",
            Event(EventKind::InitFailed)),
        problem("device_lost", Reboot,
            "the driver has said that the GPU is lost from the bus",
            "cycle the node's power",
            Event(EventKind::DeviceLost)),
        problem("xgmi_link", Reboot,
            "an XGMI link has been down for a sustained time, except on a virtual function",
            "reboot the node, and see dmesg if the link stays down",
            Reading(links_down)),
        problem("fabric", Reboot,
            "an MI450's UALink fabric has been in the state error for a sustained time",
            "see dmesg and the rack's fabric manager, and reboot the node",
            Reading(|reading, _| {
                let has_failed = reading.fabric.as_ref()?.state.eq_ignore_ascii_case("error");
                has_failed.then(|| IfStuck("its UALink fabric is in the state error".into()))
            })),
        problem("temperature", Inspect,
            "a sensor has been at its critical limit for a sustained time",
            "check its cooling",
            Reading(too_hot)),
        problem("unresponsive", Reset,
            "a read has hung, or every poll has lacked all live readings, for a sustained time",
            "see dmesg, and reset the GPU or reboot",
            History(|of| {
                let silence = of.history.silence.filter(|_| of.history.presence == Presence::Bound)?;
                let time = humantime::format_duration(of.limits.patience());
                silence.is_as_long_as(of.limits.patience()).then(|| Now(format!("it has not answered for {time}")))
            })).with(WaitsForPhase),
        problem("not_started", Reboot,
            "the driver has taken the GPU, and has not finished starting it",
            "see dmesg for where the driver is stuck, and reboot the node",
            History(|of| {
                let is_probing = of.history.presence == Presence::Bound && of.history.phase == Phase::Starting;
                is_probing.then(|| Now("the driver has not finished starting it".into()))
            })).with(WaitsForPhase),
        problem("vanished", Reboot,
            "the driver no longer has the GPU, as also during a reload, or the GPU has left the PCI bus",
            "see dmesg, and reboot or cycle the node's power; if it was removed on purpose, run `amd-exporter forget` with its address",
            History(|of| match of.history.presence {
                Presence::LostDriver => Some(Now("the driver no longer has it".into())),
                Presence::LeftBus => Some(Now("it has left the PCI bus".into())),
                _ => None,
            })).with(WaitsForPhase),
        problem("no_driver", Reboot,
            "the GPU is on the PCI bus, and no driver has taken it",
            "load amdgpu, and see dmesg for why it does not take the GPU",
            History(|of| (of.history.presence == Presence::NoDriver).then(|| Now("no driver has taken it".into())))).with(WaitsForPhase),

        warning("pcie_width", Inspect,
            "the link between card and slot has fewer lanes than the card and every port above it can do",
            "reseat the card, and check its riser",
            Reading(|reading, _| short_link(reading, reading.narrow_link?, |lanes| format!("x{lanes}")))),
        warning("pcie_speed", Inspect,
            "that link is slower than the card and every port above it can do",
            "reseat the card, and check its riser and the BIOS's limit on the link's speed",
            Reading(|reading, _| short_link(reading, reading.slow_link?, |speed| format!("{} GT/s", speed / 1e9)))),
        warning("pcie_replays", Watch,
            "the PCIe link has replayed over 1,000 packets in about the last minute",
            "if it goes on, reseat the card",
            History(|of| many(of, Tally::Replays, 1000.0, "PCIe replays"))),
        warning("pcie_errors", Watch,
            "the PCIe link has had an uncorrectable error in the last day, or over 100 corrected ones in about the last hour",
            "if it returns, reseat the card and check its riser",
            History(|of| {
                let uncorrected = many(of, Tally::UncorrectedPcieErrors, 0.5, "uncorrectable PCIe errors");
                uncorrected.or_else(|| many(of, Tally::CorrectedPcieErrors, 100.0, "corrected PCIe errors"))
            })),
        warning("xgmi_width", Inspect,
            "the XGMI links have fewer than 16 lanes",
            "cycle the node's power, and have the baseboard checked if they stay narrow",
            Reading(|reading, _| {
                let lanes = reading.xgmi_width.filter(|&lanes| lanes < XGMI_LANES && !reading.xgmi_is_hosts)?;
                Some(Now(format!("its XGMI links are x{lanes} where they could be x{XGMI_LANES}")))
            })),
        warning("xgmi_speed", Inspect,
            "the XGMI links are slower than those of most GPUs of its model in the node",
            "cycle the node's power, and have the baseboard checked if they stay slow",
            History(|of| {
                let (own, usual) = unlike_most(of, |traits| &traits.xgmi_speed).filter(|(own, usual)| own < usual)?;
                Some(Now(format!("its XGMI links run at {} Gb/s, and its peers' at {}", own / 1e9, usual / 1e9)))
            })).with(NeedsDriver),
        warning("ecc_correctable", Watch,
            "over 1,000 ECC errors were corrected in about the last hour",
            "watch for uncorrectable errors and retired pages",
            History(|of| many(of, Tally::CorrectedErrors, 1000.0, "corrected ECC errors"))),
        warning("ecc_deferred", Watch,
            "bad memory that nothing had used was found in the last day",
            "watch the number of retired pages",
            History(|of| many(of, Tally::DeferredErrors, 0.5, "deferred ECC errors"))),
        warning("bad_page_warning", Watch,
            "the driver has said that the GPU is near its limit of bad pages",
            "plan to replace the GPU",
            Event(EventKind::BadPageWarning)),
        warning("repeated_resets", Watch,
            "the driver has had to reset the GPU three times in about the last day",
            "see `amd-exporter events` for whether one program causes them",
            History(|of| many(of, Tally::Resets, 2.0, "resets"))),
        warning("power_cap", Watch,
            "the power cap has for a sustained time been unlike that of most GPUs of its model in the node",
            "unless that is meant, set it as on the others",
            History(|of| {
                let (own, usual) = unlike_most(of, |traits| &traits.power_cap)?;
                Some(IfItLasts(format!("its power cap is {own} W, and its peers' is {usual} W")))
            })).with(NeedsDriver),
        warning("firmware", Watch,
            "the firmware is unlike that of most GPUs of its model in the node",
            "update its firmware; amd_gpu_firmware_info has the versions",
            History(|of| {
                let (own, usual) = unlike_most(of, |traits| &traits.firmware)?;
                let odd = own.split(", ").filter(|part| !usual.contains(part)).collect::<Vec<_>>().join(", ");
                Some(Now(format!("its firmware is unlike its peers' ({odd})")))
            })).with(NeedsDriver),
        warning("unowned_memory", Reset,
            "an idle Instinct has for a sustained time had over a twentieth of its VRAM in use, with no process on it",
            "look for a process that is stuck in exiting, and reset the GPU",
            History(|of| {
                let gibibytes = of.history.unowned_vram? / f64::from(1 << 30);
                Some(IfItLasts(format!("{gibibytes:.0} GiB of its VRAM are in use, and no process has it")))
            })).with(NeedsDriver),
        warning("nic_down", Inspect,
            "a port of its nearest RDMA card has been up, and is down or gone with its card",
            "check the cable and the switch's port; if it was unplugged on purpose, run `amd-exporter forget` with the card's name",
            History(|of| of_nic(of, EventKind::NicDown))),
        warning("nic_flapping", Inspect,
            "such a port has gone down three times in about the last hour",
            "clean or replace its cable or transceiver",
            History(|of| of_nic(of, EventKind::NicFlapping))),
        warning("nic_slow", Inspect,
            "such a port is slower than at least half of the node's ports of its model, or its card lacks PCIe lanes",
            "check its cable and the speed of the switch's port, or reseat the card",
            History(|of| of_nic(of, EventKind::NicSlow))),
    ]
};

impl Check {
    const fn with(self, timing: Timing) -> Self {
        Self { timing, ..self }
    }

    pub fn named(name: &str) -> Option<&'static Self> {
        CHECKS.iter().find(|check| check.name == name)
    }

    /// The others can also fail on a sound GPU, for a peer in its hive.
    pub fn blames_gpu(&self) -> bool {
        matches!(self.name, "ecc_uncorrectable" | "pending_pages" | "bad_page_limit" | "device_lost" | "vanished")
    }

    /// Whether a GPU that fails this check is expected to give no readings.
    pub fn explains_silence(&self) -> bool {
        matches!(
            self.name,
            "fatal_error" | "reset_failed" | "recovery_disabled" | "init_failed" | "device_lost" | "not_started"
        )
    }
}

fn over(what: &str, count: u64, most: u64) -> Option<Seen> {
    (count > most).then(|| Seen::Now(format!("{what}: {count}, over the limit of {most}")))
}

fn of_nic(of: &Evidence, kind: EventKind) -> Option<Seen> {
    of.history.of_nics.get(&kind).map(|seen| Seen::Now(seen.to_string()))
}

fn many(of: &Evidence, tally: Tally, most: f64, what: &str) -> Option<Seen> {
    let count = of.history.recent(tally, of.now);
    (count > most).then(|| Seen::Now(format!("recent {what}: about {count:.0}")))
}

/// This GPU's value and the usual one, if more than half of its model's GPUs have another.
fn unlike_most<'a, T: PartialEq>(of: &Evidence<'a>, value: fn(&Traits) -> &Option<T>) -> Option<(&'a T, &'a T)> {
    let model = |traits: &Traits| (traits.device_id, traits.default_power_cap);
    let own = value(&of.history.traits).as_ref()?;
    let all = of.node.iter().filter(|peer| model(peer) == model(&of.history.traits)).flat_map(value);
    let is_usual =
        |other: &&T| *other != own && 2 * all.clone().filter(|each| each == other).count() > all.clone().count();
    Some((own, all.clone().find(is_usual)?))
}

fn recent_errors(Evidence { history, limits, now, .. }: &Evidence) -> Option<Seen> {
    const WHAT: &str = "uncorrectable ECC errors";
    let age = limits.error_age.filter(|_| history.needs_reset_since.is_none());
    let is_cured = |seen: f64| limits.error_age.is_some() && history.cured_at.is_some_and(|cured| seen <= cured);
    let is_old = |seen: f64| is_cured(seen) || age.is_some_and(|age| now - seen >= age.as_secs_f64());
    let count = |rise: Option<&ErrorRise>| rise.map_or(0, |rise| rise.count);
    let is_in_files = |at: f64| history.errors.values().flatten().any(|rise| rise.seen_at >= at - COUNTING_SECONDS);
    // The log's error may be of a block that has a limit of its own, which only the files will tell.
    let has_block_limits = limits.max_uncorrectable.keys().any(|block| !block.is_empty());
    let is_awaited = |at: f64| has_block_limits && now - at < COUNTING_SECONDS;
    let mut in_other_blocks =
        u64::from(history.reported_error.is_some_and(|at| !is_old(at) && !is_in_files(at) && !is_awaited(at)));
    for (block, rises) in &history.errors {
        let old = count(rises.iter().rfind(|rise| is_old(rise.seen_at)));
        let recent = count(rises.last()).saturating_sub(old);
        match limits.max_uncorrectable.get(block) {
            Some(&most) if recent > most => return over(WHAT, recent, most),
            Some(_) => {}
            None => in_other_blocks = in_other_blocks.saturating_add(recent),
        }
    }
    over(WHAT, in_other_blocks, limits.max_uncorrectable.get("").copied().unwrap_or(0))
}

fn short_link(reading: &GpuReading, link: LinkShortfall, words: fn(f64) -> String) -> Option<Seen> {
    let seen = format!("the PCIe link is {} where it could be {}", words(link.actual), words(link.expected));
    match link.normal_when_idle {
        true => (reading.busy.get("gfx")? >= LOADED).then_some(Seen::IfItLasts(seen)),
        false => Some(Seen::Now(seen)),
    }
}

fn links_down(reading: &GpuReading, _: &Evidence) -> Option<Seen> {
    let down: Vec<_> = reading.xgmi_up.iter().filter(|(_, up)| !up).map(|(link, _)| link.index.to_string()).collect();
    (!down.is_empty()).then(|| Seen::IfStuck(format!("XGMI links down: {}", down.join(", "))))
}

fn too_hot(reading: &GpuReading, of: &Evidence) -> Option<Seen> {
    let margin = of.limits.temperature_margin as f64;
    reading.temperatures.0.iter().filter(|(sensor, _)| sensor.position.is_none()).find_map(|(sensor, celsius)| {
        let limit = reading.limits.critical_temperatures.get(sensor.name).filter(|limit| *celsius >= limit - margin)?;
        Some(Seen::IfItLasts(format!("{} is at {celsius} °C, and its critical limit is {limit} °C", sensor.name)))
    })
}
