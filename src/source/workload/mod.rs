//! Who uses the GPUs: the processes that do, and what the kubelet and Slurm have handed out.

mod cgroup;
mod evictions;
mod fdinfo;
mod gres;
mod kfd;
mod kubelet;
mod kubelet_pace;
mod naming;
mod placing;
mod process;
mod processes;
mod prolog;
mod reader;
mod scan;
mod schedulers;
mod tracked;
mod usage;
mod users;
mod watch;

pub use kubelet::Kubelet;
pub use processes::Processes;
pub use prolog::Prolog;
pub use watch::OwnerWatcher;

#[cfg(any(test, fuzzing))]
pub const PARSERS: &[crate::testing::Parser] = {
    use crate::testing::Parser::{Bytes, Text};
    &[
        Text(
            "1:cpu:/slurm/uid_1/job_47/step_0\n0::/pod0123456789abcdef0123456789abcdef/crio-\
            0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef.scope",
            |text| _ = cgroup::parse(text),
        ),
        Text(
            "drm-driver:\tamdgpu\ndrm-client-id:\t7\ndrm-pdev:\t0000:05:00.0\ndrm-memory-gtt:\t2 KiB\ndrm-engine-gfx:\t1 ns",
            |text| _ = fdinfo::parse(text),
        ),
        Text("train-0_team_main-0123456789abcdef.log", |text| _ = naming::pod_of_log(text)),
        Text(r#"{"SLURM_JOB_ID": "4711", "SLURM_JOB_USER": "ada"}"#, |text| _ = prolog::parse_amds(0, text)),
        Text("SLURM_JOB_ID=4\nSLURM_JOB_GPUS=2,3\nSLURM_JOB_NAME=a", |text| _ = prolog::parse_own(text)),
        Bytes(
            || vec![b"\n\x28\n\x01a\x12\x01b\x1a\x20\n\x01c\x12\x1b\n\x0bamd.com/gpu\x12\x0c0000:05:00.0".into()],
            |bytes| _ = prost::Message::decode(bytes).map(|listed| kubelet::allocations(&listed)),
        ),
    ]
};
