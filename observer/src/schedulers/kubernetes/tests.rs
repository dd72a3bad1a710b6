//! Tests of the publishing policy, the API's objects and the kubeconfig parser.

use std::path::Path;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use serde_json::{Value, json};

use super::access::Server;
use super::kubeconfig;
use super::objects::{ConditionStatus, Node, WatchEvent};
use super::publishing::{Publishing, Step, Write};
use crate::model::attribution::actor::{Actor, ActorDetails, Cause};
use crate::model::findings::Finding;
use crate::model::findings::kind::{Severity, Source};
use crate::model::fixture::{at, process};
use crate::view::View;

/// Runs the publishing policy second by second, and returns each write with its second.
fn writes(seconds: u64, mut view_at: impl FnMut(u64) -> View, fails: bool) -> Vec<(u64, Value)> {
    let start = Instant::now();
    let (mut publishing, mut writes) = (Publishing::new(start), Vec::new());
    for second in 0..seconds {
        let (view, now) = (view_at(second), start + Duration::from_secs(second));
        while let Step::Write(write) = publishing.next_step(&view, now, at(second as i64)) {
            writes.push(match &write {
                Write::Condition(condition) => {
                    (second, json!([condition.status, condition.reason]))
                }
                Write::Event(event) => (second, json!(event.statement.message)),
            });
            publishing.note(
                write,
                if fails { Err(anyhow::anyhow!("refused")) } else { Ok(()) },
                now,
            );
            assert_eq!(publishing.failure().is_some(), fails);
        }
    }
    writes
}

fn view_with(findings: &[(&str, Timestamp)]) -> View {
    let finding = |(subject, time): &(&str, Timestamp)| {
        let actor =
            Actor::from(ActorDetails { login: Some("deploy".into()), ..process("ip").details() });
        let (subject, cause) = (subject.to_string(), Cause { time: *time, actor });
        Finding::new(
            Source::Baseline,
            "link_added".into(),
            Severity::Info,
            subject,
            "New.".into(),
            cause,
        )
    };
    let mut view = View::default();
    view.checks.set_findings(Source::Baseline, findings.iter().map(finding).collect());
    view
}

#[test]
fn a_quiet_node_writes_a_heartbeat_every_five_minutes_and_nothing_else() {
    let expected = (0..12).map(|n| (n * 301, json!(["False", "NoDrift"])));
    assert_eq!(writes(3600, |_| view_with(&[]), false), expected.collect::<Vec<_>>());
}

#[test]
fn findings_that_open_together_are_one_event_with_no_more_of_the_actor_than_metrics_have() {
    let all = [("br0", at(1)), ("br1", at(1)), ("br2", at(9))];
    let writes = writes(20, |second| view_with(&all[..if second < 9 { 2 } else { 3 }]), false);
    assert_eq!(
        writes.into_iter().filter(|(_, write)| write.is_string()).collect::<Vec<_>>(),
        [
            (0, json!("link_added br0, by ip. New. Also link_added br1, by ip.")),
            (9, json!("link_added br2, by ip. New.")),
        ]
    );
}

#[test]
fn a_node_that_flaps_for_an_hour_writes_little_and_ends_with_the_truth() {
    let view_at = |second: u64| match second {
        3600.. => view_with(&[]),
        _ => view_with(&[("br0", at(second as i64))][..(second % 2) as usize]),
    };
    let (events, conditions): (Vec<_>, Vec<_>) =
        writes(3631, view_at, false).into_iter().partition(|(_, write)| write.is_string());
    assert!((10..=10 + 12).contains(&events.len()), "{events:?}");
    assert!((10..=10 + 121).contains(&conditions.len()), "{conditions:?}");
    assert_eq!(conditions.last().unwrap().1, json!(["False", "NoDrift"]));
}

#[test]
fn refused_writes_become_rare_and_two_nodes_do_not_repeat_them_together() {
    let hour = || -> Vec<u64> {
        writes(3600, |_| view_with(&[]), true).into_iter().map(|(second, _)| second).collect()
    };
    let seconds = hour();
    assert!(seconds[1] <= 10 && (12..=54).contains(&seconds.len()), "{seconds:?}");
    assert_ne!(seconds, hour());
}

#[test]
fn a_failing_check_is_never_published_as_no_drift() {
    let mut view = view_with(&[]);
    view.checks.fail(Source::Kernel, "no answer".into());
    let unknown = json!([ConditionStatus::Unknown, "CheckFailing"]);
    assert_eq!(writes(1, |_| view.clone(), false), [(0, unknown)]);
}

#[test]
fn only_the_first_internal_address_of_each_family_counts() {
    let addresses = ["2001:db8::1", "10.0.0.9", "10.0.0.2", "2001:db8::2"]
        .map(|address| json!({"type": "InternalIP", "address": address}));
    let node: Node = serde_json::from_value(json!({"status": {"addresses": addresses}})).unwrap();
    let judged: Vec<String> = node.internal_addresses().map(|ip| ip.to_string()).collect();
    assert_eq!(judged, ["10.0.0.9", "2001:db8::1"]);
}

#[test]
fn a_watch_that_is_too_old_is_told_from_a_bookmark() {
    let parse = |line: &str| serde_json::from_str::<WatchEvent>(line).unwrap();
    let gone = r#"{"type":"ERROR","object":{"kind":"Status","message":"too old","code":410}}"#;
    assert!(matches!(parse(gone), WatchEvent::Error(failure) if failure.code == 410));
    let bookmark = r#"{"type":"BOOKMARK","object":{"metadata":{"resourceVersion":"7"}}}"#;
    assert!(matches!(parse(bookmark), WatchEvent::Bookmark {}));
}

const KUBECONFIG: &str = "\
current-context: b
contexts:
- {name: a, context: {cluster: other, user: other}}
- {name: b, context: {cluster: c, user: u}}
clusters:
- name: c
  cluster:
    server: https://[2001:db8::1]:6443/k8s/clusters/c/
    insecure-skip-tls-verify: true
users:
- name: other
  user: {exec: {command: login}}
- name: u
  user:
    token: hunter2
";

#[test]
fn a_kubeconfig_gives_its_current_context_however_it_was_saved() {
    let windows = format!("\u{feff}{}", KUBECONFIG.replace('\n', "\r\n"));
    let utf16: Vec<u8> = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for bytes in [KUBECONFIG.as_bytes(), windows.as_bytes(), &utf16] {
        let access = kubeconfig::parse(bytes, Path::new("/nowhere")).unwrap();
        let Server { host, port, prefix, .. } = &access.server;
        assert_eq!((&**host, *port, &**prefix), ("2001:db8::1", 6443, "/k8s/clusters/c"));
        assert_eq!(access.token.as_deref(), Some("hunter2"));
    }
}

#[test]
fn a_kubeconfig_that_cannot_be_used_names_the_cause_and_never_a_secret() {
    for (old, new, cause) in [
        (KUBECONFIG, "", "no current-context"),
        ("user: u}", "user: nobody}", "no user `nobody`"),
        ("user: u}", "user: other}", "`exec` is not supported"),
        ("https://", "http://", "must start with https://"),
        ("https://", "https://me:hunter2@", "cannot hold a password"),
        ("6443", "99999", "1 to 65535"),
        ("token: hunter2", "tokenFile: token", "/nowhere/token"),
        ("token: hunter2", "token: Bearer hunter2", "and nothing else"),
        ("token: hunter2", "token: [hunter2]", "line 15"),
        ("token: hunter2", "client-key-data: hunter2!", "client-key-data is not base64"),
        ("token: hunter2", "client-key-data: aHVudGVyMg==", "must be given together"),
    ] {
        let text = KUBECONFIG.replace(old, new);
        let error = kubeconfig::parse(text.as_bytes(), Path::new("/nowhere")).err().expect(cause);
        let error = format!("{error:#}");
        assert!(error.contains(cause) && !error.contains("hunter2"), "{error}");
    }
}
