//! What each of the driver's lines means, alone and beside others.

use crate::saved_logs::{GPU, OTHER, events, explain};

#[test]
fn each_wording_old_and_new_gives_its_kind_and_cause() {
    for (expected, messages) in [
        (
            "page_fault 05 application",
            &["[mmhub] page fault (pasid:7)", "[gfxhub0] retry page fault (pasid:7)", "GPU fault detected: 146"][..],
        ),
        ("page_fault 05 unknown", &["[gfxhub] page fault (src_id:0 pasid:0, for process  pid 0 thread  pid 0)"]),
        (
            "illegal_command 05 application",
            &["Illegal opcode in command stream", "Illegal instruction in SDMA command stream"],
        ),
        (
            "shader_error 05 application",
            &["sq_intr: error, detail 0x0, type 1, sh 1", "sq_intr: error, se 0, cu_id 1, err_type 2"],
        ),
        ("shader_error 05 hardware", &["sq_intr: error, se 0, cu_id 1, err_type 3"]),
        (
            "ring_timeout 05 application",
            &["ring gfx_0.0.0 timeout, signaled seq=1", "ring gfx timeout, but soft recovered"],
        ),
        ("queue_reset 05 application", &["Ring comp_1.1.0 reset succeeded", "queue id 0x3 at pasid 9 is reset"]),
        ("queue_reset 05 application a b", &["Queues reset on process a b tid 7 thread c pid 8"]),
        (
            "preemption_failed 05 unknown",
            &["XCC 3: Queue preemption failed for queue", "cp queue preemption time out."],
        ),
        (
            "firmware_timeout 05 unknown",
            &["MES(0, 1) failed to respond to msg=3", "MES failed to response msg=3", "SMU: No response"],
        ),
        (
            "firmware_timeout 05 unknown",
            &["SMU: I'm not done with your previous command", "Failed to send message 0x26, response 0x0"],
        ),
        ("gpu_reset 05 operator", &["GPU reset begin!. Source:  5"]),
        (
            "reset_failed 05 hardware",
            &["PCIe error recovery failed, err:-19", "ASIC reset failed with error, -62", "GPU Recovery Failed: -62"],
        ),
        (
            "reset_failed 05 hardware",
            &["VF is in an unrecoverable state.", "PCIe error recovery failed, err:-62", "GPU jobs stop begin!"],
        ),
        ("init_failed 05 unknown", &["probe with driver amdgpu failed with error -22"]),
        (
            "init_failed 05 hardware",
            &["xgmi reset on init: reset failed with error, -62", "IB test failed on gfx_0.0.0 (-110)."],
        ),
        (
            "ring_timeout 05 unknown",
            &[
                "IB test failed on vcn_dec_0 (-110).",
                "ring gfx timeout, signaled seq=1, for process  pid 0 thread  pid 0",
            ],
        ),
        (
            "device_lost 05 hardware",
            &[
                "not ready 65535ms after resume; giving up",
                "pci_channel_io_perm_failure: state(3)!!",
                "Unable to change power state from D3cold to D0, device inaccessible",
            ],
        ),
        ("display_hang 05 unknown", &["flip_done timed out", "[CRTC:80:crtc-0] commit wait timed out"]),
        ("preemption_failed 05 unknown", &["cp queue pipe 1 queue 2 preemption failed"]),
        ("firmware_timeout 05 unknown", &["psp command (0x6) failed and response status is (0x0)"]),
        (
            "page_fault 05 application Racer:cs0",
            &["[gfxhub] page fault (pasid:9, for process  pid 20 thread Racer:cs0 pid 21)"],
        ),
        (
            "",
            &[
                "GPU recovery disabled.",
                "not ready 1023ms after resume; waiting",
                "1048560 uncorrectable hardware errors detected in umc block",
            ],
        ),
        ("", &["Saved bad pages 1 reaches threshold value 0", "RAS records:1 exceeds 90% of threshold:0"]),
        ("init_failed 05 hardware", &["amdgpu_device_ip_resume failed (-22)."]),
        ("device_lost 05 hardware", &["device lost from bus!"]),
        ("fatal_interrupt hardware", &["{1} Uncorrectable hardware error(ERREVENT_ATHUB_INTERRUPT) detected!"]),
        (
            "ecc_uncorrectable 05 hardware",
            &["{2} socket: 0, die: 1, 2 new uncorrectable hardware errors detected in umc block"],
        ),
        ("ecc_correctable 05 hardware", &["socket: 0, die: 1 3 correctable hardware errors detected in gfx block"]),
        (
            "ecc_deferred 05 hardware",
            &["1 deferred hardware errors detected in umc block", "{3} RAS poison is created, no user action"],
        ),
        (
            "poison_consumed 05 hardware",
            &["poison is consumed by client 10", "{3} sdma RAS poison consumption is issued!"],
        ),
        ("bad_page_warning 05 hardware", &["RAS records:120 exceeds 90% of threshold:128"]),
        (
            "bad_page_limit 05 hardware",
            &["Saved bad pages 128 reaches threshold value 128", "RAS records:130 exceed threshold:128"],
        ),
        (
            "pcie_error 05 hardware",
            &["AER: aer_status: 0x00000001", "PCIe Bus Error: severity=Uncorrected (Fatal), type=x"],
        ),
        ("thermal_throttle 05 hardware", &["WARN: GPU is throttled, expect performance decrease. PPT and HBM."]),
        ("thermal_shutdown 05 hardware", &["ERROR: System is going to shutdown due to GPU HW CTF!"]),
        (
            "",
            &[
                "WARN: GPU is throttled, expect performance decrease. PPT.",
                "Failed to send message 0x26, response 0xfe",
            ],
        ),
        (
            "",
            &["GPU reset succeeded, trying to resume", "Ring gfx reset failed", "ring gfx uses VM inv eng 0 on hub 0"],
        ),
        (
            "",
            &[
                "7 correctable hardware errors detected in total in umc block",
                "0 uncorrectable hardware errors detected in gfx block",
            ],
        ),
    ] {
        for (message, prefix) in
            messages.iter().flat_map(|message| ["", "amdgpu: ", "[drm] *ERROR* "].map(|prefix| (message, prefix)))
        {
            assert_eq!(events(&format!("{GPU} {prefix}{message}")).concat(), expected, "{prefix}{message}");
        }
    }
}

#[test]
fn the_lines_of_an_incident_are_joined_and_no_gpu_is_blamed_on_a_guess() {
    let (timeout, process) = (
        "[drm:a [amdgpu]] *ERROR* ring gfx timeout, signaled",
        "[drm:a [amdgpu]] *ERROR* Process information: process game pid 7 thread b pid 8",
    );
    let both = format!("[0.0] {GPU} hello\n[0.0] {OTHER} hello\n");
    for (log, expected) in [
        (format!("[9.0] {timeout}\n[9.0] {process}\n[9.1] {OTHER} GPU reset begin!"), &["ring_timeout 15 application game", "gpu_reset 15 unknown"][..]),
        (format!("[9.0] {timeout}\n[99.0] {OTHER} GPU reset begin!"), &["ring_timeout application", "gpu_reset 15 unknown"]),
        (format!("[9.0] amdgpu: sq_intr: error, type 1\n[9.0] {OTHER} [gfxhub] page fault (pasid:7)"), &["shader_error application", "page_fault 15 application"]),
        (
            format!("[9.0] {GPU} [a] page fault (\n[9.0] {OTHER} [a] page fault (\n[9.0] {GPU}  in process x pid 1 thread x pid 1"),
            &["page_fault 05 application x", "page_fault 15 application"],
        ),
        (
            format!("[9.0] {GPU} GPU reset begin!\n[9.5] {GPU} [a] page fault (\n[19.0] {GPU} GPU reset(1) succeeded!\n[19.0] {OTHER} GPU reset(1) failed"),
            &["gpu_reset 05 unknown", "page_fault 05 unknown", "gpu_reset 15 unknown", "reset_failed 15 hardware"],
        ),
        (
            String::from_iter([(100, 3), (200, 3), (300, 4)].map(|(at, total)| format!("[{at}.0] {GPU} {total} correctable hardware errors detected in umc block\n"))),
            &["ecc_correctable 05 hardware"; 2],
        ),
        ("[9.0] pcieport 0000:03:00.0: PCIe Bus Error: severity=Corrected, type=x\n[9.0] pcieport 0000:03:00.0:   device [1002:1478] error".into(), &["pcie_error hardware"]),
        ("[9.0] amdgpu: probe of 0000:25:00.0 failed with error -12".into(), &["init_failed 25 unknown"]),
        (format!("[9.0] {GPU} SMU: No response\n[9.1] {GPU} GPU recovery disabled."), &["firmware_timeout 05 unknown", "recovery_disabled 05 unknown"]),
        (format!("[9.0] {GPU} GPU reset begin!\n[9.3] {GPU} device lost from bus!"), &["gpu_reset 05 unknown", "device_lost 05 hardware"]),
        (
            format!("[9.0] {GPU} GPU reset begin!\n[9.3] {GPU} device lost from bus!\n[9.3] {OTHER} device lost from bus!\n[29.0] {GPU} GPU reset(1) succeeded!"),
            &["gpu_reset 05 unknown", "device_lost 15 hardware"],
        ),
    ] {
        assert_eq!(events(&format!("{both}{log}")), expected, "{log}");
    }
}

#[test]
fn a_missing_firmware_file_is_no_fault_of_the_hardware() {
    let failure = format!("{GPU} amdgpu: Fatal error during GPU init");
    for missing in
        ["Direct firmware load for amdgpu/a.bin failed with error -2", "firmware: failed to load amdgpu/a.bin (-2)"]
    {
        let log = format!("[6.0] {GPU} {missing}\n[6.1] {failure}");
        assert_eq!(events(&log), ["init_failed 05 unknown"]);
        assert!(explain(log.as_bytes(), &[]).succeeded().contains("the firmware file amdgpu/a.bin is missing"));
        for unrelated in
            [format!("[6.0] {OTHER} {missing}\n[6.1] {failure}"), format!("[6.0] {GPU} {missing}\n[900.0] {failure}")]
        {
            assert_eq!(events(&unrelated), ["init_failed 05 hardware"]);
        }
    }
}

#[test]
fn the_rarer_wordings_of_each_kernel_give_their_kind() {
    for (message, expected) in [
        ("Uncorrectable error detected in UMC inst: 1, chan_idx: 2", "ecc_uncorrectable 05 hardware"),
        ("RAS poison consumption, fall back to gpu reset flow: client id 10", "poison_consumed 05 hardware"),
        ("HIQ MQD's queue_doorbell_id0 is not 0, Queue preemption time out", "preemption_failed 05 unknown"),
        ("late_init of IP block <smu> failed -62", "init_failed 05 hardware"),
        ("resume of IP block <psp> failed -62", "init_failed 05 hardware"),
        ("asic atom init failed!", "init_failed 05 hardware"),
        ("reinit gpus failure", "init_failed 05 hardware"),
        ("xgmi reset on init: prepare for reset failed", "init_failed 05 hardware"),
        ("can't change power state from D3cold to D0 (config space inaccessible)", "device_lost 05 hardware"),
        ("Saved bad pages(200) reaches threshold value(100).", "bad_page_limit 05 hardware"),
        ("Exceeding the bad_page_threshold parameter, disabling the GPU.", "bad_page_limit 05 hardware"),
        (
            "failed send message: TransferTableSmu2Dram (18) param: 0x00000006 response 0xffffffc2",
            "firmware_timeout 05 unknown",
        ),
        ("failed send message: TransferTableSmu2Dram (18) param: 0x00000006 response 0xfffffffb", ""),
        ("No response from smu", "firmware_timeout 05 unknown"),
        ("IB test failed on gfx_0.0.0 (-110).", "init_failed 05 hardware"),
        ("IB test failed on gfx_0.1.0 (-110).", "ring_timeout 05 unknown"),
        ("IB test failed on page0 (-110).", "ring_timeout 05 unknown"),
        ("GPU reset end with ret = -19", "reset_failed 05 unknown"),
    ] {
        assert_eq!(events(&format!("{GPU} {message}")).concat(), expected, "{message}");
    }
}

#[test]
fn the_lines_before_a_failure_can_clear_the_gpu_of_it() {
    for (messages, expected) in [
        (&["Failed to add gfx ip block(GC_HWIP:0xb0500)", "Fatal error during GPU init"][..], "init_failed 05 unknown"),
        (&["invalid lockup_timeout parameter syntax", "Fatal error during GPU init"], "init_failed 05 unknown"),
        (
            &["GPU reset begin!. Source:  5", "resume of IP block <psp> failed -62", "GPU reset(1) succeeded!"],
            "gpu_reset 05 operator",
        ),
        (
            &["pci_channel_io_frozen: state(2)!!", "device lost from bus!", "GPU reset(1) succeeded!"],
            "gpu_reset 05 unknown",
        ),
    ] {
        let log: String = messages.iter().map(|message| format!("{GPU} {message}\n")).collect();
        assert_eq!(events(&log).concat(), expected, "{log}");
    }
}
