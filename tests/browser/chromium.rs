//! A real Chromium, which must be on the PATH, driven over its DevTools protocol.

use std::{
    io::{BufRead, BufReader, Write},
    process::{Child, ChildStdout, Command, Stdio},
};

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::eventually;

pub struct Chromium {
    process: Child,
    replies: BufReader<ChildStdout>,
    last_id: u64,
    /// Of the one tab.
    session: Option<Value>,
    _profile: TempDir,
}

impl Chromium {
    pub fn start() -> Self {
        let profile = TempDir::new().unwrap();
        let mut command = Command::new("sh");
        // The protocol runs on descriptors 3 and 4.
        command.args(["-c", r#"exec chromium "$@" 3<&0 4>&1 </dev/null >/dev/null 2>&1"#, "-"]);
        // Its sandbox refuses root. The resolver rule keeps its background traffic on this machine.
        command.args([
            "--headless",
            "--no-sandbox",
            "--no-proxy-server",
            "--disable-dev-shm-usage",
            "--remote-debugging-pipe",
        ]);
        command.arg("--hide-scrollbars");
        command.arg("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1");
        command.arg(format!("--user-data-dir={}", profile.path().display()));
        let mut process = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let replies = BufReader::new(process.stdout.take().unwrap());
        let mut browser = Self { process, replies, last_id: 0, session: None, _profile: profile };

        let tab = browser.call("Target.createTarget", json!({"url": "about:blank"}))["targetId"].take();
        browser.session =
            Some(browser.call("Target.attachToTarget", json!({"targetId": tab, "flatten": true}))["sessionId"].take());
        browser.resize(1280, 720);
        browser
    }

    pub fn at(address: &str) -> Self {
        let mut browser = Self::start();
        browser.open(address);
        browser
    }

    #[track_caller]
    pub fn call(&mut self, method: &str, params: Value) -> Value {
        self.last_id += 1;
        let mut request = json!({"id": self.last_id, "method": method, "params": params});
        if let Some(session) = &self.session {
            request["sessionId"] = session.clone();
        }
        write!(self.process.stdin.as_ref().unwrap(), "{request}\0").unwrap();
        loop {
            let mut message = Vec::new();
            self.replies.read_until(0, &mut message).unwrap();
            assert_eq!(message.pop(), Some(0), "chromium has ended, or is not on the PATH");
            let mut reply: Value = serde_json::from_slice(&message).unwrap();
            if reply["id"] == self.last_id {
                return reply["result"].take();
            }
        }
    }

    pub fn open(&mut self, address: &str) {
        self.call("Page.navigate", json!({"url": format!("http://{address}/")}));
        self.wait_until("document.readyState == 'complete' && !!document.querySelector('#verdict')");
    }

    pub fn resize(&mut self, width: u32, height: u32) {
        let size = json!({"width": width, "height": height, "deviceScaleFactor": 1, "mobile": false});
        self.call("Emulation.setDeviceMetricsOverride", size);
    }

    #[track_caller]
    pub fn value(&mut self, expression: &str) -> Value {
        let mut reply = self.call("Runtime.evaluate", json!({"expression": expression, "returnByValue": true}));
        assert!(reply["exceptionDetails"].is_null(), "{expression}: {reply}");
        reply["result"]["value"].take()
    }

    /// As the reader sees it.
    #[track_caller]
    pub fn text(&mut self, selector: &str) -> String {
        self.value(&format!("document.querySelector({selector:?}).innerText")).as_str().unwrap().into()
    }

    #[track_caller]
    pub fn wait_until(&mut self, condition: &str) {
        eventually(condition, || (self.value(condition) == true).then_some(()));
    }

    #[track_caller]
    pub fn wait_for_text(&mut self, selector: &str, words: &str) {
        self.wait_until(&format!("!!document.querySelector({selector:?})?.textContent.includes({words:?})"));
    }

    #[track_caller]
    pub fn wait_for_refresh(&mut self) {
        let stamp = "document.querySelector('#as-of time').dateTime";
        let before = self.value(stamp);
        self.wait_until(&format!("{stamp} != {before}"));
    }
}

impl Drop for Chromium {
    /// It ends with all its processes when its pipe closes.
    fn drop(&mut self) {
        drop(self.process.stdin.take());
        self.process.wait().unwrap();
    }
}
