# Run with `promtool test rules groups.test.yml`. Members are scraped once a minute.
# Any node of the majority can be the reference. Where the text names it, the value 2 picks it.
rule_files: [alerts.yml]
evaluation_interval: 1m

tests:
  - name: one of four differs in a part; a part with no majority is not compared
    interval: 1m
    input_series:
      - {series: 'netdrift_shape_info{job="edge", instance="a", fleet_group="web", shape="a", links="usual", gateways="usual", routes="a", sysctl="usual", dns="usual", plugins="usual"}', values: 2x40}
      - {series: 'netdrift_shape_info{job="edge", instance="b", fleet_group="web", shape="b", links="usual", gateways="usual", routes="b", sysctl="usual", dns="usual", plugins="usual"}', values: 1x40}
      - {series: 'netdrift_shape_info{job="edge", instance="c", fleet_group="web", shape="c", links="usual", gateways="usual", routes="c", sysctl="usual", dns="usual", plugins="usual"}', values: 1x40}
      - {series: 'netdrift_shape_info{job="edge", instance="d", fleet_group="web", shape="d", links="odd", gateways="usual", routes="d", sysctl="usual", dns="usual", plugins="usual"}', values: 1x40}
      - {series: 'netdrift_shape_part_info{job="edge", instance="d", fleet_group="web", part="links", fingerprint="odd"}', values: 1x40}
      - {series: 'netdrift_shape_part_info{job="edge", instance="d", fleet_group="web", part="routes", fingerprint="d"}', values: 1x40}
      - {series: 'netdrift_shape_fact_info{job="edge", instance="a", fleet_group="web", part="links", fact="eth0 mtu 1500"}', values: 1x40}
      - {series: 'netdrift_shape_fact_info{job="edge", instance="a", fleet_group="web", part="links", fact="lo"}', values: 1x40}
      - {series: 'netdrift_shape_fact_info{job="edge", instance="a", fleet_group="web", part="routes", fact="of a"}', values: 1x40}
      - {series: 'netdrift_shape_fact_info{job="edge", instance="d", fleet_group="web", part="links", fact="eth0 mtu 1400"}', values: 1x40}
      - {series: 'netdrift_shape_fact_info{job="edge", instance="d", fleet_group="web", part="links", fact="lo"}', values: 1x40}
      - {series: 'netdrift_shape_fact_info{job="edge", instance="d", fleet_group="web", part="routes", fact="of d"}', values: 1x40}
      - {series: 'netdrift_shape_fact_info{job="edge", instance="d", fleet_group="web", part="links", fact="vlan0"}', values: 1x40}
      - {series: 'netdrift_shape_fact_info{job="edge", instance="d", fleet_group="web", part="links", fact="vlan1"}', values: 1x40}
      - {series: 'netdrift_shape_fact_info{job="edge", instance="d", fleet_group="web", part="links", fact="vlan2"}', values: 1x40}
      - {series: 'netdrift_shape_fact_info{job="edge", instance="d", fleet_group="web", part="links", fact="vlan3"}', values: 1x40}
      - {series: 'netdrift_shape_fact_info{job="edge", instance="d", fleet_group="web", part="links", fact="vlan4"}', values: 1x40}
      - {series: 'netdrift_shape_fact_info{job="edge", instance="d", fleet_group="web", part="links", fact="vlan5"}', values: 1x40}
      - {series: 'netdrift_shape_fact_info{job="edge", instance="d", fleet_group="web", part="links", fact="vlan6"}', values: 1x40}
    alert_rule_test:
      - {eval_time: 9m, alertname: NetdriftOutlier, exp_alerts: []}
      - eval_time: 10m
        alertname: NetdriftOutlier
        exp_alerts:
          - exp_labels: {job: edge, instance: d, fleet_group: web, severity: warning}
            exp_annotations:
              summary: A node's network differs from that of the rest of its group.
              description: "d differs from the group web in links. It has: eth0 mtu 1400; vlan0; vlan1; vlan2; vlan3; vlan4; and more. It lacks: eth0 mtu 1500. Compare it with a, by `netdrift diff --shape`."
              runbook_url: file:///usr/share/doc/netdrift/alerts.md#netdriftoutlier

  - name: the part of a new section is compared with no rule of its own
    interval: 1m
    input_series:
      - {series: 'netdrift_shape_info{job="edge", instance="a", fleet_group="web", shape="usual", links="usual", gateways="usual", routes="usual", sysctl="usual", dns="usual", plugins="usual"}', values: 2x40}
      - {series: 'netdrift_shape_part_info{job="edge", instance="a", fleet_group="web", part="greeting", fingerprint="usual"}', values: 1x40}
      - {series: 'netdrift_shape_info{job="edge", instance="b", fleet_group="web", shape="usual", links="usual", gateways="usual", routes="usual", sysctl="usual", dns="usual", plugins="usual"}', values: 1x40}
      - {series: 'netdrift_shape_part_info{job="edge", instance="b", fleet_group="web", part="greeting", fingerprint="usual"}', values: 1x40}
      - {series: 'netdrift_shape_info{job="edge", instance="c", fleet_group="web", shape="usual", links="usual", gateways="usual", routes="usual", sysctl="usual", dns="usual", plugins="usual"}', values: 1x40}
      - {series: 'netdrift_shape_part_info{job="edge", instance="c", fleet_group="web", part="greeting", fingerprint="usual"}', values: 1x40}
      - {series: 'netdrift_shape_info{job="edge", instance="d", fleet_group="web", shape="odd", links="usual", gateways="usual", routes="usual", sysctl="usual", dns="usual", plugins="usual"}', values: 1x40}
      - {series: 'netdrift_shape_part_info{job="edge", instance="d", fleet_group="web", part="greeting", fingerprint="odd"}', values: 1x40}
      - {series: 'netdrift_shape_fact_info{job="edge", instance="a", fleet_group="web", part="greeting", fact="hello"}', values: 1x40}
      - {series: 'netdrift_shape_fact_info{job="edge", instance="d", fleet_group="web", part="greeting", fact="goodbye"}', values: 1x40}
    alert_rule_test:
      - eval_time: 10m
        alertname: NetdriftOutlier
        exp_alerts:
          - exp_labels: {job: edge, instance: d, fleet_group: web, severity: warning}
            exp_annotations:
              summary: A node's network differs from that of the rest of its group.
              description: "d differs from the group web in greeting. It has: goodbye. It lacks: hello. Compare it with a, by `netdrift diff --shape`."
              runbook_url: file:///usr/share/doc/netdrift/alerts.md#netdriftoutlier

  - name: a change of any member is a rollout for 15 minutes, across a reboot too
    interval: 1m
    input_series:
      - {series: 'netdrift_shape_info{job="edge", instance="a", fleet_group="web", shape="usual", links="usual", gateways="usual", routes="usual", sysctl="usual", dns="usual", plugins="usual"}', values: 2x40}
      - {series: 'netdrift_shape_info{job="edge", instance="b", fleet_group="web", shape="usual", links="usual", gateways="usual", routes="usual", sysctl="usual", dns="usual", plugins="usual"}', values: 1x40}
      - {series: 'netdrift_shape_info{job="edge", instance="c", fleet_group="web", shape="old", links="usual", gateways="usual", routes="usual", sysctl="old", dns="usual", plugins="usual"}', values: 1x4 stale}
      - {series: 'netdrift_shape_info{job="edge", instance="c", fleet_group="web", shape="usual", links="usual", gateways="usual", routes="usual", sysctl="usual", dns="usual", plugins="usual"}', values: _x8 1x32}
      - {series: 'netdrift_shape_info{job="edge", instance="d", fleet_group="web", shape="odd", links="odd", gateways="usual", routes="usual", sysctl="usual", dns="usual", plugins="usual"}', values: 1x40}
      - {series: 'netdrift_shape_part_info{job="edge", instance="d", fleet_group="web", part="links", fingerprint="odd"}', values: 1x40}
      - {series: 'netdrift_shape_fact_info{job="edge", instance="a", fleet_group="web", part="links", fact="eth1"}', values: 1x40}
    alert_rule_test:
      - {eval_time: 12m, alertname: NetdriftOutlier, exp_alerts: []}
      - {eval_time: 28m, alertname: NetdriftOutlier, exp_alerts: []}
      - eval_time: 30m
        alertname: NetdriftOutlier
        exp_alerts:
          - exp_labels: {job: edge, instance: d, fleet_group: web, severity: warning}
            exp_annotations:
              summary: A node's network differs from that of the rest of its group.
              description: "d differs from the group web in links. It lacks: eth1. Compare it with a, by `netdrift diff --shape`."
              runbook_url: file:///usr/share/doc/netdrift/alerts.md#netdriftoutlier

  - name: three nodes are no group, whether the fourth is down, elsewhere or one scraped twice
    interval: 1m
    input_series:
      - {series: 'netdrift_shape_info{job="edge", instance="a", fleet_group="web", shape="usual", links="usual", gateways="usual", routes="usual", sysctl="usual", dns="usual", plugins="usual"}', values: 1x40}
      - {series: 'netdrift_shape_info{job="other", instance="a", fleet_group="web", shape="usual", links="usual", gateways="usual", routes="usual", sysctl="usual", dns="usual", plugins="usual"}', values: 1x40}
      - {series: 'netdrift_shape_info{job="edge", instance="b", fleet_group="web", shape="usual", links="usual", gateways="usual", routes="usual", sysctl="usual", dns="usual", plugins="usual"}', values: 1x40}
      - {series: 'netdrift_shape_info{job="edge", instance="c", fleet_group="web", shape="usual", links="usual", gateways="usual", routes="usual", sysctl="usual", dns="usual", plugins="usual"}', values: 1x4 stale}
      - {series: 'netdrift_shape_info{job="edge", instance="d", fleet_group="web", shape="odd", links="odd", gateways="usual", routes="usual", sysctl="usual", dns="usual", plugins="usual"}', values: 1x40}
      - {series: 'netdrift_shape_info{job="edge", instance="e", fleet_group="db", shape="usual", links="usual", gateways="usual", routes="usual", sysctl="usual", dns="usual", plugins="usual"}', values: 1x40}
      - {series: 'netdrift_shape_info{job="edge", instance="f", site="paris", fleet_group="web", shape="usual", links="usual", gateways="usual", routes="usual", sysctl="usual", dns="usual", plugins="usual"}', values: 1x40}
    alert_rule_test:
      - {eval_time: 30m, alertname: NetdriftOutlier, exp_alerts: []}

  - name: three of five are no clear majority, and a node that lacks a part does not differ in it
    interval: 1m
    input_series:
      - {series: 'netdrift_shape_info{job="edge", instance="a", fleet_group="web", shape="usual", links="usual", gateways="usual", routes="usual", sysctl="usual", dns="usual", plugins="usual"}', values: 1x40}
      - {series: 'netdrift_shape_info{job="edge", instance="b", fleet_group="web", shape="usual", links="usual", gateways="usual", routes="usual", sysctl="usual", dns="usual", plugins="usual"}', values: 1x40}
      - {series: 'netdrift_shape_info{job="edge", instance="c", fleet_group="web", shape="usual", links="usual", gateways="usual", routes="usual", sysctl="usual", dns="usual", plugins="usual"}', values: 1x40}
      - {series: 'netdrift_shape_info{job="edge", instance="d", fleet_group="web", shape="odd", links="odd", gateways="usual", routes="usual", sysctl="usual", dns="usual", plugins="usual"}', values: 1x40}
      - {series: 'netdrift_shape_info{job="edge", instance="e", fleet_group="web", shape="no-dns", links="odd", gateways="usual", routes="usual", sysctl="usual", dns="", plugins="usual"}', values: 1x40}
    alert_rule_test:
      - {eval_time: 30m, alertname: NetdriftOutlier, exp_alerts: []}
