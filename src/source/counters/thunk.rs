//! The blocks that libhsakmt lists. Its table is compiled in and has no counter names, and it counts nothing.

#![allow(unsafe_code)]

use std::{collections::BTreeMap, path::Path, ptr, slice};

use libloading::os::unix::RTLD_LOCAL;

use super::{
    CounterError,
    abi::{self, Status, ThunkBlock, ThunkCounter, ThunkNode, ThunkProperties, ThunkSystem},
};
use crate::{
    helper::{loader::Library, search::Search},
    model::{Block, CounterStatus},
};

struct Thunk {
    open: unsafe extern "C" fn() -> Status,
    close: unsafe extern "C" fn() -> Status,
    acquire: unsafe extern "C" fn(*mut ThunkSystem) -> Status,
    release: unsafe extern "C" fn() -> Status,
    node: unsafe extern "C" fn(u32, *mut ThunkNode) -> Status,
    counters: unsafe extern "C" fn(u32, *mut *const ThunkProperties) -> Status,
}

/// A GPU that the thunk has no table for, such as Tonga or RDNA 3, is left out.
pub fn blocks(search: &Search, render_minors: &[u32]) -> Result<BTreeMap<u32, Vec<Block>>, CounterError> {
    let (thunk, path) =
        search.load(load).map_err(|complaints| CounterError::not_found("libhsakmt", search, complaints))?;
    let refused = |status| {
        CounterError::new(
            CounterStatus::NoAccess,
            format!("{} cannot open /dev/kfd or read its topology: status {status}", path.display()),
        )
    };
    let mut found = BTreeMap::new();
    // SAFETY: The calls are in the order that hsakmt.h asks for, and each struct has room for what is written to it.
    unsafe {
        let mut system = ThunkSystem::default();
        match (thunk.open)() {
            abi::SUCCESS => {}
            status => return Err(refused(status)),
        }
        match (thunk.acquire)(&mut system) {
            abi::SUCCESS => {}
            status => return Err(refused(status)),
        }
        // The thunk numbers only the nodes that it can use, and old releases do not tell their KFD ids.
        for number in 0..system.nodes {
            let mut node = ThunkNode([0; _]);
            let mut properties = ptr::null();
            if (thunk.node)(number, &mut node) == abi::SUCCESS
                && let Some(minor) = render_minor(&node, render_minors)
                && (thunk.counters)(number, &mut properties) == abi::SUCCESS
            {
                found.insert(minor, copy_blocks(properties));
            }
        }
        (thunk.release)();
        (thunk.close)();
    }
    Ok(found)
}

fn render_minor(ThunkNode(words): &ThunkNode, wanted: &[u32]) -> Option<u32> {
    let pairs = words.iter().zip(&words[abi::WORDS_FROM_VENDOR_TO_RENDER_MINOR..]);
    pairs
        .filter(|&(&ids, _)| ids as u16 == abi::AMD_VENDOR_ID)
        .map(|(_, &minor)| minor)
        .find(|minor| wanted.contains(minor))
}

fn load(path: &Path) -> Result<Thunk, String> {
    let library = Library::open(path, RTLD_LOCAL)?;
    // SAFETY: Each field's type is that function's signature in hsakmt.h.
    unsafe {
        Ok(Thunk {
            open: library.function(c"hsaKmtOpenKFD")?,
            close: library.function(c"hsaKmtCloseKFD")?,
            acquire: library.function(c"hsaKmtAcquireSystemProperties")?,
            release: library.function(c"hsaKmtReleaseSystemProperties")?,
            node: library.function(c"hsaKmtGetNodeProperties")?,
            counters: library.function(c"hsaKmtPmcGetCounterProperties")?,
        })
    }
}

/// # Safety
///
/// `properties` must be what the thunk returned, and the thunk still open.
unsafe fn copy_blocks(properties: *const ThunkProperties) -> Vec<Block> {
    let mut blocks = Vec::new();
    // SAFETY: Blocks and their counters lie end to end, aligned to 4, as their counts say.
    unsafe {
        let mut next = properties.add(1).cast::<ThunkBlock>();
        for _ in 0..(*properties).blocks {
            let block = *next;
            let counters = slice::from_raw_parts(next.add(1).cast::<ThunkCounter>(), block.counters as usize);
            let name = abi::THUNK_BLOCKS.iter().find(|&&(uuid, _)| uuid == block.uuid);
            blocks.push(Block {
                name: name.map_or_else(|| format!("{:08x}", block.uuid).into(), |&(_, name)| name.into()),
                counter_ids: counters.iter().map(|counter| counter.id).collect(),
                slots: Some(block.slots),
                privileged: counters.first().map(|counter| counter.kind < abi::FIRST_UNPRIVILEGED_TYPE),
            });
            next = counters.as_ptr_range().end.cast();
        }
    }
    blocks
}
