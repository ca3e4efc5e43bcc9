//! What one message of the kernel says. Every match is anchored at the message's start, since a process chooses its
//! own name and the kernel prints it.

use std::sync::LazyLock;

use strum::VariantArray;

use crate::{
    host::file,
    model::{Cause, EccCounts, ErrorSeverity, EventKind, PciAddress, ProcessName, Text, has_no_page_limit},
};

const LONGEST_NAME: usize = 15;
const WITHOUT_ADDRESS: [&str; 3] = ["amdgpu: ", "[drm] ", "kfd kfd: "];
const BEFORE_PROCESS: [&str; 5] =
    ["Queues reset on process ", "Process information: process ", "for process ", "in process ", "Process "];

static WORDINGS: LazyLock<Vec<(&str, EventKind)>> = LazyLock::new(|| {
    let of_kind = |&kind: &EventKind| kind.row().wordings.iter().map(move |&wording| (wording, kind));
    EventKind::VARIANTS.iter().flat_map(of_kind).collect()
});

#[derive(Clone, Copy)]
pub struct Message<'a> {
    pub address: Option<PciAddress>,
    /// False for another driver's device, such as a bridge, or one without a driver.
    pub is_amdgpus: bool,
    /// Without its prefixes.
    pub text: &'a str,
}

impl<'a> Message<'a> {
    /// `None` for a message that is neither amdgpu's nor a PCI device's.
    pub fn parse(line: &'a str) -> Option<Self> {
        let of_device = || {
            let (driver, rest) = line.split_once(' ')?;
            let (address, text) = rest.split_once(": ")?;
            Some(Self { address: Some(address.parse().ok()?), is_amdgpus: driver == "amdgpu", text })
        };
        let is_amdgpus = WITHOUT_ADDRESS.iter().any(|start| line.starts_with(start)) || after_function(line).is_some();
        let mut message = if is_amdgpus { Self { address: None, is_amdgpus, text: line } } else { of_device()? };
        while let Some(rest) = after_prefix(message.text) {
            message.text = rest.trim_start();
        }
        message.text = message.text.trim();
        let in_text = || message.text.strip_prefix("probe of ")?.split(' ').next()?.parse().ok();
        Some(Self { address: message.address.or_else(in_text), ..message })
    }

    /// Also true for a line that its numbers or its end show to be no fault.
    pub fn starts_with_wording(&self) -> bool {
        kind_of_wording(self.after_count()).is_some()
    }

    pub fn kind(&self) -> Option<EventKind> {
        let text = self.after_count();
        let kind = kind_of_wording(text)?;
        let is_event = match kind {
            _ if !self.is_amdgpus => kind == EventKind::PcieError,
            // The power cap is no fault.
            EventKind::ThermalThrottle => !text.ends_with("decrease. PPT."),
            EventKind::FirmwareTimeout if text.starts_with("Failed to send") => text.ends_with(" 0x0"),
            // Some chips have a limit of 0 by default, which their first bad page reaches.
            EventKind::BadPageLimit | EventKind::BadPageWarning => !has_no_page_limit(text),
            _ => {
                let is_measured = |(count, _)| count > 0 && !EccCounts::is_all_ones(count);
                !text.contains(" errors detected in total ") && self.count().is_none_or(is_measured)
            }
        };
        is_event.then_some(kind)
    }

    /// The number that starts a line of errors, and the rest.
    pub fn count(&self) -> Option<(u64, &'a str)> {
        let (number, rest) = self.text.split_once(' ')?;
        Some((number.parse().ok()?, rest))
    }

    pub fn after_count(&self) -> &'a str {
        self.count().map_or(self.text, |(_, rest)| rest)
    }

    pub fn cause(&self, kind: EventKind) -> Cause {
        let (text, _) = self.split_process();
        let number_after = |words| text.split_once(words).and_then(|(_, rest)| leading_number(rest));
        match kind {
            // No process has pasid 0.
            EventKind::PageFault if number_after("pasid:") == Some(0) => Cause::Unknown,
            // The driver itself runs the test.
            EventKind::RingTimeout if text.starts_with("IB test") => Cause::Unknown,
            // A probe is refused for a setting such as nomodeset too. A failure of the GPU has a line of its own.
            EventKind::InitFailed if text.starts_with("probe ") => Cause::Unknown,
            EventKind::InitFailed if text.starts_with("device 1002:") => Cause::Unknown,
            // The line bears the address of the GPU that began the hive's reset, and another may have failed.
            EventKind::ResetFailed if text.starts_with("GPU reset end") => Cause::Unknown,
            EventKind::ShaderError if matches!(number_after("type "), Some(0 | 3)) => Cause::Hardware,
            EventKind::GpuReset => match number_after("Source:") {
                Some(1 | 6) => Cause::Application,
                Some(2) => Cause::Hardware,
                Some(5) => Cause::Operator,
                _ => Cause::Unknown,
            },
            _ if kind.row().cause == Cause::Application && self.names_the_kernel() => Cause::Unknown,
            _ => kind.row().cause,
        }
    }

    pub fn pcie_severity(&self) -> Option<ErrorSeverity> {
        let (severity, _) = self.text.strip_prefix("PCIe Bus Error: severity=")?.split_once(',')?;
        Some(match severity {
            _ if severity.starts_with("Correct") => ErrorSeverity::Corrected,
            _ if severity.ends_with("(Fatal)") => ErrorSeverity::Fatal,
            _ => ErrorSeverity::Uncorrected,
        })
    }

    /// The register's name and value, in a line such as `ACA[05/08].IPID=0x0001200136430401`.
    pub fn register(&self) -> Option<(&'a str, u64)> {
        let is_bank = self.is_amdgpus && (self.text.starts_with("aca entry[") || self.text.starts_with("ACA["));
        let (name, value) = self.text.split_once("].").filter(|_| is_bank)?.1.split_once('=')?;
        Some((name, file::hex(value)?))
    }

    /// Whether the line only names the process of the fault before it.
    pub fn is_only_process(&self) -> bool {
        self.is_amdgpus && BEFORE_PROCESS.iter().any(|words| self.text.starts_with(words))
    }

    /// Whether the process that it names has pid 0, which no program has.
    pub fn names_the_kernel(&self) -> bool {
        self.text.contains(" pid 0 thread ") && self.split_process().1.is_none()
    }

    /// The text before any process's name, and that process: `NAME pid PID thread NAME pid TID`.
    pub fn split_process(&self) -> (&'a str, Option<ProcessName>) {
        let found = BEFORE_PROCESS
            .iter()
            .filter_map(|words| Some((self.text.find(words)?, *words)))
            .min_by_key(|&(start, _)| start);
        let Some((start, words)) = found else { return (self.text, None) };
        let rest = &self.text[start + words.len()..];
        let before_pid = if words.starts_with("Queues") { " tid " } else { " pid " };
        let candidates = rest.match_indices(before_pid).filter_map(|(end, _)| {
            let (pid, after) = rest[end + before_pid.len()..].split_once(' ')?;
            let thread = after.strip_prefix("thread ")?;
            // The driver sometimes has only the thread's name.
            let name = if end == 0 { thread.rsplit_once(" pid ").map_or("", |(name, _)| name) } else { &rest[..end] };
            Some((name, pid.parse().ok()?))
        });
        // A name can imitate what follows it, but only within its own length.
        let process =
            candidates.reduce(|first, later| if later.0.chars().count() <= LONGEST_NAME { later } else { first });
        let named = |(name, pid)| Some(ProcessName { program: file::printable(name)?, pid }).filter(|_| pid > 0);
        let before = if start == 0 { words } else { &self.text[..start] };
        (before.trim_end_matches([' ', ',']), process.and_then(named))
    }

    /// The GPU in `Initialized amdgpu 3.57.0 for 0000:05:00.0 on minor 1`.
    pub fn started_gpu(&self) -> Option<PciAddress> {
        self.text.strip_prefix("Initialized amdgpu ")?.split_once(" for ")?.1.split(' ').next()?.parse().ok()
    }

    /// The GPU that the driver is letting go of, as for an unload.
    pub fn stopping_gpu(&self) -> Option<PciAddress> {
        self.address.filter(|_| self.is_amdgpus && self.text == "finishing device.")
    }

    pub fn gpu_awaiting_hive_reset(&self) -> Option<PciAddress> {
        self.address.filter(|_| self.is_amdgpus && self.text.starts_with("Pending hive reset"))
    }

    /// The driver answers a fatal error of the PCIe link with a reset, whose beginning it does not log.
    pub fn is_frozen_link(&self) -> bool {
        self.is_amdgpus && self.text.starts_with("pci_channel_io_frozen")
    }

    /// Whether it tells of one step that failed, in a start, a resume or a reset.
    pub fn is_failed_step(&self) -> bool {
        self.text.starts_with("late_init of")
            || self.text.starts_with("resume of")
            || self.text.starts_with("asic atom")
    }

    /// Linux 6.12 names no GPU when a hive's reset at start fails.
    pub fn is_failure_of_hive(&self) -> bool {
        self.text.starts_with("reinit gpus failure")
    }

    /// Why the probe may fail through no fault of the hardware.
    pub fn excuse_for_probe(&self) -> Option<Text> {
        if let Some(name) = self.missing_firmware() {
            return Some(format!("the firmware file {} is missing", file::printable(name).unwrap_or_default()).into());
        }
        let excuse = match self.text {
            _ if !self.is_amdgpus => return None,
            text if starts_as(text, "Failed to add * ip block") => "this kernel does not know the chip",
            "invalid lockup_timeout parameter syntax" => "the module parameter lockup_timeout is wrong",
            _ => return None,
        };
        Some(Text::new_static(excuse))
    }

    /// The file in `Direct firmware load for amdgpu/polaris12_mc.bin failed with error -2`. That error is ENOENT.
    fn missing_firmware(&self) -> Option<&'a str> {
        let of_loader = || self.text.strip_prefix("Direct firmware load for ")?.strip_suffix(" failed with error -2");
        // Debian's kernels have a wording of their own.
        let of_debian = || self.text.strip_prefix("firmware: failed to load ")?.strip_suffix(" (-2)");
        of_loader().or_else(of_debian).filter(|_| self.is_amdgpus)
    }

    /// Whether this is the line after a PCIe error, and says that the device is an AMD GPU or a GPU's own switch.
    pub fn names_part_of_gpu(&self) -> bool {
        self.text.starts_with("device [1002:") || self.text.starts_with("device [1022:1500]")
    }
}

/// For a line that is not known to be amdgpu's.
pub fn starts_with_wording(text: &str) -> bool {
    telling_wordings(text).any(|wording| starts_as(text, wording))
}

/// The same, with the wording anywhere in `text`.
pub fn has_wording(text: &str) -> bool {
    telling_wordings(text).any(|wording| wording.split('*').try_fold(text, after).is_some())
}

/// Whether `text` is a wording without its end.
pub fn is_start_of_wording(text: &str) -> bool {
    WORDINGS.iter().any(|(wording, _)| wording.starts_with(text))
}

/// The same, counting each wording whose `*` the text has reached.
pub fn may_start_wording(text: &str) -> bool {
    let has_reached_star =
        |wording: &str| wording.split_once('*').is_some_and(|(start, _)| !start.is_empty() && text.starts_with(start));
    is_start_of_wording(text) || WORDINGS.iter().any(|(wording, _)| has_reached_star(wording))
}

/// Any driver can fail a probe or have a PCIe error, so those wordings count only beside amdgpu's name.
fn telling_wordings(text: &str) -> impl Iterator<Item = &'static str> {
    let names_amdgpu = text.contains("amdgpu");
    let is_telling = move |(wording, kind): &&(&str, EventKind)| {
        names_amdgpu || *kind != EventKind::PcieError && !wording.starts_with("probe ")
    };
    WORDINGS.iter().filter(is_telling).map(|(wording, _)| *wording)
}

fn kind_of_wording(text: &str) -> Option<EventKind> {
    WORDINGS.iter().find(|(wording, _)| starts_as(text, wording)).map(|(_, kind)| *kind)
}

/// `[drm:FUNCTION [amdgpu]]`, or `[drm:amdgpu_FUNCTION]` if the driver is built in. Other graphics drivers log in the
/// same forms.
fn after_function(text: &str) -> Option<&str> {
    let (function, rest) = text.strip_prefix("[drm:")?.split_once(' ')?;
    let is_built_in = function.starts_with("amdgpu_") && function.ends_with(']');
    if is_built_in { Some(rest) } else { rest.strip_prefix("[amdgpu]]") }
}

fn after_prefix(text: &str) -> Option<&str> {
    let plain = ["amdgpu: ", "[drm] ", "kfd kfd: ", "*ERROR* ", "AER: ", "[Hardware Error]: "];
    let after_event_number =
        || text.strip_prefix('{')?.split_once('}').filter(|(number, _)| number.parse::<u64>().is_ok());
    let after_place = || text.strip_prefix("socket: ").or(text.strip_prefix("die: "))?.split_once(' ');
    let rest = plain.iter().find_map(|prefix| text.strip_prefix(prefix)).or_else(|| after_function(text));
    rest.or_else(|| after_event_number().or_else(after_place).map(|(_, rest)| rest))
}

fn starts_as(text: &str, wording: &str) -> bool {
    let mut pieces = wording.split('*');
    let after_start = pieces.next().and_then(|start| text.strip_prefix(start));
    after_start.is_some_and(|rest| pieces.try_fold(rest, after).is_some())
}

/// What follows `piece` in `text`.
fn after<'a>(text: &'a str, piece: &str) -> Option<&'a str> {
    // `contains` is far quicker than `split_once` at finding nothing.
    text.contains(piece).then(|| text.split_once(piece))?.map(|(_, rest)| rest)
}

fn leading_number(text: &str) -> Option<u64> {
    text.trim_start().split(|c: char| !c.is_ascii_digit()).next()?.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A name may be any 15 bytes, such as the start of any wording or what follows a name.
    #[test]
    fn no_name_changes_the_kind_or_the_process_of_a_message() {
        let mut random = fastrand::Rng::with_seed(15);
        let pieces = [" pid 1 thread ", "\n", "x", " ", "Process ", "pasid:0"];
        let starts: Vec<_> = WORDINGS.iter().map(|(wording, _)| *wording).chain(pieces).chain(pieces).collect();
        for _ in 0..5000 {
            let mut name = || {
                ["a", random.choice(&starts).unwrap(), random.choice(pieces).unwrap()]
                    .concat()
                    .chars()
                    .take(15)
                    .collect::<String>()
            };
            let process = format!("for process {} pid 700 thread {} pid 701)", name(), name());
            for (text, kind) in [
                (format!("[gfxhub] page fault (src_id:0 pasid:9, {process}"), Some(EventKind::PageFault)),
                (format!(" {process}"), None),
            ] {
                let line = format!("amdgpu 0000:05:00.0: amdgpu: {text}");
                let message = Message::parse(&line).unwrap();
                assert_eq!((message.kind(), message.split_process().1.unwrap().pid), (kind, 700), "{line:?}");
                assert_eq!(message.cause(EventKind::PageFault), Cause::Application);
            }
        }
    }
}
