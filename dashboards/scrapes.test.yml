# Run with `promtool test rules scrapes.test.yml`. These cases are of nodes that stop answering.
rule_files: [alerts.yml]
evaluation_interval: 10s

tests:
  - name: a node that is cut off pages within two minutes; a stopped daemon, a blip and a target that never answered do not
    interval: 15s
    input_series:
      - {series: 'netdrift_build_info{job="edge", instance="cut-off", version="0.2.0"}', values: 1 1 stale _x38 1x4}
      - {series: 'up{job="edge", instance="cut-off"}', values: 1 1 0x38 1x4}
      # After the time-out come failures of ARP, of which some are quick.
      - {series: 'scrape_duration_seconds{job="edge", instance="cut-off"}', values: 0 0 10 3 0.2 3x10 0.2x4 3x19 0x4}
      - {series: 'netdrift_build_info{job="edge", instance="stopped", version="0.2.0"}', values: 1 1 stale}
      - {series: 'up{job="edge", instance="stopped"}', values: 1 1 0x43}
      # One SYN is lost on the way.
      - {series: 'scrape_duration_seconds{job="edge", instance="stopped"}', values: 0 0 1.1 0.2x42}
      - {series: 'netdrift_build_info{job="edge", instance="blip", version="0.2.0"}', values: 1 1 stale _ _ 1x40}
      - {series: 'up{job="edge", instance="blip"}', values: 1 1 0 0 0 1x40}
      - {series: 'scrape_duration_seconds{job="edge", instance="blip"}', values: 0 0 10 10 10 0x40}
      - {series: 'up{job="edge", instance="never"}', values: 0x45}
      - {series: 'scrape_duration_seconds{job="edge", instance="never"}', values: 10x45}
    alert_rule_test:
      - {eval_time: 70s, alertname: NetdriftUnreachable, exp_alerts: []}
      - eval_time: 80s
        alertname: NetdriftUnreachable
        exp_alerts: &unreachable
          - exp_labels: {job: edge, instance: cut-off, severity: critical, wave: "1"}
            exp_annotations:
              summary: A node has dropped off the network.
              description: "cut-off is cut off or switched off: it has not answered Prometheus for a minute, and does not refuse the connection either. Run `netdrift status` on its console."
              runbook_url: file:///usr/share/doc/netdrift/alerts.md#netdriftunreachable
      - {eval_time: 5m, alertname: NetdriftUnreachable, exp_alerts: *unreachable}
      - {eval_time: 10m, alertname: NetdriftUnreachable, exp_alerts: *unreachable}
      - {eval_time: 630s, alertname: NetdriftUnreachable, exp_alerts: []}

  - name: a page stays with its cause while its node is dark, and for 15 minutes after the node has left service discovery
    interval: 1m
    external_labels: {netdrift_runbook: "https://wiki.example.com/netdrift"}
    input_series:
      - {series: 'netdrift_build_info{job="edge", instance="a", version="0.2.0"}', values: 1 1 stale _x28 1}
      - {series: 'up{job="edge", instance="a"}', values: 1 1 0x28 1}
      - {series: 'netdrift_findings{job="edge", instance="a", source="path", severity="critical"}', values: 1 1 stale _x28 0}
      - series: 'netdrift_change_timestamp_seconds{job="edge", instance="a", source="path", severity="critical", change="2026-03-01T03:00:00.000000Z", signature="5f1c", impact="The node cannot reach the Internet over IPv4.", changed="route default via 192.0.2.1 dev wan0 removed", actor="ip"}'
        values: 1772334000 1772334000 stale
      - {series: 'netdrift_build_info{job="edge", instance="b", version="0.2.0"}', values: 1 1 stale}
      - {series: 'up{job="edge", instance="b"}', values: 1 1 stale}
      - {series: 'netdrift_findings{job="edge", instance="b", source="path", severity="critical"}', values: 1 1 stale}
    promql_expr_test:
      - expr: ALERTS{alertname="NetdriftPathLost", instance="b"} == bool 1
        eval_time: 15m
        exp_samples:
          - {labels: '{alertname="NetdriftPathLost", alertstate="firing", job="edge", instance="b", source="path", severity="critical"}', value: 1}
    alert_rule_test:
      - eval_time: 30m
        alertname: NetdriftPathLost
        exp_alerts:
          - exp_labels: {job: edge, instance: a, source: path, severity: critical}
            exp_annotations:
              summary: A node's way out, one of its services or its workloads are cut off.
              description: "a: The node cannot reach the Internet over IPv4.\nChanged: route default via 192.0.2.1 dev wan0 removed.\nBy ip, at 2026-03-01 03:00:00 UTC.\nRun `netdrift status` there."
              runbook_url: https://wiki.example.com/netdrift#netdriftpathlost
      - {eval_time: 31m, alertname: NetdriftPathLost, exp_alerts: []}

  - name: an alert resolves as soon as its node answers without the problem, whether or not it has another
    interval: 1m
    input_series:
      - {series: 'netdrift_build_info{job="edge", instance="mended", version="0.2.0"}', values: 1x8}
      - {series: 'up{job="edge", instance="mended"}', values: 1x8}
      - {series: 'netdrift_findings{job="edge", instance="mended", source="path", severity="critical"}', values: 1x6 0 0}
      - {series: 'netdrift_problem_info{job="edge", instance="mended", problem="findings", source="", severity="", limit=""}', values: 1x6 stale}
      - {series: 'netdrift_problem_info{job="edge", instance="mended", problem="limit", source="", severity="", limit="routes"}', values: 1x6 stale}
      - {series: 'netdrift_build_info{job="edge", instance="partly", version="0.2.0"}', values: 1x8}
      - {series: 'up{job="edge", instance="partly"}', values: 1x8}
      - {series: 'netdrift_findings{job="edge", instance="partly", source="path", severity="critical"}', values: 1x6 0 0}
      - {series: 'netdrift_problem_info{job="edge", instance="partly", problem="findings", source="", severity="", limit=""}', values: 1x8}
      - {series: 'netdrift_problem_info{job="edge", instance="partly", problem="limit", source="", severity="", limit="routes"}', values: 1x6 stale}
      - {series: 'netdrift_failure_info{job="edge", instance="partly", operation="store", file="history", action=""}', values: 1x8}
      - {series: 'netdrift_build_info{job="edge", instance="silent", version="0.2.0"}', values: 1x6 stale}
      - {series: 'up{job="edge", instance="silent"}', values: 1x6 0 0}
      - {series: 'netdrift_findings{job="edge", instance="silent", source="path", severity="critical"}', values: 1x6 stale}
      - {series: 'netdrift_problem_info{job="edge", instance="silent", problem="findings", source="", severity="", limit=""}', values: 1x6 stale}
      - {series: 'netdrift_problem_info{job="edge", instance="silent", problem="limit", source="", severity="", limit="routes"}', values: 1x6 stale}
    promql_expr_test:
      - {expr: 'count(ALERTS{alertname=~"Netdrift(PathLost|LimitExceeded)", alertstate="firing"})', eval_time: 410s, exp_samples: [{labels: "{}", value: 6}]}
      - expr: count by (instance) (ALERTS{alertname=~"Netdrift(PathLost|LimitExceeded)"})
        eval_time: 7m
        exp_samples: [{labels: '{instance="silent"}', value: 2}]

  - name: a restart resolves no kind of alert
    interval: 1m
    input_series:
      - {series: 'netdrift_build_info{job="edge", instance="a", version="0.2.0"}', values: 1x6 stale 1}
      - {series: 'up{job="edge", instance="a"}', values: 1x6 0 1}
      - {series: 'netdrift_findings{job="edge", instance="a", source="baseline", severity="warning"}', values: 1x6 stale 1}
      - {series: 'netdrift_findings{job="edge", instance="a", source="path", severity="warning"}', values: 1x6 stale 1}
      - {series: 'netdrift_findings{job="edge", instance="a", source="nomad", severity="critical"}', values: 1x6 stale 1}
      - {series: 'netdrift_findings{job="edge", instance="a", source="kubernetes", severity="critical"}', values: 1x6 stale 1}
      - {series: 'netdrift_change_timestamp_seconds{job="edge", instance="a", source="baseline", severity="warning", change="1", signature="5f1c", impact="The network differs from its baseline, with no outage in sight.", changed="link wan0 mtu: 1500 -> 1400", actor="ip"}', values: 1x6 stale 1}
      - {series: 'netdrift_change_timestamp_seconds{job="edge", instance="a", source="path", severity="critical", change="2", signature="5f1c", impact="The node cannot reach the Internet over IPv4.", changed="route default via 192.0.2.1 dev wan0 removed", actor="ip"}', values: 1x6 stale 1}
      - {series: 'netdrift_problem_info{job="edge", instance="a", problem="address_duplicate", source="kernel", severity="warning", limit=""}', values: 1x6 stale 1}
      - {series: 'netdrift_network_ready{job="edge", instance="a", network="docker"}', values: 0x6 stale 0}
      - {series: 'netdrift_finding_info{job="edge", instance="a", source="config", kind="floating_unusable", subject="ingress", actor="ip"}', values: 1x6 stale 1}
      - {series: 'netdrift_requirement_met{job="edge", instance="a", requirement="bridge"}', values: 0x6 stale 0}
      - {series: 'netdrift_requirement_met{job="edge", instance="a", requirement="cni:portmap"}', values: 0x6 stale 0}
      - {series: 'netdrift_problem_info{job="edge", instance="a", problem="ebpf", source="", severity="", limit=""}', values: 1x6 stale 1}
      - {series: 'netdrift_problem_info{job="edge", instance="a", problem="check", source="nomad", severity="", limit=""}', values: 1x6 stale 1}
      - {series: 'netdrift_failure_info{job="edge", instance="a", operation="store", file="history", action=""}', values: 1x6 stale 1}
      - {series: 'netdrift_problem_info{job="edge", instance="a", problem="limit", source="", severity="", limit="routes"}', values: 1x6 stale 1}
      - {series: 'netdrift_failure_info{job="edge", instance="a", operation="config_reload", file="", action=""}', values: 1x6 stale 1}
      - {series: 'netdrift_failure_info{job="edge", instance="a", operation="action", file="", action="notify"}', values: 1x6 stale 1}
      - {series: 'netdrift_floating_held{job="edge", instance="a", floating="web", address="192.0.2.100", mode="exclusive"}', values: 1x6 stale 1}
      - {series: 'netdrift_floating_held{job="edge", instance="b", floating="web", address="192.0.2.100", mode="exclusive"}', values: 1x8}
    promql_expr_test:
      - {expr: 'count(ALERTS{alertstate="firing"})', eval_time: 6m, exp_samples: [{labels: "{}", value: 18}]}
      - {expr: 'count(ALERTS{alertstate="firing"})', eval_time: 450s, exp_samples: [{labels: "{}", value: 18}]}
      - {expr: 'count(ALERTS{alertstate="firing"})', eval_time: 8m, exp_samples: [{labels: "{}", value: 18}]}
