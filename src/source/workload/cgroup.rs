//! What a process's cgroups tell of its owner.
//!
//! Inside a cgroup namespace a path is relative, and lacks the ancestors that it shares with us. So only components are
//! matched, never prefixes.

use super::schedulers::{self, Job};
use crate::{host::file, model::Text};

#[derive(Debug, Default, PartialEq)]
pub struct Clues {
    pub job: Option<Job>,
    /// Only Slurm on cgroup v1 tells it.
    pub uid: Option<u32>,
    /// The outermost first.
    pub container_ids: Vec<Text>,
    /// One that runs a whole system, with units of its own. It has a name and no id.
    pub system_container: Option<Text>,
    pub in_pod: bool,
    pub unit: Option<Text>,
}

/// On cgroup v1, each clue is taken from the first hierarchy that has it.
pub fn parse(text: &str) -> Clues {
    let mut clues = Clues::default();
    for path in text.lines().filter_map(|line| line.trim().splitn(3, ':').nth(2)) {
        let parts: Vec<_> = path.trim_end_matches(" (deleted)").split('/').collect();
        clues.job = clues.job.or_else(|| schedulers::job_of(&parts));
        clues.uid = clues.uid.or_else(|| parts.iter().find_map(|part| part.strip_prefix("uid_")?.parse().ok()));
        clues.in_pod |= parts.iter().any(|part| is_pod(part));
        if clues.container_ids.is_empty() {
            clues.container_ids = parts.iter().filter_map(|part| container_id(part)).collect();
        }
        clues.system_container = clues.system_container.or_else(|| parts.windows(2).find_map(system_container));
        let is_unit = |part: &&&str| part.ends_with(".service") || part.ends_with(".scope");
        clues.unit = clues.unit.or_else(|| file::label(parts.iter().rfind(is_unit)?));
    }
    clues
}

fn is_pod(part: &str) -> bool {
    let uid = part.rsplit_once("pod").map_or("", |(_, rest)| rest.split('.').next().unwrap_or(rest));
    matches!(uid.len(), 32 | 36) && uid.bytes().all(|c| c.is_ascii_hexdigit() || c == b'-' || c == b'_')
}

/// `ID`, `RUNTIME-ID[.scope]` or `SLICE:RUNTIME:ID`. A container's monitor is not in it.
fn container_id(part: &str) -> Option<Text> {
    let id = part.trim_end_matches(".scope").rsplit(['-', ':']).next()?;
    (id.len() == 64 && id.bytes().all(|c| c.is_ascii_hexdigit()) && !part.contains("conmon")).then(|| id.into())
}

/// Of LXC, Incus, Proxmox, systemd-nspawn and libvirt. `pair` is a cgroup and its child.
fn system_container(pair: &[&str]) -> Option<Text> {
    let of_machine = |unit: &str| {
        let of_nspawn = unit.strip_prefix("systemd-nspawn@").and_then(|name| name.strip_suffix(".service"));
        Some(of_nspawn.or_else(|| unit.strip_prefix("machine-")?.strip_suffix(".scope"))?.replace("\\x2d", "-"))
    };
    match *pair {
        ["lxc" | "lxc.payload", name] => file::label(name),
        [unit, "payload"] => file::label(&of_machine(unit)?),
        [_, unit] if unit.starts_with("machine-lxc") => file::label(&of_machine(unit)?),
        [_, part] => file::label(part.strip_prefix("lxc.payload.")?),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::mutations;

    const ID: &str = "0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef";

    fn of(path: &str) -> Clues {
        let uid = "6f1c2a3b-1111-2222-3333-444455556666";
        let escaped = "6f1c2a3b_1111_2222_3333_444455556666";
        parse(&format!(
            "0::{}\n",
            path.replace("U_ID", escaped).replace("podUID", &format!("pod{uid}")).replace("<ID>", ID)
        ))
    }

    #[test]
    fn every_shape_of_slurm_gives_its_job() {
        for path in [
            "/slurm/uid_1001/job_4711/step_0/task_0",
            "/slurm_node7/uid_1001/job_4711",
            "/system.slice/slurmstepd.scope/job_4711/step_batch/user/task_0",
            "/system.slice/node7_slurmstepd.scope/job_4711/step_extern/user/task_special",
            "/../slurmstepd.scope/job_4711/step_0/user/task_0",
            "/../../../../job_4711/step_0/user/task_0",
        ] {
            assert_eq!(of(path).job, Some(Job::Id("4711".into())), "{path}");
        }
        let sluid = of("/system.slice/slurmstepd.scope/sEKNKTV3WPV500/step_0/user/task_0");
        assert_eq!(sluid.job, Some(Job::Sluid("sEKNKTV3WPV500".into())));
        for path in ["/system.slice/slurmd.service", "/ci/job_7", "/user.slice/user@1000.service/job_7/step_0"] {
            assert_eq!(of(path).job, None, "{path}");
        }
        let v1 =
            parse("3:name=systemd:/system.slice/slurmd.service\r\n2:cpu:/\r\n1:devices:/slurm/uid_7/job_9/step_0\r\n");
        assert_eq!((v1.job, v1.uid), (Some(Job::Id("9".into())), Some(7)));
    }

    #[test]
    fn every_runtime_gives_its_container() {
        for (path, in_pod) in [
            ("/kubepods/burstable/podUID/<ID>", true),
            (
                "/kubepods.slice/kubepods-besteffort.slice/kubepods-besteffort-podU_ID.slice/cri-containerd-<ID>.scope",
                true,
            ),
            ("/kubepods.slice/kubepods-podU_ID.slice/crio-<ID>.scope/container", true),
            ("/system.slice/containerd.service/kubepods-podU_ID.slice:cri-containerd:<ID>", true),
            ("/../../podUID/<ID>", true),
            ("/docker/<ID>", false),
            ("/system.slice/docker-<ID>.scope", false),
            ("/machine.slice/libpod-<ID>.scope/container", false),
            ("/libpod_parent/libpod-<ID>", false),
        ] {
            let clues = of(path);
            assert_eq!((clues.container_ids, clues.in_pod), (vec![ID.into()], in_pod), "{path}");
        }
        assert_eq!(of("/machine.slice/libpod-conmon-<ID>.scope").container_ids, [""; 0]);
    }

    #[test]
    fn a_system_container_has_its_name_and_its_monitor_has_none() {
        for (path, name) in [
            ("/lxc/201/ns/system.slice/inference.service", Some("201")),
            ("/../../lxc/201", Some("201")),
            ("/lxc.payload.web/system.slice/inference.service", Some("web")),
            ("/lxc.payload/web/init.scope", Some("web")),
            ("/user.slice/user@1000.service/app.slice/run-r1.scope/lxc.payload.web", Some("web")),
            ("/machine.slice/systemd-nspawn@web.service/payload/system.slice/a.service", Some("web")),
            ("/machine.slice/machine-my\\x2dweb.scope/payload", Some("my-web")),
            ("/machine.slice/machine-lxc\\x2d42\\x2dweb.scope/libvirt", Some("lxc-42-web")),
            ("/lxc.monitor.web", None),
            ("/lxc.monitor/201", None),
            ("/machine.slice/systemd-nspawn@web.service/supervisor", None),
            ("/system.slice/a.service/payload", None),
        ] {
            assert_eq!(of(path).system_container.as_deref(), name, "{path}");
        }
    }

    #[test]
    fn the_innermost_unit_counts() {
        assert_eq!(of("/user.slice/user@1000.service/app.slice/ollama.service/sub").unit.unwrap(), "ollama.service");
        assert_eq!(of("/"), Clues::default());
    }

    #[test]
    fn damaged_paths_give_only_what_they_hold() {
        for bytes in mutations(format!("0::/slurm/uid_1/job_47/step_0/docker-{ID}.scope").as_bytes()) {
            let text = String::from_utf8_lossy(&bytes);
            let Clues { container_ids, unit, .. } = parse(&text);
            assert!(
                container_ids
                    .iter()
                    .chain(&unit)
                    .all(|name| text.contains(name.as_str()) && !name.contains(char::is_control))
            );
        }
    }
}
