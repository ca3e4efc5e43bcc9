//! The clock levels of dynamic power management: each clock's maximum, and the performance level.

use crate::{
    host::folder::Folder,
    model::{GpuReading, Part, Parts},
};

const FILES: [(&str, &str); 6] = [
    ("gfx", "pp_dpm_sclk"),
    ("umc", "pp_dpm_mclk"),
    ("soc", "pp_dpm_socclk"),
    ("df", "pp_dpm_fclk"),
    ("vcn", "pp_dpm_vclk"),
    ("vcn_decoder", "pp_dpm_dclk"),
];

#[derive(Debug, Default, PartialEq)]
pub(super) struct Levels {
    present: Option<u16>,
    highest: Option<u16>,
}

/// Reads a level only for a clock that `reading` lacks.
pub fn fill(device: &mut Folder, reading: &mut GpuReading) {
    for (block, name) in FILES {
        let mut present = || device.parse(name, parse)?.present.filter(|&level| level > 0 || block == "gfx");
        reading.clocks.fill(block, || present().map(hertz));
    }
    reading.performance_level = device.parse("power_dpm_force_performance_level", |text| {
        let is_word = (1..32).contains(&text.len()) && text.bytes().all(|c| c.is_ascii_lowercase() || c == b'_');
        is_word.then(|| text.into())
    });
    reading.performance_level.take_if(|level| level == "unknown");
}

pub fn highest(device: &mut Folder) -> Parts {
    device.refresh();
    let highest = |(block, name)| Some((Part::named(block), hertz(device.parse(name, parse)?.highest?)));
    Parts(FILES.into_iter().filter_map(highest).collect())
}

fn hertz(megahertz: u16) -> f64 {
    f64::from(megahertz) * 1e6
}

/// Lines such as `1: 2100Mhz *`. A star marks the present clock. `S:` is deep sleep, and a line without a level is a
/// clock between two levels. `None` if no line can be read.
pub(super) fn parse(text: &str) -> Option<Levels> {
    let mut levels = Vec::new();
    let mut starred = Vec::new();
    let mut is_understood = text.is_empty();
    for line in text.lines() {
        let (level, rest) = line.split_once(':').unwrap_or(("", line));
        let rest = rest.trim();
        let (digits, unit) = rest.split_at(rest.bytes().take_while(u8::is_ascii_digit).count());
        let is_clock = unit.trim_start().get(..3).is_some_and(|unit| unit.eq_ignore_ascii_case("mhz"));
        let megahertz = digits.parse::<u16>().ok().filter(|&megahertz| is_clock && megahertz != u16::MAX);
        is_understood |= is_clock;
        starred.extend(unit.ends_with('*').then_some(megahertz));
        levels.extend(level.trim().parse::<u8>().is_ok().then_some(megahertz));
    }
    starred.dedup();
    // Some APUs list from the top down, and a middle line may be a boosted present clock rather than a level.
    let highest = || Some((*levels.first()?)?.max((*levels.last()?)?)).filter(|&megahertz| megahertz > 0);
    is_understood.then(|| Levels { present: if let [one] = starred[..] { one } else { None }, highest: highest() })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::mutations;

    #[test]
    fn levels_in_each_form_that_drivers_write() {
        for (text, present, highest) in [
            ("0: 500Mhz \n1: 2660Mhz *", Some(2660), Some(2660)),
            ("S: 95Mhz *\n0: 500Mhz \n1: 2100Mhz", Some(95), Some(2100)),
            ("0: 500Mhz\n1: 2790Mhz *\n2: 2304Mhz", Some(2790), Some(2304)),
            ("0: 1600Mhz\n1: 400MHz", None, Some(1600)),
            ("0: 800Mhz *\n1: 800Mhz *", Some(800), Some(800)),
            ("0: 400Mhz *\n1: 800Mhz *", None, Some(800)),
            ("0: 0Mhz", None, None),
            ("", None, None),
            ("2: 400Mhz\n3: 1467Mhz\n   1466Mhz *", Some(1466), Some(1467)),
            ("0: 500Mhz *\nnot a level\n1: 2100Mhz", Some(500), Some(2100)),
            ("0: 500Mhz *\n1: 21", Some(500), None),
        ] {
            assert_eq!(parse(text), Some(Levels { present, highest }), "{text}");
        }
        assert_eq!(parse("junk"), None);
    }

    #[test]
    fn damaged_text_never_gives_a_clock_that_it_does_not_hold() {
        for bytes in mutations(b"S: 95Mhz *\n0: 500Mhz \n1: 2100Mhz ") {
            let text = String::from_utf8_lossy(&bytes);
            let Levels { present, highest } = parse(&text).unwrap_or_default();
            assert!(present.iter().chain(&highest).all(|value| text.contains(&value.to_string())));
        }
    }
}
