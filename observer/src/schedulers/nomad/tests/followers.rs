//! Tests of stale reads, against a stand-in for an agent whose servers do not agree.

use serde_json::json;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::UnixListener;
use tokio::sync::watch;

use crate::config::NomadConfig;
use crate::model::network::Network;
use crate::schedulers::nomad::api::connection::Consistency;
use crate::schedulers::nomad::api::settings::Settings;
use crate::schedulers::nomad::api::watcher::Watcher;

const LEADERS_INDEX: u64 = 20;

/// The server that answers stale reads.
#[derive(Clone, Copy)]
struct Follower {
    index: u64,
    lag_milliseconds: u64,
}

fn answer(request: &str, follower: Follower) -> String {
    let path = request.split(' ').nth(1).unwrap();
    let leader = Follower { index: LEADERS_INDEX, lag_milliseconds: 0 };
    let server = if path.contains("stale") && !path.contains("agent") { follower } else { leader };
    let body = match path.split('?').next().unwrap() {
        "/v1/agent/self" => json!({
            "stats": {"client": {"node_id": "a", "heartbeat_ttl": "10s"}},
            "config": {
                "Version": {"Version": "1.4.9"}, "Client": {},
                "LeaveOnInt": false, "LeaveOnTerm": false, "DevMode": false,
            },
        }),
        "/v1/node/a" => {
            json!({"Status": "ready", "SchedulingEligibility": "", "NodeResources": {}})
        }
        _ => json!([]),
    }
    .to_string();
    format!(
        "HTTP/1.1 200 OK\r\nX-Nomad-Index: {}\r\nX-Nomad-LastContact: {}\r\n\
         Content-Length: {}\r\n\r\n{body}",
        server.index,
        server.lag_milliseconds,
        body.len()
    )
}

async fn serve(listener: UnixListener, follower: watch::Receiver<Follower>) {
    while let Ok((stream, _)) = listener.accept().await {
        let (mut stream, follower) = (BufReader::new(stream), follower.clone());
        tokio::spawn(async move {
            let mut head = String::new();
            while stream.read_line(&mut head).await.is_ok_and(|length| length > 0) {
                if head.ends_with("\r\n\r\n") {
                    let answer = answer(&std::mem::take(&mut head), *follower.borrow());
                    stream.write_all(answer.as_bytes()).await.unwrap();
                }
            }
        });
    }
}

#[tokio::test]
async fn a_follower_never_takes_the_record_back_and_one_without_a_leader_fails_the_check() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("api.sock");
    let (follower, state) = watch::channel(Follower { index: 10, lag_milliseconds: 50 });
    tokio::spawn(serve(UnixListener::bind(&path).unwrap(), state));
    let address = |name: &str| (name == "NOMAD_ADDR").then(|| format!("unix://{}", path.display()));
    let mut watcher = Watcher::new(Settings::new(&NomadConfig::default(), address).unwrap());
    let network = Network::default();
    let fetch = async |watcher: &mut Watcher| {
        let (nomad, consistency) = watcher.fetch(&network).await?;
        Some((nomad.record.index, consistency == Consistency::Consistent))
    };

    assert_eq!(fetch(&mut watcher).await, Some((10, false)));
    watcher.ask_the_leader_soon();
    assert_eq!(fetch(&mut watcher).await, Some((LEADERS_INDEX, true)));
    assert_eq!(fetch(&mut watcher).await, Some((LEADERS_INDEX, false)));

    follower.send_replace(Follower { index: LEADERS_INDEX, lag_milliseconds: 60_000 });
    assert_eq!(fetch(&mut watcher).await, None);
    assert!(watcher.failure.unwrap().contains("lost touch with its leader"));
}
