//! The clock levels of dynamic power management: each clock's maximum, and the performance level.

use crate::{
    host::folder::Folder,
    model::{Chip, GpuReading, Part},
};

const FILES: [(&str, &str); 6] = [
    ("gfx", "pp_dpm_sclk"),
    ("umc", "pp_dpm_mclk"),
    ("soc", "pp_dpm_socclk"),
    ("df", "pp_dpm_fclk"),
    ("vcn", "pp_dpm_vclk"),
    ("vcn_decoder", "pp_dpm_dclk"),
];

/// Root can cap the others.
const UNCAPPED: [&str; 3] = ["soc", "vcn", "vcn_decoder"];

#[derive(Debug, Default, PartialEq)]
pub(super) struct Levels {
    present: Option<u16>,
    highest: Option<u16>,
}

pub fn fill(device: &mut Folder, chip: Chip, reading: &mut GpuReading) {
    let hertz = |megahertz: u16| f64::from(megahertz) * 1e6;
    for (block, name) in FILES {
        let is_constant =
            chip.has_constant_limits() && UNCAPPED.contains(&block) && reading.clocks.get(block).is_some();
        let highest = device.figure(name, is_constant, |device| {
            let levels = device.parse(name, parse)?;
            reading.clocks.fill(block, || levels.present.filter(|&level| level > 0 || block == "gfx").map(hertz));
            levels.highest.map(hertz)
        });
        reading.max_clocks.0.extend(highest.map(|highest| (Part::named(block), highest)));
    }
    reading.performance_level = device.parse("power_dpm_force_performance_level", |text| {
        let is_word = (1..32).contains(&text.len()) && text.bytes().all(|c| c.is_ascii_lowercase() || c == b'_');
        is_word.then(|| text.into())
    });
    reading.performance_level.take_if(|level| level == "unknown");
}

/// Lines such as `1: 2100Mhz *`. A star marks the present level, and `S:` is deep sleep.
pub(super) fn parse(text: &str) -> Option<Levels> {
    let (mut first, mut last, mut starred) = (None, None, None);
    let mut stars_agree = true;
    for line in text.lines() {
        let (level, rest) = line.split_once(':')?;
        let rest = rest.trim();
        let (digits, unit) = rest.split_at(rest.bytes().take_while(u8::is_ascii_digit).count());
        let megahertz =
            digits.parse::<u16>().ok().filter(|_| unit.get(..3).is_some_and(|u| u.eq_ignore_ascii_case("mhz")))?;
        if unit.ends_with('*') {
            stars_agree &= *starred.get_or_insert(megahertz) == megahertz;
        }
        if level != "S" {
            first.get_or_insert(megahertz);
            last = Some(megahertz);
        }
    }
    let is_reading = |megahertz: &u16| *megahertz != u16::MAX;
    Some(Levels {
        present: starred.filter(|_| stars_agree).filter(is_reading),
        // Some APUs list from the top down, and a middle line may be a boosted present clock rather than a level.
        highest: first.max(last).filter(|&megahertz| megahertz > 0).filter(is_reading),
    })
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
        ] {
            assert_eq!(parse(text), Some(Levels { present, highest }), "{text}");
        }
        assert_eq!(parse("0: 500Mhz *\n1: 21"), None);
    }

    #[test]
    fn damaged_text_never_gives_a_clock_that_it_does_not_hold() {
        for bytes in mutations(b"S: 95Mhz *\n0: 500Mhz \n1: 2100Mhz ") {
            let text = String::from_utf8_lossy(&bytes);
            let Levels { present, highest } = parse(&text).unwrap_or_default();
            assert!(present.iter().chain(&highest).all(|value| text.to_lowercase().contains(&format!("{value}mhz"))));
        }
    }
}
