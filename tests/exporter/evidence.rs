//! What is evidence of a fault, and what only looks like it.

use std::fs;

use crate::{
    support::{Gpu, Machine, Model, State},
    verdicts::{node, verdict},
};

#[test]
fn check_alone_cannot_tell_of_a_gpu_that_is_too_hot_just_now() {
    let machine = node(2);
    machine.set(0, &[("temperature_hotspot", 104)]);
    let check = machine.run(&["check"]);
    assert_eq!(check.status.code(), Some(2), "{}", check.output);
    assert!(check.output.contains("GPU 0 may have the problem temperature"), "{}", check.output);
    machine.run(&["check", "--health.ignore", "temperature"]).succeeded();
}

#[test]
fn the_memorys_error_count_is_left_unread_where_that_could_lose_a_bad_page() {
    for (device_id, file, content, is_read) in [
        (0x740f, "fw_version/smc_fw_version", "0x00442900", false),
        (0x740f, "fw_version/smc_fw_version", "", false),
        (0x740f, "fw_version/smc_fw_version", "0x00442a00", true),
        (0x7448, "ras/schema", "schema: 0x8", false),
        (0x7448, "ras/schema", "schema: 0x7", true),
        (0x74a1, "ras/schema", "schema: 0x8", true),
    ] {
        let machine = Machine::with([Gpu { device_id, ..Gpu::new(0, Model::Mi300x) }]);
        machine.put(0, file, content);
        let watch = machine.watch(0, &["ras"]);
        let blocks = machine.once().labels("amd_gpu_ecc_errors_total", "block").join(" ");
        assert_eq!([blocks.contains("umc"), watch.touched().contains("umc_err_count")], [is_read; 2], "{content}");
        assert!(blocks.contains("gfx"));
        assert_eq!(machine.run(&["check"]).succeeded().contains("ECC counts are not read"), !is_read);
    }
}

#[test]
fn a_limit_of_no_bad_pages_is_no_limit_even_if_an_earlier_release_has_saved_it() {
    let (machine, state) = (node(1), State::new());
    machine.log(0, &["Saved bad pages 1 reaches threshold value 0"]);
    assert_eq!(verdict(&state.scrape(&machine)), "//");
    let standing = r#""standing":{"bad_page_limit":"Saved bad pages 1 reaches threshold value 0"}"#;
    let saved = state.text().replace(r#""standing":{}"#, standing);
    assert_ne!(saved, state.text());
    fs::write(state.file(), saved).unwrap();
    assert_eq!(verdict(&state.scrape(&machine)), "//");
}

#[test]
fn all_ones_from_a_sleeping_gpu_are_no_errors() {
    let machine = node(1);
    machine.log(0, &["1048560 uncorrectable hardware errors detected in umc block"]);
    machine.put(0, "ras/umc_err_count", "ue: 1048560\nce: 1048562\n");
    let scrape = machine.once();
    assert_eq!(verdict(&scrape), "//");
    scrape.expect(r#"amd_gpu_ecc_errors_total{block="umc",severity="correctable"} 2"#);
}

#[test]
fn a_gpu_that_cannot_wake_is_unfit_and_a_display_hang_drains_nothing() {
    let machine = Machine::one(Model::Radeon);
    machine.log(0, &["[drm] *ERROR* [CRTC:80:crtc-0] flip_done timed out", "IB test failed on vcn_dec_0 (-110)."]);
    assert_eq!(verdict(&machine.once()), "//");
    machine.put(0, "power/runtime_status", "suspended\n");
    machine.log(0, &["not ready 65535ms after resume; giving up"]);
    assert_eq!(verdict(&machine.once()), "device_lost//reboot");
}

#[test]
fn a_missing_firmware_file_never_calls_for_a_new_card() {
    let (machine, state) = (node(1), State::new());
    machine.unbind(0, None);
    for boot in 1..=4 {
        machine.boot(boot);
        let missing = "Direct firmware load for amdgpu/psp_13_0_6_sos.bin failed with error -2";
        machine.log(0, &[missing, "Fatal error during GPU init"]);
        assert_eq!(verdict(&state.scrape(&machine)), "init_failed no_driver//reboot");
    }
}
