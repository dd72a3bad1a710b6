//! Spaces out the attempts that follow a failure. Every node of a cluster meets a server's failure
//! at the same time, so without random and growing pauses they would all come back at once.

use std::time::Duration;

use super::connection::Refusal;

/// A longer `Retry-After` counts as this long, so that a mistaken one cannot silence a node.
const MAX_RETRY_AFTER: Duration = Duration::from_secs(600);

pub struct BackOff {
    first: Duration,
    last: Duration,
    /// The longest that the next pause can be.
    ceiling: Duration,
}

impl BackOff {
    /// The first pause is at most `first`. That ceiling doubles with each pause, up to `last`.
    pub fn new(first: Duration, last: Duration) -> Self {
        Self { first, last, ceiling: first }
    }

    /// Draws the next pause, from a quarter of the ceiling to all of it. It comes on top of the time
    /// that the server has asked for in `error`, because the server asks the same of every node.
    pub fn pause(&mut self, error: Option<&anyhow::Error>) -> Duration {
        let pause = self.ceiling.mul_f64(0.25 + 0.75 * fastrand::f64());
        self.ceiling = self.last.min(self.ceiling * 2);
        pause + error.map_or(Duration::ZERO, retry_after)
    }

    /// Starts again from the first pause, after a success.
    pub fn reset(&mut self) {
        self.ceiling = self.first;
    }
}

/// How long the server has asked its clients to stay away, which is zero for most errors.
pub fn retry_after(error: &anyhow::Error) -> Duration {
    let asked = error.downcast_ref::<Refusal>().and_then(|refusal| refusal.retry_after);
    asked.unwrap_or_default().min(MAX_RETRY_AFTER)
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use anyhow::Context;
    use hyper::Request;
    use tokio::io::{AsyncReadExt, AsyncWriteExt};
    use tokio::net::TcpListener;

    use super::*;
    use crate::schedulers::connection::{Connection, Endpoint, Transport};

    /// The error of a request to a server that is overloaded, and answers with this header.
    async fn refusal(header: &str) -> anyhow::Error {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let transport = Transport::Tcp(vec![listener.local_addr().unwrap()], None);
        let endpoint =
            Endpoint { transport, authority: "test".into(), credentials: Vec::new(), token: None };
        let answer = format!("HTTP/1.1 429 Busy\r\n{header}\r\nContent-Length: 0\r\n\r\n");
        let server = async {
            let (mut stream, _) = listener.accept().await.unwrap();
            assert!(stream.read(&mut [0; 1024]).await.unwrap() > 0);
            stream.write_all(answer.as_bytes()).await.unwrap();
        };
        let client = async {
            let mut connection = Connection::open(endpoint).await?;
            connection.send(Request::get("/"), None, |status, _| status.to_string()).await
        };
        tokio::join!(server, client).1.context("cannot ask").unwrap_err()
    }

    #[tokio::test]
    async fn the_time_that_a_server_asks_for_comes_on_top_up_to_a_limit() {
        for (header, seconds) in
            [("Retry-After: 120", 120), ("Retry-After: 999999999999", 600), ("Retry-After: x", 0)]
        {
            let mut back_off = BackOff::new(Duration::from_secs(4), Duration::from_secs(4));
            let pause = back_off.pause(Some(&refusal(header).await));
            assert!((seconds + 1..=seconds + 4).contains(&pause.as_secs()), "{header}: {pause:?}");
        }
    }

    #[test]
    fn pauses_grow_to_the_limit_differ_between_nodes_and_start_again_after_a_success() {
        let mut first_seconds = BTreeSet::new();
        for _ in 0..1000 {
            let mut back_off = BackOff::new(Duration::from_secs(8), Duration::from_secs(40));
            for ceiling in [8, 16, 32, 40, 40] {
                assert!((ceiling / 4..=ceiling).contains(&back_off.pause(None).as_secs()));
            }
            back_off.reset();
            first_seconds.insert(back_off.pause(None).as_secs());
        }
        assert_eq!(first_seconds, (2..8).collect());
    }
}
