//! The status page in a real Chromium, which must be on the PATH.

mod support;

use std::{process::Command, thread};

use support::{Machine, Model, Run, Server, Watch, eventually, exporter};

/// The document once that much of the page's own time has passed, which Chromium skips ahead.
fn document(machine: &Machine, url: &str, seconds: u32) -> String {
    let mut chromium = Command::new("chromium");
    // Its sandbox refuses root. The resolver rule keeps its background traffic on this machine.
    chromium.args(["--headless", "--no-sandbox", "--no-proxy-server", "--disable-dev-shm-usage", "--dump-dom"]);
    chromium.arg("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1");
    chromium.arg(format!("--user-data-dir={}", machine.root().join("browser").display()));
    chromium.arg(format!("--virtual-time-budget={seconds}000"));
    let whole = Run::of(chromium.arg(url)).succeeded().to_owned();
    whole.rsplit_once("<script>").unwrap().0.into()
}

#[test]
fn each_reading_gets_a_point_every_ten_seconds_and_markup_in_names_stays_text() {
    let machine = Machine::one(Model::Mi300x);
    machine.put(0, "product_name", "</main><script>document.title='run'</script> é\n");
    machine.start(&machine.node.rocm_process(100, "<img src=x>", "/", &[(0, 0, 1 << 30)]));
    let server = machine.serve(&[]);
    let document = document(&machine, &format!("http://{}/", server.address), 35);

    let paths = Vec::from_iter(document.split("<path d=\"").skip(1).map(|rest| rest.split('"').next().unwrap()));
    assert_eq!(Vec::from_iter(paths.iter().map(|path| path.matches(['M', 'L']).count())), [4; 4], "{document}");
    for part in [
        " · amd-exporter</title>",
        "charts of the last 1 min",
        "&lt;/main&gt;&lt;script&gt;document.title='run'&lt;/script&gt; é</h3>",
        "<li>&lt;img src=x&gt;, 1.0 GiB",
        r#"<p id="gone" role="alert" hidden="">"#,
    ] {
        assert!(document.contains(part), "{part} is not in {document}");
    }
    assert!(!document.contains("<script") && !document.contains("<img"), "{document}");
}

#[test]
fn the_page_says_when_the_exporter_has_gone_and_keeps_what_it_had() {
    let machine = Machine::one(Model::Mi300x);
    let server: Server = machine.serve(&[]);
    let (address, table) = (format!("http://{}/", server.address), Watch::new([machine.file(0, "")]));
    let document = thread::scope(|scope| {
        let browser = scope.spawn(|| document(&machine, &address, 20_000));
        eventually("the page is fetched", || table.touched().contains("gpu_metrics").then_some(()));
        drop(server);
        browser.join().unwrap()
    });
    assert!(
        document.contains(r#"role="alert">The exporter does not answer."#) && document.contains("<svg"),
        "{document}"
    );
}

/// The server's page as a file, with scripts before and after it. Returns the document after a minute.
fn saved_page(server: &Server, before: &str, after: &str) -> String {
    let machine = Machine::with([]);
    let page = server.get("/", &[]).text().replacen("<title>", &format!("<script>{before}</script><title>"), 1);
    machine.write("page.html", &format!("{page}<script>{after}</script>"));
    document(&machine, &format!("file://{}/page.html", machine.root().display()), 60)
}

#[test]
fn a_hidden_page_asks_for_nothing() {
    let server = Server::start(&mut exporter(&["--demo=apu"]));
    let has_asked = [false, true].map(|is_hidden| {
        let before = format!(
            "Object.defineProperty(document, 'hidden', {{value: {is_hidden}}}); window.fetch = () => document.title = 'asked'"
        );
        saved_page(&server, &before, "").contains("<title>asked</title>")
    });
    assert_eq!(has_asked, [true, false]);
}

#[test]
fn selected_text_stays_selected_when_a_reading_changes() {
    let server = Server::start(&mut exporter(&["--demo=apu"]));
    let script = "const page = document.querySelector('main').outerHTML.replace(/<svg.*?<.svg>/g, '').replace('Busy<', 'Changed<');
        window.fetch = async () => ({ok: true, text: async () => page});
        getSelection().selectAllChildren(document.querySelector('section li'));
        setTimeout(() => document.title = getSelection(), 25000)";
    let document = saved_page(&server, "", script);
    assert!(document.contains("<title>Healthy.</title>") && document.contains("<dt>Changed<"), "{document}");
}

#[test]
fn nothing_overflows_a_phone_or_a_laptop_with_64_partitions() {
    let server = Server::start(&mut exporter(&["--demo=mi300x-cpx"]));
    // A frame can be narrower than Chromium's window.
    let measure = "const copy = document.documentElement.outerHTML.replace(/<script>.*?<.script>/gs, '');
        for (const width of [320, 1300]) {
            const frame = Object.assign(document.createElement('iframe'), {width, srcdoc: copy});
            frame.onload = () => document.title += frame.contentDocument.documentElement.scrollWidth <= width ? ' fits' : ' overflows';
            document.body.append(frame);
        }";
    let document = saved_page(&server, "", measure);
    assert!(document.contains("amd-exporter fits fits</title>"), "{document}");
}
