//! The calls into libamd_smi. They run only in the child process.
//!
//! None of their signatures has changed between releases, but the structs have. So each call writes into a buffer
//! that is larger than any of them, and filled with ones so that a field left unwritten reads as "not available".

#![allow(unsafe_code)]

use std::{
    ffi::{CStr, c_void},
    path::Path,
    ptr,
};

use libloading::os::unix::RTLD_LOCAL;

use super::protocol::Release;
use crate::{helper::loader::Library, model::PciAddress};

/// Asking for CPUs too fails the whole call on a host without /dev/hsmp.
const INIT_GPUS_ONLY: u64 = 2;
const MOST_HANDLES: usize = 256;
const BUFFER_BYTES: usize = 16 << 10;

pub type Status = u32;
type Out = *mut u8;

#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Handle(*mut c_void);

/// Aligned for any C struct.
#[repr(C, align(16))]
struct Buffer([u8; BUFFER_BYTES]);

/// Symbols are resolved one by one, since old releases lack some.
pub struct Api {
    init: Option<unsafe extern "C" fn(u64) -> Status>,
    version: Option<unsafe extern "C" fn(Out) -> Status>,
    sockets: Option<unsafe extern "C" fn(*mut u32, *mut Handle) -> Status>,
    processors: Option<unsafe extern "C" fn(Handle, *mut u32, *mut Handle) -> Status>,
    address: Option<unsafe extern "C" fn(Handle, Out) -> Status>,
    uuid: Option<unsafe extern "C" fn(Handle, *mut u32, Out) -> Status>,
    table: Option<unsafe extern "C" fn(Handle, Out) -> Status>,
    memory_usage: Option<unsafe extern "C" fn(Handle, u32, Out) -> Status>,
    buffer: Box<Buffer>,
}

impl Api {
    pub fn open(path: &Path) -> Result<Self, String> {
        let library = Library::open(path, RTLD_LOCAL)?;
        // SAFETY: Each field's type is that function's signature in amdsmi.h.
        unsafe {
            Ok(Self {
                init: library.function(c"amdsmi_init").ok(),
                version: library.function(c"amdsmi_get_lib_version").ok(),
                sockets: library.function(c"amdsmi_get_socket_handles").ok(),
                processors: library.function(c"amdsmi_get_processor_handles").ok(),
                address: library.function(c"amdsmi_get_gpu_device_bdf").ok(),
                uuid: library.function(c"amdsmi_get_gpu_device_uuid").ok(),
                table: library.function(c"amdsmi_get_gpu_metrics_info").ok(),
                memory_usage: library.function(c"amdsmi_get_gpu_memory_usage").ok(),
                buffer: Box::new(Buffer([0; BUFFER_BYTES])),
            })
        }
    }

    /// Whether it has the functions without which it serves nothing.
    pub fn can_list_gpus(&self) -> bool {
        self.init.is_some()
            && self.version.is_some()
            && self.sockets.is_some()
            && self.processors.is_some()
            && self.address.is_some()
    }

    pub fn init(&mut self) -> Result<(), Status> {
        // SAFETY: It takes flags alone.
        check(self.init.map(|init| unsafe { init(INIT_GPUS_ONLY) }))
    }

    /// Release 24 answers only after [`Self::init`].
    pub fn release(&mut self) -> Option<Release> {
        let version = self.version?;
        // SAFETY: `out` has room for amdsmi_version_t.
        let (words, _) = self.call(12, |out| unsafe { version(out) }).ok()?.as_chunks();
        let [major, second, third] = [0, 1, 2].map(|index| u32::from_ne_bytes(words[index]));
        // Family 25 states its number twice.
        Some(Release { major, minor: if (major, second) == (25, 25) { third } else { second } })
    }

    pub fn gpus(&mut self) -> Vec<Handle> {
        let (Some(sockets), Some(processors)) = (self.sockets, self.processors) else { return Vec::new() };
        // SAFETY: `handles` has room for `count`.
        let sockets = list(|count, handles| unsafe { sockets(count, handles) });
        // SAFETY: As above, and `socket` came from the library.
        let on_socket = |socket| list(|count, handles| unsafe { processors(socket, count, handles) });
        sockets.into_iter().flat_map(on_socket).collect()
    }

    pub fn address(&mut self, gpu: Handle) -> Option<PciAddress> {
        let address = self.address?;
        // SAFETY: `gpu` came from the library, and `out` has room for amdsmi_bdf_t.
        let bits = self.first_word(|out| unsafe { address(gpu, out) })?;
        Some(PciAddress::new((bits >> 16).try_into().ok()?, bits as u16))
    }

    pub fn uuid(&mut self, gpu: Handle) -> Option<String> {
        let uuid = self.uuid?;
        let mut length = 64;
        // SAFETY: `gpu` came from the library, and `out` has room for `length`.
        let bytes = self.call(64, |out| unsafe { uuid(gpu, &mut length, out) }).ok()?;
        Some(CStr::from_bytes_until_nul(bytes).ok()?.to_str().ok()?.into())
    }

    pub fn table(&mut self, gpu: Handle, size: usize) -> Result<&[u8], String> {
        let table = self.table.ok_or("it has no amdsmi_get_gpu_metrics_info")?;
        // SAFETY: `gpu` came from the library, and `out` has room for amdsmi_gpu_metrics_t.
        let bytes = self.call(size, |out| unsafe { table(gpu, out) });
        bytes.map_err(|status| format!("amdsmi_get_gpu_metrics_info failed with status {status}"))
    }

    pub fn memory_usage(&mut self, gpu: Handle, pool: u32) -> Option<u64> {
        let usage = self.memory_usage?;
        // SAFETY: `gpu` came from the library, and `out` has room for a u64.
        self.first_word(|out| unsafe { usage(gpu, pool, out) })
    }

    fn call(&mut self, size: usize, function: impl FnOnce(Out) -> Status) -> Result<&[u8], Status> {
        self.buffer.0[..size].fill(0xff);
        check(Some(function(self.buffer.0.as_mut_ptr())))?;
        Ok(&self.buffer.0[..size])
    }

    fn first_word(&mut self, function: impl FnOnce(Out) -> Status) -> Option<u64> {
        Some(u64::from_ne_bytes(self.call(8, function).ok()?.try_into().ok()?))
    }
}

fn check(status: Option<Status>) -> Result<(), Status> {
    const FAIL_LOAD_SYMBOL: Status = 5;
    match status.unwrap_or(FAIL_LOAD_SYMBOL) {
        0 => Ok(()),
        status => Err(status),
    }
}

fn list(function: impl FnOnce(*mut u32, *mut Handle) -> Status) -> Vec<Handle> {
    let mut handles = vec![Handle(ptr::null_mut()); MOST_HANDLES];
    let mut count = MOST_HANDLES as u32;
    let status = function(&mut count, handles.as_mut_ptr());
    handles.truncate(if status == 0 { count as usize } else { 0 });
    handles
}
