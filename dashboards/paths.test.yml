# Run with `promtool test rules paths.test.yml`. These rules have an interval of their own.
rule_files: [alerts.yml]
evaluation_interval: 10s

tests:
  - name: a lost path pages within a minute; one that a single scrape saw is quiet
    interval: 15s
    input_series:
      - series: 'netdrift_findings{job="edge", instance="a", source="path", severity="critical"}'
        values: 0 1x4 0x4
      - series: 'netdrift_change_timestamp_seconds{job="edge", instance="a", source="path", severity="critical", change="2026-03-01T03:00:00.000000Z", signature="5f1c", impact="The node cannot reach the Internet over IPv4.", changed="route default via 192.0.2.1 dev wan0 removed", actor="ip"}'
        values: _ 1772334000x4 stale
      - series: 'netdrift_change_timestamp_seconds{job="edge", instance="a", source="path", severity="warning", change="2026-03-01T03:00:00.000000Z", signature="5f1c", impact="Traffic to 10.20.0.5 has moved, and now leaves dev docker0 src 10.20.0.1.", changed="link docker0 added", actor="dockerd"}'
        values: 1772334000x9
      - series: 'netdrift_findings{job="edge", instance="b", source="path", severity="critical"}'
        values: 0 1 0 1 0x5
    alert_rule_test:
      - eval_time: 40s
        alertname: NetdriftPathLost
        exp_alerts:
          - exp_labels: {job: edge, instance: a, source: path, severity: critical}
            exp_annotations:
              summary: A node's way out, one of its services or its workloads are cut off.
              description: "a: The node cannot reach the Internet over IPv4.\nChanged: route default via 192.0.2.1 dev wan0 removed.\nBy ip, at 2026-03-01 03:00:00 UTC.\nRun `netdrift status` there."
              runbook_url: file:///usr/share/doc/netdrift/alerts.md#netdriftpathlost
      - {eval_time: 100s, alertname: NetdriftPathLost, exp_alerts: []}

  - name: a moved path warns; a short move is quiet
    interval: 1m
    input_series:
      - series: 'netdrift_findings{job="edge", instance="a", source="path", severity="warning"}'
        values: 2x4
      - series: 'netdrift_change_timestamp_seconds{job="edge", instance="a", source="path", severity="warning", change="2026-03-01T03:00:00.000000Z", signature="5f1c", impact="Traffic to 10.20.0.5 has moved, and now leaves dev docker0 src 10.20.0.1.", changed="link docker0 added", actor="dockerd"}'
        values: 1772334000x4
      - series: 'netdrift_findings{job="edge", instance="b", source="path", severity="warning"}'
        values: 0 0 1 1 0
    alert_rule_test:
      - eval_time: 3m
        alertname: NetdriftPathChanged
        exp_alerts:
          - exp_labels: {job: edge, instance: a, source: path, severity: warning}
            exp_annotations:
              summary: Some of a node's traffic has moved, or is cut off where that is no outage yet.
              description: "a: Traffic to 10.20.0.5 has moved, and now leaves dev docker0 src 10.20.0.1.\nChanged: link docker0 added.\nBy dockerd, at 2026-03-01 03:00:00 UTC.\nRun `netdrift status` there."
              runbook_url: file:///usr/share/doc/netdrift/alerts.md#netdriftpathchanged

  - name: a twin of an IPv4 address and a full table page, each under its own name
    interval: 15s
    input_series:
      - series: 'netdrift_problem_info{job="edge", instance="a", problem="address_duplicate", source="kernel", severity="critical", limit=""}'
        values: _ _ 1x4 stale
      - series: 'netdrift_change_timestamp_seconds{job="edge", instance="a", source="kernel", severity="critical", change="2026-03-01T03:00:00.000000Z", signature="5f1c", impact="Address 192.0.2.10/24 on eth0 is also used by 02:00:00:00:00:07.", changed="", actor=""}'
        values: _ _ 30x4 stale
      - series: 'netdrift_problem_info{job="edge", instance="b", problem="table_full", source="kernel", severity="critical", limit=""}'
        values: _ _ 1x4 stale
      - series: 'netdrift_change_timestamp_seconds{job="edge", instance="b", source="kernel", severity="critical", change="2026-03-01T03:00:00.000000Z", signature="5f1c", impact="The table for conntrack has been full.", changed="", actor=""}'
        values: _ _ 30x4 stale
      - {series: 'netdrift_build_info{job="edge", instance="a", version="0.2.0"}', values: 1x8}
      - {series: 'netdrift_build_info{job="edge", instance="b", version="0.2.0"}', values: 1x8}
    alert_rule_test:
      - {eval_time: 30s, alertname: NetdriftDuplicateAddress, exp_alerts: []}
      - eval_time: 1m
        alertname: NetdriftDuplicateAddress
        exp_alerts:
          - exp_labels: {job: edge, instance: a, source: kernel, severity: critical}
            exp_annotations:
              summary: Another machine uses one of a node's IPv4 addresses.
              description: "a: Address 192.0.2.10/24 on eth0 is also used by 02:00:00:00:00:07.\nSince 1970-01-01 00:00:30 UTC.\nRun `netdrift status` there."
              runbook_url: file:///usr/share/doc/netdrift/alerts.md#netdriftduplicateaddress
      - {eval_time: 2m, alertname: NetdriftDuplicateAddress, exp_alerts: []}
      - {eval_time: 30s, alertname: NetdriftTableFull, exp_alerts: []}
      - eval_time: 1m
        alertname: NetdriftTableFull
        exp_alerts:
          - exp_labels: {job: edge, instance: b, source: kernel, severity: critical}
            exp_annotations:
              summary: A node's connection tracking or neighbour table is full.
              description: "b: The table for conntrack has been full.\nSince 1970-01-01 00:00:30 UTC.\nRun `netdrift status` there."
              runbook_url: file:///usr/share/doc/netdrift/alerts.md#netdrifttablefull
      - {eval_time: 2m, alertname: NetdriftTableFull, exp_alerts: []}
