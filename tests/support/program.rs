//! Running the real binary.

use std::{
    env, fs,
    process::{Child, Command, ExitStatus, Stdio},
    thread::sleep,
    time::{Duration, Instant},
};

use rustix::process::{Pid, Resource, Rlimit, Signal, getrlimit, kill_process, prlimit};
use tempfile::NamedTempFile;

use super::Scrape;

pub const BINARY: &str = env!("CARGO_BIN_EXE_amd-exporter");
const ANY_PORT: &str = "127.0.0.1:0";
/// Scrapes closer together than 50 ms share a poll.
const PAST_SHARING: Duration = Duration::from_millis(55);

/// With none of the caller's settings.
pub fn exporter(arguments: &[&str]) -> Command {
    let mut command = Command::new(BINARY);
    command.args(arguments);
    let prefixes = ["AMD_EXPORTER_", "OTEL_", "ROCM_PATH", "NODE_NAME", "K8S_NODE_NAME", "KUBERNETES_", "SSL_CERT_"];
    // No test may use the state folder of whoever runs it.
    command.env_remove("STATE_DIRECTORY").env_remove("XDG_STATE_HOME").env_remove("HOME");
    for (name, _) in env::vars_os() {
        let text = name.to_string_lossy().to_uppercase();
        if prefixes.iter().any(|prefix| text.starts_with(prefix)) || text.ends_with("_PROXY") {
            command.env_remove(name);
        }
    }
    command
}

/// Waits for something that must happen, for much longer than it should take.
#[track_caller]
pub fn eventually<T>(what: &str, mut attempt: impl FnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + Duration::from_secs(60);
    loop {
        if let Some(result) = attempt() {
            return result;
        }
        assert!(Instant::now() < deadline, "never happened: {what}");
        sleep(Duration::from_millis(10));
    }
}

pub struct Run {
    pub status: ExitStatus,
    pub output: String,
    pub log: String,
}

impl Run {
    pub fn of(command: &mut Command) -> Self {
        let done = command.output().unwrap_or_else(|error| panic!("cannot run {:?}: {error}", command.get_program()));
        let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
        Self { status: done.status, output: text(&done.stdout), log: text(&done.stderr) }
    }

    #[track_caller]
    pub fn succeeded(&self) -> &str {
        assert!(self.status.success(), "{}\n{}", self.output, self.log);
        &self.output
    }

    #[track_caller]
    pub fn scrape(&self) -> Scrape {
        Scrape::parse(self.succeeded())
    }

    /// Before anything was logged.
    #[track_caller]
    pub fn expect_refusal(&self, words: &[&str]) {
        self.expect_refusal_last(words);
        assert_eq!(self.log.lines().count(), 1, "{}", self.log);
    }

    #[track_caller]
    pub fn expect_refusal_last(&self, words: &[&str]) {
        assert_eq!((self.status.code(), self.output.as_str()), (Some(1), ""), "{}", self.log);
        let last = self.log.lines().last().unwrap_or_default();
        words.iter().for_each(|word| assert!(last.contains(word), "no {word:?} in: {}", self.log));
    }
}

pub struct Reply {
    pub status: u16,
    pub headers: ureq::http::HeaderMap,
    pub body: Vec<u8>,
}

impl Reply {
    pub fn text(&self) -> &str {
        str::from_utf8(&self.body).unwrap()
    }
}

pub fn get(url: &str, headers: &[(&str, &str)]) -> Result<Reply, ureq::Error> {
    let request = ureq::get(url).config().http_status_as_error(false).proxy(None);
    let request = request.timeout_global(Some(Duration::from_secs(30))).build();
    let mut reply = headers.iter().fold(request, |request, (name, value)| request.header(*name, *value)).call()?;
    Ok(Reply {
        status: reply.status().as_u16(),
        headers: reply.headers().clone(),
        body: reply.body_mut().read_to_vec()?,
    })
}

/// An exporter that serves on loopback until it is dropped.
pub struct Server {
    child: Child,
    log: NamedTempFile,
    pub address: String,
}

impl Server {
    pub fn start(command: &mut Command) -> Self {
        Self::start_at(command, ANY_PORT)
    }

    pub fn start_at(command: &mut Command, address: &str) -> Self {
        let server = Self::spawn(command, address);
        eventually("the exporter is ready", || (server.get("/-/ready", &[]).status == 200).then_some(()));
        server
    }

    pub fn start_without_waiting(command: &mut Command) -> Self {
        Self::spawn(command, ANY_PORT)
    }

    fn spawn(command: &mut Command, address: &str) -> Self {
        let log = NamedTempFile::new().unwrap();
        command.args(["--web.listen-address", address]).stdout(Stdio::null()).stderr(log.reopen().unwrap());
        let mut server = Self { child: command.spawn().unwrap(), log, address: String::new() };
        server.address = eventually("the exporter listens", || {
            assert_eq!(server.child.try_wait().unwrap(), None, "{}", server.log());
            let log = server.log();
            let (port, _) = log.split_once("address=127.0.0.1:")?.1.split_once(|c: char| !c.is_ascii_digit())?;
            Some(format!("127.0.0.1:{port}"))
        });
        server
    }

    pub fn get(&self, path: &str, headers: &[(&str, &str)]) -> Reply {
        get(&format!("http://{}{path}", self.address), headers).unwrap()
    }

    /// From a poll of its own.
    pub fn scrape(&self) -> Scrape {
        self.scrape_with("/metrics", &[])
    }

    pub fn scrape_with(&self, path: &str, headers: &[(&str, &str)]) -> Scrape {
        sleep(PAST_SHARING);
        let reply = self.get(path, headers);
        assert_eq!(reply.status, 200, "{}", reply.text());
        Scrape::parse(reply.text())
    }

    pub fn log(&self) -> String {
        fs::read_to_string(self.log.path()).unwrap()
    }

    /// Without the lines that say that a fault has cleared.
    pub fn times_logged(&self, text: &str) -> usize {
        self.log().lines().filter(|line| line.contains(text)).count() - self.times_cleared(text)
    }

    pub fn times_cleared(&self, text: &str) -> usize {
        self.log().lines().filter(|line| line.contains(text) && line.contains("message=\"cleared")).count()
    }

    /// How many descriptors the kernel's table has room for.
    pub fn descriptor_slots(&self) -> usize {
        self.status_number("FDSize:")
    }

    pub fn peak_memory(&self) -> usize {
        self.status_number("VmHWM:") << 10
    }

    fn status_number(&self, key: &str) -> usize {
        let status = fs::read_to_string(format!("/proc/{}/status", self.child.id())).unwrap();
        status.lines().find_map(|line| line.strip_prefix(key)?.split_whitespace().next()?.parse().ok()).unwrap()
    }

    /// How many entries `/proc/PID/<folder>` has: `task` for threads, `fd` for descriptors.
    pub fn count(&self, folder: &str) -> usize {
        fs::read_dir(format!("/proc/{}/{folder}", self.child.id())).unwrap().count()
    }

    /// Lets the exporter open only `spare` more, until the returned function is called.
    pub fn limit_descriptors(&self, spare: usize) -> impl FnOnce() + use<> {
        sleep(PAST_SHARING);
        let mut free = (0..).filter(|number| fs::read_link(format!("/proc/{}/fd/{number}", self.child.id())).is_err());
        let (pid, maximum) = (Some(Pid::from_child(&self.child)), getrlimit(Resource::Nofile).maximum);
        let before = prlimit(pid, Resource::Nofile, Rlimit { current: free.nth(spare), maximum }).unwrap();
        move || _ = prlimit(pid, Resource::Nofile, before).unwrap()
    }

    pub fn children(&self) -> Vec<i32> {
        of_each_thread(self.child.id(), "children")
            .concat()
            .split_whitespace()
            .map(|pid| pid.parse().unwrap())
            .collect()
    }

    pub fn thread_names(&self) -> Vec<String> {
        of_each_thread(self.child.id(), "comm")
    }

    /// To files, sockets and its log.
    pub fn bytes_written(&self) -> u64 {
        let io = fs::read_to_string(format!("/proc/{}/io", self.id())).unwrap();
        io.lines().find_map(|line| line.strip_prefix("wchar: ")?.parse().ok()).unwrap()
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    pub fn cpu_time(&self) -> Duration {
        cpu_time(self.child.id())
    }

    /// The mean over 50 rounds, after a few to warm up.
    pub fn cpu_milliseconds_of(&self, round: impl Fn()) -> f64 {
        const ROUNDS: u32 = 50;
        (0..3).for_each(|_| round());
        let before = self.cpu_time();
        (0..ROUNDS).for_each(|_| round());
        ((self.cpu_time() - before) / ROUNDS).as_secs_f64() * 1e3
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    pub fn stop(&mut self, signal: Signal) -> ExitStatus {
        self.signal(signal);
        eventually("the exporter ends", || self.child.try_wait().unwrap())
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        if self.child.try_wait().unwrap().is_none() {
            self.stop(Signal::TERM);
        }
    }
}

fn of_each_thread(pid: u32, file: &str) -> Vec<String> {
    let threads = fs::read_dir(format!("/proc/{pid}/task")).unwrap();
    threads.filter_map(|thread| fs::read_to_string(thread.unwrap().path().join(file)).ok()).collect()
}

pub fn cpu_time(pid: u32) -> Duration {
    let nanoseconds = |line: &String| line.split(' ').next().unwrap().parse::<u64>().unwrap();
    Duration::from_nanos(of_each_thread(pid, "schedstat").iter().map(nanoseconds).sum())
}
