//! The parser of /proc/cpuinfo, as x86, aarch64 and ppc64le write it.

use crate::{host::file, model::Cpu};

/// Each line of a processor's paragraph as (number, key, value). Other paragraphs describe the machine.
fn entries(text: &str, is_wanted: fn(&str) -> bool) -> impl Iterator<Item = (u16, &str, &str)> {
    let mut current = None;
    file::trim(text).lines().filter_map(move |line| {
        if line.trim().is_empty() {
            current = None;
        }
        let (key, value) = Some(line).filter(|line| is_wanted(line))?.split_once(':')?;
        let key = key.trim();
        let value = value.trim();
        if key == "processor" {
            current = value.parse().ok();
        }
        Some((current?, key, value))
    })
}

pub fn numbers(text: &str) -> impl Iterator<Item = u16> {
    entries(text, |_| true).filter(|&(_, key, _)| key == "processor").map(|(number, ..)| number)
}

/// In order of number, each once.
pub fn identities(text: &str) -> Vec<Cpu> {
    let mut cpus: Vec<Cpu> = Vec::new();
    for (number, key, value) in entries(text, |_| true) {
        if key == "processor" {
            cpus.push(Cpu { number, ..Cpu::default() });
        }
        let Some(cpu) = cpus.last_mut() else { continue };
        let field = match key {
            "vendor_id" | "CPU implementer" => &mut cpu.vendor_id,
            "model name" | "cpu" => &mut cpu.model_name,
            "cpu family" | "CPU architecture" => &mut cpu.family,
            "model" | "CPU part" => &mut cpu.model,
            "physical id" => &mut cpu.socket,
            "core id" => &mut cpu.core_id,
            "apicid" => &mut cpu.apic_id,
            _ => continue,
        };
        *field = file::label(value).filter(|value| value != "unknown");
    }
    cpus.sort_by_key(|cpu| cpu.number);
    cpus.dedup_by_key(|cpu| cpu.number);
    cpus
}

/// Hertz for each processor that states them.
pub fn frequencies(text: &str) -> impl Iterator<Item = (u16, f64)> {
    let lines = entries(text, |line| ["processor", "cpu MHz", "clock"].iter().any(|key| line.starts_with(key)));
    lines.filter(|(_, key, _)| matches!(*key, "cpu MHz" | "clock")).filter_map(|(number, _, value)| {
        let megahertz: f64 = value.trim_end_matches("MHz").parse().ok()?;
        (1.0..1e5).contains(&megahertz).then(|| (number, (megahertz * 1e6).round()))
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::mutations;

    const X86: &str = "processor\t: 0\nvendor_id\t: AuthenticAMD\ncpu family\t: 25\nmodel\t\t: 17\n\
        model name\t: AMD EPYC 9654: 96 cores\ncpu MHz\t\t: 2400.123\nphysical id\t: 1\ncore id\t\t: 7\n\
        apicid\t\t: 14\ninitial apicid\t: 15\n\nprocessor\t: 2\ncpu MHz\t\t: 0.000\n";

    #[test]
    fn x86() {
        let cpus = identities(X86);
        let cpu = cpus[0].clone();
        let fields = [cpu.vendor_id, cpu.family, cpu.model, cpu.model_name, cpu.socket, cpu.core_id, cpu.apic_id];
        assert_eq!(fields.map(Option::unwrap), ["AuthenticAMD", "25", "17", "AMD EPYC 9654: 96 cores", "1", "7", "14"]);
        assert_eq!(cpus[1], Cpu { number: 2, ..Cpu::default() });
        assert_eq!(frequencies(X86).collect::<Vec<_>>(), [(0, 2_400_123_000.0)]);
        assert_eq!(identities(&format!("\u{feff}{}", X86.replace('\n', "\r\n"))), cpus);
    }

    #[test]
    fn the_model_of_a_power_machine_is_not_that_of_its_last_cpu() {
        let text = "processor\t: 0\ncpu\t\t: POWER10\nclock\t\t: 3000.000000MHz\n\ntimebase\t: 512\nmodel\t\t: 9080\n";
        assert_eq!(identities(text), [Cpu { model_name: Some("POWER10".into()), ..Cpu::default() }]);
        assert_eq!(frequencies(text).collect::<Vec<_>>(), [(0, 3e9)]);
    }

    #[test]
    fn damaged_text_gives_distinct_cpus_and_sane_frequencies() {
        for bytes in mutations(X86.as_bytes()) {
            let text = String::from_utf8_lossy(&bytes);
            assert!(identities(&text).is_sorted_by(|a, b| a.number < b.number));
            assert!(frequencies(&text).all(|(_, hertz)| (1e6..=1e11).contains(&hertz)));
        }
    }
}
