# Run with `promtool test rules changes.test.yml`.
rule_files: [alerts.yml]
evaluation_interval: 10s

tests:
  - name: each change is an alert of its own, and one that is soon undone is quiet
    interval: 1m
    input_series:
      - series: 'netdrift_findings{job="edge", instance="a", source="baseline", severity="warning"}'
        values: 1x9
      - series: 'netdrift_change_timestamp_seconds{job="edge", instance="a", source="baseline", severity="warning", change="2026-03-01T03:00:00.000000Z", signature="5f1c", impact="The network differs from its baseline, with no outage in sight.", changed="link wan0 mtu: 1500 -> 1400", actor="ip"}'
        values: 1772334000x9
      - series: 'netdrift_change_timestamp_seconds{job="edge", instance="a", source="baseline", severity="info", change="2026-03-01T03:04:00.000000Z", signature="77ab", impact="The network differs from its baseline, with no outage in sight.", changed="link br0 added", actor="ip (login deploy, parent sudo < bash < sshd)"}'
        values: _ _ _ _ 1772334240x5
      - series: 'netdrift_change_timestamp_seconds{job="edge", instance="b", source="baseline", severity="warning", change="2026-03-01T03:00:00.000000Z", signature="5f1c", impact="The network differs from its baseline, with no outage in sight.", changed="link wan0 mtu: 1500 -> 1400", actor="ip"}'
        values: _ _ 1772334000 1772334000 stale
    alert_rule_test:
      - eval_time: 4m
        alertname: NetdriftChange
        exp_alerts:
          - &first
            exp_labels: {job: edge, instance: a, source: baseline, severity: warning, wave: "0", change: "2026-03-01T03:00:00.000000Z", signature: "5f1c"}
            exp_annotations:
              summary: The network has changed.
              description: "a: The network differs from its baseline, with no outage in sight.\nChanged: link wan0 mtu: 1500 -> 1400.\nBy ip, at 2026-03-01 03:00:00 UTC.\nRun `netdrift status` there."
              runbook_url: file:///usr/share/doc/netdrift/alerts.md#netdriftchange
      - eval_time: 7m
        alertname: NetdriftChange
        exp_alerts:
          - *first
          - exp_labels: {job: edge, instance: a, source: baseline, severity: info, wave: "0", change: "2026-03-01T03:04:00.000000Z", signature: "77ab"}
            exp_annotations:
              summary: The network has changed.
              description: "a: The network differs from its baseline, with no outage in sight.\nChanged: link br0 added.\nBy ip (login deploy, parent sudo < bash < sshd), at 2026-03-01 03:04:00 UTC.\nRun `netdrift status` there."
              runbook_url: file:///usr/share/doc/netdrift/alerts.md#netdriftchange
      - eval_time: 7m
        alertname: NetdriftDrift
        exp_alerts:
          - exp_labels: {job: edge, instance: a, source: baseline, severity: warning}
            exp_annotations:
              summary: A node's network differs from its accepted baseline.
              description: "a: The network differs from its baseline, with no outage in sight.\nChanged: link wan0 mtu: 1500 -> 1400.\nBy ip, at 2026-03-01 03:00:00 UTC.\nRun `netdrift status` there."
              runbook_url: file:///usr/share/doc/netdrift/alerts.md#netdriftdrift

  - name: an outage pages after 20 seconds, and stays one alert when its text changes
    interval: 15s
    input_series:
      - series: 'netdrift_change_timestamp_seconds{job="edge", instance="a", source="path", severity="critical", change="2026-03-01T03:00:00.000000Z", signature="5f1c", impact="Clients cannot reach nginx.service tcp/443 (ip filter INPUT, rule 1).", changed="firewall ip filter INPUT: 0 rules -> 1 rule", actor="iptables"}'
        values: _ 1772334000x3 stale
      - series: 'netdrift_change_timestamp_seconds{job="edge", instance="a", source="path", severity="critical", change="2026-03-01T03:00:00.000000Z", signature="5f1c", impact="Clients cannot reach nginx.service tcp/443 (ip filter INPUT, rule 2).", changed="firewall ip filter INPUT: 0 rules -> 1 rule", actor="iptables"}'
        values: _x5 1772334000x12
    alert_rule_test:
      - {eval_time: 30s, alertname: NetdriftChange, exp_alerts: []}
      - eval_time: 40s
        alertname: NetdriftChange
        exp_alerts:
          - exp_labels: {job: edge, instance: a, source: path, severity: critical, wave: "1", change: "2026-03-01T03:00:00.000000Z", signature: "5f1c"}
            exp_annotations:
              summary: Traffic is cut off.
              description: "a: Clients cannot reach nginx.service tcp/443 (ip filter INPUT, rule 1).\nChanged: firewall ip filter INPUT: 0 rules -> 1 rule.\nBy iptables, at 2026-03-01 03:00:00 UTC.\nRun `netdrift status` there."
              runbook_url: file:///usr/share/doc/netdrift/alerts.md#netdriftchange
      - eval_time: 80s
        alertname: NetdriftChange
        exp_alerts:
          - &renumbered
            exp_labels: {job: edge, instance: a, source: path, severity: critical, wave: "1", change: "2026-03-01T03:00:00.000000Z", signature: "5f1c"}
            exp_annotations:
              summary: Traffic is cut off.
              description: "a: Clients cannot reach nginx.service tcp/443 (ip filter INPUT, rule 2).\nChanged: firewall ip filter INPUT: 0 rules -> 1 rule.\nBy iptables, at 2026-03-01 03:00:00 UTC.\nRun `netdrift status` there."
              runbook_url: file:///usr/share/doc/netdrift/alerts.md#netdriftchange
      - {eval_time: 4m, alertname: NetdriftChange, exp_alerts: [*renumbered]}

  - name: a change that takes a declared network away pages as late as NetdriftNetworkNotReady
    interval: 1m
    input_series:
      - series: 'netdrift_change_timestamp_seconds{job="edge", instance="a", source="config", severity="critical", change="2026-03-01T03:00:00.000000Z", signature="5f1c", impact="Network storage is not ready: it has no address.", changed="address eth1 10.9.0.2/24 removed", actor="ip"}'
        values: 1772334000x3
    alert_rule_test:
      - {eval_time: 110s, alertname: NetdriftChange, exp_alerts: []}
      - eval_time: 2m
        alertname: NetdriftChange
        exp_alerts:
          - exp_labels: {job: edge, instance: a, source: config, severity: critical, wave: "1", change: "2026-03-01T03:00:00.000000Z", signature: "5f1c"}
            exp_annotations:
              summary: The network has changed.
              description: "a: Network storage is not ready: it has no address.\nChanged: address eth1 10.9.0.2/24 removed.\nBy ip, at 2026-03-01 03:00:00 UTC.\nRun `netdrift status` there."
              runbook_url: file:///usr/share/doc/netdrift/alerts.md#netdriftchange

  - name: a warning about drift quotes the outage that its change has caused
    interval: 1m
    input_series:
      - series: 'netdrift_findings{job="edge", instance="a", source="baseline", severity="warning"}'
        values: 1x3
      - series: 'netdrift_change_timestamp_seconds{job="edge", instance="a", source="path", severity="critical", change="2026-03-01T03:00:00.000000Z", signature="5f1c", impact="Clients cannot reach nginx.service tcp/443 (ip filter INPUT, rule 1).", changed="firewall ip filter INPUT: 0 rules -> 1 rule", actor="iptables"}'
        values: 1772334000x3
    alert_rule_test:
      - eval_time: 3m
        alertname: NetdriftDrift
        exp_alerts:
          - exp_labels: {job: edge, instance: a, source: baseline, severity: warning}
            exp_annotations:
              summary: A node's network differs from its accepted baseline.
              description: "a: Clients cannot reach nginx.service tcp/443 (ip filter INPUT, rule 1).\nChanged: firewall ip filter INPUT: 0 rules -> 1 rule.\nBy iptables, at 2026-03-01 03:00:00 UTC.\nRun `netdrift status` there."
              runbook_url: file:///usr/share/doc/netdrift/alerts.md#netdriftdrift

  - name: a warning that changes too often to be announced is flapping; an announced one and an addition are not
    interval: 110s
    input_series:
      - {series: 'netdrift_drift_changes_total{job="edge", instance="a"}', values: 0+1x12}
      - {series: 'netdrift_findings{job="edge", instance="a", source="baseline", severity="warning"}', values: 1x12}
      - {series: 'netdrift_drift_changes_total{job="edge", instance="added"}', values: 0+1x12}
      - {series: 'netdrift_findings{job="edge", instance="added", source="baseline", severity="info"}', values: 1x12}
      - {series: 'netdrift_drift_changes_total{job="edge", instance="announced"}', values: 0+1x12}
      - {series: 'netdrift_findings{job="edge", instance="announced", source="baseline", severity="warning"}', values: 1x12}
      - series: 'netdrift_change_timestamp_seconds{job="edge", instance="announced", source="baseline", severity="warning", change="1", signature="5f1c", impact="", changed="", actor="ip"}'
        values: 1x12
    alert_rule_test:
      - eval_time: 20m
        alertname: NetdriftFlapping
        exp_alerts:
          - exp_labels: {job: edge, instance: a, severity: warning}
            exp_annotations:
              summary: A node's network keeps changing.
              description: "a changed six times or more in 15 minutes, and each change can break connections. Run `netdrift log --since 15m` there."
              runbook_url: file:///usr/share/doc/netdrift/alerts.md#netdriftflapping
