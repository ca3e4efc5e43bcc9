//! Joining the lines that a mail program or a terminal has broken.

use super::{
    entry::{Entry, unquoted},
    prefix::Author,
};
use crate::{
    model::{Cause, EventKind, PciAddress, ProcessName},
    source::events::message::Message,
};

/// What the decoder would learn from a line.
#[derive(PartialEq)]
struct Meaning {
    fault: Option<(EventKind, Cause)>,
    address: Option<PciAddress>,
    process: Option<ProcessName>,
}

/// `followers` are the next lines that have no time of their own. Some are joined to `first` only if the driver's
/// message then tells more. Returns the whole line, and how many followers it has taken.
pub fn rejoin(first: &str, followers: &[&str]) -> Option<(String, usize)> {
    let may_be_of_driver = |line: &str| ["amdgpu", "[drm", "pci"].iter().any(|word| line.contains(word));
    if !may_be_of_driver(first) && !may_be_of_driver(followers.first()?) {
        return None;
    }
    let mut best = None;
    let mut known = meaning(first);
    // A mail breaks a line at a space, and a terminal anywhere.
    let mut at_spaces = first.trim_end().to_owned();
    let mut anywhere = first.to_owned();
    for (count, follower) in (1..).zip(followers) {
        let is_complete = Entry::of_line(&at_spaces).is_of_driver && !at_spaces.ends_with([':', ']', '*']);
        if is_complete && Entry::of_line(follower).is_of_driver || is_next_message(&at_spaces, follower) {
            break;
        }
        at_spaces = format!("{at_spaces} {}", unquoted(follower).trim_end());
        let is_at_space =
            follower.starts_with('>') || anywhere.ends_with(':') && follower.starts_with(char::is_alphabetic);
        anywhere = if is_at_space { at_spaces.clone() } else { anywhere + follower };
        // Words that are wrongly run together make no sense, but a name that is wrongly split still would.
        for joined in [&anywhere, &at_spaces] {
            if let Some(new) = meaning(joined).filter(|new| known.as_ref().is_none_or(|known| new.adds_to(known))) {
                known = Some(new);
                best = Some((joined.clone(), count));
            }
        }
    }
    best
}

/// Without times, as from `dmesg -t`, the driver's message can follow another that looks like a label and a prefix.
fn is_next_message(line: &str, follower: &str) -> bool {
    let starts_as_driver = ["amdgpu", "[drm"].iter().any(|start| unquoted(follower).starts_with(start));
    let entry = Entry::of_line(line);
    starts_as_driver && !entry.is_of_driver && !entry.has_time() && !entry.text.is_empty() && !line.contains("amdgpu")
}

/// `None` for a line in which the decoder knows nothing.
fn meaning(line: &str) -> Option<Meaning> {
    let entry = Entry::of_line(line);
    let message = Message::parse(&entry.text).filter(|_| entry.is_of_driver && entry.author != Author::Program)?;
    let is_known = message.is_amdgpus && message.starts_with_wording()
        || message.kind().is_some()
        || message.is_only_process()
        || message.register().is_some()
        || message.excuse_for_probe().is_some()
        || message.started_gpu().is_some()
        || message.names_part_of_gpu();
    let fault = message.kind().map(|kind| (kind, message.cause(kind)));
    is_known.then(|| Meaning { fault, address: message.address, process: message.split_process().1 })
}

impl Meaning {
    fn adds_to(&self, shorter: &Self) -> bool {
        let loses_address = shorter.address.is_some() && self.address != shorter.address;
        let loses_process = shorter.process.is_some() && self.process != shorter.process;
        if loses_address || loses_process {
            return false;
        }
        match (shorter.fault, self.fault) {
            // A line's end can show that it tells of no fault, as with the power cap or a total. A firmware's response
            // must end the line, so there anything that is joined on would seem to.
            (Some((kind, _)), None) => kind != EventKind::FirmwareTimeout,
            (None, Some(_)) => false,
            _ => self != shorter,
        }
    }
}
