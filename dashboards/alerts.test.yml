# Run with `promtool test rules alerts.test.yml`. An expectation lists every alert that fires,
# so each series that it does not mention is a quiet case.
rule_files: [alerts.yml]
evaluation_interval: 1m

tests:
  - name: an addition is info, a removal a warning, and both resolve; a short drift is quiet
    interval: 1m
    input_series:
      - series: 'netdrift_findings{job="edge", instance="a", source="baseline", severity="info"}'
        values: 0 1x4 0x4
      - series: 'netdrift_change_timestamp_seconds{job="edge", instance="a", source="baseline", severity="info", change="2026-03-01T03:00:00.000000Z", signature="5f1c", impact="The network differs from its baseline, with no outage in sight.", changed="link docker0 added", actor="dockerd"}'
        values: _ 1772334000x4 stale
      - series: 'netdrift_findings{job="edge", instance="b", source="baseline", severity="warning"}'
        values: 0 1x4 0x4
      - series: 'netdrift_change_timestamp_seconds{job="edge", instance="b", source="baseline", severity="warning", change="2026-03-01T03:00:00.000000Z", signature="5f1c", impact="The network differs from its baseline, with no outage in sight.", changed="address eth0 192.0.2.10/24 removed", actor="dhclient (through ip)"}'
        values: _ 1772334000x4 stale
      - series: 'netdrift_findings{job="edge", instance="c", source="baseline", severity="warning"}'
        values: 0 0 0 1 1 0x4
      - series: 'netdrift_findings{job="edge", instance="c", source="config", severity="critical"}'
        values: 1x9
    alert_rule_test:
      - eval_time: 4m
        alertname: NetdriftDrift
        exp_alerts:
          - exp_labels: {job: edge, instance: a, source: baseline, severity: info}
            exp_annotations:
              summary: A node's network differs from its accepted baseline.
              description: "a: The network differs from its baseline, with no outage in sight.\nChanged: link docker0 added.\nBy dockerd, at 2026-03-01 03:00:00 UTC.\nRun `netdrift status` there."
              runbook_url: file:///usr/share/doc/netdrift/alerts.md#netdriftdrift
          - exp_labels: {job: edge, instance: b, source: baseline, severity: warning}
            exp_annotations:
              summary: A node's network differs from its accepted baseline.
              description: "b: The network differs from its baseline, with no outage in sight.\nChanged: address eth0 192.0.2.10/24 removed.\nBy dhclient (through ip), at 2026-03-01 03:00:00 UTC.\nRun `netdrift status` there."
              runbook_url: file:///usr/share/doc/netdrift/alerts.md#netdriftdrift
      - {eval_time: 6m, alertname: NetdriftDrift, exp_alerts: []}

  - name: an unreadable baseline is named, though no change caused it
    interval: 1m
    input_series:
      - series: 'netdrift_findings{job="edge", instance="a", source="baseline", severity="critical"}'
        values: 1x3
      - series: 'netdrift_change_timestamp_seconds{job="edge", instance="a", source="baseline", severity="critical", change="2026-03-01T03:00:00.000000Z", signature="5f1c", impact="Drift cannot be judged: baseline.json is damaged.", changed="", actor=""}'
        values: 1772334000x3
    alert_rule_test:
      - eval_time: 3m
        alertname: NetdriftDrift
        exp_alerts:
          - exp_labels: {job: edge, instance: a, source: baseline, severity: critical}
            exp_annotations:
              summary: A node's network differs from its accepted baseline.
              description: "a: Drift cannot be judged: baseline.json is damaged.\nSince 2026-03-01 03:00:00 UTC.\nRun `netdrift status` there."
              runbook_url: file:///usr/share/doc/netdrift/alerts.md#netdriftdrift

  - name: a program that keeps writing a sysctl is flapping, though the fingerprint stays
    interval: 1m
    input_series:
      - series: 'netdrift_last_rise_timestamp_seconds{job="edge", instance="a", counter="changes", object="sysctl"}'
        values: _ 60+60x14
      - series: 'netdrift_last_rise_timestamp_seconds{job="edge", instance="b", counter="changes", object="route"}'
        values: _ 60x14
    alert_rule_test:
      - eval_time: 14m
        alertname: NetdriftFlapping
        exp_alerts:
          - exp_labels: {job: edge, instance: a, severity: warning}
            exp_annotations:
              summary: A node's network keeps changing.
              description: "a changed ten times or more in 15 minutes, and each change can break connections. Run `netdrift log --since 15m` there."
              runbook_url: file:///usr/share/doc/netdrift/alerts.md#netdriftflapping

  - name: steady changes and steady blips flap; a boot, tenants, a failover and one large blip do not
    interval: 1m
    input_series:
      - series: 'netdrift_fingerprint_changes_total{job="edge", instance="a"}'
        values: 0+1x20
      - series: 'netdrift_last_rise_timestamp_seconds{job="edge", instance="b", counter="transient_changes", object="route"}'
        values: _ 60+60x19
      - series: 'netdrift_drift_changes_total{job="edge", instance="a"}'
        values: 0+1x20
      - series: 'netdrift_fingerprint_changes_total{job="edge", instance="tenants"}'
        values: 0+1x20
      - series: 'netdrift_drift_changes_total{job="edge", instance="tenants"}'
        values: 0x20
      - series: 'netdrift_fingerprint_changes_total{job="edge", instance="booting"}'
        values: 0+1x20
      - series: 'netdrift_baseline_info{job="edge", instance="booting", fingerprint="v1:9c6726bc343f5395", state="learning"}'
        values: 1x20
      - series: 'netdrift_fingerprint_changes_total{job="edge", instance="failover"}'
        values: 0x9 2 4x9
      - series: 'netdrift_last_rise_timestamp_seconds{job="edge", instance="blip", counter="transient_changes", object="route"}'
        values: _x10 600x10
    alert_rule_test:
      - {eval_time: 5m, alertname: NetdriftFlapping, exp_alerts: []}
      - eval_time: 20m
        alertname: NetdriftFlapping
        exp_alerts:
          - exp_labels: {job: edge, instance: a, severity: warning}
            exp_annotations:
              summary: A node's network keeps changing.
              description: "a changed ten times or more in 15 minutes, and each change can break connections. Run `netdrift log --since 15m` there."
              runbook_url: file:///usr/share/doc/netdrift/alerts.md#netdriftflapping
          - exp_labels: {job: edge, instance: b, severity: warning}
            exp_annotations:
              summary: A node's network keeps changing.
              description: "b changed ten times or more in 15 minutes, and each change can break connections. Run `netdrift log --since 15m` there."
              runbook_url: file:///usr/share/doc/netdrift/alerts.md#netdriftflapping

  - name: ten rises of one counter flap, also if it rose before; nine do not, nor do five of each of two
    interval: 1m
    input_series:
      - series: 'netdrift_last_rise_timestamp_seconds{job="edge", instance="ten", counter="transient_changes", object="link"}'
        values: _x8 480+60x9 1020x5
      - series: 'netdrift_last_rise_timestamp_seconds{job="edge", instance="nine", counter="transient_changes", object="link"}'
        values: _x8 480+60x8 960x6
      - series: 'netdrift_last_rise_timestamp_seconds{job="edge", instance="ten-more", counter="changes", object="dns"}'
        values: 0x7 480+60x9 1020x5
      - series: 'netdrift_last_rise_timestamp_seconds{job="edge", instance="nine-more", counter="changes", object="dns"}'
        values: 0x7 480+60x8 960x6
      - series: 'netdrift_last_rise_timestamp_seconds{job="edge", instance="two", counter="transient_changes", object="link"}'
        values: _x8 480+60x4 720x10
      - series: 'netdrift_last_rise_timestamp_seconds{job="edge", instance="two", counter="transient_changes", object="route"}'
        values: _x13 780+60x4 1020x5
      - series: 'netdrift_last_rise_timestamp_seconds{job="edge", instance="tenants", counter="changes", object="link"}'
        values: _x8 480+60x14
    promql_expr_test:
      - expr: group by (instance) (ALERTS{alertname="NetdriftFlapping", alertstate="firing"})
        eval_time: 20m
        exp_samples: [{labels: '{instance="ten"}', value: 1}, {labels: '{instance="ten-more"}', value: 1}]

  - name: a bad cable fires; one replugged cable does not
    interval: 1m
    input_series:
      - series: 'netdrift_carrier_changes_total{job="edge", instance="a", device="eth0"}'
        values: 0+2x15
      - series: 'netdrift_carrier_changes_total{job="edge", instance="a", device="eth1"}'
        values: 40x7 42x7
    alert_rule_test:
      - eval_time: 15m
        alertname: NetdriftCarrierFlapping
        exp_alerts:
          - exp_labels: {job: edge, instance: a, device: eth0, severity: warning}
            exp_annotations:
              summary: A link keeps losing its carrier.
              description: eth0 on a lost its carrier five times or more in 15 minutes, and its traffic stops each time. Run `netdrift log --since 15m` there.
              runbook_url: file:///usr/share/doc/netdrift/alerts.md#netdriftcarrierflapping

  - name: a duplicate address that lasts, and another check's finding
    interval: 1m
    input_series:
      - series: 'netdrift_problem_info{job="edge", instance="a", problem="address_duplicate", source="kernel", severity="warning", limit=""}'
        values: 1x6 stale
      - series: 'netdrift_problem_info{job="edge", instance="b", problem="address_duplicate", source="kernel", severity="warning", limit=""}'
        values: _x5 1 1 stale
      - series: 'netdrift_problem_info{job="edge", instance="c", problem="watched_link_absent", source="kernel", severity="warning", limit=""}'
        values: 1x7
      - series: 'netdrift_findings{job="edge", instance="c", source="kernel", severity="warning"}'
        values: 1x7
    alert_rule_test:
      - eval_time: 6m
        alertname: NetdriftDuplicateAddress
        exp_alerts:
          - exp_labels: {job: edge, instance: a, source: kernel, severity: warning}
            exp_annotations:
              summary: Another machine uses one of a node's IPv6 addresses.
              description: "a cannot use an address that failed duplicate address detection. Run `netdrift status` there."
              runbook_url: file:///usr/share/doc/netdrift/alerts.md#netdriftduplicateaddress
      - {eval_time: 7m, alertname: NetdriftDuplicateAddress, exp_alerts: []}

  - name: a network that stays away
    interval: 1m
    input_series:
      - series: 'netdrift_network_ready{job="edge", instance="a", network="docker"}'
        values: 0x6 1
      - series: 'netdrift_network_ready{job="edge", instance="b", network="docker"}'
        values: 1x4 0 0 1
    alert_rule_test:
      - eval_time: 6m
        alertname: NetdriftNetworkNotReady
        exp_alerts:
          - exp_labels: {job: edge, instance: a, network: docker, severity: critical, wave: "1"}
            exp_annotations:
              summary: A node lacks a network that it should have.
              description: No usable address on a matches the network docker, so whatever needs it cannot run there. Run `netdrift doctor` there.
              runbook_url: file:///usr/share/doc/netdrift/alerts.md#netdriftnetworknotready
      - {eval_time: 7m, alertname: NetdriftNetworkNotReady, exp_alerts: []}

  - name: a floating address that stays unusable
    interval: 1m
    input_series:
      - series: 'netdrift_finding_info{job="edge", instance="a", source="config", kind="floating_unusable", subject="ingress", actor="ip"}'
        values: 1x3
      - series: 'netdrift_finding_info{job="edge", instance="b", source="config", kind="floating_unusable", subject="ingress", actor="kernel"}'
        values: _ _ 1 stale
    alert_rule_test:
      - eval_time: 3m
        alertname: NetdriftFloatingUnusable
        exp_alerts:
          - exp_labels: {job: edge, instance: a, floating: ingress, severity: warning}
            exp_annotations:
              summary: A node has a floating address that it cannot use.
              description: "Clients cannot reach ingress on a, though it is configured there. Run `netdrift status` there."
              runbook_url: file:///usr/share/doc/netdrift/alerts.md#netdriftfloatingunusable

  - name: each requirement has its alert; a node that requires no bridges needs none
    interval: 1m
    input_series:
      - series: 'netdrift_requirement_met{job="edge", instance="a", requirement="bridge"}'
        values: 0x3 1
      - series: 'netdrift_requirement_met{job="edge", instance="a", requirement="cni:portmap"}'
        values: 0x3 1
      - series: 'netdrift_requirement_met{job="edge", instance="a", requirement="cni:bridge"}'
        values: 1x4
      - series: 'netdrift_bridge_support{job="edge", instance="router", state="absent"}'
        values: 1x4
    alert_rule_test:
      - eval_time: 3m
        alertname: NetdriftBridgeSupportMissing
        exp_alerts:
          - exp_labels: {job: edge, instance: a, requirement: bridge, severity: warning}
            exp_annotations:
              summary: A node that needs bridges lacks support for them.
              description: "a lacks bridge support, so workloads that need a bridge cannot start. Run `netdrift doctor` there."
              runbook_url: file:///usr/share/doc/netdrift/alerts.md#netdriftbridgesupportmissing
      - eval_time: 3m
        alertname: NetdriftCniPluginMissing
        exp_alerts:
          - exp_labels: {job: edge, instance: a, requirement: "cni:portmap", severity: warning}
            exp_annotations:
              summary: A node lacks a CNI plugin that it needs.
              description: "a does not meet the requirement cni:portmap, so workloads that need it cannot start. Run `netdrift doctor` there."
              runbook_url: file:///usr/share/doc/netdrift/alerts.md#netdriftcnipluginmissing
      - {eval_time: 4m, alertname: NetdriftBridgeSupportMissing, exp_alerts: []}
      - {eval_time: 4m, alertname: NetdriftCniPluginMissing, exp_alerts: []}

  - name: a failover seen as a gap, and a failback seen as an overlap, raise nothing
    interval: 1m
    input_series:
      - series: 'netdrift_floating_held{job="edge", instance="a", floating="ingress", address="192.0.2.100", mode="exclusive"}'
        values: 1 1 0 0 0 0 1 1 1 1 1
      - series: 'netdrift_floating_held{job="edge", instance="b", floating="ingress", address="192.0.2.100", mode="exclusive"}'
        values: 0 0 0 0 1 1 1 1 0 0 0
    alert_rule_test:
      - {eval_time: 3m, alertname: NetdriftFloatingNoHolder, exp_alerts: []}
      - {eval_time: 3m, alertname: NetdriftFloatingMultipleHolders, exp_alerts: []}
      - {eval_time: 3m, alertname: NetdriftFloatingMoving, exp_alerts: []}
      - {eval_time: 4m, alertname: NetdriftFloatingNoHolder, exp_alerts: []}
      - {eval_time: 4m, alertname: NetdriftFloatingMultipleHolders, exp_alerts: []}
      - {eval_time: 4m, alertname: NetdriftFloatingMoving, exp_alerts: []}
      - {eval_time: 7m, alertname: NetdriftFloatingNoHolder, exp_alerts: []}
      - {eval_time: 7m, alertname: NetdriftFloatingMultipleHolders, exp_alerts: []}
      - {eval_time: 7m, alertname: NetdriftFloatingMoving, exp_alerts: []}
      - {eval_time: 8m, alertname: NetdriftFloatingNoHolder, exp_alerts: []}
      - {eval_time: 8m, alertname: NetdriftFloatingMultipleHolders, exp_alerts: []}
      - {eval_time: 8m, alertname: NetdriftFloatingMoving, exp_alerts: []}
      - {eval_time: 10m, alertname: NetdriftFloatingNoHolder, exp_alerts: []}
      - {eval_time: 10m, alertname: NetdriftFloatingMultipleHolders, exp_alerts: []}
      - {eval_time: 10m, alertname: NetdriftFloatingMoving, exp_alerts: []}

  - name: floating addresses of one name are apart if their address or their site differs
    interval: 1m
    input_series:
      - series: 'netdrift_floating_held{job="edge", instance="a", floating="ingress", address="192.0.2.100", mode="exclusive"}'
        values: 1x12
      - series: 'netdrift_floating_held{job="edge", instance="b", floating="ingress", address="198.51.100.100", mode="exclusive"}'
        values: 1 1 1 1 0x8
      - series: 'netdrift_floating_held{job="edge", instance="c", site="west", floating="ingress", address="192.0.2.100", mode="exclusive"}'
        values: 1x12
      - series: 'netdrift_floating_held{job="edge", instance="d", site="west", floating="ingress", address="192.0.2.100", mode="exclusive"}'
        values: 0x7 1x4
    alert_rule_test:
      - {eval_time: 3m, alertname: NetdriftFloatingMultipleHolders, exp_alerts: []}
      - {eval_time: 3m, alertname: NetdriftFloatingNoHolder, exp_alerts: []}
      - eval_time: 7m
        alertname: NetdriftFloatingNoHolder
        exp_alerts:
          - exp_labels: {floating: ingress, address: 198.51.100.100, severity: critical}
            exp_annotations:
              summary: No visible node holds a floating address.
              description: "Clients cannot reach ingress: none of the nodes that know it as floating is seen to hold it. Run `netdrift log --since 1h` on the node that held it last."
              runbook_url: file:///usr/share/doc/netdrift/alerts.md#netdriftfloatingnoholder
      - eval_time: 11m
        alertname: NetdriftFloatingMultipleHolders
        exp_alerts:
          - exp_labels: {floating: ingress, address: 192.0.2.100, site: west, severity: critical}
            exp_annotations:
              summary: Several nodes hold an exclusive floating address.
              description: "ingress is held by 2 nodes: c, d. Its clients can reach any of them. Run `netdrift log --since 1h` on each."
              runbook_url: file:///usr/share/doc/netdrift/alerts.md#netdriftfloatingmultipleholders

  - name: a failover after the holder died raises nothing
    interval: 1m
    input_series:
      - series: 'netdrift_floating_held{job="edge", instance="a", floating="ingress", address="192.0.2.100", mode="exclusive"}'
        values: 1 1 stale
      - series: 'up{job="edge", instance="a"}'
        values: 1 1 0x8
      - series: 'netdrift_floating_held{job="edge", instance="b", floating="ingress", address="192.0.2.100", mode="exclusive"}'
        values: 0 0 0 1x7
    alert_rule_test:
      - {eval_time: 2m, alertname: NetdriftFloatingNoHolder, exp_alerts: []}
      - {eval_time: 2m, alertname: NetdriftFloatingMultipleHolders, exp_alerts: []}
      - {eval_time: 2m, alertname: NetdriftFloatingMoving, exp_alerts: []}
      - {eval_time: 4m, alertname: NetdriftFloatingNoHolder, exp_alerts: []}
      - {eval_time: 4m, alertname: NetdriftFloatingMultipleHolders, exp_alerts: []}
      - {eval_time: 4m, alertname: NetdriftFloatingMoving, exp_alerts: []}
      - {eval_time: 10m, alertname: NetdriftFloatingNoHolder, exp_alerts: []}
      - {eval_time: 10m, alertname: NetdriftFloatingMultipleHolders, exp_alerts: []}
      - {eval_time: 10m, alertname: NetdriftFloatingMoving, exp_alerts: []}

  - name: nobody holds the address
    interval: 1m
    input_series:
      - series: 'netdrift_floating_held{job="edge", instance="a", floating="ingress", address="192.0.2.100", mode="exclusive"}'
        values: 1 0x3 1
      - series: 'netdrift_floating_held{job="edge", instance="b", floating="ingress", address="192.0.2.100", mode="exclusive"}'
        values: 0x5
    alert_rule_test:
      - eval_time: 3m
        alertname: NetdriftFloatingNoHolder
        exp_alerts: &no-holder
          - exp_labels: {floating: ingress, address: 192.0.2.100, severity: critical}
            exp_annotations:
              summary: No visible node holds a floating address.
              description: "Clients cannot reach ingress: none of the nodes that know it as floating is seen to hold it. Run `netdrift log --since 1h` on the node that held it last."
              runbook_url: file:///usr/share/doc/netdrift/alerts.md#netdriftfloatingnoholder
      - {eval_time: 5m, alertname: NetdriftFloatingNoHolder, exp_alerts: []}

  - name: every candidate is down, for more than a day
    interval: 1m
    input_series:
      - series: 'netdrift_floating_held{job="edge", instance="a", floating="ingress", address="192.0.2.100", mode="exclusive"}'
        values: 1 1 stale
      - series: 'netdrift_floating_held{job="edge", instance="b", floating="ingress", address="192.0.2.100", mode="exclusive"}'
        values: 0 0 stale
      - series: 'up{job="edge", instance="a"}'
        values: 1 1 0x1500
      - series: 'up{job="edge", instance="b"}'
        values: 1 1 0x1500
    alert_rule_test:
      - {eval_time: 4m, alertname: NetdriftFloatingNoHolder, exp_alerts: *no-holder}
      - {eval_time: 25h, alertname: NetdriftFloatingNoHolder, exp_alerts: *no-holder}

  - name: every candidate has left service discovery, which is forgotten after a day
    interval: 1m
    input_series:
      - series: 'netdrift_floating_held{job="edge", instance="a", floating="ingress", address="192.0.2.100", mode="exclusive"}'
        values: 1 1 stale
      - series: 'up{job="edge", instance="a"}'
        values: 1 1 stale
    alert_rule_test:
      - {eval_time: 4m, alertname: NetdriftFloatingNoHolder, exp_alerts: *no-holder}
      - {eval_time: 23h, alertname: NetdriftFloatingNoHolder, exp_alerts: *no-holder}
      - {eval_time: 25h, alertname: NetdriftFloatingNoHolder, exp_alerts: []}

  - name: an address taken out of the config stays retired, also when its node then dies
    interval: 1m
    input_series:
      - series: 'netdrift_floating_held{job="edge", instance="a", floating="ingress", address="192.0.2.100", mode="exclusive"}'
        values: 1 1 stale
      - series: 'up{job="edge", instance="a"}'
        values: 1x5 0x10
    alert_rule_test:
      - {eval_time: 4m, alertname: NetdriftFloatingNoHolder, exp_alerts: []}
      - {eval_time: 4m, alertname: NetdriftFloatingMultipleHolders, exp_alerts: []}
      - {eval_time: 4m, alertname: NetdriftFloatingMoving, exp_alerts: []}
      - {eval_time: 5m, alertname: NetdriftFloatingNoHolder, exp_alerts: []}
      - {eval_time: 5m, alertname: NetdriftFloatingMultipleHolders, exp_alerts: []}
      - {eval_time: 5m, alertname: NetdriftFloatingMoving, exp_alerts: []}
      - {eval_time: 15m, alertname: NetdriftFloatingNoHolder, exp_alerts: []}
      - {eval_time: 15m, alertname: NetdriftFloatingMultipleHolders, exp_alerts: []}
      - {eval_time: 15m, alertname: NetdriftFloatingMoving, exp_alerts: []}

  - name: a split brain
    interval: 1m
    input_series:
      - series: 'netdrift_floating_held{job="edge", instance="a", floating="ingress", address="192.0.2.100", mode="exclusive"}'
        values: 1x5
      - series: 'netdrift_floating_held{job="edge", instance="b", floating="ingress", address="192.0.2.100", mode="exclusive"}'
        values: 0 1x3 0
      - series: 'netdrift_floating_held{job="edge", instance="c", floating="ingress", address="192.0.2.100", mode="exclusive"}'
        values: 0x5
    alert_rule_test:
      - eval_time: 3m
        alertname: NetdriftFloatingMultipleHolders
        exp_alerts:
          - exp_labels: {floating: ingress, address: 192.0.2.100, severity: critical}
            exp_annotations:
              summary: Several nodes hold an exclusive floating address.
              description: "ingress is held by 2 nodes: a, b. Its clients can reach any of them. Run `netdrift log --since 1h` on each."
              runbook_url: file:///usr/share/doc/netdrift/alerts.md#netdriftfloatingmultipleholders
      - {eval_time: 5m, alertname: NetdriftFloatingMultipleHolders, exp_alerts: []}

  - name: a shared address may have many holders, which come and go
    interval: 1m
    input_series:
      - series: 'netdrift_floating_held{job="edge", instance="a", floating="ingress", address="192.0.2.100", mode="shared"}'
        values: 1x10
      - series: 'netdrift_floating_held{job="edge", instance="b", floating="ingress", address="192.0.2.100", mode="shared"}'
        values: 1 1 1 0 1 0 1 0 1 0 1
      - series: 'netdrift_floating_held{job="edge", instance="c", floating="ingress", address="192.0.2.100", mode="shared"}'
        values: 1 1 1 0 1 0 1 0 1 0 1
    alert_rule_test:
      - {eval_time: 2m, alertname: NetdriftFloatingNoHolder, exp_alerts: []}
      - {eval_time: 2m, alertname: NetdriftFloatingMultipleHolders, exp_alerts: []}
      - {eval_time: 2m, alertname: NetdriftFloatingMoving, exp_alerts: []}
      - {eval_time: 10m, alertname: NetdriftFloatingNoHolder, exp_alerts: []}
      - {eval_time: 10m, alertname: NetdriftFloatingMultipleHolders, exp_alerts: []}
      - {eval_time: 10m, alertname: NetdriftFloatingMoving, exp_alerts: []}

  - name: a holder that two jobs scrape is one holder
    interval: 1m
    input_series:
      - series: 'netdrift_floating_held{job="edge", instance="a", floating="ingress", address="192.0.2.100", mode="exclusive"}'
        values: 1x5
      - series: 'netdrift_floating_held{job="copy", instance="a", floating="ingress", address="192.0.2.100", mode="exclusive"}'
        values: 1x5
    alert_rule_test:
      - {eval_time: 5m, alertname: NetdriftFloatingNoHolder, exp_alerts: []}
      - {eval_time: 5m, alertname: NetdriftFloatingMultipleHolders, exp_alerts: []}
      - {eval_time: 5m, alertname: NetdriftFloatingMoving, exp_alerts: []}

  - name: an address that keeps moving
    interval: 1m
    input_series:
      - series: 'netdrift_floating_held{job="edge", instance="a", floating="ingress", address="192.0.2.100", mode="exclusive"}'
        values: 1 0 1 0 1x20
      - series: 'netdrift_floating_held{job="edge", instance="b", floating="ingress", address="192.0.2.100", mode="exclusive"}'
        values: 0 1 0 1 0x20
    alert_rule_test:
      - eval_time: 5m
        alertname: NetdriftFloatingMoving
        exp_alerts:
          - exp_labels: {floating: ingress, address: 192.0.2.100, severity: warning}
            exp_annotations:
              summary: A floating address keeps moving.
              description: ingress moved four times or more in 15 minutes, and each move can break connections. Run `netdrift log --since 15m` on the node that holds it.
              runbook_url: file:///usr/share/doc/netdrift/alerts.md#netdriftfloatingmoving
      - {eval_time: 20m, alertname: NetdriftFloatingMoving, exp_alerts: []}

  - name: a Nomad finding that lasts fires, with its failed repair; one that a second try mends does not
    interval: 1m
    input_series:
      - series: 'netdrift_findings{job="edge", instance="a", source="nomad", severity="critical"}'
        values: 0 1x8
      - series: 'netdrift_finding_info{job="edge", instance="a", source="nomad", kind="nomad_network_missing", subject="docker", actor="unknown"}'
        values: _ 1x8
      - series: 'netdrift_nomad_repairs_total{job="edge", instance="a", action="reload", result="failed"}'
        values: 0 1x8
      - series: 'netdrift_nomad_repairs_total{job="edge", instance="a", action="stop", result="refused"}'
        values: 0 1x8
      - series: 'netdrift_findings{job="edge", instance="b", source="nomad", severity="critical"}'
        values: 0 1 1 0x6
      - series: 'netdrift_nomad_repairs_total{job="edge", instance="b", action="reload", result="failed"}'
        values: 0 1x8
    alert_rule_test:
      - {eval_time: 3m, alertname: NetdriftNomadMismatch, exp_alerts: []}
      - {eval_time: 3m, alertname: NetdriftNomadRepairFailing, exp_alerts: []}
      - eval_time: 8m
        alertname: NetdriftNomadMismatch
        exp_alerts:
          - exp_labels: {job: edge, instance: a, source: nomad, severity: critical, wave: "1"}
            exp_annotations:
              summary: Nomad's view of a node's network is wrong.
              description: "Nomad and the kernel disagree about a, so jobs may not be placed or reached there. nomad_network_missing: docker. Run `netdrift status` there."
              runbook_url: file:///usr/share/doc/netdrift/alerts.md#netdriftnomadmismatch
      - eval_time: 8m
        alertname: NetdriftNomadRepairFailing
        exp_alerts:
          - exp_labels: {job: edge, instance: a, action: reload, severity: warning}
            exp_annotations:
              summary: netdrift cannot repair Nomad's view of a node.
              description: "A reload of Nomad on a failed or was refused. Run `netdrift log` there."
              runbook_url: file:///usr/share/doc/netdrift/alerts.md#netdriftnomadrepairfailing
          - exp_labels: {job: edge, instance: a, action: stop, severity: warning}
            exp_annotations:
              summary: netdrift cannot repair Nomad's view of a node.
              description: "A stop of an allocation on a failed or was refused. Run `netdrift log` there."
              runbook_url: file:///usr/share/doc/netdrift/alerts.md#netdriftnomadrepairfailing

  - name: a daemon that died or never started is down; a restart and other exporters are not
    interval: 1m
    input_series:
      - series: 'netdrift_build_info{job="edge", instance="a:10947", version="0.2.0"}'
        values: 1 1 stale
      - series: 'up{job="edge", instance="a:10947"}'
        values: 1 1 0x8
      - series: 'up{job="edge", instance="[2001:db8::b]:10947"}'
        values: 0x10
      - series: 'netdrift_build_info{job="edge", instance="c:10947", version="0.2.0"}'
        values: 1x7 stale 1 1
      - series: 'up{job="edge", instance="c:10947"}'
        values: 1x7 0 1 1
      - series: 'up{job="edge", instance="a:9100"}'
        values: 0x10
      - series: 'up{job="other", instance="d:10947"}'
        values: 0x10
    alert_rule_test:
      - {eval_time: 4m, alertname: NetdriftDown, exp_alerts: []}
      - eval_time: 8m
        alertname: NetdriftDown
        exp_alerts:
          - exp_labels: {job: edge, instance: "a:10947", severity: warning}
            exp_annotations:
              summary: Prometheus cannot scrape netdrift on a node.
              description: "a:10947 does not answer, so its outages go unreported. Run `journalctl -u netdrift` there."
              runbook_url: file:///usr/share/doc/netdrift/alerts.md#netdriftdown
          - exp_labels: {job: edge, instance: "[2001:db8::b]:10947", severity: warning}
            exp_annotations:
              summary: Prometheus cannot scrape netdrift on a node.
              description: "[2001:db8::b]:10947 does not answer, so its outages go unreported. Run `journalctl -u netdrift` there."
              runbook_url: file:///usr/share/doc/netdrift/alerts.md#netdriftdown
      - {eval_time: 10m, alertname: NetdriftAbsent, exp_alerts: []}

  - name: the only daemon, named without a port, stays down for hours
    interval: 1m
    input_series:
      - series: 'netdrift_build_info{job="edge", instance="a", version="0.2.0"}'
        values: 1 1 stale
      - series: 'up{job="edge", instance="a"}'
        values: 1 1 0x180
    alert_rule_test:
      - eval_time: 3h
        alertname: NetdriftDown
        exp_alerts:
          - exp_labels: {job: edge, instance: a, severity: warning}
            exp_annotations:
              summary: Prometheus cannot scrape netdrift on a node.
              description: a does not answer, so its outages go unreported. Run `journalctl -u netdrift` there.
              runbook_url: file:///usr/share/doc/netdrift/alerts.md#netdriftdown
      - eval_time: 3h
        alertname: NetdriftAbsent
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: Prometheus scrapes no netdrift at all.
              description: "No node's outages are reported: these rules are loaded, but no target has netdrift's metrics. Look at the Targets page of Prometheus."
              runbook_url: file:///usr/share/doc/netdrift/alerts.md#netdriftabsent

  - name: a daemon that stopped reading is stale; one with a wrong clock, or a new one, is not
    interval: 1m
    input_series:
      - series: 'netdrift_last_read_timestamp_seconds{job="edge", instance="a"}'
        values: 0 60x9
      - series: 'netdrift_last_read_timestamp_seconds{job="edge", instance="slow-clock"}'
        values: -9000+60x10
      - series: 'netdrift_last_read_timestamp_seconds{job="edge", instance="new"}'
        values: _x8 480 480 480
    alert_rule_test:
      - {eval_time: 5m, alertname: NetdriftStale, exp_alerts: []}
      - eval_time: 10m
        alertname: NetdriftStale
        exp_alerts:
          - exp_labels: {job: edge, instance: a, severity: warning}
            exp_annotations:
              summary: netdrift answers, but has stopped reading the network.
              description: a has not read its network for five minutes, so its outages go unreported. Run `journalctl -u netdrift` there.
              runbook_url: file:///usr/share/doc/netdrift/alerts.md#netdriftstale

  - name: a daemon that stays without eBPF
    interval: 1m
    input_series:
      - series: 'netdrift_problem_info{job="edge", instance="a", problem="ebpf", source="", severity="", limit=""}'
        values: 1x6
      - series: 'netdrift_problem_info{job="edge", instance="b", problem="ebpf", source="", severity="", limit=""}'
        values: _x5 1 1
    alert_rule_test:
      - eval_time: 6m
        alertname: NetdriftEbpfOff
        exp_alerts:
          - exp_labels: {job: edge, instance: a, hook: filter, severity: warning}
            exp_annotations:
              summary: netdrift runs without eBPF.
              description: "a still detects drift, but cannot say who caused it. Run `netdrift doctor` there."
              runbook_url: file:///usr/share/doc/netdrift/alerts.md#netdriftebpfoff

  - name: a check that keeps failing
    interval: 1m
    input_series:
      - series: 'netdrift_problem_info{job="edge", instance="a", problem="check", source="nomad", severity="", limit=""}'
        values: 1x6 stale
      - series: 'netdrift_problem_info{job="edge", instance="b", problem="check", source="nomad", severity="", limit=""}'
        values: _x5 1 1 stale
    alert_rule_test:
      - eval_time: 6m
        alertname: NetdriftCheckFailing
        exp_alerts:
          - exp_labels: {job: edge, instance: a, source: nomad, severity: warning}
            exp_annotations:
              summary: netdrift cannot make one of its checks.
              description: "The nomad check fails on a, so its findings are old. Run `netdrift status` there."
              runbook_url: file:///usr/share/doc/netdrift/alerts.md#netdriftcheckfailing
      - {eval_time: 7m, alertname: NetdriftCheckFailing, exp_alerts: []}

  - name: a disk that stays full
    interval: 1m
    input_series:
      - series: 'netdrift_failure_info{job="edge", instance="a", operation="store", file="history", action=""}'
        values: 1x6 stale
      - series: 'netdrift_failure_info{job="edge", instance="b", operation="store", file="history", action=""}'
        values: _x5 1 1 stale
    alert_rule_test:
      - eval_time: 6m
        alertname: NetdriftStoreFailing
        exp_alerts:
          - exp_labels: {job: edge, instance: a, file: history, severity: warning}
            exp_annotations:
              summary: netdrift cannot write its state.
              description: a cannot save its history, and would lose that at a restart. Is the disk full? Run `journalctl -u netdrift` there.
              runbook_url: file:///usr/share/doc/netdrift/alerts.md#netdriftstorefailing
      - {eval_time: 7m, alertname: NetdriftStoreFailing, exp_alerts: []}

  - name: a limit that stays exceeded
    interval: 1m
    input_series:
      - series: 'netdrift_problem_info{job="edge", instance="a", problem="limit", source="", severity="", limit="routes"}'
        values: 1x6 stale
      - series: 'netdrift_problem_info{job="edge", instance="b", problem="limit", source="", severity="", limit="routes"}'
        values: _x5 1 1 stale
    alert_rule_test:
      - eval_time: 6m
        alertname: NetdriftLimitExceeded
        exp_alerts:
          - exp_labels: {job: edge, instance: a, limit: routes, severity: warning}
            exp_annotations:
              summary: A node is past one of netdrift's limits.
              description: a is past the limit on routes, so its report is incomplete. Run `netdrift status` there.
              runbook_url: file:///usr/share/doc/netdrift/alerts.md#netdriftlimitexceeded
      - {eval_time: 7m, alertname: NetdriftLimitExceeded, exp_alerts: []}

  - name: repeated loss fires; one storm across two scrapes, then a restart, does not
    interval: 1m
    input_series:
      - series: 'netdrift_last_rise_timestamp_seconds{job="edge", instance="a", counter="events_lost", object=""}'
        values: _ 60+60x7
      - series: 'netdrift_last_rise_timestamp_seconds{job="edge", instance="b", counter="events_lost", object=""}'
        values: _ 60 120 120 stale
    alert_rule_test:
      - eval_time: 8m
        alertname: NetdriftEventsLost
        exp_alerts:
          - exp_labels: {job: edge, instance: a, severity: info}
            exp_annotations:
              summary: netdrift keeps losing events.
              description: a changes faster than netdrift can follow. Its view is still right, but its history has gaps. Run `netdrift log --since 15m` there.
              runbook_url: file:///usr/share/doc/netdrift/alerts.md#netdrifteventslost

  - name: a bad config that nobody mends
    interval: 1m
    input_series:
      - series: 'netdrift_failure_info{job="edge", instance="a", operation="config_reload", file="", action=""}'
        values: 1x6 stale
      - series: 'netdrift_failure_info{job="edge", instance="b", operation="config_reload", file="", action=""}'
        values: _x5 1 1 stale
    alert_rule_test:
      - eval_time: 6m
        alertname: NetdriftConfigReloadFailed
        exp_alerts:
          - exp_labels: {job: edge, instance: a, severity: warning}
            exp_annotations:
              summary: netdrift refused its new config.
              description: a runs on its previous config, and would not start with the present file. Run `netdrift check-config` there.
              runbook_url: file:///usr/share/doc/netdrift/alerts.md#netdriftconfigreloadfailed
      - {eval_time: 7m, alertname: NetdriftConfigReloadFailed, exp_alerts: []}

  - name: an action whose last run failed
    interval: 1m
    input_series:
      - series: 'netdrift_failure_info{job="edge", instance="a", operation="action", file="", action="notify"}'
        values: 1x6 stale
      - series: 'netdrift_failure_info{job="edge", instance="b", operation="action", file="", action="notify"}'
        values: _x5 1 1 stale
    alert_rule_test:
      - eval_time: 6m
        alertname: NetdriftActionFailing
        exp_alerts:
          - exp_labels: {job: edge, instance: a, action: notify, severity: warning}
            exp_annotations:
              summary: An action failed on its last run.
              description: The action notify on a failed or timed out. Run `journalctl -u netdrift` there.
              runbook_url: file:///usr/share/doc/netdrift/alerts.md#netdriftactionfailing
      - {eval_time: 7m, alertname: NetdriftActionFailing, exp_alerts: []}

  - name: a learnt address is held by a node that lists it, but not by a standby or the servers behind it
    interval: 1m
    input_series:
      - series: 'netdrift_floating_held{job="edge", instance="a", floating="192.0.2.100", address="192.0.2.100", mode="exclusive"}'
        values: 0x5 1x5
      - series: 'netdrift_address_info{job="edge", instance="b", device="eth0", address="192.0.2.100/24"}'
        values: 1x11
      - series: 'netdrift_floating_held{job="edge", instance="standby", floating="192.0.2.100", address="192.0.2.100", mode="exclusive"}'
        values: 0x11
      - series: 'netdrift_address_info{job="edge", instance="standby", device="vrrp4-2-1", address="192.0.2.100/24"}'
        values: 1x11
      - series: 'netdrift_address_info{job="edge", instance="server", device="lo", address="192.0.2.100/32"}'
        values: 1x11
    alert_rule_test:
      - {eval_time: 5m, alertname: NetdriftFloatingNoHolder, exp_alerts: []}
      - {eval_time: 5m, alertname: NetdriftFloatingMultipleHolders, exp_alerts: []}
      - eval_time: 10m
        alertname: NetdriftFloatingMultipleHolders
        exp_alerts:
          - exp_labels: {floating: 192.0.2.100, address: 192.0.2.100, severity: critical}
            exp_annotations:
              summary: Several nodes hold an exclusive floating address.
              description: "192.0.2.100 is held by 2 nodes: a, b. Its clients can reach any of them. Run `netdrift log --since 1h` on each."
              runbook_url: file:///usr/share/doc/netdrift/alerts.md#netdriftfloatingmultipleholders

  - name: a deleted Service is nothing, though an earlier holder died with its address and the last one reboots
    interval: 1m
    input_series:
      - series: 'up{job="edge", instance="a"}'
        values: 1 1 0x3 1x14
      - series: 'netdrift_floating_held{job="edge", instance="a", floating="192.0.2.100", address="192.0.2.100", mode="exclusive"}'
        values: 1 1 stale _x3 0x14
      - series: 'netdrift_floating_withdrawn{job="edge", instance="a", floating="192.0.2.100", address="192.0.2.100"}'
        values: 0 0 stale _x3 0x14
      - series: 'up{job="edge", instance="b"}'
        values: 1x13 0x6
      - series: 'netdrift_floating_held{job="edge", instance="b", floating="192.0.2.100", address="192.0.2.100", mode="exclusive"}'
        values: _x3 1x5 0x4 stale
      - series: 'netdrift_floating_withdrawn{job="edge", instance="b", floating="192.0.2.100", address="192.0.2.100"}'
        values: _x3 0x5 1x4 stale
    alert_rule_test:
      - {eval_time: 8m, alertname: NetdriftFloatingNoHolder, exp_alerts: []}
      - {eval_time: 13m, alertname: NetdriftFloatingNoHolder, exp_alerts: []}
      - {eval_time: 20m, alertname: NetdriftFloatingNoHolder, exp_alerts: []}

  - name: a Service's address pages when its holder dies after a handover, and still when that node returns without it
    interval: 1m
    input_series:
      - series: 'up{job="edge", instance="a"}'
        values: 1x20
      - series: 'netdrift_floating_held{job="edge", instance="a", floating="192.0.2.100", address="192.0.2.100", mode="exclusive"}'
        values: 1 1 0x18
      - series: 'netdrift_floating_withdrawn{job="edge", instance="a", floating="192.0.2.100", address="192.0.2.100"}'
        values: 0 0 1x18
      - series: 'up{job="edge", instance="b"}'
        values: 1x4 0x5 1x9
      - series: 'netdrift_floating_held{job="edge", instance="b", floating="192.0.2.100", address="192.0.2.100", mode="exclusive"}'
        values: _x2 1x2 stale _x5 0x9
      - series: 'netdrift_floating_withdrawn{job="edge", instance="b", floating="192.0.2.100", address="192.0.2.100"}'
        values: _x2 0x2 stale _x5 0x9
    alert_rule_test:
      - {eval_time: 4m, alertname: NetdriftFloatingNoHolder, exp_alerts: []}
      - eval_time: 9m
        alertname: NetdriftFloatingNoHolder
        exp_alerts:
          - exp_labels: {floating: 192.0.2.100, address: 192.0.2.100, severity: critical}
            exp_annotations:
              summary: No visible node holds a floating address.
              description: "Clients cannot reach 192.0.2.100: none of the nodes that know it as floating is seen to hold it. Run `netdrift log --since 1h` on the node that held it last."
              runbook_url: file:///usr/share/doc/netdrift/alerts.md#netdriftfloatingnoholder
      - eval_time: 20m
        alertname: NetdriftFloatingNoHolder
        exp_alerts:
          - exp_labels: {floating: 192.0.2.100, address: 192.0.2.100, severity: critical}
            exp_annotations:
              summary: No visible node holds a floating address.
              description: "Clients cannot reach 192.0.2.100: none of the nodes that know it as floating is seen to hold it. Run `netdrift log --since 1h` on the node that held it last."
              runbook_url: file:///usr/share/doc/netdrift/alerts.md#netdriftfloatingnoholder

  - name: two sites may each have a holder of a learnt address, but one site may not have two
    interval: 1m
    input_series:
      - series: 'netdrift_floating_held{job="edge", instance="a", floating="192.0.2.100", address="192.0.2.100", mode="exclusive"}'
        values: 1x20
      - series: 'netdrift_address_info{job="edge", instance="a", device="eth0", address="192.0.2.100/32"}'
        values: 1x20
      - series: 'netdrift_gateway_info{job="edge", instance="a", device="eth0", gateway="192.0.2.1", mac="02:00:00:00:00:0a"}'
        values: 1x20
      - series: 'netdrift_address_info{job="edge", instance="b", device="eth0", address="192.0.2.100/32"}'
        values: 1x20
      - series: 'netdrift_gateway_info{job="edge", instance="b", device="eth0", gateway="192.0.2.1", mac="02:00:00:00:00:0b"}'
        values: 1x20
      - series: 'netdrift_floating_held{job="edge", instance="c", floating="192.0.2.100", address="192.0.2.100", mode="exclusive"}'
        values: 0x9 1x10
      - series: 'netdrift_address_info{job="edge", instance="c", device="eth0", address="192.0.2.100/32"}'
        values: _x10 1x10
      - series: 'netdrift_gateway_info{job="edge", instance="c", device="eth0", gateway="192.0.2.1", mac="02:00:00:00:00:0a"}'
        values: 1x20
    alert_rule_test:
      - {eval_time: 9m, alertname: NetdriftFloatingMultipleHolders, exp_alerts: []}
      - eval_time: 15m
        alertname: NetdriftFloatingMultipleHolders
        exp_alerts:
          - exp_labels: {floating: 192.0.2.100, address: 192.0.2.100, severity: critical}
            exp_annotations:
              summary: Several nodes hold an exclusive floating address.
              description: "192.0.2.100 is held by 3 nodes: a, b, c. Its clients can reach any of them. Run `netdrift log --since 1h` on each."
              runbook_url: file:///usr/share/doc/netdrift/alerts.md#netdriftfloatingmultipleholders

  - name: two holders behind one GLBP gateway are a split brain, though they see different MACs
    interval: 1m
    input_series:
      - series: 'netdrift_floating_held{job="edge", instance="a", floating="192.0.2.100", address="192.0.2.100", mode="exclusive"}'
        values: 1x20
      - series: 'netdrift_address_info{job="edge", instance="a", device="eth0", address="192.0.2.100/32"}'
        values: 1x20
      - series: 'netdrift_gateway_info{job="edge", instance="a", device="eth0", gateway="192.0.2.1", mac="00:07:b4:00:01:01"}'
        values: 1x20
      - series: 'netdrift_address_info{job="edge", instance="b", device="eth0", address="192.0.2.100/32"}'
        values: 1x20
      - series: 'netdrift_gateway_info{job="edge", instance="b", device="eth0", gateway="192.0.2.1", mac="00:07:b4:00:01:02"}'
        values: 1x20
    alert_rule_test:
      - eval_time: 15m
        alertname: NetdriftFloatingMultipleHolders
        exp_alerts:
          - exp_labels: {floating: 192.0.2.100, address: 192.0.2.100, severity: critical}
            exp_annotations:
              summary: Several nodes hold an exclusive floating address.
              description: "192.0.2.100 is held by 2 nodes: a, b. Its clients can reach any of them. Run `netdrift log --since 1h` on each."
              runbook_url: file:///usr/share/doc/netdrift/alerts.md#netdriftfloatingmultipleholders
