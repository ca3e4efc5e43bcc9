//! The signs that a log may hold a fault which was not read.

use super::{
    entry::{Entry, unquoted},
    prefix::Author,
};
use crate::source::events::message::{self, Message};

/// How the tools that fetch a log say that they have failed.
const FAILURES: [&str; 13] = [
    "dmesg: ",
    "journalctl: ",
    "grep: ",
    "cat: ",
    "ssh: ",
    "pdsh@",
    "clush: ",
    "Binary file ",
    "Failed to open journal",
    "No journal files were",
    "Hint: You are currently not seeing messages",
    // A mail as it travels has lines broken and characters replaced.
    "Content-Transfer-Encoding: quoted-printable",
    "Content-Transfer-Encoding: base64",
];
/// Those of Ansible and pssh, within a line.
const FAILURES_OF_HOST: [&str; 3] = [" | FAILED", " | UNREACHABLE", " [FAILURE] "];
/// A shorter start of a wording could be a whole message.
const SHORTEST_TELLING_START: usize = 10;
/// A message that is cut this early may not have got past its prefixes.
const LONGEST_PREFIXES: usize = 20;

/// For a line without a time: whether it stands in the place of a log, or of a part of one.
pub fn tells_of_failure(line: &str) -> bool {
    let line = unquoted(line);
    let after_host = line.split_once(": ").map_or("", |(_, rest)| rest);
    FAILURES.iter().any(|start| line.starts_with(start) || after_host.starts_with(start))
        || FAILURES_OF_HOST.iter().any(|words| line.contains(words))
}

/// Whether the text may be a fault's that the decoder would pass over.
pub fn may_hide_fault(entry: &Entry) -> bool {
    let text = &*entry.text;
    if let Some(message) = Message::parse(text).filter(|_| entry.is_of_driver) {
        return has_wording_elsewhere(&message, text) || is_cut_short(&message);
    }
    let may_be_of_driver = text.contains("amdgpu") || text.contains("[drm");
    let is_of_other_module = text.starts_with("[drm:") && text.contains("]]") && !text.contains("amdgpu");
    let is_pasted_command = !entry.has_time() && text.contains("grep ");
    if is_of_other_module || is_pasted_command {
        false
    } else if entry.author == Author::Kernel && !may_be_of_driver {
        message::starts_with_wording(text)
    } else {
        let starts_as_driver = text.starts_with("amdgpu 0") || text.starts_with("[drm");
        message::has_wording(text) || starts_as_driver && before_mark_of_cut(text).is_some()
    }
}

fn has_wording_elsewhere(message: &Message, whole: &str) -> bool {
    // A log that has lost its line ends has many messages on one line.
    if message.text.split_once("amdgpu 0").is_some_and(|(_, rest)| message::has_wording(rest)) {
        true
    } else if message.is_amdgpus {
        !message.starts_with_wording() && message::has_wording(message.split_process().0)
    } else {
        // The start of the driver's name may be cut off.
        whole.contains("amdgpu: ") && message.kind().is_none() && message::has_wording(whole)
    }
}

fn is_cut_short(message: &Message) -> bool {
    if !message.is_amdgpus || message.starts_with_wording() {
        return false;
    }
    let text = message.after_count();
    match before_mark_of_cut(text) {
        Some(start) => start.len() < LONGEST_PREFIXES || message::may_start_wording(start),
        None => text.len() >= SHORTEST_TELLING_START && message::is_start_of_wording(text),
    }
}

/// journalctl's pager ends a long line with `>`, and `systemctl status` with an ellipsis.
fn before_mark_of_cut(text: &str) -> Option<&str> {
    let before_bracket =
        text.strip_suffix('>').filter(|start| start.matches('<').count() <= start.matches('>').count());
    before_bracket.or_else(|| text.strip_suffix('…'))
}
