//! Pushes through `HTTPS_PROXY` and `HTTP_PROXY`.

use std::{
    io::{self, BufRead, BufReader, Write},
    net::{TcpListener, TcpStream},
    sync::mpsc,
    thread,
};

use crate::support::{Machine, Pki, Receiver, Run, Server, eventually};

/// No resolver knows it, so only the proxy can reach it.
const COLLECTOR: &str = "collector.invalid:4318";
/// For `ada:hunter 2`.
const CREDENTIALS: &str = "proxy-authorization: basic ywrhomh1bnrlciay";

/// Takes one connection to `receiver`, whatever host it asks for. Gives the proxy's URL and that request's head.
fn proxy(receiver: &Receiver) -> (String, mpsc::Receiver<String>) {
    let (listener, (report, heads)) = (TcpListener::bind("127.0.0.1:0").unwrap(), mpsc::channel());
    let url = format!("http://ada:hunter%202@{}", listener.local_addr().unwrap());
    let upstream = TcpStream::connect(receiver.url.trim_start_matches("http://")).unwrap();
    thread::spawn(move || {
        let (client, mut head) = (listener.accept().unwrap().0, String::new());
        let mut from_client = BufReader::new(&client);
        while from_client.read_line(&mut head).unwrap() > "\r\n".len() {}
        match head.starts_with("CONNECT") {
            true => (&client).write_all(b"HTTP/1.1 200 OK\r\n\r\n").unwrap(),
            false => (&upstream).write_all(head.as_bytes()).unwrap(),
        }
        report.send(head.to_lowercase()).unwrap();
        thread::scope(|scope| {
            scope.spawn(|| io::copy(&mut &upstream, &mut &client));
            io::copy(&mut from_client, &mut &upstream)
        })
    });
    (url, heads)
}

#[test]
fn grpc_is_tunnelled_and_plain_http_is_forwarded() {
    for (protocol, variable, request) in [
        ("grpc", "HTTPS_PROXY", format!("connect {COLLECTOR} ")),
        ("http/protobuf", "http_proxy", format!("post http://{COLLECTOR}/v1/metrics ")),
    ] {
        let (machine, receiver) = (Machine::with([]), Receiver::start());
        let (url, heads) = proxy(&receiver);
        let mut command = machine.pushing(&format!("http://{COLLECTOR}"), &["--otlp.protocol", protocol]);
        let _server = Server::start(command.env(variable, url).env("NO_PROXY", "other.invalid"));
        let (push, head) = (receiver.next(), heads.recv().unwrap());
        assert!(head.starts_with(&request) && head.contains(CREDENTIALS), "{head}");
        assert_eq!(push.points().value("amd.cpu.sockets"), 1.0);
        assert!(protocol != "grpc" || !push.headers.contains_key("proxy-authorization"));
    }
}

#[test]
fn tls_goes_through_a_tunnel_and_a_failure_names_the_proxy_without_its_password() {
    let (machine, receiver, pki) = (Machine::with([]), Receiver::start(), Pki::new());
    let (url, heads) = proxy(&receiver);
    let mut command = machine.pushing(&format!("https://{COLLECTOR}"), &[]);
    let server = Server::start(command.env("HTTPS_PROXY", url).env("SSL_CERT_FILE", pki.file("ca.pem")));
    eventually("it is logged", || (server.times_logged("through the proxy http://127.0.0.1") > 0).then_some(()));
    assert!(heads.recv().unwrap().starts_with(&format!("connect {COLLECTOR} ")) && !server.log().contains("hunter"));
}

#[test]
fn a_proxy_that_is_not_http_is_refused_by_name() {
    let machine = Machine::with([]);
    let mut command = machine.pushing(&format!("https://{COLLECTOR}"), &["--web.listen-address", "none"]);
    let run = Run::of(command.env("HTTPS_PROXY", "socks5://ada:hunter2@127.0.0.1:1"));
    run.expect_refusal(&["HTTPS_PROXY", "NO_PROXY"]);
    assert!(!run.log.contains("hunter2"));
}
