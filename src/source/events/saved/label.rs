//! What a tool that gathers many logs adds to tell them apart: a label before each line, or a heading above them.

use super::{
    clock::time_of_day,
    prefix::{has_priority, is_level, leading_digits},
};

pub enum Label<'a> {
    /// As from pdsh, clush or `kubectl logs --prefix`.
    Host(&'a str),
    /// As from a grep of several files.
    File(&'a str),
}

/// The label at the start of `prefix`, and the rest.
pub fn split(prefix: &str) -> (Option<Label<'_>>, &str) {
    let prefix = without_line_number(prefix);
    if let Some((name, rest)) = prefix.strip_prefix('[').map(split_name) {
        let rest = rest.strip_prefix("] ").filter(|_| is_name(name) && name.parse::<f64>().is_err());
        return rest.map_or((None, prefix), |rest| (Some(Label::Host(name)), rest));
    }
    let (name, rest) = split_name(prefix);
    let starts_time = time_of_day(prefix).is_some_and(|(before, _)| before.len() + 2 == name.len());
    if !is_name(name) || starts_time || has_priority(prefix) {
        return (None, prefix);
    }
    if let Some(rest) = rest.strip_prefix(':') {
        return match rest.strip_prefix([' ', '\t']) {
            Some(rest) => (Some(Label::Host(name)), rest.trim_start()),
            None => (Some(Label::File(name)), without_line_number(rest)),
        };
    }
    if let Some(file) = file_of_context_line(name) {
        return (Some(Label::File(file)), without_line_number(&prefix[file.len() + 1..]));
    }
    if name.parse::<f64>().is_err() && rest.starts_with([' ', '\t']) && rest.trim_start().starts_with(['|', '[']) {
        return (Some(Label::Host(name)), rest.trim_start_matches([' ', '\t', '|']));
    }
    (None, prefix)
}

/// The host in a log shipper's fields.
pub fn in_fields(line: &str) -> Option<&str> {
    let keys = ["\"host\":", "\"hostname\":", " host=", " hostname="];
    let (_, value) = keys.iter().find_map(|key| line.split_once(key))?;
    Some(split_name(value.trim_start_matches([' ', '"'])).0).filter(|name| is_name(name))
}

/// The host or file that `line` names for the lines below it. `next` is the line after it, unless that has a time.
pub fn in_heading<'a>(line: &'a str, next: Option<&str>) -> Option<&'a str> {
    const DECORATION: [char; 6] = ['=', '#', '*', '-', '<', '>'];
    let of_tail = || line.strip_prefix("==> ")?.strip_suffix(" <==");
    let of_shell_loop = || {
        let name = line.trim_matches(DECORATION).strip_prefix(' ')?.strip_suffix(' ');
        name.filter(|name| !name.contains(' ') && line.len() > name.len() + 5)
    };
    let of_ansible = || {
        let of_playbook = line.strip_suffix("] => {").and_then(|rest| rest.split_once(": [")).map(|(_, host)| host);
        let of_command = line.split_once(" | ").filter(|_| line.ends_with(" >>") || line.ends_with(" => {"));
        of_playbook.or(of_command.map(|(host, _)| host))
    };
    let of_pssh = || line.split_once(" [SUCCESS] ").map(|(_, host)| host);
    let of_dshbak = || {
        next.filter(|next| next.len() >= 15 && next.bytes().all(|byte| byte == b'-'))?;
        // clush adds how many hosts a range has.
        Some(line.split(" (").next()?).filter(|name| !name.contains(' '))
    };
    let name = of_tail().or_else(of_shell_loop).or_else(of_ansible).or_else(of_pssh).or_else(of_dshbak);
    name.filter(|name| !name.is_empty())
}

/// A name can end in a range of hosts, as in `node[1-3]`.
fn split_name(text: &str) -> (&str, &str) {
    let length = text.find(|c: char| !c.is_alphanumeric() && !"._-/@".contains(c)).unwrap_or(text.len());
    let range = text[length..].strip_prefix('[').and_then(|rest| rest.split_once("]: ")).map(|(range, _)| range);
    let range =
        range.filter(|range| range.contains(['-', ',']) && range.bytes().all(|byte| b"0123456789-,".contains(&byte)));
    text.split_at(length + range.map_or(0, |range| range.len() + 2))
}

fn is_name(word: &str) -> bool {
    !word.is_empty() && !is_level(word) && word != "kernel"
}

/// `grep -A` puts a dash after a file's name, and so runs it together with what follows: `kern.log-Mar`.
fn file_of_context_line(name: &str) -> Option<&str> {
    let end_of_path = name.rfind(['.', '/']).filter(|&at| name[..at].contains(char::is_alphabetic))?;
    name[end_of_path..].find('-').map(|dash| &name[..end_of_path + dash])
}

/// Without the `12:` or `13-` of `grep -n`, or the number and tab of `cat -n`.
fn without_line_number(prefix: &str) -> &str {
    let digits = leading_digits(prefix);
    let Some(rest) = prefix[digits..].strip_prefix([':', '-', '\t']).filter(|_| digits > 0) else { return prefix };
    // A date or a time goes on with two digits, and srun's task number with a space.
    if leading_digits(rest) == 2 || rest.starts_with(' ') { prefix } else { rest }
}
