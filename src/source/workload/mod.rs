//! Who uses the GPUs: the processes that do, and what the kubelet and Slurm have handed out.

mod cgroup;
mod fdinfo;
mod kfd;
pub mod kubelet;
mod naming;
mod process;
mod processes;
pub mod prolog;
mod scan;
mod slots;
mod tracked;
mod usage;

pub use processes::{Options, Processes};
pub use slots::Slots;
