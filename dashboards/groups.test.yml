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

  - name: a member that changes every 20 minutes waits, and hides no other outlier
    interval: 1m
    input_series:
      - {series: 'netdrift_shape_info{job="edge", instance="a", fleet_group="web", shape="usual", links="usual", gateways="usual", routes="usual", sysctl="usual", dns="usual", plugins="usual"}', values: 1x60}
      - {series: 'netdrift_shape_info{job="edge", instance="b", fleet_group="web", shape="usual", links="usual", gateways="usual", routes="usual", sysctl="usual", dns="usual", plugins="usual"}', values: 1x60}
      - {series: 'netdrift_shape_info{job="edge", instance="c", fleet_group="web", shape="usual", links="usual", gateways="usual", routes="usual", sysctl="usual", dns="usual", plugins="usual"}', values: 1x4 stale _x19 1x19 stale}
      - {series: 'netdrift_shape_info{job="edge", instance="c", fleet_group="web", shape="other", links="usual", gateways="usual", routes="usual", sysctl="other", dns="usual", plugins="usual"}', values: _x5 1x19 stale _x19 1x15}
      - {series: 'netdrift_shape_info{job="edge", instance="d", fleet_group="web", shape="odd", links="odd", gateways="usual", routes="usual", sysctl="usual", dns="usual", plugins="usual"}', values: 1x60}
    promql_expr_test:
      - expr: group by (instance) (count_over_time(ALERTS{alertname="NetdriftOutlier", alertstate="firing"}[2h]))
        eval_time: 10m
        exp_samples: [{labels: '{instance="d"}', value: 1}]
      - expr: group by (instance) (count_over_time(ALERTS{alertname="NetdriftOutlier", alertstate="firing"}[2h]))
        eval_time: 60m
        exp_samples: [{labels: '{instance="d"}', value: 1}]
      - expr: count_over_time(ALERTS{alertname="NetdriftOutlier", alertstate="pending", instance="d"}[45m])
        eval_time: 60m
        exp_samples: []

  - name: a rollout to one node in ten minutes is quiet, until a node turns out to be left behind
    interval: 1m
    input_series:
      - {series: 'netdrift_shape_info{job="edge", instance="a", fleet_group="web", shape="old", links="old", gateways="usual", routes="usual", sysctl="usual", dns="usual", plugins="usual"}', values: 1x4 stale}
      - {series: 'netdrift_shape_info{job="edge", instance="a", fleet_group="web", shape="new", links="new", gateways="usual", routes="usual", sysctl="usual", dns="usual", plugins="usual"}', values: _x5 1x95}
      - {series: 'netdrift_shape_info{job="edge", instance="b", fleet_group="web", shape="old", links="old", gateways="usual", routes="usual", sysctl="usual", dns="usual", plugins="usual"}', values: 1x14 stale}
      - {series: 'netdrift_shape_info{job="edge", instance="b", fleet_group="web", shape="new", links="new", gateways="usual", routes="usual", sysctl="usual", dns="usual", plugins="usual"}', values: _x15 1x85}
      - {series: 'netdrift_shape_info{job="edge", instance="c", fleet_group="web", shape="old", links="old", gateways="usual", routes="usual", sysctl="usual", dns="usual", plugins="usual"}', values: 1x24 stale}
      - {series: 'netdrift_shape_info{job="edge", instance="c", fleet_group="web", shape="new", links="new", gateways="usual", routes="usual", sysctl="usual", dns="usual", plugins="usual"}', values: _x25 1x75}
      - {series: 'netdrift_shape_info{job="edge", instance="d", fleet_group="web", shape="old", links="old", gateways="usual", routes="usual", sysctl="usual", dns="usual", plugins="usual"}', values: 1x34 stale}
      - {series: 'netdrift_shape_info{job="edge", instance="d", fleet_group="web", shape="new", links="new", gateways="usual", routes="usual", sysctl="usual", dns="usual", plugins="usual"}', values: _x35 1x65}
      - {series: 'netdrift_shape_info{job="edge", instance="e", fleet_group="web", shape="old", links="old", gateways="usual", routes="usual", sysctl="usual", dns="usual", plugins="usual"}', values: 1x44 stale}
      - {series: 'netdrift_shape_info{job="edge", instance="e", fleet_group="web", shape="new", links="new", gateways="usual", routes="usual", sysctl="usual", dns="usual", plugins="usual"}', values: _x45 1x55}
      - {series: 'netdrift_shape_info{job="edge", instance="f", fleet_group="web", shape="old", links="old", gateways="usual", routes="usual", sysctl="usual", dns="usual", plugins="usual"}', values: 1x54 stale}
      - {series: 'netdrift_shape_info{job="edge", instance="f", fleet_group="web", shape="new", links="new", gateways="usual", routes="usual", sysctl="usual", dns="usual", plugins="usual"}', values: _x55 1x45}
      - {series: 'netdrift_shape_info{job="edge", instance="g", fleet_group="web", shape="old", links="old", gateways="usual", routes="usual", sysctl="usual", dns="usual", plugins="usual"}', values: 1x64 stale}
      - {series: 'netdrift_shape_info{job="edge", instance="g", fleet_group="web", shape="new", links="new", gateways="usual", routes="usual", sysctl="usual", dns="usual", plugins="usual"}', values: _x65 1x35}
      - {series: 'netdrift_shape_info{job="edge", instance="h", fleet_group="web", shape="old", links="old", gateways="usual", routes="usual", sysctl="usual", dns="usual", plugins="usual"}', values: 1x100}
    promql_expr_test:
      - expr: group by (instance) (count_over_time(ALERTS{alertname="NetdriftOutlier", alertstate="firing"}[2h]))
        eval_time: 75m
        exp_samples: []
      - expr: group by (instance) (count_over_time(ALERTS{alertname="NetdriftOutlier", alertstate="firing"}[2h]))
        eval_time: 90m
        exp_samples: [{labels: '{instance="h"}', value: 1}]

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
