//! The status page in a real Chromium, which must be on the PATH.

mod support;

use std::process::Command;

use support::{Machine, Model, Run};

#[test]
fn markup_in_names_stays_text() {
    let machine = Machine::one(Model::Mi300x);
    machine.put(0, "product_name", "</table><script>document.title='run'</script> é\n");
    machine.start(&machine.node.rocm_process(100, "<img src=x>", "/", &[(0, 0, 1 << 30)]));
    let server = machine.serve(&[]);

    let mut chromium = Command::new("chromium");
    // Its sandbox refuses root. The resolver rule keeps its background traffic on this machine.
    chromium.args(["--headless", "--no-sandbox", "--no-proxy-server", "--disable-dev-shm-usage", "--dump-dom"]);
    chromium.arg("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1");
    chromium.arg(format!("--user-data-dir={}", machine.root().join("browser").display()));
    let run = Run::of(chromium.arg(format!("http://{}/", server.address)));
    let document = run.succeeded();

    for part in [
        "<title>amd-exporter</title>",
        "<td>&lt;/table&gt;&lt;script&gt;document.title='run'&lt;/script&gt; é</td><td>up</td>",
        " &lt;img src=x&gt;</td>",
        "<td>sysfs</td><td>working</td>",
    ] {
        assert!(document.contains(part), "{part} is not in {document}");
    }
    assert!(!document.contains("<script") && !document.contains("<img"), "{document}");
}
