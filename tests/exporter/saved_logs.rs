//! `events --kernel-log`: each form in which people save a log.

use std::{fs::File, io::Write};

use serde_json::{Value, json};
use tempfile::NamedTempFile;

use crate::support::{Run, exporter};

pub const GPU: &str = "amdgpu 0000:05:00.0:";
pub const OTHER: &str = "amdgpu 0000:15:00.0:";
const ORDINARY: &str = "[    0.500000] amdgpu 0000:65:00.0: amdgpu: Fetched VBIOS from ROM";
const LOST: &str = "amdgpu 0000:65:00.0: amdgpu: device lost from bus!";

pub fn explain(log: &[u8], flags: &[&str]) -> Run {
    let mut file = NamedTempFile::new().unwrap();
    file.write_all(log).unwrap();
    Run::of(exporter(&["events", "--kernel-log", "-"]).args(flags).stdin(File::open(file.path()).unwrap()))
}

/// Each as its kind, bus, cause, program and AFID, as far as they are known.
pub fn events(log: &str) -> Vec<String> {
    let line = |line: &str| {
        let event: Value = serde_json::from_str(line).unwrap();
        let facts = ["kind", "pci_address", "cause", "program", "afid"].into_iter().filter_map(|key| event.get(key));
        Vec::from_iter(facts.map(Value::to_string)).join(" ").replace("0000:", "").replace(":00.0", "").replace('"', "")
    };
    explain(log.as_bytes(), &["--json"]).succeeded().lines().map(line).collect()
}

#[test]
fn a_log_reads_the_same_in_each_form() {
    for prefix in [
        "",
        "    ",
        "[   12.000001] ",
        "[   12.000001] [  T123] ",
        "[  +0.000012] ",
        "[Mon Mar  9 07:12:05 2026] ",
        "[月  3月  9 07:12:05 2026] ",
        "2026-03-09T07:12:05,000001+00:00 ",
        "<3>[   12.000001] ",
        "kern  :err   : [   12.000001] ",
        "3,18,12000001,-;",
        "Mär 09 07:12:05 node7 kernel: ",
        "Mar  9 07:12:05 node7 kernel: [   12.000001] ",
        "2026-03-09T07:12:05.1+01:00 node7 kernel: ",
        "[   12.000001] node7 kernel: ",
        "kernel: ",
        "> > [   12.000001] ",
        "kern.log.1:812:Mar  9 07:12:05 node7 kernel: ",
        "10.0.0.7: kern:     err: [2026-03-09T07:12:05.1Z]: ",
        "<3>1 2026-03-09T07:12:05Z node7 kernel - - - ",
        "2026-03-09T07:12:05.1Z stdout F [   12.000001] ",
        "some tool that nobody has heard of => ",
    ] {
        let log =
            format!("{prefix}{GPU} [gfxhub] page fault (pasid:7)\n{prefix}{GPU}  Process my app pid 7 thread b pid 8");
        for log in [log.clone(), format!("\u{feff}{}\r\n", log.replace('\n', "\r\n"))] {
            assert_eq!(events(&log), ["page_fault 05 application my app"], "{log}");
        }
    }
}

#[test]
fn in_a_log_without_times_another_drivers_name_is_not_taken_for_the_host() {
    let log = format!("evm: HMAC attrs: 0x1\n{GPU} device lost from bus!");
    let json = explain(log.as_bytes(), &["--json"]).succeeded().to_owned();
    assert!(json.contains("device_lost") && !json.contains("host"), "{json}");
}

#[test]
fn what_a_program_logs_or_names_itself_is_no_event() {
    for start in [
        "Mar 09 07:12:05 node7 app[7]: ",
        "Mar 09 07:12:05 node7 app: kernel: ",
        "11,18,12,-;",
        "<11>[ 1.0] ",
        "user  :err   : [ 1.0] ",
        "Mar  9 07:12:05 node7 user.notice root: ",
        "[ 1.0] a[7]: x\n       ",
    ] {
        assert_eq!(events(&format!("{ORDINARY}\n{start}{GPU} device lost from bus!")), [""; 0], "{start}");
    }
}

#[test]
fn the_text_says_what_to_do_and_a_file_that_is_no_log_is_refused_by_name() {
    let log = format!("[9.5] {GPU} device lost from bus!\n{}\n[9.6] {GPU} device lost from bus!", "x".repeat(1 << 20));
    let text = explain(log.as_bytes(), &[]).succeeded().to_owned();
    assert!(
        text.starts_with("9.5  device_lost on 0000:05:00.0")
            && text.contains("(and 1 more")
            && text.contains("What to do"),
        "{text}"
    );
    assert!(explain(format!("{GPU} hello").as_bytes(), &[]).succeeded().starts_with("No GPU fault"));
    explain(b"\x1f\x8b\x08", &[]).expect_refusal(&["zcat"]);
    explain(b"\xfd7zXZ\0", &[]).expect_refusal(&["xzcat"]);
    Run::of(&mut exporter(&["events", "--kernel-log", "/no/such.log"]))
        .expect_refusal(&["/no/such.log", "No such file"]);
}

#[test]
fn a_long_log_loses_no_event_and_keeps_their_order() {
    let log =
        String::from_iter((1..=3000).map(|pid| {
            format!("[{pid}.0] {GPU} [a] page fault (pasid:1, for process p{pid} pid {pid} thread a pid 1)\n")
        }));
    assert_eq!(events(&log), Vec::from_iter((1..=3000).map(|pid| format!("page_fault 05 application p{pid}"))));
}

#[test]
fn lines_hours_apart_stay_apart_however_the_log_was_copied() {
    let forms: [fn(u32) -> String; _] = [
        |hour| format!("[ {hour}000.000000 <    0.000010>] "),
        |hour| format!("[Mar 9 {hour}:12] "),
        |hour| format!("Mar 09 {hour}:12:05 kernel: "),
        |hour| format!("\x1b[32m[ {hour}000.0] \x1b[0m\x1b[33m"),
        |hour| format!("node7: [ {hour}000.0] "),
        |hour| format!("812:[ {hour}000.0] "),
        |hour| format!("Mar\u{a0}09\u{a0}{hour}:12:05\u{a0}n\u{a0}kernel:\u{a0}"),
        |hour| format!("> [ {hour}000.0] "),
    ];
    for form in forms {
        let log = [10, 12].map(|hour| format!("{}{GPU} ring gfx timeout, signaled seq=1\n", form(hour))).concat();
        assert_eq!(events(&log), ["ring_timeout 05 application"; 2], "{log}");
    }
}

#[test]
fn a_count_starts_again_with_the_driver() {
    let error = format!("{GPU} 1 uncorrectable hardware errors detected in umc block");
    let log = format!(
        "[100.0] {error}\n[3.0] [drm] Initialized amdgpu 3.59.0 for 0000:05:00.0 on minor 1\n[900.0] {error}\n"
    );
    assert_eq!(events(&log).len(), 2);
}

/// Each event's host and time.
fn places(log: impl AsRef<[u8]>) -> Vec<String> {
    let place = |line: &str| {
        let event: Value = serde_json::from_str(line).unwrap();
        ["host", "time"].map(|key| event[key].as_str().unwrap_or("-")).join(" ")
    };
    explain(log.as_ref(), &["--json"]).succeeded().lines().map(place).collect()
}

/// tests/kernel.rs has the same forms from the real tools.
#[test]
fn the_journals_records_are_read_in_each_form_and_only_the_kernels_count() {
    let forms: [fn(&str) -> Vec<u8>; _] = [
        |transport| {
            format!(r#"{{"__REALTIME_TIMESTAMP":"1773040325000000","_HOSTNAME":"n7","_TRANSPORT":"{transport}","MESSAGE":"{LOST}"}}"#).into()
        },
        |transport| {
            let record = json!({"__REALTIME_TIMESTAMP": "1773040325000000", "_HOSTNAME": "n7", "_TRANSPORT": transport, "MESSAGE": LOST.as_bytes()});
            format!("{record:#}").into()
        },
        |transport| {
            format!("2026-03-09T07:12:05Z [s=1;i=2]\n    MESSAGE={LOST}\n    _TRANSPORT={transport}\n    _HOSTNAME=n7")
                .into()
        },
        |transport| {
            let fields = format!(
                "__CURSOR=s=1\n__REALTIME_TIMESTAMP=1773040325000000\n_HOSTNAME=n7\n_TRANSPORT={transport}\nMESSAGE\n"
            );
            [fields.as_bytes(), &(LOST.len() as u64).to_le_bytes(), LOST.as_bytes(), b"\n"].concat()
        },
    ];
    for form in forms {
        let log = [form("syslog"), form("kernel"), form("stdout")].join(&b'\n');
        assert_eq!(places(&log), ["n7 2026-03-09T07:12:05Z"], "{}", String::from_utf8_lossy(&log));
        assert!(explain(&log, &[]).log.contains("a program's and not the kernel's: 2"));
    }
}

#[test]
fn utf_16_and_any_line_ending_read_as_plain_text_does() {
    let log = format!("{ORDINARY}\r\n[ 9.5] {LOST}\r\n");
    let little: Vec<_> = log.encode_utf16().flat_map(u16::to_le_bytes).collect();
    let big: Vec<_> = log.encode_utf16().flat_map(u16::to_be_bytes).collect();
    for saved in
        [[b"\xff\xfe", &little[..]].concat(), [b"\xfe\xff", &big[..]].concat(), little, log.replace('\n', "").into()]
    {
        assert_eq!(places(saved), ["- 9.5"]);
    }
}

#[test]
fn a_log_that_was_not_read_is_not_called_clean() {
    for (log, cause) in [
        (String::new(), "it is empty"),
        ("dmesg: read kernel buffer failed: Operation not permitted".into(), "Operation not permitted"),
        ("-- No entries --".into(), "no line in it"),
        ("modprobe: amdgpu: No such file or directory".into(), "no line in it"),
        ("Mar 09 07:12:05 node7 sshd[7]: Accepted key".into(), "no line in it"),
        ("[    12.345] (II) AMDGPU(0): glamor".into(), "no line in it"),
        ("[    12.345] (II) AMDGPU(0): [drm] Mapped".into(), "no line in it"),
        ("2026-03-09 07:12:05 amdgpu: The CS has been rejected, see dmesg".into(), "no line in it"),
        ("kernel: 6.8.0-45".into(), "no line in it"),
        (format!("n1: {ORDINARY}\nn2: dmesg: read kernel buffer failed: Operation not permitted"), "n2: dmesg"),
        (format!("{ORDINARY}\nn2 | UNREACHABLE! => {{"), "n2"),
        (format!("{ORDINARY}\ngrep: kern.log: binary file matches"), "binary file"),
        (format!("Content-Transfer-Encoding: quoted-printable\n\n{ORDINARY}"), "encoded"),
        (format!("Mar 09 07:12:05 n7 kernel: {GPU} amdgpu: [gfxhub] page fault >"), "cut short"),
        ("Mar 09 07:12:05 a-long-name kernel: amdgpu 0000:05:0>".into(), "cut short"),
        (format!("[ 9.500000] {GPU} amdgpu: device lost fr"), "cut short"),
        ("[ 3.000000] c\n[ 2.900000] b\n[ 2.800000] a".into(), "backwards"),
        (format!("{ORDINARY}\n[ 812.000000] cloud-init[99]: installing[ 812.400000] {LOST}"), "line 2"),
        (format!("{ORDINARY}\nMar 09 07:12:05 root: {LOST}"), "line 2"),
        (format!("{ORDINARY}\n[ 812.400000] healthcheck: saw {LOST}"), "line 2"),
        (format!("{ORDINARY}\nGPU reset(1) failed"), "line 2"),
        (format!("{ORDINARY}\n[  812.400000] GPU reset(1) failed"), "line 2"),
        (format!("{ORDINARY} [  812.400000] {LOST}"), "line 1"),
        (format!("{ORDINARY}\n[  812.400000] {GPU} a new prefix: GPU reset(1) failed"), "line 2"),
        (format!("{ORDINARY}\nMar 09 07:12:05 node7 relay[7]: [  812.400000] {LOST}"), "line 2"),
        (format!("{ORDINARY}\n[  812.400000] process 'a' launched '/tmp/{LOST}'"), "line 2"),
    ] {
        for flags in [&[][..], &["--json"]] {
            explain(log.as_bytes(), flags).expect_refusal(&[cause]);
        }
    }
    explain(&[ORDINARY.as_bytes(), b"\n\x1f\x8b\x08"].concat(), &[]).expect_refusal(&["from line 2 on", "zcat"]);
    assert!(
        explain(b"$ dmesg -t | grep -v 'GPU reset begin!'\nLinux version 6.8.0", &[])
            .succeeded()
            .starts_with("No GPU fault")
    );
    let of_others = "[ 1.000000] nvme: probe of 0000:01:00.0 failed with error -12\n\
                     [ 2.000000] radeon 0000:02:00.0: GPU fault detected: 146";
    assert!(explain(of_others.as_bytes(), &[]).succeeded().starts_with("No GPU fault"));
}

#[test]
fn the_faults_that_can_be_read_are_printed_before_the_failure() {
    let run = explain(format!("[ 9.5] {LOST}\nThen it said GPU recovery disabled. Any ideas?").as_bytes(), &[]);
    assert!(run.status.code() == Some(1) && run.output.starts_with("9.5  device_lost"), "{}", run.output);
}

#[test]
fn hosts_stay_apart() {
    let forms: [fn(&str) -> String; _] = [
        |host| format!("{host}: [ 9.5] {LOST}\n"),
        |host| format!("{host} | [ 9.5] {LOST}\n"),
        |host| format!("[{host}] [ 9.5] {LOST}\n"),
        |host| format!("{host}:12:[ 9.5] {LOST}\n"),
        |host| format!("[ 9.5] {host} kernel: {LOST}\n"),
        |host| format!("{host}:Mar 9 [ 9.5] localhost kernel: {LOST}\n"),
        |host| format!("[ 9.5] {host} [kern.err] kernel: {LOST}\n"),
        |host| format!("{{\"log\":\"[ 9.5] {LOST}\\n\",\"host\":\"{host}\"}}\n"),
        |host| format!("=== {host} ===\n[ 9.5] {LOST}\n"),
        |host| format!("ok: [{host}] => {{\n    \"[ 9.5] {LOST}\",\n}}\n"),
        |host| format!("[1] 07:12:05 [SUCCESS] {host}\n[ 9.5] {LOST}\n"),
        |host| format!("==> {host} <==\n[ 9.5] {LOST}\n"),
        |host| format!("{host} | CHANGED | rc=0 >>\n[ 9.5] {LOST}\n"),
        |host| format!("----------------\n{host}\n----------------\n[ 9.5] {LOST}\n"),
    ];
    for form in forms {
        let log = ["node2", "node3", "node2"].map(form).concat();
        assert_eq!(places(&log), ["node2 9.5", "node3 9.5"], "{log}");
    }
    assert_eq!(places(format!("n[1-3]: [ 9.5] {LOST}\nn[4,7]: [ 9.5] {LOST}")), ["n[1-3] 9.5", "n[4,7] 9.5"]);
    assert_eq!(places(format!("<3>1 2026-03-09T07:12:05Z GPUA kernel - - - {LOST}")), ["GPUA 2026-03-09T07:12:05Z"]);
    let log = format!("a: [9.0] {GPU} [a] page fault (\nb: [9.0] {GPU}  in process x pid 1 thread x pid 1");
    assert_eq!(events(&log), ["page_fault 05 application"]);
}

#[test]
fn boots_stay_apart() {
    let at_minute = |minute| format!("Mar 09 07:{minute}:05 n7 kernel: {LOST}\n");
    let of_boot = |id| format!("{}\n", json!({"_BOOT_ID": id, "MESSAGE": LOST}));
    assert_eq!(events(&(at_minute(12) + &at_minute(14))).len(), 1);
    for log in [
        format!("{}-- Boot 0123 --\n{}", at_minute(12), at_minute(14)),
        format!("{}Mar 09 07:13:05 n7 kernel: Linux version 6.12\n{}", at_minute(12), at_minute(14)),
        format!("[ 9.5] {LOST}\n{ORDINARY}\n[ 9.7] {LOST}"),
        of_boot("a") + &of_boot("b"),
    ] {
        assert_eq!(events(&log).len(), 2, "{log}");
    }
}

#[test]
fn line_numbers_and_greps_context_lines_do_not_split_an_incident() {
    for (first, second) in [
        ("a.log:[ 9.5] ", "a.log-[ 9.5] "),
        ("a.log:12:[ 9.5] ", "a.log-13-[ 9.5] "),
        ("12:Mar  9 07:12:05 n1 kernel: ", "13-Mar  9 07:12:05 n1 kernel: "),
        ("syslog:Mar  9 07:12:05 n1 kernel: ", "kern.log-Mar  9 07:12:05 n1 kernel: "),
        ("    12\t2026-03-09T07:12:05Z n1 kernel: ", "    13\t2026-03-09T07:12:05Z n1 kernel: "),
    ] {
        let log = format!("{first}{GPU} [a] page fault (\n{second}{GPU}  in process x pid 1 thread x pid 1");
        assert_eq!(events(&log), ["page_fault 05 application x"], "{log}");
    }
}

#[test]
fn what_closes_a_quotation_or_a_web_page_has_changed_is_no_part_of_the_message() {
    for (log, expected) in [
        (format!(r#""[ 9.5] {GPU} Failed to send message 0x28, response 0x0","#), "firmware_timeout 05 unknown"),
        (format!(r#""[ 9.5] {GPU} WARN: GPU is throttled, expect performance decrease. PPT.\n","#), ""),
        (format!("Mar  9 07:12:05 n1 kernel: message repeated 3 times: [ {LOST}]"), "device_lost 65 hardware"),
        (format!("[ 9.5]&nbsp;{GPU}&nbsp;SMU: I&#x27;m not done"), "firmware_timeout 05 unknown"),
        (format!("`[ 9.5] {GPU} SMU: I’m not done`"), "firmware_timeout 05 unknown"),
    ] {
        assert_eq!(events(&log).concat(), expected, "{log}");
    }
}
