//! The groups by which users switch metrics on and off.

use std::{ops::BitOr, str::FromStr};

use strum::{IntoStaticStr, VariantArray};

/// The first six are the words of rocprofiler-systems' setting for amd-smi.
#[derive(Clone, Copy, Debug, PartialEq, Eq, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "snake_case")]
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
    Events,
    Rdma,
    Cpu,
    CpuPower,
}

impl Group {
    /// Those that ask a GPU's firmware.
    pub const OF_FIRMWARE: &[Self] = {
        use Group::*;
        &[Busy, VcnActivity, JpegActivity, Throttle, Temp, Power, Clock, Fan, Pcie, Xgmi, Ecc, Health, Events]
    };

    pub fn name(self) -> &'static str {
        self.into()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Groups(u32);

impl Groups {
    pub const NONE: Self = Self(0);
    pub const ALL: Self = Self((1 << Group::VARIANTS.len()) - 1);

    pub fn of(groups: &[Group]) -> Self {
        Self(groups.iter().fold(0, |bits, &group| bits | 1 << group as u32))
    }

    pub fn has(self, group: Group) -> bool {
        self.has_any(&[group])
    }

    pub fn has_any(self, groups: &[Group]) -> bool {
        self.within(Self::of(groups)) != Self::NONE
    }

    /// With those whose readings the health checks and the events need, and the limits by which a throttle bit is judged.
    pub fn to_read(self) -> Self {
        let judged = Self::of(&[Group::Busy, Group::Temp, Group::Ecc, Group::Pcie, Group::Xgmi]);
        let needs = |group, others| if self.has(group) { others } else { Self::NONE };
        self | needs(Group::Health, judged | Self::of(&[Group::Power, Group::MemUsage, Group::Events]))
            | needs(Group::Events, Self::of(&[Group::Ecc, Group::Pcie]))
            | needs(Group::Throttle, Self::of(&[Group::Temp]))
    }

    /// With the group for which the table is read, whose counts a server charges to the workloads.
    pub fn with_meters(self) -> Self {
        if self.has(Group::Workload) { self | Self::of(&[Group::Busy]) } else { self }
    }

    pub fn covers(self, other: Self) -> bool {
        other.within(self) == other
    }

    pub fn within(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }

    pub fn iter(self) -> impl Iterator<Item = Group> {
        Group::VARIANTS.iter().copied().filter(move |&group| self.has(group))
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
            _ => match Self::ALL.iter().find(|group| group.name() == word) {
                Some(group) => Ok(groups | Self::of(&[group])),
                None => {
                    let choices = Self::ALL.iter().map(Group::name).collect::<Vec<_>>().join(", ");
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
