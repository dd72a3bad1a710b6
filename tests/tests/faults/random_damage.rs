//! Whatever happens to the state folder, no acknowledged accept and no entry goes unreported.

use std::fs;
use std::path::PathBuf;

use fastrand::Rng;
use netdrift_tests::{Daemon, Node, Run, Signal, Value, eventually, seeded, text};

const STEPS: usize = 400;
const FIRST_MTU: u64 = 2000;
const STORED: [&str; 3] = ["baseline.json", "findings.json", "history"];

struct Scene {
    random: Rng,
    node: Node,
    daemon: Daemon,
    /// The fingerprint of the last accept that was acknowledged.
    accepted: String,
    /// The MTUs of the changes that have settled. Each change sets a higher MTU, which identifies
    /// its entry.
    changes: std::ops::Range<u64>,
    story: Vec<String>,
}

#[test]
fn no_accept_and_no_entry_is_lost_in_silence() {
    let node = Node::with_uplinks();
    node.sh("mkdir /run/disk /run/copy; mount -t tmpfs -o size=2m tmpfs /run/disk");
    let launch = Daemon::on(&node).events("netlink").state_dir("/run/disk/state");
    let daemon = launch.config("[debounce]\nquiet = \"1ms\"").start();
    let changes = FIRST_MTU..FIRST_MTU;
    let mut scene = Scene {
        random: seeded(),
        node,
        daemon,
        accepted: String::new(),
        changes,
        story: Vec::new(),
    };
    scene.accept();

    for _ in 0..STEPS {
        match scene.random.u8(..20) {
            0..=5 => scene.change(),
            6..=8 => scene.accept(),
            9 => scene.fill_disk(),
            10..=11 => scene.free_disk(),
            12 => scene.copy(),
            13..=16 => scene.harm(),
            _ => scene.restart(),
        }
        assert_eq!(scene.baseline(), scene.accepted, "{:#?}", scene.story);
        scene.check_history();
    }
}

impl Scene {
    fn path(&self, name: &str) -> PathBuf {
        self.node.inside("/run/disk/state").join(name)
    }

    fn filler(&self) -> PathBuf {
        self.node.inside("/run/disk/filler")
    }

    fn baseline(&self) -> String {
        text(&self.daemon.status()["baseline"]["fingerprint"]).to_owned()
    }

    fn change(&mut self) {
        let mtu = self.changes.end;
        self.story.push(format!("mtu {mtu}"));
        self.node.ip(&format!("link set wan1 mtu {mtu}"));
        eventually("the change", || self.daemon.view().link("wan1")["mtu"] == mtu);
        self.changes.end += 1;
        // Whatever was done to the files before, a new entry is kept.
        if !self.filler().exists() {
            self.daemon.wait_for_entry("link", "changed", &format!("mtu {mtu}"));
        }
    }

    fn accept(&mut self) {
        let outcome = self.daemon.cli("accept --force --json").outcome();
        self.story.push(format!("accept: {:?}", outcome.code));
        if outcome.code == Some(0) {
            self.accepted = text(&outcome.json()["fingerprint"]).to_owned();
        } else {
            assert!(self.filler().exists() && outcome.stderr.contains("No space"), "{outcome:?}");
        }
    }

    fn fill_disk(&mut self) {
        self.story.push("fill the disk".into());
        fs::write(self.filler(), vec![0; 3 << 20]).unwrap_err();
    }

    fn free_disk(&mut self) {
        self.story.push("free the disk".into());
        let _ = fs::remove_file(self.filler());
    }

    /// Runs a script that may fail in part, because the daemon makes and removes files meanwhile.
    fn shell(&mut self, script: String) {
        self.node.command("sh").args(["-c", &format!("s=/run/disk/state; {script}")]).outcome();
        self.story.push(script);
    }

    fn copy(&mut self) {
        self.shell("rm -rf /run/copy/*; cp -a $s/. /run/copy".into());
    }

    fn harm(&mut self) {
        let history = fs::read_dir(self.path("history")).into_iter().flatten().flatten();
        let mut names: Vec<String> =
            history.map(|file| format!("history/{}", file.file_name().display())).collect();
        names.sort();
        names.extend(STORED.map(String::from));
        let name = self.random.choice(names).unwrap();
        let length = fs::metadata(self.path(&name)).map_or(0, |file| file.len());
        let script = match self.random.u8(..11) {
            0..=1 => format!("rm -r $s/{name}"),
            2..=3 => format!("truncate -c -s 0 $s/{name}"),
            4..=5 => format!("truncate -c -s {} $s/{name}", self.random.u64(..=length)),
            6 => format!("cp -aT /run/copy/{name} $s/{name}"),
            7..=8 => {
                format!("cp -aT /run/copy/{name} $s.new && mv -T $s.new $s/{name}; rm -rf $s.new")
            }
            9 => "rm -r $s".into(),
            _ => "cp -a /run/copy $s.new && mv $s $s.old && mv -T $s.new $s; rm -rf $s.new $s.old"
                .into(),
        };
        self.shell(script);
    }

    fn restart(&mut self) {
        let signal = if self.random.bool() { Signal::TERM } else { Signal::KILL };
        self.story.push(format!("{signal:?}"));
        self.daemon.process.end(signal);
        let is_harmed = self.random.bool();
        if is_harmed {
            self.harm();
        }
        // With nothing left, this is a first run, and with both files from one copy it is a restore.
        // No daemon can know of a later accept then.
        let has_history =
            fs::read_dir(self.path("history")).is_ok_and(|mut files| files.next().is_some());
        let is_new = !has_history && STORED[..2].iter().all(|name| !self.path(name).exists());
        let taken = |name: &str, field: &str| {
            let stored = fs::read_to_string(self.path(name)).ok()?.parse::<Value>().ok()?;
            Some(stored[field].clone())
        };
        let findings = taken("findings.json", "baseline_taken");
        let is_restored = findings.is_some() && findings == taken("baseline.json", "taken");
        if is_new {
            self.changes.start = self.changes.end;
        }
        self.daemon.restart();

        let baseline = self.baseline();
        if baseline != self.accepted {
            let was_kept = signal == Signal::TERM && !is_harmed && !self.filler().exists();
            assert!(!was_kept, "a clean stop stores the baseline: {:#?}", self.story);
            let reports = ["baseline.json is", "not the last one on record", "lose their start"];
            eventually(&format!("a report: {:#?}", self.story), || {
                is_new
                    || is_restored
                    || reports.iter().any(|words| self.daemon.process.stderr().contains(words))
            });
            self.accepted = baseline;
        }
    }

    /// Checks that each entry shows, or a gap in its place, or that a metric says the history
    /// cannot be written.
    fn check_history(&self) {
        eventually(&format!("a gap for each hole: {:#?}", self.story), || {
            let is_failing = self.daemon.metric(r#"netdrift_store_success{file="history"}"#) == 0.0;
            let (mut next, mut has_gap) = (self.changes.start, false);
            for entry in self.daemon.log() {
                has_gap |= entry["object"] == "gap";
                let mtu = text(&entry["value"])
                    .strip_prefix("mtu ")
                    .and_then(|mtu| mtu.parse::<u64>().ok());
                if let Some(mtu) = mtu.filter(|mtu| *mtu >= next) {
                    assert!(mtu == next || has_gap, "no gap before {mtu}: {:#?}", self.story);
                    (next, has_gap) = (mtu + 1, false);
                }
            }
            next == self.changes.end || has_gap || is_failing
        });
    }
}
