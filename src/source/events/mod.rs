//! Faults as the kernel tells of them: its log, DRM's uevents, and the traces that they leave on the PCI bus.

mod decoder;
mod kernel_log;
mod lost_in_reset;
mod message;
mod probes;
mod record;
pub mod saved;
mod syslog;
mod traces;
mod uevents;
mod watcher;

pub use watcher::EventWatcher;

#[cfg(any(test, fuzzing))]
pub const PARSERS: &[crate::testing::Parser] = {
    use crate::testing::Parser::{Bytes, Text};
    &[
        Bytes(|| vec![saved::SAMPLE.into()], |bytes| _ = saved::read(bytes, &mut |_, _| Ok(()))),
        Text("<3>[   12.000001] amdgpu 0000:05:00.0: GPU reset begin!\n<3>[   12.000001] x", |text| {
            _ = record::of_syslog(text).count()
        }),
        Text("change@/x\0DEVPATH=/devices/0000:05:00.0/drm/card1\0WEDGED=none\0PID=7\0TASK=a", |text| {
            _ = uevents::parse(text, 0.0)
        }),
    ]
};
