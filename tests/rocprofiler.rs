//! AMD's real headers, and its real thunk on the simulator. Needs `tests/tools/install rocm rocprofiler`.

#[path = "../src/source/counters/abi.rs"]
#[allow(dead_code, reason = "only its layouts are used")]
mod abi;
mod support;

use std::{fs, mem::offset_of, process::Command};

use serde_json::json;
use support::{BINARY, Chip, Machine, Run, Sdk, THUNKS, on_node, sdk::ROCM_7_2, thunk_blocks, thunk_machine, tools};

fn include_flag() -> String {
    let folder = tools().join("triton/backends/amd/include");
    assert!(folder.is_dir(), "run first: tests/tools/install rocprofiler");
    format!("-I{}", folder.display())
}

/// For each field, ours and AMD's name.
macro_rules! offsets {
    ($ours:ident = $theirs:ident { $($field:ident = $their_field:ident),* }) => {
        vec![$((concat!("offsetof(", stringify!($theirs), ", ", stringify!($their_field), ")"), offset_of!(abi::$ours, $field))),*]
    };
}

#[test]
fn our_layouts_and_numbers_are_those_of_amds_headers() {
    let facts = [
        offsets!(Agent = rocprofiler_agent_v0_t {
            size = size, handle = id, kind = type, simd_count = simd_count, num_xcc = num_xcc, cu_count = cu_count,
            gfx_target_version = gfx_target_version, fw_version = fw_version, gpu_id = gpu_id, name = name, node_id = node_id
        }),
        offsets!(ConfigureResult = rocprofiler_tool_configure_result_t {
            size = size, initialize = initialize, finalize = finalize, data = tool_data
        }),
        offsets!(Dimension = rocprofiler_counter_record_dimension_info_t { name = name, size = instance_size, id = id }),
        offsets!(Record = rocprofiler_counter_record_t { id = id, value = counter_value }),
        offsets!(ThunkSystem = HsaSystemProperties { nodes = NumNodes }),
        offsets!(ThunkProperties = HsaCounterProperties { blocks = NumBlocks }),
        offsets!(ThunkBlock = HsaCounterBlockProperties { uuid = BlockId, counters = NumCounters, slots = NumConcurrent }),
        offsets!(ThunkCounter = HsaCounter { kind = Type, id = CounterId }),
        vec![
            ("offsetof(rocprofiler_agent_v0_t, logical_node_type_id)", size_of::<abi::Agent>()),
            ("sizeof(rocprofiler_tool_configure_result_t)", size_of::<abi::ConfigureResult>()),
            ("sizeof(rocprofiler_counter_record_dimension_info_t)", size_of::<abi::Dimension>()),
            ("sizeof(rocprofiler_counter_record_t)", size_of::<abi::Record>()),
            ("sizeof(rocprofiler_status_t)", size_of::<abi::Status>()),
            ("sizeof(rocprofiler_counter_id_t)", size_of::<abi::Handle>()),
            ("sizeof(rocprofiler_context_id_t)", size_of::<abi::Handle>()),
            ("sizeof(rocprofiler_counter_config_id_t)", size_of::<abi::Handle>()),
            ("sizeof(rocprofiler_user_data_t)", size_of::<u64>()),
            ("sizeof(HsaSystemProperties)", size_of::<abi::ThunkSystem>()),
            ("offsetof(HsaCounterProperties, Blocks)", size_of::<abi::ThunkProperties>()),
            ("offsetof(HsaCounterBlockProperties, Counters)", size_of::<abi::ThunkBlock>()),
            (
                "offsetof(HsaNodeProperties, DrmRenderMinor) - offsetof(HsaNodeProperties, VendorId)",
                4 * abi::WORDS_FROM_VENDOR_TO_RENDER_MINOR,
            ),
            ("sizeof(HsaCounter)", size_of::<abi::ThunkCounter>()),
            ("ROCPROFILER_STATUS_SUCCESS", abi::SUCCESS as usize),
            ("ROCPROFILER_STATUS_ERROR_OUT_OF_RESOURCES", abi::ARRAY_TOO_SMALL as usize),
            ("ROCPROFILER_STATUS_ERROR_AGENT_ARCH_NOT_SUPPORTED", abi::ARCHITECTURE_UNSUPPORTED as usize),
            ("ROCPROFILER_AGENT_INFO_VERSION_0", abi::AGENT_VERSION_0 as usize),
            ("ROCPROFILER_COUNTER_INFO_VERSION_0", abi::COUNTER_INFO_VERSION_0 as usize),
            ("ROCPROFILER_AGENT_TYPE_GPU", abi::GPU_AGENT as usize),
            ("((HSA_ENGINE_ID){.Value = ~0u}).ui32.uCode", abi::CP_FIRMWARE_MASK as usize),
            ("HSA_PROFILE_TYPE_NONPRIV_IMMEDIATE", abi::FIRST_UNPRIVILEGED_TYPE as usize),
        ],
    ];
    let uuid =
        |(uuid, name): (u32, &str)| (format!("HSA_PROFILEBLOCK_AMD_{}.Data1", name.to_uppercase()), uuid as usize);
    // These two have left the header.
    let in_header = abi::THUNK_BLOCKS.into_iter().filter(|(_, name)| !["iommuv2", "kernel_driver"].contains(name));
    let facts: Vec<_> =
        facts.concat().into_iter().map(|(what, ours)| (what.to_owned(), ours)).chain(in_header.map(uuid)).collect();

    let folder = tempfile::tempdir().unwrap();
    let (source, program) = (folder.path().join("facts.c"), folder.path().join("facts"));
    let includes = ["stddef.h", "stdio.h", "rocprofiler-sdk/agent.h", "rocprofiler-sdk/registration.h"]
        .map(|header| format!("#include <{header}>\n"));
    let prints: String = facts.iter().map(|(what, _)| format!("printf(\"%zu\\n\", (size_t)({what}));\n")).collect();
    fs::write(&source, format!("{}int main(void) {{\n{prints}}}\n", includes.concat())).unwrap();
    Run::of(Command::new("cc").arg(include_flag()).arg(source).arg("-o").arg(&program)).succeeded();
    let printed = Run::of(&mut Command::new(program));
    let theirs = facts
        .iter()
        .zip(printed.succeeded().lines())
        .map(|((what, _), number)| (what.clone(), number.parse().unwrap()));
    assert_eq!(facts, theirs.collect::<Vec<_>>());
}

#[test]
fn the_stand_in_gives_the_same_counts_when_it_is_built_on_amds_headers() {
    let machine = Machine::mi300x(2, (1, 9), 2);
    let [own, amds] = [&[][..], &["-DAMD_HEADERS", &include_flag()]].map(|flags| {
        let chip = |gpu| Chip { firmware: 185 + gpu as u32, ..Chip::mi300x() };
        let mut scrape = Sdk::build(&machine, ROCM_7_2, flags, chip).once(&machine, &[]);
        scrape.0.retain(|(name, _), _| !name.contains("second"));
        scrape
    });
    assert_eq!((amds.reasons(0), amds.count("amd_gpu_pmc_events_total")), (vec!["old_firmware"], 1200));
    assert_eq!(own.gpu_differences(&amds), [""; 0]);
}

#[test]
fn without_the_sdk_the_thunk_lists_each_gpus_blocks() {
    // Hawaii, Tonga, MI300X, RDNA 2 and RDNA 3.
    let machine =
        thunk_machine(&[(0x67a0, 70_001), (0x6920, 80_002), (0x74a1, 90_402), (0x73bf, 100_300), (0x744c, 110_000)]);
    for thunk in THUNKS {
        let gpus = thunk_blocks(thunk, &machine);
        let of_sq = |key: &str| {
            json!(gpus.iter().map(|(_, blocks)| blocks.get("sq").map(|sq| sq[key].clone())).collect::<Vec<_>>())
        };
        assert_eq!(of_sq("counter_count"), json!([246, null, 301, 512, null]));
        assert_eq!(of_sq("slots"), json!([8, null, 16, 16, null]));
        assert_eq!(of_sq("privileged"), json!([false, null, false, false, null]));
        assert_eq!(gpus[2].0["source"], "libhsakmt");
        assert_eq!(gpus[2].1["grbm"]["counter_ids"], json!(Vec::from_iter(0..38)));
        assert!(gpus[4].0["why_no_blocks"].as_str().unwrap().contains("no table"));

        let text = on_node(thunk, &machine, &[BINARY, "list", "--counters", "--devices", "2"]);
        assert!(
            ["need rocprofiler-sdk", "On device 2: from libhsakmt"]
                .iter()
                .all(|words| text.succeeded().contains(words))
        );
        let scrape = on_node(thunk, &machine, &[BINARY, "once", "--counters", "default"]).scrape();
        scrape.expect_uncounted(2, "no_sdk");
        scrape.expect(
            r#"amd_gpu_pmc_block_counters{device="2",block="tcc",source="libhsakmt",privileged="false"} 236
            amd_gpu_pmc_block_slots{device="2",block="tcc",source="libhsakmt"} 10"#,
        );
    }
}

#[test]
fn the_iommus_block_is_privileged() {
    let machine = thunk_machine(&[(0x9874, 80_001)]);
    let folder = machine.root().join("sys/class/kfd/kfd/topology/nodes/0/perf/iommu");
    fs::create_dir_all(&folder).unwrap();
    fs::write(folder.join("max_concurrent"), "4\n").unwrap();
    let events = machine.root().join("sys/bus/event_source/devices/amd_iommu/events");
    fs::create_dir_all(&events).unwrap();
    for (name, code) in [("mem_pass_untrans", 1), ("mem_trans_total", 5)] {
        fs::write(events.join(name), format!("csource={code:#04x}\n")).unwrap();
    }
    let blocks = &thunk_blocks("thunk-5.2", &machine)[0].1;
    let iommu = &blocks["iommuv2"];
    assert_eq!(
        json!([iommu["counter_count"], iommu["slots"], iommu["privileged"], blocks["sq"]["privileged"]]),
        json!([2, 4, true, false])
    );
}
