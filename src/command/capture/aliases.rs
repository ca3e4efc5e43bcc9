//! Stand-ins for serial numbers and names. Each is the same wherever it occurs, so that the files still join.

use std::{
    collections::HashMap,
    path::{Path, PathBuf},
};

use serde_json::{Map, Value};

use crate::host::file;

/// The words of cgroups and programs that say what kind of owner a process has. Any other is replaced.
#[rustfmt::skip]
const KEPT_WORDS: &[&str] = &[
    "", "batch", "besteffort", "burstable", "conmon", "container", "containerd", "cpu", "cpuset", "cri", "crio",
    "deleted", "devices", "docker", "extern", "freezer", "job", "kthreadd", "kubepods", "libpod", "logind", "lxc",
    "machine", "memory", "monitor", "name", "nspawn", "payload", "scope", "seatd", "service", "session", "slice", "slurm",
    "slurmstepd", "step", "system", "systemd", "task", "uid", "user",
];
/// A number is kept at the start of a line, and after these if they start a name. Any other could be part of an address.
const NUMBERED: &[&str] = &["job", "session", "slurmstepd", "step", "task", "uid", "user"];
const SEPARATORS: &str = "/-_.:@=,()[] \n\0";
/// A container is known by this much of its id.
const SHORT_ID: usize = 12;
/// The groups of a pod's UID that follow the first.
const FURTHER_GROUPS: usize = 4;

#[derive(Default)]
pub struct Aliases(HashMap<String, usize>);

impl Aliases {
    /// A job's user then replays as a number.
    pub fn withholds(path: &Path) -> bool {
        path.starts_with("etc")
    }

    /// For a file whose name is what was read: `POD_NAMESPACE_CONTAINER-ID.log`.
    pub fn path(&mut self, path: &Path) -> Option<PathBuf> {
        let name = path.strip_prefix("var/log/containers").ok()?.to_string_lossy();
        let (names, id) = name.trim_end_matches(".log").rsplit_once('-').unwrap_or((&name, ""));
        let names = names.split('_').map(|name| self.name(name)).collect::<Vec<_>>().join("_");
        Some(path.with_file_name(format!("{names}-{}.log", self.word(id))))
    }

    pub fn content(&mut self, path: &Path, bytes: Vec<u8>) -> Vec<u8> {
        let parts: Vec<_> = path.iter().map(|part| part.to_str().unwrap_or_default()).collect();
        let text = String::from_utf8_lossy(&bytes);
        let replaced = match parts[..] {
            [.., "serial_number" | "fru_id"] => self.serial(file::trim(&text)) + "\n",
            [.., "unique_id"] => format!("{}\n", self.unique_id(file::trim(&text), 16)),
            [.., "properties"] => lines(&text, |line| match line.split_once(' ') {
                Some((key @ ("unique_id" | "hive_id"), id)) => Some(format!("{key} {}", self.unique_id(id, 10))),
                _ => Some(line.into()),
            }),
            ["proc", "cpuinfo"] => lines(&text, |line| (!line.starts_with("Serial")).then(|| line.into())),
            ["proc", _, "status"] => lines(&text, |line| match line.split_once(':')? {
                ("Name", name) => Some(format!("Name:\t{}", self.program(name.trim()))),
                ("PPid" | "Uid", _) => Some(line.into()),
                _ => None,
            }),
            ["proc", _, "fdinfo", _] => {
                lines(&text, |line| (!line.starts_with("drm-client-name")).then(|| line.into()))
            }
            ["proc", _, _] => self.words(&text),
            ["run", "amd-exporter", "jobs", _] => lines(&text, |line| match line.split_once('=')? {
                (key @ ("SLURM_JOB_ID" | "SLURM_JOB_GPUS" | "SLURM_ARRAY_JOB_ID" | "SLURM_ARRAY_TASK_ID"), numbers) => {
                    numbers.trim().bytes().all(|c| c.is_ascii_digit() || c == b',').then(|| format!("{key}={numbers}"))
                }
                (
                    key @ ("SLURM_JOB_USER"
                    | "SLURM_JOB_PARTITION"
                    | "SLURM_CLUSTER_NAME"
                    | "SLURM_JOB_ACCOUNT"
                    | "SLURM_JOB_NAME"),
                    name,
                ) => Some(format!("{key}={}", self.name(name.trim()))),
                _ => None,
            }),
            ["run", ..] => self.prolog(&text),
            _ => return bytes,
        };
        replaced.into()
    }

    fn number(&mut self, text: &str) -> usize {
        let next = self.0.len() + 1;
        *self.0.entry(text.into()).or_insert(next)
    }

    fn name(&mut self, name: &str) -> String {
        if name.is_empty() { String::new() } else { format!("name{}", self.number(name)) }
    }

    /// What could be no label stays so.
    fn serial(&mut self, text: &str) -> String {
        match file::label(text) {
            Some(text) => format!("serial{}", self.number(&text)),
            None => text.chars().map(|_| char::REPLACEMENT_CHARACTER).collect(),
        }
    }

    /// Zeros and ones, which mean that there is none, stay.
    fn unique_id(&mut self, text: &str, radix: u32) -> String {
        let id = match u64::from_str_radix(text.trim().trim_start_matches("0x"), radix) {
            Ok(none @ (0 | u64::MAX)) => none,
            Ok(id) => self.number(&format!("id {id}")) as u64,
            Err(_) => return self.serial(text),
        };
        if radix == 16 { format!("{id:016x}") } else { id.to_string() }
    }

    fn program(&mut self, name: &str) -> String {
        if name.split('-').all(|word| KEPT_WORDS.contains(&word)) { name.into() } else { self.name(name) }
    }

    fn words(&mut self, text: &str) -> String {
        let is_separator = |c| SEPARATORS.contains(c);
        let mut replaced = String::new();
        let mut keeps_number = true;
        let mut groups_left = 0;
        let mut starts_name = true;
        for piece in text.split_inclusive(is_separator) {
            let word = piece.trim_end_matches(is_separator);
            let ends_name = piece.ends_with(['/', '\n']) || piece == word;
            let (alias, further_groups) = match word.strip_prefix("pod") {
                Some(uid) if is_hex(uid) && uid.len() >= 8 => (format!("pod{}", "0".repeat(uid.len())), FURTHER_GROUPS),
                _ if groups_left > 0 && is_hex(word) && word.len() <= SHORT_ID => {
                    ("0".repeat(word.len()), groups_left - 1)
                }
                _ if keeps_number && word.parse::<u32>().is_ok() && word.len() < SHORT_ID => (word.into(), 0),
                _ if starts_name && ends_name && is_sluid(word) => (word.into(), 0),
                _ => (self.word(word), 0),
            };
            replaced.extend([&alias, &piece[word.len()..]]);
            groups_left = further_groups;
            keeps_number =
                piece.ends_with('\n') || starts_name && NUMBERED.contains(&word) || keeps_number && word.is_empty();
            starts_name = ends_name;
        }
        replaced
    }

    /// Ids keep their length, by which they are recognised.
    fn word(&mut self, word: &str) -> String {
        match word.get(..SHORT_ID) {
            _ if KEPT_WORDS.contains(&word) => word.into(),
            Some(start) if is_hex(word) => format!("{:0<1$}", format!("{:012x}", self.number(start)), word.len()),
            _ => self.name(word),
        }
    }

    fn prolog(&mut self, text: &str) -> String {
        let Ok(fields) = serde_json::from_str::<Map<String, Value>>(file::trim(text)) else { return self.name(text) };
        let field = |(key, value): (String, Value)| {
            let value = match key.as_str() {
                "SLURM_JOB_ID" => value.as_str().map_or(value.clone(), |id| self.words(id).into()),
                "SLURM_JOB_USER" | "SLURM_JOB_PARTITION" | "SLURM_CLUSTER_NAME" => self.name(value.as_str()?).into(),
                _ => return None,
            };
            Some((key, value))
        };
        Value::Object(fields.into_iter().filter_map(field).collect()).to_string()
    }
}

/// A job's id from Slurm 26.05.
fn is_sluid(word: &str) -> bool {
    word.strip_prefix('s')
        .is_some_and(|id| id.len() == 13 && id.bytes().all(|c| c.is_ascii_digit() || c.is_ascii_uppercase()))
}

fn is_hex(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|c| c.is_ascii_hexdigit())
}

fn lines(text: &str, each: impl FnMut(&str) -> Option<String>) -> String {
    text.lines().filter_map(each).map(|line| line + "\n").collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::mutations;

    #[test]
    fn only_the_numbers_of_hierarchies_jobs_and_users_stay_and_no_two_units_merge() {
        for (text, expected) in [
            ("4:cpuset:/slurm/uid_1000/job_47/step_0\n0::/", "4:cpuset:/slurm/uid_1000/job_47/step_0\n0::/"),
            ("0::/sshd@7-10.20.30.40:22.service", "0::/name1@name2-name3.name4.name5.name6:name7.service"),
            ("0::/vllm-7b.service/vllm-8b.service", "0::/name1-name2.service/name1-name3.service"),
            ("0::/pod6f1c2a3b_1234_4567_8901_444455556666.slice", "0::/pod00000000_0000_0000_0000_000000000000.slice"),
            ("0::/acme-user-5551234.scope", "0::/name1-user-name2.scope"),
            ("0::/sEKNKTV3WPV500/sPROJECTAPOLLO.service", "0::/sEKNKTV3WPV500/name1.service"),
            ("slurmstepd: [47.0]", "slurmstepd: [47.name1]"),
        ] {
            assert_eq!(Aliases::default().words(text), expected);
        }
    }

    #[test]
    fn no_damage_to_a_file_lets_a_name_through() {
        for (path, valid) in [
            ("proc/7/cgroup", "0::/user.slice/user@1000.service/app-zyxwv.scope\n"),
            ("proc/7/cmdline", "slurmstepd: [47.0]\0zyxwv"),
            ("run/exporter/0", r#"{"SLURM_JOB_ID": "47", "SLURM_JOB_USER": "zyxwv", "OTHER": "zyxwv"}"#),
            ("run/amd-exporter/jobs/47", "SLURM_JOB_ID=47\nSLURM_JOB_NAME=zyxwv\nOTHER=zyxwv"),
            ("sys/devices/gpu/serial_number", "zyxwv\n"),
            ("sys/devices/gpu/unique_id", "zyxwv\n"),
        ] {
            for bytes in mutations(valid.as_bytes()) {
                let replaced = String::from_utf8(Aliases::default().content(Path::new(path), bytes)).unwrap();
                assert!(!replaced.contains("zyx"), "{replaced}");
            }
        }
    }
}
