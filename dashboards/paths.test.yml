# Run with `promtool test rules paths.test.yml`. These rules have an interval of their own.
rule_files: [alerts.yml]
evaluation_interval: 10s

tests:
  - name: a lost path pages within a minute; one that a single scrape saw is quiet
    interval: 15s
    input_series:
      - series: 'netdrift_findings{job="edge", instance="a", source="path", severity="critical"}'
        values: 0 1x4 0x4
      - series: 'netdrift_finding_timestamp_seconds{job="edge", instance="a", source="path", severity="critical", change="2026-03-01T03:00:00.000000Z", rank="00", kind="path_lost", subject="internet ipv4", old="via 192.0.2.1 dev wan0 src 192.0.2.10", value="no route", actor="ip", login="", unit="", affects="", ancestors="", actor_pod=""}'
        values: _ 1772334000x4 stale
      - series: 'netdrift_finding_timestamp_seconds{job="edge", instance="a", source="path", severity="warning", change="2026-03-01T03:00:00.000000Z", rank="01", kind="path_changed", subject="10.20.0.5", old="via 192.0.2.1 dev wan0 src 192.0.2.10", value="dev docker0 src 10.20.0.1", actor="dockerd", login="", unit="", affects="", ancestors="", actor_pod=""}'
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
              description: "Traffic on a is cut off. path_lost: internet ipv4 (actor: ip), via 192.0.2.1 dev wan0 src 192.0.2.10 -> no route, at 2026-03-01 03:00:00 +0000 UTC. Run `netdrift status` there, which says how to mend it."
              runbook_url: file:///usr/share/doc/netdrift/alerts.md#netdriftpathlost
      - {eval_time: 100s, alertname: NetdriftPathLost, exp_alerts: []}

  - name: a service that is cut off pages, with the change and what it affects
    interval: 15s
    input_series:
      - series: 'netdrift_findings{job="edge", instance="a", source="path", severity="critical"}'
        values: 0 1x4
      - series: 'netdrift_finding_timestamp_seconds{job="edge", instance="a", source="path", severity="critical", change="2026-03-01T03:00:00.000000Z", rank="00", kind="service_cut_off", subject="nginx.service tcp/443", old="passed", value="blocked by the change to ip filter INPUT: ip filter INPUT, rule 1", actor="iptables", login="", unit="", ancestors="", actor_pod="", affects="nginx.service tcp/443"}'
        values: _ 1772334000x4
    alert_rule_test:
      - eval_time: 40s
        alertname: NetdriftPathLost
        exp_alerts:
          - exp_labels: {job: edge, instance: a, source: path, severity: critical}
            exp_annotations:
              summary: A node's way out, one of its services or its workloads are cut off.
              description: "Traffic on a is cut off. service_cut_off: nginx.service tcp/443 (actor: iptables), passed -> blocked by the change to ip filter INPUT: ip filter INPUT, rule 1, affects nginx.service tcp/443, at 2026-03-01 03:00:00 +0000 UTC. Run `netdrift status` there, which says how to mend it."
              runbook_url: file:///usr/share/doc/netdrift/alerts.md#netdriftpathlost

  - name: a moved path and detached ports warn; a short move is quiet
    interval: 1m
    input_series:
      - series: 'netdrift_findings{job="edge", instance="a", source="path", severity="warning"}'
        values: 2x4
      - series: 'netdrift_finding_timestamp_seconds{job="edge", instance="a", source="path", severity="warning", change="2026-03-01T03:00:00.000000Z", rank="00", kind="path_changed", subject="10.20.0.5", old="via 192.0.2.1 dev wan0 src 192.0.2.10", value="dev docker0 src 10.20.0.1", actor="dockerd", login="", unit="", affects="", ancestors="", actor_pod=""}'
        values: 1772334000x4
      - series: 'netdrift_finding_timestamp_seconds{job="edge", instance="a", source="path", severity="warning", change="2026-03-01T03:00:00.000000Z", rank="01", kind="port_detached", subject="br0", old="", value="", actor="ip", login="", unit="", affects="", ancestors="", actor_pod=""}'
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
              description: "Some traffic on a has moved or is cut off. path_changed: 10.20.0.5 (actor: dockerd), via 192.0.2.1 dev wan0 src 192.0.2.10 -> dev docker0 src 10.20.0.1, at 2026-03-01 03:00:00 +0000 UTC. port_detached: br0 (actor: ip), at 2026-03-01 03:00:00 +0000 UTC. Run `netdrift status` there, then undo it or run `netdrift accept`."
              runbook_url: file:///usr/share/doc/netdrift/alerts.md#netdriftpathchanged

  - name: a twin of an IPv4 address and a full table page, each under its own name
    interval: 15s
    input_series:
      - series: 'netdrift_kernel_findings{job="edge", instance="a", kind="address_duplicate", severity="critical"}'
        values: 0 0 1x4 0 0
      - series: 'netdrift_finding_timestamp_seconds{job="edge", instance="a", source="kernel", severity="critical", change="1", rank="00", kind="address_duplicate", subject="eth0 192.0.2.10/24", old="only here", value="also used by 02:00:00:00:00:07", actor="unknown", login="", unit="", affects="", ancestors="", actor_pod=""}'
        values: _ _ 30x4 stale
      - series: 'netdrift_kernel_findings{job="edge", instance="b", kind="table_full", severity="critical"}'
        values: 0 0 1x4 0 0
      - series: 'netdrift_finding_timestamp_seconds{job="edge", instance="b", source="kernel", severity="critical", change="1", rank="00", kind="table_full", subject="conntrack", old="has room", value="full", actor="unknown", login="", unit="", affects="", ancestors="", actor_pod=""}'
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
              description: >-
                Traffic on a is cut off. address_duplicate: eth0 192.0.2.10/24 (actor: unknown), only here -> also used by 02:00:00:00:00:07, at 1970-01-01 00:00:30 +0000 UTC.
                Run `netdrift status` there, which says how to mend it.
              runbook_url: file:///usr/share/doc/netdrift/alerts.md#netdriftduplicateaddress
      - {eval_time: 2m, alertname: NetdriftDuplicateAddress, exp_alerts: []}
      - {eval_time: 30s, alertname: NetdriftTableFull, exp_alerts: []}
      - eval_time: 1m
        alertname: NetdriftTableFull
        exp_alerts:
          - exp_labels: {job: edge, instance: b, source: kernel, severity: critical}
            exp_annotations:
              summary: A node's connection tracking or neighbour table is full.
              description: >-
                Traffic on b is cut off. table_full: conntrack (actor: unknown), has room -> full, at 1970-01-01 00:00:30 +0000 UTC.
                Run `netdrift status` there, which says how to mend it.
              runbook_url: file:///usr/share/doc/netdrift/alerts.md#netdrifttablefull
      - {eval_time: 2m, alertname: NetdriftTableFull, exp_alerts: []}
