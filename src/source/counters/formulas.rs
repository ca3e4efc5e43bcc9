//! The values that we derive from counters, after the expressions in AMD's catalogue.
//!
//! AMD divides occupancy and matrix activity by the cycles in which the GPU was active. Here every ratio is a share of
//! all cycles, so that it is defined on an idle GPU and can be averaged over time.

use std::ops::RangeInclusive;

use super::{Agent, Window, offer};
use crate::model::{
    Derived,
    Quantity::{self, *},
};

pub const CYCLES: &str = "GRBM_COUNT";

/// KFD's `gfx_target_version`.
type Targets = &'static [RangeInclusive<u32>];
const ANY: Targets = &[0..=u32::MAX];
const CDNA: Targets = &[90_010..=90_010, 90_402..=90_402, 90_500..=90_500];
const GFX90A: Targets = &[90_010..=90_010];
const GFX942: Targets = &[90_402..=90_402];
const GFX950: Targets = &[90_500..=90_500];
const GFX942_AND_950: Targets = &[90_402..=90_402, 90_500..=90_500];
const GFX11_AND_12: Targets = &[110_000..=120_499];
const GFX1100: Targets = &[110_000..=110_000];
const GFX1200_AND_1201: Targets = &[120_000..=120_001];

const WAVES_PER_CU: f64 = 32.0;
const OPERATIONS_PER_COUNT: f64 = 512.0;

#[derive(Debug, PartialEq)]
pub struct Formula {
    quantity: Quantity,
    variant: &'static str,
    targets: Targets,
    /// Each counter, folded over all its dimensions, is multiplied by its weight.
    terms: &'static [(f64, &'static str)],
    over: Over,
}

#[derive(Debug, PartialEq)]
enum Over {
    Cycles,
    CuCycles,
    SimdCycles,
    Seconds,
    /// The terms and this counter together.
    TermsAnd(&'static str),
}

const fn ratio(quantity: Quantity, targets: Targets, terms: &'static [(f64, &str)], over: Over) -> Formula {
    Formula { quantity, variant: "", targets, terms, over }
}

const fn matrix(precision: &'static str, terms: &'static [(f64, &str)]) -> Formula {
    Formula { quantity: MatrixOperations, variant: precision, targets: CDNA, terms, over: Over::Seconds }
}

const fn bytes(direction: &'static str, targets: Targets, terms: &'static [(f64, &str)]) -> Formula {
    Formula { quantity: MemoryBytes, variant: direction, targets, terms, over: Over::Seconds }
}

/// A formula applies to a GPU of one of its targets that has all its inputs.
pub const FORMULAS: &[Formula] = &[
    ratio(EngineActive, ANY, &[(1.0, "GRBM_GUI_ACTIVE")], Over::Cycles),
    ratio(CuActive, CDNA, &[(1.0, "SQ_BUSY_CU_CYCLES")], Over::CuCycles),
    // CDNA counts a wave once in four cycles.
    ratio(Occupancy, CDNA, &[(4.0 / WAVES_PER_CU, "SQ_WAVE_CYCLES")], Over::CuCycles),
    ratio(Occupancy, GFX11_AND_12, &[(1.0 / WAVES_PER_CU, "SQ_WAVE_CYCLES")], Over::CuCycles),
    ratio(MatrixActive, CDNA, &[(1.0, "SQ_VALU_MFMA_BUSY_CYCLES")], Over::SimdCycles),
    // A request is of 64 bytes, unless it is also counted as one of 32, or as a bubble of 128.
    bytes("read", GFX90A, &[(64.0, "TCC_EA_RDREQ"), (-32.0, "TCC_EA_RDREQ_32B")]),
    bytes("read", GFX942, &[(64.0, "TCC_EA0_RDREQ"), (-32.0, "TCC_EA0_RDREQ_32B"), (64.0, "TCC_BUBBLE")]),
    // ROCm 7.0's own FETCH_SIZE uses gfx942's formula here, and gives half.
    bytes("read", GFX950, &[(32.0, "TCC_EA0_RDREQ_32B"), (64.0, "TCC_EA0_RDREQ_64B"), (128.0, "TCC_EA0_RDREQ_128B")]),
    bytes(
        "read",
        GFX1100,
        &[
            (32.0, "GL2C_EA_RDREQ_32B"),
            (64.0, "GL2C_EA_RDREQ_64B"),
            (96.0, "GL2C_EA_RDREQ_96B"),
            (128.0, "GL2C_EA_RDREQ_128B"),
        ],
    ),
    // Large reads are all of 256 bytes, so a catalogue that lacks their counter gives no value.
    bytes(
        "read",
        GFX1200_AND_1201,
        &[
            (32.0, "GL2C_EA_RDREQ_32B"),
            (64.0, "GL2C_EA_RDREQ_64B"),
            (128.0, "GL2C_EA_RDREQ_128B"),
            (256.0, "GL2C_EA_RDREQ_256B"),
        ],
    ),
    bytes("write", GFX90A, &[(32.0, "TCC_EA_WRREQ"), (32.0, "TCC_EA_WRREQ_64B")]),
    bytes("write", GFX942_AND_950, &[(32.0, "TCC_EA0_WRREQ"), (32.0, "TCC_EA0_WRREQ_64B")]),
    ratio(L2Hits, &[0..=99_999], &[(1.0, "TCC_HIT")], Over::TermsAnd("TCC_MISS")),
    ratio(L2Hits, &[100_000..=u32::MAX], &[(1.0, "GL2C_HIT")], Over::TermsAnd("GL2C_MISS")),
    matrix("f64", &[(OPERATIONS_PER_COUNT, "SQ_INSTS_VALU_MFMA_MOPS_F64")]),
    matrix("f32", &[(OPERATIONS_PER_COUNT, "SQ_INSTS_VALU_MFMA_MOPS_F32")]),
    matrix("f16", &[(OPERATIONS_PER_COUNT, "SQ_INSTS_VALU_MFMA_MOPS_F16")]),
    matrix("bf16", &[(OPERATIONS_PER_COUNT, "SQ_INSTS_VALU_MFMA_MOPS_BF16")]),
    // AMD's catalogue has no expression for the rest. Their weight is inferred from the others'.
    matrix("i8", &[(OPERATIONS_PER_COUNT, "SQ_INSTS_VALU_MFMA_MOPS_I8")]),
    matrix("f8", &[(OPERATIONS_PER_COUNT, "SQ_INSTS_VALU_MFMA_MOPS_F8")]),
    matrix("f6f4", &[(OPERATIONS_PER_COUNT, "SQ_INSTS_VALU_MFMA_MOPS_F6F4")]),
    matrix("xf32", &[(OPERATIONS_PER_COUNT, "SQ_INSTS_VALU_MFMA_MOPS_XF32")]),
];

pub fn for_gpu(agent: &Agent) -> impl Iterator<Item = &'static Formula> {
    FORMULAS.iter().filter(|formula| formula.targets.iter().any(|range| range.contains(&agent.gfx_version)))
}

impl Formula {
    pub fn inputs(&self) -> impl Iterator<Item = &'static str> {
        let divisor = match self.over {
            Over::Cycles | Over::CuCycles | Over::SimdCycles => Some(CYCLES),
            Over::Seconds => None,
            Over::TermsAnd(other) => Some(other),
        };
        divisor.into_iter().chain(self.terms.iter().map(|&(_, name)| name))
    }

    /// `None` if the window lacks an input, or there is nothing to divide by.
    pub fn evaluate(&self, agent: &Agent, window: &Window) -> Option<Derived> {
        let total = |name: &str| {
            let values = window.records(name)?.values.iter().map(|&(_, value)| value);
            values.reduce(offer::fold(name).function())
        };
        let sum: f64 = self.terms.iter().map(|&(weight, name)| Some(weight * total(name)?)).sum::<Option<_>>()?;
        let divisor = match self.over {
            Over::Cycles => total(CYCLES)?,
            Over::CuCycles => total(CYCLES)? * f64::from(agent.compute_units),
            Over::SimdCycles => total(CYCLES)? * f64::from(agent.simds),
            Over::Seconds => window.seconds,
            Over::TermsAnd(other) => sum + total(other)?,
        };
        // Blocks are not all read at one instant, so a ratio can slightly pass 1.
        let most = if self.over == Over::Seconds { f64::MAX } else { 1.0 };
        let value = Some(sum / divisor).filter(|value| value.is_finite() && *value >= 0.0)?.min(most);
        Some(Derived { quantity: self.quantity, variant: self.variant, value })
    }
}
