use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};

use rustix::net::{Shutdown, shutdown};
use serde_json::Value;

use crate::{Node, eventually};

/// Receives Alertmanager's notifications on a node's loopback. It stands in for Slack and PagerDuty too.
pub struct Webhook {
    listener: Arc<TcpListener>,
    notifications: Arc<Mutex<Vec<Value>>>,
}

impl Webhook {
    /// This is where the shipped Alertmanager config sends its messages.
    pub const URL: &str = "http://127.0.0.1:5001/";

    pub fn start(node: &Node) -> Self {
        let listener = node.enter(|| TcpListener::bind("127.0.0.1:5001"));
        let listener = Arc::new(listener.expect("a free port"));
        let webhook = Self { listener: Arc::clone(&listener), notifications: Arc::default() };
        let notifications = Arc::clone(&webhook.notifications);
        std::thread::spawn(move || {
            while let Ok((stream, _)) = listener.accept() {
                let received = receive(&stream);
                notifications.lock().expect("no panic").extend(received);
            }
        });
        webhook
    }

    /// Every alert received so far, each with its `status`, `labels` and `annotations`.
    pub fn alerts(&self) -> Vec<Value> {
        let alerts = |notification: Value| notification["alerts"].as_array().cloned();
        self.notifications().into_iter().filter_map(alerts).flatten().collect()
    }

    /// The body of every request so far.
    pub fn notifications(&self) -> Vec<Value> {
        self.notifications.lock().expect("no panic").clone()
    }

    /// Waits for the alert `name` to arrive with `status`, which is `firing` or `resolved`.
    #[track_caller]
    pub fn wait_for(&self, name: &str, status: &str) -> Value {
        eventually(&format!("{name} to reach the webhook as {status}"), || {
            let mut alerts = self.alerts().into_iter();
            alerts.find(|alert| alert["labels"]["alertname"] == name && alert["status"] == status)
        })
    }
}

impl Drop for Webhook {
    fn drop(&mut self) {
        // This makes the thread's `accept` fail, and so ends the thread.
        let _ = shutdown(&self.listener, Shutdown::Both);
    }
}

fn receive(mut stream: &TcpStream) -> Option<Value> {
    let mut reader = BufReader::new(stream);
    let mut head = (&mut reader).lines().map_while(Result::ok);
    head.find(String::is_empty)?;
    let mut documents = serde_json::Deserializer::from_reader(reader).into_iter::<Value>();
    let notification = documents.next()?.ok()?;
    stream.write_all(b"HTTP/1.0 200 OK\r\n\r\nok").ok()?;
    Some(notification)
}
