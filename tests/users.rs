//! The node API between real users: the server's, a monitor's, a stranger's and root. It needs root.

mod support;

use std::{
    fs::{self, Permissions},
    io::Write,
    net::Shutdown,
    os::unix::{
        fs::{PermissionsExt, chown},
        net::{UnixListener, UnixStream},
        process::CommandExt,
    },
    path::{Path, PathBuf},
    process::Command,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    thread,
};

use rustix::{
    process::{Uid, geteuid},
    thread::set_thread_uid,
};
use support::{BINARY, Machine, Run, Server};

const ROOT: u32 = 0;
const SERVER: u32 = 998;
const MONITOR: u32 = 997;
const STRANGER: u32 = 61_001;
/// That of the project's images.
const NOBODY: u32 = 65_534;
const API: &str = "run/amd-exporter/api";
const STATE: &str = "var/lib/amd-exporter";

/// A node whose GPU 1 is unfit, laid out as the package does it: only the server's user can read its history and log.
struct Node {
    machine: Machine,
    server_uid: u32,
}

impl Node {
    fn new(server_uid: u32) -> Self {
        assert!(geteuid().is_root(), "these tests change users, so they need root");
        let machine = Machine::mi300x(2, (1, 9), 1);
        machine.write("run/amd-exporter/jobs/12", "SLURM_JOB_ID=12\nSLURM_JOB_GPUS=0\nSLURM_JOB_USER=ada");
        machine.log(0, &["[gfxhub] page fault (pasid:9, for process secret_solver pid 4242 thread a pid 4242)"]);
        machine.log(1, &["GPU reset(1) failed"]);
        let node = Self { machine, server_uid };
        // The checkout may be closed to other users. A copy of our own could be held open by another test's fork.
        Run::of(Command::new("cp").arg(BINARY).arg(node.path("amd-exporter"))).succeeded();
        node.give("", ROOT, 0o755);
        node.give("dev/kmsg", server_uid, 0o600);
        node.give(STATE, server_uid, 0o700);
        node.give(API, server_uid, 0o755);
        node.give("tmp", ROOT, 0o1777);
        node
    }

    fn path(&self, name: &str) -> PathBuf {
        self.machine.root().join(name)
    }

    /// What is missing is made as a folder.
    fn give(&self, name: &str, uid: u32, mode: u32) {
        let path = self.path(name);
        if !path.exists() {
            fs::create_dir_all(&path).unwrap();
        }
        chown(&path, Some(uid), Some(uid)).unwrap();
        fs::set_permissions(path, Permissions::from_mode(mode)).unwrap();
    }

    fn command(&self, uid: u32, arguments: &[&str]) -> Command {
        let mut command = Command::new(self.path("amd-exporter"));
        command.args(arguments).uid(uid).gid(uid).current_dir("/").env_clear();
        command.env("AMD_EXPORTER_PATH_ROOTFS", self.machine.root()).env("AMD_EXPORTER_BACKEND", "sysfs");
        command.env("TMPDIR", self.path("tmp"));
        command
    }

    fn serve(&self, flags: &[&str]) -> Server {
        Server::start(self.command(self.server_uid, flags).env("STATE_DIRECTORY", self.path(STATE)))
    }

    fn run(&self, uid: u32, arguments: &[&str]) -> Run {
        Run::of(&mut self.command(uid, arguments))
    }

    /// The exit code, and whether it judged alone.
    fn check(&self, uid: u32) -> (i32, bool) {
        let run = self.run(uid, &["check"]);
        (run.status.code().unwrap(), run.output.contains("Judged alone"))
    }
}

/// The kernel keeps credentials for each thread.
fn as_user<T: Send>(uid: u32, action: impl FnOnce() -> T + Send) -> T {
    let change_user_and_act = || {
        set_thread_uid(Uid::from_raw(uid)).unwrap();
        action()
    };
    thread::scope(|scope| scope.spawn(change_user_and_act).join().unwrap())
}

#[test]
fn everybody_gets_the_servers_verdict_and_without_it_a_monitor_cannot_tell() {
    for server_uid in [SERVER, NOBODY] {
        let node = Node::new(server_uid);
        let server = node.serve(&[]);
        assert_eq!([ROOT, server_uid, MONITOR].map(|uid| node.check(uid)), [(1, false); 3]);
        drop(server);
        assert_eq!([ROOT, server_uid, MONITOR].map(|uid| node.check(uid)), [(1, true), (1, true), (2, true)]);
        for words in [&["events"][..], &["report", "--job", "12"], &["forget", "1"]] {
            let run = node.run(MONITOR, words);
            assert!(!run.status.success() && run.log.contains("Permission denied"), "{}", run.log);
        }
    }
}

#[test]
fn root_finds_a_server_that_can_write_only_its_state_folder() {
    let node = Node::new(NOBODY);
    fs::remove_dir(node.path(API)).unwrap();
    node.give("tmp", ROOT, 0o755);
    let server = node.serve(&[]);
    assert_eq!([ROOT, NOBODY, MONITOR].map(|uid| node.check(uid)), [(1, false), (1, false), (2, true)]);
    assert_eq!(server.times_logged("socket"), 0, "{}", server.log());
}

#[test]
fn another_user_sees_what_the_port_shows_and_may_not_forget() {
    let node = Node::new(SERVER);
    let server = node.serve(&[]);
    let events = node.run(MONITOR, &["events"]);
    assert!(events.succeeded().contains("page_fault") && events.log.contains("only to root"), "{}", events.log);
    assert!(!events.output.contains("secret_solver") && node.run(ROOT, &["events"]).output.contains("secret_solver"));
    assert!(node.run(MONITOR, &["report", "--job", "12"]).succeeded().contains("ada"));
    node.run(MONITOR, &["forget", "1"]).expect_refusal(&["only root"]);
    assert_eq!(node.check(MONITOR), (1, false));
    drop(server);

    let server = node.serve(&["--web.job-names=false"]);
    assert!(!node.run(MONITOR, &["report", "--job", "12"]).succeeded().contains("ada"));
    node.run(MONITOR, &["report", "--by", "user"]).expect_refusal(&["only to root"]);
    drop(server);

    node.machine.write("web.yml", &format!("basic_auth_users: {{a: '{}'}}", bcrypt::hash("a", 4).unwrap()));
    let _server = node.serve(&["--web.config.file", node.path("web.yml").to_str().unwrap()]);
    node.run(MONITOR, &["events"]).expect_refusal(&["only to root"]);
    node.run(MONITOR, &["report", "--job", "12"]).expect_refusal(&["only to root"]);
    assert_eq!(node.check(MONITOR), (1, false));
    node.run(ROOT, &["forget", "1"]).succeeded();
    assert_eq!(node.check(MONITOR), (0, false));
}

#[test]
fn no_users_idle_or_many_clients_cost_another_user_an_answer() {
    let node = Node::new(SERVER);
    let _server = node.serve(&[]);
    let socket = node.path(API).join("socket");
    let connect = || UnixStream::connect(&socket).unwrap();
    // A user with subordinate ids can come under many.
    let _idle: Vec<_> = (0..200).map(|number| as_user(STRANGER + number % 100, connect)).collect();
    assert_eq!([ROOT, MONITOR].map(|uid| node.check(uid)), [(1, false); 2]);

    let is_done = AtomicBool::new(false);
    let ask_and_never_read = || {
        let mut kept = Vec::new();
        while !is_done.load(Relaxed) {
            let mut stream = connect();
            let _ = stream.write_all(b"\"summary\"").and_then(|()| stream.shutdown(Shutdown::Write));
            kept.push(stream);
            kept.drain(..kept.len().saturating_sub(200));
        }
    };
    let checks = thread::scope(|scope| {
        scope.spawn(|| as_user(STRANGER, ask_and_never_read));
        let checks = [ROOT, MONITOR].map(|uid| node.check(uid));
        is_done.store(true, Relaxed);
        checks
    });
    assert_eq!(checks, [(1, false); 2]);
}

#[test]
fn a_stranger_who_takes_a_name_first_is_never_asked() {
    let node = Node::new(SERVER);
    fs::remove_dir(node.path(API)).unwrap();
    // Root's server for the demo shows which name root's commands look for.
    let demo = |arguments: &[&str]| {
        let mut command = node.command(ROOT, &[&["--demo", "--web.listen-address=127.0.0.1:0"], arguments].concat());
        command.env_remove("AMD_EXPORTER_PATH_ROOTFS");
        command
    };
    let server = Server::start(&mut demo(&[]));
    let mut folders = fs::read_dir(node.path("tmp")).unwrap().map(|entry| entry.unwrap().path());
    let private = folders.find(|folder| folder.join("socket").exists()).unwrap();
    drop(server);

    node.give("run/amd-exporter", ROOT, 0o1777);
    let squat = |folder: &Path| {
        fs::create_dir(folder).unwrap();
        let listener = UnixListener::bind(folder.join("socket")).unwrap();
        listener.set_nonblocking(true).unwrap();
        listener
    };
    let impostors = as_user(STRANGER, || [squat(&private), squat(&node.path(API))]);
    assert!(Run::of(&mut demo(&["check"])).output.contains("Judged alone"));
    assert_eq!(node.check(ROOT), (1, true));
    let _server = node.serve(&[]);
    assert_eq!(node.check(ROOT), (1, false));
    assert!(impostors.iter().all(|impostor| impostor.accept().is_err()));
}
