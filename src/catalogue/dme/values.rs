//! From our readings to the values of DME's fields, in its units and with its indices.

use smol_str::ToSmolStr;

use super::processor::Processor;
use crate::model::{Accumulator, ChipFamily, Counted, EccCounts, ErrorSeverity, GpuReading, Label, Parts};

/// Our block, DME's type, and the first of its places in DME's one running index.
const CLOCKS: &[(&str, &str, u16)] = &[
    ("gfx", "system", 0),
    ("umc", "memory", 8),
    ("vcn", "video", 9),
    ("vcn_decoder", "data", 13),
    ("soc", "soc", 17),
    ("df", "fabric", 21),
];

/// Takes a sample's own labels, and its value.
pub type Out<'a> = &'a mut dyn FnMut(&[Label], f64);

/// How the table reports engines. DME has other names for each way.
#[derive(PartialEq)]
pub enum Era {
    Single,
    PerGpu,
    PerPartition,
}

pub fn era(gpu: &GpuReading) -> Era {
    match gpu.table_revision {
        Some((1, 4..=5)) => Era::PerGpu,
        Some((1, 6..)) => Era::PerPartition,
        _ => Era::Single,
    }
}

/// Earlier chips give an average.
pub fn is_present_power(of: &Processor) -> bool {
    matches!(of.identity().map(|identity| identity.chip().family), Some(ChipFamily::Instinct | ChipFamily::InstinctApu))
        || of.whole().is_some_and(|gpu| era(gpu) != Era::Single)
}

fn index(name: &'static str, index: u16) -> Label {
    Label::new(name, index.to_smolstr())
}

pub fn severity_name(severity: ErrorSeverity) -> &'static str {
    match severity {
        ErrorSeverity::Corrected => "non_fatal_corrected",
        ErrorSeverity::Uncorrected => "non_fatal_uncorrected",
        ErrorSeverity::Fatal => "fatal",
    }
}

/// Each value is an AFID, and no count.
pub fn afids(of: &Processor, out: Out) {
    let Some(newest) = of.gpu.error_records.last().filter(|_| of.number() == 0) else { return };
    for (place, &(_, afid)) in (0..).zip(&newest.errors) {
        out(&[Label::new("severity", severity_name(newest.severity)), index("afid_index", place)], afid.into());
    }
}

pub fn scaled(parts: &Parts, name: &str, factor: f64) -> Option<f64> {
    Some((parts.get(name)? * factor).round())
}

/// As the hardware counts it, like DME and amd-smi.
pub fn pcie_count(gpu: &GpuReading, counted: Counted, name: &str) -> Option<f64> {
    gpu.accumulators.iter().find(|each| each.counted == counted && each.part.name == name).map(|each| each.count as f64)
}

pub fn unsplit_busy(of: &Processor, block: &str) -> Option<f64> {
    scaled(&of.whole().filter(|_| of.partition.is_none())?.busy, block, 100.0)
}

/// Each copy's index, the number of copies, and its value.
fn copies<'a>(parts: &'a Parts, name: &'a str) -> impl Iterator<Item = (u16, u16, f64)> + 'a {
    parts.0.iter().filter(move |(part, _)| part.name == name).map(|(part, value)| match part.position {
        Some(position) => (position.index, position.dimension.size, *value),
        None => (0, 1, *value),
    })
}

pub fn hbm(of: &Processor, out: Out) {
    let stacks = of.whole().into_iter().flat_map(|gpu| copies(&gpu.temperatures, "hbm"));
    for (stack, _, celsius) in stacks {
        out(&[index("hbm_index", stack)], celsius);
    }
}

pub fn engines(of: &Processor, block: &str, wanted: Era, label: &'static str, out: Out) {
    let Some(gpu) = of.gpu.reading.as_deref().filter(|gpu| era(gpu) == wanted) else { return };
    let video_cores = copies(&gpu.engine_busy, "vcn").map(|(_, cores, _)| cores).next().filter(|_| block != "gfx");
    for (engine, size, ratio) in copies(&gpu.engine_busy, block) {
        if let Some(own) = of.own_index(engine, size, video_cores.unwrap_or(u16::MAX)) {
            out(&[index(label, own)], (ratio * 100.0).round());
        }
    }
}

pub fn clocks(of: &Processor, highest: bool, out: Out) {
    let Some(gpu) = of.whole() else { return };
    for &(block, kind, first) in CLOCKS {
        for (copy, _, present) in copies(&gpu.clocks, block) {
            if let Some(hertz) = if highest { gpu.limits.clocks.get(block) } else { Some(present) } {
                out(&[index("clock_index", first + copy), Label::new("clock_type", kind)], (hertz / 1e6).round());
            }
        }
    }
}

pub fn xgmi(of: &Processor, direction: &str, out: Out) {
    let links = of.whole().into_iter().flat_map(|gpu| gpu.totals(Counted::XgmiBytes));
    for (part, bytes) in links.filter(|(part, _)| part.name == direction) {
        out(&[index("link_index", part.position.map_or(0, |link| link.index))], bytes / 1024.0);
    }
}

pub fn errors(of: &Processor, block: Option<&str>, count: fn(&EccCounts) -> Option<u64>) -> Option<f64> {
    // A total that lacked a block for a moment would fall.
    let gpu = of.whole().filter(|gpu| block.is_some() || gpu.ecc_is_whole)?;
    let counts = gpu.ecc.iter().filter(|counts| block.is_none_or(|block| counts.block == block));
    counts.filter_map(count).map(|count| count as f64).reduce(|sum, count| sum + count)
}

pub fn throttled(of: &Processor, counted: Counted, reason: &str, value: fn(&Accumulator) -> Option<f64>, out: Out) {
    let all = of.gpu.reading.iter().flat_map(|gpu| &gpu.accumulators);
    for now in all.filter(|each| each.counted == counted && each.part.name == reason) {
        let labels = match now.part.position {
            Some(xcc) => of.own_index(xcc.index, xcc.dimension.size, u16::MAX).map(|own| vec![index("xcc_index", own)]),
            None => of.whole().map(|_| Vec::new()),
        };
        if let Some((labels, value)) = labels.zip(value(now)) {
            out(&labels, value);
        }
    }
}

pub fn occupancy(of: &Processor, out: Out) {
    for (pid, units) in of.workloads().filter_map(|workload| workload.owner.pid.zip(workload.usage.compute_units)) {
        out(&[Label::new("process_id", pid.to_smolstr())], units as f64);
    }
}
