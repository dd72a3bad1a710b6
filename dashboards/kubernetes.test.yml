# Run with `promtool test rules kubernetes.test.yml`.
rule_files: [alerts.yml]
evaluation_interval: 1m

tests:
  - name: a stale address alerts; one that the kubelet follows is quiet
    interval: 1m
    input_series:
      - series: 'netdrift_findings{job="edge", instance="a", source="kubernetes", severity="critical"}'
        values: 1x5
      - series: 'netdrift_finding_info{job="edge", instance="a", source="kubernetes", kind="kubernetes_address_stale", subject="192.0.2.10", actor="ip"}'
        values: 1x5
      - series: 'netdrift_findings{job="edge", instance="b", source="kubernetes", severity="critical"}'
        values: 0 0 1 1 0 0
    alert_rule_test:
      - eval_time: 3m
        alertname: NetdriftKubernetesMismatch
        exp_alerts:
          - exp_labels: {job: edge, instance: a, source: kubernetes, severity: critical}
            exp_annotations:
              summary: Kubernetes has a wrong address for a node.
              description: "The InternalIP of a is lost or floating. kubernetes_address_stale: 192.0.2.10. `netdrift status` there says what to do."
              runbook_url: file:///usr/share/doc/netdrift/alerts.md#netdriftkubernetesmismatch

  - name: an alert names the pod that made a change, and not the one that was scraped
    interval: 1m
    input_series:
      - series: 'netdrift_findings{job="edge", instance="a", source="baseline", severity="warning"}'
        values: 1x5
      - series: 'netdrift_finding_timestamp_seconds{job="edge", instance="a", source="baseline", severity="warning", change="2026-03-01T03:00:00.000000Z", rank="00", kind="link_changed", subject="eth0 mtu", old="1500", value="1400", actor="ip", login="", unit="cri-containerd-1.scope", affects="", ancestors="", actor_pod="kube-system/cilium-x7k2p", pod="netdrift-1"}'
        values: 1772334000x5
    alert_rule_test:
      - eval_time: 3m
        alertname: NetdriftDrift
        exp_alerts:
          - exp_labels: {job: edge, instance: a, source: baseline, severity: warning}
            exp_annotations:
              summary: A node's network differs from its accepted baseline.
              description: "a has drifted. link_changed: eth0 mtu (actor: ip, pod kube-system/cilium-x7k2p), 1500 -> 1400, at 2026-03-01 03:00:00 +0000 UTC. Run `netdrift status` there, then undo it or run `netdrift accept`."
              runbook_url: file:///usr/share/doc/netdrift/alerts.md#netdriftdrift

  - name: a node that cannot be scraped alerts by its condition; one that can, is switched off or has lost its daemon does not
    interval: 1m
    input_series:
      - {series: 'netdrift_build_info{job="netdrift", instance="scraped", version="0.2.0"}', values: 1x6}
      - {series: 'up{job="netdrift", instance="stale"}', values: 0x6}
      - {series: 'scrape_duration_seconds{job="netdrift", instance="stale"}', values: 10x6}
      - {series: 'kube_node_status_condition{job="kube", instance="10.1.0.5:8080", node="stale", condition="NetworkDrift", status="true"}', values: 1x6}
      - {series: 'kube_node_status_condition{job="kube", instance="10.1.0.5:8080", node="stale", condition="Ready", status="true"}', values: 1x6}
      - {series: 'up{job="netdrift", instance="scraped"}', values: 1x6}
      - {series: 'scrape_duration_seconds{job="netdrift", instance="scraped"}', values: 0x6}
      - {series: 'kube_node_status_condition{job="kube", instance="10.1.0.5:8080", node="scraped", condition="NetworkDrift", status="true"}', values: 1x6}
      - {series: 'kube_node_status_condition{job="kube", instance="10.1.0.5:8080", node="scraped", condition="Ready", status="true"}', values: 1x6}
      - {series: 'up{job="netdrift", instance="killed"}', values: 0x6}
      - {series: 'scrape_duration_seconds{job="netdrift", instance="killed"}', values: 0x6}
      - {series: 'kube_node_status_condition{job="kube", instance="10.1.0.5:8080", node="killed", condition="NetworkDrift", status="true"}', values: 1x6}
      - {series: 'kube_node_status_condition{job="kube", instance="10.1.0.5:8080", node="killed", condition="Ready", status="true"}', values: 1x6}
      - {series: 'up{job="netdrift", instance="off"}', values: 0x6}
      - {series: 'scrape_duration_seconds{job="netdrift", instance="off"}', values: 10x6}
      - {series: 'kube_node_status_condition{job="kube", instance="10.1.0.5:8080", node="off", condition="NetworkDrift", status="true"}', values: 1x6}
      - {series: 'kube_node_status_condition{job="kube", instance="10.1.0.5:8080", node="off", condition="Ready", status="true"}', values: 0x6}
    alert_rule_test:
      - eval_time: 5m
        alertname: NetdriftKubernetesCondition
        exp_alerts:
          - exp_labels: {job: netdrift, instance: stale, severity: critical}
            exp_annotations:
              summary: A node reports a network problem to Kubernetes, and cannot be scraped.
              description: "stale does not answer at its InternalIP, which may be stale. `kubectl describe node stale` shows the cause, in the condition NetworkDrift."
              runbook_url: file:///usr/share/doc/netdrift/alerts.md#netdriftkubernetescondition
