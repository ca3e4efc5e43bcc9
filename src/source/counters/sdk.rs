//! The calls into rocprofiler-sdk. They run only in the child process, on one thread.

#![allow(unsafe_code)]

use std::{
    cell::Cell,
    ffi::{CStr, c_char},
    mem,
    ops::Range,
    path::Path,
    ptr, slice,
    sync::atomic::{AtomicU64, Ordering},
};

use libloading::os::unix::RTLD_GLOBAL;

use super::{
    Agent,
    abi::{self, Data, Handle, Status},
};
use crate::{helper::loader::Library, model::CounterInfo};

const HSA: &str = "libhsa-runtime64.so.1";
/// As major × 10000 + minor × 100 + patch. 0.6 came with ROCm 6.4.
pub const KNOWN_VERSIONS: Range<u32> = 600..20_000;

type Configure = extern "C" fn(u32, *const c_char, u32, Data) -> *const abi::ConfigureResult;
type SetConfig = unsafe extern "C" fn(Handle, Handle) -> Status;
type Choose = extern "C" fn(Handle, Handle, SetConfig, Data);
/// The agents' and the counters' callbacks differ in their first parameter.
type Visit<First, Item> = extern "C" fn(First, *const Item, usize, Data) -> Status;

pub struct Sdk {
    force_configure: unsafe extern "C" fn(Configure) -> Status,
    agents: unsafe extern "C" fn(u32, Visit<u32, *const abi::Agent>, usize, Data) -> Status,
    create_context: unsafe extern "C" fn(*mut Handle) -> Status,
    configure_service: unsafe extern "C" fn(Handle, Handle, Handle, Choose, Data) -> Status,
    counters: unsafe extern "C" fn(Handle, Visit<Handle, Handle>, Data) -> Status,
    info: unsafe extern "C" fn(Handle, u32, *mut abi::CounterInfo) -> Status,
    dimensions: unsafe extern "C" fn(Handle, Visit<Handle, abi::Dimension>, Data) -> Status,
    create_config: unsafe extern "C" fn(Handle, *mut Handle, usize, *mut Handle) -> Status,
    destroy_config: unsafe extern "C" fn(Handle) -> Status,
    start: unsafe extern "C" fn(Handle) -> Status,
    stop: unsafe extern "C" fn(Handle) -> Status,
    sample: unsafe extern "C" fn(Handle, u64, u32, *mut abi::Record, *mut usize) -> Status,
    record_counter: unsafe extern "C" fn(u64, *mut Handle) -> Status,
    record_position: unsafe extern "C" fn(u64, u64, *mut usize) -> Status,
    status_name: unsafe extern "C" fn(Status) -> *const c_char,
    hsa_init: unsafe extern "C" fn() -> Status,
}

/// One agent's counting service.
#[derive(Clone, Copy)]
pub struct Context {
    handle: Handle,
    /// What the next start will count.
    config: &'static AtomicU64,
}

thread_local! {
    static VERSION: Cell<u32> = const { Cell::new(0) };
    /// The SDK gives its first callback no pointer of ours.
    static INITIALIZE: Cell<Data> = const { Cell::new(ptr::null_mut()) };
}

fn checked(status: Status) -> Result<(), Status> {
    if status == abi::SUCCESS { Ok(()) } else { Err(status) }
}

/// # Safety
///
/// `pointer` must be null or a C string.
unsafe fn text(pointer: *const c_char) -> String {
    // SAFETY: As the caller vouches.
    if pointer.is_null() { String::new() } else { unsafe { CStr::from_ptr(pointer) }.to_string_lossy().into() }
}

/// Calls `each` for the items that `list` hands to its callback, which last only as long as that call.
fn visit<First, Item>(
    list: impl FnOnce(Visit<First, Item>, Data) -> Status,
    mut each: impl FnMut(&Item),
) -> Result<(), Status> {
    extern "C" fn callback<First, Item>(_: First, items: *const Item, count: usize, data: Data) -> Status {
        if count > 0 {
            // SAFETY: `data` is the pointer made below, and the SDK passes `count` items.
            let (each, items) =
                unsafe { (&mut *data.cast::<&mut dyn FnMut(&Item)>(), slice::from_raw_parts(items, count)) };
            items.iter().for_each(each);
        }
        abi::SUCCESS
    }
    let mut each: &mut dyn FnMut(&Item) = &mut each;
    checked(list(callback, (&raw mut each).cast()))
}

impl Sdk {
    /// HSA is taken from the folder of `path`, since the two must be of one release.
    pub fn new(sdk: &Library, path: &Path) -> Result<Self, String> {
        // SAFETY: Each field's type is that function's signature in the SDK's or HSA's headers.
        unsafe {
            Ok(Self {
                force_configure: sdk.function(c"rocprofiler_force_configure")?,
                agents: sdk.function(c"rocprofiler_query_available_agents")?,
                create_context: sdk.function(c"rocprofiler_create_context")?,
                configure_service: sdk.function(c"rocprofiler_configure_device_counting_service")?,
                counters: sdk.function(c"rocprofiler_iterate_agent_supported_counters")?,
                info: sdk.function(c"rocprofiler_query_counter_info")?,
                dimensions: sdk.function(c"rocprofiler_iterate_counter_dimensions")?,
                create_config: (sdk.function(c"rocprofiler_create_counter_config"))
                    .or_else(|_| sdk.function(c"rocprofiler_create_profile_config"))?,
                destroy_config: (sdk.function(c"rocprofiler_destroy_counter_config"))
                    .or_else(|_| sdk.function(c"rocprofiler_destroy_profile_config"))?,
                start: sdk.function(c"rocprofiler_start_context")?,
                stop: sdk.function(c"rocprofiler_stop_context")?,
                sample: sdk.function(c"rocprofiler_sample_device_counting_service")?,
                record_counter: sdk.function(c"rocprofiler_query_record_counter_id")?,
                record_position: sdk.function(c"rocprofiler_query_record_dimension_position")?,
                status_name: sdk.function(c"rocprofiler_get_status_name")?,
                hsa_init: Library::open(&path.with_file_name(HSA), RTLD_GLOBAL)?.function(c"hsa_init")?,
            })
        }
    }

    pub fn describe(&self, status: Status) -> String {
        // SAFETY: It returns a static string or null.
        format!("status {status} ({})", unsafe { text((self.status_name)(status)) })
    }

    /// Runs `initialize`, which alone may call [`Self::context`], if the SDK is of a known version.
    pub fn configure(&self, mut initialize: impl FnMut()) -> Result<(), Status> {
        extern "C" fn configure(version: u32, _: *const c_char, _: u32, _: Data) -> *const abi::ConfigureResult {
            VERSION.set(version);
            let size = size_of::<abi::ConfigureResult>();
            let result = abi::ConfigureResult { size, initialize: run, finalize: None, data: ptr::null_mut() };
            if KNOWN_VERSIONS.contains(&version) { Box::leak(Box::new(result)) } else { ptr::null() }
        }
        extern "C" fn run(_: Data, _: Data) -> i32 {
            // SAFETY: It is null, or set below to a closure that outlives this call.
            let initialize = unsafe { INITIALIZE.get().cast::<&mut dyn FnMut()>().as_mut() };
            initialize.map_or(1, |initialize| {
                initialize();
                0
            })
        }
        let mut initialize: &mut dyn FnMut() = &mut initialize;
        INITIALIZE.set((&raw mut initialize).cast());
        // SAFETY: It runs both callbacks on this thread before it returns.
        let status = unsafe { (self.force_configure)(configure) };
        INITIALIZE.set(ptr::null_mut());
        checked(status)
    }

    /// Known once [`Self::configure`] has begun.
    pub fn version(&self) -> u32 {
        VERSION.get()
    }

    /// The GPUs and partitions that HSA can use, with their handles.
    pub fn agents(&self) -> Result<Vec<(Handle, Agent)>, Status> {
        let mut found = Vec::new();
        // SAFETY: The callback and its data come from `visit`.
        let list =
            |callback, data| unsafe { (self.agents)(abi::AGENT_VERSION_0, callback, size_of::<abi::Agent>(), data) };
        visit(list, |&agent| {
            // SAFETY: The SDK has accepted this size, and `name` is a C string or null.
            let (agent, name) = unsafe { (&*agent, text((*agent).name)) };
            if agent.kind == abi::GPU_AGENT && !name.is_empty() {
                let described = Agent {
                    kfd_id: agent.gpu_id,
                    runtime_index: 0,
                    gfx_version: agent.gfx_target_version,
                    xccs: agent.num_xcc.clamp(1, 64) as u16,
                    compute_units: agent.cu_count,
                    simds: agent.simd_count,
                    cp_firmware: agent.fw_version & abi::CP_FIRMWARE_MASK,
                };
                found.push((agent.node_id, agent.handle, described));
            }
        })?;
        found.sort_by_key(|&(node, ..)| node);
        let numbered = found.into_iter().enumerate();
        Ok(numbered.map(|(runtime_index, (_, handle, agent))| (handle, Agent { runtime_index, ..agent })).collect())
    }

    pub fn context(&self, agent: Handle) -> Result<Context, Status> {
        extern "C" fn choose(context: Handle, _: Handle, set: SetConfig, config: Data) {
            // SAFETY: `config` is the atomic that is leaked below. If `set` fails, the window has no records.
            unsafe { set(context, (*config.cast::<AtomicU64>()).load(Ordering::Relaxed)) };
        }
        let mut handle = 0;
        let config = &*Box::leak(Box::new(AtomicU64::new(0)));
        // SAFETY: The handle is preset to 0, as the SDK requires, and `config` lasts for ever.
        unsafe {
            checked((self.create_context)(&mut handle))?;
            checked((self.configure_service)(handle, 0, agent, choose, config.as_ptr().cast()))?;
        }
        Ok(Context { handle, config })
    }

    pub fn start_runtime(&self) -> Result<(), Status> {
        // SAFETY: It takes nothing.
        checked(unsafe { (self.hsa_init)() })
    }

    pub fn counters(&self, agent: Handle) -> Result<Vec<Handle>, Status> {
        let mut handles = Vec::new();
        // SAFETY: The callback and its data come from `visit`.
        visit(|callback, data| unsafe { (self.counters)(agent, callback, data) }, |&handle| handles.push(handle))?;
        Ok(handles)
    }

    /// Without its dimensions.
    pub fn info(&self, counter: Handle) -> Result<CounterInfo, Status> {
        let known = |text: String| Some(text).filter(|text| !text.is_empty());
        // SAFETY: All zeros is a valid value of the struct, which the SDK fills with C strings.
        unsafe {
            let mut info: abi::CounterInfo = mem::zeroed();
            checked((self.info)(counter, abi::COUNTER_INFO_VERSION_0, &mut info))?;
            Ok(CounterInfo {
                id: counter,
                name: text(info.name).into(),
                description: text(info.description),
                block: known(text(info.block).to_lowercase()).filter(|_| info.flags & 3 == 0).map(Into::into),
                expression: known(text(info.expression)),
                dimensions: Vec::new(),
            })
        }
    }

    /// Each one's id, name and size.
    pub fn dimensions(&self, counter: Handle) -> Result<Vec<(u64, String, usize)>, Status> {
        let mut found = Vec::new();
        // SAFETY: The callback and its data come from `visit`, and `name` is a C string.
        unsafe {
            let each = |dimension: &abi::Dimension| found.push((dimension.id, text(dimension.name), dimension.size));
            visit(|callback, data| (self.dimensions)(counter, callback, data), each)?;
        }
        Ok(found)
    }

    pub fn create_config(&self, agent: Handle, counters: &mut [Handle]) -> Result<Handle, Status> {
        // Any other value would have that config's counters merged in.
        let mut config = 0;
        // SAFETY: The array has that many handles.
        checked(unsafe { (self.create_config)(agent, counters.as_mut_ptr(), counters.len(), &mut config) })?;
        Ok(config)
    }

    pub fn destroy_config(&self, config: Handle) {
        // SAFETY: It takes only a handle.
        unsafe { (self.destroy_config)(config) };
    }

    /// Zeroes the counters. Even if it fails, the context must be stopped.
    pub fn start(&self, context: Context, config: Handle) -> Result<(), Status> {
        context.config.store(config, Ordering::Relaxed);
        // SAFETY: It takes only a handle.
        checked(unsafe { (self.start)(context.handle) })
    }

    pub fn stop(&self, context: Context) -> Result<(), Status> {
        // SAFETY: It takes only a handle.
        checked(unsafe { (self.stop)(context.handle) })
    }

    /// Returns the number of records, or with an error the number that there must be room for.
    pub fn sample(&self, context: Context, records: &mut [abi::Record]) -> Result<usize, (Status, usize)> {
        let mut count = records.len();
        // SAFETY: `count` tells the array's size. Without flags the call blocks, so nothing is written later.
        let status = unsafe { (self.sample)(context.handle, 0, 0, records.as_mut_ptr(), &mut count) };
        checked(status).map(|()| count.min(records.len())).map_err(|status| (status, count))
    }

    /// In some releases this is not the handle under which the counter was listed.
    pub fn counter_of(&self, record: &abi::Record) -> Result<Handle, Status> {
        let mut counter = 0;
        // SAFETY: It writes one handle.
        checked(unsafe { (self.record_counter)(record.id, &mut counter) }).map(|()| counter)
    }

    pub fn position_of(&self, record: &abi::Record, dimension: u64) -> Result<usize, Status> {
        let mut position = 0;
        // SAFETY: It writes one `size_t`.
        checked(unsafe { (self.record_position)(record.id, dimension, &mut position) }).map(|()| position)
    }
}
