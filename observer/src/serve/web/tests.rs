//! Tests the server on loopback. TLS is tested against real clients, in the `tests` package.

use std::io::{Read, Write};
use std::net::{IpAddr, SocketAddr, TcpStream};
use std::sync::Arc;
use std::time::Duration;
use std::{fs, thread};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use tempfile::NamedTempFile;

use super::config::WebConfig;
use super::connections::MAX_CONNECTIONS;
use super::listen::{Listener, bind};
use super::server::Site;
use super::{Allowed, serve};

struct Starting;

impl Site for Starting {
    fn metrics(&self) -> Vec<u8> {
        b"answer 42\n".to_vec()
    }
    fn page(&self) -> String {
        "<h1>node</h1>".into()
    }
    fn ready(&self) -> bool {
        false
    }
    fn healthy(&self) -> bool {
        true
    }
    fn has_address(&self, _: IpAddr) -> bool {
        false
    }
}

fn on_a_free_port() -> (Listener, SocketAddr) {
    let socket = bind("127.0.0.1:0").unwrap();
    let Listener::Open(sockets) = &socket else { panic!("an address needs no resolving") };
    let address = sockets[0].local_addr().unwrap();
    (socket, address)
}

fn start(config: WebConfig) -> SocketAddr {
    let (listener, address) = on_a_free_port();
    thread::spawn(|| {
        let mut runtime = tokio::runtime::Builder::new_current_thread();
        let runtime = runtime.enable_all().build().unwrap();
        runtime.block_on(serve(vec![listener], config, Allowed::default(), Arc::new(Starting)));
    });
    address
}

fn connect(address: SocketAddr) -> TcpStream {
    let stream = TcpStream::connect(address).unwrap();
    let limit = Some(Duration::from_secs(30));
    stream.set_read_timeout(limit).unwrap();
    stream
}

fn ask(address: SocketAddr, request: &str, headers: &str) -> String {
    let mut stream = connect(address);
    let head = format!("{request} HTTP/1.1\r\nConnection: close\r\n{headers}\r\n");
    stream.write_all(head.as_bytes()).unwrap();
    let mut response = String::new();
    // A reset may follow the answer to a request that was not read to its end.
    let _ = stream.read_to_string(&mut response);
    response
}

fn status(response: &str) -> &str {
    response.split(' ').nth(1).unwrap_or("no answer")
}

fn log_in(address: SocketAddr, login: &str) -> String {
    let header = format!("Authorization: Basic {}\r\n", STANDARD.encode(login));
    status(&ask(address, "GET /metrics", &header)).to_owned()
}

fn users(password: &str) -> String {
    let hash = bcrypt::hash(password, 4).unwrap();
    format!("basic_auth_users:\n  prometheus: {hash}\n")
}

fn load(yaml: &str) -> (NamedTempFile, anyhow::Result<WebConfig>) {
    let file = NamedTempFile::new().unwrap();
    fs::write(&file, yaml).unwrap();
    let config = WebConfig::load(Some(file.path()));
    (file, config)
}

#[test]
fn answers_each_route_and_nothing_else() {
    let address = start(WebConfig::default());
    for (request, expected, ending) in [
        ("GET /metrics?x=1", "200", "answer 42\n"),
        ("HEAD /metrics", "200", "\r\n\r\n"),
        ("GET /", "200", "<h1>node</h1>"),
        ("GET /-/healthy", "200", "Healthy\n"),
        ("GET /-/ready", "503", "Not ready\n"),
        ("GET /history", "404", "/-/ready\n"),
        ("POST /metrics", "405", "read-only\n"),
    ] {
        let response = ask(address, request, "");
        assert_eq!(status(&response), expected, "{request}");
        assert!(response.ends_with(ending), "{request}: {response}");
    }
}

#[test]
fn refuses_oversized_headers() {
    let address = start(WebConfig::default());
    let header = format!("Cookie: {}\r\n", "x".repeat(20_000));
    assert_eq!(status(&ask(address, "GET /", &header)), "431");
}

#[test]
fn idle_connections_make_way_for_a_scrape() {
    let address = start(WebConfig::default());
    let mut idle: Vec<_> = (0..2 * MAX_CONNECTIONS).map(|_| connect(address)).collect();
    assert_eq!(status(&ask(address, "GET /metrics", "")), "200");
    assert_eq!(idle[0].read(&mut [0]).unwrap(), 0);
}

#[test]
fn only_the_right_login_passes_also_once_it_is_remembered() {
    let (_file, config) = load(&users("a:b"));
    let address = start(config.unwrap());
    for _ in 0..2 {
        assert_eq!(status(&ask(address, "GET /-/healthy", "")), "401");
        assert_eq!(log_in(address, "prometheus:a"), "401");
        assert_eq!(log_in(address, "stranger:a:b"), "401");
        assert_eq!(log_in(address, "prometheus:a:b"), "200");
    }
}

#[test]
fn a_new_password_applies_at_once_but_an_emptied_file_opens_nothing() {
    let (file, config) = load(&users("old"));
    let address = start(config.unwrap());
    assert_eq!(log_in(address, "prometheus:old"), "200");
    fs::write(&file, "").unwrap();
    assert_eq!(status(&ask(address, "GET /metrics", "")), "401");
    assert_eq!(log_in(address, "prometheus:old"), "200");
    fs::write(&file, users("new")).unwrap();
    assert_eq!(log_in(address, "prometheus:old"), "401");
    assert_eq!(log_in(address, "prometheus:new"), "200");
}

#[test]
fn reads_files_as_people_save_them() {
    let windows = format!("\u{feff}{}", users("x").replace('\n', "\r\n"));
    assert!(load(&windows).1.unwrap().current().users.is_some());
    for open in [
        "",
        "# nothing yet\n",
        "basic_auth_users:\ntls_server_config:\nhttp_server_config:\nrate_limit:\n",
        "basic_auth_users: {}\ntls_server_config: {}\nhttp_server_config: {}\nrate_limit: {}\n",
        "tls_server_config:\n  cert_file: \"\"\n  key_file:\n  client_auth_type: ''\n",
        "http_server_config:\n  http2: false\n  headers:\n    X-Frame-Options:\nrate_limit:\n  interval: 0\n  burst: 0\n",
    ] {
        let settings = load(open).1.expect(open).current();
        let is_open = settings.users.is_none() && settings.tls.is_none() && settings.rate.is_none();
        assert!(is_open, "{open:?}");
    }
}

#[test]
fn configured_headers_are_on_every_response_and_leave_the_pages_policy() {
    let (_file, config) = load(
        "http_server_config:\n  http2: true\n  headers:\n    X-Frame-Options: deny\n    \
         X-XSS-Protection: 0\n    Content-Security-Policy: default-src *\n",
    );
    let address = start(config.unwrap());
    for request in ["GET /", "GET /metrics", "GET /absent"] {
        let response = ask(address, request, "");
        for line in ["x-frame-options: deny", "x-xss-protection: 0", "policy: default-src *"] {
            assert!(response.contains(line), "{response}");
        }
    }
    assert!(ask(address, "GET /", "").contains("policy: default-src 'none'"));
}

#[test]
fn past_the_rate_limit_a_request_is_told_when_to_return() {
    let (_file, config) = load("rate_limit:\u{a0}\n  interval: 1h\n  burst: '2'\n");
    let address = start(config.unwrap());
    let responses = [(); 3].map(|()| ask(address, "GET /metrics", ""));
    assert_eq!(responses.each_ref().map(|response| status(response)), ["200", "200", "429"]);
    assert!(responses[2].contains("retry-after: 3"), "{}", responses[2]);
}

#[test]
fn a_bad_config_is_refused_by_name_without_quoting_secrets() {
    let tls = "tls_server_config:\n  cert_file: absent.crt\n  key_file: absent.key\n";
    for (yaml, cause) in [
        ("http_server_config:\n  headers:\n    Server: x\n", "\"Server\" cannot be set"),
        ("http_server_config:\n  headers:\n    X-Frame-Options: all\n", "deny or sameorigin"),
        ("rate_limit:\n  interval: 1s\n", "burst"),
        ("rate_limit:\n  interval: 5\n  burst: 5\n", "no unit"),
        ("tls_server_config:\n  min_version: TLS13\n", "cert_file or cert"),
        ("tls_server_config:\n  cert: hunter2\n  key: hunter2\n", "`cert` holds no PEM"),
        ("basic_auth_users:\n  bob: hunter2\n", "not a bcrypt hash"),
        ("bob:$2b$10$hunter2\n", "line 1 is as htpasswd prints it"),
        ("basic_auth_users:\n  bob:$2y$10$hunter2\n", "line 2 is as htpasswd"),
        ("basic_auth_users:\n  # al:$2y$10$x\n  bob: bob:$2y$10$hunter2", "line 3 is as htpasswd"),
        ("basic_auth_users:\n  - bob:$apr1$hunter2\n", "line 2 is as htpasswd"),
        ("basic_auth_user:\n  bob: hunter2\n", "`basic_auth_user`"),
        (&format!("{tls}  client_allowed_sans: [a]\n"), "client_allowed_sans needs"),
        (&format!("{tls}  client_allowed_sans: []\n"), "client_allowed_sans is empty"),
        (&format!("{tls}  cipher_suites: [RC4]\n"), "\"RC4\" is not known"),
        (
            &format!("{tls}  cipher_suites: [TLS_RSA_WITH_AES_128_CBC_SHA]\n"),
            "does not offer TLS_RSA",
        ),
        (&format!("{tls}  curve_preferences: [CurveP521]\n"), "does not offer CurveP521"),
        (&format!("{tls}  min_version: TLS10\n"), "TLS10"),
        (&format!("{tls}  client_ca_file: ca\n"), "client_auth_type"),
        (&format!("{tls}  client_auth_type: RequireAnyClientCert\n"), "RequireAnyClientCert"),
        (tls, "absent.crt"),
    ] {
        let message = format!("{:#}", load(yaml).1.err().expect(yaml));
        assert!(message.contains(cause), "{message}");
        assert!(!message.contains("hunter2"), "{message}");
    }
}

#[test]
fn a_bad_listen_address_names_its_cause() {
    let (_listener, taken) = on_a_free_port();
    for (address, cause) in [
        (taken.to_string().as_str(), "already in use"),
        ("10947", "not a listen address"),
        (":70000", "not a listen address"),
        ("http://localhost:10947", "not a listen address"),
    ] {
        let message = bind(address).unwrap_err().to_string();
        assert!(message.contains(address) && message.contains(cause));
    }
}
