//! What `snapshot` printed at each quiet point, to hold `snapshot --at` against.

use jiff::Timestamp;
use netdrift_tests::{Daemon, Outcome, Run, Value, eventually, lines};

/// A time at which the network was at rest. The daemon read the network between the two timestamps.
struct QuietPoint {
    before_read: Timestamp,
    /// The daemon need not know the network at this time if no event dates the next change, as with
    /// a polled one.
    after_read: Timestamp,
    printed: Value,
}

#[derive(Default)]
pub struct QuietPoints(Vec<QuietPoint>);

fn snapshot_at(daemon: &Daemon, time: Timestamp, socket: &str) -> Outcome {
    let mut snapshot =
        daemon.node().netdrift(&format!("snapshot --json --at {time} --socket {socket}"));
    snapshot.arg("--state-dir").arg(daemon.state_dir()).outcome()
}

fn is_inside_a_change(outcome: &Outcome) -> bool {
    outcome.stderr.contains("it changed in between")
}

impl QuietPoints {
    /// Records a quiet point. The caller must have let the daemon catch up, and must change nothing
    /// meanwhile.
    pub fn note(&mut self, daemon: &Daemon) {
        let snapshot = || {
            let mut snapshot = daemon.node().netdrift("snapshot --json --config");
            snapshot.arg(daemon.config_file()).succeed().json()
        };
        let (view, before_read) = (daemon.status()["snapshot"].take(), Timestamp::now());
        let has_read = daemon.cli("accept --dry-run").outcome().code == Some(0);
        let (after_read, printed) = (Timestamp::now(), snapshot());
        if has_read && printed == view && daemon.status()["snapshot"] == view {
            self.0.push(QuietPoint { before_read, after_read, printed });
        }
    }

    /// Waits until the last quiet point is on disk. A kill loses the seconds since the daemon last
    /// noted that nothing had changed.
    pub fn wait_until_stored(&self, daemon: &Daemon) {
        if let Some(point) = self.0.last() {
            eventually("the last quiet point on the disk", || {
                let outcome = snapshot_at(daemon, point.after_read, "/none");
                outcome.code == Some(0) || is_inside_a_change(&outcome)
            });
        }
    }

    /// Asks the daemon if it runs, and its state folder if not. Returns how many points it knew
    /// at both times.
    pub fn check(&self, daemon: &Daemon, step: usize) -> usize {
        let mut answered = 0;
        for QuietPoint { before_read, after_read, printed } in self.0.iter().step_by(step) {
            for time in [before_read, after_read] {
                let outcome = snapshot_at(daemon, *time, daemon.socket().to_str().unwrap());
                if time == after_read && is_inside_a_change(&outcome) {
                    println!("{}", outcome.stderr.trim_end());
                    continue;
                }
                assert_eq!(outcome.code, Some(0), "{outcome:?}");
                assert_eq!(outcome.json(), *printed, "at {time}");
                answered += usize::from(time == after_read);
            }
        }
        answered
    }
}

/// Changes routes until the first file of the history has gone, and the snapshots have a second.
pub fn rotate_history(daemon: &Daemon) {
    let (node, folder) = (daemon.node(), daemon.state_dir());
    while folder.join("history/00000001.jsonl").exists()
        || !folder.join("snapshots/00000002.jsonl").exists()
    {
        for verb in ["add", "del"] {
            node.batch(lines(0..4000, |n| {
                format!("route {verb} blackhole 10.200.{}.{}/32", n / 200, n % 200)
            }));
            daemon.cli("accept --dry-run").succeed();
        }
    }
}
