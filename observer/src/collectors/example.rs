//! A collector that exists only here, and the proof that it needs nothing else.

use std::fs;
use std::path::PathBuf;

use anyhow::Result;

use super::interface::{Collector, Node};
use crate::model::facts::scope::Scope;
use crate::model::network::name::Name;
use crate::model::network::section::Value;

/// Each `name=value` line of a file.
struct Greetings(PathBuf);

impl Collector for Greetings {
    fn section(&self) -> &'static str {
        "greeting"
    }

    fn places(&self, _: &Scope) -> Vec<String> {
        vec![self.0.display().to_string()]
    }

    fn read(&mut self, file: &str, _: &Node) -> Result<Vec<(Name, Value)>> {
        let fact = |(name, text): (&str, &str)| (name.into(), Value::of(text));
        Ok(fs::read_to_string(file)?
            .lines()
            .filter_map(|line| line.split_once('='))
            .map(fact)
            .collect())
    }
}

#[cfg(test)]
mod tests {
    use std::io::{BufRead, BufReader, Read, Write};
    use std::net::{TcpListener, TcpStream};
    use std::os::unix::net::UnixStream;
    use std::path::Path;
    use std::thread;
    use std::time::{Duration, Instant};

    use serde_json::{Value as Json, json};

    use super::*;
    use crate::daemon::start::{Options, run_until, runtime};
    use crate::kernel::events::Mode;

    /// Not 127.0.0.1, where another test could take the port before the daemon binds it.
    const HOST: &str = "127.0.109.47";

    /// The real daemon on a thread. It reads this machine's network, and ignores all of it.
    struct Daemon<'a> {
        folder: &'a Path,
        port: u16,
    }

    impl Daemon<'_> {
        fn run(folder: &Path, collectors: Vec<Box<dyn Collector>>, test: impl FnOnce(&Daemon)) {
            let port = TcpListener::bind((HOST, 0)).unwrap().local_addr().unwrap().port();
            let config = "baseline.settle = '0s'\nrequire.cni_paths = []\n[ignore]\n\
                          interfaces = ['*']\nsections = ['dns', 'sysctl', 'paths']";
            fs::write(folder.join("config"), config).unwrap();
            let options = Options {
                config: Some(folder.join("config")),
                state_dir: folder.join("state"),
                socket: folder.join("socket"),
                listen_address: format!("{HOST}:{port}"),
                web_config: None,
                events: Mode::Netlink,
                auto_reload: false,
                machine_id_file: folder.join("machine-id"),
            };
            let (stop, stopped) = tokio::sync::oneshot::channel::<()>();
            let daemon = thread::spawn(move || {
                runtime().unwrap().block_on(run_until(
                    async { _ = stopped.await },
                    &options,
                    collectors,
                ))
            });
            let deadline = Instant::now() + Duration::from_secs(60);
            while UnixStream::connect(folder.join("socket")).is_err() && !daemon.is_finished() {
                assert!(Instant::now() < deadline, "the daemon does not start");
                thread::sleep(Duration::from_millis(10));
            }
            if !daemon.is_finished() {
                test(&Daemon { folder, port });
            }
            drop(stop);
            daemon.join().unwrap().unwrap();
        }

        fn ask(&self, request: Json) -> Vec<Json> {
            let mut stream = UnixStream::connect(self.folder.join("socket")).unwrap();
            writeln!(stream, "{request}").unwrap();
            BufReader::new(stream).lines().map(|line| line.unwrap().parse().unwrap()).collect()
        }

        /// An `accept` that is refused still has the daemon read first.
        fn fresh_status(&self) -> Json {
            self.ask(json!({"accept": {"fingerprint": "none"}}));
            self.ask(json!("status"))[0]["status"].take()
        }

        fn metrics(&self) -> String {
            let (mut stream, mut text) =
                (TcpStream::connect((HOST, self.port)).unwrap(), String::new());
            stream.write_all(b"GET /metrics HTTP/1.0\r\n\r\n").unwrap();
            stream.read_to_string(&mut text).unwrap();
            text
        }
    }

    fn stored_greeting(folder: &Path) -> Json {
        let baseline: Json =
            fs::read_to_string(folder.join("state/baseline.json")).unwrap().parse().unwrap();
        baseline["sections"]["greeting"]["facts"]["en"]["value"].clone()
    }

    #[test]
    fn a_new_collector_shows_everywhere_and_is_no_drift() {
        let folder = tempfile::tempdir().unwrap();
        let (folder, mut before) = (folder.path(), Json::Null);
        let file = folder.join("greetings");
        let with_greetings = || {
            let mut collectors = crate::collectors::all();
            collectors.push(Box::new(Greetings(file.clone())));
            collectors
        };
        fs::write(&file, "en=hello").unwrap();
        Daemon::run(folder, crate::collectors::all(), |daemon| before = daemon.fresh_status());
        assert_eq!(stored_greeting(folder), Json::Null);

        Daemon::run(folder, with_greetings(), |daemon| {
            let status = daemon.fresh_status();
            assert_eq!(status["findings"], json!([]));
            assert_eq!(status["snapshot"]["sections"]["greeting"]["facts"], json!({"en": "hello"}));
            assert_ne!(status["digest"], before["digest"]);

            fs::write(&file, "en=goodbye").unwrap();
            let changed = daemon.fresh_status();
            let finding = &changed["findings"][0];
            assert_eq!([&finding["kind"], &finding["subject"]], ["greeting_changed", "en"]);
            assert_eq!(finding["values"]["drift"], json!({"old": "hello", "new": "goodbye"}));
            assert_ne!(changed["digest"], status["digest"]);
            for field in ["fingerprint", "baseline", "last_change"] {
                assert_eq!(changed[field], before[field]);
            }

            let (metrics, section) =
                (daemon.metrics(), &changed["snapshot"]["sections"]["greeting"]);
            for line in [
                &format!(
                    r#"netdrift_section_info{{fingerprint={},section="greeting"}} 1"#,
                    section["fingerprint"]
                ),
                r#"netdrift_changes_total{object="greeting"} 1"#,
                r#"kind="greeting_changed",source="baseline",subject="en"} 1"#,
            ] {
                assert!(metrics.contains(line), "{line} in {metrics}");
            }
        });
        assert_eq!(stored_greeting(folder), "hello");

        fs::remove_file(&file).unwrap();
        Daemon::run(folder, with_greetings(), |daemon| {
            let status = daemon.fresh_status();
            assert_eq!(status["findings"][0]["kind"], "greeting_changed");
            assert_eq!(status["checks"]["baseline"]["success"], false);
            assert!(daemon.metrics().contains(r#"netdrift_section_success{section="greeting"} 0"#));

            let log = daemon.ask(json!({"log": {"follow": false}}));
            let entries = || log.iter().map(|reply| &reply["entry"]);
            let entry = entries().find(|entry| entry["object"] == "greeting").unwrap();
            assert_eq!([&entry["old"], &entry["value"]], ["en hello", "en goodbye"]);
            assert_eq!(
                entries().find(|entry| entry["object"] == "gap").unwrap()["value"],
                "netdrift was not running"
            );

            fs::write(&file, "en=goodbye").unwrap();
            assert!(daemon.ask(json!({"accept": {}}))[0]["accepted"].is_object());
            assert_eq!(daemon.fresh_status()["findings"], json!([]));
        });
        assert_eq!(stored_greeting(folder), "goodbye");
    }
}
