//! Tests of how the API client treats errors and unexpected answers.

use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::UnixListener;

use crate::config::NomadConfig;
use crate::model::network::Network;
use crate::schedulers::nomad::api;
use crate::schedulers::nomad::api::connection::AgentConnection;
use crate::schedulers::nomad::api::settings::Settings;

/// Gives this answer to the client's first request. Returns the request's head and the client's
/// error.
async fn exchange(status: &str, body: &str) -> (String, String) {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("api.sock");
    let listener = UnixListener::bind(&path).unwrap();
    let settings = Settings::new(&NomadConfig::default(), |name| match name {
        "NOMAD_ADDR" => Some(format!("unix://{}", path.display())),
        "NOMAD_TOKEN" => Some("hunter2".into()),
        "NOMAD_HTTP_AUTH" => Some("me:open".into()),
        _ => None,
    });
    let serve = async {
        let (mut stream, mut head) =
            (BufReader::new(listener.accept().await.unwrap().0), String::new());
        while stream.read_line(&mut head).await.unwrap() > "\r\n".len() {}
        let answer = format!("HTTP/1.1 {status}\r\nContent-Length: {}\r\n\r\n{body}", body.len());
        stream.write_all(answer.as_bytes()).await.unwrap();
        head
    };
    let ask = async {
        let settings = settings.unwrap();
        let mut connection = AgentConnection::open(&settings, &Network::default()).await.unwrap();
        format!("{:#}", api::state(&mut connection, &settings, None).await.unwrap_err())
    };
    tokio::join!(serve, ask)
}

#[tokio::test]
async fn credentials_go_in_headers_and_never_come_back_in_an_error() {
    let (head, error) = exchange("500 Oops", "cannot parse hunter2\x1b[2J").await;
    assert!(head.contains("x-nomad-token: hunter2\r\n"), "{head}");
    assert!(head.contains("authorization: Basic bWU6b3Blbg==\r\n"), "{head}");
    assert!(error.ends_with(r"cannot parse <token>\x1b[2J"), "{error}");
}

#[tokio::test]
async fn an_answer_that_is_not_a_clients_fails_with_its_cause() {
    let agent = |stats: &str| {
        format!(
            r#"{{"stats": {stats}, "config": {{"Version": {{"Version": "1.11.3"}}, "Client": {{}},
                "LeaveOnInt": false, "LeaveOnTerm": false, "DevMode": false}}}}"#
        )
    };
    for (status, body, cause) in [
        ("200 OK", "<html>".into(), "does not answer as Nomad does"),
        ("200 OK", "{}".into(), "does not answer as Nomad does"),
        ("302 Found", String::new(), "302 Found"),
        ("200 OK", agent("{}"), "is not a client"),
        (
            "200 OK",
            agent(r#"{"client": {"node_id": "a", "heartbeat_ttl": "0s"}}"#),
            "not yet registered",
        ),
    ] {
        let (_, error) = exchange(status, &body).await;
        assert!(error.contains(cause), "{error}");
    }
}
