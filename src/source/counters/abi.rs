//! The C structs and numbers of rocprofiler-sdk (ROCm 6.4 and later) and of the thunk.
//!
//! This file imports nothing from the crate, so that a test can hold it against AMD's headers.

use std::ffi::{c_char, c_void};

pub type Status = u32;
/// An agent, context, counter or config. Each is a struct of one `u64`, which is passed as that `u64` is.
pub type Handle = u64;
pub type Data = *mut c_void;

pub const SUCCESS: Status = 0;
pub const ARRAY_TOO_SMALL: Status = 29;
pub const ARCHITECTURE_UNSUPPORTED: Status = 39;
pub const AGENT_VERSION_0: u32 = 1;
/// Version 1 has two layouts that cannot be told apart.
pub const COUNTER_INFO_VERSION_0: u32 = 1;
pub const GPU_AGENT: u32 = 2;
pub const CP_FIRMWARE_MASK: u32 = 0x3ff;
pub const FIRST_UNPRIVILEGED_TYPE: u32 = 2;

/// The part that all releases share. The SDK refuses a size larger than its own.
#[repr(C)]
pub struct Agent {
    pub size: u64,
    pub handle: Handle,
    pub kind: u32,
    _cpu_cores: u32,
    pub simd_count: u32,
    _banks_to_wave_size: [u32; 10],
    pub num_xcc: u32,
    pub cu_count: u32,
    _arrays_to_scratch: [u32; 6],
    pub gfx_target_version: u32,
    _ids_to_sdma_firmware: [u32; 11],
    pub fw_version: u32,
    _capability_to_hive: [u32; 10],
    pub gpu_id: u64,
    _sizes_to_links: [u64; 6],
    /// Empty if the render node cannot be opened.
    pub name: *const c_char,
    _other_names: [u64; 3],
    pub node_id: u32,
    _logical_node_id: u32,
}

#[repr(C)]
pub struct ConfigureResult {
    pub size: usize,
    pub initialize: extern "C" fn(Data, Data) -> i32,
    pub finalize: Option<extern "C" fn(Data)>,
    pub data: Data,
}

#[repr(C)]
pub struct CounterInfo {
    pub handle: Handle,
    pub name: *const c_char,
    pub description: *const c_char,
    pub block: *const c_char,
    pub expression: *const c_char,
    /// Bit 0 is constant, and bit 1 derived.
    pub flags: u8,
}

#[repr(C)]
pub struct Dimension {
    pub name: *const c_char,
    pub size: usize,
    pub id: u64,
}

#[derive(Clone, Default)]
#[repr(C)]
pub struct Record {
    pub id: u64,
    pub value: f64,
    _dispatch_to_agent: [u64; 3],
}

#[derive(Default)]
#[repr(C)]
pub struct ThunkSystem {
    pub nodes: u32,
    _platform: [u32; 3],
}

/// With room for whatever a release appends. Releases also insert fields before the vendor id, so that is searched for.
#[repr(C, align(8))]
pub struct ThunkNode(pub [u32; 1024]);

pub const AMD_VENDOR_ID: u16 = 0x1002;
pub const WORDS_FROM_VENDOR_TO_RENDER_MINOR: usize = 6;

/// Its blocks follow it.
#[repr(C)]
pub struct ThunkProperties {
    pub blocks: u32,
    _slots: u32,
}

/// Its counters follow it, and then the next block.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct ThunkBlock {
    /// The first word of its UUID, which tells all blocks apart.
    pub uuid: u32,
    _rest_of_uuid: [u32; 3],
    pub counters: u32,
    pub slots: u32,
}

#[derive(Clone, Copy)]
#[repr(C, packed(4))]
pub struct ThunkCounter {
    pub kind: u32,
    pub id: u64,
    _bits_to_block: [u32; 5],
}

pub const THUNK_BLOCKS: [(u32, &str); 25] = [
    (0x9ba4_29c6, "cb"),
    (0x2b0a_d2b5, "cpf"),
    (0x590e_c94d, "cpg"),
    (0x3d1a_47fc, "db"),
    (0xf592_76ec, "gds"),
    (0x8f00_933c, "grbm"),
    (0x34eb_d8d7, "grbmse"),
    (0x3427_6944, "ia"),
    (0x1390_0b57, "mc"),
    (0xb0e7_fb5d, "pasc"),
    (0x9a15_2b6a, "pasu"),
    (0xeda8_1044, "spi"),
    (0x9f80_40e0, "srbm"),
    (0xb5c3_96b6, "sq"),
    (0xbdb8_d737, "sx"),
    (0xc01e_e43d, "ta"),
    (0x333e_393f, "tca"),
    (0x848c_e855, "tcc"),
    (0xe10a_013b, "tcp"),
    (0x4126_245c, "tcs"),
    (0x7d7c_0fe4, "td"),
    (0x0b6a_8cb7, "vgt"),
    (0x0e17_6789, "wd"),
    (0x8096_9879, "iommuv2"),
    (0xea9b_5ae1, "kernel_driver"),
];
