//! What the server and its amd-smi child say to each other. Both are the same binary.

use std::{fmt, path::PathBuf};

use serde::{Deserialize, Serialize};

use crate::model::PciAddress;

/// The answer to the first message, which says where to search.
pub type Hello = Result<Loaded, LoadError>;

#[derive(Serialize, Deserialize)]
pub struct Loaded {
    pub path: PathBuf,
    pub release: Release,
    /// With each one's unique id. A split GPU is listed once for each partition.
    pub gpus: Vec<(PciAddress, Option<u64>)>,
}

#[derive(Serialize, Deserialize)]
pub enum LoadError {
    /// With the loader's complaints about files that exist.
    NotFound(Vec<String>),
    /// Trying again will not help.
    Unusable(String),
    InitFailed(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Release {
    pub major: u32,
    pub minor: u32,
}

impl Release {
    /// Such a library keeps every render node open, which blocks a repartition or a driver reload.
    pub fn holds_gpus(self) -> bool {
        self.major < 26
    }
}

impl fmt::Display for Release {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}.{}", self.major, self.minor)
    }
}

/// With their `amdsmi_memory_type_t`.
pub const POOLS: [(&str, u32); 2] = [("vram", 0), ("gtt", 2)];

/// The default asks for nothing, and only shows that the child is alive.
#[derive(Default, Serialize, Deserialize)]
pub struct Request {
    /// An index into [`Loaded::gpus`].
    pub gpu: usize,
    pub table: bool,
    pub pools: [bool; POOLS.len()],
}

#[derive(Default, Serialize, Deserialize)]
pub struct Answer {
    /// `amdsmi_gpu_metrics_t`, or why the call failed.
    pub table: Option<Result<serde_bytes::ByteBuf, String>>,
    pub used_bytes: [Option<u64>; POOLS.len()],
}
