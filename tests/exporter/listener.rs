//! `--web.config.file`: TLS, client certificates and passwords.

use std::{
    fs,
    io::{Read, Write},
    net::{IpAddr, TcpStream},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    thread,
};

use base64::{Engine, prelude::BASE64_STANDARD};
use rustls::{
    ClientConfig, ClientConnection, RootCertStore, StreamOwned, SupportedProtocolVersion,
    crypto::aws_lc_rs,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
    version::{TLS12, TLS13},
};

use crate::support::{Machine, Model, Pki, Run, Server, eventually, get};

const TLS: &str = "tls_server_config:\n  cert_file: server.pem\n  key_file: server.key\n";
const MUTUAL: &str = "  client_ca_file: ca.pem\n  client_auth_type: RequireAndVerifyClientCert\n";

fn users(password: &str, cost: u32) -> String {
    format!("basic_auth_users:\n  prometheus: {}\n", bcrypt::hash(password, cost).unwrap())
}

fn authorization(user: &str, password: &str) -> String {
    format!("Basic {}", BASE64_STANDARD.encode(format!("{user}:{password}")))
}

fn serve(machine: &Machine, pki: &Pki, config: &str) -> Server {
    fs::write(pki.file("web.yml"), config).unwrap();
    Server::start_without_waiting(machine.command(&["--web.config.file"]).arg(pki.file("web.yml")))
}

type Stream = StreamOwned<ClientConnection, TcpStream>;

fn connect(
    server: &Server,
    trusted: &Pki,
    identity: Option<&Pki>,
    version: &'static SupportedProtocolVersion,
) -> Stream {
    let mut roots = RootCertStore::empty();
    roots.add(CertificateDer::from_pem_file(trusted.file("ca.pem")).unwrap()).unwrap();
    let config =
        ClientConfig::builder_with_provider(aws_lc_rs::default_provider().into()).with_protocol_versions(&[version]);
    let config = config.unwrap().with_root_certificates(roots);
    let config = match identity {
        Some(pki) => {
            let chain = vec![CertificateDer::from_pem_file(pki.file("client.pem")).unwrap()];
            config.with_client_auth_cert(chain, PrivateKeyDer::from_pem_file(pki.file("client.key")).unwrap()).unwrap()
        }
        None => config.with_no_client_auth(),
    };
    let session = ClientConnection::new(Arc::new(config), IpAddr::from([127, 0, 0, 1]).into()).unwrap();
    StreamOwned::new(session, TcpStream::connect(&server.address).unwrap())
}

/// The reply, or what the handshake said.
fn over_tls(
    server: &Server,
    path: &str,
    trusted: &Pki,
    identity: Option<&Pki>,
    version: &'static SupportedProtocolVersion,
) -> String {
    let (mut stream, mut reply) = (connect(server, trusted, identity, version), String::new());
    let sent = write!(stream, "GET {path} HTTP/1.1\r\nhost: a\r\nconnection: close\r\n\r\n");
    sent.and_then(|()| stream.read_to_string(&mut reply)).map_or_else(|error| error.to_string(), |_| reply)
}

#[test]
fn a_node_exporters_file_works_however_it_was_saved() {
    let (machine, pki) = (Machine::one(Model::Mi300x), Pki::new());
    let hardening = "  min_version: TLS12\n  prefer_server_cipher_suites: true\n  curve_preferences: [X25519, CurveP256]\n  \
        cipher_suites:\n    - TLS_ECDHE_ECDSA_WITH_AES_128_CBC_SHA\n    - TLS_ECDHE_ECDSA_WITH_CHACHA20_POLY1305\n\
        http_server_config:\n  http2: false\n  headers:\n    X-Frame-Options: deny\n";
    let server = serve(&machine, &pki, &format!("\u{feff}# web.yml\n{TLS}{hardening}").replace('\n', "\r\n"));
    for version in [&TLS12, &TLS13] {
        let reply = over_tls(&server, "/metrics", &pki, None, version);
        assert!(reply.contains("x-frame-options: deny") && reply.contains("amd_gpu_up{"), "{reply}");
    }
    assert!(get(&format!("http://{}/metrics", server.address), &[]).is_err());
    let strict =
        serve(&machine, &pki, &format!("{TLS}  min_version: TLS13\n  client_ca_file: \"\"\n  cipher_suites:\n"));
    assert!(over_tls(&strict, "/metrics", &pki, None, &TLS12).contains("ProtocolVersion"));
    assert_eq!(serve(&machine, &pki, "# nothing yet\n").get("/metrics", &[]).status, 200);
}

#[test]
fn a_client_certificate_is_needed_for_all_but_the_probes() {
    let (machine, pki) = (Machine::one(Model::Mi300x), Pki::new());
    let server = serve(&machine, &pki, &[TLS, MUTUAL].concat());
    for (path, identity, status) in
        [("/metrics", Some(&pki), 200), ("/metrics", None, 403), ("/", None, 403), ("/-/healthy", None, 200)]
    {
        assert!(over_tls(&server, path, &pki, identity, &TLS13).starts_with(&format!("HTTP/1.1 {status}")), "{path}");
    }
    assert!(!over_tls(&server, "/metrics", &pki, Some(&Pki::new()), &TLS13).starts_with("HTTP"));
    eventually("it is logged", || (server.times_logged("refused a client certificate") == 1).then_some(()));
}

#[test]
fn a_new_client_ca_ends_the_connections_of_the_old() {
    let (machine, pki) = (Machine::one(Model::Mi300x), Pki::new());
    let server = serve(&machine, &pki, &[TLS, MUTUAL].concat());
    let mut stream = connect(&server, &pki, Some(&pki), &TLS13);
    let mut is_served = || {
        let sent = stream.write_all(b"HEAD /metrics HTTP/1.1\r\nhost: a\r\n\r\n");
        sent.and_then(|()| stream.read(&mut [0; 4096])).is_ok_and(|length| length > 0)
    };
    assert!(is_served() && is_served());
    fs::copy(Pki::new().file("ca.pem"), pki.file("ca.pem")).unwrap();
    eventually("it is cut off", || (!is_served()).then_some(()));
}

#[test]
fn a_renewed_certificate_is_picked_up_and_half_a_renewal_is_not() {
    let (machine, old, new) = (Machine::one(Model::Mi300x), Pki::new(), Pki::new());
    let server = serve(&machine, &old, TLS);
    let is_trusted_by = |pki| over_tls(&server, "/-/healthy", pki, None, &TLS13).contains("Healthy");
    fs::copy(new.file("server.pem"), old.file("server.pem")).unwrap();
    eventually("it is noticed", || {
        assert!(is_trusted_by(&old));
        (server.times_logged("no usable pair") == 1).then_some(())
    });
    fs::copy(new.file("server.key"), old.file("server.key")).unwrap();
    eventually("it is in use", || is_trusted_by(&new).then_some(()));
}

#[test]
fn passwords_guard_all_but_the_probes_and_can_be_changed_but_not_lost() {
    let (machine, pki) = (Machine::one(Model::Mi300x), Pki::new());
    let server = serve(&machine, &pki, &users("s3:crét", 4));
    let status = |user, password| server.get("/metrics", &[("authorization", &authorization(user, password))]).status;
    let tries = [("prometheus", "s3:crét"), ("prometheus", "s3"), ("other", "s3:crét"), ("prometheus", "s3:crét")];
    assert_eq!(tries.map(|(user, password)| status(user, password)), [200, 401, 401, 200]);
    let refused = server.get("/", &[]);
    assert!(refused.status == 401 && refused.headers.contains_key("www-authenticate"));
    assert_eq!(["/-/healthy", "/-/ready"].map(|probe| server.get(probe, &[]).status), [200, 200]);

    fs::write(pki.file("web.yml"), "").unwrap();
    eventually("it is noticed", || {
        assert_eq!(server.get("/metrics", &[]).status, 401);
        (server.times_logged("turning passwords off") == 1).then_some(())
    });
    fs::write(pki.file("web.yml"), users("new", 4)).unwrap();
    eventually("the old one is refused", || (status("prometheus", "s3:crét") == 401).then_some(()));
    assert_eq!(status("prometheus", "new"), 200);
}

#[test]
fn what_is_wrong_or_unsupported_is_refused_by_name() {
    let (machine, pki) = (Machine::one(Model::Mi300x), Pki::new());
    for (config, cause) in [
        ("rate_limit:\n  burst: 1\n".into(), "rate_limit"),
        (format!("{TLS}  client_allowed_sans: [a]\n"), "client_allowed_sans"),
        (format!("{TLS}  client_auth_type: RequestClientCert\n"), "RequestClientCert"),
        (format!("{TLS}  client_ca_file: ca.pem\n"), "without client_auth_type"),
        (format!("{TLS}  max_version: TLS11\n"), "neither TLS12 nor TLS13"),
        (TLS.replace("server.key", "client.key"), "no usable pair"),
        (TLS.replace("server.pem", "missing.pem"), "missing.pem"),
        ("tls_server_config:\n  cert_file: server.pem\n".into(), "lacks key_file"),
        ("basic_auth_users:\n  ada: hunter2\n".into(), "\"ada\" is no bcrypt hash"),
        ("basic_auth_users:\n  # ada: hunter2\n".into(), "basic_auth_users has nothing under it"),
        (format!("{TLS}basic_auth_users: {{}}\n"), "basic_auth_users has nothing under it"),
        ("tls_server_config:\n".into(), "tls_server_config has nothing under it"),
        ("http_server_config:\n  headers: {Server: x}\n".into(), "\"Server\""),
        ("basic_auth_users: [hunter2\n".into(), "line"),
    ] {
        fs::write(pki.file("web.yml"), config).unwrap();
        let run = Run::of(
            machine.command(&["--web.listen-address", "127.0.0.1:0", "--web.config.file"]).arg(pki.file("web.yml")),
        );
        run.expect_refusal(&["web.yml", cause]);
        assert!(!run.log.contains("hunter2"), "{}", run.log);
    }
}

#[test]
fn wrong_passwords_are_turned_away_without_a_poll_while_a_scraper_goes_on() {
    let (machine, pki) = (Machine::one(Model::Mi300x), Pki::new());
    let server = serve(&machine, &pki, &users("right", 7));
    let status =
        |password: &str| server.get("/metrics", &[("authorization", &authorization("prometheus", password))]).status;
    assert_eq!(status("right"), 200);
    let watch = machine.watch(0, &[""]);
    let refused_quickly = AtomicBool::new(false);
    thread::scope(|scope| {
        let scraped = Arc::new(AtomicBool::new(false));
        for _ in 0..8 {
            let (scraped, status, refused_quickly) = (scraped.clone(), &status, &refused_quickly);
            scope.spawn(move || {
                while !scraped.load(Ordering::Relaxed) {
                    let status = status("wrong");
                    assert!(matches!(status, 401 | 429));
                    refused_quickly.fetch_or(status == 429, Ordering::Relaxed);
                }
            });
        }
        eventually("the queue is full", || refused_quickly.load(Ordering::Relaxed).then_some(()));
        let statuses = [status("right"), status("right")];
        scraped.store(true, Ordering::Relaxed);
        assert_eq!(statuses, [200, 200]);
    });
    // On a busy machine, the exporter's own first polls may still be reading.
    eventually("a refusal reads no file", || {
        thread::sleep(std::time::Duration::from_millis(100));
        watch.touched();
        (status("wrong") == 401 && watch.touched().is_empty()).then_some(())
    });
}
