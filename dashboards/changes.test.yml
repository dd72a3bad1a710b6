# Run with `promtool test rules changes.test.yml`.
rule_files: [alerts.yml]
evaluation_interval: 10s

tests:
  - name: each change is an alert of its own, and one that is soon undone is quiet
    interval: 1m
    input_series:
      - series: 'netdrift_findings{job="edge", instance="a", source="baseline", severity="warning"}'
        values: 1x9
      - series: 'netdrift_change_findings{job="edge", instance="a", source="baseline", severity="warning", change="2026-03-01T03:00:00.000000Z"}'
        values: 1x9
      - series: 'netdrift_finding_timestamp_seconds{job="edge", instance="a", source="baseline", severity="warning", change="2026-03-01T03:00:00.000000Z", rank="00", kind="link_changed", subject="wan0 mtu", old="1500", value="1400", actor="ip", login="", unit="", affects="", ancestors="", actor_pod=""}'
        values: 1772334000x9
      - series: 'netdrift_change_findings{job="edge", instance="a", source="baseline", severity="info", change="2026-03-01T03:04:00.000000Z"}'
        values: _ _ _ _ 1x5
      - series: 'netdrift_finding_timestamp_seconds{job="edge", instance="a", source="baseline", severity="info", change="2026-03-01T03:04:00.000000Z", rank="01", kind="link_added", subject="br0", old="absent", value="bridge", actor="ip", login="deploy", affects="", ancestors="sudo < bash < sshd", unit="session-7.scope", actor_pod=""}'
        values: _ _ _ _ 1772334240x5
      - series: 'netdrift_change_findings{job="edge", instance="b", source="baseline", severity="warning", change="2026-03-01T03:02:00.000000Z"}'
        values: _ _ 1 1 stale
    alert_rule_test:
      - eval_time: 4m
        alertname: NetdriftChange
        exp_alerts:
          - &first
            exp_labels: {job: edge, instance: a, source: baseline, severity: warning, change: "2026-03-01T03:00:00.000000Z"}
            exp_annotations:
              summary: A change has made a node's network differ from its baseline.
              description: "a has a new change. link_changed: wan0 mtu (actor: ip), 1500 -> 1400, at 2026-03-01 03:00:00 +0000 UTC. Run `netdrift status` there, then undo it or run `netdrift accept`."
              runbook_url: file:///usr/share/doc/netdrift/alerts.md#netdriftchange
      - eval_time: 7m
        alertname: NetdriftChange
        exp_alerts:
          - *first
          - exp_labels: {job: edge, instance: a, source: baseline, severity: info, change: "2026-03-01T03:04:00.000000Z"}
            exp_annotations:
              summary: A change has made a node's network differ from its baseline.
              description: "a has a new change. link_added: br0 (actor: ip, login deploy, parent sudo < bash < sshd, session-7.scope), absent -> bridge, at 2026-03-01 03:04:00 +0000 UTC. Run `netdrift status` there, then undo it or run `netdrift accept`."
              runbook_url: file:///usr/share/doc/netdrift/alerts.md#netdriftchange
      - eval_time: 7m
        alertname: NetdriftDrift
        exp_alerts:
          - exp_labels: {job: edge, instance: a, source: baseline, severity: warning}
            exp_annotations:
              summary: A node's network differs from its accepted baseline.
              description: "a has drifted. link_changed: wan0 mtu (actor: ip), 1500 -> 1400, at 2026-03-01 03:00:00 +0000 UTC. link_added: br0 (actor: ip, login deploy, parent sudo < bash < sshd, session-7.scope), absent -> bridge, at 2026-03-01 03:04:00 +0000 UTC. Run `netdrift status` there, then undo it or run `netdrift accept`."
              runbook_url: file:///usr/share/doc/netdrift/alerts.md#netdriftdrift

  - name: a change that loses a path pages as soon as NetdriftPathLost does
    interval: 15s
    input_series:
      - series: 'netdrift_change_findings{job="edge", instance="a", source="path", severity="critical", change="2026-03-01T03:00:00.000000Z"}'
        values: _ 1x4
      - series: 'netdrift_finding_timestamp_seconds{job="edge", instance="a", source="path", severity="critical", change="2026-03-01T03:00:00.000000Z", rank="00", kind="path_lost", subject="internet ipv4", old="via 192.0.2.1 dev wan0", value="no route", actor="ip", login="", unit="", affects="", ancestors="", actor_pod=""}'
        values: _ 1772334000x4
    alert_rule_test:
      - {eval_time: 30s, alertname: NetdriftChange, exp_alerts: []}
      - eval_time: 40s
        alertname: NetdriftChange
        exp_alerts:
          - exp_labels: {job: edge, instance: a, source: path, severity: critical, change: "2026-03-01T03:00:00.000000Z"}
            exp_annotations:
              summary: A change has made a node's network differ from its baseline.
              description: "a has a new change. path_lost: internet ipv4 (actor: ip), via 192.0.2.1 dev wan0 -> no route, at 2026-03-01 03:00:00 +0000 UTC. Run `netdrift status` there, which says how to mend it."
              runbook_url: file:///usr/share/doc/netdrift/alerts.md#netdriftchange
