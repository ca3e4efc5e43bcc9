//! The value of `--devices`.

use std::{fmt, ops::RangeInclusive, str::FromStr};

use super::{PciAddress, words};

#[derive(Clone, Debug, Default, PartialEq)]
pub enum DeviceChoice {
    #[default]
    All,
    Some(Vec<Pick>),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Pick {
    Numbers(RangeInclusive<u16>),
    Address(PciAddress),
}

impl DeviceChoice {
    pub fn includes(&self, number: u16, address: PciAddress) -> bool {
        let Self::Some(picks) = self else { return true };
        picks.iter().any(|pick| match pick {
            Pick::Numbers(numbers) => numbers.contains(&number),
            Pick::Address(picked) => *picked == address,
        })
    }

    pub fn addresses(&self) -> impl Iterator<Item = PciAddress> {
        let picks = if let Self::Some(picks) = self { &picks[..] } else { &[] };
        picks.iter().filter_map(|pick| if let Pick::Address(address) = pick { Some(*address) } else { None })
    }

    /// The first choice that is none of `gpus`, which are numbers with their addresses.
    pub fn unmatched(&self, gpus: &[(u16, PciAddress)]) -> Option<String> {
        let Self::Some(picks) = self else { return None };
        picks.iter().find_map(|pick| match pick {
            Pick::Numbers(numbers) => gpus.iter().all(|gpu| gpu.0 != *numbers.end()).then(|| numbers.end().to_string()),
            Pick::Address(address) => gpus.iter().all(|gpu| gpu.1 != *address).then(|| address.to_string()),
        })
    }
}

impl FromStr for DeviceChoice {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.split('-').map(str::trim).collect::<Vec<_>>().join("-").to_lowercase();
        let words = words(&text);
        match words.collect::<Vec<_>>().as_slice() {
            [] | ["all"] => Ok(Self::All),
            ["none"] => Ok(Self::Some(Vec::new())),
            words => words.iter().map(|word| pick(word)).collect::<Result<_, _>>().map(Self::Some),
        }
    }
}

impl fmt::Display for Pick {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Numbers(numbers) => write!(formatter, "{}-{}", numbers.start(), numbers.end()),
            Self::Address(address) => address.fmt(formatter),
        }
    }
}

fn pick(word: &str) -> Result<Pick, String> {
    let (first, last) = word.split_once('-').unwrap_or((word, word));
    match (first.parse::<u16>(), last.parse::<u16>(), word.parse()) {
        (Ok(first), Ok(last), _) if first <= last => Ok(Pick::Numbers(first..=last)),
        (Ok(first), Ok(last), _) => Err(format!("the range {word} runs backwards; write {last}-{first}")),
        (.., Ok(address)) => Ok(Pick::Address(address)),
        _ => Err(format!(
            "{word:?} is no GPU; choose all, none, or a list of numbers (0), ranges (2-5) and PCI addresses (0000:05:00.0)"
        )),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_list_of_ranges_picks_exactly_its_numbers() {
        let mut random = fastrand::Rng::with_seed(5);
        for _ in 0..500 {
            let ranges: Vec<_> = (0..random.usize(1..4)).map(|_| random.u16(..20)).map(|n| n..=n + n % 3).collect();
            let dash = random.choice(["-", " - "]).unwrap();
            let comma = random.choice([",", " ", "; "]).unwrap();
            let words: Vec<_> = ranges.iter().map(|range| format!("{}{dash}{}", range.start(), range.end())).collect();
            let choice: DeviceChoice = words.join(comma).parse().unwrap();
            for number in 0..25 {
                let expected = ranges.iter().any(|range| range.contains(&number));
                assert_eq!(choice.includes(number, PciAddress::new(0, 0)), expected, "{words:?}");
            }
        }
    }
}
