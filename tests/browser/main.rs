//! The page at `/` in a real Chromium. With `PICTURES=FOLDER`, it also saves how each demo looks.

mod chromium;
#[path = "../support/mod.rs"]
mod support;

use std::{env, fs, thread, time::Duration};

use base64::{Engine, prelude::BASE64_STANDARD};
use chromium::Chromium;
use rustix::process::Signal;
use serde_json::json;
use support::{Machine, Model, Server, eventually, exporter};

fn demo(name: &str) -> Server {
    let server = Server::start(&mut exporter(&[&format!("--demo={name}")]));
    if name.starts_with("mi300x") {
        eventually("its faults have come", || server.get("/", &[]).text().contains("page_fault").then_some(()));
    }
    server
}

#[track_caller]
fn assert_has(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "no {part} in {text}");
    }
}

fn bottom_of(browser: &mut Chromium, selector: &str) -> f64 {
    browser.value(&format!("document.querySelector({selector:?}).getBoundingClientRect().bottom")).as_f64().unwrap()
}

#[test]
fn the_verdict_leads_and_all_eight_gpus_fit_a_small_laptop_with_the_odd_one_marked() {
    let server = demo("mi300x");
    let mut browser = Chromium::start();
    eventually("two readings show throttling", || server.get("/", &[]).text().contains("by heat").then_some(()));
    for has_script in [true, false] {
        browser.call("Emulation.setScriptExecutionDisabled", json!({"value": !has_script}));
        browser.resize(1280, 720);
        browser.open(&server.address);
        assert_has(browser.value("document.title").as_str().unwrap(), &["GPU 6 is unfit for work"]);
        let verdict = ["GPU 6 is unfit", "bad_page_limit", "job 4711 of cfd-group", "SIMULATED006", "Replace the GPU."];
        assert_has(&browser.text("#verdict"), &verdict);
        assert!(bottom_of(&mut browser, "#gpu7") <= 720.0);
        assert_has(&browser.text("#gpu2"), &["% slower", "by heat", "ionic_2", "Gb/s", " Wh"]);
        assert_has(&browser.text("#gpu7"), &["100 % idle"]);
        assert_eq!(
            browser
                .value("[...new Set([...document.querySelectorAll('tr .odd')].map((cell) => cell.closest('tr').id))]"),
            json!(["gpu2"])
        );
        browser.resize(360, 640);
        assert!(bottom_of(&mut browser, "#verdict") <= 640.0);
    }
}

#[test]
fn every_demo_fits_every_screen_and_can_be_read_in_light_and_dark() {
    let mut browser = Chromium::start();
    for name in ["mi300x", "mi300x-cpx", "radeon", "apu"] {
        let server = demo(name);
        browser.open(&server.address);
        if env::var_os("PICTURES").is_some() {
            (0..3).for_each(|_| browser.wait_for_refresh());
        }
        for (width, scheme) in
            [(320, "light"), (390, "dark"), (1000, "dark"), (1240, "light"), (1280, "light"), (1280, "dark")]
        {
            browser.resize(width, 720);
            browser.call(
                "Emulation.setEmulatedMedia",
                json!({"features": [{"name": "prefers-color-scheme", "value": scheme}]}),
            );
            if let Some(folder) = env::var_os("PICTURES") {
                let picture = browser.call("Page.captureScreenshot", json!({"captureBeyondViewport": true}));
                let bytes = BASE64_STANDARD.decode(picture["data"].as_str().unwrap()).unwrap();
                fs::write(format!("{}/{name}-{width}-{scheme}.png", folder.display()), bytes).unwrap();
            }
            assert_eq!(browser.value("document.documentElement.scrollWidth <= innerWidth"), true, "{name} at {width}");
            let contrast = browser.value(include_str!("lowest_contrast.js")).as_f64().unwrap();
            assert!(contrast >= 4.5, "{name} in {scheme} has {contrast}");
        }
        assert!(!browser.text("main").contains(['`']) && !browser.text("main").contains("UTC"));
    }
}

#[test]
fn each_partition_has_its_holder_or_is_free() {
    let machine = Machine::mi300x(1, (1, 9), 8);
    machine.start_rocm(100, "/slurm/uid_1001/job_77/step_0", &[(0, 5, 13 << 20)]);
    let server = machine.serve(&[]);
    let mut browser = Chromium::at(&server.address);
    assert_has(&browser.text("#partitions li:nth-child(6)"), &["Partition 5", "job 77", "13 MiB"]);
    assert_eq!(browser.text("#partitions").matches("free").count(), 7);
}

#[test]
fn a_past_value_can_be_read_by_pointer_and_keyboard_and_a_selection_stays() {
    let machine = Machine::one(Model::Mi300x);
    machine.write("dev/kmsg", "");
    machine.set(0, &[("curr_socket_power", 123)]);
    let server = machine.serve(&[]);
    let mut browser = Chromium::at(&server.address);
    browser.value("getSelection().selectAllChildren(document.querySelector('[data-title=Power] data'))");
    machine.set(0, &[("curr_socket_power", 456), ("temperature_hotspot", 77)]);
    browser.wait_for_text("#gpu0", "77 °C");
    assert_eq!(browser.value("String(getSelection())"), "123 of 750 W");
    assert_has(&browser.text("#notice"), &["selected is not updated"]);

    let chart = r#"document.querySelector("[role=slider][aria-label='Power of GPU 0']")"#;
    let reading =
        |browser: &mut Chromium| browser.value(&format!("{chart}.ariaValueText")).as_str().unwrap().to_owned();
    assert_has(&reading(&mut browser), &["456 W at "]);
    assert_has(browser.value(&format!("{chart}.parentElement.innerText")).as_str().unwrap(), &["0 to 750 W"]);
    let place = browser.value(&format!("{chart}.getBoundingClientRect().toJSON()"));
    let [left, top] = ["left", "top"].map(|side| place[side].as_f64().unwrap() + 5.0);
    for (x, y, watts) in [(left, top, "123 W"), (1.0, 1.0, "456 W")] {
        browser.call("Input.dispatchMouseEvent", json!({"type": "mouseMoved", "x": x, "y": y}));
        assert_has(&reading(&mut browser), &[watts]);
    }
    browser.value(&format!("{chart}.focus()"));
    browser.call("Input.dispatchKeyEvent", json!({"type": "keyDown", "key": "ArrowLeft"}));
    assert_has(&reading(&mut browser), &["123 W at "]);

    // New text above and around a selection leaves it alone too.
    browser.value("getSelection().selectAllChildren(document.querySelector('#gpu0 th small'))");
    machine.log(0, &["GPU reset(1) failed"]);
    browser.wait_for_text("#announcement[role=alert]", "GPU 0 is unfit for work");
    assert_eq!(browser.value("String(getSelection())"), "0000:05:00.0");
    assert_eq!(browser.text("#notice"), "");

    browser.value("getSelection().selectAllChildren(document.querySelector('#verdict h2'))");
    machine.log(0, &["GPU reset(2) succeeded!"]);
    browser.wait_for_text("#verdict h2", "is fit for work");
}

#[test]
fn after_back_old_values_carry_their_own_time_and_date() {
    let (server, elsewhere) = (demo("apu"), demo("radeon"));
    let mut browser = Chromium::at(&server.address);
    let time = browser.value("new Date(document.querySelector('#as-of time').dateTime).toLocaleString()");
    browser.open(&elsewhere.address);
    browser.wait_for_text("caption", "RX 6900");
    drop(server);
    thread::sleep(Duration::from_secs(2));
    browser.value("history.back()");
    browser.wait_for_text("#notice", &format!("cannot be reached. These values are from {}.", time.as_str().unwrap()));
    assert_has(browser.value("document.title").as_str().unwrap(), &["Not live"]);
    assert!(browser.value(include_str!("lowest_contrast.js")).as_f64().unwrap() >= 4.5);
}

#[test]
fn a_changed_password_and_a_stopped_server_are_each_named() {
    let machine = Machine::one(Model::Mi300x);
    let set_password = |password| {
        machine.write("web.yml", &format!("basic_auth_users:\n  ada: {}\n", bcrypt::hash(password, 4).unwrap()))
    };
    set_password("first");
    let server =
        Server::start_without_waiting(machine.command(&["--web.config.file"]).arg(machine.root().join("web.yml")));
    let mut browser = Chromium::at(&format!("ada:first@{}", server.address));
    assert_eq!(browser.value("PAUSE_MS + TIMEOUT_MS < 15000"), true);
    server.signal(Signal::STOP);
    browser.wait_for_text("#notice", "does not answer. It may be paused");
    server.signal(Signal::CONT);
    browser.wait_until("document.querySelector('#notice').textContent == ''");
    set_password("second");
    browser.wait_for_text("#notice", "refuses the password");
}

#[test]
fn markup_in_names_stays_text_and_what_is_folded_stays_open() {
    let machine = Machine::one(Model::Mi300x);
    machine.put(0, "product_name", "</main><script>document.title='run'</script> é\n");
    for pid in 100..110 {
        machine.start(&machine.node.rocm_process(pid, &format!("<img src={pid}>"), "/", &[(0, 0, 1 << 30)]));
    }
    let server = machine.serve(&[]);
    let mut browser = Chromium::at(&server.address);
    assert!(!browser.text("#gpu0").contains("109"));
    browser.value("document.querySelector('#gpu0 summary').click()");
    browser.wait_for_refresh();
    assert_has(&browser.text("#gpus"), &["</main><script>document.title='run'</script> é", "<img src=109>"]);
    assert_eq!(browser.value("document.querySelectorAll('main script, img').length"), 0);
}

#[test]
fn a_hidden_page_lets_the_gpu_sleep() {
    let machine = Machine::one(Model::Radeon);
    let server = machine.serve(&[]);
    let mut browser = Chromium::at(&server.address);
    let set_hidden = |browser: &mut Chromium, is_hidden| {
        browser.value(&format!(
            "Object.defineProperty(document, 'hidden', {{value: {is_hidden}, configurable: true}});
            document.dispatchEvent(new Event('visibilitychange'))"
        ))
    };
    set_hidden(&mut browser, true);
    let watch = machine.watch(0, &[""]);
    thread::sleep(Duration::from_secs(12));
    assert!(!watch.touched().contains("gpu_metrics"));
    set_hidden(&mut browser, false);
    eventually("it is read again", || watch.touched().contains("gpu_metrics").then_some(()));
}
