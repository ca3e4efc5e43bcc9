//! No client can keep a scraper out, take the exporter's memory, or cost it a reading.

use std::{
    io::{ErrorKind, Read, Write},
    net::{SocketAddr, TcpStream},
    os::unix::net::UnixStream,
    process::Command,
    thread,
    time::Duration,
};

use rustix::net::{AddressFamily, SocketFlags, SocketType, bind, socket_with, sockopt};

use crate::support::{DME_SOCKET, Machine, Model, Server, eventually};

const SCRAPE: &str = "GET /metrics HTTP/1.1\r\nhost: a\r\n\r\n";
const SMALL_SCRAPE: &str = "HEAD /metrics?collect[]=cpu HTTP/1.1\r\nhost: a\r\n\r\n";

#[test]
fn connections_that_say_nothing_are_closed_and_keep_no_scraper_out() {
    let machine = Machine::one(Model::Mi300x);
    let server = machine.serve(&[]);
    let descriptors = server.count("fd");
    let connect = |_| {
        let mut stream = TcpStream::connect(&server.address).unwrap();
        stream.write_all(b"GET /metrics HTTP/1.1\r\nhost:").unwrap();
        stream
    };
    let streams: Vec<_> = (0..300).map(connect).collect();
    server.scrape().expect("amd_gpu_up 1");
    assert!(server.count("fd") <= descriptors + 65);
    for mut stream in streams {
        assert!(matches!(stream.read(&mut [0]).map_err(|error| error.kind()), Ok(0) | Err(ErrorKind::ConnectionReset)));
    }
}

/// From the loopback address 127.0.0.`host`.
fn send_from(server: &Server, host: u8, text: &str) -> TcpStream {
    let socket = socket_with(AddressFamily::INET, SocketType::STREAM, SocketFlags::CLOEXEC, None).unwrap();
    sockopt::set_socket_recv_buffer_size(&socket, 4096).unwrap();
    bind(&socket, &SocketAddr::from(([127, 0, 0, host], 0))).unwrap();
    rustix::net::connect(&socket, &server.address.parse::<SocketAddr>().unwrap()).unwrap();
    let mut stream = TcpStream::from(socket);
    stream.write_all(text.as_bytes()).unwrap();
    stream
}

#[test]
fn past_256_connections_that_are_all_being_answered_the_next_is_refused() {
    let machine = Machine::one(Model::Mi300x);
    let server = machine.serve(&["--collect.timeout", "5m"]);
    let release = machine.hang(0, "gpu_metrics");
    // Until then, a scrape would share the poll before.
    thread::sleep(Duration::from_millis(60));
    let request = "GET /metrics HTTP/1.1\r\nhost: a\r\nconnection: close\r\n\r\n";
    let descriptors = server.count("fd");
    let waiting = Vec::from_iter((0..256).map(|number: u16| send_from(&server, 2 + (number % 8) as u8, request)));
    eventually("all are accepted", || (server.count("fd") >= descriptors + 200).then_some(()));
    thread::sleep(Duration::from_millis(500));
    assert_eq!(status(&send_from(&server, 10, "")), "503");
    release();
    assert!(waiting.into_iter().all(|stream| status(&stream) == "200"));
}

#[test]
fn large_headers_are_refused() {
    let machine = Machine::one(Model::Mi300x);
    let server = machine.serve(&[]);
    assert_eq!(
        [15_000, 17_000].map(|size| server.get("/-/healthy", &[("x-padding", &"a".repeat(size))]).status),
        [200, 431]
    );
}

fn status(mut stream: &TcpStream) -> String {
    let mut line = [0; 12];
    stream.read_exact(&mut line).map(|()| String::from_utf8_lossy(&line[9..]).into_owned()).unwrap()
}

/// Each has had one scrape answered.
fn idle_connections(server: &Server, count: u16) -> Vec<TcpStream> {
    let streams = (0..count).map(|number| send_from(server, 2 + (number % 8) as u8, SMALL_SCRAPE));
    streams.inspect(|stream| assert_eq!(status(stream), "200")).collect()
}

#[test]
fn a_new_scraper_outlasts_idle_connections() {
    let machine = Machine::one(Model::Mi300x);
    let server = machine.serve(&[]);
    let _idle = idle_connections(&server, 256);
    let mut scraper = send_from(&server, 20, "");
    let _later = idle_connections(&server, 3);
    scraper.write_all(SCRAPE.as_bytes()).unwrap();
    assert_eq!(status(&scraper), "200");
}

#[test]
fn clients_that_read_nothing_hold_a_bounded_amount_of_memory_and_keep_no_scraper_out() {
    let machine = Machine::mi300x(8, (1, 8), 8);
    let server = machine.serve(&["--names", "native,dme"]);
    let (page, before) = (server.get("/metrics", &[]).body.len(), server.peak_memory());
    assert!(128 * page > 100 << 20, "{page}");
    let _unread = Vec::from_iter((0..128).map(|number| send_from(&server, 2 + number % 8, &SCRAPE.repeat(4))));
    assert_eq!(server.scrape().values("amd_gpu_up"), [1.0; 8]);
    assert!(server.peak_memory() < before + (64 << 20), "{before} became {}", server.peak_memory());
}

fn with_descriptor_limit(command: &Command, limit: u32) -> Command {
    let mut shell = Command::new("/bin/sh");
    shell.args(["-c", &format!(r#"ulimit -n {limit} && exec "$0" "$@""#)]).arg(command.get_program()).env_clear();
    shell.envs(command.get_envs().filter_map(|(name, value)| Some((name, value?))));
    shell
}

#[test]
fn under_a_low_limit_on_descriptors_idle_connections_cost_no_reading() {
    let machine = Machine::mi300x(8, (1, 8), 8);
    (10..20).for_each(|pid| machine.start_rocm(pid, "/", &[(0, 0, 1024)]));
    for limit in [256, 1024] {
        let server = Server::start(&mut with_descriptor_limit(&machine.command(&[]), limit));
        let (before, _idle) = (server.scrape(), idle_connections(&server, 300));
        assert_eq!(before.values("amd_gpu_up"), [1.0; 8]);
        assert_eq!(server.scrape().gpu_differences(&before), [""; 0]);
        assert_eq!(server.times_logged("level=warn"), 0, "{}", server.log());
    }
}

#[test]
fn connections_that_a_client_of_the_health_socket_leaks_are_closed() {
    let machine = Machine::one(Model::Mi300x);
    let server =
        Server::start(&mut with_descriptor_limit(machine.command(&[]).env("AMD_EXPORTER_DME_HEALTH", "true"), 256));
    server.scrape();
    let without_clients = server.count("fd");
    let _leaked = [0; 300].map(|_| UnixStream::connect(machine.root().join(DME_SOCKET)).unwrap());
    server.scrape().expect("amd_gpu_up 1");
    eventually("most are closed", || (server.count("fd") < without_clients + 30).then_some(()));
}
