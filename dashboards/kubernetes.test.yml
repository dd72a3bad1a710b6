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
      - series: 'netdrift_finding_timestamp_seconds{job="edge", instance="a", source="baseline", severity="warning", change="2026-03-01T03:00:00.000000Z", rank="00", kind="link_changed", subject="eth0 mtu", old="1500", value="1400", actor="ip", login="", unit="cri-containerd-1.scope", ancestors="", actor_pod="kube-system/cilium-x7k2p", pod="netdrift-1"}'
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
