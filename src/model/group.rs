//! The groups by which users switch metrics on and off.

use std::{ops::BitOr, str::FromStr};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Group {
    Busy,
    Temp,
    Power,
    MemUsage,
    VcnActivity,
    JpegActivity,
    Clock,
    Fan,
    Throttle,
    Ecc,
    Pcie,
    Xgmi,
    Counters,
    Workload,
    Health,
    Cpu,
    CpuPower,
}

/// In the order of the enum. The first six are the words of rocprofiler-systems' setting for amd-smi.
const NAMES: [(Group, &str); 17] = [
    (Group::Busy, "busy"),
    (Group::Temp, "temp"),
    (Group::Power, "power"),
    (Group::MemUsage, "mem_usage"),
    (Group::VcnActivity, "vcn_activity"),
    (Group::JpegActivity, "jpeg_activity"),
    (Group::Clock, "clock"),
    (Group::Fan, "fan"),
    (Group::Throttle, "throttle"),
    (Group::Ecc, "ecc"),
    (Group::Pcie, "pcie"),
    (Group::Xgmi, "xgmi"),
    (Group::Counters, "counters"),
    (Group::Workload, "workload"),
    (Group::Health, "health"),
    (Group::Cpu, "cpu"),
    (Group::CpuPower, "cpu_power"),
];

impl Group {
    pub fn name(self) -> &'static str {
        NAMES[self as usize].1
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Groups(u32);

impl Groups {
    pub const NONE: Self = Self(0);
    pub const ALL: Self = Self((1 << NAMES.len()) - 1);

    pub fn of(groups: &[Group]) -> Self {
        Self(groups.iter().fold(0, |bits, &group| bits | 1 << group as u32))
    }

    pub fn has(self, group: Group) -> bool {
        self.has_any(&[group])
    }

    pub fn has_any(self, groups: &[Group]) -> bool {
        self.within(Self::of(groups)) != Self::NONE
    }

    /// With those whose readings the health checks need.
    pub fn to_read(self) -> Self {
        let judged = Self::of(&[Group::Busy, Group::Temp, Group::Ecc, Group::Pcie, Group::Xgmi]);
        if self.has(Group::Health) { self | judged } else { self }
    }

    pub fn covers(self, other: Self) -> bool {
        other.within(self) == other
    }

    pub fn within(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }

    pub fn iter(self) -> impl Iterator<Item = Group> {
        NAMES.iter().map(|&(group, _)| group).filter(move |&group| self.has(group))
    }
}

impl BitOr for Groups {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

impl FromStr for Groups {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let words: Vec<String> = super::words(text).map(str::to_lowercase).collect();
        if words.is_empty() {
            return Ok(Self::ALL);
        }
        words.iter().try_fold(Self::NONE, |groups, word| match word.as_str() {
            "all" => Ok(Self::ALL),
            "none" if words.len() == 1 => Ok(Self::NONE),
            "none" => Err("\"none\" cannot be combined with other groups".into()),
            _ => match NAMES.iter().find(|(_, name)| name == word) {
                Some(&(group, _)) => Ok(groups | Self::of(&[group])),
                None => {
                    let choices = NAMES.map(|(_, name)| name).join(", ");
                    Err(format!("unknown group {word:?}; choose from all, none, {choices}"))
                }
            },
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_choice_reads_back_whatever_its_case_and_separators() {
        let mut random = fastrand::Rng::with_seed(2);
        for _ in 0..500 {
            let groups = Groups(random.u32(1..=Groups::ALL.0));
            let mut text = String::new();
            for group in groups.iter() {
                text += &if random.bool() { group.name().to_uppercase() } else { group.name().into() };
                text += random.choice([",", ";", " ", ", ", "\t", " ;\r\n"]).unwrap();
            }
            assert_eq!(text.parse(), Ok(groups), "{text}");
        }
    }

    #[test]
    fn empty_is_all_and_none_stands_alone() {
        assert_eq!(" ".parse(), Ok(Groups::ALL));
        assert_eq!("None".parse(), Ok(Groups::NONE));
        assert!("none,busy".parse::<Groups>().is_err());
    }
}
