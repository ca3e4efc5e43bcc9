//! Outside programs that serve on loopback for the length of a test.

use std::{
    net::{TcpListener, TcpStream},
    process::{Child, Command, Stdio},
    time::Duration,
};

use serde_json::Value;

use super::{eventually, get, program::cpu_time};

pub struct Service(Child);

impl Service {
    /// Waits until it listens on `address`.
    pub fn start(command: &mut Command, address: &str) -> Self {
        let child = command.stdout(Stdio::null()).stderr(Stdio::null()).spawn();
        let mut service = Self(child.unwrap_or_else(|_| {
            panic!("{:?} is not on the PATH; see docs/maintainers/testing.md", command.get_program())
        }));
        eventually("the program listens", || {
            assert_eq!(service.0.try_wait().unwrap(), None, "{command:?} has ended");
            TcpStream::connect(address).ok()
        });
        service
    }

    pub fn id(&self) -> u32 {
        self.0.id()
    }

    pub fn cpu_time(&self) -> Duration {
        cpu_time(self.id())
    }
}

impl Drop for Service {
    fn drop(&mut self) {
        let _ = self.0.kill();
        self.0.wait().unwrap();
    }
}

pub fn free_address() -> String {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().to_string()
}

/// The data of an answer of Prometheus's HTTP API; null if there is none.
pub fn api(address: &str, path: &str) -> Value {
    let reply = get(&format!("http://{address}/api/v1/{path}"), &[]).ok();
    reply.and_then(|reply| serde_json::from_slice::<Value>(&reply.body).ok()).unwrap_or_default()["data"].take()
}

/// Labels and value of each series.
pub fn query(address: &str, expression: &str) -> Vec<(Value, f64)> {
    let encoded: String = expression.bytes().map(|byte| format!("%{byte:02x}")).collect();
    let result = api(address, &format!("query?query={encoded}"))["result"].take();
    let series = result.as_array().into_iter().flatten();
    series.map(|series| (series["metric"].clone(), series["value"][1].as_str().unwrap().parse().unwrap())).collect()
}
