//! Readings that explain a slow job: the node's power limit, evictions and the host's settings.

use std::fs;

use crate::support::{Machine, eventually};

#[test]
fn one_gpu_tells_of_the_nodes_power_limit_and_all_are_held_by_it() {
    const HELD: &str = r#"amd_gpu_throttle_active{reason="node_power"}"#;
    for folder in ["board", "board/npm"] {
        let machine = Machine::mi300x(2, (1, 9), 1);
        fs::create_dir_all(machine.file(0, folder)).unwrap();
        let at = |drawn: u32, limit: u32| {
            machine.put(0, &format!("{folder}/node_power"), format!("{drawn}\n"));
            machine.put(0, &format!("{folder}/cur_node_power_limit"), format!("{limit}\n"));
            let scrape = machine.once();
            ["amd_node_power_watts", "amd_node_power_limit_watts", HELD].map(|selector| scrape.values(selector))
        };
        assert_eq!(at(3492, 2600), [vec![3492.0], vec![2600.0], vec![1.0; 2]]);
        assert_eq!(at(3492, 8000)[2], [0.0; 2]);
        for unmanaged in [0, u32::MAX] {
            assert_eq!(at(unmanaged, unmanaged).concat(), [0.0; 0]);
        }
    }
}

#[test]
fn an_eviction_of_a_jobs_two_processes_counts_once() {
    const EVICTED: &str = r#"amd_gpu_workload_evicted_seconds_total{job_id="12"}"#;
    let machine = Machine::mi300x(1, (1, 9), 1);
    for pid in [700, 701] {
        machine.start_rocm(pid, "/slurm/uid_1001/job_12/step_0", &[(0, 0, 1 << 30)]);
    }
    let server = machine.serve(&[]);
    assert_eq!(server.scrape().value(EVICTED), 0.0);
    for pid in [700, 701] {
        machine.write(&format!("sys/class/kfd/kfd/proc/{pid}/stats_40000/evicted_ms"), "2500\n");
    }
    assert_eq!(eventually("it rises", || Some(server.scrape().value(EVICTED)).filter(|seconds| *seconds > 0.0)), 2.5);
}

#[test]
fn host_settings_are_spelt_as_the_kernel_spells_them_and_an_unread_one_is_left_out() {
    let machine = Machine::mi300x(1, (1, 9), 1);
    machine.write("proc/cmdline", "ro iommu=off amd_iommu=on iommu.passthrough=1\n");
    machine.write("sys/kernel/mm/transparent_hugepage/enabled", "always [madvise] never\n");
    machine.once().expect(
        r#"amd_node_setting_info{setting="iommu",value="pt"} 1
        amd_node_setting_info{setting="transparent_hugepage",value="madvise"} 1
        amd_node_setting_info{setting="numa_balancing"} absent"#,
    );
}
