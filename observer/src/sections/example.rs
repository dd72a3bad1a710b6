//! An example section, which only the unit tests list. Copy it to start a new one.
//!
//! It watches a file of greetings. Each line has a language, a word, and the name of the program
//! that wrote the line: `en hello editor`.

use std::collections::HashMap;
use std::fs;
use std::io::ErrorKind;
use std::path::PathBuf;

use anyhow::Result;
use jiff::Timestamp;

use super::collector::{Collector, Extent, Node};
use super::description::Description;
use crate::model::attribution::actor::{Actor, ActorDetails, ActorKind, Cause};
use crate::model::facts::diff::Change;
use crate::model::facts::scope::Scope;
use crate::model::findings::kind::Severity;
use crate::model::network::name::Name;
use crate::model::network::section::SectionValue;
use crate::model::undo::shell::word;
use crate::os::file_stamp::FileStamp;

fn file() -> PathBuf {
    std::env::temp_dir().join(format!("netdrift-greetings-{}", std::process::id()))
}

pub struct Greetings;

impl Description for Greetings {
    fn name(&self) -> &'static str {
        "greeting"
    }

    fn open(&self) -> Box<dyn Collector> {
        Box::<GreetingFile>::default()
    }

    fn severity(&self, _: &Name, _: &Change) -> Severity {
        Severity::Info
    }

    fn describe_drift(&self, language: &Name, change: &Change) -> String {
        change.sentence_about(&format!("The greeting in {language}"))
    }

    /// The last line for a language counts, so one more line brings the old word back.
    fn undo(&self, language: &Name, change: &Change) -> Option<String> {
        let line = format!("{language} {} undo", change.texts().old?);
        Some(format!("echo {} >> {}", word(&line), word(file().to_str()?)))
    }
}

#[derive(Default)]
struct GreetingFile {
    /// The file's stamp from just before it was last read.
    stamp: Option<FileStamp>,
    writers: HashMap<Name, Name>,
}

impl Collector for GreetingFile {
    fn locations(&self, _: &Scope) -> Vec<String> {
        vec![file().display().to_string()]
    }

    fn extent(&mut self, _: &str, node: &Node) -> Extent {
        node.watch.add(&file());
        let is_unchanged = self.stamp.as_ref().is_some_and(|stamp| !stamp.has_changed());
        if is_unchanged { Extent::Nothing } else { Extent::Everything }
    }

    fn read(&mut self, _: &str, node: &Node) -> Result<Vec<(Name, SectionValue)>> {
        node.watch.add(&file());
        self.stamp = Some(FileStamp::new(file()));
        let text = match fs::read_to_string(file()) {
            Err(error) if error.kind() == ErrorKind::NotFound => String::new(),
            text => text?,
        };
        self.writers.clear();
        let mut facts: HashMap<Name, SectionValue> = HashMap::new();
        for line in text.lines() {
            if let [language, greeting, writer] = line.split(' ').collect::<Vec<&str>>()[..] {
                facts.insert(language.into(), SectionValue::new(greeting));
                self.writers.insert(language.into(), writer.into());
            }
        }
        Ok(facts.into_iter().collect())
    }

    fn cause(&mut self, language: &Name) -> Option<Cause> {
        let comm = Some(self.writers.get(language)?.clone());
        let actor =
            Actor::from(ActorDetails { kind: ActorKind::Process, comm, ..ActorDetails::default() });
        Some(Cause { time: Timestamp::now(), actor })
    }
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use serde_json::json;

    use super::*;
    use crate::daemon::fixture::Daemon;

    #[test]
    fn one_file_and_one_line_make_a_whole_section() {
        let folder = tempfile::tempdir().unwrap();
        let start = |ignored| Daemon::start(folder.path(), ignored);
        let stored = || {
            let text = fs::read_to_string(folder.path().join("state/baseline.json")).unwrap();
            let baseline: serde_json::Value = text.parse().unwrap();
            baseline["sections"]["greeting"]["facts"]["en"]["value"].clone()
        };
        fs::write(file(), "en hello author\n").unwrap();

        // The section can be switched off.
        let before = start("'greeting'").status();
        assert_eq!(before["snapshot"]["sections"]["greeting"], json!(null));
        assert_eq!(stored(), json!(null));

        // A baseline that lacks the section adopts it, with no drift.
        let daemon = start("");
        let status = daemon.status();
        assert_eq!(status["findings"], json!([]));
        assert_eq!(status["snapshot"]["sections"]["greeting"]["facts"], json!({"en": "hello"}));
        assert_ne!(status["digest"], before["digest"]);
        let shape =
            |daemon: &Daemon| daemon.series("netdrift_shape_part_info", r#"part="greeting""#);
        let usual_shape = shape(&daemon);

        // A write wakes the daemon, and the finding has the section's severity, words and actor.
        fs::write(file(), "en goodbye editor\n").unwrap();
        let changed = daemon.wait_for(|status| status["findings"][0]["kind"] == "greeting_changed");
        let finding = &changed["findings"][0];
        assert_eq!([&finding["subject"], &finding["severity"]], ["en", "info"]);
        assert_eq!(finding["actor"]["comm"], "editor");
        assert_eq!(finding["values"]["drift"], json!({"old": "hello", "new": "goodbye"}));
        let sentence = "The greeting in en changed from `en hello` to `en goodbye`.";
        assert!(finding["message"].as_str().unwrap().starts_with(sentence), "{finding}");
        for field in ["fingerprint", "baseline", "last_change"] {
            assert_eq!(changed[field], before[field]);
        }
        assert!(daemon.series("netdrift_changes_total", "greeting").ends_with(" 1"));
        let fingerprint = changed["snapshot"]["sections"]["greeting"]["fingerprint"].to_string();
        assert!(daemon.series("netdrift_section_info", "greeting").contains(&fingerprint));
        daemon.series("netdrift_finding_info", r#"kind="greeting_changed""#);

        // The section is a part of the shape that the fleet's rules compare.
        assert_ne!(shape(&daemon), usual_shape);
        daemon.series("netdrift_shape_fact_info", r#"fact="en goodbye""#);

        // The section's undo command works.
        let script: Vec<String> = serde_json::from_value(changed["undo"].clone()).unwrap();
        assert_eq!(script.len(), 2, "{script:?}");
        assert!(Command::new("sh").args(["-ec", &script[1]]).status().unwrap().success());
        daemon.wait_for(|status| status["findings"] == json!([]));
        assert_eq!(shape(&daemon), usual_shape);

        fs::write(file(), "en farewell editor\n").unwrap();
        daemon.wait_for(|status| status["findings"] != json!([]));
        drop(daemon);
        assert_eq!(stored(), "hello");

        // After a restart, a file that cannot be read fails the check and is no removal.
        fs::write(file(), b"\xff").unwrap();
        let daemon = start("");
        let status = daemon.status();
        assert_eq!(status["findings"][0]["kind"], "greeting_changed");
        assert_eq!(status["findings"][0]["actor"]["comm"], "editor");
        assert_eq!(status["checks"]["baseline"]["success"], false);
        assert!(daemon.series("netdrift_section_success", "greeting").ends_with(" 0"));
        let log = daemon.ask(json!({"log": {"follow": false}}));
        let mut entries = log.iter().map(|reply| &reply["entry"]);
        let entry = entries.find(|entry| entry["object"] == "greeting").unwrap();
        assert_eq!([&entry["old"], &entry["value"]], ["en hello", "en goodbye"]);

        fs::write(file(), "en farewell editor\n").unwrap();
        assert_eq!(daemon.accept()["left"], json!([]));
        drop(daemon);
        assert_eq!(stored(), "farewell");
        fs::remove_file(file()).unwrap();
    }
}
